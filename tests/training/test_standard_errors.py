"""The jackknife standard errors, the level of their tests, and inference with imputed values.

comparisons/test_jackknife.py compares the same statistics with R and NumPy.
"""

import math
import random
import runpy

import pytest
from helpers import ROOT, generate_sample, run_command, run_json

import purelr
from purelr.solver import cluster_jackknife
from purelr.stats.distributions import compute_t_critical_value

DATA_DIRECTORY = ROOT / "tests/training"
ONE_TREATED_CSV = DATA_DIRECTORY / "one_treated_cluster.csv"
BENCHMARK = runpy.run_path(str(ROOT / "benchmarks/false_positives.py"))
X, Y = generate_sample(0, 120, 2)


# Coverage


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "4 even clusters, 2 treated",
        "10 even clusters, 1 treated",
        "12 uneven clusters, 9 cluster-level terms",
        "panel of 10, 2 treated",
        "weights of log SD 3",
        "class weights, 5 events",
    ],
)
def test_default_tests_and_intervals_hold_their_level(name):
    """The usual sandwich estimator rejects at least 20% in each of these designs."""
    draw_count = 120
    for errors in BENCHMARK["simulate_null"](BENCHMARK["list_designs"]()[name], 0, draw_count):
        assert sum(errors) <= 0.09 * draw_count


def test_default_tests_on_random_designs_hold_their_level():
    rng = random.Random(0)
    rejections = []
    for _ in range(40):
        cluster_count = rng.randint(3, 6)
        treated_count = rng.randint(1, cluster_count - 1)
        size_pattern = rng.choice(["even", "sorted", "dominant"])
        sample = BENCHMARK["generate_cluster_trial"](
            rng, 0.0, cluster_count, treated_count, size_pattern, weight_sd=rng.choice([0, 2])
        )
        rejections += BENCHMARK["list_rejections"]([BENCHMARK["fit_sample"](sample)])
    assert len(rejections) > 10
    assert sum(rejections) <= 0.09 * len(rejections)


# CR3


def test_cr3_with_many_cluster_level_terms_equals_club_sandwich_values():
    result = run_json("fit", DATA_DIRECTORY / "hospitals.csv", "--cluster", "hospital")
    actual = [result[key]["programme"] for key in ("std_errors", "df", "p_values")]
    assert actual == pytest.approx([0.4126326484, 3.449288491, 0.1043317780], rel=1e-9)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_cr3_is_unchanged_by_row_order_column_shift_and_weight_scale(seed, class_count):
    rng = random.Random(seed)
    clusters = [0] * 30 + [rng.randrange(1, 40) for _ in range(90)]
    rows = [[float(cluster == 0), rng.randrange(64) / 8] for cluster in clusters]
    y = [rng.randrange(class_count) for _ in rows]
    weights = [rng.uniform(0.5, 2) for _ in rows]
    expected = purelr.fit(rows, y, weights=weights, cluster=clusters, multiclass=True)
    actual = purelr.fit(
        [[treated, x + 2**30] for treated, x in reversed(rows)],
        y[::-1],
        weights=[weight * 1e-12 for weight in reversed(weights)],
        cluster=clusters[::-1],
        multiclass=True,
    )
    for actual_row, expected_row in zip(actual.table(), expected.table()):
        assert (actual_row["p"] is None) == (actual_row["term"] == "x1")
        if actual_row["term"] != "intercept":
            assert actual_row["std_error"] == pytest.approx(expected_row["std_error"], rel=1e-8)
            assert actual_row["p"] == pytest.approx(expected_row["p"])


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_cr3_on_supports_equals_cr3_on_all_unknowns(monkeypatch, seed, class_count):
    rng = random.Random(seed)
    # The level "s0" is only in the cluster 0, so its coefficient has no test.
    sites = [f"s{i // 12}" for i in range(96)]
    clusters = [0] * 12 + [rng.randrange(30) for _ in range(84)]
    table = {"x": [rng.gauss(0, 1) for _ in sites], "site": sites}
    y = [i % class_count for i in range(96)]
    options = {"cluster": clusters, "baseline": {"site": "s1"}, "multiclass": True}

    monkeypatch.setattr(cluster_jackknife, "SPARSE_COST_RATIO", math.inf)
    expected = purelr.fit(table, y, **options).inference.degrees_of_freedom
    monkeypatch.setattr(cluster_jackknife, "SPARSE_COST_RATIO", 0)
    actual = purelr.fit(table, y, **options).inference.degrees_of_freedom
    assert expected.count(0) == class_count - 1
    assert actual == pytest.approx(expected, rel=1e-11)


def test_cr3_with_one_row_in_each_cluster_equals_hc3():
    weights = [0.5 + i % 7 for i in range(120)]
    hc3_model = purelr.fit(X, Y, weights=weights)
    cr3_model = purelr.fit(X, Y, weights=weights, cluster=range(120))
    assert "the HC3 sandwich" in hc3_model.summary()
    assert cr3_model.covariance == [pytest.approx(row) for row in hc3_model.covariance]


