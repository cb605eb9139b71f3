"""The report of `purelr digits`: heat maps of the weights, and the misclassified images."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from purelr.digits.dataset import IMAGE_SIZE
from purelr.report.html_page import (
    ReportHeader,
    render_element,
    render_figure,
    render_panels,
    truncate_name,
    write_report,
)
from purelr.report.metric_plots import render_confusion_matrix
from purelr.report.svg_plot import BLUE, ORANGE, TEXT_COLOR
from purelr.report.training_plots import render_cost_curve

MAX_DISPLAYED_IMAGES = 60  # A few screens of misclassified images.
MAX_IMAGES_IN_NARROW_FIGURE = 3
OPACITY_LEVEL_COUNT = 15  # About as many shades of one color as the eye can distinguish.
HEAT_MAP_WIDTH_PIXELS = 75  # Five fit in half the width of the page.
IMAGE_WIDTH_PIXELS = 105  # A caption fits in two lines.
TRANSPARENT = ""


def write_digits_report(
    path: str,
    header: ReportHeader,
    classes: Sequence[object],
    theta: list[list[float]],
    confusion_matrix: list[list[float]],
    misclassified_images: list[tuple[str, bytes]],
    steps: Sequence[dict[str, float]],
) -> None:
    """Write the report to `path`.

    `confusion_matrix` has a row for each of `classes`. Each of `misclassified_images` is a caption
    and its pixels. `steps` are the trace entries, if there are any.
    """
    figures = []
    if len(classes) > 2:
        figures.append(render_confusion_matrix(classes, confusion_matrix))
    figures.append(_render_weight_maps(classes, theta))
    figures.append(_render_misclassified_images(misclassified_images))
    if steps:
        figures.append(render_cost_curve(steps))

    table = [["class", "test images", "misclassified"]]
    for class_index, counts in enumerate(confusion_matrix):
        image_count = sum(counts)
        error_count = image_count - counts[class_index]
        table.append([str(classes[class_index]), f"{image_count:,}", f"{error_count:,}"])
    write_report(path, header, figures, tables=[table])


def _render_weight_maps(classes: Sequence[object], theta: list[list[float]]) -> str:
    """Return a figure with a heat map of the pixel weights in each list of `theta`."""
    weights_by_class = [block[1:] for block in theta]
    # All the maps use one color scale.
    max_magnitude = max(abs(weight) for weights in weights_by_class for weight in weights) or 1.0
    heat_maps = []
    for weights in weights_by_class:
        pixel_colors = [_choose_weight_color(weight / max_magnitude) for weight in weights]
        heat_maps.append(_render_bitmap(pixel_colors))

    if len(classes) == 2:
        negative_name, positive_name = map(truncate_name, classes)
        caption = f"Orange pixels favor {positive_name}, and blue pixels favor {negative_name}."
        content_html = render_element("div", heat_maps[0], style="max-width: 300px")
    else:
        caption = "Orange pixels raise the score of the class, and blue pixels lower it."
        content_html = render_panels(zip(classes, heat_maps), HEAT_MAP_WIDTH_PIXELS)
    return render_figure("Weights", caption, content_html)


def _render_misclassified_images(images: list[tuple[str, bytes]]) -> str:
    """Return a figure of the first `images`, each a caption and its pixels."""
    panels = []
    for image_caption, pixels in images[:MAX_DISPLAYED_IMAGES]:
        pixel_colors = [TEXT_COLOR if pixel else TRANSPARENT for pixel in pixels]
        panels.append((image_caption, _render_bitmap(pixel_colors)))
    caption = f"Showing {len(panels)} of {len(images):,}." if images else "There are none."
    return render_figure(
        "Misclassified images",
        caption,
        render_panels(panels, IMAGE_WIDTH_PIXELS),
        is_wide=len(panels) > MAX_IMAGES_IN_NARROW_FIGURE,
    )


def _choose_weight_color(relative_weight: float) -> str:
    """Return the #rrggbbaa color of `relative_weight`, from −1 to 1, or TRANSPARENT near 0."""
    opacity_level = round(OPACITY_LEVEL_COUNT * abs(relative_weight))
    if opacity_level == 0:
        return TRANSPARENT
    alpha = opacity_level * 255 // OPACITY_LEVEL_COUNT
    color = ORANGE if relative_weight > 0 else BLUE
    return f"{color}{alpha:02x}"


def _render_bitmap(pixel_colors: Sequence[str]) -> str:
    """Return an SVG image of the row-major `pixel_colors`.

    Each color is one path, in which each pixel is a horizontal stroke of length 1.
    """
    strokes_by_color = defaultdict(list)
    for pixel_index, color in enumerate(pixel_colors):
        if color != TRANSPARENT:
            row, column = divmod(pixel_index, IMAGE_SIZE)
            strokes_by_color[color].append(f"M{column} {row}h1")
    paths_html = "".join(
        render_element("path", d="".join(strokes), stroke=color)
        for color, strokes in strokes_by_color.items()
    )
    view_box = f"0 -0.5 {IMAGE_SIZE} {IMAGE_SIZE}"  # A stroke extends 0.5 above and below its row.
    return render_element(
        "svg", paths_html, viewBox=view_box, class_="bitmap", shape_rendering="crispEdges"
    )
