"""Runs examples/export/score_spark.py in Spark's local mode, which needs Java 17 or later."""

import csv
import runpy
import sys

import pytest
from helpers import ROOT, write_csv
from pyspark.sql import SparkSession

import purelr

RECIPE_PATH = ROOT / "examples/export/score_spark.py"
BIRTHS_CSV = ROOT / "data/births.csv"
SPARK_SETTINGS = {
    "spark.master": "local[1]",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
}


@pytest.fixture(scope="module")
def spark():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
        monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        with SparkSession.builder.config(map=SPARK_SETTINGS).getOrCreate() as session:
            yield session


def test_script_on_csv_with_missing_values_matches_predict(spark, tmp_path, monkeypatch):
    model = purelr.fit(BIRTHS_CSV, formula="low ~ smoker + age + log(weight)", impute=True)
    scorer_path = tmp_path / "binary_scorer.py"
    model.export(scorer_path)
    with open(BIRTHS_CSV, newline="") as file:
        header, *rows = csv.reader(file)
    assert any("" in row for row in rows)
    invalid_row = ["many"] * len(header)
    input_path = write_csv(tmp_path / "input.csv", header, [*rows, invalid_row])
    output_directory = str(tmp_path / "output")

    monkeypatch.setattr("sys.argv", ["", str(scorer_path), str(input_path), output_directory])
    runpy.run_path(str(RECIPE_PATH), run_name="__main__")
    *probabilities, last = [
        row.probability for row in spark.read.parquet(output_directory).collect()
    ]
    assert probabilities == pytest.approx(model.predict_proba(BIRTHS_CSV), rel=0, abs=1e-12)
    assert last is None


def test_add_probability_on_typed_frame_matches_multiclass_model(spark, tmp_path):
    columns = {"sepal.width": [1, 2, 3, 5, 8, 2], "g": ["a", "b", "b"] * 2}
    model = purelr.fit(
        columns, list("xyzxzy"), multiclass=True, l2=1, impute=True, unseen="baseline"
    )
    scorer_path = tmp_path / "multiclass_scorer.py"
    model.export(scorer_path)
    rows = [(6.1, "b"), (None, "a"), (2.0, None), (3.0, "unseen")]
    frame = spark.createDataFrame(rows, "`sepal.width` float, g string")

    scored = runpy.run_path(str(RECIPE_PATH))["add_probability"](frame, scorer_path).collect()
    expected_rows = model.predict_proba([dict(zip(columns, row)) for row in rows])
    assert len(scored) == len(expected_rows)
    for row, expected in zip(scored, expected_rows):
        assert row.probability == pytest.approx(expected, rel=0, abs=1e-12)
