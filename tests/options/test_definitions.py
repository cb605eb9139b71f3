"""Each option is defined once, and on each command it changes the result or is rejected."""

import inspect
import random
import shlex

import pytest
from fixtures import expect_input_error, split_arguments
from helpers import generate_sample, get_error_message, run_command, write_csv

import purelr
from purelr.options.definitions import OPTIONS, OUTPUT_GROUP

# For each option: the flags that set it, and the context in which it has an effect. The context is
# "@" and the name of a table to use instead of the default one, followed by any other flags.
OPTION_CASES = {
    "missing": ("--missing=-9", "@missing_code --drop-missing"),
    "drop_missing": ("--drop-missing", "@incomplete"),
    "impute": ("--impute", "@incomplete"),
    "header": ("--no-header", ""),
    "encoding": ("--encoding utf-16", ""),
    "decimal": ("--decimal comma", ""),
    "delimiter": ("--delimiter ;", ""),
    "label": ("--label other", ""),
    "weight": ("--weight n", ""),
    "weights_are": ("--weights-are counts", ""),
    "trials": ("--trials n", ""),
    "failures": ("--failures n", ""),
    "offset": ("--offset n", ""),
    "cluster": ("--cluster n", ""),
    "formula": ("--formula 'y ~ a'", ""),
    "features": ("--features a", ""),
    "ignore": ("--ignore a", ""),
    "categorical": ("--categorical k", ""),
    "numeric": ("--numeric g", ""),
    "baseline": ("--baseline g=south", ""),
    "drop_redundant": ("--drop-redundant", "@collinear"),
    "intercept": ("--no-intercept", ""),
    "positive": ("--positive 0", ""),
    "classes": ("--classes 1,0", ""),
    "multiclass": ("--multiclass", "@three_classes"),
    "class_weight": ("--class-weight 1=3", ""),
    "l2": ("--l2 0.1", ""),
    "C": ("--C 1", ""),
    "l1": ("--l1 0.01", ""),
    "standardize": ("--standardize", ""),
    "cross_validate": ("--cross-validate", ""),
    "folds": ("--folds 3", ""),
    "holdout": ("--holdout 0.2", ""),
    "seed": ("--seed 1", ""),
    "errors": ("--errors robust", ""),
    "cluster_errors": ("--cluster-errors cr1", "@table --cluster n"),
    "tests": ("--tests", ""),
    "profile": ("--profile", ""),
    "firth": ("--firth", ""),
    "jobs": ("--jobs 0", ""),  # No valid value changes a result.
    "threshold": ("--threshold 0.3", ""),
    "unseen": ("--unseen baseline", "@unseen"),
    "out": ("--out {out}.json", ""),
    "export": ("--export {out}.py", ""),
    "test": ("--test {table}", ""),
    "predict": ("--predict {table}", ""),
    "keep": ("--keep n", ""),
    "interval": ("--interval", ""),
    "explain": ("--explain 1", ""),
    "trace": ("--trace", ""),
    "report": ("--report {out}.html", ""),
    "tolerance": ("--tolerance 1e-30", ""),
    "certificate": ("--certificate {out}.json", ""),
    "column": ("--column prediction", ""),
}
# A saved model determines its own terms and classes.
OPTIONS_WITHOUT_EFFECT = {("verify", "drop_redundant"), ("verify", "multiclass")}
COMMANDS = ["fit", "predict", "evaluate", "verify", "compare"]


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """A directory with the tables in OPTION_CASES, a model and its predictions."""
    data_directory = tmp_path_factory.mktemp("options")
    rng = random.Random(0)
    rows = [
        [
            round(rng.gauss(0, 1), 2),
            rng.randint(0, 2),
            rng.choice(["north", "south"]),
            rng.randint(1, 9),
            rng.randint(0, 1),
            rng.randint(0, 1),
        ]
        for _ in range(60)
    ]
    tables = {
        "table": rows,
        "missing_code": [[-9, *rows[0][1:]], *rows[1:]],
        "incomplete": [["", *rows[0][1:]], *rows[1:]],
        "unseen": [[*rows[0][:2], "east", *rows[0][3:]], *rows[1:]],
        "collinear": [[row[1], *row[1:]] for row in rows],
        "three_classes": [[*row[:-1], i % 3] for i, row in enumerate(rows)],
    }
    for name, cells in tables.items():
        write_csv(data_directory / name, ["a", "k", "g", "n", "other", "y"], cells)
    run_command(
        "fit", data_directory / "table", "--ignore", "n,other", "--out", data_directory / "model"
    )
    run_command(
        "predict",
        data_directory / "model",
        data_directory / "table",
        "--out",
        data_directory / "predictions",
    )
    return data_directory


