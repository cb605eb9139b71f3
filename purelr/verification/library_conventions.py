"""The objectives that other libraries minimize instead of purelr's. This is the only list of them.

Libraries differ in five respects. `ConventionEnumerator` has a method for the choices in each:

    _iterate_parameterizations    what the reported coefficients mean
    _iterate_weightings           the weights of the rows and the classes
    _iterate_penalty_scales       the units in which the coefficients are penalized
    _iterate_penalty_strengths    the values of l2 and l1
    _iterate_intercept_choices    whether the intercept is free, penalized or absent

A `Convention` is one choice in each respect. A continuous factor that cannot be enumerated, such as
an arbitrary l2, is *fitted*: it takes the value that best cancels the gradient at the coefficients
being verified.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from operator import mul
from typing import Any, NamedTuple

from purelr.linalg.columns import dot_column, get_stored_values
from purelr.solver import Objective, center_across_classes, compute_min_norm_subgradient
from purelr.vectors import Vector, dot

# These have one list for each score, as in `solver.objective`.
Theta = Sequence[Vector]
Scores = Sequence[Vector]
Gradient = Sequence[Vector]  # in the screened terms only

# Gradients are computed in at most this many terms, so that wide tables stay cheap.
MAX_SCREENED_TERMS = 50
# Weights can make the unweighted loss of a fit worse than that of θ = 0, by up to this ratio.
MAX_LOSS_RATIO = 1.1
# The range of a fitted ratio of class weights. Nobody uses a smaller ratio, and an early stop can
# resemble one. With a larger ratio, the loss of one class alone would explain too many results.
MIN_CLASS_WEIGHT_RATIO = 1.1
MAX_CLASS_WEIGHT_RATIO = 1000
# No library intends a larger score or coefficient, and sums of larger ones could overflow.
MAX_SAFE_MAGNITUDE = 1e150
# Common values of LIBLINEAR's -B and scikit-learn's intercept_scaling.
COMMON_BIAS_VALUES = (1, 10, 100)


class Convention(NamedTuple):
    """An objective, with the coefficients being verified in that objective's parameterization."""

    theta: Theta
    objective: Objective  # unpenalized; the next four fields define the penalty
    l2: float
    l1: float
    penalty_scales: Vector  # The penalty applies to each coefficient times its scale.
    intercept_scale: float = 0.0  # the intercept's penalty scale; 0 leaves it unpenalized
    causes: tuple[str, ...] = ()  # the differences from the objective that was verified
    has_fitted_factor: bool = False  # A convention never has more than one.

    def derive_variant(self, cause: str, **changes: Any) -> Convention:
        """Return a copy with `cause` appended to its causes, and the fields `changes` replaced."""
        return self._replace(causes=(*self.causes, cause), **changes)

    def has_round_l1(self) -> bool:
        """Return whether `l1`, or the equivalent C, has at most two significant digits."""
        if not self.l1:
            return False
        equivalent_c = 1 / self.l1 / self.objective.total_weight
        return any(
            math.isclose(value, float(f"{value:.2g}"), rel_tol=1e-4)
            for value in (self.l1, equivalent_c)
        )

    def build_subproblems(self) -> list[tuple[Objective, Theta]]:
        """Return each penalized objective that the library minimizes, with its part of `theta`.

        There is one for each class with "one-vs-rest", and otherwise only one.
        """
        objective = self.objective
        scales = self.penalty_scales
        theta = self.theta
        if self.intercept_scale:
            # A penalized intercept is the coefficient of a column of ones.
            ones = [1.0] * len(objective.y)
            objective = objective._replace(columns=[ones, *objective.columns], has_intercept=False)
            scales = [self.intercept_scale, *scales]
            theta = [[0.0, *block] for block in theta]
        objective = objective.apply_scaled_penalties(self.l2, self.l1, scales)
        if "one-vs-rest" in self.causes:
            return [(_make_one_vs_rest(objective, k), [block]) for k, block in enumerate(theta)]
        return [(objective, theta)]


class Candidate(NamedTuple):
    """A convention that has not been refitted yet."""

    min_distance: float  # an estimated lower bound on the distance from θ to its optimum
    convention: Convention


