"""Generate the reference of the commands and of the Python API, from the help and the docstrings.

    python3 tools/generate_reference.py

In each page, everything below MARKER is replaced. A test fails if a page is out of date.
"""

from __future__ import annotations

import argparse
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import purelr  # noqa: E402
from purelr.cli import COMMAND_DESCRIPTIONS, build_command_parser  # noqa: E402
from purelr.comparison.comparator import Comparison  # noqa: E402
from purelr.stats.evaluation import Evaluation  # noqa: E402
from purelr.verification.verifier import Verification  # noqa: E402

MARKER = "<!-- tools/generate_reference.py writes the rest of this page. -->"
# Public functions return these classes, which users do not construct.
RESULT_CLASSES = (Evaluation, Verification, Comparison)
# The numpydoc sections that are lists of entries. The examples run as doctests, and are omitted.
LIST_SECTIONS = ("Parameters", "Attributes", "Returns", "Raises")


def format_commands() -> Iterator[str]:
    """Yield the Markdown blocks that describe every command."""
    for command_name in COMMAND_DESCRIPTIONS:
        parser = build_command_parser(command_name)
        yield f"## `purelr {command_name}`"
        yield format_usage(parser)
        yield format_prose(inspect.cleandoc(parser.description or ""))
        for group in parser._action_groups:
            rows = [
                format_argument(action)
                for action in group._group_actions
                if action.help != argparse.SUPPRESS and action.dest != "help"
            ]
            if rows:
                # Python 3.10 renamed argparse's own group.
                title = str(group.title).replace("optional arguments", "options")
                yield "\n".join([f"| {title} | meaning |", "| --- | --- |", *rows])


def format_usage(parser: argparse.ArgumentParser) -> str:
    """Return the synopsis of `parser`, with its positional arguments, as a code block."""
    templates: dict[object, str] = {None: "{}", "?": "[{}]", "*": "[{} ...]"}
    positionals = [
        templates[action.nargs].format(action.metavar)
        for action in parser._actions
        if not action.option_strings
    ]
    return "    " + " ".join([parser.prog, "[options]", *positionals])


def format_argument(action: argparse.Action) -> str:
    """Return the table row that describes the argument `action`."""
    words = list(action.option_strings)
    if action.nargs != 0:
        words.append(str(action.metavar or action.dest.upper()))
    cells = [f"`{' '.join(words)}`", format_prose(str(action.help).replace("%%", "%"))]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def format_python_api() -> Iterator[str]:
    """Yield the Markdown blocks that describe every public function and class."""
    for module in (purelr, purelr.report, purelr.oracle):
        for name, value in list_public_members(module):
            yield from format_object(f"{module.__name__}.{name}", value, heading_level=2)
    for result_class in RESULT_CLASSES:
        yield from format_object(result_class.__name__, result_class, heading_level=2)
    for module in (purelr.core, purelr.softmax):
        yield f"## `{module.__name__}`"
        yield inspect.getdoc(module) or ""
        yield "\n".join(
            f"- `{name}{format_signature(function)}`: {get_summary(function)}"
            for name, function in list_public_members(module)
        )


def list_public_members(module: Any) -> list[tuple[str, Any]]:
    """Return the public functions and classes of `module` with their names, functions first."""
    defined_names = [
        name
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__ and not name.startswith("_")
    ]
    members = [(name, getattr(module, name)) for name in getattr(module, "__all__", defined_names)]
    functions = [member for member in members if inspect.isfunction(member[1])]
    classes = [member for member in members if inspect.isclass(member[1])]
    return functions + classes


def format_object(name: str, value: Any, heading_level: int) -> Iterator[str]:
    """Yield the blocks that describe the function or class `value`, under the heading `name`."""
    yield f"{'#' * heading_level} `{name}`"
    description, sections = split_docstring(value)
    if inspect.isfunction(value) or "Parameters" in sections:
        yield f"`{name.rpartition('.')[2]}{format_signature(value)}`"
    yield format_prose(description)
    for title in filter(sections.__contains__, LIST_SECTIONS):
        yield f"**{title}**"
        yield format_entries(sections[title])
    if not inspect.isclass(value):
        return
    # A method that users call has numpydoc sections. The others are internal.
    for member_name, member in inspect.getmembers(value, inspect.isfunction):
        if not member_name.startswith("_") and split_docstring(member)[1]:
            yield from format_object(f"{value.__name__}.{member_name}", member, heading_level + 1)


def split_docstring(value: Any) -> tuple[str, dict[str, str]]:
    """Return the description in the numpydoc docstring of `value`, and its sections by title."""
    description, *titles_and_bodies = re.split(r"(?m)^(\w+)\n-{3,}\n", inspect.getdoc(value) or "")
    return description, dict(zip(titles_and_bodies[0::2], titles_and_bodies[1::2]))


def get_summary(value: Any) -> str:
    """Return the first paragraph of the docstring of `value`."""
    return format_prose((inspect.getdoc(value) or "").split("\n\n")[0])


def format_signature(value: Any) -> str:
    """Return the parameters of the callable `value` with their defaults, without annotations."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


def format_entries(section_body: str) -> str:
    """Return the entries of a numpydoc section, `section_body`, as a Markdown list."""
    items = []
    for heading, description in re.findall(r"(?m)^(\S.*)\n?((?: +.*\n?)*)", section_body):
        name, _, type_text = heading.partition(" : ")
        label = f"`{name}` ({type_text})" if type_text else f"`{name}`"
        items.append(f"- {label}: {format_prose(description)}")
    return "\n".join(items)


def format_prose(text: str) -> str:
    """Return `text` without doctests, with each paragraph on one line."""
    paragraphs = re.split(r"\n\s*\n", text.partition(">>>")[0].strip())
    return "\n\n".join(
        paragraph if paragraph.startswith("    ") else " ".join(paragraph.split())
        for paragraph in paragraphs
    )


def generate_pages() -> dict[Path, str]:
    """Return the up-to-date text of each generated page, by its path."""
    blocks_by_path = {
        ROOT / "docs/reference/commands.md": format_commands(),
        ROOT / "docs/reference/python.md": format_python_api(),
    }
    pages = {}
    for path, blocks in blocks_by_path.items():
        introduction = path.read_text(encoding="utf-8").partition(MARKER)[0]
        pages[path] = introduction + "\n\n".join([MARKER, *blocks]) + "\n"
    return pages


if __name__ == "__main__":
    for page_path, page_text in generate_pages().items():
        page_path.write_text(page_text, encoding="utf-8")
