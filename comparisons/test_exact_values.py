"""Softmax and the Hessian against mpmath, bit for bit, with ties and extreme scores."""

import random
from itertools import product

import mpmath
import pytest

from purelr.multiprecision.correct_rounding import ExactPoint

DIGITS = 1500  # A tie is then still broken by a term of e⁻³⁰⁰⁰.


def round_to_floats(values):
    """Convert `values` through text, which rounds only once, even to a subnormal."""
    return [float(mpmath.nstr(value, DIGITS - 40)) for value in values]


def generate_problem(seed):
    """Return random (X, y, weights, theta, l2)."""
    rng = random.Random(seed)
    m = rng.randint(1, 4)
    n = rng.randint(1, 2)
    K = rng.randint(2, 5)
    if seed % 2:  # Few distinct numbers, so that scores tie and means fall halfway between floats.
        m = 2
        weights = [1, 1]
        X = [[0.1, rng.choice([0, 1])][:n], [0.2, rng.choice([-1, 1])][:n]]
        theta = [
            [rng.choice([0, 0, 50, 800, -1400]), 0, rng.choice([0, 2])][: n + 1] for _ in range(K)
        ]
    else:
        min_exponent = -rng.choice([0.5, 2.5, 30])

        def generate_values(count):
            return [rng.gauss(0, 1) * 10 ** rng.uniform(min_exponent, 1.3) for _ in range(count)]

        X = [generate_values(n) for _ in range(m)]
        weights = list(map(abs, generate_values(m)))
        theta = [generate_values(n + 1) for _ in range(K)]
    y = [rng.randrange(K) for _ in range(m)]
    return X, y, weights, theta, rng.choice([0, 0.01])


@pytest.mark.parametrize("seed", range(300))
def test_softmax_values_and_binary_hessian_match_mpmath(seed):
    X, y, weights, theta, l2 = generate_problem(seed)
    rows = [[1, *x] for x in X]
    terms = range(len(theta[0]))
    with mpmath.workdps(DIGITS):
        w = [weight / mpmath.fsum(weights) for weight in weights]
        penalties = [mpmath.mpf(l2 if j else 0) for j in terms]
        exponentials = [
            [mpmath.exp(mpmath.fdot(row, theta_k)) for theta_k in theta] for row in rows
        ]
        p = [[value / mpmath.fsum(values) for value in values] for values in exponentials]
        cost = -mpmath.fdot(w, [mpmath.log(p_i[label]) for p_i, label in zip(p, y)])
        cost += sum(l2_j * b * b / 2 for theta_k in theta for l2_j, b in zip(penalties, theta_k))

        gradient = []
        for k, j in product(range(len(theta)), terms):
            residuals = [p_i[k] - 1 if label == k else p_i[k] for p_i, label in zip(p, y)]
            mean = sum(w_i * residual * row[j] for w_i, residual, row in zip(w, residuals, rows))
            gradient.append(mean + penalties[j] * theta[k][j])

        # The Hessian is that of the two-class model with the coefficients theta[0].
        curvatures = [w_i * odds / (1 + odds) ** 2 for w_i, (odds, *_) in zip(w, exponentials)]
        hessian = []
        for j, k in product(terms, terms):
            mean = sum(curvature * row[j] * row[k] for curvature, row in zip(curvatures, rows))
            hessian.append(mean + penalties[j] if j == k else mean)

        probabilities = [p_ik for p_i in p for p_ik in p_i]
        expected = round_to_floats([cost, *gradient, *probabilities, *hessian])

    columns = list(zip(*X))
    point = ExactPoint(columns, len(X), theta)
    binary_point = ExactPoint(columns, len(X), theta[:1])
    actual = [
        point.cost(y, weights, l2),
        *point.gradient(y, weights, l2),
        *point.probabilities(),
        *binary_point.hessian(weights, l2),
    ]
    assert actual == expected
