"""The objective function J that a fit minimizes: its data, and its evaluation in floating point.

    z = offset + b + β·x        J = (1/W)·Σ wᵢ·loss(zᵢ, yᵢ) + Σ (l2ⱼ/2)·βⱼ² + Σ l1ⱼ·|βⱼ|

A row has one score z if there are two classes, and K scores if there are K > 2. Throughout the
solver, for m rows and n terms:

    theta   one or K lists [b, β₁ … βₙ], where b is 0 if there is no intercept
    z       one or K lists of m scores
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import mul, sub

from purelr import core, softmax
from purelr.errors import InputError
from purelr.linalg.columns import (
    Column,
    SparseColumn,
    dot_column,
    get_row_indices,
    get_stored_values,
    take_rows,
)
from purelr.utils.named_tuple import NamedTuple
from purelr.vectors import Vector

MAX_MAGNITUDE = 1e300  # Products with a larger scale overflow, and with its reciprocal underflow.
MAX_UNPENALIZED_TERMS = 500  # Standard errors need H⁻¹, which takes O(n³) operations.
MAX_UNPENALIZED_UNKNOWNS = 1000  # The same limit, on the coefficients of all the classes.
# Above this ratio of standard deviation to mean, the mean's rounding error costs no digit.
MIN_COEFFICIENT_OF_VARIATION = 1e-4


class Objective(NamedTuple):
    """The data and penalties of a fit. Its methods return new objectives, or values at a θ."""

    columns: Sequence[Column]  # one for each term; the intercept has none
    y: Sequence[int]  # each row's class index, from 0
    class_count: int = 2
    weights: Vector | None = None  # None means all 1. Only cross-validation folds contain 0.
    offsets: Vector | None = None
    has_intercept: bool = True
    l2: Vector | None = None  # a positive penalty for each term, or None for no L2 penalty
    l1: Vector | None = None  # likewise

    @property
    def total_weight(self) -> float:
        """W, the sum of the weights."""
        return float(len(self.y)) if self.weights is None else math.fsum(self.weights)

    @property
    def is_penalized(self) -> bool:
        """Whether a penalty is set, even if there is no term for it to apply to."""
        return self.l2 is not None or self.l1 is not None

    @property
    def intercept_count(self) -> int:
        """1 or 0: the number of columns that precede the first term in the design matrix."""
        return 1 if self.has_intercept else 0

    def check_not_empty(self) -> None:
        """Raise InputError if the model has no coefficient."""
        if not (self.columns or self.has_intercept):
            raise InputError("the model has no features and no intercept: there is nothing to fit.")

    def compute_class_totals(self) -> list[float]:
        """Return the total weight of each class."""
        totals = [0.0] * self.class_count
        for label, weight in zip(self.y, self.weights or repeat(1.0)):
            totals[label] += weight
        return totals

    def compute_null_theta(self) -> list[list[float]]:
        """Return θ for the null model: the intercepts fit the class frequencies, and β = 0."""
        smallest_float = math.ulp(0)  # An empty class gets a finite logarithm.
        intercepts = [math.log(total or smallest_float) for total in self.compute_class_totals()]
        if self.class_count == 2:
            mean_offset = math.fsum(self.offsets) / len(self.offsets) if self.offsets else 0.0
            intercepts = [intercepts[1] - intercepts[0] - mean_offset]
        beta = [0.0] * len(self.columns)
        return [[intercept if self.has_intercept else 0.0, *beta] for intercept in intercepts]

    def apply_penalties(self, l2: float, l1: float = 0.0, standardize: bool = False) -> Objective:
        """Return the objective with the penalties `l2` and `l1` on each βⱼ.

        If `standardize` is true they apply to sⱼβⱼ, where sⱼ is the term's standard deviation.
        """
        return self.apply_scaled_penalties(l2, l1, self.compute_penalty_scales(standardize))

    def compute_penalty_scales(self, standardize: bool) -> list[float]:
        """Return each term's scale sⱼ: its standard deviation if `standardize` is true, else 1."""
        return self.compute_standard_deviations() if standardize else [1.0] * len(self.columns)

    def apply_scaled_penalties(self, l2: float, l1: float, scales: Vector) -> Objective:
        """Return the objective with the penalties `l2` and `l1` on each `scales[j]`·βⱼ.

        Raises InputError if a scaled penalty is too large or too small to compute with.
        """
        l2_by_term = [l2 * scale * scale for scale in scales] if l2 else None
        l1_by_term = [l1 * scale for scale in scales] if l1 else None
        _check_penalty_range("l2", l2_by_term or ())
        _check_penalty_range("l1", l1_by_term or ())
        return self._replace(l2=l2_by_term, l1=l1_by_term)

    def compute_standard_deviations(self) -> list[float]:
        """Return each term's weighted population standard deviation, or 1 if it is constant."""
        if self.weights and not all(self.weights):
            weighted_rows = [i for i, weight in enumerate(self.weights) if weight]
            return self.select_rows(weighted_rows).compute_standard_deviations()
        total_weight = self.total_weight
        weights = self.weights or [1.0] * len(self.y)
        fractions = [weight / total_weight for weight in weights]
        is_uniform = len(set(self.weights or ())) < 2
        return [
            _compute_standard_deviation(column, fractions, is_uniform) or 1.0
            for column in self.columns
        ]

    def select_rows(self, row_indices: Sequence[int]) -> Objective:
        """Return the objective restricted to `row_indices`, which are ascending."""
        return self._replace(
            columns=take_rows(self.columns, row_indices),
            y=[self.y[i] for i in row_indices],
            weights=_select_entries(self.weights, row_indices),
            offsets=_select_entries(self.offsets, row_indices),
        )

    def select_terms(self, terms: Sequence[int]) -> Objective:
        """Return the objective restricted to the term indices `terms`, in that order."""
        return self._replace(
            columns=[self.columns[j] for j in terms],
            l2=_select_entries(self.l2, terms),
            l1=_select_entries(self.l1, terms),
        )

    def compute_scores(self, theta: Sequence[Vector]) -> list[list[float]]:
        """Return the scores z at `theta`."""
        return [
            compute_linear_predictor(intercept, zip(beta, self.columns), len(self.y), self.offsets)
            for intercept, *beta in theta
        ]

    def log_likelihood(self, z: Sequence[Vector]) -> float:
        """Return −Σ wᵢ·loss(zᵢ, yᵢ) at the scores `z`."""
        return -math.fsum(self._apply_weights(compute_row_losses(z, self.y)))

    def cost(self, theta: Sequence[Vector], z: Sequence[Vector]) -> float:
        """Return J at `theta`, whose scores are `z`."""
        betas = [block[1:] for block in theta]
        l2_penalty = sum(l2 * b * b / 2 for beta in betas for l2, b in zip(self.l2 or (), beta))
        l1_penalty = sum(l1 * abs(b) for beta in betas for l1, b in zip(self.l1 or (), beta))
        return l2_penalty + l1_penalty - self.log_likelihood(z) / self.total_weight

    def compute_residuals(self, z: Sequence[Vector]) -> list[list[float]]:
        """Return the weighted residuals −wᵢ·∂loss/∂z at the scores `z`, in the shape of `z`."""
        if len(z) == 1:
            return [self._apply_weights(map(core.residual, z[0], self.y))]
        residuals_by_row = map(softmax.residuals, zip(*z), self.y)
        return [self._apply_weights(residuals) for residuals in zip(*residuals_by_row)]

    def gradient(self, theta: Sequence[Vector], z: Sequence[Vector]) -> list[list[float]]:
        """Return ∇J at `theta`, whose scores are `z`, in the shape of `theta`.

        Where the L1 penalty is not differentiable, this is the minimum-norm subgradient.
        """
        total_weight = self.total_weight
        gradient = []
        for (_, *beta), residuals in zip(theta, self.compute_residuals(z)):
            intercept_partial = -math.fsum(residuals) / total_weight if self.has_intercept else 0.0
            partials = [-dot_column(column, residuals) / total_weight for column in self.columns]
            if self.l2:
                partials = [partial + l2 * b for partial, l2, b in zip(partials, self.l2, beta)]
            if self.l1:
                partials = list(map(compute_min_norm_subgradient, partials, self.l1, beta))
            gradient.append([intercept_partial, *partials])
        return gradient

    def _apply_weights(self, values: Iterable[float]) -> list[float]:
        """Return each row's entry of `values` times its weight."""
        return list(values if self.weights is None else map(mul, self.weights, values))


