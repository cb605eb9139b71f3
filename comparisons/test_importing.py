"""The scripts in examples/export, on real fits: each import matches its library."""

import json
import runpy
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import ROOT, get_error_message, run_command, run_json
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

import purelr

SCRIPTS = ROOT / "examples/export"
STATSMODELS = runpy.run_path(str(SCRIPTS / "from_statsmodels.py"))
SKLEARN = runpy.run_path(str(SCRIPTS / "from_sklearn.py"))
PIPELINE = runpy.run_path(str(SCRIPTS / "from_pipeline.py"))


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    """Libraries sort "Zed" before "east", and purelr after it."""
    rng = np.random.default_rng(0)
    m = 300
    columns = {
        "age": rng.normal(40, 9, m).round(1),
        "dose (mg)": rng.uniform(1, 9, m).round(2),
        "site": rng.choice(["east", "Zed", "west: end"], m),
        "grade": rng.integers(1, 4, m),
        "flag": rng.random(m) < 0.4,
        "incomplete": np.where(rng.random(m) < 0.05, np.nan, rng.normal(size=m).round(2)),
        "t": rng.normal(0, 0.3, m).round(2),
        "w": rng.integers(1, 4, m),
    }
    y = rng.logistic(size=m) < (columns["age"] - 40) / 9
    table = pd.DataFrame(columns).assign(y=y.astype(int), ill=np.where(y, "yes", "no"))
    table["is_ill"] = y
    table["status"] = np.where(y, "MI", "healthy")
    table["ward"] = np.where(rng.random(m) < 0.1, None, rng.choice(["a", "b", "c"], m))
    table_path = tmp_path_factory.mktemp("import") / "table.csv"
    table.to_csv(table_path, index=False)
    return table_path


def assert_predicts(expected, coefficients_path, table_path, flags):
    """Return the path of the imported model, after asserting that it predicts `expected`."""
    model_path = coefficients_path.with_name("model.json")
    run_command("import", coefficients_path, table_path, *flags, "--out", model_path)
    predictions = run_json("predict", model_path, table_path, "--drop-missing")["probabilities"]
    actual = [list(p.values()) if isinstance(p, dict) else p for p in predictions if p is not None]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)
    return model_path


GLMS = [
    "y ~ age + site",
    "ill ~ site * age + flag + incomplete",
    "y ~ age:site + `dose (mg)`",
    "y ~ relevel(site, 'west: end') * factor(grade) + log(`dose (mg)`) + I(age^2)",
    "y ~ 0 + site + I(age > 40) + offset(t)",
    "relevel(ill, 'yes') ~ t:age + age, weights = w",
    "cbind(w, grade) ~ site + age, offset = t",
    "y ~ age + I(2 * age) + flag",
    "y ~ 1",
    "y ~ age + site + status - status",
    "factor(status, labels = 0:1) ~ age + ward",
    "is_ill ~ age",
]
# Each model that the script must reject, with a part of its message.
UNSUPPORTED_GLMS = {
    "glm(y ~ ordered(grade), binomial, d)": "treatment contrasts",
    "glm(y ~ age, binomial('probit'), d)": "logit link",
    "glm(y ~ factor(grade, labels = 3:1), binomial, d)": "relabels",
    "glm(y ~ age, binomial, d, subset = age > 30)": "subset=",
    "glm(y ~ scale(age), binomial, d)": "is a matrix",
    "glm(site ~ age, binomial, d)": "two values",
    "glm(I(grade == 2) ~ age, binomial, d)": "must be a column",
    "glm(y ~ age, binomial, d, weights = 2 * w)": "column name",
    "structure(glm(y ~ age, binomial, d), class = c('svyglm', 'glm', 'lm'))": "svyglm",
}
# Models of a table that was changed after it was read, which only the checksum can reveal.
RECODED_GLMS = [
    "glm(y ~ age, binomial, transform(d, age = age / 10))",
    "glm(y ~ grade, binomial, transform(d, grade = factor(grade, labels = 3:1)))",
    "glm(y ~ age, binomial, transform(d, y = 1 - y))",
    "glm(y ~ age, binomial, d[1:200, ])",
]
R_SCRIPT = """
source("{scripts}/from_glm.R")
d <- read.csv("{table_path}", stringsAsFactors = TRUE, check.names = FALSE, na.strings = "")
d$flag <- as.logical(d$flag)
d$is_ill <- as.logical(d$is_ill)
describe_fit <- function(m) list(json = as_json(m), flags = I(flags(m)), fitted = unname(fitted(m)))
get_error <- function(m) tryCatch(as_json(m), error = conditionMessage)
out <- list(fits = list({fits}), errors = c({errors}), recoded = c({recoded}))
cat(jsonlite::toJSON(out, digits = I(17), auto_unbox = TRUE))
"""


