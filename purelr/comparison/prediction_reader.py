"""Reads another program's predictions, and aligns them with the rows of a table."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from purelr.errors import InputError, format_name_list
from purelr.linalg.columns import to_dense
from purelr.model.coefficient_classes import find_class_index, list_plausible_orders
from purelr.model.prediction import get_output_column_names
from purelr.options.definitions import Options
from purelr.preprocessing.levels import LevelLookup
from purelr.readers.csv_reader import DelimitedTable
from purelr.readers.csv_sniffer import detect_layout, make_csv_reader
from purelr.readers.number_parsing import (
    NUMBER_PATTERN,
    MissingValueDetector,
    attach_number_format,
    looks_numeric,
)
from purelr.readers.table import Table
from purelr.readers.text_file import TextFile
from purelr.utils.class_shape import get_scored_classes

# If the probability column is ambiguous, the error suggests at most this many, to stay short.
MAX_SUGGESTED_COLUMNS = 4


class ExternalPredictions(NamedTuple):
    """The predictions that another program wrote to `table`."""

    table: Table
    column_indices: list[int]  # the probability columns of `table`, one for each score
    line_numbers: list[int]  # of each row of `table`
    probabilities: list[list[float]]  # one column for each score, with NaN for an empty cell
    # Each row's class in the `prediction` column, or None for no known class. The list is empty if
    # there is no such column.
    class_indices: list[int | None]

    def align_with_rows(
        self, scored_rows: Sequence[int], table_row_count: int, table_name: str
    ) -> tuple[ExternalPredictions, int]:
        """Return the predictions for `scored_rows`, and the number of other rows that have one.

        `scored_rows` has the indices of the rows that the model scores, out of `table_row_count`
        rows in the data table `table_name`. The unscored rows must be all present or all absent.
        Raises InputError if the row counts do not match, or a scored row has no valid probability.
        """
        are_rows_empty = map(all, zip(*(map(math.isnan, column) for column in self.probabilities)))
        nonempty_rows = [i for i, is_empty in enumerate(are_rows_empty) if not is_empty]
        has_matching_count = len(nonempty_rows) == len(scored_rows)

        # The other program may or may not have written empty rows at the end.
        covers_scored_rows = len(self.line_numbers) > scored_rows[-1]
        fits_in_table = max(nonempty_rows, default=0) < table_row_count
        if covers_scored_rows and fits_in_table:
            row_indices = scored_rows
        elif has_matching_count:
            row_indices = nonempty_rows
        else:
            raise self._make_row_count_error(len(nonempty_rows), table_row_count, table_name)
        self._check_probabilities(row_indices, may_be_permuted=has_matching_count)

        extra_row_count = 0
        if len(scored_rows) < table_row_count:
            rows_with_class = [i for i, k in enumerate(self.class_indices) if k is not None]
            extra_row_count = len({*nonempty_rows, *rows_with_class}.difference(row_indices))

        aligned = self._replace(
            line_numbers=[self.line_numbers[i] for i in row_indices],
            probabilities=[[column[i] for i in row_indices] for column in self.probabilities],
        )
        if self.class_indices:
            aligned = aligned._replace(class_indices=[self.class_indices[i] for i in row_indices])
        return aligned, extra_row_count

    def _make_row_count_error(
        self, row_count: int, table_row_count: int, table_name: str
    ) -> InputError:
        """Return the error for `row_count` predictions of a table with `table_row_count` rows."""
        message = (
            f"{self.table.display_name} has {row_count:,} rows of probabilities, but {table_name} "
            f"has {table_row_count:,} rows. They must be the same rows, in the same order."
        )
        is_headerless_file = self.table.source is not None and not self.table.has_names
        if is_headerless_file and row_count == table_row_count + 1:
            message += " If the first line is a header, delete it."
        return InputError(message)

    def _check_probabilities(self, row_indices: Sequence[int], may_be_permuted: bool) -> None:
        """Raise InputError unless every value in the rows `row_indices` is between 0 and 1."""
        for column_index, column in zip(self.column_indices, self.probabilities):
            for i in row_indices:
                if 0 <= column[i] <= 1:
                    continue
                if math.isnan(column[i]):
                    problem = "the probability is missing, but the model scores this row."
                    if may_be_permuted:
                        problem += " The rows may be in a different order."
                else:
                    problem = f"expected a probability between 0 and 1, got {column[i]:.9g}."
                raise _make_cell_error(self.table, column_index, problem, self.line_numbers[i])


def read_external_predictions(
    source: Any,
    classes: Sequence[object],
    column: str | None,
    read_options: Options,
    column_classes: Sequence[str] | None = None,
) -> ExternalPredictions:
    """Read the predictions in `source`, a path or a Python object, for a model with `classes`.

    `column` names the positive class's probability column, or is None to detect it.
    `column_classes` has the class of each unnamed column, and `read_options` the format of a file.
    Raises InputError if the probabilities cannot be found or parsed, or their order is ambiguous.
    """
    if isinstance(source, (str, os.PathLike)):
        table = _open_file(os.fspath(source), read_options)
    else:
        table = _open_python_object(source)
    column_indices = _find_probability_columns(table, classes, column, column_classes)
    class_column_index = _find_class_column(table, column_indices)

    line_numbers: list[int] = []
    probabilities: list[list[float]] = [[] for _ in column_indices]
    class_indices: list[int | None] = []
    batches = table.iterate_batches()
    for batch, number_format in attach_number_format(table, batches, column_indices, None):
        line_numbers += batch.line_numbers
        for column_index, values in zip(column_indices, probabilities):
            parsed = number_format.parse_column(batch, column_index, MissingValueDetector())
            if parsed.parse_errors:
                i, error = next(iter(parsed.parse_errors.items()))
                raise _make_cell_error(table, column_index, str(error), batch.line_numbers[i])
            values += to_dense(parsed.values, len(batch.line_numbers))
        if class_column_index is not None:
            lookup = LevelLookup(classes, number_format, casefold_codes=len(classes) == 2)
            class_indices += _parse_class_indices(batch.get_column(class_column_index), lookup)
    return ExternalPredictions(table, column_indices, line_numbers, probabilities, class_indices)


def _parse_class_indices(cells: Sequence[object], lookup: LevelLookup) -> Iterator[int | None]:
    """Return the index in `lookup` of the class in each of `cells`, or None for no known class."""
    # `predict` prefixes an apostrophe to a class that a spreadsheet would evaluate as a formula.
    escaped_labels: dict[object, int] = {f"'{label}": k for k, label in enumerate(lookup.names)}
    index_by_cell = {}
    for cell in set(cells):
        index = lookup.find_index(cell)
        index_by_cell[cell] = escaped_labels.get(cell) if index is None else index
    return map(index_by_cell.__getitem__, cells)


def _open_python_object(source: Any) -> Table:
    """Return the list, array, dict or data frame `source` as a table."""
    from purelr.readers.in_memory_reader import InMemoryTable  # The command line never needs it.

    if isinstance(source, list):
        # `predict_proba` returns a single None for an unscored row, even if the others are lists.
        first_list_row = next((row for row in source if isinstance(row, (list, tuple))), None)
        if first_list_row is not None:
            empty_row = [None] * len(first_list_row)
            source = [empty_row if row is None else row for row in source]
    try:
        table = InMemoryTable(source, names=None, expected_names=None, role_arrays={})
    except InputError:
        raise InputError(
            "probabilities must be a path, or a list that has for each row either a number or a "
            "list with one number for each class."
        ) from None
    table.display_name = "probabilities"
    return table


def _open_file(path: str, options: Options) -> Table:
    """Open the file `path`, and detect each part of its format that `options` does not specify."""
    try:
        text_file = TextFile(path, options.explicit_values.get("encoding"))
        delimiter = options.delimiter
        if delimiter is None and _is_single_column(text_file):
            delimiter = ";"  # This makes any comma a decimal separator.
        header = options.header
        if header is None:
            header = _has_header(text_file, delimiter)
        return DelimitedTable(text_file, header, options.decimal, delimiter)
    except InputError as error:
        # Drop the suggestions, because their options would apply to the data file instead.
        raise InputError(error.message) from None


def _is_single_column(text_file: TextFile) -> bool:
    """Return whether each line of `text_file` is one number, apart from an optional header."""
    lines = [line.strip() for line in text_file.head_lines if line.strip()]
    # The first line may be a column's name, unless it has a comma.
    if lines and "," not in lines[0]:
        lines = lines[1:]
    return bool(lines) and all(re.fullmatch(NUMBER_PATTERN, line) for line in lines)


def _has_header(text_file: TextFile, delimiter: str | None) -> bool:
    """Return whether `text_file` has a header. A row of numbers and missing values is not one."""
    layout = detect_layout(text_file, header=False, delimiter=delimiter)
    if layout.title_line_numbers:
        return True
    lines = text_file.head_lines[layout.skip_line_count :]
    first_row = next(make_csv_reader(lines, layout.delimiter))
    if not first_row[0].strip() and first_row[1:2] == ["0"]:
        return True  # pandas writes this header for an index and an unnamed column.
    missing_values = MissingValueDetector()
    is_data_row = all(
        looks_numeric(cell) or missing_values.is_missing_number(cell) for cell in first_row
    )
    return not is_data_row


def _find_probability_columns(
    table: Table,
    classes: Sequence[object],
    column: str | None,
    column_classes: Sequence[str] | None,
) -> list[int]:
    """Return the index in `table` of each score's probability column. `column` may name it."""
    if column is None and not table.has_names and len(table.names) == len(classes):
        class_indices = _match_unnamed_columns(table, classes, column_classes)
        return [class_indices.index(k) for k in get_scored_classes(len(classes))]
    if column_classes is not None:
        raise InputError(
            f"{table.display_name}: classes applies only to probabilities that have no header, and "
            "one column for each class."
        )
    if len(classes) > 2:
        if column is not None:
            raise InputError(
                f"column={column!r} selects one column, but the model has {len(classes)} classes "
                "and needs a column for each."
            )
        return _find_multiclass_columns(table, classes)
    if column is not None:
        return [table.find_column(column)]
    return [_find_positive_class_column(table, classes)]


