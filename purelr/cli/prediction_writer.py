"""Write the predictions of `predict` and `fit --predict` as CSV, or collect them for JSON."""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TextIO

from purelr.cli.output import print_message, print_text
from purelr.cli.progress import Progress
from purelr.errors import quote_value
from purelr.model.fitted_model import FittedModel
from purelr.model.prediction import (
    ScoredBatch,
    compute_probabilities,
    get_output_column_names,
    predict_batches,
    predict_labels,
)
from purelr.model.prediction_intervals import mark_missing_bounds
from purelr.options.definitions import Options
from purelr.readers.csv_reader import escape_csv_cell
from purelr.readers.normalization import casefold_text
from purelr.readers.table import Table
from purelr.stats.metrics import predict_class_indices
from purelr.utils.atomic_write import open_atomic
from purelr.utils.formatting import format_row_count

INTERVAL_NAMES = ("low", "high")  # The CSV columns and the JSON keys of an interval's bounds.


def write_predictions(
    model: FittedModel, table: Table, options: Options, as_json: bool
) -> dict[str, object]:
    """Write one CSV row for each row of `table`, and return the JSON result.

    The CSV goes to `options.out`, or else to standard output. With `as_json`, standard output is
    reserved for the JSON, so the CSV is written only if `options.out` is set. Without `as_json`,
    the lists in the result are empty, so that memory use is constant.
    """
    interval_names = INTERVAL_NAMES if options.interval else ()
    output_names = [*get_output_column_names(model.classes), *interval_names]
    copied_columns = _find_copied_columns(table, options.keep, output_names)
    # The header is written with the first batch, so that an error in that batch leaves no output.
    pending_header = _format_header(table, copied_columns, output_names)
    empty_line = "," * (len(output_names) - 1) + "\n"
    writes_csv = bool(options.out) or not as_json

    json_keys = ["predictions", "probabilities", *interval_names]
    json_lists: dict[str, list[object]] = {key: [] for key in json_keys}
    row_count = 0
    dropped_row_count = 0
    unseen_row_count = 0
    imputed_row_count = 0

    # A progress line would garble predictions that are printed to the terminal.
    shows_progress = bool(options.out) or not sys.stdout.isatty()
    with Progress("predicting", shows_progress) as progress, _open_output(options.out) as file:
        for scored_batch in predict_batches(model, table, options):
            row_count += len(scored_batch.batch.line_numbers)
            dropped_row_count += scored_batch.data.dropped_row_count
            unseen_row_count += scored_batch.data.unseen_row_count
            imputed_row_count += scored_batch.data.imputed_row_count
            progress.set_status(f"predicting, {row_count:,} rows")
            if as_json:
                _extend_json_lists(json_lists, model, scored_batch, options.threshold)
            if writes_csv:
                scored_lines = _format_prediction_lines(model, scored_batch, options.threshold)
                lines = scored_batch.align_with_batch(scored_lines, fill_value=empty_line)
                lines = _prepend_copied_cells(lines, scored_batch, copied_columns)
                _write_csv_text(file, pending_header + "".join(lines))
                pending_header = ""
        if writes_csv and pending_header:  # The table has no rows.
            _write_csv_text(file, pending_header)
        file.flush()

    if not as_json:
        counts = _format_row_counts(
            row_count, dropped_row_count, imputed_row_count, unseen_row_count, options.unseen
        )
        print_message(counts + _describe_probability(model))
    return {
        "classes": model.classes,
        **json_lists,
        "rows_dropped": dropped_row_count,
        "rows_unseen": unseen_row_count,
        "rows_imputed": imputed_row_count,
    }


def _find_copied_columns(table: Table, names: Sequence[str], output_names: list[str]) -> list[int]:
    """Return the indices in `table` of the columns `names`, which `--keep` copies to the output."""
    reserved_names = set(map(casefold_text, output_names))
    for name in names:
        if casefold_text(name) in reserved_names:
            raise table.make_cell_error(
                table.find_column(name),
                "--keep cannot copy this column, because an output column has the same name.",
            )
    return [table.find_column(name) for name in dict.fromkeys(names)]


def _open_output(path: str | None) -> AbstractContextManager[TextIO]:
    """Return a context manager for the file `path`, or for standard output if there is no path."""
    if path:
        return open_atomic(path)
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    return nullcontext(sys.stdout)


