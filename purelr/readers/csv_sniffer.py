"""Detect the delimiter, the header and the title lines of a delimited file from its first lines.

`detect_layout` is the entry point. A *title* is any text that precedes the table, such as a
caption or comments. The *width* of a row is its number of cells.
"""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from purelr.errors import InputError, quote_value
from purelr.readers.normalization import casefold_text, normalize_text
from purelr.readers.number_parsing import MissingValueDetector, looks_numeric
from purelr.readers.table import generate_column_names
from purelr.readers.text_file import HEAD_ROWS, MAX_LINE_LENGTH, TextFile, is_comment
from purelr.utils.named_tuple import NamedTuple

# The non-blank rows, by the 1-based number of the line on which each ends.
RowsByLine = dict[int, list[str]]

# The earlier candidate wins a tie. The comma comes late because it may be a decimal separator.
CANDIDATE_DELIMITERS = "\t;,|"
WHITESPACE_DELIMITER = " "  # It represents any run of spaces and tabs.
NAMED_DELIMITERS = {"space": WHITESPACE_DELIMITER, "tab": "\t", "\\t": "\t"}
# It matches a semicolon, a vertical bar, or a comma that is not between two digits.
UNAMBIGUOUS_DELIMITER_PATTERN = r"[;|]|(?<!\d),|,(?!\d)"
MAX_COLUMNS = 100_000  # A wider table is sparse, and should be in the LIBSVM format.
DELIMITER_SAMPLE_LINES = 50  # In a sample of this size, the data rows outnumber the title lines.


class CsvLayout(NamedTuple):
    """The structure of a delimited file, as detected from its first lines."""

    delimiter: str
    names: list[str]  # the column names
    skip_line_count: int  # the number of lines before the data
    title_line_numbers: list[
        int
    ]  # the numbers of the skipped lines, except blank ones and the header
    has_row_names: bool  # whether the header has no name for the first column


def detect_layout(text_file: TextFile, header: bool | None, delimiter: str | None) -> CsvLayout:
    """Return the layout of `text_file`.

    `header` and `delimiter` are the user's options, or None to detect each. Raise InputError if
    the file is empty or too wide, or if its header is ambiguous.
    """
    source = text_file.name
    head_lines = list(text_file.head_lines)
    # Excel's "sep=;" directive is not a row. It is blanked so that line numbers do not change.
    has_sep_directive = head_lines[0].strip('"').lower().startswith("sep=")
    if has_sep_directive:
        head_lines[0] = "\n"
    masked_line_count = _count_masked_comments(head_lines)
    lines = ["\n"] * masked_line_count + head_lines[masked_line_count:]

    if delimiter is None:
        delimiter = _detect_delimiter(source, lines)
    else:
        delimiter = _parse_delimiter_option(delimiter)
    rows = _parse_rows(source, lines, delimiter)
    if not rows:
        raise InputError(f"{source}: the file is empty.")
    width = _detect_table_width(rows)

    if header is False:
        names = [""] * width
        title_line_numbers = _find_headerless_title(head_lines, delimiter, width)
        directive_line_count = 1 if has_sep_directive else 0
        skip_line_count = max(title_line_numbers, default=directive_line_count)
    else:
        header_line_number = _find_header_line(source, rows, width, is_explicit=bool(header))
        data_rows = {number: row for number, row in rows.items() if number > header_line_number}
        names = _parse_column_names(
            rows[header_line_number], data_rows, width=width, lines=lines, delimiter=delimiter
        )
        title_line_numbers = list(range(1, masked_line_count + 1))
        title_line_numbers += [number for number in rows if number < header_line_number]
        skip_line_count = header_line_number

    _check_column_limit(source, len(names))
    default_names = generate_column_names(len(names))
    return CsvLayout(
        delimiter=delimiter,
        names=[name or default_name for name, default_name in zip(names, default_names)],
        skip_line_count=skip_line_count,
        title_line_numbers=title_line_numbers,
        has_row_names=header is not False and len(names) > 1 and not names[0],
    )


