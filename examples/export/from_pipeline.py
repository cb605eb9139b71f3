"""Converts a scikit-learn Pipeline that ends in a logistic regression, for purelr.

`fold` writes coefficients for the raw columns. It has no code for any particular transformer: it
*probes* the preprocessing steps with rows that differ from a base row in one cell.

`export` writes the transformed columns instead, so it can verify a regression after any steps.
"""

import json
import shlex
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import log_softmax
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.class_weight import compute_class_weight

TOLERANCE = 1e-9  # For a probability, and relative for a transformed value. Rounding is far less.
CHECKED_ROW_COUNT = 50  # The rows in which missing and extreme values are tried.
FILL_VALUE_DIGITS = 14  # Rounding to these removes the error of probing from a value such as 23.
MISSING_LEVEL = "(missing)"  # The level for missing values, if they have their own coefficient.


class FoldedColumn(NamedTuple):
    """A raw column's part of the transformed row: the sum of each term's value × its slopes."""

    slopes: dict  # by term name, a vector with an item for each transformed column
    levels: list  # the level of each term, or [] for a numeric column
    baseline: object = None  # the level that has no term, if there is one
    fill_value: object = None


def fold(pipeline, path, X, y, sample_weight=None):
    """Write the coefficient file `path` for the raw columns, and return the flags for purelr.

    The data frame `X`, `y` and `sample_weight` must be those that `pipeline` was fitted on. Raises
    ValueError if its scores are not linear in each numeric column and additive over the columns.
    """
    if not isinstance(X, pd.DataFrame):
        raise ValueError(f"X must be a DataFrame with column names, got {type(X).__name__}.")
    model = pipeline[-1]
    base_row = make_base_row(X)
    columns = {name: probe_column(pipeline, X, base_row, name) for name in X.columns}
    columns = {name: column for name, column in columns.items() if column is not None}
    origin = transform_rows(pipeline, base_row)[0] - apply_columns(columns, base_row)[0]

    def compute_folded_probabilities(rows):
        scores = (origin + apply_columns(columns, rows)) @ model.coef_.T + model.intercept_
        return np.exp(compute_log_probabilities(scores))

    def matches_pipeline(rows):
        difference = compute_folded_probabilities(rows) - pipeline.predict_proba(rows)
        return np.abs(difference).max() <= TOLERANCE

    if not matches_pipeline(X):
        raise ValueError(
            "the pipeline cannot be folded: on the training rows, predict_proba is not the "
            "logistic function of a linear score. Look for splines, interactions, bins, imputation "
            "from other columns, float32 columns, one-vs-rest, or a loss other than the log loss."
        )
    sample = X.head(CHECKED_ROW_COUNT)
    for name, column in columns.items():
        if not column.levels:
            extreme_values = np.resize(list_outside_values(X[name]), len(sample))
            if not matches_pipeline(replace_column(sample, name, extreme_values)):
                raise ValueError(f"the pipeline cannot be folded: it clips the column {name!r}.")
        if column.fill_value is not None and not matches_pipeline(make_missing(sample, name)):
            columns[name] = column._replace(fill_value=None)  # It depends on the other columns.

    slopes = {term: slope for column in columns.values() for term, slope in column.slopes.items()}
    content = describe_training(model, pipeline.decision_function(X), y, sample_weight)
    content["intercept"] = (model.intercept_ + model.coef_ @ origin).tolist()
    content["coefficients"] = [
        {term: weights @ slope for term, slope in slopes.items()} for weights in model.coef_
    ]
    content["baselines"] = {
        name: str(column.baseline)
        for name, column in columns.items()
        if column.baseline is not None
    }
    content["fill_values"] = {
        name: str(column.fill_value) if column.levels else column.fill_value
        for name, column in columns.items()
        if column.fill_value is not None
    }
    content["penalty_scales"] = compute_penalty_scales(slopes)

    arguments = [f"--features={quote_list_item(name)}" for name in columns]
    arguments += get_weight_flags(model, y, sample_weight)
    has_equivalent_objective = (
        isinstance(model, (LogisticRegression, LogisticRegressionCV))
        and content["penalty_scales"] is not None
        and (model.fit_intercept or not any(content["intercept"]))
    )
    if has_equivalent_objective:
        arguments += get_objective_flags(model, compute_weights(model, y, sample_weight).sum())
    else:
        content["penalty_scales"] = None
        warnings.warn(
            "the folded model predicts as the pipeline does, but its objective cannot be stated "
            "on the raw columns. To verify it, use export().",
            stacklevel=2,
        )
    write_json(path, content)
    return arguments


