"""Diagnosis of wrong scale factors on the loss or the penalty, such as a missing ½ or 1/m."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from operator import mul, sub
from typing import NamedTuple

from purelr.conformance.diagnosis import Defect, Exchange
from purelr.conformance.error_bounds import ExpectedReply
from purelr.conformance.protocol import Request, ToleranceProfile, split_into_rows

MAX_DENOMINATOR = 100  # Finer fractions would lie within a fit's tolerance of each other.
# The units of a scale factor, by symbol. W is the total weight. The first unit that matches is
# reported, so m takes precedence over W if they are equal.
UNITS: dict[str, Callable[[Request], float]] = {
    "": lambda request: 1,
    "m": lambda request: request.row_count,
    "1/m": lambda request: 1 / request.row_count,
    "W": lambda request: math.fsum(request.w),
    "1/W": lambda request: 1 / math.fsum(request.w),
    "W/m": lambda request: math.fsum(request.w) / request.row_count,
    "m/W": lambda request: request.row_count / math.fsum(request.w),
    "1/K": lambda request: 1 / request.class_count,
    "1/ln 2": lambda request: 1 / math.log(2),
}


class ScaleFactor(NamedTuple):
    """A fraction times a unit, such as 2 × 1/m."""

    fraction: Fraction
    unit: str  # a key of UNITS

    def compute_value(self, request: Request) -> float:
        """Return the value of this factor for `request`."""
        return float(self.fraction) * UNITS[self.unit](request)

    def __str__(self) -> str:
        terms = []
        if self.fraction != 1 or not self.unit:
            terms.append(str(self.fraction).replace("-", "−"))
        if self.unit:
            terms.append(self.unit)
        return " × ".join(terms)


IDENTITY_FACTOR = ScaleFactor(Fraction(1), "")


def diagnose_scale_factors(exchanges: list[Exchange], profile: ToleranceProfile) -> str:
    """Describe the factors that explain one operation's `exchanges` within `profile`, or return "".

    The requests without a penalty determine the factor on the loss. The others then determine the
    factor on the penalty.
    """
    unpenalized = [exchange for exchange in exchanges if not exchange.request.l2]
    penalized = [exchange for exchange in exchanges if exchange.request.l2]
    is_fit = exchanges[0].request.base_operation == "fit"
    if is_fit:  # An optimum depends only on the ratio of the two factors.
        loss_factors = [IDENTITY_FACTOR]
    else:
        loss_factors = _estimate_factors(unpenalized, IDENTITY_FACTOR, profile)

    for loss_factor in loss_factors:
        if loss_factor.fraction == 0:
            continue
        if not _matches_replies(unpenalized, loss_factor, loss_factor, profile):
            continue
        penalty_factors = [IDENTITY_FACTOR]
        if penalized:
            penalty_factors = _estimate_factors(penalized, loss_factor, profile)
        for penalty_factor in penalty_factors:
            if _matches_replies(penalized, loss_factor, penalty_factor, profile):
                description = _describe_factors(loss_factor, penalty_factor)
                # The cause of a failed fit starts with the name that `verify` has for it.
                return f"penalty-scale: {description}" if is_fit else description
    return ""


def _estimate_factors(
    exchanges: list[Exchange], loss_factor: ScaleFactor, profile: ToleranceProfile
) -> list[ScaleFactor]:
    """Return, in each unit, the least-squares estimate of a factor from one of `exchanges`.

    If the request has no penalty, this is the factor on the loss. Otherwise it is the factor on
    the penalty, assuming `loss_factor`.
    """
    # Several steps of `descend` are not linear in the factors.
    linear_exchanges = [exchange for exchange in exchanges if exchange.request.steps <= 1]
    if not linear_exchanges:
        return []
    request, reply = linear_exchanges[0]
    if not reply or math.isinf(ExpectedReply(request, profile).compare_reply(reply).excess):
        return []

    # Express the reply as values that are linear in the loss and the penalty.
    observed = reply
    if request.base_operation == "descend":  # A single step reveals the port's gradient.
        observed = [step / request.alpha for step in map(sub, request.theta[0], reply)]
        request = request._replace(op="gradient")
    elif request.base_operation == "fit":  # The port's gradient is 0 at its optimum.
        observed = [0] * len(reply)
        theta = split_into_rows(reply, len(request.theta[0]))
        request = request._replace(op="gradient", theta=theta)

    loss_terms = ExpectedReply(request._replace(l2=0.0), profile).values or []
    if request.l2:
        totals = ExpectedReply(request, profile).values or []
        regressor = list(map(sub, totals, loss_terms))
        loss_multiplier = loss_factor.compute_value(request)
        observed = [value - loss_multiplier * term for value, term in zip(observed, loss_terms)]
    else:
        regressor = loss_terms

    squared_norm = sum(map(mul, regressor, regressor))
    if squared_norm == 0:
        return []
    estimate = sum(map(mul, observed, regressor)) / squared_norm
    if not math.isfinite(estimate):
        return []

    factors = []
    for unit, compute_unit in UNITS.items():
        fraction = Fraction(estimate / compute_unit(request)).limit_denominator(MAX_DENOMINATOR)
        factors.append(ScaleFactor(fraction, unit))
    return factors


def _matches_replies(
    exchanges: list[Exchange],
    loss_factor: ScaleFactor,
    penalty_factor: ScaleFactor,
    profile: ToleranceProfile,
) -> bool:
    """Return whether `loss_factor` and `penalty_factor` reproduce every reply in `exchanges`."""
    return all(
        _make_scale_defect(request, loss_factor, penalty_factor).explains_reply(reply, profile)
        for request, reply in exchanges
    )


def _make_scale_defect(
    request: Request, loss_factor: ScaleFactor, penalty_factor: ScaleFactor
) -> Defect:
    """Return the defect of a port whose J is `loss_factor` × loss + `penalty_factor` × penalty."""
    # a·loss + b·penalty = a·(loss + (b/a)·penalty)
    multiplier = loss_factor.compute_value(request)
    request = request._replace(l2=request.l2 * penalty_factor.compute_value(request) / multiplier)
    if request.base_operation == "descend":  # Scaling J is equivalent to scaling the learning rate.
        return Defect(request._replace(alpha=request.alpha * multiplier))
    return Defect(request, factor=multiplier)


def _describe_factors(loss_factor: ScaleFactor, penalty_factor: ScaleFactor) -> str:
    """Return a description of whichever of `loss_factor` and `penalty_factor` is not 1."""
    clauses = []
    if loss_factor != IDENTITY_FACTOR:
        clauses.append(f"the loss is off by a factor of {loss_factor}")
    if penalty_factor != IDENTITY_FACTOR:
        clauses.append(f"the penalty is off by a factor of {penalty_factor}")
    description = ", and ".join(clauses)
    if "W" in loss_factor.unit or "W" in penalty_factor.unit:
        description += " (W is the total weight)"
    return description
