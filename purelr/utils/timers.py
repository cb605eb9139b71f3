"""Repeating timers on background threads, which can all be suspended while the process forks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_running_timers: list[RepeatingTimer] = []


class RepeatingTimer:
    """Calls `callback` every `interval_seconds`, from `start` until `stop`."""

    def __init__(self, callback: Callable[[], None], interval_seconds: float) -> None:
        self._callback = callback
        self._interval_seconds = interval_seconds

    def start(self) -> None:
        """Start the background thread."""
        import threading  # Most commands start no timer, and this import is slow.

        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._call_until_stopped, daemon=True)
        self._thread.start()
        _running_timers.append(self)

    def stop(self) -> None:
        """Stop the background thread, and wait for it to exit."""
        self._stop_event.set()
        self._thread.join()
        _running_timers.remove(self)

    def _call_until_stopped(self) -> None:
        while not self._stop_event.wait(self._interval_seconds):
            self._callback()


@contextmanager
def suspend_timers() -> Iterator[None]:
    """Stop the thread of every running timer, and start it again when the `with` block ends."""
    timers = list(_running_timers)
    for timer in timers:
        timer.stop()
    try:
        yield
    finally:
        for timer in timers:
            timer.start()
