"""The matrix products X·v, Xᵀ·r and Xᵀ·diag(d)·X, tuned for the interpreter.

`multiply_vector` and `multiply_transposed` sum each entry's terms directly, starting from the
integer 0, so they are exact on integers. The `_fast` methods are accurate only normwise: their
error is relative to the largest entries of the matrix and the vectors.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain, islice, repeat, starmap
from operator import add, mul

from purelr.linalg.bit_matrix import (
    IS_PYPY,
    BitMatrix,
    GatherFunction,
    make_gather_function,
    multiply_packed,
    transpose_indices,
)
from purelr.linalg.columns import (
    MAX_SPARSE_DENSITY,
    Column,
    SparseColumn,
    get_row_indices,
    get_stored_values,
    multiply_elementwise,
    replace_stored_values,
    to_dense,
)
from purelr.vectors import Vector

LinearOperator = Callable[[Vector], list[float]]
LowerTriangle = list[list[float]]  # of a square matrix: row j has j + 1 entries

GRAM_BLOCK_ROWS = 1024  # `compute_gram` scales this many rows at a time, to keep its copy small.
MIN_PACKED_VECTORS = 4  # `multiply_packed` costs about as much as three separate products.

# `_PolarizedVectors` is no faster than `dot` on a small matrix or on short rows.
MIN_LARGE_COLUMN_COUNT = 32
MIN_LARGE_ROW_COUNT = 200
MIN_FAST_ROW_LENGTH = 8

# `BitMatrix` is faster only if 1s are so common that the patterns of bits repeat.
MIN_BIT_MATRIX_ONES_PER_ROW = 32
MIN_BIT_MATRIX_DENSITY = 1 / 8

# Up to this density, as with the levels of a categorical column, a Python loop over the pairs of
# non-zeros computes a Gram matrix faster than gathers do.
MAX_ACCUMULATED_DENSITY = 1 / 12
MAX_SHORT_ROW_LENGTH = 4  # Up to this many non-zeros per row, X·v is faster column by column.
MAX_NORM_RATIO = 8  # `_PolarizedVectors` rescales a vector this far from the median norm.
MEDIAN_SAMPLE_SIZE = 1000  # This many norms estimate their median well enough.

if sys.version_info >= (3, 12):
    dot = math.sumprod
else:

    def dot(a: Iterable[float], b: Iterable[float], /) -> float:
        """Return the dot product of `a` and `b`."""
        total: float = sum(map(mul, a, b))
        return total


def norm(column: Column) -> float:
    """Return the Euclidean norm of `column`, without intermediate overflow or underflow."""
    return math.hypot(*get_stored_values(column))


def add_scaled(x: Vector, scale: float, v: Vector) -> list[float]:
    """Return `x` + `scale`·`v`."""
    return [a + scale * b for a, b in zip(x, v)]


class Matrix:
    """A matrix X of `row_count` rows, stored as dense and sparse `columns`."""

    def __init__(self, columns: Sequence[Column], row_count: int) -> None:
        self.columns = columns
        self.row_count = row_count
        self.column_count = len(columns)

        self._dense_indices: list[int] = []
        self._dense_columns: list[Vector] = []
        self._sparse_indices: list[int] = []
        self._sparse_columns: list[SparseColumn] = []
        for j, column in enumerate(columns):
            if isinstance(column, SparseColumn):
                self._sparse_indices.append(j)
                self._sparse_columns.append(column)
            else:
                self._dense_indices.append(j)
                self._dense_columns.append(column)
        self.dense_column_count = len(self._dense_columns)
        self.sparse_entry_count = sum(len(column.indices) for column in self._sparse_columns)

        is_wide = self.dense_column_count >= MIN_LARGE_COLUMN_COUNT
        is_tall = self.dense_column_count > 0 and row_count >= MIN_LARGE_ROW_COUNT
        has_long_rows = self.dense_column_count >= MIN_FAST_ROW_LENGTH
        # On PyPy, `_PolarizedVectors` is never faster than `dot`.
        self._has_fast_columns = (is_wide or is_tall) and not IS_PYPY
        self.has_fast_rows = self._has_fast_columns and has_long_rows

    @cached_property
    def column_norms(self) -> list[float]:
        """The Euclidean norm of each column."""
        return list(map(norm, self.columns))

    def select_columns(self, column_indices: Iterable[int]) -> Matrix:
        """Return the submatrix of the columns at `column_indices`, in that order."""
        return Matrix([self.columns[j] for j in column_indices], self.row_count)

    def transpose(self) -> Matrix:
        """Return Xᵀ. Its columns are sparse if X is mostly 0."""
        entry_count = self.sparse_entry_count + self.row_count * self.dense_column_count
        if entry_count < MAX_SPARSE_DENSITY * self.row_count * self.column_count:
            return Matrix(_build_sparse_rows(self.columns, self.row_count), self.column_count)
        dense_columns = [to_dense(column, self.row_count) for column in self.columns]
        return Matrix(list(zip(*dense_columns)), self.column_count)

    def map_entries(self, function: Callable[[float], float]) -> Matrix:
        """Return X with `function` applied to each entry. It must map 0 to 0 and 1 to 1."""
        columns = []
        for column in self.columns:
            if _is_binary(column):
                columns.append(column)
            else:
                values = list(map(function, get_stored_values(column)))
                columns.append(replace_stored_values(column, values))
        return Matrix(columns, self.row_count)

    def multiply_vector(self, v: Vector) -> list[float]:
        """Return X·`v`."""
        sparse_product = self._sparse_submatrix.multiply_vector(self._gather_sparse_entries(v))
        return self._add_dense_product(sparse_product, v)

    def multiply_transposed(self, r: Vector) -> list[float]:
        """Return Xᵀ·`r`."""
        sparse_product = self._sparse_submatrix.multiply_transposed(r)
        return self._merge_products(sparse_product, self._dot_dense_columns(r))

    def multiply_vectors_fast(self, vectors: Sequence[Vector]) -> list[list[float]]:
        """Return X·v for each v in `vectors`, with normwise accuracy."""
        sparse_entries = list(map(self._gather_sparse_entries, vectors))
        sparse_products = self._multiply_batch(
            self._sparse_submatrix.multiply_vector, sparse_entries
        )
        if not self.has_fast_rows:
            return list(map(self._add_dense_product, sparse_products, vectors))

        products = []
        for v, sparse_product in zip(vectors, sparse_products):
            product = self._polarized_rows.compute_dots([v[j] for j in self._dense_indices])
            if self._sparse_columns:
                product = list(map(add, sparse_product, product))
            products.append(product)
        return products

    def multiply_transposed_fast(self, vectors: Sequence[Vector]) -> list[list[float]]:
        """Return Xᵀ·r for each r in `vectors`, with normwise accuracy."""
        sparse_products = self._multiply_batch(self._sparse_submatrix.multiply_transposed, vectors)
        if self._has_fast_columns:
            dense_products = map(self._polarized_columns.compute_dots, vectors)
        else:
            dense_products = map(self._dot_dense_columns, vectors)
        return list(map(self._merge_products, sparse_products, dense_products))

    def compute_gram(self, weights: Vector) -> LowerTriangle:
        """Return the Gram matrix Xᵀ·diag(`weights`)·X. The `weights` must be non-negative."""
        gram = [[0.0] * (j + 1) for j in range(self.column_count)]
        self._fill_dense_gram_entries(gram, weights)
        if not self._sparse_columns:
            return gram
        self._fill_mixed_gram_entries(gram, weights)
        density = self.sparse_entry_count / (self.row_count * len(self._sparse_columns))
        if density <= MAX_ACCUMULATED_DENSITY:
            self._accumulate_sparse_gram_entries(gram, weights)
        else:
            self._fill_sparse_gram_entries(gram, weights)
        return gram

    def _fill_dense_gram_entries(self, gram: LowerTriangle, weights: Vector) -> None:
        """Add to `gram` the dot product, under `weights`, of each pair of dense columns."""
        for start in range(0, self.row_count, GRAM_BLOCK_ROWS):
            rows = slice(start, start + GRAM_BLOCK_ROWS)
            root_weights = list(map(math.sqrt, weights[rows]))
            block = [tuple(map(mul, column[rows], root_weights)) for column in self._dense_columns]
            for j, products in zip(self._dense_indices, compute_pairwise_dots(block)):
                for k, product in zip(self._dense_indices, products):
                    gram[j][k] += product

    def _fill_mixed_gram_entries(self, gram: LowerTriangle, weights: Vector) -> None:
        """Store in `gram` the dot product, under `weights`, of each dense and sparse column."""
        for j, column in zip(self._dense_indices, self._dense_columns):
            weighted = list(map(mul, weights, column))
            products = self._dot_sparse_columns(weighted, len(self._sparse_columns))
            for k, product in zip(self._sparse_indices, products):
                gram[max(j, k)][min(j, k)] = product

    def _fill_sparse_gram_entries(self, gram: LowerTriangle, weights: Vector) -> None:
        """Store in `gram` the dot product, under `weights`, of each pair of sparse columns."""
        for position, column in enumerate(self._sparse_columns):
            weighted_values = list(multiply_elementwise(column, weights))
            weighted = to_dense(SparseColumn(column.indices, weighted_values), self.row_count)
            products = self._dot_sparse_columns(weighted, position + 1)
            gram_row = gram[self._sparse_indices[position]]
            for k, product in zip(self._sparse_indices, products):
                gram_row[k] = product

    def _accumulate_sparse_gram_entries(self, gram: LowerTriangle, weights: Vector) -> None:
        """Do the same as `_fill_sparse_gram_entries`, but multiply only pairs of non-zeros."""
        entries_by_row: list[tuple[tuple[int, float], ...]] = [()] * self.row_count
        for j, column in zip(self._sparse_indices, self._sparse_columns):
            gram_row = gram[j]
            for i, x in zip(column.indices, get_stored_values(column)):
                entries_by_row[i] += ((j, x),)
                weighted_x = weights[i] * x
                for k, other_x in entries_by_row[i]:
                    gram_row[k] += weighted_x * other_x

    def _dot_sparse_columns(self, r: Vector, column_count: int) -> list[float]:
        """Return the dot product of each of the first `column_count` sparse columns with `r`."""
        return [
            sum(gather(r)) if values is None else dot(gather(r), values)
            for gather, values in self._sparse_column_gathers[:column_count]
        ]

    def _multiply_batch(
        self, multiply: LinearOperator, vectors: Sequence[Vector]
    ) -> list[list[float]]:
        """Apply `multiply`, a product with the sparse submatrix, to each of `vectors`."""
        is_binary = isinstance(self._sparse_submatrix, BitMatrix)
        if is_binary and len(vectors) >= MIN_PACKED_VECTORS and not IS_PYPY:
            # This saves a third of the time of a multiclass fit to the digits.
            return multiply_packed(multiply, vectors)
        return list(map(multiply, vectors))

    def _add_dense_product(self, z: list[float], v: Vector) -> list[float]:
        """Return `z` plus the dense columns' contribution to X·`v`."""
        indexed_columns = zip(self._dense_indices, self._dense_columns)
        terms = [(v[j], column) for j, column in indexed_columns if v[j]]
        # On CPython, adding four columns in each pass halves the loop overhead.
        while len(terms) >= 4 and not IS_PYPY:
            v1, column1 = terms.pop()
            v2, column2 = terms.pop()
            v3, column3 = terms.pop()
            v4, column4 = terms.pop()
            z = [
                total + v1 * x1 + v2 * x2 + v3 * x3 + v4 * x4
                for total, x1, x2, x3, x4 in zip(z, column1, column2, column3, column4)
            ]
        for coefficient, column in terms:
            z = [total + coefficient * x for total, x in zip(z, column)]
        return z

    def _dot_dense_columns(self, r: Vector) -> list[float]:
        """Return the dot product of each dense column with `r`."""
        return [dot(column, r) for column in self._dense_columns]

    def _merge_products(self, sparse_product: Vector, dense_product: Vector) -> list[float]:
        """Return the entries of `sparse_product` and `dense_product`, in X's column order."""
        product = list(sparse_product)
        for j, entry in zip(self._dense_indices, dense_product):
            product.insert(j, entry)
        return product

    @cached_property
    def _polarized_rows(self) -> _PolarizedVectors:
        """The rows of the dense submatrix."""
        return _PolarizedVectors(list(zip(*self._dense_columns)))

    @cached_property
    def _polarized_columns(self) -> _PolarizedVectors:
        """The dense columns."""
        return _PolarizedVectors([tuple(column) for column in self._dense_columns])

    @cached_property
    def _gather_sparse_entries(self) -> GatherFunction:
        """The function that selects the entries of v that multiply sparse columns in X·v."""
        if not self._dense_columns:
            return lambda v: v
        return make_gather_function(self._sparse_indices)

    @cached_property
    def _sparse_column_gathers(self) -> list[tuple[GatherFunction, Vector | None]]:
        """For each sparse column, the function that gathers its rows, and its values."""
        return [
            (make_gather_function(column.indices), column.values) for column in self._sparse_columns
        ]

    @cached_property
    def _sparse_submatrix(self) -> BitMatrix | _SparseMatrix:
        """The sparse columns, in the representation whose products are faster."""
        columns = self._sparse_columns
        m = self.row_count
        min_ones_per_row = max(MIN_BIT_MATRIX_ONES_PER_ROW, MIN_BIT_MATRIX_DENSITY * len(columns))
        if self.sparse_entry_count > m * min_ones_per_row and all(map(_is_binary, columns)):
            # On the digits, this is 2.5 times as fast.
            column_major = b"".join(bytes(map(int, to_dense(column, m))) for column in columns)
            return BitMatrix([column_major[i::m] for i in range(m)])
        return _SparseMatrix(columns, m)


