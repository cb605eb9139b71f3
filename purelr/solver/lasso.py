"""The L1 penalty: the proximal Newton direction, and the test for a unique optimum.

Coordinate descent finds the *active set*, the terms whose coefficients are not 0, and their signs.
With those fixed the penalty is linear, so one linear system gives the minimum. The basis only
centers and scales, so φⱼ = 0 if and only if βⱼ = 0.
"""

from __future__ import annotations

import math
from heapq import nlargest
from itertools import islice
from operator import add, mul, sub

from purelr.linalg.columns import (
    SparseColumn,
    dot_column,
    get_stored_values,
    multiply_elementwise,
    replace_stored_values,
)
from purelr.linalg.linear_solvers import (
    MAX_CG_ITERATIONS,
    cholesky,
    expand_symmetric,
    iterate_conjugate_gradients,
    solve_cholesky,
)
from purelr.linalg.matrix import LowerTriangle, Matrix, add_scaled, dot, make_identity_matrix
from purelr.solver.hessian import Hessian
from purelr.solver.linear_dependencies import find_collinearity
from purelr.solver.objective import apply_soft_threshold, compute_min_norm_subgradient
from purelr.solver.problem import Iterate
from purelr.solver.results import L1_TIE_TOLERANCE, Collinearity, Optimum
from purelr.vectors import Vector

MIN_ENTERING_TERMS = 20  # In one step the active set may double, or gain this many terms.
MAX_SWEEPS = 3  # of coordinate descent; the next Newton step continues from where they stop
MAX_GRAM_TERMS = 90  # With more, products with the data are faster than forming the Hessian.
# This relative increase of the diagonal makes a singular system step to where a sign changes.
DIAGONAL_DAMPING = 1e-12
BACKTRACKING_FACTOR = 4  # The projected search divides its step length by this.
MIN_BACKTRACKING_LENGTH = 1e-3  # Below this, it goes directly to the first breakpoint.
# Rounding leaves each partial derivative uncertain by this fraction of its L1 penalty.
RELATIVE_GRADIENT_NOISE = 1e-13
MIN_SIGN_CHECK_ITERATIONS = 10  # Earlier conjugate gradient iterates have unreliable signs.


def compute_lasso_direction(
    iterate: Iterate, gram: LowerTriangle | None, forcing_term: float
) -> tuple[list[float], bool]:
    """Return the step from `iterate` to the minimum of the quadratic model plus the L1 penalty.

    The second result is whether the active set is final. `gram` is the loss's Hessian, if it has
    been formed. An iterative linear solver may leave the relative residual `forcing_term`.
    """
    phi = iterate.phi
    active_terms = _find_active_indices(phi, iterate.problem.l1_penalties)
    entering_terms = _find_entering_terms(iterate, max(MIN_ENTERING_TERMS, len(active_terms)))
    working_set = sorted(active_terms + entering_terms)
    direction = [0.0] * len(phi)
    if not working_set:
        return direction, True

    model = _QuadraticModel(iterate, working_set, gram, forcing_term)
    minimizer, is_solved = model.minimize_cost()
    for j, value in zip(working_set, minimizer):
        direction[j] = value - phi[j]
    has_new_terms = any(direction[j] for j in entering_terms)
    return direction, is_solved and not has_new_terms


def _find_active_indices(coefficients: Vector, l1: Vector) -> list[int]:
    """Return the indices at which `coefficients` is not 0, or the penalty `l1` is 0."""
    return [j for j, coefficient in enumerate(coefficients) if coefficient or not l1[j]]


def _find_entering_terms(iterate: Iterate, max_count: int) -> list[int]:
    """Return up to `max_count` zeros of `iterate` that most violate the optimality conditions."""
    l1 = iterate.problem.l1_penalties
    gradient_magnitudes = list(map(abs, iterate.negative_gradient))
    violating_terms = [
        j
        for j, coefficient in enumerate(iterate.phi)
        if not coefficient and l1[j] > 0 and gradient_magnitudes[j] > (1 + L1_TIE_TOLERANCE) * l1[j]
    ]
    return nlargest(max_count, violating_terms, key=lambda j: gradient_magnitudes[j] / l1[j])


