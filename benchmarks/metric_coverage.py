"""Simulate how often the 95% intervals of `purelr evaluate` exclude the true value.

    python3 benchmarks/metric_coverage.py

Each class has a normal feature of variance 1, and the model's scores are the true log-odds
multiplied by an overconfidence factor, so every metric's true value is known.
"""

import math
import random
import sys
from collections import Counter
from pathlib import Path
from statistics import NormalDist

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import purelr
from purelr.stats.evaluation import Evaluation

REPETITION_COUNT = 1000  # A rate of 5% then has a standard error of 0.7%.
SAMPLE_DESIGNS = [(20, 0.5), (100, 0.05), (100, 0.5), (400, 0.05), (400, 0.3)]  # rows, prevalence
AUCS = [0.6, 0.75, 0.85, 0.95, 0.99]
OVERCONFIDENCE_FACTORS = [1, 1.5, 3]
QUANTILE_COUNT = 2000  # These represent a class in the population.


def compute_upper_tail(x):
    """Return P(Z > `x`) for a standard normal Z."""
    return math.erfc(x / math.sqrt(2)) / 2


def compute_true_intercept(prevalence, distance, intercept, factor):
    """Return the population value of the calibration intercept at the overconfidence `factor`."""
    quantiles = [NormalDist().inv_cdf((i + 0.5) / QUANTILE_COUNT) for i in range(QUANTILE_COUNT)]
    y = [0] * QUANTILE_COUNT + [1] * QUANTILE_COUNT
    x = [quantile + distance * label for quantile, label in zip(quantiles * 2, y)]
    table = {
        "y": y,
        "z": [factor * (intercept + distance * value) for value in x],
        "w": [prevalence if label else 1 - prevalence for label in y],
    }
    return purelr.fit(table, formula="y ~ 1", offset="z", weight="w", errors="model").intercept


def compute_true_values(prevalence, distance, intercept, factor):
    """Return the metrics of z = `factor`·(`intercept` + `distance`·x). x has mean `distance`·y."""
    false_positive_rate = compute_upper_tail(-intercept / distance)
    recall = compute_upper_tail(-intercept / distance - distance)
    true_positives = prevalence * recall
    false_positives = (1 - prevalence) * false_positive_rate
    error_rate = prevalence - true_positives + false_positives
    return {
        "accuracy": 1 - error_rate,
        "error_rate": error_rate,
        "precision": true_positives / (true_positives + false_positives),
        "recall": recall,
        "specificity": 1 - false_positive_rate,
        "auc": compute_upper_tail(-distance / math.sqrt(2)),
        "calibration_slope": 1 / factor,
        "calibration_intercept": compute_true_intercept(prevalence, distance, intercept, factor),
    }


def simulate_miss_rates(row_count, prevalence, auc, factor, repetition_count):
    """Return, by metric, the fraction of `repetition_count` samples whose interval misses."""
    distance = NormalDist().inv_cdf(auc) * math.sqrt(2)
    intercept = math.log(prevalence / (1 - prevalence)) - distance**2 / 2
    true_values = compute_true_values(prevalence, distance, intercept, factor)
    template = purelr.fit([[0], [1]], [0, 1], l2=1).evaluate([[0], [1]], [0, 1]).data
    rng = random.Random(0)
    miss_counts = Counter()
    for _ in range(repetition_count):
        y = [int(rng.random() < prevalence) for _ in range(row_count)]
        z = [factor * (intercept + distance * rng.gauss(distance * label, 1)) for label in y]
        data = template._replace(line_numbers=range(row_count), y=y)
        evaluation = Evaluation(data, [z], threshold=0.5, title="a sample", is_training=False)
        for name, interval in evaluation.intervals.items():
            if interval and not interval[0] <= true_values[name] <= interval[1]:
                miss_counts[name] += 1
    return {name: miss_counts[name] / repetition_count for name in true_values}


def print_miss_rates():
    """Print each metric's mean and highest miss rate over the designs."""
    rates_by_design = {
        (*design, auc, factor): simulate_miss_rates(*design, auc, factor, REPETITION_COUNT)
        for design in SAMPLE_DESIGNS
        for auc in AUCS
        for factor in OVERCONFIDENCE_FACTORS
    }
    for name in next(iter(rates_by_design.values())):
        rates = {design: by_metric[name] for design, by_metric in rates_by_design.items()}
        worst_design = max(rates, key=rates.get)
        mean_rate = sum(rates.values()) / len(rates)
        print(
            f"{name:22} mean {mean_rate:.1%}, highest {rates[worst_design]:.1%} at {worst_design}"
        )


if __name__ == "__main__":
    print_miss_rates()
