"""The part of a model's summary that says which standard errors and intervals it has."""

from __future__ import annotations

from collections.abc import Callable

from purelr.errors import PurelrError, Suggestion, format_name_list
from purelr.model.fitted_model import MIN_DEGREES_OF_FREEDOM, FittedModel
from purelr.stats.sample_weights import AMBIGUOUS_WEIGHTS_MESSAGE, WEIGHT_TYPES


def describe_standard_errors(
    model: FittedModel, format_suggestion: Callable[[Suggestion], str]
) -> str:
    """Return which standard errors and intervals `model` has, or why it has none."""
    if model.imported:
        return "The coefficients were imported, so there are no standard errors, tests or AIC."
    if model.options.has_penalty:
        return "Standard errors, tests, intervals and AIC are not valid with a penalty."
    if model.inference.imputed_row_count:
        return (
            "There are no standard errors, p-values, intervals or AIC, because they would count\n"
            "the imputed values as observed. For inference, drop the incomplete rows instead."
        )
    if model.errors is None:
        message = (
            "There are no standard errors, p-values, intervals or AIC, because\n"
            f"{AMBIGUOUS_WEIGHTS_MESSAGE} Specify the weight type."
        )
        suggestions: list[Suggestion] = [{"weights_are": name} for name in WEIGHT_TYPES]
        return PurelrError(message, suggestions).format_message(format_suggestion)

    lines = [_describe_estimator(model), *_describe_reference_distribution(model)]
    if model.weights_are == "counts":
        lines.append("The weights are counts: a row of weight 40 is 40 observations.")
    elif model.weights_are == "sampling":
        lines.append("The weights are sampling weights: each row is one observation.")
    if model.inference.profile_intervals:
        lines.append("The intervals are from the profile likelihood; z and p are from Wald tests.")
    return "\n".join(lines)


def _describe_estimator(model: FittedModel) -> str:
    """Return a sentence that names the estimator of the standard errors of `model`."""
    inference = model.inference
    if model.errors == "model":
        return "The standard errors are model-based."
    if model.errors == "robust":
        name = "HC3" if inference.degrees_of_freedom else "HC0"
        return f"The standard errors are robust: the {name} sandwich estimator."
    clusters = f"{inference.cluster_count:,} clusters"
    if cluster_column := model.encoder.roles.get("cluster"):
        clusters += f" of {cluster_column}"
    name = (inference.cluster_error_type or "cr1").upper()  # Before version 5, there was only CR1.
    return f"The standard errors are cluster-robust ({name}), over {clusters}."


def _describe_reference_distribution(model: FittedModel) -> list[str]:
    """Return lines about the distribution behind the p-values of `model`, and any it lacks."""
    if model.errors == "model":
        return []
    units = "clusters" if model.errors == "cluster" else "rows"
    degrees_of_freedom = model.inference.degrees_of_freedom
    if degrees_of_freedom is None:
        return [
            "The p-values use the normal distribution, so they are too small if a few "
            f"{units} dominate."
        ]

    lines = []
    usable_dfs = [df for df in degrees_of_freedom if df >= MIN_DEGREES_OF_FREEDOM]
    if usable_dfs:
        lowest = f"{min(usable_dfs):,.1f}"
        highest = f"{max(usable_dfs):,.1f}"
        df_range = lowest if lowest == highest else f"{lowest} to {highest}"
        lines.append(
            f"The p-values and intervals use Student's t, on {df_range} degrees of freedom."
        )

    untested_terms = [row["term"] for row in model.table() if row["p"] is None]
    if untested_terms:
        names = format_name_list(list(dict.fromkeys(untested_terms)))
        lines.append(f"No p-value or interval for {names}: each depends on too few {units}.")
    if model.errors == "cluster" and model.inference.cluster_error_type is None:
        lines.append("These p-values predate CR3 and can be too small. Refit the model.")
    return lines