class _QuadraticModel:
    """The quadratic model of the cost at `iterate` plus the L1 penalty, on the working set `terms`.

    Its argument u is φ restricted to `terms`. The loss's Hessian is stored as a product Aᵀ·B. That
    is Iᵀ·G if the Gram matrix G is formed, and otherwise (D·U)ᵀ·U for the row curvatures D. `gram`
    and `forcing_term` are as in `compute_lasso_direction`.
    """

    def __init__(
        self, iterate: Iterate, terms: list[int], gram: LowerTriangle | None, forcing_term: float
    ) -> None:
        problem = iterate.problem
        self._forcing_term = forcing_term
        self._start = [iterate.phi[j] for j in terms]
        self._negative_gradient = [iterate.negative_gradient[j] for j in terms]
        self._l1 = [problem.l1_penalties[j] for j in terms]
        self._l2 = [problem.l2_diagonal[j] for j in terms]

        self._gram: LowerTriangle | None = None
        if gram:
            self._gram = [[gram[j][k] for k in terms[: i + 1]] for i, j in enumerate(terms)]
        else:
            U = problem.basis.U.select_columns(terms)
            curvatures = Hessian(problem, iterate.scores).curvatures
            if len(terms) <= MAX_GRAM_TERMS:
                self._gram = U.compute_gram(curvatures)

        if self._gram:
            self._A = make_identity_matrix(len(terms))
            self._B = Matrix(expand_symmetric(self._gram), len(terms))
            loss_diagonal = [row[-1] for row in self._gram]
        else:
            DU_values = [list(multiply_elementwise(column, curvatures)) for column in U.columns]
            self._A = Matrix(list(map(replace_stored_values, U.columns, DU_values)), U.row_count)
            self._B = U
            loss_diagonal = list(map(dot, DU_values, map(get_stored_values, U.columns)))
        self._diagonal = [
            ((curvature + l2) * (1 + DIAGONAL_DAMPING)) or 1.0
            for curvature, l2 in zip(loss_diagonal, self._l2)
        ]

    def minimize_cost(self) -> tuple[list[float], bool]:
        """Return an approximate minimizer u, and whether it is optimal for its own signs."""
        # With a Gram matrix, it is cheap to solve again after a term has left the active set.
        max_solves = len(self._start) + 1 if self._gram else 1
        u = self._start
        is_solved = False
        for _ in range(MAX_SWEEPS):
            swept_u = self._run_coordinate_descent(u)
            if is_solved and _compute_signs(swept_u) == _compute_signs(u):
                break
            u = swept_u
            for _ in range(max_solves):
                u, is_solved = self._minimize_in_orthant(u)
                if is_solved:
                    break
        return u, is_solved

    def _multiply_hessian(self, v: Vector) -> list[float]:
        """Return the model's Hessian, including the L2 penalty, times `v`."""
        (loss_product,) = self._A.multiply_transposed_fast(self._B.multiply_vectors_fast([v]))
        return list(map(add, loss_product, map(mul, self._l2, v)))

    def _run_coordinate_descent(self, u: Vector) -> list[float]:
        """Return `u` after one sweep of cyclic coordinate descent."""
        u = list(u)
        # B·(u − start), which is kept up to date as u changes.
        B_product = self._B.multiply_vector(list(map(sub, u, self._start)))
        for j, (A_column, B_column) in enumerate(zip(self._A.columns, self._B.columns)):
            old_value = u[j]
            derivative = (
                dot_column(A_column, B_product)
                + self._l2[j] * (old_value - self._start[j])
                - self._negative_gradient[j]
            )
            if not old_value and abs(derivative) <= (1 + L1_TIE_TOLERANCE) * self._l1[j]:
                continue
            curvature = self._diagonal[j]
            u[j] = apply_soft_threshold(old_value - derivative / curvature, self._l1[j] / curvature)

            change = u[j] - old_value
            if isinstance(B_column, SparseColumn):
                for i, x in zip(B_column.indices, get_stored_values(B_column)):
                    B_product[i] += change * x
            else:
                B_product = add_scaled(B_product, change, B_column)
        return u

    def _minimize_in_orthant(self, u: list[float]) -> tuple[list[float], bool]:
        """Improve `u` without reversing a sign. Also return whether it is optimal for its signs."""
        gradient_change = self._multiply_hessian(list(map(sub, u, self._start)))
        smooth_gradient = map(sub, gradient_change, self._negative_gradient)
        negative_gradient = [
            -compute_min_norm_subgradient(derivative, l1, value) if value or not l1 else 0.0
            for derivative, l1, value in zip(smooth_gradient, self._l1, u)
        ]
        if self._gram:
            step = self._solve_directly(self._gram, u, negative_gradient)
            has_converged = True
        else:
            step, has_converged = self._solve_iteratively(u, negative_gradient)

        # A projected backtracking search, in which each term stops when it reaches 0. Up to the
        # first breakpoint, the cost is certain to decrease.
        breakpoints = self._find_breakpoints(u, step)
        first_breakpoint = min(breakpoints)
        t = 1.0
        while True:
            new_u = [
                0.0 if limit <= t else value + t * change
                for value, change, limit in zip(u, step, breakpoints)
            ]
            if t <= first_breakpoint or self._is_descent_step(u, new_u, negative_gradient):
                return new_u, has_converged and first_breakpoint > 1
            t /= BACKTRACKING_FACTOR
            if not t > max(first_breakpoint, MIN_BACKTRACKING_LENGTH):
                t = first_breakpoint

    def _is_descent_step(self, u: Vector, new_u: Vector, negative_gradient: Vector) -> bool:
        """Return whether `new_u` has a lower cost than `u`, where −g is `negative_gradient`."""
        step = list(map(sub, new_u, u))
        return dot(step, self._multiply_hessian(step)) < 2 * dot(step, negative_gradient)

    def _find_breakpoints(self, u: Vector, step: Vector) -> list[float]:
        """Return the multiple of `step` at which each penalized entry of `u` reaches 0, or ∞."""
        return [
            -value / change if l1 and value * change < 0 else math.inf
            for l1, value, change in zip(self._l1, u, step)
        ]

    def _solve_directly(
        self, gram: LowerTriangle, u: Vector, negative_gradient: Vector
    ) -> list[float]:
        """Return the Newton step on the active set of `u`, by a Cholesky factorization."""
        active_indices = _find_active_indices(u, self._l1)
        H = []
        for i, j in enumerate(active_indices):
            off_diagonal = [gram[j][k] for k in active_indices[:i]]
            H.append([*off_diagonal, self._diagonal[j]])
        L = cholesky(H, min_pivot_ratio=0.0)
        solution = solve_cholesky(L, [negative_gradient[j] for j in active_indices])

        step = [0.0] * len(u)
        for j, value in zip(active_indices, solution):
            step[j] = value
        return step

    def _solve_iteratively(self, u: Vector, negative_gradient: Vector) -> tuple[list[float], bool]:
        """Return the Newton step on the active set of `u`, and whether the solver converged."""
        # The diagonal preconditioner is 0 outside the active set, so those terms stay at 0.
        inverse_diagonal = [0.0] * len(u)
        for j in _find_active_indices(u, self._l1):
            inverse_diagonal[j] = 1 / self._diagonal[j]

        def apply_preconditioner(residual: Vector) -> list[float]:
            return list(map(mul, inverse_diagonal, residual))

        def compute_weighted_norm(v: Vector) -> float:
            return math.sqrt(dot(inverse_diagonal, map(mul, v, v)))

        noise_norm = RELATIVE_GRADIENT_NOISE * compute_weighted_norm(self._l1)
        gradient_norm = compute_weighted_norm(negative_gradient)
        solutions = iterate_conjugate_gradients(
            self._multiply_hessian, negative_gradient, apply_preconditioner
        )
        for iteration, solution in enumerate(islice(solutions, MAX_CG_ITERATIONS)):
            step, _, relative_residual = solution
            is_rounding_error = relative_residual * gradient_norm <= noise_norm
            if relative_residual <= self._forcing_term or is_rounding_error:
                return step, True
            if iteration >= MIN_SIGN_CHECK_ITERATIONS and min(self._find_breakpoints(u, step)) < 1:
                break  # The active set is wrong, so more accuracy would be wasted.
        return step, False


