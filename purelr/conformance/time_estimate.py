"""Detection of a port whose time is quadratic in the rows or the columns.

A gradient that recomputes z for each coefficient is correct, but needs minutes for 66,001 columns.
A Python function cannot be interrupted portably, so its time is extrapolated from small parts.
"""

from __future__ import annotations

import contextlib
from time import perf_counter

from purelr.conformance.protocol import Case, InvalidReplyError, PortAdapter, Request
from purelr.conformance.shrinking import COLUMNS, ROWS

MIN_PROBED_COUNT = 4000  # With fewer rows and columns, even a quadratic time is about a second.
DOUBLING_COUNT = 5  # The larger of the two timed parts is 2⁻⁵ of the table.
# Doubling the size multiplies a linear time by 2, and a quadratic time by 4.
MIN_QUADRATIC_RATIO = 3
QUADRATIC_RATIO = 4
TRIAL_COUNT = 3  # Every trial must agree, since a pause or a compilation can slow down one.


def is_too_slow(port: PortAdapter, case: Case, timeout: float) -> bool:
    """Return whether `port` has a quadratic time that would exceed `timeout` seconds on `case`.

    This is False for a fit, since a part may have no optimum, and for a table that the user chose.
    """
    request = case.request
    axis = ROWS if request.row_count > request.column_count else COLUMNS
    count = axis.get_count(request)
    if count < MIN_PROBED_COUNT or request.base_operation == "fit" or case.is_custom:
        return False

    part_count = count >> DOUBLING_COUNT
    larger = axis.select_indices(request, range(part_count))
    smaller = axis.select_indices(request, range(part_count // 2))
    for _ in range(TRIAL_COUNT):
        seconds = _time_request(port, larger)
        if seconds * QUADRATIC_RATIO**DOUBLING_COUNT <= timeout:
            return False
        if seconds < MIN_QUADRATIC_RATIO * _time_request(port, smaller):
            return False
    return True


def _time_request(port: PortAdapter, request: Request) -> float:
    """Return the seconds that `port` takes to reply to `request`."""
    start = perf_counter()
    port.send_request(request)
    with contextlib.suppress(InvalidReplyError):
        port.receive_reply()
    return perf_counter() - start
