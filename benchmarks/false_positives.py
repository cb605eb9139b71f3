"""Measure the level and the power of the default p-values, and the coverage of the intervals.

    python3 benchmarks/false_positives.py [DRAWS_PER_DESIGN [TEXT]]

Each design is simulated with a treatment that has no effect, and then a fifth as often with an odds
ratio of e. TEXT selects the designs whose names contain it. The columns are:

    tested     the draws in which the treatment has a p-value
    level      the fraction of those p-values that are below 0.05
    normal     the same for the usual sandwich: cluster_errors="cr1" or errors="robust"
    missed     the fraction of the 95% intervals of a treated row's score that exclude the truth
    power      the fraction of the p-values that are below 0.05 if the treatment has an effect

The exit status is 1 if some design's `level` or `missed` exceeds 9%.
"""

import math
import random
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import purelr
from purelr.core import sigmoid

MEAN_CLUSTER_SIZE = 20  # rows
CLUSTER_EFFECT_SD = 0.5  # the standard deviation of the random effects on the log-odds
SIGNIFICANCE_LEVEL = 0.05
MAX_ERROR_RATE = 0.09
TREATMENT_EFFECT = 1.0  # on the log-odds, where the power is measured
SECONDARY_DRAW_FRACTION = 0.2  # `normal` and `power` have no limit to meet, so fewer draws suffice.
MIN_RESULT_COUNT = 100  # With fewer results, sampling error dominates a rate.


class Sample(NamedTuple):
    """A random table, whose first column is the treatment."""

    X: list
    y: list
    options: dict
    treated_row: list  # a row to predict
    true_score: float = 0.0  # of that row, if the treatment has no effect


def draw_labels(rng, scores):
    """Return a random label for each of the log-odds `scores`."""
    return [int(rng.random() < sigmoid(z)) for z in scores]


