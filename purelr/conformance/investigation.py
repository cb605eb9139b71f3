"""Choosing the failures that the report shows in full, and their conditions and causes."""

from __future__ import annotations

import contextlib
import math
from array import array

from purelr.conformance.conditions import find_conditions
from purelr.conformance.diagnosis import Exchange, diagnose_replies
from purelr.conformance.error_bounds import ExpectedReply
from purelr.conformance.execution import run_case, supports_case
from purelr.conformance.protocol import (
    PREDICTION_OPERATIONS,
    InvalidReplyError,
    PortAdapter,
    PortTerminatedError,
    ToleranceProfile,
)
from purelr.conformance.results import UNKNOWN_CAUSE, Failure
from purelr.conformance.run_plan import RunPlan
from purelr.conformance.scale_diagnosis import diagnose_scale_factors
from purelr.conformance.shrinking import Rerunner, shrink_failure

NONDETERMINISTIC_CAUSE = (
    "state retained from an earlier call, or nondeterminism: the same request passed when repeated"
)

# These two limit the search for a cause to about a second. The size is `Request.size`.
MAX_CONFIRMING_CASES = 6  # other failures that a defect must reproduce before it is reported
MAX_CONFIRMING_CASE_SIZE = 3000

# The worst failure is shown as well only if its excess is this many times the simplest failure's.
# The tightness of the bounds varies by about this factor, so a smaller ratio is not informative.
MIN_WORST_FAILURE_RATIO = 1000

# Together with the dimension "formula", these cases distinguish a constant scale factor from one
# that depends on m, n, K or l2.
SCALE_FACTOR_CASE_NAMES = (
    "strong-penalty",
    "classes-4",
    "penalised-classes-4",
    "tiles",
    "penalised-tiles",
)

# A correct formula that the bounds do not model may lose one more digit.
MAX_ROUNDING_EXCESS = 10
# For many rows in float32 that would be too large to attribute to rounding, so the relative error,
# excess · m · u, is limited as well.
MAX_ROUNDING_ERROR = 1e-4


def investigate_failures(
    port: PortAdapter, failures: list[Failure], plan: RunPlan
) -> list[Failure]:
    """Return `failures` grouped by operation, with the one or two that lead each group diagnosed.

    This sends further requests to `port`, with the profile and seed of `plan`. Operations that
    fail on ordinary data come first.
    """
    groups = []
    for operation in plan.operations:
        group = [failure for failure in failures if failure.request.function_name == operation]
        if group:
            groups.append(_investigate_operation(port, group, plan))
    groups.sort(key=lambda group: group[0].shown != "ordinary")
    return [failure for group in groups for failure in group]


def _investigate_operation(
    port: PortAdapter, operation_failures: list[Failure], plan: RunPlan
) -> list[Failure]:
    """Return `operation_failures`: the representatives, diagnosed, and then the rest by size."""
    by_size = sorted(operation_failures, key=lambda failure: failure.request.size)
    representatives = _select_representatives(operation_failures, by_size)
    representative_names = {failure.name for failure in representatives}
    remaining = [failure for failure in by_size if failure.name not in representative_names]

    # The run has already failed, so if the port terminates now, only a diagnosis is missing.
    with contextlib.suppress(PortTerminatedError):
        for index, failure in enumerate(representatives):
            representatives[index] = _diagnose_failure(port, failure, operation_failures, plan)
    return representatives + remaining


def _select_representatives(in_run_order: list[Failure], by_size: list[Failure]) -> list[Failure]:
    """Return the one or two most informative of an operation's failures, with `shown` set."""
    ordinary = [failure for failure in in_run_order if failure.dimension == "formula"]
    if ordinary:
        simplest = ordinary[0]._replace(shown="ordinary")
    else:
        simplest = by_size[0]._replace(shown="smallest")

    worst = max(by_size, key=lambda failure: failure.excess)._replace(shown="worst")
    if worst.excess > MIN_WORST_FAILURE_RATIO * simplest.excess:
        return [simplest, worst] if ordinary else [worst, simplest]
    return [simplest]


def _diagnose_failure(
    port: PortAdapter, failure: Failure, operation_failures: list[Failure], plan: RunPlan
) -> Failure:
    """Return `failure` with its `conditions` and `cause`, after repeating and shrinking it."""
    rerunner = Rerunner(port, failure.case, plan.profile)
    if not _is_reproducible(rerunner):
        return failure._replace(cause=NONDETERMINISTIC_CAUSE)
    # The worst failure is shown for the size of its error, which shrinking must preserve.
    min_excess = failure.excess / 2 if failure.shown == "worst" else 0
    original = failure
    failure = shrink_failure(rerunner, failure, min_excess)
    # With fewer columns, more of `verify`'s causes would match a fit by coincidence.
    diagnosed = original if failure.request.base_operation == "fit" else failure

    problem = failure.problem
    precision_note = _describe_precision(failure, operation_failures, plan.profile)
    if precision_note:
        problem += f". {precision_note}"
    return failure._replace(
        problem=problem,
        cause=_find_cause(port, diagnosed, operation_failures, plan),
        conditions=find_conditions(rerunner, failure.request),
    )


