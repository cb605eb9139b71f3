"""`Table`, the interface of all readers, and `Batch`, the group of rows in which they return data.

In this package, `j` is the index of a column in its table, and `i` is the index of a row in its
batch. A *line number* identifies a row in messages: it is the 1-based line of a file, or the
0-based row index of a Python object.
"""

from __future__ import annotations

from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import filterfalse
from typing import Any, Union

from purelr.errors import InputError, Suggestion, format_name_list, quote_value
from purelr.linalg.columns import SparseColumn, get_column_value, take_rows, to_dense
from purelr.options.definitions import ROLE_PARAMETER_NAMES
from purelr.readers.normalization import casefold_text
from purelr.utils.named_tuple import NamedTuple

MAX_VALUES = 100_000_000  # A fit of this many values needs about 7 GB of memory.
MAX_LISTED_COLUMNS = 40  # The error for an unknown column lists at most this many names.
CELL_SEPARATOR = "\0"  # It delimits the cells of a packed column. No text file contains it.
ZERO_COLUMN = SparseColumn((), ())  # Most columns of a sparse batch are this single object.
IN_MEMORY_TABLE_NAME = "the data"  # the name of a Python object in messages
TEMPORAL_TYPE_DESCRIPTION = "dates or durations"  # a value of `Table.unsupported_types`

ColumnCells = Union[Sequence[Any], SparseColumn]


class Batch(NamedTuple):
    """A group of rows of a table, stored by column.

    Each column has one of four representations:

    - a list or tuple of cells;
    - an `array` of floats, none of which is NaN;
    - a `SparseColumn`;
    - a *packed* string, in which the cells are joined by CELL_SEPARATOR. It needs an eighth of the
      memory of a list of strings.
    """

    line_numbers: Sequence[int]  # one per row
    cells: Mapping[int, ColumnCells]  # by column index
    empty_rows: Sequence[int] = ()  # the indices of the rows in which every cell is blank

    def get_column(self, j: int) -> Sequence[Any]:
        """Return column `j` as a sequence with one cell per row."""
        cells = self.cells[j]
        if isinstance(cells, str):
            return cells.split(CELL_SEPARATOR)
        return to_dense(cells, len(self.line_numbers))

    def get_cells(self, j: int, rows: Sequence[int]) -> list[Any]:
        """Return the cells of column `j` at `rows`, which are ascending row indices."""
        cells: Any = self.cells[j]
        if isinstance(cells, str):
            split_count = rows[-1] + 1 if rows else 0  # Later cells need not be unpacked.
            cells = cells.split(CELL_SEPARATOR, split_count)
        return [get_column_value(cells, i) for i in rows]

    def get_packed_text(self, j: int) -> str:
        """Return the cells of column `j` that are strings, joined by CELL_SEPARATOR."""
        cells = self.cells[j]
        if isinstance(cells, str):
            return cells
        if isinstance(cells, (array, SparseColumn)):
            return ""
        try:
            return CELL_SEPARATOR.join(cells)
        except TypeError:  # Some cell is not a string.
            return CELL_SEPARATOR.join([cell for cell in cells if isinstance(cell, str)])

    def drop_rows(self, rows: Collection[int]) -> Batch:
        """Return this batch without the rows whose indices are in `rows`."""
        if not rows:
            return self
        all_rows = range(len(self.line_numbers))
        remaining_rows = list(filterfalse(set(rows).__contains__, all_rows))
        return self.take_rows(remaining_rows)

    def take_rows(self, rows: Sequence[int]) -> Batch:
        """Return a batch of `rows`, which are ascending row indices and may repeat."""
        sparse_columns = {
            j: cells for j, cells in self.cells.items() if isinstance(cells, SparseColumn)
        }
        selected_sparse_columns = take_rows(list(sparse_columns.values()), rows)
        selected: dict[int, ColumnCells] = dict(zip(sparse_columns, selected_sparse_columns))

        # The dense columns keep their representation too.
        for j in self.cells.keys() - sparse_columns.keys():
            cells = list(map(self.get_column(j).__getitem__, rows))
            if isinstance(self.cells[j], array):
                selected[j] = array("d", cells)
            elif isinstance(self.cells[j], str) and cells:
                selected[j] = CELL_SEPARATOR.join(cells)
            else:
                selected[j] = cells

        line_numbers = [self.line_numbers[i] for i in rows]
        return Batch(line_numbers, {j: selected[j] for j in self.cells})


class FileFormat(NamedTuple):
    """How a delimited file was read. A certificate states it, so that a checker need not guess."""

    delimiter: str  # " " represents any run of spaces and tabs.
    has_header: bool
    skip_line_count: int  # the number of lines before the data, including the header
    column_names: list[str]
    encoding: str
    is_gzip: bool
    decimal_separator: str


