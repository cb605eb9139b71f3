"""The decision regions of a model with two terms, with a scatter plot of the rows."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from operator import sub

from purelr import core
from purelr.linalg.columns import to_dense
from purelr.model.fitted_model import FittedModel
from purelr.report.axis import Axis, get_max_label_length
from purelr.report.html_page import render_figure, render_legend, truncate_name
from purelr.report.svg_plot import (
    AXIS_WIDTH_CHARS,
    BLUE,
    GRAY,
    ORANGE,
    VERTICAL_AXIS_CHARS,
    Plot,
    Point,
)
from purelr.stats.evaluation import Evaluation

CLASS_COLORS = [BLUE, ORANGE, "#197", "#76b", "#e28", "#6a2", "#ea0", "#852", "#222", "#1bc"]
GOLDEN_ANGLE_DEGREES = 137.5  # This step keeps the hues of any further classes distinct.
REGION_OPACITY = 0.13

MAX_MARKER_COUNT = 1500  # More markers would only overlap.
MARKER_OPACITY = 0.65
MIN_RADIUS_PIXELS = 1.0
MAX_RADIUS_PIXELS = 14.0
# A row of mean weight has the radius RADIUS_SCALE_PIXELS / √(row count), so that few markers are
# large, but at least MIN_TYPICAL_RADIUS_PIXELS.
RADIUS_SCALE_PIXELS = 40
MIN_TYPICAL_RADIUS_PIXELS = 3.0


def render_decision_boundary(model: FittedModel, evaluation: Evaluation) -> str:
    """Return the figure for the rows of `evaluation`.

    Return "" unless the predictions of `model` depend on exactly two terms and no offset.
    """
    if len(model.names) != 2 or model.encoder.has_offset:
        return ""
    class_indices = evaluation.data.y
    row_count = len(class_indices)
    x_values, y_values = (to_dense(column, row_count) for column in evaluation.data.columns)
    weights = evaluation.data.weights or [1.0] * row_count
    colors = _choose_class_colors(len(model.classes))

    plot = Plot(Axis(x_values), Axis(y_values))
    _add_decision_regions(plot, model, evaluation.threshold, colors)
    plotted_rows = random.Random(0).sample(range(row_count), min(row_count, MAX_MARKER_COUNT))
    plotted_rows.sort(key=lambda i: -weights[i])  # Small markers are drawn last, on top.
    mean_weight = math.fsum(weights) / row_count
    for i in plotted_rows:
        plot.add_marker(
            (x_values[i], y_values[i]),
            color=colors[class_indices[i]],
            radius_pixels=_compute_marker_radius(weights[i] / mean_weight, row_count),
            opacity=MARKER_OPACITY,
        )

    caption = "The shading is the predicted class, and the color of a point is its actual class."
    if len(set(weights)) > 1:
        caption += " Larger points have larger weights."
    if len(plotted_rows) < row_count:
        caption += f" The points are a random sample of {len(plotted_rows):,} of {row_count:,}."

    y_ticks = plot.y_axis.choose_ticks(VERTICAL_AXIS_CHARS)
    x_ticks = plot.x_axis.choose_ticks(AXIS_WIDTH_CHARS - get_max_label_length(y_ticks))
    x_title, y_title = map(truncate_name, model.names)
    plot_html = plot.render_with_ticks(x_title, x_ticks, y_title, y_ticks)
    class_names = ("failure", "success") if model.encoder.has_count_label else model.classes
    legend_html = render_legend(dict(zip(class_names, colors)))
    return render_figure("Decision boundary", caption, plot_html + legend_html)


def _choose_class_colors(class_count: int) -> list[str]:
    """Return at least `class_count` colors."""
    hues = [k * GOLDEN_ANGLE_DEGREES % 360 for k in range(class_count)]
    return CLASS_COLORS + [f"hsl({hue},60%,45%)" for hue in hues]


def _compute_marker_radius(relative_weight: float, row_count: int) -> float:
    """Return the radius in pixels of a marker whose area is proportional to `relative_weight`."""
    typical_radius = max(MIN_TYPICAL_RADIUS_PIXELS, RADIUS_SCALE_PIXELS / math.sqrt(row_count))
    radius = typical_radius * math.sqrt(relative_weight)
    return max(MIN_RADIUS_PIXELS, min(radius, MAX_RADIUS_PIXELS))


def _add_decision_regions(
    plot: Plot, model: FittedModel, threshold: float, colors: Sequence[str]
) -> None:
    """Shade, for each class of `model`, the region of `plot` where its score is the largest."""
    theta_by_class: list[Sequence[float]] = list(model.theta)
    if not model.is_multiclass:
        # The negative class is predicted where z is below logit(threshold), so that is its score.
        theta_by_class.insert(0, [core.logit(threshold), 0.0, 0.0])
    for class_theta, color in zip(theta_by_class, colors):
        region = _get_frame_corners(plot)
        for other_theta in theta_by_class:
            score_difference = list(map(sub, class_theta, other_theta))
            region = clip_polygon(region, half_plane=score_difference)
        plot.add_polygon(region, color, REGION_OPACITY, edge_color=GRAY)


def _get_frame_corners(plot: Plot) -> list[Point]:
    """Return the corners of `plot`, counterclockwise from the bottom left."""
    return [
        (plot.x_axis.low, plot.y_axis.low),
        (plot.x_axis.high, plot.y_axis.low),
        (plot.x_axis.high, plot.y_axis.high),
        (plot.x_axis.low, plot.y_axis.high),
    ]


def clip_polygon(vertices: list[Point], half_plane: Sequence[float]) -> list[Point]:
    """Return the part of a convex polygon where c + a·x + b·y ≥ 0, for `half_plane` = (c, a, b).

    This is the Sutherland–Hodgman algorithm: keep the `vertices` inside the half-plane, and add
    each point where an edge crosses its boundary.

    >>> clip_polygon([(0, 0), (2, 0), (0, 2)], (-1, 1, 0))
    [(1.0, 0.0), (2, 0), (1.0, 1.0)]
    """
    # Scaling to at most 1/8 leaves the half-plane unchanged, and the sums below cannot overflow.
    max_magnitude = max(map(abs, half_plane)) or 1.0
    c, a, b = (value / max_magnitude / 8 for value in half_plane)
    clipped_vertices = []
    next_vertices = vertices[1:] + vertices[:1]
    for (x, y), (next_x, next_y) in zip(vertices, next_vertices):
        start_value = c + a * x + b * y
        end_value = c + a * next_x + b * next_y
        is_start_inside = start_value >= 0
        is_end_inside = end_value >= 0
        if is_start_inside:
            clipped_vertices.append((x, y))
        if is_start_inside != is_end_inside:
            t = start_value / (start_value - end_value)
            clipped_vertices.append(((1 - t) * x + t * next_x, (1 - t) * y + t * next_y))
    return clipped_vertices
