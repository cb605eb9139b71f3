"""Select and construct the reader for a file or a Python object."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from purelr.errors import InputError, quote_value
from purelr.options.definitions import ROLES, Options
from purelr.readers.csv_reader import DelimitedTable
from purelr.readers.normalization import canonicalize_label
from purelr.readers.table import Table
from purelr.readers.text_file import TextFile

FILE_OPTIONS = ("encoding", "header", "decimal", "delimiter")  # They are invalid for other input.
FORMULA_PATTERN = r".~|~ "  # It matches "y~x" and "~ x", but not the path "~/data.csv".
DETECTION_ROWS = 20  # A LIBSVM file is assumed to have an entry within this many rows.


def open_table(
    X: Any, options: Options, names: Any = None, expected_names: Sequence[str] | None = None
) -> Table:
    """Return a `Table` for `X`, which is a path or a Python object.

    Each role in `options` that is set to an array, instead of a column name, becomes an extra
    column. `names` are the column names of a Python object.

    `expected_names` are the columns that the caller will look up, if it knows them. They determine
    whether a 1-D `X` is a row or a column, and they allow a LIBSVM file to be streamed without
    first reading it to the end to find its columns.
    """
    role_arrays = {
        role: options.explicit_values[role]
        for role in ROLES
        if role in options.explicit_values and not isinstance(options.explicit_values[role], str)
    }
    if role_arrays.get("weight") is False:  # This means that the rows are unweighted.
        del role_arrays["weight"]
    if not isinstance(X, (str, os.PathLike)):
        # The import is lazy because the command line never needs it.
        from purelr.readers.in_memory_reader import InMemoryTable

        _check_no_file_options(options)
        return InMemoryTable(X, names, expected_names, role_arrays)

    if isinstance(X, str) and re.search(FORMULA_PATTERN, X) and not os.path.exists(X):
        raise InputError(
            f"there is no file named {quote_value(X)}. If that is a formula, pass the data as the "
            "first argument and the formula as formula=."
        )
    if role_arrays or names is not None:
        raise InputError(
            "X is a path, so the file defines the columns. Pass column names instead of arrays, "
            "and do not pass names=."
        )
    return _open_file_table(os.fspath(X), options, expected_names)


def _check_no_file_options(options: Options) -> None:
    """Raise InputError if `options` sets one of FILE_OPTIONS."""
    for name in FILE_OPTIONS:
        if name in options.explicit_values:
            raise InputError(f"{name} applies only to a file, and X is not a path.")


def _open_file_table(path: str, options: Options, expected_names: Sequence[str] | None) -> Table:
    """Return the reader for the format of the file at `path`."""
    text_file = TextFile(path, options.explicit_values.get("encoding"))
    if options.delimiter is not None or not _is_libsvm(text_file):
        return DelimitedTable(
            text_file, header=options.header, decimal=options.decimal, delimiter=options.delimiter
        )
    # This is imported here so that reading a delimited file starts faster.
    from purelr.readers.libsvm_reader import LibsvmTable

    if options.header is not None or options.decimal is not None:
        raise InputError(
            f"{text_file.name}: the options header and decimal do not apply to a LIBSVM file."
        )
    return LibsvmTable(text_file, expected_names, requested_names=options.features or ())


def _is_libsvm(text_file: TextFile) -> bool:
    """Return whether `text_file` starts with a number, and one of its first rows has an entry."""
    lines = (line.partition("#")[0] for line in text_file.head_lines)
    leading_tokens = (line.split(maxsplit=2)[:2] for line in lines)
    rows = list(islice(filter(None, leading_tokens), DETECTION_ROWS))
    if not rows:
        return False
    first_label = rows[0][0]
    if isinstance(canonicalize_label(first_label), str):
        return False
    return any(len(tokens) > 1 and re.match(r"(\d+|qid):[^,;]*$", tokens[1]) for tokens in rows)
