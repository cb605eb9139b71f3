"""Fixtures that are available to every test."""

import pytest
from reading import read_dataset


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text or bytes to a temporary file, and returns its path."""

    def write_content(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@pytest.fixture
def read_file(write_file):
    """A function that writes text or bytes to a temporary file, and reads it as a Dataset."""

    def read_content(content, name="t.csv", **keywords):
        return read_dataset(write_file(content, name), **keywords)

    return read_content
