"""Fit a model to a table. By default, the label is the column named y or label, or else
the last column, and every other column is a feature.
"""

from __future__ import annotations

__lazy_modules__ = [
    "purelr.model.prediction",
    "purelr.preprocessing.column_matching",
    "purelr.stats.evaluation",
]

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from purelr.cli import arguments
from purelr.cli.model_output import build_model_json, format_model_summary
from purelr.cli.output import format_trace_table, print_json, print_message, print_notes, print_text
from purelr.cli.path_checks import check_output_paths
from purelr.cli.progress import Progress
from purelr.cli.suggestions import format_error, format_flags
from purelr.errors import InputError, NoOptimum, PurelrError
from purelr.model.fitted_model import FittedModel
from purelr.model.prediction import compute_scores, evaluate_model
from purelr.model.training_file import identify_file
from purelr.options.definitions import ROLES, Options
from purelr.preprocessing.column_matching import open_table_for_encoder
from purelr.preprocessing.dataset import Dataset
from purelr.preprocessing.pipeline import read_training_dataset
from purelr.readers.factory import open_table
from purelr.readers.table import Table
from purelr.stats.evaluation import Evaluation, are_rows_independent
from purelr.training.pipeline import fit_dataset
from purelr.utils.parallel import count_usable_cpus

TraceSteps = list[dict[str, float]]  # The statistics of each iteration; empty without --trace.


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    arguments.add_data_and_option_arguments(parser, "fit")


def run(args: Namespace) -> int:
    """Fit the model that `args` describes, write the outputs, and return the exit status."""
    options = arguments.build_options(args, "fit")
    options = options.replace(jobs=args.jobs or count_usable_cpus())
    _check_arguments(args, options)

    steps: TraceSteps = []
    trace = steps.append if options.trace else None
    try:
        with Progress("reading") as progress:
            training_file = identify_file(args.data)
            dataset = read_training_dataset(open_table(args.data, options), options)
            print_notes(dataset.notes)
            model, training_data = fit_dataset(
                dataset, options, trace, progress.set_status, training_file
            )
    except (KeyboardInterrupt, SystemExit):
        print_message("the fit was interrupted, and no file was written.")
        raise
    except NoOptimum as error:
        _print_no_optimum_result(error, args, steps)
        raise
    _write_outputs(model, training_data, steps, options, as_json=args.json)
    return 0


def _check_arguments(args: Namespace, options: Options) -> None:
    """Raise InputError, before the fit takes any time, if a flag would fail or have no effect."""
    options.check_conflicts()
    input_paths = [args.data, options.test, options.predict]
    check_output_paths(input_paths, [options.out, options.export, options.report])
    if options.export:
        from purelr.export import get_generator

        get_generator(options.export)  # This raises InputError for an unsupported extension.
    if input_paths.count("-") > 1:
        raise InputError("only one of DATA, --test and --predict can be standard input.")
    for name in ("keep", "interval"):
        if name in options.explicit_values and not options.predict:
            raise InputError(f"--{name} requires --predict.")
    if options.keep and args.json:
        raise InputError("--keep applies only to the CSV output, which --json replaces.")
    applies_to_new_rows = options.out or options.export or options.test or options.predict
    if "unseen" in options.explicit_values and not applies_to_new_rows:
        raise InputError("--unseen requires --out, --export, --test or --predict.")


def _print_no_optimum_result(error: NoOptimum, args: Namespace, steps: TraceSteps) -> None:
    """Print the standard output of a fit that raised `error`: its JSON, or any trace `steps`."""
    if args.json:
        message = format_error(error, args)
        print_json({"outcome": error.reason, "columns": error.columns, "message": message})
    elif steps:
        print_text(format_trace_table(steps))


def _write_outputs(
    model: FittedModel, training_data: Dataset, steps: TraceSteps, options: Options, as_json: bool
) -> None:
    """Write each output that `options` requests, and print the summary or the JSON.

    An error in one output must not discard the fit or the other outputs, so the first error is
    raised only at the end.
    """
    errors: list[Exception] = []
    if options.out:
        from purelr.serialization.model_writer import save_model

        with _collect_error(errors):
            save_model(model, options.out)

    if options.export:
        from purelr.export import export_model

        with _collect_error(errors):
            print_notes(export_model(model, options.export))

    test_evaluation = None
    if options.test:
        with _collect_error(errors), Progress("evaluating"):
            test_evaluation = _evaluate_test_file(model, options.test, options)

    if options.report:
        with _collect_error(errors):
            evaluation = test_evaluation or model.holdout
            _write_report(options.report, model, evaluation, training_data, steps)

    if not as_json:
        # With --predict, standard output is reserved for the CSV.
        summary_file = sys.stderr if options.predict else sys.stdout
        print_text(_format_text_result(model, test_evaluation, steps), summary_file)

    predictions = None
    if options.predict:
        with _collect_error(errors):
            predictions = _predict_file(model, options.predict, options, as_json)

    if as_json:
        result = _build_fit_json(model, test_evaluation, training_data, options)
        if predictions is not None:
            result["predict"] = predictions
        if options.trace:
            result["trace"] = steps
        print_json(result)

    if errors:
        raise errors[0]


