"""The version of purelr."""

__version__ = "0.5.0"
