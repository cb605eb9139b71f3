"""Tests of fill values: how they are computed, applied to new rows, and refitted after a split."""

import random
import statistics

import pytest

import purelr
from purelr.preprocessing.imputation import refit_fill_values
from tests.helpers import get_error_message, parse_suggestions, run_json, write_csv
from tests.reading import get_columns_and_labels, read_dataset

FORMULA = "y ~ log(x) * g + I(x > 4) + v"
SEEDS = range(12)


def generate_rows(seed, row_count=24):
    """Return rows with many tied values, in which x and g are sometimes missing."""
    rng = random.Random(seed)
    rows = [
        {
            "x": rng.choice([None, 1, 2, 3, 5, 8, 13]),
            "g": rng.choice([None, "a", "b", "c"]),
            "v": rng.gauss(0, 1),
            "y": rng.randrange(2),
            "n": rng.randint(1, 3),
        }
        for _ in range(row_count)
    ]
    for row, level in zip(rows, "abc"):
        row["g"] = level
    return rows


def expand_rows(rows):
    return [row for row in rows for _ in range(row["n"])]


def compute_expected_fill_values(rows):
    present = {name: [row[name] for row in rows if row[name] is not None] for name in "xgv"}
    return {
        "x": statistics.median(present["x"]),
        "g": min(statistics.multimode(present["g"])),
        "v": statistics.median(present["v"]),
    }


def fill_rows(rows, fill_values):
    return [
        {name: fill_values[name] if cell is None else cell for name, cell in row.items()}
        for row in rows
    ]


def count_incomplete_rows(rows):
    return sum(None in row.values() for row in rows)


def read_fill_values(rows, **keywords):
    return read_dataset(rows, formula=FORMULA, impute=True, **keywords).encoder.fill_values


@pytest.mark.parametrize("seed", SEEDS)
def test_imputed_dataset_equals_that_of_filled_table(seed):
    rows = generate_rows(seed)
    expected = compute_expected_fill_values(rows)
    dataset = read_dataset(rows, formula=FORMULA, impute=True)
    assert dataset.encoder.fill_values == expected
    assert dataset.imputed_row_count == count_incomplete_rows(rows)
    filled_dataset = read_dataset(fill_rows(rows, expected), formula=FORMULA)
    assert get_columns_and_labels(dataset) == get_columns_and_labels(filled_dataset)


@pytest.mark.parametrize("seed", SEEDS)
def test_fill_values_equal_those_of_expanded_table_in_any_order_and_scale(seed):
    rows = generate_rows(seed)
    expected = compute_expected_fill_values(expand_rows(rows))
    assert read_fill_values(rows, trials="n") == expected
    for scale in (1, 0.1, 1 / 3, 7e-9, 1e40):
        random.Random(seed).shuffle(rows)
        assert read_fill_values(rows, weight=[scale * row["n"] for row in rows]) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_refit_fill_values_uses_only_training_rows(seed):
    rows = generate_rows(seed)
    dataset = read_dataset(rows, formula=FORMULA, impute=True, weight="n")
    rng = random.Random(seed)
    totals = [row["n"] for row in rows]
    training_counts = [rng.randint(0, total) for total in totals]
    holdout_counts = [total - count for total, count in zip(totals, training_counts)]
    parts = [dataset.select_row_fractions(n, totals) for n in (training_counts, holdout_counts)]

    training_rows = [{**row, "n": count} for row, count in zip(rows, training_counts)]
    expected = compute_expected_fill_values(expand_rows(training_rows))
    filled_dataset = read_dataset(fill_rows(rows, expected), formula=FORMULA, weight="n")
    for part, counts in zip(refit_fill_values(*parts), (training_counts, holdout_counts)):
        assert part.encoder.fill_values == expected
        expected_part = filled_dataset.select_row_fractions(counts, totals)
        assert get_columns_and_labels(part) == get_columns_and_labels(expected_part)
        part_rows = [row for row, count in zip(rows, counts) if count]
        assert part.imputed_row_count == count_incomplete_rows(part_rows)


def test_refit_fill_values_without_imputation_returns_arguments():
    dataset = read_dataset({"x": [1, 2], "y": [0, 1]}, label="y")
    assert refit_fill_values(dataset, dataset) == [dataset, dataset]


def test_refit_fill_values_without_training_value_keeps_fill_value():
    dataset = read_dataset({"x": [None, None, 7], "y": [0, 1, 1]}, label="y", impute=True)
    [training] = refit_fill_values(dataset.select_row_fractions([1, 1, 0], [1, 1, 1]))
    assert training.encoder.fill_values == {"x": 7}


def test_fill_values_of_libsvm_file_count_implicit_zeros(write_file):
    path = write_file("0 1:4 2:1\n1 1:nan 2:3\n0 1:6\n1 2:5\n1 2:nan\n")
    dataset = read_dataset(path, impute=True)
    assert dataset.encoder.fill_values == {"1": 2, "2": 2}
    assert get_columns_and_labels(dataset)[0] == [[4, 2, 6, 0, 0], [1, 3, 0, 5, 2]]


@pytest.mark.parametrize("keywords", [{"formula": "y ~ x + offset(t)"}, {"offset": "t"}])
def test_impute_with_drop_missing_drops_only_rows_without_role(keywords):
    table = {"x": [1, None, 3, 50, 90], "t": [0, 0, 0, None, 0], "y": [0, 1, 1, 0, None]}
    dataset = read_dataset(table, label="y", impute=True, drop_missing=True, **keywords)
    assert dataset.encoder.fill_values == {"x": 2}
    assert (dataset.dropped_row_count, dataset.imputed_row_count) == (2, 1)
    with pytest.raises(purelr.InputError) as error:
        read_dataset(table, label="y", impute=True, **keywords)
    assert '"x"' not in error.value.message
    assert error.value.remedies == [{"drop_missing": True}]


@pytest.mark.parametrize("drop_missing", [False, True])
def test_impute_rejects_column_without_values(drop_missing):
    table = {"x": [1, None, 3], "blank": [None] * 3, "y": [0, 1, 1]}
    with pytest.raises(purelr.InputError, match='"blank"') as error:
        read_dataset(table, label="y", impute=True, drop_missing=drop_missing)
    assert error.value.remedies == [{"ignore": ["blank"]}]


def test_missing_value_error_suggests_impute_second(write_file):
    path = write_file("x,y\n1,0\n,1\n3,1\n4,0\n")
    assert parse_suggestions(get_error_message("fit", path)) == ["--drop-missing", "--impute"]


def test_error_without_complete_row_suggests_impute(write_file):
    path = write_file("x,v,y\n1,,0\n,2,1\n3,,1\n,4,0\n")
    assert parse_suggestions(get_error_message("fit", path))[-1] == "--impute"


def test_empty_rows_get_same_prediction_from_file_and_python(tmp_path):
    model = purelr.fit(generate_rows(0), "y", features=["x", "g"], impute=True, l2=0.1)
    model.save(tmp_path / "model.json")
    rows = [[None, None], [2, None], ["NA", "NA"], [None, "b"], [None, None]]
    fill_values = model.encoder.fill_values
    filled_rows = [
        [fill_values[name] if cell in (None, "NA") else cell for name, cell in zip("xg", row)]
        for row in rows
    ]
    expected = model.predict_proba(filled_rows)
    assert model.predict_proba(rows) == expected
    path = write_csv(tmp_path / "rows.csv", ["x", "g"], rows)
    assert model.predict_proba(path) == expected
    assert run_json("predict", tmp_path / "model.json", path)["probabilities"] == expected
