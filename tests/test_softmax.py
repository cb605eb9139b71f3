"""Tests of softmax.py against 400-digit arithmetic, finite differences and core.py."""

import random
from decimal import Decimal, localcontext
from itertools import chain

import pytest

from purelr import InputError, core, softmax
from purelr.oracle import check_gradient


def generate_problem(seed, class_count=4):
    """Return random (theta, X, y), with 12 rows and 3 columns."""
    rng = random.Random(seed)
    X = [[rng.gauss(0, 1) for _ in range(3)] for _ in range(12)]
    theta = [[rng.gauss(0, 1) for _ in range(3)] for _ in range(class_count)]
    y = [rng.randrange(class_count) for _ in X]
    return theta, X, y


@pytest.mark.parametrize("seed", range(60))
def test_softmax_loss_and_residuals_are_accurate_at_extreme_scores(seed):
    rng = random.Random(seed)
    # Integer scores subtract exactly, so the only errors are those of the functions under test.
    z = [float(rng.randint(-1, 1) * rng.choice([1, 40, 300])) for _ in range(4)]
    y = seed % 4
    with localcontext() as context:
        context.prec = 400
        exponentials = [Decimal(score).exp() for score in z]
        p = [exponential / sum(exponentials) for exponential in exponentials]
        loss = -p[y].ln()
        residuals = [1 - p_k if k == y else -p_k for k, p_k in enumerate(p)]
    expected = [float(value) for value in (*p, loss, *residuals)]
    actual = [*softmax.softmax(z), softmax.loss(z, y), *softmax.residuals(z, y)]
    assert actual == pytest.approx(expected, rel=8 * 2.0**-53, abs=0)


@pytest.mark.parametrize("seed", range(10))
def test_softmax_gradient_matches_finite_differences(seed):
    theta, X, y = generate_problem(seed)

    def split_by_class(values):
        return [values[start : start + 3] for start in range(0, len(values), 3)]

    check_gradient(
        lambda values: softmax.log_likelihood(split_by_class(values), X, y),
        lambda values: chain.from_iterable(softmax.gradient(split_by_class(values), X, y)),
        list(chain.from_iterable(theta)),
    )


def test_softmax_with_two_classes_matches_core():
    (_, theta), X, y = generate_problem(0, class_count=2)
    theta_by_class = [[0.0] * 3, theta]
    positive_probabilities = [p[1] for p in softmax.probabilities(theta_by_class, X)]
    assert positive_probabilities == pytest.approx(core.probabilities(theta, X))
    assert softmax.cost(theta_by_class, X, y) == pytest.approx(core.cost(theta, X, y))
    assert softmax.gradient(theta_by_class, X, y)[1] == pytest.approx(core.gradient(theta, X, y))
    assert softmax.classify(theta_by_class, X) == core.classify(theta, X)


def test_classify_with_tied_scores_returns_first_class():
    assert softmax.classify([[0.0], [1.0], [1.0]], [[0.0], [1.0], [-1.0]]) == [0, 1, 0]


@pytest.mark.parametrize("y", [[0], [0, 2], [0, 0.5]])
def test_gradient_with_invalid_labels_raises(y):
    with pytest.raises(InputError):
        softmax.gradient([[0.0], [0.0]], [[1.0], [2.0]], y)
