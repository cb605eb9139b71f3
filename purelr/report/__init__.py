"""HTML reports. Each is one self-contained page with inline SVG and no scripts.

Read `write_model_report` below first: it assembles the report of a model from the other modules.

    header                 the title and the key metrics
    forest_plot            the odds ratio of each term
    decision_boundary      the predicted classes of a model with two terms
    metric_plots           the confusion matrix, and the ROC, calibration and threshold curves
    training_plots         the cross-validation curve, and the cost at each iteration
    digits_report          the report of `purelr digits`
    verification_report    the report of `purelr verify`
    html_page              the page layout, the style sheet and HTML escaping
    svg_plot, axis         SVG plots; axis ranges and ticks
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from purelr.errors import Suggestion, format_keywords
from purelr.model.fitted_model import FittedModel
from purelr.model.summary import format_summary
from purelr.report.decision_boundary import render_decision_boundary
from purelr.report.forest_plot import render_forest_plot
from purelr.report.header import build_model_header
from purelr.report.html_page import write_report
from purelr.report.metric_plots import render_metric_plots
from purelr.report.training_plots import render_cost_curve, render_cross_validation_curve
from purelr.stats.evaluation import Evaluation

__all__ = ("save",)


def save(
    path: str | os.PathLike[str],
    model: FittedModel,
    evaluation: Evaluation | None = None,
    steps: Sequence[dict[str, float]] = (),
    title: str | None = None,
) -> None:
    """Write the HTML report of a model, as `--report` does.

    Parameters
    ----------
    path : str or path-like
        The output file. An existing file is replaced atomically.
    model : Model
        The model to describe.
    evaluation : Evaluation, default=None
        The result of `model.evaluate`, for the metrics and their plots. None uses
        `model.holdout`. If that is None too, the report has only the statistics of the fit.
    steps : sequence of dict, default=()
        The dicts that `purelr.fit` passed to `trace`, for a plot of the cost at each iteration.
    title : str, default=None
        The title of the page. None generates one from the label.

    Raises
    ------
    OSError
        If the file cannot be written.
    """
    write_model_report(path, model, evaluation, format_keywords, steps=steps, title=title)


def write_model_report(
    path: str | os.PathLike[str],
    model: FittedModel,
    evaluation: Evaluation | None,
    format_suggestion: Callable[[Suggestion], str],
    steps: Sequence[dict[str, float]] = (),
    title: str | None = None,
) -> None:
    """Write the report that `save` describes. `format_suggestion` formats any `Try:` line."""
    evaluation = evaluation or model.holdout
    figures = [render_forest_plot(model)]
    tables = format_summary(model, format_suggestion)
    if evaluation:
        figures.append(render_decision_boundary(model, evaluation))
        figures += render_metric_plots(model, evaluation)
        if evaluation is not model.holdout:  # The summary already has the holdout's tables.
            tables += evaluation.format_sections()
    if model.cv:
        figures.append(render_cross_validation_curve(model))
    if steps and not model.options.firth:  # Firth's method does not minimize the cost.
        figures.append(render_cost_curve(steps))
    write_report(path, build_model_header(model, evaluation, title), figures, tables)
