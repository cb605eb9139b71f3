"""Classify handwritten digits. By default, this reproduces the tutorial for 0 and 1: 1,024
weights that start at 1, no intercept, and 10 steps of gradient ascent with learning rate
0.07. With --l2, --C or --multiclass, it fits the penalized optimum, with an intercept.
"""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from operator import ne

from purelr import core, softmax
from purelr.cli.output import format_trace_table, print_json, print_text
from purelr.cli.path_checks import check_output_paths
from purelr.cli.progress import Progress
from purelr.digits.dataset import (
    IMAGE_SIZE,
    PIXEL_COUNT,
    BitmapDataset,
    load_bundled_bitmaps,
    read_directory,
)
from purelr.digits.gradient_ascent import (
    DEFAULT_LEARNING_RATE,
    DEFAULT_STEP_COUNT,
    TraceCallback,
    apply_tutorial_rule,
    train_by_gradient_ascent,
)
from purelr.errors import InputError
from purelr.utils.class_shape import key_by_class
from purelr.utils.named_tuple import NamedTuple
from purelr.vectors import multiply_vector

BUNDLED_DATA_NAME = "the bundled UCI digits"
DEFAULT_MULTICLASS_L2 = 0.01  # It gives few errors on the bundled digits, and converges quickly.
MAX_LEARNING_RATE = 1e100  # With MAX_STEP_COUNT, this keeps the weights finite.
MAX_STEP_COUNT = 1_000_000

MAX_PRINTED_IMAGES = 8  # About one screen of misclassified images.
IMAGES_PER_LINE = 2
IMAGE_SEPARATOR = "    "
# A character is about twice as tall as it is wide, so it shows two pixels: (upper, lower).
CHARACTER_BY_PIXEL_PAIR = {(0, 0): " ", (0, 1): ".", (1, 0): "'", (1, 1): "#"}


class DigitsResult(NamedTuple):
    """A trained classifier, and its predictions for the test images."""

    method_description: str
    classes: list[float | str]
    theta: list[list[float]]  # One or K lists, each an intercept followed by the pixel weights.
    training_set: BitmapDataset
    test_set: BitmapDataset
    actual_classes: list[int]  # For each test image, an index into `classes`.
    predicted_classes: list[int]
    confidence_texts: list[str]  # For each test image, its z or its largest probability.
    tutorial_error_count: int | None  # With the tutorial's faulty rule; None for K > 2 classes.

    def find_misclassified_indices(self) -> list[int]:
        """Return the indices of the misclassified test images."""
        class_pairs = zip(self.predicted_classes, self.actual_classes)
        return [i for i, (predicted, actual) in enumerate(class_pairs) if predicted != actual]

    def list_misclassified_images(self) -> list[tuple[str, bytes]]:
        """Return the caption and the pixels of each misclassified test image."""
        captioned_images = []
        for i in self.find_misclassified_indices():
            label = self.classes[self.predicted_classes[i]]
            caption = f"{self.test_set.file_names[i]} read as {label}, {self.confidence_texts[i]}"
            captioned_images.append((caption, self.test_set.images[i]))
        return captioned_images


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument(
        "--train", metavar="DIR", help="Training bitmaps, named LABEL_INDEX.txt. (default: bundled)"
    )
    parser.add_argument("--test", metavar="DIR", help="Test bitmaps. (default: bundled)")
    parser.add_argument(
        "--alpha", type=float, help=f"The learning rate. (default: {DEFAULT_LEARNING_RATE})"
    )
    parser.add_argument(
        "--steps", type=int, help=f"The number of gradient steps. (default: {DEFAULT_STEP_COUNT})"
    )
    parser.add_argument(
        "--multiclass",
        action="store_true",
        help=f"Classify all the digits. (default l2: {DEFAULT_MULTICLASS_L2})",
    )
    parser.add_argument(
        "--l2", type=float, help="Add (l2/2) * sum(coefficient^2) to the mean loss."
    )
    parser.add_argument(
        "--C", type=float, help="Inverse L2 strength, as in scikit-learn: l2 = 1/(C * images)."
    )
    parser.add_argument("--trace", action="store_true", help="Print the statistics of each step.")
    parser.add_argument("--report", metavar="FILE.html", help="Write an HTML report.")


def run(args: Namespace) -> int:
    """Train and test as `args` specifies, print the result, and return the exit status."""
    steps: list[dict[str, float]] = []
    result = _train_and_test(args, trace=steps.append if args.trace else None)
    if args.report:
        _write_report(result, args, steps)
    if args.json:
        content = _build_json(result, args)
        if args.trace:
            content["trace"] = steps
        print_json(content)
        return 0
    if args.trace:
        print_text(format_trace_table(steps) + "\n")
    print_text(_format_summary(result, args))
    _print_misclassified_images(result)
    return 0


# Training and testing


