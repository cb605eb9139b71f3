"""Plots of predictive performance: the confusion matrix; ROC, calibration and threshold curves."""

from __future__ import annotations

import math
from collections.abc import Sequence

from purelr import core
from purelr.model.fitted_model import FittedModel
from purelr.report.axis import Axis
from purelr.report.html_page import render_figure, render_legend, render_panels, truncate_name
from purelr.report.svg_plot import (
    AXIS_WIDTH_CHARS,
    AXIS_WIDTH_WITH_ROW_NAMES_CHARS,
    BLUE,
    GRAY,
    GREEN,
    LINE_GRID_RESOLUTION,
    ORANGE,
    PANEL_AXIS_WIDTH_CHARS,
    TEXT_COLOR,
    Plot,
    Point,
    make_row_axis,
)
from purelr.stats.evaluation import Evaluation, format_metric
from purelr.stats.sample_weights import get_observation_counts

PANEL_WIDTH_PIXELS = 140  # Two fit side by side on a phone.
AUC_LABEL_POSITION = (0.68, 0.08)  # The lower right, which a ROC curve rarely crosses.
COLOR_BY_THRESHOLD_METRIC = {"precision": BLUE, "recall": ORANGE, "specificity": GREEN}

# The confusion matrix.
MAX_SHORT_NAME_LENGTH = 8  # Class names up to this length leave the full width for the cells.
CELL_PADDING_CHARS = 0.5
MIN_CELL_OPACITY = 0.1  # Even a single misclassified row must be visible.
DARK_CELL_FRACTION = 0.7  # Above this fraction of its row, a cell needs white text.


def render_metric_plots(model: FittedModel, evaluation: Evaluation) -> list[str]:
    """Return the figures for `evaluation`. With K > 2 classes, the curves are one-vs-rest."""
    figures = []
    if model.is_multiclass:
        figures.append(render_confusion_matrix(evaluation.classes, evaluation.confusion_matrix))
    figures.append(_render_roc_curves(evaluation))
    figures.append(_render_calibration_curves(model, evaluation))
    if not model.is_multiclass:
        figures.append(_render_threshold_curves(model, evaluation))
    return figures


def render_confusion_matrix(classes: Sequence[object], counts: Sequence[Sequence[float]]) -> str:
    """Return a heat map of `counts[actual][predicted]`, whose indices refer to `classes`."""
    class_count = len(classes)
    names = [truncate_name(label) for label in classes]
    max_name_length = max(map(len, names))
    if max_name_length <= MAX_SHORT_NAME_LENGTH:
        cell_width_chars = AXIS_WIDTH_CHARS / class_count
    else:
        cell_width_chars = AXIS_WIDTH_WITH_ROW_NAMES_CHARS / class_count

    # The columns are at x = 1, 2, ..., K.
    plot = Plot(Axis([0.5, class_count + 0.5], margin=0), make_row_axis(class_count))
    _add_confusion_cells(plot, counts, cell_width_chars)

    if max_name_length + 1 <= cell_width_chars:
        ticks = {float(number): name for number, name in enumerate(names, start=1)}
    else:  # The names do not fit, so number the columns, and add those numbers to the row names.
        stride = math.ceil(len(f"#{class_count} ") / cell_width_chars)
        ticks = {float(number): f"#{number}" for number in range(1, class_count + 1, stride)}
        names = [f"{name} #{number}" for number, name in enumerate(names, start=1)]
    caption = "Each row is an actual class. A darker cell is a larger fraction of its row."
    plot_html = plot.render_with_row_names("predicted class", ticks, names)
    return render_figure("Confusion matrix", caption, plot_html)


