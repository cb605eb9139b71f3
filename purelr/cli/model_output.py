"""The summary and the JSON result that `fit`, `import` and `show` print for a model."""

from __future__ import annotations

from purelr.cli.suggestions import format_flags
from purelr.model.fitted_model import FittedModel
from purelr.model.summary import format_summary
from purelr.utils.formatting import render_text


def format_model_summary(model: FittedModel) -> str:
    """Return the summary of `model`, as text."""
    return render_text(format_summary(model, format_flags))


def build_model_json(model: FittedModel) -> dict[str, object]:
    """Return the coefficients, options and statistics of `model`."""
    from purelr.serialization.model_writer import serialize_coefficients

    inference = model.inference
    result: dict[str, object] = {
        "outcome": "imported" if model.imported else "optimum",
        "rows_used": inference.row_count,
        "rows_dropped": inference.dropped_row_count,
        "rows_imputed": inference.imputed_row_count,
        **serialize_coefficients(model),
        **model.options.get_persisted_values(),
        "threshold_rule": model.threshold_rule,
        "fill_values": model.fill_values,
        "label": model.label,
        "classes": model.classes,
        "errors": model.errors,
        "std_errors": model.std_errors,
        "log_likelihood": model.log_likelihood,
        "deviance": model.deviance,
        "null_deviance": model.null_deviance,
        "aic": model.aic,
        "pseudo_r2": model.pseudo_r2,
    }
    if not model.options.has_penalty:
        result["p_values"] = model.p_values
        result["intervals"] = model.intervals
        result["df"] = model.df
        result["odds_ratios"] = model.odds_ratios
        result["covariance"] = model.covariance
    optional_values = {
        "cluster_errors": inference.cluster_error_type,
        "penalty_scales": model.encoder.penalty_scales,
        "tests": model.tests,
        "cv": model.cv,
        "redundant": model.redundant or None,
        "folds": inference.fold_count,
        "cross_validated": model.cross_validated,
        "test": model.holdout_metrics,
    }
    result.update((key, value) for key, value in optional_values.items() if value is not None)
    return result
