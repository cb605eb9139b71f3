"""Parsing another library's intercept and coefficients, in the shapes that libraries use.

`parse_coefficients` validates them without a table, and `parse_theta` orders them for an encoder.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from purelr.errors import InputError, format_name_list, quote_value
from purelr.preprocessing.encoder import Encoder
from purelr.readers.array_like import convert_to_list, is_scalar
from purelr.readers.normalization import canonicalize_label, casefold_text
from purelr.solver import center_across_classes

MAX_LISTED_TERMS = 50  # in an error message, from which users copy the names
# The case-folded names in purelr, R, statsmodels, Stata and SPSS.
INTERCEPT_NAMES = ("intercept", "(intercept)", "const", "_cons", "constant")
# The optional keys of a coefficient file that are not also options with the same values.
COEFFICIENT_KEYS = ("classes", "baselines", "penalty_scales", "fill_values", "rows", "log_loss")


class CoefficientSet(NamedTuple):
    """The validated content of a coefficient file. A *row* has the coefficients of one class."""

    term_names: list[str] | None  # None if the coefficients are an unnamed list
    rows: list[list[float]]  # Each is in the order of `term_names`.
    row_labels: list[Any] | None  # the class of each row, or None if the rows are a list
    intercepts: list[float] | None  # None if there is no such key and no such term
    intercept_labels: list[Any] | None  # as `row_labels`, for `intercepts`

    # The optional keys, which docs/reference/coefficient-files.md defines.
    classes: list[Any] | None
    label: str | None
    formula: str | None
    baselines: dict[str, Any]
    penalty_scales: dict[str, float]
    fill_values: dict[str, Any]
    training_row_count: int | None
    log_loss: float | None


def split_keywords(
    intercept: Any, coefficients: Any, keywords: Mapping[str, Any]
) -> tuple[CoefficientSet, dict[str, Any]]:
    """Return the coefficient set of a Python call, and those of its `keywords` that are options.

    If `intercept` is None and `coefficients` has no intercept either, the options disable it.
    """
    content = {key: value for key, value in keywords.items() if key in COEFFICIENT_KEYS}
    option_values = {key: value for key, value in keywords.items() if key not in content}
    content["coefficients"] = coefficients
    if intercept is not None:
        content["intercept"] = intercept
    source = parse_coefficients(content)
    if source.intercepts is None:
        option_values["intercept"] = False
    return source, option_values


def parse_coefficients(content: Mapping[str, Any]) -> CoefficientSet:
    """Validate `content`, which has the keys of a coefficient file. Other keys are ignored."""
    if content.get("coefficients") is None:
        raise InputError('expected "coefficients", as numbers by term name or as a list.')
    row_labels, raw_rows = _split_class_rows(content["coefficients"])
    term_names, rows = _parse_rows(raw_rows)

    intercept_labels = row_labels
    intercepts = None
    if content.get("intercept") is not None:
        intercept_labels, intercepts = _parse_intercepts(content["intercept"])
        if len(intercepts) != len(rows):
            raise InputError(
                f"there are {len(intercepts)} intercepts and {len(rows)} rows of coefficients. "
                "Each row needs one intercept."
            )
    elif term_names and (index := _find_intercept_index(term_names)) is not None:
        del term_names[index]
        intercepts = [row.pop(index) for row in rows]
    elif "intercept" in content:
        intercepts = [0.0] * len(rows)

    classes = content.get("classes")
    if classes is not None:
        # NumPy scalars in a list become built-in values, which a model file can store.
        labels = convert_to_list(classes, "classes")
        classes = [label.item() if hasattr(label, "item") else label for label in labels]
        if not all(map(_is_cell_value, classes)):
            raise InputError(f"classes must be strings or numbers, got {quote_value(classes)}.")
    return CoefficientSet(
        term_names=term_names,
        rows=rows,
        row_labels=row_labels,
        intercepts=intercepts,
        intercept_labels=intercept_labels,
        classes=classes,
        label=_read_key(content, "label", "a column name", _is_string),
        formula=_read_key(content, "formula", "a string", _is_string),
        baselines=_read_mapping(content, "baselines", "a level", _is_cell_value),
        penalty_scales=_read_mapping(content, "penalty_scales", "a positive number", _is_positive),
        fill_values=_read_mapping(content, "fill_values", "a number or a level", _is_cell_value),
        training_row_count=_read_key(content, "rows", "a number of rows", _is_non_negative),
        log_loss=_read_key(content, "log_loss", "a non-negative number", _is_non_negative),
    )


def _split_class_rows(coefficients: Any) -> tuple[list[Any] | None, list[Any]]:
    """Return the class labels of `coefficients`, or None if it has none, and its rows."""
    if hasattr(coefficients, "iterrows"):  # a pandas DataFrame
        has_terms_as_index = _find_intercept_index(list(map(str, coefficients.index))) is not None
        frame = coefficients.T if has_terms_as_index else coefficients
        labels = frame.index.tolist()
        rows = [row for _, row in frame.iterrows()]
        # The label of a single row may be a caption, such as "estimate", and not a class.
        is_unlabeled = labels == list(range(len(labels))) or (has_terms_as_index and len(rows) == 1)
        return None if is_unlabeled else labels, rows
    labels, values = _split_labels(coefficients, "coefficients")
    if values and not any(map(is_scalar, values)):
        return labels, values
    return None, [coefficients if labels is not None else values]


def _split_labels(values: Any, parameter_name: str) -> tuple[list[Any] | None, list[Any]]:
    """Return the keys of `values`, or None if it is a plain sequence, and its items."""
    if hasattr(values, "items") and not _has_default_index(values):
        items = list(values.items())
        return [key for key, _ in items], [value for _, value in items]
    return None, convert_to_list(values, parameter_name)


def _parse_rows(raw_rows: list[Any]) -> tuple[list[str] | None, list[list[float]]]:
    """Return the term names that all `raw_rows` share, or None, and the rows in that order."""
    if not raw_rows:
        raise InputError("coefficients has no rows.")
    first_keys, first_values = _split_labels(raw_rows[0], "coefficients")
    rows = []
    for raw_row in raw_rows:
        keys, values = _split_labels(raw_row, "coefficients")
        if len(values) != len(first_values) or set(keys or ()) != set(first_keys or ()):
            raise InputError("every class must have coefficients for the same terms.")
        if keys and first_keys and keys != first_keys:
            value_by_key = dict(zip(keys, values))
            values = [value_by_key[key] for key in first_keys]
        rows.append(_convert_to_finite_floats(values))
    return None if first_keys is None else list(map(str, first_keys)), rows


def _parse_intercepts(intercept: Any) -> tuple[list[Any] | None, list[float]]:
    """Return the class labels of `intercept`, or None if it has none, and its values."""
    if is_scalar(intercept):
        return None, _convert_to_finite_floats([intercept])
    labels, values = _split_labels(intercept, "intercept")
    return labels, _convert_to_finite_floats(values)


def _find_intercept_index(term_names: list[str]) -> int | None:
    """Return the index of the intercept in `term_names`, or None if there is none."""
    indices = [j for j, name in enumerate(term_names) if casefold_text(name) in INTERCEPT_NAMES]
    if len(indices) > 1:
        names = format_name_list([term_names[j] for j in indices])
        raise InputError(f"there is more than one intercept: {names}.")
    return indices[0] if indices else None


def _read_key(
    content: Mapping[str, Any], key: str, description: str, is_valid: Callable[[Any], bool]
) -> Any:
    """Return `content[key]`, or None if it is absent. It must satisfy `is_valid`."""
    value = content.get(key)
    if value is not None and not is_valid(value):
        raise InputError(f"{key} must be {description}, got {quote_value(value)}.")
    return value


def _read_mapping(
    content: Mapping[str, Any], key: str, description: str, is_valid: Callable[[Any], bool]
) -> dict[str, Any]:
    """Return `content[key]` as a dict, whose values must satisfy `is_valid`. It may be absent."""
    mapping = _read_key(content, key, "a mapping by name", lambda value: hasattr(value, "items"))
    if mapping is None:
        return {}
    for name, value in mapping.items():
        if not is_valid(value):
            raise InputError(
                f"{key}: {quote_value(name)} must be {description}, got {quote_value(value)}."
            )
    return {str(name): value for name, value in mapping.items()}


def _is_string(value: Any) -> bool:
    return isinstance(value, str)


def _is_cell_value(value: Any) -> bool:
    return isinstance(value, str) or _is_finite_number(value)


def _is_non_negative(value: Any) -> bool:
    return _is_finite_number(value) and bool(value >= 0)


def _is_positive(value: Any) -> bool:
    return _is_finite_number(value) and bool(value > 0)


def _is_finite_number(value: Any) -> bool:
    try:
        return math.isfinite(value)
    except (TypeError, OverflowError):
        return False


def parse_theta(
    encoder: Encoder, intercept: Any, coefficients: Any, is_penalized: bool
) -> list[list[float]]:
    """Return `intercept` and `coefficients` as θ for the terms and classes of `encoder`.

    An `intercept` of None means 0. If K − 1 classes are given relative to the first and the
    objective `is_penalized`, θ is centered across the classes.
    """
    if len(encoder.classes) <= 2:
        intercept = 0.0 if intercept is None else intercept
        theta = [parse_parameter_vector(encoder, intercept, coefficients)]
    else:
        theta = _parse_multiclass_theta(encoder, intercept, coefficients, is_penalized)
    if not encoder.intercept and any(block[0] for block in theta):
        raise InputError("the objective has no intercept, but the model has one.")
    return theta


def _parse_multiclass_theta(
    encoder: Encoder, intercept: Any, coefficients: Any, is_penalized: bool
) -> list[list[float]]:
    """Return the result of `parse_theta` for an `encoder` with more than two classes."""
    class_count = len(encoder.classes)
    rows = _order_by_class(encoder, coefficients, "coefficients")
    if intercept is None:
        intercepts = [0.0] * len(rows)
    else:
        intercepts = _order_by_class(encoder, intercept, "intercept")
    if len(intercepts) != len(rows) or len(rows) not in (class_count, class_count - 1):
        raise InputError(
            f"there are {len(intercepts)} intercepts and {len(rows)} rows of coefficients. With "
            f"{class_count} classes, give {class_count} of each, or {class_count - 1} against the "
            "first class."
        )
    theta = [parse_parameter_vector(encoder, b, beta) for b, beta in zip(intercepts, rows)]
    if any(sum(map(abs, values)) == math.inf for values in zip(*theta)):
        raise InputError("the coefficients are so large that their sum over the classes overflows.")
    if len(theta) == class_count:
        return theta
    # Only the differences from the first class were given.
    theta.insert(0, [0.0] * len(theta[0]))
    return center_across_classes(theta) if is_penalized else theta


def _order_by_class(encoder: Encoder, values: Any, parameter_name: str) -> list[Any]:
    """Return `values`, a sequence or a dict by class, in the order of `encoder.classes`."""
    if not isinstance(values, dict):
        if hasattr(values, "to_numpy"):
            values = values.to_numpy()
        return convert_to_list(values, parameter_name)
    value_by_class = {canonicalize_label(label): value for label, value in values.items()}
    classes = list(map(canonicalize_label, encoder.classes))
    has_duplicates = len(value_by_class) != len(values)
    if has_duplicates or value_by_class.keys() not in (set(classes), set(classes[1:])):
        raise InputError(
            f"the {parameter_name} must be keyed by class: {format_name_list(encoder.classes)}."
        )
    return [value_by_class[label] for label in classes if label in value_by_class]


def parse_parameter_vector(encoder: Encoder, intercept: Any, coefficients: Any) -> list[float]:
    """Return [`intercept`, *`coefficients`] as floats, in the order of the terms of `encoder`.

    An outer list of one element is unwrapped.
    """
    if hasattr(coefficients, "items") and not _has_default_index(coefficients):
        values = _match_by_name(encoder, coefficients)
    else:
        values = _match_by_position(encoder, coefficients)
    if hasattr(intercept, "tolist"):
        intercept = intercept.tolist()
    if isinstance(intercept, (list, tuple)) and len(intercept) == 1:
        intercept = intercept[0]
    return _convert_to_finite_floats([intercept, *values])


def _match_by_name(encoder: Encoder, coefficients: Any) -> list[Any]:
    """Return the values of the mapping `coefficients`, in the order of the terms of `encoder`."""
    value_by_name = {str(name): value for name, value in coefficients.items()}
    term_names = set(encoder.term_names)
    if value_by_name.keys() != term_names:
        # Other libraries name a boolean column's term after the column, as for a numeric one.
        aliases = {casefold_text(name).removesuffix("=true"): name for name in encoder.term_names}
        aliases.update({casefold_text(name): name for name in encoder.term_names})
        value_by_name = {
            aliases.get(casefold_text(name), name): value for name, value in value_by_name.items()
        }
    if value_by_name.keys() != term_names or len(value_by_name) != len(coefficients):
        mismatched_names = format_name_list(sorted(value_by_name.keys() ^ term_names))
        raise InputError(
            f"the coefficients' names do not match: {mismatched_names}. {_describe_terms(encoder)}"
        )
    return [value_by_name[name] for name in encoder.term_names]


def _match_by_position(encoder: Encoder, coefficients: Any) -> list[Any]:
    """Return the sequence `coefficients` as a list with a value for each term of `encoder`."""
    values = convert_to_list(coefficients, "coefficients")
    names = encoder.term_names
    if len(values) == 1 and hasattr(values[0], "__iter__"):
        values = convert_to_list(values[0], "coefficients")
    if any(levels and not _is_boolean_feature(levels) for levels in encoder.features.values()):
        raise InputError(
            "with categorical features, coefficients must be keyed by name. "
            + _describe_terms(encoder)
        )
    if len(values) > len(names) > 0 and all(map(str.isdecimal, names)):
        # A large LIBSVM index that never occurs has no term, but a dense list has a 0 for it.
        first_index = 0 if encoder.is_zero_based else 1
        positions = [int(name) - first_index for name in names]
        term_values = [values[j] for j in positions if j < len(values)]
        are_others_zero = sum(map(bool, term_values)) == sum(map(bool, values))
        if len(values) == positions[-1] + 1 and are_others_zero:
            values = term_values
    if len(values) != len(names):
        raise InputError(
            f"there are {len(values)} coefficients, not {len(names)}. {_describe_terms(encoder)}"
        )
    return values


def _is_boolean_feature(levels: list[str]) -> bool:
    """Return whether `levels` are false and true, so that their one term's position is clear."""
    return list(map(casefold_text, levels)) == ["false", "true"]


def _describe_terms(encoder: Encoder) -> str:
    """Return a sentence that lists the terms of `encoder`."""
    return f"The terms are {format_name_list(encoder.term_names, MAX_LISTED_TERMS)}."


def _has_default_index(series: Any) -> bool:
    """Return whether `series` is a pandas Series with the index 0, 1, 2, …"""
    return hasattr(series, "tolist") and list(series.keys()) == list(range(len(series)))


def _convert_to_finite_floats(values: list[Any]) -> list[float]:
    """Return `values` as floats, or raise InputError if any is not a finite number."""
    for value in values:
        if not _is_finite_number(value):
            raise InputError(
                f"the intercept and coefficients must be finite numbers, got {value!r:.60}."
            )
    return list(map(float, values))