class Scaler(NamedTuple):
    """One way to standardize the columns."""

    is_scaled: Sequence[bool]  # for each term
    scales: Vector  # the divisor of each term, which is 1 if it is not scaled


class ConventionEnumerator:
    """Enumerates the conventions for one dataset and one θ.

    `baseline` is the objective that was verified. The other parameters are as for
    `diagnosis.find_causes`.
    """

    def __init__(
        self,
        baseline: Convention,
        standardize: bool,
        is_numeric_term: Sequence[bool],
        unweighted_objective: Objective | None,
    ) -> None:
        self._baseline = baseline
        self._standardize = standardize
        self._unweighted_objective = unweighted_objective

        objective = baseline.objective
        total_weight = objective.total_weight
        weights = objective.weights or [1.0] * len(objective.y)
        normalized_weights = [weight / total_weight for weight in weights]
        standard_deviations = objective.compute_standard_deviations()
        self._means = [dot_column(column, normalized_weights) for column in objective.columns]
        self._scalers = _list_scalers(
            objective, normalized_weights, standard_deviations, is_numeric_term
        )
        # These two use the indices of a block of θ, in which 0 is the intercept.
        self._root_mean_squares = [1.0, *map(math.hypot, self._means, standard_deviations)]
        self._screened_indices = _select_screened_indices(baseline.theta)

    def generate_candidates(self) -> Iterator[Candidate]:
        """Yield every convention, with a cheap estimate of its minimum distance from θ.

        A row's residual changes by less than its own size times the change in its z. So, by
        Cauchy–Schwarz, cancelling a component of `_compute_scaled_gradient` requires a change in z
        of about that component divided by the root mean square residual.
        """
        objective = self._baseline.objective
        min_log_likelihood = self._compute_min_log_likelihood()
        for parameterization in self._iterate_parameterizations(self._baseline):
            z = objective.compute_scores(parameterization.theta)
            if not has_safe_magnitude(z) or objective.log_likelihood(z) < min_log_likelihood:
                continue
            residuals = objective._replace(weights=None).compute_residuals(z)
            rms_residual = max(math.hypot(*values) / math.sqrt(len(values)) for values in residuals)

            for weighted, loss_gradient in self._iterate_weightings(parameterization, z):
                for convention in self._iterate_penalties(weighted, loss_gradient):
                    gradient = self._compute_scaled_gradient(convention, loss_gradient)
                    max_gradient = max(map(abs, gradient))
                    min_distance = max_gradient / rms_residual if rms_residual else math.inf
                    yield Candidate(min_distance, convention)

    def _compute_min_log_likelihood(self) -> float:
        """Return the log-likelihood below which a parameterization is implausible.

        No library intends one that fits worse than both θ as it was reported and θ = 0.
        """
        objective = self._baseline.objective
        theta = self._baseline.theta
        zero_theta = [[0.0] * len(block) for block in theta]
        at_zero = objective.log_likelihood(objective.compute_scores(zero_theta))
        as_reported = objective.log_likelihood(objective.compute_scores(theta))
        return MAX_LOSS_RATIO * min(at_zero, as_reported)

    def _iterate_parameterizations(self, convention: Convention) -> Iterator[Convention]:
        """Yield `convention` with each interpretation of its coefficients."""
        if len(convention.theta) == 1:
            negated = [-coefficient for coefficient in convention.theta[0]]
            yield convention.derive_variant("labels-swapped", theta=[negated])
            variants = [convention]
        else:
            # A penalized softmax optimum is centered, in whatever form the library reports it.
            centered = convention._replace(theta=center_across_classes(convention.theta))
            variants = [centered, convention.derive_variant("one-vs-rest")]
        for variant in variants:
            yield variant
            for scaler in self._scalers:
                yield from self._undo_standardization(variant, scaler)

    def _undo_standardization(self, convention: Convention, scaler: Scaler) -> Iterator[Convention]:
        """Yield `convention` with its coefficients converted from the units of `scaler`.

        A scaler may or may not also center the columns. Without an intercept, it cannot.
        """
        centering_choices: list[Vector] = [[]]  # the means that were subtracted, if any
        if convention.objective.has_intercept:
            subtracted_means = list(map(mul, self._means, scaler.is_scaled))
            centering_choices = [subtracted_means, []]
        for means in centering_choices:
            theta = []
            for intercept, *standardized_beta in convention.theta:
                beta = [value / scale for value, scale in zip(standardized_beta, scaler.scales)]
                intercept_shift = sum(map(mul, means, beta))
                theta.append([intercept - intercept_shift, *beta])
            yield convention.derive_variant(
                "standardised-columns", theta=theta, penalty_scales=scaler.scales
            )

    def _iterate_weightings(
        self, convention: Convention, z: Scores
    ) -> Iterator[tuple[Convention, Gradient]]:
        """Yield `convention`, whose scores are `z`, with each weighting and its loss gradient."""
        objective = convention.objective
        variants = [(convention, z)]
        unweighted = self._unweighted_objective
        if unweighted is not None:
            variant = convention.derive_variant("weights-ignored", objective=unweighted)
            variants.append((variant, unweighted.compute_scores(convention.theta)))
        variants += [(variant, z) for variant in _iterate_class_weightings(convention, z)]

        has_penalty = bool(convention.l2 or convention.l1)
        for variant, variant_z in variants:
            loss_gradient = self._compute_loss_gradient(variant, variant_z)
            yield variant, loss_gradient
            # A library that takes C fixes the ratio of the penalty to the summed loss, not to the
            # mean loss. So a different total weight implies a different l2 and l1.
            ratio = objective.total_weight / variant.objective.total_weight
            if has_penalty and not math.isclose(ratio, 1):
                rescaled = variant._replace(l2=convention.l2 * ratio, l1=convention.l1 * ratio)
                yield rescaled, loss_gradient

    def _iterate_penalties(
        self, convention: Convention, loss_gradient: Gradient
    ) -> Iterator[Convention]:
        """Yield `convention` with each combination of penalty scales, strength and intercept."""
        for scaled in self._iterate_penalty_scales(convention):
            for penalized in self._iterate_penalty_strengths(scaled, loss_gradient):
                yield from self._iterate_intercept_choices(penalized, loss_gradient)

    def _iterate_penalty_scales(self, convention: Convention) -> Iterator[Convention]:
        """Yield `convention` with each choice of the units in which coefficients are penalized."""
        yield convention
        if "standardised-columns" in convention.causes:
            return
        # With `standardize`, the first scaler is the baseline's.
        scalers = self._scalers[1:] if self._standardize else self._scalers
        for scaler in scalers:
            yield convention.derive_variant("standardised-penalty", penalty_scales=scaler.scales)

    def _iterate_penalty_strengths(
        self, convention: Convention, loss_gradient: Gradient
    ) -> Iterator[Convention]:
        """Yield `convention` with each choice of l2 and l1."""
        yield convention
        # The strength that C = 1 implies, which is the default of scikit-learn and LIBLINEAR.
        default_strength = 1 / convention.objective.total_weight

        ridge = convention
        if convention.l1:
            ridge = convention.derive_variant("l1", l1=0.0)
            yield ridge
        for l2 in sorted({0.0, default_strength} - {convention.l2}):
            yield ridge.derive_variant("penalty-scale", l2=l2)

        base = convention if convention.l2 else ridge  # An elastic net keeps its L1 penalty.
        fitted_l2 = self._fit_penalty_strength(
            without_penalty=base._replace(l2=0.0),
            unit_penalty=convention._replace(l2=1.0, l1=0.0),
            loss_gradient=loss_gradient,
        )
        if fitted_l2:
            yield base.derive_variant("penalty-scale", has_fitted_factor=True, l2=fitted_l2)

        if len(convention.theta) > 1:
            return  # The solver supports an L1 penalty only for two classes.
        # The lasso with the baseline's C, or with C = 1.
        for l1 in sorted({convention.l2, default_strength} - {0.0, convention.l1}):
            yield convention.derive_variant("l1", l2=0.0, l1=l1)
        # A fitted L1 penalty, alone or in addition to the baseline's L2 penalty.
        for l2 in sorted({0.0, convention.l2}):
            fitted_l1 = self._fit_penalty_strength(
                without_penalty=convention._replace(l2=l2, l1=0.0),
                unit_penalty=convention._replace(l2=0.0, l1=1.0),
                loss_gradient=loss_gradient,
            )
            if fitted_l1:
                yield convention.derive_variant("l1", has_fitted_factor=True, l2=l2, l1=fitted_l1)

    def _iterate_intercept_choices(
        self, convention: Convention, loss_gradient: Gradient
    ) -> Iterator[Convention]:
        """Yield `convention` with each treatment of the intercept."""
        yield convention
        if not convention.objective.has_intercept:
            return
        intercepts = [block[0] for block in convention.theta]
        intercept_gradient = [block[0] for block in loss_gradient]

        # With a smaller gradient, an L1 penalty on the intercept would also hold it at 0.
        if not any(intercepts) and max(map(abs, intercept_gradient)) > convention.l1:
            objective = convention.objective._replace(has_intercept=False)
            yield convention.derive_variant("no-intercept", objective=objective)
            return
        if not (convention.l2 or convention.l1):
            return

        for bias in COMMON_BIAS_VALUES:
            yield convention.derive_variant("penalised-intercept", intercept_scale=1 / bias)
        if convention.l1 or convention.has_fitted_factor:
            return
        # At an optimum, gradient + l2·scale²·intercept = 0. Solve for scale by least squares.
        penalty_term = convention.l2 * dot(intercepts, intercepts)
        loss_term = dot(intercepts, intercept_gradient)
        if penalty_term > 0 and loss_term < 0:
            scale = math.sqrt(-loss_term / penalty_term)
            yield convention.derive_variant(
                "penalised-intercept", has_fitted_factor=True, intercept_scale=scale
            )

    def _compute_loss_gradient(self, convention: Convention, z: Scores) -> Gradient:
        """Return the gradient of the mean loss of `convention` at `z`, in the screened terms."""
        screened_terms = [j - 1 for j in self._screened_indices[1:]]
        objective = convention.objective.select_terms(screened_terms)
        if "one-vs-rest" not in convention.causes:
            return objective.gradient(convention.theta, z)
        return [
            _make_one_vs_rest(objective, k).gradient([block], [class_z])[0]
            for k, (block, class_z) in enumerate(zip(convention.theta, z))
        ]

    def _compute_scaled_gradient(
        self, convention: Convention, loss_gradient: Gradient
    ) -> list[float]:
        """Return `loss_gradient` plus the penalty's gradient, as one list for all classes.

        Each component is divided by the root mean square of its term, to remove the units.
        """
        gradient = []
        for block, block_gradient in zip(convention.theta, loss_gradient):
            for j, loss_derivative in zip(self._screened_indices, block_gradient):
                if j > 0:
                    scale = convention.penalty_scales[j - 1]
                elif convention.objective.has_intercept:
                    scale = convention.intercept_scale
                else:
                    continue
                coefficient = block[j]
                smooth_derivative = loss_derivative + convention.l2 * scale * scale * coefficient
                derivative = compute_min_norm_subgradient(
                    smooth_derivative, convention.l1 * scale, coefficient
                )
                gradient.append(derivative / self._root_mean_squares[j])
        return gradient

    def _fit_penalty_strength(
        self, without_penalty: Convention, unit_penalty: Convention, loss_gradient: Gradient
    ) -> float:
        """Return the multiple of `unit_penalty` that best cancels `without_penalty`'s gradient.

        Return 0 if that is not positive and finite, or if a factor has already been fitted.
        """
        if without_penalty.has_fitted_factor:
            return 0.0
        gradient = self._compute_scaled_gradient(without_penalty, loss_gradient)
        zero_gradient = [[0.0] * len(self._screened_indices)] * len(loss_gradient)
        penalty_gradient = self._compute_scaled_gradient(unit_penalty, zero_gradient)
        squared_norm = dot(penalty_gradient, penalty_gradient)
        if squared_norm == 0:
            return 0.0
        strength = -dot(gradient, penalty_gradient) / squared_norm
        return strength if 0 < strength < math.inf else 0.0


