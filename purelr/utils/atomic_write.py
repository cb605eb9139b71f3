"""Atomic file output: the destination gets the complete content, or stays unchanged."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, TextIO

STDOUT_DESCRIPTOR = 1
STDERR_DESCRIPTOR = 2
WRITE_PERMISSIONS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


@contextmanager
def open_atomic(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """Yield a temporary text file that replaces `path` if the `with` block raises no exception.

    A pipe, a device or an open file descriptor cannot be replaced, so it is written directly.
    Raises PermissionError if `path` is a read-only file.
    """
    check_writable(path)
    target_path = os.path.realpath(path)
    temporary_name = f".purelr-{os.urandom(6).hex()}"
    temporary_path = os.path.join(os.path.dirname(target_path), temporary_name)
    descriptor = _find_open_descriptor(path)
    try:
        if descriptor is not None:
            with _open_text_file(os.dup(descriptor), "w") as file:
                yield file
        elif os.path.exists(path) and not os.path.isfile(path):
            with _open_text_file(path, "w") as file:
                yield file
        else:
            with _open_text_file(temporary_path, "x") as file:
                if os.path.exists(target_path):
                    os.chmod(temporary_path, os.stat(target_path).st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary_path, target_path)
    except OSError as error:
        if error.filename in (temporary_path, None):
            error.filename = os.fspath(path)  # The message names the path that the user passed.
        raise
    finally:
        with suppress(OSError):
            os.remove(temporary_path)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise PermissionError if `path` is a read-only file, which a rename would still replace."""
    if not os.path.isfile(path) or _find_open_descriptor(path) is not None:
        return
    # `os.access` alone would allow the superuser to replace any file.
    if not os.stat(path).st_mode & WRITE_PERMISSIONS or not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only", os.fspath(path))


def _open_text_file(file: str | os.PathLike[str] | int, mode: Literal["w", "x"]) -> TextIO:
    """Open `file`, a path or a descriptor, for UTF-8 output with no newline translation."""
    return open(file, mode, encoding="utf-8", errors="backslashreplace", newline="")


def _find_open_descriptor(path: str | os.PathLike[str]) -> int | None:
    """Return the open file descriptor that `path` refers to, such as 1 for /dev/stdout, or None."""
    directory, name = os.path.split(path)
    if name.isdecimal() and os.path.realpath(directory) == os.path.realpath("/dev/fd"):
        return int(name)
    for descriptor in (STDOUT_DESCRIPTOR, STDERR_DESCRIPTOR):
        with suppress(OSError):
            path_status = os.stat(path)
            is_inode_known = path_status.st_ino != 0
            if is_inode_known and os.path.samestat(path_status, os.fstat(descriptor)):
                return descriptor
    return None
