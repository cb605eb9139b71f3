"""Loading the bundled digits, and directories of bitmap files."""

import os

import pytest

from purelr import InputError
from purelr.digits.dataset import IMAGE_SIZE, PIXEL_COUNT, load_bundled_bitmaps, read_directory

LINE_LENGTH = IMAGE_SIZE + 1  # This includes the newline.


@pytest.fixture
def bitmap_directory(tmp_path):
    """A directory with the bundled test images of 0 and 1."""
    dataset = load_bundled_bitmaps("test", range(2))
    for file_name, pixels in zip(dataset.file_names, dataset.images):
        rows = [pixels[start : start + IMAGE_SIZE] for start in range(0, PIXEL_COUNT, IMAGE_SIZE)]
        lines = ["".join(map(str, row)) + "\n" for row in rows]
        (tmp_path / file_name).write_text("".join(lines))
    return tmp_path


def test_load_bundled_bitmaps_puts_each_image_in_one_split():
    training_names = load_bundled_bitmaps("train", range(10)).file_names
    test_names = load_bundled_bitmaps("test", range(10)).file_names
    assert len(training_names) == 1510
    assert len(test_names) == 287
    assert len({*training_names, *test_names}) == 1797
    assert training_names[150:152] == ["0_150.txt", "1_0.txt"]
    assert test_names[0] == "0_151.txt"


def test_load_bundled_bitmaps_first_image_matches_scikit_learn():
    # scikit-learn's load_digits has the sums of 4×4 blocks. These are its first eight.
    pixels = load_bundled_bitmaps("train", range(10)).images[0]
    block_sums = [0] * 8
    for row in range(4):
        for column in range(IMAGE_SIZE):
            block_sums[column // 4] += pixels[row * IMAGE_SIZE + column]
    assert block_sums == [0, 0, 5, 13, 9, 1, 0, 0]


def test_read_directory_ignores_file_order_line_endings_and_other_files(
    bitmap_directory, monkeypatch
):
    expected = read_directory(str(bitmap_directory))
    transforms = [
        lambda content: content.replace(b"\n", b"\r\n"),
        bytes.rstrip,
        lambda content: b"\xef\xbb\xbf" + content + b"\n \n",
    ]
    for path, transform in zip(bitmap_directory.iterdir(), transforms):
        path.write_bytes(transform(path.read_bytes()))
    for file_name in (".DS_Store", "._0_151.txt", "README.txt", "Thumbs.db"):
        (bitmap_directory / file_name).write_bytes(b"\0\xff")
    original_listdir = os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: original_listdir(path)[::-1])
    assert vars(read_directory(str(bitmap_directory))) == vars(expected)


@pytest.mark.parametrize(
    "file_name, transform, message",
    [
        ("0_151.txt", lambda text: text[1:], "line 1: expected 32 pixels, got 31"),
        ("0_151.txt", lambda text: text[:40] + "x" + text[41:], 'line 2: expected 0 or 1, got "x"'),
        ("0_151.txt", lambda text: text[LINE_LENGTH:], "32 rows of pixels, got 31"),
        ("0_151.txt", lambda text: "", "32 rows of pixels, got 0"),
        ("0_151.txt", lambda text: text * 99, "too large"),
        ("7_1.txt", str, "third label"),
        ("zero.txt", str, "rename"),
    ],
)
def test_read_directory_invalid_file_is_named(bitmap_directory, file_name, transform, message):
    valid_text = (bitmap_directory / "0_151.txt").read_text()
    (bitmap_directory / file_name).write_text(transform(valid_text))
    with pytest.raises(InputError, match=f"{file_name}.*{message}"):
        dataset = read_directory(str(bitmap_directory))
        dataset.encode_labels(dataset.select_classes())


def test_read_directory_empty_directory_raises(tmp_path):
    with pytest.raises(InputError, match="no bitmaps"):
        read_directory(str(tmp_path))
