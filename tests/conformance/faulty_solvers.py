"""A correct `fit` that shares no code with purelr's, and variants that each differ in one way."""

import math
from collections import Counter
from operator import add, mul

from conformance.faulty_ports import (
    REFERENCE,
    Overridable,
    clip_value,
    solve_augmented_system,
    to_float32,
)

COST_ROUNDING_ERROR = 1e-14  # The line search accepts an increase in J of this size.


def apply_soft_threshold(value, threshold):
    return math.copysign(max(abs(value) - threshold, 0), value)


def merge_duplicate_rows(X, y, weights):
    """Return `X`, `y` and `weights` with duplicate rows merged, and their weights summed."""
    total_weights = Counter()
    for row, label, weight in zip(X, y, weights):
        total_weights[tuple(row), label] += weight
    rows, labels = zip(*total_weights)
    return list(rows), list(labels), list(total_weights.values())


class Solver(Overridable):
    """Proximal Newton with a backtracking line search, for two classes."""

    max_steps = 60
    max_sweeps = 500  # of coordinate descent, in each step
    tolerance = 1e-18  # on the squared Newton decrement
    uses_line_search = True
    apply_threshold = staticmethod(apply_soft_threshold)

    def get_penalties(self, X, weights, l2, l1):
        """Return `l2`, and the L1 penalty for the intercept and for each column."""
        return l2, [0] + [l1] * len(X[0])

    def get_initial_theta(self, X, y, weights):
        return [0.0] * (len(X[0]) + 1)

    def select_candidates(self, initial_gradient, l1):
        """Return the indices of θ that may become non-zero."""
        return range(len(initial_gradient))

    def is_step_negligible(self, step):
        """Return whether to stop before taking `step`."""
        return False

    def has_converged(self, step, decrement):
        """Return whether to stop after taking `step`."""
        return decrement < self.tolerance

    def finalize_theta(self, theta, l1):
        return theta

    def fit(self, X, y, b, beta, l2, weights, l1):
        l2, l1_penalties = self.get_penalties(X, weights, l2, l1)
        X, y, weights = merge_duplicate_rows(X, y, weights)
        size = len(l1_penalties)

        def get_arguments(theta):
            return X, y, theta[0], theta[1:], l2, weights

        def cost(theta):
            l1_term = sum(map(mul, l1_penalties, map(abs, theta)))
            return REFERENCE.cost(*get_arguments(theta)) + l1_term

        theta = self.get_initial_theta(X, y, weights)
        candidates = self.select_candidates(REFERENCE.gradient(*get_arguments(theta)), l1)
        for _ in range(self.max_steps):
            gradient = REFERENCE.gradient(*get_arguments(theta))
            entries = REFERENCE.hessian(*get_arguments(theta))
            H = [entries[j * size : (j + 1) * size] for j in range(size)]
            if l1:
                step = self.compute_lasso_step(H, gradient, theta, l1_penalties, candidates)
            else:
                step = solve_augmented_system([[*H[j], -gradient[j]] for j in range(size)])
            if self.is_step_negligible(step):
                break

            decrement = sum(change * sum(map(mul, row, step)) for change, row in zip(step, H))
            max_cost = cost(theta) + COST_ROUNDING_ERROR
            while self.uses_line_search and cost(list(map(add, theta, step))) > max_cost:
                step = [change / 2 for change in step]
            theta = list(map(add, theta, step))
            if self.has_converged(step, decrement):
                break
        return self.finalize_theta(theta, l1)

    def compute_lasso_step(self, H, gradient, theta, l1_penalties, candidates):
        """Return the step that minimizes the penalized quadratic model, by coordinate descent."""
        step = [0.0] * len(gradient)
        for _ in range(self.max_sweeps):
            decrement = 0
            for j in candidates:
                if H[j][j] == 0:
                    continue
                target = H[j][j] * (theta[j] + step[j]) - gradient[j] - sum(map(mul, H[j], step))
                new_change = self.apply_threshold(target, l1_penalties[j]) / H[j][j] - theta[j]
                decrement += H[j][j] * (new_change - step[j]) ** 2
                step[j] = new_change
            if decrement < self.tolerance:
                break
        return step


get_correct_penalties = Solver().get_penalties


def fit_intercept_only(X, y, weights):
    positive_weight = sum(map(mul, y, weights))
    return [math.log(positive_weight / (sum(weights) - positive_weight))] + [0.0] * len(X[0])


def make_scaled_l1(get_factor):
    """Return a `get_penalties` that multiplies l1 by `get_factor(X, weights, l2)`."""
    return lambda X, w, l2, l1: get_correct_penalties(X, w, l2, l1 * get_factor(X, w, l2))


def make_adjusted_penalties(adjust_penalties):
    """Return a `get_penalties` that uses the pair `adjust_penalties(l2, l1)`."""
    return lambda X, w, l2, l1: get_correct_penalties(X, w, *adjust_penalties(l2, l1))