@pytest.mark.parametrize("error_type", ["cr3", "cr1"])
def test_saved_model_keeps_cluster_error_type(error_type, tmp_path):
    model = purelr.fit(ONE_TREATED_CSV, cluster="site", cluster_errors=error_type)
    model.save(tmp_path / "m.json")
    loaded_model = purelr.load(tmp_path / "m.json")
    assert loaded_model.table() == model.table()
    assert f"({error_type.upper()})" in loaded_model.summary()


# Prediction intervals


def test_interval_of_row_that_uses_untested_term_is_missing(tmp_path):
    model_path = tmp_path / "m.json"
    run_command("fit", ONE_TREATED_CSV, "--cluster", "site", "--out", model_path)
    is_treated = [line.split(",")[1] == "1" for line in ONE_TREATED_CSV.read_text().split()[1:]]
    arguments = ["predict", model_path, ONE_TREATED_CSV, "--interval"]
    result = run_json(*arguments)
    assert [bound is None for bound in result["low"]] == is_treated
    lines = run_command(*arguments).stdout.splitlines()[1:]
    assert [line.endswith(",,") for line in lines] == is_treated
    rows = purelr.load(model_path).predict_proba(ONE_TREATED_CSV, interval=True)
    assert [row[1:] == (None, None) for row in rows] == is_treated


def test_interval_uses_smallest_df_of_non_zero_terms():
    clusters = [i % 12 for i in range(120)]
    model = purelr.fit([float(cluster < 2) for cluster in clusters], Y, cluster=clusters)
    control_row, treated_row = model.log_odds([0, 1], interval=True)
    assert control_row[1:] == pytest.approx(model.intervals["intercept"])
    assert model.df["x1"] < 2 < model.df["intercept"]
    std_error = math.sqrt(sum(map(sum, model.covariance)))
    margin = compute_t_critical_value(model.df["x1"]) * std_error
    assert treated_row[2] - treated_row[0] == pytest.approx(margin)


def test_interval_of_row_with_zero_cluster_variance_is_missing():
    model = purelr.fit([0, 0, 0, 1, 1], [2, 5, 7, 4, 4], trials=[10] * 5, cluster=range(5))
    control_row, treated_row = model.log_odds([0, 1], interval=True)
    assert control_row[1:] == pytest.approx(model.intervals["intercept"])
    assert treated_row[1:] == (None, None)


def test_interval_with_clusters_and_cancelling_terms_raises():
    timestamps = [1e9 + row[0] for row in X]
    model = purelr.fit(timestamps, Y, cluster=[i % 12 for i in range(120)])
    with pytest.raises(purelr.NotConverged, match="Center any column"):
        model.log_odds(timestamps, interval=True)


# HC3


def test_hc3_of_counts_equals_that_of_expanded_rows():
    counts = [1 + i % 3 for i in range(120)]
    rows = [i for i, count in enumerate(counts) for _ in range(count)]
    actual = purelr.fit(X, Y, weights=counts, weights_are="counts", class_weight={1: 3})
    expected = purelr.fit([X[i] for i in rows], [Y[i] for i in rows], class_weight={1: 3})
    assert actual.std_errors == pytest.approx(expected.std_errors)
    assert actual.df == pytest.approx(expected.df)


def test_hc3_with_huge_counts_has_normal_p_values():
    counts = [10**12, 10**12, 10**12, 10**12 + 4 * 10**6]
    model = purelr.fit(
        [0, 0, 1, 1], [0, 1, 0, 1], weights=counts, weights_are="counts", class_weight={1: 2}
    )
    row = model.table()[1]
    assert row["p"] == pytest.approx(math.erfc(row["z"] / math.sqrt(2)), rel=1e-4)


def test_hc3_p_value_of_term_that_one_line_determines_is_none():
    model = purelr.fit(
        {"x": [1, 2, 3, 4, 5, 6], "pilot": [0, 0, 0, 0, 0, 1]},
        [3, 2, 6, 4, 7, 5],
        trials=[10] * 6,
        weights=[0.5, 1, 2, 1, 1.5, 1],
    )
    assert [name for name, p in model.p_values.items() if p is None] == ["pilot"]
    assert 'for "pilot": each depends on too few rows' in model.summary()


# Imputation


def test_fit_with_imputed_values_has_no_standard_errors():
    model = purelr.fit([[None, 0.0], *X[1:]], Y, impute=True)
    assert model.errors is None
    assert "imputed values as observed" in model.summary()
    with pytest.raises(purelr.InputError, match="fitted to imputed values"):
        model.predict_proba(X, interval=True)
    assert purelr.fit([[None, 0.0], *X[1:]], Y, impute=True, firth=True).std_errors is None
    assert purelr.fit(X, Y, impute=True).errors == "model"


@pytest.mark.parametrize("name, value", [("tests", True), ("profile", True), ("errors", "robust")])
def test_inference_option_with_imputed_values_is_rejected_by_name(name, value):
    options = {"X": [[None, 0.0], *X[1:]], "y": Y, "impute": True, name: value}
    with pytest.raises(purelr.InputError, match=f"^{name} cannot be combined") as error:
        purelr.fit(**options)
    (suggestion,) = error.value.remedies
    assert purelr.fit(**{**options, **suggestion}).errors
