"""scikit-learn's LogisticRegression and log_loss. `lbfgs` and `saga` fit with those solvers."""

from functools import partial
from types import SimpleNamespace

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss


def make_estimator(intercept, coefficients):
    """Return a LogisticRegression whose parameters are `intercept` and `coefficients`."""
    estimator = LogisticRegression()
    estimator.intercept_ = np.atleast_1d(intercept)
    estimator.coef_ = np.atleast_2d(coefficients)
    estimator.classes_ = np.arange(max(len(estimator.coef_), 2))
    return estimator


def predict(X, y, intercept, coefficients):
    return make_estimator(intercept, coefficients).predict_proba(X)[:, 1]


def classify(X, y, intercept, coefficients):
    return make_estimator(intercept, coefficients).predict(X)


def cost(X, y, intercept, coefficients, weights):
    p = make_estimator(intercept, coefficients).predict_proba(X)
    return log_loss(y, p, sample_weight=weights, labels=range(p.shape[1]))


def fit(X, y, intercept, coefficients, l2, weights, solver="newton-cholesky"):
    estimator = LogisticRegression(solver=solver, tol=1e-10, max_iter=10_000, random_state=0)
    estimator.set_params(alpha=l2 * sum(weights))
    estimator.fit(X, y, sample_weight=weights)
    return np.c_[estimator.intercept_, estimator.coef_].ravel()


def softmax_predict(X, y, intercept, coefficients):
    if len(intercept) == 2:  # A binary estimator has one score: the difference of the two.
        intercept = np.diff(intercept)
        coefficients = np.diff(coefficients, axis=0)
    return make_estimator(intercept, coefficients).predict_proba(X)


softmax_fit = fit
lbfgs = SimpleNamespace(fit=partial(fit, solver="lbfgs"), softmax_fit=partial(fit, solver="lbfgs"))
saga = SimpleNamespace(fit=partial(fit, solver="saga"))
