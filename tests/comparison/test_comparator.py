"""Tests that `compare` detects every difference, and reports a cause only if it is the true one."""

import math
import random
import runpy
import struct

import pytest
from helpers import (
    BREAST_CANCER_CSV,
    ROOT,
    get_error_message,
    parse_suggestions,
    replace_model_parts,
    run_command,
    run_json,
    write_csv,
)

import purelr
from purelr.core import sigmoid
from purelr.model.prediction import get_output_column_names

FORMULA = "y ~ age + log(lwt) + race + stamp + offset(t)"
ROW_COUNT = 200
BLAME_BENCHMARK = runpy.run_path(str(ROOT / "benchmarks/blame.py"))


def generate_columns(row_count, seed=0):
    rng = random.Random(seed)
    return {
        "age": [rng.randint(15, 45) for _ in range(row_count)],
        "lwt": [rng.randint(80, 250) for _ in range(row_count)],
        "race": rng.choices(["black", "other", "white"], k=row_count),
        "stamp": [1.7e9 + rng.uniform(0, 1e6) for _ in range(row_count)],
        "t": [rng.gauss(0, 0.3) for _ in range(row_count)],
        "y": rng.choices([0, 1], k=row_count),
        "kind": rng.choices("abc", k=row_count),
    }


def scale_coefficients(model, factors):
    """Return `model` with the coefficients of each term in `factors` multiplied by its factor."""
    names = ["intercept", *model.names]
    theta = [
        [coefficient * factors.get(name, 1) for name, coefficient in zip(names, block)]
        for block in model.theta
    ]
    return replace_model_parts(model, theta=theta)


def round_to_float32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


def blank_first_and_last(values):
    return [None, *values[1:-1], None]


def assert_differs_without_cause(comparison):
    assert not comparison.agrees
    assert comparison.terms == []
    assert comparison.causes == []


X = generate_columns(ROW_COUNT)
X_WITH_MISSING = {**X, "age": blank_first_and_last(X["age"])}
MODEL = replace_model_parts(
    purelr.fit(X, formula=FORMULA), theta=[[-165.0, 0.04, -0.9, -0.4, -1.1, 1e-7]]
)
PROBABILITIES = MODEL.predict_proba(X)
MULTICLASS_MODEL = replace_model_parts(
    purelr.fit(X, formula="kind ~ age + log(lwt) + race", multiclass=True),
    theta=[[0.0] * 5, [3.0, 0.05, -1.0, 0.3, 0.6], [-2.0, -0.06, 0.8, -0.5, 0.2]],
)
ROUNDING_FUNCTIONS = {
    "float32": round_to_float32,
    "4 decimals": lambda p: round(p, 4),
    "3 digits": lambda p: float(f"{p:.3g}"),
    "int8": lambda p: round(p * 256) / 256,
    "truncated to 8 bits": lambda p: int(p * 255) / 255,
}


@pytest.fixture
def input_paths(tmp_path):
    """The paths of MODEL and X, saved as files."""
    model_path = tmp_path / "model.json"
    MODEL.save(model_path)
    data_path = write_csv(tmp_path / "data.csv", X, zip(*X.values()))
    return model_path, data_path


@pytest.fixture(scope="module")
def cancer_model():
    return purelr.fit(BREAST_CANCER_CSV, l2=0.01, standardize=True)


def test_compare_with_three_modified_rows_reports_counts_and_worst_row():
    actual = list(PROBABILITIES)
    actual[7] = 1 - round(actual[7])
    actual[8] += 1e-5
    actual[9] += 1e-7

    result = MODEL.compare(X, actual)
    assert not result
    assert result.worst_row == 7
    assert result.rows_beyond == 2
    assert result.changed_predictions == 1
    assert result.max_difference == abs(actual[7] - PROBABILITIES[7])
    expected_explanation = {**MODEL.explain(X, 7), "given": actual[7]}
    expected_explanation.pop("row", None)
    assert result.explanation == expected_explanation
    assert_differs_without_cause(result)

    assert MODEL.compare(X, actual, threshold=1).changed_predictions == 0
    assert MODEL.compare(X, [*PROBABILITIES[:8], *actual[8:]], tolerance=1e-4)


