"""Diagnoses why coefficients θ are not the optimum. No verdict depends on this module.

`find_causes` tests three hypotheses, in this order:

1. θ is the optimum, rounded.
2. θ is the optimum of another library's objective. `library_conventions.py` lists the candidates,
   and the most promising are refitted.
3. θ is where a library's solver would stop early.

A *distance* here is the root mean square difference between two sets of scores z. The *baseline*
is the objective that was verified. benchmarks/causes.py measures how often the thresholds below
give the right diagnosis.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain
from operator import sub
from typing import NamedTuple

from purelr.errors import PurelrError
from purelr.solver import Objective, Optimum, center_across_classes, minimize_objective
from purelr.verification.library_conventions import (
    Candidate,
    Convention,
    ConventionEnumerator,
    Scores,
    Theta,
    has_safe_magnitude,
)

CAUSE_DESCRIPTIONS = {
    "other-rows": "the model was fitted on {fitted_rows:,} rows, but this data has {rows:,}",
    "not-converged": "the solver may have stopped early, or a few training rows may have differed",
    "rounded": "the coefficients are the optimum, rounded to a low-precision float or to a few "
    "digits; export all 17 significant digits",
    "penalty-scale": "the coefficients fit a different L2 penalty, l2 = {l2:.6g}",
    "penalised-intercept": "the intercept was penalized too, as in LIBLINEAR",
    "standardised-penalty": "the penalty was on standardized columns, as in glmnet or a pipeline",
    "standardised-columns": "the coefficients are for standardized columns, and were not "
    "converted back to the original units",
    "l1": "the coefficients fit a different L1 penalty from this objective's",
    "class-weights": 'the classes were weighted, as by class_weight="balanced"',
    "one-vs-rest": "each class was fitted against the rest, instead of by one softmax model",
    "labels-swapped": "the other class was treated as positive, so every sign is reversed",
    "weights-ignored": "every row was given the same weight",
    "no-intercept": "the model was fitted without an intercept",
    "unknown": "no known library convention reproduces the coefficients; the cause may be an early "
    "stop, an iteration limit, different rows or columns, or a different type of model",
}

# A convention is reported only if its optimum is nearer to θ than the baseline's by a factor, the
# *required gain*. The base gain is small, because a library's default tolerance often hides the
# rest of the effect of its convention.
BASE_GAIN = 2.5
# The base gain for the causes that are most easily confused with an early stop.
CONFUSABLE_GAIN = 5
CONFUSABLE_CAUSES = [("penalised-intercept",), ("l1",)]
# Each additional cause multiplies the required gain by this, because there are many combinations.
ADDITIONAL_CAUSE_GAIN = 10
# A fitted factor multiplies it by this, because a free parameter always reduces the distance.
FITTED_FACTOR_GAIN = 40

# A convention whose optimum is further than this from θ is never reported.
MAX_DISTANCE = 0.1
# With fewer residual degrees of freedom, a fitted factor can come near θ by chance.
MIN_DEGREES_OF_FREEDOM = 3
# In that case, the distance must be below this instead of MAX_DISTANCE.
EXACT_MATCH_DISTANCE = 1e-6
# A convention reproduces θ if it leaves at most this fraction of the baseline's distance. A chance
# match leaves more.
MAX_UNEXPLAINED_FRACTION = 1e-4
# The default tolerances of libraries leave a distance of up to about this.
LIBRARY_TOLERANCE_DISTANCE = 5e-4
# scikit-learn stops once no component of the gradient exceeds this.
LIBRARY_GRADIENT_TOLERANCE = 1e-4
# A solver that stops early has a larger relative error than this in most coefficients.
EXACT_RELATIVE_ERROR = 1e-9
# Smaller distances are rounding error, and are treated as equal.
NEGLIGIBLE_DISTANCE = 1e-9

# The limit on refits. It applies separately to conventions with and without a fitted factor.
MAX_REFITS = 6
# If rows × coefficients exceeds this, a refit takes seconds, so candidates are screened harder.
MAX_CHEAP_REFIT_SIZE = 100_000

# Numbers with at most this many significant digits are assumed to have been rounded.
MAX_ROUNDED_DIGITS = 12
FLOAT64_SIGNIFICAND_BITS = 53
# The significand bits and the smallest positive value of bfloat16, float16 and float32.
LOW_PRECISION_FORMATS = [(8, 2.0**-133), (11, 2.0**-24), (24, 2.0**-149)]


class Diagnosis(NamedTuple):
    """The result of `find_causes`."""

    causes: list[str]  # keys of CAUSE_DESCRIPTIONS
    fitting_l2: float | None = None  # with the cause "penalty-scale", the l2 that θ fits
    reproduced: bool = False  # whether the causes reproduce θ; if not, they are only hypotheses


class Refit(NamedTuple):
    """A convention with its optimum."""

    convention: Convention
    optima: list[Optimum]  # one for each of `convention.build_subproblems()`
    distance: float  # between θ and the optima


def find_causes(
    objective: Objective,
    optimum: Optimum,
    theta: Theta,
    *,
    l2: float,
    l1: float,
    standardize: bool,
    penalty_scales: Sequence[float],
    is_numeric_term: Sequence[bool],
    unweighted_objective: Objective | None,
) -> Diagnosis:
    """Return the likely reasons why `theta` differs from `optimum`.

    `optimum` minimizes the unpenalized `objective` plus the penalty that `l2`, `l1` and
    `penalty_scales` define. `standardize` says whether those scales are the standard deviations.
    `is_numeric_term` is false for each indicator of a categorical level.
    `unweighted_objective` has the rows as a library that ignores weights would use them, and is
    None if there are no weights to ignore.
    """
    rounding_units = list(_infer_rounding_units(_flatten_blocks(theta)))
    if _is_rounded_optimum(theta, optimum.theta, rounding_units):
        return Diagnosis(["rounded"], reproduced=True)

    z = objective.compute_scores(theta)
    if not (has_safe_magnitude(theta) and has_safe_magnitude(z)):
        return Diagnosis(["unknown"])
    baseline_distance = _compute_score_distance(z, optimum.z)
    if baseline_distance < NEGLIGIBLE_DISTANCE / 100:
        # No solver's error lies only in directions that leave every score unchanged.
        return Diagnosis(["unknown"])

    baseline = Convention(theta, objective, l2=l2, l1=l1, penalty_scales=penalty_scales)
    baseline_refit = Refit(baseline, [optimum], baseline_distance)
    enumerator = ConventionEnumerator(baseline, standardize, is_numeric_term, unweighted_objective)
    best = _find_best_refit(list(enumerator.generate_candidates()), baseline_refit)

    causes = list(best.convention.causes)
    # The optimum with a few coefficients edited can resemble a convention, but not match exactly.
    if not causes or (best.distance > NEGLIGIBLE_DISTANCE and _looks_edited(theta, optimum.theta)):
        return Diagnosis(["not-converged" if _is_early_stop(baseline_refit) else "unknown"])
    if best.distance > LIBRARY_TOLERANCE_DISTANCE and not rounding_units and _is_early_stop(best):
        causes.append("not-converged")

    fitting_l2 = None
    if "penalty-scale" in causes:
        # The last digits of a fitted l2 are rounding error, and would hide a round number.
        fitting_l2 = float(f"{best.convention.l2:.12g}")
    max_distance = min(LIBRARY_TOLERANCE_DISTANCE, MAX_UNEXPLAINED_FRACTION * baseline_distance)
    return Diagnosis(causes, fitting_l2, reproduced=best.distance <= max_distance)


# Other libraries' conventions


def _find_best_refit(candidates: list[Candidate], baseline: Refit) -> Refit:
    """Return the refit of `candidates` that best explains θ, or `baseline` if none is far nearer.

    Conventions without a fitted factor are tried first.
    """
    shortlist = _filter_candidates(candidates, baseline.convention)
    best = baseline
    best_weighted_distance = baseline.distance
    # Within this distance, a convention explains θ so well that no factor needs to be fitted.
    conclusive_distance = min(
        LIBRARY_TOLERANCE_DISTANCE, baseline.distance / BASE_GAIN / FITTED_FACTOR_GAIN
    )
    for has_fitted_factor in (False, True):
        group = [
            candidate
            for candidate in shortlist
            if candidate.convention.has_fitted_factor == has_fitted_factor
        ]
        for min_distance, convention in group[:MAX_REFITS]:
            if _compute_weighted_distance(min_distance, convention) >= best_weighted_distance:
                continue
            refit = _refit_convention(convention)
            if refit is None:
                continue
            distance = max(refit.distance, min_distance)
            weighted_distance = _compute_weighted_distance(distance, convention)
            is_in_range = distance < _get_max_distance(convention)
            if is_in_range and weighted_distance < best_weighted_distance:
                best = refit
                best_weighted_distance = weighted_distance
        if best.distance < conclusive_distance:
            break
    return best


def _filter_candidates(candidates: list[Candidate], baseline: Convention) -> list[Candidate]:
    """Return the `candidates` that may explain θ better than `baseline`, most promising first."""
    problem_size = len(baseline.objective.y) * len(baseline.theta) * len(baseline.theta[0])
    if problem_size > MAX_CHEAP_REFIT_SIZE:
        # Keep only those whose gradient already shows a gain over the baseline, which is the
        # candidate without causes.
        baseline_min_distance = next(
            candidate.min_distance for candidate in candidates if not candidate.convention.causes
        )
        candidates = [
            candidate
            for candidate in candidates
            if candidate.min_distance * BASE_GAIN < baseline_min_distance
        ]
    shortlist = [
        candidate
        for candidate in candidates
        if candidate.convention.causes
        and candidate.min_distance < _get_max_distance(candidate.convention)
    ]
    return sorted(shortlist, key=lambda candidate: _compute_weighted_distance(*candidate))


def _compute_weighted_distance(distance: float, convention: Convention) -> float:
    """Return `distance` multiplied by the required gain of `convention`."""
    is_fitted_lasso = convention.has_fitted_factor and convention.causes == ("l1",)
    if is_fitted_lasso and convention.has_round_l1():
        # With one term, some l2 fits as well as any l1 does. A round l1 breaks the tie.
        base_gain = BASE_GAIN / 2
    elif convention.causes in CONFUSABLE_CAUSES:
        base_gain = CONFUSABLE_GAIN
    else:
        base_gain = BASE_GAIN

    complexity_gain = math.pow(ADDITIONAL_CAUSE_GAIN, len(convention.causes) - 1)
    if convention.has_fitted_factor:
        complexity_gain *= FITTED_FACTOR_GAIN
    required_gain = base_gain * complexity_gain
    return max(distance, NEGLIGIBLE_DISTANCE) * required_gain


def _get_max_distance(convention: Convention) -> float:
    """Return the distance from θ at and beyond which `convention` is not reported."""
    theta = convention.theta
    # Of K > 2 blocks of coefficients, only K − 1 are identifiable.
    free_blocks = theta[1:] if len(theta) > 1 else theta
    nonzero_count = sum(len(block) - block.count(0) for block in free_blocks)
    degrees_of_freedom = nonzero_count - 1
    if degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM:
        return MAX_DISTANCE
    if convention.has_fitted_factor:
        return EXACT_MATCH_DISTANCE if degrees_of_freedom > 0 else 0.0
    if "standardised-columns" in convention.causes:
        # So few coefficients can match their columns' scales by chance, as a probit model's may.
        return LIBRARY_TOLERANCE_DISTANCE
    return MAX_DISTANCE


def _refit_convention(convention: Convention) -> Refit | None:
    """Minimize the objective of `convention`, starting from θ. Return None if that fails."""
    optima = []
    distances = []
    try:
        for objective, theta in convention.build_subproblems():
            outcome = minimize_objective(objective, theta)
            if not isinstance(outcome, Optimum):
                return None
            optima.append(outcome)
            distances.append(_compute_score_distance(objective.compute_scores(theta), outcome.z))
    except PurelrError:
        return None
    return Refit(convention, optima, max(distances))


def _compute_score_distance(z: Scores, other_z: Scores) -> float:
    """Return the root mean square of `z` − `other_z`, in the class where it is largest."""
    if len(z) > 1:
        z = center_across_classes(z)
        other_z = center_across_classes(other_z)
    row_count = len(z[0])
    return max(map(math.dist, z, other_z)) / math.sqrt(row_count)


# Early stopping


def _is_early_stop(refit: Refit) -> bool:
    """Return whether a solver that converges to the optima of `refit` could have stopped at θ."""
    subproblems = refit.convention.build_subproblems()
    return all(
        _meets_stopping_rule(objective, theta, optimum)
        for (objective, theta), optimum in zip(subproblems, refit.optima)
    )


def _meets_stopping_rule(objective: Objective, theta: Theta, optimum: Optimum) -> bool:
    """Return whether `theta` meets a library's stopping rule, and does not look edited."""
    z = objective.compute_scores(theta)
    distance = _compute_score_distance(z, optimum.z)
    if distance <= LIBRARY_TOLERANCE_DISTANCE / 10:
        return True

    # Without an L1 penalty, an exact 0 means that the term was not in the model.
    omits_term = not objective.l1 and any(
        actual == 0 and optimal != 0 for actual, optimal in zip(theta[-1], optimum.theta[-1])
    )
    if omits_term or _looks_edited(theta, optimum.theta):
        return False
    max_gradient = max(map(abs, _flatten_blocks(objective.gradient(theta, z))))
    return distance <= LIBRARY_TOLERANCE_DISTANCE or max_gradient <= LIBRARY_GRADIENT_TOLERANCE


