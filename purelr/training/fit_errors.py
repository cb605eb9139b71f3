"""Errors for a problem with no unique optimum: a single class, separation or collinearity.

Each message names the terms that cause the problem. Its suggestions are options that resolve it,
with the recommended one first.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from purelr.errors import (
    InputError,
    NoOptimum,
    NotConverged,
    PurelrError,
    Suggestion,
    format_name_list,
    quote_value,
)
from purelr.linalg.columns import to_dense
from purelr.options.definitions import Options
from purelr.options.penalty_suggestion import SMALL_PENALTY, suggest_l2_penalty
from purelr.preprocessing.dataset import Dataset
from purelr.solver import (
    Collinearity,
    Objective,
    Optimum,
    SeparatingThreshold,
    Separation,
    find_nearly_collinear_terms,
    find_redundant_terms,
    find_separating_thresholds,
    get_max_unpenalized_terms,
    minimize_objective,
)
from purelr.stats.sample_weights import (
    get_observation_counts,
    infer_weight_type,
    requires_weight_type_to_split,
)
from purelr.utils.class_shape import get_scored_classes
from purelr.utils.formatting import format_row_count
from purelr.utils.named_tuple import NamedTuple

# The most terms in one message. It is also the largest separating set that the solver prunes.
MAX_NAMED_TERMS = 50
MAX_DESCRIBED_FINDINGS = 5  # These get a sentence each, and the rest are only named.
# If separation takes more terms than this, dropping one of them rarely removes it.
MAX_TERMS_TO_SUGGEST_DROPPING = 12
# On separated data, Firth's method takes about this many seconds per terms² · (rows + 3·terms).
FIRTH_SECONDS_PER_OPERATION = 3e-7
MAX_SECONDS_TO_RECOMMEND = 5  # A slower suggestion is not listed first,
MAX_SECONDS_TO_SUGGEST = 60  # and one that is slower than this is not listed.
# The search for redundant terms is cubic in the number of terms, and takes seconds at this limit.
MAX_TERMS_SEARCHED = 1000
SEPARATION_CLAUSE = "separates the classes, so the maximum-likelihood estimate does not exist."


class SeparationFinding(NamedTuple):
    """A level or a single term that separates the classes by itself."""

    name: str  # of the categorical column, or of the term
    terms: list[int]
    description: str
    is_level: bool
    rows: set[int]  # those with the level, or beyond the term's threshold


def describe_single_class(data: Dataset) -> str:
    """Return a clause that names the one class that all rows of `data` have."""
    class_index = data.y[0]
    if data.trials:
        return "every trial is a success" if class_index else "every trial is a failure"
    label = quote_value(data.roles["label"]) if data.roles["label"] else "the label"
    return f"{label} is {quote_value(data.encoder.classes[class_index])} in every row"


def make_single_class_error(data: Dataset) -> PurelrError:
    """Return the error for `data` whose rows all have the same class."""
    message = f"{describe_single_class(data)}, but two classes are required."
    if not data.encoder.intercept:  # An optimum may then exist, so NoOptimum could be false.
        return InputError(message)
    return NoOptimum(f"no optimum exists: {message}", reason="one-class", columns=[])


def make_no_optimum_error(
    data: Dataset,
    objective: Objective,
    outcome: Separation | Collinearity,
    options: Options,
    allows_firth: bool = False,
) -> NoOptimum:
    """Return the error for the solver's `outcome` on `objective`, which was built from `data`.

    Its suggestions are those that can be added to `options`. They include Firth's method only if
    `allows_firth`.
    """
    terms = sorted(outcome.terms)
    if isinstance(outcome, Collinearity):
        reason = "collinear"
        message, suggestions = _diagnose_collinearity(data, objective, outcome, options)
    else:
        reason = "separated"
        findings = _find_separating_features(data, objective)
        if findings:
            terms = findings[0].terms
        if label_findings := _select_label_defining_findings(data, findings):
            terms = label_findings[0].terms
            message, suggestions = _diagnose_label_leakage(
                data, objective, label_findings, options, allows_firth
            )
        else:
            message, suggestions = _diagnose_separation(
                data, objective, findings, terms, options, allows_firth
            )
    if options.holdout:
        message += "\nThis applies to the training rows, which exclude the holdout."
    return NoOptimum(
        message,
        reason,
        columns=_get_term_names(data, terms),
        remedies=options.filter_applicable_suggestions(suggestions),
    )


def check_near_collinearity(data: Dataset, options: Options) -> None:
    """Raise NotConverged if `options` have an L1 penalty and `data` has nearly collinear terms.

    This is called after a fit has failed, to name the likely cause.
    """
    # The search needs the Hessian, and so has the same size limit as an unpenalized fit.
    if not options.l1 or len(data.columns) > get_max_unpenalized_terms(2):
        return
    terms = find_nearly_collinear_terms(data.objective)
    if not terms:
        return

    l2 = SMALL_PENALTY if options.l2 == "cv" else options.l2
    l1 = SMALL_PENALTY if options.l1 == "cv" else options.l1
    objective = data.objective.apply_penalties(l2, l1, options.standardize)
    suggestions = _suggest_ignoring_columns(data, objective, terms[-1:], options)
    if not options.standardize:
        standardized_objective = data.objective.apply_penalties(l2, l1, standardize=True)
        if _has_optimum(standardized_objective):
            suggestions.append({"standardize": True})
    raise NotConverged(
        f"the optimum was not reached. {format_name_list(_get_term_names(data, terms))} are nearly "
        "collinear, which can prevent the lasso from converging.\n"
        "Remove one of them, or standardize the penalty.",
        suggestions,
    )


def _get_term_names(data: Dataset, terms: Sequence[int]) -> list[str]:
    """Return the names in `data` of the indices `terms`. A negative index is the intercept."""
    return ["intercept" if j < 0 else data.encoder.term_names[j] for j in terms]


# Separation


def _find_separating_features(data: Dataset, objective: Objective) -> list[SeparationFinding]:
    """Return each level in `data`, and each other term of `objective`, that separates alone."""
    findings = list(_find_separating_levels(data))
    level_terms = {j for finding in findings for j in finding.terms}
    for class_index in get_scored_classes(objective.class_count):
        for threshold in find_separating_thresholds(objective, class_index):
            if threshold.term not in level_terms:
                findings.append(_make_threshold_finding(data, threshold))
    return findings


def _find_separating_levels(data: Dataset) -> Iterator[SeparationFinding]:
    """Yield the levels of `data` in which some class never occurs, including baseline levels."""
    encoder = data.encoder
    terms_by_column: dict[str, dict[str, int]] = {}
    for term_index in range(len(data.columns)):
        if indicator := encoder.get_indicator_level(term_index):
            column_name, level = indicator
            terms_by_column.setdefault(column_name, {})[level] = term_index

    for column_name, term_by_level in terms_by_column.items():
        for level, rows in _group_rows_by_level(data, column_name, term_by_level).items():
            class_count = len({data.y[i] for i in rows})
            if not 0 < class_count < len(encoder.classes):
                continue
            if level in term_by_level:
                level_type = "level"
                terms = [term_by_level[level]]
            else:  # A baseline has no term, and is identified by all the others together.
                level_type = "baseline level"
                terms = list(term_by_level.values())
            description = (
                f"The {level_type} {quote_value(level)} of {quote_value(column_name)} has "
                f"{_describe_row_labels(data, rows)}."
            )
            yield SeparationFinding(column_name, terms, description, is_level=True, rows=rows)


def _group_rows_by_level(
    data: Dataset, column_name: str, term_by_level: dict[str, int]
) -> dict[str, set[int]]:
    """Return the row indices of any baseline of `column_name`, and of each of `term_by_level`."""
    row_count = len(data.y)
    rows_by_level = {
        level: _find_rows_above(to_dense(data.columns[term_index], row_count), 0)
        for level, term_index in term_by_level.items()
    }
    levels = data.encoder.features[column_name] or ()
    levels_without_term = [level for level in levels if level not in term_by_level]
    if data.encoder.intercept and len(levels_without_term) == 1:
        baseline_rows = set(range(row_count)).difference(*rows_by_level.values())
        return {levels_without_term[0]: baseline_rows, **rows_by_level}
    return rows_by_level


def _make_threshold_finding(data: Dataset, threshold: SeparatingThreshold) -> SeparationFinding:
    """Return the finding that describes the rows of `data` beyond `threshold`."""
    sign = 1 if threshold.operator == ">" else -1
    signed_values = [sign * x for x in to_dense(data.columns[threshold.term], len(data.y))]
    rows = _find_rows_above(signed_values, sign * threshold.value)
    name = data.encoder.term_names[threshold.term]
    value = str(threshold.value).removesuffix(".0")
    description = (
        f"{quote_value(name)} is {threshold.operator} {value} in "
        f"{_describe_row_labels(data, rows)}."
    )
    return SeparationFinding(name, [threshold.term], description, is_level=False, rows=rows)


def _find_rows_above(values: Sequence[float], threshold: float) -> set[int]:
    """Return the indices of the `values` that exceed `threshold`."""
    return {i for i, value in enumerate(values) if value > threshold}


def _describe_row_labels(data: Dataset, rows: set[int]) -> str:
    """Return the number of lines of `data` among `rows`, and the labels that they have or lack."""
    classes = data.encoder.classes
    present_classes = {data.y[i] for i in rows}
    line_count = len({data.line_numbers[i] for i in rows})
    count = format_row_count(line_count)
    if data.trials:
        absent_outcome = "failures" if 1 in present_classes else "successes"
        return f"{count}, with no {absent_outcome}"
    if len(present_classes) == 1:
        (class_index,) = present_classes
        quantifier = "with" if line_count == 1 else "all with"
        return f"{count}, {quantifier} the label {quote_value(classes[class_index])}"
    absent_labels = [label for k, label in enumerate(classes) if k not in present_classes]
    return f"{count}, none with the label {format_name_list(absent_labels)}"


def _select_label_defining_findings(
    data: Dataset, findings: list[SeparationFinding]
) -> list[SeparationFinding]:
    """Return the `findings` of each column that determines the label of every row of `data`."""
    findings_by_name: dict[str, list[SeparationFinding]] = {}
    for finding in findings:
        findings_by_name.setdefault(finding.name, []).append(finding)
    return [
        finding
        for column_findings in findings_by_name.values()
        if _defines_label(data, column_findings)
        for finding in column_findings
    ]


def _defines_label(data: Dataset, findings: list[SeparationFinding]) -> bool:
    """Return whether the one column of `findings` determines the label of every row of `data`."""
    row_count = len(data.y)
    class_count = len(data.encoder.classes)
    first_finding = findings[0]
    if first_finding.is_level:
        row_sets = [finding.rows for finding in findings]
        are_single_class = all(len({data.y[i] for i in rows}) == 1 for rows in row_sets)
        return are_single_class and sum(map(len, row_sets)) == row_count
    if class_count == 2:  # The rows beyond the threshold all have the same class.
        class_index = data.y[min(first_finding.rows)]
        return data.y.count(class_index) == len(first_finding.rows)
    values = to_dense(data.columns[first_finding.terms[0]], row_count)
    return len(set(values)) == len(set(zip(values, data.y))) == class_count


def _diagnose_label_leakage(
    data: Dataset,
    objective: Objective,
    findings: list[SeparationFinding],
    options: Options,
    allows_firth: bool,
) -> tuple[str, list[Suggestion]]:
    """Return the message and suggestions for `findings` that determine every label of `data`.

    Such a column is usually derived from the label. Keeping it gives a model that predicts nothing
    else, so ignoring it is recommended, with a penalty if the other columns need one.
    """
    terms = [j for finding in findings for j in finding.terms]
    descriptions = [finding.description for finding in findings[:MAX_DESCRIBED_FINDINGS]]
    names = list(dict.fromkeys(finding.name for finding in findings))
    subject = format_name_list(names) if len(names) == 1 else f"Each of {format_name_list(names)}"
    lines = [
        f"{quote_value(names[0])} {SEPARATION_CLAUSE}",
        *descriptions,
        f"{subject} determines the label of every row. Remove it if it is derived from the label.",
    ]
    penalty = suggest_penalty(data, options)
    suggestions = _suggest_ignoring_columns(data, objective, terms, options, fallback=penalty)
    suggestions.append(penalty)
    if _estimate_firth_seconds(data, allows_firth) <= MAX_SECONDS_TO_SUGGEST:
        suggestions.append(_suggest_firth(objective, options))
    return "\n".join(lines), suggestions


def _estimate_firth_seconds(data: Dataset, allows_firth: bool) -> float:
    """Return the time of Firth's method on `data`, or infinity unless it `allows_firth`."""
    if not allows_firth or len(data.encoder.classes) > 2:
        return math.inf
    term_count = len(data.columns)
    return FIRTH_SECONDS_PER_OPERATION * term_count**2 * (len(data.y) + 3 * term_count)


