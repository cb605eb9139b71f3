"""`verify`: a proof of whether coefficients from any library are the optimum."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from purelr.options.definitions import Options, merge_role_arguments

if TYPE_CHECKING:
    from purelr.verification.verifier import Verification


def verify(
    X: Any,
    y: Any,
    intercept: Any,
    coefficients: Any,
    l2: float = 0.0,
    weights: Any = None,
    tolerance: float = 1e-6,
    *,
    names: Sequence[str] | None = None,
    baselines: Mapping[str, Any] | None = None,
    penalty_scales: Mapping[str, float] | None = None,
    fill_values: Mapping[str, Any] | None = None,
    rows: int | None = None,
    log_loss: float | None = None,
    certificate: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
    **keywords: Any,
) -> Verification:
    """Prove whether coefficients from any library minimize the objective J of `purelr.fit`.

    Parameters
    ----------
    X : array-like, mapping, data frame or path
        The training data, in any format that `purelr.fit` accepts.
    y : array-like, str or None
        The label of each row, or the name of the label column, as in `purelr.fit`.
    intercept : float, array-like, mapping or None
        The intercept, or one for each row of `coefficients`. With None, it is the coefficient that
        is named as an intercept, or else the model has none.
    coefficients : mapping, Series, DataFrame or array-like
        The coefficients, in any form that `purelr.from_coefficients` accepts.
    l2 : float, default=0.0
        The strength of the L2 penalty in J.
    weights : array-like or str, default=None
        The weight of each row, or the name of the weight column. None gives every row weight 1.
    tolerance : float, default=1e-6
        The largest distance from the optimum that counts as optimal, between 0 and 1.
        docs/reference/verify.md defines the distance.
    names : sequence of str, default=None
        The column names, if `X` has none. None generates "x1", "x2" and so on.
    baselines : mapping, default=None
        The reference level by column, as in `purelr.from_coefficients`.
    penalty_scales : mapping, default=None
        Each term's scale in the penalty, by term name, as in `purelr.from_coefficients`.
    fill_values : mapping, default=None
        By column, the number or level that replaces a missing value.
    rows : int, default=None
        The number of training rows. `X` must have this many.
    log_loss : float, default=None
        The weighted mean log loss of the other library's probabilities on its training rows. The
        coefficients must reproduce it on `X`.
    certificate : str or path-like, default=None
        Where to write a JSON certificate, for the standalone checkers.
        None writes no certificate.
    report : str or path-like, default=None
        Where to write an HTML report. None writes no report.
    **keywords
        These parameters of `purelr.fit`, which describe the data and the objective: `positive`,
        `label`, `weight`, `weights_are`, `trials`, `failures`, `offset`, `cluster`, `formula`,
        `features`, `ignore`, `categorical`, `numeric`, `baseline`, `drop_redundant`,
        `multiclass`, `class_weight`, `C`, `l1`, `standardize`, `holdout`, `seed`, `missing`,
        `drop_missing`, `header`, `encoding`, `decimal` and `delimiter`. A penalty must be a
        number, not "cv". Also `classes`, as in `purelr.from_coefficients`.

    Returns
    -------
    Verification
        The result, whose `verdict` is "optimal", "not-optimal" or "no-optimum". It is truthy only
        for "optimal".

    Raises
    ------
    InputError
        If the data or an argument is invalid, or if the coefficients do not match the terms.
    NotConverged
        If the optimum cannot be computed accurately enough to prove a verdict.
    TypeError
        If a keyword is not one of those listed.
    OSError
        If a file cannot be read or written.

    Examples
    --------
    >>> verify([[0], [0], [1], [1]], [0, 1, 0, 1], 0.0, [0.0]).verdict
    'optimal'
    """
    from purelr.model.coefficient_parsing import split_keywords
    from purelr.report.verification_report import verify_and_write_report
    from purelr.verification.verifier import verify_coefficient_set

    keywords.update(
        baselines=baselines,
        penalty_scales=penalty_scales,
        fill_values=fill_values,
        rows=rows,
        log_loss=log_loss,
    )
    source, option_values = split_keywords(intercept, coefficients, keywords)
    options = build_verify_options(
        merge_role_arguments(option_values, y, weights), tolerance, certificate, report
    )
    options = options.replace(l2=l2).drop_default_values()
    context = verify_and_write_report(
        lambda: verify_coefficient_set(source, X, options, names),
        options,
        inputs=[None, X],  # The coefficients have no model file.
    )
    return context.verification


def build_verify_options(
    keywords: dict[str, Any],
    tolerance: float | None,
    certificate: str | os.PathLike[str] | None,
    report: str | os.PathLike[str] | None,
) -> Options:
    """Return the `verify` options in `keywords`, with `tolerance`, `certificate` and `report`."""
    options = Options.from_keywords("verify", keywords)
    if report:
        report = os.fspath(report)
    return options.replace(tolerance=tolerance, certificate=certificate, report=report)
