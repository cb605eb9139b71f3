"""Changes of basis that keep the Hessian well conditioned.

The solver works with the matrix U = X·T and the parameters φ, where θ = T·φ. In the *standard
basis*, T only centers and scales the columns. If a column is nearly a linear combination of earlier
ones, on the rows that have most of the curvature, it is *orthogonalized*: replaced by its
regression residual, which is computed exactly from X. Every entry of U is therefore correctly
rounded, and no digits are lost to large means, near-collinearity or near-separation.
"""

from __future__ import annotations

__lazy_modules__ = ["purelr.linalg.dyadic"]

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

from purelr.errors import InputError
from purelr.linalg.columns import (
    Column,
    SparseColumn,
    get_row_indices,
    get_stored_values,
    replace_stored_values,
)
from purelr.linalg.dyadic import divide_to_float, to_scaled_integers
from purelr.linalg.linear_solvers import compute_residual_combination
from purelr.linalg.matrix import LowerTriangle, Matrix, add_scaled, norm
from purelr.solver.objective import MAX_MAGNITUDE, Objective
from purelr.vectors import Vector

MAX_ORTHOGONALIZATION_PASSES = 4  # in one factorization; each pass gains up to 16 digits
MEDIAN_SAMPLE_SIZE = 64  # Centering needs only an approximate median.
# A sparse column with a norm in this range can be squared without scaling, so 1s remain 1s.
MIN_UNSCALED_NORM = 1e-50
MAX_UNSCALED_NORM = 1e50


class Basis:
    """The design matrix `X`, the change of basis `T`, and their product `U`.

    `scales` has a pair (j, scale) for each φₖ. If `is_standard` is true, then θⱼ = scale·φₖ, except
    that the intercept also absorbs the centering.
    """

    def __init__(
        self,
        X: Matrix,
        U: Matrix,
        T: Matrix,
        scales: Sequence[tuple[int, float]],
        is_standard: bool = True,
    ) -> None:
        self.X = X
        self.U = U
        self.T = T
        self.scales = scales
        self.is_standard = is_standard

    @cached_property
    def U_squared(self) -> Matrix:
        """The elementwise square of U, from which the Hessian's diagonal is computed."""
        return self.U.map_entries(lambda x: x * x)

    def to_phi(self, theta: Vector) -> list[float]:
        """Return φ = T⁻¹·`theta`, in the standard basis.

        There T is diagonal except for the intercept's row, which holds the centering.
        """
        phi = [theta[j] / scale for j, scale in self.scales]
        centering_terms = [
            value * get_stored_values(column)[0]
            for value, column in zip(phi, self.T.columns)
            if len(get_row_indices(column)) > 1
        ]
        phi[0] -= math.fsum(centering_terms)
        return phi

    def orthogonalize_columns(self, L: LowerTriangle, column_indices: list[int]) -> Basis:
        """Return the basis with each of `column_indices` orthogonal to the columns before it.

        `L` is the Cholesky factor of Uᵀ·D·U, and orthogonality is in the inner product D.
        """
        combinations = [
            self.T.multiply_vector(compute_residual_combination(L, j)) for j in column_indices
        ]
        residuals = _multiply_exactly(self.X, combinations)
        U_columns = list(self.U.columns)
        T_columns = list(self.T.columns)
        for j, combination, residual in zip(column_indices, combinations, residuals):
            U_columns[j] = tuple(residual)
            T_columns[j] = combination
        return Basis(
            X=self.X,
            U=Matrix(U_columns, self.X.row_count),
            T=Matrix(T_columns, self.T.row_count),
            scales=self.scales,
            is_standard=False,
        )


def to_orthogonalized_basis(
    phi: Vector, L: LowerTriangle, column_indices: list[int]
) -> list[float]:
    """Return the coordinates of `phi` after `Basis.orthogonalize_columns(L, column_indices)`."""
    new_phi = list(phi)
    for j in reversed(column_indices):
        new_phi[:j] = add_scaled(new_phi[:j], -new_phi[j], compute_residual_combination(L, j))
    return new_phi


