"""One error reports every problem in a table, and its suggestion leads to a valid fit."""

import random

import pytest
from helpers import write_csv

import purelr


def get_fit_error(*arguments, **keywords):
    """Return the InputError that `purelr.fit` must raise for these arguments."""
    with pytest.raises(purelr.InputError) as raised:
        purelr.fit(*arguments, **keywords)
    return raised.value


def write_records(path, records):
    return write_csv(path, records[0], [record.values() for record in records])


def generate_customers(rng):
    """Yield records with the defects of the Telco customer churn data."""
    for i in range(600):
        internet = rng.choice(["DSL", "Fiber", "No"])
        tenure = 0 if i % 100 == 7 else rng.randint(1, 72)
        add_on_levels = ["No internet service"] if internet == "No" else ["Yes", "No"]
        yield {
            "customerID": f"{7000 + i}-VHVEG",
            "tenure": tenure,
            "InternetService": internet,
            "OnlineBackup": rng.choice(add_on_levels),
            "TechSupport": rng.choice(add_on_levels),
            "TotalCharges": round(tenure * rng.uniform(20, 90), 2) if tenure else " ",
            "Churn": "Yes" if rng.random() < 0.6 - tenure / 150 else "No",
        }


def generate_passengers(rng):
    """Yield records with the defects of the Titanic passenger data."""
    for i in range(500):
        yield {
            "PassengerId": i + 1,
            "Survived": int(rng.random() < 0.4),
            "Name": f'Doe, Mr. John "{i}"',
            "Sex": rng.choice(["male", "female"]),
            "Age": "" if rng.random() < 0.2 else rng.randint(1, 80),
            "Ticket": rng.choice(["", "", "", "PC "]) + str(rng.randrange(10_000, 10_900)),
            "Cabin": "" if rng.random() < 0.77 else f"C{rng.randrange(40)}",
            "Embarked": "" if i in (61, 429) else rng.choice("SSCQ"),
        }


def test_churn_table_is_fixed_by_one_suggestion(tmp_path):
    path = write_records(tmp_path / "t.csv", list(generate_customers(random.Random(0))))
    error = get_fit_error(path)
    suggestion = {"ignore": ["customerID"], "drop_missing": True, "drop_redundant": True}
    imputation = {"ignore": ["customerID"], "drop_redundant": True, "impute": True}
    assert error.remedies == [suggestion, imputation]
    assert "customerID" in error.message
    assert "TotalCharges" in error.message
    model = purelr.fit(path, **suggestion)
    assert {"tenure", "TotalCharges", "OnlineBackup=Yes", "TechSupport=Yes"} < set(model.names)
    assert get_fit_error(path, l2=1).remedies[0] == {"ignore": ["customerID"], "drop_missing": True}


def test_passenger_table_is_fixed_by_one_suggestion(tmp_path):
    path = write_records(tmp_path / "t.csv", list(generate_passengers(random.Random(0))))
    suggestion = {"ignore": ["PassengerId", "Name", "Ticket", "Cabin"], "drop_missing": True}
    assert get_fit_error(path, "Survived").remedies == [
        suggestion,
        {"ignore": ["PassengerId", "Name", "Ticket"], "impute": True},
    ]
    model = purelr.fit(path, "Survived", **suggestion)
    assert model.names == ["Sex=male", "Age", "Embarked=Q", "Embarked=S"]

    # The last column could be the response, so no other label is suggested.
    error = get_fit_error(path)
    assert "specify the label" in error.message
    assert error.remedies[0] == {"multiclass": True, **suggestion}
    assert not any("label" in fix for fix in error.remedies)

    # A suggested list starts with the current value of the option.
    error = get_fit_error(path, "Survived", ignore=["Name"])
    assert error.remedies[0]["ignore"][:2] == ["Name", "PassengerId"]


@pytest.mark.parametrize(
    "cells, suggestion",
    [
        ([*range(38), "3O", "?"], {"missing": ["3O", "?"], "drop_missing": True}),
        ([*[1, 2, 3] * 13, "l"], {"missing": ["l"], "drop_missing": True}),
        ([*range(30), *["unknown"] * 10], {"missing": ["unknown"], "drop_missing": True}),
        ([*range(10), *["unknown"] * 29, 11.5], {"ignore": ["a"]}),
        (["0", "1", "2", "3+", "1"] * 8, {"categorical": ["a"]}),
        ([f"${i}" for i in range(40)], {"ignore": ["a"]}),
        ([f"{i:05}" for i in range(40)], {"ignore": ["a"]}),
        ([*range(10), *[None] * 30], {"ignore": ["a"]}),
        ([None] * 40, {"ignore": ["a"]}),
    ],
)
def test_suggestion_matches_type_of_invalid_column(cells, suggestion):
    X = {"a": cells, "b": [i % 7 for i in range(40)]}
    y = [0, 1] * 20
    assert get_fit_error(X, y, l2=1).remedies[0] == suggestion
    assert "b" in purelr.fit(X, y, l2=1, **suggestion).names


