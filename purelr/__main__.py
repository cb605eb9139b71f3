"""The entry point of `python -m purelr`."""

import sys

from purelr.cli import main

if __name__ == "__main__":
    sys.exit(main())
