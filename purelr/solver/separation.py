"""Whether an unpenalized objective has an optimum: which tests for separation run, and when."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import compress
from operator import not_
from typing import TYPE_CHECKING

from purelr.errors import NotConverged
from purelr.linalg.columns import SparseColumn, get_stored_values
from purelr.linalg.matrix import dot, norm
from purelr.solver.hessian import NewtonState
from purelr.solver.linear_dependencies import find_collinearity
from purelr.solver.objective import Objective
from purelr.solver.results import Collinearity, Optimum, Separation
from purelr.utils.class_shape import get_scored_classes
from purelr.utils.named_tuple import NamedTuple
from purelr.vectors import Vector

if TYPE_CHECKING:
    from purelr.solver.separation_search import SeparationSearch

MAX_SIMPLEX_UNKNOWNS = 51  # Up to this size, the simplex method and pruning its result are cheap.
# The searches at which a large problem's dominant terms are tried. They get clearer with each step.
DOMINANT_TERM_SEARCHES = (1, 4, 16)
OVERLAP_SAMPLE_SIZE = 64  # In most columns, the classes overlap within this many values.

# A convergent fit's steps are small or contracting by this iteration, and its scores stay moderate.
MIN_DIVERGENT_ITERATION = 5
MIN_DIVERGENT_STEP_NORM = 0.01
MAX_MODERATE_SCORE = 100

MACHINE_EPSILON = 2.0**-52  # 2ε, for the unit roundoff ε of docs/reference/fitting.md
TIE_BOUND_SAFETY_FACTOR = 40  # The bound is evaluated from computed standard errors.


class SeparatingThreshold(NamedTuple):
    """Every row in which `term` `operator` `value` holds has the binary `label`."""

    term: int
    operator: str  # ">" or "<"
    value: float
    label: int


def minimize_unpenalized(
    objective: Objective, iterate_states: Callable[[Objective], Iterator[NewtonState]]
) -> Optimum | Separation | Collinearity:
    """Return a separation of `objective`, or else a collinearity, or else its optimum.

    `iterate_states` runs Newton's method, on the terms that are not redundant. The tests for
    separation run in this order, so that the expensive ones run only when there is evidence:

    1. Each term by itself. This needs no fit, and is the most common case.
    2. When the Newton steps stop contracting. A small problem uses the simplex method in floating
       point. That is too slow for a large problem, so there it gets only the dominant terms, and
       then θ and the last step are tried as directions.
    3. For a small problem, the exact simplex method, which is slow but complete. It runs only if
       the fit failed, or if rounding could conceal tied rows.
    4. If the fit failed and that found nothing, a search with a tolerance, because rounding may
       have broken the ties of a derived term.

    Raises NotConverged if the fit fails and no cause is found.
    """
    separation = _find_single_term_separation(objective)
    if separation:
        return separation

    term_count = len(objective.columns)
    collinearity = find_collinearity(objective)
    if collinearity:
        terms = [j for j in range(term_count) if j not in collinearity.redundant_terms]
        if not terms:
            return collinearity
        states = iterate_states(objective.select_terms(terms))
    else:
        terms = list(range(term_count))
        states = iterate_states(objective)
    problem = next(states).iterate.problem
    is_small = problem.unknown_count <= MAX_SIMPLEX_UNKNOWNS

    @cache
    def get_search() -> SeparationSearch:
        from purelr.solver.separation_search import SeparationSearch  # Most fits never need it.

        return SeparationSearch(problem, terms, term_count)

    try:
        search_count = 0
        for iteration, state in enumerate(states, 1):
            if _may_diverge(iteration, state):
                search_count += 1
                separation = _search_during_fit(get_search(), state, search_count, is_small)
                if separation:
                    return separation
        optimum = Optimum(state.iterate, state.hessian)
        needs_exact_search = is_small and _may_hide_ties(optimum)
    except NotConverged as error:
        if is_small:
            search = get_search()
            separation = search.run_simplex(is_exact=True) or search.find_approximate_direction()
        cause = separation or collinearity
        if cause:
            return cause
        if is_small:
            raise
        raise NotConverged(
            f"{error} The classes may be separated, which could not be decided for "
            f"{problem.unknown_count:,} coefficients. Add a penalty, or remove columns.",
            [{"standardize": True, "l2": "cv"}],
        ) from None

    if needs_exact_search:
        separation = get_search().run_simplex(is_exact=True)
    return separation or collinearity or optimum


def _may_diverge(iteration: int, state: NewtonState) -> bool:
    """Return whether `state`, after `iteration` steps, suggests that there is no optimum."""
    is_not_contracting = (
        iteration >= MIN_DIVERGENT_ITERATION
        and state.is_slow
        and state.step_norm >= MIN_DIVERGENT_STEP_NORM
    )
    return is_not_contracting or state.iterate.max_abs_score > MAX_MODERATE_SCORE


def _search_during_fit(
    search: SeparationSearch, state: NewtonState, search_count: int, is_small: bool
) -> Separation | None:
    """Run test 2 of `minimize_unpenalized` at `state`, for the `search_count`-th time."""
    if is_small:  # This search does not depend on the state, so once is enough.
        return search.run_simplex(is_exact=False) if search_count == 1 else None
    if search_count in DOMINANT_TERM_SEARCHES:
        separation = search.search_dominant_terms(state.iterate, MAX_SIMPLEX_UNKNOWNS)
        if separation:
            return separation
    return search.search_newton_path(state)


def _may_hide_ties(optimum: Optimum) -> bool:
    """Return whether the decimal data could be separated, although the floats have `optimum`.

    That is impossible if 2ε·‖w‖·A² < 1, as docs/theory/solver.md shows. A is the sum over the
    columns of the norm times the standard error.
    """
    problem = optimum.iterate.problem
    X = problem.basis.X
    weights = problem.objective.weights
    standard_errors, _ = optimum.compute_uncertainty()
    column_norms = X.column_norms * problem.block_count
    A = dot(column_norms, standard_errors) * math.sqrt(problem.mean_weight)
    weight_norm = norm(weights) if weights else math.sqrt(X.row_count)
    is_impossible = MACHINE_EPSILON * weight_norm * A * A < 1 / TIE_BOUND_SAFETY_FACTOR
    return not is_impossible


def find_separating_thresholds(
    objective: Objective, positive_class: int = 1
) -> list[SeparatingThreshold]:
    """Return a threshold for each term of `objective` that separates `positive_class` by itself.

    The label is 1 for that class and 0 for all the others. Floats have the same order as their
    shortest decimals, so the comparisons are exact.
    """
    is_positive = [label == positive_class for label in objective.y]
    label_counts = (is_positive.count(False), is_positive.count(True))
    thresholds: list[SeparatingThreshold] = []
    for term, column in enumerate(objective.columns):
        values = get_stored_values(column)
        labels = is_positive
        if isinstance(column, SparseColumn):
            labels = [is_positive[i] for i in column.indices]
        if _has_overlap(*_split_by_label(values[:OVERLAP_SAMPLE_SIZE], labels)):
            continue

        values_by_label = _split_by_label(values, labels)
        for label_values, label_count in zip(values_by_label, label_counts):
            if len(label_values) < label_count:
                label_values.append(0.0)  # for the implicit zeros of a sparse column
        thresholds += _find_term_thresholds(term, values_by_label, objective.has_intercept)
    return thresholds


def _split_by_label(values: Vector, labels: list[bool]) -> tuple[list[float], list[float]]:
    """Return the `values` whose entry in `labels` is False, and those whose entry is True."""
    return list(compress(values, map(not_, labels))), list(compress(values, labels))


def _has_overlap(negatives: Vector, positives: Vector) -> bool:
    """Return whether the ranges of `negatives` and `positives` share more than a point."""
    if not (negatives and positives):
        return False
    return max(min(negatives), min(positives)) < min(max(negatives), max(positives))


def _find_term_thresholds(
    term: int, values_by_label: tuple[Vector, Vector], has_intercept: bool
) -> Iterator[SeparatingThreshold]:
    """Yield the thresholds at which `term` separates the two lists in `values_by_label`."""
    for upper_label in (1, 0):
        lower_label = 1 - upper_label
        lower_values = values_by_label[lower_label]
        upper_values = values_by_label[upper_label]
        lower_max = max(lower_values)
        upper_min = min(upper_values)
        if not has_intercept:  # The threshold must then be 0.
            lower_max = max(0, lower_max)
            upper_min = min(0, upper_min)
        if lower_max > upper_min:
            continue
        if max(upper_values) > lower_max:
            yield SeparatingThreshold(term, operator=">", value=lower_max, label=upper_label)
        elif min(lower_values) < upper_min:
            yield SeparatingThreshold(term, operator="<", value=upper_min, label=lower_label)


def _find_single_term_separation(objective: Objective) -> Separation | None:
    """Return a separation of `objective` that uses only one term and the intercept, or None."""
    for k in get_scored_classes(objective.class_count):
        thresholds = find_separating_thresholds(objective, positive_class=k)
        if thresholds:
            return _build_separation(objective, thresholds[0], positive_class=k)
    return None


def _build_separation(
    objective: Objective, threshold: SeparatingThreshold, positive_class: int
) -> Separation:
    """Return the direction in which `threshold` separates `positive_class` in `objective`."""
    from purelr.solver.separation_constraints import to_decimal_integers

    (intercept, coefficient), _ = to_decimal_integers([-threshold.value, 1.0])
    is_positive_above = (threshold.operator == ">") == (threshold.label == 1)
    sign = 1 if is_positive_above else -1
    direction = []
    for k in get_scored_classes(objective.class_count):
        block = [0] * (len(objective.columns) + 1)
        if k == positive_class:
            block[0] = sign * intercept
            block[threshold.term + 1] = sign * coefficient
        direction.append(block)
    return Separation(direction, terms=[threshold.term])
