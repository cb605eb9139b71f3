"""Formats the SQL that reads a cell as a number or a level, and quotes user-supplied text.

A *guard* is a condition under which a row is invalid. The three databases have no common function
that returns a value's type, so the conditions on types test it indirectly.
"""

from __future__ import annotations

import math
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping

from purelr.errors import InputError, quote_value
from purelr.export.code_generator import render_template
from purelr.export.level_matching import AMBIGUOUS_SUBSTRINGS
from purelr.export.model_spec import ModelSpec
from purelr.preprocessing.design_matrix import BASELINE_INDEX
from purelr.readers.normalization import casefold_text
from purelr.readers.number_parsing import NumberFormat

# PostgreSQL and DuckDB cast TRUE to 'true'.
IS_SQLITE = "CAST(TRUE AS text) = '1'"
# The condition that the cell {0} has a text type.
IS_TEXT = (
    # PostgreSQL and DuckDB coerce '01' to the column's type, which changes it if that is numeric.
    "CAST(coalesce(nullif({0}, {0}), '01') AS text) = '01' "
    # SQLite does not, but it orders every number before any text.
    "AND (coalesce({0}, NULL) < ' 0') = (CAST({0} AS text) < ' 0')"
)
# The condition that the cell {0} has the type boolean, which coerces the string {1} to 'true'.
IS_BOOLEAN = "CAST(coalesce(nullif({0}, {0}), {1}) AS text) = 'true'"
# The words that PostgreSQL and DuckDB load into a boolean column, other than false, true, 0 and 1.
BOOLEAN_WORD_PAIRS = [("f", "t"), ("n", "y"), ("no", "yes")]
# All three databases ignore these around a number. SQL has no portable escapes for them.
ASCII_WHITESPACE = "\t\n\v\f\r "


class NumericColumn:
    """Formats the code for the numeric column `name` of `spec`, whose raw value is `cell`."""

    def __init__(self, spec: ModelSpec, name: str, cell: str) -> None:
        self._spec = spec
        self._cell = cell
        self._fill_value = spec.fill_values.get(name)
        self._raw_text = f"CAST({cell} AS text)"
        self._has_decimal_comma = spec.decimal_separator == ","
        self._text = self._raw_text
        if self._has_decimal_comma:
            self._text = f"replace({self._raw_text}, ',', '.')"

    def format_value(self) -> str:
        """Return the code for the cell's number, or its fill value. The cell must be valid."""
        # A cast through text keeps 6.1 of the type real from becoming 6.0999999. SQLite has no such
        # type, and would lose digits.
        is_direct = IS_SQLITE
        if self._has_decimal_comma:
            is_direct += f" AND {self._raw_text} NOT LIKE '%,%'"
        cases = (
            f"WHEN {is_direct} THEN CAST({self._cell} AS double precision) "
            f"ELSE CAST({self._text} AS double precision)"
        )
        if self._fill_value is None:
            return f"CASE {cases} END"

        fill_value = f"CAST({float(self._fill_value)!r} AS double precision)"
        fill_cases = f"WHEN {self._format_token_test()} THEN {fill_value}"
        if self._spec.missing_codes:
            is_code = f"CASE {cases} END IN ({_format_numbers(self._spec.missing_codes)})"
            fill_cases += f" WHEN {is_code} THEN {fill_value}"
        return f"CASE {fill_cases} {cases} END"

    def format_text_to_validate(self) -> str:
        """Return the code for a text that is a decimal literal if the cell is valid."""
        if self._fill_value is None:
            return self._text
        return f"CASE WHEN {self._format_token_test()} THEN '0' ELSE {self._text} END"

    def format_guards(self) -> list[str]:
        """Return the cell's guards, given that `format_text_to_validate` is a decimal literal."""
        guards = []
        if self._has_decimal_comma:
            guard = f"{self._raw_text} LIKE '%.%' AND {IS_TEXT.format(self._cell)}"
            if self._fill_value is not None:
                guard += f" AND NOT {self._format_token_test()}"
            guards.append(guard)

        # A column of the type real stores a missing-value code in single precision.
        float32_codes = array("f", self._spec.missing_codes)
        codes = sorted(filter(math.isfinite, {*self._spec.missing_codes, *float32_codes}))
        if codes:
            guards.append(f"{self.format_value()} IN ({_format_numbers(codes)})")
        return guards

    def _format_token_test(self) -> str:
        """Return the condition that the cell is NULL or a missing-value token."""
        tokens = _format_strings(self._spec.missing_tokens)
        return f"lower(trim(coalesce({self._raw_text}, ''))) IN ({tokens})"