def _diagnose_separation(
    data: Dataset,
    objective: Objective,
    findings: list[SeparationFinding],
    terms: list[int],
    options: Options,
    allows_firth: bool,
) -> tuple[str, list[Suggestion]]:
    """Return the message and suggestions for `findings`, or without any for the joint `terms`."""
    firth_seconds = _estimate_firth_seconds(data, allows_firth)
    suggests_firth = firth_seconds <= MAX_SECONDS_TO_SUGGEST
    recommends_firth = bool(findings) and firth_seconds <= MAX_SECONDS_TO_RECOMMEND

    if findings:
        terms_to_drop = [j for finding in findings for j in finding.terms]
        subject = quote_value(findings[0].name)
        details = _describe_findings(findings, recommends_firth)
    else:
        terms_to_drop = terms[-1:] if len(terms) <= MAX_TERMS_TO_SUGGEST_DROPPING else []
        subject = format_name_list(_get_term_names(data, terms), MAX_NAMED_TERMS)
        if len(terms) > 1:
            subject = f"a combination of {subject}"
        details = "Add a penalty, or remove columns."
    message = f"{subject} {SEPARATION_CLAUSE}\n{details}"

    suggestions = []
    if recommends_firth:
        suggestions.append(_suggest_firth(objective, options))
        # For a few rare levels, a penalty would shrink every other term and remove the intervals.
        has_only_few_levels = len(findings) <= MAX_DESCRIBED_FINDINGS and all(
            finding.is_level for finding in findings
        )
        if not has_only_few_levels:
            suggestions.append(suggest_penalty(data, options))
    else:
        suggestions.append(suggest_penalty(data, options))
        if suggests_firth:
            suggestions.append(_suggest_firth(objective, options))
    suggestions += _suggest_ignoring_columns(data, objective, terms_to_drop, options)
    return message, suggestions


