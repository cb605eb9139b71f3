"""`fit`: a model from training data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from purelr.api.model import Model
from purelr.model.training_file import identify_file
from purelr.options.definitions import Options, merge_role_arguments
from purelr.preprocessing.pipeline import read_training_dataset
from purelr.readers.factory import open_table
from purelr.training.callbacks import TraceCallback
from purelr.training.pipeline import fit_dataset

# Every other parameter of `fit` is the field of `Options` that has the same name.
NON_OPTION_PARAMETERS = ("X", "y", "weights", "names", "trace")


def fit(
    X: Any,
    y: Any = None,
    l2: float | str = 0.0,
    weights: Any = None,
    intercept: bool = True,
    names: Sequence[str] | None = None,
    positive: object = None,
    *,
    label: str | None = None,
    weight: str | None = None,
    weights_are: str | None = None,
    trials: Any = None,
    failures: Any = None,
    offset: Any = None,
    cluster: Any = None,
    formula: str | None = None,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    baseline: Mapping[str, object] | None = None,
    drop_redundant: bool = False,
    multiclass: bool = False,
    class_weight: str | Mapping[Any, float] | None = None,
    C: float | None = None,
    l1: float | str = 0.0,
    standardize: bool = False,
    cross_validate: bool = False,
    folds: int = 5,
    holdout: float | None = None,
    seed: int = 0,
    errors: str | None = None,
    cluster_errors: str = "cr3",
    tests: bool = False,
    profile: bool = False,
    firth: bool = False,
    jobs: int = 1,
    threshold: float | str = 0.5,
    unseen: str = "error",
    missing: Sequence[object] | None = None,
    drop_missing: bool = False,
    impute: bool = False,
    header: bool | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    delimiter: str | None = None,
    trace: TraceCallback | None = None,
) -> Model:
    """Fit a logistic regression model.

    The model minimizes J = (1/W)·Σ wᵢ·loss(zᵢ, yᵢ) + (l2/2)·‖β‖² + l1·‖β‖₁, where zᵢ is the
    log-odds of row i, wᵢ is its weight, W = Σ wᵢ, and β is the coefficients without the intercept.

    Parameters
    ----------
    X : array-like, mapping, data frame or path
        The training data: rows (lists, tuples, dicts, a NumPy array or a SciPy sparse matrix),
        named columns (a dict, or a pandas or polars data frame), or the path of a CSV, TSV or
        LIBSVM file. Text columns are categorical.
    y : array-like or str, default=None
        The label of each row, or the name of the label column. It may be omitted if `formula`
        names the label, or if `X` is a path: the label is then the column named "y" or "label",
        or else the last column.
    l2 : float or "cv", default=0.0
        The strength of the L2 (ridge) penalty, from 0 to 1e200. "cv" selects it by stratified
        cross-validation of the log loss. A penalized model has no standard errors.
    weights : array-like or str, default=None
        The non-negative weight of each row, or the name of the weight column. None gives every
        row weight 1. Rows of weight 0 are ignored.
    intercept : bool, default=True
        Whether to fit an intercept, which is never penalized. If False, every level of the first
        categorical column gets a term.
    names : sequence of str, default=None
        The column names, if `X` has none. None generates "x1", "x2" and so on.
    positive : object, default=None
        The label of the positive class. None selects the larger label. For two classes only.
    label : str, default=None
        The name of the label column. This is an alias of `y`: pass only one of them.
    weight : str, default=None
        The name of the weight column. This is an alias of `weights`: pass only one of them.
    weights_are : {"counts", "sampling"}, default=None
        Whether a row of weight 40 represents 40 observations ("counts") or one ("sampling").
        None infers "counts" if `errors` is "model" or every weight is 0 or 1, and "sampling" if a
        weight is not an integer, `errors` is "robust" or `cluster` is set. Other integer weights
        are ambiguous: the model then has no standard errors, and cross-validation, `holdout`,
        `tests`, `profile` and `firth` raise InputError.
    trials : array-like or str, default=None
        The number of trials in each row, or the name of that column. The label is then the number
        of successes.
    failures : array-like or str, default=None
        The number of failures in each row, or the name of that column. The label is then the
        number of successes. It cannot be combined with `trials`.
    offset : array-like or str, default=None
        A value that is added to each row's log-odds with no coefficient, or the name of that
        column. For two classes only.
    cluster : array-like or str, default=None
        The cluster of each row, or the name of that column. Standard errors are then
        cluster-robust, and the folds and the holdout never split a cluster.
    formula : str, default=None
        The label and the terms in R's notation, such as "y ~ a*b + log(x)".
    features : sequence of str, default=None
        The columns to use as features. None uses every column that has no other role.
    ignore : sequence of str, default=()
        The columns to exclude from the features.
    categorical : sequence of str, default=()
        The columns to treat as categorical, even if they contain numbers.
    numeric : sequence of str, default=()
        The columns to treat as numeric, even if they look like codes or identifiers.
    baseline : mapping of str to object, default=None
        The reference level, which gets no term, by column name. For the label column, it is the
        reference class. A column that is not listed uses its first level in sorted order.
    drop_redundant : bool, default=False
        Whether to drop each term that is collinear with earlier terms, as R does.
        `Model.redundant` lists the dropped terms.
    multiclass : bool, default=False
        Whether to allow more than two classes, which are fitted by softmax regression.
    class_weight : "balanced" or mapping of label to float, default=None
        A positive factor for the weights of each class, as in scikit-learn. A class that is not
        listed has factor 1. "balanced" gives every class the same total weight.
    C : float, default=None
        The inverse L2 strength, as in scikit-learn: l2 = 1/(C·W). It must be positive, and cannot
        be combined with `l2`.
    l1 : float or "cv", default=0.0
        The strength of the L1 (lasso) penalty, from 0 to 1e200. "cv" selects it by
        cross-validation; only one of `l1` and `l2` may be "cv". For two classes only.
    standardize : bool, default=False
        Whether to penalize each coefficient multiplied by its term's standard deviation, as
        glmnet does. The coefficients remain in the original units. It requires a penalty.
    cross_validate : bool, default=False
        Whether to estimate the metrics by stratified cross-validation. Each fold repeats the
        imputation and the selection of a penalty and a threshold. `Model.cross_validated` has the
        results. The model is still fitted on all the training rows.
    folds : int, default=5
        The number of cross-validation folds, from 2 to 1,000. It requires `cross_validate`, a
        threshold rule, l1="cv" or l2="cv".
    holdout : float, default=None
        The fraction of the rows, between 0 and 1, to exclude from training. `Model.holdout` is
        the evaluation on those rows. None trains on every row.
    seed : int, default=0
        The random seed of the folds and the holdout. It requires one of those splits.
    errors : {"model", "robust"}, default=None
        The type of standard errors: model-based, or the HC0 sandwich estimator with normal
        p-values. None selects the HC3 sandwich with Student's t for sampling weights and class
        weights, and otherwise "model".
    cluster_errors : {"cr3", "cr1"}, default="cr3"
        The type of cluster-robust standard errors: the linearized jackknife with Satterthwaite
        degrees of freedom, or Stata's, with normal p-values. It requires `cluster`.
    tests : bool, default=False
        Whether to run a likelihood-ratio test of each feature, as R's `drop1` does. `Model.tests`
        has the results. It requires model-based standard errors.
    profile : bool, default=False
        Whether to compute profile-likelihood intervals instead of Wald intervals. It requires two
        classes and model-based standard errors.
    firth : bool, default=False
        Whether to use Firth's bias-reduced estimator, which is finite even under separation. It
        requires two classes, and cannot be combined with a penalty, `tests` or `profile`.
    jobs : int, default=1
        The number of processes for the refits of cross-validation, `tests` and `profile`. It does
        not affect the results. Above 1, `multiprocessing` requires the calling script to have an
        `if __name__ == "__main__":` guard.
    threshold : float or str, default=0.5
        The probability above which the model predicts the positive class, or a rule that selects
        it from out-of-fold probabilities: "recall=R", "specificity=S", "precision=P", "f1", or
        "cost=C", which minimizes FP + C·FN. For two classes only.
    unseen : {"error", "blank", "baseline"}, default="error"
        How the model predicts a row with a level that was not in the training data: raise
        InputError, return None, or use the reference level.
    missing : sequence, default=None
        The values that mean "missing". They replace the default tokens, such as "NA" and "?".
        None and empty cells are always missing.
    drop_missing : bool, default=False
        Whether to drop rows that have a missing value. If False, such a row raises InputError.
    impute : bool, default=False
        Whether to replace each missing feature value by the column's weighted median, or its most
        frequent level, in the training rows. `Model.fill_values` has those values, which also
        apply to new rows. If a training value is imputed, the model has no standard errors.
    header : bool, default=None
        Whether the first row of a file has the column names. None expects names, and raises
        InputError if that row looks like data.
    encoding : str, default="utf-8"
        The text encoding of a file.
    decimal : {"point", "comma"}, default=None
        The decimal separator of numbers in text. None infers it from the data.
    delimiter : str, default=None
        The field delimiter of a file: one character, "tab", or "space" for any run of whitespace.
        None infers it from the data.
    trace : callable, default=None
        A function, such as `print`, that is called at each iteration with a dict of "step",
        "cost", "log_likelihood", "gradient_norm" and "training_errors".

    Returns
    -------
    Model
        The fitted model.

    Raises
    ------
    InputError
        If the data or an argument is invalid or ambiguous, or if arguments conflict.
    NoOptimum
        If J has no unique minimum, because of a single class, separation or collinearity.
    NotConverged
        If float64 arithmetic cannot reach or represent the minimum.
    OSError
        If `X` is a path that cannot be read.

    Examples
    --------
    >>> model = fit([[0], [0], [1], [1]], ["no", "yes", "no", "yes"], weights=[3, 1, 1, 3])
    >>> model.classes, round(model.odds_ratios["x1"], 12)
    (('no', 'yes'), 9.0)
    """
    keywords = dict(locals())  # This must come first, while the only locals are the parameters.
    for name in NON_OPTION_PARAMETERS:
        del keywords[name]
    keywords = merge_role_arguments(keywords, y, weights)
    options = Options("fit", **keywords).drop_default_values()
    options.check_conflicts()

    training_file = identify_file(X)
    dataset = read_training_dataset(open_table(X, options, names), options)
    fitted_model, _ = fit_dataset(dataset, options, trace, training_file=training_file)
    return Model._from_fitted_model(fitted_model)
