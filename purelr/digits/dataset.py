"""Load 32×32 bitmaps: the bundled digits, or a directory of files named LABEL_INDEX.txt."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from purelr.errors import InputError, format_name_list, quote_value
from purelr.readers.normalization import canonicalize_label, make_sort_key
from purelr.utils.resources import read_resource

IMAGE_SIZE = 32  # The width and height of the UCI digits, in pixels.
PIXEL_COUNT = IMAGE_SIZE**2
MAX_BITMAP_BYTES = 16384  # Far more than a bitmap needs, even with extra whitespace.
LAST_TRAINING_INDEX = 150  # The tutorial trains on images 0 to 150 of each digit.
BITMAP_EXTENSION = ".txt"
UTF8_BOM = b"\xef\xbb\xbf"
ASCII_TO_PIXEL = bytes.maketrans(b"01", b"\0\1")


class Bitmap:
    """One image. `pixels` has PIXEL_COUNT bytes in row-major order, each 0 or 1."""

    def __init__(self, label: float | str, index: int, file_name: str, pixels: bytes) -> None:
        self.label = label
        self.index = index
        self.file_name = file_name
        self.pixels = pixels


class BitmapDataset:
    """The images of one `directory`, as parallel lists that are sorted by label and index."""

    def __init__(self, directory: str, bitmaps: Sequence[Bitmap]) -> None:
        bitmaps = sorted(
            bitmaps,
            key=lambda bitmap: (make_sort_key(bitmap.label), bitmap.index, bitmap.file_name),
        )
        self.directory = directory
        self.labels = [bitmap.label for bitmap in bitmaps]
        self.file_names = [bitmap.file_name for bitmap in bitmaps]
        self.images = [bitmap.pixels for bitmap in bitmaps]

    def select_classes(self, multiclass: bool = False) -> list[float | str]:
        """Return every distinct label if `multiclass`, and otherwise the two most frequent."""
        distinct_labels = list(dict.fromkeys(self.labels))
        if len(distinct_labels) < 2:
            raise InputError(
                f"{self.directory}: every image has the label {quote_value(distinct_labels[0])}. "
                "Training requires at least two labels."
            )
        if multiclass:
            return distinct_labels
        most_frequent = sorted(distinct_labels, key=self.labels.count, reverse=True)[:2]
        return [label for label in distinct_labels if label in most_frequent]

    def encode_labels(self, classes: list[float | str]) -> list[int]:
        """Return the index in `classes` of each image's label."""
        for file_name, label in zip(self.file_names, self.labels):
            if label not in classes:
                raise self._make_label_error(file_name, label, classes)
        return [classes.index(label) for label in self.labels]

    def _make_label_error(
        self, file_name: str, label: float | str, classes: list[float | str]
    ) -> InputError:
        """Return the error for the image `file_name`, whose `label` is not in `classes`."""
        path = os.path.join(self.directory, file_name)
        class_list = format_name_list([str(class_label) for class_label in classes])
        if len(classes) == 2 and set(classes) < set(self.labels):
            return InputError(
                f"{path}: {quote_value(label)} is a third label, in addition to {class_list}.",
                [{"multiclass": True}],
            )
        return InputError(
            f"{path}: {quote_value(label)} is not one of the training labels, {class_list}."
        )


def load_bundled_bitmaps(split: str, digits: range) -> BitmapDataset:
    """Return the bundled images of `digits` in `split`, which is "train" or "test".

    Each line of digits.txt is a digit, a space and the pixels in hexadecimal; see data/README.md.
    """
    lines = read_resource("digits.txt").splitlines()
    bitmaps = []
    for digit in digits:
        prefix = b"%d " % digit
        digit_lines = [line for line in lines if line.startswith(prefix)]
        for index, line in enumerate(digit_lines):
            image_split = "train" if index <= LAST_TRAINING_INDEX else "test"
            if image_split != split:
                continue
            packed_pixels = int(line.removeprefix(prefix), 16)
            binary_digits = f"{packed_pixels:0{PIXEL_COUNT}b}".encode()
            pixels = binary_digits.translate(ASCII_TO_PIXEL)
            bitmaps.append(Bitmap(digit, index, f"{digit}_{index}{BITMAP_EXTENSION}", pixels))
    return BitmapDataset(f"digits/{split}", bitmaps)


def read_directory(directory: str) -> BitmapDataset:
    """Return the bitmaps in `directory`, each 32 lines of 0s and 1s. Other files are ignored."""
    bitmaps = []
    for file_name in sorted(os.listdir(directory)):
        if file_name.startswith(".") or not file_name.lower().endswith(BITMAP_EXTENSION):
            continue
        path = os.path.join(directory, file_name)
        with open(path, "rb", buffering=0) as file:
            content = file.read(MAX_BITMAP_BYTES)
        stem = file_name[: -len(BITMAP_EXTENSION)]
        label, _, index = stem.partition("_")
        if label and index.isdecimal():
            pixels = _parse_bitmap(path, content)
            bitmaps.append(Bitmap(canonicalize_label(label), int(index), file_name, pixels))
        elif re.match(rb"[01]{%d}" % IMAGE_SIZE, content):
            raise InputError(f"{path}: rename this bitmap to LABEL_INDEX.txt.")
    if not bitmaps:
        raise InputError(f"{directory}: no bitmaps found. Expected files named like 0_12.txt.")
    return BitmapDataset(directory, bitmaps)


def _parse_bitmap(path: str, content: bytes) -> bytes:
    """Return the pixels in `content`, which was read from `path`."""
    if len(content) >= MAX_BITMAP_BYTES:
        raise InputError(f"{path}: the file is too large for a {IMAGE_SIZE}x{IMAGE_SIZE} bitmap.")
    content = content.removeprefix(UTF8_BOM)
    rows = content.split()
    characters = b"".join(rows)
    invalid_characters = characters.translate(None, b"01")  # This deletes the 0s and 1s.
    if invalid_characters or set(map(len, rows)) != {IMAGE_SIZE}:
        _check_bitmap_lines(path, content)
    if len(rows) != IMAGE_SIZE:
        raise InputError(f"{path}: expected {IMAGE_SIZE} rows of pixels, got {len(rows)}.")
    return characters.translate(ASCII_TO_PIXEL)


def _check_bitmap_lines(path: str, content: bytes) -> None:
    """Raise InputError for the first line of `content` that is not blank or a row of pixels."""
    for line_number, line in enumerate(content.splitlines(), start=1):
        location = f"{path}, line {line_number}"
        row = line.strip().decode(errors="replace")
        invalid_text = row.strip("01")
        if invalid_text:
            raise InputError(f"{location}: expected 0 or 1, got {quote_value(invalid_text[0])}.")
        if row and len(row) != IMAGE_SIZE:
            raise InputError(f"{location}: expected {IMAGE_SIZE} pixels, got {len(row)}.")
