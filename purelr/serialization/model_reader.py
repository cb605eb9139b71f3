"""Reading and validating a model file of any released version. See docs/reference/model-file.md."""

from __future__ import annotations

import os
import re
from functools import partial
from typing import Any

from purelr.errors import InputError, quote_value
from purelr.formula.expansion import validate_arithmetic
from purelr.formula.expressions import (
    Node,
    format_expression,
    get_column_names,
    make_name_node,
    parse_formula,
)
from purelr.model.fitted_model import (
    CLUSTER_ERROR_TYPES,
    COVARIANCE_TYPES,
    HOLDOUT_VERSIONS,
    FittedModel,
    Inference,
)
from purelr.model.training_file import TrainingFile
from purelr.options.definitions import PERSISTED_OPTION_NAMES, ROLES, Options
from purelr.options.validators import split_threshold_rule
from purelr.preprocessing.encoder import Encoder, Factor, Term, get_factor_levels
from purelr.readers.number_parsing import DECIMAL_SEPARATORS
from purelr.readers.table import MAX_VALUES
from purelr.serialization.metric_validators import is_cross_validated_dict, is_evaluation_dict
from purelr.serialization.migrations import Content, migrate_content
from purelr.serialization.model_writer import FORMAT, VERSION
from purelr.serialization.validators import (
    Validator,
    allow_null,
    is_boolean,
    is_count,
    is_dict,
    is_feature_mapping,
    is_label,
    is_non_negative,
    is_null,
    is_number,
    is_positive,
    is_string,
    is_string_list,
    make_choice_validator,
    make_dict_validator,
    make_list_validator,
    read_field,
)
from purelr.utils.json_compat import loads

MAX_FILE_SIZE = 500_000_000  # bytes, which is enough for the most terms that a fit can have
CHUNK_SIZE = 1 << 20  # A read allocates all the bytes that it requests, however few there are.
MAX_DEGREES_OF_FREEDOM = MAX_VALUES  # There are no more than clusters, which are at most the rows.

Features = dict[str, "list[str] | None"]  # by column: its levels, or None if it is numeric


def load_model(path: str | os.PathLike[str]) -> FittedModel:
    """Return the model in the file `path`, or raise InputError if it is not a valid model file."""
    return deserialize_model(read_json_object(path), path)


