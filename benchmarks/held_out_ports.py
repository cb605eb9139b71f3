"""Measure `purelr.oracle.check` on 20 faulty and 10 correct model-written ports.

The ports were written from the guide and the protocol, without reading the cases or the diagnosis
code. Each faulty port has one defect, whose trigger was recorded before `check` first ran on it.
Compare the printed conditions and causes with the recorded trigger. Requires NumPy and SciPy.

    python benchmarks/held_out_ports.py [--quick] [NAME ...]
"""

import argparse
import math
import time
from collections import Counter
from decimal import Decimal

import numpy as np
from scipy.optimize import linprog
from scipy.special import expit, log_softmax, softmax

from purelr.oracle import PortFailed, check

PORTS = {}


def register_port(trigger=None):
    """Add a class to PORTS. `trigger` is None for a correct port."""

    def register_class(port_class):
        PORTS[port_class.__name__] = (port_class, trigger)
        return port_class

    return register_class


def add_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def normalize_weights(weights):
    return np.asarray(weights, dtype=float) / math.fsum(weights)


def compute_logits(X, intercept, coefficients):
    return np.asarray(X, dtype=float) @ np.transpose(coefficients) + intercept


def compute_losses(z, y):
    return np.logaddexp(0, np.where(y, -z, z))


def compute_residuals(z, y):
    return np.where(y, -expit(-z), expit(z))


def compute_sigmoid(z):
    return 1 / (1 + math.exp(-z)) if z >= 0 else math.exp(z) / (1 + math.exp(z))


def compute_gradient(A, y, theta, l2, weights):
    residuals = normalize_weights(weights) * compute_residuals(A @ theta, y)
    return A.T @ residuals + l2 * np.r_[0, theta[1:]]


def drop_zero_weight_rows(X, y, weights):
    mask = np.asarray(weights) > 0
    return np.array(X, dtype=float)[mask], np.array(y, dtype=int)[mask], np.array(weights)[mask]


def standardize_columns(X, weights, l2):
    """Return the design matrix, the means and the scales. A constant column becomes exactly 0."""
    X, w = np.asarray(X, dtype=float), normalize_weights(weights)
    means = np.where(np.ptp(X, axis=0) == 0, X[0], w @ X)
    maxima = np.abs(X - means).max(axis=0)
    maxima[maxima == 0] = 1
    scales = np.hypot(maxima * np.sqrt(w @ ((X - means) / maxima) ** 2), math.sqrt(l2))
    scales[scales == 0] = 1
    return add_ones((X - means) / scales), means, scales


def unstandardize_parameters(theta, means, scales):
    coefficients = theta[1:] / scales
    return [theta[0] - means @ coefficients, *coefficients]


def has_unique_optimum(X, y, class_count, is_penalized):
    """Test for absent classes, and without a penalty for rank deficiency and separation."""
    if len(set(y)) < class_count:
        return False
    if is_penalized:
        return True
    A = standardize_columns(X, np.ones(len(X)), 0)[0]
    if np.linalg.matrix_rank(A, rtol=1e-12) < A.shape[1]:
        return False
    Q, identity = np.linalg.qr(A)[0], np.eye(class_count)[:, 1:]
    Q /= np.linalg.norm(Q, axis=1, keepdims=True)
    margins = np.vstack(
        [
            ((identity[y] - identity[k])[:, :, None] * Q[:, None, :])[y != k].reshape(
                -1, (class_count - 1) * Q.shape[1]
            )
            for k in range(class_count)
        ]
    )
    # Stiemke's lemma: the classes overlap iff a positive combination of the margins is 0.
    zeros = np.zeros(margins.shape[1])
    return linprog(np.zeros(len(margins)), A_eq=margins.T, b_eq=zeros, bounds=(1, None)).success


def solve_newton_subproblem(hessian, gradient, start, l1):
    """Minimize the quadratic model at `start` plus `l1 @ abs(theta)` by an active-set method."""
    hessian = hessian + np.diag(1e-14 * np.diag(hessian) + 1e-300)
    theta, signs = start.copy(), np.sign(start)
    for _ in range(20 * len(start)):
        active, step = (signs != 0) | (l1 == 0), np.zeros(len(start))
        slope = gradient + hessian @ (theta - start) + l1 * signs
        step[active] = -np.linalg.solve(hessian[np.ix_(active, active)], slope[active])
        crossings = np.flatnonzero((l1 > 0) & ((theta + step) * signs < 0))
        if len(crossings):
            index = crossings[np.argmin(-theta[crossings] / step[crossings])]
            theta -= theta[index] / step[index] * step
            theta[index] = signs[index] = 0
            continue
        theta += step
        slope = gradient + hessian @ (theta - start)
        violations = np.where(active, 0, np.abs(slope) - l1 * (1 + 1e-12))
        if violations.max() <= 0:
            break
        signs[violations.argmax()] = -np.sign(slope[violations.argmax()])
    return theta


