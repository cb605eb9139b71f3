"""Saving and loading models: round trips, files of older versions, and corrupt files."""

import json
import math

import pytest
from helpers import ROOT, generate_sample, replace_model_parts

import purelr
from purelr.model.fitted_model import Inference
from purelr.utils.atomic_write import open_atomic

VERSION_1_PATH = ROOT / "tests/model-version-1.json"
VERSION_2_PATH = ROOT / "tests/model-version-2.json"
VERSION_3_PATH = ROOT / "tests/model-version-3.json"
VERSION_4_PATH = ROOT / "tests/model-version-4.json"
VERSION_5_PATH = ROOT / "tests/model-version-5.json"


@pytest.fixture
def model_path(tmp_path):
    return tmp_path / "m.json"


def read_json(path):
    return json.loads(path.read_text())


def read_released_cases(file_name):
    """Return the cases in `file_name`. Each has a file that a release saved, and its results."""
    lines = (ROOT / "tests/serialization" / file_name).read_text().splitlines()
    return [json.loads(line) for line in lines]


def assert_content_preserved(old_content, new_content):
    """Assert that `new_content` has the current version and every other value of `old_content`."""
    expected = {**old_content, "version": 5}
    expected_inference = expected.pop("inference")
    assert expected_inference.items() <= new_content["inference"].items()
    assert expected.items() <= new_content.items()


def load_original_and_resaved(content, model_path):
    """Return the model in `content`, and that model after it is saved and loaded again."""
    model_path.write_text(json.dumps(content))
    original_model = purelr.load(model_path)
    original_model.save(model_path)
    resaved_model = purelr.load(model_path)
    resaved_model.save(model_path)
    return original_model, resaved_model


# Saving


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l2": 0.1},
        {"intercept": False},
        {"firth": True},
        {"tests": True, "profile": True},
        {"l1": "cv"},
    ],
)
def test_round_trip_of_binary_model_is_exact(model_path, options):
    X, y = generate_sample(0, 40, 2)
    X = [[a * 1e-200, b, "äß=\n"[i % 3]] for i, (a, b) in enumerate(X)]
    model = purelr.fit(X, list(map(bool, y)), **options)
    model.save(model_path)
    loaded = purelr.load(model_path)
    assert loaded.intercept == model.intercept
    assert loaded.coefficients == model.coefficients
    assert loaded.inference == model.inference
    assert loaded.predict(X) == model.predict(X)
    assert loaded.summary() == model.summary()


@pytest.mark.parametrize("l2", [0, 0.1])
def test_round_trip_of_multiclass_model_is_exact(model_path, l2):
    X, _ = generate_sample(0, 60, 2)
    model = purelr.fit(X, [2, 2.5, "b"] * 20, l2=l2, multiclass=True)
    model.save(model_path)
    loaded = purelr.load(model_path)
    assert loaded.theta == model.theta
    assert loaded.classes == model.classes
    assert loaded.std_errors == model.std_errors
    assert loaded.summary() == model.summary()


def test_save_with_non_json_labels_raises(model_path):
    model = purelr.fit([[1], [2], [3], [4]], [0, 1, 0, 1])
    model = replace_model_parts(model, encoder=model.encoder._replace(classes=[0, object()]))
    with pytest.raises(purelr.InputError, match="labels"):
        model.save(model_path)


def test_atomic_write_when_interrupted_keeps_old_file(tmp_path):
    (tmp_path / "f").write_text("old")
    with pytest.raises(KeyboardInterrupt), open_atomic(tmp_path / "f") as file:
        file.write("new")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "old")]


# Versions


def test_load_version_1_preserves_all_content(model_path):
    model = purelr.load(VERSION_1_PATH)
    assert model.predict_proba([[1, "south"]]) == [purelr.core.sigmoid(-1 + 0.5 + 2)]
    old_content = read_json(VERSION_1_PATH)
    # Version 1 keyed these by name, so they are compared here and not in the saved file.
    assert model.std_errors == old_content["inference"].pop("std_errors")
    assert model.covariance is None
    model.save(model_path)
    assert_content_preserved(old_content, read_json(model_path))
    assert purelr.load(model_path).summary() == model.summary()


