"""The cases for every operation except the fits, organized by the dimensions in
docs/reference/ports.md.

Each table is defined once, as a `CaseTemplate`, and `expand_templates` makes a case of it for each
applicable operation. `fit_cases.py` also uses the public template generators.

All the generators draw from one random stream, and most are lazy. Reordering them, or the draws
within one, changes the cases that follow.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import count, cycle, product, repeat
from typing import NamedTuple

from purelr.conformance.data_generation import (
    VALUE_SETS,
    RequestGenerator,
    make_increasing_weights,
    make_request,
    rescale_columns,
    round_request,
)
from purelr.conformance.protocol import (
    OPERATIONS,
    PREDICTION_OPERATIONS,
    Case,
    Request,
    ToleranceProfile,
    freeze_rows,
)

LABELED_OPERATIONS = ("cost", "gradient", "descend")  # Their replies depend on y.
DEFAULT_OPERATIONS = (*PREDICTION_OPERATIONS, *LABELED_OPERATIONS, "hessian")
COST_AND_GRADIENT = ("cost", "gradient")  # for tables that are too slow for every operation
DEFAULT_L2 = 0.3  # At this value the penalty is comparable to the loss.

# Values of |z| just above those at which implementations commonly clip, round to 1, or overflow.
# fmt: off
CRITICAL_SCORES = [
    1e-9, 1e-4, 0.03, 0.7, 2.2, 4.1, 6.5, 8.7, 10.3, 13.1, 15.2, 17.4, 18.6, 20.4, 23.3, 26.1,
    30.2, 34.3, 36.9, 40, 52, 80, 89, 105, 260, 510, 700, 711, 747, 1000, 1e6, 1e15,
]
# fmt: on
# The sweep of |z| takes equal steps between consecutive edges, so it is finest where σ is most
# curved. Each step has two points, so each interval is a small table.
SWEEP_EDGES = [0, 2**-12, 2**-8, 2**-4, 0.5, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 40, 56, 120, 760]
STEPS_PER_INTERVAL = 16

# Lengths on each side of the common SIMD widths and block sizes.
EDGE_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 257)
CLASS_COUNTS = (2, 4, 5, 7, 8, 9, 10, 16, 17, 33, 65, 259)
DENSITIES = {"dense": 1, "patchy": 0.3, "sparse": 0.04}  # The keys appear in case names.

# Valid numbers that some libraries and file formats treat as missing: ±9, ±99 … ±999999.
MISSING_VALUE_SENTINELS = [sign * (10**digits - 1) for digits in range(1, 7) for sign in (1, -1)]
# For each integer type, its maximum, the first value that overflows, and its signed minimum.
INTEGER_TYPE_LIMITS = [
    limit for bits in (7, 8, 15, 16, 31, 32) for limit in (2**bits - 1, 2**bits, -(2**bits))
]
FIRST_INEXACT_FLOAT32_INTEGER = 2**24 + 1

# The reply to `hessian` grows as n², so only its dedicated case `wide` has more columns.
MAX_HESSIAN_COLUMNS = 70


class CaseTemplate(NamedTuple):
    """A case for each of the base `operations`. Its request has no `op` yet."""

    name: str
    note: str
    request: Request
    operations: tuple[str, ...] = DEFAULT_OPERATIONS


@lru_cache(maxsize=8)  # binary and softmax, in both precisions, with and without `quick`
def generate_evaluation_cases(
    score_count: int, float32: bool, seed: int, quick: bool
) -> list[Case]:
    """Return the cases, roughly by size: binary if `score_count` is 1, and otherwise softmax."""
    generator = RequestGenerator(f"{score_count} {seed}", score_count, float32, quick)
    unit_roundoff = ToleranceProfile(float32=float32).unit_roundoff
    formula_table = generator.generate_request(50, 3)
    objective_table = generator.generate_request(6, 3)
    state_table = generator.generate_request(24, 2)
    special_values = [*MISSING_VALUE_SENTINELS, *INTEGER_TYPE_LIMITS, FIRST_INEXACT_FLOAT32_INTEGER]

    templates = {
        "formula": generate_formula_templates(formula_table, generator),
        "objective": generate_objective_templates(objective_table, generator, max_scale=1e9),
        "values": _generate_value_templates(generator),
        "codes": generate_special_value_templates(generator, special_values),
        "z": _generate_score_templates(generator, unit_roundoff),
    }
    if generator.is_binary:
        templates["tie"] = _generate_tie_templates()
        templates["steps"] = _generate_descent_templates(generator, unit_roundoff)
    else:
        templates["classes"] = _generate_class_templates(generator)
    templates["size"] = _generate_size_templates(generator)
    if not quick:
        templates["order"] = generate_row_order_templates(generator, large_value_set="billions")
    templates["state"] = generate_state_templates(state_table, generator)
    if not quick:
        templates["drift"] = generate_increasing_weight_templates(generator)

    cases: list[Case] = []
    for dimension, dimension_templates in templates.items():
        cases += expand_templates(dimension_templates, dimension, generator)
    return cases


def expand_templates(
    templates: Iterable[CaseTemplate], dimension: str, generator: RequestGenerator
) -> Iterator[Case]:
    """Yield a case of `dimension` for each of `templates` and each applicable operation."""
    for template in templates:
        request = round_request(template.request, generator.float32)
        required_options = request.required_options
        skips_hessian = (
            request.column_count > MAX_HESSIAN_COLUMNS and template.operations == DEFAULT_OPERATIONS
        )
        for base_operation in template.operations:
            operation = f"softmax_{base_operation}" if request.is_softmax else base_operation
            if operation not in OPERATIONS or not required_options.issubset(OPERATIONS[operation]):
                continue
            if base_operation == "hessian" and skips_hessian:
                continue
            yield Case(
                name=f"{operation}/{template.name}",
                note=template.note,
                request=_clear_unused_fields(request._replace(op=operation)),
                dimension=dimension,
            )


def _clear_unused_fields(request: Request) -> Request:
    """Return `request` with 0 in the fields that its operation does not use."""
    if request.base_operation != "descend":
        request = request._replace(alpha=0.0, steps=0)
    if request.base_operation in PREDICTION_OPERATIONS:
        request = request._replace(y=[0] * request.row_count)
    if request.base_operation == "fit":
        zero_block = (0.0,) * (request.column_count + 1)
        request = request._replace(theta=(zero_block,) * len(request.theta))
    return request


def generate_option_variants(
    name: str, note: str, request: Request, generator: RequestGenerator
) -> Iterator[CaseTemplate]:
    """Yield `request` as is, with a penalty, and with weights: a fast path may ignore either."""
    yield CaseTemplate(name, note, request)
    penalized = request._replace(l2=DEFAULT_L2)
    yield CaseTemplate(f"penalised-{name}", f"{note}, with a penalty", penalized)
    weighted = request._replace(w=generator.generate_weights(request.row_count))
    yield CaseTemplate(f"weighted-{name}", f"{note}, with weights", weighted)


def generate_formula_templates(
    request: Request, generator: RequestGenerator
) -> Iterator[CaseTemplate]:
    """Yield the ordinary table `request` with each combination of a penalty and weights."""
    request = request._replace(steps=2)
    penalized = request._replace(l2=DEFAULT_L2)
    weighted = request._replace(w=generator.generate_weights(request.row_count))
    weighted_and_penalized = weighted._replace(l2=DEFAULT_L2)
    yield CaseTemplate("plain", "the formula, on ordinary values", request)
    yield CaseTemplate("penalty", "the L2 penalty, which excludes the intercept", penalized)
    yield CaseTemplate("weights", "non-integer weights", weighted)
    yield CaseTemplate("weights-and-penalty", "both weights and a penalty", weighted_and_penalized)


def generate_objective_templates(
    request: Request, generator: RequestGenerator, max_scale: float
) -> Iterator[CaseTemplate]:
    """Yield `request` with special penalties and weights, from 1 / `max_scale` to `max_scale`."""
    m = request.row_count
    weights = generator.generate_weights(m)
    yield CaseTemplate("strong-penalty", "l2 above 1", request._replace(l2=10.0, alpha=0.02))
    yield CaseTemplate("faint-penalty", "l2 close to 0", request._replace(l2=1 / max_scale))

    count_weights = [1 + 149 * (i % 3) for i in range(m)]  # The largest overflows 8 bits.
    small_weights = [weight / max_scale for weight in weights]
    large_weights = [weight * max_scale for weight in weights]
    uneven_weights = [small_weights[i] if i % 2 else weights[i] for i in range(m)]
    trailing_zero_weights = [*weights[:-2], 0, 0]
    for name, note, special_weights in (
        ("equal-weights", "equal weights other than 1", [3.0] * m),
        ("whole-weights", "integer weights", count_weights),
        ("balanced-weights", "weights whose mean is 1", [0.5, 1.5] * (m // 2)),
        ("small-weights", "a total weight far below 1", small_weights),
        ("large-weights", "a total weight far above m", large_weights),
        ("uneven-weights", "weights of very different magnitudes", uneven_weights),
        ("zero-weights", "rows of weight 0", trailing_zero_weights),
        ("first-weight-zero", "a first row of weight 0", [0, *weights[1:]]),
        ("mask-weights", "weights that are all 0 or 1", [1] * (m - 2) + [0, 1]),
    ):
        yield CaseTemplate(name, note, request._replace(w=special_weights))

    penalized = request._replace(w=trailing_zero_weights, l2=DEFAULT_L2)
    yield CaseTemplate("zero-weights-and-penalty", "a penalty with rows of weight 0", penalized)


def generate_special_column_templates(request: Request) -> Iterator[CaseTemplate]:
    """Yield the three-column `request` with columns that a port may drop or special-case."""
    m = request.row_count
    first_column = [row[0] for row in request.X]
    one_hot_rows = freeze_rows([int(j == i % 3) for j in range(3)] for i in range(m))
    for name, note, variant in (
        ("zero-column", "a column of zeros", request.replace_column(1, repeat(0))),
        ("constant-column", "a constant column", request.replace_column(2, repeat(2.5))),
        ("ones-column", "a first column of ones", request.replace_column(0, repeat(1))),
        ("twin-columns", "two identical columns", request.replace_column(2, first_column)),
        ("binary-column", "one 0/1 column among others", request.replace_column(1, cycle((0, 1)))),
        ("one-hot", "a single 1 in each row", request._replace(X=one_hot_rows)),
        ("zero-table", "a table of zeros", request._replace(X=((0, 0, 0),) * m)),
    ):
        yield CaseTemplate(name, note, variant)


def generate_special_value_templates(
    generator: RequestGenerator, values: list[int]
) -> Iterator[CaseTemplate]:
    """Yield a separate table for each of `values`, since a port may branch on a table's maximum."""
    for value in values:
        request = generator.generate_from_counts({0: (3, 1, 1), value: (1, 2, 3)})
        note = f"the value {value}, which must not overflow or be treated as missing"
        yield CaseTemplate(f"x={value}", note, request)


