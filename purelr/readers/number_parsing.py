"""Parse cells as numbers, with decimal points or commas, thousands separators and missing values.

MissingValueDetector   recognizes missing values
NumberFormat           parses cells and columns, given the decimal separator
attach_number_format   infers the decimal separator from a stream of batches
infer_number_format    infers it from a table that is entirely in memory
is_mostly_numeric      infers whether a column is numeric or categorical
"""

from __future__ import annotations

import math
import re
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import repeat
from typing import Any

from purelr.errors import quote_value
from purelr.linalg.columns import Column, SparseColumn, get_stored_values, to_dense
from purelr.readers.normalization import (
    BOOLEAN_VALUES,
    MAX_NUMBER_LENGTH,
    canonicalize_label,
    casefold_text,
    normalize_text,
)
from purelr.readers.table import CELL_SEPARATOR, Batch, Table, check_size_limit
from purelr.utils.named_tuple import NamedTuple

SPREADSHEET_ERRORS = ("#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!")
MISSING_TOKENS = ("NA", "N/A", "NaN", "NULL", "<NA>", "?", "\\N", *SPREADSHEET_ERRORS)
NUMERIC_MISSING_TOKENS = (".", "-", "None")  # In a text column, these may be valid levels.
_DEFAULT_TEXT_KEYS = {"", *map(canonicalize_label, MISSING_TOKENS)}
_DEFAULT_NUMERIC_KEYS = {*_DEFAULT_TEXT_KEYS, *map(canonicalize_label, NUMERIC_MISSING_TOKENS)}

DECIMAL_SEPARATORS = {"point": ".", "comma": ","}  # by the value of the option `decimal`

# A number with either decimal separator, and no thousands separator.
NUMBER_PATTERN = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"
# A number with thousands separators, such as 1,234,567.5 or 1 234,5.
GROUPED_NUMBER_PATTERN = (
    r"[-+]?[1-9]\d{0,2}"  # the first one to three digits
    r"(?P<thousands>[.,' \xa0\u202f’])\d{3}"  # the first separator, and three digits
    r"((?P=thousands)\d{3})*"  # further groups, with the same separator
    r"((?!(?P=thousands))[.,]\d*)?"  # the fractional part, after a different separator
)
# A number such as 1,234, whose separator could be either a decimal or a thousands separator.
AMBIGUOUS_NUMBER_PATTERN = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
# Two thousands separators, as in 1.234.567, imply that the other character separates decimals.
DOTTED_MILLIONS_PATTERN = r"\.\d{3}\."
COMMA_MILLIONS_PATTERN = r",\d{3},"
# A currency amount, a percentage or an accountant's negative number, such as $5, 7% or (12).
AMOUNT_PATTERN = r"[-+−(]?[$€£¥]? ?-?\d[\d,]*(\.[\d,]*)? ?[$€£¥%]?\)?"

SAMPLE_CELL_COUNT = 20  # This many cells are sufficient to estimate the type of a column.


class AmbiguousNumberError(ValueError):
    """The value of a number depends on the decimal separator, which the user has not specified."""


class MissingValueDetector:
    """Recognizes missing values: None, blank cells, and cells that equal a missing-value token.

    Attributes
    ----------
    numeric_codes : set of float
        The tokens that are numbers, such as -999.
    """

    def __init__(
        self, tokens: Sequence[object] | None = None, number_format: NumberFormat | None = None
    ) -> None:
        """Use `tokens` instead of the default tokens, unless it is None.

        A numeric token, such as -99,9, is parsed with `number_format`, like the table's cells.
        """
        # The keys are canonical values, as `canonicalize_label` returns them.
        self._text_keys = _DEFAULT_TEXT_KEYS
        self._numeric_keys = _DEFAULT_NUMERIC_KEYS
        if tokens is not None:
            number_format = number_format or NumberFormat()
            self._text_keys = {
                "",
                *map(canonicalize_label, tokens),
                *map(number_format.canonicalize_cell, tokens),
            }
            self._numeric_keys = self._text_keys
        self.numeric_codes = {key for key in self._text_keys if not isinstance(key, str)}

    def is_missing_text(self, cell: object) -> bool:
        """Return whether `cell` is a missing value in a text column."""
        return cell is None or canonicalize_label(cell) in self._text_keys

    def is_missing_number(self, cell: object) -> bool:
        """Return whether `cell` is a missing value in a numeric column."""
        return cell is None or canonicalize_label(cell) in self._numeric_keys

    def find_missing_cells(
        self, cells: Iterable[object], levels: Collection[object]
    ) -> set[object]:
        """Return the missing values among `cells`, in a categorical column that has `levels`.

        NUMERIC_MISSING_TOKENS are missing only if there are several other levels, all numeric.
        """
        candidates = set(filter(self.is_missing_number, cells))
        if all(map(self.is_missing_text, candidates)):
            return candidates
        other_levels = [level for level in levels if not self.is_missing_number(level)]
        if len(other_levels) > 1 and all(map(looks_numeric, other_levels)):
            return candidates
        return set(filter(self.is_missing_text, candidates))