def make_identity_matrix(size: int) -> Matrix:
    """Return the `size` × `size` identity matrix."""
    return Matrix([SparseColumn([j]) for j in range(size)], size)


def compute_pairwise_dots(vectors: Sequence[tuple[float, ...]]) -> LowerTriangle:
    """Return the Gram matrix of `vectors`: each one's dot products with itself and earlier ones."""
    if IS_PYPY or not vectors:
        return [[dot(a, b) for b in vectors[: j + 1]] for j, a in enumerate(vectors)]
    return _PolarizedVectors(vectors).compute_gram()


def _is_binary(column: Column) -> bool:
    """Return whether `column` is sparse, and stores no values because all its non-zeros are 1."""
    return isinstance(column, SparseColumn) and column.values is None


class _SparseMatrix:
    """A matrix of sparse `columns`. Xᵀ·r is one pass over the non-zeros, with no Python loop."""

    def __init__(self, columns: Sequence[SparseColumn], row_count: int) -> None:
        self._columns = columns
        self._row_count = row_count
        self._nonzero_counts = [len(column.indices) for column in columns]
        self._has_long_rows = sum(self._nonzero_counts) > MAX_SHORT_ROW_LENGTH * row_count

    def multiply_transposed(self, r: Vector) -> list[float]:
        """Return Xᵀ·`r`."""
        gather, values = self._concatenated_columns
        products = iter(gather(r)) if values is None else map(mul, values, gather(r))
        # Each slice consumes one column's products from the shared iterator.
        products_by_column = map(islice, repeat(products), self._nonzero_counts)
        return list(map(sum, products_by_column))

    def multiply_vector(self, v: Vector) -> list[float]:
        """Return X·`v`."""
        if self._has_long_rows:
            return self._transposed.multiply_transposed(v)
        z: list[float] = [0] * self._row_count
        for column, coefficient in zip(self._columns, v):
            if column.values is None:
                for i in column.indices:
                    z[i] += coefficient
            else:
                for i, x in zip(column.indices, column.values):
                    z[i] += coefficient * x
        return z

    @cached_property
    def _concatenated_columns(self) -> tuple[GatherFunction, Vector | None]:
        """The function that gathers the row of every non-zero, and their values (None: all 1)."""
        row_indices = list(chain.from_iterable(column.indices for column in self._columns))
        gather = make_gather_function(row_indices)
        if all(map(_is_binary, self._columns)):
            return gather, None
        # Adding 0 allocates each float again, so that they are contiguous in memory. That saves a
        # fifth of the time of a fit to a 10,000 × 50,000 matrix.
        values = chain.from_iterable(map(get_stored_values, self._columns))
        return gather, [value + 0 for value in values]

    @cached_property
    def _transposed(self) -> _SparseMatrix:
        """Xᵀ."""
        rows = _build_sparse_rows(self._columns, self._row_count)
        return _SparseMatrix(rows, len(self._columns))


