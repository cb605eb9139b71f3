"""Known defects. One is reported only if a port with that defect would give the same replies."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import NamedTuple

from purelr.conformance.error_bounds import ExpectedReply
from purelr.conformance.protocol import (
    PREDICTION_OPERATIONS,
    Reply,
    Request,
    ToleranceProfile,
    freeze_rows,
    split_into_rows,
)
from purelr.errors import PurelrError
from purelr.options.definitions import Options
from purelr.utils.class_shape import split_theta
from purelr.verification.summary import describe_causes
from purelr.verification.verifier import Verification, verify_coefficients

OFFSET_ROUNDINGS = 8  # allowed for computing an offset and adding it to a value


class Exchange(NamedTuple):
    """A request, and the port's reply to it."""

    request: Request
    reply: Reply


class Defect(NamedTuple):
    """A model of how a defective port computes its reply to one request.

    It gives the correct reply to `effective_request`, multiplied by `factor`, plus `offsets`.
    """

    effective_request: Request
    factor: float = 1.0
    offsets: Sequence[float] = ()  # added to the leading values of the reply
    ties: str | None = None  # the tie rule that it follows, if not the declared one

    def explains_reply(self, reply: Reply, profile: ToleranceProfile) -> bool:
        """Return whether a port with only this defect could give `reply`, within `profile`."""
        request = self.effective_request
        if reply is None or not any(request.w):
            return False
        if request.base_operation == "fit":
            return self._explains_fit(reply, profile)

        expected = ExpectedReply(request, profile._replace(ties=self.ties or profile.ties))
        values = expected.values or []
        if len(reply) != len(values):
            return False
        offsets = chain(self.offsets, repeat(0.0))
        offset_relative_error = OFFSET_ROUNDINGS * profile.unit_roundoff
        for actual, value, offset, bound in zip(reply, values, offsets, expected.bounds):
            error = abs(actual - self.factor * value - offset)
            allowed_error = abs(self.factor) * bound + offset_relative_error * abs(offset)
            if not error <= allowed_error:  # This form also rejects NaN.
                return False
        return True

    def _explains_fit(self, reply: list[float], profile: ToleranceProfile) -> bool:
        """Return whether `reply` is the optimum of `effective_request`."""
        if self.effective_request.l2 < 0:
            return False
        # Many penalties would match within a loose tolerance, so the default is an upper limit.
        tolerance = min(
            profile.get_fit_tolerance(row_count=1),
            ToleranceProfile().get_fit_tolerance(row_count=1),
        )
        expected = ExpectedReply(self.effective_request, ToleranceProfile(tolerance=tolerance))
        return expected.accepts_reply(reply)


def diagnose_replies(exchanges: Sequence[Exchange], profile: ToleranceProfile) -> str:
    """Return the known defects that explain one operation's `exchanges` within `profile`, or "".

    The first exchange is the failure to diagnose, and the others confirm or refute a candidate.
    """
    if exchanges[0].request.base_operation == "fit":
        return _diagnose_fits(exchanges, profile)

    # Large requests are slow to simulate, so the small ones eliminate candidates first.
    by_size = sorted(exchanges, key=lambda exchange: exchange.request.size)
    candidates = [description for description, _ in _generate_defects(by_size[0].request)]
    for request, reply in by_size:
        if not candidates:
            break
        defects = dict(_generate_defects(request))
        candidates = [
            description
            for description in candidates
            if defects[description].explains_reply(reply, profile)
        ]
    return ", or ".join(candidates)


def _diagnose_fits(exchanges: Sequence[Exchange], profile: ToleranceProfile) -> str:
    """Return the causes that `verify` finds in the first of `exchanges`, or "" if unconfirmed.

    They are confirmed if `verify` also finds them in most of the incorrect fits of other tables.
    """
    request = exchanges[0].request
    verification = _verify_fit(exchanges[0], profile)
    if verification is None:
        return ""
    causes = verification.causes
    if "unknown" in causes:
        return ""
    # A lasso with a smoothed penalty cannot be distinguished from one that stopped early.
    if request.l1 and "not-converged" in causes:
        return ""

    confirmations = []
    for exchange in exchanges:
        if exchange.request.X != request.X:
            other = _verify_fit(exchange, profile)
            if other is not None and other.causes:
                confirmations.append(set(causes) <= set(other.causes))
    has_majority = 2 * sum(confirmations) > len(confirmations)
    if not has_majority:
        return ""

    descriptions = describe_causes(verification)[: len(causes)]
    return "; ".join(description.removesuffix(".") for description in descriptions)


