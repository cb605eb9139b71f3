"""`assert_close`: the comparison that `check` makes, for one result on the user's own arrays."""

from __future__ import annotations

import math
from typing import Any

from purelr.conformance.data_generation import round_request
from purelr.conformance.error_bounds import ExpectedReply
from purelr.conformance.function_adapter import convert_to_lists, flatten_result
from purelr.conformance.protocol import (
    OPERATIONS,
    PREDICTION_OPERATIONS,
    FrozenRows,
    InvalidReplyError,
    Request,
    ToleranceProfile,
)
from purelr.errors import InputError, quote_value
from purelr.oracle.exact_values import validate_weights

# `descend` also needs a learning rate and a step count.
SUPPORTED_OPERATIONS = tuple(operation for operation in OPERATIONS if operation != "descend")


def assert_close(
    operation: str,
    actual: Any,
    X: Any,
    y: Any,
    intercept: Any,
    coefficients: Any,
    *,
    l2: float = 0.0,
    weights: Any = None,
    float32: bool = False,
) -> None:
    """Assert that `actual` is the result of `operation`, up to the rounding error of correct code.

    The exact values and the error bounds are those of `check` without `strict`, so there is no
    tolerance to choose. Lists, NumPy arrays and tensors are accepted.

    Parameters
    ----------
    operation : str
        "predict", "classify", "cost", "gradient", "hessian", "fit", "softmax_predict",
        "softmax_cost", "softmax_gradient" or "softmax_fit", as in docs/reference/ports.md.
    actual : float or array-like
        The result to test, flat or by rows. In a gradient or a fit, the intercept comes first.
        For a fit, None means that there is no unique optimum.
    X : array-like of shape (m, n)
        The features, without a column of ones.
    y : array-like of length m
        The labels: 0 or 1, or from 0 to K − 1 for softmax. It may be None for a prediction.
    intercept : float, or array-like of length K for softmax
        The intercept b. A fit uses only its shape.
    coefficients : array-like of length n, or of shape (K, n) for softmax
        The coefficients β. A fit uses only their shape.
    l2 : float, default=0.0
        The strength of the penalty (l2 / 2)·‖β‖², which excludes the intercept.
    weights : array-like of length m, default=None
        The weight of each row: finite, non-negative, and not all 0. None means 1 for each.
    float32 : bool, default=False
        Round the inputs to single precision, and use the bounds for that precision.

    Raises
    ------
    AssertionError
        If a value of `actual` is outside its bound or is not finite, or if their number is wrong.
        The message names the worst value.
    InputError
        If another argument is invalid, or if the shapes do not match.

    Examples
    --------
    >>> assert_close("cost", math.log(1 + math.exp(-2)), [[1.0]], [1], 0.5, [1.5])
    >>> assert_close("predict", [0.8808], [[1.0]], None, 0.5, [1.5])
    Traceback (most recent call last):
    AssertionError: predict: value 1: expected 0.8807970779778824, got 0.8808; the error is ...
    """
    __tracebackhide__ = True  # pytest then shows the message, and not this function's source.
    if operation not in SUPPORTED_OPERATIONS:
        raise InputError(
            f"operation must be one of {', '.join(SUPPORTED_OPERATIONS)}, "
            f"got {quote_value(operation)}."
        )
    rows = _convert_to_rows(X, "X")
    request = Request(
        op=operation,
        X=rows,
        y=[0] * len(rows),
        w=validate_weights(weights, len(rows)),
        theta=_build_theta(operation, intercept, coefficients, column_count=len(rows[0])),
        l2=_convert_to_floats(l2, "l2")[0],
    )
    if request.l2 < 0:
        raise InputError(f"l2 must be non-negative, got {l2}.")
    if request.base_operation not in PREDICTION_OPERATIONS and (
        y is not None or operation != "hessian"
    ):
        request = request._replace(y=_convert_labels(y, request))

    request = round_request(request, float32)
    if any(math.inf in map(abs, row) for row in (*request.X, *request.theta, request.w)):
        raise InputError("float32=True requires every input to be within the range of float32.")
    try:
        reply = None if actual is None else flatten_result(convert_to_lists(actual), True)
    except InvalidReplyError as error:
        raise AssertionError(f"{operation}: {error}.") from None
    deviation = ExpectedReply(request, ToleranceProfile(float32=float32)).compare_reply(reply)
    if not deviation.is_within_bound:
        raise AssertionError(f"{operation}: {deviation.problem}.")


def _convert_to_floats(values: Any, name: str) -> list[float]:
    """Return the argument `name`, which is a number or an array of `values`, as a flat list."""
    try:
        floats = flatten_result(convert_to_lists(values), allow_rows=True)
    except InvalidReplyError:
        floats = []
    if not floats or not all(map(math.isfinite, floats)):
        raise InputError(f"{name} must contain only finite numbers, got {quote_value(values)}.")
    return floats


def _convert_to_rows(matrix: Any, name: str) -> FrozenRows:
    """Return the argument `name`, which is a 2-D `matrix`, as rows of floats."""
    rows = convert_to_lists(matrix)
    is_matrix = isinstance(rows, list) and all(isinstance(row, list) for row in rows)
    if not is_matrix or len(set(map(len, rows))) != 1:
        raise InputError(f"{name} must be rows of equal length, got {quote_value(matrix)}.")
    return tuple(tuple(_convert_to_floats(row, f"{name}[{i}]")) for i, row in enumerate(rows))


def _build_theta(
    operation: str, intercept: Any, coefficients: Any, column_count: int
) -> FrozenRows:
    """Return the blocks of `intercept` and `coefficients`, for `operation` on `column_count`."""
    intercepts = _convert_to_floats(intercept, "intercept")
    is_softmax = operation.startswith("softmax_")
    if is_softmax != (len(intercepts) > 1):
        expected = "one number for each class" if is_softmax else "a single number"
        raise InputError(
            f"intercept must be {expected} for {operation}, got {quote_value(intercept)}."
        )
    if is_softmax:
        rows = _convert_to_rows(coefficients, "coefficients")
    else:
        rows = (tuple(_convert_to_floats(coefficients, "coefficients")),)
    if len(rows) != len(intercepts) or len(rows[0]) != column_count:
        raise InputError(
            f"coefficients must have the shape {len(intercepts)} × {column_count}, to match "
            f"intercept and the columns of X, got {len(rows)} × {len(rows[0])}."
        )
    return tuple((b, *beta) for b, beta in zip(intercepts, rows))


def _convert_labels(y: Any, request: Request) -> list[int]:
    """Return `y` as one class index for each row of `request`."""
    labels = _convert_to_floats(y, "y")
    if len(labels) != request.row_count:
        raise InputError(
            f"y must have one label for each of the {request.row_count} rows, got {len(labels)}."
        )
    for index, label in enumerate(labels):
        if label not in range(request.class_count):
            raise InputError(
                f"y[{index}] must be an integer from 0 to {request.class_count - 1}, got {label:g}."
            )
    return list(map(int, labels))
