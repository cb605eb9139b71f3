"""Classification metrics. Each row counts in proportion to its weight.

Throughout, `z` has one list of the rows' scores for a binary model and K lists for K > 2 classes,
and `y` has each row's class index.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, compress, groupby, repeat
from operator import add, mul, ne, sub, truediv

from purelr import core, softmax
from purelr.errors import InputError
from purelr.stats.distributions import Z_95
from purelr.utils.named_tuple import NamedTuple

Point = tuple[float, float]
CALIBRATION_BINS = 10  # deciles, by convention
# DeLong's variance comes from the misranked rows, and is too small if there are few: the interval
# then covers as little as half the time. This is the least (rows of the smaller class) × (1 − AUC)
# for which it is reported. See docs/theory/metric-intervals.md.
MIN_DELONG_DISCORDANCE = 2


class ThresholdCounts(NamedTuple):
    """The total weights of the rows whose score is at least each of `scores`."""

    scores: list[float]  # Infinity, and then the distinct scores in decreasing order.
    true_positives: list[float]
    false_positives: list[float]


class Proportion(NamedTuple):
    """A metric that is the fraction `matching` / `total` of some rows' weight."""

    matching: float
    total: float

    @property
    def value(self) -> float | None:
        """The fraction, or None if `total` is 0."""
        return self.matching / self.total if self.total else None

    def compute_interval(self) -> Point | None:
        """Return the 95% Wilson interval if the weights count observations, or None for 0/0."""
        return None if self.value is None else compute_wilson_interval(self.value, self.total)