def _add_confusion_cells(
    plot: Plot, counts: Sequence[Sequence[float]], cell_width_chars: float
) -> None:
    """Shade the nonzero `counts` in `plot`, and label them if all fit in `cell_width_chars`."""
    labels = [_format_count(count) for row_counts in counts for count in row_counts if count]
    shows_labels = all(len(label) + CELL_PADDING_CHARS <= cell_width_chars for label in labels)
    for row_index, row_counts in enumerate(counts):
        row_total = sum(row_counts)
        for column_number, count in enumerate(row_counts, start=1):
            if not count:
                continue
            center = (column_number, -row_index)
            fraction = count / row_total
            opacity = MIN_CELL_OPACITY + (1 - MIN_CELL_OPACITY) * fraction
            plot.add_polygon(_make_unit_square(center), BLUE, opacity)
            if shows_labels:
                text_color = "#fff" if fraction > DARK_CELL_FRACTION else "#000"
                plot.add_text(center, _format_count(count), text_color)


def _make_unit_square(center: Point) -> list[Point]:
    """Return the corners of the square of side 1 around `center`."""
    x, y = center
    return [(x - 0.5, y - 0.5), (x + 0.5, y - 0.5), (x + 0.5, y + 0.5), (x - 0.5, y + 0.5)]


def _format_count(count: float) -> str:
    """Return the weighted `count` as an integer, or with two significant digits if it is small."""
    return f"{count:.0f}" if count >= 10 else f"{count:.2g}"


def _render_roc_curves(evaluation: Evaluation) -> str:
    """Return the ROC figure of `evaluation`, or "" if no class has a defined AUC."""
    plot_by_class = {}
    for label, ranking in evaluation.rankings.items():
        auc = evaluation.metrics_by_class[label]["auc"]
        if auc is None:
            continue
        plot = _make_plot_with_diagonal(upper_limit=1.0)
        plot.add_line(ranking.compute_roc_curve())
        plot.add_text(AUC_LABEL_POSITION, f"AUC {auc:.3f}", TEXT_COLOR)
        plot_by_class[label] = plot
    if not plot_by_class:
        return ""
    return _render_class_plots(
        plot_by_class,
        class_count=len(evaluation.classes),
        title="ROC curve",
        caption="The curve covers every threshold. The diagonal is a random classifier.",
        x_title="false positive rate",
        y_title="true positive rate",
    )


def _render_calibration_curves(model: FittedModel, evaluation: Evaluation) -> str:
    """Return the calibration figure of `evaluation`, with an interval for each bin."""
    # `model.weights_are` describes only the model's weight column, and no other weights.
    weights_are_counts = model.weights_are == "counts" and evaluation.weight == model.weight
    weight_type = "counts" if weights_are_counts else None
    observation_counts = get_observation_counts(evaluation.data, weight_type)

    has_clusters = "cluster" in model.encoder.roles

    bins_by_class = {}
    upper_limit = 0.0
    for label, ranking in evaluation.rankings.items():
        curve = ranking.compute_calibration_curve()
        intervals = ranking.compute_calibration_intervals(observation_counts)
        bins_by_class[label] = list(zip(curve, intervals))
        for (mean_probability, _), (_, high) in bins_by_class[label]:
            upper_limit = max(upper_limit, mean_probability, high)

    plot_by_class = {}
    for label, bins in bins_by_class.items():
        plot = _make_plot_with_diagonal(upper_limit)
        for (mean_probability, observed_frequency), (low, high) in bins:
            if not has_clusters:
                plot.add_line([(mean_probability, low), (mean_probability, high)])
            plot.add_marker((mean_probability, observed_frequency), radius_pixels=3)
        plot_by_class[label] = plot

    interval_phrase = "no intervals, because of the clusters" if has_clusters else "95% intervals"
    caption = f"Bins of equal weight, with {interval_phrase}. The diagonal is perfect calibration."
    if "weight" in evaluation.data.roles and not (weights_are_counts or has_clusters):
        caption += " The intervals use each bin's effective sample size."
    if evaluation.calibration_slope is not None and evaluation.calibration_intercept is not None:
        intercept = round(evaluation.calibration_intercept, 2) or 0.0  # This avoids "-0.00".
        caption += (
            f" Slope {evaluation.calibration_slope:.2f} and intercept "
            f"{intercept:.2f}; ideally 1 and 0."
        )
    return _render_class_plots(
        plot_by_class,
        class_count=len(evaluation.classes),
        title="Calibration",
        caption=caption,
        x_title="predicted probability",
        y_title="observed frequency",
    )


