"""Runs the shell and Python examples on a page of the documentation."""

import doctest
import re
import shlex
import subprocess
import sys

from helpers import PURELR_COMMAND, ROOT, change_directory

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
# The examples on a page with this first line need other libraries or compilers, so comparisons/
# runs them.
THIRD_PARTY_MARKER = "<!-- requires: peers -->"
PAGES_REQUIRING_THIRD_PARTY = [
    page for page in PAGES if page.read_text(encoding="utf-8").startswith(THIRD_PARTY_MARKER)
]
CONSOLE_BLOCK_PATTERN = r"```console\n(.*?)```"
SHELL_EXAMPLE_PATTERN = (
    r"^\$ (.*)\n"  # The command.
    r"((?:(?!\$ ).*\n)*)"  # Its output.
    r"(?:\$ echo \$\?\n(\d+)\n)?"  # Optionally, its exit status.
)
# Shell functions that make the examples use this checkout and this interpreter.
SHELL_PRELUDE = (
    "set -o pipefail; "
    f'purelr() {{ {shlex.join(PURELR_COMMAND)} "$@"; }}; '
    f'python3() {{ {shlex.quote(sys.executable)} "$@"; }};'
)


def run_examples(page, directory):
    """Run the examples in the Markdown file `page`, with `directory` as the working directory.

    Each `$ command` in a console block must print the text that follows it, in which `...` matches
    anything. Its exit status must be 0, unless `$ echo $?` and another status come next.
    """
    for name in ("data", "examples", "purelr"):
        (directory / name).symlink_to(ROOT / name)
    text = page.read_text(encoding="utf-8")
    for block in re.findall(CONSOLE_BLOCK_PATTERN, text, re.DOTALL):
        for command, output, status in re.findall(SHELL_EXAMPLE_PATTERN, block, re.MULTILINE):
            _run_shell_example(command, output, int(status or 0), directory)
    _run_python_examples(text, page.name, directory)


def _run_shell_example(command, expected_output, expected_status, directory):
    script = f"{SHELL_PRELUDE} {{ {command}; }} 2>&1"
    result = subprocess.run(["bash", "-c", script], cwd=directory, capture_output=True)
    actual_output = result.stdout.decode()
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    is_match = doctest.OutputChecker().check_output(expected_output, actual_output, flags)
    assert is_match, f"$ {command}\n{actual_output}"
    assert result.returncode == expected_status, f"$ {command}\nstatus {result.returncode}"


def _run_python_examples(text, page_name, directory):
    # Without this, doctest would read a closing fence as part of the expected output.
    unfenced_text = text.replace("```", "\n")
    examples = doctest.DocTestParser().get_doctest(
        unfenced_text, globs={}, name=page_name, filename="", lineno=0
    )
    with change_directory(directory):
        results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert results.failed == 0