def export(pipeline, X, y, stem, sample_weight=None):
    """Write STEM.json and STEM.csv, and return the arguments of the command that verifies them.

    The table has the transformed columns. `X`, `y` and `sample_weight` are as for `fold`.
    """
    model = pipeline[-1]
    names = list(pipeline[:-1].get_feature_names_out())
    weights = compute_weights(model, y, sample_weight)
    table = pd.DataFrame(transform_rows(pipeline, X), columns=names)
    table["_label"] = np.asarray(y)
    command = ["purelr", "verify", f"{stem}.json", f"{stem}.csv"]
    if (weights != 1).any():
        table["_weight"] = weights
        command.append("--weight=_weight")
    table.to_csv(f"{stem}.csv", index=False)

    content = describe_training(model, pipeline.decision_function(X), table["_label"], weights)
    content["intercept"] = model.intercept_.tolist()
    content["coefficients"] = [dict(zip(names, row)) for row in model.coef_.tolist()]
    write_json(f"{stem}.json", content)
    return command + get_objective_flags(model, weights.sum())


# Probing


def make_base_row(X):
    """Return a data frame of one row, with the first value of each column that is not missing."""
    return X.bfill().head(1)


def transform_rows(pipeline, rows):
    """Return the dense matrix that the steps before the regression make of `rows`."""
    matrix = pipeline[:-1].transform(rows) if len(pipeline) > 1 else rows
    return np.asarray(matrix.toarray() if issparse(matrix) else matrix, dtype=float)


def replace_column(rows, name, values):
    """Return a copy of `rows` in which the column `name` has `values`."""
    rows = rows.reset_index(drop=True)
    rows[name] = values
    return rows


def make_missing(rows, name):
    """Return a copy of `rows` in which every value of the column `name` is missing."""
    dtype = float if pd.api.types.is_numeric_dtype(rows[name]) else object
    return replace_column(rows, name, pd.Series(np.nan, range(len(rows)), dtype))


def probe_values(pipeline, base_row, name, values):
    """Return the transformed `base_row` for each of `values` in the column `name`."""
    rows = base_row.iloc[[0] * len(values)]
    return transform_rows(pipeline, replace_column(rows, name, values))


def probe_missing_value(pipeline, base_row, name):
    """Return the transformed `base_row` without its value of `name`, or None if that is invalid."""
    try:
        [output] = transform_rows(pipeline, make_missing(base_row, name))
    except (TypeError, ValueError):
        return None
    return output if np.isfinite(output).all() else None


def list_outside_values(values):
    """Return a number below all the `values`, and one above them."""
    low = float(values.min())
    high = float(values.max())
    margin = (high - low) or 1.0
    return [low - margin, high + margin]


def probe_column(pipeline, X, base_row, name):
    """Return the FoldedColumn for the column `name` of `X`, or None if it has no effect."""
    if X[name].isna().all():
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Encoders warn about the unknown values in the probes.
        if is_numeric_column(pipeline, X, base_row, name):
            return probe_numeric_column(pipeline, X, base_row, name)
        return probe_categorical_column(pipeline, X, base_row, name)


def is_numeric_column(pipeline, X, base_row, name):
    """Return whether `pipeline` distinguishes new numbers in `name`, as no encoder does."""
    if not pd.api.types.is_numeric_dtype(X[name]):
        return False
    try:
        below, above = probe_values(pipeline, base_row, name, list_outside_values(X[name]))
    except (TypeError, ValueError):
        return False
    return not is_close(below, above)


def probe_numeric_column(pipeline, X, base_row, name):
    """Return the FoldedColumn for the numeric column `name`."""
    low = float(X[name].min())
    high = float(X[name].max())
    if high == low:
        high = low + 1.0
    low_output, high_output = probe_values(pipeline, base_row, name, [low, high])
    slope = (high_output - low_output) / (high - low)
    missing_output = probe_missing_value(pipeline, base_row, name)
    fill_value = None
    if missing_output is not None and slope.any():
        distance = (missing_output - low_output) @ slope / (slope @ slope)
        decimal_places = FILL_VALUE_DIGITS - int(np.ceil(np.log10(max(abs(low), abs(high)))))
        fill_value = round(float(low + distance), decimal_places)
    return FoldedColumn({name: slope}, levels=[], fill_value=fill_value)


def probe_categorical_column(pipeline, X, base_row, name):
    """Return the FoldedColumn for the categorical column `name`, or None if it has no effect."""
    values = X[name].dropna().drop_duplicates().sort_values().reset_index(drop=True)
    levels = values.tolist()
    outputs = probe_values(pipeline, base_row, name, values)
    fill_value = None
    missing_output = probe_missing_value(pipeline, base_row, name)
    if missing_output is not None:
        matches = [level for level, row in zip(levels, outputs) if is_close(row, missing_output)]
        if matches:
            fill_value = matches[0]
        elif X[name].isna().any():
            fill_value = MISSING_LEVEL
            levels.append(MISSING_LEVEL)
            outputs = np.vstack([outputs, missing_output])
    if is_close(outputs, outputs[0]):
        return None

    # After a one-hot encoder, a level's slopes are then its indicator, and a dropped level's are 0.
    slopes = outputs - outputs.min(axis=0)
    baseline = next((level for level, slope in zip(levels, slopes) if not slope.any()), None)
    slope_by_level = {level: slope for level, slope in zip(levels, slopes) if level != baseline}
    slope_by_term = {f"{name}={level}": slope for level, slope in slope_by_level.items()}
    return FoldedColumn(slope_by_term, list(slope_by_level), baseline, fill_value)


