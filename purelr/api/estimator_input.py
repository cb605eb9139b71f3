"""Validation of the estimator's arguments, which is stricter than that of `fit`.

Where scikit-learn's `check_estimator` expects a phrase in an error message, the message has it.
"""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

from purelr.errors import InputError, format_name_list, quote_value
from purelr.readers.array_like import convert_to_list, extract_columns, flatten_column, is_scalar
from purelr.readers.normalization import casefold_text
from purelr.readers.table import generate_column_names


class Features(NamedTuple):
    """A two-dimensional `X`."""

    data: Any  # In a form that `fit` accepts.
    columns: list[Any] | None  # None for a sparse matrix.
    names: list[str] | None  # None unless every column has a string name.
    row_count: int
    column_count: int

    def get_model_names(self) -> list[str]:
        """Return the column names for a model of these features. Raise InputError if reserved."""
        for name in self.names or ():
            if casefold_text(name) == "intercept":
                raise InputError(
                    f"X, column {quote_value(name)}: this name is reserved for the model's "
                    "intercept. Rename the column, or remove it from X."
                )
        return self.names or generate_column_names(self.column_count)

    def check_columns(self, model_names: list[str], has_names: bool) -> None:
        """Raise InputError unless the columns match `model_names`, by name if `has_names`."""
        if self.column_count != len(model_names):
            raise InputError(
                f"X has {self.column_count} features, but LogisticRegression is expecting "
                f"{len(model_names)} features as input."
            )
        if has_names and self.names and self.names != model_names:
            raise InputError(
                f"X has the columns {format_name_list(self.names)}, but the training data had "
                f"{format_name_list(model_names)}, in that order."
            )

    def rename_columns(self, model_names: list[str]) -> Any:
        """Return an input for `Model.log_odds` in which the columns are `model_names`, in order."""
        return self.data if self.columns is None else dict(zip(model_names, self.columns))


def read_features(X: Any) -> Features:
    """Return `X` with its shape and names. Raise InputError unless it is 2-D and not empty."""
    if isinstance(X, (str, os.PathLike)):
        raise InputError(f"X must be rows of numbers, got {X!r}. purelr.fit reads files.")
    X = _unwrap_array(X)
    if hasattr(X, "shape"):
        is_two_dimensional = len(X.shape) == 2
    elif isinstance(X, Mapping):
        is_two_dimensional = not any(map(is_scalar, X.values()))
    else:
        is_two_dimensional = isinstance(X, Sequence) and not any(map(is_scalar, X[:1]))
    if not is_two_dimensional:
        raise InputError(
            "X must be two-dimensional. Reshape your data to [[x1, x2, ...]] if it is one row, "
            "or to [[x], ...] if it is one feature."
        )
    if getattr(getattr(X, "dtype", None), "kind", None) == "c":
        raise InputError("Complex data not supported: X must contain real numbers.")

    names = None
    columns = None
    if hasattr(X, "tocsc"):
        shape = X.shape
    else:
        names, columns = extract_columns(X, expected_names=None)
        shape = (len(columns[0]) if columns else len(X), len(columns))
    for size, unit in zip(shape, ("sample(s)", "feature(s)")):
        if not size:
            raise InputError(f"X has 0 {unit} (shape={shape}) while a minimum of 1 is required.")
    if names is None or not all(isinstance(name, str) for name in names):
        return Features(X, columns, None, *shape)
    return Features(X, columns, list(names), *shape)


def read_labels(y: Any, row_count: int) -> list[Any]:
    """Return the `row_count` class labels in `y`, as built-in objects."""
    if y is None:
        raise InputError("LogisticRegression requires y to be passed, but the target y is None.")
    labels = _read_column("y", flatten_column(_unwrap_array(y), "y"), row_count)
    for row_index, label in enumerate(labels):
        if isinstance(label, float) and not label.is_integer():
            raise InputError(
                f"y, row {row_index}: expected a class label, got {label}, which is a continuous "
                "or non-finite value."
            )
    return labels


def read_weights(sample_weight: Any, row_count: int) -> list[float]:
    """Return the weight of each of `row_count` rows. `sample_weight` may be None, or one number."""
    sample_weight = 1.0 if sample_weight is None else _unwrap_array(sample_weight)
    if is_scalar(sample_weight):
        sample_weight = [sample_weight] * row_count
    values = _read_column("sample_weight", sample_weight, row_count)
    weights = [read_number("sample_weight", value, maximum=math.inf) for value in values]
    if not 0 < sum(weights) < math.inf:
        raise InputError(f"sample_weight must have a finite, non-zero sum, got {sum(weights)}.")
    return weights


def find_classes(labels: Sequence[Any], weights: Sequence[float]) -> list[Any]:
    """Return the sorted `labels` that have positive `weights`. There must be at least two."""
    label_types = set(map(type, labels))
    if not (label_types <= {str} or label_types <= {bool, int, float}):
        type_names = sorted(label_type.__name__ for label_type in label_types)
        raise InputError(
            f"y must contain only numbers or only strings, got {format_name_list(type_names)}."
        )
    classes = sorted(set(compress(labels, weights)))
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes[0]!r}, but two are required.")
    return classes


def read_number(name: str, value: Any, maximum: float) -> float:
    """Return the `value` of the parameter `name` as a float, if it is from 0 to `maximum`."""
    is_number = is_scalar(value) and hasattr(value, "__float__")
    if not (is_number and 0 <= float(value) <= maximum):
        expected = "a number from 0 to 1" if maximum == 1 else "a non-negative number"
        raise InputError(f"{name} must be {expected}, got {value!r}.")
    return float(value)


def _read_column(name: str, values: Any, row_count: int) -> list[Any]:
    """Return the `row_count` items of the argument `name`, with NumPy scalars as built-in ones."""
    items = convert_to_list(values, name)
    if len(items) != row_count:
        raise InputError(f"X has {row_count} rows, and {name} has {len(items)}.")
    return [item.item() if getattr(item, "ndim", None) == 0 else item for item in items]


def _unwrap_array(values: Any) -> Any:
    """Return `values` as an array if `__array__` is its only interface, and otherwise unchanged."""
    is_wrapper = hasattr(values, "__array__") and not hasattr(values, "shape")
    return values.__array__() if is_wrapper and not hasattr(values, "__len__") else values
