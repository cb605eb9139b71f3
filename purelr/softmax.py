"""Logistic regression with K classes, in the order of docs/theory/derivation.md.

    X      m rows of n numbers              z = (θ₀·x, θ₁·x, …)   a row's K scores
    y      m labels, from 0 to K − 1        softmax(z)            the probability of each class
    theta  K lists of n coefficients        ℓ                     the log-likelihood

As in `core`, there is no intercept, weight or penalty, and nothing is clipped.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from purelr.errors import InputError
from purelr.vectors import Rows, Vector, multiply_transposed, multiply_vector


def softmax(z: Vector) -> list[float]:
    """pₖ = exp(zₖ) / Σ exp(zₗ).

    >>> softmax([1000.0, 1000.0, -1000.0])
    [0.5, 0.5, 0.0]
    """
    # Adding one number to every score changes nothing. With the largest at 0, none can overflow.
    max_score = max(z)
    exponentials = [math.exp(score - max_score) for score in z]
    total = math.fsum(exponentials)
    return [exponential / total for exponential in exponentials]


def winner(z: Vector) -> int:
    """The argmax of the scores `z`. If several classes tie, it is the first of them.

    >>> winner([1.0, 3.0, 3.0])
    1
    """
    return list(z).index(max(z))


def loss(z: Vector, y: int) -> float:
    """One row's −log softmax(z)[y] = log Σ exp(zₖ) − z[y].

    >>> loss([0.0, 0.0, -1000.0], 2) - math.log(2), f"{loss([0.0, -40.0, -40.0], 0):.1e}"
    (1000.0, '8.5e-18')
    """
    # The largest score adds exactly 1 to the shifted sum. log1p keeps the others, however small.
    argmax = winner(z)
    others = math.fsum(math.exp(score - z[argmax]) for k, score in enumerate(z) if k != argmax)
    return z[argmax] - z[y] + math.log1p(others)


def residuals(z: Vector, y: int) -> list[float]:
    """[k = y] − pₖ, which is −∂loss/∂zₖ. Summing the others for 1 − p[y] avoids cancellation."""
    p = softmax(z)
    others = math.fsum(p[:y] + p[y + 1 :])
    return [others if k == y else -p_k for k, p_k in enumerate(p)]


def scores(theta: Sequence[Vector], X: Rows) -> list[tuple[float, ...]]:
    """For each row, its K scores z."""
    scores_by_class = [multiply_vector(X, theta_k) for theta_k in theta]
    return list(zip(*scores_by_class))


def probabilities(theta: Sequence[Vector], X: Rows) -> list[list[float]]:
    """For each row, the probability of each class."""
    return [softmax(z) for z in scores(theta, X)]


def classify(theta: Sequence[Vector], X: Rows) -> list[int]:
    """For each row, the most probable class."""
    return [winner(z) for z in scores(theta, X)]


def log_likelihood(theta: Sequence[Vector], X: Rows, y: Sequence[int]) -> float:
    """ℓ = Σ log P(yᵢ), a sum over the rows."""
    _check_labels(theta, X, y)
    return -math.fsum(map(loss, scores(theta, X), y))


def cost(theta: Sequence[Vector], X: Rows, y: Sequence[int]) -> float:
    """−ℓ/m, the mean loss."""
    return -log_likelihood(theta, X, y) / len(y)


def gradient(theta: Sequence[Vector], X: Rows, y: Sequence[int]) -> list[list[float]]:
    """∇ℓ. For class k it is Xᵀ([y = k] − pₖ).

    >>> gradient([[0.0], [0.0]], [[1.0], [2.0]], [0, 1])
    [[-0.5], [0.5]]
    """
    _check_labels(theta, X, y)
    residuals_by_row = map(residuals, scores(theta, X), y)
    residuals_by_class = zip(*residuals_by_row)
    return [multiply_transposed(X, class_residuals) for class_residuals in residuals_by_class]


def _check_labels(theta: Sequence[Vector], X: Rows, y: Sequence[int]) -> None:
    if len(y) != len(X) or len(X) == 0:
        raise InputError(f"expected one label per row, got {len(X)} rows and {len(y)} labels.")
    if not set(y) <= set(range(len(theta))):
        raise InputError(f"every label in y must be an integer from 0 to {len(theta) - 1}.")
