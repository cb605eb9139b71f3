"""Converting the content of an older model file to the current version, one version at a time.

Each migration adds the values that the older release assumed, so that predictions do not change.
"""

from __future__ import annotations

from typing import Any

from purelr.formula.expansion import expand_formula
from purelr.formula.expressions import (
    Node,
    escape_name,
    format_expression,
    get_column_names,
    parse_formula,
)
from purelr.preprocessing.contrasts import make_terms
from purelr.readers.normalization import casefold_text
from purelr.serialization.model_writer import serialize_term
from purelr.serialization.validators import (
    allow_null,
    is_dict,
    is_feature_mapping,
    is_number,
    is_string,
    is_string_list,
    make_dict_validator,
    read_field,
)

Content = dict[str, Any]  # a model file's JSON object, which has not been validated yet


def migrate_content(content: Content, version: int) -> Content:
    """Return `content`, which is from a file of `version`, as the current version stores it."""
    if version <= 1:
        content = _migrate_from_version_1(content)
    if version <= 2:
        content = _migrate_from_version_2(content)
    if version <= 3:
        content = _migrate_from_version_3(content)
    if version <= 4:
        content = _migrate_from_version_4(content)
    return content


def _migrate_from_version_1(content: Content) -> Content:
    """Return `content` as version 2.

    Version 1 had two classes and no penalty but L2, and keyed its standard errors by term name.
    """
    features = read_field(content, "features", is_feature_mapping)
    names, _ = make_terms(None, features, intercept=True)
    if content.get("has_intercept"):
        names = ["intercept", *names]
    inference = read_field(content, "inference", is_dict)
    std_errors = read_field(
        inference, "std_errors", allow_null(make_dict_validator(is_number, names))
    )
    return {
        **content,
        "positions": None,
        "formula": None,
        "offset": None,
        "trials": None,
        "missing": None,
        "decimal": None,
        "standardize": False,
        "firth": False,
        "decimal_stated": False,
        "dot": [],
        "omitted": [],
        "zero_based": None,
        "l1": 0.0,
        "inference": {
            **inference,
            "correlations": None,
            "profile": None,
            "tests": None,
            "cv": None,
            "saturated_log_likelihood": 0.0,
            "dropped": 0,
            "std_errors": None if std_errors is None else [std_errors[name] for name in names],
        },
    }


def _migrate_from_version_2(content: Content) -> Content:
    """Return `content` as version 3, which stores its terms and offsets explicitly."""
    terms, offsets = _rebuild_version_2_terms(content)
    is_penalized = content.get("l2") or content.get("l1")
    inference = {
        **read_field(content, "inference", is_dict),
        "held_out": 0,
        "errors": None if is_penalized else "model",
        "clusters": None,
        "standard_deviations": None,
    }
    if is_penalized and not terms:  # Version 2 wrongly saved standard errors for such a model.
        inference["std_errors"] = None
        inference["correlations"] = None
    return {
        **content,
        "failures": None,
        "cluster": None,
        "had_names": None,
        "class_weight": None,
        "holdout": None,
        "terms": terms,
        "offsets": offsets,
        "given_as_values": ["label"] if content.get("label") is None else [],
        "fold_codes": True,
        "seed": 0,
        "threshold": 0.5,
        "unseen": "error",
        "inference": inference,
    }


def _rebuild_version_2_terms(content: Content) -> tuple[list[object], list[str]]:
    """Return the serialized terms and offsets that version 2 derived from `content` on loading.

    It took the intercept from the formula, regardless of "has_intercept".
    """
    features = read_field(content, "features", is_feature_mapping)
    formula = read_field(content, "formula", allow_null(is_string))
    effects = None
    offsets: list[Node] = []
    has_intercept = True
    if formula is not None:
        names_by_casefold = {casefold_text(name): name for name in features}

        def resolve_name(name: str) -> Any:
            return names_by_casefold.get(casefold_text(name), name)

        _, right_side = parse_formula(formula, resolve_name)
        dot_columns = read_field(content, "dot", is_string_list)
        all_effects, offsets, has_intercept = expand_formula(right_side, dot_columns)
        # An effect was ignored if one of its columns is not among the features.
        effects = [
            effect
            for effect in all_effects
            if all(name in features for variable in effect for name in get_column_names(variable))
        ]

    omitted_names = set(read_field(content, "omitted", is_string_list))
    names, terms = make_terms(effects, features, has_intercept)
    serialized_terms = [
        serialize_term(name, term, features)
        for name, term in zip(names, terms)
        if name not in omitted_names
    ]
    return serialized_terms, [format_expression(offset, escape_name) for offset in offsets]


def _migrate_from_version_3(content: Content) -> Content:
    """Return `content` as version 4. In version 3, the covariance type implied the weight type."""
    inference = read_field(content, "inference", is_dict)
    array_roles = read_field(content, "given_as_values", is_string_list)
    has_weights = content.get("weight") is not None or "weight" in array_roles
    weight_type = None
    if has_weights and inference.get("errors"):
        weight_type = "counts" if inference["errors"] == "model" else "sampling"
    return {
        **content,
        "weights_are": weight_type,
        "spellings": {},
        "oddities": [],
        "inference": {**inference, "df": None, "imported": False, "fair_holdout": False},
    }


def _migrate_from_version_4(content: Content) -> Content:
    """Return `content` as version 5, which adds imputation, validation results and provenance."""
    inference = read_field(content, "inference", is_dict)
    return {
        **content,
        "purelr_version": None,
        "training_file": None,
        "fill_values": None,
        "penalty_scales": None,
        "threshold_rule": None,
        "inference": {
            **inference,
            "holdout_version": 4 if inference.get("fair_holdout") else 3,
            "cluster_errors": None,
            "imputed": 0,
            "folds": None,
            "cross_validated": None,
            "holdout_metrics": None,
        },
    }
