"""Builds the certificate that `purelr.proof` checks, and returns the checker's verdict.

A certificate document has two parts. The problem (rows, penalties and coefficients) is copied
directly from the input. The *witness*, under the key "certificate", comes from the solver: a
high-precision optimum with a lower bound on the curvature, a separating direction, or a null
vector. The checker does not trust the witness, so a solver bug cannot cause a wrong verdict.
docs/reference/certificate.md specifies the keys.
"""

from __future__ import annotations

import math
import sys
from array import array
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal, DecimalException, getcontext, localcontext
from functools import cached_property
from typing import Any

from purelr import proof
from purelr.errors import NotConverged
from purelr.linalg.columns import SparseColumn, get_row_indices, get_stored_values
from purelr.solver import (
    Collinearity,
    IterativeRefiner,
    Objective,
    Optimum,
    Separation,
    find_collinearity,
    minimize_objective,
)
from purelr.utils.class_shape import get_scored_classes
from purelr.vectors import Vector
from purelr.verification.library_conventions import has_safe_magnitude

# The decimal precision of the first attempt. A typical proof loses 12 digits to the rounding
# allowance, and about 12 to the curvature bound.
INITIAL_DIGITS = 40
# Each attempt has twice the digits and twice the Newton steps of the previous one.
MAX_ATTEMPTS = 6
# Refinement stops once the error bound is at most DISTANCE_TOLERANCE * (1 + distance).
DISTANCE_TOLERANCE = Decimal("1e-12")
# After this many attempts, a proved verdict is accepted whatever its error bound.
MAX_ATTEMPTS_FOR_PRECISION = 3
# A coefficient that a Newton step shrinks by this factor was only rounding error.
NOISE_SHRINKAGE = Decimal("1e-6")
# From this many rows, a pass of the checker takes a noticeable time. The solver's optimum is then
# tried before any refinement by such passes, and any verdict that it proves is accepted.
MIN_UNREFINED_ROWS = 2000
# The precision of that attempt. The checker's slack is then 1e-19, below the float precision, and
# more digits would slow its exp.
UNREFINED_DIGITS = 31
# If an L2 penalty is too small to prove the solver's optimum, the attempt adds the digits that
# floats lack, and this many as a margin,
MARGIN_DIGITS = 3
MAX_SMALL_PENALTY_DIGITS = 55  # up to this precision, which fills three words of a Decimal.


class Proof:
    """A verdict that the checker has proved, with its evidence.

    Attributes
    ----------
    document : proof.Certificate
        The certificate document, with the verdict's claim under the key "claim".
    verdict : proof.Verdict
        The result of checking `document`.
    outcome : Optimum, Separation, Collinearity or None
        The solver's result. None if all rows have the same class, so that it was not run.
    exact_theta : list of list of Decimal
        The optimum in high precision. Empty if there is no unique optimum.
    """

    def __init__(
        self,
        document: proof.Certificate,
        verdict: proof.Verdict,
        outcome: Optimum | Separation | Collinearity | None,
        exact_theta: list[list[Decimal]],
    ) -> None:
        self.document: proof.Certificate = {"claim": verdict.claim, **document}
        self.verdict = verdict
        self.outcome = outcome
        self.exact_theta = exact_theta

    @property
    def theta(self) -> list[list[float]] | None:
        """The optimum rounded to floats, or None if there is no unique optimum."""
        if not self.exact_theta:
            return None
        return [list(map(float, block)) for block in self.exact_theta]

    def compute_distance(self, theta: Sequence[Vector]) -> float:
        """Return the distance of `theta` from the optimum. See docs/reference/verify.md."""
        with localcontext(proof.make_context(INITIAL_DIGITS)):
            point, rows, optimal_scores = self._scored_optimum
            coefficients = point.problem.parse_theta(theta)
            scores = (proof.compute_scores(row, coefficients) for row in rows)
            score_part = max(map(proof.compute_score_distance, scores, optimal_scores))
            return float(proof.compute_distance(point, coefficients, score_part))

    @cached_property
    def _scored_optimum(self) -> tuple[proof.Point, list[proof.Row], proof.Matrix]:
        """The optimum, the rows, and each row's scores at the optimum."""
        problem = proof.Problem(self.document)
        point = proof.Point(problem, problem.parse_theta(self.exact_theta))
        rows = list(problem.iterate_rows())
        return point, rows, [proof.compute_scores(row, point.theta) for row in rows]


class _DenseRows(Sequence[Sequence[float]]):
    """A copy of `columns`, indexed by row. It needs a quarter of the memory of lists of floats."""

    def __init__(self, columns: Sequence[Sequence[float]]) -> None:
        self._row_count = len(columns[0])
        self._values = array("d")  # in column-major order
        for column in columns:
            self._values.extend(array("d", column))

    def __len__(self) -> int:
        return self._row_count

    def __getitem__(self, row_index: Any) -> Any:
        if not 0 <= row_index < self._row_count:
            raise IndexError(row_index)
        return self._values[row_index :: self._row_count].tolist()


