"""Fit the L2-penalized optimum to the images, with an intercept, for two or more classes."""

from __future__ import annotations

from purelr.digits.dataset import PIXEL_COUNT
from purelr.errors import InputError
from purelr.linalg.columns import compress_column
from purelr.options.definitions import Options
from purelr.solver import Objective, Optimum, minimize_objective
from purelr.training.callbacks import ProgressCallback, TraceCallback, make_observer
from purelr.training.preparation import convert_C_to_l2


def resolve_l2(l2: float | None, C: float | None, image_count: int) -> float:
    """Return the positive L2 strength that `l2` or `C` specifies for `image_count` images."""
    options = Options("fit", l2=l2, C=C)
    options.check_conflicts()
    if not options.has_penalty:
        raise InputError(
            f"a model of {PIXEL_COUNT:,} pixel weights requires a penalty: l2 above 0, or a "
            "finite C."
        )
    if options.C:
        return convert_C_to_l2(options.C, image_count)
    return float(options.l2)


def fit_penalized_model(
    images: list[bytes],
    y: list[int],
    l2: float,
    progress: ProgressCallback,
    trace: TraceCallback | None,
) -> list[list[float]]:
    """Return the θ that minimizes the cost of `images` and their classes `y`, with penalty `l2`.

    θ has one list, or K lists for K > 2 classes. Each is an intercept followed by the weight of
    each pixel. `progress` and `trace` are called at each iteration.
    """
    image_count = len(y)
    all_pixels = b"".join(images)
    columns = [
        compress_column(all_pixels[pixel_index::PIXEL_COUNT], image_count)
        for pixel_index in range(PIXEL_COUNT)
    ]
    class_count = len(set(y))
    objective = Objective(columns, y, class_count).apply_penalties(l2)
    observation_counts = [1.0] * image_count
    observer = make_observer(objective, observation_counts, progress, trace)
    optimum = minimize_objective(objective, None, observer)
    assert isinstance(optimum, Optimum)  # The L2 penalty guarantees that an optimum exists.
    return [list(block) for block in optimum.theta]
