"""Reading lists, dicts and other Python objects."""

import io
import math
from collections import namedtuple
from datetime import date, timedelta
from decimal import Decimal

import pytest
from helpers import generate_sample

import purelr

X, Y = generate_sample(0, 30, 2)


def test_fit_rows_or_columns_gives_same_model():
    model = purelr.fit(X, Y, names=["a", "b"])
    columns = dict(zip("ab", zip(*X)))
    for equivalent_input in (columns, [dict(zip("ab", row)) for row in X], map(tuple, X)):
        assert purelr.fit(equivalent_input, iter(Y)).coefficients == model.coefficients
    shuffled = {"other": Y, " B": columns["b"], "a": columns["a"]}
    assert model.predict_proba(shuffled) == model.predict_proba(X)
    assert model.predict([]) == []


@pytest.mark.parametrize(
    "classes", [(0, 1), (False, True), (-1.0, 1.0), ("no", "Yes"), ("9", "10")]
)
def test_predict_any_label_type_returns_original_labels(classes):
    labels = [classes[k] for k in Y]
    model = purelr.fit(X, labels)
    assert repr(model.classes) == repr(classes)
    assert model.predict(X) == [classes[k] for k in purelr.fit(X, Y).predict(X)]
    assert purelr.fit(X, labels, positive=classes[0]).classes == classes[::-1]


@pytest.mark.parametrize(
    "rows, y, options",
    [
        ([[1], [2, 3]], [0, 1], {}),
        ([[1], [2]], [0], {}),
        ({1, 2}, [0, 1], {}),
        ([{"a": 1}, [2]], [0, 1], {}),
        ([[1], [2j]], [0, 1], {}),
        ([["1\x002"], ["1_"]], [0, 1], {}),
        ([[timedelta(1)], [timedelta(2)]], [0, 1], {}),
        ([[date(2020, 1, 1)], [date(2020, 1, 2)]], [0, 1], {}),
        ([[1], [2]], [[0, 1], [1, 0]], {}),
        ([[1], [2]], [0, 1], {"baseline": "x1"}),
        (None, [0, 1], {}),
        ([[1], [2]], None, {}),
        ([], [], {}),
        ([[1], [math.nan]], [0, 1], {}),
        ([[1], [None]], [0, 1], {}),
        ([[1], [math.inf]], [0, 1], {}),
        ([[1], [10**400]], [0, 1], {}),
        ([[1], [[2]]], [0, 1], {}),
        ([[1], [2]], [0, math.nan], {}),
        ([[1], [2], [3]], [0, 1, 2], {}),
        ({"a": [1, 2], "b": [1]}, [0, 1], {}),
        ([[1], [2]], [0, 1], {"weights": [1, -1]}),
        ([[1], [2]], [0, 1], {"weights": [0, 0]}),
        ([[1], [2]], [0, 1], {"names": ["a", "b"]}),
        ([[1], [2]], [0, 1], {"positive": 2}),
    ],
)
def test_fit_invalid_input_raises(rows, y, options):
    with pytest.raises(purelr.InputError):
        purelr.fit(rows, y, l2=1, **options)


def test_predict_missing_column_or_unseen_level_reports_it():
    model = purelr.fit({"x": [1, 2, 3, 4], "g": list("abab")}, [0, 1, 1, 0], l2=1)
    with pytest.raises(purelr.InputError, match='"g"'):
        model.predict({"x": [1]})
    with pytest.raises(purelr.InputError, match='"c" is not among the levels'):
        model.predict([[1, "c"]])
    with pytest.raises(purelr.InputError, match="1 columns"):
        model.predict([[1]])


def test_named_tuples_with_reordered_fields_are_matched_by_name():
    Row = namedtuple("Row", "a b")
    SwappedRow = namedtuple("SwappedRow", "b a")
    model = purelr.fit([Row(*row) for row in X], Y)
    assert model.names == ["a", "b"]
    assert model.log_odds([SwappedRow(b, a) for a, b in X]) == model.log_odds(X)


def test_dict_rows_key_absent_from_first_row_is_missing_value():
    rows = [{"a": 1}] + [{"a": a, "b": b} for a, b in X]
    with pytest.raises(purelr.InputError, match='column "b", row 0: the value is missing'):
        purelr.fit(rows, [0, *Y])
    model = purelr.fit(rows, [0, *Y], drop_missing=True)
    assert model.coefficients == purelr.fit(X, Y).coefficients


def test_flat_list_depending_on_model_is_column_or_row():
    column = [a for a, _ in X]
    one_feature_model = purelr.fit([[a] for a in column], Y)
    assert purelr.fit(column, [[k] for k in Y]).coefficients == one_feature_model.coefficients
    assert one_feature_model.log_odds(column) == one_feature_model.log_odds([[a] for a in column])
    model = purelr.fit(X, Y, names=["a", "b"])
    assert model.log_odds([3, 4]) == model.log_odds({"b": 4, "a": 3}) == model.log_odds([[3, 4]])
    with pytest.raises(purelr.InputError, match="3 columns"):
        model.log_odds([3, 4, 5])


