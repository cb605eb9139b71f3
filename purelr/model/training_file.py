"""`TrainingFile`: the name and the SHA-256 of the file that a model was fitted on."""

from __future__ import annotations

import os
import stat

from purelr.utils.named_tuple import NamedTuple


class TrainingFile(NamedTuple):
    """A model's training file.

    A fit only records `path` and `status`, since importing `hashlib` takes longer than a small
    fit. The file is hashed when the model is saved, and a loaded model has `sha256` instead.
    """

    name: str  # the base name
    sha256: str | None = None
    path: str | None = None
    status: tuple[int, ...] | None = None  # from `_read_status`, before the fit read the file

    def compute_sha256(self) -> str | None:
        """Return the SHA-256 of the bytes that were fitted, or None if the file has changed."""
        if self.path is None:
            return self.sha256
        digest = _hash_regular_file(self.path)
        return digest if _read_status(self.path) == self.status else None

    def has_same_content(self, source: object) -> bool:
        """Return whether `source` is the path of a file that has the bytes that were fitted."""
        other_file = identify_file(source)
        digest = other_file.compute_sha256() if other_file else None
        return digest is not None and digest == self.compute_sha256()


def identify_file(source: object) -> TrainingFile | None:
    """Return the identity of `source`, or None unless it is the path of a regular file.

    Call this before `source` is read, so that any later change to the file is detected.
    """
    if not isinstance(source, (str, os.PathLike)) or source == "-":
        return None
    path = os.path.abspath(os.fsdecode(source))
    status = _read_status(path)
    if status is None:
        return None
    return TrainingFile(name=os.path.basename(path), path=path, status=status)


def _read_status(path: str) -> tuple[int, ...] | None:
    """Return values that change with the content of `path`, or None if it is no regular file."""
    try:
        result = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(result.st_mode):
        return None
    return result.st_dev, result.st_ino, result.st_size, result.st_mtime_ns, result.st_ctime_ns


def _hash_regular_file(path: str) -> str | None:
    """Return the hexadecimal SHA-256 of `path`, or None if it is no readable regular file."""
    from purelr.utils.hashing import hash_file  # Most fits hash no file.

    if _read_status(path) is None:  # Opening a named pipe would block.
        return None
    try:
        return hash_file(path)
    except OSError:
        return None