@pytest.fixture(scope="module")
def r_results(table_path):
    fits = (
        f"describe_fit(glm({text}, family = binomial, data = d, epsilon = 1e-10))" for text in GLMS
    )
    script = R_SCRIPT.format(
        scripts=SCRIPTS,
        table_path=table_path,
        fits=",\n".join(fits),
        errors=",\n".join(f"get_error({call})" for call in UNSUPPORTED_GLMS),
        recoded=",\n".join(f"as_json({call})" for call in RECODED_GLMS),
    )
    process = subprocess.run(["Rscript", "-"], input=script, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


@pytest.mark.parametrize("model_index", range(len(GLMS)), ids=GLMS)
def test_import_of_r_glm_matches_predictions_and_verifies(
    r_results, table_path, tmp_path, model_index
):
    fit = r_results["fits"][model_index]
    coefficients_path = tmp_path / "coefficients.json"
    coefficients_path.write_text(fit["json"])
    run_command(
        "verify",
        assert_predicts(fit["fitted"], coefficients_path, table_path, fit["flags"]),
        table_path,
    )


def test_export_of_unsupported_r_glm_raises(r_results):
    assert len(r_results["errors"]) == len(UNSUPPORTED_GLMS)
    for message, expected in zip(r_results["errors"], UNSUPPORTED_GLMS.values()):
        assert expected in message


@pytest.mark.parametrize("model_index", range(len(RECODED_GLMS)), ids=RECODED_GLMS)
def test_import_of_r_glm_of_recoded_table_is_rejected(r_results, table_path, tmp_path, model_index):
    coefficients_path = tmp_path / "coefficients.json"
    coefficients_path.write_text(r_results["recoded"][model_index])
    message = get_error_message("import", coefficients_path, table_path, "--out", tmp_path / "m")
    assert "checksum" in message


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ age + site",
        "y ~ age * site + flag + incomplete",
        "y ~ C(site, Treatment('west: end')) * C(grade) + np.log(age) + I(age ** 2 / 100)",
        "y ~ 0 + site + Q('dose (mg)') + I(age > 40)",
        "y ~ w + age + age:w + age:site",
    ],
)
@pytest.mark.parametrize("is_glm", [False, True])
def test_import_of_statsmodels_fit_matches_predictions_and_verifies(
    table_path, tmp_path, formula, is_glm
):
    table = pd.read_csv(table_path)
    if is_glm:
        result = smf.glm(formula, table, family=sm.families.Binomial(), offset=table["t"]).fit()
    else:
        result = smf.logit(formula, table).fit(disp=0)
    coefficients_path = tmp_path / "coefficients.json"
    coefficients_path.write_text(STATSMODELS["as_json"](result))
    flags = STATSMODELS["flags"](result, "t" if is_glm else None)
    run_command(
        "verify",
        assert_predicts(result.predict(), coefficients_path, table_path, flags),
        table_path,
    )


BINOMIAL = sm.families.Binomial()
STATSMODELS_MODELS = {
    "boolean label": lambda table: smf.glm("is_ill ~ age", table, family=BINOMIAL),
    "text label": lambda table: smf.glm("status ~ age + site", table, family=BINOMIAL),
    "counts": lambda table: smf.glm("w + grade ~ age", table, family=sm.families.Binomial()),
    "arrays": lambda table: sm.Logit(table["is_ill"], sm.add_constant(table[["t", "age"]])),
    "arrays without constant": lambda table: sm.Logit(
        table["y"], table[["incomplete", "age"]], missing="drop"
    ),
    "weights and offset": lambda table: sm.GLM(
        table["y"], sm.add_constant(table["age"]), BINOMIAL, table["t"], freq_weights=table["w"]
    ),
    "Logit with offset": lambda table: smf.logit("y ~ age", table, offset=table["t"]),
}


@pytest.mark.parametrize("name", STATSMODELS_MODELS)
def test_import_of_statsmodels_label_or_interface_matches_predictions(table_path, tmp_path, name):
    result = STATSMODELS_MODELS[name](pd.read_csv(table_path)).fit(disp=0)
    coefficients_path = tmp_path / "coefficients.json"
    coefficients_path.write_text(STATSMODELS["as_json"](result))
    offset = "t" if "offset" in name else None
    flags = STATSMODELS["flags"](result, offset, weight="w" if "weights" in name else None)
    model_path = assert_predicts(result.predict(), coefficients_path, table_path, flags)
    run_command("verify", model_path, table_path)


def test_export_of_unsupported_statsmodels_fit_raises(table_path):
    table = pd.read_csv(table_path)
    with pytest.raises(ValueError, match="treatment contrasts"):
        STATSMODELS["as_json"](smf.logit("y ~ C(site, Sum)", table).fit(disp=0))
    with pytest.raises(ValueError, match="not a logistic"):
        STATSMODELS["as_json"](smf.probit("y ~ age", table).fit(disp=0))
    with pytest.raises(ValueError, match="offset"):
        STATSMODELS["flags"](smf.logit("y ~ age", table, offset=table["t"]).fit(disp=0))


