"""Cross-validated metrics and threshold rules, and the invariant that no held-out label leaks."""

import random
import statistics

import pytest
from helpers import ROOT, generate_sample, parse_suggestions, run_command, run_json, write_csv

import purelr
from purelr.options.definitions import Options
from purelr.preprocessing.pipeline import read_training_dataset
from purelr.readers.factory import open_table
from purelr.training import splits
from purelr.training.pipeline import fit_dataset
from purelr.utils import parallel

CHURN_CSV = ROOT / "data/churn.csv"
RULES = ["recall=0.8", "specificity=0.7", "precision=0.4", "f1", "cost=3"]
FOLD_COUNT = 3
ROW_COUNT = 60


def list_seeds(quick_count, total_count):
    """Return `total_count` seeds, of which all but the first `quick_count` are in the slow tier."""
    slow_seeds = range(quick_count, total_count)
    return [*range(quick_count), *(pytest.param(s, marks=pytest.mark.slow) for s in slow_seeds)]


def generate_problem(seed):
    """Return a table with missing values for `seed`, and options whose splits divide no row."""
    rng = random.Random(seed)
    class_count = rng.choice([2, 2, 2, 3])
    y = [i % class_count for i in range(ROW_COUNT)]
    table = {
        "a": [None if rng.random() < 0.15 else rng.gauss(label, 1) for label in y],
        "b": [None if rng.random() < 0.1 else rng.choice("ppq") for _ in y],
        "y": y,
    }
    options = {"label": "y", "impute": True, "multiclass": True}
    penalties = [{"l2": 0.05}, {"C": 2.0}, {"l2": "cv"}, {"l2": "cv", "standardize": True}]
    options.update(rng.choice(penalties))
    if rng.random() < 0.3:
        options["class_weight"] = "balanced"
    if rng.random() < 0.5:
        table["w"] = [rng.uniform(0.5, 3) for _ in y]
        options.update(weight="w", weights_are="sampling")
    if rng.random() < 0.4:
        table["g"] = [i // 4 for i in range(ROW_COUNT)]
        options["cluster"] = "g"
    if class_count == 2:
        options["threshold"] = rng.choice(RULES)
        if rng.random() < 0.4:
            table["o"] = [rng.gauss(0, 0.3) for _ in y]
            options["offset"] = "o"
        if rng.random() < 0.6 and ("w" in table or "g" in table):
            table["n"] = [rng.randint(1, 4) for _ in y]
            table["y"] = [label * rng.randint(1, n) for label, n in zip(y, table["n"])]
            options["trials"] = "n"
    return table, options


def select_rows(table, rows):
    return {name: [column[i] for i in rows] for name, column in table.items()}


def read_dataset(table, options):
    fit_options = Options("fit", **options)
    return read_training_dataset(open_table(table, fit_options), fit_options)


def fit_alone(table, options, seed):
    """Fit `table` without the options that have no effect, and so are rejected, with no split."""
    if Options("fit", **options).uses_folds:
        return purelr.fit(table, **options, folds=FOLD_COUNT, seed=seed)
    columns = {name: column for name, column in table.items() if name != "g"}
    return purelr.fit(columns, **{**options, "cluster": None})


def list_fold_rows(table, options, seed):
    """Return the training rows and the held-out rows of each fold of `table`."""
    data = read_dataset(table, options)
    fold_rows = []
    for fold in splits.split_folds(data, options.get("weights_are"), FOLD_COUNT, seed):
        held_out_rows = {data.line_numbers[i] for i in fold}
        training_rows = set(data.line_numbers) - held_out_rows
        fold_rows.append((sorted(training_rows), sorted(held_out_rows)))
    return fold_rows


def assert_same_model(actual, expected):
    assert actual.fill_values == expected.fill_values
    assert actual.l2 == pytest.approx(expected.l2, rel=1e-12)
    assert actual.threshold == pytest.approx(expected.threshold, rel=1e-9)
    for actual_block, expected_block in zip(actual.theta, expected.theta):
        assert actual_block == pytest.approx(expected_block, abs=1e-9)


# No leakage


@pytest.mark.parametrize("seed", list_seeds(6, 30))
def test_model_with_holdout_equals_model_of_its_training_rows_alone(seed):
    table, options = generate_problem(seed)
    folds = FOLD_COUNT if Options("fit", **options).uses_folds else 5
    model = purelr.fit(table, **options, holdout=0.25, folds=folds, seed=seed)
    held_out_rows = set(model.holdout.data.line_numbers)
    training_rows = [i for i in range(ROW_COUNT) if i not in held_out_rows]
    assert_same_model(model, fit_alone(select_rows(table, training_rows), options, seed))


@pytest.mark.parametrize("seed", list_seeds(0, 16))
def test_cross_validated_metrics_equal_those_of_separate_fits(seed):
    table, options = generate_problem(seed)
    model = purelr.fit(table, **options, cross_validate=True, folds=FOLD_COUNT, seed=seed)
    assert_same_model(model, fit_alone(table, options, seed))

    evaluations = []
    for training_rows, held_out_rows in list_fold_rows(table, options, seed):
        fold_model = fit_alone(select_rows(table, training_rows), options, seed)
        evaluations.append(fold_model.evaluate(select_rows(table, held_out_rows)))
    for name in ("log_loss", "brier", "accuracy"):
        values = [getattr(evaluation, name) for evaluation in evaluations]
        expected = {"mean": statistics.mean(values), "std": statistics.stdev(values)}
        assert model.cross_validated[name] == pytest.approx(expected, abs=1e-9)
    if model.is_multiclass:
        expected_auc = statistics.mean(evaluation.auc[2] for evaluation in evaluations)
        assert model.cross_validated["auc"]["mean"]["2"] == pytest.approx(expected_auc)


def test_penalty_selection_imputes_each_fold_from_its_training_rows():
    # The median of "a" is 0 or 10, depending on which rows are held out.
    table = {"a": [0, 10, None] * 10 + [0], "y": [0, 1, 1] * 8 + [1, 0, 0] * 2 + [0]}
    options = {"label": "y", "impute": True}
    model = purelr.fit(table, **options, l2="cv", folds=FOLD_COUNT)
    result = model.cv[-1]  # The smallest penalty makes the loss most sensitive to the fill value.
    total_loss = 0.0
    fill_values = set()
    for training_rows, held_out_rows in list_fold_rows(table, options, seed=0):
        fold_model = purelr.fit(select_rows(table, training_rows), **options, l2=result["l2"])
        fill_values.add(fold_model.fill_values["a"])
        total_loss -= fold_model.evaluate(select_rows(table, held_out_rows)).log_likelihood
    assert len(fill_values) > 1
    assert result["log_loss"] == pytest.approx(total_loss / 31, rel=1e-3)


@pytest.mark.parametrize("seed", list_seeds(2, 8))
@pytest.mark.parametrize("role", ["weight", "trials"])
def test_counts_give_the_results_of_their_expanded_table(role, seed):
    rng = random.Random(seed)
    a = [None if i % 7 == 0 else rng.gauss(0, 1) for i in range(20)]
    counts = [rng.randint(1, 7) for _ in a]
    if role == "weight":
        y = [i % 2 for i in range(20)]
        labels_by_row = [[label] * count for label, count in zip(y, counts)]
        count_options = {"weight": "n", "weights_are": "counts"}
    else:
        y = [rng.randint(0, count) for count in counts]
        labels_by_row = [[1] * k + [0] * (count - k) for k, count in zip(y, counts)]
        count_options = {"trials": "n"}
    expanded_table = {
        "a": [value for value, count in zip(a, counts) for _ in range(count)],
        "y": [label for labels in labels_by_row for label in labels],
    }
    options = {"label": "y", "impute": True, "l2": 0.1, "cross_validate": True, "seed": seed}
    options.update(folds=FOLD_COUNT, holdout=0.2, threshold=rng.choice(["recall=0.8", "f1"]))
    actual = purelr.fit({"a": a, "y": y, "n": counts}, **options, **count_options)
    expected = purelr.fit(expanded_table, **options)
    assert_same_model(actual, expected)
    for name, summary in expected.cross_validated.items():
        assert actual.cross_validated[name] == pytest.approx(summary, abs=1e-7), name


# Threshold rules


@pytest.mark.parametrize("seed", list_seeds(4, 20))
def test_recall_rule_reaches_its_target_on_out_of_fold_predictions(seed):
    table, options = generate_problem(seed)
    options.update(l2=0.05, C=None)
    if "threshold" not in options:
        with pytest.raises(purelr.InputError, match="a threshold requires two classes"):
            purelr.fit(table, **options, threshold="recall=0.8")
        return
    threshold = fit_alone(table, {**options, "threshold": "recall=0.8"}, seed).threshold
    del options["threshold"]
    fold_fits = [
        (fit_alone(select_rows(table, training_rows), options, seed), select_rows(table, rows))
        for training_rows, rows in list_fold_rows(table, options, seed)
    ]

    def compute_recall(threshold):
        matrices = [model.evaluate(X, threshold=threshold).confusion for model, X in fold_fits]
        true_positives = sum(matrix["tp"] for matrix in matrices)
        return true_positives / (true_positives + sum(matrix["fn"] for matrix in matrices))

    assert compute_recall(threshold) >= 0.8 > compute_recall(threshold + 2e-6)


def test_holdout_is_evaluated_at_the_selected_threshold():
    X, y = generate_sample(0, 80, 2)
    model = purelr.fit(X, y, threshold="recall=0.95", holdout=0.25)
    assert model.threshold_rule == "recall=0.95"
    assert model.holdout.threshold == model.threshold != 0.5


@pytest.mark.parametrize("options", [{"cross_validate": True}, {"threshold": "f1"}])
def test_folds_with_ambiguous_weights_raise(options):
    X, y = generate_sample(0, 30, 1)
    with pytest.raises(purelr.InputError, match="weights_are='counts'"):
        purelr.fit(X, y, weights=[1, 2, 3] * 10, **options)


# The folds


@pytest.mark.slow
def test_fold_without_optimum_names_the_fold_and_suggests_working_flags(tmp_path):
    # The classes overlap only through the rows with x = 9 and x = 10.
    rows = [[x, int(x == 9 or x > 10)] for x in range(20)]
    path = write_csv(tmp_path / "t.csv", ["x", "y"], rows)
    run_command("fit", path)
    message = run_command("fit", path, "--cross-validate", status=1).stderr
    assert "cross-validating failed in fold" in message
    assert "not to the whole table" in message
    suggestions = parse_suggestions(message)
    assert suggestions
    for flags in suggestions:
        run_command("fit", path, "--cross-validate", *flags.split())


def test_metric_that_is_undefined_in_a_fold_is_null():
    model = purelr.fit([[x] for x in range(12)], [0, 1, 0, 0] * 3, l2=1, cross_validate=True)
    assert model.cross_validated["auc"] == {"mean": None, "std": None}
    assert model.cross_validated["log_loss"]["mean"] > 0


def test_folds_drop_redundant_terms():
    X, y = generate_sample(1, 60, 1)
    X = [[x, 2 * x] for [x] in X]
    actual = purelr.fit(X, y, drop_redundant=True, cross_validate=True)
    expected = purelr.fit([[x] for x, _ in X], y, cross_validate=True)
    assert actual.cross_validated["auc"] == pytest.approx(expected.cross_validated["auc"])


@pytest.mark.slow
def test_results_do_not_depend_on_jobs(monkeypatch):
    monkeypatch.setattr(parallel, "MIN_PARALLEL_SECONDS", 0)
    table, options = generate_problem(1)
    models = [purelr.fit(table, **options, cross_validate=True, jobs=jobs) for jobs in (1, 2)]
    assert models[0].inference == models[1].inference
    assert models[0].threshold == models[1].threshold


def test_progress_names_each_fold():
    table, _ = generate_problem(0)
    options = {"label": "y", "features": ["a"], "impute": True, "multiclass": True}
    statuses = []
    fit_options = Options("fit", **options, cross_validate=True, folds=2)
    fit_dataset(read_dataset(table, options), fit_options, progress=statuses.append)
    assert {"cross-validating, fold 1 of 2", "cross-validating, fold 2 of 2"} <= set(statuses)


def test_imputed_rows_are_counted_by_fit_predict_and_evaluate(tmp_path):
    lines = CHURN_CSV.read_text().splitlines()
    expected_count = sum(",," in line for line in lines)
    model_path = tmp_path / "m.json"
    fit = run_json("fit", CHURN_CSV, "--ignore", "customer_id", "--impute", "--out", model_path)
    assert fit["rows_imputed"] == expected_count > 0
    assert fit["std_errors"] is None
    assert run_json("predict", model_path, CHURN_CSV)["rows_imputed"] == expected_count
    assert run_json("evaluate", model_path, CHURN_CSV)["rows_imputed"] == expected_count
    message = run_command("predict", model_path, CHURN_CSV).stderr
    assert f"{expected_count} had a missing value imputed" in message


@pytest.mark.parametrize("options", [{"cross_validate": True}, {"threshold": "f1"}])
@pytest.mark.parametrize(
    ("y", "cluster", "unit_name"),
    [
        ([0] * 11 + [1], None, "row"),
        ([0] * 10 + [1] * 2, [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3], "cluster"),
    ],
)
def test_class_with_one_unit_is_rejected(options, y, cluster, unit_name):
    with pytest.raises(purelr.InputError, match=f"class .?1.? is in only 1 training {unit_name},"):
        purelr.fit({"x": list(range(12))}, y, cluster=cluster, l2=1, **options)


def test_class_with_two_units_is_cross_validated_but_has_no_inner_folds():
    X = {"x": [0, 1] * 6}
    y = [0] * 10 + [1] * 2
    model = purelr.fit(X, y, l2=1, cross_validate=True, folds=2)
    assert model.cross_validated["accuracy"]["mean"] == pytest.approx(10 / 12)
    with pytest.raises(purelr.InputError, match=r"(?s)fold 1 of 2.*only 1 training row"):
        purelr.fit(X, y, l2=1, cross_validate=True, folds=2, threshold="f1")


def test_class_whose_clusters_share_a_fold_is_rejected():
    # The clusters are sorted as (a, c), (b), (b, c), so the first of 2 folds has both with c.
    table = {"x": list(range(6)), "y": list("aacbbc"), "g": [0, 1, 1, 2, 3, 3]}
    options = {"label": "y", "cluster": "g", "multiclass": True, "l2": 1, "cross_validate": True}
    with pytest.raises(purelr.InputError, match="in the same fold"):
        purelr.fit(table, folds=2, **options)
    assert purelr.fit(table, folds=4, **options).cross_validated
