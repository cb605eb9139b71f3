"""Checks of imported coefficients against labeled data: the checksum, the AUC and the log loss."""

from __future__ import annotations

import math
from collections.abc import Sequence

from purelr.errors import InputError, Suggestion, quote_value
from purelr.model.coefficient_parsing import CoefficientSet
from purelr.model.fitted_model import Inference
from purelr.preprocessing.dataset import Dataset
from purelr.stats.metrics import Ranking, make_ranking
from purelr.stats.sample_weights import get_observation_counts
from purelr.training.preparation import PreparedData
from purelr.utils.class_shape import get_scored_classes

CHECKSUM_TOLERANCE = 1e-9  # Relative. It allows for another order of summation, and little else.
MIN_RESOLVED_LOG_LOSS = 1e-15  # A loss from float64 probabilities near 1 has this absolute error.
# Scores that are unrelated to the labels are this far below an AUC of 0.5 in 0.13% of tables.
MAX_AUC_STANDARD_ERRORS = 3
VALIDATION_HINT = "To validate the model on other data, import it without data and run evaluate."


def check_imported_scores(
    source: CoefficientSet, prepared: PreparedData, z: list[list[float]]
) -> None:
    """Raise InputError if the scores `z` of `source` contradict the rows of `prepared`."""
    check_checksum(source, prepared, z)
    # A matching log loss shows that these are the other library's scores, however poor they are.
    if source.log_loss is None:
        _check_aucs(source, prepared, z)


def describe_poor_fit(source: CoefficientSet, inference: Inference) -> list[str]:
    """Return a note if `inference` is worse than the null model, unless `source` has a log loss."""
    if source.log_loss is not None:
        return []
    log_likelihood = inference.log_likelihood or 0.0
    null_log_likelihood = inference.null_log_likelihood or 0.0
    if log_likelihood < null_log_likelihood * (1 + CHECKSUM_TOLERANCE):
        return [
            "On this data the log loss is worse than the null model's. Class weights or another "
            "population can cause that, and so can wrong units, levels or coefficients."
        ]
    return []


def check_checksum(source: CoefficientSet, prepared: PreparedData, z: list[list[float]]) -> None:
    """Raise InputError unless `prepared` and `z` have any row count and log loss of `source`."""
    data = prepared.training_data
    if source.training_row_count not in (None, data.used_row_count):
        raise InputError(
            f"the checksum is for {source.training_row_count:,} training rows, but the data has "
            f"{data.used_row_count:,} usable rows. The model was probably fitted on other rows, or "
            f"on a subset. {VALIDATION_HINT}"
        )
    expected = source.log_loss
    actual = _compute_log_loss(data, z)
    if expected is None or _is_same_loss(actual, expected):
        return
    cause = (
        "The data probably differs from the training rows in its weights, its labels, or a column "
        "that was transformed or recoded before the fit, or else the coefficients were rounded."
    )
    suggestions: list[Suggestion] = []
    if len(z) == 1:
        reversed_data = data._replace(y=[1 - class_index for class_index in data.y])
        if _is_same_loss(_compute_log_loss(reversed_data, z), expected):
            cause, suggestions = _describe_reversal(source, prepared)
    raise InputError(
        f"the checksum has a log loss of {expected:.12g}, but the coefficients give {actual:.12g} "
        f"on this data. {cause} {VALIDATION_HINT}",
        suggestions,
    )


def _compute_log_loss(data: Dataset, z: list[list[float]]) -> float:
    objective = data.objective
    return -objective.log_likelihood(z) / objective.total_weight


def _is_same_loss(actual: float, expected: float) -> bool:
    return math.isclose(actual, expected, rel_tol=CHECKSUM_TOLERANCE, abs_tol=MIN_RESOLVED_LOG_LOSS)


def _check_aucs(source: CoefficientSet, prepared: PreparedData, z: list[list[float]]) -> None:
    """Raise InputError if `z` ranks some class of `prepared` significantly worse than chance."""
    data = prepared.training_data
    classes = data.encoder.classes
    weights = data.weights or [1.0] * len(data.y)
    observation_counts = get_observation_counts(data, prepared.options.weights_are)
    for class_index in get_scored_classes(len(classes)):
        ranking = make_ranking(z, data.y, weights, class_index)
        auc = ranking.compute_auc()
        if auc is None or auc >= 0.5:
            continue
        std_error = _compute_null_std_error(ranking, observation_counts)
        if 0.5 - auc <= MAX_AUC_STANDARD_ERRORS * std_error:
            continue
        cause = "The rows of coefficients are probably in another order: set classes to it."
        suggestions: list[Suggestion] = []
        if len(classes) == 2:
            cause, suggestions = _describe_reversal(source, prepared)
        raise InputError(
            f"the AUC of class {quote_value(classes[class_index])} on this data is {auc:.2f}, "
            f"which is worse than chance. {cause} {VALIDATION_HINT}",
            suggestions,
        )


def _compute_null_std_error(ranking: Ranking, observation_counts: Sequence[float]) -> float:
    """Return the standard error of the AUC of `ranking`, if its scores are unrelated to its labels.

    This is the Mann–Whitney variance with the correction for ties. Each class has Kish's effective
    sample size, where row i represents `observation_counts[i]` observations.
    """
    class_totals = [0.0, 0.0]
    weight_by_score: dict[float, float] = {}
    for score, is_positive, weight in zip(ranking.log_odds, ranking.is_positive, ranking.weights):
        class_totals[is_positive] += weight
        weight_by_score[score] = weight_by_score.get(score, 0.0) + weight
    tie_fractions = [weight / sum(class_totals) for weight in weight_by_score.values()]
    rank_variance = max(0.0, 1 - math.fsum(fraction**3 for fraction in tie_fractions)) / 12
    inverse_size_sum = math.fsum(
        (weight / class_totals[is_positive]) ** 2 / count
        for is_positive, weight, count in zip(
            ranking.is_positive, ranking.weights, observation_counts
        )
    )
    return math.sqrt(rank_variance * inverse_size_sum)


def _describe_reversal(
    source: CoefficientSet, prepared: PreparedData
) -> tuple[str, list[Suggestion]]:
    """Return the cause and the suggestions for two classes that appear to be reversed."""
    encoder = prepared.data.encoder
    negative_class = encoder.classes[0]
    cause = f"The coefficients probably predict {quote_value(negative_class)}"
    if encoder.has_count_label:
        return "The coefficients probably predict the failures.", []
    if source.classes or source.row_labels or prepared.options.classes:
        return f"{cause}: reverse the classes.", []
    return f"{cause}.", [{"positive": negative_class}]
