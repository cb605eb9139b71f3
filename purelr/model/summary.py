"""A model's summary: coefficients, odds ratios, tests and goodness-of-fit statistics."""

from __future__ import annotations

__lazy_modules__ = ["purelr.stats.evaluation"]

import math
from collections.abc import Callable
from itertools import groupby
from typing import TYPE_CHECKING, Any

from purelr.errors import Suggestion, format_keywords
from purelr.model.fitted_model import FittedModel
from purelr.model.inference_notes import describe_standard_errors
from purelr.options.definitions import Options
from purelr.preprocessing.encoder import Encoder
from purelr.stats.evaluation import METRIC_TITLES, format_metric, format_metrics
from purelr.utils.formatting import Section

if TYPE_CHECKING:
    from purelr.model.fitted_model import CoefficientRow

MAX_DISPLAYED_COEFFICIENTS = 501  # per class, which is the most that an unpenalized fit can have
TRUNCATED_TABLE_LENGTH = 20  # A longer table is reduced to this many of the largest coefficients.
MAX_DIRECT_EXPONENT = 700  # Beyond ±this, exp overflows or loses digits to underflow.
MAX_SIGNIFICANT_DIGITS = 16  # the precision of a float
MIN_DISPLAYED_P_VALUE = 1e-299  # Smaller values are close to underflow.


def format_summary(
    model: FittedModel, format_suggestion: Callable[[Suggestion], str] = format_keywords
) -> list[Section]:
    """Return the summary of `model`, followed by any cross-validated and holdout metrics.

    `format_suggestion` formats the options in any `Try:` line.
    """
    sections: list[Section] = [_format_heading(model)]
    if model.cv:
        sections += _format_cv_results(model, model.cv)
    for class_label, rows in groupby(model.table(), lambda row: row.get("class")):
        if model.has_baseline_class:
            sections.append(f"Class {class_label}, against {model.classes[0]}:")
        elif model.is_multiclass:
            sections.append(f"Class {class_label}:")
        sections += _format_coefficient_table(model, list(rows))
    if model.tests:
        sections += _format_likelihood_ratio_tests(model.tests)
    if fit_statistics := _format_fit_statistics(model):
        sections.append(fit_statistics)
    sections.append(describe_standard_errors(model, format_suggestion))
    if model.cross_validated:
        sections += _format_cross_validated_metrics(model, model.cross_validated)
    if model.holdout:
        sections += model.holdout.format_sections()
    elif model.holdout_metrics:
        weighting = "weighted" if "weight" in model.encoder.roles and not model.weight else None
        sections += format_metrics(model.holdout_metrics, "the holdout", model.threshold, weighting)
    return sections


def format_model_details(model: FittedModel) -> list[Section]:
    """Return what `show` adds to the summary of `model`: any fill values, and its provenance."""
    sections: list[Section] = []
    if model.fill_values:
        rows = [["column", "fill value"]]
        for name, value in model.fill_values.items():
            rows.append([name, value if isinstance(value, str) else f"{value:.12g}"])
        sections.append(rows)

    lines = []
    if training_file := model.inference.training_file:
        lines.append(f"Training file: {training_file.name}")
        lines.append(f"SHA-256: {training_file.compute_sha256() or 'unknown'}")
    if version := model.inference.purelr_version:
        lines.append(f"{'Imported' if model.imported else 'Fitted'} by purelr {version}.")
    if lines:
        sections.append("\n".join(lines))
    return sections


def describe_objective(
    options: Options, total_weight: float, has_intercept: bool, has_penalty_scales: bool = False
) -> str:
    """Return a description of the objective that `options` and `has_intercept` define.

    `total_weight` is the sum of the row weights, which converts l2 to scikit-learn's C, or 0 if
    it is unknown. `has_penalty_scales` is whether the encoder has `penalty_scales`.

    >>> describe_objective(Options("fit", l2=0.5, standardize=True), 10, True)
    'mean log loss, l2 = 0.5 (C = 0.2) on standardized terms, unpenalized intercept'
    """
    if options.firth:
        parts = ["Firth's bias-reduced fit"]
        parts.append("with an intercept" if has_intercept else "no intercept")
    else:
        parts = ["mean log loss", _describe_penalty(options, total_weight, has_penalty_scales)]
        parts.append("unpenalized intercept" if has_intercept else "no intercept")

    if isinstance(options.class_weight, dict):
        class_weights = [f"{label}={weight:g}" for label, weight in options.class_weight.items()]
        parts.append(f"class weights {', '.join(class_weights)}")
    elif options.class_weight:
        parts.append("balanced classes")
    return ", ".join(parts)


