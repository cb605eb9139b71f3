"""Diagnoses why another program's probabilities differ from a model's.

`find_causes` tests three hypotheses, in this order:

1. The classes are in a different order.
2. The rows are in a different order.
3. A few terms have different coefficients. The differences in z are regressed on the terms that
   `stepwise_regression.py` selects.

A cause is reported only if the model, with that change, reproduces the other program's z and
probabilities in every row. Probabilities have the shape of z: one column for each score.
"""

from __future__ import annotations

import heapq
import math
from array import array
from collections.abc import Sequence
from itertools import chain
from operator import mul
from typing import NamedTuple

from purelr import solver
from purelr.comparison.stepwise_regression import (
    Contrast,
    fit_least_squares,
    normalize_vector,
    select_terms,
)
from purelr.errors import format_name_list, quote_value
from purelr.linalg.columns import (
    Column,
    SparseColumn,
    get_row_indices,
    get_stored_values,
    take_rows,
    to_dense,
)
from purelr.model import prediction
from purelr.model.fitted_model import FittedModel
from purelr.preprocessing.dataset import Dataset
from purelr.vectors import Vector, dot

# If more terms differ, the other program has a different model, not a bug to diagnose.
MAX_REPORTED_TERMS = 5
# n terms can fit any n rows, so the regression needs this many more distinct rows than terms.
MIN_DEGREES_OF_FREEDOM = 5
# The regression uses this many rows with the largest differences, and as many evenly spaced rows.
SAMPLE_ROW_COUNT = 1000
# A cause may leave at most this fraction of the largest difference unexplained.
MAX_UNEXPLAINED_FRACTION = 0.1
# The same limit for a row permutation. It is stricter, as many bugs barely change sorted values.
MAX_UNEXPLAINED_SORTED_FRACTION = 1e-3

# The steps to which programs round probabilities: 1 to 5 decimal places, and 8-bit integers.
ROUNDING_STEPS = (0.1, 0.01, 1 / 255, 1 / 256, 1e-3, 1e-4, 1e-5)
# Smaller probabilities have more decimal places if a fixed number of significant digits is printed.
MIN_PROBABILITY_FOR_ROUNDING = 0.1
# The error in a probability from computing z in single precision.
FLOAT32_NOISE = 1e-6
# A bound on the error from double precision, or from printing nine digits.
FLOAT64_NOISE = 1e-9

INTERCEPT_SUBJECT = "The intercept"


class Diagnosis(NamedTuple):
    """The result of `find_causes`. Both lists are empty if no cause was identified."""

    terms: list[str]  # the names of the terms that account for the differences
    causes: list[str]  # one sentence for each cause


class ProbabilityMatcher(NamedTuple):
    """Tests whether the probabilities of a hypothesis reproduce the `actual` ones."""

    actual: list[list[float]]
    rounding_step: float  # the step to which `actual` was rounded
    tolerance: float
    max_error: float  # an upper limit on `rounding_step` and `tolerance` combined

    def matches_columns(self, predicted: Sequence[Vector]) -> bool:
        """Return whether every column of `predicted` matches that of `actual`."""
        return all(map(self.matches_column, predicted, self.actual))

    def matches_column(self, predicted: Vector, actual: Vector) -> bool:
        """Return whether `predicted` matches `actual` in every row."""
        return all(map(self._is_close, predicted, actual))

    def _is_close(self, predicted: float, actual: float) -> bool:
        """Return whether `predicted` and `actual` agree, as probabilities and as log-odds.

        Near 0 and 1, a tolerance on probabilities alone would accept any z. At z = 0 it allows an
        error of 4·tolerance in z, so the error allowed elsewhere is about 4·tolerance·(1 + |z|).
        """
        derivative = max(predicted * (1 - predicted), math.ulp(0))  # dp/dz, whose log is about −|z|
        allowed_error = self.tolerance * min(1, 4 * derivative * (1 - math.log(derivative)))
        return abs(predicted - actual) <= min(self.rounding_step + allowed_error, self.max_error)


class _CandidateTerm(NamedTuple):
    """A summand of z that the other program may compute incorrectly."""

    name: str  # as in `Diagnosis.terms`
    subject: str  # the name as the subject of a sentence
    column: Column  # its values in all the scored rows
    coefficients: Vector  # the model's, one for each score