class ParsedColumn(NamedTuple):
    """The result of parsing a column as numbers."""

    values: Column  # NaN in the rows of `missing_rows` and `parse_errors`
    missing_rows: list[int]
    parse_errors: dict[int, ValueError]  # by row index


class NumberFormat(NamedTuple):
    """The decimal separator of a table, which applies to all of its columns.

    If `is_explicit`, the other separator is known to group thousands. Otherwise a cell such as
    1,234 that depends on this assumption raises AmbiguousNumberError.
    """

    decimal_separator: str = "."
    is_explicit: bool = False

    def parse_column(
        self, batch: Batch, j: int, missing_detector: MissingValueDetector
    ) -> ParsedColumn:
        """Parse column `j` of `batch`, in which `missing_detector` identifies the missing values.

        The values are a `SparseColumn` if the cells are, unless 0 is a missing-value code.
        """
        column = batch.cells[j]
        if isinstance(column, SparseColumn):
            return self._parse_sparse_column(column, len(batch.line_numbers), missing_detector)

        # The fast path applies `float` to every cell.
        floats, special_rows = self._parse_float_literals(batch, j)
        codes = missing_detector.numeric_codes
        if not math.isfinite(sum(floats)) or any(code in floats for code in codes):
            special_rows += [i for i, x in enumerate(floats) if not math.isfinite(x) or x in codes]
        if not special_rows:
            return ParsedColumn(floats, missing_rows=[], parse_errors={})

        # The slow path parses each distinct cell of the remaining rows once.
        parse_cell = cache(partial(self._try_parse_cell, missing_detector=missing_detector))
        cells = batch.get_column(j)
        values = list(floats)
        missing_rows = []
        parse_errors = {}
        for i in sorted(set(special_rows)):
            result = parse_cell(cells[i])
            if result is None:
                values[i] = math.nan
                missing_rows.append(i)
            elif isinstance(result, ValueError):
                values[i] = math.nan
                parse_errors[i] = result
            else:
                values[i] = result
        return ParsedColumn(values, missing_rows, parse_errors)

    def parse_number(self, cell: object) -> float:
        """Return the finite value of `cell`, or raise a ValueError that describes the problem.

        >>> [NumberFormat(",").parse_number(text) for text in ("1,5", "1.234,5", "1 234", "−2")]
        [1.5, 1234.5, 1234.0, -2.0]
        """
        text = str(cell).strip().replace("−", "-")
        boolean_value = BOOLEAN_VALUES.get(casefold_text(text))
        if boolean_value is not None:
            return float(boolean_value)

        grouped_number = re.fullmatch(GROUPED_NUMBER_PATTERN, text)
        if grouped_number and grouped_number["thousands"] != self.decimal_separator:
            if re.fullmatch(AMBIGUOUS_NUMBER_PATTERN, text) and not self.is_explicit:
                raise AmbiguousNumberError(
                    f"{quote_value(text)} is ambiguous. Specify the decimal separator."
                )
            text = text.replace(grouped_number["thousands"], "")

        # The text of a Python number has a decimal point, whatever the table's separator is.
        literal = self._convert_to_float_syntax(text) if isinstance(cell, str) else text
        try:
            value = float(literal)
        except ValueError:
            quoted_cell = quote_value(str(cell).strip())
            if re.fullmatch(NUMBER_PATTERN, text) and not self.is_explicit:
                raise ValueError(
                    f"{quoted_cell} is ambiguous, because other numbers have the decimal "
                    f'separator "{self.decimal_separator}".'
                ) from None
            raise ValueError(f"{quoted_cell} is not a number.") from None
        if not math.isfinite(value):
            raise ValueError(f"{quote_value(text)} is not a finite number.")
        return value

    def canonicalize_cell(self, cell: object) -> float | str:
        """Return the value of the label or level `cell` if it is a number, or its case-folded text.

        Unlike `canonicalize_label`, this accepts a decimal comma, unless it is ambiguous.
        """
        text = str(cell)
        if "," in text and (
            self.decimal_separator == ","
            or not re.fullmatch(AMBIGUOUS_NUMBER_PATTERN, text.strip())
        ):
            value = canonicalize_label(text.replace(",", "."))
            if not isinstance(value, str):
                return value
        return canonicalize_label(text)

    def parse_label(self, cell: str) -> object:
        """Return the class that a file's `cell` denotes: a number, or else normalized text."""
        value = self.canonicalize_cell(cell)
        return normalize_text(cell) if isinstance(value, str) else value

    def _parse_sparse_column(
        self, column: SparseColumn, row_count: int, missing_detector: MissingValueDetector
    ) -> ParsedColumn:
        """Parse the stored values of `column`, which has `row_count` rows."""
        if 0 in missing_detector.numeric_codes:  # The implicit zeros are then missing values.
            dense_batch = Batch(range(row_count), {0: to_dense(column, row_count)})
            return self.parse_column(dense_batch, 0, missing_detector)

        stored_values = get_stored_values(column)
        if not missing_detector.numeric_codes:
            try:
                if math.isfinite(sum(stored_values)):
                    return ParsedColumn(column, [], {})
            except TypeError:
                pass  # Some value is a string.

        # Parse the stored values as a dense column, and map its positions back to row indices.
        row_indices = column.indices
        parsed = self.parse_column(Batch(row_indices, {0: stored_values}), 0, missing_detector)
        return ParsedColumn(
            values=SparseColumn(row_indices, get_stored_values(parsed.values)),
            missing_rows=[row_indices[k] for k in parsed.missing_rows],
            parse_errors={row_indices[k]: error for k, error in parsed.parse_errors.items()},
        )

    def _parse_float_literals(self, batch: Batch, j: int) -> tuple[Sequence[float], list[int]]:
        """Return `float` of each cell in column `j` of `batch`, and the rows in which it fails.

        The value in those rows is 0.
        """
        cells = batch.cells[j]
        if isinstance(cells, array):
            return cells, []
        text = batch.get_packed_text(j)
        if "_" in text or (text and self.decimal_separator != "."):
            # Converting the packed column is faster than converting each cell.
            if not isinstance(cells, str):
                text = CELL_SEPARATOR.join(map(str, batch.get_column(j)))
            literals: Sequence[Any] = self._convert_to_float_syntax(text).split(CELL_SEPARATOR)
        else:
            literals = batch.get_column(j)

        float_iterator = map(float, literals)
        values: list[float] = []
        failed_rows: list[int] = []
        while True:
            try:
                # After an exception, `values` keeps the earlier results, and the iterator resumes
                # at the next cell.
                values.extend(float_iterator)
                return values, failed_rows
            except (ValueError, TypeError, OverflowError):
                failed_rows.append(len(values))
                values.append(0.0)

    def _convert_to_float_syntax(self, text: str) -> str:
        """Return `text` with decimal points, and "?" for characters that `float` must reject."""
        text = text.replace("_", "?")  # `float` would parse 1_0 as 10.
        if self.decimal_separator == ",":
            text = text.replace(".", "?").replace(",", ".")
        return text

    def _try_parse_cell(
        self, cell: object, missing_detector: MissingValueDetector
    ) -> float | ValueError | None:
        """Return the value of `cell`, or None if it is missing, or the error if it is invalid."""
        if missing_detector.is_missing_number(cell):
            return None
        try:
            value = self.parse_number(cell)
        except ValueError as error:
            return error.with_traceback(None)
        return None if value in missing_detector.numeric_codes else value