def _describe_penalty(options: Options, total_weight: float, has_penalty_scales: bool) -> str:
    """Return a description of the penalties in `options`, for rows of `total_weight`."""
    penalties = []
    if options.l2 and total_weight:
        C = 1 / options.l2 / total_weight
        penalties.append(f"l2 = {options.l2:.6g} (C = {C:.6g})")
    elif options.l2:
        penalties.append(f"l2 = {options.l2:.6g}")
    if options.l1:
        penalties.append(f"l1 = {options.l1:.6g}")
    if not penalties:
        return "no penalty"
    description = " and ".join(penalties)
    if has_penalty_scales:
        description += " on coefficients multiplied by their penalty_scales"
    elif options.standardize:
        description += " on standardized terms"
    return description


def describe_outcome(encoder: Encoder) -> str:
    """Return a sentence about the label and the classes of `encoder`."""
    roles = encoder.roles
    label = roles["label"]
    classes = encoder.classes
    if "failures" in roles:
        return f"Successes: {label or 'y'}. Failures: {roles['failures'] or 'passed as values'}."
    if "trials" in roles:
        return f"Successes: {label or 'y'}, out of {roles['trials'] or 'the trials'}."
    if len(classes) != 2:
        title = f"Classes of {label}" if label else "Classes"
        return f"{title}: {', '.join(map(str, classes))}."
    negative_class, positive_class = classes
    prefix = f"{label} = " if label else ""
    return f"Positive class: {prefix}{positive_class} (the other is {negative_class})."


def format_odds_ratio(coefficient: float, resolution: float = 1.0) -> str:
    """Return exp(`coefficient`), with enough digits to show a change of `resolution` in it.

    >>> format_odds_ratio(1.0), format_odds_ratio(2e-6, 2e-6), format_odds_ratio(1000.0)
    ('2.718', '1.000002', '1.97e+434')
    """
    if abs(coefficient) < MAX_DIRECT_EXPONENT:
        digit_count = 4
        if 0 < resolution < 0.01:
            digit_count = min(2 - math.floor(math.log10(resolution)), MAX_SIGNIFICANT_DIGITS)
        return f"{math.exp(coefficient):.{digit_count}g}"
    exponent, log10_mantissa = divmod(coefficient / math.log(10), 1)
    return f"{10**log10_mantissa:.3g}e{exponent:+.15g}"


def get_tuned_penalty_name(cv_results: list[dict[str, float]]) -> str:
    """Return "l2" or "l1": the penalty that varies in `cv_results`."""
    return "l2" if "l2" in cv_results[0] else "l1"


def _format_heading(model: FittedModel) -> str:
    """Return the lines about the data, the objective and the terms of `model`."""
    inference = model.inference
    encoder = model.encoder
    options = model.options

    lines = [f"{describe_outcome(encoder)} {_describe_training_rows(model)}"]
    if inference.dropped_row_count:
        lines.append(f"Rows dropped for a missing value: {inference.dropped_row_count:,}.")
    if inference.imputed_row_count:
        lines.append(f"Rows with an imputed value: {inference.imputed_row_count:,}.")
    if inference.holdout_row_count:
        lines.append(_describe_holdout(model))

    title = "Imported, with the specified objective" if model.imported else "Objective"
    objective = describe_objective(
        options,
        inference.total_weight,
        encoder.intercept,
        has_penalty_scales=encoder.penalty_scales is not None,
    )
    lines.append(f"{title}: {objective}.")
    if encoder.formula:
        lines.append(f"Formula: {encoder.formula}")
    if "offset" in encoder.roles:
        lines.append(f"Offset: {encoder.roles['offset'] or 'passed as values'}.")
    if baselines := _list_baseline_levels(encoder):
        lines.append(f"Baselines: {', '.join(baselines)}.")
    if model.redundant:
        lines.append(f"Dropped as redundant: {', '.join(model.redundant)}.")
    if model.threshold_rule:
        lines.append(
            f"Threshold: {model.threshold!r}, selected by {model.threshold_rule} on out-of-fold "
            f"probabilities ({inference.fold_count} folds)."
        )
    elif "threshold" in options.explicit_values:
        lines.append(f"Threshold: {options.threshold:g}.")
    return "\n".join(lines)


