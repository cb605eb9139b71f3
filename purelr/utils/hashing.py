"""The SHA-256 of a file, in constant memory."""

from __future__ import annotations

import os

CHUNK_SIZE = 1 << 20  # bytes per read, which bounds the memory of hashing


def hash_file(path: str | os.PathLike[str]) -> str:
    """Return the hexadecimal SHA-256 of the file at `path`, or raise OSError."""
    import hashlib  # This import takes longer than a small fit.

    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(CHUNK_SIZE):
            digest.update(chunk)
    return digest.hexdigest()
