"""The import invariant: a model has its source's probabilities by class label, or is rejected.

The source is a simulated library, which orders classes and chooses baselines by its own rules.
"""

import math
import random
from typing import NamedTuple

import pytest

import purelr

LABEL_SETS = [
    [0, 1],
    ["no", "yes"],
    ["MI", "healthy"],
    ["9", "10"],
    [False, True],
    [1, 2, 3],
    ["AD", "MCI", "control"],
    ["a", "b", "c", "d"],
]
LEVELS = ["east", "Zed", "west: end", "north"]
ROW_COUNT = 40  # Too few for the AUC check to hide most errors of order.


class SourceModel(NamedTuple):
    columns: dict
    labels: list
    probabilities: list  # for each row, a dict by class label
    arguments: dict  # for `from_coefficients`
    is_fully_specified: bool


def generate_source_model(seed):
    rng = random.Random(seed)
    sort_key = rng.choice([None, lambda label: label.lower() if isinstance(label, str) else label])
    classes = sorted(rng.choice(LABEL_SETS), key=sort_key)
    columns = {name: [rng.gauss(0, 1) for _ in range(ROW_COUNT)] for name in "abc"}
    terms = dict(columns)
    arguments = {}
    if rng.random() < 0.5:
        # statsmodels puts the interaction before c, and R puts it last.
        arguments["formula"] = "~ a*b + c"
        products = [a * b for a, b in zip(columns["a"], columns["b"])]
        terms = {"a": terms["a"], "b": terms["b"], "a:b": products, "c": terms["c"]}
    if rng.random() < 0.5:
        columns["site"] = LEVELS * (ROW_COUNT // len(LEVELS))
        baseline = rng.choice([*LEVELS, None])
        for level in LEVELS:
            if level != baseline:
                terms[f"site={level}"] = [float(cell == level) for cell in columns["site"]]
        if baseline:
            arguments["baselines"] = {"site": baseline}
        if "formula" in arguments:
            arguments["formula"] += " + site"

    rows = [{name: rng.gauss(0, 0.5) for name in ["const", *terms]} for _ in classes]
    has_reference_class = rng.random() < 0.5
    if has_reference_class:
        rows[0] = dict.fromkeys(rows[0], 0.0)
    probabilities = []
    for i in range(ROW_COUNT):
        odds = [math.exp(row["const"] + sum(row[t] * terms[t][i] for t in terms)) for row in rows]
        probabilities.append({label: value / sum(odds) for label, value in zip(classes, odds)})
    labels = [rng.choices(classes, list(row.values()))[0] for row in probabilities]
    labels[: len(classes)] = classes

    rows = rows[1:] if has_reference_class else rows
    arguments["intercept"] = [row.pop("const") for row in rows]
    has_term_names = rng.random() < 0.7
    arguments["coefficients"] = rows if has_term_names else [list(row.values()) for row in rows]
    if rng.random() < 0.6:
        arguments["classes"] = classes
    is_fully_specified = has_term_names and "classes" in arguments
    return SourceModel(columns, labels, probabilities, arguments, is_fully_specified)


@pytest.mark.parametrize("seed", range(150))
def test_import_reproduces_source_probabilities_or_is_rejected(seed):
    source = generate_source_model(seed)
    data_arguments = [(source.columns, source.labels)]
    if source.is_fully_specified:
        data_arguments += [(source.columns, None), (None, None)]
    for X, y in data_arguments:
        try:
            model = purelr.from_coefficients(X, y, **source.arguments)
        except purelr.InputError:
            assert not source.is_fully_specified
            continue
        for actual, expected in zip(model.predict_proba(source.columns), source.probabilities):
            class_probabilities = actual if model.is_multiclass else [1 - actual, actual]
            assert dict(zip(model.classes, class_probabilities)) == pytest.approx(expected)
