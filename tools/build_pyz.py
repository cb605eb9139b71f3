"""Build purelr.pyz in the current directory: the package and its data as one executable file."""

import shutil
import tempfile
import zipapp
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

with tempfile.TemporaryDirectory() as directory_name:
    staging_directory = Path(directory_name)
    shutil.copytree(
        ROOT / "purelr", staging_directory / "purelr", ignore=shutil.ignore_patterns("__pycache__")
    )
    shutil.copytree(ROOT / "data", staging_directory / "purelr/data")
    shutil.copy(ROOT / "LICENSE", staging_directory)
    # The __main__.py that zipapp can generate would discard the exit status.
    shutil.copy(ROOT / "purelr/__main__.py", staging_directory)
    zipapp.create_archive(
        staging_directory, target="purelr.pyz", interpreter="/usr/bin/env python3", compressed=True
    )
