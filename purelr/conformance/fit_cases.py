"""The cases for `fit` and `softmax_fit`, organized by the dimensions in docs/reference/ports.md.

Only the hard tables can have no optimum. Every other case has a unique optimum for any seed,
because of a penalty or because of the rows that `insert_overlap_rows` adds.

As in `evaluation_cases.py`, the order of the random draws must not change.
"""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, product, repeat
from operator import mul

from purelr.conformance.data_generation import (
    ClassCounts,
    RequestGenerator,
    insert_overlap_rows,
    make_request,
    rescale_columns,
)
from purelr.conformance.evaluation_cases import (
    DENSITIES,
    MISSING_VALUE_SENTINELS,
    CaseTemplate,
    expand_templates,
    generate_formula_templates,
    generate_increasing_weight_templates,
    generate_objective_templates,
    generate_option_variants,
    generate_row_order_templates,
    generate_special_column_templates,
    generate_special_value_templates,
    generate_state_templates,
)
from purelr.conformance.protocol import Case, Request, freeze_rows
from purelr.utils.resources import read_resource

# Weights are limited because a correct solver may apply its tolerance to a sum, and not a mean.
MAX_WEIGHT_SCALE = 1e3
DEFAULT_L1_FRACTION = 0.3  # of the smallest l1 at which every coefficient is 0

# A well-conditioned table, and the approximate magnitude of its optimal coefficients.
TREND_COUNTS: ClassCounts = {-1: (2, 1, 1), 0: (1, 1, 1), 1: (1, 1, 3)}
TREND_COEFFICIENT = 0.7
# Undamped Newton steps diverge on this table, both from θ = 0 and from the intercept-only optimum.
OVERSHOOT_COUNTS: ClassCounts = {-1: (2, 5, 10), 0: (200, 1, 1), 100: (1, 0, 0)}
# The binary optimum has a coefficient of 1e-11. This tests the handling of a tiny coefficient, and
# not the solver: one Newton step suffices. The intercept, 2e-7, is within the tolerance of 0, but
# large enough that a convergence test does not skip the step.
LARGE_COLUMN_COUNTS: ClassCounts = {-(2**31): (101, 99, 0), 2**31 + 2**15: (99, 101, 0)}
# The model does not fit these counts exactly, so clipping or compressing them moves the optimum.
DOSE_COUNTS: ClassCounts = {
    -1: (2_000_000, 200_000, 100_000),
    0: (300_000, 90_000, 120_000),
    1: (5000, 3000, 2000),
    2: (60, 150, 90),
    3: (1, 2, 4),
}
SMALL_GROUP_COUNTS: ClassCounts = {0: (60_000, 25_000, 15_000), 1: (2, 3, 5)}
# Unix times about two days apart, in units of 2³⁰ seconds so that the column's scale is ordinary.
# Rounding to float32 moves each by 63 seconds, which changes z by twice the default tolerance. A
# shorter interval would make the intercept too large for a port that prints 9 digits.
FIRST_TIMESTAMP = 1_700_000_063 / 2**30
TIMESTAMP_INTERVAL = 172_800 / 2**30


@lru_cache(maxsize=8)  # binary and softmax, for two profiles, with and without `quick`
def generate_fit_cases(
    score_count: int, float32: bool, include_hard_tables: bool, seed: int, quick: bool
) -> list[Case]:
    """Return the cases for `fit` if `score_count` is 1, and otherwise for `softmax_fit`."""
    generator = RequestGenerator(f"fit {score_count} {seed}", score_count, float32, quick)
    ordinary_table = _generate_ordinary_table(generator)
    confirming_templates = _list_confirming_templates(generator)
    state_table = generator.generate_fittable_request(24, 2)
    sentinels = [value for value in MISSING_VALUE_SENTINELS if abs(value) < 1e5]

    templates: dict[str, Iterator[CaseTemplate]] = {
        "formula": chain(
            generate_formula_templates(ordinary_table, generator), confirming_templates
        ),
        "objective": generate_objective_templates(ordinary_table, generator, MAX_WEIGHT_SCALE),
        "values": _generate_value_templates(generator),
        "codes": generate_special_value_templates(generator, sentinels),
        "optimum": _generate_extreme_optimum_templates(generator),
        "effort": _generate_slow_convergence_templates(generator),
        "size": _generate_size_templates(generator),
        "order": generate_row_order_templates(generator, large_value_set="hundreds"),
        "state": generate_state_templates(state_table, generator),
    }
    if generator.is_binary:
        templates["lasso"] = _generate_lasso_templates(generator)
    templates["drift"] = generate_increasing_weight_templates(generator)
    templates["counts"] = _generate_grouped_count_templates(generator)
    if generator.is_binary and not float32:  # For softmax, a correct L-BFGS stalls on it.
        templates["precision"] = _generate_precision_templates(generator)
    if quick:
        del templates["order"], templates["drift"]
    if include_hard_tables and generator.is_binary:
        templates["hard"] = _load_hard_table_templates()
    elif include_hard_tables:
        templates["hard"] = _generate_hard_softmax_templates(generator)

    cases: list[Case] = []
    for dimension, dimension_templates in templates.items():
        fit_templates = (template._replace(operations=("fit",)) for template in dimension_templates)
        cases += expand_templates(fit_templates, dimension, generator)
    return cases


