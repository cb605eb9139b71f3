"""The lazily imported names of `purelr.oracle`, and the validation of `exact`'s arguments."""

import math
import pydoc
import subprocess
import sys

import pytest
from helpers import ROOT

from purelr import InputError, oracle


def test_exact_and_verify_do_not_import_conformance():
    code = "import sys, purelr; purelr.oracle.exact, purelr.verify; print(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert "purelr.multiprecision.correct_rounding" in process.stdout
    assert "purelr.conformance" not in process.stdout


def test_dir_and_help_list_lazy_names():
    assert set(oracle.__all__) <= set(dir(oracle))
    help_text = pydoc.plaintext.document(oracle)
    for heading in ("check(", "exact(", "class Exact(", "class Report(", "class PortFailed("):
        assert heading in help_text


def test_getattr_misspelled_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="'exactt'"):
        _ = oracle.exactt


@pytest.mark.parametrize(
    "weights, message",
    [
        ([1], "each of the 2 rows, got 1"),
        ([1, -1], r"weights\[1\] must be a finite, non-negative number"),
        ([math.nan, 1], r"weights\[0\]"),
        ([1, "2"], r"weights\[1\]"),
        ([10**400, 1], r"weights\[0\]"),
        ([0, 0], "all are 0"),
    ],
)
def test_exact_invalid_weights_raises_input_error(weights, message):
    with pytest.raises(InputError, match=message):
        oracle.exact([[1], [2]], [0, 1], 0, [1], weights=weights)