def _train_and_test(args: Namespace, trace: TraceCallback | None) -> DigitsResult:
    """Train by the method that `args` selects, and classify the test images."""
    with Progress("fitting") as progress:
        training_set = _load_images("train", args.train, args)
        test_set = _load_images("test", args.test, args)
        classes = training_set.select_classes(args.multiclass)
        y = training_set.encode_labels(classes)
        actual_classes = test_set.encode_labels(classes)
        if args.multiclass or _has_explicit_penalty(args):
            description, theta = _train_to_optimum(training_set.images, y, args, trace, progress)
        else:
            description, theta = _train_as_tutorial(training_set.images, y, args, trace)

    X = [b"\1" + image for image in test_set.images]  # The leading 1 multiplies the intercept.
    if len(classes) == 2:
        z = multiply_vector(X, theta[0])
        predicted_classes = core.classify(theta[0], X)
        confidence_texts = [f"z = {score:.4g}" for score in z]
        tutorial_predictions = map(apply_tutorial_rule, z)
        tutorial_error_count = sum(map(ne, tutorial_predictions, actual_classes))
    else:
        scores_by_image = softmax.scores(theta, X)
        predicted_classes = [softmax.winner(scores) for scores in scores_by_image]
        confidence_texts = [f"p = {max(softmax.softmax(scores)):.2f}" for scores in scores_by_image]
        tutorial_error_count = None
    return DigitsResult(
        method_description=description,
        classes=classes,
        theta=theta,
        training_set=training_set,
        test_set=test_set,
        actual_classes=actual_classes,
        predicted_classes=predicted_classes,
        confidence_texts=confidence_texts,
        tutorial_error_count=tutorial_error_count,
    )


def _has_explicit_penalty(args: Namespace) -> bool:
    """Return whether `args` has --l2 or --C."""
    return args.l2 is not None or args.C is not None


def _load_images(split: str, directory: str | None, args: Namespace) -> BitmapDataset:
    """Return the images in `directory`, or if it is None the bundled images of `split`."""
    if directory is None:
        digit_count = 10 if args.multiclass else 2
        return load_bundled_bitmaps(split, range(digit_count))
    dataset = read_directory(directory)
    if args.report:
        check_output_paths(
            input_paths=[os.path.join(directory, file_name) for file_name in dataset.file_names],
            output_paths=[args.report],
        )
    return dataset


def _train_as_tutorial(
    images: list[bytes], y: list[int], args: Namespace, trace: TraceCallback | None
) -> tuple[str, list[list[float]]]:
    """Train on `images` by gradient ascent. Return a description of the method, and θ."""
    learning_rate = DEFAULT_LEARNING_RATE if args.alpha is None else args.alpha
    step_count = DEFAULT_STEP_COUNT if args.steps is None else args.steps
    if not 0 < learning_rate <= MAX_LEARNING_RATE:
        raise InputError(
            f"--alpha must be above 0 and at most {MAX_LEARNING_RATE:g}, got {learning_rate:g}."
        )
    if not 0 <= step_count <= MAX_STEP_COUNT:
        raise InputError(f"--steps must be from 0 to {MAX_STEP_COUNT:,}, got {step_count}.")
    description = (
        f"{step_count} steps of gradient ascent with learning rate {learning_rate:g}, "
        "from weights of 1"
    )
    pixel_weights = train_by_gradient_ascent(images, y, learning_rate, step_count, trace)
    intercept = 0.0
    return description, [[intercept, *pixel_weights]]


def _train_to_optimum(
    images: list[bytes],
    y: list[int],
    args: Namespace,
    trace: TraceCallback | None,
    progress: Progress,
) -> tuple[str, list[list[float]]]:
    """Fit the penalized optimum to `images`. Return a description of the method, and θ."""
    # Lazy, because this loads the solver, which gradient ascent does not need.
    from purelr.digits.training import fit_penalized_model, resolve_l2

    if args.alpha is not None or args.steps is not None:
        raise InputError(
            "--alpha and --steps apply only to gradient ascent, and cannot be combined with "
            "--l2, --C or --multiclass."
        )
    l2 = DEFAULT_MULTICLASS_L2
    if _has_explicit_penalty(args):
        l2 = resolve_l2(args.l2, args.C, image_count=len(images))
    description = f"the optimum at l2 = {l2:g}, with an intercept"
    return description, fit_penalized_model(images, y, l2, progress.set_status, trace)


# Output


def _build_json(result: DigitsResult, args: Namespace) -> dict[str, object]:
    """Return `result` as the JSON output of the command."""
    misclassified_indices = result.find_misclassified_indices()
    test_count = len(result.test_set.images)
    content: dict[str, object] = {
        "train": len(result.training_set.images),
        "test": test_count,
        "train_folder": args.train,
        "test_folder": args.test,
        "classes": result.classes,
        "errors": len(misclassified_indices),
        "error_rate": len(misclassified_indices) / test_count,
        "misclassified": [result.test_set.file_names[i] for i in misclassified_indices],
    }
    if result.tutorial_error_count is not None:
        content["tutorial_errors"] = result.tutorial_error_count
        content["tutorial_error_rate"] = result.tutorial_error_count / test_count
    content["intercept"] = key_by_class(result.classes, [block[0] for block in result.theta])
    content["theta"] = key_by_class(result.classes, [block[1:] for block in result.theta])
    return content


