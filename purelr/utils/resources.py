"""Read the files distributed with purelr, from a source checkout, an installation or a zip file."""

from __future__ import annotations

import os

PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def read_resource(*parts: str, directory: str = "data") -> bytes:
    """Return the content of the file whose path components are `parts`, relative to `directory`."""
    package_parent = os.path.dirname(PACKAGE_DIRECTORY)
    # An installation has `data/` inside the package, and a source checkout has it one level up.
    for parent in (PACKAGE_DIRECTORY, package_parent):
        if os.path.isdir(os.path.join(parent, directory)):
            with open(os.path.join(parent, directory, *parts), "rb") as file:
                return file.read()

    from zipimport import zipimporter  # A minimal Python cannot import `zipfile`.

    return zipimporter(package_parent).get_data(os.path.join("purelr", directory, *parts))
