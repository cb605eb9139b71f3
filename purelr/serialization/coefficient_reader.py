"""Reading a coefficient file, which is JSON or CSV. See docs/reference/coefficient-files.md."""

from __future__ import annotations

import os
import re
from typing import Any

from purelr.errors import InputError, quote_value
from purelr.readers.csv_reader import DelimitedTable
from purelr.readers.normalization import casefold_text
from purelr.readers.number_parsing import (
    AmbiguousNumberError,
    NumberFormat,
    infer_number_format,
    looks_numeric,
)
from purelr.readers.table import Batch, Table
from purelr.readers.text_file import TextFile
from purelr.serialization.model_reader import read_json_object

SNIFF_BYTES = 1024  # JSON has its first bracket within this many bytes.
JSON_PATTERN = rb"[\s\0\xef\xbb\xbf\xfe\xff]*[{[]"  # after any byte order mark and whitespace
# The start of an estimate. The rest may be invalid, as in "0.5*" or "0.5 (0.1)".
ESTIMATE_START_PATTERN = r"[-+−–—‐‑(\s]*[.,·]?\d"
# Case-folded headers of exponentiated coefficients, as papers, Stata, SPSS and R print them.
RATIO_HEADER_PATTERN = r"odds|\b(a|c|adj)?o\.?r\.?s?\b|\brrr?\b|\bexp\b"
LOGARITHM_HEADER_PATTERN = r"\b(log(?!istic)|ln)"  # as in "log odds" and "ln(OR)"
# Case-folded headers of other statistics, which a table may print before the estimate.
STATISTIC_HEADER_PATTERN = r"(s\.? ?e\.?|std\.? ?err.*|standard error|[pzt]([ ._-]?value)?|n|df)"


def read_coefficient_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the JSON object in `path`, or the equivalent of its CSV table of estimates."""
    if _is_json(path):
        return read_json_object(path)
    try:
        return {"coefficients": _read_estimates(os.fspath(path))}
    except InputError as error:
        # Drop the suggestions, because their options would apply to the data file instead.
        raise InputError(error.message) from None


def _is_json(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` has JSON. A pipe cannot be read twice, so it must have JSON."""
    if not os.path.isfile(path) or os.fspath(path).lower().endswith(".json"):
        return True
    with open(path, "rb") as file:
        return re.match(JSON_PATTERN, file.read(SNIFF_BYTES)) is not None


def _read_estimates(path: str) -> dict[str, float]:
    """Return the second column of the table `path`, by the term names in its first column."""
    table = _open_table(path)
    if len(table.names) < 2:
        raise InputError(f"{path}: expected JSON, or a table of terms and their estimates.")
    batch = table.read_all(range(len(table.names))[:3])
    if not batch.line_numbers:
        raise InputError(f"{path}: there are no coefficients.")
    _check_no_split_estimates(table, batch)
    number_format = infer_number_format(table, batch, [1])
    return _parse_estimates(table, batch, number_format)


def _open_table(path: str) -> Table:
    """Open `path`, which has a header unless its first row has a term and an estimate."""
    table = DelimitedTable(TextFile(path), header=False, decimal=None, delimiter=None)
    first_batch = next(table.iterate_batches(), None)
    if first_batch and len(table.names) > 1:
        is_unnamed_series = not first_batch.get_column(0)[0].strip()  # pandas' header is ",0".
        if _looks_like_estimate(first_batch.get_column(1)[0]) and not is_unnamed_series:
            _check_estimate_header(table, _read_r_header(path, table))
            return DelimitedTable(TextFile(path), header=False, decimal=None, delimiter=None)
    table = DelimitedTable(TextFile(path), header=True, decimal=None, delimiter=None)
    if len(table.names) > 1 and _looks_like_estimate(table.names[1]) and not table.row_name_columns:
        raise InputError(
            f"{path}: the row {quote_value(table.names[0])} has an estimate, but no line above it "
            "names every column. Complete the header, or delete it."
        )
    _check_estimate_header(table, table.names[1] if len(table.names) > 1 else "")
    return table


def _read_r_header(path: str, table: DelimitedTable) -> str:
    """Return the first name in the header of R's write.table that `table` skipped, or "".

    That header is quoted and omits the column of row names, so it is detected as a title.
    """
    title_lines = TextFile(path).head_lines[: table.get_file_format(".").skip_line_count]
    match = re.match(r'"([^"]*)"', title_lines[-1]) if title_lines else None
    return match[1] if match else ""


def _looks_like_estimate(cell: str) -> bool:
    """Return whether `cell` starts with a number, so that its row is not a header."""
    return looks_numeric(cell) or re.match(ESTIMATE_START_PATTERN, cell) is not None


def _check_estimate_header(table: Table, column_name: str) -> None:
    """Raise InputError if `column_name` says that column 2 of `table` is not the estimate."""
    header = casefold_text(column_name).replace("_", " ")
    if re.search(RATIO_HEADER_PATTERN, header) and not re.search(LOGARITHM_HEADER_PATTERN, header):
        raise table.make_cell_error(
            1,
            "these are odds ratios, not coefficients. Put their natural logarithms in the second "
            "column, with the intercept's.",
        )
    if re.fullmatch(STATISTIC_HEADER_PATTERN, header):
        raise table.make_cell_error(
            1, "the second column must have the estimates. Move them there."
        )


def _check_no_split_estimates(table: Table, batch: Batch) -> None:
    """Raise InputError if each estimate in `batch` may have been split at its decimal comma."""
    if table.delimiter != "," or len(table.names) < 3:
        return
    texts = list(map(",".join, zip(batch.get_column(1), batch.get_column(2))))
    if all(re.fullmatch(r"[-+−–\s]*\d+,\d+\s*", text) for text in texts):
        raise table.make_cell_error(
            1,
            f"{quote_value(texts[0])} may be one estimate with a decimal comma, or two cells. "
            "Write the estimates with a decimal point.",
            batch.line_numbers[0],
        )


def _parse_estimates(table: Table, batch: Batch, number_format: NumberFormat) -> dict[str, float]:
    """Return the estimates in `batch`, which has the first two columns of `table`, by term."""
    estimates: dict[str, float] = {}
    for line_number, term, cell in zip(
        batch.line_numbers, batch.get_column(0), batch.get_column(1)
    ):
        name = term.strip()
        if not name or name in estimates:
            problem = f"{quote_value(name)} is repeated." if name else "the term has no name."
            raise table.make_cell_error(0, problem, line_number)
        if looks_numeric(name) and not name.isdecimal():  # An integer is a LIBSVM index.
            problem = f"expected a term name, got {quote_value(name)}. Put the names first."
            raise table.make_cell_error(0, problem, line_number)
        try:
            # Typeset tables have an en dash, or a space, in a negative number.
            estimates[name] = number_format.parse_number(re.sub(r"^\s*[-−–]\s*", "-", cell))
        except AmbiguousNumberError:  # The decimal option applies only to the data file.
            problem = (
                f"{quote_value(cell.strip())} may have a thousands separator. Delete it, or append "
                "a 0 to the estimate if it is the decimal separator."
            )
            raise table.make_cell_error(1, problem, line_number) from None
        except ValueError as error:
            problem = f"{error} Expected the coefficient of {quote_value(name)}, or 0 for none."
            raise table.make_cell_error(1, problem, line_number) from None
    return estimates