def _generate_ordinary_table(generator: RequestGenerator) -> Request:
    """Return an uncentered and imbalanced table, which exposes a wrong intercept or scale."""
    request = generator.generate_fittable_request(48, 2)
    X = freeze_rows((x1 + 0.5, 0.7 * x2) for x1, x2 in request.X)
    return request._replace(X=X, y=request.y[:32] + [1] * 16)


def _list_confirming_templates(generator: RequestGenerator) -> list[CaseTemplate]:
    """Return a second ordinary table, since a diagnosis must be confirmed on another table."""
    request = generator.generate_fittable_request(60, 3)
    templates = list(generate_option_variants("60x3", "another ordinary table", request, generator))
    if generator.is_binary:
        templates += [_add_l1_penalty(template, DEFAULT_L1_FRACTION) for template in templates]
    return templates


def _include_every_class(request: Request) -> Request:
    """Return `request` with its first K rows labeled 0 … K − 1."""
    K = request.class_count
    return request._replace(y=[*range(K), *request.y[K:]])


def _add_l2_penalty(request: Request, l2: float = 0.1) -> Request:
    """Return `request` with the penalty `l2` and every class, which guarantees an optimum."""
    return _include_every_class(request)._replace(l2=l2)


def _add_l1_penalty(template: CaseTemplate, l1_fraction: float) -> CaseTemplate:
    """Return `template` as a lasso, at `l1_fraction` of the smallest l1 that zeroes every β."""
    request = template.request
    # That l1 is the largest partial derivative of the loss at the intercept-only optimum.
    total_weight = sum(request.w)
    mean_label = sum(map(mul, request.w, request.y)) / total_weight
    residuals = [w * (mean_label - y) / total_weight for w, y in zip(request.w, request.y)]
    max_l1 = max(abs(sum(map(mul, residuals, column))) for column in zip(*request.X))
    return CaseTemplate(
        name=f"lasso-{template.name}",
        note=f"the lasso: {template.note}",
        request=request._replace(l1=l1_fraction * max_l1),
    )


def _generate_tall_table(generator: RequestGenerator, row_count: int, column_count: int) -> Request:
    """Return a table with a unique optimum, and few distinct rows so that its proof is fast."""
    distinct_row_count = min(row_count, 30 + 3 * column_count)
    request = generator.generate_fittable_request(distinct_row_count, column_count)
    return generator.extend_with_duplicates(request, row_count)


def _generate_value_templates(generator: RequestGenerator) -> Iterator[CaseTemplate]:
    """Yield several value sets at each density, and then special columns."""
    for value_set, density_name in product(("real", "binary", "signs", "whole"), DENSITIES):
        density = DENSITIES[density_name]
        request = generator.generate_request(40, 5, value_set, density)
        request = generator.assign_model_labels(request)
        name = f"{density_name}-{value_set}"
        note = f"the value set '{value_set}' at a density of {density:.0%}"
        # A dense table of ±1 must not gain zeros from its overlap rows.
        fittable = insert_overlap_rows(request, low=-1 if name == "dense-signs" else 0)
        yield CaseTemplate(name, note, fittable)
        yield CaseTemplate(f"penalised-{name}", f"{note}, with a penalty", _add_l2_penalty(request))
        if density_name == "dense":
            weighted = fittable._replace(w=generator.generate_weights(fittable.row_count))
            yield CaseTemplate(f"weighted-{name}", f"{note}, with weights", weighted)

    request = generator.generate_fittable_request(48, 3)
    for template in generate_special_column_templates(request):
        yield CaseTemplate(
            name=f"penalised-{template.name}",
            note=f"{template.note}, with a penalty",
            request=_add_l2_penalty(template.request),
        )
    order = sorted(range(request.row_count), key=lambda i: request.y[i] != 1)
    yield CaseTemplate("1-first", "rows sorted with class 1 first", request.select_rows(order))
    rescaled = rescale_columns(request, [0.1, 1, 10])
    yield CaseTemplate("mixed-scale", "column scales from 0.1 to 10", rescaled)