def _match_unnamed_columns(
    table: Table, classes: Sequence[object], explicit_classes: Sequence[str] | None
) -> list[int]:
    """Return the index in `classes` of each column of `table`, which has one for each class."""
    if explicit_classes is None:
        orders = list_plausible_orders(classes)
        if len(orders) > 1:
            raise InputError(
                f"{table.display_name}: the columns have no names, and libraries order the classes "
                f"{format_name_list(classes)} differently. Set classes to the columns' order.",
                [{"classes": list(map(str, order))} for order in orders],
            )
        return list(range(len(classes)))
    matches = (find_class_index(classes, label) for label in explicit_classes)
    class_indices = [index for index in matches if index is not None]
    if len(explicit_classes) != len(classes) or len(set(class_indices)) != len(classes):
        raise InputError(
            f"classes must list each of {format_name_list(classes)} once, got "
            f"{format_name_list(explicit_classes)}."
        )
    return class_indices


def _find_multiclass_columns(table: Table, classes: Sequence[object]) -> list[int]:
    """Return the index in `table` of the probability column of each of `classes`."""
    _, *expected_names = get_output_column_names(classes)
    if not all(map(table.has_column, expected_names)):
        raise InputError(
            f"{table.display_name}: each class needs a column. Name them "
            f"{format_name_list(expected_names)}, or give only those columns, without a header."
        )
    return list(map(table.find_column, expected_names))


