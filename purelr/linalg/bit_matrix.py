"""Products with a binary matrix: one of 0s and 1s, such as the pixels of images."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import floor
from operator import itemgetter
from typing import TYPE_CHECKING

from purelr.vectors import Vector

if TYPE_CHECKING:
    from struct import Struct

GatherFunction = Callable[[Vector], Vector]  # selects fixed entries of a vector

IS_PYPY = sys.implementation.name == "pypy"
FIELD_BITS = 64  # The width of each fixed-point number in a packed integer.
COLUMNS_PER_GROUP = 8  # A row's bit pattern in a group of columns then fits in one byte.
MIN_PACKED_NORM = 1e-280  # For a smaller vector, the fixed-point unit would be near underflow.


def make_gather_function(indices: Sequence[int]) -> GatherFunction:
    """Return a function that selects the entries of a vector at `indices`."""
    # On CPython, itemgetter is five times as fast as a loop.
    if IS_PYPY or not indices:
        return lambda vector: [vector[i] for i in indices]
    if len(indices) == 1:  # With a single index, it would return an entry and not a sequence.
        return itemgetter(slice(indices[0], indices[0] + 1))
    return itemgetter(*indices)


def transpose_indices(index_lists: Iterable[Sequence[int]], index_count: int) -> list[list[int]]:
    """Transpose a sparsity pattern: return the `index_lists` that contain each index.

    Every index is less than `index_count`.

    >>> transpose_indices([[0, 2], [2]], 3)
    [[0], [], [0, 1]]
    """
    transposed: list[list[int]] = [[] for _ in range(index_count)]
    for list_index, indices in enumerate(index_lists):
        for i in indices:
            transposed[i].append(list_index)
    return transposed


class BitMatrix:
    """A binary matrix X, built from `rows` in which every byte is 0 or 1.

    Few distinct bit patterns occur in a group of adjacent columns. X is therefore stored as A·B,
    where each row of B is one pattern, and A records which patterns each row of X contains. A
    product then sums each pattern only once.

    >>> BitMatrix([bytes([1, 0, 1]), bytes([0, 0, 1])]).multiply_vector([1.0, 2.0, 4.0])
    [5.0, 4.0]
    """

    def __init__(self, rows: Sequence[bytes]) -> None:
        row_count = len(rows)
        column_count = len(rows[0])
        entries = b"".join(rows)

        columns_by_pattern: list[list[int]] = []
        rows_by_pattern: list[list[int]] = []
        for start in range(0, column_count, COLUMNS_PER_GROUP):
            group = range(start, min(start + COLUMNS_PER_GROUP, column_count))
            group_columns = [entries[j::column_count] for j in group]
            for pattern, row_indices in _group_rows_by_pattern(group_columns).items():
                columns_by_pattern.append([j for j in group if (pattern >> (j - start)) & 1])
                rows_by_pattern.append(row_indices)

        self._row_count = row_count
        self._A = _make_gather_functions(transpose_indices(rows_by_pattern, row_count))
        self._B = _make_gather_functions(columns_by_pattern)
        self._A_transposed = _make_gather_functions(rows_by_pattern)
        self._B_transposed = _make_gather_functions(
            transpose_indices(columns_by_pattern, column_count)
        )

    def __len__(self) -> int:
        return self._row_count

    def multiply_vector(self, v: Vector) -> list[float]:
        """Return X·`v`."""
        pattern_sums = _multiply_binary(self._B, v)
        return _multiply_binary(self._A, pattern_sums)

    def multiply_transposed(self, r: Vector) -> list[float]:
        """Return Xᵀ·`r`."""
        pattern_sums = _multiply_binary(self._A_transposed, r)
        return _multiply_binary(self._B_transposed, pattern_sums)


def _group_rows_by_pattern(columns: Sequence[bytes]) -> dict[int, list[int]]:
    """Return the row indices of each non-zero pattern. Bit j of a pattern is from `columns[j]`."""
    # Read as integers and shifted, the columns sum to one byte for each row, with no carries.
    patterns = sum(int.from_bytes(column, "big") << j for j, column in enumerate(columns))
    rows_by_pattern = defaultdict(list)
    for i, pattern in enumerate(patterns.to_bytes(len(columns[0]), "big")):
        rows_by_pattern[pattern].append(i)
    rows_by_pattern.pop(0, None)
    return rows_by_pattern


def _make_gather_functions(index_lists: Iterable[Sequence[int]]) -> list[GatherFunction]:
    """Return a gather function for each of `index_lists`."""
    return list(map(make_gather_function, index_lists))


def _multiply_binary(rows: list[GatherFunction], v: Vector) -> list[float]:
    """Return a binary matrix times `v`. Each of `rows` gathers the entries where that row is 1."""
    return [sum(gather(v)) for gather in rows]


def multiply_packed(
    multiply: Callable[[Vector], list[float]], vectors: Sequence[Vector]
) -> list[list[float]]:
    """Return `multiply(v)` for each of `vectors`, at the cost of about three products in total.

    `multiply` must be the product with a binary matrix. The vectors are rounded to fixed point, at
    about 15 digits of the largest one, and packed into the bit fields of one vector of integers.
    """
    max_norm = max(sum(map(abs, v)) for v in vectors)
    if not MIN_PACKED_NORM < max_norm < math.inf:
        return list(map(multiply, vectors))

    # No entry of a product exceeds its vector's 1-norm, so with this unit no field overflows.
    unit = max_norm / 2 ** (FIELD_BITS - 2)
    # `floor` is twice as fast as `round`.
    packed = _pack_fields([[floor(x / unit + 0.5) for x in v] for v in vectors])
    products = _unpack_fields(map(int, multiply(packed)), field_count=len(vectors))
    return [[unit * field for field in product] for product in products]


def _pack_fields(vectors: Sequence[Sequence[int]]) -> list[int]:
    """Return one positive integer for each index, with a field for each of the signed `vectors`.

    It is congruent to Σ vₖ·2^(k·FIELD_BITS), modulo the power of 2 above the last field. A sum of
    positive integers is faster than one of mixed signs.
    """
    sign_bits = _make_sign_bits(len(vectors))
    offset = (1 << (FIELD_BITS * len(vectors))) - sign_bits
    encoded_entries = map(_make_field_layout(len(vectors)).pack, *vectors)
    # Inverting its sign bit adds that bit's value to a two's complement field.
    return [(int.from_bytes(entry, "little") ^ sign_bits) + offset for entry in encoded_entries]


def _unpack_fields(packed: Iterable[int], field_count: int) -> Iterable[tuple[int, ...]]:
    """Return the `field_count` vectors in `packed`, which are sums of results of `_pack_fields`."""
    layout = _make_field_layout(field_count)
    sign_bits = _make_sign_bits(field_count)
    mask = (1 << (FIELD_BITS * field_count)) - 1
    # Adding the sign bits makes every field non-negative, so that none borrows from the next.
    encoded_entries = [
        (((entry + sign_bits) & mask) ^ sign_bits).to_bytes(layout.size, "little")
        for entry in packed
    ]
    return zip(*map(layout.unpack, encoded_entries))


def _make_field_layout(field_count: int) -> Struct:
    """Return the little-endian layout of `field_count` signed integers of FIELD_BITS bits."""
    from struct import Struct  # Only a multiclass fit needs it.

    return Struct(f"<{field_count}q")


def _make_sign_bits(field_count: int) -> int:
    """Return the integer in which the highest bit of each of `field_count` fields is set."""
    return sum(1 << (FIELD_BITS * (k + 1) - 1) for k in range(field_count))
