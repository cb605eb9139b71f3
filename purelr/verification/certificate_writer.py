"""Writes a certificate to a file, in the format of docs/reference/certificate.md."""

from __future__ import annotations

import json
from typing import Any

from purelr import same_model
from purelr.model.fitted_model import FittedModel, Inference
from purelr.readers.table import FileFormat
from purelr.serialization.model_writer import serialize_model
from purelr.training.preparation import PreparedData
from purelr.utils.atomic_write import open_atomic
from purelr.utils.class_shape import get_scored_classes
from purelr.verification.certificate import Proof

# The label has a separate key.
SOURCE_ROLES = ("weight", "trials", "failures", "offset", "cluster")


def build_certificate(
    prepared: PreparedData, proved: Proof, model: FittedModel | None
) -> dict[str, Any]:
    """Return the certificate of `proved`, for the three checkers.

    `prepared` supplies the names of the terms and the classes, and the provenance of the rows.
    `model` is the saved model that was verified, or None for bare coefficients.
    """
    data = prepared.data
    return {
        "names": data.encoder.term_names,
        "label": data.roles["label"],
        "class_names": data.encoder.classes,
        "model": _serialize_settings(prepared, model),
        "source": _serialize_source(prepared),
        **proved.document,
    }


def write_certificate(path: str, certificate: dict[str, Any]) -> None:
    """Write `certificate` to `path`."""
    document = {key: value for key, value in certificate.items() if key != "rows"}
    with open_atomic(path) as file:
        # The rows are the last key, and are written one at a time to save memory.
        file.write(json.dumps(document, default=str).removesuffix("}") + ', "rows": [')
        for row_index, row in enumerate(certificate["rows"]):
            separator = ", " if row_index else ""
            file.write(separator + json.dumps(row))
        file.write("]}\n")


def _serialize_settings(prepared: PreparedData, model: FittedModel | None) -> dict[str, object]:
    """Return the model file's keys that `same_model.py` checks, of `model` or else `prepared`."""
    encoder = model.encoder if model else prepared.data.encoder
    options = model.options if model else prepared.options
    # The settings depend on neither the coefficients nor the results of the fit.
    theta = [[0.0] for _ in get_scored_classes(len(encoder.classes))]
    inference = Inference(
        row_count=0, total_weight=0.0, log_likelihood=None, null_log_likelihood=None
    )
    content = serialize_model(
        FittedModel(encoder, theta, options.get_persisted_values(), inference)
    )
    return {key: content[key] for key in same_model.SETTINGS}


def _serialize_source(prepared: PreparedData) -> dict[str, object] | None:
    """Return how `same_rows.py` rebuilds the rows of `prepared`, if it can read their file."""
    data = prepared.data
    if data.file_format is None:
        return None
    missing_tokens = None
    if data.encoder.missing_tokens is not None or prepared.options.missing is not None:
        all_tokens = [*(data.encoder.missing_tokens or ()), *(prepared.options.missing or ())]
        missing_tokens = list(dict.fromkeys(all_tokens))
    return {
        "format": _serialize_file_format(data.file_format),
        "roles": {role: data.roles[role] for role in SOURCE_ROLES if role in data.roles},
        "class_weights": _infer_class_weights(prepared),
        "missing": missing_tokens,
        "holdout": prepared.options.holdout,
        "lines": list(data.line_numbers),
        "held_out": _list_held_out_rows(prepared),
    }


def _serialize_file_format(file_format: FileFormat) -> dict[str, object]:
    """Return the JSON object for `file_format`."""
    return {
        "compression": "gzip" if file_format.is_gzip else None,
        "encoding": file_format.encoding,
        "delimiter": file_format.delimiter,
        "decimal": file_format.decimal_separator,
        "header": file_format.has_header,
        "skip_lines": file_format.skip_line_count,
        "columns": file_format.column_names,
    }


def _list_held_out_rows(prepared: PreparedData) -> list[tuple[int, int, float]]:
    """Return the line, the class index and the weight of each held-out row of `prepared`."""
    holdout = prepared.holdout_data
    if holdout is None:
        return []
    return list(zip(holdout.line_numbers, holdout.y, holdout.weights or [1.0] * len(holdout.y)))


def _infer_class_weights(prepared: PreparedData) -> list[float]:
    """Return the factor by which `prepared` has multiplied the row weights of each class."""
    data = prepared.data
    unit_weights = [1.0] * len(data.y)
    final_weights = data.weights or unit_weights
    row_weights = prepared.training_data.weights or unit_weights
    factor_by_class = {
        class_index: final_weight / row_weight
        for class_index, final_weight, row_weight in zip(data.y, final_weights, row_weights)
    }
    return [factor_by_class.get(k, 1.0) for k in range(len(data.encoder.classes))]
