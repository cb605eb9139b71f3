"""How coefficient names, classes and optional data define an imported model."""

import json
import math
import runpy

import pytest
from helpers import (
    FAULTS_DIRECTORY,
    generate_sample,
    get_error_message,
    parse_suggestions,
    run_command,
    run_json,
)

import purelr

SITE_COEFFICIENTS = {"age": 0.02, "site=north": 0.5, "site=south": -0.3}


@pytest.fixture
def model_path(tmp_path):
    return tmp_path / "model.json"


@pytest.fixture
def run_import(model_path):
    """A function that imports files of FAULTS_DIRECTORY to `model_path`."""

    def import_files(file_names, *flags, status=0):
        paths = [FAULTS_DIRECTORY / name for name in file_names.split()]
        return run_command("import", *paths, *flags, "--out", model_path, status=status)

    return import_files


def test_import_with_ambiguous_class_order_requires_classes(run_import, model_path):
    files = "class_order.json class_order.csv"
    message = run_import(files, "--multiclass", "--C", 1, status=2).stderr
    assert "--classes AD,MCI,control" in parse_suggestions(message)
    run_import(files, "--classes", "AD,MCI,control")
    _, *expected = (FAULTS_DIRECTORY / "class_order_expected.csv").read_text().split()
    assert purelr.load(model_path).predict(FAULTS_DIRECTORY / "class_order.csv") == expected


def test_compare_with_ambiguous_unnamed_columns_requires_classes(run_import, model_path):
    run_import("class_order.json class_order.csv", "--classes", "AD,MCI,control")
    paths = [FAULTS_DIRECTORY / name for name in ("class_order.csv", "class_order_proba.csv")]
    command = ["compare", model_path, *paths]
    assert "--classes AD,control,MCI" in parse_suggestions(get_error_message(*command))
    assert run_json(*command, "--classes", "AD,MCI,control")["agrees"]
    assert not run_json(*command, "--classes", "AD,control,MCI", status=1)["agrees"]
    assert "each of" in get_error_message(*command, "--classes", "AD,AD,MCI")


def test_compare_with_two_unnamed_columns_follows_classes(model_path, write_file):
    model = purelr.from_coefficients(None, None, 0, {"x": math.log(3)}, classes=["healthy", "MI"])
    model.save(model_path)
    command = ["compare", model_path, write_file("x\n1\n"), write_file("0.75,0.25\n", "p.csv")]
    assert "Set classes" in get_error_message(*command)
    assert run_json(*command, "--classes", "MI,healthy")["agrees"]


def test_import_of_unnamed_list_with_interaction_is_rejected(run_import):
    result = run_import("term_order.json term_order.csv", "--formula", "y ~ a*b + c", status=2)
    assert '"a:b", so the coefficients must be keyed by name' in result.stderr


def test_import_with_reversed_classes_suggests_positive(run_import):
    arguments = ["recoded_label.json clinic_status.csv", "--formula", "status ~ age"]
    message = run_import(*arguments, "--positive", 1, status=2).stderr
    assert parse_suggestions(message) == ["--positive 2"]
    assert "import it without data and run evaluate" in message
    run_import(*arguments, "--positive", 2)


@pytest.mark.parametrize("files", ["published.json", "published.json published_rows.csv"])
def test_import_without_labels_predicts_and_exports(run_import, model_path, tmp_path, files):
    run_import(files)
    result = run_json("predict", model_path, FAULTS_DIRECTORY / "published_rows.csv")
    assert result["probabilities"][0] == pytest.approx(0.4992, abs=5e-5)
    assert purelr.load(model_path).classes == (0, 1)
    run_command("export", model_path, tmp_path / "model.sql")


def test_import_with_level_absent_from_data_keeps_its_term(run_import, model_path):
    run_import("level_absent.json level_absent.csv")
    rows = {"age": [0, 0, 0], "site": ["east", "north", "south"]}
    assert purelr.load(model_path).log_odds(rows) == [-1, -0.5, -1.3]


def test_import_matches_numeric_levels_by_value(run_import, model_path):
    flags = ["--formula", "y ~ grade + age", "--categorical", "grade", "--drop-missing"]
    run_import("float_levels.json float_levels.csv", *flags)
    model = purelr.load(model_path)
    assert model.names == ["grade=2", "grade=3", "age"]
    assert model.coefficients[:2] == [1.0164857830627434, -0.6056605559669102]


def test_import_of_two_rows_for_two_classes_takes_difference(run_import, model_path):
    run_import("two_rows.json clinic.csv", "--features", "age,grade", "--multiclass")
    assert purelr.load(model_path).theta == [[-3.0, 0.08, -0.2]]


def test_import_ignores_unused_columns_but_verify_rejects_them(write_file, model_path):
    coefficients = write_file(json.dumps({"intercept": -5, "coefficients": {"age": 0.1}}), "c.json")
    arguments = [coefficients, FAULTS_DIRECTORY / "clinic.csv"]
    assert run_json("import", *arguments, "--out", model_path)["label"] == "y"
    assert parse_suggestions(get_error_message("verify", *arguments)) == ["--ignore site,grade"]