class LevelColumn:
    """Formats the code for the categorical column `name` of `spec`, whose raw value is `cell`.

    It implements the rules of `level_matching.py`.
    """

    def __init__(self, spec: ModelSpec, name: str, cell: str) -> None:
        self._name = name
        self._cell = cell
        self._level_names = spec.levels[name]
        self._uses_baseline = spec.uses_baseline
        self._lookup = spec.build_level_lookup(name)
        # A boolean cast to text is "false" or "true", except in SQLite, where it is "0" or "1".
        tables = spec.build_level_tables(name, boolean_strings=("false", "true"))
        self._aliases = _group_by_level(tables.aliases)
        self._lowercase_aliases = _group_by_level(tables.lowercase_aliases)
        self._reserved_numbers = tables.reserved_numbers
        self._text = self._format_text()

        # The levels that a column's type or collation could make indistinguishable.
        self._equal_value_groups = self._find_equal_levels(_get_typed_value)
        self._collation_groups = self._find_equal_levels(_remove_case_and_accents)

    def format_indicator(self, level_index: int) -> str:
        """Return code that is 1 if the valid cell has the level `level_index`, and otherwise 0."""
        if self._uses_baseline and level_index == BASELINE_INDEX:
            other_indices = set(range(len(self._level_names))) - {BASELINE_INDEX}
            return f"CAST(NOT ({self._format_level_test(sorted(other_indices))}) AS integer)"
        return f"CAST({self._format_level_test([level_index])} AS integer)"

    def format_guards(self) -> list[str]:
        """Return the cell's guards."""
        guards = []
        if self._equal_value_groups:
            guards.append(f"NOT ({IS_TEXT.format(self._cell)})")
        for group in self._collation_groups:
            matches = [f"CAST({self._format_level_test([index])} AS integer)" for index in group]
            guards.append(f"{' + '.join(matches)} > 1")

        is_level = self._format_level_test(range(len(self._level_names)))
        if not self._uses_baseline:
            return [*guards, f"NOT ({is_level})"]
        invalid_cases = "\n      OR ".join(self._format_non_baseline_tests())
        return [*guards, f"NOT ({is_level}) AND (\n      {invalid_cases}\n    )"]

    def describe_requirements(self) -> list[str]:
        """Return a note for each requirement on the column's type or collation."""
        notes = []
        for groups, requirement in [
            (self._equal_value_groups, "a text type"),
            (self._collation_groups, "a collation that distinguishes them"),
        ]:
            if groups:
                levels = " and ".join(quote_value(self._level_names[k]) for k in groups[0][:2])
                notes.append(
                    f"The column {quote_value(self._name)} has the levels {levels}, so it must "
                    f"have {requirement}. Otherwise the query returns NULL."
                )
        return notes

    def _format_text(self) -> str:
        """Return the code for the cell's trimmed text, which is never NULL."""
        raw_text = f"CAST({self._cell} AS text)"
        name_by_word = {casefold_text(name): name for name in self._level_names}
        words = tuple(sorted(name_by_word))
        if len(self._level_names) == 2 and words in BOOLEAN_WORD_PAIRS:
            false_name, true_name = (quote_string(name_by_word[word]) for word in words)
            word = (
                f"CASE {raw_text} WHEN 'false' THEN {false_name} WHEN 'true' THEN {true_name} END"
            )
            is_boolean = IS_BOOLEAN.format(self._cell, true_name)
            raw_text = f"CASE WHEN {is_boolean} THEN {word} ELSE {raw_text} END"
        return f"trim(coalesce({raw_text}, ''))"

    def _format_level_test(self, level_indices: Iterable[int]) -> str:
        """Return the condition that the cell denotes one of `level_indices`."""
        aliases = []
        lowercase_aliases = []
        for level_index in level_indices:
            aliases += self._aliases[level_index]
            lowercase_aliases += self._lowercase_aliases.get(level_index, [])

        # A type such as numeric(5,2) appends zeros to a decimal. Ignore them, unless they
        # distinguish one level from another.
        find_index = self._lookup.find_index
        trimmed_decimals = {
            alias.rstrip("0")
            for alias in aliases
            if re.fullmatch(r"-?\d+\.\d+", alias) and find_index(alias + "0") == find_index(alias)
        }
        conditions = [
            f"{text} IN ({_format_strings(strings)})"
            for text, strings in [
                (self._text, aliases),
                (f"lower({self._text})", lowercase_aliases),
                (f"rtrim({self._text}, '0')", sorted(trimmed_decimals)),
            ]
            if strings
        ]
        return " OR ".join(conditions) or "FALSE"

    def _format_non_baseline_tests(self) -> list[str]:
        """Return the conditions under which a cell that denotes no level is not an unseen level."""
        tests = []
        if None in self._lowercase_aliases:
            tests.append(
                f"lower({self._text}) IN ({_format_strings(self._lowercase_aliases[None])})"
            )

        substrings = ", ".join(f"({quote_string(text)})" for text in AMBIGUOUS_SUBSTRINGS)
        tests.append(
            f"EXISTS (WITH ambiguous(part) AS (VALUES {substrings}) "
            f"SELECT 1 FROM ambiguous WHERE {self._text} LIKE '%' || ambiguous.part || '%')"
        )
        if self._reserved_numbers:
            literal = f"replace({self._text}, ',', '.')"
            numbers = _format_numbers(self._reserved_numbers)
            tests.append(
                f"CASE WHEN EXISTS ({render_non_numeric_query([literal])}) THEN FALSE "
                f"ELSE CAST({literal} AS double precision) IN ({numbers}) END"
            )
        return tests

    def _find_equal_levels(self, get_key: Callable[[str], Hashable]) -> list[list[int]]:
        """Return each group of two or more level indices whose names have the same `get_key`."""
        groups = defaultdict(list)
        for level_index, name in enumerate(self._level_names):
            groups[get_key(name)].append(level_index)
        return [group for group in groups.values() if len(group) > 1]