def compute_probability_columns(z: list[list[float]]) -> list[list[float]]:
    """Return the probabilities for `z`, with one column for each score."""
    rows = prediction.compute_probabilities(z)
    if len(z) == 1:
        return [rows]
    return list(map(list, zip(*rows)))


def find_causes(
    model: FittedModel,
    datasets: Sequence[Dataset],
    z: list[list[float]],
    actual: list[list[float]],
    differences: Vector,
    tolerance: float,
) -> Diagnosis:
    """Return why the other program's probabilities, `actual`, differ from those of `model`.

    `datasets` holds the scored rows in batches, and `z` has the model's scores for them.
    `differences` has each row's largest absolute difference, of which some exceed `tolerance`.
    """
    max_difference = max(differences)
    rounding_step = _infer_rounding_step(actual)
    if max_difference <= max(rounding_step, FLOAT32_NOISE):
        return Diagnosis(terms=[], causes=[])

    expected = compute_probability_columns(z)
    matcher = ProbabilityMatcher(
        actual,
        rounding_step,
        tolerance=max(tolerance, FLOAT32_NOISE),
        max_error=MAX_UNEXPLAINED_FRACTION * max_difference,
    )
    cause = _diagnose_class_order(model, expected, matcher)
    if cause is None:
        cause = _diagnose_row_order(expected, matcher, max_difference)
    if cause is not None:
        return Diagnosis(terms=[], causes=[cause])

    return _diagnose_terms(
        _list_candidate_terms(model, datasets),
        z,
        expected,
        differences,
        matcher,
        noise=max(rounding_step, min(tolerance, matcher.max_error), FLOAT32_NOISE),
    )


def _infer_rounding_step(actual: list[list[float]]) -> float:
    """Return the step to which the probabilities `actual` were rounded, or their noise level."""
    all_values = set(chain.from_iterable(actual))
    large_values = {value for value in all_values if value >= MIN_PROBABILITY_FOR_ROUNDING}
    values = large_values or all_values
    for step in ROUNDING_STEPS:
        if all(abs(math.remainder(value, step)) < FLOAT32_NOISE / 10 for value in values):
            return step
    return FLOAT32_NOISE if all(map(_has_low_precision, values)) else FLOAT64_NOISE


def _has_low_precision(value: float) -> bool:
    """Return whether `value` is a float32, or has at most 8 decimal places."""
    float32_error = abs(value - array("f", [value])[0])
    decimal_error = abs(value - round(value, 8))
    return min(float32_error, decimal_error) <= FLOAT64_NOISE


# Permuted classes and rows


def _diagnose_class_order(
    model: FittedModel, expected: list[list[float]], matcher: ProbabilityMatcher
) -> str | None:
    """Return a cause if `matcher` accepts `expected` with its classes permuted, or else None."""
    if not model.is_multiclass:
        complements = [1 - probability for probability in expected[0]]
        if not matcher.matches_columns([complements]):
            return None
        negative, positive = map(quote_value, model.classes)
        return f"The classes are swapped: these are probabilities of {negative}, not {positive}."

    unmatched_classes = list(range(len(expected)))
    actual_order = []
    for actual_column in matcher.actual:
        for k in unmatched_classes:
            if matcher.matches_column(expected[k], actual_column):
                break
        else:
            return None
        unmatched_classes.remove(k)
        actual_order.append(model.classes[k])
    return f"The classes are in a different order: {format_name_list(actual_order)}."


def _diagnose_row_order(
    expected: list[list[float]], matcher: ProbabilityMatcher, max_difference: float
) -> str | None:
    """Return a cause if `matcher` accepts `expected` with its rows permuted, or else None."""
    sorted_matcher = matcher._replace(
        actual=[sorted(column) for column in matcher.actual],
        max_error=MAX_UNEXPLAINED_SORTED_FRACTION * max_difference,
    )
    if sorted_matcher.matches_columns([sorted(column) for column in expected]):
        return "These are the model's probabilities, but the rows are in a different order."
    return None


# Incorrect terms


