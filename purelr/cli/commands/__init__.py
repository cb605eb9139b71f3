"""One module for each command. Read `fit.py` first.

A module's docstring is the description in its `--help`. Its `add_arguments(parser)` defines the
arguments, and its `run(args)` runs the command and returns the exit status.
"""