def _describe_training_rows(model: FittedModel) -> str:
    """Return the row count of `model`, with its trials or total weight where that adds anything."""
    row_count = model.inference.row_count
    total_weight = model.inference.total_weight
    is_weighted = "weight" in model.encoder.roles or model.options.class_weight is not None
    if not row_count:
        return "No training data."
    if model.encoder.has_count_label and not is_weighted:
        return f"Rows: {row_count:,}, with {total_weight:.12g} trials."
    if not math.isclose(total_weight, row_count):
        return f"Rows: {row_count:,}, of total weight {total_weight:.12g}."
    return f"Rows: {row_count:,}."


def _describe_holdout(model: FittedModel) -> str:
    """Return the size and the seed of the holdout of `model`."""
    # A holdout divides a row of trials or of counts, unless it keeps clusters whole.
    has_clusters = "cluster" in model.encoder.roles
    if model.encoder.has_count_label and not has_clusters:
        size = f"Trials held out: a fraction of {model.options.holdout:g}"
    elif model.weights_are == "counts" and not has_clusters:
        size = f"Observations held out: a fraction of {model.options.holdout:g}"
    else:
        size = f"Rows held out: {model.inference.holdout_row_count:,}"
    return f"{size}, with the seed {model.options.seed}."


def _list_baseline_levels(encoder: Encoder) -> list[str]:
    """Return "column=level" for each first level in `encoder` that other levels are compared with.

    In `y ~ x:g` there is none, since every level of `g` has its own slope.
    """
    terms = set(encoder.terms)
    coded_columns = set()
    contrasted_columns = set()
    for term in terms:
        for j, factor in enumerate(term):
            if factor.level is not None:
                coded_columns.add(factor.column)
                if (*term[:j], factor._replace(level=0), *term[j + 1 :]) not in terms:
                    contrasted_columns.add(factor.column)
    columns_without_baseline = coded_columns - contrasted_columns
    first_levels = [
        f"{name}={levels[0]}"
        for name, levels in encoder.features.items()
        if levels and name not in columns_without_baseline
    ]
    term_names = set(encoder.term_names)
    return [level for level in first_levels if level not in term_names]


def _format_cv_results(model: FittedModel, cv_results: list[dict[str, float]]) -> list[Section]:
    """Return a title and the table of `cv_results`, which marks the penalty that `model` has."""
    penalty_name = get_tuned_penalty_name(cv_results)
    selected_penalty = model.l2 if penalty_name == "l2" else model.l1
    rows = [[penalty_name, "log loss", "std. error", "errors", ""]]
    for result in cv_results:
        rows.append(
            [
                f"{result[penalty_name]:.6g}",
                f"{result['log_loss']:.6g}",
                f"{result['std_error']:.3g}",
                f"{result['errors']:.12g}",
                "chosen" if result[penalty_name] == selected_penalty else "",
            ]
        )
    return ["Cross-validation results on the validation folds:", rows]


