"""Parsing of a table's cells as numbers, categorical values or missing values.

Fitting and prediction both use `parse_cells`, so they read a cell in the same way.
"""

from __future__ import annotations

import re
from array import array
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from purelr.errors import InputError, Suggestion, quote_value
from purelr.linalg.columns import Column, SparseColumn, to_dense
from purelr.preprocessing.column_roles import ColumnRoles
from purelr.preprocessing.levels import LevelLookup
from purelr.readers.normalization import canonicalize_label
from purelr.readers.number_parsing import (
    DECIMAL_SEPARATORS,
    AmbiguousNumberError,
    MissingValueDetector,
    NumberFormat,
    ParsedColumn,
    get_sample_cells,
    is_mostly_numeric,
    looks_numeric,
)
from purelr.readers.table import (
    TEMPORAL_TYPE_DESCRIPTION,
    ZERO_COLUMN,
    Batch,
    Table,
    format_row_location,
)
from purelr.utils.named_tuple import NamedTuple

# Up to this many distinct values are plausible as categories or as missing-value tokens.
MAX_LOW_CARDINALITY = 12
# A value in at most this fraction of the rows may be a typo, and dropping those rows costs little.
RARE_FRACTION = 0.05
# If a column's missing values would drop more of the rows, suggest ignoring the column instead.
MAX_DROPPED_FRACTION = 1 / 3
# The names of the two options that can fix an entire column.
IGNORE = "ignore"
CATEGORICAL = "categorical"


class CellProblem(NamedTuple):
    """A problem in one column, and the options that would fix it."""

    column: int
    line_number: int | None  # Of the first affected cell, or None if it is the entire column.
    message: str
    column_fix: str | None = None  # IGNORE, CATEGORICAL, or None if neither would fix it.
    missing_tokens: Sequence[str] = ()  # Cells to treat as missing. Preferred to `column_fix`.
    alternatives: Sequence[Suggestion] = ()  # Other fixes, among which the user must choose.
    row_count: int = 1  # The number of affected rows.


class ParsedCells(NamedTuple):
    """The used columns of a batch of rows. The dicts are keyed by column index.

    A column is in `numeric_columns` if it is numeric, and in `value_counts` if it is categorical.
    """

    table: Table
    roles: ColumnRoles
    number_format: NumberFormat
    batch: Batch  # The raw cells.
    numeric_columns: dict[int, Column]  # Missing and unparsable cells are NaN.
    value_counts: dict[int, dict[Any, int]]  # The frequency of each non-missing cell.
    missing_rows: dict[int, list[int]]  # Row indices, for each column that has a missing value.
    problems: list[CellProblem]
    dropped_row_count: int = 0  # Rows that `drop_incomplete_rows` removed.
    zero_weight_row_count: int = 0  # Rows that `parse_cells` removed for a weight or trials of 0.

    @property
    def row_count(self) -> int:
        return len(self.batch.line_numbers)

    @property
    def unfilled_rows(self) -> dict[int, list[int]]:
        """The entries of `missing_rows` for the columns that are not imputed."""
        return {j: rows for j, rows in self.missing_rows.items() if j not in self.roles.imputed}

    def enable_imputation(self) -> ParsedCells:
        """Return these training cells, with every feature imputed that can have a fill value.

        That excludes the columns of offsets, and any column with no value in a usable row.
        """
        unusable_rows: set[int] = set()
        for j in self.roles.required:
            unusable_rows.update(self.missing_rows.get(j, ()))
        imputed = set(self.roles.features.values()).difference(self.roles.required)
        for j, rows in self.missing_rows.items():
            if len(unusable_rows.union(rows)) == self.row_count:
                imputed.discard(j)
        return self._replace(roles=self.roles._replace(imputed=imputed))

    def get_incomplete_rows(self) -> set[int]:
        """Return the indices of the rows that have a missing value that is not imputed."""
        return set().union(*self.unfilled_rows.values())

    def drop_incomplete_rows(self) -> ParsedCells:
        """Return the other rows. In their `batch`, parsed numbers replace the raw cells.

        The result has no `missing_rows`. In an imputed column, a missing value remains as NaN, or
        as a cell that is not in `value_counts`.
        """
        incomplete_rows = self.get_incomplete_rows()
        batch = self.batch._replace(cells={**self.batch.cells, **self.numeric_columns})
        if not incomplete_rows:
            return self._replace(batch=batch, missing_rows={})
        batch = batch.drop_rows(incomplete_rows)
        return self._replace(
            batch=batch,
            numeric_columns={j: batch.cells[j] for j in self.numeric_columns},
            value_counts={
                j: Counter(filter(counts.__contains__, batch.get_column(j)))
                for j, counts in self.value_counts.items()
            },
            missing_rows={},
            dropped_row_count=len(incomplete_rows),
        )


