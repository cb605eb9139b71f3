"""The report of `verify --report`."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from helpers import (
    HARD_TABLES_DIRECTORY,
    ROOT,
    generate_sample,
    get_error_message,
    run_command,
    write_csv,
)

import purelr
from purelr.verification import verifier

# At the optimum, x = 0 has the probability ¼, and x = 1 has the probability ¾.
TABLE_CSV = "x,y\n" + "0,0\n" * 3 + "0,1\n1,0\n" + "1,1\n" * 3
ZERO_COEFFICIENTS_JSON = '{"intercept": 0, "coefficients": [0]}'


@pytest.fixture
def report_path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def data_path(write_file):
    return write_file(TABLE_CSV, "data.csv")


def read_sections(path):
    """Return the text of each section of the report at `path`, by its heading.

    The page is parsed as XML, so that an unescaped < fails.
    """
    _, _, body_html = path.read_text(encoding="utf-8").partition("</style>")
    _title, *sections = ElementTree.fromstring("<html>" + body_html.replace("<br>", "\n"))
    text_by_heading = {}
    for heading, *elements in sections:
        texts = [text for element in elements for text in element.itertext()]
        text_by_heading[heading.text] = " ".join(texts)
    return text_by_heading


def test_verify_report_has_each_section_in_order(write_file, data_path, report_path):
    model_path = write_file('{"intercept": -1, "coefficients": [0.5]}', "model.json")
    run_command("verify", model_path, data_path, "--report", report_path, status=1)
    sections = read_sections(report_path)
    verdict, cause, coefficients, metrics, claim, rows, inputs, commands = sections.values()
    assert next(iter(sections)) == "This model is not the exact optimum"
    # The largest change is ¾ − σ(−0.5) = 0.3725, which is rounded up.
    assert "change 4 of the 8 predictions, and no probability by more than 0.38." in verdict
    assert cause.startswith("unknown: ")
    assert "x 0.5 2.197225 0.1" in coefficients
    assert "error rate 0.5000" in metrics
    assert "AUC 0.7500" in metrics
    assert "Calibration" in metrics
    assert "are over 1e-06 from it" in claim
    assert "Not proved" in claim
    for path in (model_path, data_path):
        assert f"{path}\nSHA-256: {hashlib.sha256(path.read_bytes()).hexdigest()}" in inputs
    assert rows == "Used: 8. Excluded for a missing value: 0."
    assert "Certificate: none was saved." in inputs
    assert "Options given to verify: none." in inputs
    assert commands.splitlines()[1:] == [
        f"python3 -m purelr.same_rows report.certificate.json {data_path}",
        "python3 -m purelr.proof report.certificate.json",
    ]


def test_verify_report_of_saved_model_has_provenance_and_holdout(tmp_path, report_path):
    X, y = generate_sample(seed=0, row_count=41, feature_count=55)
    X[0][0] = "NA"
    header = [*(f"c{j}" for j in range(55)), "y"]
    data_path = write_csv(tmp_path / "data.csv", header, [[*x, label] for x, label in zip(X, y)])
    model_path = tmp_path / "model.json"
    certificate_path = tmp_path / "certificate.json"
    purelr.fit(data_path, l2=1, holdout=0.25, drop_missing=True, threshold=0.3).save(model_path)
    flags = ["--l2", 1.01, "--tolerance", 0.9, "--certificate", certificate_path]
    run_command("verify", model_path, data_path, *flags, "--report", report_path)

    sections = read_sections(report_path)
    assert next(iter(sections)) == "This model is within a tolerance of 0.9 from the optimum"
    assert all(f" {name} " in sections["Coefficients"] for name in header[:-1])
    assert "Used: 30. Excluded for a missing value: 1. Held out" in sections["Rows"]
    assert "AUC" in sections["Performance on the holdout"]
    assert hashlib.sha256(certificate_path.read_bytes()).hexdigest() in sections["Inputs"]
    assert "verify: l2=1.01, tolerance=0.9." in sections["Inputs"]
    assert f"purelr {purelr.__version__}." in sections["Inputs"]
    assert f"same_model {certificate_path} {model_path}" in sections["To reproduce this result"]


def test_verify_report_omits_checkers_that_cannot_read_the_inputs(write_file, report_path):
    model_path = write_file(ZERO_COEFFICIENTS_JSON, "model.json")
    libsvm_path = write_file("0 1:1\n1 1:1\n0 1:2\n1 1:2\n", "data.svm")
    run_command("verify", model_path, libsvm_path, "--report", report_path)
    assert "same_" not in read_sections(report_path)["To reproduce this result"]


def test_verify_report_metrics_use_model_threshold_without_class_weights(data_path, report_path):
    model = purelr.fit(data_path, threshold=0.9, class_weight={1: 2})
    assert model.verify(data_path, report=report_path)
    sections = read_sections(report_path)
    assert "change 0 of the 8" in sections["This model is the optimum"]
    assert "actual 1 4 0" in sections["Predictive performance"]
    assert "Model: passed as a Python object" in sections["Inputs"]
    assert sections["Inputs"].count("SHA-256: ") == 1


def test_verify_report_for_in_memory_multiclass_data_lists_classes(report_path):
    X, _ = generate_sample(seed=0, row_count=60, feature_count=1)
    y = [i % 3 for i in range(60)]
    purelr.verify(X, y, [0, 0], [[1], [2]], multiclass=True, report=report_path)
    sections = read_sections(report_path)
    assert "2: x1" in sections["Coefficients"]
    assert "Data: passed as a Python object" in sections["Inputs"]


@pytest.mark.parametrize(
    "file_name, reason",
    [
        ("one_class.csv", "no optimum exists"),
        ("complete_separation.csv", "estimate does not exist"),
    ],
)
def test_verify_report_without_optimum_explains_why(write_file, report_path, file_name, reason):
    table_path = HARD_TABLES_DIRECTORY / file_name
    header = table_path.read_text().splitlines()[0]
    feature_count = header.count(",")
    content = {"intercept": 0, "coefficients": [0] * feature_count}
    model_path = write_file(json.dumps(content), "model.json")
    run_command("verify", model_path, table_path, "--report", report_path, status=1)
    assert reason in read_sections(report_path)["These rows have no optimum"]


@pytest.mark.slow
def test_verify_report_commands_reproduce_result_with_special_characters(tmp_path, monkeypatch):
    special_name = "<b>$(x), 'a\""  # It is a column name, a level and a label.
    data_name = "-t '$x' <i>.csv"
    model_name = "m;&.json"
    X, y = generate_sample(seed=1, row_count=40, feature_count=2)
    rows = []
    for (x1, x2), is_positive in zip(X, y):
        level = "-z" if x2 > 0 else special_name
        label = special_name if is_positive else "no"
        rows.append([x1, level, label])
    write_csv(tmp_path / data_name, [special_name, "g", "y"], rows)
    content = {"intercept": 0, "coefficients": {special_name: 1, "g=-z": 0}}
    (tmp_path / model_name).write_text(json.dumps(content))

    csv_escaped_name = special_name.replace('"', '""')
    flags = [
        "--json",
        "--C=3",
        f"--positive={special_name}",
        "--header",
        "--report=report.html",
        f"--baseline=g={special_name}",
        f'--features="{csv_escaped_name}",g',
        f'--class-weight="{csv_escaped_name}=2"',
    ]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("helpers.ROOT", tmp_path)  # The working directory of `run_command`.
    process = run_command("verify", *flags, "--", model_name, data_name, status=1)
    expected_result = json.loads(process.stdout)

    commands = read_sections(tmp_path / "report.html")["To reproduce this result"]
    verify_command, *checker_commands = commands.splitlines()
    python = shlex.quote(sys.executable)
    script_lines = [
        f'purelr() {{ {python} -m purelr "$@" --json >reproduced.json; }}',
        f'python3() {{ {python} "$@"; }}',
        verify_command,
        " && ".join(checker_commands) + "; test $? = 3",
    ]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    output = subprocess.check_output(
        ["sh", "-c", "\n".join(script_lines)], env=environment, text=True
    )
    assert json.loads((tmp_path / "reproduced.json").read_text()) == expected_result
    assert "Proved: not-optimal." in output
    assert "Same rows." in output


def test_verify_report_rejects_stream_inputs(write_file, tmp_path, data_path, report_path):
    model_path = write_file(ZERO_COEFFICIENTS_JSON, "model.json")
    pipe_path = tmp_path / "pipe"
    os.mkfifo(pipe_path)
    for inputs in ([model_path, "-"], [model_path, pipe_path], [pipe_path, data_path]):
        message = get_error_message("verify", *inputs, "--report", report_path)
        assert "its inputs in regular files" in message
    assert not report_path.exists()


def test_verify_report_rejects_input_that_changes(write_file, data_path, report_path, monkeypatch):
    model_path = write_file(ZERO_COEFFICIENTS_JSON, "model.json")
    original_match = verifier.match_coefficients

    def modify_and_match(*arguments, **keywords):
        data_path.write_text(TABLE_CSV + "1,1\n")
        return original_match(*arguments, **keywords)

    monkeypatch.setattr(verifier, "match_coefficients", modify_and_match)
    message = get_error_message("verify", model_path, data_path, "--report", report_path)
    assert "changed while it was read" in message
    assert not report_path.exists()


def test_verify_report_path_equal_to_input_is_rejected(write_file, data_path):
    model_path = write_file(ZERO_COEFFICIENTS_JSON, "model.json")
    message = get_error_message("verify", model_path, data_path, "--report", model_path)
    assert "already uses" in message
    with pytest.raises(purelr.InputError, match="must be different files"):
        purelr.fit(data_path).verify(data_path, report=data_path)
    assert data_path.read_text() == TABLE_CSV


@pytest.mark.parametrize(
    "first_row, expected_status",
    [
        ('0,a,"6 ""ft""",0', 0),
        ('0,a,"6 \\"ft\\"",0', 2),
        (f"0,a,{'t' * 140_000},0", 2),
        ("0,None,text,0", 0),
    ],
    ids=["doubled-quote", "escaped-quote", "long-cell", "token-as-level"],
)
def test_verify_report_lists_row_checker_only_if_it_passes(
    tmp_path, write_file, report_path, first_row, expected_status
):
    rows = [f"{i % 3},{'ab'[i % 2]},text,{i // 6}" for i in range(12)]
    data_path = write_file("\n".join(["x,g,note,y", first_row, *rows]), "data.csv")
    model_path = tmp_path / "model.json"
    certificate_path = tmp_path / "certificate.json"
    purelr.fit(data_path, ignore=["note"], l2=0.1).save(model_path)
    flags = ["--certificate", certificate_path, "--report", report_path]
    run_command("verify", model_path, data_path, *flags)

    command = [sys.executable, "-IS", ROOT / "purelr/same_rows.py", certificate_path, data_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == expected_status
    section = read_sections(report_path)["To reproduce this result"]
    assert ("purelr.same_rows" in section) == (expected_status == 0)
    assert result.stderr.strip() in section


@pytest.mark.parametrize("role", ["weight", "trials"])
def test_verify_report_counts_rows_of_zero_weight(write_file, report_path, role):
    rows = "0,0,1\n0,1,2\n1,0,1\n1,1,3\n2,0,0\nNA,0,0\nNA,1,1\n"
    data_path = write_file("x,y,n\n" + rows, "data.csv")
    model = purelr.fit(data_path, label="y", drop_missing=True, **{role: "n"})
    model.verify(data_path, report=report_path)
    assert read_sections(report_path)["Rows"] == (
        "Used: 4. Excluded for a missing value: 1. Excluded for a weight of 0 or no trials: 2."
    )
