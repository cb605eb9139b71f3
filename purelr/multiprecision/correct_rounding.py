"""Probabilities, J, ∇J and ∇²J, correctly rounded. No arithmetic is shared with `core`.

Two classes have the scores (0, z), and K classes have K scores. Each value is a rational number,
which is kept exact, plus multiples of the transcendental terms in `fixed_point.py`. Only those
terms are approximated, at increasing precision, until the rounding of the sum is certain.
docs/theory/error-bounds.md describes the method step by step.

    deficit   the largest score of a row minus the score of one class; a in the formulas
    S         Σ e⁻ᵃ over the classes of a row
    shift     the scale of a fixed-point integer: n represents n / 2**shift
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import chain, combinations_with_replacement, islice
from operator import mul, sub
from typing import Union

from purelr.linalg.columns import Column, get_row_indices, get_stored_values
from purelr.linalg.dyadic import divide_to_float, to_scaled_integers
from purelr.multiprecision.fixed_point import Combination, FixedPointExp, Term
from purelr.vectors import Vector

# The first precision, in decimal places. It suffices for a gradient that has cancelled to 1e-17.
INITIAL_DECIMALS = 40
# With more than two classes, terms that still cancel at this precision are assumed to cancel
# exactly. It is twice the range from the largest float to the smallest.
MAX_DECIMALS = 1280
# Rounding to a float changes only at multiples of 2⁻¹⁰⁷⁵, so 2⁻¹⁰⁷⁷ can only break a tie.
NEGLIGIBLE_BITS = 1077
# log 2, rounded up, so that a deficit above LOG_2·k has e⁻ᵃ below 2⁻ᵏ.
LOG_2 = 0.7

Rational = Union[int, Fraction]
# An exact real number: (its rational part, the coefficient of each transcendental term).
ExactValue = tuple[Rational, Mapping[Term, Rational]]
# The input for one entry of a gradient or a Hessian: (row indices, the multiplier in each of those
# rows, the numerator of the penalty's contribution).
DerivativeEntry = tuple[Sequence[int], list[int], int]


class ExactPoint:
    """The data `columns`, each with `row_count` rows, at the coefficients `theta`.

    `theta` is one list [b, β₁ … βₙ] for two classes, or K such lists. All inputs are held as
    integers over a power of two, so the scores are exact.
    """

    def __init__(self, columns: Sequence[Column], row_count: int, theta: Sequence[Vector]) -> None:
        intercept_column = [1.0] * row_count
        columns = [intercept_column, *columns]
        self._row_indices = [get_row_indices(column) for column in columns]
        self._columns, self._x_shift = _scale_to_integers(map(get_stored_values, columns))
        self._theta, self._theta_shift = _scale_to_integers(theta)
        self._score_shift = self._x_shift + self._theta_shift
        self._z = [self._compute_scores(theta_k, row_count) for theta_k in self._theta]

        # With two classes, class 0 has no coefficients and its scores are 0.
        if len(theta) == 1:
            scores_by_class = [[0] * row_count, *self._z]
            self._scored_classes = range(1, 2)
        else:
            scores_by_class = self._z
            self._scored_classes = range(len(theta))
        self._class_count = len(scores_by_class)

        max_scores = list(map(max, *scores_by_class))
        deficits_by_class = [map(sub, max_scores, z) for z in scores_by_class]
        self._deficits = list(zip(*deficits_by_class))  # Indexed as [row][class].
        self._evaluator = FixedPointExp(self._score_shift, self._class_count, INITIAL_DECIMALS)

    def _compute_scores(self, theta_k: list[int], row_count: int) -> list[int]:
        """Return `theta_k`·x for each of the `row_count` rows, scaled by `_score_shift`."""
        z = [0] * row_count
        for coefficient, row_indices, column in zip(theta_k, self._row_indices, self._columns):
            if len(row_indices) == row_count:
                z = [score + coefficient * x for score, x in zip(z, column)]
            else:
                for i, x in zip(row_indices, column):
                    z[i] += coefficient * x
        return z

    @cached_property
    def _probability_estimates(self) -> list[list[int]]:
        """Each row's probabilities, in the fixed-point format of `_evaluator`."""
        return list(map(self._evaluator.softmax, self._deficits))

    def scores(self) -> list[list[float]]:
        """Return each row's z: one list for two classes, or K lists."""
        denominator = 1 << self._score_shift
        return [[divide_to_float(score, denominator) for score in z] for z in self._z]

    def probabilities(self) -> list[float]:
        """Return, for each row, the probability of class 1 or of each of the K classes."""
        max_error = self._evaluator.max_error
        one = self._evaluator.one
        probabilities = []
        for estimates, deficits in zip(self._probability_estimates, self._deficits):
            for k in self._scored_classes:
                probability = _round_if_certain(estimates[k], max_error, one)
                if not probability:
                    probability = self._round_exact_value(_get_exact_probability(deficits, k), 1)
                probabilities.append(probability)
        return probabilities

    def cost(self, y: Sequence[int], weights: Vector, l2: float) -> float:
        """Return J for the labels `y`, the row `weights` and the penalty `l2`.

        A row's loss is the deficit of its label's class, plus log S.
        """
        w, _ = to_scaled_integers(weights)  # The shift cancels in a weighted mean.
        total_weight = sum(w)

        log_terms: defaultdict[Term, int] = defaultdict(int)
        for weight, deficits in zip(w, self._deficits):
            sorted_deficits = tuple(sorted(deficits))
            # log S < K·e⁻ᵃ for the second smallest deficit a, so that a represents its magnitude.
            log_terms[sorted_deficits[1], sorted_deficits, 1] += weight

        deficit_sum = sum(
            weight * deficits[label] for weight, deficits, label in zip(w, self._deficits, y)
        )
        sum_of_squares = sum(beta * beta for theta_k in self._theta for beta in theta_k[1:])
        squared_norm = Fraction(sum_of_squares, 1 << (2 * self._theta_shift))
        penalty = Fraction(l2) * squared_norm / 2
        rational_part = Fraction(deficit_sum, 1 << self._score_shift) + penalty * total_weight
        return self._round_exact_value(
            (rational_part, log_terms), total_weight, sum_terms=FixedPointExp.sum_logs
        )

    def gradient(self, y: Sequence[int], weights: Vector, l2: float) -> list[float]:
        """Return ∇J for the labels `y`, the row `weights` and the penalty `l2`.

        For each list in θ, it has ∂J/∂b and then ∂J/∂β₁ … ∂J/∂βₙ.
        """
        w, _ = to_scaled_integers(weights)
        gradient = []
        for k, theta_k in zip(self._scored_classes, self._theta):
            gradient += self._compute_class_gradient(k, theta_k, y, w, l2)
        return gradient

    def _compute_class_gradient(
        self, k: int, theta_k: list[int], y: Sequence[int], w: list[int], l2: float
    ) -> list[float]:
        """Return, for class `k`, the `w`-weighted means of (pₖ − [`y` = k])·x plus `l2`·θₖ."""

        def get_exact_residual(i: int) -> ExactValue:
            rational_part, terms = _get_exact_probability(self._deficits[i], k)
            if y[i] == k:
                rational_part -= 1
            return rational_part, terms

        one = self._evaluator.one
        residual_estimates = [
            p[k] - one if label == k else p[k] for p, label in zip(self._probability_estimates, y)
        ]
        l2_numerator, l2_denominator = l2.as_integer_ratio()
        penalty_numerators = [l2_numerator * coefficient for coefficient in theta_k]
        penalty_numerators[0] = 0  # The intercept is not penalized.
        return self._round_weighted_means(
            estimates=residual_estimates,
            get_exact_value=get_exact_residual,
            w=w,
            entries=zip(self._row_indices, self._columns, penalty_numerators),
            shift=self._x_shift,
            penalty_denominator=l2_denominator << self._theta_shift,
        )

    def hessian(self, weights: Vector, l2: float) -> list[float]:
        """Return ∇²J in row-major order, for the row `weights` and the penalty `l2`.

        It requires two classes and dense columns.
        """
        l2_numerator, l2_denominator = l2.as_integer_ratio()

        def make_entry(j: int, k: int) -> DerivativeEntry:
            products = list(map(mul, self._columns[j], self._columns[k]))
            is_penalized = j == k and j != 0
            return self._row_indices[j], products, l2_numerator if is_penalized else 0

        indices = range(len(self._columns))
        upper_pairs = list(combinations_with_replacement(indices, 2))
        curvature_estimates = [
            self._evaluator.compute_ratio(max(deficits), deficits, power=2)
            for deficits in self._deficits
        ]
        w, _ = to_scaled_integers(weights)
        upper_values = self._round_weighted_means(
            estimates=curvature_estimates,
            get_exact_value=lambda i: _get_exact_curvature(self._deficits[i]),
            w=w,
            entries=(make_entry(j, k) for j, k in upper_pairs),
            shift=2 * self._x_shift,
            penalty_denominator=l2_denominator,
        )
        upper_triangle = dict(zip(upper_pairs, upper_values))
        return [upper_triangle[(j, k) if j < k else (k, j)] for j in indices for k in indices]

    def _round_weighted_means(
        self,
        *,
        estimates: list[int],
        get_exact_value: Callable[[int], ExactValue],
        w: list[int],
        entries: Iterable[DerivativeEntry],
        shift: int,
        penalty_denominator: int,
    ) -> list[float]:
        """For each (row indices, x, penalty numerator) in `entries`, return the float nearest to

            Σ wᵢ·vᵢ·xᵢ / (Σ wᵢ · 2**`shift`)  +  penalty numerator / `penalty_denominator`

        vᵢ is exactly `get_exact_value(i)`, and approximately `estimates[i]`. The estimates decide
        the rounding of nearly every entry, and only the others are computed from exact values.
        """
        weighted_estimates = list(map(mul, w, estimates))
        total_weight = sum(w)
        exact_denominator = total_weight << shift
        estimate_denominator = self._evaluator.one * exact_denominator
        common_denominator = estimate_denominator * penalty_denominator
        error_per_unit_x = self._evaluator.max_error * total_weight * penalty_denominator

        means = []
        for row_indices, x, penalty_numerator in entries:
            if not any(x):
                means.append(divide_to_float(penalty_numerator, penalty_denominator))
                continue

            if len(row_indices) == len(w):
                row_estimates = weighted_estimates
            else:
                row_estimates = [weighted_estimates[i] for i in row_indices]
            numerator = sum(map(mul, row_estimates, x)) * penalty_denominator
            numerator += penalty_numerator * estimate_denominator
            max_error = error_per_unit_x * max(map(abs, x))
            mean = _round_if_certain(numerator, max_error, common_denominator)

            if mean is None:
                rational_part, terms = _sum_exact_values(
                    (w[i] * x_i, get_exact_value(i)) for i, x_i in zip(row_indices, x) if x_i
                )
                penalty = Fraction(penalty_numerator * exact_denominator, penalty_denominator)
                mean = self._round_exact_value((rational_part + penalty, terms), exact_denominator)
            means.append(mean)
        return means

    def _round_exact_value(
        self,
        value: ExactValue,
        denominator: int,
        sum_terms: Callable[[FixedPointExp, Combination], int] = FixedPointExp.sum_ratios,
    ) -> float:
        """Return the float nearest to `value` / `denominator`. `sum_terms` evaluates its terms."""
        numerator, terms, multiplier = _clear_denominators(value)
        denominator *= multiplier
        if not terms:
            return divide_to_float(numerator, denominator)

        # Each term is less than K·e⁻ᵃ. If all together are negligible, they can only break a tie,
        # so only the sign of their sum is needed.
        coefficient_sum = sum(abs(coefficient) for _, coefficient in terms)
        min_deficit = min(deficit for (deficit, _, _), _ in terms)
        required_bits = (coefficient_sum * self._class_count).bit_length() + NEGLIGIBLE_BITS
        are_terms_negligible = (min_deficit >> self._score_shift) > LOG_2 * required_bits

        # With two classes this loop terminates: distinct terms never sum to a rational number.
        evaluator = self._evaluator
        while self._class_count == 2 or evaluator.decimals <= MAX_DECIMALS:
            max_error = evaluator.max_error * coefficient_sum
            if are_terms_negligible:
                scaled_sum = evaluator.sum_ratios(terms, common_deficit=min_deficit)
                if abs(scaled_sum) > max_error:
                    sign = 1 if scaled_sum > 0 else -1
                    perturbed_numerator = (numerator << NEGLIGIBLE_BITS) + sign
                    return divide_to_float(perturbed_numerator, denominator << NEGLIGIBLE_BITS)
            else:
                estimate = numerator * evaluator.one + sum_terms(evaluator, terms)
                result = _round_if_certain(estimate, max_error, denominator * evaluator.one)
                if result is not None:
                    return result
            evaluator = FixedPointExp(self._score_shift, self._class_count, 2 * evaluator.decimals)

        # With more classes, the terms of different rows can cancel exactly.
        return divide_to_float(numerator, denominator)


