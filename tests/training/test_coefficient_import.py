"""Models built from another library's coefficients. comparisons/ tests them against the library."""

import json

import pytest
from entry_points import generate_case, get_flat_log_odds, try_fit
from helpers import BREAST_CANCER_CSV, generate_sample, get_error_message, run_command, run_json

import purelr
from purelr.serialization.model_writer import serialize_coefficients

PARAMETERS = {"intercept": -19.8, "coefficients": {"mean_radius": 1.06, "mean_texture": 0.218}}
FEATURE_FLAGS = ["--features", "mean_radius,mean_texture"]


@pytest.fixture
def parameters_path(write_file):
    return write_file(json.dumps(PARAMETERS), "parameters.json")


@pytest.mark.parametrize("seed", range(20))
def test_import_of_fitted_coefficients_reproduces_model(seed, tmp_path):
    case = generate_case(seed)
    case.options.pop("holdout", None)
    case.options.pop("seed", None)
    model = try_fit(case.columns, **case.options)
    if not isinstance(model, purelr.Model):
        return
    options = {**case.options, "l2": model.l2}
    options.pop("intercept", None)
    parameters = serialize_coefficients(model)
    intercept = parameters["intercept"] if model.encoder.intercept else None
    imported_model = purelr.from_coefficients(
        case.columns, None, intercept, parameters["coefficients"], **options
    )
    imported_model.save(tmp_path / "m.json")

    expected_log_odds = get_flat_log_odds(model, case.columns)
    for actual in (imported_model, purelr.load(tmp_path / "m.json")):
        assert actual.theta == model.theta
        assert actual.options.get_persisted_values() == model.options.get_persisted_values()
        assert repr(get_flat_log_odds(actual, case.columns)) == repr(expected_log_odds)
        assert actual.imported is True
        assert actual.std_errors is None
        assert actual.aic is None
        assert actual.deviance == pytest.approx(model.deviance)
        assert actual.verify(case.columns)
        assert "imported" in actual.summary()


def test_imported_model_works_with_every_command(parameters_path, tmp_path):
    model_path = tmp_path / "m.json"
    problem = [parameters_path, BREAST_CANCER_CSV, *FEATURE_FLAGS, "--C", 1]
    result = run_json("import", *problem, "--out", model_path)
    assert PARAMETERS.items() <= result.items()
    assert result["l2"] == 1 / 569
    first_score = purelr.load(model_path).log_odds(BREAST_CANCER_CSV)[0]
    assert first_score == pytest.approx(-19.8 + 1.06 * 17.99 + 0.218 * 10.38, abs=1e-13)

    run_command("predict", model_path, BREAST_CANCER_CSV, "--out", tmp_path / "p.csv")
    run_command("compare", model_path, BREAST_CANCER_CSV, tmp_path / "p.csv")
    run_command("export", model_path, tmp_path / "m.sql")

    report_path = tmp_path / "r.html"
    evaluation = run_json("evaluate", model_path, BREAST_CANCER_CSV, "--report", report_path)
    assert evaluation["auc"] > 0.95
    assert "another library" in report_path.read_text(encoding="utf-8")

    expected = run_json("verify", *problem, status=1)
    assert run_json("verify", model_path, BREAST_CANCER_CSV, status=1) == expected


def test_import_with_invalid_arguments_is_rejected(parameters_path, tmp_path):
    model_path = tmp_path / "m.json"
    command = ["import", parameters_path, BREAST_CANCER_CSV]
    assert "--out" in get_error_message(*command, *FEATURE_FLAGS)
    message = get_error_message(*command, "--features", "mean_radius", "--out", model_path)
    assert '"mean_texture" do not match' in message
    message = get_error_message(*command, "--holdout", 0.2, "--out", model_path)
    assert "no holdout" in message
    assert "already uses" in get_error_message(*command, *FEATURE_FLAGS, "--out", parameters_path)
    assert "the number that" in get_error_message(*command, "--l2", "cv", "--out", model_path)
    assert not model_path.exists()

    run_command(*command, *FEATURE_FLAGS, "--out", model_path)
    message = get_error_message("import", model_path, BREAST_CANCER_CSV, "--out", tmp_path / "m2")
    assert "a model already" in message
    message = get_error_message("predict", model_path, BREAST_CANCER_CSV, "--interval")
    assert "an imported model" in message
    with pytest.raises(purelr.InputError, match="at least two classes"):
        purelr.from_coefficients([[1], [2]], [1, 1], 0.0, [1.0])


def test_import_without_optimum_and_above_term_limit_succeeds():
    X = [[float(i * j % 7) for j in range(600)] for i in range(4)]
    model = purelr.from_coefficients(X, [0, 0, 1, 1], None, [0.5] * 600)
    assert model.log_odds(X) == [sum(row) / 2 for row in X]


def test_import_of_multiclass_coefficients_leaves_them_unchanged():
    X, _ = generate_sample(0, 60, 1)
    y = [i % 3 for i in range(60)]
    model = purelr.from_coefficients(X, y, [1, 2, 4], [[1], [3], [8]], multiclass=True)
    assert model.theta == [[1, 1], [2, 3], [4, 8]]
    assert len(model.table()) == 6
    assert "against" not in model.summary()

    first_block, *other_blocks = purelr.fit(X, y, l2=0.1, multiclass=True).theta
    differences = [[a - b for a, b in zip(block, first_block)] for block in other_blocks]
    intercepts = [block[0] for block in differences]
    coefficients = [block[1:] for block in differences]
    model = purelr.from_coefficients(X, y, intercepts, coefficients, multiclass=True, l2=0.1)
    assert model.theta == [[0, 0], *differences]
    assert model.verify(X, y)


@pytest.mark.parametrize("prefix, formula", [("x", None), ("x", "~ x2 + x1"), ("", None)])
def test_import_without_data_orders_positional_column_names_by_number(prefix, formula):
    coefficients = {f"{prefix}2": 1.0, f"{prefix}1": 0.0}
    model = purelr.from_coefficients(intercept=0, coefficients=coefficients, formula=formula)
    assert model.predict_proba([[5, 0]]) == [0.5]
