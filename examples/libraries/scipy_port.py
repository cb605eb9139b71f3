"""SciPy's special functions, with NumPy for the sums.

The port `log_softmax` computes the softmax loss with `special.log_softmax` instead of `logsumexp`.
"""

from types import SimpleNamespace

import numpy as np
from scipy import special


def compute_scores(X, intercept, coefficients):
    return np.dot(X, np.transpose(coefficients)) + intercept


def predict(X, y, intercept, coefficients):
    return special.expit(compute_scores(X, intercept, coefficients))


def cost(X, y, intercept, coefficients, weights):
    signs = 2 * np.array(y) - 1
    losses = -special.log_expit(signs * compute_scores(X, intercept, coefficients))
    return np.average(losses, weights=weights)


def gradient(X, y, intercept, coefficients, weights):
    signs = 2 * np.array(y) - 1
    residuals = -signs * special.expit(-signs * compute_scores(X, intercept, coefficients))
    design_matrix = np.c_[np.ones(len(X)), X]
    return np.average(design_matrix.T * residuals, axis=1, weights=weights)


def softmax_predict(X, y, intercept, coefficients):
    return special.softmax(compute_scores(X, intercept, coefficients), axis=1)


def softmax_cost(X, y, intercept, coefficients, weights):
    z = compute_scores(X, intercept, coefficients)
    label_scores = z[np.arange(len(y)), y]
    return np.average(special.logsumexp(z - label_scores[:, None], axis=1), weights=weights)


def _compute_cost_by_log_softmax(X, y, intercept, coefficients, weights):
    log_probabilities = special.log_softmax(compute_scores(X, intercept, coefficients), axis=1)
    return np.average(-log_probabilities[np.arange(len(y)), y], weights=weights)


log_softmax = SimpleNamespace(softmax_cost=_compute_cost_by_log_softmax)
