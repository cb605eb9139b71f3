"""Untrusted inputs for the proof checker: θ in extended precision, and a curvature lower bound."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import accumulate
from operator import sub
from typing import Any

from purelr.linalg.columns import (
    SparseColumn,
    get_row_indices,
    get_stored_values,
    multiply_elementwise,
)
from purelr.linalg.linear_solvers import (
    MAX_CG_ITERATIONS,
    MIN_RELATIVE_RESIDUAL,
    solve_conjugate_gradients,
)
from purelr.linalg.matrix import Matrix
from purelr.solver.hessian import CachedHessian, Hessian, factorize_hessian
from purelr.solver.newton import MAX_CHOLESKY_UNKNOWNS
from purelr.solver.objective import Objective
from purelr.solver.problem import make_initial_iterate
from purelr.solver.results import Optimum

DecimalTheta = list[list[Decimal]]

# In exact arithmetic, conjugate gradients need one iteration per unknown. These allow for rounding.
EXTRA_CG_ITERATIONS = 50
MIN_SAMPLE_ROWS = 60  # The curvature bound samples two rows per unknown, but at least this many.
# The proposed bound is reduced by a safety factor, so that the checker is likely to confirm it.
ALL_ROWS_SAFETY_FACTOR = 0.5
SAMPLE_SAFETY_FACTOR = 0.01  # applied to the sample's proportional part of the curvature
LARGE_SAMPLE_SAFETY_FACTOR = 0.2  # replaces it for a sample that varies little,
LARGE_SAMPLE_ROWS_PER_UNKNOWN = 20  # which has at least this many rows for each unknown
# A tall table has a larger sample, whose Hessian costs about this fraction of the checker's pass
# over all the rows. The bound is then tight enough to prove an optimum that was not refined.
SAMPLE_COST_FRACTION = 0.03
ROW_COST_PER_UNKNOWN = 10  # The pass takes about this many operations for each row and unknown.


class IterativeRefiner:
    """Mixed-precision Newton steps from the `optimum` of `objective`.

    θ and the gradient are Decimals in the caller's context, and the Hessian is in floats. θ has a
    list for every class, as in `purelr.proof`. Only the intercept and `terms` are free to change.
    """

    def __init__(self, objective: Objective, optimum: Optimum, terms: Sequence[int]) -> None:
        self._coefficient_count = len(objective.columns) + 1
        self._free_indices = [j + 1 for j in terms]  # into each class's list in θ
        if objective.has_intercept:
            self._free_indices.insert(0, 0)
        if objective.l1 and self._free_indices:
            optimum = _restrict_to_smooth_problem(objective, optimum, terms)
        self._optimum = optimum
        self._problem = optimum.iterate.problem
        self._hessian = Hessian(self._problem, optimum.iterate.scores)

        T = self._problem.basis.T if self._free_indices else Matrix([], 0)
        decimal_columns = [
            SparseColumn(get_row_indices(column), _to_decimals(get_stored_values(column)))
            for column in T.columns
        ]
        # `Matrix` works with any numeric type, although it is annotated for floats.
        self._T: Any = Matrix(decimal_columns, T.row_count)

    def compute_initial_theta(self) -> DecimalTheta:
        """Return θ = T·φ at the optimum, without rounding it to floats."""
        zeros = [Decimal(0)] * self._coefficient_count
        zero_theta = [zeros] * self._problem.objective.class_count
        return self._add_step(zero_theta, _to_decimals(self._optimum.iterate.phi))

    def apply_newton_step(
        self, theta: DecimalTheta, gradient: Mapping[int, list[Decimal]]
    ) -> DecimalTheta:
        """Return `theta` after one Newton step. `gradient[k]` is class k's gradient at `theta`."""
        if not self._free_indices:
            return theta
        problem = self._problem
        # Class 0 is in no edge's subtree, and the checker may not have computed its gradient.
        class_gradients: list[Any] = [[]]
        for k in range(1, len(theta)):
            class_gradients.append([gradient[k][j] for j in self._free_indices])
        edge_gradients = problem.tree.sum_gradients_by_edge(class_gradients)
        phi_gradient = problem.map_blocks(self._T.multiply_transposed, edge_gradients)

        # Normalize the gradient, so that it is within the range of floats.
        scale = max(map(abs, phi_gradient), default=0)
        if not scale:
            return theta
        unit_step = self._solve_hessian([-float(entry / scale) for entry in phi_gradient])
        row_count = len(problem.objective.y)  # The gradient is J's, and the Hessian is m·J's.
        step = [entry * scale * row_count for entry in _to_decimals(unit_step)]
        return self._add_step(theta, step)

    def propose_curvature_bound(self, use_all_rows: bool) -> tuple[list[int], list[Decimal]]:
        """Return row indices, and a diagonal matrix that those rows' Hessian probably exceeds.

        The rows are a sample, unless `use_all_rows` is true.
        """
        diagonal = [Decimal(0)] * self._coefficient_count
        if not self._free_indices:
            return [], diagonal
        problem = self._problem
        row_count = len(problem.objective.y)
        standard_errors, _ = self._optimum.compute_uncertainty()
        unknown_count = len(standard_errors)
        row_indices = list(range(row_count)) if use_all_rows else self._sample_rows(unknown_count)
        if len(row_indices) == row_count:
            curvature_fraction = ALL_ROWS_SAFETY_FACTOR
        elif len(row_indices) >= LARGE_SAMPLE_ROWS_PER_UNKNOWN * unknown_count:
            curvature_fraction = LARGE_SAMPLE_SAFETY_FACTOR * len(row_indices) / row_count
        else:
            curvature_fraction = SAMPLE_SAFETY_FACTOR * len(row_indices) / row_count

        # A positive definite H of order N is at least diag(1 / (N·(H⁻¹)ⱼⱼ)).
        divisor = unknown_count * row_count * Decimal(problem.mean_weight)
        scale = Decimal(curvature_fraction) / divisor
        errors_by_coefficient = zip(*problem.split_blocks(standard_errors))
        for j, class_errors in zip(self._free_indices, errors_by_coefficient):
            diagonal[j] = scale / Decimal(max(class_errors)) ** 2
        return row_indices, diagonal

    def _add_step(self, theta: DecimalTheta, step: list[Any]) -> DecimalTheta:
        """Return `theta` + T·`step`, centered if K > 2 under L2, or else with class 0 at 0."""
        problem = self._problem
        new_theta = [list(coefficients) for coefficients in theta]
        if self._free_indices:
            edge_changes = problem.map_blocks(self._T.multiply_vector, step)
            class_changes: list[Any] = problem.expand_to_classes(edge_changes)
            for coefficients, changes in zip(new_theta, class_changes):
                for j, change in zip(self._free_indices, changes):
                    coefficients[j] += change

        if problem.objective.class_count > 2 and problem.objective.l2:
            reference = [sum(values, Decimal(0)) / len(values) for values in zip(*new_theta)]
        else:
            reference = new_theta[0]
        return [list(map(sub, coefficients, reference)) for coefficients in new_theta]

    def _solve_hessian(self, b: list[float]) -> list[float]:
        """Return H⁻¹·`b`, by conjugate gradients."""
        cached_hessian = self._optimum.hessian
        if cached_hessian and cached_hessian.inverse:  # This needs only a few iterations.
            preconditioner = cached_hessian.inverse
            max_iterations = len(b) + EXTRA_CG_ITERATIONS
        else:
            preconditioner = self._hessian.make_diagonal_preconditioner()
            max_iterations = MAX_CG_ITERATIONS
        return solve_conjugate_gradients(
            self._hessian.multiply_vector,
            b,
            preconditioner,
            tolerance=MIN_RELATIVE_RESIDUAL,
            max_iterations=max_iterations,
        )

    def _sample_rows(self, unknown_count: int) -> list[int]:
        """Return enough rows for `unknown_count` unknowns, sampled in proportion to curvature.

        The sample also includes the row that contributes most to each column's curvature.
        """
        U = self._problem.basis.U
        pair_curvatures = self._hessian.compute_pair_curvatures()
        # One row of the sample takes about unknown_count² operations.
        affordable_rows = SAMPLE_COST_FRACTION * ROW_COST_PER_UNKNOWN * U.row_count / unknown_count
        sample_size = max(2 * unknown_count, MIN_SAMPLE_ROWS, int(affordable_rows))
        rows_per_pair = sample_size // len(pair_curvatures) + 1
        row_indices = set()
        for curvatures in pair_curvatures.values():
            # Systematic sampling: evenly spaced quantiles of the cumulative curvature.
            cumulative = list(accumulate(curvatures))
            for k in range(rows_per_pair):
                row_indices.add(bisect(cumulative, cumulative[-1] * (k + 0.5) / rows_per_pair))

            root_curvatures = list(map(math.sqrt, curvatures))
            for column in U.columns:
                magnitudes = list(map(abs, multiply_elementwise(column, root_curvatures)))
                argmax = magnitudes.index(max(magnitudes))
                row_indices.add(get_row_indices(column)[argmax])
        row_indices.discard(U.row_count)  # `bisect` returns this if a pair has no curvature.
        return sorted(row_indices)


def _restrict_to_smooth_problem(
    objective: Objective, optimum: Optimum, terms: Sequence[int]
) -> Optimum:
    """Return `optimum` as a point of `objective` restricted to `terms`, without its L1 penalty.

    That penalty is linear in those terms, so it does not contribute to the Hessian.
    """
    intercept, *beta = optimum.theta[0]
    restricted_theta = [[intercept, *(beta[j] for j in terms)]]
    smooth_objective = objective.select_terms(terms)._replace(l1=None)
    iterate = make_initial_iterate(smooth_objective, restricted_theta)
    if smooth_objective.l2 and iterate.problem.unknown_count > MAX_CHOLESKY_UNKNOWNS:
        return Optimum(iterate)
    iterate, L, grams = factorize_hessian(iterate)
    return Optimum(iterate, CachedHessian.from_cholesky(iterate.problem, L, grams))


def _to_decimals(values: Sequence[float]) -> list[Any]:
    """Return `values` converted exactly to Decimals."""
    return list(map(Decimal, values))
