"""`Model`, the public model class, and the function `load`.

Serialization, export, comparison and verification are imported inside the functions that use
them, so that fitting and predicting do not pay for loading them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from purelr.api.verification import build_verify_options
from purelr.model import prediction
from purelr.model.fitted_model import FittedModel
from purelr.model.prediction_intervals import mark_missing_bounds
from purelr.model.summary import format_summary
from purelr.options.definitions import Options, merge_role_arguments
from purelr.preprocessing.column_matching import open_table_for_encoder
from purelr.stats.evaluation import Evaluation
from purelr.utils.class_shape import transpose_to_rows
from purelr.utils.formatting import render_html, render_text

if TYPE_CHECKING:
    from purelr.comparison.comparator import Comparison
    from purelr.verification.verifier import Verification

# Converts the scores z of a batch (one list, or K lists for K > 2 classes) to one value per row.
ScoreConverter = Callable[[list[list[float]]], list[Any]]


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file.

    Parameters
    ----------
    path : str or path-like
        A file that was written by `Model.save`, `purelr fit --out` or `purelr import --out`.

    Returns
    -------
    Model
        The saved model. The file does not store `notes` or `holdout`.

    Raises
    ------
    InputError
        If the file is not a valid model file.
    OSError
        If the file cannot be read.
    """
    from purelr.serialization.model_reader import load_model

    return Model._from_fitted_model(load_model(path))