def _format_summary(result: DigitsResult, args: Namespace) -> str:
    """Return the data, the method and the error rates of `result`, as text."""
    test_count = len(result.test_set.images)
    error_rate = _format_error_rate(len(result.find_misclassified_indices()), test_count)
    if result.tutorial_error_count is None:
        class_line = f"Classes: {', '.join(map(str, result.classes))}"
        error_lines = [f"Error rate: {error_rate}"]
    else:
        negative_label, positive_label = result.classes
        tutorial_rate = _format_error_rate(result.tutorial_error_count, test_count)
        class_line = f"Positive class: {positive_label} (negative class: {negative_label})"
        error_lines = [
            f"Error rate: {error_rate} with the correct rule, z > 0",
            f"            {tutorial_rate} with the tutorial's faulty rule, int(sigmoid(z)) > 0.5",
        ]
    lines = [
        f"Trained on {len(result.training_set.images)} images: {args.train or BUNDLED_DATA_NAME}",
        f"Tested on {test_count} images: {args.test or BUNDLED_DATA_NAME}",
        class_line,
        f"Method: {result.method_description}",
        "",
        *error_lines,
    ]
    return "\n".join(lines)


def _format_error_rate(error_count: int, image_count: int) -> str:
    """Return `error_count` as a fraction of `image_count`, followed by both counts."""
    return f"{error_count / image_count:.4f} ({error_count} of {image_count})"


def _print_misclassified_images(result: DigitsResult) -> None:
    """Print the first misclassified images of `result` side by side, and list the others."""
    printed_images = result.list_misclassified_images()[:MAX_PRINTED_IMAGES]
    text_images = [_render_text_image(caption, pixels) for caption, pixels in printed_images]
    for start in range(0, len(text_images), IMAGES_PER_LINE):
        adjacent_images = text_images[start : start + IMAGES_PER_LINE]
        lines = [IMAGE_SEPARATOR.join(segments).rstrip() for segments in zip(*adjacent_images)]
        print_text("\n" + "\n".join(lines))

    remaining_indices = result.find_misclassified_indices()[MAX_PRINTED_IMAGES:]
    if remaining_indices:
        file_names = [result.test_set.file_names[i] for i in remaining_indices]
        print_text("\nAlso misclassified: " + " ".join(file_names))


def _render_text_image(caption: str, pixels: bytes) -> list[str]:
    """Return lines of text: `caption`, and then one line for every two rows of `pixels`."""
    rows = [pixels[start : start + IMAGE_SIZE] for start in range(0, PIXEL_COUNT, IMAGE_SIZE)]
    lines = [caption.ljust(IMAGE_SIZE)]
    for upper_row, lower_row in zip(rows[0::2], rows[1::2]):
        lines.append("".join(CHARACTER_BY_PIXEL_PAIR[pair] for pair in zip(upper_row, lower_row)))
    return lines


def _write_report(result: DigitsResult, args: Namespace, steps: list[dict[str, float]]) -> None:
    """Write the HTML report of `result` and of any trace `steps` to `args.report`."""
    # Lazy, because these load most of the package, which gradient ascent does not need.
    from purelr.report.digits_report import write_digits_report
    from purelr.report.html_page import KeyMetric, ReportHeader, format_percent
    from purelr.stats.metrics import compute_confusion_matrix

    classes = result.classes
    training_count = len(result.training_set.images)
    test_count = len(result.test_set.images)
    error_counts = {"Error rate": len(result.find_misclassified_indices())}
    if result.tutorial_error_count is None:
        title = f"Classifying {len(classes)} handwritten digits"
    else:
        title = f"Classifying handwritten {classes[0]}s and {classes[1]}s"
        error_counts["With the tutorial's faulty rule"] = result.tutorial_error_count

    header = ReportHeader(
        title=title,
        description=(
            f"Trained on {training_count:,} images from {args.train or BUNDLED_DATA_NAME}: "
            f"{result.method_description}."
        ),
        data_description=(
            f"The metrics are computed on {test_count:,} test images from "
            f"{args.test or BUNDLED_DATA_NAME}."
        ),
        key_metrics=[
            KeyMetric(name, format_percent(count / test_count), f"{count:,} of {test_count:,}")
            for name, count in error_counts.items()
        ],
    )
    unit_weights = [1] * test_count
    confusion_matrix = compute_confusion_matrix(
        result.predicted_classes, result.actual_classes, unit_weights, class_count=len(classes)
    )
    write_digits_report(
        args.report,
        header=header,
        classes=classes,
        theta=result.theta,
        confusion_matrix=confusion_matrix,
        misclassified_images=result.list_misclassified_images(),
        steps=steps,
    )
