"""Read a Python object as a table: convert its cells to built-in types, and record column types."""

from __future__ import annotations

import math
from array import array
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

from purelr.errors import InputError, format_name_list
from purelr.linalg.columns import SparseColumn
from purelr.options.definitions import ROLE_PARAMETER_NAMES
from purelr.readers.array_like import (
    convert_to_list,
    extract_columns,
    flatten_column,
    get_declared_categories,
    get_index_column_names,
    get_pandas_index,
    get_series_name,
    is_unordered_category,
)
from purelr.readers.table import (
    CELL_SEPARATOR,
    TEMPORAL_TYPE_DESCRIPTION,
    ZERO_COLUMN,
    Batch,
    ColumnCells,
    Table,
    check_size_limit,
    generate_column_names,
)

BUILTIN_TYPES = {float, int, bool, str, type(None)}
# Other types are recognized by name, so that their libraries need not be imported.
TEMPORAL_TYPE_NAMES = {
    "date",
    "time",
    "timedelta",
    "datetime64",
    "timedelta64",
    "Period",
    "NaTType",
}
MISSING_VALUE_TYPE_NAMES = ("NAType", "MaskedConstant")  # pandas.NA and numpy.ma.masked
NUMPY_REAL_KINDS = "biuf"  # `dtype.kind` of booleans, signed and unsigned integers, and floats


class InMemoryTable(Table):
    """A list, dict, array, data frame or scipy.sparse matrix."""

    def __init__(
        self,
        X: Any,
        names: Any,
        expected_names: Sequence[str] | None,
        role_arrays: Mapping[str, Any],
    ) -> None:
        """Convert the columns of `X`, followed by `role_arrays`, which are keyed by role.

        `names`, unless it is None, replaces the column names of `X`. `expected_names` are the
        columns that the caller needs, or None if it accepts any.
        """
        if hasattr(X, "readline"):
            raise InputError("X is an open file. Pass its path.")
        if hasattr(X, "__next__"):
            X = list(X)

        self.is_sparse = hasattr(X, "tocsc")
        if self.is_sparse:
            if len(X.shape) != 2:
                X = X.reshape(1, -1)
            input_names = None
            columns = _extract_sparse_columns(X)
        else:
            input_names, columns = extract_columns(X, expected_names)
        if not columns and len(X) == 0:  # An empty list of rows does not determine its width.
            columns = [()] * len(expected_names or ())

        super().__init__(
            source=None,
            names=_resolve_column_names(input_names, names, len(columns)),
            has_names=input_names is not None,
        )
        index_names = get_index_column_names(X)
        self.row_name_columns = {j for j, name in enumerate(self.names) if name in index_names}
        self.role_array_columns = {role: j for j, role in enumerate(role_arrays, len(columns))}

        role_columns = [
            flatten_column(values, ROLE_PARAMETER_NAMES.get(role, role))
            for role, values in role_arrays.items()
        ]
        all_columns = [*columns, *role_columns]
        if "label" in role_arrays:
            self.label_array_name = get_series_name(all_columns[self.role_array_columns["label"]])
        self._cells = {j: self._convert_column(j, values) for j, values in enumerate(all_columns)}

        if self.is_sparse:
            row_count = X.shape[0]
        elif columns:
            row_count = len(self._cells[0])  # type: ignore[arg-type]
        else:
            row_count = len(X)
        self._check_column_lengths(row_count)
        _check_indexes_match(role_columns if self.is_sparse else all_columns)
        self._line_numbers = range(row_count)

    def iterate_batches(self) -> Iterator[Batch]:
        """Yield all rows in a single batch, since they are already in memory."""
        if self._line_numbers:
            yield Batch(self._line_numbers, self._cells)

    def read_all(self, columns: Collection[int]) -> Batch:
        """Return one batch of all rows, with the column indices in `columns`."""
        values_per_row = 1 if self.is_sparse else len(columns)
        check_size_limit(self.display_name, len(self._line_numbers) * values_per_row)
        return Batch(self._line_numbers, {j: self._cells[j] for j in columns})

    def _check_column_lengths(self, row_count: int) -> None:
        """Raise InputError unless every dense column has `row_count` cells."""
        for j, cells in self._cells.items():
            if not isinstance(cells, SparseColumn) and len(cells) != row_count:
                location = self.format_location(j)
                raise InputError(f"X has {row_count} rows, and {location} has {len(cells)}.")

    def _convert_column(self, j: int, values: Any) -> ColumnCells:
        """Return `values` as built-in objects, and record the categories or type of column `j`."""
        if isinstance(values, SparseColumn):
            return values
        categories = get_declared_categories(values)
        if categories is not None:
            self.categories[j] = list(map(_convert_to_builtin, categories))
            if is_unordered_category(values):
                self.unordered_columns.add(j)

        argument_name = "a column of X" if j < len(self.names) else self.format_location(j)
        cells = convert_to_list(values, argument_name)
        cell_types = set(map(type, cells))
        if cell_types == {float} and not math.isnan(sum(cells)):
            return array("d", cells)

        if not cell_types <= BUILTIN_TYPES:
            if any(map(_is_temporal_type, cell_types)):
                self.unsupported_types[j] = TEMPORAL_TYPE_DESCRIPTION
            elif not all(map(_is_supported_scalar_type, cell_types)):
                self.unsupported_types[j] = "values that are neither real numbers nor strings"
            cells = list(map(_convert_to_builtin, cells))

        may_contain_strings = not cell_types <= {int, bool, float}
        if may_contain_strings:
            text = "".join([cell for cell in cells if isinstance(cell, str)])
            if CELL_SEPARATOR in text:
                self.unsupported_types[j] = "strings that contain a null character"

        may_contain_nan = not cell_types <= {int, bool, str}
        if may_contain_nan:
            # NaN is unequal to itself, so it cannot be looked up in a dict. None replaces it.
            cells = [cell if cell == cell else None for cell in cells]
        return cells


