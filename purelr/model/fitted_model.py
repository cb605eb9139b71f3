"""`FittedModel`: a model's immutable data, and the statistics that are derived from it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from purelr.model.training_file import TrainingFile
from purelr.options.definitions import Options
from purelr.preprocessing.encoder import Encoder
from purelr.stats.distributions import (
    Z_95,
    compute_normal_p_value,
    compute_t_critical_value,
    compute_t_p_value,
)
from purelr.utils.class_shape import get_scored_classes, split_theta
from purelr.utils.named_tuple import NamedTuple
from purelr.utils.version import __version__
from purelr.vectors import Vector

if TYPE_CHECKING:  # Only type checkers need these, so they add nothing to the import time.
    from typing import TypedDict, TypeVar, Union

    from purelr.stats.evaluation import Evaluation

    Value = TypeVar("Value")
    # A dict by term name for a binary model, and otherwise by class and then by term name.
    ByTerm = Union[dict[str, Value], dict[Any, dict[str, Value]]]

    # Only a multiclass model's rows have this key, which is not a valid identifier.
    _ClassKey = TypedDict("_ClassKey", {"class": Any}, total=False)

    class CoefficientRow(_ClassKey):
        """One row of `FittedModel.table`, which documents the keys."""

        term: str
        coefficient: float
        std_error: float | None
        z: float | None
        p: float | None
        low: float | None
        high: float | None
        odds_ratio: float


COVARIANCE_TYPES = ("model", "robust", "cluster")
CLUSTER_ERROR_TYPES = ("cr3", "cr1")
# Each algorithm that selects a holdout is named for the last model file version that used it.
HOLDOUT_VERSIONS = (3, 4, 5)
# With fewer degrees of freedom, a standard error depends on fewer than two clusters.
MIN_DEGREES_OF_FREEDOM = 1


class Inference(NamedTuple):
    """The results of a fit, other than its coefficients.

    `std_errors`, `correlations`, `profile_intervals` and `degrees_of_freedom` have an entry for
    each free coefficient, in the order of `FittedModel.table`.
    """

    # For a model that was imported without labeled data, these four are 0, 0.0, None and None.
    row_count: int
    total_weight: float
    log_likelihood: float | None
    null_log_likelihood: float | None
    saturated_log_likelihood: float = 0.0  # It can be negative if the label counts successes.
    dropped_row_count: int = 0  # rows with a missing value
    holdout_row_count: int = 0
    # One of COVARIANCE_TYPES. It is None with a penalty, or if the weight type is ambiguous.
    covariance_type: str | None = None
    cluster_count: int | None = None
    std_errors: list[float] | None = None
    correlations: list[list[float]] | None = None  # Covariances could overflow.
    # A bound is None if the search for it failed.
    profile_intervals: Sequence[tuple[float | None, float | None]] | None = None
    likelihood_ratio_tests: dict[str, dict[str, Any]] | None = None  # see `FittedModel.tests`
    cv_results: list[dict[str, float]] | None = None  # see `FittedModel.cv`
    standard_deviations: list[float] | None = None  # of each term, over the training rows
    degrees_of_freedom: list[float] | None = None  # only for CR3 and HC3 standard errors
    is_imported: bool = False  # whether another library estimated the coefficients
    holdout_version: int = HOLDOUT_VERSIONS[-1]  # the algorithm that selected any holdout
    # "cr3" or "cr1". It is None without clusters, and for model files before version 5.
    cluster_error_type: str | None = None
    imputed_row_count: int = 0  # training rows in which a missing value was imputed
    threshold_rule: str | None = None  # the rule that selected the threshold, such as "recall=0.9"
    cross_validated: dict[str, dict[str, Any]] | None = None  # see `FittedModel.cross_validated`
    fold_count: int | None = None  # the number of folds, with `threshold_rule` or `cross_validated`
    holdout_metrics: dict[str, Any] | None = None  # only in a model that was loaded from a file
    training_file: TrainingFile | None = None  # None for a pipe or a Python object
    purelr_version: str | None = __version__  # None for model files before version 5


class FittedModel:
    """A logistic regression model: z = offset + intercept + coefficients·x.

    For two classes, σ(z) is the probability of the positive class. For K > 2 classes there is one
    z for each class, and their softmax gives the probabilities. Attributes cannot be set.

    Parameters
    ----------
    encoder : Encoder
        The mapping from a table's columns to the terms x.
    theta : list of lists of float
        One block for a binary model, and otherwise K. A block is [intercept, *coefficients].
    persisted_options : mapping
        The values of the options that a model file stores.
    inference : Inference
        The likelihoods, standard errors and other results of the fit.
    notes : sequence of str, default=()
        See the attribute.
    holdout : Evaluation, optional
        See the attribute.

    Attributes
    ----------
    theta : list of lists of float
        The parameters, from which `intercept` and `coefficients` are derived.
    names : list of str
        The name of each term, in the order of `coefficients`. The intercept is not included.
    classes : tuple
        The class labels. For a binary model they are (negative, positive).
    is_multiclass : bool
        Whether there are more than two classes.
    label, weight : str or None
        The names of the label and weight columns, where the training data had such columns.
    weights_are : {"counts", "sampling"} or None
        The type of the row weights. It is None if there are none, or if the type is ambiguous.
    l2, l1 : float
        The penalty strengths, as specified or as selected by cross-validation.
    threshold : float
        The probability above which the positive class is predicted.
    threshold_rule : str or None
        The rule that selected `threshold`, such as "recall=0.9".
    fill_values : dict or None
        By feature column, the number or level that replaces a missing value.
    log_likelihood : float or None
        The log-likelihood of the training rows, without any penalty. It is None, as are the
        deviances, if the model was imported without labeled data.
    errors : {"model", "robust", "cluster"} or None
        The type of `std_errors`, or None if the model has none.
    redundant : list of str
        The terms that `drop_redundant=True` removed.
    tests : dict or None
        With `tests=True`, each feature's likelihood-ratio test: its "df", "chi2" and "p".
    cv : list of dict or None
        With a cross-validated penalty, a dict for each value that was tried, from the largest. The
        keys are "l2" or "l1", "log_loss", "std_error" and "errors" (the misclassified weight).
    cross_validated : dict or None
        With `cross_validate=True`, the "mean" and the "std" over the folds of each metric, by name.
    imported : bool
        Whether another library estimated the coefficients.
    holdout : Evaluation or None
        The metrics on the rows that `holdout=` excluded from the fit. A model file stores only
        their values, which `holdout_metrics` returns.
    notes : list of str
        Warnings about the data, such as an ignored column of row numbers. They are not saved.
    """

    def __init__(
        self,
        encoder: Encoder,
        theta: Sequence[Vector],
        persisted_options: Mapping[str, Any],
        inference: Inference,
        notes: Sequence[str] = (),
        holdout: Evaluation | None = None,
    ) -> None:
        self.encoder = encoder
        self.theta = [list(block) for block in theta]
        self.options = Options("fit", **persisted_options).drop_default_values()
        self.inference = inference
        self.notes = list(notes)
        self.holdout = holdout

        # The public names of values that the encoder, the options and the inference hold.
        self.names = encoder.term_names
        self.classes: tuple[Any, ...] = tuple(encoder.classes)
        self.is_multiclass = len(self.classes) > 2
        self.label = encoder.roles["label"]
        self.weight = encoder.roles.get("weight")
        self.redundant = encoder.omitted_terms
        self.weights_are = self.options.weights_are
        self.l2: float = self.options.l2
        self.l1: float = self.options.l1
        self.threshold = self.options.threshold
        self.threshold_rule = inference.threshold_rule
        self.fill_values = encoder.fill_values
        self.cross_validated = inference.cross_validated
        self.log_likelihood = inference.log_likelihood
        self.errors = inference.covariance_type
        self.tests = inference.likelihood_ratio_tests
        self.cv = inference.cv_results
        self.imported = inference.is_imported

        self._is_frozen = True

    def __setattr__(self, name: str, value: object) -> None:
        if "_is_frozen" in vars(self):
            raise AttributeError(f"cannot set {name}: a model is immutable.")
        super().__setattr__(name, value)

    def merge_options(self, command_options: Options) -> Options:
        """Return `command_options`, with the model's value for each option that they do not set."""
        model_options = self.options.copy_for_command(command_options.command)
        return model_options.replace(**command_options.explicit_values)

    # These two are cached so that indexing them in a loop does not copy θ at each access.

    @cached_property
    def intercept(self) -> float | list[float]:
        """The intercept, which is 0 if none was fitted. With K > 2 classes, a list of K."""
        intercept, _ = split_theta(self.theta)
        return intercept

    @cached_property
    def coefficients(self) -> list[float] | list[list[float]]:
        """The coefficient of each term in `names`. With K > 2 classes, K such lists."""
        _, coefficients = split_theta(self.theta)
        return coefficients

    @property
    def holdout_metrics(self) -> dict[str, Any] | None:
        """The holdout's metrics as in `Evaluation.as_dict`, which a model file stores, or None."""
        if self.holdout is not None:
            return self.holdout.as_dict()
        return self.inference.holdout_metrics

    def is_training_file(self, source: object) -> bool:
        """Return whether `source` is the path of a file with the SHA-256 of the training file.

        Parameters
        ----------
        source : object
            A path, or any other input of `predict`.

        Returns
        -------
        bool
            False if the file differs, and also if either is a pipe or a Python object.
        """
        training_file = self.inference.training_file
        return training_file is not None and training_file.has_same_content(source)

    @property
    def has_baseline_class(self) -> bool:
        """Whether the model is multiclass, with the first class's parameters fixed at 0."""
        if not self.is_multiclass:
            return False
        if self.imported:
            return not any(self.theta[0])
        return not self.options.has_penalty

    def table(self) -> list[CoefficientRow]:
        """Return the coefficient table, in a form that `pandas.DataFrame` accepts.

        Returns
        -------
        list of dict
            A dict for each free coefficient, and so none for a baseline class. The keys are:

            - "class": the class label, only if there are more than two classes.
            - "term" and "coefficient": the term's name, or "intercept", and its estimate.
            - "std_error", "z" and "p": the standard error, and the two-sided Wald test.
            - "low" and "high": the bounds of the coefficient's 95% confidence interval.
            - "odds_ratio": exp(coefficient).

            If the model has no standard errors, the five values that depend on them are None.
        """
        rows = []
        for index, (class_label, term, coefficient) in enumerate(self._iterate_free_coefficients()):
            std_error = z = p = low = high = None
            if self.inference.std_errors is not None:
                std_error = self.inference.std_errors[index]
                z = coefficient / std_error
                p, low, high = self._compute_p_value_and_interval(index, coefficient, std_error)
            row: CoefficientRow = {
                "term": term,
                "coefficient": coefficient,
                "std_error": std_error,
                "z": z,
                "p": p,
                "low": low,
                "high": high,
                "odds_ratio": _compute_odds_ratio(coefficient),
            }
            if self.is_multiclass:
                row = {"class": class_label, **row}
            rows.append(row)
        return rows

    def _iterate_free_coefficients(self) -> Iterator[tuple[object, str, float]]:
        """Yield the class label, the term name and the value of each free coefficient."""
        for class_index, block in zip(get_scored_classes(len(self.classes)), self.theta):
            if class_index == 0 and self.has_baseline_class:
                continue
            class_label = self.classes[class_index]
            if self.encoder.intercept:
                yield class_label, "intercept", block[0]
            for term, coefficient in zip(self.names, block[1:]):
                yield class_label, term, coefficient

    def _compute_p_value_and_interval(
        self, index: int, coefficient: float, std_error: float
    ) -> tuple[float | None, float | None, float | None]:
        """Return (p, low, high) for the free `coefficient` at `index`, given its `std_error`."""
        z = coefficient / std_error
        if self.inference.degrees_of_freedom:
            df = self.inference.degrees_of_freedom[index]
            if df < MIN_DEGREES_OF_FREEDOM:
                return None, None, None
            p_value = compute_t_p_value(z, df)
            critical_value = compute_t_critical_value(df)
        else:
            p_value = compute_normal_p_value(z)
            critical_value = Z_95

        if self.inference.profile_intervals:
            low, high = self.inference.profile_intervals[index]
            return p_value, low, high
        margin = critical_value * std_error
        return p_value, coefficient - margin, coefficient + margin

    def _key_by_term(self, values: Iterable[Value]) -> ByTerm[Value]:
        """Return `values`, one for each free coefficient, by term. A baseline class has no key."""
        values_by_class: dict[Any, dict[str, Value]] = {}
        for (class_label, term, _), value in zip(self._iterate_free_coefficients(), values):
            values_by_class.setdefault(class_label, {})[term] = value
        if self.is_multiclass:
            return values_by_class
        return values_by_class.get(self.classes[1], {})

    @property
    def odds_ratios(self) -> ByTerm[float]:
        """exp(coefficient), as a dict by term name that includes "intercept".

        With more than two classes, the dict is by class and then by term name, and omits a
        baseline class. `std_errors`, `p_values`, `intervals` and `df` have the same keys.
        """
        return self._key_by_term(row["odds_ratio"] for row in self.table())

    @property
    def std_errors(self) -> ByTerm[float] | None:
        """The standard errors by term name, of the type `errors`. None if `errors` is None."""
        if not self.errors:
            return None
        return self._key_by_term(self.inference.std_errors or ())

    @property
    def p_values(self) -> ByTerm[float | None] | None:
        """The p-values by term name, of the two-sided Wald test that a coefficient is 0.

        None if `errors` is None. An entry is None if it depends on too few clusters or rows.
        """
        if not self.errors:
            return None
        return self._key_by_term(row["p"] for row in self.table())

    @property
    def intervals(self) -> ByTerm[tuple[float | None, float | None] | None] | None:
        """The coefficients' 95% confidence intervals by term name, each as (low, high).

        They are Wald intervals, or profile-likelihood intervals with `profile=True`, where a bound
        that was not found is None. As with `p_values`, the dict or an entry can be None.
        """
        if not self.errors:
            return None
        return self._key_by_term(
            None if row["p"] is None else (row["low"], row["high"]) for row in self.table()
        )

    @property
    def df(self) -> ByTerm[float] | None:
        """The degrees of freedom of each p-value and interval by term name, for CR3 and HC3."""
        if not self.inference.degrees_of_freedom:
            return None
        return self._key_by_term(self.inference.degrees_of_freedom)

    @property
    def covariance(self) -> list[list[float]] | None:
        """The coefficients' covariance matrix, in the order of `std_errors`, or None."""
        std_errors = self.inference.std_errors
        correlations = self.inference.correlations
        if std_errors is None or correlations is None:
            return None
        return [
            [correlation * (error_i * error_j) for correlation, error_j in zip(row, std_errors)]
            for row, error_i in zip(correlations, std_errors)
        ]

    @property
    def deviance(self) -> float | None:
        """Twice the difference between the saturated model's log-likelihood and this model's."""
        return self._compute_deviance(self.log_likelihood)

    @property
    def null_deviance(self) -> float | None:
        """The deviance of the null model, which keeps any intercept and offset but has no terms."""
        return self._compute_deviance(self.inference.null_log_likelihood)

    def _compute_deviance(self, log_likelihood: float | None) -> float | None:
        """Return the deviance of a model with `log_likelihood`, or None if that is None."""
        if log_likelihood is None:
            return None
        return max(0.0, 2 * (self.inference.saturated_log_likelihood - log_likelihood))

    @property
    def aic(self) -> float | None:
        """Akaike's information criterion.

        None where it is not valid: if the model has no standard errors (with a penalty, for
        example), or has sampling or class weights, which do not count observations.
        """
        std_errors = self.inference.std_errors
        if std_errors is None or self.log_likelihood is None:
            return None
        if self.weights_are == "sampling" or self.options.class_weight:
            return None
        parameter_count = len(std_errors)
        return 2 * (parameter_count - self.log_likelihood)

    @property
    def pseudo_r2(self) -> float | None:
        """McFadden's pseudo-R², or None if the null model's log-likelihood is 0 or unknown."""
        null_log_likelihood = self.inference.null_log_likelihood
        if not null_log_likelihood or self.log_likelihood is None:
            return None
        return 1 - self.log_likelihood / null_log_likelihood


def _compute_odds_ratio(coefficient: float) -> float:
    """Return exp(`coefficient`), or infinity if that overflows."""
    try:
        return math.exp(coefficient)
    except OverflowError:
        return math.inf
