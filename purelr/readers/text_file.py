"""Read a text file, a gzip file or standard input, in blocks of bounded size."""

from __future__ import annotations

__lazy_modules__ = ["zlib"]

import re
import sys
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, repeat
from operator import add
from typing import Any

from purelr.errors import InputError, Suggestion

# Lengths are in characters.
MAX_LINE_LENGTH = 16_000_000  # It admits the widest table, and bounds the memory of one read.
BLOCK_LENGTH = 65_536  # the size of one read after the head

# The *head* is the first lines of a file, from which its format is detected. A *row* is a line that
# is neither blank nor a comment. The head ends as soon as it has one of these:
# - HEAD_ROWS rows;
# - over HEAD_LENGTH characters and at least MIN_HEAD_ROWS rows, so that it extends past the header;
# - over MAX_HEAD_LENGTH characters, even if they are all comments.
HEAD_ROWS = 200
HEAD_LENGTH = 100_000
MIN_HEAD_ROWS = 5
MAX_HEAD_LENGTH = 2_000_000

BYTE_ORDER_MARK = "\ufeff"
UTF16_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")

# Patterns for the first bytes of the binary formats that users often pass instead of CSV.
BINARY_FORMAT_SIGNATURES = {
    rb"PK\x03\x04": "a workbook or a zip archive",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook",
    rb"<stata_dta>|[n-s][\x01\x02]\x01\x00": "a Stata file",
    rb"\$FL[23]@": "an SPSS file",
    rb"\x00{12}\xc2\xea|HEADER RECORD\*": "a SAS file",
    rb"PAR1\x15": "a Parquet file",
    rb"ARROW1\x00": "an Arrow or Feather file",
    rb"SQLite format 3\x00": "an SQLite database",
    rb"RD[AX][23]\n|X\n\x00\x00": "an R data file",
    rb"\x93NUMPY": "a NumPy file",
    rb"\x1f\x8b": "compressed with gzip, and its name does not end in .gz",
}


def is_comment(line: str) -> bool:
    """Return whether `line` is a comment. A line that starts with #N/A or #12 is data."""
    return line.startswith(("# ", "##", "#\n"))


class TextFile:
    """A text file that is open for one sequential pass.

    Attributes
    ----------
    name : str
        The name of the file in messages.
    encoding : str
        The name of its character encoding.
    is_gzip : bool
        Whether it is compressed.
    head_lines : list of str
        The first lines, which are read in advance for format detection.
    """

    def __init__(self, path: str, encoding: str | None = None) -> None:
        """Open `path`, or standard input if `path` is "-". `encoding` defaults to UTF-8."""
        self.name = "standard input" if path == "-" else path
        self._explicit_encoding = encoding
        self.encoding = encoding or "utf-8"
        self.is_gzip = path.lower().endswith(".gz")
        self._file = _open_stream(path, self.encoding, self.is_gzip)
        # `peek` returns the entire buffer, regardless of the size that is requested.
        self._first_bytes: bytes = self._call_read(self._file.buffer.peek, 1)
        self.head_lines = self._read_head()
        if any(line.lower().startswith("@relation") for line in self.head_lines):
            raise InputError(f"{self.name}: this is an ARFF file. Save the table as CSV.")
        if not self.head_lines:
            raise InputError(f"{self.name}: the file is empty.")

    def __del__(self) -> None:
        # An exception can end the reading at any point, even before the file is open.
        if hasattr(self, "_file"):
            self._file.close()

    def iterate_lines(self) -> Iterator[str]:
        """Return an iterator over all lines, including `head_lines`."""
        return chain(self.head_lines, chain.from_iterable(self._iterate_blocks()))

    def _read_head(self) -> list[str]:
        """Return the lines of the head, without a byte order mark."""
        head_lines: list[str] = []
        row_count = 0
        length = 0
        while line := self._read_line():
            is_first_line = not head_lines
            head_lines.append(line.lstrip(BYTE_ORDER_MARK) if is_first_line else line)
            length += len(line)
            if line.strip() and not is_comment(line):
                row_count += 1
            is_long_enough = length > HEAD_LENGTH and row_count >= MIN_HEAD_ROWS
            if row_count == HEAD_ROWS or is_long_enough or length > MAX_HEAD_LENGTH:
                break
        return head_lines

    def _iterate_blocks(self) -> Iterator[Iterator[str]]:
        """Yield the lines after the head in blocks. Each line ends with a newline."""
        while True:
            block = self._read_text(self._file.read, BLOCK_LENGTH)
            block += self._read_line()  # This completes the last line of the block.
            if not block:
                return
            lines = block.removesuffix("\n").split("\n")
            yield map(add, lines, repeat("\n"))

    def _read_line(self) -> str:
        """Return the rest of the current line, or "" at the end of the file."""
        line = self._read_text(self._file.readline, MAX_LINE_LENGTH)
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"{self.name}: a line is over {MAX_LINE_LENGTH:,} characters long.")
        return line

    def _read_text(self, read: Callable[[int], str], size: int) -> str:
        """Return `read(size)`. Raise InputError if it contains a null character."""
        text: str = self._call_read(read, size)
        if "\0" in text:
            raise self._make_decoding_error()
        return text

    def _call_read(self, read: Callable[[int], Any], size: int) -> Any:
        """Return `read(size)`, and convert decoding, decompression and I/O errors to InputError."""
        try:
            return read(size)
        except UnicodeError:
            raise self._make_decoding_error() from None
        except (EOFError, OSError, zlib.error) as error:
            raise InputError(f"{self.name}: cannot be read: {error}.") from None

    def _make_decoding_error(self) -> InputError:
        """Return an error that names the file's binary format, or else suggests an encoding."""
        for signature, description in BINARY_FORMAT_SIGNATURES.items():
            if re.match(signature, self._first_bytes):
                return InputError(f"{self.name}: this is {description}. Save the table as CSV.")

        suggestions: list[Suggestion] = []
        if self._explicit_encoding is None:
            if self._first_bytes.startswith(UTF16_BYTE_ORDER_MARKS):
                suggestions = [{"encoding": "utf-16"}]
            elif b"\0" not in self._first_bytes:
                suggestions = [{"encoding": "cp1252"}]
        return InputError(
            f"{self.name}: this is not {self.encoding} text. Save it as CSV, or specify its "
            "encoding.",
            suggestions,
        )


def _open_stream(path: str, encoding: str, is_gzip: bool) -> Any:
    """Return a text stream that decodes `path` with `encoding`, decompressed if `is_gzip`."""
    try:
        if path == "-":
            return open(sys.stdin.fileno(), encoding=encoding, closefd=False)
        if is_gzip:
            import gzip  # A minimal Python has no `gzip`.

            return gzip.open(path, "rt", encoding=encoding)
        return open(path, encoding=encoding)
    except LookupError:
        raise InputError(f"there is no text encoding named {encoding}.") from None
