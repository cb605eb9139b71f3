"""Every way to pass the same table and options gives the same z, or raises the same error.

comparisons/test_containers.py adds pandas, polars, Arrow and scipy.sparse.
"""

import math
import runpy
from typing import NamedTuple

import pytest
from entry_points import format_csv_cell, generate_case, get_flat_log_odds, try_fit
from helpers import run_command, run_json

import purelr
from purelr.core import loss
from purelr.options.definitions import ROLES

FAST_SEEDS = range(30)
SLOW_SEEDS = range(30, 300)
SEEDS = [*FAST_SEEDS, *(pytest.param(seed, marks=pytest.mark.slow) for seed in SLOW_SEEDS)]
EXIT_STATUS_BY_ERROR = {purelr.InputError: 2, purelr.NoOptimum: 1}


class InputVariant(NamedTuple):
    """One way to pass a case to purelr."""

    name: str
    X: object
    fit_keywords: dict
    predict_keywords: dict


def make_approx(expected):
    return pytest.approx(expected, rel=1e-7, abs=1e-7, nan_ok=True)


def format_flags(options):
    """Yield the command-line flags that are equivalent to the keywords `options`."""
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        elif isinstance(value, dict):
            yield from (f"--{flag}={key}={item}" for key, item in value.items())
        elif isinstance(value, list):
            yield f"--{flag}={','.join(value)}"
        else:
            yield f"--{flag}={value}"


def convert_to_formula_options(case):
    """Return the options of `case`, with all that a formula can express moved into one."""
    options = dict(case.options)
    categorical = options.pop("categorical", ())
    terms = [f"C({name})" if name in categorical else name for name in case.features]
    if not options.pop("intercept", True):
        terms.append("0")
    if "offset" in options:
        terms.append(f"offset({options.pop('offset')})")
    response = options.pop("label")
    if "failures" in options:
        response = f"cbind(y, {options.pop('failures')})"
    elif "trials" in options:
        response = f"cbind(y, {options.pop('trials')} - y)"
    options.pop("ignore", None)
    return {**options, "formula": f"{response} ~ {' + '.join(terms)}"}


def rename_option_columns(options, new_names):
    """Return `options` with each column name replaced through the mapping `new_names`."""
    renamed_options = dict(options)
    for role in ROLES:
        if role in options:
            renamed_options[role] = new_names[options[role]]
    for option in ("ignore", "categorical"):
        if option in options:
            renamed_options[option] = [new_names[name] for name in options[option]]
    if "baseline" in options:
        baselines = options["baseline"].items()
        renamed_options["baseline"] = {new_names[name]: level for name, level in baselines}
    return renamed_options


def make_role_array_variant(case):
    """Return the variant in which each role is an array rather than a column of X."""
    role_names = {role: case.options[role] for role in ROLES if role in case.options}
    role_arrays = {role: case.columns[name] for role, name in role_names.items()}
    X = {name: cells for name, cells in case.columns.items() if name not in role_names.values()}
    predict_keywords = {"offset": role_arrays.get("offset")}
    return InputVariant("role arrays", X, {**case.options, **role_arrays}, predict_keywords)


def make_headerless_variant(case, csv_path):
    """Return the variant that reads a copy of `csv_path` without its header."""
    path = csv_path.with_name("headerless.csv")
    _, _, body = csv_path.read_text().partition("\n")
    path.write_text(body)
    generated_names = {name: f"x{j}" for j, name in enumerate(case.columns, start=1)}
    options = rename_option_columns(case.options, generated_names)
    return InputVariant("no header", path, {**options, "header": False}, {"header": False})


def make_libsvm_variant(case, path):
    """Return the variant that reads the numeric `case` from a LIBSVM file at `path`."""
    indexed_names = [name for name in case.columns if name != "y"]
    indices = {name: str(j) for j, name in enumerate(indexed_names, start=1)}
    with open(path, "w") as file:
        for i, label in enumerate(case.columns["y"]):
            cells = {index: case.columns[name][i] for name, index in indices.items()}
            pairs = [f"{index}:{format_csv_cell(x)}" for index, x in cells.items() if x != 0]
            print(label, *pairs, file=file)
    options = rename_option_columns(case.options, {**indices, "y": "label"})
    return InputVariant("LIBSVM", path, options, {})


def generate_variants(case, csv_path):
    """Yield each way to pass `case`, which has been written to `csv_path`."""
    rows = case.get_rows()
    yield InputVariant("CSV", csv_path, case.options, {})
    yield InputVariant("formula", csv_path, convert_to_formula_options(case), {})
    yield InputVariant("dicts", [dict(zip(case.columns, row)) for row in rows], case.options, {})
    yield InputVariant("lists", rows, {**case.options, "names": list(case.columns)}, {})
    yield make_role_array_variant(case)
    yield make_headerless_variant(case, csv_path)
    if case.is_numeric:
        yield make_libsvm_variant(case, csv_path.with_suffix(".svm"))


