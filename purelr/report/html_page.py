"""The layout and the style sheet of a report, and functions that build escaped HTML.

A parameter whose name ends in `html`, and each `figures`, is markup. Other strings are plain text,
which is escaped here.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from purelr.utils.atomic_write import open_atomic
from purelr.utils.formatting import Section, escape_html, render_html

MAX_NAME_LENGTH = 60  # This applies to headers and plots. Tables show every name in full.

PAGE_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 920px;
  margin: 2em auto; padding: 0 16px; overflow-wrap: anywhere; print-color-adjust: exact }
h1 { font-size: 1.7em; line-height: 1.2; margin: 0 } h3 { font-size: 1em; margin: 0 }
h2 { font-size: 1.2em; margin-top: 2em; padding-top: 1em; border-top: 1px solid #ddd }
main, .panels { display: grid } header p { margin: .7em 0 }
dl { display: flex; flex-wrap: wrap; gap: 10px; margin: 0 0 2em }
dl div { flex: 1 130px; background: #f2f5f8; border-radius: 6px; padding: 10px 14px }
dd { margin: 0; white-space: pre-line } dt + dd { font-size: 1.6em; font-weight: 600 }
dd + dd, figcaption p { font-size: 13px; color: #555; margin: 0 }
main { grid-template-columns: repeat(auto-fill, minmax(min(100%, 340px), 1fr)); gap: 36px 48px }
figure { margin: 0; break-inside: avoid; min-width: 0 } figcaption { margin-bottom: 10px }
.wide { grid-column: 1 / -1 } .panels { gap: 18px 14px; font-size: 12px }
.panels { grid-template-columns: repeat(auto-fill, minmax(min(100%, var(--width)), 1fr)) }
.panels:has(.plot) { grid-template-columns: repeat(auto-fit, minmax(min(100%, var(--width)), 1fr)) }
.panels figure { display: grid; grid-template-rows: 1fr auto } .panels figcaption { margin: 0 }
.panels figcaption:has(+ .plot) { font-weight: 600 }
.plot { display: grid; grid-template-columns: fit-content(45%) 1fr; font-size: 12px }
.plot > p { grid-column: 1 / -1; margin: 0 0 6px; color: #555 }
.plot > .x { grid-column: 2; text-align: center; margin: 0 }
.rows { display: grid; grid-auto-rows: 1fr; align-items: center; margin: 4px 8px 24px 0;
  text-align: right; line-height: 1.15 } .rows span { padding: 4px 0 }
.frame { grid-column: 2; position: relative; margin: 4px 0 24px }
.frame > svg { position: absolute; width: 100%; height: 100%; overflow: visible }
polyline, polygon { vector-effect: non-scaling-stroke } polyline { fill: none }
.bitmap { display: block; margin-top: 4px; outline: 1px solid #ddd }
pre { white-space: pre-wrap; background: #f2f5f8; border-radius: 6px; padding: 10px 14px }
.legend span { display: inline-block; margin-right: 1em; font-size: 13px }
table { border-collapse: collapse; margin: 1em 0 1.6em; font-size: 14px }
th, td { padding: 4px 10px; text-align: right; border-bottom: 1px solid #e4e4e4 }
td { white-space: nowrap; font-variant-numeric: tabular-nums } tbody th { font-weight: 400 }
thead { background: #f2f5f8; position: sticky; top: 0 } th { max-width: 14em }
td:nth-child(7) { white-space: normal; overflow-wrap: normal }  /* the confidence interval */
@media (max-width: 760px) {
  table { width: 100%; font-size: 12px } th, td { padding: 3px 4px; max-width: none }
  tbody th { min-width: 5em }
  /* A row of six or more cells wraps into lines of three, below its heading. */
  tr:has(> :nth-child(6)) { display: grid; grid-template-columns: 1fr 1fr 1.8fr;
    border-bottom: 1px solid #ccc }
  tr:has(> :nth-child(6)) > * { border: 0; padding: 1px 4px; overflow-wrap: anywhere }
  tr:has(> :nth-child(6)) > :first-child { grid-column: 1 / -1; font-weight: 600 }
}
</style>
"""


class KeyMetric(NamedTuple):
    """A metric that the header displays prominently."""

    name: str
    value: str
    caption: str  # A reference value, or how to interpret the metric.


class ReportHeader(NamedTuple):
    """The plain text at the top of a report."""

    title: str
    description: str  # One sentence about the model or the result.
    data_description: str  # Which rows the metrics are computed on.
    key_metrics: Sequence[KeyMetric]


