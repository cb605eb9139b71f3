"""A port in NumPy, with every operation that docs/reference/ports.md specifies.

Check it as a program, with `purelr check -- python numpy_port.py`, or as a module, with
`purelr.oracle.check(numpy_port)`.
"""

import sys

import numpy as np

MAX_NEWTON_STEPS = 50
MAX_SWEEPS = 1000  # of coordinate descent, in one Newton step of the lasso
DECREMENT_TOLERANCE = 1e-20  # A step that would decrease J by less than this is the last.
COST_ROUNDING_ERROR = 1e-14  # The computed J may increase by this much when the true J decreases.


def sigmoid(z):
    return np.exp(-np.logaddexp(0, -z))


def compute_scores(X, intercept, coefficients):
    return np.dot(X, coefficients) + intercept


def prepend_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def predict(X, y, intercept, coefficients, **unused):
    return sigmoid(compute_scores(X, intercept, coefficients))


def classify(X, y, intercept, coefficients, **unused):
    return (compute_scores(X, intercept, coefficients) > 0).astype(int)


def cost(X, y, intercept, coefficients, l2, weights, **unused):
    signs = 1 - 2 * np.array(y)  # +1 for class 0, and −1 for class 1
    losses = np.logaddexp(0, signs * compute_scores(X, intercept, coefficients))
    penalty = l2 / 2 * np.dot(coefficients, coefficients)
    return np.average(losses, weights=weights) + penalty


def gradient(X, y, intercept, coefficients, l2, weights, **unused):
    signs = 1 - 2 * np.array(y)
    z = compute_scores(X, intercept, coefficients)
    residuals = signs * sigmoid(signs * z)  # p − y, without cancellation
    residuals *= np.array(weights) / np.sum(weights)
    return np.r_[residuals.sum(), np.dot(residuals, X) + l2 * np.array(coefficients)]


def hessian(X, y, intercept, coefficients, l2, weights, **unused):
    A = prepend_ones(X)
    z = compute_scores(X, intercept, coefficients)
    curvatures = sigmoid(z) * sigmoid(-z) * weights / np.sum(weights)
    return (A.T * curvatures) @ A + np.diag([0] + [l2] * len(coefficients))


def descend(X, y, intercept, coefficients, l2, weights, alpha, steps):
    theta = np.r_[intercept, coefficients]
    for _ in range(steps):
        theta = theta - alpha * gradient(X, y, theta[0], theta[1:], l2, weights)
    return theta


def minimize_by_newton(compute_cost, compute_step, theta):
    """Return the minimizer of `compute_cost`, by Newton's method with backtracking from `theta`.

    `compute_step(theta)` returns the Hessian and the full step. This passes the default cases. The
    hard tables of --strict also require detecting that no optimum exists, and replying `none`.
    """
    for _ in range(MAX_NEWTON_STEPS):
        H, step = compute_step(theta)
        has_converged = step @ H @ step < DECREMENT_TOLERANCE
        while compute_cost(theta + step) > compute_cost(theta) + COST_ROUNDING_ERROR:
            step /= 2
        theta = theta + step
        if has_converged:
            break
    return theta


def compute_lasso_step(H, loss_gradient, theta, l1):
    """Return the step from `theta` that minimizes the quadratic model plus `l1`·‖β‖₁.

    This is coordinate descent with soft thresholding.
    """
    updated = theta.copy()
    for _ in range(MAX_SWEEPS):
        previous = updated.copy()
        for j in np.flatnonzero(H.diagonal()):
            target = H[j, j] * updated[j] - loss_gradient[j] - H[j] @ (updated - theta)
            threshold = 0 if j == 0 else l1  # The intercept is not penalized.
            updated[j] = np.sign(target) * max(abs(target) - threshold, 0) / H[j, j]
        if H.diagonal() @ (updated - previous) ** 2 < DECREMENT_TOLERANCE:
            break
    return updated - theta


def fit(X, y, intercept, coefficients, l2, weights, l1=0, **unused):
    X = np.array(X)
    y = np.array(y)
    weights = np.array(weights)

    def compute_cost(theta):
        return cost(X, y, theta[0], theta[1:], l2, weights) + l1 * np.abs(theta[1:]).sum()

    def compute_step(theta):
        H = hessian(X, y, theta[0], theta[1:], l2, weights)
        loss_gradient = gradient(X, y, theta[0], theta[1:], l2, weights)
        if l1:
            return H, compute_lasso_step(H, loss_gradient, theta, l1)
        return H, np.linalg.solve(H, -loss_gradient)

    return minimize_by_newton(compute_cost, compute_step, np.zeros(len(coefficients) + 1))