def make_cached_l1():
    """Return a `get_penalties` that reuses the first l1 that it received for each table."""
    l1_by_table = {}

    def get_penalties(X, weights, l2, l1):
        cached_l1 = l1_by_table.setdefault(repr((X, weights, l2)), l1)
        return get_correct_penalties(X, weights, l2, cached_l1)

    return get_penalties


def get_standardized_penalties(X, weights, l2, l1):
    l1_penalties = [0]
    for column in zip(*X):
        mean = REFERENCE.compute_mean(column, weights)
        variance = REFERENCE.compute_mean([(x - mean) ** 2 for x in column], weights)
        l1_penalties.append(l1 * math.sqrt(variance))
    return l2, l1_penalties


def make_smoothed_threshold(width):
    """Return an `apply_threshold` for a |β| that is quadratic within `width` of 0.

    It assumes a curvature of about 1.
    """
    return lambda value, l1: apply_soft_threshold(value, l1) or value * width / (l1 + width)


def make_theta_transform(transform_value):
    """Return a `finalize_theta` that applies `transform_value` to every entry."""
    return lambda theta, l1: list(map(transform_value, theta))


def make_lasso_transform(transform_value):
    """Return a `finalize_theta` that applies `transform_value` to the coefficients of a lasso."""
    return lambda theta, l1: [theta[0], *map(transform_value, theta[1:])] if l1 else theta


def make_flush_to_zero(threshold):
    return lambda value: value if abs(value) > threshold else 0.0


def make_rounding(decimal_count):
    return lambda value: round(value, decimal_count)


def make_screening_rule(l1_fraction):
    """Return a `select_candidates` that drops columns with a gradient below `l1_fraction` × l1."""

    def select_candidates(gradient, l1):
        return [0, *(j for j in range(1, len(gradient)) if abs(gradient[j]) > l1_fraction * l1)]

    return select_candidates


def select_by_strong_rule(gradient, l1):
    """Discard the columns that the strong rule discards, and never check the KKT conditions."""
    threshold = 2 * l1 - max(map(abs, gradient[1:]))
    return [0, *(j for j in range(1, len(gradient)) if abs(gradient[j]) >= threshold)]


def make_preprocessed_fit(convert_value=float, convert_weights=list):
    """Return a `fit` that first applies `convert_value` to X, and `convert_weights` to w."""

    def fit(X, y, b, beta, l2, weights, l1):
        X = [list(map(convert_value, row)) for row in X]
        return Solver().fit(X, y, b, beta, l2, convert_weights(weights), l1)

    return fit


def make_column_limit(column_count):
    """Return a `select_candidates` that uses only the first `column_count` columns."""
    return lambda gradient, l1: range(min(len(gradient), column_count + 1))


def has_unit_weights(weights):
    return set(weights) == {1}


# The overrides of each variant that must pass.
CORRECT_SOLVERS = {
    "starts from zero": {},
    "starts from the intercept-only fit": {"get_initial_theta": fit_intercept_only},
    "stops after a small step": {
        "has_converged": lambda step, decrement: max(map(abs, step)) < 1e-10
    },
    "stops before a small step": {"is_step_negligible": lambda step: max(map(abs, step)) < 1e-8},
    "stops at a moderate tolerance": {"tolerance": 1e-13},
    "prints 9 digits": {"finalize_theta": make_theta_transform(lambda x: float(f"{x:.9g}"))},
}


class SolverDefect:
    """The `overrides` of a defective solver, and a glob for the cases that must detect it."""

    def __init__(self, case_glob, **overrides):
        self.case_glob = case_glob
        self.overrides = overrides

    def make_solver(self):
        return Solver(**self.overrides)