def test_option_cases_cover_every_option():
    assert OPTION_CASES.keys() == OPTIONS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", OPTION_CASES)
@pytest.mark.parametrize("command", COMMANDS)
def test_option_on_each_command_changes_result_or_is_rejected(
    data_directory, tmp_path, command, name
):
    flags_template, context_text = OPTION_CASES[name]
    flags = shlex.split(flags_template.format(out=tmp_path / "out", table=data_directory / "table"))
    context_flags = shlex.split(context_text)
    table_name = context_flags.pop(0).removeprefix("@") if context_flags else "table"
    paths = [data_directory / table_name]
    if command != "fit":
        paths.insert(0, data_directory / "model")
    if command == "compare":
        paths.append(data_directory / "predictions")
    if name == "cluster_errors" and command != "fit":
        context_flags = []  # Only fit takes clusters that the model does not have.

    def get_outcome(*extra_flags):
        result = run_command(command, *paths, *context_flags, *extra_flags, status=None)
        return {
            "status": result.returncode,
            "stdout": result.stdout,
            "stderr": result.stderr,
            "files": sorted(tmp_path.iterdir()),
        }

    default_outcome = get_outcome()
    outcome = get_outcome(*flags)
    assert (outcome == default_outcome) == ((command, name) in OPTIONS_WITHOUT_EFFECT)
    is_unrecognized = "unrecognized arguments" in outcome["stderr"]
    assert is_unrecognized == (command not in OPTIONS[name].commands)


def test_fit_signature_matches_option_definitions():
    parameters = inspect.signature(purelr.fit).parameters
    keyword_defaults = {
        name: parameter.default
        for name, parameter in parameters.items()
        if name not in ("X", "y", "weights", "names", "trace")
    }
    option_defaults = {
        name: option.default
        for name, option in OPTIONS.items()
        if "fit" in option.commands and option.group != OUTPUT_GROUP
    }
    assert keyword_defaults == option_defaults


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_each_option_of_command(command, capsys):
    with pytest.raises(SystemExit):
        purelr.cli.run_command([command, "--help"])
    text = capsys.readouterr().out.replace("--no-intercept", "--intercept")
    for name, option in OPTIONS.items():
        if command in option.commands:
            assert f"[--{name.replace('_', '-')}" in text, name


@pytest.mark.parametrize(
    "keywords",
    [
        {"folds": 10},
        {"seed": 1},
        {"standardize": True},
        {"l2": 1, "errors": "robust"},
        {"l2": 1, "cluster": [1, 1, 2, 2]},
        {"errors": "model", "cluster": [1, 1, 2, 2]},
        {"trials": [1] * 4, "failures": [1] * 4},
        {"encoding": "cp1252"},
        {"class_weight": {7: 2}},
        {"class_weight": {1: 0}},
        {"holdout": 0.01},
        {"intercept": "false"},
        {"drop_missing": "no"},
        {"weights_are": "counts"},
        {"weights": [1, 2, 3, 4], "weights_are": "sampling", "errors": "model"},
        {"formula": "~ 1", "baseline": {"x1": "NOSUCH"}},
    ],
    ids=str,
)
def test_fit_with_invalid_or_ineffective_option_raises(keywords):
    with pytest.raises(purelr.InputError):
        purelr.fit([1, 2, 3, 4], [0, 1, 0, 1], **keywords)


def test_model_method_rejects_options_of_other_commands():
    model = purelr.fit([1, 2, 3, 4], [0, 1, 0, 1])
    for keywords in ({"l2": 1}, {"out": "file"}, {"threshold": 0.3}):
        with pytest.raises(TypeError, match="unexpected keyword"):
            model.predict_proba([1], **keywords)


@pytest.mark.parametrize(
    "flags",
    ["--formula 'y ~ 0' --firth", "--formula 'y ~ 0 + offset(a)' --l2 cv", "--folds 10"],
)
def test_fit_with_nothing_to_estimate_or_select_prints_one_line_error(flags):
    assert get_error_message("fit", *split_arguments(f"mixed.csv {flags}")).count("\n") == 1


def test_fit_with_sequence_as_l2_raises():
    with expect_input_error("l2 must be"):
        purelr.fit(*generate_sample(0, 20, 2), l2=[0.1, 0.2])