def build_design_matrix(objective: Objective) -> Matrix:
    """Return X: the columns of `objective`, preceded by a column of 1s if it has an intercept."""
    row_count = len(objective.y)
    intercept_columns = [(1.0,) * row_count] if objective.has_intercept else []
    return Matrix([*intercept_columns, *objective.columns], row_count)


def build_standard_basis(
    X: Matrix,
    has_intercept: bool,
    l2_by_column: Vector | None = None,
    drop_empty_columns: bool = False,
) -> Basis:
    """Return the basis in which each column of `X` has a root mean square of about 1.

    A column's penalty in `l2_by_column` is added to its sum of squares. If `has_intercept` is true,
    the dense columns are also centered. If `drop_empty_columns` is true, U omits each column but
    the first that stores no value: under an L2 penalty, its coefficient is 0.
    """
    U_columns = []
    T_columns = []
    scales = []
    for j, column in enumerate(X.columns):
        if drop_empty_columns and j > 0 and not get_row_indices(column):
            continue
        U_column, T_column = _standardize_column(
            column,
            column_index=j,
            row_count=X.row_count,
            l2=l2_by_column[j] if l2_by_column else 0.0,
            should_center=has_intercept and j > 0,
        )
        U_columns.append(U_column)
        T_columns.append(T_column)
        diagonal_entry = T_column.values[-1] if T_column.values else 1.0
        scales.append((j, diagonal_entry))
    U = Matrix(U_columns, X.row_count)
    T = Matrix(T_columns, X.column_count)
    return Basis(X, U, T, scales)


def _standardize_column(
    column: Column, column_index: int, row_count: int, l2: float, should_center: bool
) -> tuple[Column, SparseColumn]:
    """Return the columns of U and of T for `column`, which is at `column_index` in X."""
    values = get_stored_values(column)
    center = 0.0
    if isinstance(column, SparseColumn):
        column_norm = norm(values)
        if not column_norm or MIN_UNSCALED_NORM < column_norm < MAX_UNSCALED_NORM:
            return column, SparseColumn([column_index])
    else:
        values = tuple(values)  # An array would allocate every float again in each pass.
        if should_center:  # Unlike the mean, the median is robust to outliers.
            sample = sorted(values[:: row_count // MEDIAN_SAMPLE_SIZE + 1])
            center = sample[len(sample) // 2]
        column_norm = math.dist(values, (center,) * row_count)

    root_mean_square = math.hypot(column_norm, math.sqrt(l2)) / math.sqrt(row_count)
    spread = root_mean_square or 1.0
    if not (
        1 / MAX_MAGNITUDE < spread < MAX_MAGNITUDE and abs(center) / min(spread, 1) <= MAX_MAGNITUDE
    ):
        raise InputError(
            "a column's values are too large or too small for float64 arithmetic "
            f"(center {center:g}, spread {spread:g}); rescale the column."
        )

    scale = 2.0 ** -round(math.log2(spread))  # Scaling by a power of two is exact.
    U_column = replace_stored_values(column, tuple([(x - center) * scale for x in values]))
    if center:
        return U_column, SparseColumn([0, column_index], [-center * scale, scale])
    return U_column, SparseColumn([column_index], [scale])


def _multiply_exactly(X: Matrix, vectors: list[list[float]]) -> Iterator[list[float]]:
    """Yield `X`·v for each of `vectors`, with each entry computed in integers and rounded once."""
    used_indices = [j for j, entries in enumerate(zip(*vectors)) if any(entries)]
    integer_columns = []
    column_shifts = []
    for j in used_indices:
        integers, shift = to_scaled_integers(get_stored_values(X.columns[j]))
        integer_columns.append(replace_stored_values(X.columns[j], integers))
        column_shifts.append(shift)
    integer_matrix = Matrix(integer_columns, X.row_count)
    max_shift = max(column_shifts, default=0)

    for v in vectors:
        integers, vector_shift = to_scaled_integers([v[j] for j in used_indices])
        # These multipliers give every column's products the same denominator.
        multipliers = [n << (max_shift - shift) for n, shift in zip(integers, column_shifts)]
        denominator = 1 << (max_shift + vector_shift)
        numerators = integer_matrix.multiply_vector(multipliers)
        yield [divide_to_float(int(numerator), denominator) for numerator in numerators]
