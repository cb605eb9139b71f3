"""`from_coefficients`: a model from another library's coefficients."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from purelr.api.model import Model
from purelr.options.definitions import Options, merge_role_arguments


def from_coefficients(
    X: Any = None,
    y: Any = None,
    intercept: Any = None,
    coefficients: Any = None,
    *,
    weights: Any = None,
    names: Sequence[str] | None = None,
    classes: Sequence[Any] | None = None,
    baselines: Mapping[str, Any] | None = None,
    penalty_scales: Mapping[str, float] | None = None,
    fill_values: Mapping[str, Any] | None = None,
    rows: int | None = None,
    log_loss: float | None = None,
    **keywords: Any,
) -> Model:
    """Create a model from another library's coefficients, without fitting.

    Parameters
    ----------
    X : array-like, mapping, data frame or path, default=None
        Rows in any format that `purelr.fit` accepts. They supply the baseline levels and, with
        labels, a check of the coefficients. Columns that have no coefficient are ignored.
    y : array-like or str, default=None
        The label of each row, or the name of the label column, as in `purelr.fit`.
    intercept : float, array-like or mapping, default=None
        The intercept, or one for each row of `coefficients`. With None, it is the coefficient
        named "intercept", "(Intercept)", "const", "_cons" or "constant", or else there is none.
    coefficients : mapping, Series, DataFrame or array-like, default=None
        Required. The coefficients by term name, such as "age" or "site=south". An unnamed list is
        accepted only for plain numeric columns. For K classes, pass K rows, or K − 1 relative to
        the first class: in a list, in a dict by class, or in a DataFrame indexed by class.
    weights : array-like or str, default=None
        The weight of each row, or the name of the weight column. None gives every row weight 1.
    names : sequence of str, default=None
        The column names, if `X` has none. None generates "x1", "x2" and so on.
    classes : sequence, default=None
        The labels, in the order of the rows of `coefficients`. Of two, the negative one is first.
        None takes them from `y` if their order is unambiguous, and is (0, 1) without `y`.
    baselines : mapping, default=None
        The reference level by column. None uses the one level in `X` that has no coefficient.
    penalty_scales : mapping, default=None
        By term name, the sⱼ in the penalty (l2/2)·Σ sⱼ²βⱼ² + l1·Σ sⱼ|βⱼ|. An unlisted term has 1.
    fill_values : mapping, default=None
        By column, the number or level that replaces a missing value.
    rows : int, default=None
        The number of training rows. Labeled data must have this many.
    log_loss : float, default=None
        The weighted mean log loss of the other library's probabilities on its training rows. The
        model's log loss on labeled data must equal it, to 1e-9 relative.
    **keywords
        These parameters of `purelr.fit`, which describe the other library's data and objective:
        `l2`, `positive`, `label`, `weight`, `weights_are`, `trials`, `failures`, `offset`,
        `cluster`, `formula`, `features`, `ignore`, `categorical`, `numeric`, `baseline`,
        `drop_redundant`, `multiclass`, `class_weight`, `C`, `l1`, `standardize`,
        `threshold`, `unseen`, `missing`, `drop_missing`, `header`, `encoding`, `decimal`
        and `delimiter`. A penalty must be a number, not "cv".

    Returns
    -------
    Model
        A model with these coefficients. It has no standard errors, and `imported` is True.

    Raises
    ------
    InputError
        If the data or an argument is invalid, if the order of the terms or classes is ambiguous,
        or if labeled data contradicts the coefficients.
    TypeError
        If a keyword is not one of those listed.
    OSError
        If `X` is a path that cannot be read.

    Examples
    --------
    >>> from_coefficients(intercept=-1.0, coefficients={"dose": 2.0}).log_odds({"dose": [3]})
    [5.0]
    """
    from purelr.model.coefficient_parsing import split_keywords
    from purelr.training.coefficient_import import import_coefficients

    keywords.update(
        classes=classes,
        baselines=baselines,
        penalty_scales=penalty_scales,
        fill_values=fill_values,
        rows=rows,
        log_loss=log_loss,
    )
    source, option_values = split_keywords(intercept, coefficients, keywords)
    options = Options.from_keywords("import", merge_role_arguments(option_values, y, weights))
    imported_model = import_coefficients(source, X, options.drop_default_values(), names)
    return Model._from_fitted_model(imported_model)