def _render_threshold_curves(model: FittedModel, evaluation: Evaluation) -> str:
    """Return the figure of the rates of a binary `evaluation` by threshold, with its own marked."""
    (ranking,) = evaluation.rankings.values()
    (marked_rates,) = evaluation.metrics_by_class.values()
    threshold = evaluation.threshold
    # The rates are constant above the highest probability, which is small for a rare class.
    upper_limit = max(core.sigmoid(max(ranking.log_odds)), threshold) or 1.0
    grid = [upper_limit * (k / LINE_GRID_RESOLUTION) for k in range(LINE_GRID_RESOLUTION + 1)]
    thresholds = sorted({*grid, threshold})
    rates_by_threshold = dict(zip(thresholds, ranking.compute_threshold_rates(thresholds)))

    plot = Plot(Axis([0, upper_limit]), Axis([0, 1]))
    plot.add_line([(threshold, 0), (threshold, 1)], GRAY, stroke_dasharray=4)
    color_by_entry: dict[object, str] = {}
    for name, color in COLOR_BY_THRESHOLD_METRIC.items():
        values = [(x, rates[name]) for x, rates in rates_by_threshold.items()]
        plot.add_line([(x, rate) for x, rate in values if rate is not None], color)
        marked_rate = marked_rates[name]
        if marked_rate is not None:
            plot.add_marker((threshold, marked_rate), color)
        color_by_entry[f"{name} {format_metric(marked_rate)}"] = color

    caption = f"The dashed line and the legend are at the threshold {threshold:.4g}"
    if model.threshold_rule and threshold == model.threshold:
        caption += f", selected by {model.threshold_rule} on out-of-fold probabilities"
    caption += "."
    x_ticks = plot.x_axis.choose_ticks(AXIS_WIDTH_CHARS)
    y_ticks = plot.y_axis.choose_ticks(AXIS_WIDTH_CHARS)
    plot_html = plot.render_with_ticks("threshold", x_ticks, "metric", y_ticks)
    return render_figure("Metrics by threshold", caption, plot_html + render_legend(color_by_entry))


def _make_plot_with_diagonal(upper_limit: float) -> Plot:
    """Return a plot from 0 to `upper_limit` on both axes, with a dashed line at y = x."""
    plot = Plot(Axis([0, upper_limit]), Axis([0, upper_limit]))
    plot.add_line([(0, 0), (upper_limit, upper_limit)], GRAY, stroke_dasharray=4)
    return plot


def _render_class_plots(
    plot_by_class: dict[object, Plot],
    class_count: int,
    title: str,
    caption: str,
    x_title: str,
    y_title: str,
) -> str:
    """Return a figure of the one plot of a binary model, or of a small panel for each class.

    Every axis of every plot in `plot_by_class` must have the same range.
    """
    first_plot = next(iter(plot_by_class.values()))
    if class_count == 2:
        ticks = first_plot.x_axis.choose_ticks(AXIS_WIDTH_CHARS)
        plot_html = first_plot.render_with_ticks(x_title, ticks, y_title, ticks)
        return render_figure(title, caption, plot_html)

    ticks = first_plot.x_axis.choose_ticks(PANEL_AXIS_WIDTH_CHARS)
    panels = []
    for label, plot in plot_by_class.items():
        plot_html = plot.render_with_ticks(
            x_title="", x_ticks=ticks, y_title="", y_ticks=ticks, aspect_ratio=1
        )
        panels.append((label, plot_html))
    caption = f"One-vs-rest for each class: {y_title} (y axis) by {x_title} (x axis). {caption}"
    return render_figure(title, caption, render_panels(panels, PANEL_WIDTH_PIXELS), is_wide=True)
