"""Random tables and options, for tests that compare the ways of passing data to purelr."""

import math
import random
from typing import NamedTuple

from helpers import write_csv

import purelr

LEVELS = ["north", "south", "A/A", "west end"]


class RandomCase(NamedTuple):
    columns: dict  # By name, in table order.
    options: dict  # Keywords for `purelr.fit`. Every role is given as a column name.
    features: list  # The names of the feature columns, in table order.

    def get_rows(self):
        return [list(row) for row in zip(*self.columns.values())]

    def write_csv(self, path):
        rows = [[format_csv_cell(cell) for cell in row] for row in self.get_rows()]
        return write_csv(path, self.columns, rows)

    @property
    def is_numeric(self):
        cells = (cell for column in self.columns.values() for cell in column)
        return not any(isinstance(cell, (str, bool)) for cell in cells)


def format_csv_cell(cell):
    """Return `cell` as R would write it: None is NA, and booleans are upper case."""
    if cell is None:
        return "NA"
    if isinstance(cell, bool):
        return str(cell).upper()
    return cell


def generate_case(seed):
    """Return the case for `seed`. Most cases can be fitted, and the others must raise an error."""
    rng = random.Random(seed)
    row_count = rng.randint(50, 80)
    columns = {}
    options = {"label": "y"}
    _add_features(rng, row_count, columns, options)
    features = list(columns)

    class_count = 3 if rng.random() < 0.2 else 2
    columns["y"] = [_draw_label(rng, a, class_count) for a in columns["a"]]
    _add_roles(rng, class_count, columns, options, has_fractional_weights=seed % 2 == 1)
    if rng.random() < 0.3:
        _add_missing_values(rng, row_count, columns, options)
    _add_model_options(rng, class_count, options)
    if "weight" in options and rng.random() < 0.7:
        options["weights_are"] = random.Random(seed).choice(["counts", "sampling"])

    column_order = rng.sample(list(columns), len(columns))
    return RandomCase(
        columns={name: columns[name] for name in column_order},
        options=options,
        features=sorted(features, key=column_order.index),
    )


def _add_features(rng, row_count, columns, options):
    """Add two numeric features, and randomly a text, a boolean and an integer-coded one."""
    rows = range(row_count)
    columns["a"] = [round(rng.gauss(0, 1), 2) for _ in rows]
    columns["b"] = [rng.choice([0, 0, 0, 0, 1.5, 3]) for _ in rows]
    if rng.random() < 0.5:
        columns["g"] = [rng.choice(LEVELS) for _ in rows]
        if rng.random() < 0.4:
            options["baseline"] = {"g": "south"}
    if rng.random() < 0.3:
        columns["flag"] = [rng.random() < 0.5 for _ in rows]
    if rng.random() < 0.3:
        columns["k"] = [rng.randint(0, 2) for _ in rows]
        options["categorical"] = ["k"]


def _draw_label(rng, a, class_count):
    """Draw a class from a softmax model in which class k has the score k * a / 2."""
    classes = range(class_count)
    relative_probabilities = [math.exp(k * a / 2) for k in classes]
    return rng.choices(classes, relative_probabilities)[0]


def _add_roles(rng, class_count, columns, options, has_fractional_weights):
    """Randomly add role columns and an ignored column. Each is named for its option, plus "_"."""
    weight_values = [0, 1, 2, 2.5 if has_fractional_weights else 3]
    count_role = rng.choice(["trials", "failures"])
    # Each entry is the probability of the column, and a function that draws one cell.
    generators = {
        "weight": (0.3, lambda: rng.choice(weight_values)),
        "offset": (0.3 if class_count == 2 else 0.05, lambda: round(rng.gauss(0, 0.5), 1)),
        count_role: (0.2, lambda: rng.randint(2, 4)),
        "cluster": (0.15, lambda: rng.randrange(25)),
        "ignore": (0.3, rng.random),
    }
    for role, (probability, draw_cell) in generators.items():
        if rng.random() < probability:
            name = f"{role}_"
            columns[name] = [draw_cell() for _ in columns["y"]]
            options[role] = [name] if role == "ignore" else name


def _add_missing_values(rng, row_count, columns, options):
    """Make three numeric cells missing, as None or as the code -999."""
    missing_code = rng.choice([None, -999])
    for i in rng.sample(range(row_count), 3):
        name = rng.choice(["a", "b"])
        columns[name][i] = missing_code
    if missing_code is not None:
        options["missing"] = [str(missing_code)]
    options["drop_missing"] = rng.random() < 0.9


def _add_model_options(rng, class_count, options):
    """Randomly set options that need no column. Some combinations conflict, by design."""
    # Each entry is the probability of the option, and its value.
    candidates = {
        "multiclass": (0.95 if class_count > 2 else 0.1, True),
        "intercept": (0.25, False),
        "l2": (0.3, rng.choice([0.1, 0.1, "cv"])),
        "l1": (0.15, 0.02),
        "standardize": (0.1, True),
        "class_weight": (0.2, rng.choice(["balanced", {1: 3}])),
        "positive": (0.1, 0),
        "holdout": (0.15, 0.2),
        "drop_redundant": (0.15, True),
        "threshold": (0.2, 0.3),
    }
    for name, (probability, value) in candidates.items():
        if rng.random() < probability:
            options[name] = value


def try_fit(X, **keywords):
    """Return the model from `purelr.fit(X, **keywords)`, or the class of the error it raises."""
    try:
        return purelr.fit(X, **keywords)
    except (purelr.InputError, purelr.NoOptimum) as error:
        return type(error)


def get_flat_log_odds(model, X, **keywords):
    """Return the z of every row of `X` and every class in one list, with NaN for dropped rows."""
    scores_per_row = len(model.theta)
    scores = []
    for z in model.log_odds(X, drop_missing=True, unseen="blank", **keywords):
        if z is None:
            scores.extend([math.nan] * scores_per_row)
        elif scores_per_row > 1:
            scores.extend(z)
        else:
            scores.append(z)
    return scores
