"""Rerunning a failed request with changes, and reducing it to the smallest size that fails."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from purelr.conformance.data_generation import round_request
from purelr.conformance.error_bounds import ExpectedReply
from purelr.conformance.execution import run_case, supports_case
from purelr.conformance.protocol import Case, PortAdapter, Request, ToleranceProfile
from purelr.conformance.results import Failure
from purelr.errors import PurelrError

# A search stops once the sum of `Request.size` over its requests exceeds this. That is enough to
# bisect any built-in table, and limits the search in a custom one to about ten seconds.
MAX_SEARCH_SIZE = 30_000_000
# A failure that no smaller part of the table shows needs this size, whatever else it needs.
MIN_LARGE_COUNT = 1000
# A pass is no evidence if every bound is above this fraction of the values.
MAX_INFORMATIVE_BOUND = 0.5


class Rerunner(NamedTuple):
    """Sends variations of the request of `case` to `port`."""

    port: PortAdapter
    case: Case
    profile: ToleranceProfile

    def run_request(self, request: Request) -> Failure | bool:
        """Return the port's failure on `request`, True if it passes, or False if inconclusive.

        A request is not sent if the port does not support it, or if it has no unique optimum.
        """
        request = round_request(request, self.profile.float32)
        case = self.case._replace(request=request)
        if not any(request.w) or not supports_case(self.port, case):
            return False
        try:
            expected = ExpectedReply(request, self.profile)
        except (PurelrError, ArithmeticError):  # The optimum or a value is out of float64's range.
            return False
        if expected.values is None:
            return False

        outcome = run_case(self.port, case, self.profile, expected)
        if isinstance(outcome, Failure):
            return outcome
        return min(expected.bounds) < MAX_INFORMATIVE_BOUND * max(1, *map(abs, expected.values))

    def passes_request(self, request: Request) -> bool:
        """Return whether the port conclusively passes `request`."""
        return self.run_request(request) is True


class Axis(NamedTuple):
    """One way in which a request can be made smaller."""

    singular: str
    plural: str
    get_count: Callable[[Request], int]
    select_indices: Callable[[Request, Sequence[int]], Request]
    min_count: int = 1

    def format_count(self, count: int) -> str:
        """Return `count` with its noun."""
        return f"{count:,} {self.singular if count == 1 else self.plural}"


ROWS = Axis("row", "rows", lambda request: request.row_count, Request.select_rows)
COLUMNS = Axis("column", "columns", lambda request: request.column_count, Request.select_columns)
CLASSES = Axis("class", "classes", lambda request: len(request.theta), Request.select_classes, 2)
STEPS = Axis(
    "step",
    "steps",
    lambda request: request.steps,
    lambda request, indices: request._replace(steps=len(indices)),
)


def list_axes(request: Request) -> list[Axis]:
    """Return the axes along which `request` could be smaller, within the protocol."""
    classes = CLASSES._replace(min_count=3) if request.op == "softmax_fit" else CLASSES
    axes = (ROWS, COLUMNS, classes, STEPS)
    return [axis for axis in axes if axis.get_count(request) > axis.min_count]


def shrink_failure(rerunner: Rerunner, failure: Failure, min_excess: float) -> Failure:
    """Return `failure` on the smallest part of its request that is found to fail.

    The error on that part is at least `min_excess` times its bound.
    """
    for axis in list_axes(failure.request):
        smaller = _search_axis(rerunner, failure, axis, min_excess, keeps_start=True)
        if failure.request.base_operation != "fit":
            failure = _search_axis(rerunner, smaller, axis, min_excess, keeps_start=False)
        # Fewer rows are closer to separable, so a solver may fail on them for another reason.
        elif axis is not ROWS or describe_size_condition(rerunner, smaller.request, axis):
            failure = smaller
    return failure


def _search_axis(
    rerunner: Rerunner, failure: Failure, axis: Axis, min_excess: float, *, keeps_start: bool
) -> Failure:
    """Return `failure` on a short prefix of `axis` if `keeps_start`, and otherwise a suffix."""
    request = failure.request
    indices = range(axis.get_count(request))
    low = axis.min_count - 1  # the largest count that did not reproduce the failure
    high = len(indices)  # the smallest count that did
    total_size = 0
    is_bisecting = False
    while high - low > 1 and total_size < MAX_SEARCH_SIZE:
        # The counts 2ᵏ + 1 are small at first, and just past the usual block sizes.
        next_block_edge = max(low + 1, 2 * low - 1)
        count = (low + high) // 2 if is_bisecting else min(next_block_edge, high - 1)
        part = axis.select_indices(request, indices[:count] if keeps_start else indices[-count:])
        total_size += part.size

        outcome = rerunner.run_request(part)
        # An exception and a wrong value are different defects, so one must not replace the other.
        if (
            isinstance(outcome, Failure)
            and (outcome.got is None) == (failure.got is None)
            and outcome.excess >= min_excess
        ):
            is_bisecting = is_bisecting or count == high - 1
            high = count
            failure = outcome._replace(shown=failure.shown)
        else:
            low = count
    return failure


def describe_size_condition(rerunner: Rerunner, request: Request, axis: Axis) -> str:
    """Return a statement that the failed `request` passes if shorter along `axis`, or ""."""
    count = axis.get_count(request)
    # Half the count is for a search that stopped early, or an error that grows with the size.
    for passing_count in sorted({count - 1, count // 2}, reverse=True):
        indices = list(range(passing_count))
        if passing_count < axis.min_count:
            break
        if not rerunner.passes_request(axis.select_indices(request, indices)):
            continue
        # If the size is what matters, the other end of the request does not fail at that size.
        suffix = axis.select_indices(request, range(count - passing_count, count))
        if isinstance(rerunner.run_request(suffix), Failure):
            continue
        # If the passing part also passes when padded to the same size, then the failure needs the
        # values that were removed, and not the size.
        padded_requests = (
            axis.select_indices(request, indices + [index] * (count - passing_count))
            for index in sorted({0, passing_count - 1})
        )
        if count < MIN_LARGE_COUNT and any(map(rerunner.passes_request, padded_requests)):
            break

        # The first statement implies a threshold, so it requires a failure above `count` too.
        larger_outcome = rerunner.run_request(_extend_axis(request, axis))
        failing_text = f"fails with {axis.format_count(count)}"
        if isinstance(larger_outcome, Failure):
            return f"{failing_text} and passes with {passing_count:,}"
        if larger_outcome:
            return f"{failing_text}, but passes with {passing_count:,} and with {count + 1:,}"
    return ""


def _extend_axis(request: Request, axis: Axis) -> Request:
    """Return `request` with one more element along `axis`, derived from the last."""
    count = axis.get_count(request)
    extended = axis.select_indices(request, [*range(count), count - 1])
    if axis is COLUMNS and request.base_operation == "fit":
        # With a duplicate column the optimum may not be unique, so the copy is rotated by one row.
        column = [row[-1] for row in request.X]
        return extended.replace_column(count, column[1:] + column[:1])
    return extended
