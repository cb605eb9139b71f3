"""The tutorial's method: a few steps of gradient ascent from weights of 1, with no intercept."""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import ne

from purelr import core
from purelr.digits.dataset import PIXEL_COUNT
from purelr.linalg.bit_matrix import BitMatrix

# The tutorial's settings.
DEFAULT_LEARNING_RATE = 0.07
DEFAULT_STEP_COUNT = 10

# Receives the statistics of each step. It repeats the alias in `training.callbacks`, because
# importing that module would load the solver.
TraceCallback = Callable[[dict[str, float]], object]


def train_by_gradient_ascent(
    images: list[bytes],
    y: list[int],
    learning_rate: float,
    step_count: int,
    trace: TraceCallback | None = None,
) -> list[float]:
    """Return the weight of each pixel after `step_count` steps of size `learning_rate`.

    `y` has the class, 0 or 1, of each of `images`. `trace` is called for the initial weights and
    after each step.
    """
    X = BitMatrix(images)
    theta = [1.0] * PIXEL_COUNT
    if trace is None:
        return core.gradient_ascent(theta, X, y, learning_rate, step_count)
    trace(_compute_step_statistics(0, theta, X, y))
    for step in range(1, step_count + 1):
        theta = core.gradient_step(theta, X, y, learning_rate)
        trace(_compute_step_statistics(step, theta, X, y))
    return theta


def _compute_step_statistics(
    step: int, theta: list[float], X: BitMatrix, y: list[int]
) -> dict[str, float]:
    """Return the trace entry for `step`, at which the weights are `theta`."""
    return {
        "step": step,
        "cost": core.cost(theta, X, y),
        "log_likelihood": core.log_likelihood(theta, X, y),
        "gradient_norm": math.hypot(*core.gradient(theta, X, y)),
        "training_errors": sum(map(ne, core.classify(theta, X), y)),
    }


def apply_tutorial_rule(z: float) -> bool:
    """Return the tutorial's faulty prediction for `z`: True only if σ(z) rounds to exactly 1."""
    return int(core.sigmoid(z)) > 0.5