def _list_candidate_terms(model: FittedModel, datasets: Sequence[Dataset]) -> list[_CandidateTerm]:
    """Return the intercept, the terms and any offset of `model`, with the values in `datasets`."""
    batch_sizes = [len(data.line_numbers) for data in datasets]
    intercepts, *term_coefficients = zip(*model.theta)

    ones = _concatenate_columns([[1.0] * size for size in batch_sizes], batch_sizes)
    candidates = [_CandidateTerm("intercept", INTERCEPT_SUBJECT, ones, intercepts)]
    for j, (name, coefficients) in enumerate(zip(model.names, term_coefficients)):
        column = _concatenate_columns([data.columns[j] for data in datasets], batch_sizes)
        candidates.append(_CandidateTerm(name, f"`{name}`", column, coefficients))
    if model.encoder.has_offset:
        offsets = _concatenate_columns([data.offsets or () for data in datasets], batch_sizes)
        candidates.append(_CandidateTerm("offset", "The offset", offsets, coefficients=[1.0]))
    return candidates


def _concatenate_columns(columns: Sequence[Column], row_counts: Sequence[int]) -> Column:
    """Return `columns`, whose lengths are `row_counts`, joined end to end."""
    if len(columns) == 1:
        return columns[0]
    values = array("d", chain.from_iterable(map(get_stored_values, columns)))
    if len(values) == sum(row_counts):
        return values
    row_indices: list[int] = []
    start = 0
    for column, row_count in zip(columns, row_counts):
        row_indices += (start + i for i in get_row_indices(column))
        start += row_count
    return SparseColumn(row_indices, values)


def _diagnose_terms(
    candidates: list[_CandidateTerm],
    z: list[list[float]],
    expected: list[list[float]],
    differences: Vector,
    matcher: ProbabilityMatcher,
    noise: float,
) -> Diagnosis:
    """Return the few `candidates` whose coefficients, if changed, satisfy `matcher`.

    `noise` is the error in a probability that needs no explanation.
    """
    no_diagnosis = Diagnosis(terms=[], causes=[])

    # Step 1: select terms by regression on a sample of the rows.
    contrasts, sample_rows = _build_contrasts(z, matcher.actual, differences, noise)
    sample_columns = take_rows([term.column for term in candidates], sample_rows)
    selected, max_residual = select_terms(sample_columns, contrasts, noise)
    if not 0 < len(selected) <= MAX_REPORTED_TERMS:
        return no_diagnosis

    # Step 2: reject a selection that could fit by chance. Duplicate rows add no evidence.
    distinct_row_count = len({tuple(scores[i] for scores in z) for i in sample_rows})
    required_row_count = min(len(selected) + MIN_DEGREES_OF_FREEDOM, len(candidates))
    if distinct_row_count <= len(selected) or distinct_row_count < required_row_count:
        return no_diagnosis
    if len(selected) > 1:
        # A bug that saturates most probabilities hides the z of those rows, and a combination of
        # correct terms can imitate it in the remaining rows.
        actual_unsaturated = _find_unsaturated_rows(matcher.actual[0], noise)
        expected_unsaturated = _find_unsaturated_rows(expected[0], noise)
        if len(actual_unsaturated) < len(expected_unsaturated) / 2:
            return no_diagnosis

    # Step 3: change the selected coefficients, and check the result in every row.
    changes_per_contrast = []
    adjusted_z = list(z)
    for contrast in contrasts:
        changes, _ = fit_least_squares([sample_columns[j] for j in selected], contrast)
        changes_per_contrast.append(changes)
        adjusted_z[contrast.class_index] = solver.compute_linear_predictor(
            intercept=0.0,
            terms=zip(changes, [candidates[j].column for j in selected]),
            row_count=len(differences),
            offsets=z[contrast.class_index],
        )
    if not matcher.matches_columns(compute_probability_columns(adjusted_z)):
        return no_diagnosis

    # Step 4: describe each change.
    description_noise = max(noise, max_residual)
    causes = [
        _describe_term_change(
            candidates[j], sample_columns[j], contrasts, term_changes, description_noise
        )
        for j, term_changes in zip(selected, zip(*changes_per_contrast))
    ]
    return Diagnosis(terms=[candidates[j].name for j in selected], causes=causes)


