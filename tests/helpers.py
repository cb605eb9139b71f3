"""Paths, command runners and data generators that many tests share."""

import csv
import io
import json
import os
import random
import re
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import purelr
from purelr import cli
from purelr.core import sigmoid

ROOT = Path(__file__).resolve().parent.parent
HARD_TABLES_DIRECTORY = ROOT / "data/hard-tables"
HARD_TABLE_RESULTS = json.loads((HARD_TABLES_DIRECTORY / "expected.json").read_text())
FAULTS_DIRECTORY = ROOT / "tests/faults"
BREAST_CANCER_CSV = ROOT / "data/breast-cancer.csv"
PURELR_COMMAND = [sys.executable, "-m", "purelr"]


@contextmanager
def change_directory(directory):
    """Make `directory` the working directory within a `with` block."""
    previous_directory = os.getcwd()
    os.chdir(directory)
    try:
        yield
    finally:
        os.chdir(previous_directory)


def run_command(*arguments, status=0, stdin=None):
    """Run purelr with `arguments` in the repository root, and return a CompletedProcess.

    The exit status must equal `status`, unless that is None. The command runs in a subprocess only
    if there is `stdin` text, because starting Python takes most of a small command's time.
    """
    arguments = list(map(str, arguments))
    if stdin is None:
        result = _run_in_process(arguments)
    else:
        result = subprocess.run(
            [*PURELR_COMMAND, *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            cwd=ROOT,
        )
    assert status is None or result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def _run_in_process(arguments):
    stdout = io.StringIO()
    stderr = io.StringIO()
    with change_directory(ROOT), redirect_stdout(stdout), redirect_stderr(stderr):
        status = cli.run_command(arguments)
    return subprocess.CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())


def run_json(command, *arguments, **keywords):
    """Run `command` with --json, as `run_command` does, and return its parsed output."""
    return json.loads(run_command(command, "--json", *arguments, **keywords).stdout)


def get_error_message(*arguments, **keywords):
    """Run a command that must exit with status 2, and return its standard error."""
    return run_command(*arguments, status=2, **keywords).stderr


def parse_suggestions(message):
    """Return the flags on each `Try:` and `Or:` line of `message`."""
    return re.findall(r"^ +(?:Try|Or): (.*)$", message, re.MULTILINE)


def load_hard_table(name):
    """Return the feature columns by name, the labels, and any weights of the hard table `name`."""
    header, *rows = csv.reader((HARD_TABLES_DIRECTORY / name).read_text().splitlines())
    columns = {key: list(map(float, cells)) for key, cells in zip(header, zip(*rows))}
    y = columns.pop("y")
    weights = columns.pop(HARD_TABLE_RESULTS[name]["weight"], None)
    return columns, y, weights


def generate_sample(seed, row_count, feature_count, coefficient_scale=0.7, intercept=0.6):
    """Return standard normal rows X, and labels y that are drawn from a random logistic model."""
    rng = random.Random(seed)
    coefficients = [
        rng.choice([-1, 1]) * rng.uniform(0.5, 1.5) * coefficient_scale
        for _ in range(feature_count)
    ]
    X = [[rng.gauss(0, 1) for _ in range(feature_count)] for _ in range(row_count)]
    y = []
    for row in X:
        z = intercept + sum(coefficient * x for coefficient, x in zip(coefficients, row))
        y.append(int(rng.random() < sigmoid(z)))
    return X, y


def replace_model_parts(model, encoder=None, theta=None, inference=None):
    """Return a copy of `model` with any of `encoder`, `theta` and `inference` replaced."""
    return purelr.Model(
        encoder or model.encoder,
        theta or model.theta,
        model.options.get_persisted_values(),
        inference or model.inference,
    )


def write_csv(path, header, rows):
    """Write `header` and `rows` to `path` as UTF-8 CSV, and return `path`."""
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path
