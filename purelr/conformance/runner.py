"""`check`, and the loop that runs the cases and builds the report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from purelr.conformance.custom_cases import (
    READING_OPTIONS,
    find_superseded_names,
    get_skip_reason,
    read_user_table,
    validate_shapes,
)
from purelr.conformance.error_bounds import ExpectedReply
from purelr.conformance.execution import run_case, supports_case
from purelr.conformance.function_adapter import FunctionAdapter
from purelr.conformance.investigation import NONDETERMINISTIC_CAUSE, investigate_failures
from purelr.conformance.protocol import Case, PortAdapter, PortTerminatedError, ToleranceProfile
from purelr.conformance.results import Failure, PortFailed, Report
from purelr.conformance.run_plan import RunPlan
from purelr.conformance.time_estimate import is_too_slow
from purelr.errors import InputError

TOO_SLOW_REASON = "large cases, on which the port's time is quadratic and would exceed the timeout"


def check(
    port: object,
    strict: bool = False,
    only: str | Sequence[str] | None = None,
    seed: int = 0,
    float32: bool = False,
    *,
    skip: str | Sequence[str] | None = None,
    tolerance: float | None = None,
    ties: str | None = None,
    shapes: Sequence[tuple[int, int]] = (),
    data: Any = None,
    quick: bool = False,
    require: str | Sequence[str] | None = None,
    convention: str = "protocol",
    timeout: float = 10.0,
    **keywords: Any,
) -> Report:
    """Test an implementation of logistic regression against correctly rounded values.

    docs/reference/ports.md specifies the operations and lists the cases.

    Parameters
    ----------
    port : module or object
        Has a function `op(X, y, intercept, coefficients)` for each operation that it implements:
        `predict`, `classify`, `cost`, `gradient`, `hessian`, `descend`, `fit`, `softmax_predict`,
        `softmax_cost`, `softmax_gradient` or `softmax_fit`. The arguments are lists, which must
        not be modified. A function is also tested with each of the keywords `l2`, `weights` and
        `l1` that it accepts. `descend` also receives `alpha` and `steps`.
    strict : bool, default=False
        Also require relative accuracy in the tails of the sigmoid. In float64, also tighten the
        default `tolerance` and require fits of the hard tables.
    only : str or sequence of str, default=None
        Run only the cases whose names match any of these globs, such as "cost/*".
    seed : int, default=0
        The seed of the random cases.
    float32 : bool, default=False
        Make every input exact in single precision, and widen the bounds accordingly. The
        attribute `port.float32 = True` has the same effect.
    skip : str or sequence of str, default=None
        Skip the cases whose names match any of these globs.
    tolerance : float, default=None
        The largest allowed distance of a fit from the optimum, between 0 and 1. None means
        1e-4, or 1e-6 with `strict`. In float32 it is 1e-2, or 0.1 above 65,536 rows.
    ties : {"negative", "positive", "any"}, default=None
        The class that `classify` must give a row with z = 0. None means the attribute
        `port.ties` if there is one, and otherwise "negative". The protocol's spellings, such as
        "ties-positive", are also accepted.
    shapes : sequence of (int, int), default=()
        Also test generated tables with these numbers of rows and columns.
    data : path-like or (X, y), default=None
        Also test this table, which is read as `fit` reads it with `multiclass=True`.
    quick : bool, default=False
        Run only a few hundred small cases, chosen to detect the most defects.
    require : str or sequence of str, default=None
        Fail if the port lacks one of these operations. The port's other public functions are then
        not examined for a misnamed operation.
    convention : {"protocol", "textbook"}, default="protocol"
        With "textbook", the port has any of these functions, with the signatures and meanings
        that they have in `purelr.core`: `probabilities`, `classify`, `log_likelihood`, `cost`,
        `gradient`, `hessian`, `gradient_step` and `gradient_ascent`.
    timeout : float, default=10.0
        Skip a large built-in case if the port's time is quadratic in the rows or the columns, and
        is estimated to exceed this many seconds. The report lists such cases as not tested.
    **keywords
        The options of `fit` that apply to `data`: `label`, `features`, `ignore`, `categorical`,
        `numeric`, `missing`, `drop_missing`, `header`, `encoding`, `decimal` and `delimiter`.

    Returns
    -------
    Report
        The numbers of passed and skipped cases, and a summary of what was and was not tested.

    Raises
    ------
    PortFailed
        If any case fails, which includes an exception in a function of `port`, or if a required
        operation is missing. This is an AssertionError, whose attribute `report` has the failures.
    InputError
        If an argument or the table in `data` is invalid; if `port` has no operation, or seems
        to have misnamed an operation, `l2` or `weights`; or if no case is left to run.
    OSError
        If `data` cannot be opened.
    """
    __tracebackhide__ = True  # pytest then shows the report, and not this function's source.
    for name in keywords:
        if name not in READING_OPTIONS:
            raise TypeError(f"check() got an unexpected keyword argument {name!r}")
    profile = ToleranceProfile(
        strict=strict,
        float32=float32 or getattr(port, "float32", False) is True,
        ties=str(ties or _get_declared_tie_rule(port)).removeprefix("ties-"),
        tolerance=tolerance,
    )
    plan = RunPlan(
        profile=profile,
        seed=seed,
        only=_list_strings(only),
        skip=_list_strings(skip),
        shapes=validate_shapes(shapes),
        user_table=read_user_table(data, **keywords),
        quick=quick,
        convention=convention,
        require=_list_strings(require),
        timeout=timeout,
    )
    plan.validate_settings()
    report = run_conformance(
        FunctionAdapter(port, plan),
        plan,
        format_rerun=lambda rerun_plan: _format_python_call(rerun_plan, keywords),
        show_progress=lambda status: None,
    )
    if report.failures:
        raise PortFailed(report)
    return report


def _list_strings(value: str | Sequence[str] | None) -> list[str]:
    """Return an argument that may be one string, several or None, as a list."""
    return [value] if isinstance(value, str) else list(value or ())


def _get_declared_tie_rule(port: object) -> str:
    """Return `port.ties` if it is a string, and otherwise the default rule."""
    tie_rule = getattr(port, "ties", None)
    return tie_rule if isinstance(tie_rule, str) else ToleranceProfile().ties


def _format_python_call(plan: RunPlan, reading_options: dict[str, Any]) -> str:
    """Return the source of a call to `check` that runs `plan`, omitting default arguments."""
    profile = plan.profile
    keywords = {
        "only": plan.only[0] if len(plan.only) == 1 else plan.only,
        "skip": plan.skip,
        "strict": profile.strict,
        "float32": profile.float32,
        "ties": None if profile.ties == ToleranceProfile().ties else profile.ties,
        "tolerance": profile.tolerance,
        "seed": plan.seed,
        "shapes": plan.shapes,
        "quick": plan.quick,
        "require": plan.require,
        "convention": plan.convention if plan.convention == "textbook" else None,
    }
    arguments = ["port"]
    arguments += [f"{name}={value!r}" for name, value in keywords.items() if value]
    if plan.user_table is not None:
        arguments.append("data=data")
        arguments += [f"{name}={value!r}" for name, value in reading_options.items()]
    return f"purelr.oracle.check({', '.join(arguments)})"


def run_conformance(
    port: PortAdapter,
    plan: RunPlan,
    format_rerun: Callable[[RunPlan], str],
    show_progress: Callable[[str], None],
) -> Report:
    """Run the cases of `plan` against `port`, and return the report.

    `format_rerun` returns the command or call that runs a plan, for `Failure.rerun`.
    `show_progress` is called with a status line before each case.
    """
    report = Report(port.capabilities, plan.operations)
    missing = [operation for operation in plan.require if operation not in port.capabilities]
    if missing:
        implemented = ", ".join(port.capabilities) or "no operation"
        problem = f"the port lacks the required {' and '.join(missing)}. It has {implemented}."
        report.failures.append(Failure.from_stage("require", problem, format_rerun(plan)))
        return report

    all_cases = plan.generate_cases()
    selected_cases = plan.select_cases(all_cases)
    cases_to_run = [
        case for case in selected_cases if supports_case(port, case) and not plan.skips_case(case)
    ]
    if not cases_to_run:
        raise InputError(
            "no case is left to run: each selected case is skipped, or requires an operation or "
            "option that the port does not declare."
        )

    superseded_names = find_superseded_names(cases_to_run)
    cases_to_run = [case for case in cases_to_run if case.name not in superseded_names]
    run = _run_cases(port, cases_to_run, plan, report, show_progress)
    if not report.tested_capabilities:
        raise InputError(f"no case is left to run except {' and '.join(run.skip_counts)}.")

    failures = investigate_failures(port, run.failures, plan)
    if run.fatal_failure is not None:
        failures.insert(0, run.fatal_failure)
    for failure in failures:
        rerun = format_rerun(_make_rerun_plan(failure, plan))
        report.failures.append(failure._replace(rerun=rerun))

    executed_count = report.passed + report.failed
    report.skipped = len(selected_cases) - len(superseded_names) - executed_count
    report.omissions = [f"{count} {reason}" for reason, count in run.skip_counts.items()]
    supported_cases = [case for case in all_cases if supports_case(port, case)]
    report.omissions += _describe_omissions(
        supported_cases,
        plan,
        excluded_count=len(supported_cases) - len(superseded_names) - len(cases_to_run),
        unreached_count=len(cases_to_run) - sum(run.skip_counts.values()) - executed_count,
    )
    return report


class _RunOutcome(NamedTuple):
    """The cases of a run that did not pass."""

    failures: list[Failure]  # those after which the port could continue
    fatal_failure: Failure | None  # the one that terminated the port
    skip_counts: Counter[str]  # the number of cases that were skipped, by reason


def _run_cases(
    port: PortAdapter,
    cases: list[Case],
    plan: RunPlan,
    report: Report,
    show_progress: Callable[[str], None],
) -> _RunOutcome:
    """Run `cases` until `port` terminates, recording the requests and the passes in `report`."""
    failures = []
    fatal_failure = None
    skip_counts: Counter[str] = Counter()
    for case_number, case in enumerate(cases, start=1):
        show_progress(f"{case_number}/{len(cases)} {case.name}")
        try:
            skip_reason = get_skip_reason(case)
            if not skip_reason and is_too_slow(port, case, plan.timeout):
                skip_reason = TOO_SLOW_REASON
            if skip_reason:
                skip_counts[skip_reason] += 1
                continue
            report.record_request(case.request)
            outcome = run_case(port, case, plan.profile)
        except PortTerminatedError as error:
            report.record_request(case.request)
            expected = ExpectedReply(case.request, plan.profile)
            fatal_failure = Failure.from_case(case, problem=str(error), expected=expected.values)
            break
        if isinstance(outcome, Failure):
            failures.append(outcome)
        else:
            report.record_pass(excess=outcome)
    return _RunOutcome(failures, fatal_failure, skip_counts)


def _make_rerun_plan(failure: Failure, plan: RunPlan) -> RunPlan:
    """Return `plan`, narrowed to the case of `failure` if that is enough to reproduce it."""
    depends_on_earlier_calls = (
        failure.cause == NONDETERMINISTIC_CAUSE or failure.dimension == "state"
    )
    if depends_on_earlier_calls:
        return plan
    return plan._replace(only=[failure.name], skip=())


def _describe_omissions(
    supported_cases: list[Case], plan: RunPlan, excluded_count: int, unreached_count: int
) -> Iterator[str]:
    """Yield a clause for each thing that `plan` did not test although the port supports it."""
    profile = plan.profile
    if plan.quick:
        yield "large tables and most other cases, which quick mode omits"
    if excluded_count:
        yield f"{excluded_count} of the port's cases, which you excluded"
    if unreached_count:
        yield f"{unreached_count} of the port's cases, which were pending when it terminated"

    supports_user_table = any(case.dimension == "data" for case in supported_cases)
    if plan.user_table is not None and not supports_user_table:
        class_count = plan.user_table.class_count
        yield f"your table, because the port has no operation for {class_count} classes"

    if not profile.strict:
        yield "relative accuracy in the tails, which requires strict mode"
    supports_fit = any(case.request.base_operation == "fit" for case in supported_cases)
    if supports_fit and (profile.float32 or not profile.strict) and not plan.quick:
        yield "the hard tables, which require strict mode and float64"