def _scale_to_integers(vectors: Iterable[Vector]) -> tuple[list[list[int]], int]:
    """Return `vectors` as lists of integers, and the one shift that applies to all of them."""
    vectors = list(vectors)
    flat_integers, shift = to_scaled_integers(list(chain.from_iterable(vectors)))
    remaining = iter(flat_integers)
    return [list(islice(remaining, len(vector))) for vector in vectors], shift


def _get_exact_probability(deficits: tuple[int, ...], k: int) -> ExactValue:
    """Return the probability of class `k` in a row with `deficits`."""
    sorted_deficits = tuple(sorted(deficits))
    if deficits[k]:
        return 0, {(deficits[k], sorted_deficits, 1): 1}

    # The classes with the largest score divide 1 − Σ (the other probabilities) equally.
    argmax_count = deficits.count(0)
    terms = {
        (deficit, sorted_deficits, 1): Fraction(-deficits.count(deficit), argmax_count)
        for deficit in deficits
        if deficit
    }
    return Fraction(1, argmax_count), terms


def _get_exact_curvature(deficits: tuple[int, ...]) -> ExactValue:
    """Return σ(z)·σ(−z) = e⁻ᵃ/S², for a two-class row with `deficits`."""
    deficit = max(deficits)
    if deficit == 0:
        return Fraction(1, 4), {}
    return 0, {(deficit, (0, deficit), 2): 1}


