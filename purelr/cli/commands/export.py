"""Write a saved model as one standalone Python, JavaScript, C or SQL file that does not
depend on purelr. A comment at the top of the file explains how to call it.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from purelr.cli import arguments
from purelr.cli.output import print_json, print_notes
from purelr.cli.path_checks import check_output_paths
from purelr.export import export_model, get_generator
from purelr.serialization.model_reader import load_model


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    arguments.add_model_argument(parser)
    parser.add_argument("file", metavar="FILE", help="the output file: .py, .js, .c or .sql")
    parser.add_argument(
        "--threshold",
        metavar="P",
        type=float,
        help="Decision threshold: the program predicts the positive class if its probability "
        "exceeds this value. Two classes only. (default: the model's)",
    )


def run(args: Namespace) -> int:
    """Export the model that `args` names, and return the exit status."""
    get_generator(args.file)  # This raises InputError for an unsupported extension.
    check_output_paths([args.model], [args.file])
    model = load_model(args.model)
    notes = export_model(model, args.file, args.threshold)
    print_notes(notes)
    if args.json:
        print_json({"file": args.file})
    return 0
