"""Refitting of fill values after a split, so that they do not depend on held-out rows."""

from __future__ import annotations

from purelr.linalg.columns import compress_column
from purelr.preprocessing.dataset import Dataset
from purelr.preprocessing.design_matrix import TermEvaluator
from purelr.preprocessing.encoder import Encoder
from purelr.preprocessing.fill_values import apply_fill_values, fit_fill_values


def refit_fill_values(training: Dataset, *others: Dataset) -> list[Dataset]:
    """Return `training` and `others`, encoded with fill values from `training` alone.

    The arguments are parts of one dataset, from `Dataset.select_row_fractions`. The weights of
    `training` should not include class weights. If that dataset was not read with the option
    `impute`, the arguments are returned unchanged.
    """
    if training.unfilled_features is None:
        return [training, *others]
    imputed_columns = {
        name: training.unfilled_features[name] for name in training.encoder.fill_values or ()
    }
    row_count = len(training.line_numbers)
    fitted = fit_fill_values(training.encoder, imputed_columns, training.weights, row_count)
    return [
        _encode_again(dataset, dataset.encoder._replace(fill_values=fitted.fill_values))
        for dataset in (training, *others)
    ]


def _encode_again(dataset: Dataset, encoder: Encoder) -> Dataset:
    """Return `dataset` with `encoder`, which differs from its own only in the fill values."""
    if dataset.unfilled_features is None or not dataset.imputed_row_count:
        return dataset._replace(encoder=encoder)
    feature_columns, _ = apply_fill_values(encoder, dataset.unfilled_features)
    evaluator = TermEvaluator(feature_columns, dataset.source, dataset.line_numbers)
    row_count = len(dataset.line_numbers)
    columns = [
        compress_column(column, row_count) for column in evaluator.compute_columns(encoder.terms)
    ]
    # The offsets do not change, because their columns are never imputed in a fit.
    return dataset._replace(encoder=encoder, columns=columns)
