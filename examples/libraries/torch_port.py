"""PyTorch in float32, with autograd. `sigmoid_then_bce` uses BCELoss, not BCEWithLogitsLoss."""

from functools import partial
from types import SimpleNamespace

import torch
from torch.nn import functional as F

float32 = True


def compute_scores(X, theta):
    return F.linear(torch.tensor(X), theta[:, 1:], theta[:, 0]).squeeze(1)


def pack_theta(intercept, coefficients):
    """Return a matrix with a row for each score: its `intercept`, and then its `coefficients`."""
    b = torch.tensor(intercept).reshape(-1, 1)
    beta = torch.tensor(coefficients).reshape(len(b), -1)
    return torch.cat([b, beta], dim=1)


def compute_bce_with_logits(z, y):
    return F.binary_cross_entropy_with_logits(z, torch.tensor(y).float())


def compute_bce_after_sigmoid(z, y):
    return F.binary_cross_entropy(torch.sigmoid(z), torch.tensor(y).float())


def compute_cross_entropy(z, y):
    return F.cross_entropy(z, torch.tensor(y))


def predict(X, y, intercept, coefficients):
    return torch.sigmoid(compute_scores(X, pack_theta(intercept, coefficients)))


def softmax_predict(X, y, intercept, coefficients):
    return torch.softmax(compute_scores(X, pack_theta(intercept, coefficients)), dim=1)


def _compute_cost(X, y, intercept, coefficients, loss):
    return loss(compute_scores(X, pack_theta(intercept, coefficients)), y)


def _compute_gradient(X, y, intercept, coefficients, loss):
    theta = pack_theta(intercept, coefficients).requires_grad_()
    (theta_gradient,) = torch.autograd.grad(loss(compute_scores(X, theta), y), theta)
    return theta_gradient.ravel()


def hessian(X, y, intercept, coefficients):
    def compute_loss(theta):
        return compute_bce_with_logits(compute_scores(X, theta), y)

    return torch.autograd.functional.hessian(
        compute_loss, pack_theta(intercept, coefficients)
    ).ravel()


cost = partial(_compute_cost, loss=compute_bce_with_logits)
gradient = partial(_compute_gradient, loss=compute_bce_with_logits)
softmax_cost = partial(_compute_cost, loss=compute_cross_entropy)
softmax_gradient = partial(_compute_gradient, loss=compute_cross_entropy)
sigmoid_then_bce = SimpleNamespace(
    float32=True,
    cost=partial(_compute_cost, loss=compute_bce_after_sigmoid),
    gradient=partial(_compute_gradient, loss=compute_bce_after_sigmoid),
)