def write_report(
    path: str | os.PathLike[str],
    header: ReportHeader,
    figures: Iterable[str],
    tables: Sequence[Section],
) -> None:
    """Write a page to `path` in the standard layout: `header`, `figures` and then `tables`."""
    figures_html = render_element("main", "\n".join(figures))
    write_page(path, header, [figures_html, render_section("Details", tables)])


def write_page(
    path: str | os.PathLike[str], header: ReportHeader, sections_html: Iterable[str]
) -> None:
    """Write a page to `path` with `header`, followed by each of `sections_html`."""
    elements = [render_text_element("title", header.title), _render_header(header), *sections_html]
    with open_atomic(path) as file:
        file.write(PAGE_HEAD + "\n".join(elements) + "\n</html>\n")


def _render_header(header: ReportHeader) -> str:
    """Return the <header> element for `header`."""
    metrics_html = "".join(map(_render_key_metric, header.key_metrics))
    children = [
        render_text_element("h1", header.title),
        render_text_element("p", header.description),
        render_text_element("p", header.data_description),
        render_element("dl", metrics_html),
    ]
    return render_element("header", "".join(children))


def _render_key_metric(metric: KeyMetric) -> str:
    """Return `metric` as an entry of a description list."""
    children = [
        render_text_element("dt", metric.name),
        render_text_element("dd", metric.value),
        render_text_element("dd", metric.caption),
    ]
    return render_element("div", "".join(children))


def render_section(title: str, content: Sequence[Section], trailing_html: str = "") -> str:
    """Return a <section> of `title`, the paragraphs and tables `content`, and `trailing_html`."""
    heading_html = render_text_element("h2", title)
    return render_element("section", heading_html + render_html(content) + trailing_html)


def render_figure(title: str, caption: str, content_html: str, is_wide: bool = False) -> str:
    """Return a <figure> of `content_html` below `title` and `caption`.

    With `is_wide`, it spans every column of the page.
    """
    caption_html = render_element(
        "figcaption", render_text_element("h3", title) + render_text_element("p", caption)
    )
    return render_element("figure", caption_html + content_html, class_="wide" if is_wide else None)


def render_panels(panels: Iterable[tuple[object, str]], min_width_pixels: int) -> str:
    """Return a grid of `panels`, each a name and its markup, at least `min_width_pixels` wide."""
    figures = []
    for name, panel_html in panels:
        caption_html = render_text_element("figcaption", truncate_name(name))
        figures.append(render_element("figure", caption_html + panel_html))
    return render_element(
        "div", "".join(figures), class_="panels", style=f"--width: {min_width_pixels}px"
    )


def render_legend(color_by_name: Mapping[object, str]) -> str:
    """Return a legend with a colored marker for each name in `color_by_name`."""
    entries = []
    for name, color in color_by_name.items():
        marker_html = render_text_element("b", "● ", style=f"color: {color}")
        entries.append(render_element("span", marker_html + escape_html(truncate_name(name))))
    return render_element("div", "".join(entries), class_="legend")


def truncate_name(name: object) -> str:
    """Return `name` as text. A long one loses its middle, since names often differ at the end."""
    text = str(name)
    if len(text) <= MAX_NAME_LENGTH:
        return text
    half_length = MAX_NAME_LENGTH // 2
    return f"{text[:half_length]}…{text[-half_length:]}"


def format_percent(fraction: float) -> str:
    """Return `fraction` in percent, to three significant digits so that a tiny rate is not 0%."""
    return f"{100 * fraction:.3g}%"


def render_text_element(tag: str, text: str, /, **attributes: object) -> str:
    """Return the element `tag` with `attributes`, containing `text`, which is escaped."""
    return render_element(tag, escape_html(text), **attributes)


def render_element(tag: str, inner_html: str = "", /, **attributes: object) -> str:
    """Return the element `tag` with `attributes`, containing `inner_html`, which is not escaped.

    In an attribute's name, a trailing underscore is removed and the others become hyphens. An
    attribute whose value is None is omitted.

    >>> render_element("g", render_text_element("text", "a<b"), class_="c", font_size=9, fill=None)
    '<g class="c" font-size="9"><text>a&lt;b</text></g>'
    """
    attributes_html = ""
    for keyword, value in attributes.items():
        if value is not None:
            name = keyword.rstrip("_").replace("_", "-")
            attributes_html += f' {name}="{escape_html(str(value))}"'
    return f"<{tag}{attributes_html}>{inner_html}</{tag}>"