def _is_reproducible(rerunner: Rerunner) -> bool:
    """Return whether the case fails again, both at once and after a request of another size."""
    port, case, profile = rerunner
    if not isinstance(run_case(port, case, profile), Failure):
        return False
    request = case.request
    rerunner.run_request(request.select_rows([*range(request.row_count), 0]))  # evicts a cache
    return isinstance(run_case(port, case, profile), Failure)


def _describe_precision(
    failure: Failure, operation_failures: list[Failure], profile: ToleranceProfile
) -> str:
    """Return a note if `failure` may only mean lower precision than `profile` requires, or ""."""

    def is_accepted_by(other_profile: ToleranceProfile) -> bool:
        return ExpectedReply(failure.request, other_profile).accepts_reply(failure.got)

    if failure.request.base_operation in ("fit", "classify"):
        return ""
    if profile.strict and is_accepted_by(profile._replace(strict=False)):
        return (
            "It is within the default bound, which does not require relative accuracy in the tails"
        )

    ordinary_values: list[float] = []
    for other in operation_failures:
        if other.dimension == "formula" and other.got:
            ordinary_values += other.got
    appears_float32 = ordinary_values and _are_float32_values(ordinary_values)
    if appears_float32 and is_accepted_by(profile._replace(float32=True)):
        return "It is within the bound for float32: declare float32, or print all 17 digits"

    max_excess = max(other.excess for other in operation_failures)
    max_row_count = max(other.request.row_count for other in operation_failures)
    relative_error = max_excess * max_row_count * profile.unit_roundoff
    if max_excess <= MAX_ROUNDING_EXCESS and relative_error <= MAX_ROUNDING_ERROR:
        return "No error is far above its bound, so this may be rounding from a rearranged formula"
    return ""


def _are_float32_values(values: list[float]) -> bool:
    """Return whether each of `values` is a float32, or has at most the 9 digits that print one."""
    return all(
        value in (as_float32, float(f"{value:.9g}"))
        for value, as_float32 in zip(values, array("f", values))
    )


def _find_cause(
    port: PortAdapter, failure: Failure, operation_failures: list[Failure], plan: RunPlan
) -> str:
    """Return a description of the known defect that explains `failure`, or UNKNOWN_CAUSE.

    A single reply can match a defect by coincidence, especially if it is 0 or a label. So the
    defect must also reproduce the replies to other failed cases and to the ordinary cases.
    """
    request = failure.request
    is_large_fit = request.base_operation == "fit" and request.size > MAX_CONFIRMING_CASE_SIZE
    if math.isinf(failure.excess) or is_large_fit:
        return UNKNOWN_CAUSE

    failed_exchange = Exchange(request, failure.got)
    ordinary_exchanges = _collect_ordinary_exchanges(port, request.function_name, plan)
    if request.base_operation not in PREDICTION_OPERATIONS:
        without_l1 = [exchange for exchange in ordinary_exchanges if not exchange.request.l1]
        cause = diagnose_scale_factors([*without_l1, failed_exchange], plan.profile)
        if cause:
            return cause

    exchanges = [failed_exchange]
    for other in _sample_confirming_failures(failure, operation_failures):
        exchanges.append(Exchange(other.request, other.got))
    exchanges += [exchange for exchange in ordinary_exchanges if exchange not in exchanges]
    return diagnose_replies(exchanges, plan.profile) or UNKNOWN_CAUSE


def _sample_confirming_failures(
    failure: Failure, operation_failures: list[Failure]
) -> list[Failure]:
    """Return an evenly spaced sample of the `operation_failures` that may have the same cause."""
    candidates = [
        other
        for other in operation_failures
        if other.name != failure.name
        and math.isfinite(other.excess)
        and other.request.size <= MAX_CONFIRMING_CASE_SIZE
    ]
    if failure.request.base_operation not in ("classify", "fit"):
        # A port may have one defect in the tails and another elsewhere.
        candidates = [other for other in candidates if other.dimension == failure.dimension]
    stride = len(candidates) // MAX_CONFIRMING_CASES + 1
    return candidates[::stride]


def _collect_ordinary_exchanges(port: PortAdapter, operation: str, plan: RunPlan) -> list[Exchange]:
    """Return the replies of `port` to the ordinary cases of `operation`, even skipped ones."""
    exchanges = []
    for case in plan._replace(shapes=(), user_table=None).generate_cases():
        is_ordinary = case.dimension == "formula" or case.table_name in SCALE_FACTOR_CASE_NAMES
        if is_ordinary and case.request.function_name == operation and supports_case(port, case):
            port.send_request(case.request)
            with contextlib.suppress(InvalidReplyError):
                exchanges.append(Exchange(case.request, port.receive_reply()))
    return exchanges