def make_csv_reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    """Return a `csv.reader` that splits `lines` at `delimiter`.

    If `strict` is true, invalid quoting raises `csv.Error`.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    if delimiter == WHITESPACE_DELIMITER:
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    lines = (_convert_escaped_quotes(line, delimiter) if '\\"' in line else line for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


# Splitting lines into rows


def _convert_escaped_quotes(line: str, delimiter: str) -> str:
    """Return `line` with its backslash-escaped quotes doubled, if only that makes it valid CSV.

    R's write.table escapes a quote inside a cell with a backslash, whereas CSV doubles the quote.
    """
    converted_line = line.replace('\\"', '""')
    if _is_valid_csv(converted_line, delimiter) and not _is_valid_csv(line, delimiter):
        return converted_line
    return line


def _is_valid_csv(line: str, delimiter: str) -> bool:
    """Return whether a strict `csv.reader` with `delimiter` accepts `line`."""
    try:
        list(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _count_masked_comments(lines: list[str]) -> int:
    """Return the number of leading comments in `lines` that layout detection must ignore.

    More than two comment lines could outnumber the data rows. The last comment is never ignored,
    because it may be the header.
    """
    comment_count = len(list(takewhile(is_comment, lines)))
    return comment_count - 1 if 2 < comment_count < len(lines) else 0


def _parse_rows(source: str, lines: list[str], delimiter: str) -> RowsByLine:
    """Return the non-blank rows of `lines`, split at `delimiter`. Errors name the file `source`."""
    rows = {}
    reader = make_csv_reader(lines, delimiter)
    try:
        for row in reader:
            # Whitespace may be only a candidate, and a long text cell contains many spaces.
            if delimiter != WHITESPACE_DELIMITER:
                _check_column_limit(source, len(row))
            if any(map(str.strip, row)):
                rows[reader.line_num] = row
    except csv.Error as error:
        raise InputError(f"{source}, line {reader.line_num}: {error}.") from None
    return rows


def _check_column_limit(source: str, column_count: int) -> None:
    """Raise InputError if `column_count`, for the file `source`, exceeds MAX_COLUMNS."""
    if column_count > MAX_COLUMNS:
        raise InputError(f"{source}: over {MAX_COLUMNS:,} columns; use the LIBSVM format.")


def _count_nonblank(cells: list[str]) -> int:
    """Return the number of `cells` that contain more than whitespace."""
    return len(list(filter(None, map(str.strip, cells))))


def _find_modal_width(rows: RowsByLine) -> tuple[int, int]:
    """Return the most frequent width above 1 in `rows`, and its frequency. Ties go to the wider."""
    frequencies = Counter(len(row) for row in rows.values() if len(row) > 1)
    modal_width = max(frequencies, key=lambda width: (frequencies[width], width), default=1)
    return modal_width, frequencies[modal_width]


def _detect_table_width(rows: RowsByLine) -> int:
    """Return the modal width of `rows`, less the empty trailing columns that spreadsheets write."""
    width, _ = _find_modal_width(rows)
    while width > 1 and not any(_count_nonblank(row[width - 1 : width]) for row in rows.values()):
        width -= 1
    return width


# Detecting the delimiter


def _parse_delimiter_option(delimiter: str) -> str:
    """Return the character that the option value `delimiter` specifies."""
    character = NAMED_DELIMITERS.get(str(delimiter), str(delimiter))
    if len(character) != 1 or character in '"\r\n\0':
        raise InputError(
            f'delimiter must be one character, "space" or "tab", got {quote_value(delimiter)}.'
        )
    return character


def _detect_delimiter(source: str, lines: list[str]) -> str:
    """Return the delimiter that splits the most of `lines` into rows of equal width."""
    lines = [line for line in lines if line.strip()][:DELIMITER_SAMPLE_LINES]

    # The score of a candidate is the number of rows that have the modal width.
    scores = {}
    for candidate in CANDIDATE_DELIMITERS:
        if any(candidate in line for line in lines):
            _, scores[candidate] = _find_modal_width(_parse_rows(source, lines, candidate))
    best_delimiter = max(scores, key=scores.__getitem__, default=",")
    best_score = scores.get(best_delimiter, 0)
    if best_score == len(lines):
        return best_delimiter
    if best_delimiter == "\t" and 2 * best_score > len(lines):
        return best_delimiter

    # Spaces are frequent inside text cells, so whitespace is a candidate only if most lines
    # contain no other delimiter.
    delimited_lines = [
        line for line in lines if re.search(UNAMBIGUOUS_DELIMITER_PATTERN, _strip_quoted_text(line))
    ]
    if 2 * len(delimited_lines) >= len(lines):
        return best_delimiter

    rows = _parse_rows(source, lines, WHITESPACE_DELIMITER)
    _, whitespace_score = _find_modal_width(rows)
    first_row = next(iter(rows.values()), [])
    if len(first_row) > 1 and 2 * whitespace_score >= len(rows) and whitespace_score > best_score:
        return WHITESPACE_DELIMITER
    return best_delimiter


def _strip_quoted_text(line: str) -> str:
    """Return the parts of `line` that are outside double quotes."""
    return "".join(line.split('"')[::2])


# Detecting the header and the title


def _find_headerless_title(lines: list[str], delimiter: str, width: int) -> list[int]:
    """Return the numbers of the leading `lines` that cannot be data, in a file with no header.

    A line with `width` cells is a data row even if the cells are empty. So a title line has fewer
    cells, and also contains no number and no unclosed quote.
    """
    title_line_numbers = []
    for line_number, line in enumerate(lines, start=1):
        row: list[str] = next(make_csv_reader([line], delimiter), [])
        has_unclosed_quote = line.count('"') % 2 == 1
        if len(row) >= width or any(map(looks_numeric, row)) or has_unclosed_quote:
            break
        if row:
            title_line_numbers.append(line_number)
    return title_line_numbers


def _find_header_line(source: str, rows: RowsByLine, width: int, is_explicit: bool) -> int:
    """Return the line number of the header among `rows`, in a table of `width` columns.

    If no row looks like a header, raise InputError, unless `is_explicit`: the user has specified
    that there is a header.
    """
    header_line_number = _find_header_candidate(rows, width)
    if header_line_number is not None:
        _check_no_partial_header(source, rows, width, header_line_number)
        return header_line_number

    min_cell_count = min(width - 1, 2)  # A row with fewer non-blank cells is a title.
    first_line_number = min(
        (number for number, row in rows.items() if _count_nonblank(row) >= min_cell_count),
        default=min(rows),
    )
    if is_explicit:
        return first_line_number
    raise InputError(
        f"{source}, line {first_line_number}: this looks like data, not column names. "
        "Specify whether the file has a header.",
        [{"header": False}, {"header": True}],
    )


def _find_header_candidate(rows: RowsByLine, width: int) -> int | None:
    """Return the line number of the most likely header among `rows`, or None if there is none.

    That is the first row that names all `width` columns, or else the last row before the data.
    The first column may be unnamed, since it may contain row names.
    """
    line_numbers = list(rows)
    row_list = list(rows.values())
    for i, row in enumerate(row_list):
        rows_below = row_list[i + 1 : i + HEAD_ROWS]
        if _is_split_title(row, rows_below, width):
            continue
        if _count_nonblank(row) > 1 and _is_data_row(row, rows_below):
            if i == 0:
                return None
            is_after_title = width > 2 and _count_nonblank(row_list[i - 1]) == 1
            return None if is_after_title else line_numbers[i - 1]
        is_single_number = width == 1 and looks_numeric(row[0])
        if _count_nonblank(row[1:]) >= width - 1 and not is_single_number:
            return line_numbers[i]
    return None


def _is_split_title(row: list[str], rows_below: list[list[str]], width: int) -> bool:
    """Return whether `row` is a title that splits into over `width` cells, above a full header."""
    if _count_nonblank(row) <= width or not rows_below:
        return False
    next_row, *later_rows = rows_below
    return _count_nonblank(next_row) == width and not _is_data_row(next_row, later_rows)


def _check_no_partial_header(
    source: str, rows: RowsByLine, width: int, header_line_number: int
) -> None:
    """Raise InputError if a row above `header_line_number` may be the actual header.

    A header with a blank name looks like a title, and a data row of text below it then looks like
    the header.
    """
    partial_line_numbers = [
        number
        for number, row in rows.items()
        if number < header_line_number
        and len(row) == width
        and width / 2 <= _count_nonblank(row) < width
    ]
    if not partial_line_numbers:
        return
    rows_below = [row for number, row in rows.items() if number > header_line_number]
    if not _has_repeated_cell(rows[header_line_number], rows_below):
        return
    line_number = partial_line_numbers[-1]
    cells = [cell.strip() for cell in rows[line_number]]
    column_number = cells.index("") + 1
    raise InputError(
        f"{source}, line {line_number}: column {column_number} has a blank name, or else this line "
        "is a title. Name the column, or delete the title."
    )


def _has_repeated_cell(row: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether a non-blank cell of `row` occurs again in its column of `rows_below`."""
    return any(
        cell.strip() and casefold_text(cell) in map(casefold_text, column)
        for cell, column in zip(row, zip(*rows_below))
    )