def prove_verdict(
    objective: Objective,
    l2: float = 0.0,
    l1: float = 0.0,
    standardize: bool = False,
    theta: Sequence[Vector] | None = None,
    tolerance: float = 1e-6,
    penalty_scales: list[float] | None = None,
) -> Proof:
    """Prove whether `theta` is within `tolerance` of the optimum, or that there is no optimum.

    `objective` is unpenalized: `l2` and `l1` define the penalty, on terms that are scaled by
    `standardize` or by `penalty_scales`. `theta` defaults to all zeros. Raises NotConverged if the
    checker accepts no witness.
    """
    term_count = len(objective.columns)
    if term_count == 0:  # There is no coefficient to penalize.
        l2 = 0.0
        l1 = 0.0
    if not theta:
        theta = [[0.0] * (term_count + 1) for _ in get_scored_classes(objective.class_count)]
    document: proof.Certificate = {
        "tolerance": tolerance,
        "coefficients": theta,
        "l2": l2,
        "l1": l1,
        "standardize": standardize,
        "penalty_scales": penalty_scales,
        **_serialize_rows(objective),
    }

    scales = penalty_scales or objective.compute_penalty_scales(standardize)
    penalized = objective.apply_scaled_penalties(l2, l1, scales)
    outcome = _run_solver(penalized, theta)
    document["certificate"] = _build_initial_witness(outcome)
    # A lasso with tied terms is collinear, and still has an optimum to certify.
    optimum = outcome.optimum if isinstance(outcome, Collinearity) else outcome
    try:
        if not isinstance(optimum, Optimum):
            return Proof(document, proof.check_certificate(document), outcome, exact_theta=[])
        proved = _WitnessSearch(document, penalized, optimum).find_proof()
        return proved if outcome is optimum else Proof(proved.document, proved.verdict, outcome, [])
    except proof.ProofError as error:
        raise NotConverged(f"no verdict could be proved: {error}.") from None
    except DecimalException:
        raise NotConverged("no verdict could be proved: the optimum was not reached.") from None


def _serialize_rows(objective: Objective) -> proof.Certificate:
    """Return the data of `objective`, copied so that the solver cannot modify it.

    If the columns are sparse, each row has only its stored values, and "row_terms" has their term
    indices, counted from 1.
    """
    columns = objective.columns
    rows: Any
    row_terms: list[list[int]] | None = None
    if columns and not any(isinstance(column, SparseColumn) for column in columns):
        rows = _DenseRows(list(map(get_stored_values, columns)))
    else:
        rows = [[] for _ in objective.y]
        row_terms = [[] for _ in objective.y]
        for term_index, column in enumerate(columns, start=1):
            for row_index, value in zip(get_row_indices(column), get_stored_values(column)):
                rows[row_index].append(value)
                row_terms[row_index].append(term_index)
    return {
        "classes": max(objective.class_count, 2),
        "terms": len(columns),
        "intercept": objective.has_intercept,
        "y": list(objective.y),
        "weights": None if objective.weights is None else list(objective.weights),
        "offsets": None if objective.offsets is None else list(objective.offsets),
        "rows": rows,
        "row_terms": row_terms,
    }


def _run_solver(
    objective: Objective, theta: Sequence[Vector]
) -> Optimum | Separation | Collinearity | None:
    """Return the solver's outcome for `objective`, or None if all rows have the same class.

    `theta` is the model that is being verified.
    """
    if len(set(objective.y)) <= 1:
        return None
    outcome = _solve_from(objective, theta) or minimize_objective(objective)
    if isinstance(outcome, Collinearity) and outcome.optimum:
        vertex = _find_lasso_vertex(objective, outcome.optimum.theta[0])
        outcome = minimize_objective(objective, [vertex])
    return outcome


def _solve_from(objective: Objective, theta: Sequence[Vector]) -> Optimum | None:
    """Return the optimum of a large `objective` by a warm start at `theta`, if that succeeds."""
    if len(objective.y) < MIN_UNREFINED_ROWS or not has_safe_magnitude(theta):
        return None
    z = objective.compute_scores(theta)
    cost_at_zero = math.log(objective.class_count)
    if not (has_safe_magnitude(z) and objective.cost(theta, z) < cost_at_zero):
        return None
    with suppress(NotConverged):
        outcome = minimize_objective(objective, theta)
        if isinstance(outcome, Optimum):
            return outcome
    return None


