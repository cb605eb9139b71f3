"""The adapter for a port that is a module or object with a Python function for each operation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from purelr import core
from purelr.conformance.misnamed_operations import (
    accepts_arguments,
    check_function_names,
    get_signature,
)
from purelr.conformance.protocol import (
    OPERATIONS,
    PORT_OPTIONS,
    Capabilities,
    InvalidReplyError,
    Reply,
    Request,
)
from purelr.conformance.run_plan import RunPlan
from purelr.conformance.textbook import TEXTBOOK_FUNCTIONS, build_textbook_arguments
from purelr.errors import InputError
from purelr.utils.class_shape import split_theta

POSITIONAL_PARAMETERS = ("X", "y", "intercept", "coefficients")
DESCENT_KEYWORDS = ("alpha", "steps")
# The repr of an exception or a return value can contain a whole table.
MAX_EXCEPTION_CHARACTERS = 300
MAX_RESULT_CHARACTERS = 200

PortFunction = Callable[..., object]


class FunctionAdapter:
    """Calls the functions of `port`. Each declares `l2`, `weights` or `l1` by accepting it.

    Raises InputError if `port` has no operation of the convention of `plan`, or seems to have
    misnamed an operation or a keyword.
    """

    def __init__(self, port: object, plan: RunPlan) -> None:
        is_textbook = plan.convention == "textbook"
        parameters = {
            name: TEXTBOOK_FUNCTIONS[name].parameters if is_textbook else POSITIONAL_PARAMETERS
            for name in plan.operations
        }
        self._functions = _find_operations(port, parameters)
        if not plan.require:
            missing = {name: parameters[name] for name in parameters if name not in self._functions}
            check_function_names(
                port, missing, known_names=dir(core) if is_textbook else OPERATIONS
            )
            if not self._functions:
                raise InputError(
                    f"port has no operation. Define at least one of {', '.join(parameters)}."
                )

        self.capabilities: Capabilities = {name: set() for name in self._functions}
        if not is_textbook:
            for operation, function in self._functions.items():
                _check_unknown_keywords(operation, function)
                self.capabilities[operation] = _get_accepted_options(function)

    def send_request(self, request: Request) -> None:
        """Store `request` for `receive_reply`, which makes the call."""
        self._request = request

    def receive_reply(self) -> Reply:
        """Call the function for the stored request, and return its result as a flat list.

        Raises InvalidReplyError if the function raises an exception, modifies an argument, or
        returns something other than numbers or None.
        """
        request = self._request
        arguments = _build_arguments(request)
        positional, keywords = self._split_arguments(arguments, request)
        function = self._functions[request.function_name]
        try:
            # The conversion can raise the port's exceptions too, because an iterator is lazy.
            result = convert_to_lists(function(*positional, **keywords))
        except Exception as error:
            message = f"the port raised {error!r:.{MAX_EXCEPTION_CHARACTERS}}"
            raise InvalidReplyError(message) from error

        _check_arguments_unmodified(arguments, request)
        if result is None:
            return None
        return flatten_result(result, allow_rows=request.is_softmax or request.op == "hessian")

    def _split_arguments(
        self, arguments: dict[str, object], request: Request
    ) -> tuple[list[object], dict[str, object]]:
        """Return the positional and the keyword `arguments` of the function for `request`."""
        if request.textbook_function:
            return list(arguments.values()), {}
        keyword_names = list(self.capabilities[request.op])
        if request.op == "descend":
            keyword_names += DESCENT_KEYWORDS
        positional = [arguments[name] for name in POSITIONAL_PARAMETERS]
        return positional, {name: arguments[name] for name in keyword_names}


def _find_operations(
    port: object, parameters: dict[str, tuple[str, ...]]
) -> dict[str, PortFunction]:
    """Return the functions of `port` by name, for the operations with positional `parameters`."""
    functions: dict[str, PortFunction] = {}
    for operation, positional in parameters.items():
        function = getattr(port, operation, None)
        if not callable(function):
            continue
        # A `hessian` with another signature is a helper of the port's `fit`.
        is_protocol = positional == POSITIONAL_PARAMETERS
        if operation == "hessian" and is_protocol and not _has_operation_signature(function):
            continue
        if not accepts_arguments(function, positional):
            message = (
                f"port.{operation} must accept the arguments ({', '.join(positional)}), "
                f"but its signature is ({', '.join(get_signature(function).parameters)})."
            )
            follows_textbook = (
                is_protocol and next(iter(get_signature(function).parameters), "") == "theta"
            )
            raise InputError(message, [{"convention": "textbook"}] if follows_textbook else [])
        functions[operation] = function
    return functions


def _build_arguments(request: Request) -> dict[str, object]:
    """Return every argument that a function may receive for `request`, by name, in new lists."""
    if request.textbook_function:
        return build_textbook_arguments(request)
    intercept, coefficients = split_theta(request.theta)
    return {
        "X": list(map(list, request.X)),
        "y": list(request.y),
        "intercept": intercept,
        "coefficients": coefficients,
        "l2": request.l2,
        "weights": list(request.w),
        "l1": request.l1,
        "alpha": request.alpha,
        "steps": request.steps,
    }


def _check_arguments_unmodified(arguments: dict[str, object], request: Request) -> None:
    """Raise InvalidReplyError if `arguments` no longer have the values in `request`."""
    modified_names = [
        name
        for name, original in _build_arguments(request).items()
        if _is_modified(arguments[name], original)
    ]
    if modified_names:
        raise InvalidReplyError(
            f"the port modified its caller's {' and '.join(modified_names)}; modify a copy instead"
        )


def _is_modified(value: object, original: object) -> bool:
    try:
        return bool(value != original)
    except (ValueError, RuntimeError):  # A row was replaced by an array, which has no truth value.
        return True


def convert_to_lists(result: Any) -> Any:
    """Return `result` with its arrays, tuples and iterators converted to lists, at any depth."""
    if hasattr(result, "to_numpy") and hasattr(result, "columns"):  # A frame iterates its names.
        result = result.to_numpy()
    if hasattr(result, "tolist"):
        return result.tolist()
    if hasattr(result, "__iter__") and not isinstance(result, (str, bytes)):
        return list(map(convert_to_lists, result))
    return result


def flatten_result(result: Any, allow_rows: bool) -> list[float]:
    """Return `result` as floats. It is a number, a list, or with `allow_rows` a list of lists."""
    values = _ensure_list(result)
    if allow_rows:
        values = [value for row in values for value in _ensure_list(row)]
    try:
        if any(isinstance(value, (str, bytes)) for value in values):
            raise TypeError  # `float` would parse a string.
        return list(map(float, values))
    except (TypeError, ValueError, OverflowError):
        raise InvalidReplyError(
            f"expected a number, a flat sequence or None, got {result!r:.{MAX_RESULT_CHARACTERS}}"
        ) from None


def _ensure_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _get_accepted_options(function: PortFunction) -> set[str]:
    """Return the PORT_OPTIONS that `function` accepts."""
    parameters = get_signature(function).parameters
    options = {option for option in PORT_OPTIONS if option in parameters}
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        options |= {"l2", "weights"}  # `**keywords` does not declare l1, which few ports support.
    return options


def _has_operation_signature(function: PortFunction) -> bool:
    """Return whether `function` can be called with the arguments of an operation."""
    keywords = dict.fromkeys(_get_accepted_options(function))
    try:
        get_signature(function).bind(*POSITIONAL_PARAMETERS, **keywords)
    except TypeError:
        return False
    return True


def _check_unknown_keywords(operation: str, function: PortFunction) -> None:
    """Raise InputError if `function` has an unknown keyword, and omits `l2` or `weights`.

    A keyword such as `lam` may be meant as `l2`, which `operation` would then not be tested with.
    """
    accepted_options = _get_accepted_options(function)
    missing_options = [
        option
        for option in OPERATIONS[operation]
        if option != "l1" and option not in accepted_options
    ]
    unknown_keywords = _list_unknown_keywords(function)
    if missing_options and unknown_keywords:
        raise InputError(
            f"port.{operation} accepts {' and '.join(unknown_keywords)}, which check does not "
            f"recognize, but not {' or '.join(missing_options)}, which would not be tested. The "
            "recognized keywords are l2 and weights, l1 for fit, and alpha and steps for descend. "
            "Rename the parameters, or bind them with functools.partial."
        )


def _list_unknown_keywords(function: PortFunction) -> list[str]:
    """Return the parameters of `function` that neither `check` nor `functools.partial` sets."""
    parameters = get_signature(function).parameters
    known_keywords = set(PORT_OPTIONS)
    known_keywords.update(getattr(function, "keywords", ()))  # those of a `functools.partial`
    if "steps" in parameters:  # Without `steps`, `alpha` is scikit-learn's name for a penalty.
        known_keywords.update(DESCENT_KEYWORDS)

    unknown_keywords = []
    for index, (name, parameter) in enumerate(parameters.items()):
        is_keyword = parameter.kind is parameter.KEYWORD_ONLY or (
            parameter.kind is parameter.POSITIONAL_OR_KEYWORD
            and index >= len(POSITIONAL_PARAMETERS)
        )
        if is_keyword and name not in known_keywords:
            unknown_keywords.append(name)
    return unknown_keywords
