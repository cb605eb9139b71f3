"""The results of `check`: the failures, what was and was not tested, and their text."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from purelr.conformance.protocol import OPERATIONS, PORT_OPTIONS, Capabilities, Case, Reply, Request
from purelr.conformance.textbook import format_textbook_call

UNKNOWN_CAUSE = "unknown"
MAX_DISPLAYED_CHARACTERS = 600  # A request or a reply can be megabytes long.
MAX_DISPLAYED_CASE_NAMES = 6  # One operation can have hundreds of failures.
FIELD_LABEL_WIDTH = len("likely cause: ")

Operations = Mapping[str, Sequence[str]]  # Each has the options that apply to it.


class Failure(NamedTuple):
    """A case that the port failed. `str(failure)` is its entry in the report.

    Attributes
    ----------
    name : str
        The name of the case, which `only` and `skip` match.
    note : str
        What the case tests. This is not necessarily what is wrong with the port.
    request : Request
        The input. It has no rows if the port failed at `hello`, `require` or `end-of-input`.
    dimension : str
        The category of the case, as listed in docs/reference/ports.md.
    problem : str
        A description of what was observed.
    excess : float
        The error divided by its bound. It is infinite if the reply could not be compared.
    expected, got : list of float or None
        The correct reply and the port's reply.
    cause : str
        A known defect that reproduces the reply, or "unknown".
    conditions : tuple of str
        What the failure needs, such as "passes with l2 = 0". Each statement is about `request`,
        and was confirmed by rerunning the port. Only a failure that is `shown` has any.
    rerun : str
        The command or call that reproduces the failure.
    shown : str
        Why the report shows this failure in full: it is the "ordinary", "worst" or "smallest"
        failure of its operation. It is "" if the report only lists the name.
    """

    name: str
    note: str
    request: Request
    dimension: str
    problem: str
    excess: float = math.inf
    expected: Reply = None
    got: Reply = None
    cause: str = UNKNOWN_CAUSE
    rerun: str = ""
    shown: str = ""
    conditions: tuple[str, ...] = ()

    @classmethod
    def from_stage(cls, stage: str, problem: str, rerun: str) -> Failure:
        """Return a failure in `stage`, such as "hello", which is not a case."""
        request = Request(op=stage, X=(), y=[], w=[], theta=())
        return cls(name=stage, note="", request=request, dimension="", problem=problem, rerun=rerun)

    @classmethod
    def from_case(cls, case: Case, problem: str, expected: Reply) -> Failure:
        """Return a failure of `case` with the description `problem` and the `expected` reply."""
        return cls(
            name=case.name,
            note=case.note,
            request=case.request,
            dimension=case.dimension,
            problem=problem,
            expected=expected,
        )

    @property
    def case(self) -> Case:
        return Case(name=self.name, note=self.note, request=self.request, dimension=self.dimension)

    def __str__(self) -> str:
        fields = {}
        if self.request.X:
            fields["input"] = _truncate_text(_format_request(self.request))
            fields["expected"] = _format_reply(self.expected) or "none"
        fields["got"] = _format_reply(self.got)
        fields["problem"] = self.problem
        continuation = "\n  " + " " * FIELD_LABEL_WIDTH
        fields["conditions"] = continuation.join(self.conditions)
        if self.cause != UNKNOWN_CAUSE:
            fields["likely cause"] = self.cause
        fields["rerun"] = self.rerun

        title = f"FAIL {self.name}"
        if self.shown == "worst":
            title += " (largest error)"
        lines = [
            f"  {label + ':':{FIELD_LABEL_WIDTH}}{text}" for label, text in fields.items() if text
        ]
        return "\n".join([title, *lines])


class Report:
    """The result of `check`. It is true if no case failed, and `str(report)` is its text.

    Attributes
    ----------
    passed, failed, skipped : int
        The numbers of cases.
    failures : list of Failure
        Grouped by operation. Each group starts with the failures that are shown in full.
    untested : list of str
        The operations that the port does not implement, followed by each of "l2", "weights" and
        "l1" that is not accepted by all of its operations to which the option applies.
    largest : dict
        For each operation that was tested, the largest numbers of "rows" and "columns".
    summary : str
        Two sentences: what was tested, and what was not.
    """

    def __init__(self, capabilities: Capabilities, operations: Operations = OPERATIONS) -> None:
        self._operations = operations
        self.passed = 0
        self.skipped = 0
        self.failures: list[Failure] = []
        self.untested = _list_missing_capabilities(capabilities, operations)
        self.largest: dict[str, dict[str, int]] = {}
        self.max_passing_excess = 0.0  # the largest error of a passing reply, divided by its bound
        self.tested_capabilities: Capabilities = {}  # those that the cases run so far required
        self.omissions: list[str] = []  # what was not tested, other than `untested`, and why
        self._largest_shape = (0, 0)  # of the table with the most cells

    def record_request(self, request: Request) -> None:
        """Add `request` to the record of what was tested."""
        tested_options = self.tested_capabilities.setdefault(request.function_name, set())
        tested_options.update(request.required_options)

        largest = self.largest.setdefault(request.function_name, {"rows": 0, "columns": 0})
        largest["rows"] = max(largest["rows"], request.row_count)
        largest["columns"] = max(largest["columns"], request.column_count)

        shape = (request.row_count, request.column_count)
        self._largest_shape = max(self._largest_shape, shape, key=math.prod)

    def record_pass(self, excess: float) -> None:
        """Count a passing reply, whose error was `excess` times its bound."""
        self.passed += 1
        self.max_passing_excess = max(self.max_passing_excess, excess)

    @property
    def failed(self) -> int:
        return len(self.failures)

    @property
    def summary(self) -> str:
        if not self.tested_capabilities:
            return "Tested: nothing.\nNot tested: every operation."
        return f"Tested: {self._describe_tested()}.\nNot tested: {self._describe_untested()}."

    def _describe_tested(self) -> str:
        """Return the tested operations, grouped by the options with which they were tested."""
        operations_by_options: dict[tuple[str, ...], list[str]] = {}
        for operation in self._operations:
            if operation in self.tested_capabilities:
                tested_options = self.tested_capabilities[operation]
                options = tuple(option for option in PORT_OPTIONS if option in tested_options)
                operations_by_options.setdefault(options, []).append(operation)

        clauses = []
        for options, operations in operations_by_options.items():
            clause = _join_names(operations)
            if options:
                clause += f", with {_join_names(options)}"
            clauses.append(clause)
        return "; ".join(clauses)

    def _describe_untested(self) -> str:
        clauses = []
        if self.untested:
            clauses.append("operations and options that the port does not declare")
        clauses += self.omissions
        return "; ".join(clauses) or "nothing for which there is a case"

    def format_text(self, shape_syntax: str = "shapes=[(m, n)]") -> str:
        """Return the report as text. `shape_syntax` is how the caller's users add a shape."""
        paragraphs = [
            _format_operation_failures(list(failures))
            for _, failures in groupby(
                self.failures, key=lambda failure: failure.request.function_name
            )
        ]
        if not self.failures:
            paragraphs.append(f"The worst error was {self.max_passing_excess:.0%} of its bound.")

        footer = f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped"
        footer += f"\n{self.summary}"
        if self.tested_capabilities:
            m, n = self._largest_shape
            footer += f"\nLargest table: {m}x{n}. To test a larger one, add {shape_syntax}."
        return "\n\n".join([*paragraphs, footer])

    def __bool__(self) -> bool:
        return not self.failures

    def __str__(self) -> str:
        return self.format_text()