@pytest.mark.parametrize("rounding", [float, round_to_float32, ROUNDING_FUNCTIONS["4 decimals"]])
@pytest.mark.parametrize(
    ("factors", "causes"),
    [
        ({"race=white": 0}, ["`race=white` is omitted."]),
        ({"age": -1}, ["`age` has the wrong sign."]),
        ({"log(lwt)": 1 / math.log(10)}, ["`log(lwt)` is scaled by a factor of 0.4343."]),
        ({"intercept": 1.01}, ["The intercept is -166.7 instead of -165."]),
        (
            {"age": 0.5, "race=other": 0},
            ["`age` is scaled by a factor of 0.5.", "`race=other` is omitted."],
        ),
    ],
)
def test_compare_with_scaled_terms_describes_each_term(factors, causes, rounding):
    actual = scale_coefficients(MODEL, factors).predict_proba(X)
    result = MODEL.compare(X, list(map(rounding, actual)))
    assert result.terms == list(factors)
    # The exact intercept is -166.65, which may be rounded either way.
    assert [cause.replace("166.6", "166.7") for cause in result.causes] == causes


def test_compare_with_common_bugs_reports_their_causes():
    model = replace_model_parts(MODEL, theta=[[3.0, 0.04, -0.9, -0.4, -1.1, 0.0]])

    without_intercept = scale_coefficients(model, {"intercept": 0}).predict_proba(X)
    assert model.compare(X, without_intercept).causes == ["The intercept is omitted."]

    without_offset = model.predict_proba({**X, "t": [0] * ROW_COUNT})
    assert model.compare(X, without_offset).causes == ["The offset is omitted."]

    assert "predicted classes" in model.compare(X, model.predict(X)).causes[0]

    complements = [round(1 - p, 3) for p in model.predict_proba(X)]
    assert "swapped" in model.compare(X, complements).causes[0]

    with_extra_term = replace_model_parts(model, theta=[[*model.theta[0][:-1], 1e-9]])
    result = model.compare(X, with_extra_term.predict_proba(X))
    assert result.causes == ["`stamp` has the coefficient 1e-09 instead of 0."]


@pytest.mark.parametrize("name", ROUNDING_FUNCTIONS)
def test_compare_with_rounded_probabilities_reports_no_cause(name):
    rounding = ROUNDING_FUNCTIONS[name]
    # This model has only three distinct rows, which three terms could fit exactly.
    categorical_model = replace_model_parts(
        purelr.fit(X, formula="y ~ race"), theta=[[0.0, 0.7123, -1.3217]]
    )
    for model in (MODEL, categorical_model):
        actual = list(map(rounding, model.predict_proba(X)))
        assert_differs_without_cause(model.compare(X, actual, tolerance=1e-12))
    actual = [list(map(rounding, row)) for row in MULTICLASS_MODEL.predict_proba(X)]
    assert MULTICLASS_MODEL.compare(X, actual, tolerance=1e-12).causes == []


def test_compare_with_difference_outside_model_terms_reports_no_cause():
    rng = random.Random(0)
    z = MODEL.log_odds(X)
    noisy = [sigmoid(score + rng.gauss(0, 0.01)) for score in z]
    with_quadratic_term = [sigmoid(score + 0.001 * age**2) for score, age in zip(z, X["age"])]
    probit = [(1 + math.erf(score / 2.4)) / 2 for score in z]
    clipped = [min(max(p, 0.2), 0.8) for p in PROBABILITIES]
    thresholded = [int(p > 0.3) for p in PROBABILITIES]
    constant = [0.0] * ROW_COUNT
    with_outlier = [0.9, *scale_coefficients(MODEL, {"age": 0}).predict_proba(X)[1:]]
    for actual in (noisy, with_quadratic_term, probit, clipped, thresholded, constant):
        assert_differs_without_cause(MODEL.compare(X, actual))
    assert_differs_without_cause(MODEL.compare(X, with_outlier))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_compare_with_correlated_terms_and_saturated_rows_finds_true_terms(seed, cancer_model):
    rng = random.Random(seed)
    modified_terms = rng.sample(cancer_model.names, 1 + seed % 2)
    factors = {name: rng.choice([0, 0.5, 2]) for name in modified_terms}
    actual = scale_coefficients(cancer_model, factors).predict_proba(BREAST_CANCER_CSV)

    result = cancer_model.compare(BREAST_CANCER_CSV, actual, tolerance=1e-9)
    assert sorted(result.terms) == sorted(modified_terms)
    rounded_result = cancer_model.compare(BREAST_CANCER_CSV, [round(p, 4) for p in actual])
    assert set(rounded_result.terms) <= set(modified_terms)


