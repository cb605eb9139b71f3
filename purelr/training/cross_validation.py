"""Selecting a penalty strength by cross-validation of the log loss.

The candidates lie on a logarithmic grid: the integer *grid index* k denotes the strength
10^(k / POINTS_PER_DECADE). The search goes down a coarse initial grid, and then extends or refines
it around the best value. Each fold's fit is warm-started from its fit at the previous strength.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import mul, truediv

from purelr.solver import Objective, WarmStart, compute_row_losses, make_warm_start
from purelr.stats.metrics import predict_class_indices
from purelr.utils.named_tuple import NamedTuple
from purelr.utils.parallel import Task, open_task_pool
from purelr.vectors import Vector

# An equivalent l2 is proportional to the square of a column's scale, and l1 to the scale itself.
POINTS_PER_DECADE = {"l2": 2, "l1": 4}
MAX_INITIAL_GRID_SIZE = 8  # The initial grid uses a longer stride if it would need more points.
MAX_GRID_SIZE = 60  # The grid stops growing at this size,
MIN_LOSS_CHANGE = 1e-5  # or when a new point changes the log loss by less than this.
TYPICAL_GRID_SIZE = 10  # With the duration of the first refits, it estimates the total duration.
# The ends of the initial grid are clipped to this range, so that no later point overflows.
MIN_INITIAL_PENALTY = 1e-140
MAX_INITIAL_PENALTY = 1e140
# With more terms than observations, a loss that exceeds both this multiple of the minimum and the
# loss at the largest penalty shows overfitting. Smaller penalties are worse, and slower to fit.
MAX_OVERFIT_RATIO = 1.1
MAX_SAVED_HESSIANS = 10  # With more folds, the training sets are similar enough to share Hessians.
# The path of θ flattens as the penalty falls, so a step is predicted as this fraction of the last.
EXTRAPOLATION_FACTOR = 0.7

Fold = Mapping[int, float]  # by row index, the fraction of the row's weight that is held out
Penalties = tuple[float, float]  # (l2, l1)
Theta = list[list[float]]


class CrossValidationResult(NamedTuple):
    """The selected penalties, and the validation results of every candidate."""

    l2: float
    l1: float
    cv_results: list[dict[str, float]]  # from the largest penalty to the smallest
    initial_theta: Theta  # the first fold's θ at the selected penalty, for a warm start


class FoldTotals(NamedTuple):
    """The weighted sums over one fold's held-out rows."""

    weight: float
    loss: float
    misclassified_weight: float


def cross_validate(
    objective: Objective,
    l2: float | str,
    l1: float | str,
    standardize: bool,
    folds: Sequence[Fold],
    observation_count: float,
    progress: Callable[[str], None] = lambda status: None,
    jobs: int = 1,
    imputed_objectives: Sequence[Objective] | None = None,
) -> CrossValidationResult:
    """Return the penalties that minimize the validation log loss.

    Parameters
    ----------
    objective : Objective
        The unpenalized objective. No fold copies its columns: held-out rows only lose weight.
    l2, l1 : float or "cv"
        The one that is "cv" is tuned, and the other is fixed.
    standardize : bool
        Whether the penalty applies to terms that are standardized on each fold's training rows.
    folds : sequence of Fold
        The held-out part of each fold.
    observation_count : float
        The number of observations. With more terms than that, the search stops at overfitting.
    progress : callable
        Receives a status message as folds complete.
    jobs : int, default=1
        The maximum number of processes.
    imputed_objectives : sequence of Objective, optional
        For each fold, `objective` with the fill values of that fold's training rows.
    """
    objective.check_not_empty()
    penalty_name = "l2" if l2 == "cv" else "l1"
    has_more_terms_than_observations = len(objective.columns) > observation_count

    def get_penalties(grid_index: int) -> Penalties:
        strength = _compute_strength(grid_index, penalty_name)
        return (strength, float(l1)) if penalty_name == "l2" else (float(l2), strength)

    pending_indices = list(_make_initial_grid(objective, penalty_name, standardize))
    # These three are keyed by grid index, in the order of evaluation.
    results: dict[int, dict[str, float]] = {}
    losses: dict[int, float] = {}
    first_fold_thetas: dict[int, Theta] = {}

    initial_penalties = get_penalties(pending_indices[0])
    if imputed_objectives:  # Folds with different columns cannot share a Hessian.
        fold_groups = [(imputed, [fold]) for imputed, fold in zip(imputed_objectives, folds)]
    else:
        fold_groups = [(objective, list(folds))]
    make_tasks = partial(_make_refit_tasks, fold_groups, standardize, initial_penalties)
    with open_task_pool(make_tasks, jobs, round_count=TYPICAL_GRID_SIZE) as run_tasks:
        while pending_indices and len(results) < MAX_GRID_SIZE:
            grid_index = pending_indices.pop(0)
            strength = _compute_strength(grid_index, penalty_name)
            can_extrapolate = _is_equally_spaced(list(results), grid_index)

            fold_totals: list[FoldTotals] = []
            for task_totals, theta in run_tasks((get_penalties(grid_index), can_extrapolate)):
                fold_totals += task_totals
                first_fold_thetas.setdefault(grid_index, theta)
                progress(
                    f"cross-validating, {penalty_name} = {strength:g}, "
                    f"fold {len(fold_totals)} of {len(folds)}"
                )
            results[grid_index] = {penalty_name: strength, **_aggregate_fold_totals(fold_totals)}
            losses[grid_index] = results[grid_index]["log_loss"]

            if has_more_terms_than_observations and _is_overfitted(losses, grid_index):
                pending_indices = []
            if not pending_indices:
                pending_indices = _propose_grid_indices(losses)

    descending_indices = sorted(results, reverse=True)
    best_index = min(descending_indices, key=losses.__getitem__)  # A tie selects the larger one.
    best_l2, best_l1 = get_penalties(best_index)
    return CrossValidationResult(
        l2=best_l2,
        l1=best_l1,
        cv_results=[results[grid_index] for grid_index in descending_indices],
        initial_theta=first_fold_thetas[best_index],
    )


