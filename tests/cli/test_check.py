"""`purelr check`: its flags, its output, and its handling of a port that is a subprocess."""

import json
import math
import os
import shlex
import sys
import time

import pytest
from helpers import get_error_message, run_command, run_json, write_csv

from purelr.conformance.custom_cases import read_user_table

slow = pytest.mark.slow

# The source of a correct port that implements `classify`.
CLASSIFIER_SOURCE = """
import math, sys
for line in sys.stdin:
    if line == "hello\\n":
        print("classify", flush=True)
        continue
    m, n, _, _, _, b, *fields = map(float, line.split()[1:])
    n = int(n)
    beta = fields[:n]
    X = [fields[start + 2 : start + 2 + n] for start in range(n, len(fields), n + 2)]
    scores = [b + sum(x * coefficient for x, coefficient in zip(row, beta)) for row in X]
    print(*(int(z > 0) for z in scores), flush=True)
"""
TIES_POSITIVE_SOURCE = CLASSIFIER_SOURCE.replace("z > 0", "z >= 0")
TIE_CASES = "classify/[ab]*"  # These include `all-zero` and `boundary`, where z = 0.


def make_port_arguments(source):
    """Return the arguments of `purelr check` that run the Python `source` as the port."""
    return ["--", sys.executable, "-c", source]


def make_single_request_source(statements, capabilities="cost"):
    """Return a port that declares `capabilities`, reads one `request` and runs `statements`."""
    lines = [
        "import sys, time",
        "input()",
        f"print({capabilities!r}, flush=True)",
        "request = input()",
        statements,
    ]
    return "\n".join(lines)


def load_only_case(path):
    (case,) = json.loads(path.read_text())["cases"]
    return case


@slow
def test_check_runs_only_declared_operations():
    # The port also fills the pipe of its standard error, which must not block it.
    source = "import sys; sys.stderr.write('x' * 10**6)" + CLASSIFIER_SOURCE
    result = run_json("check", *make_port_arguments(source))
    assert result["passed"] > 100
    assert result["skipped"] > 800
    assert result["failures"] == []
    assert len(result["untested"]) == 13
    assert "classify" not in result["untested"]
    assert list(result)[-1] == "summary"
    assert result["summary"].startswith("Tested: classify.\n")


@pytest.mark.slow
def test_check_declared_l1_is_sent_in_alpha_field(tmp_path):
    export_path = tmp_path / "cases.json"
    source = make_single_request_source(
        "print('error', request.split()[4], flush=True); sys.stdin.close()", capabilities="fit l1"
    )
    flags = ["--only", "fit/lasso-0.6", "--export", export_path]
    result = run_json("check", *flags, *make_port_arguments(source), status=1)

    case = load_only_case(export_path)
    assert case["needs"] == ["fit", "l1"]
    assert case["l1"] > 0
    assert result["failures"][0]["problem"] == f"the port replied: error {case['l1']!r}"
    assert case["zeros"]
    assert all(case["expected"][j] == 0 for j in case["zeros"])
    assert result["untested"][-2:] == ["l2", "weights"]


def test_check_terminated_port_reports_pending_cases():
    port = make_port_arguments(make_single_request_source("sys.exit(1)"))
    *_, untested, largest = run_command("check", *port, status=1).stdout.splitlines()
    assert "of the port's cases, which were pending when it terminated" in untested
    assert largest.endswith("To test a larger one, add --shape MxN.")


def test_check_rerun_command_reproduces_failure():
    port = make_port_arguments(TIES_POSITIVE_SOURCE)
    failure = run_json("check", "--only", "classify/[a-c]*", *port, status=1)["failures"][0]
    _, *rerun_arguments = shlex.split(failure["rerun"])
    output = run_command(*rerun_arguments, status=1).stdout
    assert f"FAIL {failure['name']}" in output
    assert "0 passed, 1 failed" in output


@slow
def test_check_tie_rule_in_hello_is_applied():
    for token, skipped_count in (("ties-positive", 0), ("ties-any", 2)):
        source = TIES_POSITIVE_SOURCE.replace('"classify"', f'"classify {token}"')
        result = run_json("check", "--only", TIE_CASES, *make_port_arguments(source))
        assert result["skipped"] == skipped_count


@slow
def test_check_repeated_skip_excludes_each_glob():
    flags = ["--only", TIE_CASES, "--skip", "*/boundary", "--skip", "*/all-zero"]
    assert run_json("check", *flags, *make_port_arguments(TIES_POSITIVE_SOURCE))["skipped"] == 2


@slow
def test_check_tolerance_is_applied_and_in_rerun():
    source = make_single_request_source(
        "print(0, 0, 0, flush=True); sys.stdin.close()", capabilities="fit"
    )
    flags = ["--only", "fit/plain", "--tolerance", 0.25]
    failure = run_json("check", *flags, *make_port_arguments(source), status=1)["failures"][0]
    assert "above 0.25" in failure["problem"]
    assert "--tolerance=0.25" in failure["rerun"]