def _compute_signs(values: Vector) -> list[int]:
    """Return −1, 0 or 1 for each of `values`."""
    return [(value > 0) - (value < 0) for value in values]


def find_alternative_optima(optimum: Optimum) -> Collinearity | None:
    """Return a null vector that leads from the pure-L1 `optimum` to other optima, if there is one.

    All optima have the same scores, so they differ only by null vectors of the columns in the
    equicorrelation set.
    """
    objective = optimum.iterate.problem.objective
    beta = optimum.theta[0][1:]
    negative_gradient = optimum.iterate.negative_gradient[objective.intercept_count :]
    terms = optimum.find_equicorrelation_terms()
    while terms:
        collinearity = find_collinearity(objective.select_terms(terms))
        if not collinearity:
            break
        null_entries = dict(zip([-1, *terms], collinearity.null_vector))

        # A coefficient can leave 0 only in the direction of its negative gradient. In the other
        # direction, both the penalty and the loss increase.
        is_descent_by_term = {
            j: null_entries[j] * negative_gradient[j] > 0
            for j in terms
            if null_entries[j] and not beta[j]
        }
        if all(is_descent_by_term.values()):
            sign = 1
        elif not any(is_descent_by_term.values()):
            sign = -1
        else:  # Neither orientation of this null vector is feasible, so look for another.
            terms.remove(max(is_descent_by_term))
            continue
        return Collinearity(
            null_vector=[sign * null_entries.get(j, 0.0) for j in range(-1, len(beta))],
            terms=[terms[j] if j >= 0 else j for j in collinearity.terms],
            redundant_terms=[terms[j] for j in collinearity.redundant_terms],
            optimum=optimum,
        )
    return None
