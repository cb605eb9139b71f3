"""Normalize column names, labels and levels, so that they can be compared and sorted."""

from __future__ import annotations

import math
import unicodedata

# The integer part of a float has at most 309 digits, and much longer text is slow to parse.
MAX_NUMBER_LENGTH = 400
BOOLEAN_VALUES = {"false": 0, "true": 1}  # The keys are case-folded.


def normalize_text(text: str) -> str:
    """Return `text` in Unicode form NFC, stripped, with each run of whitespace as one space."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def casefold_text(text: str) -> str:
    """Return `text` normalized and case-folded, for case-insensitive comparison.

    >>> casefold_text("  Annual   Income ")
    'annual income'
    """
    return normalize_text(text).casefold()


def format_cell(cell: object) -> str:
    """Return `cell` as normalized text. Booleans become TRUE and FALSE, as in a CSV file."""
    if isinstance(cell, bool):
        return str(cell).upper()
    return normalize_text(str(cell))


def canonicalize_label(label: object) -> float | str:
    """Return the value of `label` if it is a finite number, and otherwise its case-folded text.

    >>> [canonicalize_label(label) for label in ("+1", "1.0", " Yes", True)]
    [1, 1, 'yes', 'true']
    """
    text = casefold_text(str(label))
    # Accept the Unicode minus sign, and reject underscores: `float` would parse 1_0 as 10.
    literal = text.replace("−", "-").replace("_", "?")
    try:
        value = float(literal)
    except ValueError:
        return text
    if not math.isfinite(value):
        return text
    if literal.lstrip("+-").isdecimal() and len(literal) < MAX_NUMBER_LENGTH:
        return int(literal)  # Distinct long integers could round to the same float.
    return int(value) if value.is_integer() else value


def make_sort_key(label: float | str) -> tuple[float, str]:
    """Return the sort key of `label`: numbers by value, and then strings case-insensitively."""
    if isinstance(label, str):
        return math.inf, label.casefold() + "\0" + label  # The original text breaks ties.
    return label, ""
