"""Render paragraphs and tables as text for a terminal, or as HTML for notebooks and reports."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Union

# A section is one of:
# - a string, which is a paragraph;
# - a dict of formatted values by name, which is a two-column table with no header;
# - a sequence of table rows, of which the first is the header.
Section = Union[str, dict[str, str], Sequence[Sequence[str]]]

# The limit excludes the first column. The coefficient table has this many, and they fit on a page.
MAX_HTML_COLUMNS = 6
HTML_ENTITIES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#x27;"}
)


def format_row_count(row_count: int) -> str:
    """Return `row_count`, followed by "row" or "rows"."""
    return "1 row" if row_count == 1 else f"{row_count:,} rows"


def format_text_table(rows: Sequence[Sequence[str]]) -> str:
    """Return `rows` as text, with the first column left-aligned and the others right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = []
    for row in rows:
        first_cell = row[0].ljust(widths[0])
        other_cells = map(str.rjust, row[1:], widths[1:])
        lines.append("  ".join([first_cell, *other_cells]).rstrip())
    return "\n".join(lines)


def render_text(sections: Sequence[Section]) -> str:
    """Return `sections` as plain text, separated by blank lines."""
    return "\n\n".join(map(_render_text_section, sections))


def render_html(sections: Sequence[Section]) -> str:
    """Return `sections` as HTML paragraphs and tables, with all of their text escaped."""
    content = "\n".join(map(_render_html_section, sections))
    # These classes prevent MathJax from typesetting the text between two $ signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def escape_html(text: str) -> str:
    """Return `text` escaped for use in an HTML element or attribute.

    This replaces `html.escape`, since a minimal Python has no `html` module.
    """
    return text.translate(HTML_ENTITIES)


def _render_text_section(section: Section) -> str:
    """Return `section` as a plain-text paragraph or table."""
    if isinstance(section, str):
        return section
    if isinstance(section, dict):
        return format_text_table(list(section.items()))
    return format_text_table(section)


def _render_html_section(section: Section) -> str:
    """Return `section` as an HTML paragraph, or as one or more HTML tables."""
    if isinstance(section, str):
        return _render_element("p", section)
    if isinstance(section, dict):
        return f"<table>{_render_table_body(list(section.items()))}</table>"
    # A wide table is split into several tables, each of which repeats the first column.
    tables = []
    for start in range(1, len(section[0]), MAX_HTML_COLUMNS):
        header, *rows = ([row[0], *row[start : start + MAX_HTML_COLUMNS]] for row in section)
        header_row = _render_table_row(header, scope="col", cell_tag="th")
        tables.append(f"<table><thead>{header_row}</thead>{_render_table_body(rows)}</table>")
    return "".join(tables)


def _render_table_body(rows: Sequence[Sequence[str]]) -> str:
    """Return `rows` as a <tbody> element."""
    content = "".join(_render_table_row(row, scope="row", cell_tag="td") for row in rows)
    return f"<tbody>{content}</tbody>"


def _render_table_row(cells: Sequence[str], scope: str, cell_tag: str) -> str:
    """Return a <tr>: the first of `cells` as a <th> with `scope`, the rest as `cell_tag`."""
    first_cell = _render_element("th", cells[0], f' scope="{scope}" style="text-align: left"')
    other_cells = "".join(_render_element(cell_tag, cell) for cell in cells[1:])
    return f"<tr>{first_cell}{other_cells}</tr>"


def _render_element(tag: str, text: str, attributes: str = "") -> str:
    """Return the element `tag` with `attributes`, containing the escaped `text`."""
    content = escape_html(text).replace("\n", "<br>")
    return f"<{tag}{attributes}>{content}</{tag}>"
