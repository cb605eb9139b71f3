"""`Evaluation`: a model's metrics on labeled rows, as values and as tables."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import repeat
from operator import eq, mul
from typing import Any

from purelr.preprocessing.dataset import Dataset
from purelr.solver import compute_row_losses
from purelr.stats import calibration, metrics
from purelr.stats.distributions import compute_binomial_constants
from purelr.utils.class_shape import get_scored_classes, key_by_class
from purelr.utils.formatting import Section, format_row_count, render_html, render_text
from purelr.vectors import Vector

# The key of each metric, and its title in a table.
METRIC_TITLES = {
    "accuracy": "accuracy",
    "error_rate": "error rate",
    "precision": "precision",
    "recall": "recall",
    "specificity": "specificity",
    "f1": "F1",
    "auc": "AUC",
    "average_precision": "average precision",
    "log_loss": "log loss",
    "brier": "Brier score",
    "calibration_slope": "calibration slope",
    "calibration_intercept": "calibration intercept",
    "observed_expected_ratio": "observed/expected",
}
# These are sums over the rows, and are reported only if the label counts successes.
LIKELIHOOD_TITLES = {"log_likelihood": "log-likelihood", "deviance": "deviance"}
TRAINING_DATA_NOTE = "The model was fitted on this data, so the metrics are optimistic."
TRAINING_AND_HOLDOUT_NOTE = (
    "This data has both the training rows and the holdout, so the metrics are optimistic."
)
NO_INTERVALS_NOTE = (
    "No confidence intervals: there are clusters, or weights not known to be counts."
)
WITHHELD_INTERVAL_NOTES = {
    "auc": "The AUC's interval would be too narrow: the smaller class has too few rows.",
    "calibration_intercept": (
        "The calibration intercept's interval would be unreliable: the residuals vary too much, "
        "or too few predictions are uncertain."
    ),
}


class Evaluation:
    """A model's metrics on labeled rows. `Model.evaluate` returns one, and printing it gives text.

    Every metric is weighted by the rows' weights. A ratio is None where it would be 0/0, such as
    the AUC of rows that all have one class.

    Parameters
    ----------
    data : Dataset
        The labeled rows.
    z : list of lists of float
        The rows' scores: one list for a binary model, and otherwise one for each class.
    threshold : float
        The probability above which a binary model predicts the positive class.
    title : str
        The name of the rows in headings, such as "the holdout".
    is_training : bool or None
        Whether the model was fitted on these rows, or None if that is unknown.
    has_independent_rows : bool, default=True
        Whether the rows are independent observations, and any weights count them. If it is false,
        `intervals` is None.
    includes_holdout : bool, default=False
        Whether the rows are a whole training file, part of which was held out from the fit.

    Attributes
    ----------
    rows_used : int
        The number of rows that were evaluated.
    rows_dropped : int
        The number of rows that were dropped for a missing value.
    rows_unseen : int
        The number of rows with a level that did not occur in the training data.
    rows_imputed : int
        The number of rows in which a missing value was replaced by the model's fill value.
    classes : tuple
        The model's class labels. For a binary model they are (negative, positive).
    label, weight : str or None
        The names of the label and weight columns, where there are such columns.
    accuracy, error_rate : float
        The fractions of rows that are classified correctly and incorrectly.
    precision, recall, specificity, f1, auc : float or None, or a dict of those
        The metrics of the positive class. With more than two classes each is a dict by class,
        which compares that class with the rest.
    log_loss : float
        The mean negative log-probability of the actual class.
    brier : float
        The Brier score: the mean squared error of the probabilities.
    average_precision : float or None
        The area under the precision-recall step curve. None with more than two classes.
    calibration_slope, calibration_intercept, observed_expected_ratio : float or None
        The metrics of calibration, which are ideally 1, 0 and 1. None with more than two classes.
    intervals : dict or None
        The 95% confidence interval [low, high] by metric, or None for one that is withheld. The
        whole is None with clusters, weights that may not be counts, or more than two classes.
    log_likelihood, deviance : float
        The log-likelihood of the rows, and twice its difference from the saturated model's.
    confusion : dict
        The total weights, with the keys "tn", "fp", "fn" and "tp". With more than two classes they
        are keyed by the actual class and then by the predicted class.
    """

    def __init__(
        self,
        data: Dataset,
        z: Sequence[Vector],
        threshold: float,
        title: str,
        is_training: bool | None,
        has_independent_rows: bool = True,
        includes_holdout: bool = False,
    ) -> None:
        self.data = data
        self.threshold = threshold
        self.title = title
        self.is_training = is_training
        self.includes_holdout = includes_holdout
        self.has_independent_rows = has_independent_rows
        self.classes: tuple[Any, ...] = tuple(data.encoder.classes)
        self.label = data.roles["label"]
        self.weight = data.roles.get("weight")
        self.rows_used = data.used_row_count
        self.rows_dropped = data.dropped_row_count
        self.rows_unseen = data.unseen_row_count
        self.rows_imputed = data.imputed_row_count

        y = data.y
        class_count = len(self.classes)
        weights = data.weights or [1] * len(y)
        total_weight = math.fsum(weights)

        predicted = metrics.predict_class_indices(z, threshold)
        self.confusion_matrix = metrics.compute_confusion_matrix(predicted, y, weights, class_count)
        self.confusion = _label_confusion_matrix(self.confusion_matrix, self.classes)
        proportions = metrics.compute_overall_proportions(self.confusion_matrix)
        self.accuracy = proportions["accuracy"].matching / proportions["accuracy"].total
        self.error_rate = proportions["error_rate"].matching / proportions["error_rate"].total

        normalized_weights = [weight / total_weight for weight in weights]
        self.log_loss = math.fsum(map(mul, normalized_weights, compute_row_losses(z, y)))
        self.brier = math.fsum(map(mul, normalized_weights, metrics.compute_squared_errors(z, y)))

        binomial_constant, saturated_log_likelihood = compute_binomial_constants(
            data.get_binomial_counts()
        )
        self.log_likelihood = binomial_constant - self.log_loss * total_weight
        self.deviance = max(0.0, 2 * (saturated_log_likelihood - self.log_likelihood))

        # Both are keyed by class label. A binary model has an entry for its positive class only.
        self.rankings: dict[object, metrics.Ranking] = {}
        self.metrics_by_class: dict[object, dict[str, float | None]] = {}
        for class_index in get_scored_classes(class_count):
            class_label = self.classes[class_index]
            ranking = metrics.make_ranking(z, y, weights, class_index)
            rates = metrics.compute_class_rates(self.confusion_matrix, class_index)
            self.rankings[class_label] = ranking
            self.metrics_by_class[class_label] = {**rates, "auc": ranking.compute_auc()}
        self.precision = self._get_metric("precision")
        self.recall = self._get_metric("recall")
        self.specificity = self._get_metric("specificity")
        self.f1 = self._get_metric("f1")
        self.auc = self._get_metric("auc")

    def _get_metric(self, name: str) -> float | dict[Any, float | None] | None:
        """Return the metric `name` of the positive class, or a dict by class if multiclass."""
        values = [class_metrics[name] for class_metrics in self.metrics_by_class.values()]
        return key_by_class(self.classes, values)

    # The remaining metrics are computed on first use, since they take several passes over the rows.

    @cached_property
    def average_precision(self) -> float | None:
        """The area under the precision-recall step curve. None with more than two classes."""
        ranking = self._binary_ranking
        return ranking.compute_average_precision() if ranking else None

    @property
    def calibration_slope(self) -> float | None:
        """The slope of the label on the log-odds, ideally 1. None with more than two classes."""
        return self._slope_estimate.value if self._slope_estimate else None

    @property
    def calibration_intercept(self) -> float | None:
        """The intercept with the log-odds as an offset, ideally 0. None with more classes."""
        return self._intercept_estimate.value if self._intercept_estimate else None

    @cached_property
    def observed_expected_ratio(self) -> float | None:
        """The positives over the sum of the probabilities, ideally 1. None with more classes."""
        ranking = self._binary_ranking
        return calibration.compute_observed_expected_ratio(*ranking.rows) if ranking else None

    @cached_property
    def intervals(self) -> dict[str, list[float] | None] | None:
        """The 95% confidence interval [low, high] by metric, or None for one that is unreliable.

        The whole is None with sampling weights, clusters, or more than two classes.
        """
        ranking = self._binary_ranking
        if ranking is None or not self.has_independent_rows:
            return None
        proportions = metrics.compute_overall_proportions(self.confusion_matrix)
        proportions.update(metrics.compute_class_proportions(self.confusion_matrix, 1))
        bounds = {name: proportion.compute_interval() for name, proportion in proportions.items()}
        bounds["auc"] = ranking.compute_auc_interval(self.metrics_by_class[self.classes[1]]["auc"])
        slope = self._slope_estimate
        bounds["calibration_slope"] = slope.compute_wald_interval() if slope else None
        bounds["calibration_intercept"] = None
        intercept = self._intercept_estimate
        if intercept and calibration.is_intercept_interval_reliable(*ranking.rows, intercept):
            bounds["calibration_intercept"] = intercept.compute_wald_interval()
        return {name: list(interval) if interval else None for name, interval in bounds.items()}

    @property
    def _binary_ranking(self) -> metrics.Ranking | None:
        """The ranking of the positive class, or None with more than two classes."""
        return self.rankings[self.classes[1]] if len(self.classes) == 2 else None

    @cached_property
    def _slope_estimate(self) -> calibration.Estimate | None:
        ranking = self._binary_ranking
        return calibration.fit_calibration_slope(*ranking.rows) if ranking else None

    @cached_property
    def _intercept_estimate(self) -> calibration.Estimate | None:
        ranking = self._binary_ranking
        return calibration.fit_calibration_intercept(*ranking.rows) if ranking else None

    def as_dict(self) -> dict[str, Any]:
        """Return the metrics by name, as in the JSON output of `purelr evaluate`.

        Returns
        -------
        dict
            The row counts and the metrics. It has `average_precision`, the calibration metrics and
            `intervals` only for two classes, and `log_likelihood` and `deviance` only if the label
            counts successes.
        """
        content = {
            "rows_used": self.rows_used,
            "rows_dropped": self.rows_dropped,
            "rows_unseen": self.rows_unseen,
            "rows_imputed": self.rows_imputed,
            "classes": self.classes,
            "label": self.label,
            "weight": self.weight,
            "accuracy": self.accuracy,
            "error_rate": self.error_rate,
            "precision": self.precision,
            "recall": self.recall,
            "specificity": self.specificity,
            "f1": self.f1,
            "log_loss": self.log_loss,
            "brier": self.brier,
            "auc": self.auc,
            "confusion": self.confusion,
        }
        if len(self.classes) == 2:
            content["average_precision"] = self.average_precision
            content["calibration_slope"] = self.calibration_slope
            content["calibration_intercept"] = self.calibration_intercept
            content["observed_expected_ratio"] = self.observed_expected_ratio
            content["intervals"] = self.intervals
        if self.data.trials:
            content["log_likelihood"] = self.log_likelihood
            content["deviance"] = self.deviance
        return content

    def __repr__(self) -> str:
        return render_text(self.format_sections())

    def _repr_html_(self) -> str:
        return render_html(self.format_sections())

    def format_sections(self) -> list[Section]:
        """Return a heading, the tables of metrics and the confusion matrix."""
        weighting = None
        if "weight" in self.data.roles:
            weighting = _describe_weight_column(self.weight) or "weighted"
        elif "weight" in self.data.encoder.roles:
            weighting = "unweighted"
        sections = format_metrics(self.as_dict(), self.title, self.threshold, weighting)
        if self.is_training:
            sections.insert(1, get_training_note(self))
        return sections


def get_training_note(evaluation: Evaluation) -> str:
    """Return the warning for an `evaluation` on the model's training data."""
    return TRAINING_AND_HOLDOUT_NOTE if evaluation.includes_holdout else TRAINING_DATA_NOTE


