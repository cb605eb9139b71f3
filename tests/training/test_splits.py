"""The cross-validation folds and the holdout: stratification, sampling units and uniformity."""

import math
import random
import statistics
from collections import Counter

import pytest
from helpers import FAULTS_DIRECTORY, ROOT, generate_sample, run_command, run_json, write_csv
from reading import read_dataset

import purelr
from purelr.training.splits import split_folds, split_holdout

SEEDS = [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(40, 56))]


@pytest.mark.parametrize("seed", range(10))
def test_splits_with_sampling_weights_are_stratified_and_keep_units_intact(seed):
    rng = random.Random(seed)
    y = [rng.choice("aaabbc") for _ in range(90)]
    data = read_dataset(range(90), label=y, weight=[10] * 90, multiclass=True)
    folds = split_folds(data, "sampling", fold_count=4, seed=seed)
    assert sorted(i for fold in folds for i in fold) == list(range(90))
    assert {fraction for fold in folds for fraction in fold.values()} == {1}
    for label in "abc":
        class_counts = [sum(y[i] == label for i in fold) for fold in folds]
        assert max(class_counts) - min(class_counts) <= 1

    data = data._replace(clusters=[rng.randrange(20) for _ in y])
    folds = split_folds(data, "sampling", fold_count=4, seed=seed)
    clusters_by_fold = [{data.clusters[i] for i in fold} for fold in folds]
    assert sum(map(len, clusters_by_fold)) == len(set(data.clusters))
    training, holdout = split_holdout(data, "sampling", fraction=0.3, seed=seed)
    assert set(training.clusters).isdisjoint(holdout.clusters)
    assert sorted([*training.line_numbers, *holdout.line_numbers]) == list(range(90))


def test_splits_never_hold_out_last_unit_of_class():
    data = read_dataset(range(9), label=list("aaaabbbbc"), multiclass=True)
    assert all(8 not in fold for fold in split_folds(data, None, fold_count=3, seed=0))
    training, _ = split_holdout(data, None, fraction=0.99, seed=0)
    assert set(training.y) == {0, 1, 2}


def test_splits_with_trials_assign_each_trial_separately():
    data = read_dataset([0, 1], label=[10, 30], trials=[50, 50])
    training, holdout = split_holdout(data, None, fraction=0.2, seed=0)
    assert sum(holdout.trials) == pytest.approx(20)
    assert holdout.used_row_count == 2
    total_weights = [a + b for a, b in zip(training.weights, holdout.weights)]
    assert total_weights == pytest.approx([10, 40, 30, 20])
    large_data = read_dataset([0, 1], label=[10**9, 3], trials=[10**12, 50])
    assert len(split_folds(large_data, None, fold_count=2, seed=0)) == 2


def test_folds_with_counts_too_large_to_shuffle_are_binomial():
    counts = [10**9, 40, 10**7, 3, 2]
    data = read_dataset(range(5), label=[0, 0, 0, 1, 1], weight=counts)
    splits = [split_folds(data, "counts", fold_count=5, seed=seed) for seed in range(300)]
    for row_index, count in enumerate(counts[:3]):
        held_out_counts = [count * folds[k].get(row_index, 0) for folds in splits for k in (0, 4)]
        variance = count * 0.2 * 0.8
        std_error = math.sqrt(variance / len(held_out_counts))
        assert abs(statistics.mean(held_out_counts) - count / 5) < 4 * std_error
        assert statistics.variance(held_out_counts) == pytest.approx(variance, rel=0.25)
    for folds in splits:
        total_fractions = [sum(fold.get(i, 0) for fold in folds) for i in range(5)]
        assert total_fractions == pytest.approx([1] * 5)
        positive_counts = [round(3 * fold.get(3, 0) + 2 * fold.get(4, 0)) for fold in folds]
        assert positive_counts == [1] * 5


def test_folds_with_clusters_depend_on_seed():
    rng = random.Random(0)
    sites = [site for site in range(12) for _ in range(10 + site)]
    X = [rng.random() for _ in sites]
    y = [int(rng.random() < 0.2 + site / 20) for site in sites]
    models = [purelr.fit(X, y, l2="cv", cluster=sites, seed=seed) for seed in range(6)]
    assert len({round(model.cv[0]["log_loss"], 9) for model in models}) == 6


def test_folds_with_sampling_weights_do_not_leak_rows():
    path = FAULTS_DIRECTORY / "cv_whole_weights.csv"
    weighted_flags = ["--weight", "w", "--weights-are", "sampling", "--ignore", "w2"]
    unweighted_flags = ["--ignore", "w,w2"]
    for flags in (weighted_flags, unweighted_flags):
        assert run_json("fit", path, *flags, "--l2", "cv")["l2"] == 0.316


