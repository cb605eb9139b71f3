"""Tests of correct rounding against the textbook formulas at 150 digits, and at exact ties."""

import decimal
import math
import random
from decimal import Decimal
from itertools import product
from operator import mul

import pytest
from helpers import generate_sample

import purelr
from purelr.multiprecision.correct_rounding import ExactPoint
from purelr.oracle import exact

REFERENCE_CONTEXT = decimal.Context(prec=150)


def dot(a, b):
    return sum(map(mul, a, b))


def to_decimals(values):
    return [Decimal(value) for value in values]


def to_floats(values):
    return [float(value) for value in values]


def compute_binary_reference(X, y, intercept, beta, l2, weights):
    """Return (cost, gradient, probabilities) for two classes, computed at 150 digits."""
    with decimal.localcontext(REFERENCE_CONTEXT):
        design = [to_decimals([1, *x]) for x in X]
        theta = to_decimals([intercept, *beta])
        w = to_decimals(weights)
        penalty_gradient = [0] + [Decimal(l2) * coefficient for coefficient in theta[1:]]

        p = [1 / (1 + (-dot(theta, row)).exp()) for row in design]
        losses = [-(p_i if label else 1 - p_i).ln() for p_i, label in zip(p, y)]
        cost = dot(w, losses) / sum(w) + dot(penalty_gradient, theta) / 2

        weighted_residuals = [w_i * (p_i - label) for w_i, p_i, label in zip(w, p, y)]
        gradient = [
            dot(weighted_residuals, column) / sum(w) + penalty
            for column, penalty in zip(zip(*design), penalty_gradient)
        ]
    return float(cost), to_floats(gradient), to_floats(p)


@pytest.mark.parametrize("seed", range(30))
def test_binary_values_are_correctly_rounded(seed):
    rng = random.Random(seed)
    X, y = generate_sample(seed, rng.randint(1, 8), 3)
    # One column is large, and one is sparse.
    X = [[x1 * 1e9, x2 if x2 > 0.5 else 0.0, x3] for x1, x2, x3 in X]
    magnitude = rng.choice([1e-30, 1, 20])
    beta = [rng.gauss(0, magnitude) / scale for scale in (1e9, 1, 1)]
    l2 = rng.choice([0, 0.3])
    weights = [1.0] + [rng.choice([0, 1, rng.random()]) for _ in y[1:]]
    arguments = (X, y, magnitude, beta, l2, weights)
    assert exact(*arguments) == compute_binary_reference(*arguments)


def test_gradient_at_optimum_is_correctly_rounded_despite_cancellation():
    X, y = generate_sample(0, 30, 2)
    model = purelr.fit(X, y)
    arguments = (X, y, model.intercept, model.coefficients, 0, [1] * 30)
    assert exact(*arguments) == compute_binary_reference(*arguments)


@pytest.mark.parametrize("intercept", [50, 700, 1e6, 1e300])
def test_rounding_tie_is_broken_by_negligible_term(intercept):
    # (0.1 + 0.2)/2 is halfway between two floats, and round-to-even would take the upper one.
    assert math.nextafter(0.15, 1) == (0.1 + 0.2) / 2
    assert exact([[0.1], [0.2]], [0, 0], intercept, [0]) == (intercept, [1, 0.15], [1, 1])
    assert exact([[0.1], [0.2]], [1, 1], -intercept, [0]).gradient == [-1, -0.15]


def test_cancelling_terms_give_exact_zero():
    assert repr(exact([[1], [-1]], [1, 0], 0, [3]).gradient[0]) == "0.0"
    assert exact([[1], [1]], [1, 0], 0, [0]) == (math.log(2), [0, 0], [0.5, 0.5])


def test_extreme_inputs_underflow_and_overflow_correctly():
    assert repr(exact([[1]], [1], 0, [1e6])) == repr(exact([[1e308]], [1], 0, [1e308]))
    assert repr(exact([[1]], [1], 0, [1e6]).gradient) == "[-0.0, -0.0]"
    assert exact([[1e308]], [0], 0, [1e308]).cost == math.inf
    assert exact([[1]], [1], 0, [-745]).probabilities == [5e-324]
    assert exact([[1e300, 1, -1e300]], [0], 0, [1, 1e6, 1]).cost == 1e6
    assert exact([[5e-324], [1]], [0, 1], 0, [5e-324]).probabilities == [0.5, 0.5]


def make_point(X, theta):
    return ExactPoint(list(zip(*X)), len(X), theta)


def compute_softmax_gradient(X, y, theta):
    return make_point(X, theta).gradient(y, weights=[1] * len(X), l2=0.0)


