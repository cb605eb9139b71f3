"""The line search, which chooses the step length t: the multiple of a Newton step to take.

It compares the cost's directional derivatives, or *slopes*, instead of its values. Slopes retain
digits that a difference of two costs would lose to cancellation.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import sub

from purelr.linalg.matrix import add_scaled, dot
from purelr.solver.problem import Iterate
from purelr.vectors import Vector

SlopeFunction = Callable[[float], float]  # the slope at a step length t

SMALL_STEP_NORM = 1e-3  # A step this small is taken in full.
MAX_STEP_NORM = 16  # The first trial goes no further, since the local curvature says little there.
# A slope below this fraction of Σ|residual| is the product of two rounding errors.
RELATIVE_SLOPE_NOISE = 1e-28
# If no curvature changes by more than e to this power, the quadratic model is accurate enough.
MAX_FULL_STEP_LOG_CHANGE = 0.5
# If none changes by more than e to this power, the strong Wolfe condition implies a lower cost.
MAX_WOLFE_LOG_CHANGE = 3
WOLFE_SLOPE_REDUCTION = 10  # The strong Wolfe condition: the slope has shrunk by this factor.


def search_step_length(start: Iterate, end: Iterate, direction: Vector, step_norm: float) -> float:
    """Return a step length t at which the cost is lower than at `start`.

    The full step `direction` leads from `start` to `end`, and has the norm `step_norm`.
    """
    if step_norm <= SMALL_STEP_NORM:
        return 1.0
    problem = start.problem
    score_changes = list(map(sub, end.scores, start.scores))
    # Along the full step, no row's curvature changes by more than a factor of e^max_log_change.
    max_log_change = max(map(abs, score_changes)) * min(2, problem.block_count)
    if max_log_change <= MAX_FULL_STEP_LOG_CHANGE:
        return 1.0

    initial_slope = -dot(start.negative_gradient, direction)
    if problem.objective.l1:  # The L1 penalty is convex, so its chord is an upper bound.
        magnitude_changes = map(sub, map(abs, end.phi), map(abs, start.phi))
        initial_slope += dot(problem.l1_penalties, magnitude_changes)
    l2_curvature = dot(problem.compute_l2_gradient(direction), direction)

    def compute_slope(t: float) -> float:
        if t == 1:
            residuals = end.residuals
        else:
            residuals = problem.compute_residuals(add_scaled(start.scores, t, score_changes))
        loss_slope_change = dot(map(sub, start.residuals, residuals), score_changes)
        return initial_slope + t * l2_curvature + loss_slope_change

    t = min(1.0, MAX_STEP_NORM / step_norm)
    slope = compute_slope(t)
    satisfies_wolfe = abs(slope) <= -initial_slope / WOLFE_SLOPE_REDUCTION
    if satisfies_wolfe and max_log_change <= MAX_WOLFE_LOG_CHANGE:
        return t

    noise = RELATIVE_SLOPE_NOISE * sum(map(abs, start.residuals))
    if slope < 0:
        # The cost is still decreasing: in the tails of the loss, Newton steps are too short.
        max_t = 1.0 if problem.objective.l1 else max(1.0, MAX_STEP_NORM / step_norm)
        while 2 * t <= max_t and compute_slope(2 * t) < -noise:
            t *= 2
        return t

    # Backtrack. The slope is increasing, so the cost changes by at most
    # t·(slope(t/2) + slope(t))/2.
    rejected_t = t
    while t * step_norm > SMALL_STEP_NORM:
        midpoint_slope = compute_slope(t / 2)
        if not midpoint_slope + slope > noise:
            break
        rejected_t = t
        t /= 2
        slope = midpoint_slope
    if slope < 0:
        return _bisect_step_length(compute_slope, t, rejected_t, max_log_change)
    return t


def _bisect_step_length(
    compute_slope: SlopeFunction, lower: float, upper: float, max_log_change: float
) -> float:
    """Return a step length in [`lower`, `upper`] that is just short of the minimum.

    A correctly classified outlier has no curvature until its score nears 0, where the cost rises
    abruptly. The step must reach that point, or each later step would only halve the distance to
    it. Bisection ends when no curvature varies by more than a factor of e within the interval.
    """
    while (upper - lower) * max_log_change > 1:
        midpoint = (lower + upper) / 2
        if not lower < midpoint < upper:
            break
        if compute_slope(midpoint) < 0:
            lower = midpoint
        else:
            upper = midpoint
    return lower
