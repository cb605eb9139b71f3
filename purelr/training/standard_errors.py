"""Computing a fit's `Inference`: likelihoods, standard errors, tests and intervals."""

from __future__ import annotations

import math
from collections.abc import Sequence

from purelr import solver
from purelr.errors import InputError, quote_value
from purelr.model.fitted_model import Inference
from purelr.solver import Optimum
from purelr.stats.distributions import compute_binomial_constants
from purelr.stats.sample_weights import get_observation_counts
from purelr.training import likelihood_ratio
from purelr.training.callbacks import ProgressCallback
from purelr.training.preparation import PreparedData
from purelr.utils.named_tuple import NamedTuple
from purelr.vectors import Vector

# A robust standard error below this fraction of the model-based one is only rounding error.
MIN_ROBUST_ERROR_RATIO = 1e-6


class _StandardErrors(NamedTuple):
    """The fields of `Inference` that describe the coefficients' sampling distribution."""

    std_errors: list[float] | None = None
    correlations: list[list[float]] | None = None
    degrees_of_freedom: list[float] | None = None  # None for the normal distribution


def compute_fit_statistics(prepared: PreparedData, z: list[list[float]]) -> Inference:
    """Return the statistics of the scores `z` on `prepared` that do not require an optimum."""
    data = prepared.data
    objective = prepared.objective
    binomial_constant, saturated_log_likelihood = compute_binomial_constants(
        data.get_binomial_counts()
    )
    null_log_likelihood = likelihood_ratio.compute_null_log_likelihood(
        objective, firth=prepared.options.firth
    )
    return Inference(
        row_count=data.used_row_count,
        total_weight=objective.total_weight,
        log_likelihood=binomial_constant + objective.log_likelihood(z),
        null_log_likelihood=binomial_constant + null_log_likelihood,
        saturated_log_likelihood=saturated_log_likelihood,
        dropped_row_count=data.dropped_row_count,
        imputed_row_count=prepared.training_data.imputed_row_count,
        holdout_row_count=prepared.holdout_data.used_row_count if prepared.holdout_data else 0,
        cluster_count=None if data.clusters is None else len(set(data.clusters)),
        standard_deviations=prepared.training_data.objective.compute_standard_deviations(),
    )


def compute_inference(
    prepared: PreparedData,
    optimum: Optimum,
    z: list[list[float]],
    covariance_type: str | None,
    progress: ProgressCallback,
) -> Inference:
    """Return the inference for the `optimum` of `prepared`, whose coefficients give the scores `z`.

    It has standard errors of `covariance_type`, unless that is None. The refits for any tests and
    profile intervals are reported to `progress`.
    """
    options = prepared.options
    objective = prepared.objective

    uncertainty = _StandardErrors()
    if covariance_type:
        uncertainty = _compute_standard_errors(prepared, optimum, covariance_type)

    profile_intervals = None
    if options.profile:
        profile_intervals = likelihood_ratio.compute_profile_intervals(
            objective, optimum, progress, options.jobs
        )

    tests = None
    if options.tests:
        full_data = prepared.data_with_redundant_terms
        tests = likelihood_ratio.run_likelihood_ratio_tests(
            full_objective=full_data.objective,
            term_groups=full_data.encoder.get_droppable_effects(),
            fitted_objective=objective,
            optimum=optimum,
            progress=progress,
            jobs=options.jobs,
        )

    return compute_fit_statistics(prepared, z)._replace(
        covariance_type=covariance_type,
        cluster_error_type=options.cluster_errors if covariance_type == "cluster" else None,
        std_errors=uncertainty.std_errors,
        correlations=uncertainty.correlations,
        degrees_of_freedom=uncertainty.degrees_of_freedom,
        profile_intervals=profile_intervals,
        likelihood_ratio_tests=tests,
    )


