"""The whole audit chain on real fits: import, verify and the three checkers, from the raw table."""

import json
import runpy
import subprocess
import sys

import pandas as pd
import pytest
from helpers import ROOT, run_command
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

SCRIPTS = ROOT / "examples/export"
BIRTHS_CSV = ROOT / "data/births.csv"

R_GLM = """
source("{scripts}/from_glm.R")
births <- read.csv("{table_path}")
model <- glm(low ~ age * factor(smoker) + log(weight), binomial, births, epsilon = 1e-12)
writeLines(as_json(model), "{coefficients_path}")
writeLines(flags(model))
"""
R_GLMNET = """
source("{scripts}/from_glmnet.R")
births <- na.omit(read.csv("{table_path}"))
x <- model.matrix(low ~ age + weight + smoker + clinic, births)[, -1]
colnames(x) <- sub("^(smoker|clinic)", "\\\\1=", colnames(x))
fit <- glmnet::glmnet(x, births$low, "binomial", lambda = 0.02, thresh = 1e-20)
stopifnot(any(coef(fit) == 0))
writeLines(as_json(fit, x, births$low, 0.02), "{coefficients_path}")
writeLines(c(flags(fit, 0.02), "--drop-missing"))
"""


def convert_pipeline(coefficients_path):
    births = pd.read_csv(BIRTHS_CSV)
    X = births.drop(columns="low")
    transformer = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "weight"]),
        (OneHotEncoder(), ["smoker", "clinic"]),
    )
    pipeline = make_pipeline(transformer, LogisticRegression(solver="newton-cholesky", tol=1e-12))
    fold = runpy.run_path(str(SCRIPTS / "from_pipeline.py"))["fold"]
    return fold(pipeline.fit(X, births["low"]), coefficients_path, X, births["low"])


def convert_r_model(template, coefficients_path):
    script = template.format(
        scripts=SCRIPTS, table_path=BIRTHS_CSV, coefficients_path=coefficients_path
    )
    process = subprocess.run(["Rscript", "-"], input=script, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


# Each function writes a coefficient file, and returns the flags for `import`.
CONVERTERS = {
    "scikit-learn pipeline": convert_pipeline,
    "R glm": lambda path: convert_r_model(R_GLM, path),
    "glmnet lasso": lambda path: convert_r_model(R_GLMNET, path),
}


def assert_checker_status(expected_status, name, *paths):
    command = [sys.executable, "-I", ROOT / "purelr" / name, *paths]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == expected_status, process.stdout + process.stderr


@pytest.mark.parametrize("source", CONVERTERS)
def test_audit_chain_accepts_real_fit_and_detects_edits(source, tmp_path):
    coefficients_path = tmp_path / "coefficients.json"
    model_path = tmp_path / "model.json"
    certificate_path = tmp_path / "certificate.json"
    flags = CONVERTERS[source](coefficients_path)
    run_command("import", coefficients_path, BIRTHS_CSV, *flags, "--out", model_path)
    run_command("verify", model_path, BIRTHS_CSV, "--certificate", certificate_path)
    assert_checker_status(0, "same_model.py", certificate_path, model_path)
    assert_checker_status(0, "same_rows.py", certificate_path, BIRTHS_CSV)
    assert_checker_status(0, "proof.py", certificate_path)
    run_command("verify", coefficients_path, BIRTHS_CSV, *flags)

    edited_table_path = tmp_path / "births.csv"
    edited_table_path.write_text(BIRTHS_CSV.read_text().replace("20,66.1,", "20,66.2,", 1))
    assert_checker_status(1, "same_rows.py", certificate_path, edited_table_path)

    content = json.loads(model_path.read_text())
    content["coefficients"]["smoker=yes"] += 0.01
    model_path.write_text(json.dumps(content))
    assert_checker_status(1, "same_model.py", certificate_path, model_path)
    run_command("verify", model_path, BIRTHS_CSV, "--certificate", certificate_path, status=1)
    assert_checker_status(3, "proof.py", certificate_path)
