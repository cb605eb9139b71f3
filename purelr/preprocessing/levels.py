"""Grouping of equivalent cells into levels or classes, and lookup of a cell's level.

Cells that denote the same level, such as "North" and " NORTH", are *aliases*. Letter case is
ignored in natural-language words, but is significant in *codes* such as the genotypes "Aa" and
"AA".
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from purelr.readers.normalization import BOOLEAN_VALUES, casefold_text, format_cell, make_sort_key
from purelr.readers.number_parsing import NumberFormat

# The distinct cells that denote one level. The first is the most frequent, and names the level.
AliasGroup = list[Any]

THREE_LETTERS_PATTERN = r"[^\W\d_]{3}"


def is_case_insensitive(text: str) -> bool:
    """Return whether `text` consists of words in lower, UPPER or Title case, rather than a code.

    It must contain three consecutive letters, or be the word "no".

    >>> [is_case_insensitive(text) for text in ("New York", "NORTH", "no", "Aa", "a/a", "AaBb")]
    [True, True, True, False, False, False]
    """
    capitalized_words = " ".join(word.capitalize() for word in text.split())
    word_casings = (text.lower(), text.upper(), text.title(), text.capitalize(), capitalized_words)
    if text not in word_casings:
        return False
    return casefold_text(text) == "no" or re.search(THREE_LETTERS_PATTERN, text) is not None


def group_levels(value_counts: Mapping[Any, int]) -> list[AliasGroup]:
    """Return one group per level of a feature, where `value_counts` has each cell's frequency.

    The groups are ordered by their most frequent cell, except that codes that differ only in case
    are adjacent.
    """
    cells = _sort_by_frequency(value_counts)
    levels = []
    for group in group_by_key(cells, key=lambda cell: casefold_text(str(cell))):
        levels.extend(_split_case_sensitive_group(group))
    return levels


def group_classes(
    value_counts: Mapping[Any, int], number_format: NumberFormat, multiclass: bool
) -> list[AliasGroup]:
    """Return one group per class of a label, where `value_counts` has each cell's frequency.

    Numbers are parsed with `number_format` and compared by value. Codes are case-sensitive, as
    levels are, unless `multiclass` is False and ignoring case yields exactly two classes.
    """
    groups = group_by_key(_sort_by_frequency(value_counts), key=number_format.canonicalize_cell)
    if not multiclass and len(groups) == 2:
        return groups
    classes = []
    for group in groups:
        if isinstance(number_format.canonicalize_cell(group[0]), str):
            classes.extend(_split_case_sensitive_group(group))
        else:
            classes.append(group)
    return classes


def sort_levels(
    groups: list[AliasGroup], declared_order: Sequence[Any], number_format: NumberFormat
) -> list[Any]:
    """Return the first cell of each of the `groups`, sorted.

    `declared_order` takes precedence. It comes from a categorical dtype, and may be empty. Without
    it, numbers in `number_format` are sorted by value, and text follows them.
    """
    declared_ranks = {cell: rank for rank, cell in enumerate(declared_order)}

    def make_level_key(cell: object) -> tuple[int, tuple[float, str], str]:
        value_key = make_sort_key(number_format.canonicalize_cell(cell))
        return declared_ranks.get(cell, 0), value_key, str(cell).strip()

    return sorted((group[0] for group in groups), key=make_level_key)


def _sort_by_frequency(value_counts: Mapping[Any, int]) -> list[Any]:
    """Return the keys of `value_counts`, most frequent first, with ties in string order."""
    return sorted(value_counts, key=lambda cell: (-value_counts[cell], str(cell)))


def group_by_key(cells: Iterable[Any], key: Callable[[Any], Hashable]) -> list[AliasGroup]:
    """Return the `cells` grouped by `key`, in order of first occurrence."""
    groups = defaultdict(list)
    for cell in cells:
        groups[key(cell)].append(cell)
    return list(groups.values())


def _split_case_sensitive_group(group: AliasGroup) -> list[AliasGroup]:
    """Return `group` split by exact text, unless all its cells are case-insensitive."""
    if len(group) == 1 or all(is_case_insensitive(format_cell(cell)) for cell in group):
        return [group]
    return group_by_key(group, key=format_cell)


class LevelLookup:
    """Maps a cell to an index into `names`, the levels or classes of one column.

    An exact match of the text takes precedence. Otherwise the cell matches the only level with
    the same canonical value: a number's value in `number_format`, or the case-folded text. Codes
    are case-folded only if `casefold_codes` is True.

    If the levels are just true and false, or 1 and 0, each pair is an alias of the other.
    """

    def __init__(
        self, names: Sequence[object], number_format: NumberFormat, casefold_codes: bool
    ) -> None:
        self.names = names
        self._number_format = number_format
        self._casefold_codes = casefold_codes
        self._index_by_text = {format_cell(name): index for index, name in enumerate(names)}

        # A value that several levels have is ambiguous, and maps to None.
        index_by_value: dict[float | str, int | None] = {}
        for index, name in enumerate(names):
            value = number_format.canonicalize_cell(name)
            index_by_value[value] = None if value in index_by_value else index
        is_boolean = index_by_value.keys() <= {*BOOLEAN_VALUES, *BOOLEAN_VALUES.values()}
        if is_boolean:
            for text, number in BOOLEAN_VALUES.items():
                boolean_index = index_by_value.get(text, index_by_value.get(number))
                index_by_value.setdefault(text, boolean_index)
                index_by_value.setdefault(number, boolean_index)
        self._index_by_value = index_by_value

    def find_index(self, cell: object) -> int | None:
        """Return the index of the level that `cell` denotes, or None if there is no such level."""
        if cell is None:
            return None
        text = format_cell(cell)
        if text in self._index_by_text:
            return self._index_by_text[text]
        value = self._number_format.canonicalize_cell(cell)
        index = self._index_by_value.get(value)
        if index is None:
            return None
        if self._casefold_codes or not isinstance(value, str) or value in BOOLEAN_VALUES:
            return index
        # The cell and the level differ only in case, which is significant if either is a code.
        level_text = format_cell(self.names[index])
        return index if is_case_insensitive(text) and is_case_insensitive(level_text) else None
