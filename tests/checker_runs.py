"""Runs same_model.py and same_rows.py, which have the same exit statuses, for their tests."""

import contextlib
import io
import json
import runpy
import sys
from typing import NamedTuple
from unittest import mock

SAME = 0
DIFFERENT = 1
NOT_CHECKED = 2
PREFIXES = {DIFFERENT: "DIFFERENT: ", NOT_CHECKED: "NOT CHECKED: "}


class CheckResult(NamedTuple):
    status: int
    output: str  # stdout on success, and otherwise stderr


def capture_result(run):
    """Return the CheckResult of calling `run`."""
    stdout = io.StringIO()
    stderr = io.StringIO()
    try:
        with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
            run()
    except SystemExit as exit_request:
        assert stderr.getvalue().startswith(PREFIXES[exit_request.code])
        assert stdout.getvalue() == ""
        return CheckResult(exit_request.code, stderr.getvalue())
    return CheckResult(SAME, stdout.getvalue())


def write_inputs(directory, certificate, content):
    """Write `certificate`, and the bytes `content`, to `directory`. Return the two paths."""
    certificate_path = directory / "certificate.json"
    other_path = directory / "other"
    certificate_path.write_text(json.dumps(certificate))
    other_path.write_bytes(content)
    return [str(certificate_path), str(other_path)]


def run_as_script(checker, arguments):
    """Run the file of the module `checker` as a script with `arguments`."""
    with mock.patch.object(sys, "argv", [checker.__file__, *arguments]):
        return capture_result(lambda: runpy.run_path(checker.__file__, run_name="__main__"))
