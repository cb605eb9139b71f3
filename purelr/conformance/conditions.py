"""The conditions of a failure: the single changes to its request that make the port pass.

Every statement is confirmed by rerunning the port. Most changes also have a side effect, such as a
different z. So some have a second form with other side effects, and both forms must pass.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from operator import add, mul, sub
from typing import NamedTuple

from purelr.conformance.data_generation import rescale_columns
from purelr.conformance.protocol import PREDICTION_OPERATIONS, Request, freeze_rows
from purelr.conformance.results import Failure
from purelr.conformance.shrinking import Rerunner, describe_size_condition, list_axes

ORDINARY_FACTOR = 4  # A value within this factor of 1 is neither small nor large.
ORDINARY_SCORES = (1.0, 0.25)  # The second is for a defect near the first.
PERTURBATION = 2.0**-10  # small, but not lost in float32
INEXACT_FACTOR = 1.003  # close to 1, and with no short binary form
WELL_CONDITIONED_L2 = 0.1
MAX_SMALL_SIZE = 1000  # Above this `Request.size`, the changes that are slow are not tried.
SCORE_BISECTION_COUNT = 12  # This finds a limit between 1 and 1e15 to within 1%.


class Variation(NamedTuple):
    """A statement, and the changed requests that the port must pass for it to be reported."""

    statement: str
    requests: tuple[Request, ...]
    control: Request | None = None  # has only the side effects of the change, and must still fail


def find_conditions(rerunner: Rerunner, request: Request) -> tuple[str, ...]:
    """Return the confirmed statements of what the port's failure on `request` needs."""
    conditions = [describe_size_condition(rerunner, request, axis) for axis in list_axes(request)]
    score_condition = _describe_score_condition(rerunner, request)
    conditions.append(score_condition)

    tried = [request]
    variations = list(_generate_variations(request))
    if not score_condition:  # Otherwise the port has passed these values of X, with another θ.
        variations += _generate_value_variations(request)
    for statement, requests, control in variations:
        if requests[0] in tried:
            continue
        tried.append(requests[0])
        if not all(_passes_robustly(rerunner, changed) for changed in requests):
            continue
        if control is None or isinstance(rerunner.run_request(control), Failure):
            conditions.append(statement)
    return tuple(condition for condition in conditions if condition)


def _passes_robustly(rerunner: Rerunner, request: Request) -> bool:
    """Return whether the port passes `request`. For `classify`, it must also pass with −θ."""
    if not rerunner.passes_request(request):
        return False
    # A label can be right by chance, but a constant one is then wrong for the opposite sign.
    return request.op != "classify" or rerunner.passes_request(_multiply_theta(request, -1))


def _describe_score_condition(rerunner: Rerunner, request: Request) -> str:
    """Return a statement that the failed `request` passes with ordinary scores, or ""."""
    if request.base_operation == "fit":
        return ""
    max_score = max(abs(z) for scores in _compute_scores(request) for z in scores)
    if max_score == 0:
        return ""
    for passing_score in ORDINARY_SCORES:
        # The second factor excludes a pass that is due to a round value of z.
        factors = (passing_score / max_score, INEXACT_FACTOR * passing_score / max_score)
        if all(_passes_robustly(rerunner, _multiply_theta(request, factor)) for factor in factors):
            break
    else:
        return ""

    failing_score = max_score
    for _ in range(SCORE_BISECTION_COUNT if request.size <= MAX_SMALL_SIZE else 0):
        # The score is rounded first, so that the statement has the value that was tried.
        score = float(f"{math.sqrt(passing_score * failing_score):.3g}")
        outcome = rerunner.run_request(_multiply_theta(request, score / max_score))
        if outcome is True:
            passing_score = score
        elif outcome is not False:
            failing_score = score
    return (
        f"passes when θ is scaled so that the largest |z| is {passing_score:.6g}, "
        f"and fails at {failing_score:.6g}"
    )


