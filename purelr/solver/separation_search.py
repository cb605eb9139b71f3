"""The searches for a separating direction. `separation.py` decides when each one runs.

Floating-point results are only candidates. A direction is then made exact for the shortest decimal
of each value, so that 0.1 + 0.2 ties with 0.3. Only `find_approximate_direction` has a tolerance.
Constraints and margins are defined in `separation_constraints.py`.
"""

from __future__ import annotations

import math
from functools import cached_property
from operator import sub

from purelr.linalg.columns import Column, get_stored_values, replace_stored_values, take_rows
from purelr.linalg.matrix import Matrix, dot
from purelr.solver.class_tree import add_reference_class
from purelr.solver.hessian import NewtonState
from purelr.solver.linear_dependencies import COLLINEARITY_TOLERANCE, find_linear_dependencies
from purelr.solver.problem import Iterate, Problem
from purelr.solver.results import Separation
from purelr.solver.separation_constraints import (
    ConstraintMatrix,
    compute_margins,
    to_decimal_integers,
)
from purelr.solver.simplex import ZERO_TOLERANCE, find_separating_direction
from purelr.utils.class_shape import get_scored_classes
from purelr.utils.named_tuple import NamedTuple
from purelr.vectors import Vector

# An equation a·v = 0, as the index of the unknown that it is solved for, and a.
_Equation = tuple[int, list[int]]

NEGLIGIBLE_FRACTION = 1e-6  # A margin or a term with no larger part in a step is stationary.
MAX_ELIMINATION_BITS = 2e9  # Computing integers of this many bits in total takes about ten seconds.
MAX_DOMINANT_TERMS = 12  # The simplex method is fast on this many terms.
MAX_MOVING_TIES = 10  # Fewer ties than this are cheap to enforce, even before they are stationary.
INITIAL_CANDIDATES_PER_COLUMN = 4  # The constraints that the simplex method prices first.


class _SimplexDirection(NamedTuple):
    """A separating direction from the simplex method."""

    vector: list[float]  # a block for each class but class 0, with an entry for each column
    columns: list[int]  # in ascending order of their magnitude in `vector`
    tight_constraints: list[int]  # those with the smallest margins