def _verify_fit(exchange: Exchange, profile: ToleranceProfile) -> Verification | None:
    """Return the result of `verify` on the fit in `exchange`, or None if it cannot be verified."""
    request, reply = exchange
    block_size = len(request.theta[0])
    if reply is None or len(reply) != len(request.theta) * block_size:
        return None

    options = Options(
        "verify",
        label=request.y,
        weight=request.w,
        l2=request.l2,
        l1=request.l1,
        multiclass=request.is_softmax,
        tolerance=profile.get_fit_tolerance(request.row_count),
    ).drop_default_values()
    intercept, coefficients = split_theta(split_into_rows(reply, block_size))
    try:
        return verify_coefficients(request.X, options, intercept, coefficients).verification
    except PurelrError:
        return None


def _generate_defects(request: Request) -> Iterator[tuple[str, Defect]]:
    """Yield each known defect's description and its model for `request`.

    Every request to the same operation yields the same descriptions.
    """
    for description, effective_request in _generate_input_defects(request):
        yield description, Defect(effective_request)

    if request.base_operation == "classify":
        yield (
            ">= instead of > at z = 0; if that is intended, declare ties-positive",
            Defect(request, ties="positive"),
        )
        yield (
            "> instead of >= at z = 0, although ties-positive is declared",
            Defect(request, ties="negative"),
        )

    if request.base_operation in ("cost", "gradient", "hessian"):
        offsets = _compute_intercept_penalty(request)
        yield "the intercept is penalized", Defect(request, offsets=offsets)

        truncated = request._replace(w=[*request.w[:-1], 0.0])
        yield "the last row is omitted", Defect(truncated)

        # If the divisor still includes the last row, the mean loss shrinks by `weight_fraction`.
        # The penalty does not, so l2 is adjusted to cancel that factor.
        weight_fraction = math.fsum(truncated.w) / math.fsum(request.w)
        if weight_fraction:
            truncated = truncated._replace(l2=request.l2 / weight_fraction)
        yield "the last row is omitted from the sum", Defect(truncated, factor=weight_fraction)


def _compute_intercept_penalty(request: Request) -> list[float]:
    """Return what a penalty of l2·b²/2 adds to the leading values of the reply to `request`."""
    if request.base_operation == "cost":
        return [request.l2 / 2 * sum(block[0] ** 2 for block in request.theta)]
    if request.base_operation == "gradient":
        offsets = []
        for intercept, *coefficients in request.theta:
            offsets.append(request.l2 * intercept)
            offsets += [0.0] * len(coefficients)
        return offsets
    return [request.l2]  # The Hessian's first entry is ∂²J/∂b².


def _generate_input_defects(request: Request) -> Iterator[tuple[str, Request]]:
    """Yield the defects that are equivalent to changing `request`, with the changed request."""
    m = request.row_count

    negated_theta = freeze_rows((-value for value in block) for block in request.theta)
    yield "z has the wrong sign", request._replace(theta=negated_theta)

    without_last_column = freeze_rows((*row[:-1], 0.0) for row in request.X)
    yield "the last column is omitted", request._replace(X=without_last_column)

    row_major_values = [value for row in request.X for value in row]
    read_as_column_major = freeze_rows(row_major_values[i::m] for i in range(m))
    yield "X is read transposed", request._replace(X=read_as_column_major)

    if request.base_operation in PREDICTION_OPERATIONS:
        return
    if not request.is_softmax:
        yield "the labels are swapped", request._replace(y=[1 - y for y in request.y])

    if request.base_operation == "descend":
        yield "one step too many", request._replace(steps=request.steps + 1)
        yield "one step too few", request._replace(steps=max(0, request.steps - 1))
