"""Firth's bias-reduced fit, which maximizes the log-likelihood plus ½·log det H.

Its gradient is that of an ordinary fit to *adjusted* data, in which a row of leverage h gains the
weight h/2 as a success and h/2 as a failure. The Hessian of that fit omits the derivatives of the
leverages, and L-BFGS updates correct for them.
"""

from __future__ import annotations

import math
from functools import partial
from operator import sub

from purelr import core
from purelr.errors import NotConverged
from purelr.linalg.linear_solvers import (
    apply_bfgs_update,
    cholesky,
    count_singular_pivots,
    invert_factor,
    solve_cholesky,
)
from purelr.linalg.matrix import LinearOperator, LowerTriangle, add_scaled
from purelr.solver.hessian import Hessian, factorize_hessian
from purelr.solver.line_search import SMALL_STEP_NORM
from purelr.solver.linear_dependencies import find_collinearity
from purelr.solver.newton import (
    MAX_NEWTON_STEPS,
    IterationCallback,
    compute_initial_state,
    iterate_newton,
)
from purelr.solver.objective import Objective
from purelr.solver.problem import Iterate, compute_score_distance, make_initial_iterate
from purelr.solver.results import Collinearity, Optimum
from purelr.vectors import Vector

FIRTH_STEP_TOLERANCE = 1e-10  # Convergence is slower than Newton's, so the last step is smaller.
MAX_FIRTH_STEP_NORM = 4  # A larger step could reach another maximum, or a singular H.
BFGS_MEMORY = 8  # Updates from more previous steps than this gain little.
INITIAL_FIT_STEP_TOLERANCE = 0.1  # The initial fit is only a starting point.


def fit_firth(
    objective: Objective, callback: IterationCallback | None = None
) -> Optimum | Collinearity:
    """Return a local maximum of Firth's penalized likelihood for the binary `objective`.

    That function is not concave, and a small dataset can give it several maxima. The result is the
    one that ascent from `_fit_uniform_leverage` reaches, which need not be the global maximum. If
    the terms are linearly dependent, the result is a `Collinearity`. `callback` is called before
    each step.

    Raises NotConverged if no maximum is reached.
    """
    objective.check_not_empty()
    collinearity = find_collinearity(objective)
    if collinearity:
        return collinearity

    initial_iterate = make_initial_iterate(objective, _fit_uniform_leverage(objective))
    iterate, L, _ = factorize_hessian(initial_iterate)
    history: list[tuple[Vector, Vector]] = []  # φ and the gradient at recent steps in this basis
    for iteration in range(MAX_NEWTON_STEPS):
        if callback:
            callback(iteration, lambda: iterate.theta)  # noqa: B023
        problem = iterate.problem
        gradient, inverse_hessian = _compute_adjusted_derivatives(iterate, L)
        history = [*history[-BFGS_MEMORY:], (iterate.phi, gradient)]
        direction = _apply_bfgs_history(inverse_hessian, history)(gradient)

        end = problem.make_iterate(add_scaled(iterate.phi, 1, direction))
        step_norm = compute_score_distance(end.scores, iterate.scores)
        if step_norm <= FIRTH_STEP_TOLERANCE:
            if count_singular_pivots(L):
                raise NotConverged("Firth's method did not converge: the Hessian is singular.")
            return Optimum(end)

        iterate, L = _backtrack_step(iterate, L, direction, step_norm)
        if iterate.problem is not problem:  # The basis has changed.
            history = []
    raise NotConverged(f"Firth's method did not converge in {MAX_NEWTON_STEPS:,} iterations.")


def _fit_uniform_leverage(objective: Objective) -> list[list[float]]:
    """Return an approximation to Firth's θ for `objective`, as if all leverages were equal."""
    row_count = len(objective.y)
    coefficient_count = len(objective.columns) + objective.intercept_count
    half_leverage = coefficient_count / row_count / 2

    # Each row appears twice: with its own label, and with the opposite one.
    row_indices = []
    y = []
    weights = []
    for i, (label, weight) in enumerate(zip(objective.y, objective.weights or [1.0] * row_count)):
        row_indices += [i, i]
        y += [label, 1 - label]
        weights += [weight + half_leverage, half_leverage]
    adjusted_objective = objective.select_rows(row_indices)._replace(y=y, weights=weights)

    states = iterate_newton(compute_initial_state(make_initial_iterate(adjusted_objective)))
    final_state = next(state for state in states if state.step_norm <= INITIAL_FIT_STEP_TOLERANCE)
    return final_state.iterate.theta