# The grid


def _compute_strength(grid_index: int, penalty_name: str) -> float:
    """Return the strength of `penalty_name` at `grid_index`, to three significant digits."""
    strength = 10 ** (grid_index / POINTS_PER_DECADE[penalty_name])
    return float(f"{strength:.3g}")


def _make_initial_grid(objective: Objective, penalty_name: str, standardize: bool) -> range:
    """Return at least three descending grid indices that span the useful range of the penalty."""
    largest, smallest = _estimate_penalty_range(objective, penalty_name, standardize)

    def convert_to_grid(strength: float) -> float:
        clipped = min(max(strength, MIN_INITIAL_PENALTY), MAX_INITIAL_PENALTY)
        return POINTS_PER_DECADE[penalty_name] * math.log10(clipped)

    bottom = round(convert_to_grid(smallest))
    top = max(math.ceil(convert_to_grid(largest)), bottom + 2)
    stride = math.ceil((top - bottom + 1) / MAX_INITIAL_GRID_SIZE)
    return range(top, bottom - stride, -stride)


def _estimate_penalty_range(
    objective: Objective, penalty_name: str, standardize: bool
) -> tuple[float, float]:
    """Return a strength that shrinks every term to near 0, and one that barely shrinks any."""
    deviations = objective.compute_standard_deviations()
    scales = deviations if standardize else [1.0] * len(deviations)
    # These are the terms' standard deviations in the units in which they are penalized.
    scaled_deviations = list(map(truediv, deviations, scales)) or [1.0]
    min_deviation = min(scaled_deviations)
    max_deviation = max(scaled_deviations)

    if penalty_name == "l2":  # It shrinks a term appreciably once it is near the term's variance.
        largest = max_deviation * max_deviation
        smallest = min_deviation * min_deviation / 10
    else:  # A term enters the model once l1 is below the magnitude of its partial derivative.
        null_theta = objective.compute_null_theta()
        gradient = objective.gradient(null_theta, objective.compute_scores(null_theta))
        derivatives = list(map(abs, gradient[0][1:]))
        max_standardized_derivative = max(map(truediv, derivatives, deviations), default=0.0) or 1.0
        largest = max(map(truediv, derivatives, scales), default=0.0)
        smallest = max_standardized_derivative * min_deviation / 10
    return max(largest, smallest), smallest


def _is_equally_spaced(previous_indices: list[int], grid_index: int) -> bool:
    """Return whether the last two of `previous_indices` and `grid_index` are equally spaced."""
    if len(previous_indices) < 2:
        return False
    second_last, last = previous_indices[-2:]
    return grid_index - last == last - second_last


def _is_overfitted(losses: dict[int, float], grid_index: int) -> bool:
    """Return whether the loss at `grid_index` is poor enough, among `losses`, to stop going on."""
    largest_penalty_loss = losses[max(losses)]
    return losses[grid_index] > max(largest_penalty_loss, MAX_OVERFIT_RATIO * min(losses.values()))


def _propose_grid_indices(losses: dict[int, float]) -> list[int]:
    """Return a list of the next grid index to evaluate, given the `losses` so far, or of none.

    It is beyond an end of the grid, or an unevaluated neighbor of the best index.
    """
    indices = sorted(losses, reverse=True)
    highest = indices[0]
    lowest = indices[-1]
    best = min(indices, key=losses.__getitem__)
    # At small penalties the loss can rise and fall again, so one increase does not end the search.
    if best in indices[-2:] and abs(losses[lowest] - losses[indices[-2]]) > MIN_LOSS_CHANGE:
        return [lowest - 1]
    # At large penalties the loss is smooth, so a point can be skipped.
    if best == highest and losses[indices[1]] - losses[best] > MIN_LOSS_CHANGE:
        return [best + 2]
    for neighbor in (best + 1, best - 1):
        if lowest < neighbor < highest and neighbor not in losses:
            return [neighbor]
    return []