def minimize_objective(compute_value, compute_derivatives, l1):
    """Run proximal Newton iterations with backtracking from 0."""
    theta, converged_count = np.zeros(len(l1)), 0
    for _ in range(200):
        value = compute_value(theta) + l1 @ np.abs(theta)
        gradient, hessian = compute_derivatives(theta)
        candidate = solve_newton_subproblem(hessian, gradient, theta, l1)
        step = candidate - theta
        converged_count += step @ hessian @ step <= 1e-16 * value
        for _ in range(60):
            if compute_value(candidate) + l1 @ np.abs(candidate) <= value * (1 + 1e-13):
                break
            candidate = (candidate + theta) / 2
        theta = candidate
        if converged_count == 3:
            break
    return theta


def fit_binary(A, y, w, l2, l1):
    """Return the optimum for normalized weights `w` and per-coefficient penalties `l2` and `l1`."""
    l2 = np.r_[0, l2]

    def compute_value(theta):
        return w @ compute_losses(A @ theta, y) + l2 @ theta**2 / 2

    def compute_derivatives(theta):
        z = A @ theta
        gradient = A.T @ (w * compute_residuals(z, y)) + l2 * theta
        return gradient, (A.T * (w * expit(z) * expit(-z))) @ A + np.diag(l2)

    return minimize_objective(
        compute_value, compute_derivatives, np.r_[0, l1 * np.ones(len(l2) - 1)]
    )


def fit_elastic_net(X, y, weights, l2, l1):
    X, y, weights = drop_zero_weight_rows(X, y, weights)
    if not has_unique_optimum(X, y, 2, l2 > 0 or l1 > 0):
        return None
    A, means, scales = standardize_columns(X, weights, l2)
    w = normalize_weights(weights)
    theta = fit_binary(A, y, w, l2 / scales / scales, l1 / scales)
    if l1 > 0 and l2 == 0:
        gradient = compute_gradient(A, y, theta, 0, w)
        active = np.abs(gradient) >= np.r_[0, l1 / scales] * (1 - 1e-9)
        if theta[1:].any() and np.linalg.matrix_rank(A[:, active], rtol=1e-12) < active.sum():
            return None
    return unstandardize_parameters(theta, means, scales)


# Correct ports


@register_port()
class PurePython:
    def predict(self, X, y, intercept, coefficients):
        return [compute_sigmoid(intercept + math.sumprod(row, coefficients)) for row in X]

    def classify(self, X, y, intercept, coefficients):
        return [int(intercept + math.sumprod(row, coefficients) > 0) for row in X]


@register_port()
class DecimalPredict:
    def predict(self, X, y, intercept, coefficients):
        beta, probabilities = [Decimal(value) for value in coefficients], []
        for row in X:
            z = sum((Decimal(x) * b for x, b in zip(row, beta, strict=True)), Decimal(intercept))
            exponential = (-abs(z)).exp()
            probabilities.append(float((1 if z >= 0 else exponential) / (1 + exponential)))
        return probabilities


@register_port()
class StreamingCost:
    def cost(self, X, y, intercept, coefficients, l2, weights):
        total = 0.0
        for start in range(0, len(X), 100):
            rows = slice(start, start + 100)
            z = compute_logits(X[rows], intercept, coefficients)
            margins = (2 * np.array(y[rows]) - 1) * z
            total += (np.maximum(-margins, 0) + np.log1p(np.exp(-np.abs(z)))) @ weights[rows]
        return total / sum(weights) + sum(l2 * b * b for b in coefficients) / 2


@register_port()
class SparseColumnGradient:
    def gradient(self, X, y, intercept, coefficients, l2, weights):
        columns = [(np.flatnonzero(c), c[c != 0]) for c in np.array(X, dtype=float).T]
        z = np.full(len(X), float(intercept))
        for (indices, values), b in zip(columns, coefficients, strict=True):
            z[indices] += b * values
        residuals = (expit(z) - y) * normalize_weights(weights)
        return [residuals.sum()] + [
            residuals[indices] @ values + l2 * b
            for (indices, values), b in zip(columns, coefficients, strict=True)
        ]