def _generate_variations(request: Request) -> Iterator[Variation]:
    """Yield the changes to `request`, except those to its values. Some may leave it as it is."""
    if request.base_operation not in PREDICTION_OPERATIONS:
        yield from _generate_objective_variations(request)
    yield from _generate_row_variations(request)
    if request.base_operation == "fit":
        yield from _generate_fit_variations(request)
    else:
        yield from _generate_theta_variations(request)


def _make_variation(
    statement: str, *requests: Request, control: Request | None = None
) -> Variation:
    return Variation(f"passes {statement}", requests, control)


def _generate_objective_variations(request: Request) -> Iterator[Variation]:
    """Yield `request` with simpler weights, penalties and labels."""
    weights = request.w
    if "weights" in request.required_options:
        yield _make_variation(
            "when every weight is 1", request._replace(w=[1.0] * request.row_count)
        )
        if 0 in weights:
            yield _make_variation(
                "when no weight is 0", request._replace(w=[w or 1.0 for w in weights])
            )
        if any(w % 1 for w in weights):
            # Neither form has a weight of 1, and if one has equal weights, the other does not.
            incremented = [w and math.ceil(w) + 1.0 for w in weights]
            multiplied = [math.ceil(w) * (2.0 + i % 2) for i, w in enumerate(weights)]
            forms = (request._replace(w=integers) for integers in (incremented, multiplied))
            yield _make_variation("when the weights are integers", *forms)
        mean_weight = math.fsum(weights) / len(weights)
        if mean_weight != 1:
            normalized = request._replace(w=[w / mean_weight for w in weights])
            yield _make_variation("when the weights are scaled to a mean of 1", normalized)
    yield _make_variation("with l2 = 0", request._replace(l2=0.0))
    yield _make_variation("with l1 = 0", request._replace(l1=0.0))
    if request.op == "descend" and request.steps == 0:
        yield _make_variation("with 1 step instead of 0", request._replace(steps=1))

    K = request.class_count
    labels = set(request.y)
    if not request.is_softmax and len(labels) == 1:
        other_label = 1 - request.y[0]
        relabeled = request._replace(y=[other_label] * request.row_count)
        yield _make_variation(f"when every label is {other_label}", relabeled)
    elif len(labels) < K and K * request.size <= MAX_SMALL_SIZE:
        repeated = request.select_rows([*range(request.row_count)] + [0] * K)
        yield _make_variation(
            "when every class occurs", repeated._replace(y=[*request.y, *range(K)])
        )


def _generate_value_variations(request: Request) -> Iterator[Variation]:
    """Yield `request` with simpler values in X, and the same scores as far as possible."""
    distinct_rows = set(request.X)
    n = request.column_count
    if any(0 in row for row in distinct_rows):
        # 1 keeps a table of integers so, and a small value keeps z.
        filled = (_replace_zeros(request, value) for value in (1.0, PERTURBATION))
        yield _make_variation("when X has no zeros", *filled)

    if any(min(row) < 0 for row in distinct_rows):
        # Absolute values keep the magnitudes and the zeros, and a shift keeps z.
        absolute = request.map_rows(lambda row: map(abs, row))
        shifts = [-2 * min(0.0, *column) for column in zip(*distinct_rows)]
        shifted = _shift_columns(request, shifts)
        # Both change a solver's iterates, so the same problem with negated columns must fail.
        negated = rescale_columns(shifted, [-1.0] * n)
        yield _make_variation("when X has no negative values", absolute, shifted, control=negated)

    magnitudes = [max(map(abs, column)) or 1.0 for column in zip(*distinct_rows)]
    extreme = max(magnitudes, key=lambda magnitude: abs(math.log(magnitude)))
    if not 1 / ORDINARY_FACTOR <= extreme <= ORDINARY_FACTOR:
        scales = [2.0 ** -round(math.log2(magnitude)) for magnitude in magnitudes]
        statement = f"when each column is scaled to a magnitude near 1 (one has {extreme:.6g})"
        yield _make_variation(statement, rescale_columns(request, scales))

    if all(value % 1 == 0 for row in distinct_rows for value in row):
        perturbed = rescale_columns(request, [INEXACT_FACTOR] * n)
        if perturbed.X != request.X:
            yield _make_variation("when the values of X are not integers", perturbed)