@pytest.mark.parametrize("seed", range(15))
def test_softmax_values_and_binary_hessian_are_correctly_rounded(seed):
    rng = random.Random(seed)
    K = rng.randint(2, 5)
    magnitude = rng.choice([1e-30, 1, 20])
    l2 = rng.choice([0, 0.3])
    X, _ = generate_sample(seed, rng.randint(1, 5), 2)
    y = [rng.randrange(K) for _ in X]
    weights = [rng.random() for _ in X]
    theta = [[rng.gauss(0, magnitude) for _ in range(3)] for _ in range(K)]

    with decimal.localcontext(REFERENCE_CONTEXT):
        design = [to_decimals([1, *x]) for x in X]
        columns = list(zip(*design))
        exact_theta = [to_decimals(theta_k) for theta_k in theta]
        w = [weight / sum(to_decimals(weights)) for weight in to_decimals(weights)]
        penalties = to_decimals([0, l2, l2])

        exponentials = [[dot(theta_k, row).exp() for theta_k in exact_theta] for row in design]
        p = [[value / sum(row) for value in row] for row in exponentials]
        cost = -dot(w, [p_i[label].ln() for p_i, label in zip(p, y)])
        gradient = []
        for k, theta_k in enumerate(exact_theta):
            cost += dot(penalties, map(mul, theta_k, theta_k)) / 2
            residuals = [p_i[k] - 1 if label == k else p_i[k] for p_i, label in zip(p, y)]
            for j in range(3):
                gradient.append(dot(map(mul, w, residuals), columns[j]) + penalties[j] * theta_k[j])

        # The Hessian is that of the two-class model with the coefficients theta[0].
        curvatures = [w_i * row[0] / (1 + row[0]) ** 2 for w_i, row in zip(w, exponentials)]
        hessian = [
            dot(map(mul, curvatures, columns[j]), columns[k]) + (penalties[j] if j == k else 0)
            for j, k in product(range(3), repeat=2)
        ]

    point = make_point(X, theta)
    assert point.cost(y, weights, l2) == float(cost)
    assert point.gradient(y, weights, l2) == to_floats(gradient)
    assert point.probabilities() == [float(p_ik) for p_i in p for p_ik in p_i]
    assert make_point(X, theta[:1]).hessian(weights, l2) == to_floats(hessian)


@pytest.mark.parametrize("intercept", [50, 700, 1e6, 1e300])
def test_softmax_rounding_tie_is_broken_by_negligible_term(intercept):
    X = [[0.1], [0.2]]
    y = [0, 0]
    theta = [[0, 0], [intercept, 0], [-1, 0]]
    assert make_point(X, theta).cost(y, weights=[1, 1], l2=0.0) == intercept
    assert make_point(X, theta).probabilities()[1] == 1
    assert compute_softmax_gradient(X, y, theta)[:4] == [-1, -0.15, 1, 0.15]

    # Two classes with the largest score each get slightly under ½. Half of a tie is also a tie.
    theta = [[0, 0], [intercept, 0], [intercept, 0]]
    assert compute_softmax_gradient(X, y, theta)[3] == 0.075


def test_hessian_rounding_tie_is_rounded_to_even_or_broken_by_term():
    X = [[0.1], [0.2]]
    assert make_point(X, [[0, 0]]).hessian([1, 1], l2=0)[1] == (0.1 + 0.2) / 8
    assert make_point(X, [[1e-200, 0]]).hessian([1, 1], l2=0)[1] == 0.15 / 4
    assert repr(make_point([[-1]], [[1e6, 0]]).hessian([1], l2=0.5)) == "[0.0, -0.0, -0.0, 0.5]"


def test_softmax_cancelling_terms_give_exact_zero():
    # Each row's scores are a different permutation of (0, 1, 2).
    theta = [[0, 0, 1, 2], [0, 1, 2, 0], [0, 2, 0, 1]]
    gradient = compute_softmax_gradient([[1, 0, 0], [0, 1, 0], [0, 0, 1]], [0, 1, 2], theta)
    assert repr(gradient[::4]) == "[0.0, 0.0, 0.0]"

    # With scores (0, a, b, a + b), p₀ = σ(−a)·σ(−b). Over all four signs these sum to 1.
    theta = [[0, 0, 0], [0, 1, 0], [0, 0, 3], [0, 1, 3]]
    X = list(product([1, -1], repeat=2))
    assert compute_softmax_gradient(X, [0, 1, 2, 3], theta)[::3] == [0, 0, 0, 0]

    # Over both signs of b they sum to σ(−a) for any b, so rows with different terms can cancel.
    X = [[1, 1], [1, -1], [-1, 2], [-1, -2]]
    assert compute_softmax_gradient(X, [0, 1, 2, 3], theta)[0] == 0


def test_result_is_independent_of_decimal_context():
    expected = exact([[1.5]], [1], 0.1, [2])
    with decimal.localcontext(decimal.Context(prec=2, traps=[decimal.Inexact])):
        assert exact([[1.5]], [1], 0.1, [2]) == expected


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(([1], math.nan, [1]), id="NaN intercept"),
        pytest.param(([1], 0, [1, 2]), id="too many coefficients"),
        pytest.param(([7], 0, [1]), id="invalid label"),
        pytest.param(([1], 0, [1], 0, [0]), id="zero total weight"),
    ],
)
def test_exact_with_invalid_input_raises(arguments):
    with pytest.raises(purelr.InputError):
        exact([[1]], *arguments)