def _sum_exact_values(summands: Iterable[tuple[int, ExactValue]]) -> ExactValue:
    """Return Σ factor·value over `summands`. Equal terms are merged, so they can cancel exactly."""
    rational_sum: Rational = 0
    merged_terms: defaultdict[Term, Rational] = defaultdict(int)
    for factor, (rational_part, terms) in summands:
        rational_sum += factor * rational_part
        for term, coefficient in terms.items():
            merged_terms[term] += factor * coefficient
    return rational_sum, merged_terms


def _clear_denominators(value: ExactValue) -> tuple[int, Combination, int]:
    """Return (rational part, non-zero terms, multiplier) of multiplier·`value`, all as integers."""
    rational_part, terms = value
    denominators = {coefficient.denominator for coefficient in terms.values()}
    multiplier = math.lcm(rational_part.denominator, *denominators)
    integer_terms = [
        (term, int(coefficient * multiplier)) for term, coefficient in terms.items() if coefficient
    ]
    return int(rational_part * multiplier), integer_terms, multiplier


def _round_if_certain(numerator: int, max_error: int, denominator: int) -> float | None:
    """Round (`numerator` ± `max_error`) / `denominator`, or return None if the ends differ."""
    low = numerator - max_error
    high = numerator + max_error
    if low < 0 <= high:
        return None  # −0.0 equals 0.0, so the comparison below would miss an uncertain sign.
    result = divide_to_float(low, denominator)
    return result if result == divide_to_float(high, denominator) else None
