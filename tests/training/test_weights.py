"""Weight types, class weights, and robust and cluster-robust standard errors.

comparisons/test_sandwich.py compares the same statistics with R and scikit-learn.
"""

import math
import random
from collections import Counter

import pytest
from helpers import (
    ROOT,
    generate_sample,
    get_error_message,
    parse_suggestions,
    run_command,
    run_json,
)

import purelr

X, Y = generate_sample(0, 120, 2)
SURVEY_WEIGHTS = [1 + i % 7 * 0.53 for i in range(120)]
INTEGER_WEIGHTS = [10] * 120
CLUSTERS = [f"c{i % 17}" for i in range(120)]
DATA_DIRECTORY = ROOT / "tests/training"
INTEGER_SURVEY_CSV = DATA_DIRECTORY / "survey_whole.csv"


def compute_intercept_hc0_error(y, weights, groups):
    """Return the HC0 standard error of an intercept-only model, which has a closed form."""
    p = sum(weight * label for weight, label in zip(weights, y)) / sum(weights)
    score_by_group = Counter()
    for label, weight, group in zip(y, weights, groups):
        score_by_group[group] += weight * (label - p)
    return math.hypot(*score_by_group.values()) / (sum(weights) * p * (1 - p))


# Robust standard errors


def test_std_errors_with_robust_option_are_hc0():
    model = purelr.fit(X, Y, weights=SURVEY_WEIGHTS, formula="~ 1", errors="robust")
    assert model.errors == "robust"
    assert "robust: the HC0" in model.summary()
    assert model.df is None
    expected = compute_intercept_hc0_error(Y, SURVEY_WEIGHTS, groups=range(120))
    assert model.std_errors["intercept"] == pytest.approx(expected)

    model = purelr.fit(X, Y, weights=SURVEY_WEIGHTS)
    rescaled_model = purelr.fit(X, Y, weights=[weight * 1e-15 for weight in SURVEY_WEIGHTS])
    assert rescaled_model.std_errors == pytest.approx(model.std_errors)


def test_std_errors_with_cr1_are_hc0_with_small_sample_correction():
    model = purelr.fit(
        X, Y, weights=SURVEY_WEIGHTS, cluster=CLUSTERS, formula="~ 1", cluster_errors="cr1"
    )
    expected = compute_intercept_hc0_error(Y, SURVEY_WEIGHTS, CLUSTERS) * math.sqrt(17 / 16)
    assert model.errors == "cluster"
    assert model.std_errors["intercept"] == pytest.approx(expected)
    assert "(CR1), over 17 clusters" in model.summary()
    z = model.intercept / expected
    assert model.p_values["intercept"] == pytest.approx(math.erfc(abs(z) / math.sqrt(2)))
    assert model.verify(X, Y, SURVEY_WEIGHTS)


def test_robust_std_error_of_zero_raises():
    with pytest.raises(purelr.InputError, match="would be 0"):
        purelr.fit(X, Y, cluster=[1] * 120)
    with pytest.raises(purelr.InputError, match="would be 0"):
        purelr.fit([0, 1], [10, 30], trials=[50, 45], errors="robust")


@pytest.mark.parametrize("method", ["tests", "profile", "firth"])
def test_likelihood_method_with_robust_errors_raises(method):
    for options in (
        {"weights": SURVEY_WEIGHTS},
        {"class_weight": "balanced"},
        {"cluster": CLUSTERS},
    ):
        with pytest.raises(purelr.InputError, match="require model-based") as error:
            purelr.fit(X, Y, **options, **{method: True})
        assert error.value.remedies == [{method: False}]
    model = purelr.fit(X, Y, weights=SURVEY_WEIGHTS, errors="model", **{method: True})
    assert model.errors == "model"


def test_likelihood_method_with_class_weights_does_not_advise_model_based_errors():
    with pytest.raises(purelr.InputError, match="not valid with class weights") as error:
        purelr.fit(X, Y, class_weight="balanced", tests=True)
    assert "set the option errors" not in str(error.value)


# Clusters


