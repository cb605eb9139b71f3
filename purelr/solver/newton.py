"""`minimize_objective`, the main loop of Newton's method, and three ways to compute its step.

    φ             the unknowns: θ for centered and scaled columns
    g, H          the gradient and Hessian of the cost in φ
    iterate       a point φ, with its scores z and −g
    step norm     the maximum over the rows of |Δz| / max(1, |z|)
    step length   the multiple of a step that the line search selects

Steps are measured on the scores, because those do not depend on the units of the columns.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from operator import sub

from purelr.errors import NotConverged
from purelr.linalg.linear_solvers import (
    MAX_CG_ITERATIONS,
    MIN_RELATIVE_RESIDUAL,
    apply_bfgs_update,
    iterate_conjugate_gradients,
)
from purelr.linalg.matrix import LinearOperator, add_scaled
from purelr.solver.hessian import CachedHessian, Hessian, NewtonState, factorize_hessian
from purelr.solver.line_search import SMALL_STEP_NORM, search_step_length
from purelr.solver.objective import Objective
from purelr.solver.problem import Iterate, Problem, compute_score_distance, make_initial_iterate
from purelr.solver.results import Collinearity, Optimum, Separation
from purelr.solver.row_space import RowSpace, can_reduce_to_row_space
from purelr.solver.separation import minimize_unpenalized
from purelr.utils.named_tuple import NamedTuple
from purelr.vectors import Vector

# Its arguments are the iteration number, and a function that computes that iteration's θ on demand.
IterationCallback = Callable[[int, Callable[[], list[list[float]]]], None]

# The choice of linear solver.
MAX_CHOLESKY_UNKNOWNS = 150  # With more, and a penalty, conjugate gradients are faster.
MAX_FACTORIZED_UNKNOWNS = 2500  # A Cholesky factorization of this order takes most of a minute.
MAX_FORCING_TERM = 0.1  # The relative residual that an inexact step may leave, far from optimal.

# Termination.
MAX_NEWTON_STEPS = 1000  # Ten are typical, but in the tails of the loss z may gain only 1 per step.
MAX_STALLS = 12  # Small steps that fail to contract are following rounding error.
STEP_TOLERANCE = 1e-8  # The error after a Newton step is about the square of the step's norm.

# Reuse of a cached Hessian.
MIN_CONTRACTION = 3  # It is reused while each step is this many times smaller than the last.
MAX_ACCURATE_DISTANCE = 0.02  # Within this distance in z, its steps have about this relative error.

# The initial state.
MIN_SAMPLE_ROWS_PER_UNKNOWN = 25  # A subsample's scores are then within ½ of the full fit's.
MIN_SAMPLE_STRIDE = 5  # A denser subsample is too large to save time.
MAX_SAMPLE_STATES = 12  # A subsample may be separated, in which case it never converges.
MAX_OUTLIER_SCORE_RATIO = 10  # A score this far beyond the subsample's range indicates an outlier.
# The row space costs O(rows³) operations, so it pays only with rows² / this many dense columns.
ROW_SPACE_COST_DIVISOR = 40


class NewtonStep(NamedTuple):
    """A full step in φ, before the line search has scaled it."""

    start: Iterate  # the current iterate, possibly in a better conditioned basis
    direction: list[float]
    relative_error: float  # estimated, with respect to the exact Newton step
    hessian: CachedHessian | None
    is_active_set_final: bool = True  # whether it is known which coefficients L1 leaves at 0


def minimize_objective(
    objective: Objective,
    initial_theta: Sequence[Vector] | None = None,
    callback: IterationCallback | None = None,
) -> Optimum | Separation | Collinearity:
    """Return the optimum of `objective`, or the reason why it has no unique optimum.

    Every class must occur in `objective.y`. `initial_theta` is a point near the optimum, if one is
    known. `callback` is called for the initial point and after each step.

    Raises NotConverged if float64 arithmetic cannot reach the optimum.
    """

    def iterate_states(fitted_objective: Objective) -> Iterator[NewtonState]:
        """Yield the states for `fitted_objective`: `objective`, perhaps less redundant terms."""
        theta = initial_theta if fitted_objective is objective else None
        iterate = make_initial_iterate(fitted_objective, theta)
        initial_state = NewtonState(iterate) if theta else compute_initial_state(iterate)
        for iteration, state in enumerate(iterate_newton(initial_state)):
            if callback:
                callback(iteration, lambda: state.iterate.theta)  # noqa: B023
            yield state

    objective.check_not_empty()
    if not objective.is_penalized:
        return minimize_unpenalized(objective, iterate_states)

    final_state = get_final_state(iterate_states(objective))
    optimum = Optimum(final_state.iterate, final_state.hessian)
    if objective.l1 and not objective.l2:  # Only a pure L1 penalty can have several optima.
        from purelr.solver.lasso import find_alternative_optima

        return find_alternative_optima(optimum) or optimum
    return optimum


def iterate_newton(state: NewtonState) -> Iterator[NewtonState]:
    """Yield the initial `state`, and then the state after each step, until convergence.

    Raises NotConverged if a step overflows, the steps stall, or there are too many of them.
    """
    compute_step = select_step_method(state.iterate.problem)
    yield state
    for _ in range(MAX_NEWTON_STEPS):
        step = compute_step(state)
        state = _take_step(state, step)
        yield state
        if _has_converged(state, step):
            return
        if state.stall_count > MAX_STALLS:
            raise NotConverged(
                "Newton's method did not converge: its steps are dominated by rounding error."
            )
    raise NotConverged(f"Newton's method did not converge in {MAX_NEWTON_STEPS:,} iterations.")


def get_final_state(states: Iterator[NewtonState]) -> NewtonState:
    """Exhaust `states`, and return the last one."""
    return deque(states, maxlen=1).pop()


def _take_step(state: NewtonState, step: NewtonStep) -> NewtonState:
    """Return the state that follows `state`, after a line search along `step`."""
    start = step.start
    end = start.problem.make_iterate(add_scaled(start.phi, 1, step.direction))
    step_norm = compute_score_distance(end.scores, start.scores)
    if not math.isfinite(step_norm + sum(step.direction)):
        raise NotConverged("Newton's method did not converge: a step overflowed.")
    step_length = search_step_length(start, end, step.direction, step_norm)
    if step_length != 1:
        end = start.problem.make_iterate(add_scaled(start.phi, step_length, step.direction))

    is_slow = step_length != 1 or step_norm * MIN_CONTRACTION >= state.step_norm
    stall_count = state.stall_count
    if step_norm > SMALL_STEP_NORM or not step.is_active_set_final:
        stall_count = 0  # A large step, or a change in the active set, is progress even if slow.
    elif is_slow:
        stall_count += 1

    hessian = step.hessian
    if hessian:
        distance = hessian.distance_since_update + step_length * step_norm
        hessian = hessian._replace(distance_since_update=distance)
    return NewtonState(
        iterate=end,
        hessian=hessian,
        previous_iterate=start,
        step_norm=step_norm,
        is_slow=is_slow,
        stall_count=stall_count,
    )


def _has_converged(state: NewtonState, step: NewtonStep) -> bool:
    """Return whether `state`, which `step` has just produced, is within the tolerance."""
    if state.hessian and state.hessian.is_singular:
        return False
    problem = state.iterate.problem
    # A step leaves its own error, plus the square of its norm.
    remaining_error = state.step_norm * min(1.0, step.relative_error + state.step_norm)
    is_within_tolerance = remaining_error <= problem.tolerance
    if problem.is_approximate:
        return is_within_tolerance
    # Only an accurate step can end a full-precision fit, since an overestimate of H would make any
    # step look small.
    is_accurate = step.relative_error <= MAX_ACCURATE_DISTANCE
    return is_within_tolerance and is_accurate and state.step_norm <= STEP_TOLERANCE


def select_step_method(problem: Problem) -> Callable[[NewtonState], NewtonStep]:
    """Return the function that computes steps for the penalty and size of `problem`."""
    if problem.objective.l1:
        return compute_proximal_newton_step
    if problem.objective.l2 and problem.unknown_count > MAX_CHOLESKY_UNKNOWNS:
        return compute_conjugate_gradient_step
    return compute_cholesky_step


def compute_cholesky_step(state: NewtonState) -> NewtonStep:
    """Return the step −H⁻¹·g from `state`, by a Cholesky factorization of H.

    A new H costs as much as several steps, so a cached one is reused while convergence is fast,
    with a BFGS update after each step. That saves a fifth of a fit's time, and a refit rarely has
    to compute H at all.
    """
    iterate = state.iterate
    previous = state.previous_iterate
    hessian = _get_reusable_hessian(state)
    if not (hessian and hessian.inverse):
        # If the steps stall, orthogonal columns minimize the effect of rounding error.
        iterate, L, grams = factorize_hessian(iterate, orthogonalize_all=_is_stalling(state))
        hessian = CachedHessian.from_cholesky(iterate.problem, L, grams)
    elif previous and hessian.distance_since_update > MAX_ACCURATE_DISTANCE:
        # A more recent Hessian than this is more accurate without the update.
        last_step = list(map(sub, iterate.phi, previous.phi))
        gradient_change = list(map(sub, previous.negative_gradient, iterate.negative_gradient))
        inverse = apply_bfgs_update(hessian.inverse, last_step, gradient_change)
        hessian = hessian._replace(inverse=inverse)
    assert hessian.inverse
    direction = hessian.inverse(iterate.negative_gradient)
    return NewtonStep(iterate, direction, relative_error=hessian.relative_error, hessian=hessian)


def compute_conjugate_gradient_step(state: NewtonState) -> NewtonStep:
    """Return the step −H⁻¹·g from `state` by conjugate gradients: the truncated Newton method.

    This needs only Hessian-vector products. The first preconditioner is the diagonal of H. If the
    iteration count then exceeds a quarter of the order of H, which is about the cost of a
    factorization, H is factorized, and that factor preconditions the later steps.
    """
    iterate = state.iterate
    problem = iterate.problem
    hessian = Hessian(problem, iterate.scores)
    can_factorize = problem.unknown_count <= MAX_FACTORIZED_UNKNOWNS
    is_wide = can_reduce_to_row_space(problem)
    order = len(iterate.scores) if is_wide else problem.unknown_count
    max_iterations = 10 + order // 4 if order <= MAX_FACTORIZED_UNKNOWNS else MAX_CG_ITERATIONS

    if not (_is_stalling(state) and can_factorize):
        step = _run_conjugate_gradients(state, hessian, state.hessian, max_iterations)
        if step:
            return step
        if is_wide and order <= MAX_FACTORIZED_UNKNOWNS:
            preconditioner = _make_row_space_preconditioner(RowSpace(problem), iterate)
            step = _run_conjugate_gradients(state, hessian, preconditioner, max_iterations)
            if step:
                return step
    if not can_factorize:
        raise NotConverged(
            "Newton's method did not converge: conjugate gradients could not solve for a step in "
            f"{problem.unknown_count:,} unknowns. Increase l2."
        )
    return compute_cholesky_step(state._replace(hessian=None))


def _run_conjugate_gradients(
    state: NewtonState, hessian: Hessian, cached_hessian: CachedHessian | None, max_iterations: int
) -> NewtonStep | None:
    """Return the step from `state` for `hessian`, or None if it needs over `max_iterations`.

    The preconditioner is the inverse in `cached_hessian` if there is one, and otherwise diagonal.
    """
    iterate = state.iterate
    preconditioner: LinearOperator
    if cached_hessian and cached_hessian.inverse:
        preconditioner = cached_hessian.inverse
    else:
        preconditioner = hessian.make_diagonal_preconditioner()
    forcing_term = MAX_FORCING_TERM * min(1.0, math.sqrt(state.step_norm))
    is_near_optimum = state.step_norm <= SMALL_STEP_NORM
    allows_inexact_step = state.step_norm > STEP_TOLERANCE  # The final step must be accurate.

    solutions = iterate_conjugate_gradients(
        hessian.multiply_vector, iterate.negative_gradient, preconditioner
    )
    for direction, residual, relative_residual in islice(solutions, max_iterations):
        if relative_residual <= MIN_RELATIVE_RESIDUAL or (
            is_near_optimum and iterate.is_residual_negligible(residual, STEP_TOLERANCE)
        ):
            return NewtonStep(iterate, direction, relative_error=0.0, hessian=cached_hessian)
        if allows_inexact_step and relative_residual <= forcing_term:
            return NewtonStep(
                iterate, direction, relative_error=MAX_FORCING_TERM, hessian=cached_hessian
            )
    return None


def compute_proximal_newton_step(state: NewtonState) -> NewtonStep:
    """Return the step from `state` to the minimum of the quadratic model plus the L1 penalty."""
    from purelr.solver.lasso import compute_lasso_direction

    iterate = state.iterate
    hessian = _get_reusable_hessian(state)
    if not hessian and iterate.problem.unknown_count <= MAX_CHOLESKY_UNKNOWNS:
        hessian = CachedHessian(Hessian(iterate.problem, iterate.scores).compute_grams())
    gram = hessian.grams[0, 1] if hessian else None
    forcing_term = max(MIN_RELATIVE_RESIDUAL, MAX_FORCING_TERM * min(1.0, state.step_norm))
    direction, is_active_set_final = compute_lasso_direction(iterate, gram, forcing_term)

    if not is_active_set_final:
        relative_error = 1.0
    elif hessian:
        relative_error = hessian.relative_error
    else:
        relative_error = 0.0
    return NewtonStep(
        start=iterate,
        direction=direction,
        relative_error=relative_error,
        hessian=hessian,
        is_active_set_final=is_active_set_final,
    )


def _is_stalling(state: NewtonState) -> bool:
    """Return whether `state` has used more than half of the stalls that are allowed."""
    return state.stall_count > MAX_STALLS / 2


def _get_reusable_hessian(state: NewtonState) -> CachedHessian | None:
    """Return the cached Hessian of `state`, or None if a new one must be computed."""
    hessian = state.hessian
    if not hessian or hessian.is_singular or state.is_slow:
        return None
    # The last steps of a full-precision fit must be accurate.
    is_near_optimum = state.step_norm <= MAX_ACCURATE_DISTANCE
    needs_accuracy = is_near_optimum and not state.iterate.problem.is_approximate
    if needs_accuracy and hessian.distance_since_update > MAX_ACCURATE_DISTANCE:
        return None
    return hessian


def compute_initial_state(iterate: Iterate) -> NewtonState:
    """Return a warm start from a smaller problem if possible, or else the state at `iterate`."""
    problem = iterate.problem
    U = problem.basis.U
    min_dense_columns = len(iterate.scores) ** 2 / ROW_SPACE_COST_DIVISOR
    # The subsample grows as the square root of the row count. The stride is odd, so that it
    # includes both classes if the labels alternate.
    min_sample_rows = MIN_SAMPLE_ROWS_PER_UNKNOWN * problem.unknown_count
    stride = 2 * math.isqrt(U.row_count // min_sample_rows) + 1

    with suppress(NotConverged):
        if can_reduce_to_row_space(problem) and U.dense_column_count >= min_dense_columns:
            return _fit_row_space(problem)
        if stride >= MIN_SAMPLE_STRIDE and not problem.objective.l1:
            # With 10,000 rows, 20 terms and 4 classes, this saves a third of the time.
            return _fit_subsample(iterate, stride) or NewtonState(iterate)
    return NewtonState(iterate)


def _fit_row_space(problem: Problem) -> NewtonState:
    """Return the state of `problem` at the optimum of its reduction to the row space."""
    row_space = RowSpace(problem)
    reduced_state = get_final_state(iterate_newton(NewtonState(row_space.make_zero_iterate())))
    iterate = row_space.expand_iterate(reduced_state.iterate)
    return NewtonState(iterate, _make_row_space_preconditioner(row_space, iterate))


def _make_row_space_preconditioner(row_space: RowSpace, iterate: Iterate) -> CachedHessian:
    """Return the approximate inverse Hessian at `iterate` that `row_space` provides."""
    inverse = row_space.make_inverse_hessian(iterate.scores)
    return CachedHessian(grams={}, inverse=inverse).mark_stale()


def _fit_subsample(iterate: Iterate, stride: int) -> NewtonState | None:
    """Fit every `stride`-th row from `iterate`. Return the full problem's state, or None."""
    sample_problem = iterate.problem.sample_rows(stride)
    states = iterate_newton(NewtonState(sample_problem.make_iterate(iterate.phi)))
    sample_state = get_final_state(islice(states, MAX_SAMPLE_STATES))
    if sample_state.iterate.problem is not sample_problem:
        return None  # The basis has changed, so φ does not apply to the full problem.

    # The other rows may include outliers, on which the subsample's optimum has a very large loss.
    full_iterate = iterate.problem.make_iterate(sample_state.iterate.phi)
    max_sample_score = max(1.0, sample_state.iterate.max_abs_score)
    if full_iterate.max_abs_score > MAX_OUTLIER_SCORE_RATIO * max_sample_score:
        return None
    hessian = sample_state.hessian.mark_stale() if sample_state.hessian else None
    return NewtonState(full_iterate, hessian)
