"""Detection of a function that seems to be an operation under another name.

`check` would ignore such a function, and so pass a port whose author believes it to be tested.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from difflib import get_close_matches

from purelr.errors import InputError

MIN_ABBREVIATION_LENGTH = 3  # as in `fit`, or `jac`
MIN_TYPO_SIMILARITY = 0.8


def check_function_names(
    port: object, parameters: Mapping[str, tuple[str, ...]], known_names: Collection[str]
) -> None:
    """Raise InputError or warn if `port` may implement a missing operation under another name.

    `parameters` has the positional parameters of each operation that `port` lacks. A function is
    ignored if it is private, is in `known_names`, or cannot be called with those parameters.
    """
    for name, function in _find_public_functions(port):
        if name in known_names:
            continue
        candidates = [
            operation
            for operation in parameters
            if accepts_arguments(function, parameters[operation])
        ]
        fix = "If it is a helper, start its name with _, or list the operations in require=[...]."
        operation = _find_similar_name(name, candidates)
        if operation:
            raise InputError(
                f"port.{name} would not be tested, and the port has no {operation}. If {name} is "
                f"that operation, rename it. {fix}"
            )
        first_parameters = tuple(get_signature(function).parameters)[:2]
        if any(first_parameters == parameters[operation][:2] for operation in candidates):
            warnings.warn(
                f"port.{name} is not tested, because its name is none of {', '.join(candidates)}. "
                f"{fix}",
                stacklevel=4,  # the caller of `check`
            )


def get_signature(function: Callable[..., object]) -> inspect.Signature:
    """Return the signature of `function`, or `(*arguments)` if it has none."""
    try:
        return inspect.signature(function)
    except ValueError:  # A compiled function may not expose its signature.
        return inspect.signature(lambda *arguments: None)


def accepts_arguments(function: Callable[..., object], positional: tuple[str, ...]) -> bool:
    """Return whether `function` takes the `positional` arguments, perhaps followed by others."""
    try:
        get_signature(function).bind_partial(*positional)
    except TypeError:
        return False
    return True


def _find_public_functions(port: object) -> Iterator[tuple[str, Callable[..., object]]]:
    """Yield the name and value of each public function of `port`, except a module's imports."""
    for name in dir(port):
        if name.startswith("_") or isinstance(inspect.getattr_static(port, name, None), property):
            continue
        function = getattr(port, name, None)
        if not callable(function) or inspect.isclass(function):
            continue
        if not inspect.ismodule(port) or getattr(function, "__module__", None) == port.__name__:
            yield name, function


def _find_similar_name(name: str, operations: list[str]) -> str:
    """Return the one of `operations` that `name` abbreviates, extends or misspells, or ""."""
    name = name.lower()
    for operation in operations:
        is_abbreviation = len(name) >= MIN_ABBREVIATION_LENGTH and operation.startswith(name)
        if is_abbreviation or operation in name:
            return operation
    matches = get_close_matches(name, operations, n=1, cutoff=MIN_TYPO_SIMILARITY)
    return matches[0] if matches else ""
