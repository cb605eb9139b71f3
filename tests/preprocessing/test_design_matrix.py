"""Encoding of new rows with a fitted model's encoder."""

import json

import pytest
from helpers import ROOT, replace_model_parts

import purelr


def make_level_model(levels):
    """Return a model whose z is the index in `levels` of the row's level."""
    X = {"g": [level for level in levels for _ in range(2)]}
    model = purelr.fit(X, [0, 1] * len(levels), categorical=["g"], baseline={"g": levels[0]})
    coefficients = [float(levels.index(name.removeprefix("g="))) for name in model.names]
    return replace_model_parts(model, theta=[[0.0, *coefficients]])


def test_level_lookup_prefers_exact_text_then_unique_value():
    model = make_level_model(["3.1", "3.10", "01", "North", "AA", "Aa", "b"])
    assert model.log_odds({"g": ["3.10", "3.1", 1, "1.0", " north", "Aa"]}) == [1, 0, 2, 2, 3, 5]
    for cell in ("3.100", "aa", "B"):
        with pytest.raises(purelr.InputError, match="not among the levels"):
            model.log_odds({"g": [cell]})


def test_unseen_option_controls_handling_of_new_levels():
    model = make_level_model(["a", "b"])
    X = {"g": ["b", "new", None, "a"]}
    with pytest.raises(purelr.InputError, match=r"(?s)row 1: .*unseen='blank'.*unseen='baseline'"):
        model.log_odds(X, drop_missing=True)
    assert model.log_odds(X, drop_missing=True, unseen="blank") == [1, None, None, 0]
    assert model.log_odds(X, drop_missing=True, unseen="baseline") == [1, 0, None, 0]
    for unseen in ("blank", "baseline"):
        evaluation = model.evaluate(X, [0, 1, 0, 1], drop_missing=True, unseen=unseen)
        assert evaluation.rows_dropped == 1
        assert evaluation.rows_unseen == 1
    with pytest.raises(purelr.InputError, match="unseen must be one of"):
        model.log_odds(X, unseen="skip")


def test_version_1_model_keeps_missing_token_levels_and_merged_numeric_levels(write_file):
    content = json.loads((ROOT / "tests/model-version-1.json").read_text())
    content["features"] = {"g": ["?", "1", "3.1", "#N/A"]}
    content["coefficients"] = {"g=1": 1.0, "g=3.1": 2.0, "g=#N/A": 3.0}
    content["inference"]["std_errors"] = dict.fromkeys(["intercept", *content["coefficients"]], 1)
    model = purelr.load(write_file(json.dumps(content), "m.json"))
    assert model.log_odds(write_file("g;k\n?;a\n01;b\n3.10;c\n3,1;d\n#N/A;e\n")) == [-1, 0, 1, 1, 2]


@pytest.mark.parametrize(
    "decimal, is_explicit, content, expected",
    [
        ("comma", True, "x\tk\n1.250\ta\n", 1250),
        ("comma", False, "x\tk\n1.250\ta\n", None),
        ("comma", False, "x\tk\n1,250\ta\n", 1.25),
        ("point", False, "x\tk\n1,250\ta\n", None),
        ("comma", True, "x\tk\n1.250\ta\n2.5\tb\n", 1.25),
        ("point", True, "x;k\n1,250;a\n", 1250),
        ("point", False, "x;k\n1,250;a\n", None),
        ("comma", False, "x,k\n1.250,a\n", None),
        (None, False, "x\tk\n1,250\t2,5\n", None),
    ],
)
def test_decimal_separator_from_model_applies_only_if_file_is_ambiguous(
    write_file, decimal, is_explicit, content, expected
):
    model = purelr.fit({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    encoder = model.encoder._replace(decimal=decimal, is_decimal_explicit=is_explicit)
    model = replace_model_parts(model, encoder=encoder, theta=[[0.0, 1.0]])
    if expected is None:
        with pytest.raises(purelr.InputError, match="ambiguous"):
            model.log_odds(write_file(content))
    else:
        assert model.log_odds(write_file(content))[0] == expected


def test_saved_model_keeps_missing_tokens(write_file):
    model = purelr.fit([1, 2, -9, 3, 4], [0, 1, 1, 0, 1], missing=[-9], drop_missing=True)
    path = write_file("", "m.json")
    model.save(path)
    assert purelr.load(path).predict([-9, 4], drop_missing=True) == [None, 1]


def test_blank_line_in_single_column_file_is_row(write_file):
    model = purelr.fit({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    content = "x\n" + "4\n\n" * 2000 + "\n\n"
    assert model.predict(write_file(content), drop_missing=True) == [1, None] * 1999 + [1]


@pytest.mark.parametrize(
    "names, label", [("x won", "won"), ("won x rownames", "won"), ("x Y other", "Y")]
)
def test_evaluate_without_label_name_infers_label_column(names, label):
    model = purelr.fit({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    assert model.evaluate(dict.fromkeys(names.split(), (1,))).label == label


def test_evaluate_with_ambiguous_label_lists_candidates_without_suggestion():
    model = purelr.fit({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    with pytest.raises(purelr.InputError) as raised:
        model.evaluate({"won": [1], "x": [1], "sex": [0]})
    assert '"won", "sex"' in raised.value.message
    assert not raised.value.remedies


def test_encoder_survives_save_and_load(write_file):
    table = write_file("a`\\,g,t,y\n1,u,1,0\n2,v,2,1\n3,w,1,1\n4,u,1,1\n")
    formula = r"y ~ . * log(`a\`\\`) + I(`a\`\\` >= 2) + offset(-`a\`\\`^2/9)"
    model = purelr.fit(table, formula=formula, offset="t", l2=1, drop_redundant=True)
    path = write_file("", "m.json")
    model.save(path)
    assert model.redundant
    assert purelr.load(path).encoder == model.encoder


def test_predict_omits_trailing_empty_rows_unless_drop_missing(write_file):
    model = purelr.fit({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    path = write_file("x,k\n4,a\n" + ",\n" * 3000 + "4,a\n,\n1,a\n" + ",\n" * 3000)
    assert model.predict(path) == [1, *[None] * 3000, 1, None, 0]
    assert model.predict(path, drop_missing=True) == model.predict(path) + [None] * 3000


def test_evaluate_with_feature_as_label_raises():
    model = purelr.fit({"x": [0, 0, 1, 1]}, [0, 1, 0, 1])
    with pytest.raises(purelr.InputError, match="cannot also be a feature"):
        model.evaluate({"x": [0, 1]}, "x")


def test_predict_with_overflowing_z_raises(write_file):
    model = purelr.fit({"1": [0.01, 0.02, 0.03, 0.04]}, [0, 1, 0, 1])
    columns = {"1": [1, 1e308]}
    libsvm_path = write_file("1 1:1\n1 1:1e308\n")
    for X, location in ((columns, "row 1"), (libsvm_path, "line 2")):
        with pytest.raises(purelr.InputError, match=f"{location}: z overflows"):
            model.predict(X)