def _is_data_row(row: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether `row` resembles `rows_below`, instead of containing their column names."""
    # pandas' default column names are 0, 1, 2, …
    pandas_names = [str(j) for j in range(_count_nonblank(row))]
    if len(row) > 3 and [cell for cell in row if cell] == pandas_names:
        return False

    def get_column_below(j: int) -> list[str]:
        """Return column `j` of `rows_below`, without copies of `row`, such as a repeated header."""
        return [other_row[j] for other_row in rows_below if j < len(other_row) and other_row != row]

    def is_repeated_below(j: int) -> bool:
        return casefold_text(row[j]) in map(casefold_text, get_column_below(j))

    def is_only_unique_value(j: int) -> bool:
        """Return whether `row[j]` is absent from column `j` below, where every value repeats."""
        return not is_repeated_below(j) and 1 not in Counter(get_column_below(j)).values()

    # The last non-blank cell is usually the label, and a label occurs in other rows too.
    label_index = max(j for j, cell in enumerate(row) if cell.strip())
    numeric_indices = {j for j, cell in enumerate(row) if looks_numeric(cell)}
    has_pandas_names_after_index = row[1:3] == ["0", "1"]
    if numeric_indices and is_repeated_below(label_index) and not has_pandas_names_after_index:
        return True

    missing_detector = MissingValueDetector()
    text_indices = [
        j
        for j, cell in enumerate(row)
        if j not in numeric_indices and not missing_detector.is_missing_number(cell)
    ]
    # Text directly above a number is a column name.
    if any(looks_numeric(cell) for j in text_indices for cell in get_column_below(j)[:1]):
        return False
    # A row is data if it has no text, or if most of its text cells occur again.
    if not text_indices or 2 * sum(map(is_repeated_below, text_indices)) > len(text_indices):
        return True
    # A unique cell indicates a name only if the values below it are not unique as well.
    return is_repeated_below(label_index) and not any(map(is_only_unique_value, text_indices))


def _parse_column_names(
    header_row: list[str], data_rows: RowsByLine, *, width: int, lines: list[str], delimiter: str
) -> list[str]:
    """Return the name of each column in `header_row`, or "" for a column that has none."""
    names = list(map(normalize_text, header_row))
    if names[0] == "#" and len(names) > width:  # NumPy's savetxt writes the header as a comment.
        names.pop(0)
    is_one_name_short = _count_nonblank(names) == width - 1 and all(
        len(row) > len(names) for row in data_rows.values()
    )
    if is_one_name_short and data_rows and _has_row_names(data_rows, lines, delimiter):
        names.insert(0, "")
    while len(names) > width and not names[-1]:
        names.pop()
    return names


def _has_row_names(data_rows: RowsByLine, lines: list[str], delimiter: str) -> bool:
    """Return whether `data_rows`, which are one cell wider than the header, start with row names.

    R's write.table writes that format. The extra cell could also come from a number that was split
    at its decimal comma, or from a column whose name is missing.
    """
    first_cells = [row[0] for row in data_rows.values()]
    if len(set(first_cells)) < len(first_cells):
        return False
    if all(lines[line_number - 1].startswith('"') for line_number in data_rows):
        return True
    if delimiter == ",":
        return False
    # Unquoted row names are either row numbers, in any order, or all non-numeric.
    return all(map(str.isdecimal, first_cells)) or not any(map(looks_numeric, first_cells))