def make_transformer(scaler, encoder, remainder="drop"):
    steps = (scaler, ["age", "dose (mg)"]), (encoder, ["site", "flag", "w"])
    return make_column_transformer(*steps, remainder=remainder)


def fit_pipeline(table, steps, label, model=None):
    """Return a pipeline of `steps` and `model` that is fitted on `table`, and its X and y."""
    X = table[["t", "age", "dose (mg)", "site", "flag", "w", "incomplete", "ward"]]
    model = model or LogisticRegression(solver="newton-cholesky", tol=1e-12)
    return make_pipeline(*steps, model).fit(X, table[label]), X, table[label]


def import_folded_pipeline(pipeline, X, y, table_path, directory):
    """Return the path of the imported `pipeline`, after asserting that it predicts the same."""
    expected = pipeline.predict_proba(X)
    flags = PIPELINE["fold"](pipeline, directory / "coefficients.json", X, y)
    expected = expected[:, 1] if expected.shape[1] == 2 else expected
    return assert_predicts(expected, directory / "coefficients.json", table_path, flags)


def make_imputing_transformer(categorical_steps):
    return make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "incomplete"]),
        (make_pipeline(*categorical_steps), ["site", "ward"]),
    )


PROVABLE_STEPS = [
    [make_transformer(StandardScaler(), OneHotEncoder())],
    [make_transformer(MinMaxScaler(), OneHotEncoder(drop="first"))],
    [make_transformer(preprocessing.RobustScaler(), OneHotEncoder(drop=["east", True, 3]))],
    [make_transformer("passthrough", OneHotEncoder(drop="if_binary", handle_unknown="ignore"))],
    [make_transformer("passthrough", OneHotEncoder(sparse_output=False)), StandardScaler()],
    [
        make_transformer(StandardScaler(), OneHotEncoder()).set_params(
            transformer_weights={"standardscaler": 3.0, "onehotencoder": 0.5}
        )
    ],
    [make_imputing_transformer([SimpleImputer(strategy="most_frequent"), OneHotEncoder()])],
    [make_imputing_transformer([SimpleImputer(strategy="constant"), OneHotEncoder()])],
    [make_imputing_transformer([OneHotEncoder()])],
]


@pytest.mark.parametrize("label", ["status", "grade"])
@pytest.mark.parametrize("steps", PROVABLE_STEPS)
def test_folded_pipeline_matches_predictions_and_verifies(table_path, tmp_path, steps, label):
    pipeline, X, y = fit_pipeline(pd.read_csv(table_path), steps, label)
    run_command("verify", import_folded_pipeline(pipeline, X, y, table_path, tmp_path), table_path)


def test_folded_pipeline_with_sample_and_class_weights_verifies(table_path, tmp_path):
    table = pd.read_csv(table_path)
    model = LogisticRegression(solver="newton-cholesky", tol=1e-12, class_weight="balanced")
    pipeline = make_pipeline(StandardScaler(), model)
    X = table[["age", "t"]]
    pipeline.fit(X, table["is_ill"], logisticregression__sample_weight=table["w"])
    coefficients_path = tmp_path / "coefficients.json"
    flags = PIPELINE["fold"](pipeline, coefficients_path, X, table["is_ill"], table["w"])
    run_command("verify", coefficients_path, table_path, *flags)


@pytest.mark.parametrize(
    "steps",
    [
        [make_transformer(PCA(1), OneHotEncoder())],
        [make_transformer(StandardScaler(), preprocessing.TargetEncoder())],
        [make_transformer(StandardScaler(), OneHotEncoder(max_categories=2))],
    ],
)
def test_folded_pipeline_without_raw_objective_predicts_and_warns(table_path, tmp_path, steps):
    pipeline, X, y = fit_pipeline(pd.read_csv(table_path), steps, "status")
    with pytest.warns(UserWarning, match="objective cannot be stated"):
        import_folded_pipeline(pipeline, X, y, table_path, tmp_path)


@pytest.mark.parametrize(
    "steps, model",
    [
        ([make_transformer(preprocessing.SplineTransformer(), OneHotEncoder())], None),
        ([make_transformer(preprocessing.PolynomialFeatures(), OneHotEncoder())], None),
        ([make_transformer(MinMaxScaler(clip=True), OneHotEncoder())], None),
        ([make_column_transformer((KNNImputer(), ["age", "incomplete"]))], None),
        (PROVABLE_STEPS[0], SGDClassifier(loss="modified_huber", random_state=0)),
    ],
)
def test_fold_of_nonlinear_pipeline_raises(table_path, tmp_path, steps, model):
    pipeline, X, y = fit_pipeline(pd.read_csv(table_path), steps, "y", model)
    with pytest.raises(ValueError, match="cannot be folded"):
        PIPELINE["fold"](pipeline, tmp_path / "coefficients.json", X, y)


