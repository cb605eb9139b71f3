"""Measures how the predictions of the verified coefficients differ from those of the optimum."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import sub

from purelr import core, proof, softmax
from purelr.solver import Objective
from purelr.stats.metrics import predict_class_indices
from purelr.vectors import Vector


def compute_prediction_changes(
    objective: Objective,
    theta: Sequence[Vector],
    optimal_z: Sequence[Vector],
    certificate: proof.Certificate,
    threshold: float,
) -> tuple[float, list[int]]:
    """Return the largest change in a probability, and the indices of the rows that change class.

    The change is from `theta` to the optimum of `objective`, whose scores are `optimal_z`.
    `certificate` is the certificate document for `theta`. A binary model predicts the positive
    class above the probability `threshold`.
    """
    z: Sequence[Vector] = objective.compute_scores(theta)
    if not all(map(math.isfinite, chain.from_iterable(z))):
        z = _compute_exact_scores(certificate, theta)

    differences = map(sub, _iterate_probabilities(z), _iterate_probabilities(optimal_z))
    max_change = max(map(abs, differences))

    actual_classes = predict_class_indices(z, threshold)
    optimal_classes = predict_class_indices(optimal_z, threshold)
    changed_rows = [
        row_index
        for row_index, (actual, optimal) in enumerate(zip(actual_classes, optimal_classes))
        if actual != optimal
    ]
    return max_change, changed_rows


def _iterate_probabilities(z: Sequence[Vector]) -> Iterable[float]:
    """Return the probability for each score in `z`, in row-major order."""
    if len(z) == 1:
        return map(core.sigmoid, z[0])
    return chain.from_iterable(map(softmax.softmax, zip(*z)))


def _compute_exact_scores(
    certificate: proof.Certificate, theta: Sequence[Vector]
) -> Sequence[Vector]:
    """Return z at `theta` from the checker's exact sums, which cannot overflow.

    A score may become infinite when it is rounded to a float, but never NaN.
    """
    problem = proof.Problem(certificate)
    coefficients = problem.parse_theta(theta)
    score_rows = (proof.compute_scores(row, coefficients) for row in problem.iterate_rows())
    if len(theta) == 1:
        return [[float(row[1]) for row in score_rows]]

    # Subtracting each row's maximum changes no probability, and avoids ∞ − ∞ in the softmax.
    shifted_rows = []
    for row in score_rows:
        max_score = max(row)
        shifted_rows.append([float(proof.EXACT.subtract(score, max_score)) for score in row])
    return list(zip(*shifted_rows))