def test_columns_missing_in_same_rows_are_not_ignored():
    X = {"a": [1, 2, 4, 3] + [None] * 6, "b": [2, 1, 1, 2] + [None] * 6}
    assert get_fit_error(X, [0, 1] * 5).remedies == [{"drop_missing": True}, {"impute": True}]


def test_entirely_missing_column_is_ignored_rather_than_dropping_all_rows():
    X = {"a": [None] * 4, "b": [2, 1, 1, 2]}
    assert get_fit_error(X, [0, 1] * 2, drop_missing=True).remedies == [{"ignore": ["a"]}]


@pytest.mark.parametrize(
    "y, expected_options",
    [
        (["a", "b", "c"] * 4, ["multiclass"]),
        ([0, 1, 5] * 4, ["multiclass"]),
        ([0, 0.25, 1] * 4, []),
    ],
)
def test_third_label_suggests_multiclass_unless_fractional(y, expected_options):
    suggestions = get_fit_error(range(12), y).remedies
    assert [name for suggestion in suggestions for name in suggestion] == expected_options


@pytest.mark.parametrize("keywords", [{"l1": 0.1}, {"firth": True}, {"positive": "a"}])
def test_third_label_with_binary_only_option_has_no_suggestion(keywords):
    assert get_fit_error(range(12), ["a", "b", "c"] * 4, **keywords).remedies == []


@pytest.mark.slow
def test_first_suggestion_fixes_random_invalid_tables():
    cell_generators = [
        lambda rng, i: rng.random(),
        lambda rng, i: rng.choice([None, 1.5, 2, 3, 4, 5]),
        lambda rng, i: rng.choice([None, None, None, "a", "b"]),
        lambda rng, i: rng.choice(["AA", "Aa", "NA"]),
        lambda rng, i: rng.choice(["01", "02", "-", "10"]),
        lambda rng, i: "oops" if i == 3 else rng.choice(["None", *range(20)]),
        lambda rng, i: rng.choice(["None", "mild", "-", "severe"]),
        lambda rng, i: f"2020-01-{i % 9 + 1:02}",
        lambda rng, i: rng.choice(["1", "2", "3+", "?"]),
        lambda rng, i: f"name {i}",
    ]
    for seed in range(150):
        rng = random.Random(seed)
        X = {
            f"c{j}": [generate_cell(rng, i) for i in range(80)]
            for j, generate_cell in enumerate(rng.sample(cell_generators, 4))
        }
        X["x"] = list(range(80))
        X["id"] = range(80)  # This ensures that there is at least one problem.
        y = [0, 1] * 40
        suggestion = get_fit_error(X, y, l2=1).remedies[0]
        model = purelr.fit(X, y, l2=1, **suggestion)
        assert model.inference.row_count >= 40, seed


def test_units_row_is_reported_without_suggestion(write_file):
    error = get_fit_error(write_file("dose,mass,y\nmg,kg,\n1,2,0\n2,1,1\n3,5,0\n"))
    assert "line 2" in error.message
    assert "delete it" in error.message
    assert not error.remedies


def test_no_complete_row_has_no_suggestion():
    for drop_missing in (False, True):
        error = get_fit_error({"a": [1, None]}, [None, 1], drop_missing=drop_missing)
        assert "No row is complete" in error.message
        assert not error.remedies


def test_id_column_is_flagged_only_if_mostly_unique():
    y = [0, 1, 1, 0] * 10
    assert get_fit_error({"ID": [*range(38), 0, 1]}, y).remedies == [{"ignore": ["ID"]}]
    assert purelr.fit({"ID": [1, 2, 3, 4, 5] * 8}, y).names == ["ID"]


def test_features_with_formula_requires_dot():
    table = {"a": [1, 2, 3, 4], "b": [1, 3, 2, 2], "y": [0, 1, 0, 1]}
    assert "list of features" in get_fit_error(table, formula="y ~ a + b", features=["a"]).message
    assert purelr.fit(table, formula="y ~ .", features=["a"]).names == ["a"]
