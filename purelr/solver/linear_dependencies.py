"""Collinearity: the search for a null vector c, with |Σ cⱼxᵢⱼ| ≤ 10⁻¹²·Σ|cⱼxᵢⱼ| in every row i.

Least squares proposes candidates, and each is then tested row by row. That test is invariant to the
scale of a row, so the rows are first *equilibrated*: scaled to a common magnitude, so that the
large ones do not dominate the regression.
"""

from __future__ import annotations

import math
from functools import cached_property

from purelr.linalg.columns import (
    Column,
    SparseColumn,
    get_stored_values,
    multiply_elementwise,
    replace_stored_values,
    take_rows,
)
from purelr.linalg.linear_solvers import (
    SMALL_PIVOT_RATIO,
    cholesky,
    compute_residual_combination,
    find_small_pivots,
    invert_factor,
)
from purelr.linalg.matrix import Matrix, dot, norm
from purelr.solver.change_of_basis import (
    MAX_ORTHOGONALIZATION_PASSES,
    build_design_matrix,
    build_standard_basis,
)
from purelr.solver.objective import Objective
from purelr.solver.results import Collinearity
from purelr.vectors import Vector

NullVector = dict[int, float]  # its non-zero entries, by column index

COLLINEARITY_TOLERANCE = 0.999e-12  # 10⁻¹², less a margin for the rounding of the test itself
NEAR_COLLINEARITY_RATIO = 1e-10  # With a smaller 1 − R², the lasso step's damping slows it.
MAX_REWEIGHTING_PASSES = 4  # of the search for one column's null vector
# A column of smaller importance may be in a candidate only through rounding. Each is tried in turn.
IMPORTANCE_THRESHOLDS = (1e-9, 1e-13, 1e-15)
MAX_ELIMINATION_TRIALS = 30  # Each trial of backward elimination costs one regression.


def find_collinearity(objective: Objective) -> Collinearity | None:
    """Return the first linear dependency among the intercept and terms of `objective`, or None."""
    null_vectors = find_linear_dependencies(build_design_matrix(objective))
    if not null_vectors:
        return None
    null_vector = null_vectors[min(null_vectors)]
    first_term = objective.intercept_count
    return Collinearity(
        null_vector=[
            null_vector.get(term + first_term, 0.0) for term in range(-1, len(objective.columns))
        ],
        terms=[j - first_term for j in sorted(null_vector)],
        redundant_terms=[j - first_term for j in sorted(null_vectors)],
    )


def find_redundant_terms(objective: Objective) -> list[int]:
    """Return the terms of `objective` that are linear combinations of earlier columns."""
    collinearity = find_collinearity(objective)
    return collinearity.redundant_terms if collinearity else []


def find_nearly_collinear_terms(objective: Objective) -> list[int]:
    """Return the terms of the first near-dependency in `objective` that would slow the lasso."""
    U = build_standard_basis(build_design_matrix(objective), objective.has_intercept).U
    gram = U.compute_gram([1.0] * U.row_count)
    L = cholesky(gram)
    small_pivots = find_small_pivots(gram, L, NEAR_COLLINEARITY_RATIO)
    if not small_pivots:
        return []
    combination = compute_residual_combination(L, small_pivots[0])[objective.intercept_count :]
    min_magnitude = math.sqrt(SMALL_PIVOT_RATIO)
    return [term for term, entry in enumerate(combination) if abs(entry) > min_magnitude]


def find_linear_dependencies(X: Matrix) -> dict[int, NullVector]:
    """Return a null vector for each column of `X` that is a linear combination of earlier ones."""
    # Columns that are independent on a sample of the rows are independent on all of them.
    row_indices = _sample_rows(X)
    if len(row_indices) < X.row_count / 2:
        sample = Matrix(take_rows(X.columns, row_indices), len(row_indices))
        null_vectors = _search_all_rows(sample)
        if all(_is_null_vector(X, null_vector) for null_vector in null_vectors.values()):
            return null_vectors
    return _search_all_rows(X)