def are_rows_independent(data: Dataset, weight_type: str | None) -> bool:
    """Return whether `data` is known to hold independent observations, which its weights count.

    `weight_type` is that of the model's training weights, and so describes no other column.
    """
    training_roles = data.encoder.roles
    if "cluster" in training_roles or data.clusters is not None:
        return False
    if data.weights is None or all(map(eq, data.weights, data.trials or repeat(1))):
        return True
    return weight_type == "counts" and data.roles.get("weight") == training_roles.get("weight")


def format_metrics(
    values: Mapping[str, Any],
    title: str,
    threshold: float | None = None,
    weighting: str | None = None,
) -> list[Section]:
    """Return a heading and tables for `values`, a result of `Evaluation.as_dict` or its JSON.

    `title` names the rows. The heading also states any `threshold` of a binary model, and
    `weighting`, which by default names any weight column.
    """
    weighting = weighting or _describe_weight_column(values["weight"])
    sections = [_format_heading(values, title, threshold, weighting), _format_scalars(values)]
    if len(values["classes"]) > 2:
        sections.append(_format_class_metrics(values))
    elif values["intervals"] is None:
        sections.append(NO_INTERVALS_NOTE)
    else:
        for name, note in WITHHELD_INTERVAL_NOTES.items():
            if values[name] is not None and values["intervals"][name] is None:
                sections.append(note)
    sections.append(_format_confusion_matrix(values))
    return sections