def test_compare_multiclass_diagnoses_class_order_and_terms():
    model = MULTICLASS_MODEL
    probabilities = model.predict_proba(X)
    assert model.compare(X, probabilities).max_difference == 0

    result = model.compare(X, [[b, c, a] for a, b, c in probabilities])
    assert result.causes == ['The classes are in a different order: "b", "c", "a".']
    assert result.changed_predictions == ROW_COUNT

    result = model.compare(X, scale_coefficients(model, {"log(lwt)": 0.25}).predict_proba(X))
    assert result.causes == ["`log(lwt)` is scaled by a factor of 0.25."]

    theta = [list(block) for block in model.theta]
    theta[2][1] = 0
    result = model.compare(X, replace_model_parts(model, theta=theta).predict_proba(X))
    assert result.causes == ["`age` has different coefficients."]
    assert "Class c:" in str(result)


def test_compare_multiclass_with_one_probability_column_raises():
    with pytest.raises(purelr.InputError, match="each class needs a column"):
        MULTICLASS_MODEL.compare(X, PROBABILITIES)
    with pytest.raises(purelr.InputError, match="selects one column, but the model has 3"):
        MULTICLASS_MODEL.compare(X, {"p": PROBABILITIES}, column="p")


@pytest.mark.parametrize("model", [MODEL, MULTICLASS_MODEL], ids=["binary", "multiclass"])
def test_compare_with_rotated_rows_reports_row_order(model):
    probabilities = model.predict_proba(X)
    result = model.compare(X, probabilities[1:] + probabilities[:1])
    assert result.causes == [
        "These are the model's probabilities, but the rows are in a different order."
    ]
    assert not result.agrees
    assert result.terms == []


def test_compare_with_noise_that_preserves_sorted_values_reports_no_cause():
    columns = generate_columns(2500, seed=1)
    rng = random.Random(0)
    expected = MODEL.predict_proba(columns)
    coarse = [round(p + p * (1 - p) * rng.uniform(-0.1, 0.1), 2) for p in expected]
    fine = [p + p * (1 - p) * rng.uniform(-6e-6, 6e-6) for p in expected]
    assert_differs_without_cause(MODEL.compare(columns, coarse, tolerance=0.01))
    assert_differs_without_cause(MODEL.compare(columns, fine))


def test_compare_with_omitted_log_reports_no_other_term():
    """Most of the port's probabilities are almost 1, so other terms can imitate the bug."""
    data_path = ROOT / "tests/export/files/nolog.csv"
    predictions_path = ROOT / "tests/export/files/nolog_theirs.csv"
    model = purelr.fit(data_path, formula="y ~ age + log(income) + sex")
    assert_differs_without_cause(model.compare(data_path, predictions_path))


@pytest.mark.parametrize("seed", [0, 3, 4, 7, 12, 78, 110, 590, 924])
def test_compare_with_saturating_bug_reports_no_false_cause(seed):
    _, outcome = BLAME_BENCHMARK["run_trial"](seed)
    assert outcome != "false"


def test_compare_with_rounded_coefficients_still_finds_omitted_term():
    model = purelr.fit(X, formula="y ~ age + log(lwt) + race")
    rounded_theta = [[round(coefficient, 4) for coefficient in model.theta[0]]]
    rounded_model = replace_model_parts(model, theta=rounded_theta)
    assert model.compare(X, rounded_model.predict_proba(X), tolerance=1e-3)
    actual = scale_coefficients(rounded_model, {"race=white": 0}).predict_proba(X)
    assert model.compare(X, actual, tolerance=1e-3).causes == ["`race=white` is omitted."]


def test_compare_command_with_inverted_prediction_column_differs(input_paths, write_file):
    header, *lines = run_command("predict", *input_paths).stdout.splitlines()
    inverted_lines = [f"{1 - int(line[0])}{line[1:]}" for line in lines]
    predictions_path = write_file("\n".join([header, *inverted_lines]))

    result = run_json("compare", *input_paths, predictions_path, status=1)
    assert result["changed_predictions"] == ROW_COUNT
    assert result["rows_beyond"] == 0
    first_label = lines[0][0]
    assert f'in row 1, which should be "{first_label}"' in result["causes"][0]


