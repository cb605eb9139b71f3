"""The command as a process: redirected and closed streams, signals and memory limits."""

import json
import shlex
import signal
import subprocess
import sys

import pytest
from helpers import HARD_TABLES_DIRECTORY, PURELR_COMMAND, ROOT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and signals")
requires_memory_limit = pytest.mark.skipif(
    sys.platform != "linux" or sys.implementation.name != "cpython",
    reason="the limits are calibrated for CPython's address space on Linux",
)

MODEL_PATH = ROOT / "tests/model-version-1.json"
INPUT_CSV = "dose,site\n2,north\n"
EXPECTED_CSV = "prediction,probability\nno,0.5\n"


def run_shell(command, stdin=INPUT_CSV):
    """Run the shell `command`, in which `purelr` is this checkout, and check for tracebacks."""
    script = f'purelr() {{ {shlex.join(PURELR_COMMAND)} "$@"; }}; {command}'
    process = subprocess.run(
        ["sh", "-c", script], input=stdin, capture_output=True, text=True, cwd=ROOT
    )
    assert "Traceback" not in process.stderr, process.stderr
    assert "Exception" not in process.stderr, process.stderr
    return process


@pytest.mark.slow
@pytest.mark.parametrize(
    "output_template, descriptor", [("/dev/stdout", 1), ("/dev/fd/3", 3), ("{log_path}", 1)]
)
def test_predict_output_open_for_append_keeps_its_content(tmp_path, output_template, descriptor):
    log_path = tmp_path / "log"
    log_path.write_text("before\n")
    output_path = output_template.format(log_path=log_path)
    run_shell(f"purelr predict {MODEL_PATH} - --out {output_path} {descriptor}>> {log_path}")
    assert log_path.read_text() == "before\n" + EXPECTED_CSV


def test_fit_model_written_to_stdout_precedes_summary(tmp_path):
    output_path = tmp_path / "output"
    run_shell(f"purelr fit {HARD_TABLES_DIRECTORY}/control.csv --out /dev/stdout > {output_path}")
    output = output_path.read_text()
    model, json_end = json.JSONDecoder().raw_decode(output)
    assert model["format"] == "purelr-model"
    assert "odds ratio" in output[json_end:]


def test_predict_closed_stdin_exits_with_2():
    assert run_shell(f"purelr predict {MODEL_PATH} - <&-").returncode == 2


def test_predict_closed_stderr_still_prints_predictions():
    assert run_shell(f"purelr predict {MODEL_PATH} - 2>&-").stdout == EXPECTED_CSV


def test_predict_closed_stdout_gives_one_line_error():
    process = run_shell(f"purelr predict {MODEL_PATH} - >&-")
    assert process.returncode == 2
    assert process.stderr.count("\n") == 1


def test_predict_closed_stdout_and_stderr_still_writes_file(tmp_path):
    output_path = tmp_path / "predictions.csv"
    process = run_shell(f"purelr predict {MODEL_PATH} - --out {output_path} >&- 2>&-")
    assert process.returncode == 0
    assert output_path.read_text() == EXPECTED_CSV


def test_predict_sigterm_removes_temporary_file(tmp_path):
    command = [*PURELR_COMMAND, "predict", MODEL_PATH, "-", "--out", tmp_path / "predictions.csv"]
    with subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, cwd=ROOT) as process:
        process.stdin.write(INPUT_CSV.encode())
        while not any(tmp_path.iterdir()):  # Send rows until the temporary file exists.
            process.stdin.write(b"2,north\n" * 1000)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 128 + signal.SIGTERM
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
@requires_memory_limit
def test_predict_many_rows_stays_within_memory_limit():
    content = INPUT_CSV + "2,north\n" * 500_000
    process = run_shell(f"ulimit -v 80000; purelr predict {MODEL_PATH} -", stdin=content)
    assert process.returncode == 0
    assert process.stdout.count("\n") == 500_002


@requires_memory_limit
def test_fit_too_many_columns_is_rejected_within_memory_limit():
    column_count = 150_000
    header = ",".join(f"c{index}" for index in range(column_count)) + "\n"
    row = ",".join(["1"] * column_count) + "\n"
    process = run_shell("ulimit -v 150000; purelr fit -", stdin=header + row * 3)
    assert process.returncode == 2
    assert "100,000" in process.stderr


@requires_memory_limit
def test_fit_large_libsvm_index_stays_within_memory_limit():
    content = "1 1:1 2000000:1\n0 1:2\n1 2:1\n0 1:1 2:3\n"
    process = run_shell("ulimit -v 150000; purelr fit - --l2 0.1", stdin=content)
    assert process.returncode == 0
    assert "2000000" in process.stdout
