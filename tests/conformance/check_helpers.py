"""Ways to call `check` and get its report, whether or not the port passes."""

import pytest

from purelr.oracle import PortFailed, check


def get_report(port, **options):
    """Return the report of `check` on `port`, which may pass or fail."""
    try:
        return check(port, **options)
    except PortFailed as error:
        return error.report


def get_failing_report(port, **options):
    """Return the report of `check` on `port`, which must fail."""
    with pytest.raises(PortFailed) as error:
        check(port, **options)
    return error.value.report


def get_first_failure(port, **options):
    """Return the first failure that `check` reports for `port`."""
    return get_failing_report(port, **options).failures[0]
