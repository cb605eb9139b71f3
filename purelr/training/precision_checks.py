"""Checking that the float coefficients, applied as in `predict`, reproduce the optimum's scores.

The solver works in a better-conditioned basis. In the original one, large terms can cancel and
leave z with few correct digits. The fit then fails, with a message that names the cause.
"""

from __future__ import annotations

import math

from purelr.errors import NotConverged, format_name_list, quote_value
from purelr.linalg.columns import Column, get_column_value, get_stored_values, to_dense
from purelr.preprocessing.dataset import Dataset
from purelr.solver import Optimum, center_across_classes
from purelr.vectors import Vector

# The bound on |z − z*| / max(1, |z*|) in every row. It is also the default tolerance of `verify`.
TOLERANCE = 1e-6
# A term of at least this fraction of its row's largest term takes part in the cancellation.
MIN_CANCELING_FRACTION = 1e-3
# The rounding error of smaller terms is far below the tolerance.
MIN_CANCELING_TERM = 1e4
# A value of this many times its column's median magnitude, or range, is reported as the cause.
OUTLIER_RATIO = 1e4
# An offset with a larger rounding error can prevent Newton's method from converging.
MAX_OFFSET_ULP = 1e-10


def compute_checked_scores(data: Dataset, optimum: Optimum) -> list[list[float]]:
    """Return z computed from `optimum.theta` and the untransformed columns of `data`.

    Raise NotConverged if it differs from `optimum.z` by more than TOLERANCE in any row.
    """
    z = data.objective.compute_scores(optimum.theta)
    actual_z = z
    expected_z = optimum.z
    if len(z) > 1:  # Softmax depends only on the differences between a row's scores.
        actual_z = center_across_classes(actual_z)
        expected_z = center_across_classes(expected_z)

    for block, actual_scores, expected_scores in zip(optimum.theta, actual_z, expected_z):
        row_index = _find_worst_mismatch(actual_scores, expected_scores)
        if row_index is not None:
            raise NotConverged(
                f"{data.format_location(row_index)}: no model is returned, because its "
                f"coefficients would give this row z = {actual_scores[row_index]:.9g}, where the "
                f"optimum has {expected_scores[row_index]:.9g}.\n"
                + _describe_cancellation(data, block, row_index)
            )
    return z


def _find_worst_mismatch(actual_scores: Vector, expected_scores: Vector) -> int | None:
    """Return the index where `actual_scores` most exceed the tolerance, or None if they never do.

    A value that is not finite, there or in `expected_scores`, is a mismatch.
    """
    mismatched_rows = [
        i
        for i, (actual, expected) in enumerate(zip(actual_scores, expected_scores))
        if not (
            abs(actual - expected) <= TOLERANCE
            or abs(actual - expected) <= TOLERANCE * abs(expected) < math.inf
        )
    ]

    def compute_relative_error(i: int) -> float:
        return abs(actual_scores[i] - expected_scores[i]) / max(1.0, abs(expected_scores[i]))

    return max(mismatched_rows, key=compute_relative_error, default=None)


def check_offsets(data: Dataset) -> None:
    """Raise NotConverged if an offset in `data` is large enough to explain a failed fit."""
    magnitudes = list(map(abs, data.objective.offsets or [0.0]))
    largest_offset = max(magnitudes)
    if math.ulp(largest_offset) > MAX_OFFSET_ULP:
        location = data.format_location(magnitudes.index(largest_offset))
        raise NotConverged(
            f"{location}: the optimum was not reached. The offset is so large, at "
            f"{largest_offset:g}, that z loses precision.\nAn offset is in log-odds. Rescale it, "
            "or subtract the part that the intercept or a column would cancel."
        )


def _describe_cancellation(data: Dataset, block: Vector, row_index: int) -> str:
    """Return which terms of `block` cancel in the row `row_index` of `data`, and the fix."""
    columns = data.columns
    names = data.encoder.term_names
    values = [get_column_value(column, row_index) for column in columns]
    term_sizes = [abs(coefficient * value) for coefficient, value in zip(block[1:], values)]
    offset_size = abs(data.offsets[row_index]) if data.offsets else 0.0
    largest_size = max(abs(block[0]), offset_size, *term_sizes)
    if largest_size < MIN_CANCELING_TERM:
        return "Rounding error does not explain that, so it is a bug in purelr. Please report it."

    def format_term_names(terms: list[int]) -> str:
        return format_name_list([names[j] for j in terms])

    min_canceling_size = MIN_CANCELING_FRACTION * largest_size
    canceling_terms = [j for j, size in enumerate(term_sizes) if size >= min_canceling_size]

    outlier_terms = [j for j in canceling_terms if _is_outlier(columns[j], row_index)]
    if outlier_terms:
        return (
            f"Its values of {format_term_names(outlier_terms)} are far larger than the other "
            f"rows', such as {values[outlier_terms[0]]:g}, and their terms cancel.\n"
            "If that is an error or a placeholder for a missing value, correct or remove the row."
        )

    if offset_size >= min_canceling_size:
        counterpart = format_term_names(canceling_terms) or "the intercept"
        return (
            f"The offset is so large that it cancels with {counterpart}. "
            "Subtract that component from the offset."
        )

    uncentered_terms = [j for j in canceling_terms if _is_far_from_zero(columns[j], len(data.y))]
    if uncentered_terms:
        shifts = [f"{values[j]:.15g} from {quote_value(names[j])}" for j in uncentered_terms]
        return (
            f"The values of {format_term_names(uncentered_terms)} vary so little relative to their "
            "magnitude that the terms cancel.\n"
            f"Subtract a typical value, such as {', '.join(shifts)}."
        )

    return (
        f"The terms of {format_term_names(canceling_terms)} are very large and cancel, because "
        "those columns are nearly collinear.\n"
        "Remove one, or replace it with its residual from a regression on the others."
    )


def _is_outlier(column: Column, row_index: int) -> bool:
    """Return whether `column` at `row_index` is far above its median nonzero magnitude."""
    magnitudes = sorted(abs(value) for value in get_stored_values(column) if value)
    median_magnitude = magnitudes[(len(magnitudes) - 1) // 2]
    return abs(get_column_value(column, row_index)) > OUTLIER_RATIO * median_magnitude


def _is_far_from_zero(column: Column, row_count: int) -> bool:
    """Return whether the `row_count` values of `column` are far larger than their nonzero range."""
    values = to_dense(column, row_count)
    value_range = max(values) - min(values)
    return 0 < OUTLIER_RATIO * value_range < abs(values[0])