def _compute_adjusted_derivatives(
    iterate: Iterate, L: LowerTriangle
) -> tuple[list[float], LinearOperator]:
    """Return the adjusted log-likelihood's gradient and H⁻¹ at `iterate`, where H = `L`·`L`ᵀ."""
    U = iterate.problem.basis.U
    curvatures = Hessian(iterate.problem, iterate.scores).curvatures
    leverages = _compute_leverages(iterate, L, curvatures)
    adjusted_residuals = [
        residual + leverage * (0.5 - core.sigmoid(z))
        for residual, leverage, z in zip(iterate.residuals, leverages, iterate.scores)
    ]
    adjusted_curvatures = [
        curvature + leverage * core.curvature(z)
        for curvature, leverage, z in zip(curvatures, leverages, iterate.scores)
    ]
    gradient = U.multiply_transposed(adjusted_residuals)
    adjusted_factor = cholesky(U.compute_gram(adjusted_curvatures))
    return gradient, partial(solve_cholesky, adjusted_factor)


def _compute_leverages(iterate: Iterate, L: LowerTriangle, curvatures: Vector) -> list[float]:
    """Return each row's leverage at `iterate`, from the rows' `curvatures` and H = `L`·`L`ᵀ."""
    U = iterate.problem.basis.U
    row_norms = [0.0] * U.row_count  # √(uᵀ·H⁻¹·u) for each row u
    for factor_column in invert_factor(L):
        if iterate.allows_fast_products:
            (product,) = U.multiply_vectors_fast([factor_column])
        else:
            product = U.multiply_vector(factor_column)
        row_norms = list(map(math.hypot, row_norms, product))
    # The leverages are added to the weights, so they are normalized by the same mean.
    mean_weight = iterate.problem.mean_weight
    return [
        curvature * row_norm * row_norm / mean_weight
        for curvature, row_norm in zip(curvatures, row_norms)
    ]


def _apply_bfgs_history(
    inverse_hessian: LinearOperator, history: list[tuple[Vector, Vector]]
) -> LinearOperator:
    """Return `inverse_hessian` updated for each step between the (φ, gradient) in `history`."""
    for (old_phi, old_gradient), (new_phi, new_gradient) in zip(history, history[1:]):
        step = list(map(sub, new_phi, old_phi))
        gradient_change = list(map(sub, old_gradient, new_gradient))  # negated, for maximization
        inverse_hessian = apply_bfgs_update(inverse_hessian, step, gradient_change)
    return inverse_hessian


def _backtrack_step(
    start: Iterate, L: LowerTriangle, direction: Vector, step_norm: float
) -> tuple[Iterate, LowerTriangle]:
    """Halve the step `direction` from `start` until the penalized likelihood does not decrease.

    `L` is the Hessian's Cholesky factor at `start`. Returns the new iterate and the factor there.
    """
    start_value = _compute_penalized_likelihood(start, L)
    step_length = min(1.0, MAX_FIRTH_STEP_NORM / step_norm)
    while True:
        trial = start.problem.make_iterate(add_scaled(start.phi, step_length, direction))
        end, end_factor, _ = factorize_hessian(trial)
        is_small = step_length * step_norm <= SMALL_STEP_NORM
        if is_small or _compute_penalized_likelihood(end, end_factor) >= start_value:
            return end, end_factor
        step_length /= 2


def _compute_penalized_likelihood(iterate: Iterate, L: LowerTriangle) -> float:
    """Return Firth's objective at `iterate`, up to a constant, where H = `L`·`L`ᵀ.

    Values in different bases are comparable, since orthogonalization does not change det H.
    """
    if count_singular_pivots(L):
        return -math.inf
    problem = iterate.problem
    log_likelihood = problem.mean_weight * problem.objective.log_likelihood([iterate.scores])
    half_log_determinant = sum(math.log(row[-1]) for row in L)
    return log_likelihood + half_log_determinant