def is_close(actual, expected):
    return np.allclose(actual, expected, rtol=TOLERANCE, atol=0)


def apply_columns(columns, rows):
    """Return the sum of the parts that the folded `columns` add to each of `rows`."""
    total = np.zeros((len(rows), 1))
    for name, column in columns.items():
        cells = rows[name].astype(object)
        fill_value = np.nan if column.fill_value is None else column.fill_value
        cells = cells.where(cells.notna(), fill_value)
        term_values = [cells == level for level in column.levels] or [cells]
        total = total + np.array(term_values, float).T @ np.array(list(column.slopes.values()))
    return total


# The objective and the checksum


def compute_penalty_scales(slopes):
    """Return each term's penalty scale, or None unless terms map one-to-one to transformed columns.

    If a transformed column is a·x + b, its weight is β/a, so the penalty on β has the scale 1/|a|.
    """
    is_nonzero = np.array(list(slopes.values())) != 0
    if (is_nonzero.sum(axis=1) != 1).any() or (is_nonzero.sum(axis=0) > 1).any():
        return None
    return {term: 1 / np.abs(slope).max() for term, slope in slopes.items()}


def compute_log_probabilities(scores):
    """Return each class's log probability. For two classes, `scores` has only one column."""
    scores = scores.reshape(len(scores), -1)
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    return log_softmax(scores, axis=1)


def describe_training(model, scores, y, weights):
    """Return the label, the classes and the checksum for the training `scores` of `model`."""
    class_indices = np.searchsorted(model.classes_, y)
    losses = -compute_log_probabilities(scores.astype(float))[np.arange(len(y)), class_indices]
    return {
        "label": getattr(y, "name", None),
        "classes": model.classes_.tolist(),
        "rows": len(y) if weights is None else int(np.count_nonzero(weights)),
        "log_loss": np.average(losses, weights=weights),
    }


def compute_class_weights(model, y, sample_weight):
    """Return the factor by which `model` weights each of its classes."""
    return compute_class_weight(
        model.class_weight, classes=model.classes_, y=np.asarray(y), sample_weight=sample_weight
    )


def compute_weights(model, y, sample_weight):
    """Return the weight of each row in the objective of `model`."""
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    return weights * compute_class_weights(model, y, weights)[np.searchsorted(model.classes_, y)]


def get_weight_flags(model, y, sample_weight):
    """Return the flags for `sample_weight`, and for the class weights of `model`."""
    arguments = []
    if sample_weight is not None:
        if getattr(sample_weight, "name", None) is None:
            raise ValueError("sample_weight must be a Series that is named after its column.")
        arguments.append(f"--weight={sample_weight.name}")
    if model.class_weight is not None:
        factors = compute_class_weights(model, y, sample_weight).tolist()
        items = [quote_list_item(f"{label}={x!r}") for label, x in zip(model.classes_, factors)]
        arguments.append(f"--class-weight={','.join(items)}")
    return arguments


def get_alpha(model):
    """Return the penalty strength: `alpha` since version 1.10, unless the older `C` was set."""
    if hasattr(model, "alpha_"):
        return np.ravel(model.alpha_)[0]
    C = np.ravel(model.C_)[0] if hasattr(model, "C_") else getattr(model, "C", "deprecated")
    return model.alpha if isinstance(C, str) else 1 / C


def get_objective_flags(model, total_weight):
    """Return the flags for the intercept and the penalty of `model`, on rows of `total_weight`."""
    arguments = [] if model.fit_intercept else ["--no-intercept"]
    # Before version 1.8, `penalty` selected the type of penalty. Since then, `l1_ratio` does.
    penalty_type = getattr(model, "penalty", "deprecated")
    if penalty_type is None:
        return arguments
    # LogisticRegressionCV stores its selection as `l1_ratio_`, and may repeat it for each class.
    l1_ratio = np.ravel(model.l1_ratio_)[0] if hasattr(model, "l1_ratio_") else model.l1_ratio
    l1_ratio = {"l1": 1, "l2": 0}.get(penalty_type, l1_ratio or 0)
    strength = get_alpha(model) / total_weight
    for flag, value in (("--l2", strength * (1 - l1_ratio)), ("--l1", strength * l1_ratio)):
        if value:
            arguments.append(f"{flag}={value}")
    return arguments


def quote_list_item(text):
    """Return `text` as an item of a flag's comma-separated list."""
    if "," in text or '"' in text:
        return '"' + text.replace('"', '""') + '"'
    return text


def write_json(path, content):
    with open(path, "w", encoding="utf-8") as file:
        json.dump(content, file, indent=2, default=float)


if __name__ == "__main__":
    births = pd.read_csv("data/births.csv")
    X = births.drop(columns="low")
    y = births["low"]
    transformer = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), ["age", "weight"]),
        (OneHotEncoder(), ["smoker", "clinic"]),
    )
    pipeline = make_pipeline(transformer, LogisticRegression(solver="newton-cholesky", tol=1e-10))
    arguments = fold(pipeline.fit(X, y), "pipeline.json", X, y)
    print(shlex.join(["purelr", "import", "pipeline.json", "data/births.csv", *arguments]))
