"""Check an adapter in this directory, as in: python3 run.py sklearn_port:saga --only 'fit/*'"""

import argparse
import importlib
import sys

import purelr


def load_port(specifier):
    """Return the port that `specifier` names, as "module" or "module:attribute"."""
    module_name, _, attribute = specifier.partition(":")
    module = importlib.import_module(module_name)
    return getattr(module, attribute) if attribute else module


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", help="a module, or module:attribute")
    parser.add_argument("--strict", action="store_true")
    parser.add_argument("--only")
    parser.add_argument("--skip", action="append")
    parser.add_argument("--tolerance", type=float)
    args = parser.parse_args()
    try:
        report = purelr.oracle.check(
            load_port(args.port),
            strict=args.strict,
            only=args.only,
            skip=args.skip,
            tolerance=args.tolerance,
        )
    except purelr.oracle.PortFailed as error:
        report = error.report
    print(report)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
