"""Helpers for tests that use the data files in tests/faults."""

import csv
import json
import shlex

import pytest
from helpers import FAULTS_DIRECTORY, run_json

import purelr

BOOLEAN_CELLS = {"TRUE": True, "FALSE": False}


def split_arguments(command):
    """Split `command` as a shell does, and replace each file name in tests/faults with its path."""
    arguments = []
    for argument in shlex.split(command):
        path = FAULTS_DIRECTORY / argument
        arguments.append(path if path.is_file() else argument)
    return arguments


def run_fit_json(command):
    """Return the JSON output of `purelr fit` with the arguments in the string `command`."""
    return run_json("fit", *split_arguments(command))


def load_typed_columns(name="mixed.csv"):
    """Return the columns of the file `name`, with the types that pandas would infer."""
    header, *rows = csv.reader((FAULTS_DIRECTORY / name).read_text().splitlines())
    return {key: list(map(_parse_cell, cells)) for key, cells in zip(header, zip(*rows))}


def _parse_cell(cell):
    if cell.isalpha():
        return BOOLEAN_CELLS.get(cell, cell)
    return json.loads(cell)


def expect_input_error(message):
    """Return a context manager that requires an InputError matching the regex `message`."""
    return pytest.raises(purelr.InputError, match=message)
