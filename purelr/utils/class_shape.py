"""The shape of results for two classes and for more.

Internally, θ, z and whatever derives from them are lists with one entry for each *score*. A binary
model has one score, the log-odds of the positive class. A model of K > 2 classes has K scores.
Users get the single entry of a binary model by itself, and otherwise a list or a dict by class.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

Label = TypeVar("Label")
Value = TypeVar("Value")


def get_scored_classes(class_count: int) -> range:
    """Return the indices of the classes that have a score, in a model of `class_count` classes.

    >>> list(get_scored_classes(2)), list(get_scored_classes(3))
    ([1], [0, 1, 2])
    """
    return range(class_count) if class_count > 2 else range(1, 2)


def list_by_class(per_score: Sequence[Value]) -> Value | list[Value]:
    """Return the only entry of `per_score` for a binary model, and otherwise a list of them all.

    >>> list_by_class([0.5]), list_by_class([0.2, 0.3, 0.5])
    (0.5, [0.2, 0.3, 0.5])
    """
    return per_score[0] if len(per_score) == 1 else list(per_score)


def key_by_class(
    classes: Sequence[Label], per_score: Sequence[Value]
) -> Value | dict[Label, Value]:
    """Return the only entry of `per_score` for a binary model, and otherwise a dict by `classes`.

    >>> key_by_class(["no", "yes"], [0.5]), key_by_class("abc", [1, 2, 3])
    (0.5, {'a': 1, 'b': 2, 'c': 3})
    """
    return dict(zip(classes, per_score)) if len(classes) > 2 else per_score[0]


def transpose_to_rows(per_score: Sequence[list[Value]]) -> list[Value] | list[list[Value]]:
    """Return each row's value for a binary model, and otherwise its list of K values.

    `per_score` has a list of the rows' values for each score.

    >>> transpose_to_rows([[1, 2]]), transpose_to_rows([[1, 2], [3, 4], [5, 6]])
    ([1, 2], [[1, 3, 5], [2, 4, 6]])
    """
    if len(per_score) == 1:
        return per_score[0]
    return [list(row) for row in zip(*per_score)]


def split_theta(
    theta: Sequence[Sequence[float]],
) -> tuple[float | list[float], list[float] | list[list[float]]]:
    """Return `theta` as the public `intercept` and `coefficients`.

    >>> split_theta([[0.5, 1.0, 2.0]])
    (0.5, [1.0, 2.0])
    """
    intercepts = [block[0] for block in theta]
    coefficients = [list(block[1:]) for block in theta]
    return list_by_class(intercepts), list_by_class(coefficients)
