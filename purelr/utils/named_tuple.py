"""`typing.NamedTuple`, without its run-time checks of the annotations.

The standard class compiles each field's annotation, and imports `ast` to do so. That takes 7% of a
small fit. Type checkers see the standard class. A module that uses this one must have
`from __future__ import annotations`.
"""

from __future__ import annotations

from collections import namedtuple
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import NamedTuple as NamedTuple
else:

    class _NamedTupleMeta(type):
        """Turns the body of each subclass of `NamedTuple` into a `collections.namedtuple`."""

        def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, object]) -> type:
            if not bases:  # This is `NamedTuple` itself.
                return super().__new__(cls, name, bases, namespace)
            fields = list(namespace["__annotations__"])
            defaults = [namespace[field] for field in fields if field in namespace]
            if any(field in namespace for field in fields[: len(fields) - len(defaults)]):
                raise TypeError(f"the fields of {name} that have a default must come last.")
            tuple_class = namedtuple(name, fields, defaults=defaults)
            for attribute, value in namespace.items():
                if attribute not in fields:
                    setattr(tuple_class, attribute, value)
            return tuple_class

    class NamedTuple(metaclass=_NamedTupleMeta):
        """The base class of a named tuple whose fields are its annotated class attributes."""