def _generate_row_variations(request: Request) -> Iterator[Variation]:
    """Yield `request` with its rows reordered, and with its duplicate rows made distinct."""
    m = request.row_count
    if m > 2:
        yield _make_variation(
            "when the rows are in reverse order", request.select_rows(range(m)[::-1])
        )
    if (
        len(set(request.X)) < m
        and request.base_operation != "fit"
        and request.size <= MAX_SMALL_SIZE
    ):
        X = freeze_rows((row[0] + i * PERTURBATION, *row[1:]) for i, row in enumerate(request.X))
        yield _make_variation("when no two rows are equal", request._replace(X=X))


def _generate_fit_variations(request: Request) -> Iterator[Variation]:
    """Yield the fit `request` with a better conditioned objective."""
    columns = list(zip(*request.X))
    means = [math.fsum(column) / request.row_count for column in columns]
    half_ranges = [(max(column) - min(column)) / 2 for column in columns]
    if any(
        abs(mean) > half_range / ORDINARY_FACTOR for mean, half_range in zip(means, half_ranges)
    ):
        centered = request.map_rows(lambda row: map(sub, row, means))
        yield _make_variation("when the columns are centered", centered)
    if request.l2 < WELL_CONDITIONED_L2:
        yield _make_variation(
            f"with l2 = {WELL_CONDITIONED_L2}", request._replace(l2=WELL_CONDITIONED_L2)
        )


def _generate_theta_variations(request: Request) -> Iterator[Variation]:
    """Yield `request` with no intercept, with no ties, and with scores of the opposite sign."""
    theta = request.theta
    without_intercept = request._replace(theta=freeze_rows((0.0, *block[1:]) for block in theta))
    # The intercept becomes the coefficient of a column of ones, which keeps z.
    as_column = request.map_rows(lambda row: (1.0, *row))
    as_column = as_column._replace(theta=freeze_rows((0.0, *block) for block in theta))
    yield _make_variation("when the intercept is 0", without_intercept, as_column)

    scores = _compute_scores(request)
    if request.is_softmax:
        if any(len(set(z)) < len(z) for z in scores):
            untied = _shift_intercepts(request, PERTURBATION)
            yield _make_variation("when no two classes have the same score", untied)
    elif [0] in scores:
        shifted = (_shift_intercepts(request, shift) for shift in (PERTURBATION, -PERTURBATION))
        yield _make_variation("when no z is 0", *shifted)
    elif request.row_count == 1 and request.op != "classify":
        sign = "negative" if scores[0][0] > 0 else "positive"
        yield _make_variation(
            f"when z is {sign}, with the same magnitude", _multiply_theta(request, -1)
        )


def _compute_scores(request: Request) -> list[list[float]]:
    """Return the scores of each distinct row of `request`."""
    return [
        [math.fsum(map(mul, (1, *row), block)) for block in request.theta] for row in set(request.X)
    ]


def _multiply_theta(request: Request, factor: float) -> Request:
    return request.scale_theta(*[factor] * (request.column_count + 1))


def _shift_intercepts(request: Request, shift: float) -> Request:
    """Return `request` with k times `shift` added to the k-th intercept, counting from 1."""
    blocks = enumerate(request.theta, start=1)
    return request._replace(theta=freeze_rows((b + k * shift, *beta) for k, (b, *beta) in blocks))


def _shift_columns(request: Request, shifts: list[float]) -> Request:
    """Return `request` with `shifts` added to its columns, and θ adjusted to preserve z."""
    theta = freeze_rows((b - sum(map(mul, beta, shifts)), *beta) for b, *beta in request.theta)
    return request.map_rows(lambda row: map(add, row, shifts))._replace(theta=theta)


def _replace_zeros(request: Request, replacement: float) -> Request:
    return request.map_rows(lambda row: (value or replacement for value in row))
