"""The type of the row weights, and the inference that each type allows.

    "counts"     frequency weights: a row of weight 40 is 40 observations
    "sampling"   sampling weights: it is one observation, which represents 40 in the population

Both give the same coefficients, and p-values that can differ by fifty orders of magnitude. The
standard errors, tests, folds, holdout, AIC and calibration intervals all depend on the type.
"""

from __future__ import annotations

from collections import defaultdict

from purelr.errors import InputError, Suggestion
from purelr.linalg.columns import get_row_indices, get_stored_values
from purelr.options.definitions import Options
from purelr.preprocessing.dataset import Dataset
from purelr.vectors import Vector

WEIGHT_TYPES = ("counts", "sampling")
AMBIGUOUS_WEIGHTS_MESSAGE = (
    "the weights are integers, so a row of weight 40 may be 40 observations (counts),\n"
    "or one observation that represents 40, as in a survey (sampling)."
)
AGGREGATED_TABLE_MESSAGE = (
    "most feature rows occur once for each class, so the table may be aggregated. A split divides\n"
    "a row whose weight is a total of observations (counts), and not one observation (sampling)."
)


def infer_weight_type(data: Dataset, options: Options) -> str | None:
    """Return "counts" or "sampling" for the weights of `data`, as `options` state or imply.

    Return None if there are no weights, or if they could be of either type.
    """
    if "weight" not in data.roles:
        if options.weights_are:
            raise InputError(
                f'weights_are="{options.weights_are}" requires weights, but there are none.'
            )
        return None
    if options.weights_are:
        return options.weights_are
    if options.errors == "model":
        return "counts"

    # `data.weights` is each row's weight multiplied by its number of trials.
    trial_counts = data.trials or [1.0] * len(data.y)
    weights_and_trials = list(zip(data.weights or (), trial_counts))
    are_all_one = all(weight == trials for weight, trials in weights_and_trials)
    if are_all_one:
        return "counts"
    if options.errors == "robust" or data.clusters is not None:
        return "sampling"
    has_non_integer = any(weight % trials for weight, trials in weights_and_trials)
    return "sampling" if has_non_integer else None


def is_weight_type_ambiguous(data: Dataset, options: Options) -> bool:
    """Return whether `data` has weights whose type neither their values nor `options` determine."""
    return "weight" in data.roles and infer_weight_type(data, options) is None


def requires_weight_type_to_split(data: Dataset, options: Options) -> bool:
    """Return whether the rows of `data` cannot be split until `options` state the weight type.

    Fractional weights imply sampling weights, whose rows a split keeps whole. In an aggregated
    table, that would hold out every observation of one class in a cell, and train on the others.
    """
    weight_type = infer_weight_type(data, options)
    if weight_type == "sampling" and not options.weights_are:
        return data.clusters is None and data.trials is None and _is_aggregated(data)
    return is_weight_type_ambiguous(data, options)


def _is_aggregated(data: Dataset) -> bool:
    """Return whether most distinct feature rows of `data` occur exactly once for each class."""
    entries_by_row: list[list[float]] = [[] for _ in data.y]
    for term_index, column in enumerate(data.columns):
        for row_index, value in zip(get_row_indices(column), get_stored_values(column)):
            entries_by_row[row_index] += (term_index, value)
    labels_by_features = defaultdict(list)
    for entries, class_index in zip(entries_by_row, data.y):
        labels_by_features[tuple(entries)].append(class_index)
    all_classes = sorted(set(data.y))
    cell_count = sum(sorted(labels) == all_classes for labels in labels_by_features.values())
    return 2 * cell_count > len(labels_by_features)


def get_covariance_type(data: Dataset, options: Options) -> str | None:
    """Return the type of standard errors for a fit of `data` with `options`, or None for none.

    `data` is the training rows. The type is "model", "robust" or "cluster". Model-based standard
    errors are the default only where the weights count observations, since they are not valid
    otherwise. None is valid with imputed values, which every type would treat as observed.
    """
    return None if data.imputed_row_count else _select_covariance_type(data, options)


def _select_covariance_type(data: Dataset, options: Options) -> str | None:
    """Return the type of standard errors that `options` and the weights of `data` imply."""
    if options.has_penalty or is_weight_type_ambiguous(data, options):
        return None
    if data.clusters is not None:
        return "cluster"
    has_sampling_weights = infer_weight_type(data, options) == "sampling"
    if options.errors:
        return options.errors
    if has_sampling_weights or options.class_weight is not None:
        return "robust"
    return "model"


def get_observation_counts(data: Dataset, weight_type: str | None) -> Vector:
    """Return the number of observations in each row of `data`, given its `weight_type`."""
    counts = data.weights if weight_type == "counts" else data.trials
    return counts or [1.0] * len(data.y)


def check_imputation_options(training_data: Dataset, options: Options) -> None:
    """Raise InputError if `training_data` has imputed values, and `options` request inference."""
    if not training_data.imputed_row_count:
        return
    is_requested_by_name = {
        "tests": options.tests,
        "profile": options.profile,
        "interval": options.interval,
        "errors": options.errors,
        "cluster_errors": "cluster_errors" in options.explicit_values,
    }
    names = [name for name, is_requested in is_requested_by_name.items() if is_requested]
    if names:
        raise InputError(
            f"{' and '.join(names)} cannot be combined with imputed values, which would count as "
            f"observed (training rows imputed: {training_data.imputed_row_count:,}).\n"
            "For inference, drop the incomplete rows instead.",
            options.filter_applicable_suggestions([{"impute": False, "drop_missing": True}]),
        )


def check_inference_options(data: Dataset, options: Options) -> None:
    """Raise InputError if `options` request something that is not valid for `data`.

    Nothing that depends on the weight type is allowed while that is ambiguous. Tests, profile
    intervals and Firth's method rely on the likelihood, so they cannot be combined with robust
    standard errors, which assume that it may be misspecified.
    """
    disable_likelihood_methods = options.suggest_disabling("firth", "tests", "profile")
    uses_likelihood_methods = bool(disable_likelihood_methods)
    depends_on_weight_type = uses_likelihood_methods or options.splits_rows or options.interval

    cause = None
    if depends_on_weight_type and is_weight_type_ambiguous(data, options):
        cause = AMBIGUOUS_WEIGHTS_MESSAGE
    elif options.splits_rows and requires_weight_type_to_split(data, options):
        cause = AGGREGATED_TABLE_MESSAGE
    if cause:
        suggestions = []
        for weight_type in WEIGHT_TYPES:
            suggestion: Suggestion = {"weights_are": weight_type}
            if _select_covariance_type(data, options.replace(weights_are=weight_type)) != "model":
                suggestion.update(disable_likelihood_methods)
            suggestions.append(suggestion)
        raise InputError(f"{cause} The requested options depend on the weight type.", suggestions)

    if uses_likelihood_methods and _select_covariance_type(data, options) != "model":
        message = "Firth's method, tests and profile intervals require model-based standard errors."
        if options.class_weight is not None and not options.errors:
            message += "\nThose are not valid with class weights."
        elif data.clusters is None and not (options.errors or options.weights_are):
            # This is deliberately not a suggestion, which users paste without reading: for survey
            # weights it would give spuriously small p-values.
            message += (
                "\nThose are valid only if the weights count observations, and these do not appear "
                'to. If they do, set the option errors to "model".'
            )
        suggestions = options.filter_applicable_suggestions([disable_likelihood_methods])
        raise InputError(message, suggestions)
