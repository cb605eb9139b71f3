"""Repeating a fit in each fold, to select the decision threshold or to estimate the metrics.

A fold repeats every step that uses the data: the fill values, the class weights, the removal of
redundant terms and the selection of a penalty. It starts from the coefficients of the fit on all
the rows. That leaks no held-out label, since the fold's unique optimum is found to full precision.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from purelr.errors import PurelrError
from purelr.model.prediction import compute_scores
from purelr.options.definitions import Options
from purelr.preprocessing.dataset import Dataset
from purelr.stats.evaluation import METRIC_TITLES
from purelr.training.callbacks import ProgressCallback, ignore_progress
from purelr.training.cross_validation import Fold
from purelr.training.estimation import Estimate, estimate_coefficients, evaluate_held_out_rows
from purelr.training.fold_data import make_folds, split_fold
from purelr.training.preparation import prepare_split
from purelr.training.splits import check_fold_coverage
from purelr.training.threshold_rules import apply_threshold_rule
from purelr.utils.named_tuple import NamedTuple
from purelr.utils.parallel import Task, open_task_pool

Result = TypeVar("Result")
FoldFunction = Callable[[Estimate, Options], Result]  # receives a fold's fit and its options


class ScoredRow(NamedTuple):
    """A held-out row, or the held-out part of a row of counts."""

    z: float
    class_index: int
    weight: float  # without any class weight


class FullFit(NamedTuple):
    """What the folds need from the fit on all the training rows. A worker process receives it."""

    data: Dataset  # with every term, and without class weights
    term_names: list[str]  # without the redundant terms
    theta: list[list[float]]


class Validation(NamedTuple):
    """The results of the folds of a fit."""

    threshold: float
    metrics: dict[str, dict[str, Any]] | None  # as in `FittedModel.cross_validated`
    fold_count: int  # less than requested if there are too few sampling units


def run_validation(estimate: Estimate, options: Options, progress: ProgressCallback) -> Validation:
    """Apply any threshold rule of `options` to `estimate`, and cross-validate it if they say so.

    Each fold is reported to `progress`.
    """
    folds = make_folds(estimate.prepared)
    threshold = options.threshold
    if options.threshold_rule:
        threshold = _select_threshold(estimate, options, folds, progress)
    metrics = None
    if options.cross_validate:
        check_fold_coverage(estimate.prepared.training_data, folds, "cross-validation")
        results = _map_folds(_evaluate_fold, estimate, options, folds, "cross-validating", progress)
        metrics = {name: _summarize_metric([row[name] for row in results]) for name in results[0]}
    return Validation(threshold, metrics, len(folds))


def _select_threshold(
    estimate: Estimate, options: Options, folds: Sequence[Fold], progress: ProgressCallback
) -> float:
    """Return the threshold that the rule of `options` selects on the pooled scores of `folds`.

    The folds use the penalty that `estimate` has selected, and are reported to `progress`.
    """
    purpose = f"threshold={options.threshold_rule!r}"
    check_fold_coverage(estimate.prepared.training_data, folds, purpose)
    tuned_options = estimate.prepared.options
    if options.l2 == "cv":
        options = options.replace(l2=tuned_options.l2)
    if options.l1 == "cv":
        options = options.replace(l1=tuned_options.l1)
    activity = "selecting the threshold"
    rows_by_fold = _map_folds(_score_fold, estimate, options, folds, activity, progress)
    z, y, weights = zip(*chain.from_iterable(rows_by_fold))
    assert options.threshold_rule is not None
    return apply_threshold_rule(options.threshold_rule, z, y, weights)


def _score_fold(estimate: Estimate, options: Options) -> list[ScoredRow]:
    """Return the rows that the binary fit `estimate` held out, with their scores."""
    data = estimate.prepared.holdout_data
    assert data is not None
    [z] = compute_scores(estimate.optimum.theta, data)
    return list(map(ScoredRow, z, data.y, data.weights or [1.0] * len(z)))


def _evaluate_fold(estimate: Estimate, options: Options) -> dict[str, Any]:
    """Return the metrics on the rows that `estimate` held out, at the threshold of `options`."""
    threshold = options.threshold
    if options.threshold_rule:
        inner_folds = make_folds(estimate.prepared)
        threshold = _select_threshold(estimate, options, inner_folds, ignore_progress)
    evaluation = evaluate_held_out_rows(estimate.prepared, estimate.optimum.theta, threshold)
    assert evaluation is not None
    values = evaluation.as_dict()
    return {name: values[name] for name in METRIC_TITLES if name in values}


def _summarize_metric(values: Sequence[Any]) -> dict[str, Any]:
    """Return the mean and the sample standard deviation of a metric's `values`, one per fold.

    Both are None if the metric is undefined in some fold, since the other folds are a biased
    sample. If the values are dicts by class, then so are both.

    >>> _summarize_metric([1.0, 2.0, 3.0]), _summarize_metric([1.0, None])
    ({'mean': 2.0, 'std': 1.0}, {'mean': None, 'std': None})
    """
    if isinstance(values[0], dict):
        summary_by_class = {
            str(label): _summarize_metric([by_class[label] for by_class in values])
            for label in values[0]
        }
        return {
            statistic: {label: summary[statistic] for label, summary in summary_by_class.items()}
            for statistic in ("mean", "std")
        }
    if None in values:
        return {"mean": None, "std": None}
    mean = math.fsum(values) / len(values)
    deviations = [value - mean for value in values]
    return {"mean": mean, "std": math.hypot(*deviations) / math.sqrt(len(values) - 1)}


def _map_folds(
    function: FoldFunction[Result],
    estimate: Estimate,
    options: Options,
    folds: Sequence[Fold],
    activity: str,
    progress: ProgressCallback,
) -> list[Result]:
    """Refit `estimate` with `options` in each of `folds`, and return the results of `function`.

    `activity` names the purpose, for `progress` and for an error in a fold.
    """
    prepared = estimate.prepared
    full_fit = FullFit(
        data=prepared.data_with_redundant_terms._replace(weights=prepared.training_data.weights),
        term_names=prepared.data.encoder.term_names,
        theta=estimate.optimum.theta,
    )
    # A fold runs in one process, and has no holdout other than its own rows.
    fold_options = options.replace(
        weights_are=prepared.options.weights_are, holdout=None, jobs=None
    )
    make_tasks = partial(_make_fold_tasks, function, full_fit, fold_options, folds)
    results: list[Result] = []
    progress(f"{activity}, fold 1 of {len(folds)}")
    try:
        with open_task_pool(make_tasks, options.jobs) as run_tasks:
            for result in run_tasks(None):
                results.append(result)
                progress(f"{activity}, fold {min(len(results) + 1, len(folds))} of {len(folds)}")
    except PurelrError as error:
        error.message = (
            f"{activity} failed in fold {len(results) + 1} of {len(folds)}. The following applies "
            f"to that fold's training rows, not to the whole table:\n{error.message}"
        )
        raise
    return results


def _make_fold_tasks(
    function: FoldFunction[Result], full_fit: FullFit, options: Options, folds: Sequence[Fold]
) -> list[Task]:
    """Return a task for each of `folds`, which refits `full_fit` with `options` for `function`."""

    def run_fold(fold: Fold, _: None) -> Result:
        training_data, held_out_data = split_fold(full_fit.data, options.weights_are, fold)
        prepared = prepare_split(training_data, held_out_data, options)
        has_same_terms = prepared.data.encoder.term_names == full_fit.term_names
        initial_theta = full_fit.theta if has_same_terms else None
        return function(estimate_coefficients(prepared, options, initial_theta), options)

    return [partial(run_fold, fold) for fold in folds]