class Ranking:
    """The rows' scores for one class versus the rest, and the curves that they determine.

    `is_positive` is 1 for a row of the class, and otherwise 0. The `weights` are positive.
    """

    def __init__(
        self, log_odds: Sequence[float], is_positive: Sequence[int], weights: Sequence[float]
    ) -> None:
        self.log_odds = log_odds
        self.is_positive = is_positive
        self.weights = weights
        self.has_both_classes = any(is_positive) and not all(is_positive)

    @property
    def rows(self) -> tuple[Sequence[float], Sequence[int], Sequence[float]]:
        """The rows' log-odds, labels and weights."""
        return self.log_odds, self.is_positive, self.weights

    @cached_property
    def counts(self) -> ThresholdCounts:
        """The weights of the positives and negatives at or above each distinct score."""
        rows = sorted(range(len(self.log_odds)), key=self.log_odds.__getitem__, reverse=True)
        scores = list(map(self.log_odds.__getitem__, rows))
        weights = list(map(self.weights.__getitem__, rows))
        positive_weights = list(map(mul, weights, map(self.is_positive.__getitem__, rows)))
        negative_weights = map(sub, weights, positive_weights)
        is_last_tie = [*map(ne, scores, scores[1:]), True]
        return ThresholdCounts(
            scores=[math.inf, *compress(scores, is_last_tie)],
            true_positives=[0.0, *compress(accumulate(positive_weights), is_last_tie)],
            false_positives=[0.0, *compress(accumulate(negative_weights), is_last_tie)],
        )

    @cached_property
    def _roc_coordinates(self) -> tuple[list[float], list[float]]:
        """The false positive rates and the true positive rates, at each entry of `counts`."""
        _, true_positives, false_positives = self.counts
        return (
            list(map(truediv, false_positives, repeat(false_positives[-1]))),
            list(map(truediv, true_positives, repeat(true_positives[-1]))),
        )

    def compute_roc_curve(self) -> list[Point]:
        """Return the (false positive rate, true positive rate) at each decreasing threshold.

        Tied scores give a diagonal segment.
        """
        return list(zip(*self._roc_coordinates))

    def compute_auc(self) -> float | None:
        """Return the area under the ROC curve, or None if all rows are positive or all negative."""
        if not self.has_both_classes:
            return None
        x, y = self._roc_coordinates
        return math.fsum(map(mul, _compute_differences(x), map(add, y, y[1:]))) / 2

    def compute_average_precision(self) -> float | None:
        """Return the mean precision at the positive rows' scores, or None if there are none."""
        _, true_positives, false_positives = self.counts
        if not true_positives[-1]:
            return None
        predicted_positives = map(add, true_positives[1:], false_positives[1:])
        precisions = map(truediv, true_positives[1:], predicted_positives)
        weighted_precisions = map(mul, _compute_differences(true_positives), precisions)
        return math.fsum(weighted_precisions) / true_positives[-1]

    def compute_auc_interval(self, auc: float | None) -> Point | None:
        """Return DeLong's 95% interval around `auc`, or None where it is not reliable.

        The weights must count independent observations.
        """
        if auc is None:
            return None
        positive_count = self.counts.true_positives[-1]
        negative_count = self.counts.false_positives[-1]
        if min(positive_count, negative_count) * min(auc, 1 - auc) < MIN_DELONG_DISCORDANCE:
            return None
        x, y = self._roc_coordinates
        # A row's placement is the fraction of the other class that has a higher score.
        positive_variance = _compute_placement_variance(y, x, mean_placement=1 - auc)
        negative_variance = _compute_placement_variance(x, y, mean_placement=auc)
        variance = positive_variance / (positive_count - 1)
        variance += negative_variance / (negative_count - 1)
        radius = Z_95 * math.sqrt(variance)
        return max(0.0, auc - radius), min(1.0, auc + radius)

    def compute_threshold_rates(self, thresholds: Sequence[float]) -> list[dict[str, float | None]]:
        """Return the result of `compute_class_rates` at each of the probabilities `thresholds`."""
        scores, true_positives, false_positives = self.counts
        increasing_scores = scores[:0:-1]
        rates = []
        for threshold in thresholds:
            i = len(increasing_scores) - bisect_right(increasing_scores, core.logit(threshold))
            confusion_matrix = [
                [false_positives[-1] - false_positives[i], false_positives[i]],
                [true_positives[-1] - true_positives[i], true_positives[i]],
            ]
            rates.append(compute_class_rates(confusion_matrix, class_index=1))
        return rates

    def compute_calibration_curve(self) -> list[Point]:
        """Return each bin's (mean probability, fraction of positives), from the lowest scores."""
        probabilities = list(map(core.sigmoid, self.log_odds))
        return [
            (self._compute_mean(probabilities, rows), self._compute_mean(self.is_positive, rows))
            for rows in self._split_bins()
        ]

    def compute_calibration_intervals(self, observation_counts: Sequence[float]) -> list[Point]:
        """Return the 95% confidence interval of each bin's fraction of positives.

        Row i represents `observation_counts[i]` observations. A bin's sample size is Kish's
        effective sample size, (Σw)²/Σw² over its observations. That is invariant to the scale of
        the weights, and decreases as they become more unequal.
        """
        intervals = []
        for rows in self._split_bins():
            bin_weight = math.fsum(self.weights[i] for i in rows)
            sample_size = 1 / math.fsum(
                (self.weights[i] / bin_weight) ** 2 / observation_counts[i] for i in rows
            )
            positive_fraction = self._compute_mean(self.is_positive, rows)
            intervals.append(compute_wilson_interval(positive_fraction, sample_size))
        return intervals

    def _compute_mean(self, values: Sequence[float], rows: list[int]) -> float:
        """Return the weighted mean of `values` over the indices `rows`."""
        total_weight = math.fsum(self.weights[i] for i in rows)
        return math.fsum(self.weights[i] * values[i] for i in rows) / total_weight

    def _split_bins(self) -> list[list[int]]:
        """Return row indices in bins of equal weight, from the lowest scores. Ties share a bin."""
        total_weight = math.fsum(self.weights)
        cumulative_weight = 0.0
        bins: dict[int, list[int]] = {}
        for tied_rows in self._group_tied_rows():
            group_weight = sum(map(self.weights.__getitem__, tied_rows))
            midpoint = (cumulative_weight + group_weight / 2) / total_weight
            bin_index = int(CALIBRATION_BINS * midpoint)
            bins.setdefault(bin_index, []).extend(tied_rows)
            cumulative_weight += group_weight
        return list(reversed(bins.values()))

    def _group_tied_rows(self) -> Iterator[list[int]]:
        """Yield the row indices of each distinct score, from the highest."""
        get_score = self.log_odds.__getitem__
        sorted_rows = sorted(range(len(self.is_positive)), key=get_score, reverse=True)
        for _, tied_rows in groupby(sorted_rows, get_score):
            yield list(tied_rows)


def _compute_differences(values: Sequence[float]) -> Iterator[float]:
    """Return the difference between each of `values` and the one before it."""
    return map(sub, values[1:], values)


def _compute_placement_variance(
    class_rates: Sequence[float], other_rates: Sequence[float], mean_placement: float
) -> float:
    """Return the variance of one class's placements among the other's, with ties counting half.

    `class_rates` and `other_rates` are the two classes' coordinates of the ROC curve.
    """
    return math.fsum(
        fraction * ((above + at_or_above) / 2 - mean_placement) ** 2
        for fraction, above, at_or_above in zip(
            _compute_differences(class_rates), other_rates, other_rates[1:]
        )
        if fraction
    )


def compute_wilson_interval(proportion: float, sample_size: float) -> Point:
    """Return the 95% Wilson score interval of a `proportion` of `sample_size` observations.

    Unlike the Wald interval, it has a nonzero width at 0 and at 1, and stays within [0, 1].

    >>> [round(bound, 4) for bound in compute_wilson_interval(0.0, 10)]
    [0.0, 0.2775]
    """
    k = Z_95**2 / sample_size
    center = proportion + k / 2
    radius = math.hypot(math.sqrt(k * proportion * (1 - proportion)), k / 2)
    low = (center - radius) / (1 + k)
    high = (center + radius) / (1 + k)
    # At a proportion of 0 or 1, rounding may put the bound on either side of it.
    return max(0.0, min(low, proportion)), min(1.0, max(high, proportion))