def get_max_unpenalized_terms(class_count: int) -> int:
    """Return the term limit of an unpenalized fit, or Firth's, with `class_count` classes."""
    return min(MAX_UNPENALIZED_TERMS, MAX_UNPENALIZED_UNKNOWNS // max(1, class_count - 1))


def compute_linear_predictor(
    intercept: float,
    terms: Iterable[tuple[float, Column]],
    row_count: int,
    offsets: Vector | None = None,
) -> list[float]:
    """Return z = `offsets` + `intercept` + Σ coefficient·column, for `row_count` rows.

    `terms` are (coefficient, column) pairs. They are added in order, so that z does not depend on
    whether a column is dense or sparse.
    """
    z = [intercept] * row_count if offsets is None else [offset + intercept for offset in offsets]
    for coefficient, column in terms:
        if not coefficient:
            continue
        if isinstance(column, SparseColumn):
            for i, x in zip(column.indices, get_stored_values(column)):
                z[i] += coefficient * x
        else:
            z = [total + coefficient * x for total, x in zip(z, column)]
    return z


def compute_row_losses(z: Sequence[Vector], y: Sequence[int]) -> list[float]:
    """Return each row's unweighted loss, for the scores `z` and the class indices `y`."""
    if len(z) == 1:
        return list(map(core.loss, z[0], y))
    return list(map(softmax.loss, zip(*z), y))


def center_across_classes(by_class: Sequence[Vector]) -> list[list[float]]:
    """Subtract the mean of the K vectors `by_class` from each. This changes no probability."""
    means = [math.fsum(values) / len(values) for values in zip(*by_class)]
    return [list(map(sub, values, means)) for values in by_class]


def compute_min_norm_subgradient(smooth_derivative: float, l1: float, coefficient: float) -> float:
    """Return the subgradient nearest to 0 of f(b) + `l1`·|b|, at b = `coefficient`.

    `smooth_derivative` is f′(b).
    """
    if coefficient:
        return smooth_derivative + math.copysign(l1, coefficient)
    return apply_soft_threshold(smooth_derivative, l1)


def apply_soft_threshold(value: float, threshold: float) -> float:
    """Return `value` moved toward 0 by `threshold`, or 0 if it is within `threshold` of 0."""
    return math.copysign(max(abs(value) - threshold, 0.0), value)


def _check_penalty_range(name: str, penalties: Vector) -> None:
    """Raise InputError if one of the `penalties` of the option `name` is out of range."""
    for penalty in penalties:
        if not 1 / MAX_MAGNITUDE <= penalty <= MAX_MAGNITUDE:
            raise InputError(
                f"a term's {name} penalty must be between {1 / MAX_MAGNITUDE:g} and "
                f"{MAX_MAGNITUDE:g}, got {penalty:g}; change {name} or rescale the column."
            )


def _select_entries(values: Vector | None, indices: Sequence[int]) -> Vector | None:
    """Return the entries of `values` at `indices`, or `values` itself if it is None or empty."""
    if not values:
        return values
    return [values[i] for i in indices]


def _compute_standard_deviation(column: Column, fractions: Vector, is_uniform: bool) -> float:
    """Return the standard deviation of `column`, where row i has `fractions[i]` of the weight.

    `is_uniform` is whether all the `fractions` are equal.
    """
    values = get_stored_values(column)
    if not values:
        return 0.0
    row_count = len(fractions)
    implicit_zero_count = row_count - len(values)

    if is_uniform:  # math.dist is ten times as fast as the general method below.
        values = tuple(values)  # An array would allocate every float again in each pass.
        mean = sum(values) / row_count
        explicit_norm = math.dist(values, (mean,) * len(values))
        implicit_norm = math.sqrt(implicit_zero_count) * mean
        deviation = math.hypot(explicit_norm, implicit_norm) / math.sqrt(row_count)
        if MIN_COEFFICIENT_OF_VARIATION * abs(mean) < deviation < math.inf:
            return deviation

    value_fractions = [fractions[i] for i in get_row_indices(column)]
    if implicit_zero_count > 0:  # The implicit zeros count as one value, with their total weight.
        values = [*values, 0.0]
        value_fractions.append(max(0.0, 1 - math.fsum(value_fractions)))
    # Shifting by the first value avoids the cancellation that a large mean would cause.
    shifted_values = list(map(sub, values, repeat(values[0])))
    mean = math.fsum(map(mul, value_fractions, shifted_values))
    weighted_deviations = [
        math.sqrt(fraction) * (x - mean) for fraction, x in zip(value_fractions, shifted_values)
    ]
    return math.hypot(*weighted_deviations)
