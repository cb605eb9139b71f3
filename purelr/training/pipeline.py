"""The steps of a fit: prepare the data, estimate the coefficients, compute inference, validate."""

from __future__ import annotations

__lazy_modules__ = ["purelr.training"]

from collections.abc import Sequence

from purelr.model.fitted_model import FittedModel, Inference
from purelr.model.training_file import TrainingFile
from purelr.options.definitions import Options
from purelr.preprocessing.dataset import Dataset
from purelr.stats.sample_weights import get_covariance_type
from purelr.training import fit_errors
from purelr.training.callbacks import ProgressCallback, TraceCallback, ignore_progress
from purelr.training.estimation import estimate_coefficients, evaluate_held_out_rows
from purelr.training.preparation import PreparedData, prepare_data
from purelr.training.standard_errors import compute_inference
from purelr.vectors import Vector


def fit_dataset(
    data: Dataset,
    options: Options,
    trace: TraceCallback | None = None,
    progress: ProgressCallback = ignore_progress,
    training_file: TrainingFile | None = None,
) -> tuple[FittedModel, Dataset]:
    """Fit a model to `data` according to `options`, and return it with its training rows.

    `trace` receives the statistics of each iteration, and `progress` a description of each stage.
    The model records `training_file`, from which `data` was read.

    Raise InputError if the options are invalid for the data, NoOptimum if there is no unique
    optimum, and NotConverged if float64 arithmetic cannot reach or represent it.
    """
    if len(set(data.y)) < 2:
        raise fit_errors.make_single_class_error(data)
    prepared = prepare_data(data, options)
    estimate = estimate_coefficients(prepared, options, trace=trace, progress=progress)
    prepared = estimate.prepared

    covariance_type = get_covariance_type(prepared.training_data, prepared.options)
    inference = compute_inference(prepared, estimate.optimum, estimate.z, covariance_type, progress)
    inference = inference._replace(cv_results=estimate.cv_results, training_file=training_file)

    if options.cross_validate or options.threshold_rule:
        # This is imported here so that a fit without cross-validation starts faster.
        from purelr.training.out_of_fold import run_validation

        validation = run_validation(estimate, options, progress)
        inference = inference._replace(
            threshold_rule=options.threshold_rule,
            cross_validated=validation.metrics,
            fold_count=validation.fold_count,
        )
        if options.threshold_rule:
            final_options = prepared.options.replace(threshold=validation.threshold)
            prepared = prepared._replace(options=final_options)

    return build_fitted_model(prepared, estimate.optimum.theta, inference), prepared.training_data


def build_fitted_model(
    prepared: PreparedData, theta: Sequence[Vector], inference: Inference
) -> FittedModel:
    """Return the model with `theta` and `inference`, evaluated on any holdout of `prepared`."""
    return FittedModel(
        encoder=prepared.data.encoder,
        theta=theta,
        persisted_options=prepared.options.get_persisted_values(),
        inference=inference,
        notes=prepared.data.notes,
        holdout=evaluate_held_out_rows(prepared, theta, prepared.options.threshold),
    )
