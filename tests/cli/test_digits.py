"""The `purelr digits` command."""

import subprocess
import sys

import pytest
from helpers import ROOT, get_error_message, run_command, run_json

from purelr.digits.dataset import IMAGE_SIZE, PIXEL_COUNT, load_bundled_bitmaps

TUTORIAL_DIRECTORY = ROOT.parent / "shared/digits/published"
TUTORIAL_FLAGS = ["--train", TUTORIAL_DIRECTORY / "train", "--test", TUTORIAL_DIRECTORY / "test"]
requires_tutorial_images = pytest.mark.skipif(
    not TUTORIAL_DIRECTORY.is_dir(),
    reason="the tutorial's split may not be redistributed; see docs/reference/digits.md",
)


def write_bitmaps(directory, labels):
    """Write the bundled test images of the digit d to `directory`, with the label `labels[d]`."""
    dataset = load_bundled_bitmaps("test", range(len(labels)))
    for file_name, digit, pixels in zip(dataset.file_names, dataset.labels, dataset.images):
        rows = [pixels[start : start + IMAGE_SIZE] for start in range(0, PIXEL_COUNT, IMAGE_SIZE)]
        lines = ["".join(map(str, row)) + "\n" for row in rows]
        _, suffix = file_name.split("_")
        (directory / f"{labels[digit]}_{suffix}").write_text("".join(lines))


@requires_tutorial_images
def test_digits_tutorial_images_reproduce_published_error_rate():
    result = run_json("digits", *TUTORIAL_FLAGS)
    assert (result["train"], result["test"]) == (302, 85)
    assert (result["errors"], result["tutorial_errors"]) == (2, 1)
    assert result["misclassified"] == ["0_164.txt", "0_179.txt"]
    output = run_command("digits", *TUTORIAL_FLAGS).stdout
    assert "0.0235 (2 of 85)" in output
    assert "0.0118 (1 of 85)" in output
    assert "z = 9.885" in output


@pytest.mark.slow
@requires_tutorial_images
def test_digits_tutorial_images_with_other_settings_give_documented_errors():
    result = run_json("digits", *TUTORIAL_FLAGS, "--alpha", 0.01, "--steps", 50)
    assert (result["errors"], result["tutorial_errors"]) == (1, 4)
    assert run_json("digits", *TUTORIAL_FLAGS, "--l2", 0.001)["errors"] == 1


def test_digits_bundled_images_give_documented_errors():
    result = run_json("digits", "--trace")
    assert result["test"] == 58
    assert result["misclassified"] == ["0_156.txt", "0_158.txt"]
    assert result["theta"] == run_json("digits")["theta"]
    assert [step["training_errors"] for step in result["trace"]] == [151, 151] + [0] * 9
    assert run_json("digits", "--l2", 0.001)["errors"] == 0


def test_digits_gradient_ascent_imports_no_solver_or_json():
    script = "import sys, purelr.cli; purelr.cli.main(); print(*sys.modules)"
    command = [sys.executable, "-S", "-c", script, "digits"]
    module_names = set(subprocess.check_output(command, cwd=ROOT, text=True).split())
    assert "purelr.core" in module_names
    assert not {"json", "purelr.solver.objective", "purelr.model"} & module_names


@pytest.mark.slow
def test_digits_multiclass_classifies_ten_digits(tmp_path):
    report_path = tmp_path / "report.html"
    result = run_json("digits", "--multiclass", "--report", report_path)
    assert (result["train"], result["test"], result["errors"]) == (1510, 287, 26)
    assert list(result["theta"]) == list("0123456789")
    assert sum(result["intercept"].values()) == pytest.approx(0, abs=1e-9)

    html = report_path.read_text(encoding="utf-8")
    assert html.count('class="bitmap"') == 10 + 26  # The heat maps and the misclassified images.
    assert "Confusion matrix" in html
    assert "9.06%" in html
    assert "Cost by iteration" not in html


def test_digits_directory_with_three_labels_requires_multiclass(tmp_path):
    write_bitmaps(tmp_path, labels="abc")
    arguments = ["digits", "--train", tmp_path, "--test", tmp_path]
    assert "Try: --multiclass" in get_error_message(*arguments)
    result = run_json(*arguments, "--multiclass", "--l2", 0.1)
    assert result["classes"] == ["a", "b", "c"]
    assert result["errors"] == 0


def test_digits_directory_with_any_two_labels_is_classified(tmp_path):
    write_bitmaps(tmp_path, labels="83")
    result = run_json("digits", "--train", tmp_path, "--test", tmp_path)
    assert result["classes"] == [3, 8]
    assert result["errors"] == 0
    # The bundled test images have other labels.
    assert "0_151.txt" in get_error_message("digits", "--train", tmp_path)


@pytest.mark.parametrize(
    "flags",
    ["--steps -1", "--alpha nan", "--l2 0", "--l2 1 --steps 3", "--train nowhere", "--color"],
)
def test_digits_invalid_flags_give_one_line_error(flags):
    assert get_error_message("digits", *flags.split()).count("\n") == 1