@register_port()
class GramHessian:
    def hessian(self, X, y, intercept, coefficients, l2, weights):
        exponential = np.exp(-np.abs(compute_logits(X, intercept, coefficients)) / 2)
        factors = np.sqrt(normalize_weights(weights)) * exponential / (1 + exponential**2)
        B = add_ones(X) * factors[:, None]
        return B.T @ B + np.diag([0] + [l2] * len(coefficients))


@register_port()
class WeightDecayDescent:
    def descend(self, X, y, intercept, coefficients, l2, weights, alpha, steps):
        X, beta, w = np.array(X), np.array(coefficients), normalize_weights(weights)
        for _ in range(steps):
            residuals = w * (expit(X @ beta + intercept) - y)
            beta = (1 - alpha * l2) * beta - alpha * (residuals @ X)
            intercept -= alpha * residuals.sum()
        return [intercept, *beta]


@register_port()
class ProximalNewtonFit:
    def fit(self, X, y, intercept, coefficients, l2, weights, l1):
        return fit_elastic_net(X, y, weights, l2, l1)


@register_port()
class QrIrlsFit:
    def fit(self, X, y, intercept, coefficients):
        y = np.array(y, dtype=int)
        if not has_unique_optimum(X, y, 2, False):
            return None
        A, means, scales = standardize_columns(X, np.ones(len(y)), 0)
        Q, R = np.linalg.qr(A)
        theta = np.zeros(A.shape[1])
        for _ in range(100):
            z = Q @ theta
            factor = np.linalg.qr(Q * np.sqrt(expit(z) * expit(-z))[:, None], mode="r")
            scaled_gradient = np.linalg.solve(factor.T, Q.T @ compute_residuals(z, y))
            step, limit = np.linalg.solve(factor, scaled_gradient), compute_losses(z, y).sum()
            while compute_losses(Q @ (theta - step), y).sum() > limit * (1 + 1e-12):
                step /= 2
            theta -= step
            if np.linalg.norm(scaled_gradient) < 1e-11:
                break
        return unstandardize_parameters(np.linalg.solve(R, theta), means, scales)


@register_port()
class LogSoftmax:
    def softmax_predict(self, X, y, intercept, coefficients):
        return np.exp(log_softmax(compute_logits(X, intercept, coefficients), axis=1))

    def softmax_cost(self, X, y, intercept, coefficients, l2, weights):
        losses = -log_softmax(compute_logits(X, intercept, coefficients), axis=1)
        penalty = l2 / 2 * np.square(coefficients).sum()
        return np.average(losses[np.arange(len(y)), y], weights=weights) + penalty

    def softmax_gradient(self, X, y, intercept, coefficients, l2, weights):
        residuals = softmax(compute_logits(X, intercept, coefficients), axis=1)
        residuals[np.arange(len(y)), y] -= 1
        gradient = np.einsum("i,ik,ij->kj", normalize_weights(weights), residuals, add_ones(X))
        gradient[:, 1:] += l2 * np.array(coefficients)
        return gradient


@register_port()
class BaselineSoftmaxFit:
    def softmax_fit(self, X, y, intercept, coefficients, l2, weights):
        X, y, weights = drop_zero_weight_rows(X, y, weights)
        K = len(intercept)
        if not has_unique_optimum(X, y, K, l2 > 0):
            return None
        A, means, scales = standardize_columns(X, weights, l2)
        w, width = normalize_weights(weights), A.shape[1]
        # Class 0 is the baseline. The penalty applies to the coefficients centered over classes.
        penalty = np.kron(np.eye(K - 1) - 1 / K, np.diag(np.r_[0, l2 / scales / scales]))

        def expand_blocks(theta):
            return np.r_[np.zeros(width), theta].reshape(K, width)

        def compute_value(theta):
            losses = -log_softmax(A @ expand_blocks(theta).T, axis=1)[np.arange(len(y)), y]
            return w @ losses + theta @ penalty @ theta / 2

        def compute_derivatives(theta):
            P = softmax(A @ expand_blocks(theta).T, axis=1)
            gradient = ((P - np.eye(K)[y]).T * w)[1:] @ A
            blocks = [
                [(A.T * (w * P[:, j] * ((j == k) - P[:, k]))) @ A for k in range(1, K)]
                for j in range(1, K)
            ]
            return gradient.ravel() + penalty @ theta, np.block(blocks) + penalty

        theta = minimize_objective(compute_value, compute_derivatives, np.zeros(len(penalty)))
        blocks = expand_blocks(theta)
        return [unstandardize_parameters(row, means, scales) for row in blocks - blocks.mean(0)]


# Faulty ports


