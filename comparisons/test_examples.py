"""The example ports, and the pages whose examples need a compiler, Node.js, R or LIBLINEAR."""

import subprocess
import sys

import pytest
from helpers import ROOT, run_json
from pages import PAGES_REQUIRING_THIRD_PARTY, run_examples


@pytest.mark.parametrize("page", PAGES_REQUIRING_THIRD_PARTY, ids=lambda page: page.name)
def test_page_examples_run(page, tmp_path):
    run_examples(page, tmp_path)


@pytest.mark.parametrize("precision", [[], ["-DFLOAT32"]])
@pytest.mark.parametrize("flags", [["-O0"], ["-O3", "-march=native", "-ffast-math"]])
def test_c_port_passes_strict_check(tmp_path, precision, flags):
    port = tmp_path / "port"
    source = ROOT / "examples/port.c"
    subprocess.run(
        ["cc", "-Wall", "-Werror", *precision, *flags, "-o", port, source, "-lm"], check=True
    )
    seed = len(precision) + len(flags)  # Each build gets a different seed.
    assert run_json("check", "--strict", "--seed", seed, "--", port)["passed"] > 3700


def test_javascript_port_passes_strict_check():
    assert run_json("check", "--strict", "--", "node", "examples/port.js")["passed"] > 3700


def test_numpy_port_passes_every_operation():
    result = run_json("check", "--", sys.executable, "examples/numpy_port.py")
    assert result["passed"] > 4000 and result["skipped"] == 0 and result["untested"] == []
