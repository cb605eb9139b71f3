"""`LogisticRegression`: scikit-learn's estimator API and objective, as a layer over `fit`.

Neither NumPy nor scikit-learn is imported. What the API needs from them is taken from
`sys.modules`, where they are if the caller uses them.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress
from operator import eq
from typing import Any

from purelr import core, softmax
from purelr.api import estimator_input
from purelr.api.fitting import fit
from purelr.errors import InputError, PurelrError, format_name_list
from purelr.solver import center_across_classes
from purelr.stats.metrics import predict_class_indices
from purelr.utils.class_shape import transpose_to_rows

# scikit-learn's solvers, except "liblinear". They all minimize the same objective.
SOLVERS = (
    "auto",
    "lbfgs",
    "newton-cd",
    "newton-cd-gram",
    "newton-cg",
    "newton-cholesky",
    "sag",
    "saga",
)
DEFAULT_ALPHA = 1.0


class LogisticRegression:
    """A logistic regression classifier with the API and the objective of scikit-learn's.

    It minimizes Σ wᵢ·lossᵢ + alpha·(l1_ratio·‖β‖₁ + (1 − l1_ratio)·‖β‖²/2), where wᵢ is the product
    of row i's sample weight and class weight. Unlike `purelr.fit`, it is regularized by default,
    and every column must be numeric. Given lists it returns lists, and given arrays or data frames
    it returns NumPy arrays.

    Parameters
    ----------
    alpha : float, default=1.0
        The regularization strength, which is at least 0.
    C : float, default=None
        The inverse regularization strength, 1/alpha. It cannot be combined with `alpha`.
    l1_ratio : float, default=0.0
        The elastic net mixing parameter, from 0 (ridge) to 1 (lasso). Above 0 it requires two
        classes.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalized.
    class_weight : "balanced" or mapping of label to float, default=None
        A positive factor for the weights of each class, as in `purelr.fit`.
    tol : float, default=1e-4
        Ignored, since the fit always continues to the optimum.
    max_iter : int, default=100
        Ignored, for the same reason.
    solver : str, default="auto"
        Any of scikit-learn's solver names, with no effect. "liblinear" is rejected, because it
        has another objective.
    random_state : object, default=None
        Ignored, since the fit is deterministic.

    Attributes
    ----------
    classes_ : list or array of shape (n_classes,)
        The sorted labels of the rows that have a positive weight.
    coef_ : list or array of shape (1, n_features), or (n_classes, n_features) with more classes
        The coefficients. With more than two classes, each feature's coefficients sum to 0.
    intercept_ : list or array of shape (1,), or (n_classes,) with more classes
        The intercepts.
    n_features_in_ : int
        The number of columns of the training data.
    feature_names_in_ : list or array of str
        Their names. It is defined only if they all have string names.
    model_ : Model
        The fitted model, which can be summarized, verified, saved and exported.

    Examples
    --------
    >>> classifier = LogisticRegression(alpha=0.5).fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> classifier.predict([[0.5], [2.5]])
    ['a', 'b']
    """

    def __init__(
        self,
        *,
        alpha: float = DEFAULT_ALPHA,
        C: float | None = None,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: str | Mapping[Any, float] | None = None,
        tol: float = 1e-4,
        max_iter: int = 100,
        solver: str = "auto",
        random_state: object = None,
    ) -> None:
        # `sklearn.base.clone` requires the values to be stored unchanged, so `fit` validates them.
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.solver = solver
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> LogisticRegression:
        """Fit the model.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The numeric features.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The non-negative weight of each row. None gives every row weight 1.

        Returns
        -------
        LogisticRegression
            This estimator.

        Raises
        ------
        InputError
            If the data or a parameter is invalid.
        NoOptimum
            If `alpha` is 0 and the data is separated or collinear, or a lasso has several optima.
        NotConverged
            If float64 arithmetic cannot reach or represent the optimum.
        """
        self._check_solver()
        features = estimator_input.read_features(X)
        labels = estimator_input.read_labels(y, features.row_count)
        weights = estimator_input.read_weights(sample_weight, features.row_count)
        classes = estimator_input.find_classes(labels, weights)
        class_weight = self._select_class_weight(classes)
        l1, l2 = self._compute_penalties(_sum_weights(labels, weights, class_weight), len(classes))
        names = features.get_model_names()
        with _translate_suggestions():
            model = fit(
                features.data,
                labels,
                names=names,
                features=names,
                numeric=names,
                missing=[],  # A label such as "NA" is a class.
                weights=None if sample_weight is None else weights,
                class_weight=class_weight,
                l1=l1,
                l2=l2,
                intercept=self.fit_intercept,
                multiclass=len(classes) > 2,
                positive=classes[1] if len(classes) == 2 else None,
            )
        if set(model.classes) != set(classes):
            raise InputError(
                f"y has labels that differ only in their format: {format_name_list(classes)}."
            )

        self.model_ = model
        self._column_names = names
        # The model sorts text labels such as "10" and "9" as numbers, and `classes_` does not.
        self._class_order = [model.classes.index(label) for label in classes]
        theta = self._arrange_by_class(model.theta)
        self.classes_ = _convert_output(classes, X, dtype=_get_label_dtype(y))
        self.intercept_ = _convert_output([block[0] for block in theta], X)
        self.coef_ = _convert_output([block[1:] for block in theta], X)
        self.n_features_in_ = features.column_count
        vars(self).pop("feature_names_in_", None)  # An earlier fit may have set it.
        if features.names:
            self.feature_names_in_ = _convert_output(names, X, dtype=object)
        return self

    def decision_function(self, X: Any) -> Any:
        """Compute each row's log-odds, or with more than two classes its score for each class.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows to predict, with the columns of the training data in the same order.

        Returns
        -------
        list or array of shape (n_samples,), or (n_samples, n_classes) with more classes
            X·coef_ᵀ + intercept_.

        Raises
        ------
        ValueError
            `InputError` if `X` is invalid. If the estimator is not fitted, scikit-learn's
            `NotFittedError` if that is loaded, and otherwise `InputError`.
        """
        return _convert_output(transpose_to_rows(self._compute_scores(X)), X)

    def predict(self, X: Any) -> Any:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        list or array of shape (n_samples,)
            The labels.

        Raises
        ------
        ValueError
            As for `decision_function`.
        """
        return _convert_output(self._predict_labels(X), X, dtype=_get_label_dtype(self.classes_))

    def predict_proba(self, X: Any) -> Any:
        """Predict the probability of each class for each row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        list or array of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        Raises
        ------
        ValueError
            As for `decision_function`.
        """
        z = self._compute_scores(X)
        if len(z) == 1:
            rows = [[core.sigmoid(-score), core.sigmoid(score)] for score in z[0]]
        else:
            rows = list(map(softmax.softmax, zip(*z)))
        return _convert_output(rows, X)

    def predict_log_proba(self, X: Any) -> Any:
        """Predict the logarithm of each class's probability, even where that underflows.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        list or array of shape (n_samples, n_classes)
            The log-probabilities, in the order of `classes_`.

        Raises
        ------
        ValueError
            As for `decision_function`.
        """
        z = self._compute_scores(X)
        if len(z) == 1:
            rows = [[core.log_sigmoid(-score), core.log_sigmoid(score)] for score in z[0]]
        else:
            rows = [[-softmax.loss(scores, k) for k in range(len(z))] for scores in zip(*z)]
        return _convert_output(rows, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        y : array-like of shape (n_samples,)
            Their actual labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The non-negative weight of each row. None gives every row weight 1.

        Returns
        -------
        float
            The weighted fraction of the rows whose label is predicted correctly.

        Raises
        ------
        ValueError
            As for `decision_function`, and if `y` or `sample_weight` is invalid.
        """
        predicted = self._predict_labels(X)
        labels = estimator_input.read_labels(y, len(predicted))
        weights = estimator_input.read_weights(sample_weight, len(predicted))
        if isinstance(labels[0], str) != isinstance(predicted[0], str):
            raise InputError(
                f"y has the label {labels[0]!r}, but the classes are of another type, such as "
                f"{predicted[0]!r}."
            )
        return math.fsum(compress(weights, map(eq, predicted, labels))) / math.fsum(weights)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's parameters.

        Parameters
        ----------
        deep : bool, default=True
            Ignored, since no parameter is an estimator.

        Returns
        -------
        dict
            The values by name.
        """
        return {name: getattr(self, name) for name in self._get_defaults()}

    def set_params(self, **params: Any) -> LogisticRegression:
        """Set some of the constructor's parameters.

        Parameters
        ----------
        **params
            The values by name.

        Returns
        -------
        LogisticRegression
            This estimator.

        Raises
        ------
        InputError
            If a name is not a parameter.
        """
        valid_names = list(self._get_defaults())
        for name in params:
            if name not in valid_names:
                raise InputError(f"invalid parameter {name!r}; expected one of {valid_names}.")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        arguments = [
            f"{name}={getattr(self, name)!r}"
            for name, default in self._get_defaults().items()
            if repr(getattr(self, name)) != repr(default)
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"

    def __sklearn_tags__(self) -> Any:
        utils = sys.modules["sklearn.utils"]  # Only scikit-learn calls this method.
        return utils.Tags(
            estimator_type="classifier",
            target_tags=utils.TargetTags(required=True),
            classifier_tags=utils.ClassifierTags(),
            input_tags=utils.InputTags(sparse=True),
        )

    @staticmethod
    def _get_defaults() -> dict[str, Any]:
        """Return the default of each constructor parameter, by name."""
        return LogisticRegression.__init__.__kwdefaults__ or {}

    def _check_solver(self) -> None:
        """Raise InputError unless `solver` names a solver of this objective."""
        if self.solver == "liblinear":
            raise InputError(
                "solver='liblinear' has another objective, which penalizes the intercept. "
                "Omit solver."
            )
        if self.solver not in SOLVERS:
            raise InputError(f"solver must be one of {list(SOLVERS)}, got {self.solver!r}.")

    def _select_class_weight(self, classes: Sequence[object]) -> str | Mapping[Any, float] | None:
        """Return `class_weight` for `classes`. A fold may lack a class that it has a factor for."""
        factors = self.class_weight
        if isinstance(factors, Mapping) and all(label in factors for label in classes):
            return {label: factors[label] for label in classes}
        return factors or None

    def _compute_penalties(self, total_weight: float, class_count: int) -> tuple[float, float]:
        """Return `fit`'s l1 and l2, which apply to the mean loss over `total_weight`."""
        alpha = estimator_input.read_number("alpha", self.alpha, maximum=sys.float_info.max)
        l1_ratio = estimator_input.read_number("l1_ratio", self.l1_ratio, maximum=1.0)
        if self.C is not None:
            if alpha != DEFAULT_ALPHA:
                raise InputError(f"set alpha or C, not both; got alpha={alpha} and C={self.C!r}.")
            inverse_alpha = estimator_input.read_number("C", self.C, maximum=math.inf)
            if not inverse_alpha:
                raise InputError(f"C must be positive, got {self.C!r}.")
            alpha = 1 / inverse_alpha
        if alpha and l1_ratio and class_count > 2:
            raise InputError(f"l1_ratio={l1_ratio} requires two classes, got {class_count}.")
        strength = alpha / total_weight
        return strength * l1_ratio, strength * (1 - l1_ratio)

    def _arrange_by_class(self, per_score: Sequence[Sequence[float]]) -> list[list[float]]:
        """Return the model's vectors `per_score` in the order of `classes_`, summing to 0."""
        if len(per_score) == 1:
            return [list(per_score[0])]
        return center_across_classes([per_score[k] for k in self._class_order])

    def _compute_scores(self, X: Any) -> list[list[float]]:
        """Return the scores of `X`: one list for two classes, and otherwise one for each class."""
        if not hasattr(self, "model_"):
            exceptions = sys.modules.get("sklearn.exceptions")
            error_type = exceptions.NotFittedError if exceptions else InputError
            raise error_type(f"this {type(self).__name__} is not fitted yet. Call fit first.")
        features = estimator_input.read_features(X)
        features.check_columns(self._column_names, has_names=hasattr(self, "feature_names_in_"))
        with _translate_suggestions():
            scores = self.model_.log_odds(features.rename_columns(self._column_names))
        return self._arrange_by_class(list(zip(*scores)) if self.model_.is_multiclass else [scores])

    def _predict_labels(self, X: Any) -> list[Any]:
        """Return the most probable label of each row of `X`."""
        class_indices = predict_class_indices(self._compute_scores(X))
        return [self.model_.classes[self._class_order[k]] for k in class_indices]


def _sum_weights(labels: Sequence[object], weights: Sequence[float], class_weight: object) -> float:
    """Return the sum of `weights`, each multiplied by the `class_weight` of its label."""
    if not isinstance(class_weight, Mapping):  # "balanced" preserves the sum.
        return math.fsum(weights)
    for factor in class_weight.values():
        if not estimator_input.read_number("class_weight", factor, maximum=sys.float_info.max):
            raise InputError(f"each class_weight must be positive, got {factor!r}.")
    return math.fsum(w * class_weight.get(label, 1.0) for label, w in zip(labels, weights))


@contextmanager
def _translate_suggestions() -> Iterator[None]:
    """Replace an error's suggestions, which are keywords of `fit`, by any for the estimator."""
    try:
        yield
    except PurelrError as error:
        suggested_options = {name for suggestion in error.remedies for name in suggestion}
        error.remedies = []
        if "drop_missing" in suggested_options:
            error.message = error.message.partition("\nThe first suggestion")[0]
            error.message += " LogisticRegression does not accept NaN, None or inf."
        if "l2" in suggested_options:
            error.remedies = [{"alpha": DEFAULT_ALPHA, "C": None, "l1_ratio": 0.0}]
        raise


def _get_label_dtype(labels: Any) -> Any:
    """Return the dtype of `labels` if it is a NumPy dtype, or None to have NumPy infer one."""
    dtype = getattr(labels, "dtype", None)
    return dtype if type(dtype).__module__.startswith("numpy") else None


def _convert_output(values: list[Any], X: Any, dtype: Any = None) -> Any:
    """Return `values` as a NumPy array of `dtype` if `X` is an array or a data frame."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not (hasattr(X, "shape") or hasattr(X, "__array__")):
        return values
    return numpy.asarray(values, dtype=dtype)
