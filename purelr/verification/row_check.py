"""Decides whether same_rows.py can confirm a certificate, by running it.

purelr accepts more file formats and cell values than that checker does. Running the checker finds
every such input, without a list of them that would have to follow each change to the readers.
"""

from __future__ import annotations

import csv
import io
from contextlib import redirect_stderr

from purelr import same_rows
from purelr.verification.certificate_writer import build_certificate
from purelr.verification.verifier import VerificationContext

# The checker runs with this default of the csv module, which purelr's reader increases.
DEFAULT_FIELD_SIZE_LIMIT = 131_072


def find_row_check_error(context: VerificationContext, table_path: str) -> str | None:
    """Return the error of same_rows.py for `context` and `table_path`, or None if it passes."""
    certificate = build_certificate(context.prepared, context.proof, context.model)
    stderr = io.StringIO()
    previous_limit = csv.field_size_limit(DEFAULT_FIELD_SIZE_LIMIT)
    try:
        with redirect_stderr(stderr):
            same_rows.check_table(certificate, table_path)
    except SystemExit:
        return stderr.getvalue().strip()
    except Exception as error:  # As in `same_rows.main`, any error means that nothing was checked.
        return f"NOT CHECKED: {type(error).__name__}: {str(error)!a}."
    finally:
        csv.field_size_limit(previous_limit)
    return None
