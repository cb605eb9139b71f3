"""The syntax tree of a formula: parsing, formatting as R does, and evaluation on columns.

A formula is never executed as code. It is parsed here, and can call only the `FUNCTIONS` below.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from purelr.errors import InputError, format_name_list, quote_value
from purelr.utils.named_tuple import NamedTuple

MAX_FORMULA_LENGTH = 100_000  # Characters. This is enough to name thousands of columns.
# Of parentheses, unary signs and powers. This is well within Python's recursion limit.
MAX_NESTING_DEPTH = 30

FUNCTIONS: dict[str, Callable[[float], float]] = {
    "I": float,
    "abs": abs,
    "log": math.log,
    "log2": math.log2,
    "log10": math.log10,
    "log1p": math.log1p,
    "exp": math.exp,
    "expm1": math.expm1,
    "sqrt": math.sqrt,
    "sin": math.sin,
    "cos": math.cos,
    "tan": math.tan,
}
# Synonyms that mark a column as categorical. The first is the canonical name.
CATEGORICAL_FUNCTIONS = ("C", "factor", "as.factor")
SPLINE_WORKAROUND = "For a piecewise linear effect, add a term such as I((age-40)*(age>40))."
# Common R functions that are not implemented, each with its workaround.
FUNCTION_WORKAROUNDS = {
    "ns": SPLINE_WORKAROUND,
    "bs": SPLINE_WORKAROUND,
    "poly": "Write each power explicitly, as in x + I(x^2).",
    "relevel": "Set the reference level with the baseline option.",
}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": math.pow,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
# Binary operators, lowest precedence first. Unary signs bind tighter, and "^" tighter still.
PRECEDENCE = (COMPARISONS, ("+", "-"), ("*", "/"), (":",))

NAME_PATTERN = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
QUOTED_NAME_PATTERN = r"`(?:[^`\\]|\\.)*`"
NUMBER_PATTERN = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
TOKEN_PATTERN = rf"{QUOTED_NAME_PATTERN}|{NAME_PATTERN}|{NUMBER_PATTERN}|[<>=!]=|\*\*|\S"
END_OF_INPUT = ""  # The sentinel that follows the last token.


class Node(NamedTuple):
    """A node of the syntax tree.

    kind        example     tokens              children
    "name"      age         the column name     none
    "number"    2.5         the literal         none
    "dot"       .           none                none
    "call"      log(x)      the function name   the arguments
    "brackets"  (a + b)     none                the inner expression
    "sign"      -x          "+" or "-"          the operand
    "chain"     a + b - c   the n operators     the n + 1 operands

    The operators of a chain have equal precedence, and apply from left to right.
    """

    kind: str
    tokens: tuple[str, ...] = ()
    children: tuple[Node, ...] = ()


class NonFiniteValueError(ArithmeticError):
    """The expression `node` is undefined or infinite in the row `row_index`."""

    def __init__(self, node: Node, row_index: int) -> None:
        self.node = node
        self.row_index = row_index


def make_name_node(name: str) -> Node:
    """Return the expression that refers to the column `name`."""
    return Node("name", tokens=(name,))


def make_formula_error(problem: str) -> InputError:
    """Return the error for an invalid formula. `problem` completes "in the formula, ..."."""
    return InputError(f"in the formula, {problem}")


def parse_formula(text: str, resolve_name: Callable[[str], str]) -> tuple[Node | None, Node]:
    """Return the left-hand and right-hand sides of the formula `text`. The left may be None.

    `resolve_name` maps each column name in the formula to the exact name in the table, which may
    differ in case or whitespace.
    """
    if len(text) > MAX_FORMULA_LENGTH:
        raise InputError(
            f"the formula is {len(text):,} characters long, and the limit is "
            f"{MAX_FORMULA_LENGTH:,}."
        )
    raw_tokens = re.findall(TOKEN_PATTERN, text, re.DOTALL)
    tokens = ["^" if token == "**" else token for token in raw_tokens]
    if tokens.count("~") != 1:
        raise InputError(
            f"formula must contain exactly one ~, as in y ~ a + b, got {quote_value(text)}."
        )
    tilde_index = tokens.index("~")
    left_tokens = tokens[:tilde_index]
    right_tokens = tokens[tilde_index + 1 :]
    left_side = _Parser(left_tokens, resolve_name).parse_all() if left_tokens else None
    right_side = _Parser(right_tokens, resolve_name).parse_all()
    return left_side, right_side


class _Parser:
    """A recursive-descent parser with R's operator precedence.

    In each method, `depth` counts the parentheses, signs and powers around the current token.
    """

    def __init__(self, tokens: list[str], resolve_name: Callable[[str], str]) -> None:
        self._token_stack = [END_OF_INPUT, *reversed(tokens)]
        self._resolve_name = resolve_name

    def parse_all(self) -> Node:
        """Parse all the tokens as one expression."""
        node = self._parse_chain(precedence=0, depth=0)
        self._expect_token(END_OF_INPUT)
        return node

    def _parse_chain(self, precedence: int, depth: int) -> Node:
        """Parse operands that are joined by the operators in `PRECEDENCE[precedence]`."""
        if precedence == len(PRECEDENCE):
            return self._parse_unary(depth)
        operators = []
        operands = [self._parse_chain(precedence + 1, depth)]
        while self._peek_token() in PRECEDENCE[precedence]:
            operators.append(self._pop_token())
            operands.append(self._parse_chain(precedence + 1, depth))
        if not operators:
            return operands[0]
        return Node("chain", tokens=tuple(operators), children=tuple(operands))

    def _parse_unary(self, depth: int) -> Node:
        """Parse an atom with any leading signs and any exponent."""
        if depth > MAX_NESTING_DEPTH:
            raise make_formula_error(
                f"parentheses, signs and powers are nested more than {MAX_NESTING_DEPTH} deep."
            )
        if self._peek_token() in ("+", "-"):
            sign = self._pop_token()
            operand = self._parse_unary(depth + 1)
            return Node("sign", tokens=(sign,), children=(operand,))
        base = self._parse_atom(depth)
        if self._peek_token() != "^":
            return base
        self._expect_token("^")
        exponent = self._parse_unary(depth + 1)
        return Node("chain", tokens=("^",), children=(base, exponent))

    def _parse_atom(self, depth: int) -> Node:
        """Parse a parenthesized expression, a dot, a number, a column name or a call."""
        token = self._pop_token()
        if token == "(":
            return Node("brackets", children=(self._parse_until(")", depth),))
        if token == ".":
            return Node("dot")
        if re.fullmatch(NUMBER_PATTERN, token):
            canonical_literal = repr(float(token)).removesuffix(".0")
            return Node("number", tokens=(canonical_literal,))
        if len(token) > 1 and token.startswith("`"):
            unescaped_name = re.sub(r"\\(.)", r"\1", token[1:-1])
            return make_name_node(self._resolve_name(unescaped_name))
        if not re.fullmatch(NAME_PATTERN, token):
            raise _make_syntax_error(token)
        if self._peek_token() == "(":
            return self._parse_call(token, depth)
        return make_name_node(self._resolve_name(token))

    def _parse_call(self, function_name: str, depth: int) -> Node:
        """Parse the argument list that follows `function_name`."""
        self._expect_token("(")
        if function_name == "cbind":
            successes = self._parse_until(",", depth)
            failures = self._parse_until(")", depth)
            return Node("call", tokens=(function_name,), children=(successes, failures))
        if function_name in FUNCTION_WORKAROUNDS:
            workaround = FUNCTION_WORKAROUNDS[function_name]
            raise make_formula_error(f"{function_name}() is not supported. {workaround}")
        supported_names = [*FUNCTIONS, *CATEGORICAL_FUNCTIONS, "offset"]
        if function_name not in supported_names:
            name_list = format_name_list(supported_names, max_count=len(supported_names))
            raise make_formula_error(
                f"{quote_value(function_name)} is not among the functions {name_list}."
            )
        argument = self._parse_until(")", depth)
        return Node("call", tokens=(function_name,), children=(argument,))

    def _parse_until(self, terminator: str, depth: int) -> Node:
        """Parse a nested expression, and consume the token `terminator` that follows it."""
        node = self._parse_chain(precedence=0, depth=depth + 1)
        self._expect_token(terminator)
        return node

    def _peek_token(self) -> str:
        return self._token_stack[-1]

    def _pop_token(self) -> str:
        return self._token_stack.pop()

    def _expect_token(self, expected: str) -> None:
        """Consume the next token, and raise InputError unless it equals `expected`."""
        actual = self._pop_token()
        if actual != expected:
            raise _make_syntax_error(actual)


def _make_syntax_error(token: str) -> InputError:
    """Return the error for the unexpected `token`."""
    if token == END_OF_INPUT:
        problem = "the input ends unexpectedly. A term or a closing parenthesis is missing."
    elif token in ("'", '"'):
        problem = "string literals are not supported. A categorical column gets a term per level."
    elif token == ",":
        problem = '"," is unexpected: each function takes one argument.'
    else:
        problem = (
            f"{quote_value(token)} is unexpected. Enclose a column name with spaces or special "
            "characters in backticks: `my column`."
        )
    return make_formula_error(problem)


def escape_name(name: str) -> str:
    """Return the column name `name`, quoted if necessary so that `parse_formula` reads it back."""
    if name != "." and re.fullmatch(NAME_PATTERN, name):
        return name
    escaped_name = re.sub(r"([`\\])", r"\\\1", name)
    return f"`{escaped_name}`"


def _format_r_name(name: str) -> str:
    """Return the column name `name` as R prints it."""
    return name if re.fullmatch(NAME_PATTERN, name) else f"`{name}`"


def format_expression(node: Node, format_name: Callable[[str], str] = _format_r_name) -> str:
    """Return the expression `node` as R prints it. `format_name` formats each column name.

    >>> format_expression(parse_formula("~ I( (a+1)*`b c`/2^-x )", str)[1])
    'I((a + 1) * `b c`/2^-x)'
    """
    if node.kind == "name":
        return format_name(node.tokens[0])
    if node.kind == "number":
        return node.tokens[0]
    if node.kind == "dot":
        return "."
    operands = [format_expression(child, format_name) for child in node.children]
    if node.kind == "sign":
        return node.tokens[0] + operands[0]
    if node.kind == "brackets":
        return f"({operands[0]})"
    if node.kind == "call":
        return f"{node.tokens[0]}({', '.join(operands)})"
    pieces = [operands[0]]
    for symbol, operand in zip(node.tokens, operands[1:]):
        pieces.append(symbol if symbol in ("/", "^", ":") else f" {symbol} ")
        pieces.append(operand)
    return "".join(pieces)


def walk_nodes(node: Node) -> Iterator[Node]:
    """Yield `node` and all its descendants, in preorder."""
    yield node
    for child in node.children:
        yield from walk_nodes(child)


def get_column_names(node: Node) -> list[str]:
    """Return the distinct columns in the expression `node`, in order of first occurrence."""
    names = [descendant.tokens[0] for descendant in walk_nodes(node) if descendant.kind == "name"]
    return list(dict.fromkeys(names))


def check_chained_comparisons(node: Node) -> None:
    """Raise InputError if `node` chains comparisons, as R does: 0 < x < 1 means (0 < x) < 1."""
    for descendant in walk_nodes(node):
        if _is_comparison_chain(descendant) and len(descendant.tokens) > 1:
            raise make_formula_error(
                f"{quote_value(format_expression(descendant))} chains comparisons. "
                "Multiply them, as in I((0 < x) * (x < 1))."
            )


def is_categorical_call(node: Node) -> bool:
    """Return whether `node` is a call of one of CATEGORICAL_FUNCTIONS, such as C(g)."""
    return node.kind == "call" and node.tokens[0] in CATEGORICAL_FUNCTIONS


def is_comparison(node: Node) -> bool:
    """Return whether the expression `node` is boolean, ignoring any parentheses and I()."""
    while node.kind == "brackets" or (node.kind == "call" and node.tokens == ("I",)):
        node = node.children[0]
    return _is_comparison_chain(node)


def _is_comparison_chain(node: Node) -> bool:
    return node.kind == "chain" and node.tokens[0] in COMPARISONS


def evaluate_expression(
    node: Node, columns: Mapping[str, Sequence[float]], row_count: int
) -> Sequence[float]:
    """Return the value of the expression `node` in each of `row_count` rows.

    `columns` maps each column name in `node` to its values. Raises NonFiniteValueError if any
    subexpression is undefined or infinite in some row.
    """
    if node.kind == "name":
        return columns[node.tokens[0]]
    if node.kind == "number":
        # A literal such as 1e999 is infinite, so it needs the same check as a computed value.
        return _apply_elementwise(node, float, [float(node.tokens[0])] * row_count)
    values = evaluate_expression(node.children[0], columns, row_count)
    if node.kind == "brackets":
        return values
    if node.kind == "call":
        return _apply_elementwise(node, FUNCTIONS[node.tokens[0]], values)
    if node.kind == "sign":
        return [-value for value in values] if node.tokens == ("-",) else values
    for symbol, operand in zip(node.tokens, node.children[1:]):
        operand_values = evaluate_expression(operand, columns, row_count)
        values = _apply_elementwise(node, OPERATORS[symbol], values, operand_values)
    return values


def _apply_elementwise(
    node: Node, function: Callable[..., float], *arguments: Sequence[float]
) -> list[float]:
    """Return `function` of each row of `arguments`, or raise NonFiniteValueError for `node`."""
    values: list[float] = []
    try:
        values.extend(map(function, *arguments))
    except (ArithmeticError, ValueError):
        # `extend` keeps the values before the exception, so their count is the failing index.
        raise NonFiniteValueError(node, row_index=len(values)) from None
    if not all(map(math.isfinite, values)):
        row_index = next(i for i, value in enumerate(values) if not math.isfinite(value))
        raise NonFiniteValueError(node, row_index)
    return values