def _find_lasso_vertex(objective: Objective, theta: Vector) -> Vector:
    """Return a lasso optimum whose nonzero terms are linearly independent, as the checker needs.

    `theta` is any optimum. Each iteration moves it along a null vector of its nonzero terms, which
    changes no score, until the first coefficient reaches 0.
    """
    while True:
        active_terms = [j for j, coefficient in enumerate(theta[1:]) if coefficient]
        if not active_terms:
            return theta
        collinearity = find_collinearity(objective.select_terms(active_terms))
        if not collinearity:
            return theta

        theta_indices = [0, *(j + 1 for j in active_terms)]  # Index 0 is the intercept.
        direction = dict(zip(theta_indices, collinearity.null_vector))
        _, leaving_index = min(
            (abs(theta[j] / component), j)
            for j, component in direction.items()
            if j != 0 and component != 0
        )
        step_size = theta[leaving_index] / direction[leaving_index]
        stepped = [value - step_size * direction.get(j, 0.0) for j, value in enumerate(theta)]
        stepped[leaving_index] = 0.0
        theta = stepped


def _build_initial_witness(outcome: Optimum | Separation | Collinearity | None) -> proof.Witness:
    """Return the part of the witness that the solver's `outcome` gives without refinement."""
    witness: proof.Witness = {"digits": INITIAL_DIGITS}
    if isinstance(outcome, Separation):
        witness["direction"] = [
            [str(Decimal(component)) for component in block] for block in outcome.direction
        ]
    if isinstance(outcome, Collinearity):
        witness["relation"] = outcome.null_vector
    return witness


class _WitnessSearch:
    """Searches for a witness for `document` that the checker accepts.

    `optimum` is the solver's optimum of the penalized `objective`. A θ here has a block for every
    class, as in the checker, whereas a certificate's has one for each score.
    """

    def __init__(self, document: proof.Certificate, objective: Objective, optimum: Optimum) -> None:
        self._document = document
        self._objective = objective
        self._optimum = optimum
        free_terms = list(range(len(objective.columns)))
        if objective.l1:
            free_terms = [j for j in free_terms if optimum.theta[0][j + 1]]
        self._refiner = IterativeRefiner(objective, optimum, free_terms)

    def find_proof(self) -> Proof:
        """Return a proof, or raise the checker's last ProofError."""
        with localcontext(proof.make_context(2 * INITIAL_DIGITS)):
            theta = self._refiner.compute_initial_theta()
        if len(self._objective.y) >= MIN_UNREFINED_ROWS:
            with suppress(proof.ProofError, ArithmeticError):
                return self._prove_in_fewest_passes(theta)
        return self._refine_until_proved(theta)

    def _estimate_missing_digits(self) -> float:
        """Return how many digits the optimum in floats lacks to be provable, or 0 if none."""
        objective = self._objective
        # Under L2, the error bound is about the float precision times the checker's Σ xⱼ²/l2ⱼ.
        error_estimate = 0.0
        for column, l2 in zip(objective.columns, objective.l2 or ()):
            max_value = max(map(abs, get_stored_values(column)), default=0.0)
            error_estimate += sys.float_info.epsilon * max_value * max_value / l2
        return math.log10(max(1.0, error_estimate / self._document["tolerance"]))

    def _prove_in_fewest_passes(self, theta: proof.Matrix) -> Proof:
        """Return a proof near the solver's `theta`, in one pass over the rows, or else two."""
        missing_digits = self._estimate_missing_digits()
        needs_refinement = missing_digits > 0
        digits = UNREFINED_DIGITS
        if needs_refinement:
            required_digits = UNREFINED_DIGITS + missing_digits + MARGIN_DIGITS
            digits = math.ceil(min(required_digits, MAX_SMALL_PENALTY_DIGITS))
        with localcontext(proof.make_context(digits)):
            theta = self._apply_float_step(theta)
            if needs_refinement:
                theta = self._refiner.apply_newton_step(theta, self._compute_gradient(theta))
            document, verdict = self._check_witness(theta, is_retry=False)
            if verdict.gradient is not None:
                # The checker's gradient gives the reported optimum its last digits at little cost.
                refined_theta = self._refiner.apply_newton_step(theta, verdict.gradient)
                theta = list(map(_remove_rounding_noise, theta, refined_theta))
        return Proof(document, verdict, self._optimum, self._select_scored_blocks(theta))

    def _apply_float_step(self, theta: proof.Matrix) -> proof.Matrix:
        """Return `theta` after a Newton step with a gradient in floats, which is cheap.

        The rows' rounding errors mostly cancel, so the result has more digits than a float holds.
        """
        float_theta = [list(map(float, block)) for block in self._select_scored_blocks(theta)]
        z = self._objective.compute_scores(float_theta)
        gradient_blocks = self._objective.gradient(float_theta, z)
        gradient = {
            k: list(map(Decimal, block))
            for k, block in zip(get_scored_classes(len(theta)), gradient_blocks)
        }
        rounded_theta = [[Decimal(float(value)) for value in block] for block in theta]
        return self._refiner.apply_newton_step(rounded_theta, gradient)

    def _refine_until_proved(self, theta: proof.Matrix) -> Proof:
        """Return a proof. Each attempt refines `theta` by Newton steps in higher precision."""
        accepted = None
        last_error = proof.ProofError()
        for attempt in range(MAX_ATTEMPTS):
            is_retry = attempt > 0
            with localcontext(proof.make_context(INITIAL_DIGITS * 2**attempt)):
                previous_theta = theta
                for _ in range(2**attempt):
                    theta = self._refiner.apply_newton_step(theta, self._compute_gradient(theta))
                witness_theta = theta
                if not is_retry:
                    witness_theta = list(map(_remove_rounding_noise, previous_theta, theta))
                try:
                    document, verdict = self._check_witness(witness_theta, is_retry)
                    exact_theta = self._select_scored_blocks(witness_theta)
                    accepted = Proof(document, verdict, self._optimum, exact_theta)
                except proof.ProofError as error:
                    last_error = error
            if accepted is not None:
                is_last_attempt = attempt + 1 >= MAX_ATTEMPTS_FOR_PRECISION
                if is_last_attempt or _is_distance_precise(accepted.verdict):
                    return accepted
        raise last_error

    def _compute_gradient(self, theta: proof.Matrix) -> dict[int, proof.Vector]:
        """Return the checker's gradient at `theta`, in the current decimal context."""
        point = proof.Point(proof.Problem(self._document), theta)
        # The gradient depends on neither the curvature bounds nor the model's coefficients.
        bounds = [proof.ONE for _ in theta[0]]
        coefficients = [[proof.ZERO] * len(block) for block in theta]
        return proof.summarize_rows(point, bounds, coefficients).gradient

    def _check_witness(
        self, theta: proof.Matrix, is_retry: bool
    ) -> tuple[proof.Certificate, proof.Verdict]:
        """Return the document with a witness at `theta`, in the current precision, and its verdict.

        `is_retry` is as for `_propose_curvature_bound`.
        """
        witness = self._document["certificate"].copy()
        witness["digits"] = getcontext().prec
        witness["theta"] = [list(map(str, block)) for block in self._select_scored_blocks(theta)]
        if not self._objective.l2:  # With an L2 penalty, the checker derives the bound itself.
            row_indices, curvature_bound = _propose_curvature_bound(
                self._refiner,
                self._objective,
                self._optimum,
                is_retry=is_retry,
                claims_tie="relation" in witness,
            )
            witness["rows"] = row_indices
            witness["floor"] = list(map(str, curvature_bound))
        document: proof.Certificate = {**self._document, "certificate": witness}
        return document, proof.check_certificate(document)

    def _select_scored_blocks(self, theta: proof.Matrix) -> proof.Matrix:
        """Return the blocks of `theta` that a certificate has."""
        return [theta[k] for k in get_scored_classes(len(theta))]


