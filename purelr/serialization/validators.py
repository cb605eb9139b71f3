"""Predicates for the JSON values in a model file, which may have been corrupted or edited."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from typing import Any

from purelr.errors import InputError, quote_value

Validator = Callable[[Any], bool]


def read_field(parent: dict[str, Any], key: str, is_valid: Validator) -> Any:
    """Return `parent[key]`. Raise InputError if it is missing or does not satisfy `is_valid`."""
    if key not in parent or not is_valid(parent[key]):
        raise InputError(f"{quote_value(key)} is missing or invalid.")
    return parent[key]


def make_list_validator(is_valid: Validator, length: int | None = None) -> Validator:
    """Return a validator for a list whose items satisfy `is_valid`, of any specified `length`."""

    def is_valid_list(value: Any) -> bool:
        if not isinstance(value, list):
            return False
        if length is not None and len(value) != length:
            return False
        return all(map(is_valid, value))

    return is_valid_list


def make_dict_validator(is_valid: Validator, keys: Collection[str] | None = None) -> Validator:
    """Return a validator for a dict whose values satisfy `is_valid`, with any specified `keys`."""

    def is_valid_dict(value: Any) -> bool:
        if not isinstance(value, dict):
            return False
        if keys is not None and value.keys() != set(keys):
            return False
        return all(map(is_valid, value.values()))

    return is_valid_dict


def make_choice_validator(choices: Collection[object]) -> Validator:
    """Return a validator for a value that equals one of `choices`."""
    # This compares by equality, because a set or a dict would raise on an unhashable value.
    return lambda value: any(value == choice for choice in choices)


def allow_null(is_valid: Validator) -> Validator:
    """Return a validator that accepts null, and any value that satisfies `is_valid`."""
    return lambda value: value is None or is_valid(value)


def is_null(value: Any) -> bool:
    return value is None


def is_number(value: Any) -> bool:
    """Return whether `value` is an int or a float, but not a bool, within the range of a float."""
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def is_positive(value: Any) -> bool:
    return is_number(value) and value > 0


def is_non_negative(value: Any) -> bool:
    return is_number(value) and value >= 0


def is_count(value: Any) -> bool:
    """Return whether `value` is a non-negative int, but not a bool, within a float's range."""
    return type(value) is int and is_non_negative(value)


def is_label(value: Any) -> bool:
    """Return whether `value` is a class label that JSON can represent."""
    return isinstance(value, (str, bool)) or is_number(value)


def is_boolean(value: Any) -> bool:
    return isinstance(value, bool)


def is_string(value: Any) -> bool:
    return isinstance(value, str)


def is_dict(value: Any) -> bool:
    return isinstance(value, dict)


def is_string_list(value: Any) -> bool:
    return isinstance(value, list) and all(map(is_string, value))


def is_feature_mapping(value: Any) -> bool:
    """Return whether `value` maps each column to null, if it is numeric, or else to its levels."""
    return is_dict(value) and all(map(allow_null(_is_level_list), value.values()))


def _is_level_list(value: Any) -> bool:
    """Return whether `value` is a non-empty list of distinct strings."""
    return is_string_list(value) and len(value) >= 1 and len(set(value)) == len(value)
