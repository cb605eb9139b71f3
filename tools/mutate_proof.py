"""Mutation testing of the three checkers: proof.py, same_rows.py and same_model.py.

    python tools/mutate_proof.py [CHECKER ...]

Each mutant changes one comparison, constant or operator, or removes one `require`. The checker's
tests must fail on it. Surviving mutants are printed, and make the exit status 1. Those that match
HARMLESS_MUTATIONS are not run.
"""

import ast
import copy
import importlib
import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parent.parent
CHECKERS = ("same_model", "same_rows", "proof")
TIMEOUT_SECONDS = 20  # Of CPU time. A mutant that makes the tests hang counts as killed.

OPERATOR_REPLACEMENTS = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
    ast.And: ast.Or,
    ast.Or: ast.And,
}
# The strings that proof.py converts to Decimal constants.
DECIMAL_LITERALS = ("1e-12", "1e-9", "0.5")

# (substring of the source line, substring of "old -> new"): why no test can or need detect it.
HARMLESS_MUTATIONS = {
    # proof.py
    ("EXP_GUARD_DIGITS =", "20 ->"): "The slack has a margin of 12 digits.",
    ("[1] * self.row_count", "1 -> 2"): "Only the fractions of the total weight matter.",
    ("[ZERO] * (a + 1)", "1 -> 2"): "The extra entry is never read.",
    ("sums[j] +=", "-> sums[j] -="): "The sum is squared.",
    ("pivot > 0", "pivot >= 0"): "The slack has a margin for a pivot of 0.",
    ("R * nu <=", "-> R * nu <"): "It only rejects one more value.",
    ("<= TIE_TOLERANCE", "< TIE_TOLERANCE"): "It only rejects one more value.",
    ("max_derivative < limit", "<= limit"): "The slack has a margin for equality.",
    ("abs(distance - Decimal(tolerance))", ">= error"): "The slack has a margin for equality.",
    ("distance < Decimal(tolerance)", "distance <="): "The preceding check excludes equality.",
    ("[ZERO] * (self.n + 1)", "1 -> 2"): "The extra entry is never read.",
    # same_model.py
    ("[1 for _ in", "1 -> 2"): "Only the ratios of the class totals matter.",
}


class Mutant(NamedTuple):
    checker: str
    description: str  # The location and the change.
    source: str


def read_source(checker):
    return (ROOT / f"purelr/{checker}.py").read_text(encoding="utf-8")


def generate_replacements(node):
    """Yield each mutated node that can replace `node`."""
    if isinstance(node, ast.Compare):
        for index, operator in enumerate(node.ops):
            operators = list(node.ops)
            operators[index] = OPERATOR_REPLACEMENTS[type(operator)]()
            yield ast.Compare(node.left, operators, node.comparators)
    elif isinstance(node, (ast.BinOp, ast.BoolOp, ast.AugAssign)):
        if type(node.op) in OPERATOR_REPLACEMENTS:
            replacement = copy.copy(node)
            replacement.op = OPERATOR_REPLACEMENTS[type(node.op)]()
            yield replacement
    elif isinstance(node, ast.Constant):
        if type(node.value) is int:
            yield ast.Constant(node.value + 1)
            yield ast.Constant(node.value - 1)
        elif type(node.value) is float and node.value != 0:
            yield ast.Constant(node.value * 10)
            yield ast.Constant(node.value * 0.1)
        elif node.value in DECIMAL_LITERALS:
            yield ast.Constant(str(float(node.value) * 2))
            yield ast.Constant(str(float(node.value) * 0.5))
    elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("require", "require_same"):
        yield ast.Constant(None)


def is_harmless(source_line, change):
    """Return whether HARMLESS_MUTATIONS lists `change` on `source_line`."""
    return any(
        line_substring in source_line and change_substring in change
        for line_substring, change_substring in HARMLESS_MUTATIONS
    )


def replace_node(source, node, replacement):
    """Return `source` with the text of `node` replaced by that of `replacement`."""
    text = ast.unparse(ast.copy_location(replacement, node))
    if isinstance(node, ast.expr):
        text = f"({text})"
    lines = source.encode().splitlines(keepends=True)  # Column offsets count bytes.
    before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
    after = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(lines[node.end_lineno :])
    return before.decode() + text + after.decode()


def generate_mutants(checker):
    """Yield every Mutant of `checker` that is not listed as harmless."""
    source = read_source(checker)
    source_lines = source.splitlines()
    for node in ast.walk(ast.parse(source)):
        for replacement in generate_replacements(node):
            change = f"{ast.unparse(node)[:60]} -> {ast.unparse(replacement)[:60]}"
            if not is_harmless(source_lines[node.lineno - 1], change):
                description = f"{checker}.py, line {node.lineno}: {change}"
                yield Mutant(checker, description, replace_node(source, node, replacement))


def run_tests(checker, source, directory):
    """Install `source` as the module `checker` in this process, and return whether tests pass."""
    module = importlib.import_module(f"purelr.{checker}")
    module.__file__ = str(Path(directory, f"{checker}.py"))  # Some tests run it as a script.
    Path(module.__file__).write_text(source, encoding="utf-8")
    exec(source, vars(module))

    os.environ["PYTEST_DEBUG_TEMPROOT"] = directory
    session = MutationPlugin.session
    items = [item for item in session.items if item.path.name == f"test_{checker}.py"]
    for item, next_item in zip(items, [*items[1:], None]):
        session.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        if session.testsfailed:
            return False
    return True


def passes_tests(checker, source):
    """Return whether the tests of `checker` pass on `source`, in a child process."""
    compile(source, checker, "exec")  # A syntax error is this tool's, and must not count as a kill.
    with tempfile.TemporaryDirectory() as directory:
        child_pid = os.fork()
        if child_pid != 0:
            _, wait_status = os.waitpid(child_pid, 0)
            return wait_status == 0
        signal.setitimer(signal.ITIMER_PROF, TIMEOUT_SECONDS)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        has_passed = False
        try:
            has_passed = run_tests(checker, source, directory)
        finally:
            os._exit(0 if has_passed else 1)


def describe_if_surviving(mutant):
    """Return the description of `mutant` if the tests pass on it, and otherwise None."""
    return mutant.description if passes_tests(mutant.checker, mutant.source) else None


class MutationPlugin:
    """Replaces pytest's test loop. The tests are collected once, and each mutant is a fork."""

    session = None  # A class attribute, so that the forked workers inherit it.

    def __init__(self, checkers):
        self.checkers = checkers

    def pytest_runtestloop(self, session):
        MutationPlugin.session = session
        for checker in self.checkers:
            if session.testsfailed or not passes_tests(checker, read_source(checker)):
                pytest.exit(f"The tests fail on the unmodified {checker}.py.", returncode=1)

        mutants = [mutant for checker in self.checkers for mutant in generate_mutants(checker)]
        survivor_count = 0
        with multiprocessing.get_context("fork").Pool() as pool:  # One process for each core.
            for description in filter(None, pool.imap(describe_if_surviving, mutants)):
                print(description, flush=True)
                survivor_count += 1
        summary = f"{len(mutants)} mutants, {survivor_count} survived."
        pytest.exit(summary, returncode=1 if survivor_count else 0)


def main():
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(ROOT))
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    checkers = sys.argv[1:] or CHECKERS
    arguments = ["-qs", "--tb=no", "--assert=plain", "--noconftest", "-pno:cacheprovider"]
    arguments += [str(ROOT / f"tests/test_{checker}.py") for checker in checkers]
    sys.exit(pytest.main(arguments, plugins=[MutationPlugin(checkers)]))


if __name__ == "__main__":
    main()
