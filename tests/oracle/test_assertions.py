"""`assert_close` applies the bounds of `check` to one result, and validates its arguments."""

import math
import random
from array import array

import pytest
from conformance.faulty_ports import REFERENCE, to_float32

from purelr import InputError
from purelr.conformance.function_adapter import convert_to_lists, flatten_result
from purelr.oracle import assert_close, exact
from purelr.oracle.assertions import SUPPORTED_OPERATIONS

VALID_ARGUMENTS = {
    "operation": "cost",
    "actual": math.log(2),
    "X": [[1, 2], [3, 4]],
    "y": [0, 1],
    "intercept": 0,
    "coefficients": [0, 0],
}


@pytest.mark.parametrize("operation", SUPPORTED_OPERATIONS)
@pytest.mark.parametrize("seed", range(2))
def test_assert_close_accepts_reference_and_rejects_changed_value(operation, seed):
    rng = random.Random(seed)
    K = 3 if operation.startswith("softmax_") else 2
    X = [[rng.gauss(0, 1), rng.gauss(0, 100)] for _ in range(12)]
    y = [i % K for i in range(12)]
    b = [rng.gauss(0, 1) for _ in range(K)]
    beta = [[rng.gauss(0, 1), rng.gauss(0, 0.01)] for _ in range(K)]
    arguments = (X, y, b, beta) if K == 3 else (X, y, b[0], beta[0])
    options = {"l2": 0.2, "weights": [rng.uniform(0.1, 3) for _ in X]}
    is_prediction = operation.endswith(("predict", "classify"))
    result = getattr(REFERENCE, operation)(*arguments, **({} if is_prediction else options))
    result = convert_to_lists(result)
    assert_close(operation, result, *arguments, **options)

    changed = flatten_result(result, allow_rows=True)
    changed[-1] += 1e-3 if operation.endswith("fit") else 1e-8
    with pytest.raises(AssertionError, match=f"^{operation}: "):
        assert_close(operation, changed, *arguments, **options)


@pytest.mark.parametrize("y", [[1, 2, 1, 2], [0, 1, 0, 1], [0, 0, 0, 0]])
def test_assert_close_fit_with_absent_class_expects_none(y):
    arguments = ([[0], [0], [1], [1]], y, [0] * 3, [[0]] * 3)
    assert_close("softmax_fit", None, *arguments)
    with pytest.raises(AssertionError, match="no unique optimum"):
        assert_close("softmax_fit", [0] * 6, *arguments)


def test_assert_close_float32_accepts_single_precision_arrays():
    X = [[0.1], [-0.7]]
    probabilities = array("f", exact(X, [0, 1], to_float32(0.3), [2.0]).probabilities)
    arguments = ("predict", probabilities, [array("d", row) for row in X], None, 0.3, (2,))
    assert_close(*arguments, float32=True)
    with pytest.raises(AssertionError, match="times its bound"):
        assert_close(*arguments)


@pytest.mark.parametrize("actual", [math.nan, None, "0.693", [0.693, 0.693], object()])
def test_assert_close_malformed_result_fails(actual):
    with pytest.raises(AssertionError):
        assert_close(**{**VALID_ARGUMENTS, "actual": actual})


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"operation": "descend"}, "operation must be"),
        ({"X": [1, 2]}, "X must be rows"),
        ({"X": []}, "X must be rows"),
        ({"X": [[1, 2], [3]]}, "X must be rows"),
        ({"X": [[1, 2], [3, math.nan]]}, r"X\[1\]"),
        ({"X": [[1, 2], [3, 1e39]], "float32": True}, "range of float32"),
        ({"y": None}, "y must"),
        ({"y": [0]}, "each of the 2 rows"),
        ({"y": [-1, 1]}, r"y\[0\]"),
        ({"intercept": [0, 0]}, "a single number"),
        ({"operation": "softmax_cost"}, "each class"),
        ({"coefficients": [0, 0, 0]}, "1 × 2"),
        ({"l2": -1}, "non-negative"),
        ({"weights": [0, 0]}, "all are 0"),
    ],
)
def test_assert_close_invalid_argument_raises_input_error(changes, message):
    assert_close(**VALID_ARGUMENTS)
    with pytest.raises(InputError, match=message):
        assert_close(**{**VALID_ARGUMENTS, **changes})
