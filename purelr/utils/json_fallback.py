"""Replacements for `json.dumps` and `json.loads`, for a minimal Python without the `json` module.

They support only the keyword arguments that purelr uses. The parser never evaluates its input.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

STRING_PATTERN = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
NUMBER_PATTERN = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
# A token is a string, a number, a keyword, or any other character that is not whitespace.
TOKEN_PATTERN = rf"{STRING_PATTERN}|{NUMBER_PATTERN}|[a-zA-Z-]+|[^ \t\n\r]"

# The characters that have a two-character escape, and the character that follows the backslash.
SHORT_ESCAPES = {'"': '"', "\\": "\\", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
KEYWORD_VALUES = {"true": True, "false": False, "null": None}
# The tokens that `json` uses for non-finite floats, by their `repr`. They are not standard JSON.
NON_FINITE_TOKENS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def dumps(value: Any, indent: int | None = None, allow_nan: bool = True) -> str:
    """Return `value` as ASCII JSON, on one line or with `indent` spaces per nesting level.

    A non-finite float raises ValueError unless `allow_nan` is true.
    """
    if isinstance(value, str):
        return '"' + re.sub(r'["\\]|[^ -~]', _escape_character, value) + '"'
    if isinstance(value, (list, tuple)):
        items = [dumps(item, indent, allow_nan) for item in value]
        return "[" + _join_items(items, indent) + "]"
    if isinstance(value, dict):
        members = [
            f"{_encode_key(key)}: {dumps(item, indent, allow_nan)}" for key, item in value.items()
        ]
        return "{" + _join_items(members, indent) + "}"
    return _encode_scalar(value, allow_nan)


def loads(
    text: str | bytearray,
    object_pairs_hook: Callable[[Any], Any] = dict,
    parse_constant: Callable[[str], Any] = float,
) -> Any:
    """Return the value of the JSON document `text`, which is a string or UTF-8 bytes.

    As in `json.loads`, `object_pairs_hook` receives each object's list of key-value pairs, and
    `parse_constant` receives the tokens NaN, Infinity and -Infinity. Invalid JSON raises
    ValueError.
    """
    if not isinstance(text, str):
        text = text.decode("utf-8-sig")
    return _Parser(text, object_pairs_hook, parse_constant).parse_document()


def _encode_scalar(value: float | None, allow_nan: bool) -> str:
    """Return the JSON token for `value`, which is a number, a boolean or None."""
    if value is None:
        return "null"
    text = repr(value)
    if text not in NON_FINITE_TOKENS:
        return text.lower()  # True and False are lower case in JSON.
    if not allow_nan:
        raise ValueError(f"JSON cannot represent {value}")
    return NON_FINITE_TOKENS[text]


def _encode_key(key: Any) -> str:
    """Return `key` as a JSON string. A scalar of another type is converted to its token first."""
    if not isinstance(key, str):
        key = dumps(key)
    return dumps(key)


def _join_items(items: list[str], indent: int | None) -> str:
    """Return the encoded `items` separated by commas, one per line unless `indent` is None."""
    if indent is None or not items:
        return ", ".join(items)
    lines = "\n" + ",\n".join(items)
    return lines.replace("\n", "\n" + " " * indent) + "\n"


def _escape_character(match: re.Match[str]) -> str:
    """Return the JSON escape sequence for the character in `match`."""
    character = match[0]
    if character in SHORT_ESCAPES:
        return "\\" + SHORT_ESCAPES[character]
    # A character above U+FFFF has two UTF-16 code units, and each gets its own escape.
    code_units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return "".join("\\u" + code_unit for code_unit in code_units)


class _Parser:
    """A recursive-descent parser for one JSON document."""

    def __init__(
        self,
        text: str,
        object_pairs_hook: Callable[[Any], Any],
        parse_constant: Callable[[str], Any],
    ) -> None:
        self._tokens = (match[0] for match in re.finditer(TOKEN_PATTERN, text))
        self._object_pairs_hook = object_pairs_hook
        self._parse_constant = parse_constant

    def parse_document(self) -> Any:
        """Return the document's value, and check that no token follows it."""
        value = self._parse_value(self._read_token())
        if self._read_token():
            raise ValueError("extra data after the JSON value")
        return value

    def _read_token(self) -> str:
        """Return the next token, or "" at the end of the input."""
        return next(self._tokens, "")

    def _parse_value(self, token: str) -> Any:
        """Return the value that starts with `token`."""
        if token == "[":
            return self._parse_items(self._parse_value, closing_token="]")
        if token == "{":
            members = self._parse_items(self._parse_member, closing_token="}")
            return self._object_pairs_hook(members)
        if token in KEYWORD_VALUES:
            return KEYWORD_VALUES[token]
        if token in NON_FINITE_TOKENS.values():
            return self._parse_constant(token)
        if re.fullmatch(NUMBER_PATTERN, token):
            is_integer = token.lstrip("-").isdecimal()
            return int(token) if is_integer else float(token)
        return _decode_string(token)

    def _parse_member(self, key_token: str) -> tuple[str, Any]:
        """Return the key and the value of the object member that starts with `key_token`."""
        if self._read_token() != ":":
            raise ValueError("expected ':' after an object key")
        key = _decode_string(key_token)
        return key, self._parse_value(self._read_token())

    def _parse_items(self, parse_item: Callable[[str], Any], closing_token: str) -> list[Any]:
        """Return the comma-separated items before `closing_token`, each read by `parse_item`."""
        items: list[Any] = []
        while (token := self._read_token()) != closing_token:
            if items:
                if token != ",":
                    raise ValueError(f"expected ',' or {closing_token!r}")
                token = self._read_token()
            items.append(parse_item(token))
        return items


def _decode_string(token: str) -> str:
    """Return the value of the JSON string literal `token`."""
    if not token:
        raise ValueError("unexpected end of input")
    if not re.fullmatch(STRING_PATTERN, token):
        raise ValueError(f"unexpected token {token!r}")
    # The escapes that STRING_PATTERN accepts mean the same in Python, with two exceptions.
    # First, Python has no escape for "/". The pattern matches escaped backslashes to skip them.
    escaped_text = re.sub(r"(\\\\)|\\(/)", r"\1\2", token[1:-1])
    text = escaped_text.encode("ascii", "backslashreplace").decode("unicode_escape")
    # Second, Python does not combine surrogate pairs. A round trip through UTF-16 combines them.
    return text.encode("utf-16-be", "surrogatepass").decode("utf-16-be", "surrogatepass")
