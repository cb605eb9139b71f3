"""Stepwise least squares: forward selection, followed by backward elimination.

The targets are the errors in another program's log-odds, and the regressors are the model's terms.
"""

from __future__ import annotations

import math
from array import array
from collections.abc import Sequence
from operator import mul, sub
from typing import NamedTuple

from purelr.linalg.columns import (
    Column,
    SparseColumn,
    dot_column,
    get_row_indices,
    get_stored_values,
    multiply_elementwise,
    to_dense,
)
from purelr.vectors import Vector, dot

# This exceeds the number of terms that are reported, because forward selection may add a few
# irrelevant terms before the relevant ones.
MAX_FORWARD_STEPS = 8
# A term that is nonzero in fewer rows could explain any error in those rows.
MIN_NONZERO_ROWS = 3
# A term is collinear with the selected terms if they leave at most this fraction of its squared
# norm. Two gains are tied if their relative difference is within it.
RELATIVE_TOLERANCE = 1e-12


class Contrast(NamedTuple):
    """The error in the log-odds of one class against a reference class, in each sampled row."""

    class_index: int  # an index into z
    reference_index: int | None  # None for a binary model, whose negative class has no score
    # A row's scale converts an error in its log-odds to an error in its probability. This gives
    # little weight to probabilities near 0 and 1, whose log-odds are dominated by rounding.
    row_scales: Vector
    scaled_errors: Vector  # each row's error times its scale

    def subtract_reference(self, per_score: Vector) -> float:
        """Return this class's entry in `per_score` minus that of the reference class."""
        if self.reference_index is None:
            return per_score[self.class_index]
        return per_score[self.class_index] - per_score[self.reference_index]


def select_terms(
    columns: Sequence[Column], contrasts: list[Contrast], noise: float
) -> tuple[list[int], float]:
    """Return the indices of the few `columns` that best fit `contrasts`, and the largest residual.

    Residuals below `noise` need no explanation.
    """
    selected, forward_residual = _select_forward(columns, contrasts, noise)

    # Backward elimination: remove each term that the fit does not need, the last one added first.
    allowed_residual = max(noise, 2 * forward_residual)
    for candidate in selected[::-1]:
        remaining = [j for j in selected if j != candidate]
        if _compute_max_residual([columns[j] for j in remaining], contrasts) <= allowed_residual:
            selected = remaining

    max_residual = _compute_max_residual([columns[j] for j in selected], contrasts)
    return sorted(selected), max_residual


def _select_forward(
    columns: Sequence[Column], contrasts: list[Contrast], noise: float
) -> tuple[list[int], float]:
    """Return indices of `columns` in the order of greedy selection, and the largest residual."""
    eligible = [j for j, column in enumerate(columns) if _count_nonzero(column) >= MIN_NONZERO_ROWS]
    eligible_columns = [columns[j] for j in eligible]
    selectors = [_ForwardSelector(eligible_columns, contrast) for contrast in contrasts]

    selected: list[int] = []
    max_residual = max(selector.max_residual for selector in selectors)
    while len(selected) < MAX_FORWARD_STEPS and max_residual > noise / 2:
        gains_per_contrast = [selector.compute_gains() for selector in selectors]
        gains = list(map(sum, zip(*gains_per_contrast)))
        if not any(gains):
            break
        # Of tied terms, choose the first, which is the simplest.
        min_tied_gain = (1 - RELATIVE_TOLERANCE) * max(gains)
        best = next(j for j, gain in enumerate(gains) if gain >= min_tied_gain)
        selected.append(eligible[best])
        for selector in selectors:
            selector.add_term(best)
        max_residual = max(selector.max_residual for selector in selectors)
    return selected, max_residual