def _format_cross_validated_metrics(
    model: FittedModel, metrics: dict[str, dict[str, Any]]
) -> list[Section]:
    """Return a title and the table of the cross-validated `metrics` of `model`."""
    rows = [["metric", "mean", "std. dev."]]
    for name, summary in metrics.items():
        title = METRIC_TITLES[name]
        means = summary["mean"]
        deviations = summary["std"]
        if not isinstance(means, dict):
            rows.append([title, format_metric(means), format_metric(deviations)])
            continue
        for label, mean in means.items():
            rows.append(
                [f"{title} of {label}", format_metric(mean), format_metric(deviations[label])]
            )
    inference = model.inference
    heading = (
        f"{inference.fold_count}-fold cross-validation on {inference.row_count:,} training rows."
    )
    if model.threshold_rule:
        heading += "\nEach fold selects its own threshold, from its training rows."
    return [heading, rows]


def _format_coefficient_table(model: FittedModel, rows: list[CoefficientRow]) -> list[Section]:
    """Return the table of one class's `rows` of `model`, followed by any notes about it."""
    notes: list[Section] = []
    if model.l1:  # An L1 penalty implies two classes, and so one block.
        zero_count = model.theta[0][1:].count(0)
        notes.append(f"Coefficients that are exactly 0: {zero_count:,} of {len(model.names):,}.")
    if len(rows) > MAX_DISPLAYED_COEFFICIENTS:
        notes.append(
            f"These are the {TRUNCATED_TABLE_LENGTH} largest of {len(rows):,} coefficients."
        )
        rows = sorted(rows, key=lambda row: -abs(row["coefficient"]))[:TRUNCATED_TABLE_LENGTH]

    header = ["term", "coefficient"]
    if model.errors:
        header += ["std. error", "z", "p", "odds ratio", "95% CI of odds ratio"]
    elif model.has_baseline_class or not model.is_multiclass:
        # Without a baseline class, only the difference of two coefficients is a log odds ratio.
        header.append("odds ratio")
    unit_name = "clusters" if model.errors == "cluster" else "rows"
    body = [_format_coefficient_row(row, unit_name)[: len(header)] for row in rows]
    return [[header, *body], *notes]


def _format_coefficient_row(row: CoefficientRow, unit_name: str) -> list[str]:
    """Return the cells of `row`: seven if it has a standard error, and otherwise three.

    `unit_name` is the word for the independent units, of which a term may have too few.
    """
    coefficient = row["coefficient"]
    std_error = row["std_error"]
    cells = [row["term"], f"{coefficient:.6g}"]
    if std_error is None:
        return [*cells, format_odds_ratio(coefficient, resolution=abs(coefficient))]

    if row["p"] is None:
        interval = f"too few {unit_name}"
    else:
        interval = " to ".join(
            "not found" if bound is None else format_odds_ratio(bound, resolution=std_error)
            for bound in (row["low"], row["high"])
        )
    return [
        *cells,
        f"{std_error:.6g}",
        f"{row['z']:.2f}",
        _format_p_value(row["p"]),
        format_odds_ratio(coefficient, resolution=std_error),
        interval,
    ]


def _format_p_value(p_value: float | None) -> str:
    """Return `p_value` to three significant digits, or "undefined" for None."""
    if p_value is None:
        return "undefined"
    if p_value >= MIN_DISPLAYED_P_VALUE:
        return f"{p_value:.3g}"
    return f"<{MIN_DISPLAYED_P_VALUE:g}"


def _format_likelihood_ratio_tests(tests: dict[str, dict[str, Any]]) -> list[Section]:
    """Return a title and the table of `tests`, which are keyed by feature."""
    rows = [["feature", "df", "chi-squared", "p"]]
    for feature, test in tests.items():
        rows.append([feature, str(test["df"]), f"{test['chi2']:.6g}", _format_p_value(test["p"])])
    return ["Likelihood-ratio tests of dropping each feature:", rows]


def _format_fit_statistics(model: FittedModel) -> dict[str, str]:
    """Return the goodness-of-fit statistics that `model` has, formatted and keyed by title."""
    statistics = {
        "log-likelihood": model.log_likelihood,
        "deviance": model.deviance,
        "null deviance": model.null_deviance,
        "AIC": model.aic,
        "pseudo-R2 (McFadden)": model.pseudo_r2,
    }
    return {title: f"{value:.6g}" for title, value in statistics.items() if value is not None}
