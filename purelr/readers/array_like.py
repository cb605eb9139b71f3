"""Extract the columns of lists, dicts, NumPy arrays and pandas, polars or Arrow tables.

Objects are recognized by duck typing, so none of those libraries is imported.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from purelr.errors import InputError
from purelr.readers.normalization import casefold_text

# The column names, or None if there are none, and the values of each column.
NamesAndColumns = tuple[Any, list[Any]]

NUMPY_TEMPORAL_KINDS = ("m", "M")  # `dtype.kind` of timedelta64 and datetime64


def extract_columns(X: Any, expected_names: Sequence[str] | None) -> NamesAndColumns:
    """Return the column names and the columns of `X`.

    `expected_names` are the columns that the caller needs, or None if it accepts any. They
    determine whether a 1-D `X` is a single row or a single column.
    """
    if getattr(X, "ndim", None) == 1 and not _get_structured_fields(X):
        return _extract_from_vector(X, expected_names)

    named_items = _extract_named_items(X)
    if named_items is not None:
        names, items = named_items
        is_single_row = bool(items) and all(map(is_scalar, items))
        if is_single_row:
            return names, _wrap_in_columns(items)
        return names, items

    if getattr(X, "ndim", None) == 2 and hasattr(X, "tolist") and hasattr(X, "T"):
        if hasattr(X, "A"):  # The rows of a numpy.matrix are 2-D, so it is converted to an array.
            X = X.A
        return None, list(X.T)
    if hasattr(X, "shape") and len(X.shape) == 1:
        return _extract_from_vector(X, expected_names)
    if hasattr(X, "shape") or hasattr(X, "columns"):
        raise InputError(
            f"X has the unsupported type {type(X).__name__}, whose rows and columns cannot be "
            "identified. Pass a list of rows, a dict of columns, a data frame or a 2-D array."
        )
    return _extract_from_list(convert_to_list(X, "X"), expected_names)


def convert_to_list(values: Any, argument_name: str) -> list[Any]:
    """Return the items of `values`, as built-in Python objects if that preserves their meaning.

    Raise an InputError that names `argument_name` if `values` is not a sequence.
    """
    if type(values) in (list, tuple):
        return list(values)
    dtype_kind = getattr(getattr(values, "dtype", None), "kind", None)
    if dtype_kind not in NUMPY_TEMPORAL_KINDS:  # NumPy would convert those to integer nanoseconds.
        for method_name in ("tolist", "to_list", "to_pylist"):
            if hasattr(values, method_name):
                values = getattr(values, method_name)()
                break
    if is_scalar(values) or isinstance(values, Mapping) or type(values) in (set, frozenset):
        raise InputError(f"{argument_name} must be a sequence, not {type(values).__name__}.")
    return list(values)


def flatten_column(values: Any, argument_name: str) -> Any:
    """Return `values` as a 1-D sequence if it is a table with one column, and otherwise unchanged.

    Raise an InputError that names `argument_name` if `values` is a 2-D array of another width.
    """
    if len(getattr(values, "shape", ())) == 2:
        _, columns = extract_columns(values, expected_names=None)
        if len(columns) != 1:
            raise InputError(f"{argument_name} must be one column, not {len(columns)}.")
        return columns[0]
    if isinstance(values, (list, tuple)) and all(
        type(row) is list and len(row) == 1 for row in values
    ):
        return [row[0] for row in values]
    return values


def is_scalar(value: Any) -> bool:
    """Return whether `value` is a single cell, as opposed to a row or a column."""
    if isinstance(value, (str, bytes)):
        return True
    if getattr(value, "ndim", None) == 0:
        return not _get_structured_fields(value)  # A NumPy record is 0-dimensional, but is a row.
    return not hasattr(value, "__iter__") and not hasattr(value, "__getitem__")


def get_declared_categories(values: Any) -> list[Any] | None:
    """Return the categories of the column `values` in order, or None if it is not categorical.

    The list is empty if the type is categorical but declares no order.
    """
    dtype: Any = getattr(values, "dtype", None)
    if type(dtype).__name__ in ("CategoricalDtype", "Enum"):  # pandas and polars, respectively
        return convert_to_list(dtype.categories, "categories")
    if type(dtype).__name__ == "Categorical":  # polars
        return []
    if hasattr(dtype, "pyarrow_dtype"):  # a pandas column that wraps an Arrow array
        values = getattr(values, "array", values).__arrow_array__()
    if type(getattr(values, "type", None)).__name__ != "DictionaryType":  # Arrow
        return None
    if not values.type.ordered:  # The order of its dictionary depends on the order of the rows.
        return []
    chunks = getattr(values, "chunks", [values])
    categories = chain.from_iterable(chunk.dictionary.to_pylist() for chunk in chunks)
    return list(dict.fromkeys(categories))


def is_unordered_category(values: Any) -> bool:
    """Return whether the column `values` has a pandas category dtype that is not ordered."""
    return getattr(getattr(values, "dtype", None), "ordered", None) is False


def get_series_name(values: Any) -> str | None:
    """Return the name of the column `values` if it is a Series with a name, and otherwise None."""
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else None


def get_index_column_names(X: Any) -> list[Any]:
    """Return the names of the columns that store a pandas index, if `X` is an Arrow table."""
    metadata = getattr(getattr(X, "schema", None), "pandas_metadata", None)
    return metadata["index_columns"] if metadata else []


def get_pandas_index(values: Any) -> Any:
    """Return the index of `values` if it is a pandas object, and otherwise None."""
    index = getattr(values, "index", None)
    return index if hasattr(index, "equals") else None


def _get_structured_fields(value: Any) -> Any:
    """Return the field names of `value` if it is a NumPy structured array or record, or None."""
    return getattr(getattr(value, "dtype", None), "names", None)


def _extract_named_items(X: Any) -> tuple[list[Any], list[Any]] | None:
    """Return the names and items of `X` if it is a mapping, data frame, named tuple or record."""
    # Named tuples come first, because a field may be called "items" or "keys".
    if hasattr(type(X), "_fields"):
        return list(X._fields), list(X)
    if hasattr(X, "items"):
        pairs = list(X.items())
        return [name for name, _ in pairs], [item for _, item in pairs]
    if hasattr(X, "get_columns"):  # polars
        return list(X.columns), X.get_columns()
    names = getattr(X, "column_names", None) or _get_structured_fields(X)
    if names is None and hasattr(X, "keys"):
        names = X.keys()
    if names is None:
        return None
    return list(names), [X[name] for name in names]


def _convert_row_to_dict(row: Any) -> dict[Any, Any] | None:
    """Return the cells of `row` by column name, or None if `row` has no names."""
    if isinstance(row, dict):
        return row
    index = get_pandas_index(row)
    if index is not None and list(index) == list(range(len(index))):
        return None  # The default index of a Series contains positions, not names.
    named_items = _extract_named_items(row)
    if named_items is None:
        return None
    names, cells = named_items
    if len(set(names)) < len(names):
        raise InputError("a row of X has a duplicate name.")
    return dict(zip(names, cells))


def _extract_from_vector(X: Any, expected_names: Sequence[str] | None) -> NamesAndColumns:
    """Return the 1-D `X` as one row if `expected_names` requires that, and else as one column."""
    if expected_names is None:
        return _make_single_column(X)
    named_cells = _convert_row_to_dict(X)
    if named_cells and _contains_names(named_cells, expected_names):
        return list(named_cells), _wrap_in_columns(named_cells.values())
    if len(expected_names) == 1 or len(X) == 0:
        return _make_single_column(X)
    if named_cells:
        return list(named_cells), _wrap_in_columns(named_cells.values())
    return None, _wrap_in_columns(convert_to_list(X, "X"))


def _make_single_column(values: Any) -> NamesAndColumns:
    """Return a table whose only column is `values`, with its name if it is a named Series."""
    name = get_series_name(values)
    if name is None:
        return None, [values]
    return [name], [values]


def _wrap_in_columns(cells: Any) -> list[Any]:
    """Return the columns of a table whose only row is `cells`."""
    return [[cell] for cell in cells]


def _extract_from_list(items: list[Any], expected_names: Sequence[str] | None) -> NamesAndColumns:
    """Return the names and the columns of `items`, a list of rows, scalars or named Series."""
    if set(map(type, items)) <= {list, tuple}:
        return None, _transpose_rows(items)
    if all(map(is_scalar, items)):
        return _extract_from_vector(items, expected_names)
    if _is_list_of_columns(items, expected_names):
        return [series.name for series in items], items

    row_dicts = list(map(_convert_row_to_dict, items))
    named_rows = [row for row in row_dicts if row is not None]
    if not named_rows:
        return None, _transpose_rows([convert_to_list(row, "a row of X") for row in items])
    if len(named_rows) < len(items):
        row_index = row_dicts.index(None)
        raise InputError(f"row {row_index} of X has no column names, but other rows do.")
    names = list(dict.fromkeys(chain.from_iterable(named_rows)))
    return names, [[row.get(name) for row in named_rows] for name in names]


def _is_list_of_columns(items: list[Any], expected_names: Sequence[str] | None) -> bool:
    """Return whether `items` are Series that are columns, as in [df.a, df.b], and not rows."""
    first_item = items[0]
    names = [getattr(item, "name", None) for item in items]
    if not all(name and isinstance(name, str) for name in names) or hasattr(first_item, "_fields"):
        return False
    index = get_pandas_index(first_item)
    if index is None or not all(isinstance(label, str) for label in index):
        return hasattr(first_item, "shape") and not _get_structured_fields(first_item)

    # Both the names and the index labels are strings, so either could be the column names.
    if expected_names is not None:
        matches_names = _contains_names(names, expected_names)
        matches_index = _contains_names(index, expected_names)
        if matches_names != matches_index:
            return matches_names
    raise InputError("X is a list of Series, which may be rows or columns. Pass a DataFrame.")


def _contains_names(names: Any, expected_names: Sequence[str]) -> bool:
    """Return whether `names` includes all `expected_names`, ignoring case and extra whitespace."""
    available_names = {casefold_text(str(name)) for name in names}
    return available_names.issuperset(map(casefold_text, expected_names))


def _transpose_rows(rows: list[Any]) -> list[Any]:
    """Return the columns of `rows`. Raise InputError if the rows differ in length."""
    if len(set(map(len, rows))) > 1:
        i = next(i for i, row in enumerate(rows) if len(row) != len(rows[0]))
        raise InputError(f"row {i} of X has {len(rows[i])} values, and row 0 has {len(rows[0])}.")
    return list(zip(*rows))
