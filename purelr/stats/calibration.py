"""Logistic recalibration: regressions of a binary label on a model's log-odds z.

    calibration slope       b in P(y = 1) = σ(a + b·z), which is 1 for a calibrated model
    calibration intercept   a in P(y = 1) = σ(a + z), which is 0 for a calibrated model

The general solver takes longer for these two fits than the rest of an evaluation does. So they use
undamped Newton steps, and leave to the solver only the scores on which those do not converge.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress, repeat
from operator import add, mul, not_

from purelr import core
from purelr.errors import InputError, NotConverged
from purelr.solver import Objective, Optimum, minimize_objective
from purelr.stats.distributions import Z_95
from purelr.utils.named_tuple import NamedTuple

MAX_NEWTON_STEPS = 15  # An AUC of 0.999 takes about 12 from the null model.
# Convergence is quadratic, so a step that changes no log-odds by more than this leaves an error
# of about 1e-12.
STEP_TOLERANCE = 1e-6
# Starting from the fit of a subsample halves the number of passes over a large table. The stride
# is prime, so that it is unlikely to match a period in the rows.
SUBSAMPLE_STRIDE = 17
MIN_SUBSAMPLE_ROWS = 200
# The intercept's Wald interval assumes a slope of 1. If the model is overconfident, the residuals
# vary more than it predicts. At this ratio of the variances, the 95% interval covers 89%.
MAX_DISPERSION = 1.5
# Σp(1 − p) is the expected sum of squared residuals. Below 1, a sample usually has no large
# residual that could reveal overconfidence. Its inverse square root is the standard error.
MAX_INTERCEPT_STANDARD_ERROR = 1.0


class Estimate(NamedTuple):
    """A maximum-likelihood estimate, and its standard error if the weights count observations."""

    value: float
    standard_error: float

    def compute_wald_interval(self) -> tuple[float, float]:
        """Return the 95% Wald interval."""
        radius = Z_95 * self.standard_error
        return self.value - radius, self.value + radius


def fit_calibration_slope(
    z: Sequence[float], y: Sequence[int], weights: Sequence[float]
) -> Estimate | None:
    """Return the slope of the labels `y` on the log-odds `z`, or None if it has no finite value.

    It has one only if the scores of the two classes overlap.
    """
    positive_scores = list(compress(z, y))
    negative_scores = list(compress(z, map(not_, y)))
    if not (positive_scores and negative_scores):
        return None
    if min(positive_scores) >= max(negative_scores) or min(negative_scores) >= max(positive_scores):
        return None
    try:
        # Centering the scores keeps the 2 × 2 Hessian well conditioned.
        center = math.fsum(z) / len(z)
        _, slope = _iterate_slope([score - center for score in z], y, weights)
        return slope
    except (ArithmeticError, NotConverged):
        return _solve_last_parameter(Objective(columns=[z], y=y, weights=weights))


def fit_calibration_intercept(
    z: Sequence[float], y: Sequence[int], weights: Sequence[float]
) -> Estimate | None:
    """Return the intercept of the labels `y` with the offsets `z`, or None if `y` has one class."""
    if all(y) or not any(y):
        return None
    try:
        return _iterate_intercept(z, y, weights)
    except (ArithmeticError, NotConverged):
        return _solve_last_parameter(Objective(columns=[], y=y, weights=weights, offsets=z))


def is_intercept_interval_reliable(
    z: Sequence[float], y: Sequence[int], weights: Sequence[float], intercept: Estimate
) -> bool:
    """Return whether the residuals at p = σ(`intercept` + z) support its Wald interval.

    Σp(1 − p) must be at least 1, and Σ(y − p)² at most MAX_DISPERSION times that.
    """
    if intercept.standard_error > MAX_INTERCEPT_STANDARD_ERROR:
        return False
    residuals = list(map(core.residual, map(add, z, repeat(intercept.value)), y))
    squared_error = math.fsum(map(mul, weights, map(mul, residuals, residuals)))
    # The standard error is 1 / √Σp(1 − p).
    return math.sqrt(squared_error) * intercept.standard_error <= math.sqrt(MAX_DISPERSION)


def compute_observed_expected_ratio(
    z: Sequence[float], y: Sequence[int], weights: Sequence[float]
) -> float | None:
    """Return Σy / Σσ(`z`), both weighted by `weights`, or None if Σσ(z) underflows."""
    observed = math.fsum(compress(weights, y))
    expected = math.fsum(map(mul, weights, map(core.sigmoid, z)))
    ratio = observed / expected if expected else math.inf
    return ratio if math.isfinite(ratio) else None


def _iterate_slope(
    z: Sequence[float], y: Sequence[int], weights: Sequence[float]
) -> tuple[float, Estimate]:
    """Return the intercept and the slope of `y` on `z` by Newton's method, or raise."""
    intercept, slope = _choose_initial_line(z, y, weights)
    max_magnitude = max(map(abs, z))
    for _ in range(MAX_NEWTON_STEPS):
        # g is the gradient of the log-likelihood, and h is its negated Hessian.
        g0 = g1 = h00 = h01 = h11 = 0.0
        for score, label, weight in zip(z, y, weights):
            probability = 1.0 / (1.0 + math.exp(-intercept - slope * score))
            residual = weight * (label - probability)
            curvature = weight * probability * (1.0 - probability)
            moment = curvature * score
            g0 += residual
            g1 += residual * score
            h00 += curvature
            h01 += moment
            h11 += moment * score
        mean_score = h01 / h00
        information = h11 - mean_score * h01
        if not 0 < information < math.inf:
            break
        slope_step = (g1 - mean_score * g0) / information
        intercept_step = g0 / h00 - mean_score * slope_step
        slope += slope_step
        intercept += intercept_step
        if abs(intercept_step) + abs(slope_step) * max_magnitude <= STEP_TOLERANCE:
            return intercept, Estimate(slope, 1 / math.sqrt(information))
    raise NotConverged("the undamped Newton steps did not converge.")