@register_port("|z| > 30: the logits are clipped")
class ClippedLogits:
    def predict(self, X, y, intercept, coefficients):
        return 1 / (1 + np.exp(-np.clip(compute_logits(X, intercept, coefficients), -30, 30)))


@register_port("n % 4 == 3: the unrolled dot product omits the last column")
class UnrolledRemainder:
    def predict(self, X, y, intercept, coefficients):
        terms, n = (np.array(X) * coefficients).T, len(coefficients)
        z, end = np.full(len(X), float(intercept)), n - n % 4
        for j in range(0, end, 4):
            z += terms[j] + terms[j + 1] + terms[j + 2] + terms[j + 3]
        if n % 4 >= 1:
            z += terms[end]
        if n % 4 >= 2:
            z += terms[end + 1]
        return expit(z)


@register_port("an all-zero row before a nonzero row: reduceat returns the next stored term")
class EmptySparseRow:
    def predict(self, X, y, intercept, coefficients):
        X = np.array(X)
        rows, columns = np.nonzero(X)
        terms = np.r_[X[rows, columns] * np.array(coefficients)[columns], 0]
        return expit(intercept + np.add.reduceat(terms, np.searchsorted(rows, np.arange(len(X)))))


@register_port("a misclassified row with large |z| (above about 10): 1e-15 is added inside log")
class EpsilonInLog:
    def cost(self, X, y, intercept, coefficients):
        z = compute_logits(X, intercept, coefficients)
        return -np.mean(np.log(np.where(y, expit(z), expit(-z)) + 1e-15))


@register_port("l2 > 0 and intercept != 0: the intercept is penalized")
class PenalizedIntercept:
    def cost(self, X, y, intercept, coefficients, l2, weights):
        theta = np.r_[intercept, coefficients]
        losses = compute_losses(add_ones(X) @ theta, y)
        return np.average(losses, weights=weights) + l2 / 2 * theta @ theta


@register_port("m > 500 and m % 500 != 0: batch means are averaged without their sizes")
class MeanOfBatchMeans:
    def cost(self, X, y, intercept, coefficients):
        losses = compute_losses(compute_logits(X, intercept, coefficients), y)
        return np.mean([losses[start : start + 500].mean() for start in range(0, len(y), 500)])


@register_port("a non-integer weight: weights are rounded up to counts")
class IntegerWeights:
    def cost(self, X, y, intercept, coefficients, l2, weights):
        losses = compute_losses(compute_logits(X, intercept, coefficients), y)
        penalty = l2 / 2 * np.dot(coefficients, coefficients)
        return np.average(losses, weights=np.ceil(weights)) + penalty


@register_port("a negative feature value: the sparsity test is x > 0")
class PositiveSparsityTest:
    def gradient(self, X, y, intercept, coefficients):
        residuals = compute_residuals(compute_logits(X, intercept, coefficients), y) / len(y)
        return [residuals[column > 0] @ column[column > 0] for column in add_ones(X).T]


@register_port("duplicate rows with one label: deduplication overwrites their weights")
class OverwrittenDuplicates:
    def gradient(self, X, y, intercept, coefficients, l2, weights):
        rows = {(label, *row): w for row, label, w in zip(X, y, weights, strict=True) if w}
        table, theta = np.array(list(rows)), np.r_[intercept, coefficients]
        return compute_gradient(add_ones(table[:, 1:]), table[:, 0], theta, l2, [*rows.values()])


@register_port("m == n > 1: layout detection transposes a square X")
class SquareTranspose:
    def gradient(self, X, y, intercept, coefficients, l2, weights):
        X = np.array(X)
        if X.shape[0] == len(coefficients):
            X = X.T if X.shape[1] == len(y) else X
        return compute_gradient(add_ones(X), y, np.r_[intercept, coefficients], l2, weights)


@register_port("a weight other than 0 or 1: both factors of the Gram matrix are weighted")
class SquaredWeights:
    def hessian(self, X, y, intercept, coefficients, l2, weights):
        z, B = compute_logits(X, intercept, coefficients), add_ones(X).T * weights
        hessian = (B * (expit(z) * expit(-z))) @ B.T / sum(weights)
        return hessian + np.diag([0] + [l2] * len(coefficients))


@register_port("n >= 24: the tiles below the diagonal are never filled")
class UnmirroredTiles:
    def hessian(self, X, y, intercept, coefficients):
        z, A = compute_logits(X, intercept, coefficients), add_ones(X)
        B, width = A.T * (expit(z) * expit(-z) / len(y)), A.shape[1]
        hessian = np.zeros((width, width))
        for i in range(0, width, 24):
            for j in range(i, width, 24):
                hessian[i : i + 24, j : j + 24] = B[i : i + 24] @ A[:, j : j + 24]
        return hessian


