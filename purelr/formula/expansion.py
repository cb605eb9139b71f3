"""Expansion of a formula's right-hand side into effects, as R's `terms` function does.

A *variable* is a column or a function of columns, such as `a` or `log(a)`. An *effect* is a set of
variables: a main effect has one, and an interaction has several.

    a + b      the effects of a and of b
    a - b      the effects of a that are not effects of b
    a:b        the interaction of each effect of a with each effect of b
    a*b        a + b + a:b
    a/b        a + a:b, where a:b interacts b with all the variables of a at once
    (a + b)^2  (a + b)*(a + b)
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from purelr.errors import quote_value
from purelr.formula.expressions import (
    CATEGORICAL_FUNCTIONS,
    FUNCTIONS,
    Node,
    format_expression,
    get_column_names,
    is_categorical_call,
    make_formula_error,
    make_name_node,
    walk_nodes,
)
from purelr.utils.named_tuple import NamedTuple

# An effect during expansion: the indices of its variables, numbered in order of first occurrence.
IndexSet = frozenset[int]

MAX_EFFECTS = 5_000  # Contrast coding compares each effect with all earlier ones.
# The total size of all intermediate effects. This bounds the time to expand any formula.
MAX_EXPANSION_STEPS = 1_000_000

# The context in which a node occurs. Negating it swaps ADDED and REMOVED.
ADDED = 1
REMOVED = -1
IN_PRODUCT = 0


class Formula(NamedTuple):
    """An expanded right-hand side."""

    effects: list[tuple[Node, ...]]  # Main effects first, then two-way interactions, and so on.
    offsets: list[Node]  # The arguments of offset().
    intercept: bool

    def get_variables(self) -> list[Node]:
        """Return the distinct variables of all the effects."""
        return list(dict.fromkeys(variable for effect in self.effects for variable in effect))


def expand_formula(right_side: Node, dot_columns: Sequence[str]) -> Formula:
    """Return the expansion of `right_side`, in which `.` stands for the sum of `dot_columns`.

    >>> from purelr.formula.expressions import parse_formula
    >>> _, right_side = parse_formula("y ~ (a + .)^2 - b:c - 1", str)
    >>> formula = expand_formula(right_side, ["b", "c"])
    >>> [":".join(map(format_expression, effect)) for effect in formula.effects]
    ['a', 'b', 'c', 'a:b', 'a:c']
    >>> formula.intercept
    False
    """
    expander = _Expander(dot_columns)
    index_sets = expander.expand_node(right_side, ADDED)
    variables = list(expander.variable_indices)
    effects = [
        tuple(variables[index] for index in sorted(index_set))
        for index_set in sorted(index_sets, key=len)
    ]
    distinct_offsets = list(dict.fromkeys(expander.offsets))
    return Formula(effects=effects, offsets=distinct_offsets, intercept=expander.has_intercept)


def get_categorical_column(variable: Node) -> str | None:
    """Return the column name g if `variable` is C(g), and otherwise None."""
    if is_categorical_call(variable):
        return variable.children[0].tokens[0]
    return None


def validate_arithmetic(node: Node) -> Node:
    """Return `node`, or raise InputError if `evaluate_expression` cannot compute some part."""
    for descendant in walk_nodes(node):
        is_formula_only_call = descendant.kind == "call" and descendant.tokens[0] not in FUNCTIONS
        is_interaction = descendant.kind == "chain" and ":" in descendant.tokens
        if descendant.kind == "dot" or is_formula_only_call or is_interaction:
            quoted_text = quote_value(format_expression(descendant))
            if descendant is node and node.tokens == ("cbind",):
                raise make_formula_error(f"{quoted_text} is valid only on the left side of ~.")
            problem = f"{quoted_text} is not valid in an arithmetic expression"
            if descendant is not node:
                problem += f", got {quote_value(format_expression(node))}"
            raise make_formula_error(f"{problem}.")
    return node


class _Expander:
    """Expands a syntax tree, and collects its variables, offsets and intercept."""

    def __init__(self, dot_columns: Sequence[str]) -> None:
        self._dot_columns = dot_columns
        self._step_count = 0
        self.variable_indices: dict[Node, int] = {}
        self.offsets: list[Node] = []
        self.has_intercept = True

    def expand_node(self, node: Node, context: int) -> list[IndexSet]:
        """Return the effects of `node`, and record any offset or intercept term in it.

        `context` is ADDED, REMOVED or IN_PRODUCT.
        """
        is_in_sum = context != IN_PRODUCT
        is_offset = node.kind == "call" and node.tokens == ("offset",)
        if node.kind == "dot":
            name_nodes = map(make_name_node, self._dot_columns)
            return self._deduplicate_effects(map(self._register_variable, name_nodes))
        if node.kind == "brackets" or (node.kind == "sign" and node.tokens == ("+",)):
            return self.expand_node(node.children[0], context)
        if node.kind == "sign" and is_in_sum:
            # A leading minus has no effects to remove, but "-1" still removes the intercept.
            self.expand_node(node.children[0], -context)
            return []
        if node.kind == "number" and node.tokens[0] in ("0", "1") and is_in_sum:
            # "+ 1" and "- 0" add the intercept. "+ 0" and "- 1" remove it.
            self.has_intercept = (node.tokens[0], context) in (("1", ADDED), ("0", REMOVED))
            return []
        if is_offset and context == ADDED:
            self.offsets.append(validate_arithmetic(node.children[0]))
            return []
        if node.kind in ("name", "call") and not is_offset:
            return [self._register_variable(node)]
        if node.kind == "chain" and node.tokens[0] in ("+", "-"):
            return self._expand_sum(node, context)
        if node.kind == "chain" and node.tokens[0] == "^":
            base, exponent = node.children
            return self._expand_power(base, exponent)
        if node.kind == "chain" and node.tokens[0] in ("*", "/", ":"):
            return self._expand_product(node)
        raise make_formula_error(
            f"{quote_value(format_expression(node))} is unexpected. Put arithmetic inside I()."
        )

    def _expand_sum(self, node: Node, context: int) -> list[IndexSet]:
        """Return the effects of `node`, a chain of "+" and "-" in the given `context`."""
        effects: dict[IndexSet, None] = {}  # An ordered set.
        for symbol, operand in zip(("+", *node.tokens), node.children):
            if symbol == "+":
                effects.update(dict.fromkeys(self.expand_node(operand, context)))
            else:
                for effect in self.expand_node(operand, -context):
                    effects.pop(effect, None)
        return self._deduplicate_effects(effects)

    def _expand_product(self, node: Node) -> list[IndexSet]:
        """Return the effects of `node`, a chain of "*", "/" or ":"."""
        left = self.expand_node(node.children[0], IN_PRODUCT)
        for symbol, operand in zip(node.tokens, node.children[1:]):
            right = self.expand_node(operand, IN_PRODUCT)
            if symbol == "/":
                left_variables: IndexSet = frozenset().union(*left)
                interactions = self._cross_effects([left_variables], right)
                left = self._deduplicate_effects([*left, *interactions])
            elif symbol == "*":
                interactions = self._cross_effects(left, right)
                left = self._deduplicate_effects([*left, *right, *interactions])
            else:
                left = self._cross_effects(left, right)
        return left

    def _expand_power(self, base: Node, exponent: Node) -> list[IndexSet]:
        """Return the effects of `base` and their interactions, up to the order `exponent`."""
        exponent_text = format_expression(exponent)
        if exponent.kind != "number" or not exponent_text.isdecimal() or exponent_text == "0":
            raise make_formula_error(
                "an interaction order must be a positive integer, got "
                f"{quote_value(exponent_text)}. Put arithmetic inside I()."
            )
        if base.kind in ("name", "call"):  # R would silently read x^2 as x.
            base_text = format_expression(base)
            power_text = f"{base_text}^{exponent_text}"
            raise make_formula_error(
                f"{quote_value(power_text)} would expand to just {base_text}. "
                f"Write I({power_text})."
            )
        base_effects = self.expand_node(base, IN_PRODUCT)
        order = min(int(exponent_text), len(base_effects))  # Higher orders add no effect.
        effects = base_effects
        for _ in range(order - 1):
            effects = self._cross_effects(base_effects, effects)
        return effects

    def _cross_effects(self, left: list[IndexSet], right: list[IndexSet]) -> list[IndexSet]:
        """Return the interaction of each effect in `left` with each effect in `right`."""
        return self._deduplicate_effects(first | second for first in left for second in right)

    def _deduplicate_effects(self, effects: Iterable[IndexSet]) -> list[IndexSet]:
        """Return the distinct `effects` in order, and enforce the limits on size and time."""
        distinct_effects: dict[IndexSet, None] = {}
        for effect in effects:
            distinct_effects[effect] = None
            self._step_count += len(effect)
            if len(distinct_effects) > MAX_EFFECTS or self._step_count > MAX_EXPANSION_STEPS:
                raise make_formula_error(f"there are too many terms. The limit is {MAX_EFFECTS:,}.")
        return list(distinct_effects)

    def _register_variable(self, node: Node) -> IndexSet:
        """Validate the variable `node`, give it an index, and return its main effect."""
        if is_categorical_call(node):
            argument = node.children[0]
            if argument.kind != "name":
                raise make_formula_error(
                    f"{node.tokens[0]}() takes a column name, got "
                    f"{quote_value(format_expression(argument))}."
                )
            node = node._replace(tokens=(CATEGORICAL_FUNCTIONS[0],))
        else:
            validate_arithmetic(node)
            if not get_column_names(node):
                raise make_formula_error(f"{quote_value(format_expression(node))} uses no column.")
        index = self.variable_indices.setdefault(node, len(self.variable_indices))
        return frozenset([index])
