"""Applying a model to a table, batch by batch, in constant memory.

Throughout, `z` has one list of the rows' scores for a binary model and K lists for K > 2 classes.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from operator import mul
from typing import TYPE_CHECKING, Any, TypeVar, cast

from purelr import core, softmax, solver
from purelr.errors import InputError
from purelr.linalg.columns import to_dense
from purelr.model.fitted_model import FittedModel
from purelr.model.prediction_intervals import check_intervals_available, compute_score_intervals
from purelr.options.definitions import Options
from purelr.preprocessing.dataset import Dataset
from purelr.preprocessing.pipeline import read_dataset_batches
from purelr.readers.table import Batch, Table, check_size_limit
from purelr.stats.evaluation import Evaluation, are_rows_independent
from purelr.stats.metrics import predict_class_indices
from purelr.utils.class_shape import transpose_to_rows
from purelr.utils.named_tuple import NamedTuple
from purelr.vectors import Vector

if TYPE_CHECKING:  # Only a LIBSVM file needs this module at run time.
    from purelr.readers.libsvm_reader import LibsvmChunk, LibsvmTable

MAX_ABSOLUTE_SCORE = 1e300  # Sums and differences of smaller scores do not overflow.
# An evaluation stores each row's line number, label, weight and trials, as well as its scores.
EVALUATION_VALUES_PER_ROW = 4

Value = TypeVar("Value")


class ScoredBatch(NamedTuple):
    """A batch as it was read, and the scores of those of its rows that could be encoded."""

    batch: Batch
    data: Dataset  # the rows that were scored
    z: list[list[float]]
    # The lower bounds and the upper bounds of z's 95% interval. Empty unless they were requested.
    interval_bounds: Sequence[list[float]]

    def align_with_batch(self, values: Sequence[Value], fill_value: Value) -> Sequence[Value]:
        """Return the scored rows' `values`, with `fill_value` inserted for each dropped row."""
        if len(self.data.line_numbers) == len(self.batch.line_numbers):
            return values
        value_by_line = dict(zip(self.data.line_numbers, values))
        return [value_by_line.get(line, fill_value) for line in self.batch.line_numbers]


def score_batches(model: FittedModel, table: Table, options: Options) -> Iterator[ScoredBatch]:
    """Yield each batch of `table`, read according to `options`, with its scores from `model`."""
    if options.interval:
        check_intervals_available(model)
    has_count_weights = model.options.weights_are != "sampling"  # An unknown type may be counts.
    for batch, data in read_dataset_batches(table, model.encoder, options, has_count_weights):
        z = compute_scores(model.theta, data)
        interval_bounds = compute_score_intervals(model, data, z[0]) if options.interval else ()
        yield ScoredBatch(batch, data, z, interval_bounds)


def predict_batches(model: FittedModel, table: Table, options: Options) -> Iterator[ScoredBatch]:
    """Yield what `score_batches(model, table, options)` does, but possibly without the columns.

    This is for callers that need the scores and not the terms' values. If the terms are exactly
    the indices of a LIBSVM file, a fast path gives the same z in half the time.
    """
    needs_columns = options.interval or any(
        name in options.explicit_values for name in ("keep", "missing", "offset")
    )
    if table.is_libsvm and not needs_columns and model.encoder.has_only_indexed_terms:
        yield from _score_libsvm_batches(model, cast("LibsvmTable", table), options)
    else:
        yield from score_batches(model, table, options)


def _score_libsvm_batches(
    model: FittedModel, table: LibsvmTable, options: Options
) -> Iterator[ScoredBatch]:
    """Yield the scores of `table` under `model`, without building columns where possible.

    A chunk with anything that needs validation falls back to `score_batches` with `options`.
    """
    term_indices = list(map(int, model.encoder.term_names))
    intercepts = [block[0] for block in model.theta]
    coefficient_maps = [dict(zip(term_indices, block[1:])) for block in model.theta]
    for chunk in table.iterate_chunks():
        z = _sum_chunk_entries(chunk, intercepts, coefficient_maps)
        # An unexpected index 0 may mean that the file is zero-based and the model is not.
        has_unexpected_index_0 = term_indices[0] != 0 and 0 in chunk.feature_indices
        if z is None or has_unexpected_index_0:
            yield from score_batches(model, table.select_chunk(chunk), options)
            continue
        data = Dataset(
            encoder=model.encoder,
            source=table.source,
            roles={},
            line_numbers=chunk.line_numbers,
            columns=(),
            offsets=None,
            y=(),
            weights=None,
            trials=None,
            clusters=None,
            dropped_row_count=0,
            unseen_row_count=0,
        )
        yield ScoredBatch(Batch(chunk.line_numbers, cells={}), data, z, interval_bounds=())