def read_json_object(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the JSON object in the file `path`, or raise InputError if it has anything else."""
    file_bytes = bytearray()
    with open(path, "rb") as file:
        reported_size = os.fstat(file.fileno()).st_size  # It is 0 for a pipe.
        while chunk := file.read(CHUNK_SIZE):
            file_bytes += chunk
            if max(reported_size, len(file_bytes)) > MAX_FILE_SIZE:
                raise InputError(f"{path}: too large to be a model file.")
    try:
        content = loads(file_bytes, object_pairs_hook=_build_unique_dict)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a model file, or corrupt: {error}.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: not a model file: expected one JSON object.")
    return content


def _build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict, or raise ValueError if a key is repeated."""
    content = dict(pairs)
    if len(content) < len(pairs):
        raise ValueError("an object has a duplicate key")
    return content


def deserialize_model(content: dict[str, Any], path: str | os.PathLike[str]) -> FittedModel:
    """Return the model that `content` describes, or raise an InputError that names `path`."""
    if content.get("format") != FORMAT:
        raise InputError(f"{path}: not a model file that purelr saved.")
    version = content.get("version", 0)
    if is_count(version) and version > VERSION:
        raise InputError(
            f"{path}: format version {version} is newer than this purelr reads ({VERSION}). "
            "Upgrade purelr."
        )
    try:
        return _read_model(content)
    except InputError as error:
        raise InputError(f"{path}: the model file is corrupt: {error.message}") from None


def _read_model(content: Content) -> FittedModel:
    """Migrate and validate `content`, and return its model."""
    version = read_field(content, "version", lambda value: is_count(value) and value > 0)
    content = migrate_content(content, version)
    encoder = _read_encoder(content)
    options = _read_options(content)
    theta = _read_theta(content, encoder)
    inference_content = read_field(content, "inference", is_dict)
    inference = _read_inference(inference_content, encoder, options.has_penalty)
    inference = inference._replace(
        threshold_rule=read_field(content, "threshold_rule", allow_null(_is_threshold_rule)),
        training_file=_read_training_file(content),
        purelr_version=read_field(content, "purelr_version", allow_null(is_string)),
    )
    _check_inference_matches_options(inference, options)
    return FittedModel(encoder, theta, options.get_persisted_values(), inference)


def _check_inference_matches_options(inference: Inference, options: Options) -> None:
    """Raise InputError if `inference` has the results of a step that `options` rule out."""
    if inference.holdout_row_count and options.holdout is None:
        raise InputError(f'"holdout" is null, but "held_out" is {inference.holdout_row_count}.')
    for name, penalty in (("l2", options.l2), ("l1", options.l1)):
        if inference.cv_results and name in inference.cv_results[0] and not penalty:
            raise InputError(f'"{name}" is 0, but "cv" says that cross-validation selected it.')


def _read_theta(content: Content, encoder: Encoder) -> list[list[float]]:
    """Return θ from `content`, in the order of the classes and terms of `encoder`."""
    is_coefficient_dict = make_dict_validator(is_number, encoder.term_names)

    def read_per_score(key: str, is_valid: Validator) -> list[Any]:
        if len(encoder.classes) == 2:
            return [read_field(content, key, is_valid)]
        class_keys = list(map(str, encoder.classes))
        value_by_class = read_field(content, key, make_dict_validator(is_valid, class_keys))
        return [value_by_class[class_key] for class_key in class_keys]

    intercepts = read_per_score("intercept", is_number)
    coefficient_dicts = read_per_score("coefficients", is_coefficient_dict)
    return [
        [float(intercept), *(float(coefficients[name]) for name in encoder.term_names)]
        for intercept, coefficients in zip(intercepts, coefficient_dicts)
    ]


def _read_options(content: Content) -> Options:
    """Return the persisted options in `content`. Each must be present, in its canonical form."""
    options = Options("fit", **{name: content.get(name) for name in PERSISTED_OPTION_NAMES})
    for name, canonical_value in options.get_persisted_values().items():
        read_field(content, name, partial(_is_canonical_option, canonical_value))
    return options


def _is_canonical_option(canonical_value: object, value: object) -> bool:
    """Return whether `value` equals `canonical_value`. A saved penalty is never "cv"."""
    return value == canonical_value and canonical_value != "cv"


def _is_threshold_rule(value: Any) -> bool:
    """Return whether `value` is the text of a threshold rule."""
    try:
        return is_string(value) and bool(split_threshold_rule(value))
    except ValueError:
        return False


def _read_training_file(content: Content) -> TrainingFile | None:
    """Return the "training_file" of `content`, or None if it is null."""
    entry = read_field(content, "training_file", allow_null(is_dict))
    if entry is None:
        return None
    return TrainingFile(
        name=read_field(entry, "name", is_string),
        sha256=read_field(entry, "sha256", allow_null(_is_sha256)),
    )


def _is_sha256(value: Any) -> bool:
    """Return whether `value` is a SHA-256 digest in lowercase hexadecimal."""
    return is_string(value) and re.fullmatch("[0-9a-f]{64}", value) is not None


# The encoder


def _read_encoder(content: Content) -> Encoder:
    """Return the encoder that the top-level keys of `content` describe."""
    features = read_field(content, "features", is_feature_mapping)
    roles = _read_roles(content)
    term_names = []
    terms = []
    for entry in read_field(content, "terms", make_list_validator(_is_term_entry)):
        name, term = _read_term(entry, features)
        term_names.append(name)
        terms.append(term)
    if len(set(term_names)) < len(term_names) or "intercept" in term_names:
        raise InputError('"terms" has a duplicate name, or the reserved name "intercept".')
    if "label" not in roles:
        raise InputError("there is no label.")
    if roles["label"] in features:
        raise InputError(f"the label {quote_value(roles['label'])} is also a feature.")

    return Encoder(
        classes=read_field(content, "classes", _is_class_list),
        roles=roles,
        features=features,
        term_names=term_names,
        terms=terms,
        offsets=[
            _parse_offset(text, features) for text in read_field(content, "offsets", is_string_list)
        ],
        intercept=read_field(content, "has_intercept", is_boolean),
        formula=read_field(content, "formula", allow_null(is_string)),
        dot_columns=read_field(content, "dot", is_string_list),
        omitted_terms=read_field(content, "omitted", is_string_list),
        table_columns=(
            read_field(content, "positions", allow_null(is_string_list)) or list(features)
        ),
        had_column_names=read_field(content, "had_names", allow_null(is_boolean)),
        missing_tokens=read_field(content, "missing", allow_null(is_string_list)),
        level_aliases=read_field(content, "spellings", partial(_is_alias_mapping, features)),
        format_deviations=read_field(content, "oddities", is_string_list),
        decimal=read_field(
            content, "decimal", allow_null(make_choice_validator(DECIMAL_SEPARATORS))
        ),
        is_decimal_explicit=read_field(content, "decimal_stated", is_boolean),
        # One release changed both the holdout's algorithm and the grouping of clusters.
        casefold_clusters=read_field(
            read_field(content, "inference", is_dict), "fair_holdout", is_boolean
        ),
        is_zero_based=read_field(content, "zero_based", allow_null(is_boolean)),
        casefold_codes=read_field(content, "fold_codes", is_boolean),
        fill_values=read_field(
            content, "fill_values", allow_null(partial(_is_fill_mapping, features))
        ),
        penalty_scales=read_field(
            content, "penalty_scales", allow_null(make_dict_validator(is_positive, term_names))
        ),
    )


def _read_roles(content: Content) -> dict[str, str | None]:
    """Return the column name of each role in `content`, or None if it was passed as values."""
    is_role_list = make_list_validator(make_choice_validator(ROLES))
    array_roles = read_field(content, "given_as_values", is_role_list)
    roles = {}
    for role in ROLES:
        column_name = read_field(content, role, allow_null(is_string))
        if column_name is not None or role in array_roles:
            roles[role] = column_name
    return roles


def _is_class_list(value: Any) -> bool:
    """Return whether `value` is a list of at least two distinct labels."""
    is_label_list = make_list_validator(is_label)
    return is_label_list(value) and len(value) >= 2 and len(set(value)) == len(value)


def _is_alias_mapping(features: Features, value: Any) -> bool:
    """Return whether `value` maps each column's aliases to levels that it has in `features`."""
    is_nested_string_dict = make_dict_validator(make_dict_validator(is_string))
    return is_nested_string_dict(value) and all(
        set(level_by_alias.values()).issubset(features.get(column_name) or ())
        for column_name, level_by_alias in value.items()
    )


def _is_fill_mapping(features: Features, value: Any) -> bool:
    """Return whether `value` maps columns of `features` to a number, or to one of their levels."""
    if not is_dict(value) or not value.keys() <= features.keys():
        return False
    for column_name, fill_value in value.items():
        levels = features[column_name]
        is_valid = is_number(fill_value) if levels is None else fill_value in levels
        if not is_valid:
            return False
    return True


def _is_term_entry(value: Any) -> bool:
    """Return whether `value` is a column name, or an object that may describe a term."""
    return is_string(value) or is_dict(value)


def _is_factor_list(value: Any) -> bool:
    """Return whether `value` is a non-empty list of objects."""
    return isinstance(value, list) and len(value) >= 1 and all(map(is_dict, value))


def _read_term(entry: Any, features: Features) -> tuple[str, Term]:
    """Return the name and the factors of the term `entry`, whose columns must be in `features`."""
    if is_string(entry):
        _check_numeric_columns([entry], features)
        return entry, (Factor(make_name_node(entry)),)
    factor_entries = read_field(entry, "factors", _is_factor_list)
    factors = tuple(_read_factor(factor_entry, features) for factor_entry in factor_entries)
    return read_field(entry, "name", is_string), factors


def _read_factor(entry: Content, features: Features) -> Factor:
    """Return the factor `entry`, whose columns and level must be in `features`."""
    expression = _parse_expression(read_field(entry, "expression", is_string))
    level = read_field(entry, "level", allow_null(is_string))
    factor = Factor(expression)
    is_level_of_column = level is not None and factor.column in features
    if not is_level_of_column:
        _check_numeric_columns(get_column_names(expression), features)
    if level is None:
        return factor
    levels = get_factor_levels(factor, features)
    if level not in levels:
        raise InputError(
            f"{quote_value(level)} is not a level of {quote_value(format_expression(expression))}."
        )
    return factor._replace(level=levels.index(level))


def _parse_expression(text: str) -> Node:
    """Return the syntax tree of the arithmetic expression `text`."""
    _, right_side = parse_formula(f"~ {text}", str)
    return validate_arithmetic(right_side)


def _parse_offset(text: str, features: Features) -> Node:
    """Return the syntax tree of the offset `text`, whose columns must be numeric `features`."""
    expression = _parse_expression(text)
    _check_numeric_columns(get_column_names(expression), features)
    return expression


def _check_numeric_columns(column_names: list[str], features: Features) -> None:
    """Raise InputError unless each of `column_names` is a numeric column in `features`."""
    for name in column_names:
        if name not in features or features[name] is not None:
            raise InputError(
                f"a term or a formula requires the numeric column {quote_value(name)}."
            )


# The inference


def _read_inference(content: Content, encoder: Encoder, has_penalty: bool) -> Inference:
    """Return the "inference" object `content`, with list lengths that match `encoder`.

    A model that `has_penalty` must have no standard errors.
    """
    term_count = len(encoder.term_names)
    coefficients_per_class = term_count + 1 if encoder.intercept else term_count
    free_coefficient_count = coefficients_per_class * (len(encoder.classes) - 1)

    def make_vector_validator(is_valid: Validator) -> Validator:
        return make_list_validator(is_valid, free_coefficient_count)

    is_covariance_type: Validator = is_null
    is_std_error_list: Validator = is_null
    if content.get("errors") is not None and not has_penalty:
        is_covariance_type = make_choice_validator(COVARIANCE_TYPES)
        is_std_error_list = make_vector_validator(is_positive)
    is_cluster_count = is_count if content.get("errors") == "cluster" else allow_null(is_count)
    is_df_list = make_vector_validator(_is_degrees_of_freedom)
    is_correlation_matrix = make_vector_validator(make_vector_validator(is_number))
    is_interval_list = make_vector_validator(make_list_validator(allow_null(is_number), length=2))
    is_test_dict = make_dict_validator(_is_test_result)
    is_deviation_list = make_list_validator(is_non_negative, term_count)

    is_summary_dict = partial(is_cross_validated_dict, encoder.classes)
    is_metric_dict = partial(is_evaluation_dict, encoder.classes)

    # Only an imported model can lack training rows, and it then has no likelihoods.
    is_total_weight: Validator = is_positive
    is_likelihood: Validator = is_number
    if content.get("imported") and content.get("rows") == 0:
        is_total_weight = is_non_negative
        is_likelihood = is_null

    inference = Inference(
        row_count=read_field(content, "rows", is_count),
        total_weight=read_field(content, "total_weight", is_total_weight),
        log_likelihood=read_field(content, "log_likelihood", is_likelihood),
        null_log_likelihood=read_field(content, "null_log_likelihood", is_likelihood),
        saturated_log_likelihood=read_field(content, "saturated_log_likelihood", is_number),
        dropped_row_count=read_field(content, "dropped", is_count),
        holdout_row_count=read_field(content, "held_out", is_count),
        covariance_type=read_field(content, "errors", is_covariance_type),
        cluster_count=read_field(content, "clusters", is_cluster_count),
        std_errors=read_field(content, "std_errors", is_std_error_list),
        degrees_of_freedom=read_field(content, "df", allow_null(is_df_list)),
        correlations=read_field(content, "correlations", allow_null(is_correlation_matrix)),
        profile_intervals=read_field(content, "profile", allow_null(is_interval_list)),
        likelihood_ratio_tests=read_field(content, "tests", allow_null(is_test_dict)),
        cv_results=read_field(content, "cv", allow_null(_is_cv_result_list)),
        standard_deviations=read_field(
            content, "standard_deviations", allow_null(is_deviation_list)
        ),
        is_imported=read_field(content, "imported", is_boolean),
        holdout_version=read_field(
            content, "holdout_version", make_choice_validator(HOLDOUT_VERSIONS)
        ),
        cluster_error_type=read_field(
            content, "cluster_errors", allow_null(make_choice_validator(CLUSTER_ERROR_TYPES))
        ),
        imputed_row_count=read_field(content, "imputed", is_count),
        fold_count=read_field(content, "folds", allow_null(is_count)),
        cross_validated=read_field(content, "cross_validated", allow_null(is_summary_dict)),
        holdout_metrics=read_field(content, "holdout_metrics", allow_null(is_metric_dict)),
    )
    read_field(content, "fair_holdout", lambda value: value is (inference.holdout_version >= 4))
    if inference.profile_intervals:  # JSON stores each tuple as a list.
        intervals = [(low, high) for low, high in inference.profile_intervals]
        inference = inference._replace(profile_intervals=intervals)
    return inference


def _is_degrees_of_freedom(value: Any) -> bool:
    """Return whether `value` is a possible number of degrees of freedom."""
    return is_non_negative(value) and value <= MAX_DEGREES_OF_FREEDOM


def _is_test_result(value: Any) -> bool:
    """Return whether `value` is the result of one likelihood-ratio test."""
    has_test_keys = make_dict_validator(allow_null(is_number), ["df", "chi2", "p"])
    return has_test_keys(value) and is_number(value["chi2"])


def _is_cv_result_list(value: Any) -> bool:
    """Return whether `value` is a list of cross-validation results, all for l2 or all for l1."""
    for penalty_name in ("l2", "l1"):
        keys = [penalty_name, "log_loss", "std_error", "errors"]
        is_result_list = make_list_validator(make_dict_validator(is_non_negative, keys))
        if is_result_list(value) and all(result[penalty_name] for result in value):
            return True
    return False