def _looks_edited(theta: Theta, optimal_theta: Theta) -> bool:
    """Return whether `theta` matches at least half of the nonzero values of `optimal_theta`."""
    is_exact = [
        abs(actual / optimal - 1) < EXACT_RELATIVE_ERROR
        for actual, optimal in zip(_flatten_blocks(theta), _flatten_blocks(optimal_theta))
        if optimal != 0
    ]
    return len(is_exact) > 0 and 2 * sum(is_exact) >= len(is_exact)


# Rounding


def _is_rounded_optimum(
    theta: Theta, optimal_theta: Theta, rounding_units: list[list[float]]
) -> bool:
    """Return whether `theta` is within one unit of `optimal_theta`, for any `rounding_units`."""
    parameterizations = [optimal_theta]
    if len(optimal_theta) > 1:
        # Libraries center the coefficients of K classes, or set those of the first class to 0.
        relative_to_first = [list(map(sub, block, optimal_theta[0])) for block in optimal_theta]
        parameterizations = [center_across_classes(optimal_theta), relative_to_first]
    for expected_theta in parameterizations:
        errors = list(map(sub, _flatten_blocks(theta), _flatten_blocks(expected_theta)))
        for units in rounding_units:
            if all(abs(error) <= unit for error, unit in zip(errors, units)):
                return True
    return False


