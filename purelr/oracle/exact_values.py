"""`exact`: the correctly rounded cost, gradient and probabilities for a user's data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from purelr.errors import InputError, quote_value
from purelr.model.coefficient_parsing import parse_parameter_vector
from purelr.multiprecision.correct_rounding import ExactPoint
from purelr.options.definitions import Options
from purelr.preprocessing.dataset import Dataset
from purelr.preprocessing.pipeline import read_training_dataset
from purelr.readers.array_like import convert_to_list, get_pandas_index
from purelr.readers.factory import open_table
from purelr.readers.normalization import canonicalize_label
from purelr.training.preparation import convert_C_to_l2

# The canonical labels whose class is known even if the other class does not occur.
NEGATIVE_LABELS = (-1, 0, "false")
POSITIVE_LABELS = (1, "true")


class Exact(NamedTuple):
    """The result of `exact`. Each value is the float nearest to the true value.

    Attributes
    ----------
    cost : float
        The objective J: the weighted mean log loss, plus the L2 penalty.
    gradient : list of float
        ∂J/∂b for the intercept, and then ∂J/∂β₁ … ∂J/∂βₙ.
    probabilities : list of float
        The probability of the positive class for each row, including rows of weight 0.
    """

    cost: float
    gradient: list[float]
    probabilities: list[float]


def exact(
    X: Any,
    y: Any,
    intercept: Any,
    coefficients: Any,
    l2: float = 0.0,
    weights: Any = None,
    *,
    C: float | None = None,
) -> Exact:
    """Return the correctly rounded cost, gradient and probabilities of a binary model.

    The result is the same, to the bit, on every platform. docs/theory/error-bounds.md describes
    the method.

    Parameters
    ----------
    X : table
        The m rows of features, in any form that `fit` accepts.
    y : array-like of length m, or str
        The labels, or the name of their column in `X`. There are at most two classes. If only one
        occurs, it must be 0, -1, 1 or a boolean.
    intercept : float
        The intercept b.
    coefficients : array-like or mapping
        The coefficients β: one for each term in order, or a mapping from the terms' names.
    l2 : float, default=0.0
        The strength of the penalty (l2 / 2)·‖β‖², which excludes the intercept.
    weights : array-like of length m, default=None
        The weight of each row: finite, non-negative, and not all 0. None means 1 for each.
    C : float, default=None
        scikit-learn's inverse penalty strength, as an alternative to `l2`. It sets
        l2 = 1 / (C·W), where W is the total weight.

    Returns
    -------
    Exact
        A named tuple of `cost`, `gradient` and `probabilities`.

    Raises
    ------
    InputError
        If an argument is invalid, if the lengths do not match, or if both `l2` and `C` are set.
    OSError
        If `X` is the path of a file that cannot be opened.

    Examples
    --------
    >>> exact([[1.0]], [1], 0.0, [40.0]).cost
    4.248354255291589e-18
    """
    options = Options("fit", label=y, l2=l2, C=C)
    options.check_conflicts()
    if options.tunes_penalty:
        raise InputError("l2 must be a number, got 'cv': exact does not cross-validate.")

    # The table is read without its weights, so that a row of weight 0 still has a probability.
    dataset = read_training_dataset(open_table(X, options), options)
    if get_pandas_index(weights) is not None:
        # This raises InputError if the index of `weights` differs from that of `X` or `y`.
        open_table(X, options.replace(weight=weights))
    labels = _get_class_indices(dataset)
    row_weights = validate_weights(weights, row_count=len(labels))
    l2 = convert_C_to_l2(options.C, sum(row_weights)) if options.C else options.l2

    theta = [parse_parameter_vector(dataset.encoder, intercept, coefficients)]
    point = ExactPoint(dataset.columns, len(labels), theta)
    return Exact(
        cost=point.cost(labels, row_weights, l2),
        gradient=point.gradient(labels, row_weights, l2),
        probabilities=point.probabilities(),
    )


def _get_class_indices(dataset: Dataset) -> Sequence[int]:
    """Return 0 or 1 for each row of `dataset`. Unlike a fit, `exact` allows a single class."""
    classes = dataset.encoder.classes
    if len(classes) > 1:
        return dataset.y
    label = canonicalize_label(classes[0])
    if label in POSITIVE_LABELS:
        return [1] * len(dataset.y)
    if label in NEGATIVE_LABELS:
        return [0] * len(dataset.y)
    raise InputError(
        f"y has a single class, so its label must be 0 or 1, got {quote_value(classes[0])}."
    )


def validate_weights(weights: Any, row_count: int) -> list[float]:
    """Return `weights` as `row_count` floats, or raise InputError. None means unit weights."""
    if weights is None:
        return [1.0] * row_count
    values = convert_to_list(weights, "weights")
    if len(values) != row_count:
        raise InputError(
            f"weights must have one value for each of the {row_count} rows, got {len(values)}."
        )
    for index, value in enumerate(values):
        if not _is_valid_weight(value):
            raise InputError(
                f"weights[{index}] must be a finite, non-negative number, got {quote_value(value)}."
            )
    if not any(values):
        raise InputError("weights must have at least one positive value, but all are 0.")
    return list(map(float, values))


def _is_valid_weight(value: Any) -> bool:
    try:
        return math.isfinite(value) and bool(value >= 0)
    except (TypeError, OverflowError):  # It is not a number, or is an integer beyond float64.
        return False