def _sum_chunk_entries(
    chunk: LibsvmChunk, intercepts: Vector, coefficient_maps: Sequence[Mapping[int, float]]
) -> list[list[float]] | None:
    """Return z for `chunk`, or None if a value is not a number or a score may overflow.

    `intercepts` and `coefficient_maps`, which are keyed by LIBSVM index, have an item per score.
    """
    z = []
    for intercept, coefficient_by_index in zip(intercepts, coefficient_maps):
        scores = [intercept] * len(chunk.line_numbers)
        coefficients = map(coefficient_by_index.get, chunk.feature_indices, repeat(0.0))
        try:
            for row_index, product in zip(chunk.row_indices, map(mul, coefficients, chunk.values)):
                scores[row_index] += product
        except TypeError:  # Some value is a string.
            return None
        z.append(scores)
    total_magnitude = sum(sum(map(abs, scores)) for scores in z)
    return z if total_magnitude < MAX_ABSOLUTE_SCORE else None


def compute_scores(theta: Sequence[Vector], data: Dataset) -> list[list[float]]:
    """Return z for the rows of `data`, with a list for each block of `theta`.

    Raise InputError if a score overflows.
    """
    row_count = len(data.line_numbers)
    z = []
    for intercept, *coefficients in theta:
        terms = zip(coefficients, data.columns)
        scores = solver.compute_linear_predictor(intercept, terms, row_count, data.offsets)
        _check_score_range(scores, data)
        z.append(scores)
    return z


def _check_score_range(scores: Vector, data: Dataset) -> None:
    """Raise InputError for the first row of `data` whose entry in `scores` is too large or NaN."""
    if sum(map(abs, scores)) < MAX_ABSOLUTE_SCORE:  # This is much faster than the loop.
        return
    for row_index, score in enumerate(scores):
        if not abs(score) < MAX_ABSOLUTE_SCORE:
            raise InputError(f"{data.format_location(row_index)}: z overflows.")


def arrange_scores_by_row(z: list[list[float]]) -> list[Any]:
    """Return each row's score in `z` for a binary model, and otherwise its list of K scores."""
    return transpose_to_rows(z)


def compute_probabilities(z: list[list[float]]) -> list[Any]:
    """Return, from `z`, each row's probability of the positive class, or its K probabilities."""
    if len(z) == 1:
        return list(map(core.sigmoid, z[0]))
    return list(map(softmax.softmax, zip(*z)))


def predict_labels(
    classes: Sequence[object], z: list[list[float]], threshold: float
) -> list[object]:
    """Return the item of `classes` that the scores `z` predict for each row, at `threshold`."""
    return [classes[class_index] for class_index in predict_class_indices(z, threshold)]


def get_output_column_names(classes: Sequence[object]) -> list[str]:
    """Return the header that `predict` and exported programs write for a model of `classes`."""
    if len(classes) > 2:
        return ["prediction", *(f"probability={label}" for label in classes)]
    return ["prediction", "probability"]


def evaluate_model(
    model: FittedModel, table: Table, options: Options, is_training: bool | None = None
) -> Evaluation:
    """Return the metrics of `model` on `table`, which is read according to `options`.

    `is_training` is whether the model was fitted on these rows. None means that it is unknown,
    unless `table` is the model's training file. The terms' values are retained only if there are
    exactly two, for the decision boundary plot.
    """
    z: list[list[float]] = [[] for _ in model.theta]
    retained_columns: list[list[float]] = [[], []] if len(model.names) == 2 else []
    line_numbers = array("q")
    y: list[int] = []
    weights: list[float] = []
    trials: list[float] = []
    dropped_row_count = 0
    unseen_row_count = 0
    imputed_row_count = 0
    for scored_batch in score_batches(model, table, options):
        batch_data = scored_batch.data
        for scores, batch_scores in zip(z, scored_batch.z):
            scores.extend(batch_scores)
        for column, batch_column in zip(retained_columns, batch_data.columns):
            column.extend(to_dense(batch_column, len(batch_data.line_numbers)))
        line_numbers.extend(batch_data.line_numbers)
        y.extend(batch_data.y)
        weights.extend(batch_data.weights or ())
        trials.extend(batch_data.trials or ())
        dropped_row_count += batch_data.dropped_row_count
        unseen_row_count += batch_data.unseen_row_count
        imputed_row_count += batch_data.imputed_row_count
        check_size_limit(table.display_name, (EVALUATION_VALUES_PER_ROW + len(z)) * len(y))
    if not y:
        raise InputError(f"{table.display_name}: there are no rows to evaluate.")

    # The last batch supplies the fields that all batches share, such as the encoder.
    data = batch_data._replace(
        line_numbers=line_numbers,
        columns=retained_columns,
        offsets=None,
        y=y,
        weights=weights or None,
        trials=trials or None,
        dropped_row_count=dropped_row_count,
        unseen_row_count=unseen_row_count,
        imputed_row_count=imputed_row_count,
    )
    if is_training is None and model.is_training_file(table.source):
        is_training = True
    return Evaluation(
        data,
        z,
        options.threshold,
        table.display_name,
        is_training,
        has_independent_rows=are_rows_independent(data, model.weights_are),
        includes_holdout=bool(is_training and model.options.holdout),
    )