class Table:
    """The base class of the readers. It looks up columns by name, and formats error locations.

    The first `len(names)` columns are those of the file or of X. They are followed by the *role
    arrays*: arguments such as y and weights that a Python caller passed separately from X. A role
    array has a column index and a role, but no name.

    Attributes
    ----------
    source : str or None
        The name of the file, or None for a Python object.
    display_name : str
        The name of the table in messages.
    names : list of str
        The column names.
    has_names : bool
        False if the input has no column names, so that `names` were generated.
    role_array_columns : dict
        The column index of each role array, by role.
    categories : dict
        The declared categories of each column with a categorical dtype, by column index.
    unordered_columns : set of int
        The columns in `categories` whose dtype is not ordered, so their order may be arbitrary.
    label_array_name : str or None
        The name of the Series that was passed as y, if it has one.
    unsupported_types : dict
        A description of the type of each column that cannot be fitted, by column index.
    row_name_columns : set of int
        The indices of the columns that contain row names instead of data.
    empty_line_numbers : list of int
        The line numbers of the empty rows that `read_all` dropped.
    notes : list of str
        Messages for the user about how the table was read.
    """

    delimiter: str | None = None  # None unless the table is a delimited file
    decimal_separator: str | None = None  # None unless the user specified it
    is_libsvm = False
    is_sparse = False

    def __init__(self, source: str | None, names: list[str], has_names: bool = True) -> None:
        self.source = source
        self.display_name = source or IN_MEMORY_TABLE_NAME
        self.names = names
        self.has_names = has_names
        self.role_array_columns: dict[str, int] = {}
        self.categories: dict[int, list[Any]] = {}
        self.unordered_columns: set[int] = set()
        self.label_array_name: str | None = None
        self.unsupported_types: dict[int, str] = {}
        self.row_name_columns: set[int] = set()
        self.empty_line_numbers: list[int] = []
        self.notes: list[str] = []

    def iterate_batches(self) -> Iterator[Batch]:
        """Yield all rows, in batches of bounded size. A file can be read only once."""
        raise NotImplementedError

    def read_all(self, columns: Collection[int]) -> Batch:
        """Return one batch of all non-empty rows, with at least the column indices in `columns`."""
        raise NotImplementedError

    def get_file_format(self, decimal_separator: str) -> FileFormat | None:
        """Return the format of a delimited file with `decimal_separator`, and otherwise None."""
        return None

    def expect_zero_based_indices(self, training_names: Sequence[str]) -> None:
        """Make a LIBSVM reader reject a file that seems one-based, unlike `training_names`."""

    def rename_columns(self, names: list[str]) -> Table:
        """Return a shallow copy of this table whose column names are `names`."""
        import copy  # A fit never needs this module, and starts faster without it.

        table = copy.copy(self)
        table.names = names
        for cached_attribute in ("_indices_by_name", "_indices_by_casefolded_name"):
            vars(table).pop(cached_attribute, None)
        return table

    @cached_property
    def _indices_by_name(self) -> dict[str, list[int]]:
        return _group_indices_by_name(self.names)

    @cached_property
    def _indices_by_casefolded_name(self) -> dict[str, list[int]]:
        return _group_indices_by_name(list(map(casefold_text, self.names)))

    def has_column(self, name: str) -> bool:
        """Return whether some column is named `name`, ignoring case and extra whitespace."""
        return (
            name in self._indices_by_name or casefold_text(name) in self._indices_by_casefolded_name
        )

    def find_column(self, name: str) -> int:
        """Return the index of the column `name`. Raise InputError unless exactly one matches.

        If there is no exact match, case and extra whitespace are ignored.
        """
        matches = self._indices_by_name.get(name)
        if not matches:
            matches = self._indices_by_casefolded_name.get(casefold_text(name))
        if not matches:
            raise self.make_missing_column_error(name)
        if len(matches) > 1:
            problem = f"duplicate name, in columns {matches[0] + 1} and {matches[1] + 1}."
            raise self.make_cell_error(matches[0], problem)
        return matches[0]

    def make_missing_column_error(self, name: str) -> InputError:
        """Return the error for a `name` that matches no column."""
        available_names = format_name_list(self.names, MAX_LISTED_COLUMNS)
        return InputError(
            f"{self.display_name}: no column is named {quote_value(name)}. "
            f"The columns are {available_names}."
        )

    def get_column_name(self, j: int) -> str | None:
        """Return the name of column `j`, or None if it is a role array."""
        return self.names[j] if j < len(self.names) else None

    def format_location(self, j: int, line_number: int | None = None) -> str:
        """Return the location of column `j`, or of its cell at `line_number`, for a message."""
        if j >= len(self.names):
            role = next(role for role, index in self.role_array_columns.items() if index == j)
            location = ROLE_PARAMETER_NAMES.get(role, role)
        elif self.source is None:
            location = f"X, column {quote_value(self.names[j])}"
        else:
            file_location = self.source
            if line_number is not None:
                file_location = format_row_location(self.source, line_number)
            return f"{file_location}, column {quote_value(self.names[j])}"
        if line_number is None:
            return location
        return f"{location}, {format_row_location(None, line_number)}"

    def make_cell_error(
        self,
        j: int,
        problem: str,
        line_number: int | None = None,
        suggestions: Sequence[Suggestion] = (),
    ) -> InputError:
        """Return an error for `problem` in column `j`, at `line_number`, with `suggestions`.

        If `line_number` is None, the error refers to the entire column.
        """
        return InputError(f"{self.format_location(j, line_number)}: {problem}", suggestions)


def format_row_location(source: str | None, line_number: int) -> str:
    """Return the location of `line_number` in the file `source`, or in a Python object if None."""
    if source is None:
        return f"row {line_number}"
    return f"{source}, line {line_number}"


def generate_column_names(column_count: int) -> list[str]:
    """Return the default names x1, x2, … for `column_count` unnamed columns."""
    return [f"x{j + 1}" for j in range(column_count)]


def check_size_limit(display_name: str, value_count: int) -> None:
    """Raise InputError if `value_count`, for the table `display_name`, exceeds MAX_VALUES."""
    if value_count > MAX_VALUES:
        raise InputError(
            f"{display_name}: the table exceeds the limit of {MAX_VALUES:,} values for a fit."
        )


def _group_indices_by_name(names: list[str]) -> dict[str, list[int]]:
    """Return the indices at which each name occurs in `names`."""
    indices_by_name: dict[str, list[int]] = {}
    for j, name in enumerate(names):
        indices_by_name.setdefault(name, []).append(j)
    return indices_by_name