def _compute_standard_errors(
    prepared: PreparedData, optimum: Optimum, covariance_type: str
) -> _StandardErrors:
    """Return the standard errors of `covariance_type` at the `optimum` of `prepared`."""
    model_errors, model_correlations = optimum.compute_uncertainty()
    if not all(0 < std_error < math.inf for std_error in model_errors):
        raise InputError(
            "a standard error is outside the range of a float; rescale the columns or weights."
        )
    if covariance_type == "model":
        return _StandardErrors(model_errors, model_correlations)

    data = prepared.data
    weight_type = prepared.options.weights_are
    observation_counts = get_observation_counts(prepared.training_data, weight_type)
    if covariance_type == "cluster":
        uncertainty = _compute_cluster_errors(prepared, optimum)
    else:
        uncertainty = _compute_robust_errors(prepared, optimum, observation_counts)

    # Model-based errors shrink as sampling weights grow, and robust ones do not. This undoes that.
    weight_scale = math.sqrt(data.objective.total_weight / sum(observation_counts))
    for index, robust_error in enumerate(uncertainty.std_errors or ()):
        if not robust_error > MIN_ROBUST_ERROR_RATIO * model_errors[index] * weight_scale:
            raise _make_zero_variance_error(prepared, index, covariance_type)
    return uncertainty


def _compute_cluster_errors(prepared: PreparedData, optimum: Optimum) -> _StandardErrors:
    """Return the standard errors at `optimum`, of the type `cluster_errors` of `prepared`."""
    cluster_indices = _renumber_groups(prepared.data.clusters or ())
    if prepared.options.cluster_errors == "cr3":
        return _StandardErrors(*solver.compute_cluster_jackknife(optimum, cluster_indices))

    # CR1 is HC0 with the variances multiplied by G/(G − 1), as in Stata and in R's vcovCL().
    cluster_count = max(cluster_indices) + 1
    errors, correlations = optimum.compute_robust_uncertainty(cluster_indices, [1] * cluster_count)
    correction = math.sqrt(cluster_count / max(1, cluster_count - 1))
    return _StandardErrors([correction * error for error in errors], correlations)


def _compute_robust_errors(
    prepared: PreparedData, optimum: Optimum, observation_counts: Vector
) -> _StandardErrors:
    """Return HC3 standard errors at `optimum`, or HC0 ones if `prepared` has errors="robust".

    HC0 reproduces R's sandwich(). It is not the default, because with uneven weights its p-values
    are far too small. Row i is `observation_counts[i]` observations.
    """
    groups = _assign_sandwich_groups(prepared, observation_counts)
    if prepared.options.errors == "robust":
        return _StandardErrors(*optimum.compute_robust_uncertainty(*groups))
    return _StandardErrors(*solver.compute_observation_jackknife(optimum, *groups))


def _make_zero_variance_error(
    prepared: PreparedData, coefficient_index: int, covariance_type: str
) -> InputError:
    """Return the error for a robust standard error of 0 at `coefficient_index`."""
    encoder = prepared.data.encoder
    names = ["intercept", *encoder.term_names] if encoder.intercept else encoder.term_names
    name = names[coefficient_index % len(names)]  # The names repeat for each class.
    units = "rows" if covariance_type == "robust" else "clusters"
    return InputError(
        f"the robust standard error of {quote_value(name)} would be 0. The model exactly fits the "
        f"{units} that determine this coefficient, so its variance cannot be estimated. "
        f"Use more {units}, or fewer terms."
    )


def _assign_sandwich_groups(
    prepared: PreparedData, observation_counts: Vector
) -> tuple[list[int], list[float]]:
    """Return each row's group index, and each group's number of independent, identical copies.

    Row i of `prepared` is `observation_counts[i]` observations. As in R, the trials of one line
    are a single observation, unless class weights give its successes and failures unequal weights.
    """
    data = prepared.data
    options = prepared.options
    if data.trials is None or (options.class_weight and options.weights_are != "sampling"):
        return list(range(len(observation_counts))), list(observation_counts)
    copy_count_by_line = {
        line_number: count / trials
        for line_number, count, trials in zip(data.line_numbers, observation_counts, data.trials)
    }
    return _renumber_groups(data.line_numbers), list(copy_count_by_line.values())


def _renumber_groups(group_ids: Sequence[int]) -> list[int]:
    """Return `group_ids` mapped to consecutive indices from 0, in order of first occurrence."""
    index_by_id = {group_id: index for index, group_id in enumerate(dict.fromkeys(group_ids))}
    return [index_by_id[group_id] for group_id in group_ids]