def _write_csv_text(file: TextIO, text: str) -> None:
    """Write `text` to `file`, with control characters escaped if it is a terminal."""
    if file.isatty():
        print_text(text.removesuffix("\n"))
    else:
        file.write(text)


def _compute_probability_bounds(scored_batch: ScoredBatch) -> list[list[Any]]:
    """Return the lower and the upper bounds for `scored_batch`, or [] if it has no intervals."""
    return [
        mark_missing_bounds(compute_probabilities([bound]))
        for bound in scored_batch.interval_bounds
    ]


def _extend_json_lists(
    json_lists: dict[str, list[object]],
    model: FittedModel,
    scored_batch: ScoredBatch,
    threshold: float,
) -> None:
    """Append the results of `scored_batch` to `json_lists`, with None for each skipped row."""
    batch_lists: dict[str, list[Any]] = {
        "predictions": predict_labels(model.classes, scored_batch.z, threshold),
        "probabilities": compute_probabilities(scored_batch.z),
    }
    batch_lists.update(zip(INTERVAL_NAMES, _compute_probability_bounds(scored_batch)))
    for key, values in batch_lists.items():
        json_lists[key] += scored_batch.align_with_batch(values, fill_value=None)


def _format_header(table: Table, copied_columns: list[int], output_names: list[str]) -> str:
    """Return the CSV header line: the names of `copied_columns`, and then `output_names`."""
    copied_names = [table.names[column_index] for column_index in copied_columns]
    return ",".join(map(escape_csv_cell, [*copied_names, *output_names])) + "\n"


def _format_prediction_lines(
    model: FittedModel, scored_batch: ScoredBatch, threshold: float
) -> list[str]:
    """Return a CSV line for each scored row: its predicted label, and then its probabilities."""
    label_cells = [escape_csv_cell(str(label)) for label in model.classes]
    class_indices = predict_class_indices(scored_batch.z, threshold)
    probabilities: list[Any] = compute_probabilities(scored_batch.z)
    bounds = _compute_probability_bounds(scored_batch)
    if not model.is_multiclass and not bounds:  # The common case: one number needs no join.
        return [
            f"{label_cells[class_index]},{probability!r}\n"
            for class_index, probability in zip(class_indices, probabilities)
        ]
    numbers_by_row = zip(probabilities, *bounds) if bounds else probabilities
    return [
        f"{label_cells[class_index]},{','.join(map(_format_number, numbers))}\n"
        for class_index, numbers in zip(class_indices, numbers_by_row)
    ]


def _format_number(number: float | None) -> str:
    """Return the CSV cell for `number`, which is empty for a missing bound."""
    return "" if number is None else repr(number)


def _prepend_copied_cells(
    lines: Sequence[str], scored_batch: ScoredBatch, copied_columns: list[int]
) -> Sequence[str]:
    """Return `lines`, each preceded by its row's cells in `copied_columns`."""
    if not copied_columns:
        return lines
    cells_by_column = [
        map(escape_csv_cell, map(str, scored_batch.batch.get_column(column_index)))
        for column_index in copied_columns
    ]
    return list(map(",".join, zip(*cells_by_column, lines)))


def _format_row_counts(
    row_count: int,
    dropped_row_count: int,
    imputed_row_count: int,
    unseen_row_count: int,
    unseen_handling: str,
) -> str:
    """Return a sentence with the row counts. `unseen_handling` is the value of `--unseen`."""
    clauses = [format_row_count(row_count)]
    if dropped_row_count:
        verb = "has" if dropped_row_count == 1 else "have"
        clauses.append(f"{dropped_row_count:,} with a missing value {verb} no prediction")
    if imputed_row_count:
        clauses.append(f"{imputed_row_count:,} had a missing value imputed")
    if unseen_row_count:
        if unseen_handling == "blank":
            outcome = "has no prediction" if unseen_row_count == 1 else "have no prediction"
        else:
            outcome = (
                "uses the baseline level" if unseen_row_count == 1 else "use the baseline level"
            )
        clauses.append(f"{unseen_row_count:,} with an unseen level {outcome}")
    return "; ".join(clauses) + "."


def _describe_probability(model: FittedModel) -> str:
    """Return a sentence, after a space, that names the event whose probability `model` predicts."""
    if model.is_multiclass:
        return ""  # The header names the class of each probability.
    event = "a success" if model.encoder.has_count_label else quote_value(model.classes[1])
    return f" The probability is that of {event}."
