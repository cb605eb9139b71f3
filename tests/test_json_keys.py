"""The keys of each JSON format are a contract, so no renaming of a field may change them."""

import json
import sys

import pytest
from helpers import BREAST_CANCER_CSV, run_command, run_json

FEATURES = ("--features", "mean_radius,mean_texture")
# A port whose `predict` replies 42, whatever the request.
FAULTY_PORT = """
for line in open(0):
    print("predict" if line.startswith("hello") else 42, flush=True)
"""
EXPECTED_KEYS = {
    "fit": """
        outcome rows_used rows_dropped intercept coefficients weights_are class_weight l2 l1
        standardize holdout seed firth threshold unseen label classes errors std_errors
        log_likelihood deviance null_deviance aic pseudo_r2 p_values intervals df odds_ratios
        covariance rows_imputed threshold_rule fill_values
    """,
    "penalized fit": """
        outcome rows_used rows_dropped intercept coefficients weights_are class_weight l2 l1
        standardize holdout seed firth threshold unseen label classes errors std_errors
        log_likelihood deviance null_deviance aic pseudo_r2 cv test holdout_rows rows_imputed
        threshold_rule fill_values
    """,
    "model file": """
        format version classes intercept coefficients has_intercept features terms offsets label
        weight trials failures offset cluster given_as_values positions formula dot omitted
        had_names missing spellings oddities decimal decimal_stated zero_based fold_codes
        weights_are class_weight l2 l1 standardize holdout seed firth threshold unseen inference
        purelr_version training_file fill_values penalty_scales threshold_rule
    """,
    "model file inference": """
        rows total_weight log_likelihood null_log_likelihood saturated_log_likelihood dropped
        held_out errors clusters std_errors correlations profile tests cv standard_deviations df
        imported fair_holdout holdout_version cluster_errors imputed folds cross_validated
        holdout_metrics
    """,
    "predict": """
        classes predictions probabilities rows_dropped rows_unseen rows_imputed
    """,
    "explain": """
        row line terms imputed z classes probability prediction
    """,
    "evaluate": """
        rows_used rows_dropped rows_unseen classes label weight error_rate precision recall
        specificity log_loss brier auc confusion rows_imputed accuracy f1 average_precision
        calibration_slope calibration_intercept observed_expected_ratio intervals
    """,
    "compare": """
        agrees tolerance rows rows_left_out max_difference worst_row rows_beyond threshold
        changed_predictions terms causes explanation rows_not_refused
    """,
    "verify": """
        verdict causes distance digits optimum l2 fitting_l2 max_probability_change
        changed_predictions reproduced rows fitted_rows objective label classes l1
    """,
    "certificate": """
        names label class_names source claim tolerance coefficients l2 l1 standardize classes
        terms intercept y weights offsets rows row_terms certificate penalty_scales model
    """,
    "digits": """
        train test train_folder test_folder classes errors error_rate misclassified
        tutorial_errors tutorial_error_rate intercept theta
    """,
    "check": """
        passed failed skipped failures exported untested largest summary
    """,
    "check failure": """
        name note request dimension problem excess expected got cause conditions rerun shown
    """,
    "cases file": """
        format version strict float32 ties tolerance seed cases
    """,
    "exported case": """
        name note dimension op needs X y weights intercept coefficients l2 l1 alpha steps
        request expected bounds zeros
    """,
}


@pytest.fixture(scope="module")
def documents(tmp_path_factory):
    """One JSON object of each format, by the name that it has in `EXPECTED_KEYS`."""
    directory = tmp_path_factory.mktemp("formats")
    model_path = directory / "model.json"
    predictions_path = directory / "predictions.csv"
    certificate_path = directory / "certificate.json"
    cases_path = directory / "cases.json"

    fit = run_json("fit", BREAST_CANCER_CSV, *FEATURES, "--out", model_path)
    run_command("predict", model_path, BREAST_CANCER_CSV, "--out", predictions_path)
    verify = run_json("verify", model_path, BREAST_CANCER_CSV, "--certificate", certificate_path)
    check_flags = ("--only", "predict/plain", "--export", cases_path)
    check = run_json("check", *check_flags, "--", sys.executable, "-c", FAULTY_PORT, status=1)
    model = json.loads(model_path.read_text())
    cases = json.loads(cases_path.read_text())
    return {
        "fit": fit,
        "penalized fit": run_json(
            "fit", BREAST_CANCER_CSV, *FEATURES, "--l2", "cv", "--holdout", 0.2
        ),
        "model file": model,
        "model file inference": model["inference"],
        "predict": run_json("predict", model_path, BREAST_CANCER_CSV),
        "explain": run_json("predict", model_path, BREAST_CANCER_CSV, "--explain", 1),
        "evaluate": run_json("evaluate", model_path, BREAST_CANCER_CSV),
        "compare": run_json("compare", model_path, BREAST_CANCER_CSV, predictions_path),
        "verify": verify,
        "certificate": json.loads(certificate_path.read_text()),
        "digits": run_json("digits"),
        "check": check,
        "check failure": check["failures"][0],
        "cases file": cases,
        "exported case": cases["cases"][0],
    }


@pytest.mark.parametrize("format_name", EXPECTED_KEYS)
def test_json_format_has_exactly_its_documented_keys(documents, format_name):
    assert set(documents[format_name]) == set(EXPECTED_KEYS[format_name].split())
