"""Plots of the training process: the cross-validation curve, and the cost at each iteration."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from purelr.model.fitted_model import FittedModel
from purelr.model.summary import get_tuned_penalty_name
from purelr.report.axis import Axis
from purelr.report.html_page import render_figure
from purelr.report.svg_plot import AXIS_WIDTH_CHARS, BLUE, GRAY, ORANGE, VERTICAL_AXIS_CHARS, Plot

MIN_PLOTTED_COST = 1e-300  # A cost can underflow to 0, which has no logarithm.
MAX_STEP_MARKERS = 40  # More markers would overlap.


class CrossValidationPoint(NamedTuple):
    """The cross-validated log loss at one penalty strength."""

    log_penalty: float
    loss: float
    std_error: float


def render_cross_validation_curve(model: FittedModel) -> str:
    """Return a figure of the log loss at each penalty in `model.cv`, or "" if none is finite."""
    assert model.cv is not None
    penalty_name = get_tuned_penalty_name(model.cv)
    selected_penalty = model.l1 if penalty_name == "l1" else model.l2
    points = sorted(
        CrossValidationPoint(math.log(row[penalty_name]), row["log_loss"], row["std_error"])
        for row in model.cv
    )
    # The loss of a fit with extreme coefficients can overflow.
    points = [point for point in points if math.isfinite(point.loss + point.std_error)]
    if not points:
        return ""

    lows = [point.loss - point.std_error for point in points]
    highs = [point.loss + point.std_error for point in points]
    plot = Plot(Axis([point.log_penalty for point in points]), Axis(lows + highs))
    plot.add_line((point.log_penalty, point.loss) for point in points)
    for point, low, high in zip(points, lows, highs):
        plot.add_line([(point.log_penalty, low), (point.log_penalty, high)], GRAY)
        is_selected = point.log_penalty == math.log(selected_penalty)
        plot.add_marker((point.log_penalty, point.loss), ORANGE if is_selected else BLUE)

    plot_html = plot.render_with_ticks(
        x_title=f"{penalty_name} (log scale)",
        x_ticks=plot.x_axis.choose_ticks(AXIS_WIDTH_CHARS, is_log=True),
        y_title="log loss",
        y_ticks=plot.y_axis.choose_ticks(VERTICAL_AXIS_CHARS),
    )
    caption = (
        "Cross-validated log loss ± one standard error. "
        f"The selected {penalty_name} = {selected_penalty:.3g} is orange."
    )
    return render_figure("Penalty selection", caption, plot_html)


def render_cost_curve(steps: Sequence[dict[str, float]]) -> str:
    """Return a figure of the cost in each of the trace entries `steps`."""
    iterations = [step["step"] for step in steps]
    log_costs = [math.log(max(step["cost"], MIN_PLOTTED_COST)) for step in steps]
    points = list(zip(iterations, log_costs))
    plot = Plot(Axis(iterations), Axis(log_costs))
    plot.add_line(points)
    if len(points) <= MAX_STEP_MARKERS:
        for point in points:
            plot.add_marker(point)
    plot_html = plot.render_with_ticks(
        x_title="iteration",
        x_ticks=plot.x_axis.choose_ticks(AXIS_WIDTH_CHARS, min_step=1),
        y_title="cost (log scale)",
        y_ticks=plot.y_axis.choose_ticks(VERTICAL_AXIS_CHARS, is_log=True),
    )
    caption = "The mean training loss, plus any penalty."
    return render_figure("Cost by iteration", caption, plot_html)
