"""The cases that a user adds: generated tables of given `shapes`, and the table in `data`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from operator import index, truediv
from typing import Any

from purelr.conformance.data_generation import (
    RequestGenerator,
    make_increasing_weights,
    make_request,
)
from purelr.conformance.error_bounds import ExpectedReply
from purelr.conformance.evaluation_cases import (
    DEFAULT_L2,
    DEFAULT_OPERATIONS,
    DENSITIES,
    CaseTemplate,
    expand_templates,
)
from purelr.conformance.protocol import Case, Request, ToleranceProfile, freeze_rows
from purelr.errors import InputError, quote_value
from purelr.linalg.columns import to_dense
from purelr.options.definitions import Options, merge_role_arguments
from purelr.preprocessing.pipeline import read_training_dataset
from purelr.readers.factory import open_table
from purelr.utils.class_shape import get_scored_classes

# Within these limits a run takes minutes rather than hours, and at most about 2 GB of memory.
MAX_ROWS = 1_100_000  # just above 2²⁰
MAX_COLUMNS = 140_000  # just above 2¹⁷
MAX_CELLS = 20_000_000  # just above 2²⁴

# A generated table repeats a few distinct rows, so that its exact values are fast to compute.
MAX_DISTINCT_ROWS = 1000
MAX_DISTINCT_CELLS = 100_000
DISTINCT_ROW_COST = 10  # A distinct row needs exact arithmetic, and costs this many duplicates.

MAX_ABS_VALUE = 1e18  # The Hessian contains its square, which must not overflow float32.

# The Hessian, and therefore a Newton step, has n² entries that are each a sum over the rows.
MAX_SECOND_ORDER_COLUMNS = 500
MAX_SECOND_ORDER_PRODUCTS = 2e9

# The options of `fit` that apply to `data`: those that determine X and y.
READING_OPTIONS = (
    *("missing", "drop_missing", "header", "encoding", "decimal", "delimiter"),
    *("label", "features", "ignore", "categorical", "numeric"),
)

# A port spends most of its time on a large table in reading it. So a case of `shapes` whose name
# ends with a key is not run if the case with that value, which has the same rows, is. A dense table
# without weights still runs at both row counts.
SUPERSEDING_SUFFIXES = {
    "-dense": "-dense-penalised",
    "-sparse": "-sparse-penalised",
    "-sparse-short": "-sparse-weighted",
}


def validate_shapes(
    shapes: Iterable[tuple[int, int]], max_cells: int = MAX_CELLS
) -> list[tuple[int, int]]:
    """Return the distinct `shapes`, sorted.

    Raises InputError if one is malformed, or exceeds MAX_ROWS, MAX_COLUMNS or `max_cells`.
    """
    try:
        distinct_shapes = {(index(m), index(n)) for m, n in shapes}
    except (TypeError, ValueError):
        raise InputError(
            f"shapes must be pairs of integers such as [(200000, 50)], got {shapes!r}."
        ) from None
    for m, n in distinct_shapes:
        if not (1 <= m <= MAX_ROWS and 1 <= n <= MAX_COLUMNS and m * n <= max_cells):
            raise InputError(
                f"a table of shape {m}x{n} is outside the limits: 1 to {MAX_ROWS:,} rows, "
                f"1 to {MAX_COLUMNS:,} columns, and at most {max_cells:,} cells."
            )
    return sorted(distinct_shapes)


def read_user_table(data: Any, **reading_options: Any) -> Request | None:
    """Return the design matrix and labels that `fit` would read from `data`, with θ = 0.

    `data` is a path or another table, a pair (X, y), or None. `reading_options` are among
    READING_OPTIONS, and None means the default.
    """
    values = {name: value for name, value in reading_options.items() if value is not None}
    if data is None:
        if values:
            raise InputError(f"{next(iter(values))} applies only to data, which is not set.")
        return None

    source = data
    if isinstance(data, tuple):
        if len(data) != 2:
            raise InputError(f"data must be a path or a pair (X, y), got {quote_value(data)}.")
        source, y = data
        values = merge_role_arguments({"label": None, "weight": None, **values}, y, weights=None)
    options = Options.make_for_reading(multiclass=True, **values)  # The term count has no limit.
    try:
        dataset = read_training_dataset(open_table(source, options), options)
    except InputError as error:
        suggestions = [remedy for remedy in error.remedies if set(remedy) <= set(READING_OPTIONS)]
        raise InputError(error.message, suggestions) from None

    row_count = len(dataset.y)
    column_count = len(dataset.columns)
    score_count = len(get_scored_classes(len(dataset.encoder.classes)))
    max_cells = MAX_CELLS // DISTINCT_ROW_COST // score_count
    validate_shapes([(row_count, column_count)], max_cells)

    dense_columns = (to_dense(column, row_count) for column in dataset.columns)
    X = freeze_rows(zip(*dense_columns))
    max_abs_value = max(max(map(abs, row)) for row in X)
    if max_abs_value > MAX_ABS_VALUE:
        raise InputError(
            f"data has a value of magnitude {max_abs_value:g}, above the limit of "
            f"{MAX_ABS_VALUE:g}; rescale its column."
        )
    zero_block = [0.0] * (column_count + 1)
    return make_request(X, list(dataset.y), theta=[zero_block] * score_count)


def generate_data_cases(user_table: Request, float32: bool, seed: int) -> Iterator[Case]:
    """Return the cases for `user_table`, in its original row order, with scores of order 1."""
    score_count = len(user_table.theta)
    column_count = user_table.column_count
    generator = RequestGenerator(f"data {seed}", score_count, float32)

    # Draw θ for values within ±1, and then divide each coefficient by the scale of its column.
    unit_theta = generator.generate_theta(column_count, column_count**0.5, score_count)
    scales: list[float] = [1]  # for the intercept
    scales += [max(1, *map(abs, column)) for column in zip(*user_table.X)]
    theta = freeze_rows(map(truediv, block, scales) for block in unit_theta)
    return _generate_table_cases("data", user_table._replace(theta=theta), "data", generator)


def generate_shape_cases(
    shape: tuple[int, int], score_count: int, float32: bool, seed: int
) -> Iterator[Case]:
    """Yield the cases for a dense and a sparse table of `shape`, with sorted labels."""
    m, n = shape
    generator = RequestGenerator(f"{m}x{n} {score_count} {seed}", score_count, float32)
    distinct_row_count = min(m, MAX_DISTINCT_ROWS, max(2, MAX_DISTINCT_CELLS // n))
    for density_name in ("dense", "sparse"):
        request = generator.generate_request(distinct_row_count, n, density=DENSITIES[density_name])
        request = generator.assign_model_labels(request)
        request = generator.extend_and_sort(request, m)
        name = f"shape-{m}x{n}-{density_name}"
        yield from _generate_table_cases(name, request, "shape", generator)


def _generate_table_cases(
    name: str, request: Request, dimension: str, generator: RequestGenerator
) -> Iterator[Case]:
    """Return the cases for four variants of `request`, in every operation."""
    # At this learning rate, the steps of `descend` do not amplify a rounding error.
    max_squared_norm = max(sum(value * value for value in row) for row in set(request.X))
    request = request._replace(steps=2, alpha=1 / (1 + max_squared_norm))
    penalized = request._replace(l2=DEFAULT_L2)
    # No thread count above 1 divides both m and m − 1, so one of them leaves a remainder.
    shortened = request.select_rows(range(max(1, request.row_count - 1)))
    weighted = shortened._replace(w=make_increasing_weights(shortened.row_count))

    operations = (*DEFAULT_OPERATIONS, "fit")
    templates = [
        CaseTemplate(name + suffix, note, variant, operations)
        for suffix, note, variant in (
            ("", "a table of the requested size", request),
            ("-penalised", "a table of the requested size, with a penalty", penalized),
            ("-short", "one row fewer, which leaves a different remainder", shortened),
            ("-weighted", "one row fewer, with increasing weights", weighted),
        )
    ]
    return expand_templates(templates, dimension, generator)


def find_superseded_names(cases: list[Case]) -> set[str]:
    """Return the names of the `cases` that another of them makes unnecessary."""
    names = {case.name for case in cases if case.dimension == "shape"}
    return {
        name
        for name in names
        for suffix, other_suffix in SUPERSEDING_SUFFIXES.items()
        if name.endswith(suffix) and name.removesuffix(suffix) + other_suffix in names
    }


def get_skip_reason(case: Case) -> str:
    """Return a noun phrase that says why the custom `case` must be skipped, or "" to run it."""
    request = case.request
    if not case.is_custom or request.base_operation not in ("hessian", "fit"):
        return ""

    n = request.column_count
    effective_row_count = max(request.row_count, DISTINCT_ROW_COST * len(set(request.X)))
    if n > MAX_SECOND_ORDER_COLUMNS or effective_row_count * n * n > MAX_SECOND_ORDER_PRODUCTS:
        return f"custom {request.op} cases, which would take too long at that size"
    if (
        request.base_operation == "fit"
        and ExpectedReply(request, ToleranceProfile()).values is None
    ):
        return f"custom {request.op} cases, which have no unique optimum"
    return ""