# The refits


def _make_refit_tasks(
    fold_groups: Sequence[tuple[Objective, Sequence[Fold]]],
    standardize: bool,
    initial_penalties: Penalties,
) -> list[Task]:
    """Return tasks that divide the folds among them, and start at `initial_penalties`.

    Each of `fold_groups` is an objective, and the folds that use its columns.
    """
    tasks: list[Task] = []
    for objective, folds in fold_groups:
        scales = _make_training_objective(objective, folds[0]).compute_penalty_scales(standardize)
        null_fit = make_warm_start(objective.apply_scaled_penalties(*initial_penalties, scales))
        for k in range(min(len(folds), MAX_SAVED_HESSIANS)):
            tasks.append(_RefitTask(objective, standardize, folds[k::MAX_SAVED_HESSIANS], null_fit))
    return tasks


class _RefitTask:
    """A task that refits some folds, which share a Hessian, at each penalty in turn.

    Each fold starts from its own previous θ. Another fold's θ would leak the held-out rows.
    """

    def __init__(
        self, objective: Objective, standardize: bool, folds: Sequence[Fold], null_fit: WarmStart
    ) -> None:
        self._objective = objective
        self._standardize = standardize
        self._folds = folds
        self._last_fit = null_fit
        self._recent_thetas = [[null_fit.theta] for _ in folds]  # the last one or two of each fold
        self._scales_by_fold: dict[int, list[float]] = {}

    def __call__(self, request: tuple[Penalties, bool]) -> tuple[list[FoldTotals], Theta]:
        """Refit every fold, and return their totals and the first fold's θ.

        `request` has the penalties, and whether they are equally spaced with the previous two.
        """
        (l2, l1), can_extrapolate = request
        fold_totals = []
        for k, fold in enumerate(self._folds):
            training = _make_training_objective(self._objective, fold)
            if k not in self._scales_by_fold:
                self._scales_by_fold[k] = training.compute_penalty_scales(self._standardize)
            training = training.apply_scaled_penalties(l2, l1, self._scales_by_fold[k])

            recent_thetas = self._recent_thetas[k]
            last_theta = recent_thetas[-1]
            initial_theta = _extrapolate_theta(*recent_thetas) if can_extrapolate else last_theta
            self._last_fit = self._last_fit.refit_objective(training, initial_theta)
            self._recent_thetas[k] = [last_theta, self._last_fit.theta]
            fold_totals.append(_compute_fold_totals(self._objective, fold, self._last_fit.z))
        return fold_totals, self._recent_thetas[0][-1]


def _extrapolate_theta(previous_theta: Theta, current_theta: Theta) -> Theta:
    """Return a prediction of the θ that follows `previous_theta` and `current_theta`.

    A coefficient of 0 stays 0. On separable data, where θ grows steadily as the penalty decreases,
    this start saves 40% of the work.
    """
    return [
        [
            current + EXTRAPOLATION_FACTOR * (current - previous) if current else current
            for previous, current in zip(previous_block, current_block)
        ]
        for previous_block, current_block in zip(previous_theta, current_theta)
    ]


def _make_training_objective(objective: Objective, fold: Fold) -> Objective:
    """Return `objective` without the weight that `fold` holds out."""
    weights = list(objective.weights or [1.0] * len(objective.y))
    for row_index, fraction in fold.items():
        weights[row_index] *= 1 - fraction
    return objective._replace(weights=weights)


def _compute_fold_totals(objective: Objective, fold: Fold, z: Sequence[Vector]) -> FoldTotals:
    """Return the totals of the rows of `objective` in `fold`, given the scores `z` of all rows."""
    y = [objective.y[i] for i in fold]
    held_out_z = [[scores[i] for i in fold] for scores in z]
    if objective.weights:
        weights = [fraction * objective.weights[i] for i, fraction in fold.items()]
    else:
        weights = list(fold.values())
    predictions = predict_class_indices(held_out_z)
    return FoldTotals(
        weight=sum(weights),
        loss=math.fsum(map(mul, weights, compute_row_losses(held_out_z, y))),
        misclassified_weight=sum(
            weight
            for weight, predicted, actual in zip(weights, predictions, y)
            if predicted != actual
        ),
    )


def _aggregate_fold_totals(fold_totals: Sequence[FoldTotals]) -> dict[str, float]:
    """Return the mean loss of `fold_totals`, its standard error as in glmnet, and the errors."""
    total_weight = sum(fold.weight for fold in fold_totals)
    mean_loss = sum(fold.loss for fold in fold_totals) / total_weight
    sum_of_squares = sum(
        fold.weight * (fold.loss / fold.weight - mean_loss) ** 2 for fold in fold_totals
    )
    variance = sum_of_squares / total_weight
    errors = sum(fold.misclassified_weight for fold in fold_totals)
    return {
        "log_loss": mean_loss,
        "std_error": math.sqrt(variance / (len(fold_totals) - 1)),
        "errors": int(errors) if errors == int(errors) else errors,
    }
