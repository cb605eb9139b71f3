"""Format an error's suggestions as flags that can be appended to the command line."""

from __future__ import annotations

import os
import re
from argparse import Namespace

from purelr.errors import PurelrError, Suggestion


def format_error(error: PurelrError, args: Namespace) -> str:
    """Return the message of `error`, followed by its suggestions as flags.

    `args` are the parsed flags. A suggestion is omitted if the command does not have all of its
    flags, or if it would change nothing.
    """
    current_values = vars(args)
    suggestions = []
    for suggestion in error.remedies:
        if not all(name in current_values for name in suggestion):
            continue
        changes = _remove_current_values(suggestion, current_values)
        if changes:
            suggestions.append(changes)
    return PurelrError(error.message, suggestions).format_message(format_flags)


def _remove_current_values(suggestion: Suggestion, current_values: dict[str, object]) -> Suggestion:
    """Return the part of `suggestion` that is not already in `current_values`.

    A repeated list flag extends its list, so only the new items of a list are needed.
    """
    changes: Suggestion = {}
    for name, value in suggestion.items():
        current_value = current_values[name]
        if isinstance(value, list) and isinstance(current_value, list):
            new_items = [item for item in value if item not in current_value]
            if new_items:
                changes[name] = new_items
        elif value != current_value:
            changes[name] = value
    return changes


def format_flags(suggestion: Suggestion) -> str:
    """Return the option values in `suggestion` as flags, quoted for this platform's shell.

    >>> format_flags({"ignore": ["a", "b"], "header": False, "drop_missing": True, "l2": "cv"})
    '--ignore a,b --no-header --drop-missing --l2 cv'
    """
    return " ".join(_format_flag(name, value) for name, value in suggestion.items())


def _format_flag(option_name: str, value: object) -> str:
    """Return the flag that sets `option_name` to `value`."""
    flag_name = option_name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag_name}" if value else f"--no-{flag_name}"
    text = ",".join(map(_quote_list_item, value)) if isinstance(value, list) else str(value)
    # As a separate argument, a value that starts with "-" would be parsed as a flag.
    separator = "=" if text.startswith("-") else " "
    quote_argument = quote_for_cmd if os.name == "nt" else quote_for_posix
    return f"--{flag_name}{separator}{quote_argument(text)}"


def _quote_list_item(item: str) -> str:
    """Return `item` quoted as a CSV field, for a comma-separated list."""
    if "," in item or '"' in item:
        return '"' + item.replace('"', '""') + '"'
    return item


def _is_shell_safe(text: str) -> bool:
    """Return whether `text` is one shell argument without quoting."""
    return re.fullmatch(r"[\w.,:=/+-]+", text) is not None


def quote_for_posix(text: str) -> str:
    """Return `text` as one argument for a POSIX shell.

    This replaces `shlex.quote`, which a minimal Python installation does not have.
    """
    if _is_shell_safe(text):
        return text
    return "'" + text.replace("'", "'\"'\"'") + "'"


def quote_for_cmd(text: str) -> str:
    """Return `text` as one argument for Windows' cmd.exe.

    cmd.exe expands %NAME% even inside quotes, so each % is escaped as ^% outside the quotes.

    >>> print(quote_for_cmd('5% "off"'))
    "5"^%" ""off""\"
    """
    if _is_shell_safe(text):
        return text
    if not text:
        return '""'
    return "^%".join(_quote_cmd_segment(segment) for segment in text.split("%"))


def _quote_cmd_segment(segment: str) -> str:
    """Return `segment`, which has no %, in double quotes. An empty segment needs none."""
    if not segment:
        return ""
    # Backslashes are literal, except in a run that precedes a quote, so such a run is doubled.
    escaped_segment = re.sub(r'(\\+)(?="|$)', r"\1\1", segment)
    escaped_segment = escaped_segment.replace('"', '""')
    return f'"{escaped_segment}"'