SOLVER_DEFECTS = {
    "undamped": SolverDefect("overshoot", uses_line_search=False),
    "undamped from the intercept-only fit": SolverDefect(
        "overshoot", uses_line_search=False, get_initial_theta=fit_intercept_only
    ),
    "undamped with a penalty": SolverDefect("penalised-overshoot", uses_line_search=False),
    "undamped lasso": SolverDefect("lasso-overshoot", uses_line_search=False),
    **{
        f"flushed below {threshold}": SolverDefect(
            "huge-column", finalize_theta=make_theta_transform(make_flush_to_zero(threshold))
        )
        for threshold in (1e-6, 1e-8, 1e-10)
    },
    **{
        f"{count} decimals": SolverDefect(
            "huge-column", finalize_theta=make_theta_transform(make_rounding(count))
        )
        for count in (6, 10, 12)
    },
    "4 digits": SolverDefect("*", finalize_theta=make_theta_transform(lambda x: float(f"{x:.4g}"))),
    "clipped at 1000": SolverDefect(
        "coefficients-*", finalize_theta=make_theta_transform(lambda x: clip_value(x, -1000, 1000))
    ),
    "stops at a decrement of 1e-3": SolverDefect(
        "outlier-*", has_converged=lambda step, decrement: decrement < 1e-3
    ),
    "stops at a step of 1e-3": SolverDefect(
        "outlier-*", has_converged=lambda step, decrement: max(map(abs, step)) < 1e-3
    ),
    **{
        name: SolverDefect(case_glob, get_penalties=make_scaled_l1(get_factor))
        for name, case_glob, get_factor in (
            ("l1 ignored", "lasso-plain", lambda X, w, l2: 1e-12),
            ("l1 halved", "lasso-plain", lambda X, w, l2: 0.5),
            ("l1 relative to the sum", "lasso-plain", lambda X, w, l2: 1 / sum(w)),
            ("l1 scaled by m - 1", "lasso-plain", lambda X, w, l2: len(X) / (len(X) - 1)),
            ("l1 scaled by m, not W", "lasso-weights", lambda X, w, l2: len(X) / sum(w)),
            ("l1 ignored with l2", "lasso-penalty", lambda X, w, l2: 0 if l2 else 1),
            (
                "l1 ignored with weights",
                "lasso-weights",
                lambda X, w, l2: 1 if has_unit_weights(w) else 0,
            ),
            (
                "l1 ignored with weights and l2",
                "lasso-weights-and-penalty",
                lambda X, w, l2: 1 if has_unit_weights(w) or not l2 else 0,
            ),
            (
                "l1 halved in wide tables",
                "lasso-20x*",
                lambda X, w, l2: 1 if len(X) > len(X[0]) else 0.5,
            ),
            (
                "l1 scaled by a 16-bit m",
                "lasso-very-tall",
                lambda X, w, l2: len(X) % 2**16 / len(X),
            ),
        )
    },
    **{
        name: SolverDefect(case_glob, get_penalties=make_adjusted_penalties(adjust_penalties))
        for name, case_glob, adjust_penalties in (
            ("l2 ignored with l1", "lasso-penalty", lambda l2, l1: (0 if l1 else l2, l1)),
            ("l1 at most 1", "lasso-huge-column", lambda l2, l1: (l2, min(l1, 1))),
            ("l1 at least 0.001", "lasso-0.*", lambda l2, l1: (l2, max(l1, 1e-3) if l1 else 0)),
            ("implicit l2 with l1", "lasso-[os]*", lambda l2, l1: (l2 + 1e-6 if l1 else l2, l1)),
        )
    },
    "l1 on the intercept": SolverDefect(
        "lasso-plain", get_penalties=lambda X, w, l2, l1: (l2, [l1] * (len(X[0]) + 1))
    ),
    "no l1 on the first column": SolverDefect(
        "lasso-plain", get_penalties=lambda X, w, l2, l1: (l2, [0, 0] + [l1] * (len(X[0]) - 1))
    ),
    "l1 on standardized columns": SolverDefect(
        "lasso-plain", get_penalties=get_standardized_penalties
    ),
    "l1 cached": SolverDefect("lasso-0.*", get_penalties=make_cached_l1()),
    **{
        f"smoothed by {width}": SolverDefect(
            "lasso-0.6", apply_threshold=make_smoothed_threshold(width)
        )
        for width in (1e-4, 1e-8, 1e-14)
    },
    "hard threshold": SolverDefect(
        "lasso-plain", apply_threshold=lambda value, l1: value if abs(value) > l1 else 0.0
    ),
    "only positive coefficients": SolverDefect(
        "lasso-0.*", apply_threshold=lambda value, l1: max(value - l1, 0) if l1 else value
    ),
    "zeros left at 1e-300": SolverDefect(
        "lasso-50", finalize_theta=make_lasso_transform(lambda value: value or 1e-300)
    ),
    **{
        f"lasso flushed below {threshold}": SolverDefect(
            case_glob, finalize_theta=make_lasso_transform(make_flush_to_zero(threshold))
        )
        for threshold, case_glob in (
            (1e-2, "lasso-0.*"),
            (1e-3, "lasso-*"),
            (1e-10, "lasso-huge-column"),
        )
    },
    "no intercept if all coefficients are 0": SolverDefect(
        "lasso-1.05", finalize_theta=lambda theta, l1: theta if any(theta[1:]) else [0] * len(theta)
    ),
    **{
        f"screened at {fraction}": SolverDefect(
            "lasso-late-entry", select_candidates=make_screening_rule(fraction)
        )
        for fraction in (1, 0.5, 0.1)
    },
    **{
        f"only the first {count} columns": SolverDefect(
            "lasso-2*", select_candidates=make_column_limit(count)
        )
        for count in (32, 128)
    },
    "strong rule without a KKT check": SolverDefect(
        "lasso-suppressor-*",
        select_candidates=select_by_strong_rule,
        get_initial_theta=fit_intercept_only,
    ),
    "features in float32": SolverDefect("timestamps", fit=make_preprocessed_fit(to_float32)),
    "16-bit counts": SolverDefect(
        "grouped-counts",
        fit=make_preprocessed_fit(convert_weights=lambda w: [min(x, 65_535) for x in w]),
    ),
    "counts of at least 0.01% of the largest": SolverDefect(
        "small-group",
        fit=make_preprocessed_fit(convert_weights=lambda w: [max(x, 1e-4 * max(w)) for x in w]),
    ),
    "one sweep in each of 60 steps": SolverDefect("lasso-correlated", max_sweeps=1),
}