def _generate_extreme_optimum_templates(generator: RequestGenerator) -> Iterator[CaseTemplate]:
    """Yield tables whose optimal coefficients or intercepts are very small or very large."""
    request = generator.generate_from_counts(TREND_COUNTS)
    coefficients = (1e-6, 0.001, 40, 1200) if generator.is_binary else (0.001, 40, 1200)
    for coefficient in coefficients:
        rescaled = rescale_columns(request, [TREND_COEFFICIENT / coefficient])
        note = f"coefficients of about {coefficient}"
        yield CaseTemplate(f"coefficients-{coefficient}", note, rescaled)

    if generator.is_binary:
        large_column = generator.generate_from_counts(LARGE_COLUMN_COUNTS)
        note = "a tiny coefficient on a column of very large values"
        yield CaseTemplate("huge-column", note, large_column)

    for mean in (5, 40):
        uncentered = request.replace_column(0, (x + mean for (x,) in request.X))
        note = "an uncentered column, and therefore a large intercept"
        yield CaseTemplate(f"off-centre-{mean}", note, uncentered)

    imbalanced = generator.generate_from_counts({0: (1000, 1, 1), 1: (500, 2, 1)})
    yield CaseTemplate("rare-class", "extreme class imbalance", imbalanced)


def _generate_slow_convergence_templates(generator: RequestGenerator) -> Iterator[CaseTemplate]:
    """Yield tables on which a solver needs many iterations, or a line search."""
    request = generator.generate_request(80, 2)
    # With no intercepts, the decision boundaries meet at the origin, where the overlap rows are.
    request = request._replace(theta=freeze_rows((0, *beta) for _, *beta in request.theta))
    separable = generator.assign_model_labels(request, noise=0)
    for overlap in (0.3, 0.03):
        note = "classes that barely overlap, and therefore large scores"
        yield CaseTemplate(f"overlap-{overlap}", note, insert_overlap_rows(separable, high=overlap))
    for l2 in (1e-3, 1e-5):
        penalized = insert_overlap_rows(separable, high=0)._replace(l2=l2)
        yield CaseTemplate(f"separable-{l2:g}", "separable classes, with a weak penalty", penalized)

    request = generator.generate_fittable_request(60, 2)
    correlated = request._replace(X=freeze_rows((x1, x1 + x2 / 20) for x1, x2 in request.X))
    yield CaseTemplate("correlated", "two highly correlated columns", correlated)

    if generator.is_binary:
        request = make_request([[0], [1], [2], [3]], y=[0, 1, 0, 1], theta=[(0, 0)])
        weighted = request._replace(w=[MAX_WEIGHT_SCALE] * 4)
        yield CaseTemplate("heavy-rows", "four rows, each of weight 1,000", weighted)

    # Each Newton step adds about 1 to the outlier's z, until that row's loss is negligible.
    for outlier in (100, 10_000):
        request = generator.generate_from_counts({**TREND_COUNTS, outlier: (0, 0, 1)})
        yield CaseTemplate(f"outlier-{outlier}", "an outlier, which slows Newton's method", request)

    request = generator.generate_from_counts(OVERSHOOT_COUNTS)
    note = "a table on which Newton's method needs a line search"
    yield CaseTemplate("overshoot", note, request)
    yield CaseTemplate("penalised-overshoot", f"{note}, with a penalty", request._replace(l2=1e-3))