def _describe_weight_column(name: str | None) -> str | None:
    """Return the heading's phrase for the weight column `name`, or None if there is no name."""
    return f"weighted by {name}" if name else None


def _format_heading(
    values: Mapping[str, Any], title: str, threshold: float | None, weighting: str | None
) -> Section:
    """Return a line about the rows, and one about the label if there is anything to report."""
    row_summary = f"On {title}: {format_row_count(values['rows_used'])}"
    if weighting:
        row_summary += f", {weighting}"
    if values["rows_dropped"]:
        row_summary += f"; {values['rows_dropped']:,} dropped for a missing value"
    if values["rows_imputed"]:
        row_summary += f"; {values['rows_imputed']:,} had a missing value imputed"
    if values["rows_unseen"]:
        row_summary += f"; {values['rows_unseen']:,} had an unseen level"

    sentences = []
    if values["label"]:
        sentences.append(f"Label column: {values['label']}.")
    if len(values["classes"]) == 2:
        condition = "" if threshold is None else f", above the probability {threshold:g}"
        sentences.append(f"Positive class: {values['classes'][1]}{condition}.")
    return f"{row_summary}.\n{' '.join(sentences)}".rstrip()


def _format_scalars(values: Mapping[str, Any]) -> Section:
    """Return a table of the metrics in `values` that have a single value, with any intervals."""
    formatted = {
        name: format_metric(values[name])
        for name in METRIC_TITLES
        if name in values and not isinstance(values[name], dict)
    }
    for name in LIKELIHOOD_TITLES:
        if name in values:
            formatted[name] = f"{values[name]:.6g}"
    titles = {**METRIC_TITLES, **LIKELIHOOD_TITLES}
    intervals = values.get("intervals")
    if intervals is None:
        return {titles[name]: text for name, text in formatted.items()}

    rows = [["metric", "value", "95% interval"]]
    for name, text in formatted.items():
        interval_text = ""
        if intervals.get(name):
            interval_text = " to ".join(map(format_metric, intervals[name]))
        elif name in intervals and values[name] is not None:
            interval_text = "withheld"
        rows.append([titles[name], text, interval_text])
    return rows


