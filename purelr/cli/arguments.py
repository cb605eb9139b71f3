"""Generate a command's flags from the option definitions, and build `Options` from parsed flags."""

from __future__ import annotations

from argparse import SUPPRESS, Action, ArgumentParser, Namespace, _ArgumentGroup
from collections.abc import Iterable
from typing import Any

from purelr.options.definitions import OPTIONS, ROLE_GROUP, Option, Options, parse_option_value
from purelr.options.validators import BOOLEAN

# Help for the flags that the text generated from their option would describe incorrectly.
HELP_OVERRIDES = {
    "--no-header": "Treat the first row as data, and name the columns x1, x2 and so on.",
    "--no-intercept": (
        'Fit no intercept, like "0 +" in a formula. The first categorical feature then gets a term '
        "for every level."
    ),
    "--jobs": f"{OPTIONS['jobs'].help} (default: all CPU cores)",
}
# The other commands read a model, which supplies the defaults of its persisted options.
MODEL_CREATING_COMMANDS = ("fit", "import")


def add_model_argument(parser: ArgumentParser) -> None:
    """Add the positional argument MODEL to `parser`."""
    parser.add_argument(
        "model", metavar="MODEL", help="A model file from `purelr fit` or `purelr import`."
    )


def add_data_and_option_arguments(
    parser: ArgumentParser, command: str, *, is_data_optional: bool = False
) -> None:
    """Add the positional argument DATA to `parser`, and a flag for each option of `command`.

    An omitted flag parses as None, so that `Options` can distinguish it from an explicit value.
    """
    parser.add_argument(
        "data",
        metavar="DATA",
        nargs="?" if is_data_optional else None,
        help="A CSV, TSV or LIBSVM file, optionally .gz, or - for standard input.",
    )
    add_option_arguments(parser, command)


def add_option_arguments(
    parser: ArgumentParser, command: str, names: Iterable[str] = OPTIONS
) -> None:
    """Add a flag to `parser` for each option in `names` that `command` accepts."""
    groups: dict[str, _ArgumentGroup] = {}
    for name in names:
        option = OPTIONS[name]
        if command not in option.commands:
            continue
        if option.group not in groups:
            groups[option.group] = parser.add_argument_group(option.group)
        help_text = _format_help(option, command)
        if option.value_type is BOOLEAN:
            _add_boolean_flags(groups[option.group], name, option, help_text)
        else:
            _add_value_flag(groups[option.group], name, option, help_text)
    if command == "evaluate":
        groups[ROLE_GROUP].add_argument(
            "--no-weight",
            dest="weight",
            action="store_const",
            const=False,
            help="Give every row the weight 1, although the model was fitted with weights.",
        )


def build_options(args: Namespace, command: str) -> Options:
    """Return the options of `command` that the parsed flags `args` specify."""
    option_values = {name: value for name, value in vars(args).items() if name in OPTIONS}
    return Options(command, **option_values)


def _add_value_flag(group: _ArgumentGroup, name: str, option: Option, help_text: str) -> None:
    """Add `--name VALUE` to `group`."""
    flag = "--" + name.replace("_", "-")
    group.add_argument(
        flag,
        action=_AccumulateAction,
        metavar=option.value_type.metavar,
        help=HELP_OVERRIDES.get(flag, help_text),
    )


def _add_boolean_flags(group: _ArgumentGroup, name: str, option: Option, help_text: str) -> None:
    """Add `--name` and `--no-name` to `group`.

    Both exist so that a suggestion, appended to the command line, can cancel an earlier flag. The
    help omits the one that sets the default.
    """
    flag_name = name.replace("_", "-")
    for flag, value in ((f"--{flag_name}", True), (f"--no-{flag_name}", False)):
        flag_help = SUPPRESS if value is option.default else help_text
        group.add_argument(
            flag,
            dest=name,
            action="store_const",
            const=value,
            help=HELP_OVERRIDES.get(flag, flag_help),
        )


def _format_help(option: Option, command: str) -> str:
    """Return the help text of `option`, with its default in `command`."""
    help_text = option.help.replace("%", "%%")  # argparse applies %-formatting to it.
    if not option.default or option.value_type is BOOLEAN:
        return help_text
    if option.is_persisted and command not in MODEL_CREATING_COMMANDS:
        return f"{help_text} (default: the model's)"
    return f"{help_text} (default: {option.default})"


class _AccumulateAction(Action):
    """Parse a flag's value. A repeated flag extends a list or a dict, and replaces other values."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option_string: Any = None
    ) -> None:
        previous_value = getattr(namespace, self.dest)
        value = parse_option_value(self.dest, values)
        if isinstance(previous_value, list):
            value = previous_value + value
        elif isinstance(previous_value, dict) and isinstance(value, dict):
            value = {**previous_value, **value}
        setattr(namespace, self.dest, value)
