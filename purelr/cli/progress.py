"""A progress line on standard error, for work that takes more than a second."""

from __future__ import annotations

import sys
import time

from purelr.cli.output import CONTROL_CHARACTER_ESCAPES, ERASE_LINE, MAX_STATUS_WIDTH

INITIAL_DELAY_SECONDS = 1.0  # Faster commands print no progress line.
REFRESH_INTERVAL_SECONDS = 0.25


class Progress:
    """A context manager that displays the elapsed time and `status` from a background thread.

    It displays nothing unless `enabled` is true and standard error is a terminal.
    """

    def __init__(self, status: str, enabled: bool = True) -> None:
        self.status = status
        self._is_enabled = enabled and sys.stderr.isatty()

    def set_status(self, status: str) -> None:
        """Display `status` from the next refresh on."""
        self.status = status

    def __enter__(self) -> Progress:
        if self._is_enabled:
            from purelr.utils.timers import RepeatingTimer

            self._start_time = time.monotonic()
            self._is_displayed = False
            self._timer = RepeatingTimer(self._redraw_line, REFRESH_INTERVAL_SECONDS)
            self._timer.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._is_enabled:
            self._timer.stop()
            if self._is_displayed:
                _replace_line("")

    def _redraw_line(self) -> None:
        """Display the elapsed time and the status, once INITIAL_DELAY_SECONDS have passed."""
        elapsed_seconds = time.monotonic() - self._start_time
        if elapsed_seconds >= INITIAL_DELAY_SECONDS:
            _replace_line(f"{elapsed_seconds:.0f} s: {self.status}")
            self._is_displayed = True


def _replace_line(text: str) -> None:
    """Replace the terminal's current line with `text`."""
    line = text.translate(CONTROL_CHARACTER_ESCAPES)[:MAX_STATUS_WIDTH]
    print(ERASE_LINE + line, end="", file=sys.stderr, flush=True)
