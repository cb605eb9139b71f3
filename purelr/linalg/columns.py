"""The columns of a design matrix. A dense column is a sequence, and a sparse one omits its 0s."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain, compress, repeat
from operator import mul
from typing import Union

from purelr.vectors import Vector

# With a larger fraction of non-zeros, indexing them costs more than skipping the zeros saves.
MAX_SPARSE_DENSITY = 0.25
# This many values are enough to show that most continuous columns are dense.
DENSITY_SAMPLE_SIZE = 16


class SparseColumn:
    """The ascending row `indices` of the non-zeros, and their `values`, or None if all are 1."""

    __slots__ = ("indices", "values")

    def __init__(self, indices: Sequence[int], values: Vector | None = None) -> None:
        self.indices = indices
        self.values = values


Column = Union[Vector, SparseColumn]


def get_stored_values(column: Column) -> Vector:
    """Return every value of a dense `column`, or the non-zeros of a sparse one."""
    if not isinstance(column, SparseColumn):
        return column
    if column.values is None:
        return [1] * len(column.indices)
    return column.values


def get_row_indices(column: Column) -> Sequence[int]:
    """Return the row index of each stored value of `column`."""
    return column.indices if isinstance(column, SparseColumn) else range(len(column))


def get_column_value(column: Column, row_index: int) -> float:
    """Return the value of `column` in row `row_index`."""
    if not isinstance(column, SparseColumn):
        return column[row_index]
    position = bisect_left(column.indices, row_index)
    if position == len(column.indices) or column.indices[position] != row_index:
        return 0
    return 1 if column.values is None else column.values[position]


def multiply_elementwise(column: Column, vector: Vector) -> Iterator[float]:
    """Return each stored value of `column` times the entry of the dense `vector` in its row."""
    if isinstance(column, SparseColumn):
        return map(mul, get_stored_values(column), map(vector.__getitem__, column.indices))
    return map(mul, column, vector)


def dot_column(column: Column, vector: Vector) -> float:
    """Return the dot product of `column` with the dense `vector`."""
    return sum(multiply_elementwise(column, vector))


def replace_stored_values(column: Column, values: Vector) -> Column:
    """Return a column with the sparsity pattern of `column`, whose stored values are `values`."""
    return SparseColumn(column.indices, values) if isinstance(column, SparseColumn) else values


def to_dense(column: Column, row_count: int) -> Vector:
    """Return all `row_count` values of `column`, including its zeros."""
    if not isinstance(column, SparseColumn):
        return column
    values: list[float] = [0] * row_count
    for i, value in zip(column.indices, get_stored_values(column)):
        values[i] = value
    return values


def compress_column(column: Column, row_count: int) -> Column:
    """Return `column`, of `row_count` rows, as sparse if it is binary or mostly 0, else dense."""
    if isinstance(column, SparseColumn):
        if column.values is None or not column.indices:
            return SparseColumn(column.indices)
    elif _looks_dense(column, row_count):
        return column

    values = get_stored_values(column)
    nonzero_indices = list(compress(get_row_indices(column), values))
    nonzero_values = list(filter(None, values))
    if nonzero_values.count(1) == len(nonzero_values):
        return SparseColumn(nonzero_indices)
    if len(nonzero_values) <= MAX_SPARSE_DENSITY * row_count:
        return SparseColumn(nonzero_indices, nonzero_values)
    return to_dense(column, row_count)


def _looks_dense(values: Vector, row_count: int) -> bool:
    """Return whether a sample of the `row_count` `values` is mostly non-zero, and not binary."""
    stride = row_count // DENSITY_SAMPLE_SIZE + 1
    sample = values[::stride]
    is_mostly_nonzero = 2 * sample.count(0) < len(sample)
    return is_mostly_nonzero and not set(sample) <= {0, 1}


def take_rows(columns: Sequence[Column], row_indices: Sequence[int]) -> list[Column]:
    """Return `columns` restricted to `row_indices`, which are ascending and may repeat."""
    new_indices_by_row: dict[int, list[int]] = {}
    if any(isinstance(column, SparseColumn) for column in columns):
        for new_index, old_index in enumerate(row_indices):
            new_indices_by_row.setdefault(old_index, []).append(new_index)

    new_columns: list[Column] = []
    for column in columns:
        if isinstance(column, SparseColumn):
            new_columns.append(_take_sparse_rows(column, new_indices_by_row))
        else:
            new_columns.append([column[i] for i in row_indices])
    return new_columns


def _take_sparse_rows(
    column: SparseColumn, new_indices_by_row: dict[int, list[int]]
) -> SparseColumn:
    """Return `column` with each row i copied to the rows `new_indices_by_row[i]`, if any."""
    if not column.indices:
        return column
    destinations = list(map(new_indices_by_row.get, column.indices, repeat([])))
    indices = list(chain.from_iterable(destinations))
    if column.values is None:
        return SparseColumn(indices)
    values = [value for value, rows in zip(column.values, destinations) for _ in rows]
    return SparseColumn(indices, values)