def _iterate_intercept(z: Sequence[float], y: Sequence[int], weights: Sequence[float]) -> Estimate:
    """Return the intercept of `y` with the offsets `z` by Newton's method from 0, or raise."""
    intercept = 0.0
    for _ in range(MAX_NEWTON_STEPS):
        gradient = information = 0.0
        for score, label, weight in zip(z, y, weights):
            probability = 1.0 / (1.0 + math.exp(-intercept - score))
            gradient += weight * (label - probability)
            information += weight * probability * (1.0 - probability)
        step = gradient / information
        # The curvature changes by at most a factor of e when the intercept changes by 1.
        intercept += max(-1.0, min(step, 1.0))
        if abs(step) <= STEP_TOLERANCE:
            return Estimate(intercept, 1 / math.sqrt(information))
    raise NotConverged("the undamped Newton steps did not converge.")


def _choose_initial_line(
    z: Sequence[float], y: Sequence[int], weights: Sequence[float]
) -> tuple[float, float]:
    """Return the intercept and slope of a subsample of many rows, or else of the null model."""
    if len(z) >= MIN_SUBSAMPLE_ROWS * SUBSAMPLE_STRIDE:
        rows = slice(None, None, SUBSAMPLE_STRIDE)
        with suppress(ArithmeticError, NotConverged):
            intercept, slope = _iterate_slope(z[rows], y[rows], weights[rows])
            return intercept, slope.value
    positive_weight = math.fsum(compress(weights, y))
    negative_weight = math.fsum(compress(weights, map(not_, y)))
    odds = positive_weight / negative_weight
    return math.log(odds) if odds else 0.0, 0.0


def _solve_last_parameter(objective: Objective) -> Estimate | None:
    """Return the last parameter of the optimum of `objective`, or None if it is out of reach."""
    try:
        optimum = minimize_objective(objective)
        if not isinstance(optimum, Optimum):
            return None
        standard_errors, _ = optimum.compute_uncertainty()
    except (InputError, NotConverged):
        return None
    return Estimate(optimum.theta[0][-1], standard_errors[-1])
