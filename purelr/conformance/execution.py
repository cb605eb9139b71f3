"""Running a single case against a port."""

from __future__ import annotations

from purelr.conformance.error_bounds import ExpectedReply
from purelr.conformance.protocol import Case, InvalidReplyError, PortAdapter, ToleranceProfile
from purelr.conformance.results import Failure


def supports_case(port: PortAdapter, case: Case) -> bool:
    """Return whether `port` declares the operation and the options that `case` requires."""
    request = case.request
    if request.function_name not in port.capabilities:
        return False
    return request.required_options <= port.capabilities[request.function_name]


def run_case(
    port: PortAdapter, case: Case, profile: ToleranceProfile, expected: ExpectedReply | None = None
) -> Failure | float:
    """Send `case` to `port`, and compare the reply with the bounds of `profile`.

    `expected` is the expected reply, if the caller has already computed it. Returns a Failure, or
    for a passing reply its error divided by its bound. Raises PortTerminatedError if the port
    cannot continue.
    """
    # Send first, so that a subprocess computes its reply while the expected one is computed here.
    port.send_request(case.request)
    expected = expected or ExpectedReply(case.request, profile)
    try:
        reply = port.receive_reply()
    except InvalidReplyError as error:
        return Failure.from_case(case, problem=str(error), expected=expected.values)

    deviation = expected.compare_reply(reply)
    if deviation.is_within_bound:
        return deviation.excess
    failure = Failure.from_case(case, problem=deviation.problem, expected=expected.values)
    return failure._replace(excess=deviation.excess, got=reply)
