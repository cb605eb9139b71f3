"""Logistic regression in its textbook form, in the order of docs/theory/derivation.md.

    X      m rows of n numbers        z = θ·x   a row's log-odds
    y      m labels, each 0 or 1      σ(z)      the probability that its label is 1
    theta  n coefficients, θ          ℓ         the log-likelihood
    alpha  the learning rate, α       steps     the number of iterations

There is no intercept, weight or penalty here: for an intercept, add a column of ones.
Nothing is clipped and no epsilon is added. Each formula is arranged so that it needs neither.
Lengths that do not match raise InputError.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from purelr.errors import InputError
from purelr.vectors import Rows, Vector, multiply_transposed, multiply_vector, solve_linear
from purelr.vectors import dot as dot


def sigmoid(z: float) -> float:
    """σ(z) = 1 / (1 + e⁻ᶻ), the probability whose log-odds are z.

    >>> sigmoid(0.0), sigmoid(-1000.0), sigmoid(1000.0)
    (0.5, 0.0, 1.0)
    """
    # Both branches give exp a non-positive argument, so it cannot overflow.
    if z >= 0.0:
        return 1.0 / (1.0 + math.exp(-z))
    odds = math.exp(z)
    return odds / (1.0 + odds)


def log_sigmoid(z: float) -> float:
    """log σ(z), accurate even where σ(z) itself rounds to 0 or 1.

    >>> log_sigmoid(-1000.0), f"{log_sigmoid(40.0):.1e}"
    (-1000.0, '-4.2e-18')
    """
    return -math.log1p(math.exp(-z)) if z >= 0.0 else z - math.log1p(math.exp(z))


def logit(p: float) -> float:
    """log(p / (1 − p)), the log-odds: the inverse of σ.

    >>> logit(0.0), logit(0.5), logit(1.0)
    (-inf, 0.0, inf)
    """
    if not 0 <= p <= 1:
        raise InputError(f"the probability p must be between 0 and 1, got {p}.")
    if p in (0, 1):
        return math.inf if p else -math.inf
    # Near p = ½ the odds are close to 1, so work with odds − 1, which avoids losing precision.
    return math.log(p / (1 - p)) if p < 0.25 else math.log1p((2 * p - 1) / (1 - p))


def probabilities(theta: Vector, X: Rows) -> list[float]:
    """σ(Xθ): for each row, the probability that its label is 1.

    >>> probabilities([2.0, -1.0], [[1.0, 2.0]])
    [0.5]
    """
    return [sigmoid(z) for z in multiply_vector(X, theta)]


def classify(theta: Vector, X: Rows) -> list[int]:
    """1 where z > 0, which is where σ(z) > ½; otherwise 0.

    >>> classify([1.0], [[-1.0], [0.0], [1e-300]])
    [0, 0, 1]
    """
    return [int(z > 0) for z in multiply_vector(X, theta)]


def loss(z: float, y: float) -> float:
    """One row's −log P(y): −log σ(z) if y = 1, and −log(1 − σ(z)) = −log σ(−z) if y = 0."""
    return -log_sigmoid(z if y else -z)


def residual(z: float, y: float) -> float:
    """y − σ(z), which is −∂loss/∂z. Writing 1 − σ(z) as σ(−z) avoids cancellation."""
    return sigmoid(-z) if y else -sigmoid(z)


def curvature(z: float) -> float:
    """σ′(z) = σ(z)(1 − σ(z)), which is ∂²loss/∂z². It is positive, so the cost is convex."""
    smaller = sigmoid(-abs(z))
    return smaller * (1.0 - smaller)


def log_likelihood(theta: Vector, X: Rows, y: Vector) -> float:
    """ℓ = Σ log P(yᵢ), a sum over the rows.

    >>> log_likelihood([1000.0], [[1.0]], [0])
    -1000.0
    """
    _check_labels(X, y)
    return -math.fsum(map(loss, multiply_vector(X, theta), y))


def cost(theta: Vector, X: Rows, y: Vector) -> float:
    """−ℓ/m, the mean loss.

    >>> cost([0.0], [[1.0], [2.0]], [0, 1]) == math.log(2)
    True
    """
    return -log_likelihood(theta, X, y) / len(y)


def gradient(theta: Vector, X: Rows, y: Vector) -> list[float]:
    """∇ℓ = Xᵀ(y − σ(Xθ)). It is the log-likelihood's gradient; that of `cost` is −∇ℓ/m.

    >>> gradient([0.0], [[1.0], [2.0]], [0, 1])
    [0.5]
    """
    _check_labels(X, y)
    return multiply_transposed(X, list(map(residual, multiply_vector(X, theta), y)))


def gradient_step(theta: Vector, X: Rows, y: Vector, alpha: float) -> list[float]:
    """θ + α∇ℓ. Since ℓ is a sum, this is gradient descent on the cost with learning rate α·m.

    >>> gradient_step([0.0], [[1.0], [2.0]], [0, 1], 0.1)
    [0.05]
    """
    return [t + alpha * g for t, g in zip(theta, gradient(theta, X, y))]


def gradient_ascent(theta: Vector, X: Rows, y: Vector, alpha: float, steps: int) -> list[float]:
    """θ after exactly `steps` steps. This is not the optimum: for that, use `purelr.fit`."""
    _check_steps(steps)
    for _ in range(steps):
        theta = gradient_step(theta, X, y, alpha)
    return list(theta)


def hessian(theta: Vector, X: Sequence[Vector]) -> list[list[float]]:
    """∇²ℓ = −XᵀDX, where D holds each row's σ′(z). It does not depend on the labels.

    >>> hessian([0.0], [[1.0], [2.0]])
    [[-1.25]]
    """
    D = [curvature(z) for z in multiply_vector(X, theta)]
    return [multiply_transposed(X, [-d * x for d, x in zip(D, column)]) for column in zip(*X)]


def newton_step(theta: Vector, X: Sequence[Vector], y: Vector) -> list[float]:
    """θ − (∇²ℓ)⁻¹∇ℓ, the maximum of the quadratic with ℓ's gradient and Hessian at θ.

    >>> newton_step([0.0], [[1.0], [2.0]], [0, 1])
    [0.4]
    """
    first_derivatives = gradient(theta, X, y)
    step = solve_linear(hessian(theta, X), first_derivatives)
    return [t - change for t, change in zip(theta, step)]


def newton(theta: Vector, X: Sequence[Vector], y: Vector, steps: int) -> list[float]:
    """θ after exactly `steps` Newton steps. From θ = 0, ten typically reach the optimum.

    It does not detect a step that overshoots, or data with no optimum: `purelr.fit` does.

    >>> round(sigmoid(newton([0.0], [[1.0]] * 4, [1, 1, 1, 0], 10)[0]), 15)
    0.75
    """
    _check_steps(steps)
    for _ in range(steps):
        theta = newton_step(theta, X, y)
    return list(theta)


def _check_steps(steps: int) -> None:
    if steps < 0:
        raise InputError(f"steps cannot be negative, got {steps}.")


def _check_labels(X: Rows, y: Vector) -> None:
    if len(y) != len(X) or len(X) == 0:
        raise InputError(f"expected one label per row, got {len(X)} rows and {len(y)} labels.")
    if not set(y) <= {0, 1}:
        raise InputError("every label in y must be 0 or 1.")
