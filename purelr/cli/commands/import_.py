"""Create a model from another library's coefficients, without changing them. The names of the
coefficients define the terms: "age" is a numeric column, "site=south" is a level, and other terms
require --formula. DATA is optional. It supplies the baseline levels and, if it is labeled, a check
of the coefficients. The penalty options describe the objective that the library minimized.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from purelr.cli import arguments
from purelr.cli.model_output import build_model_json, format_model_summary
from purelr.cli.output import print_json, print_notes, print_text
from purelr.cli.path_checks import check_output_paths
from purelr.cli.progress import Progress
from purelr.errors import InputError
from purelr.model.coefficient_parsing import parse_coefficients
from purelr.serialization.coefficient_reader import read_coefficient_file
from purelr.serialization.model_writer import save_model
from purelr.training.coefficient_import import import_coefficients


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument(
        "coefficients_path",
        metavar="COEFFICIENTS",
        help="a JSON file of coefficients, or a CSV file of terms and their estimates",
    )
    arguments.add_data_and_option_arguments(parser, "import", is_data_optional=True)


def run(args: Namespace) -> int:
    """Save the model that `args` describes, print its summary, and return the exit status."""
    options = arguments.build_options(args, "import")
    if not options.out:
        raise InputError("import requires --out, the path of the model file to write.")
    check_output_paths([args.coefficients_path, args.data], [options.out])
    content = read_coefficient_file(args.coefficients_path)
    if "format" in content:
        raise InputError(
            f"{args.coefficients_path}: this file is a model already. Pass it directly to the "
            "other commands."
        )
    with Progress("importing"):
        model = import_coefficients(parse_coefficients(content), args.data, options)
    print_notes(model.notes)
    save_model(model, options.out)
    if args.json:
        print_json(build_model_json(model))
    else:
        print_text(format_model_summary(model))
    return 0