def _find_positive_class_column(table: Table, classes: Sequence[object]) -> int:
    """Return the index in `table` of the probability column of the second of two `classes`."""
    _, *output_names = get_output_column_names(classes)
    for name in (*output_names, f"probability={classes[1]}"):
        if table.has_column(name):
            return table.find_column(name)

    column_count = len(table.names)
    if column_count - len(table.row_name_columns) == 1:
        return column_count - 1

    likely_names = [name for name in table.names if "prob" in name.lower()]
    if not likely_names:
        likely_names = list(reversed(table.names))
    raise InputError(
        f"{table.display_name}: specify which column has the probabilities. The columns are "
        f"{format_name_list(table.names)}.",
        [{"column": name} for name in likely_names[:MAX_SUGGESTED_COLUMNS]],
    )


def _find_class_column(table: Table, probability_indices: list[int]) -> int | None:
    """Return the index of `table`'s "prediction" column, unless it is in `probability_indices`."""
    if not table.has_column("prediction"):
        return None
    column_index = table.find_column("prediction")
    return None if column_index in probability_indices else column_index


def _make_cell_error(table: Table, column_index: int, problem: str, line_number: int) -> InputError:
    """Return the error for `problem` in a cell of `table`, which may be a Python object."""
    if table.source is None:
        return InputError(f"{table.display_name}, row {line_number}: {problem}")
    return table.make_cell_error(column_index, problem, line_number)