def test_load_version_1_with_missing_token_as_level_keeps_level(model_path):
    model_path.write_text(VERSION_1_PATH.read_text().replace("south", "?"))
    assert purelr.load(model_path).log_odds([[1, "?"]]) == [-1 + 0.5 + 2]


def test_load_version_2_preserves_all_content(model_path):
    model = purelr.load(VERSION_2_PATH)
    z = model.log_odds({"dose": [math.e], "site": ["south"], "t": [0.25]})
    assert z == [pytest.approx(0.25 - 1 + 0.5 + 2)]
    model.save(model_path)
    assert_content_preserved(read_json(VERSION_2_PATH), read_json(model_path))


def test_load_version_3_preserves_all_content(model_path):
    model = purelr.load(VERSION_3_PATH)
    intercept, dose, _, south = model.theta[0]
    expected_z = math.log(3) + intercept + 2 * dose + south * math.log(2)
    z = model.log_odds({"dose": [2], "site": ["south"], "t": [3]})
    assert z == [pytest.approx(expected_z)]
    assert model.threshold == 0.3
    assert model.errors == "cluster"
    model.save(model_path)
    assert_content_preserved(read_json(VERSION_3_PATH), read_json(model_path))


def test_load_version_4_preserves_all_content(model_path):
    model = purelr.load(VERSION_4_PATH)
    assert model.weights_are == "sampling"
    assert model.errors == "cluster"
    assert model.encoder.level_aliases == {"site": {"North": "north"}}
    assert model.df["dose"] > 1
    model.save(model_path)
    assert_content_preserved(read_json(VERSION_4_PATH), read_json(model_path))


def test_load_version_5_preserves_all_content(model_path):
    model = purelr.load(VERSION_5_PATH)
    assert model.threshold_rule == "recall=0.8"
    assert model.cross_validated["auc"]["mean"] > 0.7
    assert model.holdout_metrics["rows_used"] == 120
    row = {"monthly_charge": [None], "contract": [None]}
    filled_row = {name: [value] for name, value in model.fill_values.items()}
    assert model.log_odds(row) == model.log_odds(filled_row)
    model.save(model_path)
    assert read_json(model_path) == read_json(VERSION_5_PATH)


def test_model_imported_without_data_round_trips_and_describes_its_penalty(model_path):
    model = purelr.fit({"dose": [1, 2, 3, 4]}, [0, 1, 0, 1], l2=0.5)
    inference = Inference(0, 0.0, None, None, is_imported=True)
    encoder = model.encoder._replace(penalty_scales={"dose": 2.0})
    replace_model_parts(model, encoder=encoder, inference=inference).save(model_path)
    loaded = purelr.load(model_path)
    assert (loaded.inference, loaded.encoder) == (inference, encoder)
    assert (loaded.deviance, loaded.pseudo_r2, loaded.aic) == (None, None, None)
    assert "l2 = 0.5 on coefficients multiplied by their penalty_scales" in loaded.summary()


def test_load_newer_version_raises(model_path):
    model_path.write_text('{"format": "purelr-model", "version": 6}')
    with pytest.raises(purelr.InputError, match="newer"):
        purelr.load(model_path)


@pytest.mark.parametrize(
    "case", read_released_cases("released.jsonl"), ids=lambda case: case["about"]
)
def test_released_file_of_version_1_or_2_predicts_as_its_release_did(case, model_path):
    for model in load_original_and_resaved(case["file"], model_path):
        z = model.log_odds(case["rows"], **case["keywords"])
        assert z == [pytest.approx(score, abs=1e-15) for score in case["z"]]
        assert "log-likelihood" in model.summary()


@pytest.mark.parametrize(
    "case", read_released_cases("released-3.jsonl"), ids=lambda case: case["about"]
)
def test_released_file_of_version_3_keeps_its_inference_and_holdout(case, model_path):
    for model in load_original_and_resaved(case["file"], model_path):
        assert model.log_odds(case["table"], drop_missing=True) == pytest.approx(case["z"])
        for key in ("std_error", "p", "low", "high"):
            actual = [row[key] or 0 for row in model.table()]
            expected = [row[key] or 0 for row in case["figures"]]
            assert actual == pytest.approx(expected, rel=1e-12, abs=0)
        assert model.verify(case["table"])


