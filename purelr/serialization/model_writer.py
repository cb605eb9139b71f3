"""Writing the model file: versioned JSON, in which every float round-trips exactly."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from purelr.errors import InputError
from purelr.formula.expressions import escape_name, format_expression, make_name_node
from purelr.model.fitted_model import FittedModel
from purelr.options.definitions import ROLES
from purelr.preprocessing.encoder import Encoder, Factor, Term, get_factor_levels
from purelr.serialization.validators import is_label
from purelr.utils.atomic_write import open_atomic
from purelr.utils.class_shape import key_by_class
from purelr.utils.json_compat import dumps

FORMAT = "purelr-model"
# Every new key increments the version, so that an older purelr rejects a file it would misread.
VERSION = 5


def save_model(model: FittedModel, path: str | os.PathLike[str]) -> None:
    """Write `model` to `path` atomically, in the format of docs/reference/model-file.md.

    Raise InputError if JSON cannot represent one of its labels or numbers.
    """
    if not all(map(is_label, model.classes)):
        raise InputError("cannot save the model: its labels must be strings or numbers.")
    try:
        text = dumps(serialize_model(model), indent=1, allow_nan=False)
    except ValueError:
        raise InputError("cannot save the model: it contains an infinite or NaN value.") from None
    with open_atomic(path) as file:
        file.write(text + "\n")


def serialize_model(model: FittedModel) -> dict[str, Any]:
    """Return the content of the model file of `model`."""
    return {
        "format": FORMAT,
        "version": VERSION,
        **serialize_provenance(model),
        "classes": model.classes,
        **serialize_coefficients(model),
        **_serialize_encoder(model.encoder),
        **model.options.get_persisted_values(),
        "threshold_rule": model.threshold_rule,
        "inference": _serialize_inference(model),
    }


def serialize_coefficients(model: FittedModel) -> dict[str, Any]:
    """Return the JSON "intercept" and "coefficients" of `model`.

    The coefficients are keyed by term name. With more than two classes, both are keyed by class.
    """
    class_keys = list(map(str, model.classes))
    intercepts = [block[0] for block in model.theta]
    coefficients = [dict(zip(model.names, block[1:])) for block in model.theta]
    return {
        "intercept": key_by_class(class_keys, intercepts),
        "coefficients": key_by_class(class_keys, coefficients),
    }


def serialize_provenance(model: FittedModel) -> dict[str, object]:
    """Return the JSON "purelr_version" and "training_file" of `model`."""
    training_file = model.inference.training_file
    file_entry = None
    if training_file is not None:
        file_entry = {"name": training_file.name, "sha256": training_file.compute_sha256()}
    return {"purelr_version": model.inference.purelr_version, "training_file": file_entry}


def _serialize_encoder(encoder: Encoder) -> dict[str, object]:
    """Return the top-level keys that a model file stores for `encoder`, other than "classes"."""
    features = encoder.features
    has_only_feature_columns = encoder.table_columns == list(features)
    return {
        "has_intercept": encoder.intercept,
        "features": features,
        "terms": [
            serialize_term(name, term, features)
            for name, term in zip(encoder.term_names, encoder.terms)
        ],
        "offsets": [format_expression(expression, escape_name) for expression in encoder.offsets],
        **{role: encoder.roles.get(role) for role in ROLES},
        "given_as_values": [role for role, column in encoder.roles.items() if column is None],
        "positions": None if has_only_feature_columns else encoder.table_columns,
        "formula": encoder.formula,
        "dot": encoder.dot_columns,
        "omitted": encoder.omitted_terms,
        "had_names": encoder.had_column_names,
        "missing": encoder.missing_tokens,
        "spellings": encoder.level_aliases,
        "oddities": encoder.format_deviations,
        "decimal": encoder.decimal,
        "decimal_stated": encoder.is_decimal_explicit,
        "zero_based": encoder.is_zero_based,
        "fold_codes": encoder.casefold_codes,
        "fill_values": encoder.fill_values,
        "penalty_scales": encoder.penalty_scales,
    }


def serialize_term(name: str, term: Term, features: Mapping[str, list[str] | None]) -> object:
    """Return `name` if `term` is just the column of that name, and otherwise its name and factors.

    `features` has the levels of each categorical column.
    """
    if term == (Factor(make_name_node(name)),):
        return name
    factors = []
    for factor in term:
        level = None
        if factor.level is not None:
            level = get_factor_levels(factor, features)[factor.level]
        expression = format_expression(factor.expression, escape_name)
        factors.append({"expression": expression, "level": level})
    return {"name": name, "factors": factors}


def _serialize_inference(model: FittedModel) -> dict[str, object]:
    """Return the "inference" object that a model file stores for `model`."""
    inference = model.inference
    return {
        "rows": inference.row_count,
        "total_weight": inference.total_weight,
        "log_likelihood": inference.log_likelihood,
        "null_log_likelihood": inference.null_log_likelihood,
        "saturated_log_likelihood": inference.saturated_log_likelihood,
        "dropped": inference.dropped_row_count,
        "held_out": inference.holdout_row_count,
        "errors": inference.covariance_type,
        "clusters": inference.cluster_count,
        "std_errors": inference.std_errors,
        "correlations": inference.correlations,
        "profile": inference.profile_intervals,
        "tests": inference.likelihood_ratio_tests,
        "cv": inference.cv_results,
        "standard_deviations": inference.standard_deviations,
        "df": inference.degrees_of_freedom,
        "imported": inference.is_imported,
        "fair_holdout": inference.holdout_version >= 4,
        "holdout_version": inference.holdout_version,
        "cluster_errors": inference.cluster_error_type,
        "imputed": inference.imputed_row_count,
        "folds": inference.fold_count,
        "cross_validated": inference.cross_validated,
        "holdout_metrics": model.holdout_metrics,
    }
