"""Compares another program's predictions with a model's, and explains the row that differs most."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from operator import ne, sub
from typing import Any, NamedTuple

from purelr.comparison.diagnosis import Diagnosis, compute_probability_columns, find_causes
from purelr.comparison.prediction_reader import ExternalPredictions
from purelr.errors import InputError, quote_value
from purelr.model import explanation, prediction
from purelr.model.fitted_model import FittedModel
from purelr.options.definitions import Options
from purelr.readers.table import Table
from purelr.stats.metrics import predict_class_indices
from purelr.utils.class_shape import list_by_class
from purelr.utils.formatting import Section, render_text
from purelr.vectors import Vector


class Comparison(NamedTuple):
    """The result of `compare`. It is true only if `agrees` is, and `str` formats it as a report.

    Attributes
    ----------
    agrees : bool
        Whether every probability is within `tolerance` of the model's, any `prediction` column is
        consistent with them, and the other program scored no row that the model leaves out.
    tolerance : float
        The largest accepted absolute difference in a probability.
    rows : int
        The number of rows that were compared.
    rows_left_out : int
        The number of rows that the model does not score, because of a missing value or an unseen
        level.
    max_difference : float
        The largest absolute difference in a probability, over all rows and classes.
    worst_row : int
        The row with that difference. As for `explain`, rows are counted from 0 in Python and from
        1 on the command line.
    rows_beyond : int
        The number of rows in which a difference exceeds `tolerance`.
    threshold : float or None
        The probability above which the positive class is predicted. None with more than two
        classes.
    changed_predictions : int
        The number of rows for which the other program predicts a different class.
    terms : list of str
        The names of the terms that account for the differences. Empty if no small set does.
    causes : list of str
        One sentence for each diagnosed cause. Empty if none was identified.
    explanation : dict
        The model's explanation of `worst_row`, as from `Model.explain`. The additional key "given"
        has the other program's probability, or a list of them with more than two classes.
    rows_not_refused : int
        The number of rows in `rows_left_out` that the other program scored.
    """

    agrees: bool
    tolerance: float
    rows: int
    rows_left_out: int
    max_difference: float
    worst_row: int
    rows_beyond: int
    threshold: float | None
    changed_predictions: int
    terms: list[str]
    causes: list[str]
    explanation: dict[str, Any]
    rows_not_refused: int

    def __bool__(self) -> bool:
        return self.agrees

    def __str__(self) -> str:
        sections: list[Section] = [self._format_summary()]
        if self.rows_beyond:
            sections += self._format_worst_row()
        return render_text(sections)

    def _format_summary(self) -> str:
        """Return the verdict, the causes and the row counts."""
        verdict = "agrees" if self.agrees else "differs"
        at_threshold = "" if self.threshold is None else f" at the threshold {self.threshold:g}"
        lines = [
            f"{verdict}: the largest difference in a probability is {self.max_difference:.2g}, "
            f"and the tolerance is {self.tolerance:g}.",
            *(f"  {cause}" for cause in self.causes),
            f"Rows: {self.rows:,}. Beyond the tolerance: {self.rows_beyond:,}. "
            f"Changed predictions{at_threshold}: {self.changed_predictions:,}.",
        ]
        if self.rows_left_out:
            lines.append(
                f"Rows that the model does not score: {self.rows_left_out:,}. "
                f"Of those, scored by the other program: {self.rows_not_refused:,}."
            )
        return "\n".join(lines)

    def _format_worst_row(self) -> list[Section]:
        """Return the other program's probabilities for `worst_row`, and the model's explanation."""
        probabilities = self.explanation["given"]
        if not isinstance(probabilities, list):
            probabilities = [probabilities]
        formatted = ", ".join(f"{probability:.12g}" for probability in probabilities)
        heading = (
            f"Row {self.worst_row} differs most. The other program gives {formatted}, and the "
            "model computes:"
        )
        return [heading, *explanation.format_explanation(self.explanation)]


def compare_predictions(
    model: FittedModel,
    table: Table,
    external: ExternalPredictions,
    options: Options,
    first_row_number: int,
) -> Comparison:
    """Compare the `external` predictions with those of `model` for the rows of `table`.

    `options` has the tolerance and the threshold. The result counts rows from `first_row_number`.
    Raises InputError if no row can be scored, or if `external` does not match the rows.
    """
    # Step 1: score the table, and align the external predictions with the scored rows.
    batches, is_scored = _score_table(model, table, options)
    scored_rows = list(compress(range(len(is_scored)), is_scored))
    if not scored_rows:
        raise InputError(f"{table.display_name}: there are no rows to compare.")
    external, extra_row_count = external.align_with_rows(
        scored_rows, table_row_count=len(is_scored), table_name=table.display_name
    )

    # Step 2: compare the probabilities. From here on, an index counts only the scored rows.
    actual = external.probabilities
    z = [[score for batch in batches for score in batch.z[k]] for k in range(len(actual))]
    expected = compute_probability_columns(z)
    differences = _compute_row_differences(expected, actual)
    max_difference = max(differences)
    is_within_tolerance = max_difference <= options.tolerance
    worst_index = differences.index(max_difference)
    worst_explanation = _explain_row(model, batches, worst_index, table, options)
    worst_probabilities = list_by_class([column[worst_index] for column in actual])

    expected_classes = _classify_probabilities(expected, options.threshold)
    actual_classes = _classify_probabilities(actual, options.threshold)
    changed_count = sum(map(ne, expected_classes, actual_classes))

    # Step 3: diagnose any difference.
    if is_within_tolerance:
        diagnosis = Diagnosis(terms=[], causes=[])
    elif changed_count == 0 and set().union(*actual) <= {0, 1}:
        cause = "Every value is 0 or 1: these are the predicted classes, not probabilities."
        diagnosis = Diagnosis(terms=[], causes=[cause])
    else:
        datasets = [batch.data for batch in batches]
        diagnosis = find_causes(model, datasets, z, actual, differences, options.tolerance)

    # Step 4: check the `prediction` column, if there is one.
    if external.class_indices:
        model_classes = predict_class_indices(z, options.threshold)
        is_changed = map(ne, model_classes, external.class_indices)
        changed_indices = list(compress(range(len(scored_rows)), is_changed))
        changed_count = len(changed_indices)
        # Near the threshold, a probability within the tolerance can give a different class. So a
        # class is incorrect only if it contradicts the other program's probability too.
        incorrect_indices = [
            i for i in changed_indices if external.class_indices[i] != actual_classes[i]
        ]
        if incorrect_indices and is_within_tolerance:
            index = incorrect_indices[0]
            row_number = scored_rows[index] + first_row_number
            expected_label = quote_value(model.classes[model_classes[index]])
            cause = (
                f"The `prediction` column differs, first in row {row_number}, which should be "
                f"{expected_label}."
            )
            diagnosis = Diagnosis(terms=[], causes=[cause])

    return Comparison(
        agrees=is_within_tolerance and not diagnosis.causes and extra_row_count == 0,
        tolerance=options.tolerance,
        rows=len(scored_rows),
        rows_left_out=len(is_scored) - len(scored_rows),
        max_difference=max_difference,
        worst_row=scored_rows[worst_index] + first_row_number,
        rows_beyond=sum(difference > options.tolerance for difference in differences),
        threshold=None if model.is_multiclass else options.threshold,
        changed_predictions=changed_count,
        terms=diagnosis.terms,
        causes=diagnosis.causes,
        explanation={**worst_explanation, "given": worst_probabilities},
        rows_not_refused=extra_row_count,
    )


def _score_table(
    model: FittedModel, table: Table, options: Options
) -> tuple[list[prediction.ScoredBatch], list[bool]]:
    """Return the scored batches of `table`, and whether `model` scored each of its rows."""
    batches = []
    is_scored: list[bool] = []
    for scored in prediction.score_batches(model, table, options):
        scored_row_count = len(scored.data.line_numbers)
        is_scored += scored.align_with_batch([True] * scored_row_count, fill_value=False)
        # Discard the raw cells, to save memory.
        batches.append(scored._replace(batch=scored.batch._replace(cells={})))
    return batches, is_scored


def _compute_row_differences(expected: Sequence[Vector], actual: Sequence[Vector]) -> list[float]:
    """Return the largest absolute difference between `expected` and `actual` in each row."""
    differences_per_score = [
        map(abs, map(sub, expected_column, actual_column))
        for expected_column, actual_column in zip(expected, actual)
    ]
    return list(map(max, zip(*differences_per_score)))


def _explain_row(
    model: FittedModel,
    batches: Sequence[prediction.ScoredBatch],
    row_index: int,
    table: Table,
    options: Options,
) -> dict[str, Any]:
    """Return the explanation of the scored row `row_index`, counted across all `batches`."""
    for batch in batches:
        batch_size = len(batch.data.line_numbers)
        if row_index < batch_size:
            break
        row_index -= batch_size
    return explanation.explain_scored_row(model, batch, row_index, table, options)


def _classify_probabilities(probabilities: Sequence[Vector], threshold: float) -> list[int]:
    """Return the predicted class index of each row of `probabilities`.

    The model's classes also come from this function, and not from z, so that equal probabilities
    always give equal classes.
    """
    if len(probabilities) > 1:
        return predict_class_indices(probabilities, threshold)
    return [int(probability > threshold) for probability in probabilities[0]]