# Inferring the decimal separator


def attach_number_format(
    table: Table,
    batches: Iterable[Batch],
    columns: Collection[int],
    training_format: NumberFormat | None,
    is_numeric: Callable[[int], bool] = lambda j: True,
) -> Iterator[tuple[Batch, NumberFormat]]:
    """Yield each of the `batches` of `table` with the number format of its `columns`.

    In order of precedence, the decimal separator comes from:

    1. the user's `decimal` option;
    2. an unambiguous cell in one of `columns` whose index satisfies `is_numeric`;
    3. `training_format`, the format of the table on which the model was fitted;
    4. the delimiter.

    The result does not depend on the order of the rows: batches are buffered for as long as a later
    row could change how they are parsed.
    """
    number_format = _get_initial_format(table, training_format)
    is_final = bool(table.decimal_separator) or table.is_libsvm
    pending_batches: list[Batch] = []
    for batch in batches:
        pending_batches.append(batch)
        candidates = set() if is_final else _find_candidate_separators(batch, columns)
        if candidates:
            # The first batch with any separator confirms the format if it has only the assumed one.
            is_confirmed = (
                candidates == {number_format.decimal_separator} and len(pending_batches) == 1
            )
            if is_confirmed and number_format.decimal_separator == ".":
                is_final = True  # Most tables have only decimal points, and skip the search below.
            else:
                detected = _detect_separator(table, batch, columns, candidates, is_numeric)
                if detected is not None and detected != number_format.decimal_separator:
                    number_format = NumberFormat(detected)
                is_final = is_confirmed or detected is not None

        # A batch with no separator is parsed identically in every format.
        is_format_independent = not candidates and len(pending_batches) == 1
        if is_final or is_format_independent:
            yield from zip(pending_batches, repeat(number_format))
            pending_batches = []
        pending_value_count = len(pending_batches) * len(batch.line_numbers) * len(batch.cells)
        check_size_limit(table.display_name, pending_value_count)
    yield from zip(pending_batches, repeat(number_format))