class SeparationSearch:
    """The searches for one `problem`, which is in the standard basis.

    The problem has the terms `terms` of an original objective with `term_count` terms, and results
    refer to that objective. A list of `columns` holds indices into the problem's design matrix X,
    whose first column is the intercept if there is one.
    """

    def __init__(self, problem: Problem, terms: list[int], term_count: int) -> None:
        self._problem = problem
        self._objective = problem.objective
        self._X = problem.basis.X
        self._block_count = problem.block_count
        self._intercept_count = problem.objective.intercept_count
        self._term_by_column = [-1, *terms] if problem.objective.has_intercept else terms
        self._term_count = term_count
        self._all_columns = list(range(self._X.column_count))
        self._integer_columns: dict[int, tuple[Column, int]] = {}  # with their decimal exponents

    def run_simplex(self, is_exact: bool, columns: list[int] | None = None) -> Separation | None:
        """Return a separation on a minimal subset of `columns`, which default to all, or None.

        Unless `is_exact` is true the search is in floating point, and may miss a very small margin.
        A direction that it finds is always confirmed exactly.
        """
        direction = self._find_pruned_direction(columns or self._all_columns, is_exact)
        if direction and not is_exact:
            direction = self._solve_linear_program(
                direction.columns, is_exact=True, candidates=direction.tight_constraints
            )
        if not direction:
            return None
        return self._convert_integer_direction(direction.vector, direction.columns)

    def search_dominant_terms(self, iterate: Iterate, max_unknowns: int) -> Separation | None:
        """Return a separation on the terms that contribute most to z at `iterate`, or None.

        The linear program has at most `max_unknowns` unknowns, but at least one term.
        """
        contributions = self._compute_contributions(iterate.theta)
        max_terms = max(1, min(MAX_DOMINANT_TERMS, max_unknowns // self._block_count - 1))
        intercept_columns = self._all_columns[: self._intercept_count]
        term_columns = self._all_columns[self._intercept_count :]
        term_columns.sort(key=lambda j: -contributions[j])
        return self.run_simplex(
            is_exact=False, columns=intercept_columns + term_columns[:max_terms]
        )

    def search_newton_path(self, state: NewtonState) -> Separation | None:
        """Return a separation near the θ of `state`, or near its last step, or None.

        If the classes are separated, both converge to a separating direction.
        """
        end = state.iterate
        start = state.previous_iterate or end
        start_margins = compute_margins(add_reference_class(start.z), self._objective.y)
        end_margins = compute_margins(add_reference_class(end.z), self._objective.y)
        margin_changes = list(map(sub, end_margins, start_margins))
        tolerance = NEGLIGIBLE_FRACTION * max(margin_changes)

        # θ separates if all the constraints without a clear margin can be made ties. That is cheap
        # to try for a few constraints, and worth trying for more once they are stationary.
        small_margins = {i for i, margin in enumerate(end_margins) if margin < 1}
        are_stationary = all(abs(margin_changes[i]) <= tolerance for i in small_margins)
        tie_limit = self._X.column_count if are_stationary else MAX_MOVING_TIES
        if min(end_margins) > 0 or len(small_margins) < tie_limit:
            separation = self._make_direction_exact(end.theta, self._all_columns, small_margins)
            if separation:
                return separation

        step = [list(map(sub, new, old)) for new, old in zip(end.theta, start.theta)]
        return self._search_near_step(step, margin_changes, tolerance)

    def find_approximate_direction(self) -> Separation | None:
        """Return a direction whose margins are non-negative up to the rounding of their terms."""
        direction = self._find_pruned_direction(self._all_columns, is_exact=False)
        if not direction:
            return None
        T = self._problem.basis.T.select_columns(direction.columns)
        theta = list(map(T.multiply_vector, self._problem.split_blocks(direction.vector)))
        vector = [coefficient for block in theta for coefficient in block]

        max_coefficients = [max(map(abs, coefficients)) for coefficients in zip(*theta)]
        row_magnitudes = self._X.map_entries(abs).multiply_vector(max_coefficients)
        margins = self._build_constraints(self._X).multiply_vector(vector)
        relative_margins = [
            margin / magnitude
            for margin, magnitude in zip(margins, row_magnitudes * self._block_count)
            if magnitude
        ]
        has_violation = min(relative_margins) < -COLLINEARITY_TOLERANCE
        if has_violation or max(relative_margins) < NEGLIGIBLE_FRACTION:
            return None
        integers, _ = to_decimal_integers(vector)
        return self._build_separation(integers, self._all_columns)

    def _search_near_step(
        self, step: list[list[float]], margin_changes: list[float], tolerance: float
    ) -> Separation | None:
        """Return a separation near `step`, whose `margin_changes` are ties within `tolerance`."""
        if min(margin_changes) < -tolerance:
            return None
        contributions = self._compute_contributions(step)
        columns = [
            j
            for j in self._all_columns
            if j < self._intercept_count or contributions[j] > NEGLIGIBLE_FRACTION * tolerance
        ]

        # The data rows that tie with every class must have a null vector, which is cheap to check
        # in floating point.
        row_count = self._X.row_count
        moving_rows = {
            i % row_count for i, change in enumerate(margin_changes) if change > tolerance
        }
        tied_rows = [i for i in range(row_count) if i not in moving_rows]
        if len(tied_rows) >= len(columns):
            tied_columns = take_rows([self._X.columns[j] for j in columns], tied_rows)
            if not find_linear_dependencies(Matrix(tied_columns, len(tied_rows))):
                return None

        allowed_ties = {i for i, change in enumerate(margin_changes) if change <= tolerance}
        return self._make_direction_exact(step, columns, allowed_ties)

    def _compute_contributions(self, theta: list[list[float]]) -> list[float]:
        """Return each column's largest coefficient in `theta` times its standard deviation."""
        coefficients_by_column = zip(*self._align_with_columns(theta))
        return [
            max(map(abs, coefficients)) * deviation
            for coefficients, deviation in zip(coefficients_by_column, self._standard_deviations)
        ]

    def _align_with_columns(self, theta: list[list[float]]) -> list[list[float]]:
        """Return `theta` with one entry per column of X, so without an absent intercept's 0."""
        return theta if self._objective.has_intercept else [block[1:] for block in theta]

    @cached_property
    def _standard_deviations(self) -> list[float]:
        """The standard deviation of each column of X, with 1 for the intercept."""
        return [1.0] * self._intercept_count + self._objective.compute_standard_deviations()

    def _make_direction_exact(
        self, theta: list[list[float]], columns: list[int], allowed_ties: set[int]
    ) -> Separation | None:
        """Return `theta` on `columns`, perturbed to satisfy the constraints `allowed_ties`."""
        A, exponents = self._build_integer_constraints(columns)
        blocks = add_reference_class(self._align_with_columns(theta))[1:]  # Class 0's are all 0.
        integers, _ = to_decimal_integers([block[j] for block in blocks for j in columns])
        min_exponent = min(exponents)
        vector = [
            integer * 10 ** (exponent - min_exponent)
            for integer, exponent in zip(integers, exponents * self._block_count)
        ]
        column_bits = [
            math.log2(max(map(abs, get_stored_values(column)), default=0) or 1)
            for column in A.X.columns
        ]
        direction = _enforce_ties(A, vector, allowed_ties, column_bits * self._block_count)
        if direction is None:
            return None
        return self._convert_integer_direction(direction, columns)

    def _find_pruned_direction(
        self, columns: list[int], is_exact: bool
    ) -> _SimplexDirection | None:
        """Return a direction on `columns`, after dropping each term that is not needed."""
        constraint_count = self._block_count * self._X.row_count
        stride = constraint_count // (INITIAL_CANDIDATES_PER_COLUMN * len(columns)) + 1
        candidates = list(range(0, constraint_count, stride))
        direction = self._solve_linear_program(columns, is_exact, candidates)
        if not direction:
            return None

        term_columns = [j for j in direction.columns if j >= self._intercept_count]
        for j in term_columns:
            if j not in direction.columns:
                continue
            other_columns = [k for k in direction.columns if k != j]
            pruned = self._solve_linear_program(
                other_columns, is_exact, direction.tight_constraints
            )
            if pruned:
                direction = pruned
        return direction

    def _solve_linear_program(
        self, columns: list[int], is_exact: bool, candidates: list[int]
    ) -> _SimplexDirection | None:
        """Run the simplex method on `columns`, pricing the constraints `candidates` first."""
        if not columns:
            return None
        if is_exact:
            A, _ = self._build_integer_constraints(columns)
        else:  # The columns of U have similar magnitudes, as the float tolerance assumes.
            A = self._build_constraints(self._problem.basis.U.select_columns(columns))
        solution = find_separating_direction(A, is_exact, candidates)
        if not solution:
            return None
        vector, tight_constraints = solution

        # Sort the columns by magnitude, and drop the terms whose entries are 0.
        blocks = self._problem.split_blocks(vector)
        magnitudes = [max(map(abs, entries)) for entries in zip(*blocks)]
        tolerance = 0 if is_exact else ZERO_TOLERANCE * max(magnitudes)
        positions = [
            k
            for k in sorted(range(len(columns)), key=magnitudes.__getitem__)
            if magnitudes[k] > tolerance or columns[k] < self._intercept_count
        ]
        return _SimplexDirection(
            vector=[block[k] for block in blocks for k in positions],
            columns=[columns[k] for k in positions],
            tight_constraints=tight_constraints,
        )

    def _build_constraints(self, X: Matrix) -> ConstraintMatrix:
        """Return the constraints for the objective's labels and the design matrix `X`."""
        return ConstraintMatrix(X, self._objective.y, self._objective.class_count)

    def _build_integer_constraints(self, columns: list[int]) -> tuple[ConstraintMatrix, list[int]]:
        """Return the constraints on `columns` in integers, and each column's decimal exponent."""
        integer_columns = []
        exponents = []
        for j in columns:
            integer_column, exponent = self._get_integer_column(j)
            integer_columns.append(integer_column)
            exponents.append(exponent)
        return self._build_constraints(Matrix(integer_columns, self._X.row_count)), exponents

    def _get_integer_column(self, column_index: int) -> tuple[Column, int]:
        """Return column `column_index` as integers and a decimal exponent, converting it once."""
        if column_index not in self._integer_columns:
            column = self._X.columns[column_index]
            integers, exponent = to_decimal_integers(get_stored_values(column))
            integer_column = replace_stored_values(column, integers)
            self._integer_columns[column_index] = (integer_column, exponent)
        return self._integer_columns[column_index]

    def _convert_integer_direction(self, vector: Vector, columns: list[int]) -> Separation:
        """Return the separation for `vector`, a direction on the integer form of `columns`."""
        exponents = [exponent for _, exponent in map(self._get_integer_column, columns)]
        max_exponent = max(exponents)
        rescaled_vector = [
            int(entry) * 10 ** (max_exponent - exponent)
            for entry, exponent in zip(vector, exponents * self._block_count)
        ]
        return self._build_separation(rescaled_vector, columns)

    def _build_separation(self, vector: list[int], columns: list[int]) -> Separation:
        """Return the direction `vector` on `columns`, in the shape of the original θ."""
        class_count = self._objective.class_count
        by_class = [[0] * (self._term_count + 1) for _ in range(class_count)]
        for index, entry in enumerate(vector):
            block_index, position = divmod(index, len(columns))
            term = self._term_by_column[columns[position]]
            by_class[block_index + 1][term + 1] = entry
        direction = [by_class[k] for k in get_scored_classes(class_count)]
        terms = [j for j in range(self._term_count) if any(block[j + 1] for block in direction)]
        return Separation(direction, terms)


def _enforce_ties(
    A: ConstraintMatrix, vector: list[int], allowed_ties: set[int], column_bits: Vector
) -> list[int] | None:
    """Return a separating direction near `vector` for the integer constraints `A`, or None.

    Each violated constraint must be in `allowed_ties`. It becomes an equation, and the equations
    are solved by Gaussian elimination in integers. `column_bits` is log₂ of the largest magnitude
    in each column of `A`.
    """
    equations: list[_Equation] = []
    total_bits = 0
    direction = vector
    while True:
        margins = A.multiply_vector(direction)
        violated = [i for i, margin in enumerate(margins) if margin < 0]
        if not violated:
            return direction if any(margins) else None
        if not allowed_ties.issuperset(violated):
            return None

        # More equations than unknowns would be redundant, so take an evenly spaced subset.
        stride = len(violated) // A.column_count + 1
        for i in violated[::stride]:
            row, bit_count = _eliminate_pivots(list(map(int, A.build_row(i))), equations)
            total_bits += bit_count
            if total_bits > MAX_ELIMINATION_BITS:
                return None
            if any(row):
                equations.append((_choose_pivot(row, column_bits), row))
        direction = _substitute_equations(vector, equations)


def _eliminate_pivots(row: list[int], equations: list[_Equation]) -> tuple[list[int], int]:
    """Return `row` with the pivots of `equations` eliminated, and the work that took, in bits."""
    bit_count = 0
    for pivot_index, equation in equations:
        multiplier = row[pivot_index]
        if multiplier:
            pivot = equation[pivot_index]
            row = _divide_by_gcd([a * pivot - b * multiplier for a, b in zip(row, equation)])
            bit_count += len(row) * pivot.bit_length()
    return row, bit_count


def _choose_pivot(row: list[int], column_bits: Vector) -> int:
    """Return the index of the largest non-zero of `row`, relative to the scales `column_bits`."""
    nonzero_indices = [j for j, entry in enumerate(row) if entry]
    return max(nonzero_indices, key=lambda j: row[j].bit_length() - column_bits[j])


def _substitute_equations(vector: list[int], equations: list[_Equation]) -> list[int]:
    """Return a positive multiple of `vector`, with the pivot entries solved from `equations`."""
    for pivot_index, equation in reversed(equations):
        residual = int(dot(equation, vector))
        pivot = equation[pivot_index]
        vector = [abs(pivot) * entry for entry in vector]
        vector[pivot_index] -= residual if pivot > 0 else -residual
        vector = _divide_by_gcd(vector)
    return vector


def _divide_by_gcd(values: list[int]) -> list[int]:
    """Return `values` divided by their greatest common divisor."""
    divisor = math.gcd(*values)
    return values if divisor <= 1 else [value // divisor for value in values]