@pytest.mark.parametrize("label", ["status", "is_ill", "site"])
def test_import_of_sklearn_model_matches_predictions(table_path, tmp_path, label):
    table = pd.read_csv(table_path)
    X = table[["t", "age"]]
    model = LogisticRegression(solver="newton-cholesky").fit(X, table[label])
    coefficients_path = tmp_path / "coefficients.json"
    coefficients_path.write_text(SKLEARN["as_json"](model, X, table[label]))
    expected = model.predict_proba(X)
    expected = expected if label == "site" else expected[:, 1]
    assert_predicts(expected, coefficients_path, table_path, flags=[])


def convert_liblinear_model(table_path, directory, label, options):
    """Train LIBLINEAR on `label` with `options`, in `directory`. Return the script's process."""
    table = pd.read_csv(table_path)
    lines = [f"{row[label] + 1} 1:{row['age']} 3:{row['t']}\n" for _, row in table.iterrows()]
    (directory / "data.svm").write_text("".join(lines))
    subprocess.run(["liblinear-train", "-q", *options, "data.svm", "m"], cwd=directory, check=True)
    command = ["awk", "-f", SCRIPTS / "from_liblinear.awk", "m", "data.svm"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


@pytest.mark.parametrize("bias", ["-1", "1", "10"])
def test_import_of_liblinear_model_matches_predictions(table_path, tmp_path, bias):
    process = convert_liblinear_model(table_path, tmp_path, "y", ["-s", "0", "-B", bias])
    (tmp_path / "coefficients.json").write_text(process.stdout)
    data_path = tmp_path / "data.svm"
    run_command("import", tmp_path / "coefficients.json", data_path, "--out", tmp_path / "m.json")
    command = ["liblinear-predict", "-q", "-b", "1", "data.svm", "m", "expected.txt"]
    subprocess.run(command, cwd=tmp_path, check=True)
    expected = pd.read_csv(tmp_path / "expected.txt", sep=" ")
    actual = run_json("predict", tmp_path / "m.json", data_path)
    assert actual["predictions"] == expected["labels"].tolist()
    # LIBLINEAR prints six digits.
    np.testing.assert_allclose(actual["probabilities"], expected.iloc[:, 1], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "label, solver, expected", [("y", "2", "not logistic"), ("grade", "0", "expected 2 classes")]
)
def test_export_of_unsupported_liblinear_model_fails(table_path, tmp_path, label, solver, expected):
    process = convert_liblinear_model(table_path, tmp_path, label, ["-s", solver])
    assert process.returncode == 2
    assert expected in process.stderr
    assert process.stdout == ""


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("label", ["ill", "grade"])
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("grid", [{"Cs": [0.1, 0.3]}, {"alphas": [10, 3]}])
def test_export_with_cross_validated_penalty_verifies(table_path, tmp_path, label, legacy, grid):
    table = pd.read_csv(table_path)
    model = LogisticRegressionCV(
        **grid, cv=2, solver="newton-cholesky", tol=1e-12, use_legacy_attributes=legacy
    )
    pipeline = make_pipeline(make_transformer(StandardScaler(), OneHotEncoder()), model)
    pipeline.fit(table, table[label])
    run_command(*PIPELINE["export"](pipeline, table, table[label], tmp_path / "pipeline")[1:])


def test_from_coefficients_reads_frames_and_series_by_label(table_path):
    table = pd.read_csv(table_path)
    X = table[["t", "age"]]
    source = LogisticRegression(solver="newton-cholesky").fit(X, table["site"])
    expected = pd.DataFrame(source.predict_proba(X), columns=source.classes_)
    frame = pd.DataFrame(source.coef_, source.classes_, X.columns).iloc[::-1, ::-1]
    intercepts = pd.Series(source.intercept_, source.classes_)
    for model in (
        purelr.from_coefficients(X, table["site"], intercepts, frame),
        purelr.from_coefficients(coefficients=frame.assign(const=intercepts)),
        purelr.from_coefficients(coefficients=frame.assign(const=intercepts).T),
    ):
        actual = model.predict_proba(X)
        np.testing.assert_allclose(actual, expected[list(model.classes)], rtol=0, atol=1e-12)

    result = sm.Logit(table["y"], sm.add_constant(X)).fit(disp=0)
    model = purelr.from_coefficients(coefficients=result.params[::-1])
    np.testing.assert_allclose(model.predict_proba(X), result.predict(), rtol=0, atol=1e-12)