@pytest.mark.parametrize("model", [MODEL, MULTICLASS_MODEL], ids=["binary", "multiclass"])
def test_compare_with_one_incorrect_predicted_class_differs(model):
    probabilities = model.predict_proba(X)
    labels = model.predict(X)
    if model.is_multiclass:
        _, *column_names = get_output_column_names(model.classes)
        probability_columns = dict(zip(column_names, zip(*probabilities)))
    else:
        probability_columns = {"probability": probabilities}
    assert model.compare(X, {"prediction": labels, **probability_columns})

    other_class = next(label for label in model.classes if label != labels[0])
    for incorrect_label in (None, "other", other_class):
        predictions = {"prediction": [incorrect_label, *labels[1:]], **probability_columns}
        result = model.compare(X, predictions)
        assert not result.agrees
        assert result.changed_predictions == 1


def test_compare_with_probability_column_named_prediction_agrees():
    assert MODEL.compare(X, {"prediction": PROBABILITIES})


@pytest.mark.parametrize("error, label", [(0, 0), (2e-7, 1), (2e-7, 0)])
def test_compare_near_threshold_accepts_either_class(error, label):
    first_row = {name: cells[:1] for name, cells in X.items()}
    predictions = {"prediction": [label], "probability": [PROBABILITIES[0] + error]}
    assert MODEL.compare(first_row, predictions, threshold=PROBABILITIES[0] + 1e-7)


def test_compare_with_prediction_for_unscored_row_differs():
    with_one_extra_class = {
        "prediction": [0, *MODEL.predict(X)[1:-1], None],
        "probability": blank_first_and_last(PROBABILITIES),
    }
    for predictions, extra_count in [(PROBABILITIES, 2), (with_one_extra_class, 1)]:
        result = MODEL.compare(X_WITH_MISSING, predictions, drop_missing=True)
        assert not result.agrees
        assert result.rows_not_refused == extra_count
        assert result.rows_beyond == 0
        assert f"scored by the other program: {extra_count}." in str(result)


def test_compare_on_multi_batch_file_finds_terms_and_worst_row(tmp_path):
    columns = generate_columns(2500, seed=1)
    data_path = write_csv(tmp_path / "long.csv", columns, zip(*columns.values()))
    actual = scale_coefficients(MODEL, {"race=other": 3, "age": 1.5}).predict_proba(columns)
    assert MODEL.compare(data_path, actual).terms == ["age", "race=other"]

    actual = MODEL.predict_proba(columns)
    actual[2400] /= 2
    result = MODEL.compare(data_path, actual)
    assert result.worst_row == 2400
    assert result.explanation["line"] == 2402


def test_compare_with_error_in_one_row_does_not_report_term_unique_to_that_row():
    columns = {"a": X["age"], "rare": [1] + [0] * (ROW_COUNT - 1)}
    model = purelr.fit(columns, X["y"], l2=0.1)
    actual = [0.123456789, *model.predict_proba(columns)[1:]]
    assert model.compare(columns, actual).causes == []


PREDICTION_FILES = {
    "no header": "".join(f"{p!r}\n" for p in PROBABILITIES),
    "exponents and CRLF": "p\r\n" + "".join(f"{p:.9e}\r\n" for p in PROBABILITIES) + "\r\n",
    "decimal commas": "p\n" + "".join(f"{p:.9f}\n".replace(".", ",") for p in PROBABILITIES),
    "blank lines": "".join(f"{p:.9f}\n\n".replace(".", ",") for p in PROBABILITIES),
    "two unnamed columns": "".join(f"{1 - p} {p}\n" for p in PROBABILITIES),
    "pandas index": ",0\n" + "".join(f"{i},{p}\n" for i, p in enumerate(PROBABILITIES)),
    "R row names": '"","x"\n' + "".join(f'"{i}",{p}\n' for i, p in enumerate(PROBABILITIES, 1)),
    "semicolons": "id;Probability\n"
    + "".join(f"{i};{p}\n".replace(".", ",") for i, p in enumerate(PROBABILITIES)),
    "column per class": "probability=0,probability=1\n"
    + "".join(f"{1 - p},{p}\n" for p in PROBABILITIES)
    + ",\n",
}


@pytest.mark.parametrize("name", PREDICTION_FILES)
def test_compare_command_reads_common_output_format(input_paths, write_file, name):
    assert run_json("compare", *input_paths, write_file(PREDICTION_FILES[name]))["agrees"]