def _describe_findings(findings: list[SeparationFinding], recommends_firth: bool) -> str:
    """Return lines that describe `findings` and a fix, which depends on `recommends_firth`."""
    lines = [finding.description for finding in findings[:MAX_DESCRIBED_FINDINGS]]
    other_names = list(dict.fromkeys(finding.name for finding in findings[MAX_DESCRIBED_FINDINGS:]))
    if other_names:
        lines.append(f"There is further separation in {format_name_list(other_names)}.")
    data_fix = "Merge such a level with another" if findings[0].is_level else "Remove such a column"
    if recommends_firth:
        lines.append(f"{data_fix}, or use Firth's method, whose estimates are finite.")
    else:
        lines.append(f"{data_fix}, or add a penalty.")
    return "\n".join(lines)


# Collinearity


def _diagnose_collinearity(
    data: Dataset, objective: Objective, outcome: Collinearity, options: Options
) -> tuple[str, list[Suggestion]]:
    """Return the message and suggestions for the collinear terms of `outcome`."""
    terms = sorted(outcome.terms)
    names = _get_term_names(data, terms)
    includes_intercept = any(j < 0 for j in terms)
    if len(terms) == 1:
        cause = f"{quote_value(names[0])} is 0 in every row, so any coefficient fits equally well."
    elif len(terms) == 2 and includes_intercept:
        cause = f"{quote_value(names[1])} is constant, and so collinear with the intercept."
    else:
        cause = (
            f"{format_name_list(names, MAX_NAMED_TERMS)} are collinear: "
            "each is a linear combination of the others."
        )

    redundant_terms = list(outcome.redundant_terms) or terms[-1:]
    suggestions: list[Suggestion] = []
    if objective.l1:
        details = (
            "The L1 penalty does not determine how to divide the effect among them. "
            "An L2 penalty does."
        )
        # With more terms than rows, this would drop every later term, however useful it is.
        if len(data.columns) < min(len(data.y), MAX_TERMS_SEARCHED + 1):
            suggestions.append({"drop_redundant": True})
        suggestions.append({"l2": SMALL_PENALTY})
        if _are_whole_columns(data, redundant_terms):
            suggestions += _suggest_ignoring_columns(data, objective, redundant_terms, options)
    else:
        redundant_names = format_name_list(_get_term_names(data, redundant_terms), MAX_NAMED_TERMS)
        details = f"Redundant given the earlier terms: {redundant_names}."
        leaves_a_parameter = objective.has_intercept or len(redundant_terms) < len(data.columns)
        if leaves_a_parameter:
            suggestions.append({"drop_redundant": True})
        suggestions.append(suggest_penalty(data, options))
    return f"the optimum is not unique: {cause}\n{details}", suggestions