def has_safe_magnitude(blocks: Sequence[Vector]) -> bool:
    """Return whether each of `blocks` has a mean magnitude below MAX_SAFE_MAGNITUDE, and no NaN."""
    return all(sum(map(abs, block)) < MAX_SAFE_MAGNITUDE * len(block) for block in blocks)


def _list_scalers(
    objective: Objective,
    normalized_weights: Vector,
    standard_deviations: Vector,
    is_numeric_term: Sequence[bool],
) -> list[Scaler]:
    """Return the ways in which libraries standardize `objective`. The first is purelr's."""
    # A scaler applies to all terms, to the numeric columns, or to those that are not all 0 and 1.
    all_terms = [True] * len(is_numeric_term)
    is_non_binary = [not set(get_stored_values(column)) <= {0, 1} for column in objective.columns]
    masks = [all_terms, is_numeric_term, is_non_binary]
    distinct_masks = dict.fromkeys(tuple(mask) for mask in masks if any(mask))

    # The denominator of the variance, as a fraction of the total weight W.
    denominators = [
        1.0,  # W, in scikit-learn and glmnet
        1 - 1 / objective.total_weight,  # W − 1, in R
    ]
    if objective.weights:
        denominators.append(1 - dot(normalized_weights, normalized_weights))  # W − Σw²/W, in Spark

    scalers = []
    for mask in distinct_masks:
        for denominator in denominators:
            if denominator > 0:
                scales = [
                    deviation / math.sqrt(denominator) if is_scaled else 1.0
                    for deviation, is_scaled in zip(standard_deviations, mask)
                ]
                scalers.append(Scaler(mask, scales))
    return scalers


