"""The options of the commands that read a table, shared by the command line and the Python API.

Read `definitions.py` first.

definitions           `Options`: each option's type, default and help, and their conflicts
validators            `OptionType`: validation of a Python value, and parsing of an argument
penalty_suggestion    the penalty that an error suggests
"""
