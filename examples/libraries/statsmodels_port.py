"""statsmodels' Logit and MNLogit, which have no weights and no L2 penalty."""

import numpy as np
import statsmodels.api as sm


def prepend_ones(X):
    return np.c_[np.ones(len(X)), X]


def make_logit(X, y):
    return sm.Logit(np.array(y), prepend_ones(X), check_rank=False)


def predict(X, y, intercept, coefficients):
    return make_logit(X, y).predict([intercept, *coefficients])


def cost(X, y, intercept, coefficients):
    return -make_logit(X, y).loglike([intercept, *coefficients]) / len(y)


def gradient(X, y, intercept, coefficients):
    return -make_logit(X, y).score([intercept, *coefficients]) / len(y)


def hessian(X, y, intercept, coefficients):
    return -make_logit(X, y).hessian([intercept, *coefficients]) / len(y)


def fit(X, y, intercept, coefficients):
    return make_logit(X, y).fit(disp=False).params


def softmax_fit(X, y, intercept, coefficients):
    other_blocks = sm.MNLogit(np.array(y), prepend_ones(X)).fit(disp=False).params.T
    return [
        np.zeros_like(other_blocks[0]),
        *other_blocks,
    ]  # The first class is the reference class.
