"""Check that a command does not overwrite its inputs or a read-only file."""

from __future__ import annotations

__lazy_modules__ = ["purelr.utils.atomic_write"]

import os
import stat

from purelr.errors import InputError
from purelr.utils.atomic_write import check_writable

STDIN_DESCRIPTOR = 0
STDOUT_DESCRIPTOR = 1


def check_output_paths(input_paths: list[str | None], output_paths: list[str | None]) -> None:
    """Raise InputError if an output is the same file as an input or as another output.

    Links to one file count as the same file. An item of `input_paths` or `output_paths` that is
    None is ignored, and "-" in `input_paths` is standard input. Raises PermissionError if an output
    is a read-only file.
    """
    used_file_ids = set()
    for path in filter(None, input_paths):
        file_id = _get_file_id(STDIN_DESCRIPTOR if path == "-" else path)
        if file_id is not None:
            used_file_ids.add(file_id)

    if _get_file_id(STDOUT_DESCRIPTOR) in used_file_ids:
        raise InputError("standard output is redirected to one of this command's input files.")

    for path in filter(None, output_paths):
        if path == "-":
            raise InputError('this output requires a file path, got "-".')
        file_id = _get_file_id(path)
        if file_id in used_file_ids:
            raise InputError(f"{path}: this command already uses that file. Choose another path.")
        check_writable(path)
        if file_id is not None:
            used_file_ids.add(file_id)


def _get_file_id(path_or_descriptor: str | int) -> tuple[int, int] | str | None:
    """Return a value that identifies the file `path_or_descriptor`.

    It is the device and inode of a regular file, the resolved path of a file that does not exist
    yet, or None for a pipe or a device, which cannot be overwritten.
    """
    try:
        file_status = os.stat(path_or_descriptor)
    except OSError:
        return os.path.realpath(str(path_or_descriptor))
    if stat.S_ISREG(file_status.st_mode):
        return file_status.st_dev, file_status.st_ino
    return None