def infer_number_format(table: Table, batch: Batch, columns: Collection[int]) -> NumberFormat:
    """Return the number format of the numeric `columns` in `batch`, the entire `table`."""

    def is_numeric(j: int) -> bool:
        cell_counts = Counter(batch.get_column(j))
        return is_mostly_numeric(cell_counts, MissingValueDetector()) is not False

    formatted_batches = attach_number_format(
        table, [batch], columns, training_format=None, is_numeric=is_numeric
    )
    _, number_format = next(formatted_batches)
    return number_format


def _get_default_separator(table: Table) -> str:
    """Return the decimal separator that the delimiter of `table` suggests."""
    # Spreadsheets delimit cells with semicolons in the locales that have a decimal comma.
    return "," if table.delimiter == ";" else "."


def _get_initial_format(table: Table, training_format: NumberFormat | None) -> NumberFormat:
    """Return the format of `table` that applies unless its cells indicate another."""
    if table.decimal_separator:
        return NumberFormat(table.decimal_separator, is_explicit=True)
    if table.is_libsvm:
        return NumberFormat(".")
    return training_format or NumberFormat(_get_default_separator(table))


def _find_candidate_separators(batch: Batch, columns: Collection[int]) -> set[str]:
    """Return the decimal separators for which `columns` of `batch` contain any evidence."""
    candidates = set()
    for text in map(batch.get_packed_text, columns):
        if "." in text:
            candidates.add(".")
        if "," in text:
            candidates.add(",")
            if re.search(COMMA_MILLIONS_PATTERN, text):
                candidates.add(".")
        if re.search(DOTTED_MILLIONS_PATTERN, text):
            candidates.add(",")
    return candidates


