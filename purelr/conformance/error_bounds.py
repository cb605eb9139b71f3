"""The expected reply to a request, and a bound on the rounding error of a correct port.

The bounds are a forward error analysis, which docs/theory/error-bounds.md derives. They are sums
of positive terms, so ordinary floating-point arithmetic computes them accurately enough.

    here            docs/theory/error-bounds.md   meaning
    u               u                the unit roundoff: the relative error of one rounding
    t               z, or tₖ         a class's log-odds against all the others, so that p = σ(t)
    delta           δ                the bound on the error of a port's t
    LIBM_ROUNDINGS  L                the roundings allowed for computing σ or the loss from t
    mean_roundings  M / u            the roundings allowed for a weighted mean over the rows
"""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cached_property, lru_cache
from itertools import chain
from operator import mul, sub, truediv
from typing import NamedTuple

from purelr.conformance.protocol import (
    PREDICTION_OPERATIONS,
    FrozenRows,
    Reply,
    Request,
    ToleranceProfile,
    split_into_rows,
)
from purelr.conformance.textbook import get_reply_factor
from purelr.core import log_sigmoid, sigmoid
from purelr.multiprecision.correct_rounding import ExactPoint
from purelr.solver import Objective
from purelr.verification.certificate import Proof, prove_verdict

# This allows for an exp and a log, each with an error of 4 ulps, and the arithmetic between them.
LIBM_ROUNDINGS = 32
MAX_EXPONENT = 750  # exp(−750) underflows to 0 in every precision.
# A lasso coefficient must be exactly 0 if its partial derivative at the optimum is at most this
# fraction of l1. Any closer to l1, and it could be non-zero in a fit that is within the tolerance.
MAX_INACTIVE_GRADIENT_FRACTION = 0.98
# An unambiguous label has a bound of almost 0, so a ratio above this is not worth reporting.
MAX_REPORTED_EXCESS = 1e15

ValuesAndBounds = tuple[list[float], list[float]]  # exact values, and an error bound for each


class Deviation(NamedTuple):
    """How far a reply is from the expected one."""

    excess: float  # the largest ratio of an error to its bound; infinite for a malformed reply
    problem: str  # a description, for use if the reply fails

    @property
    def is_within_bound(self) -> bool:
        return self.excess <= 1


class ExpectedReply:
    """The correct reply to `request`, and the errors that `profile` allows.

    Attributes
    ----------
    values : list of float or None
        The correct reply. It is None for a fit that has no unique optimum.
    bounds : list of float
        An error bound for each value. A fit has a single bound, on its distance from the optimum.
    zero_indices : list of int
        The indices at which the reply to a lasso must be exactly 0.
    """

    def __init__(self, request: Request, profile: ToleranceProfile) -> None:
        self.values: Reply = None
        self.bounds: list[float] = []
        self.zero_indices: list[int] = []
        self._block_size = len(request.theta[0])
        self._optimum_proof: Proof | None = None
        if request.base_operation == "fit":
            self._solve_fit(request, profile)
        else:
            self.values, self.bounds = _evaluate_request(request, profile)

    def _solve_fit(self, request: Request, profile: ToleranceProfile) -> None:
        """Set the attributes from the proved optimum of `request`."""
        merged = _merge_duplicate_rows(request)
        merged = merged.select_rows([i for i, weight in enumerate(merged.w) if weight])
        self.bounds = [profile.get_fit_tolerance(request.row_count)]
        if len(set(merged.y)) < merged.class_count:  # An absent class's intercept tends to −∞.
            return
        objective = Objective(list(zip(*merged.X)), merged.y, merged.class_count, merged.w)
        self._optimum_proof = prove_verdict(objective, merged.l2, merged.l1)
        theta = self._optimum_proof.theta
        if not theta:
            return

        self.values = list(chain.from_iterable(theta))
        if merged.l1:
            optimum = ExactPoint(list(zip(*merged.X)), merged.row_count, theta)
            gradient = optimum.gradient(merged.y, merged.w, merged.l2)
            # At the optimum, every non-zero coefficient has a partial derivative of ±l1.
            limit = MAX_INACTIVE_GRADIENT_FRACTION * merged.l1
            self.zero_indices = [j for j in range(1, self._block_size) if abs(gradient[j]) <= limit]

    def accepts_reply(self, reply: Reply) -> bool:
        """Return whether `reply` is within the bounds."""
        return self.compare_reply(reply).is_within_bound

    def compare_reply(self, reply: Reply) -> Deviation:
        """Return the deviation of `reply` from the expected values."""
        if self.values is None:
            excess = 0.0 if reply is None else math.inf
            return Deviation(excess, "no unique optimum exists, so the reply must be `none`")
        if reply is None:
            return Deviation(math.inf, "expected numbers, got `none`")
        if len(reply) != len(self.values):
            problem = f"expected a reply of length {len(self.values)}, got length {len(reply)}"
            return Deviation(math.inf, problem)
        if not all(map(math.isfinite, reply)):
            return Deviation(math.inf, "the reply contains NaN or infinity")
        if self._optimum_proof is not None:
            return self._compare_fit(reply, self._optimum_proof)
        return self._compare_values(reply, self.values)

    def _compare_fit(self, reply: list[float], proof: Proof) -> Deviation:
        """Return the deviation of the coefficients in `reply` from the optimum in `proof`."""
        distance = proof.compute_distance(split_into_rows(reply, self._block_size))
        (tolerance,) = self.bounds
        if distance <= tolerance:
            for j in self.zero_indices:
                if reply[j] != 0:
                    problem = f"lasso coefficient {j}: expected exactly 0, got {reply[j]!r}"
                    return Deviation(math.inf, problem)
        problem = f"the distance from the optimum is {distance:.2g}, above {tolerance:g}"
        return Deviation(distance / tolerance, problem)

    def _compare_values(self, reply: list[float], expected: list[float]) -> Deviation:
        """Return the deviation of the value in `reply` that is worst relative to its bound."""
        excesses = list(map(truediv, map(abs, map(sub, reply, expected)), self.bounds))
        excess = max(excesses)
        index = excesses.index(excess)
        problem = f"value {index + 1}: expected {expected[index]!r}, got {reply[index]!r}"
        if excess < MAX_REPORTED_EXCESS:
            problem += f"; the error is {excess:.3g} times its bound"
        return Deviation(excess, problem)


