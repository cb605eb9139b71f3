"""Properties of the readers on random tables: row order invariance, and one prediction per row."""

import random

import pytest
from entry_points import generate_case, get_flat_log_odds, try_fit
from helpers import run_command

import purelr
from purelr.readers import csv_reader

SEEDS = [*range(60), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(60, 240))]
DELIMITERS = ",;\t"
# Each pool has the cells from which one column is sampled. Its last cell occurs at most once.
NUMERIC_CELL_POOLS = [
    ["1.5", "2.25", "0.125", "3"],
    ["1,5", "2,25", "0,125", "3"],
    ["1.101", "2.202", "3.303", "2,5"],
    ["1,101", "2,202", "3,303", "2,5"],
    ["1,101", "2,202", "3", "2.5"],
    ["1", "2", "3", "2,5"],
    ["1", "2", "3", "1,234"],
    ["1", "2", "NA", "-", "1.234.567"],
]
CELL_POOLS = [
    *NUMERIC_CELL_POOLS,
    ["TRUE", "FALSE", "true", "1"],
    ["north", "North", "south", " south", "2,5"],
    ["north", "south", "", "?"],
]
LABEL_POOLS = [["0", "1"], ["no", "yes", "Yes"], ["1", "-1", "+1"], ["b", "a"]]


def generate_table(rng):
    """Return a header, rows of cells and a delimiter. Any rare cell is in the first row."""
    row_count = rng.randint(30, 45)
    feature_count = rng.randint(1, 3)
    columns = []
    for *common_cells, rare_cell in rng.choices(CELL_POOLS, k=feature_count):
        rare_cells = [rare_cell] if rng.randint(0, 1) else []
        columns.append(rare_cells + rng.choices(common_cells, k=row_count))
    columns.append(rng.choices(rng.choice(LABEL_POOLS), k=row_count))
    header = [*"abc"[:feature_count], "y"]
    rows = [list(row) for row in zip(*columns)]
    return header, rows, rng.choice(DELIMITERS)


def format_table(header, rows, delimiter):
    """Return `rows` as delimited text, preceded by `header` unless it is None."""
    if header is not None:
        rows = [header, *rows]
    lines = []
    for row in rows:
        cells = [f'"{cell}"' if delimiter in cell else cell for cell in row]
        lines.append(delimiter.join(cells) + "\n")
    return "".join(lines)


def generate_permutations(rng, row_count):
    """Return four row orders, in which row 0 is first, last, and at two random indices."""
    indices = range(row_count)
    return [indices, indices[::-1], rng.sample(indices, row_count), rng.sample(indices, row_count)]


def restore_order(values, permutation):
    """Return `values`, which are ordered by `permutation`, in the original row order."""
    return [value for _, value in sorted(zip(permutation, values))]


@pytest.mark.parametrize("seed", SEEDS)
def test_fit_permuted_file_gives_same_result(seed, write_file):
    rng = random.Random(seed)
    header, rows, delimiter = generate_table(rng)
    has_header = rng.random() < 0.7
    options = {"l2": 0.1, "drop_missing": rng.random() < 0.8}
    if not has_header:
        header = None
        options["header"] = False

    results = []
    for permutation in generate_permutations(rng, len(rows)):
        content = format_table(header, [rows[i] for i in permutation], delimiter)
        results.append(try_fit(write_file(content), **options))

    expected, *other_results = results
    for actual in other_results:
        if isinstance(expected, purelr.Model):
            assert actual.encoder == expected.encoder
            assert actual.inference.dropped_row_count == expected.inference.dropped_row_count
            assert expected.theta[0] == pytest.approx(actual.theta[0], abs=1e-9)
        else:
            assert actual is expected  # Both fits raised the same type of error.


@pytest.mark.parametrize("seed", SEEDS[:20])
def test_fit_permuted_columns_with_random_options_gives_same_result(seed):
    case = generate_case(seed)
    rng = random.Random(seed)
    # Holdout and cross-validation splits depend on the row order.
    options = {
        name: value for name, value in case.options.items() if name != "holdout" and value != "cv"
    }
    permutation = generate_permutations(rng, len(case.get_rows()))[-1]
    shuffled = {name: [cells[i] for i in permutation] for name, cells in case.columns.items()}

    expected = try_fit(case.columns, **options)
    actual = try_fit(shuffled, **options)
    if not isinstance(expected, purelr.Model):
        assert actual is expected
        return
    assert actual.encoder == expected.encoder
    assert actual.errors == expected.errors
    assert get_flat_log_odds(expected, shuffled) == pytest.approx(
        get_flat_log_odds(actual, shuffled), abs=1e-7, nan_ok=True
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_log_odds_permuted_file_gives_same_result(seed, write_file, monkeypatch):
    monkeypatch.setattr(csv_reader, "BATCH_ROWS", 8)
    rng = random.Random(seed)
    (cell_pool,) = rng.choices(NUMERIC_CELL_POOLS)
    rows = [[cell, "1"] for cell in rng.choices(cell_pool[:-1], k=30)]
    rows[0][0] = rng.choice(["1", "2,5", "2.5", "1,234", "1.234"])

    # This cell determines the decimal separator of the training table.
    training_cell = rng.choice(["2", "0.5", "0,5"])
    options = {}
    if training_cell == "0,5" and rng.random() < 0.5:
        options["decimal"] = "comma"
    model = purelr.fit(write_file(f"a;y\n{training_cell};0\n1;1\n3;0\n4;1\n"), **options)

    delimiter = rng.choice(DELIMITERS)
    results = []
    for permutation in generate_permutations(rng, len(rows)):
        path = write_file(format_table(["a", "y"], [rows[i] for i in permutation], delimiter))
        try:
            results.append(restore_order(model.log_odds(path, drop_missing=True), permutation))
        except purelr.InputError:
            results.append(purelr.InputError)
    assert all(result == results[0] for result in results[1:])


@pytest.mark.parametrize("seed", SEEDS)
def test_predict_random_file_writes_one_line_per_row_or_fails(seed, write_file, tmp_path):
    rng = random.Random(seed)
    column_count = rng.randint(1, 3)
    has_header = rng.random() < 0.3
    names = ["g", "u", "v"][:column_count]
    # Some levels look like comments.
    levels = [rng.choice(["p", "#", "# "]) + digit for digit in "123"]
    training_columns = {"g": levels * 4, "u": range(12), "v": [1, 5] * 6}
    model_path = tmp_path / "model.json"
    purelr.fit({name: training_columns[name] for name in names}, [0, 1] * 6, l2=1).save(model_path)

    rows = [[rng.choice(levels), "2.5", "4"][:column_count] for _ in range(rng.randint(3, 9))]
    # The first row's level is unique, and the last row's may be unseen.
    rows[0][0] = levels[0]
    rows[-1][0] = rng.choice([levels[1], "other"])
    for row in rows[1:-1]:
        row[0] = rng.choice(levels[1:])
    # Up to two leading rows have missing values, and so look like a title.
    for row in rows[: rng.randint(0, 2)]:
        for j in rng.sample(range(column_count), rng.randint(1, column_count)):
            row[j] = rng.choice(["", "", "NA"])

    path = write_file(format_table(names if has_header else None, rows, rng.choice(DELIMITERS)))
    flags = ["--drop-missing", "--unseen", "blank"]
    if not has_header and rng.random() >= 0.2:
        flags.append("--no-header")
    result = run_command("predict", model_path, path, *flags, status=None)
    if result.returncode == 0:
        assert len(result.stdout.splitlines()) == 1 + len(rows)
    else:
        assert result.returncode == 2
        assert not has_header