def _are_whole_columns(data: Dataset, terms: list[int]) -> bool:
    """Return whether ignoring the columns of `terms` removes no other term of `data`."""
    _, remaining_terms = _remove_columns(data, terms)
    return len(remaining_terms) + len(terms) == len(data.columns)


# Suggestions


def suggest_penalty(data: Dataset, options: Options) -> Suggestion:
    """Return an L2 penalty to add to `options`: "cv" if `data` allows it, or else a small one."""
    observation_counts = get_observation_counts(data, infer_weight_type(data, options))
    class_sizes = data.objective._replace(weights=observation_counts).compute_class_totals()
    return suggest_l2_penalty(
        options,
        needs_weight_type=requires_weight_type_to_split(data, options),
        has_singleton_class=min(class_sizes) <= 1,
    )


def _suggest_firth(objective: Objective, options: Options) -> Suggestion:
    """Return the changes to `options` that fit `objective` by Firth's method."""
    suggestion: Suggestion = {"firth": True}
    if find_redundant_terms(objective):
        suggestion["drop_redundant"] = True
    suggestion.update(options.suggest_disabling("tests", "profile"))
    return suggestion


def _suggest_ignoring_columns(
    data: Dataset,
    objective: Objective,
    terms: list[int],
    options: Options,
    fallback: Suggestion | None = None,
) -> list[Suggestion]:
    """Return a suggestion to ignore the columns of `terms`, or none.

    If `objective` then still has no optimum, there is one only with the `fallback` added to it.
    """
    encoder = data.encoder
    if not options.estimates_coefficients or encoder.formula or encoder.omitted_terms:
        return []
    ignored_columns, remaining_terms = _remove_columns(data, terms)
    if not ignored_columns or not remaining_terms:
        return []
    suggestion: Suggestion = {"ignore": [*options.ignore, *ignored_columns]}
    if _has_optimum(objective.select_terms(remaining_terms)):
        return [suggestion]
    return [{**suggestion, **fallback}] if fallback else []


def _remove_columns(data: Dataset, terms: list[int]) -> tuple[list[str], list[int]]:
    """Return the names of the columns of `terms`, and the terms of `data` that use none of them."""
    encoder = data.encoder
    columns = dict.fromkeys(name for j in terms for name in encoder.get_term_columns(j))
    remaining_terms = [
        j
        for j in range(len(data.columns))
        if columns.keys().isdisjoint(encoder.get_term_columns(j))
    ]
    return list(columns), remaining_terms


def _has_optimum(objective: Objective) -> bool:
    """Return whether the solver finds a unique optimum of `objective`."""
    try:
        return isinstance(minimize_objective(objective), Optimum)
    except NotConverged:
        return False