def _format_class_metrics(values: Mapping[str, Any]) -> Section:
    """Return a table of the one-versus-rest metrics in `values`, with a row for each class."""
    names = [name for name in METRIC_TITLES if isinstance(values.get(name), dict)]
    # JSON turns the keys into strings, so the classes are matched by their order.
    columns = [map(format_metric, values[name].values()) for name in names]
    header = ["class", *(METRIC_TITLES[name] for name in names)]
    return [header, *zip(map(str, values["classes"]), *columns)]


def _format_confusion_matrix(values: Mapping[str, Any]) -> Section:
    """Return a table with a row for each actual class and a column for each predicted one."""
    classes = values["classes"]
    confusion = values["confusion"]
    if len(classes) == 2:
        matrix = [[confusion["tn"], confusion["fp"]], [confusion["fn"], confusion["tp"]]]
    else:
        matrix = [list(counts.values()) for counts in confusion.values()]
    rows = [["", *(f"predicted {class_label}" for class_label in classes)]]
    for class_label, counts in zip(classes, matrix):
        rows.append([f"actual {class_label}", *(f"{count:.12g}" for count in counts)])
    return rows


def _label_confusion_matrix(
    matrix: list[list[float]], classes: Sequence[object]
) -> dict[str, float] | dict[Any, dict[Any, float]]:
    """Return `matrix` in the form of `Evaluation.confusion`, given the labels `classes`."""
    if len(classes) == 2:
        (tn, fp), (fn, tp) = matrix
        return {"tn": tn, "fp": fp, "fn": fn, "tp": tp}
    return {actual: dict(zip(classes, row)) for actual, row in zip(classes, matrix)}


def format_metric(value: float | None) -> str:
    """Return `value` to four significant digits, or "undefined" for None."""
    return "undefined" if value is None else f"{value:#.4g}"