class PortFailed(AssertionError):
    """Raised by `purelr.oracle.check` if any case fails.

    Attributes
    ----------
    report : Report
        The full result. Its text is the message of the exception.
    """

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def _list_missing_capabilities(capabilities: Capabilities, operations: Operations) -> list[str]:
    """Return the value of `Report.untested` for a port with `capabilities`."""
    missing = [operation for operation in operations if operation not in capabilities]
    for option in PORT_OPTIONS:
        applicable = [operation for operation in capabilities if option in operations[operation]]
        if not applicable or any(option not in capabilities[operation] for operation in applicable):
            missing.append(option)
    return missing


def _format_operation_failures(failures: list[Failure]) -> str:
    """Return the paragraph for one operation's `failures`: a few in full, and the rest by name."""
    first, *others = failures
    lines = [str(first)]
    lines += [str(failure) for failure in others if failure.shown]
    other_names = [failure.name for failure in others if not failure.shown]
    if other_names:
        name_list = ", ".join(other_names[:MAX_DISPLAYED_CASE_NAMES])
        if len(other_names) > MAX_DISPLAYED_CASE_NAMES:
            name_list += ", ..."
        lines.append(f"  {len(other_names)} more failed: {name_list}")
    return "\n".join(lines)


def _format_request(request: Request) -> str:
    """Return `request` as the port's author would recognize it."""
    return format_textbook_call(request) if request.textbook_function else request.format_line()


def _format_reply(reply: Reply) -> str:
    """Return the leading values of `reply` as text, or "" if it has none."""
    if reply is None:
        return ""
    leading_values = reply[:MAX_DISPLAYED_CHARACTERS]  # Each takes at least one character.
    return _truncate_text(" ".join(map(repr, leading_values)))


def _truncate_text(text: str) -> str:
    if len(text) <= MAX_DISPLAYED_CHARACTERS:
        return text
    return text[:MAX_DISPLAYED_CHARACTERS] + " ..."


def _join_names(names: Sequence[str]) -> str:
    """Return one or more `names` in the form "a, b and c"."""
    *leading, last = names
    return f"{', '.join(leading)} and {last}" if leading else last