def generate_holdout_case(seed):
    """Return labels with a rare class, and options that select one of the four sampling units."""
    rng = random.Random(seed)
    row_count = rng.randint(25, 45)
    y = [1] * 3 + [0] * (row_count - 3)
    alternatives = [
        {},
        {"weights": [rng.randint(1, 6) for _ in y], "weights_are": "counts"},
        {"weights": [rng.randint(1, 60) for _ in y], "weights_are": "sampling"},
        {"cluster": [i if i < 12 or rng.random() < 0.2 else 12 for i in range(row_count)]},
    ]
    fraction = rng.choice([0.1, 0.2, 0.3])
    return y, {**alternatives[seed % 4], "holdout": fraction, "formula": "~ 1", "l2": 1}


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_holdout_selects_every_unit_with_equal_probability(seed):
    y, options = generate_holdout_case(seed)
    weights = options.get("weights", [1] * len(y))
    split_count = 150
    frequency_by_row = Counter()
    distinct_holdouts = set()
    for split_seed in range(split_count):
        holdout = purelr.fit(range(len(y)), y, seed=split_seed, **options).holdout.data
        holdout_weights = holdout.weights or [1] * len(y)
        fractions = {i: w / weights[i] for i, w in zip(holdout.line_numbers, holdout_weights)}
        frequency_by_row.update(fractions)
        distinct_holdouts.add(tuple(fractions.items()))

    unit_ids = options.get("cluster", range(len(y)))
    frequency_by_unit = {unit_id: frequency_by_row[i] for i, unit_id in enumerate(unit_ids)}
    mean = statistics.mean(frequency_by_unit.values())
    standard_deviation = math.sqrt(mean * (1 - mean / split_count))
    for frequency in frequency_by_unit.values():
        assert frequency > 0
        assert abs(frequency - mean) < 4 * standard_deviation
    assert len(distinct_holdouts) > 10


def test_holdout_over_many_seeds_selects_each_cluster():
    path = ROOT / "tests/training/sites.csv"
    models = [purelr.fit(path, cluster="site", holdout=0.2, seed=seed) for seed in range(30)]
    distinct_losses = {model.holdout.log_loss for model in models}
    assert statistics.mean(distinct_losses) == pytest.approx(0.729, abs=5e-4)


def test_holdout_row_numbers_start_at_one_and_count_dropped_rows(write_file):
    lines = [f"{i},{i % 2}" for i in range(1, 41)]  # x is the row's number.
    lines[2] = ","
    lines[5] = "NA,1"
    lines.insert(8, "")  # A blank line is not a row.
    path = write_file("A title\n\nx,y\n" + "\n".join(lines))
    row_numbers = run_json("fit", path, "--drop-missing", "--holdout", 0.5)["holdout_rows"]
    (x_values,) = purelr.fit(path, drop_missing=True, holdout=0.5).holdout.data.columns
    assert row_numbers == list(x_values)
    assert len(row_numbers) == 19


def test_holdout_results_equal_those_of_separate_test_file(tmp_path):
    X, y = generate_sample(0, 120, 2)
    rows = [[*row, label] for row, label in zip(X, y)]
    data_path = write_csv(tmp_path / "d.csv", "aby", rows)
    model_path = tmp_path / "m"
    result = run_json("fit", data_path, "--holdout", 0.25, "--seed", 3, "--out", model_path)
    holdout_indices = purelr.fit(X, y, holdout=0.25, seed=3).holdout.data.line_numbers
    assert len(holdout_indices) == 30
    assert abs(sum(y[i] for i in holdout_indices) - sum(y) / 4) <= 1

    training_rows = [row for i, row in enumerate(rows) if i not in holdout_indices]
    training_path = write_csv(tmp_path / "train", "aby", training_rows)
    test_path = write_csv(tmp_path / "test", "aby", [rows[i] for i in holdout_indices])
    expected = run_json("fit", training_path, "--test", test_path)
    assert result["coefficients"] == expected["coefficients"]
    assert result["test"] == expected["test"]

    assert "On the holdout: 30 rows" in run_command("fit", data_path, "--holdout", 0.25).stdout
    assert run_json("verify", model_path, data_path)["verdict"] == "optimal"
    default_seed_result = run_json("fit", data_path, "--holdout", 0.25)
    assert result["test"] != default_seed_result["test"]


@pytest.mark.parametrize(
    "options", [{"l2": "cv"}, {"holdout": 0.2}, {"cross_validate": True}, {"threshold": "f1"}]
)
def test_split_of_aggregated_table_requires_weight_type(options):
    path = ROOT / "tests/training/weighted_cells.csv"
    options = {"label": "outcome", "weight": "n", **options}
    with pytest.raises(purelr.InputError, match="may be aggregated") as error:
        purelr.fit(path, **options)
    assert error.value.remedies == [{"weights_are": "counts"}, {"weights_are": "sampling"}]
    model = purelr.fit(path, weights_are="counts", **options)
    assert model.coefficients[model.names.index("ward=F")] > 3


def test_split_of_survey_with_repeated_rows_infers_sampling_weights():
    y = [i % 5 % 2 for i in range(60)]
    model = purelr.fit([i % 3 for i in range(60)], y, weights=[1.5] * 60, holdout=0.2)
    assert model.weights_are == "sampling"


def test_holdout_of_many_large_classes_shuffles_no_observation(monkeypatch):
    shuffled_lengths = []
    monkeypatch.setattr(random.Random, "shuffle", lambda _, x: shuffled_lengths.append(len(x)))
    path = ROOT / "tests/training/ten_class_counts.csv"
    model = purelr.fit(path, weight="n", weights_are="counts", multiclass=True, holdout=0.2)
    assert shuffled_lengths == [0]
    ratio = sum(model.holdout.data.weights) / model.inference.total_weight
    assert ratio == pytest.approx(0.25, rel=0.005)


@pytest.mark.slow
def test_verify_reproduces_holdout_of_large_counts_in_version_4_model():
    model_path = ROOT / "tests/training/large_counts_version_4.json"
    result = run_json("verify", model_path, ROOT / "tests/training/large_counts.csv")
    assert result["verdict"] == "optimal"
