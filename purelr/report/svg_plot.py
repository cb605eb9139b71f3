"""A responsive SVG plot.

Positions are percentages of the frame, so a plot stretches to any width while its text keeps its
size.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from purelr.report.axis import Axis, Ticks, get_max_label_length
from purelr.report.html_page import render_element, render_text_element

BLUE = "#0b6fb8"
ORANGE = "#d95f02"
GREEN = "#1b9e77"
GRAY = "#888"
GRID_COLOR = "#e8e8e8"
TEXT_COLOR = "#222"

# The number of characters of tick labels that fit along an axis, on a phone.
AXIS_WIDTH_CHARS = 32
AXIS_WIDTH_WITH_ROW_NAMES_CHARS = 20
PANEL_AXIS_WIDTH_CHARS = 14  # For two plots side by side.
VERTICAL_AXIS_CHARS = 200  # Effectively unlimited: the length of stacked labels does not matter.

# To keep the file small, a line keeps only one point in each cell of a grid of this resolution.
LINE_GRID_RESOLUTION = 300
TEXT_CENTERING_PIXELS = 4  # This shift of the baseline centers text vertically.
X_LABEL_OFFSET_PIXELS = 16
Y_LABEL_OFFSET_PIXELS = -5

Point = tuple[float, float]


class Plot:
    """A plot on `x_axis` and `y_axis`.

    Add marks from back to front, and then call `render_with_ticks` or `render_with_row_names`.
    Points are in the units of the axes, and each `style` is extra SVG attributes.
    """

    def __init__(self, x_axis: Axis, y_axis: Axis) -> None:
        self.x_axis = x_axis
        self.y_axis = y_axis
        self._marks: list[str] = []

    def add_line(self, points: Iterable[Point], color: str = BLUE, **style: object) -> None:
        """Add a polyline of `color` through `points`."""
        point_by_cell = {}
        for x, y in points:
            grid_column = round(LINE_GRID_RESOLUTION * self.x_axis.normalize_value(x))
            grid_row = round(LINE_GRID_RESOLUTION * self.y_axis.normalize_value(y))
            point_by_cell[grid_column, grid_row] = (x, y)
        self._add_shape("polyline", point_by_cell.values(), stroke=color, stroke_width=1.5, **style)

    def add_polygon(
        self, vertices: Iterable[Point], color: str, opacity: float, edge_color: str = "none"
    ) -> None:
        """Add the polygon `vertices`, filled with `color` at `opacity`."""
        self._add_shape(
            "polygon", vertices, fill=color, fill_opacity=f"{opacity:.2f}", stroke=edge_color
        )

    def add_marker(
        self, point: Point, color: str = BLUE, radius_pixels: float = 3.5, **style: object
    ) -> None:
        """Add a circle of `color` at `point`."""
        x, y = self._convert_to_percent(point)
        circle = render_element(
            "circle", cx=f"{x}%", cy=f"{y}%", r=f"{radius_pixels:.2g}", fill=color, **style
        )
        self._marks.append(circle)

    def add_text(self, point: Point, text: str, color: str) -> None:
        """Add `text` of `color`, centered on `point`."""
        x, y = self._convert_to_percent(point)
        element = render_text_element(
            "text",
            text,
            x=f"{x}%",
            y=f"{y}%",
            dy=TEXT_CENTERING_PIXELS,
            text_anchor="middle",
            fill=color,
        )
        self._marks.append(element)

    def _add_shape(self, tag: str, points: Iterable[Point], **style: object) -> None:
        """Add the polyline or polygon `tag` through `points`.

        These elements do not accept percentages, so each is nested in a stretched 100×100 <svg>.
        """
        coordinates = " ".join(f"{x},{y}" for x, y in map(self._convert_to_percent, points))
        shape = render_element(tag, points=coordinates, **style)
        canvas = render_element("svg", shape, viewBox="0 0 100 100", preserveAspectRatio="none")
        self._marks.append(canvas)

    def _convert_to_percent(self, point: Point) -> Point:
        """Return the position of `point` in percent, from the left and from the top."""
        x, y = point
        from_left = 100 * self.x_axis.normalize_value(x)
        from_top = 100 - 100 * self.y_axis.normalize_value(y)
        return round(from_left, 1), round(from_top, 1)

    def render_with_ticks(
        self, x_title: str, x_ticks: Ticks, y_title: str, y_ticks: Ticks, aspect_ratio: float = 1.3
    ) -> str:
        """Return the markup, with a title and ticks on each axis. An empty title is omitted."""
        return self._render_frame(
            x_title,
            x_ticks,
            leading_html=render_text_element("p", f"↑ {y_title}") if y_title else "",
            y_ticks_html=self._render_y_ticks(y_ticks),
            left_margin_chars=get_max_label_length(y_ticks) + 1,
            frame_style=f"aspect-ratio: {aspect_ratio}",
        )

    def render_with_row_names(self, x_title: str, x_ticks: Ticks, row_names: Sequence[str]) -> str:
        """Return the markup, with `row_names` on the left. The y axis is from `make_row_axis`."""
        names_html = "".join(render_text_element("span", name) for name in row_names)
        return self._render_frame(
            x_title, x_ticks, leading_html=render_element("div", names_html, class_="rows")
        )

    def _render_frame(
        self,
        x_title: str,
        x_ticks: Ticks,
        leading_html: str,
        y_ticks_html: str = "",
        left_margin_chars: int = 0,
        frame_style: str = "",
    ) -> str:
        """Return `leading_html`, followed by the marks and ticks in a frame, and `x_title`."""
        content_html = y_ticks_html + self._render_x_ticks(x_ticks) + "".join(self._marks)
        svg = render_element("svg", content_html, role="img", aria_label=x_title or None)
        # A label that is centered on either end of the x axis extends beyond the frame.
        overhang_chars = get_max_label_length(x_ticks) / 2
        margins = f"{max(left_margin_chars, overhang_chars)}ch {overhang_chars}ch"
        frame_html = render_element(
            "div", svg, class_="frame", style=f"margin-inline: {margins}; {frame_style}"
        )
        title_html = render_text_element("p", x_title, class_="x") if x_title else ""
        return render_element("div", leading_html + frame_html + title_html, class_="plot")

    def _render_x_ticks(self, ticks: Ticks) -> str:
        """Return a vertical grid line and a label for each of `ticks`."""
        markup = ""
        for value, label in ticks.items():
            from_left, _ = self._convert_to_percent((value, self.y_axis.center))
            x = f"{from_left}%"
            markup += render_element("line", x1=x, x2=x, y2="100%", stroke=GRID_COLOR)
            markup += render_text_element(
                "text", label, x=x, y="100%", dy=X_LABEL_OFFSET_PIXELS, text_anchor="middle"
            )
        return markup

    def _render_y_ticks(self, ticks: Ticks) -> str:
        """Return a horizontal grid line and a label for each of `ticks`."""
        markup = ""
        for value, label in ticks.items():
            _, from_top = self._convert_to_percent((self.x_axis.center, value))
            y = f"{from_top}%"
            markup += render_element("line", x2="100%", y1=y, y2=y, stroke=GRID_COLOR)
            markup += render_text_element(
                "text",
                label,
                x=Y_LABEL_OFFSET_PIXELS,
                y=y,
                dy=TEXT_CENTERING_PIXELS,
                text_anchor="end",
            )
        return markup


def make_row_axis(row_count: int) -> Axis:
    """Return a y axis for `row_count` rows, on which row i (0 is the top row) is at y = −i."""
    return Axis([0.5, 0.5 - row_count], margin=0)
