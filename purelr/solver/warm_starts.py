"""Refits that start from the coefficients and the Hessian of a nearby fit.

A refit retains all the rows and columns, so no data is copied. It excludes a term by fixing its
coefficient at 0, and a row by giving it a weight of 0. Its optimum must be known to exist.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from operator import sub

from purelr.errors import NotConverged
from purelr.linalg.linear_solvers import cholesky, expand_symmetric
from purelr.linalg.matrix import dot
from purelr.solver.hessian import CachedHessian, Hessian, NewtonState, add_penalty, assemble_hessian
from purelr.solver.line_search import MAX_STEP_NORM
from purelr.solver.newton import MAX_CHOLESKY_UNKNOWNS, get_final_state, iterate_newton
from purelr.solver.objective import Objective
from purelr.solver.problem import (
    Iterate,
    Problem,
    compute_score_distance,
    make_initial_iterate,
    normalize_weights,
)
from purelr.vectors import Vector

LIKELIHOOD_TOLERANCE = 1e-6  # in z; the error in the log-likelihood is only its square
PATH_TOLERANCE = 0.01  # in z; accurate enough to compare the penalties of a regularization path
MAX_WARM_STEPS = 50  # A warm start typically needs three steps, and a cold start ten.


class WarmStart:
    """A fit from which refits can start. `theta` and `z` have the shapes of `objective.py`."""

    def __init__(self, problem: Problem, state: NewtonState) -> None:
        """Store the final `state` of a fit of `problem`, which is in the standard basis."""
        iterate = state.iterate
        self.theta = iterate.theta
        self.z = iterate.z
        self._problem = problem
        if iterate.problem.basis is problem.basis and iterate.problem.tree is problem.tree:
            self._iterate = iterate
            self._hessian = state.hessian
        else:  # A Hessian in another basis cannot be reused.
            self._iterate = problem.make_iterate_from_theta(iterate.theta)
            self._hessian = None

    def refit_with_fixed_terms(self, terms: Sequence[int], value: float = 0.0) -> WarmStart:
        """Return the unpenalized optimum with the coefficients of `terms` fixed at `value`."""
        objective = self._problem.objective
        problem = self._problem.replace_fields(
            fixed_indices={j + objective.intercept_count for j in terms},
            tolerance=LIKELIHOOD_TOLERANCE,
        )
        predicted, hessian = self._predict_optimum(problem, value)
        if hessian.distance_since_update <= MAX_STEP_NORM:
            state = NewtonState(predicted, hessian)
        else:  # At such a distance, the null model may be nearer to the optimum.
            null_phi = problem.make_iterate_from_theta(objective.compute_null_theta()).phi
            null_iterate = problem.make_iterate(_set_fixed_unknowns(problem, null_phi, value))
            candidates = (null_iterate, predicted)
            best = max(candidates, key=lambda iterate: objective.log_likelihood(iterate.z))
            state = NewtonState(best)
        return WarmStart(self._problem, get_final_state(iterate_newton(state)))

    def _predict_optimum(self, problem: Problem, value: float) -> tuple[Iterate, CachedHessian]:
        """Minimize the quadratic model, with the fixed coefficients of `problem` set to `value`.

        Returns the minimizer, and the Hessian of the model.
        """
        start = self._iterate
        cached_hessian = self._hessian
        if cached_hessian is None:
            cached_hessian = CachedHessian(Hessian(problem, start.scores).compute_grams())
        hessian = _refactorize_hessian(problem, cached_hessian)
        assert hessian.inverse

        # Moving the fixed unknowns creates a gradient, which a Newton step in the others cancels.
        phi = _set_fixed_unknowns(problem, start.phi, value)
        phi_change = list(map(sub, phi, start.phi))
        H = expand_symmetric(assemble_hessian(hessian.grams, problem.tree))
        gradient = [dot(row, phi_change) for row in H]
        predicted = problem.make_iterate(list(map(sub, phi, hessian.inverse(gradient))))

        step_norm = compute_score_distance(predicted.scores, start.scores)
        distance = hessian.distance_since_update + step_norm
        return predicted, hessian._replace(distance_since_update=distance)

    def refit_objective(self, objective: Objective, theta: Sequence[Vector]) -> WarmStart:
        """Return an approximate optimum of `objective`, starting from `theta`.

        `objective` has the same columns as this fit, but may have other weights and penalties.
        """
        normalized_objective, _ = normalize_weights(objective)
        problem = self._problem.replace_fields(
            objective=normalized_objective, tolerance=PATH_TOLERANCE
        )
        hessian = self._hessian.mark_stale() if self._hessian else None
        # A larger Hessian is only a preconditioner, so its penalty need not be up to date.
        if hessian and not objective.l1 and problem.unknown_count <= MAX_CHOLESKY_UNKNOWNS:
            hessian = _refactorize_hessian(problem, hessian)

        with suppress(NotConverged):
            states = iterate_newton(NewtonState(problem.make_iterate_from_theta(theta), hessian))
            final_state = get_final_state(islice(states, MAX_WARM_STEPS))
            has_converged = next(states, None) is None
            if has_converged:
                return WarmStart(problem, final_state)

        # Start again from the null model. If `theta` was fitted without some outlier, it can be a
        # far worse starting point.
        problem = make_initial_iterate(objective).problem.replace_fields(tolerance=PATH_TOLERANCE)
        null_iterate = problem.make_iterate_from_theta(objective.compute_null_theta())
        return WarmStart(problem, get_final_state(iterate_newton(NewtonState(null_iterate))))


def make_warm_start(objective: Objective, theta: Sequence[Vector] | None = None) -> WarmStart:
    """Return the starting point for refits of `objective`: `theta`, or else the null model."""
    iterate = make_initial_iterate(objective, theta)
    hessian = None
    if not objective.is_penalized:
        hessian = CachedHessian(Hessian(iterate.problem, iterate.scores).compute_grams())
    return WarmStart(iterate.problem, NewtonState(iterate, hessian))


def _set_fixed_unknowns(problem: Problem, phi: Vector, value: float) -> list[float]:
    """Return `phi`, changed so that each fixed coefficient of `problem` equals `value`."""
    scales = list(problem.basis.scales) * problem.block_count
    return [
        value / scale if j in problem.fixed_indices else entry
        for entry, (j, scale) in zip(phi, scales)
    ]


def _refactorize_hessian(problem: Problem, hessian: CachedHessian) -> CachedHessian:
    """Return `hessian` factorized with the penalty and the fixed unknowns of `problem`."""
    L = cholesky(assemble_hessian(add_penalty(problem, hessian.grams), problem.tree))
    refactorized = CachedHessian.from_cholesky(problem, L, hessian.grams)
    return refactorized._replace(distance_since_update=hessian.distance_since_update)