def test_p_value_with_too_few_clusters_is_none(tmp_path):
    arguments = ["fit", DATA_DIRECTORY / "one_treated_cluster.csv", "--cluster", "site"]
    report_path = tmp_path / "page.html"
    result = run_json(*arguments, "--report", report_path)
    assert result["p_values"]["pilot"] is None
    assert result["intervals"]["pilot"] is None
    assert result["df"]["pilot"] < 1
    assert result["df"]["x"] > 15
    assert result["p_values"]["x"] > 0.9
    assert 'for "pilot": each depends on too few clusters' in run_command(*arguments).stdout
    assert "too few clusters" in report_path.read_text(encoding="utf-8")

    model = purelr.fit(DATA_DIRECTORY / "two_clusters.csv", cluster="site")
    assert model.df == pytest.approx({"intercept": 1, "x": 1}, abs=0.1)


@pytest.mark.parametrize("class_count", [2, 3])
def test_p_value_with_one_large_treated_cluster_is_none(class_count):
    rng = random.Random(0)
    sites = [0] * 600 + [site for site in range(1, 13) for _ in range(15)]
    columns = {
        "treated": [float(site == 0) for site in sites],
        "x": [rng.gauss(0, 1) for _ in sites],
    }
    y = [rng.randrange(class_count) for _ in sites]
    model = purelr.fit(columns, y, cluster=sites, multiclass=True)
    for row in model.table():
        assert (row["p"] is None) == (row["term"] == "treated")


