"""Print a saved model: its summary, any stored holdout and cross-validation metrics, and the
training file and the version of purelr that produced it.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from purelr.cli import arguments
from purelr.cli.model_output import build_model_json
from purelr.cli.output import print_json, print_text
from purelr.cli.suggestions import format_flags
from purelr.model.summary import format_model_details, format_summary
from purelr.serialization.model_reader import load_model
from purelr.serialization.model_writer import serialize_provenance
from purelr.utils.formatting import render_text


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    arguments.add_model_argument(parser)


def run(args: Namespace) -> int:
    """Print the model that `args` names, and return the exit status."""
    model = load_model(args.model)
    if args.json:
        print_json({**build_model_json(model), **serialize_provenance(model)})
    else:
        print_text(
            render_text([*format_summary(model, format_flags), *format_model_details(model)])
        )
    return 0