def _generate_size_templates(generator: RequestGenerator) -> Iterator[CaseTemplate]:
    """Yield tables with various numbers of rows, columns and classes."""
    for m, n in ((40, 1), (33, 2), (64, 4), (65, 3), (129, 5), (257, 9)):
        request = _generate_tall_table(generator, m, n)
        yield CaseTemplate(f"{m}x{n}", f"{m} rows and {n} columns", request)

    wide = _add_l2_penalty(generator.generate_request(6, 9), l2=0.5)
    yield CaseTemplate("wide", "more columns than rows", wide)
    weighted = wide._replace(w=generator.generate_weights(wide.row_count))
    yield CaseTemplate("weighted-wide", "more columns than rows, with weights", weighted)

    request = _generate_tall_table(generator, 1025, 2)
    yield from generate_option_variants("1025x2", "1,025 rows and 2 columns", request, generator)

    sparse = generator.generate_fittable_request(256, 16, "binary", density=0.01)
    note = "a very sparse table of 0 and 1"
    yield from generate_option_variants("very-sparse", note, sparse, generator)

    tall = _generate_tall_table(generator, 10_007, column_count=7 if generator.is_binary else 1)
    yield CaseTemplate("tall", "10,007 rows", tall)

    if generator.is_binary:
        request = _generate_tall_table(generator, 200, 35)
        yield from generate_option_variants("200x35", "200 rows and 35 columns", request, generator)
        request = _add_l2_penalty(generator.generate_request(20, 131))
        yield CaseTemplate("20x131", "20 rows and 131 columns", request)
    else:
        for K in (4, 5, 10, 17):
            request = insert_overlap_rows(generator.generate_request(4 * K, 2, score_count=K))
            yield CaseTemplate(f"classes-{K}", f"{K} classes", request)
            penalized = _add_l2_penalty(request)
            yield CaseTemplate(f"penalised-classes-{K}", f"{K} classes, with a penalty", penalized)


def _generate_lasso_templates(generator: RequestGenerator) -> Iterator[CaseTemplate]:
    """Yield lassos along the regularization path, with each option, and on special tables."""
    request = generator.generate_fittable_request(48, 6)
    X = freeze_rows((x1 + 1, 2 * x2, *others) for x1, x2, *others in request.X)
    request = request._replace(X=X, y=request.y[:36] + [1] * 12)

    # Just below a fraction of 1, one coefficient is barely non-zero. Above 1, all are 0.
    for l1_fraction in (0.001, 0.1, 0.6, 0.98, 0.999, 1.05, 50):
        note = f"{l1_fraction} times the smallest l1 that zeroes every coefficient"
        yield _add_l1_penalty(CaseTemplate(f"{l1_fraction}", note, request), l1_fraction)

    for template in chain(
        generate_formula_templates(request, generator),
        generate_objective_templates(request, generator, MAX_WEIGHT_SCALE),
    ):
        yield _add_l1_penalty(template, DEFAULT_L1_FRACTION)

    yield from _generate_special_lasso_templates(request, generator)


def _generate_special_lasso_templates(
    request: Request, generator: RequestGenerator
) -> Iterator[CaseTemplate]:
    """Yield lassos on special tables, some of which are derived from the ordinary `request`."""
    suppressor = _generate_suppressor_table(generator)
    zero_column = request.replace_column(2, repeat(0))
    constant_column = request.replace_column(2, repeat(2.5))
    duplicate_column = request.replace_column(2, (row[0] for row in request.X))._replace(l2=0.05)
    correlated = request.replace_column(2, (row[0] + row[2] / 5 for row in request.X))
    wide = _include_every_class(generator.generate_request(20, 131))
    wide = wide.replace_column(130, (row[0] + 2 * y for row, y in zip(wide.X, wide.y)))
    large_column = generator.generate_from_counts(LARGE_COLUMN_COUNTS)
    separable = _include_every_class(generator.assign_model_labels(request, noise=0))
    overshoot = generator.generate_from_counts(OVERSHOOT_COUNTS)
    sparse = generator.generate_fittable_request(120, 12, "binary", density=0.1)
    many_columns = _generate_tall_table(generator, 200, 35)

    for name, note, table, l1_fraction in (
        ("late-entry", "a column that a screening rule would drop", suppressor, 0.15),
        ("zero-column", "a column of zeros", zero_column, 0.3),
        ("constant-column", "a constant column", constant_column, 0.3),
        ("twin-columns", "two identical columns, which l2 weights equally", duplicate_column, 0.1),
        ("huge-column", "a tiny coefficient", large_column, 0.3),
        ("separable", "separable classes", separable, 0.02),
        ("overshoot", "a table that needs a line search", overshoot, 0.001),
        ("sparse", "a sparse table of 0 and 1", sparse, 0.3),
        ("20x131", "more columns than rows, and a predictive last column", wide, 0.1),
        ("correlated", "two highly correlated columns", correlated, 0.001),
        ("200x35", "200 rows and 35 columns", many_columns, 0.05),
    ):
        yield _add_l1_penalty(CaseTemplate(name, note, table), l1_fraction)

    # The strong rule discards a column whose partial derivative at β = 0 is below 2·l1 − max l1,
    # which is positive only above a fraction of ½. A larger scale makes the column enter there.
    note = "a suppressor column that the strong rule discards, and only a KKT check restores"
    for scale, l1_fraction in ((8, 0.6), (64, 0.9)):
        rescaled = rescale_columns(suppressor, [1, scale])
        yield _add_l1_penalty(
            CaseTemplate(f"suppressor-{l1_fraction}", note, rescaled), l1_fraction
        )

    if not generator.quick:
        very_tall = _generate_tall_table(generator, 70_001, 1)
        yield _add_l1_penalty(CaseTemplate("very-tall", "70,001 rows", very_tall), 0.3)


