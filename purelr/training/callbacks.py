"""Reporting the solver's iterations, as progress messages and as the records of `trace`."""

from __future__ import annotations

__lazy_modules__ = ["purelr.stats.metrics"]

import math
from collections.abc import Callable
from itertools import compress
from operator import ne

from purelr.solver import IterationCallback, Objective
from purelr.stats.metrics import predict_class_indices
from purelr.vectors import Vector

ProgressCallback = Callable[[str], None]  # receives a description of the current stage
TraceCallback = Callable[[dict[str, float]], object]  # receives each iteration's statistics


def ignore_progress(status: str) -> None:
    """Discard `status`. This is the `ProgressCallback` of a caller that displays no progress."""


def make_observer(
    objective: Objective,
    observation_counts: Vector,
    progress: ProgressCallback,
    trace: TraceCallback | None,
    log_likelihood_constant: float = 0.0,
) -> IterationCallback:
    """Return a solver callback that reports each iteration on `objective`.

    It calls `progress`, and `trace` unless that is None. Row i counts as `observation_counts[i]`
    training errors if it is misclassified. `log_likelihood_constant` is added to the traced
    log-likelihood: it is the binomial constant of a label that counts successes.
    """

    def report_iteration(step: int, get_theta: Callable[[], list[list[float]]]) -> None:
        progress(f"fitting, iteration {step}")
        if not trace:
            return
        theta = get_theta()
        z = objective.compute_scores(theta)
        flat_gradient = [value for block in objective.gradient(theta, z) for value in block]
        is_misclassified = map(ne, predict_class_indices(z), objective.y)
        trace(
            {
                "step": step,
                "cost": objective.cost(theta, z),
                "log_likelihood": log_likelihood_constant + objective.log_likelihood(z),
                "gradient_norm": math.hypot(*flat_gradient),
                "training_errors": round(sum(compress(observation_counts, is_misclassified))),
            }
        )

    return report_iteration
