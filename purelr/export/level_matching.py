"""The tables with which an exported program maps a categorical cell to a level.

`predict` normalizes a cell's whitespace, letter case and number format, which C and SQL cannot do
in general. So a program trims the cell's spaces, and then applies the first rule that matches:

1. The text is in `aliases`.
2. The lowercase text is in `lowercase_aliases`. A null cell has the text "".
3. If the model does not have unseen="baseline", the cell is invalid.
4. The text has one of AMBIGUOUS_SUBSTRINGS, or is one of `reserved_numbers`. `predict` might read
   it as a level or a missing value, so it is invalid.
5. The cell gets the baseline level.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from purelr.preprocessing.encoder import Encoder
from purelr.preprocessing.levels import LevelLookup
from purelr.readers.normalization import BOOLEAN_VALUES, casefold_text
from purelr.readers.number_parsing import (
    MISSING_TOKENS,
    NUMERIC_MISSING_TOKENS,
    MissingValueDetector,
    NumberFormat,
)

LAST_WHITESPACE_CODE_POINT = 0x3000
# `predict` replaces each of these: whitespace other than a single space, and the Unicode minus.
AMBIGUOUS_SUBSTRINGS = [
    "  ",
    *filter(str.isspace, map(chr, range(ord(" ")))),
    *filter(str.isspace, map(chr, range(ord(" ") + 1, LAST_WHITESPACE_CODE_POINT + 1))),
    "\N{MINUS SIGN}",
]


class LevelTables(NamedTuple):
    """The tables for one categorical column. Each level is an index."""

    aliases: dict[str, int]
    lowercase_aliases: dict[str, int | None]  # None for a cell that is invalid
    reserved_numbers: list[float]


def build_level_tables(
    encoder: Encoder,
    column: str,
    number_format: NumberFormat,
    *,
    uses_baseline: bool,
    boolean_strings: Sequence[str],
) -> LevelTables:
    """Return the tables for `column` of `encoder`.

    `uses_baseline` is whether an unseen level gets the baseline level. `boolean_strings` has the
    target language's strings for false and true.
    """
    level_names = encoder.features[column] or []
    lookup = LevelLookup(level_names, number_format, encoder.casefold_codes)
    values = [number_format.canonicalize_cell(name) for name in level_names]
    numbers = [value for value in values if not isinstance(value, str)]

    candidates = [alias.strip(" ") for alias in encoder.level_aliases.get(column, ())]
    # purelr reads every line break in a cell as "\n", but a database preserves "\r\n".
    candidates += [alias.replace("\n", "\r\n") for alias in candidates]
    candidates += [*boolean_strings, "0", "0.0", "1", "1.0"]
    for number in numbers:
        candidates += _format_number_variants(number)
    if uses_baseline:  # Otherwise "NORTH" would get the baseline level instead of "north".
        for name in level_names:
            candidates += _list_text_variants(name)
    aliases = {name: level_index for level_index, name in enumerate(level_names)}
    aliases.update(_find_level_indices(candidates, lookup))

    fill_value = (encoder.fill_values or {}).get(column)
    if fill_value is None and not uses_baseline:
        return LevelTables(aliases, lowercase_aliases={}, reserved_numbers=[])

    detector = MissingValueDetector(encoder.missing_tokens, number_format)
    tokens = detector.find_missing_cells(list_missing_tokens(encoder, number_format), level_names)
    fill_index = None if fill_value is None else level_names.index(str(fill_value))
    casefolded_names = set(map(casefold_text, level_names))
    lowercase_aliases: dict[str, int | None] = {}
    for token in sorted(map(str, tokens)):
        # In an imported model, "NA" can be a level. Rule 1 has matched it already.
        is_level = casefold_text(token) in casefolded_names or lookup.find_index(token) is not None
        lowercase_aliases[token] = None if is_level else fill_index
    if not uses_baseline:
        return LevelTables(aliases, lowercase_aliases, reserved_numbers=[])

    # `predict` accepts these in any mixture of upper and lower case.
    caseless_texts = [*BOOLEAN_VALUES, *(level_names if encoder.casefold_codes else ())]
    lowercase_aliases.update(_find_level_indices(_list_lowercase_variants(caseless_texts), lookup))
    numbers += [value for value in BOOLEAN_VALUES.values() if lookup.find_index(value) is not None]
    reserved_numbers = sorted(map(float, {*numbers, *detector.numeric_codes}))
    return LevelTables(aliases, lowercase_aliases, reserved_numbers)


def list_missing_tokens(encoder: Encoder, number_format: NumberFormat) -> list[str]:
    """Return the lowercase texts that denote a missing value in a numeric column of `encoder`."""
    if encoder.missing_tokens is None:
        tokens = [*MISSING_TOKENS, *NUMERIC_MISSING_TOKENS]
    else:
        tokens = [str(token).strip() for token in encoder.missing_tokens]
    for code in sorted(MissingValueDetector(encoder.missing_tokens, number_format).numeric_codes):
        tokens += _format_number_variants(code)
    return _list_lowercase_variants(["", *tokens])


def _find_level_indices(texts: Iterable[str], lookup: LevelLookup) -> dict[str, int]:
    """Return the level index of each of `texts` for which `lookup` has one."""
    indices = {text: lookup.find_index(text) for text in texts}
    return {text: index for text, index in indices.items() if index is not None}


def _format_number_variants(number: float) -> list[str]:
    """Return the strings to which a program converts `number`, as an integer or as a float."""
    return [repr(number), f"{number}.0"] if isinstance(number, int) else [repr(number)]


def _list_text_variants(text: str) -> list[str]:
    """Return `text` in each casing that `is_case_insensitive` accepts, composed and decomposed."""
    casings = [text]
    for base in (text, text.casefold()):  # They differ in more than case for a letter such as ß.
        capitalized_words = " ".join(word.capitalize() for word in base.split())
        casings += [base.lower(), base.upper(), base.title(), base.capitalize(), capitalized_words]
    return casings + [unicodedata.normalize("NFD", casing) for casing in casings]


def _list_lowercase_variants(texts: Iterable[str]) -> list[str]:
    """Return the variants of `texts` in lower case, both by Unicode's rules and by ASCII's.

    C, SQLite and MicroPython convert only ASCII letters.
    """
    variants = []
    for text in texts:
        for variant in _list_text_variants(text):
            characters = [letter.lower() if letter.isascii() else letter for letter in variant]
            variants += [variant.lower(), "".join(characters)]
    return list(dict.fromkeys(variants))
