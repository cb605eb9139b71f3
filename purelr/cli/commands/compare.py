"""Compare another program's probabilities for the rows of DATA with a saved model's, and diagnose
any difference. The options for reading a file apply to DATA.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from purelr.cli import arguments
from purelr.cli.output import print_json, print_notes, print_text
from purelr.cli.path_checks import check_output_paths
from purelr.cli.progress import Progress
from purelr.comparison.comparator import Comparison, compare_predictions
from purelr.comparison.prediction_reader import read_external_predictions
from purelr.errors import InputError
from purelr.options.definitions import Options
from purelr.preprocessing.column_matching import open_table_for_encoder
from purelr.serialization.model_reader import load_model


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `purelr compare` to `parser`."""
    arguments.add_model_argument(parser)
    arguments.add_data_and_option_arguments(parser, "compare")
    parser.add_argument(
        "predictions",
        metavar="PREDICTIONS",
        help="CSV with `purelr predict`'s columns, or only the probabilities; - for stdin",
    )


def run(args: Namespace) -> int:
    """Print the comparison for `args`. Return the exit status: 0 if it agrees, and otherwise 1."""
    explicit_options = arguments.build_options(args, "compare")
    check_output_paths([args.model, args.data, args.predictions], [])
    if args.data == "-" and args.predictions == "-":
        raise InputError('only one of DATA and PREDICTIONS can be "-" (standard input).')
    with Progress("comparing"):
        model = load_model(args.model)
        options = model.merge_options(explicit_options)
        table = open_table_for_encoder(model.encoder, args.data, options)
        # The options for reading DATA also apply to PREDICTIONS if they are the same file.
        read_options = options if args.predictions == args.data else Options("compare")
        external = read_external_predictions(
            args.predictions, model.classes, options.column, read_options, options.classes
        )
        distinct_notes = dict.fromkeys([*table.notes, *external.table.notes])
        print_notes(distinct_notes)
        comparison = compare_predictions(model, table, external, options, first_row_number=1)
    if args.json:
        print_json(_serialize_comparison(comparison))
    else:
        print_text(str(comparison))
    return 0 if comparison.agrees else 1


def _serialize_comparison(comparison: Comparison) -> dict[str, object]:
    """Return the JSON output for `comparison`."""
    return {
        "agrees": comparison.agrees,
        "tolerance": comparison.tolerance,
        "rows": comparison.rows,
        "rows_left_out": comparison.rows_left_out,
        "max_difference": comparison.max_difference,
        "worst_row": comparison.worst_row,
        "rows_beyond": comparison.rows_beyond,
        "threshold": comparison.threshold,
        "changed_predictions": comparison.changed_predictions,
        "terms": comparison.terms,
        "causes": comparison.causes,
        "explanation": comparison.explanation,
        "rows_not_refused": comparison.rows_not_refused,
    }