def render_non_numeric_query(texts: list[str]) -> str:
    """Return a subquery that has a row for each of `texts` that is not a finite decimal literal."""
    trimmed_cell = f"trim(cell, {quote_string(ASCII_WHITESPACE)})"
    query = render_template(
        "non_numeric.sql",
        cells=append_commas([f"({text})" for text in texts]),
        normalized=[f"SELECT lower({trimmed_cell}), '0123456789' FROM cells"],
    )
    return query.strip()


def _group_by_level(aliases: Mapping[str, int | None]) -> dict[int | None, list[str]]:
    """Return the keys of `aliases` by level index."""
    groups = defaultdict(list)
    for alias, level_index in aliases.items():
        groups[level_index].append(alias)
    return dict(groups)


def _get_typed_value(name: str) -> Hashable:
    """Return the value of the level `name` in a numeric column, or else `name`."""
    value = NumberFormat(",").canonicalize_cell(name)
    return name if isinstance(value, str) else value


def _remove_case_and_accents(text: str) -> str:
    """Return `text` without the differences that a collation can ignore."""
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def _format_strings(texts: Iterable[str]) -> str:
    """Return `texts` as comma-separated string literals."""
    return ", ".join(map(quote_string, texts))


def _format_numbers(numbers: Iterable[float]) -> str:
    """Return `numbers` as comma-separated literals."""
    return ", ".join(map(repr, numbers))


def append_commas(lines: list[str]) -> list[str]:
    """Return `lines` with a comma after each one except the last."""
    return [f"{line}," for line in lines[:-1]] + lines[-1:]


def quote_identifier(name: str) -> str:
    """Return `name` as a quoted SQL identifier. Raises InputError if SQL cannot represent it."""
    if not name or "\0" in name:
        raise make_unsupported_error(f"{quote_value(name)} is not a valid column name")
    return '"' + name.replace('"', '""') + '"'


def quote_string(text: str) -> str:
    """Return `text` as an SQL string literal. Raises InputError if SQL cannot represent it."""
    if "\0" in text:
        raise make_unsupported_error(f"{quote_value(text)} contains a null character")
    return "'" + text.replace("'", "''") + "'"


def make_unsupported_error(reason: str) -> InputError:
    """Return the error for a model that cannot be exported as SQL because of `reason`."""
    return InputError(
        f"this model cannot be exported as SQL: {reason}. Export it as .py, .js or .c."
    )
