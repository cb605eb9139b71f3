"""`check_gradient` accepts correct gradients at any scale, and rejects slightly wrong ones."""

import math
import random
from array import array
from functools import partial

import pytest

from purelr import InputError, core
from purelr.oracle import check_gradient


def compute_naive_log_likelihood(theta, X, y):
    """Return ℓ by the textbook formula, which loses digits in 1 − p and can raise."""
    total = 0
    for row, label in zip(X, y):
        p = 1 / (1 + math.exp(-core.dot(theta, row)))
        total += math.log(p if label else 1 - p)
    return total


def compute_float32_log_likelihood(theta, X, y):
    return array("f", [core.log_likelihood(array("f", theta), X, y)])[0]


def assert_detects_one_percent(function, gradient, theta, index):
    """Assert that `gradient` passes, and fails once its component `index` is 1% too large."""
    check_gradient(function, lambda _: gradient, theta)
    wrong = list(gradient)
    wrong[index] *= 1.01
    with pytest.raises(AssertionError, match=rf"\[{index}\] is .* 1 of {len(theta)}"):
        check_gradient(function, lambda _: wrong, theta)


@pytest.mark.parametrize(
    "log_likelihood, score_scale",
    [
        (core.log_likelihood, 0),
        (core.log_likelihood, 1),
        (compute_naive_log_likelihood, 3),
        (compute_float32_log_likelihood, 1),
    ],
)
def test_check_gradient_with_badly_scaled_columns_detects_one_percent(log_likelihood, score_scale):
    for seed in range(10):
        rng = random.Random(seed)
        scales = [10 ** rng.uniform(-12, 12) for _ in range(3)]
        X = [[rng.gauss(0, scale) for scale in scales] for _ in range(12)]
        y = [rng.randint(0, 1) for _ in X]
        theta = [rng.gauss(0, score_scale) / scale for scale in scales]
        function = partial(log_likelihood, X=X, y=y)
        gradient = core.gradient(theta, X, y)
        index = seed % 3
        if log_likelihood is compute_float32_log_likelihood:
            # 1% of a component that is close to 0 is below the rounding error of this function.
            index = max(range(3), key=lambda j: abs(gradient[j]) / scales[j])
        assert_detects_one_percent(function, gradient, theta, index)


@pytest.mark.parametrize(
    "function, derivative, x",
    [
        (lambda x: 3 * x, 3, 0),
        (lambda x: x * x - 1, 2, 1),
        (lambda x: math.exp(x) - 1, 1, 0),
        (lambda x: 1e6 + math.sin(x), math.cos(1), 1),
        (lambda x: 1e-30 * math.sin(x), 1e-30 * math.cos(1), 1),
        (math.log, 1e9, 1e-9),
        (math.sqrt, 0.25, 4),
        (abs, -1, -0.001),
    ],
)
def test_check_gradient_with_other_functions_detects_one_percent(function, derivative, x):
    # The second component has no effect, so its derivative is 0.
    assert_detects_one_percent(lambda theta: function(theta[0]), [derivative, 0], [x, 1], index=0)


def test_check_gradient_at_optimum_accepts_gradient_near_zero():
    X = [[1, 0], [1, 1], [1, 2], [1, 3]]
    y = [0, 1, 0, 1]
    theta = core.newton([0, 0], X, y, steps=10)
    check_gradient(partial(core.cost, X=X, y=y), lambda _: [0, 0], theta)


def test_check_gradient_rejects_limit_of_large_steps():
    X = [[1.0], [2.0]]
    y = [0, 1]
    with pytest.raises(AssertionError):
        check_gradient(
            partial(core.log_likelihood, X=X, y=y), lambda _: core.gradient([0], X, y), [50]
        )


@pytest.mark.parametrize("result", [42, None, [1], [1, math.nan], [[1], [1]], ["1", "1"]])
def test_check_gradient_malformed_gradient_fails(result):
    with pytest.raises(AssertionError, match="must be 2 finite numbers"):
        check_gradient(sum, lambda _: result, [1, 2])


@pytest.mark.parametrize(
    "function, theta",
    [
        (sum, []),
        (sum, [[1.0]]),
        (sum, [math.inf]),
        (lambda _: math.nan, [1]),
        (lambda theta: math.sqrt(theta[0]), [0]),
    ],
)
def test_check_gradient_invalid_point_raises_input_error(function, theta):
    with pytest.raises(InputError):
        check_gradient(function, lambda _: [1], theta)
