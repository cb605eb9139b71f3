"""Test a port against exact values: purelr check -- ./my-port
The protocol and short examples are in docs/reference/ports.md.
"""

from __future__ import annotations

import json
import math
import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial

from purelr.cli.arguments import add_option_arguments
from purelr.cli.output import print_json, print_text
from purelr.cli.path_checks import check_output_paths
from purelr.cli.progress import Progress
from purelr.cli.suggestions import format_flags
from purelr.conformance.custom_cases import (
    READING_OPTIONS,
    get_skip_reason,
    read_user_table,
    validate_shapes,
)
from purelr.conformance.error_bounds import ExpectedReply
from purelr.conformance.protocol import DEFAULT_TIMEOUT, Case, PortTerminatedError, ToleranceProfile
from purelr.conformance.results import Failure, Report
from purelr.conformance.run_plan import RunPlan
from purelr.conformance.runner import run_conformance
from purelr.conformance.subprocess_adapter import SubprocessAdapter
from purelr.errors import InputError
from purelr.utils.atomic_write import open_atomic
from purelr.utils.class_shape import split_theta

# A failure's request is null in the JSON above this `Request.size`, since the requests of a run
# could otherwise take gigabytes.
MAX_JSON_REQUEST_SIZE = 1_000_000


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `purelr check` to `parser`."""
    parser.add_argument(
        "command", nargs="*", metavar="COMMAND", help="the port and its arguments, after --"
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="also require relative accuracy in the tails, and fits of the hard tables",
    )
    parser.add_argument(
        "--quick",
        action="store_true",
        help="run only a few hundred small cases, chosen to detect the most defects",
    )
    parser.add_argument(
        "--require",
        metavar="OP,OP",
        type=lambda text: text.split(","),
        action="extend",
        help="fail if the port lacks one of these operations, such as cost,gradient",
    )
    parser.add_argument(
        "--only",
        metavar="GLOB",
        action="append",
        help="run only the cases whose names match, such as 'cost/*'; may be repeated",
    )
    parser.add_argument(
        "--skip",
        metavar="GLOB",
        action="append",
        help="skip the cases whose names match; may be repeated",
    )
    parser.add_argument(
        "--shape",
        metavar="MxN",
        type=_parse_shape,
        action="append",
        help="also test tables of M rows and N columns; may be repeated",
    )
    parser.add_argument(
        "--data", metavar="FILE", help="also test this table, read as `purelr fit` reads it"
    )
    parser.add_argument(
        "--tolerance", type=float, help="the largest allowed distance of a fit from the optimum"
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="the seed of the random cases (default: 0)"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=DEFAULT_TIMEOUT,
        help="seconds to wait for each reply; a large case that a quadratic port would not "
        f"finish in this time is skipped (default: {DEFAULT_TIMEOUT:g})",
    )
    parser.add_argument(
        "--export", metavar="FILE", help="write the cases, expected values and bounds as JSON"
    )
    parser.add_argument(
        "--float32", action="store_true", help="with --export and no port: the float32 cases"
    )
    add_option_arguments(parser, "fit", READING_OPTIONS)


def _parse_shape(text: str) -> tuple[int, int]:
    """Return the numbers of rows and columns in `text`, which has the form MxN."""
    try:
        row_count, column_count = map(int, text.split("x"))
    except ValueError:
        message = f"invalid shape {text!r}: expected MxN, such as 200000x50"
        raise ArgumentTypeError(message) from None
    return row_count, column_count


def run(args: Namespace) -> int:
    """Test the port in `args`, export the cases, or both. Return the exit status."""
    _validate_arguments(args)
    profile = ToleranceProfile(strict=args.strict, float32=args.float32, tolerance=args.tolerance)
    shapes = validate_shapes(args.shape or ())

    report = Report(capabilities={})
    exported_count = 0
    with Progress("generating the cases") as progress:
        plan = RunPlan(
            profile=profile,
            seed=args.seed,
            only=args.only or (),
            skip=args.skip or (),
            shapes=shapes,
            user_table=read_user_table(args.data, **_get_reading_options(args)),
            quick=args.quick,
            require=args.require or (),
            timeout=args.timeout,
        )
        plan.validate_settings()
        if args.command:
            plan, report = _test_port(args, plan, progress)
        if args.export:
            exported_count = _export_cases(args.export, plan)

    if args.json:
        print_json(_build_report_json(report, exported_count))
    elif args.command:
        print_text(report.format_text(shape_syntax="--shape MxN"))
    else:
        print_text(f"Wrote {exported_count} cases to {args.export}.")
    return 1 if report.failures else 0


def _validate_arguments(args: Namespace) -> None:
    """Raise InputError if `args` is incomplete, inconsistent or out of range."""
    if not args.command and not args.export:
        raise InputError("specify the port to test, as in: purelr check -- ./my-port")
    if args.command and args.float32:
        raise InputError(
            "--float32 cannot be used with a port. Declare float32 in the port's reply to `hello`."
        )
    if args.require and not args.command:
        raise InputError("--require applies only to a port. To export some operations, use --only.")
    check_output_paths([*args.command, args.data], [args.export])


def _get_reading_options(args: Namespace) -> dict[str, object]:
    """Return the options for --data that `args` sets."""
    values = {name: getattr(args, name) for name in READING_OPTIONS}
    return {name: value for name, value in values.items() if value is not None}


def _test_port(args: Namespace, plan: RunPlan, progress: Progress) -> tuple[RunPlan, Report]:
    """Run `args.command`. Return `plan` with the settings that it declared, and the report."""
    format_rerun = partial(_format_command_line, args)
    port = SubprocessAdapter(args.command, args.timeout)
    report = Report(capabilities={})
    stage = "hello"
    try:
        plan = plan._replace(profile=port.perform_handshake(plan.profile))
        report = run_conformance(port, plan, format_rerun, show_progress=progress.set_status)
        stage = "end-of-input"
        port.close_and_wait()
    except PortTerminatedError as error:
        # `run_conformance` reports termination during a case, so this is before or after them all.
        report.failures.insert(0, Failure.from_stage(stage, str(error), format_rerun(plan)))
    finally:
        port.kill_process()
    return plan, report


def _format_command_line(args: Namespace, plan: RunPlan) -> str:
    """Return the command line that runs `plan` on the port in `args`."""
    arguments = ["purelr", "check"]
    if args.strict:
        arguments.append("--strict")
    if args.quick:
        arguments.append("--quick")
    if args.require:
        arguments.append(f"--require={','.join(args.require)}")
    if args.tolerance is not None:
        arguments.append(f"--tolerance={args.tolerance}")
    if args.seed != 0:
        arguments.append(f"--seed={args.seed}")
    if args.timeout != DEFAULT_TIMEOUT:
        arguments.append(f"--timeout={args.timeout}")
    if args.data is not None:
        arguments.append(f"--data={args.data}")
        arguments += shlex.split(format_flags(_get_reading_options(args)))
    arguments += [f"--shape={m}x{n}" for m, n in plan.shapes]
    for glob in plan.only:
        arguments += ["--only", glob]
    for glob in plan.skip:
        arguments += ["--skip", glob]
    return shlex.join([*arguments, "--", *args.command])


def _build_report_json(report: Report, exported_count: int) -> dict[str, object]:
    """Return the output of --json for `report`."""
    return {
        "passed": report.passed,
        "failed": report.failed,
        "skipped": report.skipped,
        "failures": list(map(_build_failure_json, report.failures)),
        "exported": exported_count,
        "untested": report.untested,
        "largest": report.largest,
        "summary": report.summary,
    }


def _build_failure_json(failure: Failure) -> dict[str, object]:
    """Return the JSON object for `failure`."""
    request = failure.request
    includes_request = request.X and request.size <= MAX_JSON_REQUEST_SIZE
    return {
        "name": failure.name,
        "note": failure.note,
        "request": request.format_line() if includes_request else None,
        "dimension": failure.dimension,
        "problem": failure.problem,
        "excess": _encode_float(failure.excess),
        "expected": failure.expected,
        "got": None if failure.got is None else list(map(_encode_float, failure.got)),
        "cause": failure.cause,
        "conditions": list(failure.conditions),
        "rerun": failure.rerun,
        "shown": failure.shown,
    }


def _encode_float(value: float) -> float | str:
    """Return `value`, or its repr if it is NaN or infinite, since JSON has neither."""
    return value if math.isfinite(value) else repr(value)


def _export_cases(path: str, plan: RunPlan) -> int:
    """Write the cases of `plan` to `path` as JSON, and return their number."""
    cases = [
        case
        for case in plan.select_cases(plan.generate_cases())
        if not plan.skips_case(case) and not get_skip_reason(case)
    ]
    header = {
        "format": "purelr-cases",
        "version": 1,
        "strict": plan.profile.strict,
        "float32": plan.profile.float32,
        "ties": plan.profile.ties,
        "tolerance": plan.profile.tolerance,
        "seed": plan.seed,
    }
    # The file can exceed 100 MB, so the cases are streamed into the header's object, one per line.
    with open_atomic(path) as file:
        file.write(json.dumps(header).removesuffix("}") + ', "cases": [')
        separator = "\n"
        for case in cases:
            case_json = _build_case_json(case, plan.profile)
            file.write(separator + json.dumps(case_json, allow_nan=False, separators=(",", ":")))
            separator = ",\n"
        file.write("\n]}\n")
    return len(cases)


def _build_case_json(case: Case, profile: ToleranceProfile) -> dict[str, object]:
    """Return the exported JSON object for `case`, with the bounds of `profile`."""
    request = case.request
    expected = ExpectedReply(request, profile)
    intercept, coefficients = split_theta(request.theta)
    return {
        "name": case.name,
        "note": case.note,
        "dimension": case.dimension,
        "op": request.op,
        "needs": sorted({request.op, *request.required_options}),
        "X": request.X,
        "y": request.y,
        "weights": request.w,
        "intercept": intercept,
        "coefficients": coefficients,
        "l2": request.l2,
        "l1": request.l1,
        "alpha": request.alpha,
        "steps": request.steps,
        "request": request.format_line(),
        "expected": expected.values,
        "bounds": expected.bounds,
        "zeros": expected.zero_indices,
    }