def _infer_rounding_units(values: list[float]) -> Iterator[list[float]]:
    """Yield the unit in the last place of each of `values`, for each format that they fit.

    The formats are LOW_PRECISION_FORMATS, a fixed number of significant digits, and a fixed number
    of decimal places.
    """
    decimals = [Decimal(repr(value)) for value in values]
    digit_counts = list(map(_count_significant_digits, decimals))
    max_digit_count = max(digit_counts)
    if max_digit_count < 2:
        return  # Values such as 0, 1 and 0.5 are placeholders, not rounded estimates.

    for significand_bits, smallest_value in LOW_PRECISION_FORMATS:
        ulp_ratio = 2.0 ** (FLOAT64_SIGNIFICAND_BITS - significand_bits)
        units = [max(math.ulp(value) * ulp_ratio, smallest_value) for value in values]
        if all(map(_is_printed_multiple, values, units, digit_counts)):
            yield units

    if max_digit_count <= MAX_ROUNDED_DIGITS:
        # `adjusted` returns the exponent of the leading digit.
        yield [
            10.0 ** (decimal.adjusted() + 1 - max_digit_count) if decimal else 0.0
            for decimal in decimals
        ]
        decimal_places = max(
            digit_count - 1 - decimal.adjusted()
            for decimal, digit_count in zip(decimals, digit_counts)
            if decimal
        )
        yield [10.0**-decimal_places] * len(values)


def _count_significant_digits(value: Decimal) -> int:
    """Return the number of digits in `value` without its trailing zeros, and at least 1."""
    digits = "".join(map(str, value.as_tuple().digits))
    return max(len(digits.rstrip("0")), 1)


def _is_printed_multiple(value: float, unit: float, digit_count: int) -> bool:
    """Return whether `value` is a multiple of `unit`, printed to `digit_count` digits.

    A low-precision float is printed either in full or with just enough digits to identify it.
    """
    nearest_multiple = value - math.remainder(value, unit)
    return float(f"{nearest_multiple:.{digit_count}g}") == value


def _flatten_blocks(theta: Theta) -> list[float]:
    """Return the coefficients of all the blocks of `theta` in one list."""
    return list(chain.from_iterable(theta))