@register_port("steps >= 2: the gradient accumulator is not reset between steps")
class StaleAccumulator:
    def descend(self, X, y, intercept, coefficients, l2, weights, alpha, steps):
        A, theta, gradient = add_ones(X), np.r_[intercept, coefficients], 0
        for _ in range(steps):
            gradient += compute_gradient(A, y, theta, l2, weights)
            theta = theta - alpha * gradient
        return theta


@register_port("l2 > 0: weight decay is applied after the gradient step")
class DecayAfterStep:
    def descend(self, X, y, intercept, coefficients, l2, weights, alpha, steps):
        A, theta = add_ones(X), np.r_[intercept, coefficients]
        for _ in range(steps):
            theta = theta - alpha * compute_gradient(A, y, theta, 0, weights)
            theta[1:] *= 1 - alpha * l2
        return theta


@register_port("l2 > 0: the penalty applies to the standardized coefficients")
class StandardizedPenalty:
    def fit(self, X, y, intercept, coefficients, l2):
        y = np.array(y, dtype=int)
        if not has_unique_optimum(X, y, 2, l2 > 0):
            return None
        w = np.full(len(y), 1 / len(y))
        A, means, scales = standardize_columns(X, w, 0)
        theta = fit_binary(A, y, w, np.full(len(scales), l2), 0)
        return unstandardize_parameters(theta, means, scales)


@register_port("l1 > 0 and total weight != m: the L1 threshold uses m instead of the total weight")
class RowCountThreshold:
    def fit(self, X, y, intercept, coefficients, l2, weights, l1):
        return fit_elastic_net(X, y, weights, l2, l1 * len(y) / sum(weights))


@register_port("no unique optimum only because of zero weights: the existence test uses all rows")
class ZeroWeightExistence:
    def fit(self, X, y, intercept, coefficients, l2, weights):
        if not has_unique_optimum(X, np.array(y, dtype=int), 2, l2 > 0):
            return None
        X, y, weights = drop_zero_weight_rows(X, y, weights)
        A, means, scales = standardize_columns(X, weights, l2)
        theta = fit_binary(A, y, normalize_weights(weights), l2 / scales / scales, 0)
        return unstandardize_parameters(theta, means, scales)


@register_port("row maxima of the logits differ by over 700: the global maximum is subtracted")
class GlobalMaximum:
    def softmax_predict(self, X, y, intercept, coefficients):
        Z = compute_logits(X, intercept, coefficients)
        exponentials = np.exp(Z - Z.max())
        return exponentials / exponentials.sum(axis=1, keepdims=True)


@register_port("a class below the largest label is absent: labels are re-encoded with unique")
class ReencodedLabels:
    def softmax_gradient(self, X, y, intercept, coefficients):
        targets = np.eye(len(intercept))[np.unique(y, return_inverse=True)[1]]
        residuals = softmax(compute_logits(X, intercept, coefficients), axis=1) - targets
        return residuals.T @ add_ones(X) / len(y)


@register_port("K > 10: labels are sorted as strings")
class StringSortedClasses:
    def softmax_cost(self, X, y, intercept, coefficients):
        classes = sorted(str(k) for k in range(len(intercept)))
        indices = [classes.index(str(int(label))) for label in y]
        losses = -log_softmax(compute_logits(X, intercept, coefficients), axis=1)
        return losses[np.arange(len(y)), indices].mean()


def run_check(port, quick):
    try:
        with np.errstate(all="ignore"):
            return check(port, quick=quick)
    except PortFailed as error:
        return error.report


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="pass quick=True to check")
    parser.add_argument("names", nargs="*", choices=PORTS, metavar="NAME", help="a port's class")
    arguments = parser.parse_args()
    totals, failed = Counter(), Counter()
    for name in arguments.names or PORTS:
        port_class, trigger = PORTS[name]
        start = time.process_time()
        report = run_check(port_class(), arguments.quick)
        kind = "faulty" if trigger else "correct"
        totals[kind] += 1
        failed[kind] += report.failed > 0
        print(f"{name} ({kind}): {report.failed} failed, {time.process_time() - start:.1f} s")
        if trigger:
            print(f"  trigger: {trigger}")
        for failure in report.failures:
            if failure.conditions or failure.cause != "unknown":
                print(f"  {failure.name}: conditions={failure.conditions}, cause={failure.cause}")
    for kind, total in totals.items():
        print(f"{failed[kind]} of {total} {kind} ports failed.")


if __name__ == "__main__":
    main()
