"""Each term's contribution to one row's score z, and the resulting prediction.

An explanation is the dict that `Model.explain` returns and `predict --explain` writes as JSON:

    row          the row's number, as requested (only from `explain_table_row`)
    line         its line number in the file, or its index in Python
    terms        a dict for each term: its "term" name, "value", "coefficient" and "contribution"
    imputed      by column, the fill value that replaced each of the row's missing values
    z            the sum of the contributions
    classes      the model's class labels
    probability  the probability of the positive class
    prediction   the predicted label

With K > 2 classes, each coefficient, contribution, z and probability is a list of K.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from purelr.errors import InputError
from purelr.linalg.columns import get_column_value
from purelr.model import prediction
from purelr.model.fitted_model import FittedModel
from purelr.options.definitions import Options
from purelr.preprocessing.dataset import Dataset
from purelr.readers.table import Table, format_row_location
from purelr.utils.class_shape import list_by_class
from purelr.utils.formatting import Section


def explain_table_row(
    model: FittedModel, table: Table, options: Options, row_number: int, first_row_number: int
) -> dict[str, Any]:
    """Return the explanation of `model`'s prediction for row `row_number` of `table`.

    The rows are read according to `options`, and numbered from `first_row_number`. Raise
    InputError if there is no such row, or if it cannot be scored.
    """
    batch_start = first_row_number
    # A missing value in some other row must not be an error.
    scored_batches = prediction.score_batches(model, table, options.replace(drop_missing=True))
    for scored_batch in scored_batches:
        line_numbers = scored_batch.batch.line_numbers
        if batch_start <= row_number < batch_start + len(line_numbers):
            row_index = _find_scored_row(scored_batch.data, line_numbers[row_number - batch_start])
            explanation = explain_scored_row(model, scored_batch, row_index, table, options)
            return {"row": row_number, **explanation}
        batch_start += len(line_numbers)
    raise InputError(
        f"{table.display_name}: there is no row {row_number}; "
        f"the rows are {first_row_number} to {batch_start - 1}."
    )


def _find_scored_row(data: Dataset, line_number: int) -> int:
    """Return the index of `line_number` in `data`, or raise InputError if that row was dropped."""
    if line_number not in data.line_numbers:
        reason = "a missing value"
        if data.unseen_row_count:
            reason += " or an unseen level"
        raise InputError(f"{format_row_location(data.source, line_number)}: this row has {reason}.")
    return data.line_numbers.index(line_number)


def explain_scored_row(
    model: FittedModel,
    scored_batch: prediction.ScoredBatch,
    row_index: int,
    table: Table,
    options: Options,
) -> dict[str, Any]:
    """Return the explanation of `model`'s prediction for the row `row_index` of `scored_batch`.

    The batch is from `table`, and `options` supply the threshold.
    """
    z = [[scores[row_index]] for scores in scored_batch.z]
    return {
        "line": scored_batch.data.line_numbers[row_index],
        "terms": _list_terms(model, scored_batch.data, row_index, table.is_sparse),
        "imputed": _get_imputed_values(scored_batch.data, row_index),
        "z": prediction.arrange_scores_by_row(z)[0],
        "classes": model.classes,
        "probability": prediction.compute_probabilities(z)[0],
        "prediction": prediction.predict_labels(model.classes, z, options.threshold)[0],
    }


def _get_imputed_values(data: Dataset, row_index: int) -> dict[str, float | str]:
    """Return the fill value of each column that is missing in the row `row_index` of `data`."""
    lines_by_column = data.imputed_lines_by_column or {}
    return {
        name: fill_value
        for name, fill_value in (data.encoder.fill_values or {}).items()
        if data.line_numbers[row_index] in lines_by_column.get(name, ())
    }


def _list_terms(
    model: FittedModel, data: Dataset, row_index: int, is_sparse: bool
) -> list[dict[str, object]]:
    """Return the terms of `model` for the row `row_index` of `data`.

    A term whose value is 0 is omitted if it is a level's indicator, or if the table `is_sparse`.
    """
    intercepts = [block[0] for block in model.theta]
    terms = [_describe_term("intercept", 1.0, intercepts)]
    if data.offsets:
        terms.append(_describe_term("offset", data.offsets[row_index], [1.0]))
    for j, column in enumerate(data.columns):
        value = get_column_value(column, row_index)
        if not value and (is_sparse or model.encoder.get_indicator_level(j)):
            continue
        coefficients = [block[j + 1] for block in model.theta]
        terms.append(_describe_term(model.names[j], value, coefficients))
    return terms


def _describe_term(name: str, value: float, coefficients: Sequence[float]) -> dict[str, object]:
    """Return the entry for the term `name`, given its `value` and each score's `coefficients`."""
    # Adding 0.0 turns −0.0 into 0.0.
    contributions = [value * coefficient + 0.0 for coefficient in coefficients]
    return {
        "term": name,
        "value": float(value),
        "coefficient": list_by_class(coefficients),
        "contribution": list_by_class(contributions),
    }


def format_explanation(explanation: dict[str, Any]) -> list[Section]:
    """Return `explanation` as a table for each of its scores, followed by the prediction."""
    classes = explanation["classes"]
    predicted_label = str(explanation["prediction"])
    sections: list[Section] = []
    if explanation["imputed"]:
        sections.append(_describe_imputed_values(explanation["imputed"]))
    if len(classes) == 2:
        rows = _format_score_table(explanation, classes[1], class_index=None)
        rows.append(["prediction", "", "", predicted_label])
        return [*sections, rows]

    for class_index, class_label in enumerate(classes):
        sections.append(f"Class {class_label}:")
        sections.append(_format_score_table(explanation, class_label, class_index))
    sections.append(f"Prediction: {predicted_label}")
    return sections


def _describe_imputed_values(fill_values: dict[str, float | str]) -> str:
    """Return a sentence that lists `fill_values`, which are keyed by column."""
    assignments = [
        f"{name} = {value}" if isinstance(value, str) else f"{name} = {value:.12g}"
        for name, value in fill_values.items()
    ]
    return f"Missing in this row, and imputed: {', '.join(assignments)}."


def _format_score_table(
    explanation: dict[str, Any], class_label: object, class_index: int | None
) -> list[list[str]]:
    """Return the table of `explanation` for `class_label`. `class_index` is None if binary."""

    def format_class_value(values: Any) -> str:
        value = values if class_index is None else values[class_index]
        return f"{value:.12g}"

    rows = [["term", "value", "coefficient", "contribution"]]
    for term in explanation["terms"]:
        coefficient = format_class_value(term["coefficient"])
        contribution = format_class_value(term["contribution"])
        rows.append([term["term"], f"{term['value']:.12g}", coefficient, contribution])
    probability = format_class_value(explanation["probability"])
    rows.append(["z, the sum", "", "", format_class_value(explanation["z"])])
    rows.append([f"probability of {class_label}", "", "", probability])
    return rows