def predict_class_indices(z: Sequence[Sequence[float]], threshold: float = 0.5) -> list[int]:
    """Return the index of each row's predicted class, given the scores `z`.

    A binary model predicts class 1 where its probability exceeds `threshold`. A multiclass model
    predicts the first of the most probable classes.

    >>> predict_class_indices([[-1.0, 0.0, 1.0]]), predict_class_indices([[0.0], [2.0], [2.0]])
    ([0, 0, 1], [1])
    """
    if len(z) == 1:
        logit_threshold = core.logit(threshold)
        return [1 if score > logit_threshold else 0 for score in z[0]]
    if threshold != 0.5:
        raise InputError(
            f"threshold={threshold!r} requires two classes, got {len(z)}. "
            "A multiclass model predicts the most probable class."
        )
    return list(map(softmax.winner, zip(*z)))


def compute_confusion_matrix(
    predicted: Sequence[int], y: Sequence[int], weights: Sequence[float], class_count: int
) -> list[list[float]]:
    """Return the sums of `weights`, by the actual class `y` and then by the `predicted` class.

    The matrix has `class_count` rows and columns.
    """
    matrix: list[list[float]] = [[0] * class_count for _ in range(class_count)]
    for predicted_class, actual_class, weight in zip(predicted, y, weights):
        matrix[actual_class][predicted_class] += weight
    return matrix


def compute_overall_proportions(
    confusion_matrix: Sequence[Sequence[float]],
) -> dict[str, Proportion]:
    """Return the accuracy and the error rate of a `confusion_matrix`."""
    correct = math.fsum(row[k] for k, row in enumerate(confusion_matrix))
    incorrect = math.fsum(
        count for j, row in enumerate(confusion_matrix) for k, count in enumerate(row) if j != k
    )
    total = correct + incorrect
    return {"accuracy": Proportion(correct, total), "error_rate": Proportion(incorrect, total)}


def compute_class_proportions(
    confusion_matrix: Sequence[Sequence[float]], class_index: int
) -> dict[str, Proportion]:
    """Return the precision, recall and specificity of `class_index` in a `confusion_matrix`."""
    negative_rows = [row for k, row in enumerate(confusion_matrix) if k != class_index]
    true_positives = confusion_matrix[class_index][class_index]
    true_negatives = sum(
        count for row in negative_rows for k, count in enumerate(row) if k != class_index
    )
    false_positives = sum(row[class_index] for row in negative_rows)
    return {
        "precision": Proportion(true_positives, true_positives + false_positives),
        "recall": Proportion(true_positives, sum(confusion_matrix[class_index])),
        "specificity": Proportion(true_negatives, true_negatives + false_positives),
    }


def compute_class_rates(
    confusion_matrix: Sequence[Sequence[float]], class_index: int
) -> dict[str, float | None]:
    """Return the precision, recall, specificity and F1 of `class_index` in a `confusion_matrix`.

    A rate whose denominator is 0 is None.
    """
    proportions = compute_class_proportions(confusion_matrix, class_index)
    rates = {name: proportion.value for name, proportion in proportions.items()}
    true_positives, predicted_positives = proportions["precision"]
    mean_positives = predicted_positives / 2 + proportions["recall"].total / 2
    rates["f1"] = Proportion(true_positives, mean_positives).value
    return rates


def compute_squared_errors(z: Sequence[Sequence[float]], y: Sequence[int]) -> list[float]:
    """Return each row's (y − p)², given the scores `z` and the class indices `y`.

    With more than two classes it is summed over the classes. The mean is the Brier score.
    """
    if len(z) == 1:
        return [residual * residual for residual in map(core.residual, z[0], y)]
    return [math.hypot(*residuals) ** 2 for residuals in map(softmax.residuals, zip(*z), y)]


def make_ranking(
    z: Sequence[Sequence[float]], y: Sequence[int], weights: Sequence[float], class_index: int
) -> Ranking:
    """Return the ranking of `class_index` versus the rest. For a binary model it must be 1.

    `z`, `y` and `weights` are the rows' scores, class indices and weights.
    """
    if len(z) == 1:
        return Ranking(log_odds=z[0], is_positive=y, weights=weights)
    log_odds = list(map(_compute_one_vs_rest_log_odds, zip(*z), repeat(class_index)))
    is_positive = [int(actual_class == class_index) for actual_class in y]
    return Ranking(log_odds, is_positive, weights)


def _compute_one_vs_rest_log_odds(scores: Sequence[float], k: int) -> float:
    """Return log(pₖ / (1 − pₖ)) = zₖ − log Σ exp(zⱼ) over j ≠ `k`, for one row's `scores`."""
    other_scores = [*scores[:k], *scores[k + 1 :]]
    # softmax.loss(s, 0) is log Σ exp(s) − s[0], computed without overflow.
    return scores[k] - other_scores[0] - softmax.loss(other_scores, 0)