def parse_cells(
    table: Table,
    batch: Batch,
    roles: ColumnRoles,
    *,
    number_format: NumberFormat,
    missing_detector: MissingValueDetector,
    level_lookups: Mapping[int, LevelLookup],
) -> ParsedCells:
    """Parse the columns that `roles` uses in `batch`, which is a batch of rows from `table`.

    Numbers are parsed with `number_format`, and `missing_detector` identifies missing values.
    `level_lookups` has a fitted model's levels by column, and is empty for training data.

    Empty rows and rows with zero weight or zero trials are dropped, and their other cells are not
    validated. Invalid cells are reported in `problems`, so that one error can list them all.
    """
    used_cells = {j: batch.cells[j] for j in roles.columns}
    batch = Batch(batch.line_numbers, used_cells).drop_rows(batch.empty_rows)
    zero_weight_rows = _find_zero_weight_rows(table, batch, roles, number_format, missing_detector)
    batch = batch.drop_rows(zero_weight_rows)

    numeric_columns: dict[int, Column] = {}
    value_counts: dict[int, dict[Any, int]] = {}
    missing_rows_by_column: dict[int, list[int]] = {}
    problems: list[CellProblem] = []
    categorical_columns = {*roles.categorical, *roles.by_role.values()} - roles.numeric
    for j, column in batch.cells.items():
        is_categorical = j in categorical_columns
        if column is ZERO_COLUMN and not is_categorical and not missing_detector.numeric_codes:
            numeric_columns[j] = ZERO_COLUMN  # A fast path for most columns of sparse data.
            continue
        if j in table.unsupported_types:
            type_description = table.unsupported_types[j]
            # Dates and durations are valid as levels.
            if not (is_categorical and type_description == TEMPORAL_TYPE_DESCRIPTION):
                message = f"the values are {type_description}, which a model cannot use."
                problems.append(
                    CellProblem(column=j, line_number=None, message=message, column_fix=IGNORE)
                )
                continue

        parsed: ParsedColumn | None
        if is_categorical:
            parsed = None
        elif j in roles.numeric or isinstance(column, SparseColumn):
            parsed = number_format.parse_column(batch, j, missing_detector)
        else:
            parsed = _parse_if_numeric(batch, j, number_format, missing_detector)

        if parsed is None:
            value_counts[j], missing_rows = _count_values(
                batch.get_column(j), missing_detector, level_lookups.get(j)
            )
        else:
            values = parsed.values
            # An array needs a quarter of the memory of a list of floats.
            numeric_columns[j] = array("d", values) if isinstance(values, list) else values
            missing_rows = parsed.missing_rows
            if parsed.parse_errors:
                problems.append(_diagnose_parse_errors(batch, j, parsed.parse_errors))
        if missing_rows:
            missing_rows_by_column[j] = missing_rows
    return ParsedCells(
        table=table,
        roles=roles,
        number_format=number_format,
        batch=batch,
        numeric_columns=numeric_columns,
        value_counts=value_counts,
        missing_rows=missing_rows_by_column,
        problems=problems,
        zero_weight_row_count=len(zero_weight_rows),
    )


def check_split_missing_tokens(cells: ParsedCells, tokens: Sequence[str] | None) -> None:
    """Raise InputError if the missing-value `tokens` may be one cell that was split at a comma.

    For example, the list -99,9 has two tokens, which do not match the number -99,9 in a file.
    """
    if tokens is None or len(tokens) < 2 or cells.table.source is None:
        return
    joined_pairs = map(",".join, zip(tokens, tokens[1:]))
    for joined_token in dict.fromkeys([",".join(tokens), *joined_pairs]):
        if joined_token in tokens:
            continue
        for j in cells.batch.cells:
            i = _find_token_row(cells, j, joined_token)
            if i is not None:
                raise cells.table.make_cell_error(
                    j,
                    f"{quote_value(joined_token)} is in the data, but was split at its comma in "
                    "the list of missing-value tokens. If it is one token, enclose it in double "
                    "quotes, and protect those from the shell. Otherwise reorder the tokens.",
                    cells.batch.line_numbers[i],
                )


def _find_token_row(cells: ParsedCells, j: int, token: str) -> int | None:
    """Return the first row in which column `j` equals `token`, which has a comma, or None."""
    canonicalize_cell: Callable[[object], float | str] = canonicalize_label
    if cells.number_format.decimal_separator == ",":
        canonicalize_cell = cells.number_format.canonicalize_cell
    elif "," not in cells.batch.get_packed_text(j):
        return None
    value = canonicalize_cell(token)
    column = cells.batch.get_column(j)
    matching_cells = {cell for cell in set(column) if canonicalize_cell(cell) == value}
    return next((i for i, cell in enumerate(column) if cell in matching_cells), None)


def is_rare(affected_row_count: int, row_count: int) -> bool:
    """Return whether `affected_row_count` is one row, or at most RARE_FRACTION of `row_count`."""
    return affected_row_count <= max(1, RARE_FRACTION * row_count)