def _is_distance_precise(verdict: proof.Verdict) -> bool:
    """Return whether the error bound of `verdict` is within DISTANCE_TOLERANCE."""
    error_bound = verdict.error or 0
    distance = verdict.distance or 0
    return error_bound <= DISTANCE_TOLERANCE * (1 + distance)


def _propose_curvature_bound(
    refiner: IterativeRefiner,
    objective: Objective,
    optimum: Optimum,
    *,
    is_retry: bool,
    claims_tie: bool,
) -> tuple[list[int], list[Decimal]]:
    """Return row indices, and a diagonal lower bound on the Hessian of those rows.

    The first attempt uses a subset of the rows, and a retry (`is_retry`) uses all. `claims_tie` is
    true if the witness has a null vector, to show that the lasso has several optima.
    """
    if claims_tie or not is_retry or not objective.l1:
        return refiner.propose_curvature_bound(use_all_rows=is_retry)
    # A zero coefficient whose partial derivative is exactly ±l1 cannot be proved to stay at 0, so
    # a retry treats every such term as free.
    try:
        tied_refiner = IterativeRefiner(objective, optimum, optimum.find_equicorrelation_terms())
        return tied_refiner.propose_curvature_bound(use_all_rows=True)
    except NotConverged:  # The Hessian of those terms is singular.
        raise proof.ProofError("terms that tie under the L1 penalty are collinear") from None


def _remove_rounding_noise(before: list[Decimal], after: list[Decimal]) -> list[Decimal]:
    """Return `after`, with 0 for each coefficient that is negligible compared with `before`.

    Such a coefficient is probably exactly 0, by a symmetry of the data. The checker tests that.
    """
    return [
        new if old and abs(new) > NOISE_SHRINKAGE * abs(old) else Decimal(0)
        for old, new in zip(before, after)
    ]