def test_import_with_identifier_as_last_column_is_unlabeled(write_file):
    data_path = write_file("age,id\n30,a\n40,b\n50,c\n")
    model = purelr.from_coefficients(data_path, None, 0.0, {"age": 0.1})
    assert (model.classes, model.label) == ((0, 1), None)
    assert "no label" in model.notes[0]


def test_import_of_unnamed_list_with_label_not_last_is_rejected(write_file):
    data_path = write_file("died,age,dose\n0,30,1\n1,40,2\n1,50,3\n")
    with pytest.raises(purelr.InputError, match="Check the label column"):
        purelr.from_coefficients(data_path, None, 0.0, [0.1, 0.2])
    assert purelr.from_coefficients(data_path, "died", 0.0, [0.1, 0.2]).names == ["age", "dose"]


def test_import_of_unlabeled_data_with_weight_and_offset_arrays_keeps_offset():
    X = {"age": [1, 2], "unused": [0, 0]}
    model = purelr.from_coefficients(X, None, 0, {"age": 1}, weights=[1, 2], offset=[0, 5])
    assert model.log_odds(X, offset=[0, 5]) == [1, 7]


def test_import_with_class_absent_from_data_has_no_fit_statistics():
    model = purelr.from_coefficients([[1], [2]], ["a", "a"], 0, [1], classes=["a", "b"], C=1)
    assert (model.classes, model.l2, model.log_likelihood) == (("a", "b"), 0.5, None)
    assert "lacks a class" in model.notes[0]


def test_level_without_baseline_is_unseen_or_has_no_effect():
    model = purelr.from_coefficients(intercept=-1, coefficients=SITE_COEFFICIENTS)
    assert '"site" has no baseline' in model.notes[0]
    row = {"age": [0], "site": ["east"]}
    with pytest.raises(purelr.InputError, match="not among the levels"):
        model.log_odds(row)
    assert model.log_odds(row, unseen="baseline") == [-1]


def test_fill_values_and_penalty_scales_are_saved(model_path):
    purelr.from_coefficients(
        coefficients={"_cons": -1, **SITE_COEFFICIENTS},
        baselines={"site": "east"},
        fill_values={"AGE": 50, "site": "North"},
        penalty_scales={"age": 9.0},
        l2=0.1,
    ).save(model_path)
    model = purelr.load(model_path)
    assert model.log_odds({"age": [None], "site": [None]}) == [0.5]
    assert model.encoder.penalty_scales == {"age": 9.0, "site=north": 1.0, "site=south": 1.0}


def test_names_match_formula_in_any_factor_order_and_spacing():
    coefficients = {"x:g=a:b": 1, "I(x ^ 2)": 2, "g=a:b": 4, "x": 8, "I(x>=3)": 16}
    formula = "y ~ g*x + I(x^2) + I(x >= 3)"
    model = purelr.from_coefficients(
        None, None, 0, coefficients, formula=formula, baseline={"g": "c"}
    )
    assert model.names == ["g=a:b", "x", "I(x^2)", "I(x >= 3)=TRUE", "g=a:b:x"]
    assert model.log_odds({"g": ["a:b", "c"], "x": [3, 1]}) == [65, 10]


SITES = {"age": [1, 2, 3, 4], "site": ["east", "north", "south", "west"]}


@pytest.mark.parametrize(
    "arguments, expected",
    [
        ({"X": SITES}, 'levels "east", "west" of column "site" have no coefficient'),
        ({"X": SITES, "baselines": {"site": "east"}}, 'no coefficient for "west"'),
        ({"X": {"age": [1] * 3, "site": ["North", "north", "south"]}}, "may be the other"),
        ({"X": SITES, "coefficients": [1, 2]}, '"site" is categorical'),
        ({"coefficients": {"age": 1, "log(age)": 1}}, "require a formula"),
        ({"coefficients": {"age": 1, "site=a": 1, "site=a:age": 1}}, "require a formula"),
        ({"coefficients": {"g=1": 1, "g= 1": 2}}, "two coefficients"),
        ({"coefficients": {"g": 1, "g=1": 2}}, "named by level"),
        ({"formula": "y ~ age * site"}, 'no coefficient for "age:site=north"'),
        ({"coefficients": {"age": "1"}}, "finite numbers, got '1'"),
        ({"coefficients": [[1], [2]], "intercept": [0, 0]}, "Set classes"),
        ({"coefficients": {"b": [1], "a": [2]}, "intercept": [0, 1]}, "Label the intercepts"),
        ({"classes": ["a", "b", "c"]}, "need 3 rows"),
        ({"classes": [math.nan, 1]}, "strings or numbers"),
        ({"classes": ["a", "a"]}, "distinct"),
        ({"classes": ["a", "b"], "positive": "a"}, 'put "b" first'),
        ({"fill_values": {"site": "west"}}, '"west" is not among the levels'),
        ({"fill_values": {"height": 1}}, "not a feature"),
        ({"penalty_scales": {"height": 1}}, '"height" has no coefficient'),
        ({"penalty_scales": {"age": 0}}, "positive number"),
        ({"y": [0, 1]}, "depends on the data"),
        ({"C": 1}, "requires labeled data"),
    ],
)
def test_from_coefficients_with_ambiguous_or_invalid_input_raises(arguments, expected):
    with pytest.raises(purelr.InputError, match=expected):
        purelr.from_coefficients(**{"intercept": 0, "coefficients": SITE_COEFFICIENTS, **arguments})