def generate_cluster_sizes(rng, cluster_count, size_pattern):
    """Return the row counts of `cluster_count` clusters. The first clusters are treated."""
    if size_pattern == "even":
        return [MEAN_CLUSTER_SIZE] * cluster_count
    if size_pattern == "dominant":  # The first cluster has half of the rows.
        other_sizes = [MEAN_CLUSTER_SIZE // 2] * (cluster_count - 1)
        return [sum(other_sizes), *other_sizes]
    # The sizes are log-normal. Among 20 clusters, the largest is about 20 times the smallest.
    sizes = [
        math.ceil(MEAN_CLUSTER_SIZE * rng.lognormvariate(-0.32, 0.8)) for _ in range(cluster_count)
    ]
    return sorted(sizes, reverse=True) if size_pattern == "sorted" else sizes


def generate_cluster_trial(
    rng, effect, cluster_count, treated_count, size_pattern, cluster_term_count=1, weight_sd=0
):
    """Return a sample whose treatment, of `effect`, is assigned to `treated_count` clusters.

    It has `cluster_term_count` terms that are constant in each cluster, including the treatment,
    and one that is not. `weight_sd` is the standard deviation of the log of any sampling weights.
    """
    X = []
    scores = []
    clusters = []
    for cluster, size in enumerate(generate_cluster_sizes(rng, cluster_count, size_pattern)):
        treatment = float(cluster < treated_count)
        cluster_terms = [rng.gauss(0, 1) for _ in range(cluster_term_count - 1)]
        cluster_score = rng.gauss(0, CLUSTER_EFFECT_SD) + effect * treatment
        for _ in range(size):
            x = rng.gauss(0, 1)
            X.append([treatment, x, *cluster_terms])
            scores.append(cluster_score + x / 2)
            clusters.append(cluster)
    options = {"cluster": clusters}
    if weight_sd:
        options["weights"] = [rng.lognormvariate(0, weight_sd) for _ in X]
    return Sample(X, draw_labels(rng, scores), options, [1.0] + [0.0] * cluster_term_count)


def generate_panel(rng, effect, cluster_count, treated_count, has_fixed_effects):
    """Return a difference-in-differences sample, with `effect` in the second of two periods.

    The model has a term for each cluster if `has_fixed_effects`, or else one for the treated group.
    """
    X = []
    scores = []
    clusters = []
    for cluster in range(cluster_count):
        is_treated = cluster < treated_count
        group_terms = [float(is_treated)]
        if has_fixed_effects:
            group_terms = [float(cluster == other) for other in range(1, cluster_count)]
        cluster_score = rng.gauss(0, CLUSTER_EFFECT_SD)
        for period in (0.0, 1.0):
            treatment = period * is_treated
            score = cluster_score + rng.gauss(0, CLUSTER_EFFECT_SD) + effect * treatment
            X += [[treatment, period, *group_terms]] * MEAN_CLUSTER_SIZE
            scores += [score] * MEAN_CLUSTER_SIZE
            clusters += [cluster] * MEAN_CLUSTER_SIZE
    return Sample(X, draw_labels(rng, scores), {"cluster": clusters}, X[MEAN_CLUSTER_SIZE])


def generate_independent_rows(
    rng, effect, row_count, event_rate, treated_fraction=None, weight_sd=0, has_class_weights=False
):
    """Return a sample without clusters, in which a fraction `event_rate` of labels are 1.

    The treatment, of `effect`, is binary if there is a `treated_fraction`, and otherwise normal.
    Two other terms have no effect. `weight_sd` is as in `generate_cluster_trial`.
    """
    X = [[rng.gauss(0, 1) for _ in range(3)] for _ in range(row_count)]
    if treated_fraction:
        for row in X:
            row[0] = float(rng.random() < treated_fraction)
    intercept = math.log(event_rate / (1 - event_rate))
    y = draw_labels(rng, [intercept + effect * row[0] for row in X])
    options = {}
    if weight_sd:
        options["weights"] = [rng.lognormvariate(0, weight_sd) for _ in X]
    if has_class_weights:
        options["class_weight"] = "balanced"
    return Sample(X, y, options, [1.0, 0.0, 0.0], 0.0 if has_class_weights else intercept)


def list_designs():
    """Return, by name, each design's function from (rng, effect) to a `Sample`."""
    designs = {}

    def add_design(name, generate, *arguments, **keywords):
        designs[name] = lambda rng, effect: generate(rng, effect, *arguments, **keywords)

    for clusters, treated, pattern in [
        (4, 2, "even"),
        (6, 3, "uneven"),
        (10, 1, "even"),
        (10, 2, "even"),
        (10, 5, "even"),
        (10, 5, "sorted"),
        (20, 2, "uneven"),
        (20, 4, "sorted"),
        (20, 10, "uneven"),
        (50, 25, "uneven"),
        (20, 1, "dominant"),
        (20, 2, "dominant"),
        (20, 5, "dominant"),
    ]:
        name = f"{clusters} {pattern} clusters, {treated} treated"
        add_design(name, generate_cluster_trial, clusters, treated, pattern)
    for term_count in (6, 9):
        name = f"12 uneven clusters, {term_count} cluster-level terms"
        add_design(name, generate_cluster_trial, 12, 6, "uneven", term_count)
    name = "20 even clusters, weights of log SD 2"
    add_design(name, generate_cluster_trial, 20, 10, "even", weight_sd=2)
    for treated, has_fixed_effects in [(1, False), (2, False), (5, False), (2, True), (5, True)]:
        name = f"panel of 10, {treated} treated" + (", fixed effects" if has_fixed_effects else "")
        add_design(name, generate_panel, 10, treated, has_fixed_effects)

    add_rows = partial(add_design, generate=generate_independent_rows, row_count=200)
    for sd in (0.5, 1, 2, 3):
        add_rows(f"weights of log SD {sd}", event_rate=0.3, weight_sd=sd)
    add_rows("weights of log SD 2, 20 treated", event_rate=0.3, treated_fraction=0.1, weight_sd=2)
    add_rows("weights of log SD 1.5, 15 events", event_rate=0.075, weight_sd=1.5)
    add_rows(
        "weights of log SD 1.5, 15 events, 40 treated",
        event_rate=0.075,
        treated_fraction=0.2,
        weight_sd=1.5,
    )
    for events in (5, 10, 20):
        add_rows(f"class weights, {events} events", event_rate=events / 200, has_class_weights=True)
    add_rows("no weights, 5 events", event_rate=0.025)
    add_rows("no weights, 10 events, 20 treated", event_rate=0.05, treated_fraction=0.1)
    return designs


def fit_sample(sample, **options):
    """Return the model of `sample` with the extra `options`, or None if the fit is rejected."""
    try:
        return purelr.fit(sample.X, sample.y, **sample.options, **options)
    except (purelr.NoOptimum, purelr.InputError):
        return None


def list_rejections(models):
    """Return whether the treatment is significant, for each of `models` that gives a p-value."""
    p_values = [model.table()[1]["p"] for model in models if model]
    return [p < SIGNIFICANCE_LEVEL for p in p_values if p is not None]


def simulate_null(generate, seed, draw_count):
    """Return the false positives and the missed intervals, as lists of bools, of `generate`."""
    rng = random.Random(seed)
    rejections = []
    misses = []
    for _ in range(draw_count):
        sample = generate(rng, 0.0)
        model = fit_sample(sample)
        rejections += list_rejections([model])
        if model:
            ((_, low, high),) = model.log_odds([sample.treated_row], interval=True)
            if low is not None:
                misses.append(not low <= sample.true_score <= high)
    return rejections, misses


def measure_design(name, generate, draw_count):
    """Print the results of `draw_count` draws from `generate`, and return its worse error rate."""
    rejections, misses = simulate_null(generate, name, draw_count)

    rng = random.Random(name)
    sandwich_models = []
    effect_models = []
    for _ in range(math.ceil(SECONDARY_DRAW_FRACTION * draw_count)):
        sample = generate(rng, 0.0)
        sandwich = (
            {"cluster_errors": "cr1"} if "cluster" in sample.options else {"errors": "robust"}
        )
        sandwich_models.append(fit_sample(sample, **sandwich))
        effect_models.append(fit_sample(generate(rng, TREATMENT_EFFECT)))

    columns = [rejections, list_rejections(sandwich_models), misses, list_rejections(effect_models)]
    cells = [f"{sum(column) / len(column):8.1%}" if column else f"{'-':>8}" for column in columns]
    print(f"{name:48}{len(rejections):6}{''.join(cells)}", flush=True)
    limited_columns = [column for column in (rejections, misses) if len(column) >= MIN_RESULT_COUNT]
    return max((sum(column) / len(column) for column in limited_columns), default=0.0)


def run_benchmark(draw_count="1000", text=""):
    """Measure each design with `text` in its name, and return the exit status."""
    print(f"{'design':48}tested   level  normal  missed   power")
    max_rate = max(
        measure_design(name, generate, int(draw_count))
        for name, generate in list_designs().items()
        if text in name
    )
    print(f"The highest error rate is {max_rate:.1%}.")
    return 1 if max_rate > MAX_ERROR_RATE else 0


if __name__ == "__main__":
    sys.exit(run_benchmark(*sys.argv[1:]))
