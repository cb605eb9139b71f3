"""Apply a saved model to new rows. The output is CSV with one row for each input row: the
predicted class, and the probability of the positive class or of each class. Columns are
matched by name.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from purelr.cli import arguments
from purelr.cli.output import print_json, print_notes, print_text
from purelr.cli.path_checks import check_output_paths
from purelr.cli.prediction_writer import write_predictions
from purelr.errors import InputError
from purelr.model.explanation import explain_table_row, format_explanation
from purelr.model.fitted_model import FittedModel
from purelr.options.definitions import Options
from purelr.preprocessing.column_matching import open_table_for_encoder
from purelr.readers.table import Table
from purelr.serialization.model_reader import load_model
from purelr.utils.formatting import render_text


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    arguments.add_model_argument(parser)
    arguments.add_data_and_option_arguments(parser, "predict")


def run(args: Namespace) -> int:
    """Write the predictions or the explanation that `args` requests. Return the exit status."""
    explicit_options = arguments.build_options(args, "predict")
    if explicit_options.out == "-":  # Standard output is the default.
        explicit_options = explicit_options.replace(out=None)
    check_output_paths([args.model, args.data], [explicit_options.out])
    _check_flag_conflicts(explicit_options, as_json=args.json)

    model = load_model(args.model)
    options = model.merge_options(explicit_options)
    table = open_table_for_encoder(model.encoder, args.data, options)
    print_notes(table.notes)
    if options.explain is not None:
        _print_explanation(model, table, options, row_number=options.explain, as_json=args.json)
        return 0
    result = write_predictions(model, table, options, as_json=args.json)
    if args.json:
        print_json(result)
    return 0


def _check_flag_conflicts(options: Options, as_json: bool) -> None:
    """Raise InputError if `options` has a flag for CSV output that will not be written."""
    if options.explain is not None and (options.out or options.keep or options.interval):
        raise InputError("--explain cannot be combined with --out, --keep or --interval.")
    if options.keep and as_json and not options.out:
        raise InputError("--keep applies only to the CSV output, which requires --out with --json.")


def _print_explanation(
    model: FittedModel, table: Table, options: Options, row_number: int, as_json: bool
) -> None:
    """Print each term's contribution to the prediction for the one-based `row_number`."""
    explanation = explain_table_row(model, table, options, row_number, first_row_number=1)
    if as_json:
        print_json(dict(explanation))
        return
    heading = f"Row {row_number}, on line {explanation['line']} of {table.display_name}."
    print_text(render_text([heading, *format_explanation(explanation)]))