# Corrupt files


def generate_corrupt_objects(content):
    """Yield copies of the dict `content`, each with one key removed or given an invalid value."""
    for key in content:
        yield {name: value for name, value in content.items() if name != key}
        yield {**content, key: [[]]}


def generate_corrupt_files():
    """Yield the text of invalid model files."""
    text = VERSION_1_PATH.read_text()
    yield text[:100]
    yield ""
    yield "[]"
    yield "[" * 100_000
    yield text.replace("0.5", "NaN")
    yield text.replace('"dose": 0.5', '"dose": 0.5, "dose": 1')
    yield text.replace('"dose": 0.5', '"other": 0.5')
    for path in (VERSION_1_PATH, VERSION_2_PATH, VERSION_3_PATH, VERSION_4_PATH, VERSION_5_PATH):
        content = read_json(path)
        for corrupt_content in generate_corrupt_objects(content):
            yield json.dumps(corrupt_content)
        for corrupt_inference in generate_corrupt_objects(content["inference"]):
            yield json.dumps({**content, "inference": corrupt_inference})


@pytest.mark.parametrize("text", list(generate_corrupt_files()), ids=len)
def test_load_corrupt_file_raises_with_path(model_path, text):
    model_path.write_text(text)
    with pytest.raises(purelr.InputError, match=r"m\.json"):
        purelr.load(model_path)


@pytest.mark.parametrize(
    ("path", "keys", "value"),
    [
        (VERSION_5_PATH, ["holdout"], None),
        (VERSION_5_PATH, ["label"], "contract"),
        (VERSION_5_PATH, ["l2"], 0),
        (VERSION_5_PATH, ["threshold_rule"], "recall=2"),
        (VERSION_5_PATH, ["fill_values", "contract"], "weekly"),
        (VERSION_5_PATH, ["fill_values", "monthly_charge"], "high"),
        (VERSION_5_PATH, ["penalty_scales"], {"monthly_charge": 1}),
        (VERSION_5_PATH, ["training_file", "sha256"], "0"),
        (VERSION_5_PATH, ["inference", "rows"], 10**400),
        (VERSION_5_PATH, ["inference", "log_likelihood"], None),
        (VERSION_5_PATH, ["inference", "cv", 0, "l2"], 0),
        (VERSION_5_PATH, ["inference", "cross_validated", "auc", "std"], {}),
        (VERSION_5_PATH, ["inference", "holdout_metrics", "confusion"], {}),
        (VERSION_4_PATH, ["inference", "df", 0], 1e308),
        (VERSION_4_PATH, ["inference", "clusters"], None),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_load_with_impossible_value_raises(model_path, path, keys, value):
    content = read_json(path)
    parent = content
    for key in keys[:-1]:
        parent = parent[key]
    parent[keys[-1]] = value
    model_path.write_text(json.dumps(content))
    with pytest.raises(purelr.InputError, match="model file is corrupt"):
        purelr.load(model_path)


@pytest.mark.parametrize("formula", ["y ~ log(site)", "y ~ offset(b)", "y ~ open(dose)"])
def test_load_version_2_with_invalid_formula_raises(model_path, formula):
    content = {**read_json(VERSION_2_PATH), "formula": formula}
    model_path.write_text(json.dumps(content))
    with pytest.raises(purelr.InputError, match="formula"):
        purelr.load(model_path)


@pytest.mark.parametrize(
    "factor",
    [
        {"expression": "open(dose)", "level": None},
        {"expression": "log(site)", "level": None},
        {"expression": "site", "level": None},
        {"expression": "site", "level": "west"},
        {"expression": "dose", "level": "TRUE"},
        {"expression": "other > 1", "level": "TRUE"},
        {"expression": "dose:t", "level": None},
        {"expression": 7, "level": None},
    ],
    ids=str,
)
def test_load_with_invalid_factor_raises(model_path, factor):
    content = read_json(VERSION_3_PATH)
    content["terms"][1]["factors"][0] = factor
    model_path.write_text(json.dumps(content))
    with pytest.raises(purelr.InputError, match="model file is corrupt"):
        purelr.load(model_path)
