"""The types of option values: validation of Python values, and parsing of command-line text."""

from __future__ import annotations

import csv
import math
import operator
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from purelr.utils.named_tuple import NamedTuple

MAX_PENALTY = 1e200  # The product of a penalty and a coefficient must not overflow.


class OptionType(NamedTuple):
    """The set of values that an option accepts.

    `validate` converts a Python value to its canonical form, and `parse` converts a command-line
    argument to a Python value. Both raise TypeError or ValueError for an invalid value. The caller
    builds the error message from `description`.
    """

    metavar: str  # The placeholder for the value in the help text.
    description: str  # Completes the sentence "<option> must be ...".
    validate: Callable[[Any], Any]
    parse: Callable[[str], Any] = str


def make_string_type(metavar: str) -> OptionType:
    """Return the type that accepts any string, and is shown as `metavar` in the help text."""

    def validate_string(value: Any) -> str:
        if not isinstance(value, str):
            raise TypeError
        return value

    return OptionType(metavar=metavar, description="a string", validate=validate_string)


def make_choice_type(*choices: str) -> OptionType:
    """Return the type that accepts one of the strings in `choices`."""

    def validate_choice(value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            raise ValueError
        return value

    return OptionType(
        metavar="|".join(choices),
        description=f"one of {', '.join(choices)}",
        validate=validate_choice,
    )


def make_float_type(
    metavar: str, description: str, is_allowed: Callable[[float], bool]
) -> OptionType:
    """Return the type that accepts a float for which `is_allowed` returns True.

    `metavar` and `description` are as in `OptionType`.
    """

    def validate_float(value: Any) -> float:
        # `float` would also accept numeric strings and NumPy arrays of one element.
        if isinstance(value, (str, bytes)) or getattr(value, "ndim", 0) != 0:
            raise TypeError
        number = float(value)
        if not is_allowed(number):
            raise ValueError
        return number

    return OptionType(metavar, description, validate=validate_float, parse=float)


def make_integer_type(
    metavar: str, description: str, is_allowed: Callable[[int], bool]
) -> OptionType:
    """Return the type that accepts an integer for which `is_allowed` returns True.

    `metavar` and `description` are as in `OptionType`.
    """

    def validate_integer(value: Any) -> int:
        number = operator.index(value)
        if not is_allowed(number):
            raise ValueError
        return number

    return OptionType(metavar, description, validate=validate_integer, parse=int)


def make_union_type(base_type: OptionType, literal: str) -> OptionType:
    """Return the type that accepts a value of `base_type` or the string `literal`, such as "cv"."""

    def validate_union(value: Any) -> Any:
        if isinstance(value, str) and value == literal:
            return literal
        return base_type.validate(value)

    def parse_union(text: str) -> Any:
        return literal if text == literal else base_type.parse(text)

    return OptionType(
        metavar=f"{base_type.metavar}|{literal}",
        description=f"{base_type.description}, or {literal}",
        validate=validate_union,
        parse=parse_union,
    )


def _accept_any_value(value: Any) -> Any:
    """Return `value` unchanged. It can only be validated against the data."""
    return value


def _validate_boolean(value: Any) -> bool:
    """Return `value` as a bool. It may also be 0, 1 or a NumPy boolean."""
    if value not in (True, False):
        raise ValueError
    return bool(value)


def _validate_list(value: Any) -> tuple[str, ...]:
    """Return `value` as a tuple of strings. A scalar or a string is a list of one item."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(map(str, value))
    return (str(value),)


def _parse_list(text: str) -> list[str]:
    """Return the comma-separated items of `text`. An item with a comma is in double quotes."""
    single_line = " ".join(text.split())
    items = next(csv.reader([single_line]))
    return [item for item in items if item.strip()]


def _validate_mapping(value: Any) -> dict[str, Any]:
    """Return the mapping `value` as a dict with string keys."""
    if not isinstance(value, Mapping):
        raise TypeError
    return {str(key): item for key, item in value.items()}


def _parse_baseline(text: str) -> dict[str, str]:
    """Return {column: level} for `text` of the form COLUMN=LEVEL."""
    column, level = text.split("=", 1)
    return {column: level}


def _validate_class_weights(value: Any) -> dict[str, float]:
    """Return the mapping `value` as a dict from class label to positive weight."""
    weights = _validate_mapping(value)
    return {label: POSITIVE.validate(weight) for label, weight in weights.items()}


def split_threshold_rule(rule: str) -> tuple[str, float]:
    """Return the name and the parameter of the threshold `rule`, or raise ValueError.

    The rule "f1" has no parameter, and gets 1.0.

    >>> split_threshold_rule("recall=0.9")
    ('recall', 0.9)
    """
    if rule == "f1":
        return rule, 1.0
    name, parameter_text = rule.split("=")
    parameter = float(parameter_text)
    is_valid_target = name in ("recall", "specificity", "precision") and 0 < parameter <= 1
    is_valid_cost = name == "cost" and 0 < parameter < math.inf
    if not (is_valid_target or is_valid_cost):
        raise ValueError
    return name, parameter


def _validate_threshold(value: Any) -> Any:
    """Return `value`, which is a probability or the text of a threshold rule."""
    if not isinstance(value, str):
        return PROBABILITY.validate(value)
    split_threshold_rule(value)
    return value


def _parse_threshold(text: str) -> float | str:
    """Return `text` as a number or, if it is not one, as a threshold rule."""
    try:
        return float(text)
    except ValueError:
        return text


def _parse_class_weights(text: str) -> dict[str, float]:
    """Return {label: weight} for `text` of the form A=1,B=4, with no repeated label."""
    pairs = [item.rsplit("=", 1) for item in _parse_list(text)]
    weights = {label.strip(): float(weight) for label, weight in pairs}
    if not weights or len(weights) != len(pairs):
        raise ValueError
    return weights


BOOLEAN = OptionType("", "True or False", validate=_validate_boolean)
FILE = OptionType("FILE", "a path", validate=os.fspath)
LABEL = OptionType("LABEL", "a class label", validate=_accept_any_value)
COLUMN = OptionType("COL", "a column name or a sequence of values", validate=_accept_any_value)
LIST = OptionType("A,B", "a list", validate=_validate_list, parse=_parse_list)
BASELINES = OptionType(
    "COL=LEVEL",
    "COL=LEVEL or, in Python, a dict",
    validate=_validate_mapping,
    parse=_parse_baseline,
)
CLASS_WEIGHTS = OptionType(
    "A=1,B=4",
    "positive weights by class, such as no=1,yes=4",
    validate=_validate_class_weights,
    parse=_parse_class_weights,
)
INTEGER = make_integer_type("N", "an integer", lambda value: True)
POSITIVE_INTEGER = make_integer_type("N", "a positive integer", lambda value: value > 0)
POSITIVE = make_float_type("X", "a positive number", lambda value: value > 0)
PROBABILITY = make_float_type("P", "a probability from 0 to 1", lambda value: 0 <= value <= 1)
FRACTION = make_float_type("X", "a number between 0 and 1", lambda value: 0 < value < 1)
PENALTY = make_float_type("L", "a number from 0 to 1e200", lambda value: 0 <= value <= MAX_PENALTY)
THRESHOLD = OptionType(
    "P",
    "a probability from 0 to 1 or, when fitting, one of the rules recall=R, specificity=S, "
    "precision=P, f1 and cost=C",
    validate=_validate_threshold,
    parse=_parse_threshold,
)