def _build_contrasts(
    z: list[list[float]], actual: list[list[float]], differences: Vector, noise: float
) -> tuple[list[Contrast], list[int]]:
    """Return the log-odds errors of `actual` against `z`, and the indices of the sampled rows.

    The reference class is the negative one of two, and otherwise the most probable one overall.
    """
    if len(z) == 1:
        reference_index = None
        reference_probabilities = [1 - probability for probability in actual[0]]
    else:
        reference_index = max(range(len(z)), key=lambda k: sum(actual[k]))
        reference_probabilities = actual[reference_index]

    usable_rows = _find_unsaturated_rows(reference_probabilities, noise)
    worst_rows = heapq.nlargest(SAMPLE_ROW_COUNT, usable_rows, key=differences.__getitem__)
    stride = len(usable_rows) // SAMPLE_ROW_COUNT + 1
    sample_rows = sorted({*worst_rows, *usable_rows[::stride]})

    contrasts = []
    for k in range(len(z)):
        if k == reference_index:
            continue
        row_scales = []
        scaled_errors = []
        for i in sample_rows:
            p = actual[k][i]
            q = reference_probabilities[i]
            expected_log_odds = z[k][i]
            if reference_index is not None:
                expected_log_odds -= z[reference_index][i]
            scale = p * q / (p + q)  # the derivative of p with respect to log(p / q)
            row_scales.append(scale)
            scaled_errors.append(scale * (math.log(p / q) - expected_log_odds) if p else 0.0)
        contrasts.append(Contrast(k, reference_index, row_scales, scaled_errors))
    return contrasts, sample_rows


def _find_unsaturated_rows(probabilities: Vector, noise: float) -> list[int]:
    """Return the indices of `probabilities` over `noise` from 0 and 1, whose z is recoverable."""
    return [i for i, probability in enumerate(probabilities) if noise < probability < 1 - noise]


def _describe_term_change(
    term: _CandidateTerm,
    sample_column: Column,
    contrasts: list[Contrast],
    changes: Vector,
    noise: float,
) -> str:
    """Return a sentence on `term`, whose coefficient in each of `contrasts` differs by `changes`.

    A simple description is used if it is accurate to `noise` in the rows of `sample_column`.
    """
    expected = [contrast.subtract_reference(term.coefficients) for contrast in contrasts]
    actual = [coefficient + change for coefficient, change in zip(expected, changes)]
    # The largest change in a probability per unit of the coefficient, in each contrast.
    sensitivities = []
    for contrast in contrasts:
        values = to_dense(sample_column, len(contrast.row_scales))
        sensitivities.append(max(map(abs, map(mul, values, contrast.row_scales))))

    def is_scaled_by(factor: float) -> bool:
        return all(
            abs(actual_value - factor * expected_value) * sensitivity <= noise
            for actual_value, expected_value, sensitivity in zip(actual, expected, sensitivities)
        )

    if is_scaled_by(0):
        return f"{term.subject} is omitted."
    if is_scaled_by(-1):
        return f"{term.subject} has the wrong sign."

    is_intercept = term.subject == INTERCEPT_SUBJECT
    if len(contrasts) == 1 and (is_intercept or expected[0] == 0):
        digits = _count_distinguishing_digits(actual[0], expected[0])
        verb = "is" if is_intercept else "has the coefficient"
        return f"{term.subject} {verb} {actual[0]:.{digits}g} instead of {expected[0]:.{digits}g}."

    expected_direction, expected_norm = normalize_vector(expected)
    if expected_norm:
        factor = dot(actual, expected_direction) / expected_norm  # by least squares
        if is_scaled_by(factor):
            digits = _count_distinguishing_digits(factor, 1.0)
            return f"{term.subject} is scaled by a factor of {factor:.{digits}g}."
    return f"{term.subject} has different coefficients."


def _count_distinguishing_digits(first: float, second: float) -> int:
    """Return one more significant digit than `first` and `second` need to differ: 4 to 17."""
    for digits in range(3, 16):
        if f"{first:.{digits}g}" != f"{second:.{digits}g}":
            return digits + 1
    return 17