class _ForwardSelector:
    """Forward selection among `columns` for one `contrast`. Each step is one pass over them."""

    def __init__(self, columns: Sequence[Column], contrast: Contrast) -> None:
        self._columns = [_scale_and_normalize(column, contrast.row_scales) for column in columns]
        self._basis: list[Vector] = []  # an orthonormal basis of the selected columns
        self._residuals = contrast.scaled_errors
        # These two describe the component of each column that is orthogonal to the basis.
        self._squared_norms = [1.0] * len(columns)
        self._residual_products = [dot_column(column, self._residuals) for column in self._columns]

    @property
    def max_residual(self) -> float:
        """The largest absolute residual of the selected terms."""
        return max(map(abs, self._residuals), default=0.0)

    def compute_gains(self) -> list[float]:
        """Return how much adding each term would reduce the sum of squared residuals."""
        return [
            product * product / squared_norm if squared_norm > RELATIVE_TOLERANCE else 0.0
            for product, squared_norm in zip(self._residual_products, self._squared_norms)
        ]

    def add_term(self, term_index: int) -> None:
        """Select the column at `term_index`, and project it out of the others and the residuals."""
        values = to_dense(self._columns[term_index], len(self._residuals))
        _, orthogonal_component = _project_onto_basis(values, self._basis)
        direction, _ = normalize_vector(orthogonal_component)
        self._basis.append(direction)

        (residual_coordinate,), self._residuals = _project_onto_basis(self._residuals, [direction])
        for j, column in enumerate(self._columns):
            coordinate = dot_column(column, direction)
            self._squared_norms[j] -= coordinate * coordinate
            self._residual_products[j] -= coordinate * residual_coordinate


def _compute_max_residual(columns: Sequence[Column], contrasts: list[Contrast]) -> float:
    """Return the largest absolute residual of regressing each of `contrasts` on `columns`."""
    all_residuals: list[float] = []
    for contrast in contrasts:
        _, residuals = fit_least_squares(columns, contrast)
        all_residuals += residuals
    return max(map(abs, all_residuals), default=0.0)


def fit_least_squares(columns: Sequence[Column], contrast: Contrast) -> tuple[list[float], Vector]:
    """Regress `contrast` on `columns`, and return the coefficients and the scaled residuals.

    A column that is in the span of the previous ones gets the coefficient 0.
    """
    # Factor the scaled columns as Q·R, by modified Gram–Schmidt.
    q_columns: list[Vector] = []
    r_columns = []  # Column j has the j + 1 entries from the top down to the diagonal.
    for column in columns:
        values = to_dense(column, len(contrast.row_scales))
        scaled_values = list(map(mul, values, contrast.row_scales))
        coordinates, orthogonal_component = _project_onto_basis(scaled_values, q_columns)
        direction, norm = normalize_vector(orthogonal_component)
        q_columns.append(direction)
        r_columns.append([*coordinates, norm])

    # Solve R·x = Qᵀ·errors in place, by back substitution.
    solution, residuals = _project_onto_basis(contrast.scaled_errors, q_columns)
    for j in reversed(range(len(columns))):
        diagonal = r_columns[j][j]
        solution[j] = solution[j] / diagonal if diagonal else 0.0
        for i in range(j):
            solution[i] -= solution[j] * r_columns[j][i]
    return solution, residuals


def _project_onto_basis(values: Vector, basis: Sequence[Vector]) -> tuple[list[float], Vector]:
    """Return the coordinates of `values` in the orthonormal `basis`, and the remainder."""
    coordinates = []
    remainder = values
    for direction in basis:
        coordinate = dot(remainder, direction)
        coordinates.append(coordinate)
        projection = [coordinate * component for component in direction]
        remainder = list(map(sub, remainder, projection))
    return coordinates, remainder


def normalize_vector(values: Vector) -> tuple[Vector, float]:
    """Return `values` divided by its Euclidean norm, and that norm. A zero vector is unchanged."""
    norm = math.hypot(*values)
    if norm == 0:
        return values, norm
    return [value / norm for value in values], norm


def _scale_and_normalize(column: Column, row_scales: Vector) -> SparseColumn:
    """Return the elementwise product of `column` and `row_scales`, normalized to the norm 1."""
    values, _ = normalize_vector(list(multiply_elementwise(column, row_scales)))
    return SparseColumn(get_row_indices(column), array("d", values))


def _count_nonzero(column: Column) -> int:
    """Return the number of nonzero values in `column`."""
    values = get_stored_values(column)
    return len(values) - values.count(0)