def test_checksum_accepts_only_training_rows_and_class_order():
    X, y = generate_sample(0, 30, 2)
    fitted = purelr.fit(X, y)
    parameters = [fitted.intercept, fitted.coefficients]
    log_loss = -fitted.log_likelihood / 30
    purelr.from_coefficients(X, y, *parameters, rows=30, log_loss=log_loss * (1 + 5e-10))
    with pytest.raises(purelr.InputError, match="checksum has a log loss"):
        purelr.from_coefficients(X, y, *parameters, log_loss=log_loss * (1 + 2e-9))
    with pytest.raises(purelr.InputError, match="for 30 training rows, but the data has 29"):
        purelr.from_coefficients(X[1:], y[1:], *parameters, rows=30)
    with pytest.raises(purelr.InputError, match='predict "1": reverse the classes'):
        purelr.from_coefficients(X, y, *parameters, classes=[1, 0], log_loss=log_loss)


def test_auc_check_uses_counts_but_not_scale_of_sampling_weights():
    arguments = ([[0], [0], [1], [1]], [0, 1, 0, 1], 0.0, [1.0])
    weights = [100, 200, 200, 100]
    with pytest.raises(purelr.InputError, match=r"is 0\.33, which is worse than chance"):
        purelr.from_coefficients(*arguments, weights=weights, weights_are="counts")
    model = purelr.from_coefficients(*arguments, weights=weights, weights_are="sampling")
    assert "worse than the null model" in model.notes[0]


def test_import_with_data_on_standard_input_reads_it_once(model_path):
    data = (FAULTS_DIRECTORY / "level_absent.csv").read_text()
    path = FAULTS_DIRECTORY / "level_absent.json"
    run_json("import", path, "-", "--out", model_path, stdin=data)
    assert purelr.load(model_path).inference.row_count == len(data.splitlines()) - 1


@pytest.mark.parametrize("coefficients", [{"age": 0.5, "flag": 2.0}, [0.5, 2.0]])
@pytest.mark.parametrize("true, false", [("TRUE", "FALSE"), ("True", "False")])
def test_import_of_boolean_column_has_level_term_and_exports(
    coefficients, true, false, model_path, write_file
):
    data_path = write_file(f"age,flag,y\n1,{true},1\n-2,{false},0\n3,{false},1\n-6,{true},0\n")
    content = json.dumps({"intercept": 0, "coefficients": coefficients})
    run_command("import", write_file(content, "source.json"), data_path, "--out", model_path)
    model = purelr.load(model_path)
    assert model.names == ["age", f"flag={true}"]
    script_path = model_path.with_name("score.py")
    run_command("export", model_path, script_path)
    script = runpy.run_path(str(script_path))
    actual = script["predict_proba"]({"age": 1, "flag": true})
    assert actual == pytest.approx(1 / (1 + math.exp(-2.5)))


@pytest.mark.parametrize(
    "keywords, expected_name, expected_fill_values",
    [
        (
            {"fill_values": {"flag": 1}, "penalty_scales": {"flag": 2}},
            "flag=TRUE",
            {"flag": "TRUE"},
        ),
        ({"fill_values": {"flag": 0.4}}, "flag", {"flag": 0.4}),
        ({"drop_missing": True, "formula": "~ 0 + flag"}, "flag=TRUE", {}),
        ({"drop_missing": True, "numeric": ["flag"]}, "flag", {}),
    ],
)
def test_import_of_boolean_column_honors_settings(keywords, expected_name, expected_fill_values):
    X = {"flag": [True, False, None, True]}
    model = purelr.from_coefficients(X, [1, 0, 1, 0], 0, {"flag": 0.1}, **keywords)
    assert model.names == [expected_name]
    assert (model.fill_values or {}) == expected_fill_values
    expected = [1 / (1 + math.exp(-0.1)), 0.5]
    assert model.predict_proba({"flag": [True, False]}) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["age>=65", "age <= 65", "age==65", "age!=66"])
def test_import_of_bare_comparison_requires_formula(name):
    with pytest.raises(purelr.InputError, match="is a comparison, which requires a formula"):
        purelr.from_coefficients(intercept=0, coefficients={name: math.log(3)})
    term = f"I({name})"
    model = purelr.from_coefficients(
        intercept=0, coefficients={term: math.log(3)}, formula=f"~ {term}"
    )
    assert model.predict_proba({"age": [65]}) == pytest.approx([0.75])


def test_import_of_level_with_comparison_operator_keeps_column():
    model = purelr.from_coefficients(intercept=0, coefficients={"age=>=65": math.log(3)})
    assert model.predict_proba({"age": [">=65"]}) == pytest.approx([0.75])