def _sample_rows(X: Matrix) -> list[int]:
    """Return 100 rows of `X` plus two per column, and three non-zeros of each sparse column."""
    sample_size = 100 + 2 * X.column_count
    row_indices = set(range(0, X.row_count, X.row_count // sample_size + 1))
    for column in X.columns:
        if isinstance(column, SparseColumn):
            row_indices.update(column.indices[:3])
    return sorted(row_indices)


def _search_all_rows(X: Matrix) -> dict[int, NullVector]:
    """Return `find_linear_dependencies(X)`, without sampling the rows."""
    column_weights = [1 / _compute_median_magnitude(column) for column in X.columns]
    equilibrated = _equilibrate_rows(X, column_weights)
    regression = _SequentialRegression(equilibrated, detect_candidates=True)
    null_vectors = {}
    for j in regression.candidates:
        null_vector = _find_null_vector(X, regression, j)
        if null_vector:
            null_vectors[j] = null_vector

    # A remaining candidate may also depend on a later column that matters in only a few rows, so
    # regress it on all the other independent columns.
    for j in regression.candidates:
        if j in null_vectors:
            continue
        order = [k for k in range(X.column_count) if k != j and k not in null_vectors] + [j]
        reordered_regression = _SequentialRegression(equilibrated.select_columns(order))
        reordered_vector = _find_null_vector(
            X.select_columns(order), reordered_regression, len(order) - 1
        )
        if reordered_vector:
            null_vector = {order[k]: entry for k, entry in reordered_vector.items()}
            null_vectors[max(null_vector)] = null_vector
    return null_vectors


class _SequentialRegression:
    """The least-squares regression of each column of `X` on the earlier columns.

    `candidates` lists the zero columns and, if `detect_candidates` is true, the columns whose
    residuals are negligible. They are excluded from the regressions of later columns.
    """

    def __init__(self, X: Matrix, detect_candidates: bool = False) -> None:
        self.X = X
        self.candidates = [j for j, column_norm in enumerate(X.column_norms) if not column_norm]
        basis = build_standard_basis(X, has_intercept=False)
        for pass_index in range(MAX_ORTHOGONALIZATION_PASSES + 1):
            gram = basis.U.compute_gram([1.0] * X.row_count)
            for j in self.candidates:
                gram[j][j] = 0.0  # This makes its pivot singular.
            L = cholesky(gram)
            small_pivots = find_small_pivots(gram, L)
            if not small_pivots or pass_index == MAX_ORTHOGONALIZATION_PASSES:
                break
            basis = basis.orthogonalize_columns(L, small_pivots)
            if detect_candidates:
                for j in small_pivots:
                    magnitude = self._compute_magnitude(get_stored_values(basis.T.columns[j]))
                    if norm(basis.U.columns[j]) <= COLLINEARITY_TOLERANCE * magnitude:
                        self.candidates.append(j)
        self._T = basis.T
        self._L = L

    def compute_combination(self, column_index: int) -> list[float]:
        """Return c such that X·c is the residual of column `column_index`."""
        return self._T.multiply_vector(compute_residual_combination(self._L, column_index))

    def compute_importances(self, column_index: int) -> list[float]:
        """Return the relative residual of column `column_index` without each earlier column."""
        combination = self.compute_combination(column_index)
        magnitude = self._compute_magnitude(combination) or 1.0
        standard_errors = [math.hypot(*row[:column_index]) for row in self._inverse_factor_rows]
        return [
            abs(entry) / error / magnitude if error else 0.0
            for entry, error in zip(combination[:column_index], standard_errors)
        ]

    def _compute_magnitude(self, combination: Vector) -> float:
        """Return Σ|cⱼ|·‖xⱼ‖ for c = `combination`, which bounds ‖X·c‖."""
        return dot(list(map(abs, combination)), self.X.column_norms)

    @cached_property
    def _inverse_factor_rows(self) -> list[tuple[float, ...]]:
        """The rows of T·L⁻ᵀ, whose dot products are the entries of (XᵀX)⁻¹."""
        return list(zip(*map(self._T.multiply_vector, invert_factor(self._L))))


def _find_null_vector(
    X: Matrix, regression: _SequentialRegression, column_index: int
) -> NullVector:
    """Return a null vector of `X` that ends at `column_index`, or an empty one if none is found.

    `regression` is on the same columns as `X`, with equilibrated rows.
    """
    predictors = [k for k in range(column_index) if k not in regression.candidates]
    for _ in range(MAX_REWEIGHTING_PASSES):
        importances = regression.compute_importances(column_index)
        combination = regression.compute_combination(column_index)

        # 1. Drop the unimportant columns, first without refitting and then with it.
        for threshold in IMPORTANCE_THRESHOLDS:
            support = [k for k in predictors if importances[k] > threshold] + [column_index]
            null_vector = {k: combination[k] for k in support if combination[k]}
            if _is_null_vector(X, null_vector):
                return null_vector
            null_vector = _fit_null_vector(X, regression.X, support)
            if null_vector:
                return null_vector

        # 2. Two columns both look unimportant if each can replace the other, so use backward
        # elimination, which drops them one at a time.
        null_vector = _fit_null_vector(X, regression.X, [*predictors, column_index])
        if null_vector:
            least_important = sorted(predictors, key=importances.__getitem__)
            for dropped_index in least_important[:MAX_ELIMINATION_TRIALS]:
                support = [k for k in null_vector if k != dropped_index]
                null_vector = _fit_null_vector(X, regression.X, support) or null_vector
            return null_vector

        # 3. Equilibrate the rows by their magnitudes in this combination, and try again.
        leading_columns = X.select_columns(range(column_index + 1))
        regression = _SequentialRegression(_equilibrate_rows(leading_columns, combination))
    return {}


def _fit_null_vector(X: Matrix, equilibrated: Matrix, support: list[int]) -> NullVector:
    """Regress the last column of `support` on the others, using the `equilibrated` rows of `X`.

    Returns the combination if it is a null vector of `X`, and otherwise an empty one.
    """
    regression = _SequentialRegression(equilibrated.select_columns(support))
    combination = regression.compute_combination(len(support) - 1)
    null_vector = {k: entry for k, entry in zip(support, combination) if entry}
    return null_vector if _is_null_vector(X, null_vector) else {}


def _is_null_vector(X: Matrix, candidate: NullVector) -> bool:
    """Return whether `candidate` is not 0, and is within the tolerance in every row of `X`."""
    entries = list(candidate.values())
    if not any(entries):
        return False
    submatrix = X.select_columns(candidate)
    residuals = submatrix.multiply_vector(entries)
    magnitudes = _compute_row_magnitudes(submatrix, entries)
    return all(
        abs(residual) <= COLLINEARITY_TOLERANCE * magnitude
        for residual, magnitude in zip(residuals, magnitudes)
    )


def _compute_row_magnitudes(X: Matrix, combination: Vector) -> list[float]:
    """Return Σ|cⱼxᵢⱼ| for each row i of `X`, where c = `combination`."""
    return X.map_entries(abs).multiply_vector(list(map(abs, combination)))


def _equilibrate_rows(X: Matrix, combination: Vector) -> Matrix:
    """Divide each row of `X`, exactly, by a power of two near its magnitude in `combination`."""
    magnitudes = _compute_row_magnitudes(X, combination)
    median = sorted(magnitudes)[X.row_count // 2]
    reference = median or max(magnitudes) or 1.0
    # The limits keep the scales finite and non-zero.
    ratios = [min(max(magnitude / reference, 1e-30), 1e300) for magnitude in magnitudes]
    row_scales = [2.0**-exponent for _, exponent in map(math.frexp, ratios)]
    columns = [
        replace_stored_values(column, list(multiply_elementwise(column, row_scales)))
        for column in X.columns
    ]
    return Matrix(columns, X.row_count)


def _compute_median_magnitude(column: Column) -> float:
    """Return the median magnitude of the non-zeros of `column`, or 1 if it has none."""
    magnitudes = sorted(filter(None, map(abs, get_stored_values(column))))
    if not magnitudes:
        return 1.0
    return max(magnitudes[len(magnitudes) // 2], 1e-300)  # Its reciprocal must be finite.