def _evaluate_request(request: Request, profile: ToleranceProfile) -> ValuesAndBounds:
    """Return the exact values and their bounds, for a `request` that is not a fit."""
    merged = _merge_duplicate_rows(request)
    analysis = _ErrorAnalysis(merged, request.row_count, profile)
    evaluators = {
        "predict": analysis.evaluate_probabilities,
        "classify": analysis.evaluate_labels,
        "cost": analysis.evaluate_cost,
        "gradient": analysis.evaluate_gradient,
        "hessian": analysis.evaluate_hessian,
        "descend": analysis.evaluate_descent,
    }
    values, bounds = evaluators[request.base_operation](request.theta)

    factor = get_reply_factor(request)
    if factor != 1:
        values = [factor * value for value in values]
        bounds = [abs(factor) * bound for bound in bounds]

    # A value is also rounded when it is printed, and may be flushed to 0.
    u = profile.unit_roundoff
    smallest_normal = profile.smallest_normal
    bounds = [bound + 2 * u * abs(value) + smallest_normal for value, bound in zip(values, bounds)]

    if request.base_operation in PREDICTION_OPERATIONS:
        values = _expand_to_original_rows(values, merged, request)
        bounds = _expand_to_original_rows(bounds, merged, request)
    return values, bounds


def _merge_duplicate_rows(request: Request) -> Request:
    """Return `request` with rows of equal values and label merged, and their weights summed.

    The generated tall tables have few distinct rows, so this makes exact arithmetic fast.
    """
    weights_by_row: defaultdict[tuple[tuple[float, ...], int], list[float]] = defaultdict(list)
    for labeled_row, weight in zip(zip(request.X, request.y), request.w):
        weights_by_row[labeled_row].append(weight)
    X, y = zip(*weights_by_row)
    return request._replace(X=X, y=list(y), w=list(map(math.fsum, weights_by_row.values())))


def _expand_to_original_rows(
    values: list[float], merged: Request, original: Request
) -> list[float]:
    """Return `values`, one per row and score of `merged`, for the rows of `original`."""
    values_by_row = dict(zip(merged.X, split_into_rows(values, len(merged.theta))))
    return list(chain.from_iterable(map(values_by_row.__getitem__, original.X)))


