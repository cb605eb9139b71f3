"""Wald confidence intervals of the scores z that a model predicts."""

from __future__ import annotations

import math
from itertools import compress
from operator import add, mul, sub

from purelr.errors import InputError, NotConverged
from purelr.linalg.columns import get_row_indices, get_stored_values
from purelr.model.fitted_model import MIN_DEGREES_OF_FREEDOM, FittedModel
from purelr.preprocessing.dataset import Dataset
from purelr.stats.distributions import Z_95, compute_t_critical_value
from purelr.stats.sample_weights import AMBIGUOUS_WEIGHTS_MESSAGE
from purelr.vectors import Vector

# A variance below this fraction of the size of its summands has fewer than four correct digits.
MIN_RELATIVE_VARIANCE = 1e-12
# A robust variance is really 0 if the clusters behind a row happen to agree exactly. Cancellation
# hides an ordinary variance only if the terms' standard errors, in log-odds, sum to more than this.
MIN_CANCELLING_ERROR_SUM = 1000


def check_intervals_available(model: FittedModel) -> None:
    """Raise InputError unless `model` is binary and has a covariance matrix."""
    if model.is_multiclass:
        raise InputError(f"interval requires two classes, got {len(model.classes)}.")
    if model.options.has_penalty:
        raise InputError("interval requires standard errors, and a penalized model has none.")
    if model.imported:
        raise InputError("interval requires standard errors, and an imported model has none.")
    if model.inference.imputed_row_count:
        raise InputError(
            "interval requires standard errors, and a model fitted to imputed values has none."
        )
    if model.errors is None:
        # There is no suggestion, because weights_are is not an option of a prediction.
        raise InputError(
            f"{AMBIGUOUS_WEIGHTS_MESSAGE} The intervals depend on the weight type.\n"
            'Refit the model with the option weights_are set to "counts" or "sampling".'
        )
    if model.inference.correlations is None:
        raise InputError(
            "interval requires the covariance matrix, and a model file of version 1 has none. "
            "Refit the model."
        )


def compute_score_intervals(
    model: FittedModel, data: Dataset, scores: Vector
) -> tuple[list[float], list[float]]:
    """Return the lower and upper bounds of the 95% Wald intervals of the `scores` of `data`.

    A score's variance is xᵀ·Σ·x. `model` stores Σ as a correlation matrix R and standard errors,
    so the variance is computed as uᵀ·R·u, where uⱼ is xⱼ multiplied by its standard error.

    With Student's t, a row has the fewest degrees of freedom among the terms that are not 0 in it.
    If one of those terms has no interval, or a robust variance is 0, the row's bounds are NaN.
    """
    inference = model.inference
    std_errors = inference.std_errors or []
    correlations = inference.correlations or []
    critical_values = list(map(_compute_critical_value, inference.degrees_of_freedom or ()))

    columns = list(data.columns)
    if model.encoder.intercept:
        columns.insert(0, [1.0] * len(scores))
    scaled_rows = [[0.0] * len(std_errors) for _ in scores]
    for j, (column, std_error) in enumerate(zip(columns, std_errors)):
        for i, x in zip(get_row_indices(column), get_stored_values(column)):
            scaled_rows[i][j] = x * std_error

    margins = []
    for row_index, u in enumerate(scaled_rows):
        critical_value = max(compress(critical_values, u), default=Z_95)
        if critical_value == math.inf:
            margins.append(math.nan)
            continue
        variance = sum(u_j * sum(map(mul, row, u)) for u_j, row in zip(u, correlations) if u_j)
        l1_norm = sum(map(abs, u))
        if MIN_RELATIVE_VARIANCE * l1_norm * l1_norm <= variance < math.inf:
            margins.append(critical_value * math.sqrt(variance))
        elif model.errors != "model" and l1_norm < MIN_CANCELLING_ERROR_SUM:
            margins.append(math.nan)
        else:
            raise NotConverged(
                f"{data.format_location(row_index)}: the interval is dominated by rounding error, "
                "because large terms cancel in z. Center any column that is far from 0, and refit "
                "the model."
            )
    return list(map(sub, scores, margins)), list(map(add, scores, margins))


def mark_missing_bounds(bounds: Vector) -> list[float | None]:
    """Return `bounds`, of scores or probabilities, with None for each row that has no interval."""
    return [None if math.isnan(bound) else bound for bound in bounds]


def _compute_critical_value(df: float) -> float:
    """Return the 97.5% quantile of Student's t, or infinity if `df` is too small for a test."""
    return compute_t_critical_value(df) if df >= MIN_DEGREES_OF_FREEDOM else math.inf