class Model(FittedModel):
    """An immutable logistic regression model.

    Create one with `purelr.fit`, `purelr.from_coefficients` or `purelr.load`. The methods accept
    `X` in any format that `purelr.fit` accepts. Named columns are matched to the training columns
    by name, and unnamed columns by position.

    The dicts below are keyed by term name, including "intercept". With K > 2 classes, they are
    keyed by class and then by term name.

    Attributes
    ----------
    intercept : float or list of float
        The intercept, or with K > 2 classes one for each class.
    coefficients : list of float or list of list of float
        The coefficients in the order of `names`, or with K > 2 classes one list for each class.
    names : list of str
        The term names, without the intercept.
    classes : tuple
        The class labels. With two classes, they are (negative, positive).
    odds_ratios : dict
        The exponential of each coefficient.
    errors : {"model", "robust", "cluster"} or None
        The type of the standard errors, or None if the model has none.
    std_errors : dict or None
        The standard error of each coefficient.
    p_values : dict or None
        The p-value of each coefficient's two-sided Wald test.
    intervals : dict or None
        The 95% confidence interval (low, high) of each coefficient.
    df : dict or None
        The degrees of freedom of each coefficient, for CR3 and HC3 standard errors.
    covariance : list of list of float or None
        The covariance matrix of the coefficients, in the order of `std_errors`.
    log_likelihood : float or None
        The log-likelihood of the training rows. Like the deviances, it is None for a model that
        was imported without labeled data.
    deviance : float or None
        The residual deviance.
    null_deviance : float or None
        The deviance of the model with no terms.
    aic : float or None
        Akaike's information criterion, or None where it does not apply.
    pseudo_r2 : float or None
        McFadden's pseudo-R².
    l2 : float
        The strength of the L2 penalty.
    l1 : float
        The strength of the L1 penalty.
    threshold : float
        The probability above which the positive class is predicted.
    threshold_rule : str or None
        The rule that selected `threshold`, such as "recall=0.9".
    fill_values : dict or None
        The value that replaces a missing one, by column name, if the model imputes.
    weights_are : {"counts", "sampling"} or None
        The type of the training weights.
    imported : bool
        Whether the coefficients are from another library.
    tests : dict or None
        The likelihood-ratio test of each feature, if the model was fitted with tests=True.
    cv : list of dict or None
        The cross-validation results, if a penalty was "cv".
    redundant : list of str
        The terms that drop_redundant=True dropped.
    holdout : Evaluation or None
        The evaluation on the holdout rows. A model file does not store it.
    holdout_metrics : dict or None
        The metrics of `holdout`, as `Evaluation.as_dict` returns them. A model file stores these.
    cross_validated : dict or None
        With cross_validate=True, the "mean" and "std" of each metric over the folds.
    notes : list of str
        Warnings about how the training data was read. A model file does not store them.
    """

    @classmethod
    def _from_fitted_model(cls, fitted_model: FittedModel) -> Model:
        """Return a `Model` with the data of `fitted_model`."""
        return cls(
            encoder=fitted_model.encoder,
            theta=fitted_model.theta,
            persisted_options=fitted_model.options.get_persisted_values(),
            inference=fitted_model.inference,
            notes=fitted_model.notes,
            holdout=fitted_model.holdout,
        )

    def summary(self) -> str:
        """Format the coefficient table and the fit statistics.

        Returns
        -------
        str
            The text that `purelr fit` prints.
        """
        return render_text(format_summary(self))

    def _repr_html_(self) -> str:
        """Return the summary as HTML, for Jupyter notebooks."""
        return render_html(format_summary(self))

    def __repr__(self) -> str:
        if self.is_multiclass:
            class_description = f"{len(self.classes)} classes"
        else:
            class_description = f"positive class {self.classes[1]!r}"
        return f"<purelr.Model of {len(self.names)} terms, {class_description}>"

    def log_odds(self, X: Any, *, interval: bool = False, **keywords: Any) -> list[Any]:
        """Compute the log-odds z of each row.

        Parameters
        ----------
        X : array-like, mapping, data frame or path
            The rows to predict. It must have every column that the model uses.
        interval : bool, default=False
            Whether to add the 95% Wald interval of z. It requires two classes and standard errors.
            The bounds are None for a row that uses a term without an interval.
        **keywords
            These parameters of `purelr.fit`: `offset`, `unseen`, `missing`, `drop_missing`,
            `header`, `encoding`, `decimal` and `delimiter`.

        Returns
        -------
        list
            For each row, z, or with K > 2 classes a list of K scores. With `interval`, each item
            is (z, low, high). The item is None for a row that `drop_missing` or `unseen` skips.

        Raises
        ------
        InputError
            If `X` or an argument is invalid, or if the model does not support `interval`.
        NotConverged
            If rounding error dominates the interval of a row.
        TypeError
            If a keyword is not one of those listed.
        OSError
            If `X` is a path that cannot be read.
        """
        return self._predict_rows(
            X, interval, keywords, convert_scores=transpose_to_rows, convert_bound=transpose_to_rows
        )

    def predict_proba(self, X: Any, *, interval: bool = False, **keywords: Any) -> list[Any]:
        """Predict the probability of the positive class, or of each class, for each row.

        Parameters
        ----------
        X : array-like, mapping, data frame or path
            The rows to predict. It must have every column that the model uses.
        interval : bool, default=False
            Whether to add the 95% Wald interval of the probability. It requires two classes and
            standard errors.
            The bounds are None for a row that uses a term without an interval.
        **keywords
            These parameters of `purelr.fit`: `offset`, `unseen`, `missing`, `drop_missing`,
            `header`, `encoding`, `decimal` and `delimiter`.

        Returns
        -------
        list
            For each row, the probability of the positive class, or with K > 2 classes a list of K
            probabilities in the order of `classes`. With `interval`, each item is
            (probability, low, high). The item is None for a row that `drop_missing` or `unseen`
            skips.

        Raises
        ------
        InputError
            If `X` or an argument is invalid, or if the model does not support `interval`.
        NotConverged
            If rounding error dominates the interval of a row.
        TypeError
            If a keyword is not one of those listed.
        OSError
            If `X` is a path that cannot be read.
        """
        return self._predict_rows(
            X,
            interval,
            keywords,
            convert_scores=prediction.compute_probabilities,
            convert_bound=prediction.compute_probabilities,
        )

    def predict(
        self, X: Any, threshold: float | None = None, *, interval: bool = False, **keywords: Any
    ) -> list[Any]:
        """Predict the class of each row.

        Parameters
        ----------
        X : array-like, mapping, data frame or path
            The rows to predict. It must have every column that the model uses.
        threshold : float, default=None
            The probability above which the positive class is predicted. None uses the model's
            threshold. For two classes only.
        interval : bool, default=False
            Whether to add the 95% Wald interval of the positive class's probability. It requires
            two classes and standard errors.
            The bounds are None for a row that uses a term without an interval.
        **keywords
            These parameters of `purelr.fit`: `offset`, `unseen`, `missing`, `drop_missing`,
            `header`, `encoding`, `decimal` and `delimiter`.

        Returns
        -------
        list
            The predicted label of each row. With K > 2 classes, it is the most probable class.
            With `interval`, each item is (label, low, high). The item is None for a row that
            `drop_missing` or `unseen` skips.

        Raises
        ------
        InputError
            If `X` or an argument is invalid, or if the model does not support `interval`.
        NotConverged
            If rounding error dominates the interval of a row.
        TypeError
            If a keyword is not one of those listed.
        OSError
            If `X` is a path that cannot be read.
        """
        effective_threshold = self.merge_options(Options("predict", threshold=threshold)).threshold

        def predict_labels(z: list[list[float]]) -> list[Any]:
            return prediction.predict_labels(self.classes, z, effective_threshold)

        return self._predict_rows(
            X,
            interval,
            keywords,
            convert_scores=predict_labels,
            convert_bound=prediction.compute_probabilities,
        )

    def explain(
        self, X: Any, row: int = 0, threshold: float | None = None, **keywords: Any
    ) -> dict[str, Any]:
        """Break down the prediction for one row into the contribution of each term.

        Parameters
        ----------
        X : array-like, mapping, data frame or path
            The rows to predict. It must have every column that the model uses.
        row : int, default=0
            The zero-based index of the row to explain.
        threshold : float, default=None
            The probability above which the positive class is predicted. None uses the model's
            threshold. For two classes only.
        **keywords
            These parameters of `purelr.fit`: `offset`, `unseen`, `missing`, `drop_missing`,
            `header`, `encoding`, `decimal` and `delimiter`.

        Returns
        -------
        dict
            The keys are "row", "line", "terms", "imputed", "z", "classes", "probability" and
            "prediction". "imputed" has the fill value of each column that is missing in the row.
            Each item of "terms" is a dict of "term", "value", "coefficient" and "contribution".
            With K > 2 classes, each z, probability, coefficient and contribution is a list of K.

        Raises
        ------
        InputError
            If `X` or an argument is invalid, `row` is out of range, or the row has a missing
            value.
        TypeError
            If a keyword is not one of those listed.
        OSError
            If `X` is a path that cannot be read.
        """
        from purelr.model.explanation import explain_table_row

        options = self._build_options("predict", keywords, threshold=threshold)
        table = open_table_for_encoder(self.encoder, X, options)
        return explain_table_row(self, table, options, row_number=row, first_row_number=0)

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        weights: Any = None,
        threshold: float | None = None,
        **keywords: Any,
    ) -> Evaluation:
        """Compute the error rate, log loss, AUC and other metrics on labeled rows.

        Parameters
        ----------
        X : array-like, mapping, data frame or path
            The rows to evaluate the model on.
        y : array-like or str, default=None
            The label of each row, or the name of the label column. None uses the model's label
            column.
        weights : array-like or str, default=None
            The weight of each row, or the name of the weight column. None uses the model's weight
            column, which `X` may lack only for sampling weights. False gives every row weight 1.
        threshold : float, default=None
            The probability above which the positive class is predicted. None uses the model's
            threshold. For two classes only.
        **keywords
            These parameters of `purelr.fit`: `label`, `weight`, `trials`, `failures`, `offset`,
            `unseen`, `missing`, `drop_missing`, `header`, `encoding`, `decimal` and `delimiter`.

        Returns
        -------
        Evaluation
            The metrics, as attributes: `error_rate`, `precision`, `recall`, `specificity`,
            `log_loss`, `brier`, `auc` and `confusion`. Its `as_dict` method returns them all.

        Raises
        ------
        InputError
            If `X` or an argument is invalid, a label is not one of `classes`, or there are no
            rows.
        TypeError
            If a keyword is not one of those listed.
        OSError
            If `X` is a path that cannot be read.
        """
        keywords = merge_role_arguments(keywords, y, weights)
        options = self._build_options("evaluate", keywords, threshold=threshold)
        table = open_table_for_encoder(self.encoder, X, options)
        return prediction.evaluate_model(self, table, options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a JSON file, which `purelr.load` and the commands read.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced atomically.

        Raises
        ------
        OSError
            If the file cannot be written.
        """
        from purelr.serialization.model_writer import save_model

        save_model(self, path)

    def export(self, path: str | os.PathLike[str], threshold: float | None = None) -> list[str]:
        """Write the model as a standalone program that does not depend on purelr.

        Parameters
        ----------
        path : str or path-like
            The output file. Its extension selects the language: .py, .js, .mjs, .c or .sql.
        threshold : float, default=None
            The program's decision threshold. None uses the model's. For two classes only.

        Returns
        -------
        list of str
            Warnings about input that purelr reads and the program does not. It may be empty.

        Raises
        ------
        InputError
            If the extension is not supported, or the language cannot express the model.
        OSError
            If the file cannot be written.
        """
        from purelr.export import export_model

        return export_model(self, path, threshold)

    def compare(
        self,
        X: Any,
        probabilities: Any,
        tolerance: float | None = None,
        *,
        column: str | None = None,
        classes: Sequence[Any] | None = None,
        **keywords: Any,
    ) -> Comparison:
        """Compare another program's predicted probabilities with those of this model.

        Parameters
        ----------
        X : array-like, mapping, data frame or path
            The rows that the other program predicted.
        probabilities : array-like, mapping, data frame or path
            The other program's probabilities, in the order of the rows of `X`: values in the shape
            that `predict_proba` returns, or a table that contains them.
        tolerance : float, default=None
            The largest absolute difference in a probability that counts as agreement, between 0
            and 1. None uses 1e-6.
        column : str, default=None
            The name of the probability column, if `probabilities` is a table. None detects it.
        classes : sequence, default=None
            The class of each column of `probabilities`, if they have no names. It is required if
            libraries would sort the labels differently.
        **keywords
            These parameters of `purelr.fit`: `offset`, `threshold`, `unseen`, `missing`,
            `drop_missing`, `header`, `encoding`, `decimal` and `delimiter`.

        Returns
        -------
        Comparison
            The largest difference, its row and its likely causes. It is truthy if the predictions
            agree.

        Raises
        ------
        InputError
            If `X` or an argument is invalid, a probability is outside [0, 1], or the row counts
            differ.
        TypeError
            If a keyword is not one of those listed.
        OSError
            If a file cannot be read.
        """
        from purelr.comparison.comparator import compare_predictions
        from purelr.comparison.prediction_reader import read_external_predictions

        options = self._build_options(
            "compare", keywords, tolerance=tolerance, column=column, classes=classes
        )
        external_predictions = read_external_predictions(
            probabilities,
            self.classes,
            options.column,
            read_options=Options("compare"),
            column_classes=options.classes,
        )
        table = open_table_for_encoder(self.encoder, X, options)
        return compare_predictions(self, table, external_predictions, options, first_row_number=0)

    def verify(
        self,
        X: Any,
        y: Any = None,
        weights: Any = None,
        tolerance: float | None = None,
        *,
        certificate: str | os.PathLike[str] | None = None,
        report: str | os.PathLike[str] | None = None,
        **keywords: Any,
    ) -> Verification:
        """Prove whether this model minimizes its objective on the rows of `X`.

        Parameters
        ----------
        X : array-like, mapping, data frame or path
            The training data.
        y : array-like or str, default=None
            The label of each row, or the name of the label column. None uses the model's label
            column.
        weights : array-like or str, default=None
            The weight of each row, or the name of the weight column. None uses the model's weight
            column, if it has one.
        tolerance : float, default=None
            The largest distance from the optimum that counts as optimal, between 0 and 1. None
            uses 1e-6. docs/reference/verify.md defines the distance.
        certificate : str or path-like, default=None
            Where to write a JSON certificate, which the standalone checkers validate. None writes
            no certificate.
        report : str or path-like, default=None
            Where to write an HTML report. None writes no report.
        **keywords
            These parameters of `purelr.fit`, which locate the columns and state the objective:
            `l2`, `C`, `l1`, `standardize`, `class_weight`, `intercept`, `label`, `weight`,
            `weights_are`, `trials`, `failures`, `cluster`, `holdout`, `seed`, `missing`,
            `drop_missing`, `header`, `encoding`, `decimal` and `delimiter`. A penalty must be a
            number, not "cv". These are rejected if they would change the model's predictions:
            `positive`, `classes`, `formula`, `features`, `ignore`, `categorical`, `numeric`,
            `baseline` and `offset`. The model determines `multiclass` and `drop_redundant`.

        Returns
        -------
        Verification
            The result, whose `verdict` is "optimal", "not-optimal" or "no-optimum". It is truthy
            only for "optimal".

        Raises
        ------
        InputError
            If `X` or an argument is invalid, or if the model was fitted with firth=True.
        NotConverged
            If the optimum cannot be computed accurately enough to prove a verdict.
        TypeError
            If a keyword is not one of those listed.
        OSError
            If a file cannot be read or written.
        """
        from purelr.report.verification_report import verify_and_write_report
        from purelr.verification.verifier import verify_model

        options = build_verify_options(
            merge_role_arguments(keywords, y, weights), tolerance, certificate, report
        )
        context = verify_and_write_report(
            lambda: verify_model(self, X, options), options, inputs=[self, X]
        )
        return context.verification

    def _build_options(self, command: str, keywords: dict[str, Any], **arguments: Any) -> Options:
        """Return the model's options for `command`, overridden by `keywords` and `arguments`.

        `keywords` are the method's `**keywords`, and `arguments` are its named parameters.
        """
        explicit_options = Options.from_keywords(command, keywords).replace(**arguments)
        return self.merge_options(explicit_options)

    def _predict_rows(
        self,
        X: Any,
        interval: bool,
        keywords: dict[str, Any],
        convert_scores: ScoreConverter,
        convert_bound: ScoreConverter,
    ) -> list[Any]:
        """Return the result of `convert_scores` for each row of `X`, or None for a skipped row.

        With `interval`, each result is (value, low, high), where `convert_bound` converts the
        bounds of z.
        """
        if "threshold" in keywords:  # It would have no effect on log-odds or probabilities.
            raise TypeError("unexpected keyword argument 'threshold'")
        options = self._build_options("predict", keywords, interval=interval)
        table = open_table_for_encoder(self.encoder, X, options)
        results: list[Any] = []
        for scored_batch in prediction.predict_batches(self, table, options):
            values = convert_scores(scored_batch.z)
            if interval:
                lows, highs = (
                    mark_missing_bounds(convert_bound([z])) for z in scored_batch.interval_bounds
                )
                values = list(zip(values, lows, highs))
            results += scored_batch.align_with_batch(values, fill_value=None)
        return results