def test_compare_command_with_omitted_term_prints_cause_and_explanation(input_paths, write_file):
    actual = scale_coefficients(MODEL, {"age": 0}).predict_proba(X)
    path = write_file("id,prob,note\n" + "".join(f"{i},{p},x\n" for i, p in enumerate(actual)))
    assert parse_suggestions(get_error_message("compare", *input_paths, path)) == ["--column prob"]

    result = run_json("compare", *input_paths, path, "--column", "prob", status=1)
    assert not result["agrees"]
    assert result["terms"] == ["age"]
    assert result["rows_beyond"] == ROW_COUNT
    assert result["worst_row"] == MODEL.compare(X, actual).worst_row + 1

    output = run_command("compare", *input_paths, path, "--column", "prob", status=1).stdout
    explanation = run_command("predict", *input_paths, "--explain", result["worst_row"]).stdout
    _, _, explanation_body = explanation.partition("\n")
    assert explanation_body in output
    assert "`age` is omitted." in output


def test_compare_command_accepts_stdin_for_only_one_input(input_paths):
    model_path, _ = input_paths
    run_command("compare", *input_paths, "-", stdin=run_command("predict", *input_paths).stdout)
    assert "only one" in get_error_message("compare", model_path, "-", "-")


def test_compare_command_with_one_file_applies_read_options_to_both(input_paths, write_file):
    model_path, _ = input_paths
    rows = [[*X, "größe"], *zip(*X.values(), PROBABILITIES)]
    text = "".join(";".join(map(str, row)) + "\n" for row in rows)
    path = write_file(text.replace(".", ",").encode("cp1252"))
    run_command("compare", model_path, path, path, "--encoding", "cp1252", "--column", "größe")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (PROBABILITIES[1:], "has 199 rows of probabilities, but"),
        ([*PROBABILITIES, 0.5], "has 201 rows of probabilities, but"),
        (
            [0.5, 1.5, *PROBABILITIES[2:]],
            'line 3, column "p": expected a probability between 0 and 1, got 1.5',
        ),
        ([-1e-9, *PROBABILITIES[1:]], "expected a probability between 0 and 1, got -1e-09"),
        (["yes", *PROBABILITIES[1:]], '"yes" is not a number'),
        ([0.5, "NaN", *PROBABILITIES[2:]], "line 3, .* the probability is missing"),
        ([0.5, "", *PROBABILITIES[2:]], "line 3, .* the probability is missing"),
        ([], "has 0 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compare_with_invalid_predictions_file_raises(write_file, cells, message):
    path = write_file("p\n" + "".join(f"{cell}\n" for cell in cells))
    with pytest.raises(purelr.InputError, match=message):
        MODEL.compare(X, path)


@pytest.mark.parametrize(
    "predictions", [0.5, None, [[0.1], [0.2, 0.3]], [math.inf] * ROW_COUNT, [{}] * ROW_COUNT]
)
def test_compare_with_invalid_python_object_raises(predictions):
    with pytest.raises(purelr.InputError):
        MODEL.compare(X, predictions)


def test_compare_with_empty_last_column_does_not_infer_decimal_commas(write_file):
    path = write_file("prediction,probability\n" + "0,\n" * ROW_COUNT)
    with pytest.raises(purelr.InputError, match="the probability is missing"):
        MODEL.compare(X, path)


def test_compare_accepts_unscored_rows_as_empty_or_absent(write_file):
    scored = PROBABILITIES[1:-1]
    with_blank_last_line = write_file("p\nNA\n" + "".join(f"{p}\n" for p in scored) + "\n")
    for predictions in (blank_first_and_last(PROBABILITIES), scored, with_blank_last_line):
        result = MODEL.compare(X_WITH_MISSING, predictions, drop_missing=True)
        assert result.agrees
        assert result.rows == ROW_COUNT - 2
        assert result.rows_left_out == 2


def test_compare_with_missing_values_raises_unless_some_row_is_scored():
    with pytest.raises(purelr.InputError, match="missing"):
        MODEL.compare(X_WITH_MISSING, PROBABILITIES)
    with pytest.raises(purelr.InputError, match="no rows to compare"):
        MODEL.compare({**X, "age": [None] * ROW_COUNT}, PROBABILITIES, drop_missing=True)
