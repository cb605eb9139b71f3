"""Building a model from another library's coefficients, which are parsed as for `verify`."""

from __future__ import annotations

from typing import Any

from purelr.errors import InputError
from purelr.model.coefficient_matching import MatchedCoefficients, match_coefficients
from purelr.model.coefficient_parsing import CoefficientSet, parse_theta
from purelr.model.fitted_model import FittedModel, Inference
from purelr.model.prediction import compute_scores
from purelr.options.definitions import Options
from purelr.training.import_checks import check_imported_scores, describe_poor_fit
from purelr.training.pipeline import build_fitted_model
from purelr.training.preparation import prepare_data
from purelr.training.standard_errors import compute_fit_statistics


def import_coefficients(
    source: CoefficientSet, X: Any, options: Options, names: Any = None
) -> FittedModel:
    """Return a model with exactly the coefficients of `source`, and the objective of `options`.

    `X` is a table or None, and `names` are its column names if it has none. If it is labeled,
    raises InputError if it contradicts the coefficients.
    """
    options.check_conflicts()
    matched = match_coefficients(source, X, options, names)
    if matched.labeled_data is None:
        return _build_model_without_statistics(matched, options)

    prepared = prepare_data(matched.labeled_data, options)
    encoder = prepared.data.encoder
    theta = parse_theta(encoder, matched.intercept, matched.coefficients, is_penalized=False)
    z = compute_scores(theta, prepared.data)
    check_imported_scores(source, prepared, z)
    if len(set(prepared.data.y)) < len(encoder.classes):  # The null model does not exist.
        notes = [*matched.notes, "The data lacks a class, so the model has no fit statistics."]
        return _build_model_without_statistics(matched._replace(notes=notes), prepared.options)

    inference = compute_fit_statistics(prepared, z)._replace(is_imported=True)
    notes = [*matched.notes, *describe_poor_fit(source, inference)]
    prepared = prepared._replace(data=prepared.data._replace(notes=notes))
    return build_fitted_model(prepared, theta, inference)


def _build_model_without_statistics(matched: MatchedCoefficients, options: Options) -> FittedModel:
    """Return the model of `matched` and `options`, with no row count or likelihoods."""
    encoder = matched.encoder
    class_count = len(encoder.classes)
    restrictions = ["an offset"] if encoder.has_offset else options.list_binary_only_options()
    if restrictions and class_count > 2:
        raise InputError(f"{restrictions[0]} requires two classes, got {class_count}.")
    if options.C:
        raise InputError("C requires labeled data, because l2 = 1/(C * rows). Set l2 instead.")

    first_row = matched.coefficients if class_count == 2 else matched.coefficients[0]
    if isinstance(first_row, dict):  # With `drop_redundant`, some terms have no coefficient.
        names = encoder.term_names
        encoder = encoder.drop_terms([j for j, name in enumerate(names) if name not in first_row])
    theta = parse_theta(encoder, matched.intercept, matched.coefficients, is_penalized=False)
    inference = Inference(
        row_count=0,
        total_weight=0.0,
        log_likelihood=None,
        null_log_likelihood=None,
        is_imported=True,
    )
    return FittedModel(encoder, theta, options.get_persisted_values(), inference, matched.notes)