@pytest.mark.parametrize(
    "source, message",
    [
        ("pass", "exited with status 0"),
        ("input(); print()", "must declare"),
        pytest.param("input(); print('l2 weights')", "must declare", marks=slow),
        ("input(); print('cost gradeint')", "gradeint"),
        pytest.param("input(); print('cost ties-any ties-positive')", "both", marks=slow),
        (make_single_request_source("sys.exit('allocation ' + 'failed')"), "allocation failed"),
        pytest.param(make_single_request_source("time.sleep(60)"), "fflush", marks=slow),
        pytest.param(
            make_single_request_source("while True: sys.stdout.write('1 ' * 9999)"),
            "exceeds the size limit",
            marks=slow,
        ),
        pytest.param(make_single_request_source("while True: print(1)"), "more lines", marks=slow),
        (make_single_request_source("print('banana')"), 'got "banana"'),
        pytest.param(make_single_request_source("print('nan')"), "NaN", marks=slow),
        pytest.param(
            make_single_request_source("print('error not implemented')"),
            "replied: error not implemented",
            marks=slow,
        ),
        pytest.param(CLASSIFIER_SOURCE + "sys.exit(3)", "status 3", marks=slow),
        pytest.param(CLASSIFIER_SOURCE + "import time; time.sleep(60)", "kept running", marks=slow),
    ],
)
def test_check_protocol_violation_is_described(source, message):
    flags = ["--timeout", 1.5, "--only", "*/plain"]
    output = run_command("check", *flags, *make_port_arguments(source), status=1).stdout
    assert message in output
    assert "\nNot tested: " in output


@pytest.mark.skipif(not os.path.isdir("/proc"), reason="looks for the process in /proc")
def test_check_kills_child_processes_of_port(tmp_path):
    pid_path = tmp_path / "pid"
    source = (
        "import subprocess\n"
        "child = subprocess.Popen(['sleep', '60'])\n"
        f"open({str(pid_path)!r}, 'w').write(str(child.pid))\n"
    )
    run_command("check", "--only", "*/plain", *make_port_arguments(source + CLASSIFIER_SOURCE))
    time.sleep(0.2)
    cmdline_path = f"/proc/{pid_path.read_text()}/cmdline"
    if os.path.exists(cmdline_path):
        with open(cmdline_path) as file:
            assert file.read() == ""  # The process has exited, but has not been reaped.


def test_export_writes_expected_value_and_bound(tmp_path):
    path = tmp_path / "cases.json"
    run_command("check", "--strict", "--only", "cost/z=40,y=1", "--export", path)
    case = load_only_case(path)
    assert case["expected"] == [4.248354255291589e-18]
    assert 0 < case["bounds"][0] < 1e-30


@slow
def test_export_softmax_case_has_block_per_class(tmp_path):
    path = tmp_path / "cases.json"
    run_command("check", "--only", "softmax_predict/*-tied", "--skip", "*/[at]*", "--export", path)
    case = load_only_case(path)
    assert case["intercept"] == [0, 0, 0]
    assert case["coefficients"] == [[5], [-1], [5]]
    assert case["request"] == (
        "softmax_predict 2 1 0.0 0.0 0 3 0.0 5.0 0.0 -1.0 0.0 5.0 0 1.0 1.0 0 1.0 2.0"
    )
    assert case["expected"][1] == pytest.approx(1 / (1 + 2 * math.exp(6)), rel=1e-15)
    assert len(case["expected"]) == len(case["bounds"]) == 6


def test_check_shape_and_data_are_run_and_in_rerun(tmp_path):
    path = write_csv(tmp_path / "t.csv", ["x", "y"], [[i / 7, i % 2] for i in range(40)])
    custom_flags = [f"--data={path}", "--shape=4x70", "--shape=30x2"]
    port = make_port_arguments(CLASSIFIER_SOURCE.replace("z > 0", "z < 0"))
    result = run_json("check", *custom_flags, "--only", "classify/[sd][ha]*", *port, status=1)
    assert result["largest"] == {"classify": {"rows": 40, "columns": 70}}
    assert shlex.join(custom_flags) in result["failures"][0]["rerun"]


def test_check_reading_flags_and_repeated_only_are_applied_and_in_rerun(write_file):
    path = write_file("sick;x\nno;0,5\nyes;1,5\nyes;\nno;-2\n")
    port = make_port_arguments(CLASSIFIER_SOURCE.replace("z > 0", "z < 0"))
    flags = ["--data", path, "--label", "sick", "--drop-missing", "--quick"]
    result = run_json("check", *flags, "--only", "*/data", "--only", "*/plain", *port, status=1)
    failures = {failure["name"]: failure for failure in result["failures"]}
    assert set(failures) == {"classify/data", "classify/plain"}
    _, *rerun = shlex.split(failures["classify/data"]["rerun"])
    assert run_json(*rerun, status=1)["largest"] == {"classify": {"rows": 3, "columns": 1}}


def test_check_missing_required_operation_fails():
    port = make_port_arguments(CLASSIFIER_SOURCE)
    (failure,) = run_json("check", "--require", "classify,cost", *port, status=1)["failures"]
    assert failure["problem"] == "the port lacks the required cost. It has classify."


@slow
@pytest.mark.parametrize("flags", [[], ["--float32"], ["--strict", "--seed=1"]])
def test_export_quick_takes_at_most_one_megabyte(tmp_path, flags):
    path = tmp_path / "cases.json"
    assert run_json("check", "--quick", "--export", path, *flags)["exported"] > 300
    assert path.stat().st_size <= 1_000_000


def test_check_invalid_usage_prints_error():
    assert "invalid shape" in get_error_message("check", "--shape", "200000", "--", "true")
    assert "limits" in get_error_message("check", "--shape", "200000x5000", "--", "no-such-program")
    assert "tolerance" in get_error_message("check", "--tolerance", 0, "--", "true")
    assert "cannot start" in get_error_message("check", "--", "no-such-program")
    assert "specify the port" in get_error_message("check")


def test_read_user_table_has_no_term_limit(write_file):
    rows = "".join(f"level{i % 520},{i % 2}\n" for i in range(1560))
    assert read_user_table(write_file("g,y\n" + rows)).column_count == 519