@contextmanager
def _collect_error(errors: list[Exception]) -> Iterator[None]:
    """Append an expected exception from the block to `errors`, instead of propagating it."""
    try:
        yield
    except (PurelrError, OSError, ModuleNotFoundError) as error:
        errors.append(error)


def _convert_options(model: FittedModel, fit_options: Options, command: str) -> Options:
    """Return `fit_options` for `command`, with the column roles and the threshold of `model`."""
    cleared_roles = dict.fromkeys(ROLES)
    return fit_options.replace(**cleared_roles, threshold=model.threshold).copy_for_command(command)


def _open_model_input(model: FittedModel, path: str, options: Options) -> Table:
    """Open the file `path` as an input of `model`, and print any notes on how it is read."""
    table = open_table_for_encoder(model.encoder, path, options)
    print_notes(table.notes)
    return table


def _evaluate_test_file(model: FittedModel, path: str, fit_options: Options) -> Evaluation:
    """Return the metrics of `model` on the file `path`, as `purelr evaluate` computes them."""
    options = _convert_options(model, fit_options, "evaluate")
    table = _open_model_input(model, path, options)
    try:
        return evaluate_model(model, table, options, is_training=model.is_training_file(path))
    except InputError as error:
        if not any("weight" in suggestion for suggestion in error.remedies):
            raise
        # In `fit`, --weight names the training file's column, and there is no --no-weight.
        raise InputError(
            f"{error.message}\nRename the column in the test file, or save the model with --out "
            "and run `purelr evaluate` with its flag --weight COLUMN or --no-weight."
        ) from None


def _predict_file(
    model: FittedModel, path: str, fit_options: Options, as_json: bool
) -> dict[str, object]:
    """Write the predictions for the file `path` as `purelr predict` does, and return its JSON."""
    from purelr.cli.prediction_writer import write_predictions

    options = _convert_options(model, fit_options, "predict")
    table = _open_model_input(model, path, options)
    options = options.replace(out=None)  # In `fit`, --out is the model file, not the CSV.
    return write_predictions(model, table, options, as_json)


def _write_report(
    path: str,
    model: FittedModel,
    evaluation: Evaluation | None,
    training_data: Dataset,
    steps: TraceSteps,
) -> None:
    """Write the HTML report to `path`. With no `evaluation`, the metrics use `training_data`."""
    from purelr.report import write_model_report

    if evaluation is None:
        z = compute_scores(model.theta, training_data)
        evaluation = Evaluation(
            training_data,
            z,
            model.threshold,
            "the training data",
            is_training=True,
            has_independent_rows=are_rows_independent(training_data, model.weights_are),
        )
    write_model_report(path, model, evaluation, format_flags, steps=steps)


def _format_text_result(
    model: FittedModel, test_evaluation: Evaluation | None, steps: TraceSteps
) -> str:
    """Return any trace `steps`, the summary of `model`, and any `test_evaluation`, as text."""
    sections = []
    if steps:
        sections.append(format_trace_table(steps))
    sections.append(format_model_summary(model))
    if test_evaluation is not None:
        sections.append(str(test_evaluation))
    return "\n\n".join(sections)


def _build_fit_json(
    model: FittedModel, test_evaluation: Evaluation | None, training_data: Dataset, options: Options
) -> dict[str, object]:
    """Return the JSON of `model`, with any `test_evaluation` and the keys that `options` adds."""
    result = build_model_json(model)
    if options.drop_redundant:  # The key is then present even if no term was dropped.
        result["redundant"] = model.redundant
    if test_evaluation is not None:
        result["test"] = test_evaluation.as_dict()
    if model.holdout is not None:
        result["holdout_rows"] = model.holdout.data.get_disjoint_row_numbers(training_data)
    return result
