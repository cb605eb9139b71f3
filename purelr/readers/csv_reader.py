"""Read CSV and other delimited files, and escape cells for CSV output."""

from __future__ import annotations

import csv
import re
from array import array
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, chain, islice, repeat
from typing import Any

from purelr.errors import InputError
from purelr.readers.csv_sniffer import WHITESPACE_DELIMITER, detect_layout, make_csv_reader
from purelr.readers.normalization import canonicalize_label
from purelr.readers.number_parsing import DECIMAL_SEPARATORS
from purelr.readers.table import (
    CELL_SEPARATOR,
    Batch,
    ColumnCells,
    FileFormat,
    Table,
    check_size_limit,
    format_row_location,
)
from purelr.readers.text_file import TextFile

BATCH_ROWS = 1024  # With this many rows, the overhead per batch is negligible.
BATCH_CELLS = 250_000  # The batches of a wide table have fewer rows, to bound their memory.
SPREADSHEET_FORMULA_PREFIXES = ("=", "+", "-", "@")


class DelimitedTable(Table):
    """A delimited text file, whose cells are all strings."""

    def __init__(
        self, text_file: TextFile, header: bool | None, decimal: str | None, delimiter: str | None
    ) -> None:
        """Detect the layout of `text_file`.

        `header`, `decimal` and `delimiter` are the user's options, or None to detect each.
        """
        self._text_file = text_file
        self._layout = detect_layout(text_file, header, delimiter)
        super().__init__(text_file.name, self._layout.names, has_names=header is not False)
        self.delimiter = self._layout.delimiter
        if decimal:
            self.decimal_separator = DECIMAL_SEPARATORS[decimal]
        if self._layout.has_row_names:
            self.row_name_columns = {0}
        if self._layout.title_line_numbers:
            line_range = _format_line_range(self._layout.title_line_numbers)
            self.notes.append(f"Skipped {line_range} of {text_file.name}, as a title or comments.")

    def get_file_format(self, decimal_separator: str) -> FileFormat:
        """Return the format of this file, whose numbers have `decimal_separator`."""
        return FileFormat(
            delimiter=self._layout.delimiter,
            has_header=self.has_names,
            skip_line_count=self._layout.skip_line_count,
            column_names=self.names,
            encoding=self._text_file.encoding,
            is_gzip=self._text_file.is_gzip,
            decimal_separator=decimal_separator,
        )

    def read_all(self, columns: Collection[int]) -> Batch:
        """Return one batch of all non-empty rows, in which each of `columns` is packed."""
        line_numbers = array("q")
        packed_segments: dict[int, list[str]] = {j: [] for j in columns}
        for batch in self.iterate_batches():
            self.empty_line_numbers += [batch.line_numbers[i] for i in batch.empty_rows]
            batch = batch.drop_rows(batch.empty_rows)
            if not batch.line_numbers:
                continue
            line_numbers.extend(batch.line_numbers)
            check_size_limit(self.display_name, len(line_numbers) * len(columns))
            for j, segments in packed_segments.items():
                segments.append(batch.get_packed_text(j))

        if not line_numbers:  # A packed string always has at least one cell.
            return Batch(line_numbers, dict.fromkeys(columns, ()))
        # Each column's segments are freed as soon as they are joined, to limit the peak memory.
        cells: dict[int, ColumnCells] = {
            j: CELL_SEPARATOR.join(packed_segments.pop(j)) for j in list(packed_segments)
        }
        return Batch(line_numbers, cells)

    def iterate_batches(self) -> Iterator[Batch]:
        """Yield the rows after the header, in batches of bounded size."""
        first_line_number = self._layout.skip_line_count + 1
        data_lines = islice(self._text_file.iterate_lines(), first_line_number - 1, None)
        batch_size = min(BATCH_ROWS, BATCH_CELLS // len(self.names))
        while lines := list(islice(data_lines, batch_size)):
            batch = self._split_simple_lines(lines, first_line_number)
            line_count = len(lines)
            if batch is None:
                # The reader continues past `lines` if a quoted cell spans several lines.
                all_lines = chain(lines, data_lines)
                reader = make_csv_reader(all_lines, self._layout.delimiter, strict=True)
                rows = self._read_batch_rows(reader, len(lines), first_line_number)
                line_count = reader.line_num
                batch = self._transpose_rows(rows, first_line_number, line_count)
            first_line_number += line_count
            if batch.line_numbers:
                yield batch

    def _split_simple_lines(self, lines: list[str], first_line_number: int) -> Batch | None:
        """Return the batch of `lines` if `str.split` parses them as `csv` would, and else None.

        This is twice as fast as `csv`. It requires lines of the right width, with no quote and no
        space at the start of a cell.
        """
        delimiter = self._layout.delimiter
        column_count = len(self.names)
        if column_count == 1 or delimiter == WHITESPACE_DELIMITER:
            return None
        text = "".join(lines)
        if '"' in text or set(map(str.count, lines, repeat(delimiter))) != {column_count - 1}:
            return None
        text = text.removesuffix("\n").replace("\n", delimiter)
        if " " in text and f"{delimiter} " in delimiter + text:
            return None
        cells = text.split(delimiter)
        columns = [cells[j::column_count] for j in range(column_count)]
        return _make_batch(range(first_line_number, first_line_number + len(lines)), columns)

    def _transpose_rows(
        self, rows: list[list[str]], first_line_number: int, line_count: int
    ) -> Batch:
        """Return the batch of `rows`, which are on `line_count` lines from `first_line_number`."""
        line_numbers: Sequence[int] = range(first_line_number, first_line_number + line_count)
        if line_count != len(rows):  # Some quoted cell spans several lines.
            line_numbers = _compute_start_lines(rows, first_line_number)[:-1]
        if set(map(len, rows)) != {len(self.names)}:
            line_numbers, rows = self._normalize_row_widths(line_numbers, rows)
        if not rows:
            return Batch(line_numbers, cells={})
        return _make_batch(line_numbers, list(zip(*rows)))

    def _read_batch_rows(
        self, reader: Any, row_count: int, first_line_number: int
    ) -> list[list[str]]:
        """Return the next `row_count` rows from `reader`, which is at `first_line_number`."""
        column_count = len(self.names)
        rows: list[list[str]] = []
        try:
            # If `extend` raises, `rows` keeps the rows before the error, which locate it.
            rows.extend(islice(reader, row_count))
            # In a one-column file, a blank line is a row only if a non-blank line follows it.
            # So a batch ends with a blank line only at the end of the file.
            while column_count == 1 and rows and not rows[-1]:
                next_row = next(reader, None)
                if next_row is None:
                    break
                rows.append(next_row)
        except csv.Error as error:
            line_number = _compute_start_lines(rows, first_line_number)[-1]
            location = format_row_location(self.source, line_number)
            raise InputError(f"{location}: a quote is unclosed or misplaced ({error}).") from None
        return rows

    def _normalize_row_widths(
        self, line_numbers: Sequence[int], rows: list[list[str]]
    ) -> tuple[list[int], list[list[str]]]:
        """Return `line_numbers` and `rows` without blank lines and excess trailing blank cells.

        Raise InputError for a row with too few cells, or with too many that are not blank.
        """
        column_count = len(self.names)
        last_row_line_number = max(
            (line_number for line_number, row in zip(line_numbers, rows) if row), default=0
        )
        rows_by_line = {}
        for line_number, row in zip(line_numbers, rows):
            if not any(map(str.strip, row)):
                has_delimiter = len(row) > 1
                # In a one-column file, an empty cell is written as a blank line.
                is_single_empty_cell = column_count == 1 and line_number <= last_row_line_number
                if has_delimiter or is_single_empty_cell:
                    rows_by_line[line_number] = [""] * column_count
            elif len(row) < column_count or any(map(str.strip, row[column_count:])):
                location = format_row_location(self.source, line_number)
                raise InputError(
                    f"{location}: {len(row)} cells, but the table has {column_count} columns."
                )
            else:
                rows_by_line[line_number] = row[:column_count]
        return list(rows_by_line), list(rows_by_line.values())


def escape_csv_cell(text: str) -> str:
    """Return `text` as a CSV cell that a spreadsheet will not evaluate as a formula."""
    if text.lstrip().startswith(SPREADSHEET_FORMULA_PREFIXES):
        is_number = not isinstance(canonicalize_label(text.replace(",", ".")), str)
        if not is_number:
            text = "'" + text
    # In some locales, spreadsheets also split cells at semicolons and tabs.
    if re.search(r'[,";\t\r\n]', text):
        return '"' + text.replace('"', '""') + '"'
    return text


def _format_line_range(line_numbers: list[int]) -> str:
    """Return the ascending `line_numbers` as "line 1" or "lines 1 to 3"."""
    if len(line_numbers) == 1:
        return f"line {line_numbers[0]}"
    return f"lines {line_numbers[0]} to {line_numbers[-1]}"


def _compute_start_lines(rows: list[list[str]], first_line_number: int) -> list[int]:
    """Return the line number at which each of `rows` starts, and then that of the next row."""
    line_counts = ("".join(row).count("\n") + 1 for row in rows)
    return list(accumulate(line_counts, initial=first_line_number))


def _make_batch(line_numbers: Sequence[int], columns: Sequence[Sequence[str]]) -> Batch:
    """Return the batch of `columns` at `line_numbers`, and find its rows of only blank cells."""
    empty_rows = []
    if not all(map(str.strip, columns[0])):  # This fast check is sufficient for most batches.
        empty_rows = [i for i, row in enumerate(zip(*columns)) if not any(map(str.strip, row))]
    return Batch(line_numbers, dict(enumerate(columns)), empty_rows)
