"""LIBLINEAR's `liblinear-train -s 0`, which has no sample weights and always has a penalty."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

UNPENALIZED_C = 1e12  # C must be finite, and at this value the penalty is negligible.


def format_libsvm_line(row, label):
    """Return the LIBSVM line for `row`, with `label` converted to ±1."""
    features = " ".join(f"{j}:{value!r}" for j, value in enumerate(row, start=1))
    return f"{2 * label - 1} {features}\n"


def _fit_with_bias(X, y, intercept, coefficients, l2, bias):
    """Return [b, β₁ … βₙ]. LIBLINEAR fits the intercept as a constant column of value `bias`."""
    C = 1 / (l2 * len(y)) if l2 else UNPENALIZED_C
    with tempfile.TemporaryDirectory() as directory:
        data_path = Path(directory, "data")
        model_path = Path(directory, "model")
        data_path.write_text("".join(map(format_libsvm_line, X, y)))
        flags = f"-q -s 0 -e 1e-10 -c {C!r} -B {bias}".split()
        subprocess.run(["liblinear-train", *flags, data_path, model_path], check=True)
        _, _, coefficient_text = model_path.read_text().partition("\nw\n")
    *beta, bias_coefficient = map(float, coefficient_text.split())
    return [bias_coefficient * bias, *beta]


fit = partial(_fit_with_bias, bias=1)
large_bias = SimpleNamespace(fit=partial(_fit_with_bias, bias=1000))
