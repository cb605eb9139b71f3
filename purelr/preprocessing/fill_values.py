"""Computation and substitution of fill values: the weighted median, or the most frequent level.

In the feature columns of this module, a level is its index, and a missing value is NaN.
"""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress, filterfalse, repeat

from purelr.linalg.columns import (
    Column,
    SparseColumn,
    get_row_indices,
    get_stored_values,
    replace_stored_values,
)
from purelr.preprocessing.encoder import Encoder
from purelr.readers.normalization import canonicalize_label, make_sort_key
from purelr.vectors import Vector

# Sums of weights within this relative distance are tied. It is far above the rounding error of
# rescaled weights, and below the effect of one observation in 10¹².
TIE_TOLERANCE = 1e-13


def fit_fill_values(
    encoder: Encoder, columns: Mapping[str, Column], weights: Vector | None, row_count: int
) -> Encoder:
    """Return `encoder` with a fill value for each of the feature `columns`, of `row_count` rows.

    `weights` is None if the rows have equal weights. A column that is missing in every row keeps
    the fill value that `encoder` has.
    """
    total_weight = row_count if weights is None else math.fsum(weights)
    fill_values = dict(encoder.fill_values or {})
    for name, column in columns.items():
        levels = encoder.features[name]
        if not levels and weights is None and not isinstance(column, SparseColumn):
            present_values = sorted(filterfalse(math.isnan, column))
            if present_values:
                fill_values[name] = _compute_median(present_values)
            continue
        weight_by_value = _sum_weights_by_value(column, weights)
        if isinstance(column, SparseColumn) and len(column.indices) < row_count:
            implicit_zero_weight = total_weight - _sum_stored_weights(column, weights)
            weight_by_value[0] = weight_by_value.get(0, 0.0) + implicit_zero_weight
        if not weight_by_value:
            continue
        if levels:
            fill_values[name] = _find_most_frequent_level(weight_by_value, levels)
        else:
            fill_values[name] = _compute_weighted_median(weight_by_value)
    return encoder._replace(fill_values=fill_values)


def apply_fill_values(
    encoder: Encoder, columns: Mapping[str, Column]
) -> tuple[dict[str, Column], dict[str, list[int]]]:
    """Return the feature `columns` with the fill values of `encoder`, and imputed rows by name."""
    filled_columns = dict(columns)
    imputed_rows: dict[str, list[int]] = {}
    for name, fill_value in (encoder.fill_values or {}).items():
        column = columns[name]
        values = get_stored_values(column)
        if not math.isnan(sum(values)):
            continue
        imputed_rows[name] = list(compress(get_row_indices(column), map(math.isnan, values)))
        levels = encoder.features[name]
        number = levels.index(str(fill_value)) if levels else float(fill_value)
        filled_values = array("d", [value if value == value else number for value in values])
        filled_columns[name] = replace_stored_values(column, filled_values)
    return filled_columns, imputed_rows


def _sum_weights_by_value(column: Column, weights: Vector | None) -> dict[float, float]:
    """Return the total of `weights` for each stored value of `column`, except NaN."""
    row_indices = get_row_indices(column)
    row_weights = repeat(1.0) if weights is None else map(weights.__getitem__, row_indices)
    weights_by_value = defaultdict(list)
    for value, weight in zip(get_stored_values(column), row_weights):
        if value == value:
            weights_by_value[value].append(weight)
    # `fsum` does not depend on the order of the rows.
    return {value: math.fsum(group) for value, group in weights_by_value.items()}


def _sum_stored_weights(column: SparseColumn, weights: Vector | None) -> float:
    """Return the total of `weights` over the rows that `column` stores."""
    if weights is None:
        return len(column.indices)
    return math.fsum(map(weights.__getitem__, column.indices))


def _compute_median(sorted_values: Sequence[float]) -> float:
    """Return the median of `sorted_values`, which have equal weights."""
    count = len(sorted_values)
    return _compute_midpoint(sorted_values[(count - 1) // 2], sorted_values[count // 2])


def _compute_weighted_median(weight_by_value: Mapping[float, float]) -> float:
    """Return the median of the sample in which each value occurs `weight_by_value[value]` times.

    >>> _compute_weighted_median({1: 0.1, 2: 0.2, 6: 0.3})
    4.0
    """
    values = sorted(weight_by_value)
    weights = [weight_by_value[value] for value in values]
    lower_index = _find_half_weight_index(weights)
    upper_index = len(values) - 1 - _find_half_weight_index(weights[::-1])
    return _compute_midpoint(values[lower_index], values[upper_index])


def _find_half_weight_index(weights: Vector) -> int:
    """Return the first index at which the cumulative sum of `weights` reaches half their total."""
    half_weight = math.fsum(weights) / 2 * (1 - TIE_TOLERANCE)
    # This bisects with `fsum`, because the error of a running sum could exceed TIE_TOLERANCE.
    low = 0
    high = len(weights) - 1
    while low < high:
        middle = (low + high) // 2
        if math.fsum(weights[: middle + 1]) >= half_weight:
            high = middle
        else:
            low = middle + 1
    return low


def _compute_midpoint(lower: float, upper: float) -> float:
    """Return the mean of `lower` and `upper` without overflow. A zero result is never -0.0."""
    midpoint = lower if lower == upper else lower / 2 + upper / 2
    return midpoint + 0.0


def _find_most_frequent_level(weight_by_index: Mapping[float, float], levels: list[str]) -> str:
    """Return the one of `levels` with the most weight. Of tied levels, it is the first by value."""
    min_tied_weight = max(weight_by_index.values()) * (1 - TIE_TOLERANCE)
    tied_levels = [
        levels[int(index)] for index, weight in weight_by_index.items() if weight >= min_tied_weight
    ]
    return min(tied_levels, key=lambda level: (make_sort_key(canonicalize_label(level)), level))