def _generate_suppressor_table(generator: RequestGenerator) -> Request:
    """Return a table whose second column is noise that has been added to the first.

    Its partial derivative is 0 at β = 0, so it enters the active set only after the first column.
    """
    signal = generator.generate_request(30, 1)._replace(theta=((0.5, 2),))
    signal = _include_every_class(generator.assign_model_labels(signal))
    X = [(x + noise, noise) for noise in (1, -1) for (x,) in signal.X]
    return make_request(X, y=signal.y * 2, theta=[(0, 0, 0)])


def _generate_grouped_count_templates(generator: RequestGenerator) -> Iterator[CaseTemplate]:
    """Yield tables of one row per group and class, whose weights are very different counts."""
    for name, note, class_counts in (
        ("grouped-counts", "counts from 1 to 2,000,000, as weights", DOSE_COUNTS),
        ("small-group", "a coefficient that only a small group determines", SMALL_GROUP_COUNTS),
    ):
        request = generator.generate_from_counts(dict.fromkeys(class_counts, (1, 1, 1)))
        weights = list(chain.from_iterable(class_counts.values()))
        yield CaseTemplate(name, note, request._replace(w=weights))


def _generate_precision_templates(generator: RequestGenerator) -> Iterator[CaseTemplate]:
    """Yield a table whose optimum changes if its values are rounded to float32."""
    request = generator.generate_from_counts(TREND_COUNTS)
    timestamps = (FIRST_TIMESTAMP + (x + 1) * TIMESTAMP_INTERVAL for (x,) in request.X)
    note = "timestamps that lose digits in float32"
    yield CaseTemplate("timestamps", note, request.replace_column(0, timestamps))


def _load_hard_table_templates() -> Iterator[CaseTemplate]:
    """Yield the bundled tables that data/README.md describes."""
    manifest = json.loads(read_resource("hard-tables", "expected.json"))
    for file_name, metadata in manifest.items():
        lines = read_resource("hard-tables", file_name).decode().split()
        weight_column = metadata["weight"]
        X = []
        y = []
        weights = []
        for cells in csv.DictReader(lines):
            row = {column: float(text) for column, text in cells.items()}
            y.append(int(row.pop("y")))
            weights.append(row.pop(weight_column, 1.0))
            X.append(list(row.values()))

        zero_block = [0] * (len(X[0]) + 1)
        request = make_request(X, y, theta=[zero_block])._replace(w=weights, l2=metadata["l2"])
        yield CaseTemplate(f"hard-{file_name.removesuffix('.csv')}", metadata["note"], request)


def _generate_hard_softmax_templates(generator: RequestGenerator) -> Iterator[CaseTemplate]:
    """Yield the counterparts of the hard tables for softmax. Only the first has an optimum."""
    request = generator.generate_fittable_request(60, 3)
    unscaled = rescale_columns(request, [1e-6, 1, 1e6])
    yield CaseTemplate("hard-unscaled", "column scales from 1e-6 to 1e6", unscaled)

    constant_column = request.replace_column(2, repeat(2))
    yield CaseTemplate("hard-constant_column", "a constant column", constant_column)

    separating_column = [
        abs(row[0]) + 1 if y == 2 else -abs(row[0]) for row, y in zip(request.X, request.y)
    ]
    separated = request.replace_column(0, separating_column)
    yield CaseTemplate("hard-separated", "one class separated from the others", separated)

    single_class = request._replace(y=[1] * request.row_count)
    yield CaseTemplate("hard-one_class", "rows of a single class", single_class)