def _resolve_column_names(
    input_names: Sequence[Any] | None, explicit_names: Any, column_count: int
) -> list[str]:
    """Return `explicit_names`, or else `input_names`, or else `column_count` default names."""
    names = input_names if explicit_names is None else convert_to_list(explicit_names, "names")
    if names is None:
        return generate_column_names(column_count)
    if len(names) != column_count:
        raise InputError(
            f"X has {column_count} columns, but the names are {format_name_list(names)}."
        )
    return list(map(str, names))


def _is_temporal_type(cell_type: type) -> bool:
    """Return whether `cell_type` represents a date, a time or a duration."""
    return any(base.__name__ in TEMPORAL_TYPE_NAMES for base in cell_type.__mro__)


def _is_supported_scalar_type(cell_type: type) -> bool:
    """Return whether values of `cell_type` can be levels or real numbers."""
    return issubclass(cell_type, Hashable) and not issubclass(cell_type, complex)


def _convert_to_builtin(cell: Any) -> Any:
    """Return `cell` as a hashable and comparable value, of a built-in type if there is one."""
    if type(cell) in BUILTIN_TYPES:
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if type(cell).__name__ in MISSING_VALUE_TYPE_NAMES:
        return None
    if _is_temporal_type(type(cell)):
        return None if str(cell) == "NaT" else str(cell)
    if not isinstance(cell, Hashable):
        return str(cell)
    if getattr(cell, "ndim", None) == 0 and hasattr(cell, "item"):  # a NumPy scalar
        return cell.item()
    return cell


def _extract_sparse_columns(X: Any) -> list[Any]:
    """Return the columns of the scipy.sparse matrix `X`, without modifying it."""
    matrix = X.tocsc(copy=True)
    if matrix.dtype.kind not in NUMPY_REAL_KINDS:
        raise InputError(f"a sparse X must contain real numbers, not {matrix.dtype}.")
    matrix.sum_duplicates()  # This also sorts the row indices of each column.
    row_indices = matrix.indices.tolist()
    values = matrix.data.astype(float).tolist()
    column_starts = matrix.indptr.tolist()
    return [
        SparseColumn(row_indices[start:end], values[start:end]) if start < end else ZERO_COLUMN
        for start, end in zip(column_starts, column_starts[1:])
    ]


def _check_indexes_match(columns: list[Any]) -> None:
    """Raise InputError if the pandas objects among `columns` have different indexes.

    pandas aligns values by index, and purelr aligns them by position, so the two must agree.
    """
    indexes = [index for index in map(get_pandas_index, columns) if index is not None]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise InputError(
            "the pandas indexes of the arguments differ, so their rows may not match. Align them, "
            "as y.loc[X.index] does, or pair them by position with .to_numpy()."
        )