def _select_screened_indices(theta: Theta) -> list[int]:
    """Return 0 for the intercept, and then the indices of the largest coefficients in `theta`."""
    magnitudes = [max(map(abs, across_classes)) for across_classes in zip(*theta)]
    largest_first = sorted(range(1, len(magnitudes)), key=lambda j: -magnitudes[j])
    return [0, *largest_first[:MAX_SCREENED_TERMS]]


def _iterate_class_weightings(convention: Convention, z: Scores) -> Iterator[Convention]:
    """Yield `convention` with balanced class weights, and with class weights fitted to `z`."""
    objective = convention.objective
    mean_class_total = objective.total_weight / objective.class_count
    balanced_weights = [mean_class_total / total for total in objective.compute_class_totals()]
    balanced = _apply_class_weights(objective, balanced_weights)
    yield convention.derive_variant("class-weights", objective=balanced)

    if len(z) > 1 or not objective.has_intercept:
        return
    # At an optimum the weighted residuals of the two classes cancel, which gives the weight ratio.
    residuals = objective.compute_residuals(z)[0]
    negative_sum = sum(residual for residual in residuals if residual < 0)
    positive_sum = sum(residual for residual in residuals if residual > 0)
    ratio = -negative_sum / positive_sum if positive_sum else 0.0
    if ratio and MIN_CLASS_WEIGHT_RATIO <= max(ratio, 1 / ratio) <= MAX_CLASS_WEIGHT_RATIO:
        # Either class may be the one that keeps the weight 1.
        for class_weights in ([1.0, ratio], [1 / ratio, 1.0]):
            weighted = _apply_class_weights(objective, class_weights)
            yield convention.derive_variant(
                "class-weights", has_fitted_factor=True, objective=weighted
            )


def _apply_class_weights(objective: Objective, class_weights: Vector) -> Objective:
    """Return `objective` with each row's weight multiplied by its entry in `class_weights`."""
    row_weights = objective.weights or [1.0] * len(objective.y)
    weights = [weight * class_weights[label] for weight, label in zip(row_weights, objective.y)]
    return objective._replace(weights=weights)


def _make_one_vs_rest(objective: Objective, class_index: int) -> Objective:
    """Return the binary objective of `class_index` against all other classes of `objective`."""
    y = [int(label == class_index) for label in objective.y]
    return objective._replace(y=y, class_count=2)