def _parse_if_numeric(
    batch: Batch, j: int, number_format: NumberFormat, missing_detector: MissingValueDetector
) -> ParsedColumn | None:
    """Infer the type of column `j` of `batch`, and return it parsed if it is numeric, else None."""
    present_cells = (
        cell for cell in get_sample_cells(batch, j) if not missing_detector.is_missing_number(cell)
    )
    parsed = None
    if looks_numeric(next(present_cells, None)):
        parsed = number_format.parse_column(batch, j, missing_detector)
        is_mostly_present = 2 * len(parsed.missing_rows) < len(batch.line_numbers)
        if is_mostly_present and not parsed.parse_errors:
            return parsed  # This is the common case, and it avoids counting the cells.
    if not is_mostly_numeric(Counter(batch.get_column(j)), missing_detector):
        return None
    if parsed is None:
        parsed = number_format.parse_column(batch, j, missing_detector)
    return parsed


def _count_values(
    column: Sequence[Any], missing_detector: MissingValueDetector, lookup: LevelLookup | None
) -> tuple[dict[Any, int], list[int]]:
    """Return the frequency of each non-missing cell in `column`, and the missing row indices."""
    counts = Counter(column)
    if lookup is None:
        missing_cells = missing_detector.find_missing_cells(counts, counts)
    else:
        # A level of the fitted model is never a missing value.
        candidates = missing_detector.find_missing_cells(counts, lookup.names)
        missing_cells = {cell for cell in candidates if lookup.find_index(cell) is None}
    if not missing_cells:
        return counts, []
    present_counts = {cell: count for cell, count in counts.items() if cell not in missing_cells}
    missing_rows = [i for i, cell in enumerate(column) if cell in missing_cells]
    return present_counts, missing_rows


def _diagnose_parse_errors(
    batch: Batch, j: int, parse_errors: Mapping[int, ValueError]
) -> CellProblem:
    """Return the problem for `parse_errors`, by row index, in the numeric column `j` of `batch`."""
    for i, error in parse_errors.items():
        if isinstance(error, AmbiguousNumberError):
            return CellProblem(
                column=j,
                line_number=batch.line_numbers[i],
                message=str(error),
                alternatives=[{"decimal": name} for name in DECIMAL_SEPARATORS],
            )

    invalid_rows = sorted(parse_errors)
    first_row = invalid_rows[0]
    problem = CellProblem(
        column=j,
        line_number=batch.line_numbers[first_row],
        message=str(parse_errors[first_row]),
        column_fix=IGNORE,
        row_count=len(invalid_rows),
    )
    are_errors_rare = is_rare(len(invalid_rows), len(batch.line_numbers))
    if not are_errors_rare:
        # A few repeated values, such as 0, 1, 2 and 3+, are categories.
        counts = Counter(batch.get_column(j))
        if len(counts) <= MAX_LOW_CARDINALITY and min(counts.values()) > 1:
            return problem._replace(column_fix=CATEGORICAL)

    # A few distinct tokens are typos if they are rare, and missing values if they have no digits.
    invalid_cells = batch.get_cells(j, invalid_rows)
    tokens = list(dict.fromkeys(str(cell).strip() for cell in invalid_cells))
    has_few_tokens = len(tokens) <= MAX_LOW_CARDINALITY
    if has_few_tokens and (are_errors_rare or not re.search(r"\d", "".join(tokens))):
        message = f"{problem.message} Correct the value if it is a typo."
        return problem._replace(message=message, missing_tokens=tokens)
    return problem._replace(message=f"{problem.message} Use numbers without units or symbols.")


def _find_zero_weight_rows(
    table: Table,
    batch: Batch,
    roles: ColumnRoles,
    number_format: NumberFormat,
    missing_detector: MissingValueDetector,
) -> set[int]:
    """Return the rows of `batch` with zero weight or zero trials.

    Raises InputError for a negative weight or an invalid count. Missing and unparsable cells are
    NaN, which passes every check here. They are reported later, with the other problems.
    """

    def parse_role_column(role: str) -> Sequence[float]:
        parsed = number_format.parse_column(batch, roles.by_role[role], missing_detector)
        return to_dense(parsed.values, len(batch.line_numbers))

    zero_weight_rows: set[int] = set()
    if "weight" in roles.by_role:
        for i, weight in enumerate(parse_role_column("weight")):
            if weight < 0:
                message = f"the weight {weight:g} is negative."
                raise table.make_cell_error(roles.by_role["weight"], message, batch.line_numbers[i])
            if weight == 0:
                zero_weight_rows.add(i)

    for role in ("trials", "failures"):
        if role not in roles.by_role:
            continue
        count_pairs = zip(parse_role_column("label"), parse_role_column(role))
        for i, (successes, role_count) in enumerate(count_pairs):
            failures = role_count if role == "failures" else role_count - successes
            if successes == failures == 0:
                zero_weight_rows.add(i)
            is_invalid = successes < 0 or failures < 0 or successes % 1 > 0 or failures % 1 > 0
            if is_invalid and i not in zero_weight_rows:
                location = format_row_location(table.source, batch.line_numbers[i])
                message = f"{successes:g} with {role_count:g} {role} is not a count of successes."
                if 0 < successes < 1:
                    message += " Multiply a proportion by its number of trials."
                raise InputError(f"{location}: {message}")
    return zero_weight_rows
