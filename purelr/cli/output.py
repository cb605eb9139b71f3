"""Print results to standard output, and messages to standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TextIO

# A terminal would interpret the control characters in a user's file as commands, so all of them
# except the newline are printed as escapes, such as \x1b.
CONTROL_CODES = (*range(0x00, 0x20), *range(0x7F, 0xA0))
CONTROL_CHARACTER_ESCAPES = {code: f"\\x{code:02x}" for code in CONTROL_CODES if code != ord("\n")}

MAX_STATUS_WIDTH = 60  # A longer progress line might wrap, and then could not be erased.
# This overwrites with spaces, because legacy Windows consoles print ANSI escape codes as text.
ERASE_LINE = "\r" + " " * MAX_STATUS_WIDTH + "\r"
MESSAGE_PREFIX = "purelr: "

# The key in a trace entry, the heading and the format specification of each column.
TRACE_COLUMNS = (
    ("step", "step", "d"),
    ("cost", "cost", ".12g"),
    ("log_likelihood", "log-likelihood", ".12g"),
    ("gradient_norm", "gradient norm", ".4g"),
    ("training_errors", "training errors", "d"),
)


def print_text(text: str = "", file: TextIO | None = None) -> None:
    """Print `text` to `file` (by default standard output), with control characters escaped."""
    print(text.translate(CONTROL_CHARACTER_ESCAPES), file=file)


def print_message(text: str) -> None:
    """Print the error or warning `text` to standard error, replacing any progress line."""
    escaped_text = text.translate(CONTROL_CHARACTER_ESCAPES)
    indent = " " * len(MESSAGE_PREFIX)
    message = MESSAGE_PREFIX + escaped_text.replace("\n", "\n" + indent)
    if sys.stderr.isatty():
        message = ERASE_LINE + message
    print(message, file=sys.stderr)


def print_notes(notes: Iterable[str]) -> None:
    """Print each of `notes`, such as a warning about how a table was read, to standard error."""
    for note in notes:
        print_message(note)


def print_json(result: dict[str, object]) -> None:
    """Print `result` as one JSON object. JSON has no infinity or NaN, so they become null."""
    from purelr.utils.json_compat import dumps, loads  # Lazy, because most runs print no JSON.

    try:
        print(dumps(result, allow_nan=False))
    except ValueError:
        finite_result = loads(dumps(result), parse_constant=lambda name: None)
        print(dumps(finite_result))


def format_trace_table(steps: list[dict[str, float]]) -> str:
    """Return a text table with one row for each trace entry in `steps`."""
    from purelr.utils.formatting import format_text_table  # Lazy, because `digits` rarely needs it.

    rows = [[heading for _, heading, _ in TRACE_COLUMNS]]
    for step in steps:
        rows.append([format(step[key], format_spec) for key, _, format_spec in TRACE_COLUMNS])
    return format_text_table(rows)
