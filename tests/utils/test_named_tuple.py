"""`utils.named_tuple.NamedTuple` behaves like the standard class."""

from __future__ import annotations

import pickle

import pytest

from purelr.utils.named_tuple import NamedTuple


class Interval(NamedTuple):
    """A closed interval."""

    lower: float
    upper: float = 1.0

    @property
    def width(self):
        return self.upper - self.lower

    @classmethod
    def from_point(cls, value):
        return cls(value, value)


def test_class_has_fields_defaults_methods_and_docstring():
    assert Interval(0.25) == (0.25, 1.0)
    assert Interval(0.25)._replace(upper=2.0).width == 1.75
    assert repr(Interval.from_point(3)) == "Interval(lower=3, upper=3)"
    assert Interval.__doc__ == "A closed interval."
    assert Interval.__annotations__ == {"lower": "float", "upper": "float"}


def test_instance_can_be_pickled():
    copy = pickle.loads(pickle.dumps(Interval(0.5)))
    assert type(copy) is Interval
    assert copy == (0.5, 1.0)


def test_required_field_after_default_is_rejected():
    with pytest.raises(TypeError, match="must come last"):

        class Invalid(NamedTuple):
            first: int = 0
            second: int