def get_sorted_std_errors(model):
    return sorted(model.inference.std_errors or ())


def compute_mean_loss(case, model, z, probabilities):
    """Return the weighted mean log loss on `case`, from each row's `z` and `probabilities`."""
    total_loss = 0.0
    total_weight = 0.0
    for i, cells in enumerate(case.get_rows()):
        if z[i] is None:
            continue
        row = dict(zip(case.columns, cells))
        if "failures_" in row:
            count_by_label = {1: row["y"], 0: row["failures_"]}
        elif "trials_" in row:
            count_by_label = {1: row["y"], 0: row["trials_"] - row["y"]}
        else:
            count_by_label = {row["y"]: 1}
        for label, count in count_by_label.items():
            weight = count * row.get("weight_", 1)
            if weight == 0:
                continue
            k = model.classes.index(label)
            row_loss = -math.log(probabilities[i][k]) if model.is_multiclass else loss(z[i], k)
            total_loss += weight * row_loss
            total_weight += weight
    return total_loss / total_weight


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_fit_with_any_input_variant_gives_same_model_or_error(seed, tmp_path):
    case = generate_case(seed)
    csv_path = case.write_csv(tmp_path / "t.csv")
    model_path = tmp_path / "m.json"
    fit_arguments = ["fit", csv_path, *format_flags(case.options), "--out", model_path]
    expected = try_fit(case.columns, **case.options)

    if not isinstance(expected, purelr.Model):
        for variant in generate_variants(case, csv_path):
            assert try_fit(variant.X, **variant.fit_keywords) is expected, variant.name
        run_command(*fit_arguments, status=EXIT_STATUS_BY_ERROR[expected])
        return

    expected_z = make_approx(get_flat_log_odds(expected, case.columns))
    expected_std_errors = make_approx(get_sorted_std_errors(expected))
    for variant in generate_variants(case, csv_path):
        fitted_model = try_fit(variant.X, **variant.fit_keywords)
        fitted_model.save(model_path)
        for model in (fitted_model, purelr.load(model_path)):
            actual_z = get_flat_log_odds(model, variant.X, **variant.predict_keywords)
            assert actual_z == expected_z, variant.name
            assert model.errors == expected.errors, variant.name
            assert model.threshold == expected.threshold, variant.name
            assert get_sorted_std_errors(model) == expected_std_errors, variant.name
    run_command(*fit_arguments)
    assert get_flat_log_odds(purelr.load(model_path), case.get_rows()) == expected_z


@pytest.mark.parametrize("seed", SEEDS)
def test_commands_on_saved_model_agree_with_python_api(seed, tmp_path):
    case = generate_case(seed)
    model = try_fit(case.columns, **case.options)
    if not isinstance(model, purelr.Model):
        return  # The test above checks that every variant raises the same error.
    model_path = tmp_path / "m.json"
    model.save(model_path)
    csv_path = case.write_csv(tmp_path / "t.csv")
    keywords = {"drop_missing": True, "unseen": "blank"}
    arguments = [model_path, csv_path, *format_flags(keywords)]
    z = model.log_odds(case.columns, **keywords)
    probabilities = model.predict_proba(case.columns, **keywords)

    # predict
    prediction_output = run_json("predict", *arguments)
    assert prediction_output["probabilities"] == probabilities
    assert prediction_output["predictions"] == model.predict(case.columns, **keywords)

    # predict --explain
    last_scored_row = max(i for i, score in enumerate(z) if score is not None)
    explanation = run_json("predict", *arguments, "--explain", last_scored_row + 1)
    assert explanation["z"] == z[last_scored_row]
    contributions = [term["contribution"] for term in explanation["terms"]]
    total = list(map(sum, zip(*contributions))) if model.is_multiclass else sum(contributions)
    assert total == make_approx(explanation["z"])

    # evaluate and verify
    expected_loss = compute_mean_loss(case, model, z, probabilities)
    assert run_json("evaluate", *arguments)["log_loss"] == make_approx(expected_loss)
    assert run_json("verify", model_path, csv_path)["verdict"] == "optimal"
    assert model.verify(case.columns)

    # export and compare
    model.export(tmp_path / "scorer.py")
    scorer = runpy.run_path(str(tmp_path / "scorer.py"))
    labels = prediction_output["predictions"]
    for cells, probability, label in zip(case.get_rows(), probabilities, labels):
        if probability is not None:
            row = dict(zip(case.columns, cells))
            assert scorer["predict_proba"](row) == pytest.approx(probability, rel=0, abs=1e-12)
            assert scorer["predict"](row) == label
    assert model.compare(case.columns, probabilities, **keywords).max_difference == 0


def test_generate_case_gives_mostly_valid_and_some_invalid_cases():
    outcomes = [try_fit(case.columns, **case.options) for case in map(generate_case, FAST_SEEDS)]
    fitted_count = sum(isinstance(outcome, purelr.Model) for outcome in outcomes)
    assert len(outcomes) / 2 <= fitted_count < len(outcomes)