def _build_sparse_rows(columns: Sequence[Column], row_count: int) -> list[SparseColumn]:
    """Return the `row_count` rows of the matrix of `columns`, each as a sparse vector."""
    indices_by_row = transpose_indices(map(get_row_indices, columns), row_count)
    if all(map(_is_binary, columns)):
        return list(map(SparseColumn, indices_by_row))
    values_by_row: list[list[float]] = [[] for _ in range(row_count)]
    for column in columns:
        for i, value in zip(get_row_indices(column), get_stored_values(column)):
            values_by_row[i].append(value)
    return list(map(SparseColumn, indices_by_row, values_by_row))


class _PolarizedVectors:
    """Dot products with fixed `vectors`, by the polarization identity.

        a·b = (‖a‖² + ‖b‖² − ‖a − b‖²) / 2

    On CPython, `math.dist` is five times as fast as a dot product, which makes a dense fit two or
    three times as fast. The error is relative to ‖a‖² + ‖b‖², so all the vectors are first scaled
    to within a factor of `MAX_NORM_RATIO` of a reference norm.
    """

    def __init__(self, vectors: Sequence[tuple[float, ...]]) -> None:
        norms = list(starmap(math.hypot, vectors))
        sample = sorted(norms[:: len(norms) // MEDIAN_SAMPLE_SIZE + 1])
        median_norm = sample[len(sample) // 2]
        self._reference_norm = median_norm or max(norms) or 1.0

        # Each vector is its scale times the scaled vector. A zero vector has the scale 0.
        ratios = [vector_norm / self._reference_norm for vector_norm in norms]
        self._scales = [
            1.0 if 1 / MAX_NORM_RATIO < ratio < MAX_NORM_RATIO else ratio for ratio in ratios
        ]
        self._scaled_vectors = [
            vector if scale in (0, 1) else tuple([x / scale for x in vector])
            for vector, scale in zip(vectors, self._scales)
        ]
        self._squared_norms = [
            (vector_norm / scale) * (vector_norm / scale) if scale else 0.0
            for vector_norm, scale in zip(norms, self._scales)
        ]

    def compute_dots(self, b: Vector) -> list[float]:
        """Return the dot product of each vector with `b`."""
        b_scale = math.hypot(*b) / self._reference_norm
        b_scaled = tuple([x / b_scale for x in b] if b_scale else b)
        b_squared_norm = self._reference_norm * self._reference_norm
        return self._compute_leading_dots(len(self._scales), b_scaled, b_squared_norm, b_scale)

    def compute_gram(self) -> LowerTriangle:
        """Return each vector's dot products with itself and the earlier ones."""
        return [
            self._compute_leading_dots(j + 1, vector, self._squared_norms[j], self._scales[j])
            for j, vector in enumerate(self._scaled_vectors)
        ]

    def _compute_leading_dots(
        self, vector_count: int, b: tuple[float, ...], b_squared_norm: float, b_scale: float
    ) -> list[float]:
        """Return the dot product of each of the first `vector_count` vectors with `b_scale`·`b`."""
        distances = map(math.dist, self._scaled_vectors[:vector_count], repeat(b))
        half_b_scale = b_scale / 2
        return [
            (a_squared_norm + b_squared_norm - distance * distance) * a_scale * half_b_scale
            for distance, a_squared_norm, a_scale in zip(
                distances, self._squared_norms, self._scales
            )
        ]