def _detect_separator(
    table: Table,
    batch: Batch,
    columns: Collection[int],
    candidates: set[str],
    is_numeric: Callable[[int], bool],
) -> str | None:
    """Return the one of `candidates` that a cell in the numeric `columns` of `batch` requires.

    Return None if no cell requires any, and the default of `table` if both are required.
    """
    required_separators = [
        separator
        for separator in candidates
        if any(_has_unambiguous_cell(batch, j, separator) and is_numeric(j) for j in columns)
    ]
    if not required_separators:
        return None
    if len(required_separators) > 1:
        return _get_default_separator(table)
    return required_separators[0]


def _has_unambiguous_cell(batch: Batch, j: int, separator: str) -> bool:
    """Return whether a cell in column `j` of `batch` is a number only with decimal `separator`."""
    text = batch.get_packed_text(j)
    other_separator = "." if separator == "," else ","
    cell_start = r"\0 *"
    cell_end = r" *(\0|$)"
    sign = "[-+−]?"
    patterns = []
    if separator in text:
        # The separator precedes digits that cannot be a thousands group, as in 1,5 or 1.234,567.
        integer_part = rf"(\d+|\d{{1,3}}([^{separator}\d\0]\d{{3}})+)?"
        fractional_part = rf"[{separator}]\d+([eE][-+]?\d+)?"
        not_ambiguous = rf"(?!{AMBIGUOUS_NUMBER_PATTERN}{cell_end})"
        patterns.append(not_ambiguous + sign + integer_part + fractional_part)
    if other_separator in text:
        # The other separator occurs at least twice, as in 1.234.567, so it groups thousands.
        patterns.append(sign + rf"[1-9]\d{{0,2}}([{other_separator}]\d{{3}}){{2,}}")
    return any(
        re.search(cell_start + pattern + cell_end, CELL_SEPARATOR + text) for pattern in patterns
    )


# Inferring the type of a column


def get_sample_cells(batch: Batch, j: int) -> list[Any]:
    """Return the first SAMPLE_CELL_COUNT cells of column `j` in `batch`."""
    sample_size = min(SAMPLE_CELL_COUNT, len(batch.line_numbers))
    return batch.get_cells(j, range(sample_size))


def looks_numeric(cell: object) -> bool:
    """Return whether `cell` has the form of a number, even one such as $5 that is not parsed."""
    if not isinstance(cell, str):
        return hasattr(cell, "__float__") and not isinstance(cell, bool)
    text = cell.strip()
    unsigned_text = text.lstrip("+-")
    if unsigned_text[:1].isalpha():
        return unsigned_text.lower() in ("inf", "infinity")
    # This fast path avoids compiling the pattern for most tables.
    if text.replace(".", "", 1).lstrip("+-").isdecimal():
        return True
    pattern = f"{NUMBER_PATTERN}|{GROUPED_NUMBER_PATTERN}|{AMOUNT_PATTERN}"
    return 0 < len(text) < MAX_NUMBER_LENGTH and re.fullmatch(pattern, text) is not None


def is_mostly_numeric(
    cell_counts: Mapping[Any, int], missing_detector: MissingValueDetector
) -> bool | None:
    """Return whether a column is numeric, so that any text in it is an error.

    `cell_counts` has the frequency of each distinct cell. The result is None if `missing_detector`
    finds that every cell is missing.
    """
    numeric_cells = {cell for cell in cell_counts if looks_numeric(cell)}
    # With at most one distinct number, "None" or "-" is more likely a level than a missing value.
    if len(numeric_cells) > 1:
        is_missing = missing_detector.is_missing_number
    else:
        is_missing = missing_detector.is_missing_text
    text_cells = [
        cell for cell in cell_counts if cell not in numeric_cells and not is_missing(cell)
    ]
    if numeric_cells:  # In a numeric column, TRUE and FALSE are 1 and 0.
        text_cells = [cell for cell in text_cells if casefold_text(str(cell)) not in BOOLEAN_VALUES]
    if not numeric_cells and not text_cells:
        return None
    numeric_row_count = sum(map(cell_counts.__getitem__, numeric_cells))
    text_row_count = sum(map(cell_counts.__getitem__, text_cells))
    return numeric_row_count >= text_row_count or len(numeric_cells) > len(text_cells)
