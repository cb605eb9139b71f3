"""The options and the dataset with which a saved model is verified.

The model supplies every setting that the user does not specify. An option may state the
objective, or say where a column is, but it may not change what the model predicts.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from purelr.errors import InputError
from purelr.model.fitted_model import FittedModel
from purelr.options.definitions import Options
from purelr.preprocessing.column_matching import open_table_for_encoder
from purelr.preprocessing.dataset import Dataset
from purelr.preprocessing.encoder import Encoder
from purelr.preprocessing.levels import LevelLookup
from purelr.preprocessing.pipeline import read_full_dataset
from purelr.readers.normalization import casefold_text
from purelr.readers.number_parsing import NumberFormat


def inherit_model_options(model: FittedModel, explicit_options: Options) -> Options:
    """Return the options with which `model` was fitted, overridden by `explicit_options`.

    Raises InputError if `model` was fitted by Firth's method, or if an option would change its
    predictions.
    """
    if model.options.firth:
        raise InputError(
            "a model fitted with firth cannot be verified: Firth's objective is not convex, so "
            "there is no proof of its optimum."
        )
    explicit_values = explicit_options.explicit_values
    for name, value in explicit_values.items():
        if not _agrees_with_encoder(name, value, model.encoder):
            raise _make_changed_model_error(name, value)
    # The model's terms are fixed, so none can be dropped as redundant.
    options = model.merge_options(explicit_options).replace(drop_redundant=None)

    # Drop each inherited option that the explicit options have made inapplicable.
    if "C" in explicit_values:
        options = options.replace(l2=explicit_values.get("l2"))
    if not options.has_penalty:
        options = options.replace(standardize=explicit_values.get("standardize"))
    if not options.holdout:
        options = options.replace(seed=explicit_values.get("seed"))
    if model.weight in options.ignore:
        options = options.replace(weights_are=explicit_options.weights_are)

    if model.inference.dropped_row_count and "drop_missing" not in explicit_values:
        options = options.replace(drop_missing=True)
    return options


def read_dataset_for_model(model: FittedModel, X: Any, options: Options) -> Dataset:
    """Return the table `X` encoded as for `model`, for the objective that `options` states."""
    encoder = model.encoder
    ignores_weight = _normalize_names([model.weight or ""]) <= _normalize_names(options.ignore)
    encoder = encoder._replace(
        intercept=encoder.intercept and options.intercept,
        roles={
            role: name
            for role, name in encoder.roles.items()
            if not (role == "weight" and ignores_weight)
        },
        penalty_scales=None if options.standardize else encoder.penalty_scales,
    )
    table = open_table_for_encoder(encoder, X, options)

    # Another offset column is a renaming only if the model's own is absent.
    offset_name = encoder.roles.get("offset")
    if offset_name and "offset" in options.explicit_values and table.has_column(offset_name):
        offset = options.offset
        if not isinstance(offset, str) or table.find_column(offset) != table.find_column(
            offset_name
        ):
            raise _make_changed_model_error("offset", offset)

    # The fit dropped any row whose cluster is missing, so that column is read even without a split.
    cluster_name = encoder.roles.get("cluster")
    if options.drop_missing and cluster_name and table.has_column(cluster_name):
        options = options.replace(cluster=options.explicit_values.get("cluster", cluster_name))
    return read_full_dataset(table, encoder, options)


def _agrees_with_encoder(name: str, value: Any, encoder: Encoder) -> bool:
    """Return whether the option `name`, set to `value`, leaves the predictions of `encoder`."""
    levels_by_column = {
        casefold_text(column): levels for column, levels in encoder.features.items()
    }
    features = set(levels_by_column)
    categorical_features = {column for column in features if levels_by_column[column]}
    if name == "formula":
        return "".join(value.split()) == "".join((encoder.formula or "").split())
    if name == "features":
        return _normalize_names(value) == features
    if name == "ignore":
        required_roles = [column for role, column in encoder.roles.items() if role != "weight"]
        required_columns = features | _normalize_names(filter(None, required_roles))
        return _normalize_names(value).isdisjoint(required_columns)
    if name == "categorical":
        return _normalize_names(value).isdisjoint(features - categorical_features)
    if name == "numeric":
        return _normalize_names(value).isdisjoint(categorical_features)
    if name == "baseline":
        candidates = {
            **levels_by_column,
            casefold_text(encoder.roles["label"] or ""): encoder.classes,
        }
        return all(
            _find_index(level, candidates.get(casefold_text(column)) or []) == 0
            for column, level in value.items()
        )
    if name == "positive":
        return len(encoder.classes) == 2 and _find_index(value, encoder.classes) == 1
    if name == "classes":
        indices = [_find_index(label, encoder.classes) for label in value]
        return indices == list(range(len(encoder.classes)))
    if name == "offset":
        return "offset" in encoder.roles
    if name == "missing" and encoder.fill_values:  # The tokens decide which cells are imputed.
        return encoder.missing_tokens is not None and set(value) <= set(encoder.missing_tokens)
    return True


def _normalize_names(names: Iterable[str]) -> set[str]:
    """Return the column `names` in the form in which they are compared."""
    return set(map(casefold_text, names))


def _find_index(label: object, names: Sequence[object]) -> int | None:
    """Return the index of the level or class in `names` that `label` denotes, if there is one."""
    return LevelLookup(names, NumberFormat(), casefold_codes=True).find_index(label)


def _make_changed_model_error(name: str, value: object) -> InputError:
    """Return the error for the option `name`, whose `value` contradicts the saved model."""
    setting = f"{name}={value!r}" if isinstance(value, (str, int, float)) else name
    return InputError(
        f"{setting} differs from the saved model, so the verdict would not be about that model's "
        f"predictions. Omit {name}, or import or fit the model again with it."
    )
