"""The header of a model's report: what the model predicts, and its key metrics."""

from __future__ import annotations

import math
from collections.abc import Callable

from purelr.model.fitted_model import FittedModel
from purelr.report.html_page import KeyMetric, ReportHeader, format_percent, truncate_name
from purelr.stats.evaluation import METRIC_TITLES, Evaluation
from purelr.utils.formatting import format_row_count

MAX_LISTED_FEATURES = 4  # With more features, the header gives only their count.
TRAINING_DATA_DESCRIPTION = "The metrics are computed on the training rows."
NO_DATA_DESCRIPTION = "The model was imported without labeled data, so there are no metrics."


def build_model_header(
    model: FittedModel, evaluation: Evaluation | None, title: str | None
) -> ReportHeader:
    """Return the header for `model`, with a generated title if `title` is None.

    The metrics are those of `evaluation`, or if it is None the statistics of the fit.
    """
    if evaluation:
        data_description = _describe_evaluation_data(evaluation, model.weights_are)
        key_metrics = _list_evaluation_metrics(evaluation)
    elif model.deviance is None:
        data_description = NO_DATA_DESCRIPTION
        key_metrics = []
    else:
        data_description = TRAINING_DATA_DESCRIPTION
        key_metrics = _list_fit_statistics(model)
    key_metrics += _list_cross_validated_metrics(model)
    return ReportHeader(
        title=title or _generate_title(model),
        description=_describe_model(model),
        data_description=data_description,
        key_metrics=key_metrics,
    )


def _generate_title(model: FittedModel) -> str:
    """Return a title that says what `model` predicts."""
    if model.encoder.has_count_label:
        return f"Predicting the rate of {truncate_name(model.label or 'success')}"
    label_name = truncate_name(model.label or "the label")
    if model.is_multiclass:
        return f"Predicting {label_name} among {len(model.classes):,} classes"
    return f"Predicting whether {label_name} is {truncate_name(model.classes[1])}"


def _describe_model(model: FittedModel) -> str:
    """Return a sentence about the features of `model`, and how it was fitted."""
    subject = f"A logistic regression on {_describe_features(model)}"
    if model.imported:
        return f"{subject}, with another library's coefficients."

    description = f"{subject}, fitted to {format_row_count(model.inference.row_count)}"
    penalty_names = []
    if model.l1:
        penalty_names.append("L1")
    if model.l2:
        penalty_names.append("L2")
    if penalty_names:
        return f"{description} with an {' and '.join(penalty_names)} penalty."
    if model.options.firth:
        return f"{description} by Firth's method."
    return f"{description}."


def _describe_features(model: FittedModel) -> str:
    """Return the names of the features of `model`, or their count if there are many."""
    names = [truncate_name(name) for name in model.encoder.features]
    if not names:
        return "no features"
    if len(names) == 1:
        return names[0]
    if len(names) > MAX_LISTED_FEATURES:
        return f"{len(names):,} features"
    return f"{', '.join(names[:-1])} and {names[-1]}"


def _describe_evaluation_data(evaluation: Evaluation, weight_type: str | None) -> str:
    """Return a sentence that says which rows `evaluation` is computed on.

    `weight_type` is that of the model's training weights.
    """
    if evaluation.includes_holdout:
        return (
            "The metrics are computed on the training rows and the holdout together. "
            "Expect somewhat worse results on new rows."
        )
    if evaluation.is_training:
        return f"{TRAINING_DATA_DESCRIPTION} Expect somewhat worse results on new rows."
    rows = format_row_count(evaluation.rows_used)
    if evaluation.is_training is None:  # The rows may or may not have been used for training.
        return f"The metrics are computed on {rows} of {evaluation.title}."
    if evaluation.data.trials:
        return f"The metrics are computed on {evaluation.title}: trials held out from {rows}."
    if weight_type == "counts":
        return f"The metrics are computed on {evaluation.title}: observations held out from {rows}."
    return f"The metrics are computed on {evaluation.title}: {rows} held out from the fit."


def _list_fit_statistics(model: FittedModel) -> list[KeyMetric]:
    """Return the deviance of `model`, and its pseudo-R² if that is defined."""
    null_caption = f"{model.null_deviance:.6g} for the null model"
    metrics = [KeyMetric("Deviance", f"{model.deviance:.6g}", null_caption)]
    if model.pseudo_r2 is not None:
        caption = "McFadden's; higher is better"
        metrics.append(KeyMetric("Pseudo-R²", f"{model.pseudo_r2:.3f}", caption))
    return metrics


def _list_evaluation_metrics(evaluation: Evaluation) -> list[KeyMetric]:
    """Return the main metrics of `evaluation`, each with its value for a model with no features."""
    class_totals = [math.fsum(row) for row in evaluation.confusion_matrix]
    total_weight = math.fsum(class_totals)
    class_frequencies = [class_total / total_weight for class_total in class_totals]

    baseline_error_rate = format_percent(1 - max(class_frequencies))
    caption = _describe_interval(evaluation, "error_rate", format_percent)
    caption += f"{baseline_error_rate} by always predicting the most frequent class"
    metrics = [KeyMetric("Error rate", format_percent(evaluation.error_rate), caption)]

    class_aucs = [class_metrics["auc"] for class_metrics in evaluation.metrics_by_class.values()]
    defined_aucs = [auc for auc in class_aucs if auc is not None]
    if defined_aucs:
        name = "AUC" if len(evaluation.classes) == 2 else "Mean AUC"
        mean_auc = sum(defined_aucs) / len(defined_aucs)
        caption = _describe_interval(evaluation, "auc", "{:.3f}".format)
        caption += "0.5 is random, and 1 is perfect"
        metrics.append(KeyMetric(name, f"{mean_auc:.3f}", caption))

    entropy = math.fsum(p * math.log(1 / p) for p in class_frequencies if p > 0)
    caption = f"{entropy:#.3g} from the class frequencies alone"
    metrics.append(KeyMetric("Log loss", f"{evaluation.log_loss:#.3g}", caption))

    # On the training rows the slope reflects only the penalty: without one it is exactly 1.
    if evaluation.calibration_slope is not None and not evaluation.is_training:
        caption = _describe_interval(evaluation, "calibration_slope", "{:.2f}".format)
        caption += "1 is ideal, and less is overconfident"
        slope_text = f"{evaluation.calibration_slope:.2f}"
        metrics.append(KeyMetric("Calibration slope", slope_text, caption))
    return metrics


def _describe_interval(
    evaluation: Evaluation, name: str, format_bound: Callable[[float], str]
) -> str:
    """Return a caption's first line, with the interval of the metric `name`, or "" for none."""
    interval = (evaluation.intervals or {}).get(name)
    return f"95% CI {' to '.join(map(format_bound, interval))}\n" if interval else ""


def _list_cross_validated_metrics(model: FittedModel) -> list[KeyMetric]:
    """Return the cross-validated AUC of `model`, or its log loss if multiclass, or nothing."""
    name = "log_loss" if model.is_multiclass else "auc"
    summary = (model.cross_validated or {}).get(name)
    if summary is None or summary["mean"] is None:
        return []
    caption = f"mean of {model.inference.fold_count} folds"
    if summary["std"] is not None:
        caption += f", with standard deviation {summary['std']:.3f}"
    return [KeyMetric(f"Cross-validated {METRIC_TITLES[name]}", f"{summary['mean']:.3f}", caption)]
