"""`json_fallback` matches the `json` module on random values and on corrupted documents."""

import json
import math
import random
import subprocess
import sys

import pytest
from helpers import BREAST_CANCER_CSV, ROOT

from purelr.utils.json_fallback import dumps, loads

CHARACTERS = 'a /\\"\b\f\n\r\t\x00\x1f\x7f\xe9\u2028\ufeff\ufffe\U0001f600u0{]:,'
UNPAIRED_SURROGATES = ["\ud83d ", " \ude00"]
NUMBERS = [0, -0.0, 1, -17, 10**30, 0.1, 1e22, 5e-324, -1.5e-7, math.inf, -math.inf, math.nan]
# The fragments that `corrupt_document` inserts.
FRAGMENTS = [
    *'[]{},:"\\ \n\t\x0c\xa0-+.eE01u/\u0661#(',
    *["\\u", "\\ud83d", "\\ude00", "\\/", "\\x41"],
    *["null", "None", "True", "nan", "1e999", "0x1", "1_0", "'a'", "__import__('os')", ""],
]
SCALAR_TYPES = ["string", "number", "other"]
CONTAINER_TYPES = ["list", "tuple", "dict"]
MAX_DEPTH = 3
REJECTED = "ValueError"


def generate_string(rng):
    return "".join(rng.choices([*CHARACTERS, *UNPAIRED_SURROGATES], k=rng.randrange(6)))


def generate_value(rng, depth=0):
    """Return a random scalar or, if `depth` is below MAX_DEPTH, possibly a container."""
    value_type = rng.choice(SCALAR_TYPES + CONTAINER_TYPES if depth < MAX_DEPTH else SCALAR_TYPES)
    item_count = rng.randrange(4)
    if value_type in SCALAR_TYPES:
        scalars = {
            "string": generate_string(rng),
            "number": rng.choice(NUMBERS),
            "other": rng.choice([None, True, False, rng.random()]),
        }
        return scalars[value_type]
    items = [generate_value(rng, depth + 1) for _ in range(item_count)]
    keys = [rng.choice([generate_string(rng), "k", 2, 2.5, True, None]) for _ in items]
    containers = {"list": items, "tuple": tuple(items), "dict": dict(zip(keys, items))}
    return containers[value_type]


def corrupt_document(rng, document):
    """Insert a fragment into `document`, possibly replacing the next character or all the rest."""
    index = rng.randint(0, len(document))
    fragment = rng.choice(FRAGMENTS)
    deleted_length = rng.choice([0, 0, 1, 999])
    return document[:index] + fragment + document[index + deleted_length :]


def get_result(function, argument, **keywords):
    """Return the `repr` of the result of `function`, or REJECTED if it raises ValueError."""
    try:
        return repr(function(argument, **keywords))
    except ValueError:
        return REJECTED


@pytest.mark.parametrize("seed", range(10))
def test_dumps_random_value_matches_json(seed):
    rng = random.Random(seed)
    for _ in range(200):
        value = generate_value(rng)
        keywords = {"indent": rng.choice([None, 1]), "allow_nan": rng.random() < 0.7}
        assert get_result(dumps, value, **keywords) == get_result(json.dumps, value, **keywords)


@pytest.mark.skipif(sys.implementation.name == "pypy", reason="its json accepts some invalid JSON")
@pytest.mark.parametrize("seed", range(10))
def test_loads_valid_or_corrupted_document_matches_json(seed):
    rng = random.Random(seed)
    rejected_count = 0
    for _ in range(400):
        document = json.dumps(generate_value(rng), indent=rng.choice([None, 1]))
        document = document.replace("\\u00e9", rng.choice(["\xe9", "\\u00E9", "\U0001f600"]))
        for _ in range(rng.randrange(3)):
            document = corrupt_document(rng, document)
        content = bytearray(document.encode(rng.choice(["utf-8", "utf-8-sig"])))
        keywords = rng.choice([{}, {"object_pairs_hook": list, "parse_constant": str}])
        expected = get_result(json.loads, content, **keywords)
        assert get_result(loads, content, **keywords) == expected, document
        if expected == REJECTED:
            rejected_count += 1
    assert 100 < rejected_count < 300


@pytest.mark.slow
def test_commands_without_json_or_html_modules_save_and_apply_model(tmp_path):
    script = f"""if True:
        import sys
        sys.modules.update(dict.fromkeys(["json", "html", "decimal", "multiprocessing"]))
        from purelr.cli import run_command
        data = {str(BREAST_CANCER_CSV)!r}
        output_directory = {str(tmp_path)!r}
        model = output_directory + "/model.json"
        predictions = output_directory + "/predictions.csv"
        for arguments in [
            ["fit", data, "--features", "mean_area", "--profile", "--out", model, "--json"],
            ["predict", model, data, "--out", predictions],
            ["evaluate", model, data, "--report", output_directory + "/report.html"],
            ["export", model, output_directory + "/model.sql"],
            ["compare", model, data, predictions],
        ]:
            assert run_command(arguments) == 0, arguments
    """
    stdout = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    fit_result = json.loads(stdout.splitlines()[0])
    saved_model = json.loads((tmp_path / "model.json").read_text())
    assert fit_result["coefficients"] == saved_model["coefficients"]