def test_fit_decimal_string_and_boolean_cells_are_converted():
    rows = [[Decimal(a), str(b)] for a, b in X]
    assert purelr.fit(rows, Y).coefficients == purelr.fit(X, Y).coefficients
    columns = {"flag": [True, False, None, True, False]}
    assert purelr.fit(columns, [0, 1, 1, 1, 0], drop_missing=True).names == ["flag=TRUE"]
    assert purelr.fit(columns, [0, 1, 1, 1, 0], drop_missing=True, numeric="flag").names == ["flag"]


@pytest.mark.parametrize(
    "options", [{"features": ["x2", "x1"]}, {"formula": "~ x2 + x1"}, {"features": ["x2"]}]
)
def test_log_odds_unnamed_rows_use_training_positions(options):
    model = purelr.fit(X, Y, **options)
    assert model.log_odds(X) == model.log_odds(dict(zip(["x1", "x2"], zip(*X))))


def test_role_arrays_with_same_names_do_not_shadow_columns():
    columns = dict(zip(["y", "weights"], zip(*X)))
    model = purelr.fit(columns, Y, weights=[1] * 30)
    assert model.coefficients == pytest.approx(purelr.fit(X, Y).coefficients, rel=1e-12)
    assert model.names == ["y", "weights"]
    assert model.label is None
    assert model.weight is None


def test_fit_roles_as_column_names_match_role_arrays():
    columns = {**dict(zip("ab", zip(*X))), "won": Y, "w": [1, 2] * 15}
    model = purelr.fit(columns, "won", weights="w")
    assert model.coefficients == purelr.fit(X, Y, weights=[1, 2] * 15).coefficients
    assert model.label == "won"
    assert model.weight == "w"


def test_fit_unsupported_table_type_raises():
    class UnknownTable:
        shape = (2, 2)

        def __iter__(self):
            return iter([[1, 2], [3, 5]])

    with pytest.raises(purelr.InputError, match="cannot be identified"):
        purelr.fit(UnknownTable(), [0, 1], l2=1)


def test_nan_in_categories_or_labels_is_missing():
    codes = [float("nan"), 1.0, 2.0, 1.0, 2.0, 1.0]
    y = [0.0, 0.0, 0.0, 1.0, 1.0, float("nan")]
    model = purelr.fit({"g": codes}, y, categorical=["g"], drop_missing=True)
    assert model.names == ["g=2.0"]
    assert model.inference.row_count == 4
    assert model.log_odds({"g": codes[:2]}, drop_missing=True) == [None, pytest.approx(0)]


def test_predict_unnamed_rows_of_wrong_width_raises():
    model = purelr.fit(X, Y)
    for rows in ([[1.0, *row] for row in X], list(zip(*X))):
        with pytest.raises(purelr.InputError, match="columns with no names; expected"):
            model.predict(rows)


def test_model_with_feature_subset_accepts_full_or_subset_rows(tmp_path):
    rows = [[a, label, b] for (a, b), label in zip(X, Y)]
    purelr.fit(rows, "y", names=["a", "y", "b"], features=["b", "a"]).save(tmp_path / "model.json")
    model = purelr.load(tmp_path / "model.json")
    z = pytest.approx(purelr.fit(X, Y).log_odds(X))
    assert model.log_odds(rows) == model.log_odds(X) == z
    assert model.evaluate(rows).rows_used == 30
    with pytest.raises(purelr.InputError, match="columns with no names; expected"):
        model.predict([[0, *row] for row in rows])
    one_feature_model = purelr.fit(rows, "x2", ignore=["x1"])
    assert one_feature_model.log_odds(rows[0]) == one_feature_model.log_odds(rows)[:1]


def test_fit_open_file_raises():
    with pytest.raises(purelr.InputError, match="open file"):
        purelr.fit(io.StringIO("1\n2\n1\n2\n"), [0, 0, 1, 1])


@pytest.mark.parametrize("name", ["", "rownames", "Unnamed: 0.1"])
def test_fit_row_number_column_is_ignored_with_note(name):
    model = purelr.fit({name: range(30), "a": [a for a, _ in X]}, Y)
    assert model.names == ["a"]
    assert "row numbers" in model.notes[0]


def test_label_weight_and_unseen_as_keywords_are_applied():
    table = {"won": [0, 1, 0, 1], "g": list("uuvv"), "n": [1, 2, 3, 4]}
    model = purelr.fit(table, label="won", weight="n", unseen="blank")
    assert model.coefficients == purelr.fit(table, "won", weights="n").coefficients
    assert model.predict({"g": ["w", "u"]}) == [None, 1]
    test_table = {"k": [0, 1], "g": ["u", "v"], "m": [3, 1]}
    assert model.evaluate(test_table, label="k", weight="m").auc == 0
    with pytest.raises(purelr.InputError, match="not among the levels"):
        model.predict({"g": ["w"]}, unseen="error")
    with pytest.raises(purelr.InputError, match="y or label, not both"):
        purelr.fit(table, "won", label="won")


@pytest.mark.parametrize("field", ["items", "keys", "shape", "columns", "name", "values"])
def test_named_tuple_field_named_like_table_attribute_is_column(field):
    Row = namedtuple("Row", ["x", field])
    rows = [Row(i, i * i % 5) for i in range(8)]
    model = purelr.fit(rows, [0, 1, 1, 0, 0, 1, 0, 1])
    assert model.names == ["x", field]
    assert model.log_odds(rows[2]) == model.log_odds(rows)[2:3]
