"""The descriptions of a verification that the terminal output and the HTML report share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from purelr.model import summary as model_summary
from purelr.training.preparation import PreparedData
from purelr.utils.formatting import Section
from purelr.verification.diagnosis import CAUSE_DESCRIPTIONS
from purelr.verification.verifier import Verification, VerificationContext

# A table of more coefficients would not fit on one screen, so it lists only the least accurate.
MAX_TABLE_ROWS = 50
TRUNCATED_TABLE_ROWS = 10
# These causes never need "perhaps": the first states a count, and the others list possibilities.
UNQUALIFIED_CAUSES = {"other-rows", "not-converged", "unknown"}
NOT_REPRODUCED_NOTE = (
    "That objective's optimum is closer to the coefficients, but does not reproduce them. An early "
    "stop, different rows or a different type of model can have the same effect."
)


class _CoefficientRow(NamedTuple):
    """One row of the table that compares the verified coefficients with the optimum."""

    name: str
    actual: float
    optimal: float
    correct_digits: float


def describe_objective(prepared: PreparedData) -> str:
    """Return a phrase that describes the objective of `prepared`."""
    data = prepared.data
    text = model_summary.describe_objective(
        prepared.options,
        data.objective.total_weight,
        data.encoder.intercept,
        has_penalty_scales=data.encoder.penalty_scales is not None,
    )
    if "weight" in data.roles:
        weight_source = data.roles["weight"] or "the given weights"
        text += f", weighted by {weight_source}"
    return text


def describe_problem(prepared: PreparedData) -> str:
    """Return two lines that describe the objective, the outcome and the row count of `prepared`."""
    data = prepared.data
    outcome = model_summary.describe_outcome(data.encoder._replace(roles=dict(data.roles)))
    text = f"Objective: {describe_objective(prepared)}.\n{outcome} Rows: {data.used_row_count:,}"
    if data.dropped_row_count:
        text += f" ({data.dropped_row_count:,} more have a missing value)"
    if prepared.holdout_data:
        text += ", after the holdout"
    return f"{text}."


def describe_causes(result: Verification) -> list[str]:
    """Return one sentence for each cause in `result`.

    A cause that does not reproduce the coefficients is qualified with "perhaps", and then
    NOT_REPRODUCED_NOTE follows the last sentence.
    """
    unconfirmed_causes = set() if result.reproduced else set(result.causes) - UNQUALIFIED_CAUSES
    sentences = []
    for cause in result.causes:
        description = CAUSE_DESCRIPTIONS[cause].format(
            l2=result.fitting_l2, rows=result.rows, fitted_rows=result.fitted_rows
        )
        if cause in unconfirmed_causes:
            description = f"perhaps {description}"
        sentences.append(f"{cause}: {description}.")
    if unconfirmed_causes:
        sentences.append(NOT_REPRODUCED_NOTE)
    return sentences


def format_coefficient_comparison(
    context: VerificationContext, format_spec: str, is_complete: bool = False
) -> list[Section]:
    """Return a table of the coefficients in `context` and the optimum's, or [] if there is none.

    `format_spec` formats each coefficient, as in `format(value, format_spec)`. A long table is
    truncated unless `is_complete`.
    """
    if context.verification.optimum is None:
        return []
    rows = list(_iterate_coefficient_rows(context))
    sections: list[Section] = []
    if len(rows) > MAX_TABLE_ROWS and not is_complete:
        sections.append(
            f"These are the {TRUNCATED_TABLE_ROWS} least accurate of {len(rows):,} coefficients."
        )
        rows = sorted(rows, key=lambda row: row.correct_digits)[:TRUNCATED_TABLE_ROWS]

    table = [["term", "given", "optimum", "correct digits"]]
    for row in rows:
        actual = format(row.actual, format_spec)
        optimal = format(row.optimal, format_spec)
        table.append([row.name, actual, optimal, f"{row.correct_digits:.1f}"])
    return [*sections, table]


def _iterate_coefficient_rows(context: VerificationContext) -> Iterator[_CoefficientRow]:
    """Yield a row for each coefficient in `context`, by class and then by term."""
    result = context.verification
    if result.optimum is None or result.digits is None:
        return
    encoder = context.prepared.data.encoder
    is_multiclass = len(context.theta) > 1
    for label, block in zip(encoder.classes, context.theta):
        intercept = result.optimum["intercept"]
        coefficients = result.optimum["coefficients"]
        digits = result.digits
        prefix = ""
        if is_multiclass:
            intercept = intercept[label]
            coefficients = coefficients[label]
            digits = digits[label]
            prefix = f"{label}: "
        actual = dict(zip(["intercept", *encoder.term_names], block))
        optimal = {"intercept": intercept, **coefficients}
        for name, correct_digits in digits.items():
            yield _CoefficientRow(prefix + name, actual[name], optimal[name], correct_digits)
