"""From prepared data to coefficients: the steps that a fit and each of its folds share."""

from __future__ import annotations

__lazy_modules__ = ["purelr.model.prediction", "purelr.stats.evaluation", "purelr.training"]

from collections.abc import Sequence
from typing import TYPE_CHECKING

from purelr import solver
from purelr.errors import NotConverged
from purelr.model.prediction import compute_scores
from purelr.options.definitions import Options
from purelr.solver import Optimum, minimize_objective
from purelr.stats.distributions import compute_binomial_constants
from purelr.stats.evaluation import Evaluation, are_rows_independent
from purelr.stats.sample_weights import get_covariance_type, get_observation_counts
from purelr.training import fit_errors
from purelr.training.callbacks import (
    ProgressCallback,
    TraceCallback,
    ignore_progress,
    make_observer,
)
from purelr.training.precision_checks import check_offsets, compute_checked_scores
from purelr.training.preparation import PreparedData
from purelr.utils.named_tuple import NamedTuple
from purelr.vectors import Vector

if TYPE_CHECKING:
    from purelr.training.cross_validation import CrossValidationResult


class Estimate(NamedTuple):
    """The coefficients of a fit, with the data and the penalty that they are optimal for."""

    prepared: PreparedData  # Its options have the selected penalty in place of "cv".
    optimum: Optimum
    z: list[list[float]]  # the training rows' scores, computed as in `predict`
    cv_results: list[dict[str, float]] | None  # None unless the penalty was tuned


def estimate_coefficients(
    prepared: PreparedData,
    user_options: Options,
    initial_theta: Sequence[Vector] | None = None,
    trace: TraceCallback | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Estimate:
    """Tune any penalty of `prepared` that is "cv", and find the optimum from any `initial_theta`.

    `trace` receives the statistics of each iteration, and `progress` a description of each stage.
    Raise NoOptimum or NotConverged, with suggestions that add to `user_options`.
    """
    prepared.check_term_limit()
    cv_results = None
    try:
        if user_options.tunes_penalty:
            tuning = _tune_penalty(prepared, progress)
            tuned_options = prepared.options.replace(l2=tuning.l2, l1=tuning.l1)
            prepared = prepared._replace(options=tuned_options)
            initial_theta = tuning.initial_theta
            cv_results = tuning.cv_results
        optimum = _find_optimum(prepared, user_options, initial_theta, trace, progress)
    except NotConverged as error:
        # Each of these checks raises a more specific error if it finds the cause.
        check_offsets(prepared.data)
        fit_errors.check_near_collinearity(prepared.data, prepared.options)
        if error.remedies:
            # The solver only ever suggests a penalty, and does not know which options allow one.
            penalty = fit_errors.suggest_penalty(prepared.training_data, user_options)
            error.remedies = user_options.filter_applicable_suggestions([penalty])
        raise
    return Estimate(prepared, optimum, compute_checked_scores(prepared.data, optimum), cv_results)


def evaluate_held_out_rows(
    prepared: PreparedData, theta: Sequence[Vector], threshold: float
) -> Evaluation | None:
    """Return the metrics of `theta` at `threshold` on the holdout of `prepared`, if it has one."""
    if prepared.holdout_data is None:
        return None
    # The model's summary already reports the dropped rows.
    data = prepared.holdout_data._replace(dropped_row_count=0)
    return Evaluation(
        data,
        compute_scores(theta, data),
        threshold,
        title="the holdout",
        is_training=False,
        has_independent_rows=are_rows_independent(data, prepared.options.weights_are),
    )


def _tune_penalty(prepared: PreparedData, progress: ProgressCallback) -> CrossValidationResult:
    """Cross-validate the penalty of `prepared` that is "cv", and report each fold to `progress`."""
    # These are imported here so that a fit without cross-validation starts faster.
    from purelr.training.cross_validation import cross_validate
    from purelr.training.fold_data import impute_fold_objective, make_folds

    progress("cross-validating")
    options = prepared.options
    folds = make_folds(prepared)
    imputed_objectives = None
    if prepared.training_data.imputed_row_count:
        imputed_objectives = [impute_fold_objective(prepared, fold) for fold in folds]
    observation_counts = get_observation_counts(prepared.training_data, options.weights_are)
    return cross_validate(
        prepared.data.objective,
        l2=options.l2,
        l1=options.l1,
        standardize=options.standardize,
        folds=folds,
        observation_count=sum(observation_counts),
        progress=progress,
        jobs=options.jobs,
        imputed_objectives=imputed_objectives,
    )


def _find_optimum(
    prepared: PreparedData,
    user_options: Options,
    initial_theta: Sequence[Vector] | None,
    trace: TraceCallback | None,
    progress: ProgressCallback,
) -> Optimum:
    """Return the optimum of `prepared`, starting from any `initial_theta`, or raise NoOptimum.

    The error's suggestions add to `user_options`. Each iteration is reported to `trace` and
    `progress`.
    """
    objective = prepared.objective
    binomial_constant, _ = compute_binomial_constants(prepared.data.get_binomial_counts())
    callback = make_observer(
        objective,
        get_observation_counts(prepared.training_data, prepared.options.weights_are),
        progress,
        trace,
        log_likelihood_constant=binomial_constant,
    )
    outcome = (
        solver.fit_firth(objective, callback)
        if user_options.firth
        else minimize_objective(objective, initial_theta, callback)
    )
    if not isinstance(outcome, Optimum):
        raise fit_errors.make_no_optimum_error(
            prepared.training_data,
            objective,
            outcome,
            user_options,
            allows_firth=get_covariance_type(prepared.training_data, prepared.options) == "model",
        )
    return outcome
