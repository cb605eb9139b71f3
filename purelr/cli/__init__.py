"""The command-line interface: parse the arguments, run a command, and return an exit status.

This module selects the command, and converts each error to one message on standard error. Read
`commands/fit.py` first.

    commands/            one module for each command
    arguments            flags that are generated from `Options`, and `Options` from parsed flags
    suggestions          an error's suggestions, formatted as flags and quoted for the shell
    prediction_writer    the CSV output of `predict`
    output               printing text, messages and JSON
    progress             the progress line
    path_checks          the check that no output overwrites an input
"""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import os
import signal
import sys
from importlib import import_module
from types import ModuleType
from typing import IO, NoReturn

from purelr.cli.output import print_message
from purelr.errors import InputError, NoOptimum, PurelrError
from purelr.utils.version import __version__

EXIT_NEGATIVE_RESULT = 1  # For example, there is no optimum.
EXIT_ERROR = 2  # Invalid usage or input, or a failure to converge.
EXIT_SIGNAL_BASE = 128  # A shell reports 128 + N for a process that signal N terminated.
EXIT_BROKEN_PIPE = EXIT_SIGNAL_BASE + 13  # SIGPIPE is 13, but Windows does not define it.
HELP_WIDTH = 90

COMMAND_DESCRIPTIONS = {
    "digits": "classify handwritten digits, reproducing the tutorial",
    "fit": "fit a model to a table",
    "import": "create a model from another library's coefficients",
    "show": "print a saved model and its stored metrics",
    "predict": "apply a saved model to new rows",
    "evaluate": "compute a saved model's metrics on labeled rows",
    "export": "write a saved model as Python, JavaScript, C or SQL",
    "compare": "check another program's predictions against a saved model",
    "verify": "prove whether any library's coefficients are the optimum",
    "check": "test a port, in any language, against exact values",
}


class CommandParser(argparse.ArgumentParser):
    """A parser that raises InputError on a usage error, so that it is reported like any other."""

    def __init__(self, prog: str, description: str | None, epilog: str | None = None) -> None:
        super().__init__(
            prog,
            description=description,
            epilog=epilog,
            allow_abbrev=False,
            formatter_class=_make_help_formatter,
        )

    def error(self, message: str) -> NoReturn:
        if message.endswith("expected one argument"):
            message += '. If the value starts with "-", write it as --flag=value'
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _make_help_formatter(prog: str) -> argparse.HelpFormatter:
    """Return the help formatter for the program `prog`."""
    # Without `width`, argparse imports shutil, which a minimal Python installation does not have.
    return argparse.RawDescriptionHelpFormatter(prog, width=HELP_WIDTH)


def main() -> int:
    """Configure the process, run the command in `sys.argv`, and return the exit status."""
    _disable_garbage_collection()
    _configure_standard_streams()
    _install_signal_handlers()
    try:
        return run_command(sys.argv[1:])
    except KeyboardInterrupt:
        return EXIT_SIGNAL_BASE + signal.SIGINT
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            _discard_stdout()  # Otherwise Python reports the same error again when it exits.


def run_command(arguments: list[str]) -> int:
    """Run the command line `arguments`, which exclude the program name.

    Return the exit status: 0 for success, 1 for a negative result, or 2 for an error.
    """
    try:
        exit_status = _dispatch_command(arguments)
        sys.stdout.flush()
        return exit_status
    except BrokenPipeError:
        return EXIT_BROKEN_PIPE
    except InputError as error:
        print_message(error.message)
    except OSError as error:
        print_message(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except ModuleNotFoundError as error:
        print_message(f"this needs the standard module `{error.name}`, which is not installed.")
    except MemoryError:
        print_message("out of memory.")
    return EXIT_ERROR


def _dispatch_command(arguments: list[str]) -> int:
    """Import and run the command that `arguments[0]` names, and return its exit status."""
    if not arguments or arguments[0] not in COMMAND_DESCRIPTIONS:
        # This does not return: it prints the help or the version and exits, or raises InputError.
        _build_top_level_parser().parse_args(arguments[:1] or ["--help"])

    command_name, *command_arguments = arguments
    args = build_command_parser(command_name).parse_args(command_arguments)
    try:
        return int(_import_command(command_name).run(args))
    except PurelrError as error:
        from purelr.cli.suggestions import format_error

        print_message(format_error(error, args))
        return EXIT_NEGATIVE_RESULT if isinstance(error, NoOptimum) else EXIT_ERROR


def build_command_parser(command_name: str) -> CommandParser:
    """Return the parser of the arguments that follow `command_name`."""
    command = _import_command(command_name)
    parser = CommandParser(f"purelr {command_name}", description=command.__doc__)
    command.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="Print the result as one JSON object.")
    return parser


def _import_command(command_name: str) -> ModuleType:
    """Return the module that implements `command_name`."""
    module_name = "import_" if command_name == "import" else command_name  # `import` is a keyword.
    return import_module(f"purelr.cli.commands.{module_name}")


def _build_top_level_parser() -> CommandParser:
    """Return the parser that handles `--help`, `--version` and unknown commands."""
    command_lines = [f"  {name:10}{text}" for name, text in COMMAND_DESCRIPTIONS.items()]
    parser = CommandParser(
        "purelr",
        description="Logistic regression in pure Python.",
        epilog="\n".join(["commands:", *command_lines]),
    )
    parser.add_argument("--version", action="version", version=f"purelr {__version__}")
    parser.add_argument(
        "command", choices=COMMAND_DESCRIPTIONS, metavar="COMMAND", help="one of the commands below"
    )
    return parser


def _disable_garbage_collection() -> None:
    """Turn off CPython's cycle collector, for speed.

    Reference counting still frees memory, and purelr creates no large reference cycles.
    """
    if sys.implementation.name == "cpython":
        gc.disable()
        atexit.register(gc.freeze)  # Skip the collection at exit, which takes 5% of a run.


def _configure_standard_streams() -> None:
    """Replace closed standard streams, and make stdout escape characters that it cannot encode."""
    if sys.stdin is None:
        sys.stdin = _open_null_device(os.O_RDONLY, "r")  # The input is empty.
    if sys.stdout is None:
        sys.stdout = _open_null_device(os.O_RDONLY, "w")  # Writing fails: a result would be lost.
    if sys.stderr is None:
        sys.stderr = _open_null_device(os.O_WRONLY, "w")  # Messages are discarded.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _open_null_device(access_flag: int, mode: str) -> IO[str]:
    """Return a text stream in `mode` on the null device, which is opened with `access_flag`."""
    return os.fdopen(os.open(os.devnull, access_flag), mode, encoding="utf-8")


def _install_signal_handlers() -> None:
    """Make SIGTERM and SIGHUP raise SystemExit.

    The `finally` blocks then run, which remove temporary files and stop subprocesses.
    """
    for signal_name in ("SIGTERM", "SIGHUP"):
        signal_number = getattr(signal, signal_name, None)  # Windows has no SIGHUP.
        if signal_number is None:
            continue
        if signal.getsignal(signal_number) == signal.SIG_DFL:  # Under nohup, SIGHUP stays ignored.
            signal.signal(signal_number, _exit_on_signal)


def _exit_on_signal(signal_number: int, frame: object) -> None:
    """Exit with the status that a shell reports for `signal_number`."""
    _discard_stdout()  # Flushing would block if the reading process has stalled.
    sys.exit(EXIT_SIGNAL_BASE + signal_number)


def _discard_stdout() -> None:
    """Redirect standard output, including any buffered text, to the null device."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