def test_df_with_equal_clusters_is_cluster_count_minus_one():
    y = [1, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 0]
    model = purelr.fit(range(12), y, cluster=[i // 4 for i in range(12)], formula="~ 1")
    t_critical_value = 4.302652729749  # with 2 degrees of freedom
    margin = t_critical_value * model.std_errors["intercept"]
    assert model.df["intercept"] == pytest.approx(2)
    assert model.intervals["intercept"] == pytest.approx((-margin, margin))
    assert model.log_odds([0], interval=True)[0] == pytest.approx((0, -margin, margin), abs=1e-9)


def test_cluster_ids_differing_in_case_are_matched_like_levels():
    model = purelr.fit(DATA_DIRECTORY / "cluster_case.csv", cluster="site", cluster_errors="cr1")
    assert model.inference.cluster_count == 6
    assert model.std_errors["x"] == pytest.approx(0.188, abs=5e-4)


# Weight types


@pytest.mark.parametrize(
    "options, weight_type, covariance_type",
    [
        ({}, None, "model"),
        ({"weights": INTEGER_WEIGHTS}, None, None),
        ({"weights": INTEGER_WEIGHTS, "class_weight": "balanced"}, None, None),
        ({"weights": [i % 5 > 0 for i in range(120)]}, "counts", "model"),
        ({"weights": INTEGER_WEIGHTS, "errors": "model"}, "counts", "model"),
        (
            {"weights": INTEGER_WEIGHTS, "errors": "robust", "weights_are": "counts"},
            "counts",
            "robust",
        ),
        ({"weights": INTEGER_WEIGHTS, "errors": "robust"}, "sampling", "robust"),
        ({"weights": INTEGER_WEIGHTS, "cluster": CLUSTERS}, "sampling", "cluster"),
        ({"weights": [0.5] * 120, "trials": [2] * 120}, "sampling", "robust"),
    ],
)
def test_weight_type_is_inferred_from_weights_and_options(options, weight_type, covariance_type):
    model = purelr.fit(X, Y, **options)
    assert model.weights_are == weight_type
    assert model.errors == covariance_type
    assert (model.aic is None) == (covariance_type is None or weight_type == "sampling")


def test_fit_with_ambiguous_weights_omits_results_that_depend_on_type(tmp_path):
    model_path = tmp_path / "m.json"
    arguments = ["fit", INTEGER_SURVEY_CSV, "--weight", "w"]
    result = run_json(*arguments, "--out", model_path)
    for key in (
        "weights_are",
        "errors",
        "std_errors",
        "p_values",
        "intervals",
        "covariance",
        "aic",
    ):
        assert result[key] is None
    suggestions = "Try: --weights-are counts\nOr: --weights-are sampling\n"
    assert run_command(*arguments).stdout.endswith(suggestions)

    sampling_result = run_json(*arguments, "--weights-are", "sampling", "--errors", "robust")
    assert sampling_result["coefficients"] == result["coefficients"]
    assert sampling_result["aic"] is None
    assert sampling_result["p_values"]["noise"] == pytest.approx(0.36, abs=0.005)

    run_command("verify", model_path, INTEGER_SURVEY_CSV)
    run_command("evaluate", model_path, INTEGER_SURVEY_CSV, "--report", tmp_path / "page.html")
    message = get_error_message("predict", model_path, INTEGER_SURVEY_CSV, "--interval")
    assert 'weights_are set to "counts"' in message


@pytest.mark.parametrize(
    "flags",
    ["--l2 cv", "--l1 cv", "--holdout 0.2", "--tests", "--profile", "--firth", "--interval"],
)
@pytest.mark.slow
def test_option_with_ambiguous_weights_is_rejected_with_two_working_suggestions(flags):
    arguments = ["fit", INTEGER_SURVEY_CSV, "--weight", "w", *flags.split()]
    arguments += ["--predict", INTEGER_SURVEY_CSV]
    suggestions = [line.split() for line in parse_suggestions(get_error_message(*arguments))]
    assert [suggestion[:2] for suggestion in suggestions] == [
        ["--weights-are", "counts"],
        ["--weights-are", "sampling"],
    ]
    for suggestion in suggestions:
        run_command(*arguments, *suggestion)


def test_separation_suggestions_with_ambiguous_weights_all_work():
    data = {"X": [1, 2, 3, 4], "y": [0, 0, 1, 1], "weights": [2, 3, 4, 5]}
    with pytest.raises(purelr.NoOptimum) as error:
        purelr.fit(**data)
    for suggestion in error.value.remedies:
        assert purelr.fit(**data, **suggestion)


def test_fit_of_frequency_table_supports_cv_holdout_and_class_weights():
    arguments = ["fit", DATA_DIRECTORY / "frequencies.csv", "--label", "outcome"]
    arguments += ["--weight", "n", "--weights-are", "counts"]
    result = run_json(*arguments, "--l2", "cv")
    assert result["coefficients"]["ward=F"] == pytest.approx(3.6, abs=0.1)
    result = run_json(*arguments, "--holdout", 0.2, "--seed", 6)
    assert result["test"]["auc"] == pytest.approx(0.67, abs=0.02)
    assert result["holdout_rows"] is None
    result = run_json(*arguments, "--class-weight", "balanced", "--errors", "robust")
    assert result["std_errors"]["ward=F"] == pytest.approx(0.399118, abs=1e-6)


def test_verify_without_training_weights_raises():
    model = purelr.fit(X, Y, weights=SURVEY_WEIGHTS)
    with pytest.raises(purelr.InputError, match="weights is missing"):
        model.verify(X, Y)


# Class weights


@pytest.mark.parametrize(
    "class_weight, factors",
    [({1: 4}, [1, 4]), ("balanced", [60 / Y.count(0), 60 / Y.count(1)])],
)
def test_class_weights_are_equivalent_to_row_weights(class_weight, factors):
    model = purelr.fit(X, Y, class_weight=class_weight)
    expected = purelr.fit(X, Y, weights=[factors[label] for label in Y], weights_are="sampling")
    assert model.coefficients == pytest.approx(expected.coefficients)
    assert model.std_errors == pytest.approx(expected.std_errors)
    assert model.evaluate(X, Y).log_loss == pytest.approx(expected.evaluate(X, Y).log_loss)
    assert purelr.verify(X, Y, expected.intercept, expected.coefficients, class_weight=class_weight)
    assert model.verify(X, Y)
    assert not model.verify(X, Y, class_weight={0: 9})


def test_aic_with_class_weights_is_none():
    assert purelr.fit(X, Y, class_weight="balanced").aic is None


def test_class_weights_with_trials_treat_each_trial_as_observation():
    grouped_model = purelr.fit([0, 1, 2], [10, 30, 9], trials=[50, 45, 20], class_weight={1: 3})
    x = [0] * 50 + [1] * 45 + [2] * 20
    y = [1] * 10 + [0] * 40 + [1] * 30 + [0] * 15 + [1] * 9 + [0] * 11
    expected = purelr.fit(x, y, class_weight={1: 3})
    assert grouped_model.std_errors == pytest.approx(expected.std_errors)
