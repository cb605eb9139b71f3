"""Inference by refitting: the null model, likelihood-ratio tests and profile intervals.

Every refit uses the same rows, with some coefficients fixed. It has an optimum because the full
model has one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import mul, sub
from typing import Optional

from purelr import softmax, solver
from purelr.errors import NotConverged
from purelr.solver import Objective, Optimum, find_redundant_terms
from purelr.stats.distributions import Z_95, compute_chi_squared_p_value
from purelr.utils.parallel import Task, open_task_pool
from purelr.vectors import Vector

Interval = tuple[Optional[float], Optional[float]]

# The search for a profile bound ends after a relative step this small. Newton's method then leaves
# an error of about its square.
PROFILE_STEP_TOLERANCE = 1e-3
# The root deviance must also be this close to its target, since a steep profile gives small steps.
PROFILE_ROOT_TOLERANCE = 0.01
MAX_PROFILE_REFITS = 100  # One bound usually takes two.
MAX_FAILURES = 10  # A failed refit is retried at half the distance, but each failure is slow.


def compute_null_log_likelihood(objective: Objective, firth: bool = False) -> float:
    """Return the log-likelihood of `objective` with no terms, fitted by Firth's method if `firth`.

    As in R, the null model keeps any offsets and intercept.
    """
    null_objective = objective.select_terms([])._replace(l2=None, l1=None)
    if firth and null_objective.has_intercept:
        optimum = solver.fit_firth(null_objective)
        assert isinstance(optimum, Optimum)  # An intercept alone cannot be collinear.
        return null_objective.log_likelihood(optimum.z)
    if null_objective.offsets:
        return null_objective.log_likelihood(_compute_optimal_scores(null_objective))

    # Without offsets, every row has the same scores, which have a closed form.
    class_totals = null_objective.compute_class_totals()
    scores = [math.log(total) if null_objective.has_intercept else 0.0 for total in class_totals]
    return -math.fsum(total * softmax.loss(scores, k) for k, total in enumerate(class_totals))


def run_likelihood_ratio_tests(
    full_objective: Objective,
    term_groups: Mapping[str, Sequence[int]],
    fitted_objective: Objective,
    optimum: Optimum,
    progress: Callable[[str], None],
    jobs: int = 1,
) -> dict[str, dict[str, float | None]]:
    """Return the "df", "chi2" and "p" for dropping each of `term_groups`, as R's drop1 does.

    The groups index the terms of `full_objective`. `optimum` belongs to `fitted_objective`, which
    is `full_objective` without any redundant terms. A redundant term can replace a dropped one,
    which reduces the degrees of freedom. The refits use `jobs` processes and report to `progress`.
    """
    max_log_likelihood = fitted_objective.log_likelihood(optimum.z)
    make_tasks = partial(
        _make_drop_tasks,
        full_objective,
        list(term_groups.values()),
        fitted_objective,
        optimum.theta,
    )
    tests: dict[str, dict[str, float | None]] = {}
    with open_task_pool(make_tasks, jobs) as run_tasks:
        for name, (dropped_term_count, log_likelihood) in zip(term_groups, run_tasks(None)):
            progress(f"testing, {len(tests) + 1} of {len(term_groups)} features")
            df = dropped_term_count * (fitted_objective.class_count - 1)
            if df:
                chi2 = max(0.0, 2 * (max_log_likelihood - log_likelihood))
                tests[name] = {"df": df, "chi2": chi2, "p": compute_chi_squared_p_value(chi2, df)}
            else:
                tests[name] = {"df": df, "chi2": 0.0, "p": None}
    return tests


def _make_drop_tasks(
    full_objective: Objective,
    term_groups: list[Sequence[int]],
    fitted_objective: Objective,
    theta: Sequence[Vector],
) -> list[Task]:
    """Return a task for each of `term_groups`, which refits without it, starting from `theta`.

    A task returns the decrease in the number of independent terms, and the log-likelihood.
    """
    warm_start = solver.make_warm_start(fitted_objective, theta)
    has_redundant_terms = len(fitted_objective.columns) != len(full_objective.columns)

    def refit_without_terms(terms: Sequence[int], _: None) -> tuple[int, float]:
        if not has_redundant_terms:
            refit = warm_start.refit_with_fixed_terms(terms)
            return len(terms), fitted_objective.log_likelihood(refit.z)
        reduced = full_objective._replace(has_intercept=fitted_objective.has_intercept)
        reduced = _drop_terms(reduced, terms)
        reduced = _drop_terms(reduced, find_redundant_terms(reduced))
        dropped_term_count = len(fitted_objective.columns) - len(reduced.columns)
        return dropped_term_count, fitted_objective.log_likelihood(_compute_optimal_scores(reduced))

    return [partial(refit_without_terms, terms) for terms in term_groups]


def compute_profile_intervals(
    objective: Objective, optimum: Optimum, progress: Callable[[str], None], jobs: int = 1
) -> list[Interval]:
    """Return the 95% profile-likelihood intervals around the `optimum` of a binary `objective`.

    Any intercept is first. A bound that cannot be found in float64 is None. The refits use `jobs`
    processes and report to `progress`.
    """
    std_errors, _ = optimum.compute_uncertainty()
    make_tasks = partial(_make_profile_tasks, objective, optimum.theta, std_errors)
    bounds = []
    with open_task_pool(make_tasks, jobs) as run_tasks:
        for bound in run_tasks(objective.log_likelihood(optimum.z)):
            bounds.append(bound)
            progress(f"profiling, {len(bounds) // 2} of {len(std_errors)} coefficients")
    lower_bounds = bounds[::2]
    upper_bounds = bounds[1::2]
    return list(zip(lower_bounds, upper_bounds))


def _make_profile_tasks(
    objective: Objective, theta: Sequence[Vector], std_errors: Vector
) -> list[Task]:
    """Return tasks for the lower and the upper bound of each free coefficient in `theta`.

    A task's argument is the maximum log-likelihood of `objective`.
    """
    term_count = len(objective.columns)
    warm_start = solver.make_warm_start(objective, theta)
    starts_and_terms = [(warm_start, j) for j in range(term_count)]
    if objective.has_intercept:
        # Only a term can be fixed, so the intercept is moved to a final column of ones.
        ones = [1.0] * len(objective.y)
        augmented = objective._replace(columns=[*objective.columns, ones], has_intercept=False)
        intercept, *coefficients = theta[0]
        augmented_start = solver.make_warm_start(augmented, [[0.0, *coefficients, intercept]])
        starts_and_terms.insert(0, (augmented_start, term_count))
    return [
        partial(_find_profile_bound, objective, start, term_index, sign * std_error)
        for (start, term_index), std_error in zip(starts_and_terms, std_errors)
        for sign in (-1, 1)
    ]


def _find_profile_bound(
    objective: Objective,
    optimum: solver.WarmStart,
    term_index: int,
    signed_std_error: float,
    max_log_likelihood: float,
) -> float | None:
    """Return the coefficient of `term_index` at which the profile deviance has increased by Z_95².

    The search goes from `optimum` in the direction of `signed_std_error`, and measures distance in
    units of it. The square root of the increase in deviance is nearly linear in the distance, so
    this applies Newton's method to that root, safeguarded by bisection. It returns None on failure.
    """
    estimate = optimum.theta[0][term_index + 1]
    warm_start = optimum
    failure_count = 0
    distance = Z_95  # This is the bound of the Wald interval.
    bracket_low = 0.0
    bracket_high = math.inf

    for _ in range(MAX_PROFILE_REFITS):
        fixed_value = estimate + distance * signed_std_error
        try:
            refit = warm_start.refit_with_fixed_terms([term_index], fixed_value)
        except NotConverged:  # The value is too far from the warm start to reach in one refit.
            failure_count += 1
            if failure_count > MAX_FAILURES:
                return None
            distance = (bracket_low + distance) / 2
            continue
        deviance_increase = 2 * (max_log_likelihood - objective.log_likelihood(refit.z))
        root = math.sqrt(max(0.0, deviance_increase))

        # The log-likelihood is stationary in the free coefficients, so the profile's derivative
        # equals its derivative along the straight line from the optimum to this refit. Per length
        # of that line, the rate of decrease is root·root′·distance, which gives root′.
        residuals = objective.compute_residuals(refit.z)[0]
        score_changes = map(sub, refit.z[0], optimum.z[0])
        decrease_rate = -math.fsum(map(mul, residuals, score_changes))
        step = math.inf
        if decrease_rate > 0 and root:
            step = (Z_95 - root) * root * distance / decrease_rate

        is_step_small = abs(step) < PROFILE_STEP_TOLERANCE * min(1.0, distance)
        if is_step_small and abs(root - Z_95) < PROFILE_ROOT_TOLERANCE:
            return estimate + (distance + step) * signed_std_error

        if root < Z_95:
            bracket_low = distance
        else:
            bracket_high = distance
        if root < 2 * Z_95:  # A refit far beyond the bound would be a poor warm start.
            warm_start = refit

        if bracket_low < distance + step < bracket_high:
            distance += step
        elif bracket_high < math.inf:
            distance = (bracket_low + bracket_high) / 2
        else:
            distance = 2 * distance
    return None


def _drop_terms(objective: Objective, terms: Sequence[int]) -> Objective:
    """Return `objective` without the columns at the indices `terms`."""
    return objective.select_terms([j for j in range(len(objective.columns)) if j not in terms])


def _compute_optimal_scores(objective: Objective) -> Sequence[Vector]:
    """Return z at the optimum of a reduced `objective`, which may have no parameters at all."""
    if objective.columns or objective.has_intercept:
        return solver.make_warm_start(objective).refit_with_fixed_terms([]).z
    return objective.compute_scores(objective.compute_null_theta())