class _ScoreAnalysis:
    """The log-odds of the rows `X` at `theta`, and the errors that a port may make in them.

    Attributes
    ----------
    exact_point : ExactPoint
        The source of the correctly rounded values.
    log_odds : list of list of float
        For each block of θ, each row's t.
    deltas : list of float
        For each row, the bound δ on the error of its t.
    max_abs_scores : list of float
        For each row, the largest |z| of its scores.
    sigmoid_roundings : list of float
        For each row, the roundings allowed for computing a probability from its scores.
    """

    def __init__(self, X: FrozenRows, theta: FrozenRows, profile: ToleranceProfile) -> None:
        self._profile = profile
        self._columns = list(zip(*X))
        self.exact_point = ExactPoint(self._columns, len(X), theta)
        scores = self.exact_point.scores()
        scores_by_row = list(zip(*scores))
        self.max_abs_scores = [max(map(abs, z)) for z in scores_by_row]

        errors_by_block = [self._compute_score_errors(X, block) for block in theta]
        max_score_errors = list(map(max, zip(*errors_by_block)))
        if len(theta) == 1:
            self.log_odds = scores
            self.deltas = max_score_errors
            self.sigmoid_roundings = [float(LIBM_ROUNDINGS)] * len(X)
        else:
            log_odds_by_row = map(_compute_one_vs_rest_log_odds, scores_by_row)
            self.log_odds = list(map(list, zip(*log_odds_by_row)))
            # t is a difference of scores, so it has the errors of two of them.
            self.deltas = [2 * error for error in max_score_errors]
            # p needs a sum of K terms, and exp(zₖ − logsumexp(z)) rounds a number of size max z.
            self.sigmoid_roundings = [
                LIBM_ROUNDINGS + len(theta) + 4 * abs(max(z)) for z in scores_by_row
            ]

    def _compute_score_errors(self, X: FrozenRows, block: tuple[float, ...]) -> list[float]:
        """Return, for each row of `X`, a bound on the error of its score at `block`."""
        u = self._profile.unit_roundoff
        smallest_normal = self._profile.smallest_normal
        abs_intercept, *abs_coefficients = map(abs, block)
        errors = []
        for row in X:
            magnitude = abs_intercept + sum(map(mul, map(abs, row), abs_coefficients))
            nonzero_count = len(row) - row.count(0)  # Adding a product of 0 is exact.
            errors.append((nonzero_count + 3) * (u * magnitude + smallest_normal))
        return errors

    @cached_property
    def abs_columns(self) -> list[tuple[float, ...]]:
        """The columns of |X|, preceded by the intercept's column of ones."""
        ones = (1.0,) * len(self.deltas)
        return [ones, *(tuple(map(abs, column)) for column in self._columns)]

    def compute_sigmoid_bounds(self, arguments: list[float]) -> list[tuple[float, float]]:
        """Return bounds on σ(t) and on a port's error in it, for each row's t in `arguments`.

        The second is E in docs/theory/error-bounds.md.
        """
        u = self._profile.unit_roundoff
        bounds = []
        for t, delta, roundings in zip(arguments, self.deltas, self.sigmoid_roundings):
            # These bound σ and σ′ within δ of t.
            max_sigmoid = sigmoid(t + delta)
            max_derivative = sigmoid(delta - abs(t))
            propagated_error = max_derivative * delta
            rounding_error = max_sigmoid * (roundings + _count_log_space_roundings(t)) * u
            bounds.append((max_sigmoid, propagated_error + rounding_error))
        return bounds


# Consecutive cases send the same table to different operations.
_analyze_scores = lru_cache(maxsize=1)(_ScoreAnalysis)


def _compute_one_vs_rest_log_odds(z: tuple[float, ...]) -> list[float]:
    """Return tₖ = zₖ − log Σ exp(zₗ) for each of a row's scores `z`, with the sum over l ≠ k."""
    *other_scores, max_score = sorted(z)
    second_score = other_scores[-1]
    # For the largest score, subtracting its term from the full sum would cancel. So the other
    # terms are summed separately, relative to the largest of them.
    other_sum = sum(math.exp(score - second_score) for score in other_scores)
    full_sum = 1 + other_sum * math.exp(second_score - max_score)  # relative to `max_score`

    log_odds = []
    for score in z:
        if score == max_score:
            log_odds.append(max_score - second_score - math.log(other_sum))
        else:
            log_odds.append(score - max_score - math.log(full_sum - math.exp(score - max_score)))
    return log_odds


def _count_log_space_roundings(t: float) -> float:
    """Return the additional roundings allowed if a port computes σ(`t`) as exp(log σ(`t`)).

    The logarithm has a magnitude of up to |t| and an error of 4 ulps, which `exp` turns into a
    relative error.
    """
    return 10 * min(abs(t), MAX_EXPONENT)