def generate_row_order_templates(
    generator: RequestGenerator, large_value_set: str
) -> Iterator[CaseTemplate]:
    """Yield tables that expose a port which infers types from the first rows, or stops at 2¹⁶.

    The later rows of the tallest table have values from `large_value_set`.
    """
    for prefix_length, prefix_name, prefix_values, value_set in (
        (1100, "zeros", [0], "real"),
        (1100, "signs", [-1, 1], "real"),
        (1100, "binary", [0, 1], "bytes"),
        (1100, "whole", [0, 3, 7], "hundreds"),
        (1100, "codes", [-999, 0, 1], "real"),
        (10_100, "binary", [0, 1], "real"),
    ):
        request = generator.generate_fittable_request(40, 2, value_set)
        request = generator.extend_with_duplicates(request, prefix_length // 10)
        request = generator.prepend_rows(request, prefix_length, prefix_values)
        note = f"{prefix_length:,} rows of {prefix_values}, then the value set '{value_set}'"
        yield CaseTemplate(f"{prefix_name}-then-{value_set}", note, request)

    request = generator.generate_fittable_request(80, 1, "binary", density=0.5)
    request = generator.prepend_rows(request, 1100, [0, 1])
    with_outlier = request._replace(X=(*request.X[:1109], (-7.5,), *request.X[1110:]))
    yield CaseTemplate("one-odd-row", "a single row that is not 0 or 1", with_outlier)
    late_classes = request._replace(y=[0] * 1100 + request.y[-80:])
    yield CaseTemplate("late-classes", "class 0 in the first 1,100 rows", late_classes)
    late_weights = request._replace(w=[1.0] * 1100 + generator.generate_weights(80))
    yield CaseTemplate("late-weights", "a weight of 1 in the first 1,100 rows", late_weights)

    request = generator.generate_fittable_request(60, 1, large_value_set)
    request = generator.extend_with_duplicates(request, 34_003)
    request = generator.prepend_rows(request, 66_000, [0, 1])
    request = request.scale_theta(1e-3, 1)  # With a small intercept, z has both signs.
    note = "66,000 rows of 0 and 1, then 34,003 rows of large integers"
    yield CaseTemplate("very-tall", note, request)
    if generator.is_binary:
        request = request._replace(w=generator.generate_weights(request.row_count), l2=DEFAULT_L2)
        note = "100,003 rows, with weights and a penalty"
        yield CaseTemplate("full-very-tall", note, request, COST_AND_GRADIENT)


def generate_increasing_weight_templates(generator: RequestGenerator) -> Iterator[CaseTemplate]:
    """Yield a table from `generator` that exposes blocks or threads that use the wrong weights."""
    row_count = 70_001
    request = generator.generate_fittable_request(60, 2)
    request = generator.extend_and_sort(request, row_count)
    request = request._replace(w=make_increasing_weights(row_count))
    note = f"{row_count:,} rows with sorted labels and increasing weights"
    yield CaseTemplate("drifting-tall", note, request)


def generate_state_templates(
    request: Request, generator: RequestGenerator
) -> Iterator[CaseTemplate]:
    """Yield a sequence of small changes to the two-column `request`, to expose a stale cache."""
    m = request.row_count
    request = request._replace(y=[*request.y[:-2], 0, 1])
    yield CaseTemplate("again-first", "a small request after large ones", request)
    yield CaseTemplate("again-same", "the same request twice", request)

    note = "a request that differs from the previous one in a single field"
    for row_name, i in (("last", m - 1), ("middle", m // 2 + 1)):
        x1, x2 = request.X[i]
        request = request._replace(X=(*request.X[:i], (x1, -x2), *request.X[i + 1 :]))
        yield CaseTemplate(f"again-{row_name}-row", note, request)

    request = request.scale_theta(1, 1, -1)
    yield CaseTemplate("again-coefficients", note, request)
    request = request.scale_theta(-1, 1, 1)
    yield CaseTemplate("again-intercept", note, request)

    # Swapping two rows, or two labels, preserves any checksum that is a sum.
    request = request._replace(X=(*request.X[:-2], request.X[-1], request.X[-2]))
    yield CaseTemplate("again-data", note, request)
    request = request._replace(y=[*request.y[:-2], 1, 0])
    yield CaseTemplate("again-labels", note, request)

    yield CaseTemplate("again-penalty", note, request._replace(l2=0.2))
    weights = generator.generate_weights(m)
    yield CaseTemplate("again-weights", note, request._replace(w=weights))
    yield CaseTemplate("again-other-weights", note, request._replace(w=weights[::-1]))
    yield CaseTemplate("again-plain", note, request)


def _generate_value_templates(generator: RequestGenerator) -> Iterator[CaseTemplate]:
    """Yield each value set at each density, and then special columns, rows and coefficients."""
    for value_set, density_name in product(VALUE_SETS, DENSITIES):
        row_count = 12 if density_name == "dense" else 20
        density = DENSITIES[density_name]
        request = generator.generate_request(row_count, 7, value_set, density)
        note = f"the value set '{value_set}' at a density of {density:.0%}"
        yield from generate_option_variants(f"{density_name}-{value_set}", note, request, generator)

    request = generator.generate_request(6, 3)
    for template in (
        *generate_special_column_templates(request),
        *_generate_special_row_templates(request),
        *_generate_scale_templates(request, generator.float32),
        *_generate_special_theta_templates(request),
    ):
        yield from generate_option_variants(
            template.name, template.note, template.request, generator
        )


def _generate_special_row_templates(request: Request) -> Iterator[CaseTemplate]:
    """Yield the three-column `request` with duplicate rows, a row of zeros, and a single class."""
    duplicates = request.select_rows([0, 0, 1, 1, 1, 2, 0])
    yield CaseTemplate("repeated-rows", "duplicate rows", duplicates)
    conflicting = request.select_rows([0, 0])._replace(y=[0, 1])
    yield CaseTemplate("clashing-rows", "duplicate rows with different labels", conflicting)
    yield CaseTemplate("zeros", "a row of zeros", request._replace(X=((0, 0, 0), *request.X[1:])))
    for label in range(request.class_count):
        single_class = request._replace(y=[label] * request.row_count)
        yield CaseTemplate(f"all-{label}", "rows of a single class", single_class)


def _generate_scale_templates(request: Request, float32: bool) -> Iterator[CaseTemplate]:
    """Yield the 6 × 3 `request` with columns of extreme scale or location."""
    large_scale = 2.0**40 if float32 else 2.0**200  # Its square must not overflow.
    for name, note, scales in (
        ("small-scale", "very small values", [1 / large_scale] * 3),
        ("large-scale", "very large values", [large_scale] * 3),
        ("mixed-scale", "column scales from 1e-6 to 1e6", [1e-6, 1, 1e6]),
    ):
        yield CaseTemplate(name, note, rescale_columns(request, scales))

    request = request.scale_theta(1, 1e-3, 1, 1)  # The first column will be in the thousands.
    uncentered = request.replace_column(0, count(1000.1))
    yield CaseTemplate("off-centre", "a column with a large mean", uncentered)
    with_sentinels = request.replace_column(0, (-999, 999, -9999, 9999, -99, 0.5))
    yield CaseTemplate("codes", "values such as -999, which are not missing", with_sentinels)


def _generate_special_theta_templates(request: Request) -> Iterator[CaseTemplate]:
    """Yield the three-column `request` with zero, small and large entries in θ."""
    for name, note, factors in (
        ("intercept-only", "coefficients of 0", (1, 0, 0, 0)),
        ("zero-intercept", "an intercept of 0", (0, 1, 1, 1)),
        ("zero-coefficient", "one coefficient of 0", (1, 1, 0, 1)),
        ("small-coefficients", "coefficients close to 0", (1, 1e-9, 1e-5, 1e-3)),
        ("large-coefficients", "large coefficients", (100, 1e3, 1, 1e4)),
    ):
        yield CaseTemplate(name, note, request.scale_theta(*factors))


def _generate_score_templates(
    generator: RequestGenerator, unit_roundoff: float
) -> Iterator[CaseTemplate]:
    """Yield scores from 0 into both tails of the sigmoid."""
    # x is the score of class 1. With softmax, class 0 scores 0 and class 2 slightly less.
    theta = [(0, 1)] if generator.is_binary else [(0, 0), (0, 1), (-0.5, 0)]

    for magnitude, sign in product(CRITICAL_SCORES, (1, -1)):
        z = sign * magnitude
        note = f"z = {z:g}, for clipping, an added epsilon, overflow or an approximate exp"
        yield from _generate_label_variants(f"z={z:g}", note, [z], theta)

    intervals = zip(SWEEP_EDGES, SWEEP_EDGES[1:])
    for (low, high), sign in product(intervals, (1, -1)):
        positions: list[float] = []
        for step in range(1, STEPS_PER_INTERVAL + 1):
            positions.append(step - generator.random.random())
            positions.append(step)  # a round number, where a piecewise formula may change
        scores = [
            sign * (low + (high - low) * position / STEPS_PER_INTERVAL) for position in positions
        ]
        interval = f"{sign * low:g}..{sign * high:g}"
        note = f"each piece of a piecewise formula, for z in {interval}"
        yield from _generate_label_variants(f"z={interval}", note, scores, theta)

    rows = [[z] for z in (-900, -50, -1, 2, 50, 900) * 3]
    both_tails = make_request(rows, y=[0] * 9 + [1] * 9, theta=theta)
    note = "both tails in one table"
    yield from generate_option_variants("mixed-tails", note, both_tails, generator)

    underflowing = make_request([[9]] * 100, y=[0] * 100, theta=theta)
    yield CaseTemplate("product", "likelihoods whose product underflows", underflowing, ("cost",))

    if generator.is_binary:
        offset = 1024 * unit_roundoff  # just outside the margin in which either label passes
        cancelling = make_request([[1 + offset], [1 - offset]], y=[0, 1], theta=[(-1, 1)])
        yield CaseTemplate("near-boundary", "z close to 0, from terms that cancel", cancelling)


def _generate_label_variants(
    name: str, note: str, scores: list[float], theta: Iterable[tuple[float, float]]
) -> Iterator[CaseTemplate]:
    """Yield the one-column table of `scores`, separately for each label so no errors cancel."""
    request = make_request([[z] for z in scores], y=[0] * len(scores), theta=theta)
    yield CaseTemplate(name, note, request, (*PREDICTION_OPERATIONS, "hessian"))
    alpha = 0.5 / (1 + abs(scores[0]))  # The gradient grows with |z|, and the step must not.
    for label in (0, 1):
        labeled = request._replace(y=[label] * len(scores), alpha=alpha)
        yield CaseTemplate(f"{name},y={label}", note, labeled, LABELED_OPERATIONS)


def _generate_tie_templates() -> Iterator[CaseTemplate]:
    """Yield tables with rows whose z is exactly 0, in any order of summation."""
    X = [[1, 1], [3, 2], [-1, 0], [2, 1], [0, 1]]
    request = make_request(X, y=[0, 1, 1, 0, 1], theta=[(1, 1, -2)])
    yield CaseTemplate("boundary", "rows with z = 0 among others", request)
    yield CaseTemplate("all-zero", "z = 0 in every row", request.scale_theta(0, 0, 0))


def _generate_class_templates(generator: RequestGenerator) -> Iterator[CaseTemplate]:
    """Yield softmax tables with many class counts, and with shifted, dominant and tied scores."""
    for K in CLASS_COUNTS:
        request = generator.generate_request(5, 2, score_count=K)
        request = request._replace(y=[*request.y[:-1], K - 1])  # The largest label must occur.
        yield from generate_option_variants(f"classes-{K}", f"{K} classes", request, generator)

    request = generator.generate_request(6, 2, score_count=5)
    for shift in (30, -30, 100, -100, 1000, -1000):
        shifted = request._replace(
            theta=freeze_rows((b + shift, *beta) for b, *beta in request.theta)
        )
        yield CaseTemplate(f"shift={shift}", f"{shift} added to every score", shifted)

    for k, shift in product(range(5), (1000, -1000)):
        blocks = list(request.theta)
        intercept, *coefficients = blocks[k]
        blocks[k] = (intercept + shift, *coefficients)
        shifted = request._replace(theta=tuple(blocks))
        yield CaseTemplate(f"class-{k}={shift}", "one score far from the others", shifted)

    first_block = request.theta[0]
    two_tied = request._replace(theta=(*request.theta[:4], first_block))
    yield CaseTemplate("two-tied", "two classes with equal scores", two_tied)
    all_tied = request._replace(theta=(first_block,) * 5)
    yield CaseTemplate("all-tied", "equal scores for every class", all_tied)
    yield CaseTemplate("all-zero", "scores that are all 0", request.scale_theta(0, 0, 0))
    tied_maximum = make_request([[1], [2]], y=[0, 1], theta=[(0, 5), (0, -1), (0, 5)])
    yield CaseTemplate("winners-tied", "two classes tied for the largest score", tied_maximum)


def _generate_descent_templates(
    generator: RequestGenerator, unit_roundoff: float
) -> Iterator[CaseTemplate]:
    """Yield special step counts and learning rates for `descend`."""

    def make_template(name: str, note: str, request: Request) -> CaseTemplate:
        return CaseTemplate(name, note, request, operations=("descend",))

    dense = generator.generate_request(4, 2)
    sparse = generator.generate_request(8, 4, density=0.3).replace_column(1, repeat(0))
    tall = generator.extend_with_duplicates(dense, 5000)

    sparse = sparse._replace(steps=3, l2=DEFAULT_L2)
    yield make_template("sparse-steps", "the penalty on a column of zeros", sparse)
    for steps in (0, 1, 3, 10):
        note = f"exactly {steps} steps of gradient descent"
        yield make_template(f"steps-{steps}", note, dense._replace(steps=steps))
    yield make_template("tall-steps", "several steps on 5,000 rows", tall._replace(steps=3))
    yield make_template("large-rate", "a step that overshoots", dense._replace(alpha=300.0))
    small_rate = dense._replace(steps=20, alpha=2e4 * unit_roundoff)
    yield make_template("small-rate", "steps that barely change θ", small_rate)

    overlapping = make_request([[-1], [-1], [1], [1], [1]], y=[0, 1, 0, 1, 1], theta=[(1, -1)])
    converging = overlapping._replace(steps=150, alpha=1.0)
    yield make_template("settling", "steps close to the optimum", converging)

    separable = make_request([[-1], [1]], y=[0, 1], theta=[(0, 0)])._replace(alpha=2)
    large_coefficient = 8 if generator.float32 else 25
    flat = separable._replace(theta=((0, large_coefficient),), steps=20)
    yield make_template("flat", "steps where the gradient and the cost are close to 0", flat)
    yield make_template("long", "over a thousand steps", separable._replace(steps=1025))


def _generate_size_templates(generator: RequestGenerator) -> Iterator[CaseTemplate]:
    """Yield shapes at which blocking, vectorization or a narrow index type may fail."""
    generate_request = generator.generate_request
    for size in EDGE_SIZES:
        note = f"{size} rows, near a block boundary"
        yield CaseTemplate(f"rows-{size}", note, generate_request(size, 2))
        note = f"{size} columns, near a block boundary"
        yield CaseTemplate(f"columns-{size}", note, generate_request(2, size))

    square = generate_request(5, 5)
    partial_tiles = generate_request(35, 19)
    full_tiles = generate_request(32, 16)
    very_sparse = generate_request(100, 25, density=0.01)
    sparse_tall = generate_request(1024, 2, "binary", density=0.15)
    sparse_wide = generate_request(2, 1024, "binary", density=0.05)
    for name, note, request in (
        ("square", "a square table, whose transpose has the same shape", square),
        ("tiles", "partial blocks in both dimensions", partial_tiles),
        ("whole-tiles", "only full blocks in both dimensions", full_tiles),
        ("very-sparse", "a table that is 99% zeros", very_sparse),
        ("sparse-tall", "1,024 sparse rows of 0 and 1", sparse_tall),
        ("sparse-wide", "1,024 sparse columns of 0 and 1", sparse_wide),
    ):
        yield from generate_option_variants(name, note, request, generator)

    for value_set in ("whole", "bytes", "hundreds", "thousands", "billions"):
        request = generator.extend_with_duplicates(generate_request(20, 40, value_set), 257)
        note = f"over 10,000 integers from the value set '{value_set}'"
        yield CaseTemplate(f"{value_set}-257x40", note, request)

    yield CaseTemplate("70x67", "both dimensions above 64", generate_request(70, 67))
    yield CaseTemplate("wide", "a reply of over 2¹⁶ values", generate_request(1, 257), ("hessian",))
    if not generator.quick:
        yield from _generate_large_table_templates(generator)


def _generate_large_table_templates(generator: RequestGenerator) -> Iterator[CaseTemplate]:
    """Yield the largest tables of the dimension "size"."""
    # Softmax does K times the work, so its tables have fewer columns.
    wide_column_count = 4099 if generator.is_binary else 1031
    tall_column_count = 10 if generator.is_binary else 1
    tables = {
        "263x259": generator.extend_with_duplicates(generator.generate_request(40, 259), 263),
        "dense-wide": generator.generate_request(1, wide_column_count),
        "tall": generator.extend_with_duplicates(
            generator.generate_request(100, tall_column_count), 10_007
        ),
    }
    for name, request in tables.items():
        note = f"a table of shape {request.row_count:,} × {request.column_count:,}"
        yield CaseTemplate(name, note, request)
        if generator.is_binary:
            weights = generator.generate_weights(request.row_count)
            with_options = request._replace(w=weights, l2=DEFAULT_L2)
            note += ", with weights and a penalty"
            yield CaseTemplate(f"full-{name}", note, with_options, COST_AND_GRADIENT)

    if generator.is_binary:
        widest = generator.generate_request(1, 66_001, density=0.01)
        operations = (*PREDICTION_OPERATIONS, *COST_AND_GRADIENT)
        yield CaseTemplate("wide", "over 2¹⁶ columns", widest, operations)
