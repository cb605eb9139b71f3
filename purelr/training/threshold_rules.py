"""Selecting the decision threshold that a rule such as "recall=0.9" defines, from scored rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from purelr import core
from purelr.errors import InputError
from purelr.options.validators import split_threshold_rule
from purelr.utils.named_tuple import NamedTuple
from purelr.vectors import Vector

# A threshold has the six significant digits that a summary prints, so that the printed number is
# the stored one. It has more only if it must separate two probabilities that are closer than that.
MIN_DIGITS = 6
MAX_DIGITS = 17  # These identify any float.


class OperatingPoint(NamedTuple):
    """The classification that every threshold with low_z ≤ logit(threshold) < high_z gives."""

    low_z: float  # the highest score that is predicted negative, or −∞
    high_z: float  # the lowest score that is predicted positive, or +∞
    true_positives: float
    false_positives: float

    @property
    def precision(self) -> float:
        """The weighted fraction of the predicted positives that are positive, or 0 if none is."""
        predicted_positives = self.true_positives + self.false_positives
        return self.true_positives / predicted_positives if predicted_positives else 0.0


def apply_threshold_rule(rule: str, z: Vector, y: Sequence[int], weights: Vector) -> float:
    """Return the threshold that `rule` selects for rows with scores `z`, labels `y` and `weights`.

    The rule holds when the threshold is applied as in `predict`: to the log-odds, with a strict
    inequality. Raise InputError if no threshold satisfies it.

    >>> z = [core.logit(p) for p in (0.1, 0.41234567, 0.6, 0.8)]
    >>> apply_threshold_rule("recall=1", z, [0, 1, 0, 1], [1, 1, 1, 1])
    0.412345
    """
    if len(set(y)) < 2:
        raise InputError(
            f"threshold={rule!r} requires out-of-fold rows of both classes, but one class is too "
            "small to split. Set threshold to a probability."
        )
    name, parameter = split_threshold_rule(rule)
    points = _list_operating_points(z, y, weights)
    # A point can be unattainable, because σ rounds nearby or very large scores to one float.
    for point in _rank_operating_points(points, name, parameter):
        threshold = _find_threshold(point, name)
        if threshold is not None:
            return threshold

    # Every other rule is satisfied by predicting one class for all rows.
    attainable_points = (point for point in points if _find_threshold(point, name) is not None)
    max_precision = max(point.precision for point in attainable_points)
    raise InputError(
        f"threshold={rule!r} is unreachable: the highest out-of-fold precision at any threshold "
        f"is {math.floor(max_precision * 10_000) / 10_000:g}. Lower the target."
    )


def _list_operating_points(z: Vector, y: Sequence[int], weights: Vector) -> list[OperatingPoint]:
    """Return every classification of the rows, from the highest threshold to the lowest."""
    rows = sorted(zip(z, y, weights), reverse=True)
    points = []
    high_z = math.inf
    weight_by_class = [0.0, 0.0]  # of the rows whose score is at least `high_z`
    for score, tied_rows in groupby(rows, itemgetter(0)):
        points.append(OperatingPoint(score, high_z, weight_by_class[1], weight_by_class[0]))
        for _, class_index, weight in tied_rows:
            weight_by_class[class_index] += weight
        high_z = score
    points.append(OperatingPoint(-math.inf, high_z, weight_by_class[1], weight_by_class[0]))
    return points


def _rank_operating_points(
    points: list[OperatingPoint], name: str, parameter: float
) -> list[OperatingPoint]:
    """Return the `points` that the rule `name` with `parameter` admits, the best one first.

    Of points with equal F1 or cost, the one with the higher threshold is first.
    """
    positives = points[-1].true_positives
    negatives = points[-1].false_positives

    def compute_specificity(point: OperatingPoint) -> float:
        return (negatives - point.false_positives) / negatives

    def compute_f1(point: OperatingPoint) -> float:
        return 2 * point.true_positives / (positives + point.true_positives + point.false_positives)

    def compute_cost(point: OperatingPoint) -> float:
        return point.false_positives + parameter * (positives - point.true_positives)

    if name == "recall":
        return [point for point in points if point.true_positives / positives >= parameter]
    if name == "specificity":
        return [point for point in reversed(points) if compute_specificity(point) >= parameter]
    if name == "precision":
        return [point for point in reversed(points) if point.precision >= parameter]
    if name == "f1":
        return sorted(points, key=compute_f1, reverse=True)
    return sorted(points, key=compute_cost)


def _find_threshold(point: OperatingPoint, rule_name: str) -> float | None:
    """Return a short decimal threshold that gives `point`, or None if no float gives it.

    It is the highest one for the `rule_name` "recall", the lowest one for "specificity" and
    "precision", and otherwise the one in the middle.
    """
    low = core.sigmoid(point.low_z)
    high = core.sigmoid(point.high_z)
    target_by_rule = {"recall": high, "specificity": low, "precision": low}
    target = target_by_rule.get(rule_name, (low + high) / 2)
    for digit_count in range(MIN_DIGITS, MAX_DIGITS + 1):
        for threshold in _list_adjacent_decimals(target, digit_count):
            if 0 <= threshold <= 1 and _gives_operating_point(threshold, point):
                return threshold
    return None


def _list_adjacent_decimals(value: float, digit_count: int) -> list[float]:
    """Return `value` rounded to `digit_count` significant digits, and that decimal's neighbors.

    >>> _list_adjacent_decimals(0.01234, 3)
    [0.0123, 0.0122, 0.0124]
    """
    mantissa, exponent = f"{value:.{digit_count - 1}e}".split("e")
    digits = int(mantissa.replace(".", ""))
    unit_exponent = int(exponent) - digit_count + 1
    return [float(f"{digits + step}e{unit_exponent}") for step in (0, -1, 1)]


def _gives_operating_point(threshold: float, point: OperatingPoint) -> bool:
    """Return whether `threshold` classifies the rows as `point` does."""
    logit = core.logit(threshold)
    return point.low_z <= logit and (logit < point.high_z or point.high_z == math.inf)
