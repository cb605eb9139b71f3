"""The exception classes, and the functions that quote user-supplied values in error messages."""

from __future__ import annotations

from collections.abc import Callable, Sequence

# Option values that resolve an error when they are all added to the options of the failed call.
Suggestion = dict[str, object]

MAX_QUOTED_LENGTH = 60  # Longer values are truncated, so that the message stays readable.


class PurelrError(Exception):
    """The base class of the errors that purelr raises for its input.

    Attributes
    ----------
    message : str
        The description of the error, without the suggestions.
    remedies : list of dict
        Alternative suggestions. Each maps option names to values that resolve the error. Python
        shows them as keyword arguments, and the command line shows them as flags.

    Examples
    --------
    >>> print(PurelrError("the value is missing.", [{"drop_missing": True}, {"ignore": ["age"]}]))
    the value is missing.
    Try: drop_missing=True
    Or: ignore=['age']
    """

    def __init__(self, message: str, remedies: Sequence[Suggestion] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.remedies = list(remedies)

    def format_message(self, format_suggestion: Callable[[Suggestion], str]) -> str:
        """Return the message, followed by one line from `format_suggestion` per suggestion."""
        suggestion_lines = "\nOr: ".join(map(format_suggestion, self.remedies))
        if not suggestion_lines:
            return self.message
        return f"{self.message}\nTry: {suggestion_lines}"

    def __str__(self) -> str:
        return self.format_message(format_keywords)


class InputError(PurelrError, ValueError):
    """The data or an option is invalid or ambiguous. The message gives the location and the fix."""


class NoOptimum(PurelrError):
    """The objective has no unique minimum.

    Attributes
    ----------
    reason : str
        "one-class", "separated" or "collinear".
    columns : list of str
        Columns that are sufficient to cause the separation or the collinearity.
    """

    def __init__(
        self, message: str, reason: str, columns: list[str], remedies: Sequence[Suggestion] = ()
    ) -> None:
        super().__init__(message, remedies)
        self.args = (message, reason, columns)  # Unpickling passes `args` to the constructor.
        self.reason = reason
        self.columns = columns


class NotConverged(PurelrError, ArithmeticError):
    """The solver did not reach the optimum in float64, or float64 cannot represent the optimum."""


def format_keywords(suggestion: Suggestion) -> str:
    """Return `suggestion` as Python keyword arguments.

    >>> format_keywords({"standardize": True, "l2": "cv"})
    "standardize=True, l2='cv'"
    """
    return ", ".join(f"{name}={value!r}" for name, value in suggestion.items())


def format_name_list(names: Sequence[object], max_count: int = 12) -> str:
    """Return the first `max_count` of `names`, quoted, and the number of names omitted.

    >>> format_name_list(["a", "b", "c"], max_count=2)
    '"a", "b" and 1 more'
    """
    text = ", ".join(map(quote_value, names[:max_count]))
    if len(names) > max_count:
        text += f" and {len(names) - max_count} more"
    return text


def quote_value(value: object) -> str:
    """Return `value` in double quotes, truncated to MAX_QUOTED_LENGTH characters."""
    text = str(value)
    if len(text) > MAX_QUOTED_LENGTH:
        text = text[: MAX_QUOTED_LENGTH - len("...")] + "..."
    return f'"{text}"'
