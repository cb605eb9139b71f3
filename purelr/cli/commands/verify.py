"""Prove whether coefficients are the optimum for DATA, and diagnose them if they are not. MODEL is
a saved model, or a coefficient file from any library, as for import.
"""

from __future__ import annotations

import math
import os
import sys
from argparse import ArgumentParser, Namespace

from purelr.cli import arguments
from purelr.cli.output import print_json, print_notes, print_text
from purelr.cli.path_checks import check_output_paths
from purelr.cli.progress import Progress
from purelr.cli.suggestions import format_flags, quote_for_cmd, quote_for_posix
from purelr.model.coefficient_parsing import parse_coefficients
from purelr.options.definitions import OPTIONS, Options
from purelr.report.verification_report import Reproduction, verify_and_write_report
from purelr.same_model import MODEL_VERSIONS
from purelr.serialization.coefficient_reader import read_coefficient_file
from purelr.serialization.model_reader import deserialize_model
from purelr.utils.formatting import render_text
from purelr.verification import summary
from purelr.verification.row_check import find_row_check_error
from purelr.verification.verifier import VerificationContext, verify_coefficient_set, verify_model


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `purelr verify` to `parser`."""
    parser.add_argument(
        "model", metavar="MODEL", help="a saved model, or a JSON or CSV file of coefficients"
    )
    arguments.add_data_and_option_arguments(parser, "verify")


def run(args: Namespace) -> int:
    """Print the verdict for `args`. Return the exit status: 0 for "optimal", and otherwise 1."""
    options = arguments.build_options(args, "verify")
    input_paths = [args.model, args.data]
    check_output_paths(input_paths, [options.certificate, options.report])
    with Progress("verifying"):
        context = verify_and_write_report(
            lambda: _verify_model_file(args.model, args.data, options),
            options,
            input_paths,
            lambda context: _describe_reproduction(args, context),
        )
    print_notes(context.prepared.data.notes)
    if args.json:
        print_json(_serialize_verification(context))
    else:
        sections = [
            summary.describe_problem(context.prepared),
            _format_verdict(context),
            *summary.format_coefficient_comparison(context, format_spec=""),
        ]
        print_text(render_text(sections))
    return 0 if context.verification.verdict == "optimal" else 1


def _verify_model_file(model_path: str, data_path: str, options: Options) -> VerificationContext:
    """Verify the saved model or the bare coefficients in `model_path` against `data_path`."""
    document = read_coefficient_file(model_path)
    is_saved_model = "format" in document
    if is_saved_model:
        return verify_model(deserialize_model(document, model_path), data_path, options)
    return verify_coefficient_set(parse_coefficients(document), data_path, options)


def _describe_reproduction(args: Namespace, context: VerificationContext) -> Reproduction:
    """Return the shell commands that repeat the verification in `args` and check its certificate.

    They are listed in the report. They write a certificate, and do not overwrite the report. A
    checker is omitted if it cannot read the input of `context` that it would check.
    """
    option_values = {name: value for name, value in vars(args).items() if name in OPTIONS}
    report_path = option_values.pop("report") or ""
    report_stem = os.path.splitext(os.path.basename(report_path))[0]
    certificate_path = args.certificate or f"{report_stem}.certificate.json"
    option_values["certificate"] = certificate_path

    # Convert the two options that were parsed into dicts back to their command-line syntax.
    baselines = option_values.pop("baseline") or {}
    flags = [format_flags({"baseline": f"{name}={level}"}) for name, level in baselines.items()]
    if isinstance(args.class_weight, dict):
        option_values["class_weight"] = [
            f"{label}={weight!r}" for label, weight in args.class_weight.items()
        ]
    explicit_values = {name: value for name, value in option_values.items() if value is not None}
    flags.append(format_flags(explicit_values))

    model = _quote_path(args.model)
    data = _quote_path(args.data)
    certificate = _quote_path(certificate_path)
    commands = [f"purelr verify {model} {data} {' '.join(flags)}"]
    if context.model and read_coefficient_file(args.model)["version"] in MODEL_VERSIONS:
        commands.append(f"python3 -m purelr.same_model {certificate} {model}")
    notes = []
    if error := find_row_check_error(context, args.data):
        notes.append(f"The row checker is omitted, because it does not confirm this table. {error}")
    else:
        commands.append(f"python3 -m purelr.same_rows {certificate} {data}")
    return Reproduction([*commands, f"python3 -m purelr.proof {certificate}"], notes)


def _quote_path(path: str) -> str:
    """Return `path` as one positional argument for this platform's shell."""
    if path.startswith("-"):  # It would be parsed as a flag.
        path = f"./{path}"
    return quote_for_cmd(path) if os.name == "nt" else quote_for_posix(path)


def _serialize_verification(context: VerificationContext) -> dict[str, object]:
    """Return the JSON output for `context`."""
    result = context.verification
    prepared = context.prepared
    # JSON cannot represent infinity.
    distance = sys.float_info.max if result.distance == math.inf else result.distance
    document: dict[str, object] = {
        "verdict": result.verdict,
        "causes": result.causes,
        "distance": distance,
        "digits": result.digits,
        "optimum": result.optimum,
        "l2": result.l2,
        "fitting_l2": result.fitting_l2,
        "max_probability_change": result.max_probability_change,
        "changed_predictions": result.changed_predictions,
        "reproduced": result.reproduced,
        "rows": result.rows,
        "fitted_rows": result.fitted_rows,
    }
    if result.refusal is not None:
        document["reason"] = result.refusal.reason
        document["columns"] = result.refusal.columns
        document["message"] = result.refusal.message
    document["objective"] = summary.describe_objective(prepared)
    document["label"] = prepared.data.roles["label"]
    document["classes"] = prepared.data.encoder.classes
    document["l1"] = prepared.options.l1
    return document


def _format_verdict(context: VerificationContext) -> str:
    """Return the verdict in `context`, with its causes and its effect on the predictions."""
    result = context.verification
    if result.refusal is not None:
        return f"no-optimum: {result.refusal.message}"
    tolerance = context.prepared.options.tolerance
    lines = [f"{result.verdict}: distance {result.distance:.2g}, tolerance {tolerance:g}."]
    lines += [f"  {sentence}" for sentence in summary.describe_causes(result)]
    if result.verdict != "optimal":
        lines.append(
            f"At the optimum, a probability changes by up to {result.max_probability_change:.2g}, "
            f"and the predicted class changes in {result.changed_predictions:,} of "
            f"{result.rows:,} rows."
        )
    return "\n".join(lines)