def compute_log_softmax(X, intercept, coefficients):
    """Return the m × K log-probabilities of the rows `X`."""
    z = compute_scores(X, intercept, np.transpose(coefficients))
    z -= z.max(axis=1, keepdims=True)
    # The largest term is now exactly 1. Leaving it to log1p keeps a loss near 0 accurate.
    other_sums = np.sort(np.exp(z), axis=1)[:, :-1].sum(axis=1, keepdims=True)
    return z - np.log1p(other_sums)


def softmax_predict(X, y, intercept, coefficients, **unused):
    return np.exp(compute_log_softmax(X, intercept, coefficients))


def softmax_cost(X, y, intercept, coefficients, l2, weights, **unused):
    losses = -compute_log_softmax(X, intercept, coefficients)[np.arange(len(y)), y]
    return np.average(losses, weights=weights) + l2 / 2 * np.sum(np.square(coefficients))


def softmax_gradient(X, y, intercept, coefficients, l2, weights, **unused):
    log_p = compute_log_softmax(X, intercept, coefficients)
    one_hot = np.equal.outer(y, range(len(intercept)))
    residuals = np.where(one_hot, np.expm1(log_p), np.exp(log_p))  # p − y, without cancellation
    residuals = residuals.T * weights / np.sum(weights)
    return np.c_[residuals.sum(axis=1), np.dot(residuals, X) + l2 * np.array(coefficients)]


def softmax_fit(X, y, intercept, coefficients, l2, weights, **unused):
    X = np.array(X)
    y = np.array(y)
    weights = np.array(weights)
    K = len(intercept)
    A = prepend_ones(X)
    normalized_weights = weights / weights.sum()
    penalty_hessian = np.diag(([0] + [l2] * X.shape[1]) * K)
    # J does not change if a constant is added to every intercept, so the first is fixed at 0.
    # Without a penalty, the same holds for every coefficient of the first class.
    fixed_count = 1 if l2 else A.shape[1]

    def split_theta(theta):
        blocks = theta.reshape(K, -1)
        return blocks[:, 0], blocks[:, 1:]

    def compute_cost(theta):
        return softmax_cost(X, y, *split_theta(theta), l2, weights)

    def compute_step(theta):
        p = softmax_predict(X, y, *split_theta(theta))
        flat_gradient = softmax_gradient(X, y, *split_theta(theta), l2, weights).ravel()
        # curvatures[i, k, l] = wᵢ·pₖ·([k = l] − pₗ)
        curvatures = normalized_weights[:, None, None] * p[:, :, None] * (np.eye(K) - p[:, None, :])
        loss_hessian = np.einsum("ikl,ia,ib->kalb", curvatures, A, A).reshape(theta.size, -1)
        H = loss_hessian + penalty_hessian
        free = slice(fixed_count, None)
        step = np.zeros(theta.size)
        step[free] = np.linalg.solve(H[free, free], -flat_gradient[free])
        return H, step

    return minimize_by_newton(compute_cost, compute_step, np.zeros(K * A.shape[1]))


# The rest of this file is needed only to run the port as a program.

OPERATIONS = {
    "predict": predict,
    "classify": classify,
    "cost": cost,
    "gradient": gradient,
    "hessian": hessian,
    "descend": descend,
    "fit": fit,
    "softmax_predict": softmax_predict,
    "softmax_cost": softmax_cost,
    "softmax_gradient": softmax_gradient,
    "softmax_fit": softmax_fit,
}


def compute_reply(operation, fields):
    """Return the result of `operation` on the remaining `fields` of a request, as a flat list."""
    m, n, l2, alpha, steps, *values = map(float, fields)
    theta_shape = (int(n) + 1,)
    if operation.startswith("softmax_"):
        class_count = int(values.pop(0))
        theta_shape = (class_count, *theta_shape)
    theta, rows = np.split(values, [np.prod(theta_shape)])
    theta = theta.reshape(theta_shape)
    rows = rows.reshape(int(m), -1)

    X = rows[:, 2:]
    y = rows[:, 0].astype(int)
    keywords = {"l2": l2, "weights": rows[:, 1], "alpha": alpha, "steps": int(steps)}
    if operation == "fit":
        keywords["l1"] = alpha  # The protocol sends l1 in the field alpha.
    result = OPERATIONS[operation](X, y, theta[..., 0], theta[..., 1:], **keywords)
    return np.ravel(result).tolist()


def main():
    for line in sys.stdin:
        operation, *fields = line.split()
        if operation == "hello":
            print(*OPERATIONS, "l2 weights l1", flush=True)
        else:
            print(*compute_reply(operation, fields), flush=True)


if __name__ == "__main__":
    main()
