"""Compute a saved model's metrics on labeled rows. The label and weight columns default to
those of the model.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from purelr.cli import arguments
from purelr.cli.output import print_json, print_notes, print_text
from purelr.cli.path_checks import check_output_paths
from purelr.cli.progress import Progress
from purelr.model.prediction import evaluate_model
from purelr.preprocessing.column_matching import open_table_for_encoder
from purelr.serialization.model_reader import load_model
from purelr.stats.evaluation import get_training_note


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    arguments.add_model_argument(parser)
    arguments.add_data_and_option_arguments(parser, "evaluate")


def run(args: Namespace) -> int:
    """Evaluate the model that `args` names, print the metrics, and return the exit status."""
    explicit_options = arguments.build_options(args, "evaluate")
    check_output_paths([args.model, args.data], [explicit_options.report])
    with Progress("evaluating"):
        model = load_model(args.model)
        options = model.merge_options(explicit_options)
        table = open_table_for_encoder(model.encoder, args.data, options)
        print_notes(table.notes)
        evaluation = evaluate_model(model, table, options)
    if options.report:
        from purelr.cli.suggestions import format_flags
        from purelr.report import write_model_report

        write_model_report(options.report, model, evaluation, format_flags)
    if args.json:
        if evaluation.is_training:  # The text output has this note under its heading.
            print_notes([get_training_note(evaluation)])
        print_json(evaluation.as_dict())
    else:
        print_text(str(evaluation))
    return 0
