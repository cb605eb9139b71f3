"""Helpers for tests that read a training table without fitting a model."""

from pathlib import Path

from purelr.linalg.columns import to_dense
from purelr.options.definitions import Options
from purelr.preprocessing.pipeline import read_training_dataset
from purelr.readers.factory import open_table

READER_FILES_DIRECTORY = Path(__file__).parent / "readers/files"


def read_dataset(X, **keywords):
    """Return the Dataset that `purelr.fit(X, **keywords)` would fit."""
    options = Options("fit", **keywords)
    return read_training_dataset(open_table(X, options), options)


def get_columns_and_labels(dataset):
    """Return the columns of `dataset` as dense lists, and its class indices."""
    row_count = len(dataset.y)
    columns = [list(to_dense(column, row_count)) for column in dataset.columns]
    return columns, list(dataset.y)
