"""Measures how often `compare` reports a correct term as a cause.

    python benchmarks/blame.py [TRIAL_COUNT [FIRST_SEED]]

Each trial generates a table, fits it, and scores it with a simulated port that has one injected
bug, so the incorrect terms are known. The outcome is "right" if `compare` reports exactly
those terms, "partial" if it reports some of them, and "false" if it reports any other cause.
"""

import math
import random
import struct
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import purelr
from purelr.core import sigmoid

OUTCOMES = ("right", "partial", "no cause", "agrees", "false")
FORMULA = "y ~ age + log(income) + sqrt(debt) + sex + region"
TERMS = ["intercept", "age", "log(income)", "sqrt(debt)", "sex=M", "region=north", "region=south"]
REGIONS = ["east", "north", "south"]
# The tolerance of a port whose coefficients have only four decimal places.
ROUNDED_COEFFICIENTS_TOLERANCE = 1e-3


def round_to_float32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


# How a port rounds a probability, and the tolerance that its author would pass to `compare`.
OUTPUT_FORMATS = [
    (float, None),
    (float, None),
    (float, ROUNDED_COEFFICIENTS_TOLERANCE),
    (round_to_float32, None),
    (lambda probability: round(probability, 6), None),
    (lambda probability: round(probability, 4), 1e-4),
]


def generate_table(rng):
    """Return a dict of columns. With larger incomes, omitting their log saturates more rows."""
    row_count = rng.choice([40, 100, 300, 1000])
    base_log_income = rng.choice([1, 2, 3, 3.5, 4, 10])
    ages = [rng.randint(18, 70) for _ in range(row_count)]
    incomes = [round(math.exp(rng.gauss(base_log_income + age / 100, 0.6)), 2) for age in ages]
    table = {
        "age": ages,
        "income": incomes,
        "debt": [round(rng.expovariate(0.1), 1) for _ in range(row_count)],
        "sex": ["F", "M"] * (row_count // 2),
        "region": [*REGIONS, *rng.choices(REGIONS, k=row_count - len(REGIONS))],
    }
    income_coefficient = rng.choice([-1, 1]) * rng.uniform(0.5, 1.5)
    scores = [
        income_coefficient * (math.log(income) - base_log_income) + (age - 44) / 30
        for age, income in zip(ages, incomes)
    ]
    table["y"] = [int(rng.random() < sigmoid(score)) for score in scores]
    return table


def compute_term_values(table):
    """Return the correct values of each of TERMS in the rows of `table`."""
    return {
        "intercept": [1.0] * len(table["y"]),
        "age": table["age"],
        "log(income)": list(map(math.log, table["income"])),
        "sqrt(debt)": list(map(math.sqrt, table["debt"])),
        "sex=M": [cell == "M" for cell in table["sex"]],
        "region=north": [cell == "north" for cell in table["region"]],
        "region=south": [cell == "south" for cell in table["region"]],
    }


def choose_bug(rng, table, correct_values):
    """Return the name of a random bug, and the incorrect values of each term that it affects."""
    first_term, second_term = rng.sample(TERMS, 2)
    zeros = [0] * len(table["y"])
    bugs = {
        "log omitted": {"log(income)": table["income"]},
        "sqrt omitted": {"sqrt(debt)": table["debt"]},
        "log10 for log": {"log(income)": list(map(math.log10, table["income"]))},
        "log1p for log": {"log(income)": list(map(math.log1p, table["income"]))},
        "age in months": {"age": [12 * age for age in table["age"]]},
        "age squared": {"age": [age * age for age in table["age"]]},
        "level misspelled": {"region=north": zeros},
        "wrong sign": {first_term: [-value for value in correct_values[first_term]]},
        "two terms omitted": {first_term: zeros, second_term: zeros},
        "rows shuffled": {},
    }
    # An omitted log is the hardest to diagnose, so it is three times as likely as each other bug.
    bug_name = rng.choice([*bugs, "log omitted", "log omitted"])
    return bug_name, bugs[bug_name]


def run_trial(seed):
    """Return the name of the bug for `seed`, and the outcome, which is one of OUTCOMES."""
    rng = random.Random(seed)
    table = generate_table(rng)
    model = purelr.fit(table, formula=FORMULA, l2=1e-3)
    correct_values = compute_term_values(table)
    bug_name, incorrect_values = choose_bug(rng, table, correct_values)
    round_output, tolerance = rng.choice(OUTPUT_FORMATS)

    (theta,) = model.theta
    if tolerance == ROUNDED_COEFFICIENTS_TOLERANCE:
        theta = [round(coefficient, 4) for coefficient in theta]
    port_values = {**correct_values, **incorrect_values}
    probabilities = []
    for row in zip(*(port_values[term] for term in TERMS)):
        score = sum(coefficient * value for coefficient, value in zip(theta, row))
        probabilities.append(round_output(sigmoid(score)))
    if bug_name == "rows shuffled":
        rng.shuffle(probabilities)

    comparison = model.compare(table, probabilities, tolerance)
    return bug_name, classify_outcome(comparison, incorrect_terms=set(incorrect_values))


def classify_outcome(comparison, incorrect_terms):
    """Return the outcome of `comparison`. `incorrect_terms` is empty if the rows were shuffled."""
    if not comparison.causes:
        return "agrees" if comparison.agrees else "no cause"
    if "rows are in a different order" in " ".join(comparison.causes):
        return "false" if incorrect_terms else "right"
    reported_terms = set(comparison.terms)
    if not reported_terms or not reported_terms <= incorrect_terms:
        return "false"
    return "right" if reported_terms == incorrect_terms else "partial"


def main(trial_count=200, first_seed=0):
    results = {seed: run_trial(seed) for seed in range(first_seed, first_seed + trial_count)}
    counts = Counter(results.values())
    print(" " * 20, *(f"{outcome:>9}" for outcome in OUTCOMES))
    for bug_name in sorted({bug_name for bug_name, _ in counts}):
        print(f"{bug_name:20}", *(f"{counts[bug_name, outcome]:9}" for outcome in OUTCOMES))
    false_seeds = [seed for seed, (_, outcome) in results.items() if outcome == "false"]
    print("Seeds with a false diagnosis:", false_seeds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
