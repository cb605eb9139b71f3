"""The report of `verify`, for a reviewer who approves a model and is not a numerical analyst."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, Context
from pathlib import Path
from typing import NamedTuple

from purelr.errors import InputError
from purelr.model.prediction import compute_scores
from purelr.options.definitions import DEFAULTS, ROLES, Options
from purelr.report.html_page import (
    ReportHeader,
    render_element,
    render_section,
    render_text_element,
    write_page,
)
from purelr.report.metric_plots import render_metric_plots
from purelr.stats.evaluation import Evaluation, are_rows_independent
from purelr.training.estimation import evaluate_held_out_rows
from purelr.training.pipeline import build_fitted_model
from purelr.training.standard_errors import compute_fit_statistics
from purelr.utils.hashing import hash_file
from purelr.utils.version import __version__
from purelr.verification import summary
from purelr.verification.verifier import VerificationContext

OPTIMUM_DEFINITION = "The optimum is the set of coefficients that fits these rows best."
CLAIM_BY_VERDICT = {
    "optimal": "these coefficients are within a distance of {tolerance:g} of the unique optimum",
    "not-optimal": "the optimum is unique, and these coefficients are over {tolerance:g} from it",
    "no-optimum": "no unique set of coefficients fits these rows best",
}
PROOF_LIMITATIONS = (
    "Not proved: that the model and the table were read correctly, which same_model.py and "
    "same_rows.py check; any diagnosed cause; and the prediction changes and metrics above, "
    "which use floating-point arithmetic. "
    "This report does not show that the data is correct, that the model suits its purpose, or how "
    "it will perform on other rows."
)


class Reproduction(NamedTuple):
    """How to reproduce a verification."""

    commands: list[str]  # for the shell
    notes: list[str]  # on why a checker is omitted


def verify_and_write_report(
    run_verification: Callable[[], VerificationContext],
    options: Options,
    inputs: Sequence[object],
    describe_reproduction: Callable[[VerificationContext], Reproduction] | None = None,
) -> VerificationContext:
    """Return the result of `run_verification`, and write its report if `options.report` is set.

    `inputs` are the model and the data. Each that is a path is hashed before and after the
    verification, so that the report has the SHA-256 of the bytes that were verified.
    `describe_reproduction` returns how to reproduce the result.
    """
    if options.report is None:
        return run_verification()
    input_descriptions = _describe_inputs(inputs)
    context = run_verification()
    if _describe_inputs(inputs) != input_descriptions:
        raise InputError("an input file changed while it was read, so no report was written.")
    provenance = [
        *input_descriptions,
        _describe_certificate(options.certificate),
        _describe_options(options),
        f"Verified by purelr {__version__}.",
    ]
    sections_html = _render_sections(context, provenance)
    if describe_reproduction:
        commands, notes = describe_reproduction(context)
        commands_html = render_text_element("pre", "\n".join(commands))
        sections_html.append(render_section("To reproduce this result", notes, commands_html))
    write_page(options.report, _build_header(context), sections_html)
    return context


def _describe_inputs(inputs: Sequence[object]) -> list[str]:
    """Return a description of the model and of the data in `inputs`."""
    model_source, data_source = inputs
    return [_describe_input("Model", model_source), _describe_input("Data", data_source)]


def _describe_input(title: str, source: object) -> str:
    """Return `title`, followed by the path and the SHA-256 of `source` if it is a file."""
    if not isinstance(source, (str, os.PathLike)):
        return f"{title}: passed as a Python object, which has no file or SHA-256."
    path = Path(source)
    # A stream can be read only once, so it cannot be both hashed and verified.
    is_stream = str(path) == "-" or (path.exists() and not path.is_file())
    if is_stream:
        raise InputError(
            f"{path}: a report requires its inputs in regular files, to compute their SHA-256."
        )
    digest = hash_file(path)
    return f"{title}: {path}\nSHA-256: {digest}"


def _describe_certificate(path: str | None) -> str:
    """Return the `path` and the SHA-256 of the certificate, if it was written to a file."""
    if path is None or not os.path.isfile(path):
        return "Certificate: none was saved."
    return _describe_input("Certificate", path)


def _describe_options(options: Options) -> str:
    """Return a sentence that lists the explicit `options`, other than the output files."""
    settings = []
    for name, value in options.explicit_values.items():
        if name in ROLES and not isinstance(value, str):
            settings.append(f"{name} (an array)")
        elif name not in ("certificate", "report"):
            settings.append(f"{name}={value!r}")
    return f"Options given to verify: {', '.join(settings) or 'none'}."


def _describe_rows(context: VerificationContext) -> list[str]:
    """Return sentences on the rows that the objective in `context` uses, and those it excludes."""
    prepared = context.prepared
    data = prepared.data
    sentences = [f"Used: {data.used_row_count:,}."]
    if data.imputed_row_count:
        sentences.append(f"Used, with an imputed value: {data.imputed_row_count:,}.")
    sentences.append(f"Excluded for a missing value: {data.dropped_row_count:,}.")
    if "weight" in data.roles or data.trials:
        sentences.append(
            f"Excluded for a weight of 0 or no trials: {data.zero_weight_row_count:,}."
        )
    if prepared.holdout_data:
        sentences.append(
            f"Held out, wholly or in part: {prepared.holdout_data.used_row_count:,}, with "
            f"holdout={prepared.options.holdout:g} and seed={prepared.options.seed}."
        )
    return sentences


def _choose_title(is_optimal: bool, tolerance: float) -> str:
    """Return the title for a model that `is_optimal` or not. It gives any unusual `tolerance`."""
    if tolerance == DEFAULTS["tolerance"]:
        return "This model is the optimum" if is_optimal else "This model is not the exact optimum"
    relation = "within" if is_optimal else "beyond"
    return f"This model is {relation} a tolerance of {tolerance:g} from the optimum"


def _build_header(context: VerificationContext) -> ReportHeader:
    """Return a header with the verdict in `context`, and its effect on the predictions."""
    verification = context.verification
    if verification.refusal:
        title = "These rows have no optimum"
        description = f"In short, {verification.refusal.message}"
    else:
        title = _choose_title(bool(verification), context.prepared.options.tolerance)
        # "By more than" is true only of a bound that is rounded up.
        round_up = Context(prec=2, rounding=ROUND_CEILING)
        max_change = float(round_up.create_decimal(repr(verification.max_probability_change)))
        description = (
            f"The exact optimum would change {verification.changed_predictions:,} of the "
            f"{verification.rows:,} predictions, and no probability by more than {max_change:g}."
        )
    return ReportHeader(
        title=title,
        description=description,
        data_description=f"{OPTIMUM_DEFINITION} {summary.describe_problem(context.prepared)}",
        key_metrics=[],
    )


def _render_sections(context: VerificationContext, provenance: list[str]) -> list[str]:
    """Return the markup of the sections on `context`, of which the last has `provenance`."""
    verification = context.verification
    sections = []
    causes = summary.describe_causes(verification)
    if causes:
        sections.append(render_section("Why the coefficients differ", causes))
    if verification.optimum:
        comparison = summary.format_coefficient_comparison(
            context, format_spec=".7g", is_complete=True
        )
        sections.append(render_section("Coefficients", comparison))
        sections += _render_performance_sections(context)

    tolerance = context.prepared.options.tolerance
    claim = CLAIM_BY_VERDICT[verification.verdict].format(tolerance=tolerance)
    sections.append(render_section("What was proved", [f"Proved: {claim}.", PROOF_LIMITATIONS]))
    sections.append(render_section("Rows", [" ".join(_describe_rows(context))]))
    sections.append(render_section("Inputs", provenance))
    return sections


def _render_performance_sections(context: VerificationContext) -> list[str]:
    """Return the metrics of the coefficients in `context`, on the verified rows and any holdout."""
    prepared = context.prepared
    data = prepared.training_data
    z = compute_scores(context.theta, data)
    model = build_fitted_model(prepared, context.theta, compute_fit_statistics(prepared, z))
    evaluation = Evaluation(
        data,
        z,
        context.threshold,
        "the verified rows",
        is_training=None,
        has_independent_rows=are_rows_independent(data, prepared.options.weights_are),
    )
    figures_html = render_element("main", "".join(render_metric_plots(model, evaluation)))
    sections = [
        render_section("Predictive performance", evaluation.format_sections(), figures_html)
    ]
    holdout = evaluate_held_out_rows(prepared, context.theta, context.threshold)
    if holdout:
        sections.append(render_section("Performance on the holdout", holdout.format_sections()))
    return sections