class _ErrorAnalysis:
    """The exact values and error bounds of each operation, for one request.

    `merged` is the request with its duplicate rows merged. The port sums over all of the
    `original_row_count` rows, so that number determines its rounding error.
    """

    def __init__(self, merged: Request, original_row_count: int, profile: ToleranceProfile) -> None:
        self._request = merged
        self._profile = profile
        self._u = profile.unit_roundoff
        # To simulate a sign error, the diagnosis may pass a negative l2 or alpha.
        self._abs_l2 = abs(merged.l2)
        # These are for the sum over the rows, the total weight, and the scaling.
        self._mean_roundings = 2 * original_row_count + 8
        # Each row that is part of a merged row may be flushed to 0, before or after weighting.
        max_rows_per_merged_row = original_row_count - merged.row_count + 1
        self._underflow_error = 2 * profile.smallest_normal * max_rows_per_merged_row
        # This is one rounding of a formula such as p − y, which is accurate only relative to 1.
        # Strict mode rejects such formulas.
        self._absolute_roundoff = 0.0 if profile.strict else self._u

    def evaluate_probabilities(self, theta: FrozenRows) -> ValuesAndBounds:
        """Return the reply to `predict` at `theta`, in row-major order."""
        scores = _analyze_scores(self._request.X, theta, self._profile)
        bounds_by_block = map(scores.compute_sigmoid_bounds, scores.log_odds)
        absolute_error = 8 * self._absolute_roundoff  # still less than a clip at 1e-15
        bounds = [
            sigmoid_error + absolute_error
            for row_bounds in zip(*bounds_by_block)
            for _, sigmoid_error in row_bounds
        ]
        return scores.exact_point.probabilities(), bounds

    def evaluate_labels(self, theta: FrozenRows) -> ValuesAndBounds:
        """Return the reply to `classify` at `theta`.

        A bound of 1 accepts either label. It applies where |z| is within the rounding error of z
        and of σ(z), since a port may classify by σ(z) > ½.
        """
        scores = _analyze_scores(self._request.X, theta, self._profile)
        tie_rule = self._profile.ties
        sigmoid_margin = 4 * LIBM_ROUNDINGS * self._u  # σ′(0) = 1/4
        labels = []
        bounds = []
        for z, delta in zip(scores.log_odds[0], scores.deltas):
            if z == 0:
                is_positive = tie_rule == "positive"
                is_ambiguous = tie_rule == "any"
            else:
                is_positive = z > 0
                is_ambiguous = abs(z) <= delta + sigmoid_margin
            labels.append(1.0 if is_positive else 0.0)
            bounds.append(1.0 if is_ambiguous else 0.0)
        return labels, bounds

    def evaluate_cost(self, theta: FrozenRows) -> ValuesAndBounds:
        """Return the reply to `cost` at `theta`."""
        request = self._request
        scores = _analyze_scores(request.X, theta, self._profile)
        loss_roundings = LIBM_ROUNDINGS + len(theta)
        total_roundings = loss_roundings + self._mean_roundings
        is_softmax = request.is_softmax

        row_errors = []
        for i, (y, delta) in enumerate(zip(request.y, scores.deltas)):
            # t is the log-odds of the row's actual class.
            t = scores.log_odds[y][i] if is_softmax else scores.log_odds[0][i] * (2 * y - 1)
            loss = -log_sigmoid(t)
            propagated_error = sigmoid(delta - t) * delta
            rounding_error = total_roundings * self._u * loss
            # In a formula such as softplus(z) − y·z, two terms of magnitude |z| cancel.
            absolute_roundings = loss_roundings + 2 * total_roundings * scores.max_abs_scores[i]
            absolute_error = absolute_roundings * self._absolute_roundoff
            row_errors.append(propagated_error + rounding_error + absolute_error)

        squares = [coefficient * coefficient for _, *beta in theta for coefficient in beta]
        penalty_error = (len(squares) + 9) * self._u * self._abs_l2 / 2 * sum(squares)
        bound = sum(self._apply_row_weights(row_errors)) + penalty_error
        return [scores.exact_point.cost(request.y, request.w, request.l2)], [bound]

    def evaluate_gradient(self, theta: FrozenRows) -> ValuesAndBounds:
        """Return the reply to `gradient` at `theta`, block by block."""
        request = self._request
        scores = _analyze_scores(request.X, theta, self._profile)
        penalty_error_factor = self._mean_roundings * self._u * self._abs_l2
        block_classes = range(len(theta)) if request.is_softmax else [1]

        bounds = []
        for k, log_odds, block in zip(block_classes, scores.log_odds, theta):
            # The residual p − [y = k] has the magnitude σ(−t) if y = k, and otherwise σ(t).
            arguments = [-t if y == k else t for t, y in zip(log_odds, request.y)]
            row_errors = self._compute_sigmoid_mean_errors(scores, log_odds, arguments)
            penalized_block = (0, *block[1:])  # The intercept is not penalized.
            for abs_column, coefficient in zip(scores.abs_columns, penalized_block):
                loss_error = sum(map(mul, row_errors, abs_column))
                bounds.append(loss_error + penalty_error_factor * abs(coefficient))
        return scores.exact_point.gradient(request.y, request.w, request.l2), bounds

    def evaluate_hessian(self, theta: FrozenRows) -> ValuesAndBounds:
        """Return the reply to `hessian` at `theta`, in row-major order."""
        request = self._request
        scores = _analyze_scores(request.X, theta, self._profile)
        (z,) = scores.log_odds
        # The curvature σ(z)·σ(−z) is σ(−|z|) times a factor between ½ and 1, whose relative error
        # is no larger. So its error is at most twice that of σ(−|z|).
        arguments = [-abs(score) for score in z]
        sigmoid_errors = self._compute_sigmoid_mean_errors(scores, z, arguments)
        row_errors = [2 * error for error in sigmoid_errors]

        # By Cauchy–Schwarz, Σ e·|xⱼ|·|xₖ| ≤ √(Σ e·xⱼ²) · √(Σ e·xₖ²), where e is a row's error.
        norms = []
        for abs_column in scores.abs_columns:
            weighted_column = map(mul, row_errors, abs_column)
            norms.append(math.sqrt(sum(map(mul, weighted_column, abs_column))))
        bounds = [row_norm * column_norm for row_norm in norms for column_norm in norms]

        penalty_error = self._mean_roundings * self._u * self._abs_l2
        order = len(norms)
        for j in range(1, order):  # The penalty is on the diagonal, except for the intercept.
            bounds[j * order + j] += penalty_error
        return scores.exact_point.hessian(request.w, request.l2), bounds

    def evaluate_descent(self, initial_theta: FrozenRows) -> ValuesAndBounds:
        """Return the reply to `descend` from `initial_theta`.

        The error is bounded in the Euclidean norm. Each step multiplies the accumulated error by
        at most `amplification`, and adds a rounding error.
        """
        request = self._request
        alpha = request.alpha
        weighted_norms = (w * (1 + math.hypot(*x) ** 2) for w, x in zip(request.w, request.X))
        max_loss_curvature = sum(weighted_norms) / sum(request.w) / 4  # σ′ is at most 1/4.
        amplification = max(1.0, alpha * (max_loss_curvature + request.l2) - 1)

        (theta,) = initial_theta
        error = 0.0
        for _ in range(request.steps):
            gradient, gradient_bounds = self.evaluate_gradient((theta,))
            step_errors = [
                abs(alpha) * bound + 4 * self._u * (abs(value) + abs(alpha * derivative))
                for value, derivative, bound in zip(theta, gradient, gradient_bounds)
            ]
            # The step's error counts twice, because the reference iteration below also rounds.
            error = amplification * error + 2 * math.hypot(*step_errors)
            theta = tuple(value - alpha * derivative for value, derivative in zip(theta, gradient))
        return list(theta), [error] * len(theta)

    def _compute_sigmoid_mean_errors(
        self, scores: _ScoreAnalysis, log_odds: list[float], arguments: list[float]
    ) -> list[float]:
        """Return each row's contribution to the error of the weighted mean of σ(`arguments`).

        Each argument is plus or minus the row's `log_odds`. This is R in
        docs/theory/error-bounds.md.
        """
        mean_relative_error = self._mean_roundings * self._u
        sigmoid_bounds = scores.compute_sigmoid_bounds(arguments)
        row_errors = []
        for t, roundings, (max_sigmoid, sigmoid_error) in zip(
            log_odds, scores.sigmoid_roundings, sigmoid_bounds
        ):
            mean_error = mean_relative_error * max_sigmoid
            # A port may compute the mean of p and the mean of y, which then cancel.
            absolute_roundings = (
                roundings + _count_log_space_roundings(max(t, 0)) + 2 * self._mean_roundings
            )
            absolute_error = absolute_roundings * self._absolute_roundoff
            row_errors.append(sigmoid_error + mean_error + absolute_error)
        return self._apply_row_weights(row_errors)

    def _apply_row_weights(self, row_errors: list[float]) -> list[float]:
        """Return `row_errors` times the normalized weights, plus the allowance for underflow."""
        weights = self._request.w
        total_weight = sum(weights)
        return [
            weight / total_weight * error + self._underflow_error
            for weight, error in zip(weights, row_errors)
        ]
