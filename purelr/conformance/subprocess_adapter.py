"""The adapter for a port that is a program, which reads requests and writes replies as lines.

Every wait has a timeout and every buffer has a limit, so a defective port cannot hang `check` or
exhaust its memory.
"""

from __future__ import annotations

import contextlib
import io
import os
import queue
import signal
import subprocess
import sys
from threading import Thread
from typing import IO

from purelr.conformance.protocol import (
    OPERATIONS,
    PORT_OPTIONS,
    Capabilities,
    InvalidReplyError,
    PortTerminatedError,
    Reply,
    Request,
    ToleranceProfile,
)
from purelr.errors import InputError, quote_value

# The tokens that the reply to `hello` may contain in addition to operations.
HELLO_TOKENS = (*PORT_OPTIONS, "float32", "ties-positive", "ties-any")

# A reply is too long if it exceeds both MAX_REPLY_BYTES and this many bytes per expected value.
MAX_BYTES_PER_VALUE = 50
MAX_REPLY_BYTES = 1 << 24
MAX_QUEUED_REPLIES = 2  # This blocks a port that writes lines without waiting for requests.
MAX_ERROR_REPLY_CHARACTERS = 300  # of a reply `error TEXT`, in the report
MAX_STDERR_BYTES = 1000  # retained from the end of standard error, to show if the port terminates
STDERR_CHUNK_BYTES = 1 << 16

# All of these times are in seconds.
STARTUP_TIMEOUT = 5  # added for `hello`, since the program must also start
EXIT_TIMEOUT = 1  # for the exit status, after standard output has closed
EXTRA_OUTPUT_TIMEOUT = 0.2  # for a surplus line, after the last reply
STDERR_TIMEOUT = 0.5  # for the rest of standard error, after the port is killed
# A larger table is allowed one timeout for every so many rows or cells.
ROWS_PER_TIMEOUT = 10_000
CELLS_PER_TIMEOUT = 200_000

END_OF_STREAM = b""  # in either queue


class SubprocessAdapter:
    """Starts `command`, and exchanges lines with it. `timeout` is the seconds allowed per reply.

    A thread serves each of the three pipes, so the caller blocks only on a queue, with a timeout.
    Call `perform_handshake` first, and always call `kill_process` last.
    """

    def __init__(self, command: list[str], timeout: float) -> None:
        try:
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # Its child processes can then be killed with it.
            )
        except OSError as error:
            raise InputError(f"cannot start {command[0]}: {error.strerror}.") from None

        self.capabilities: Capabilities = {}
        self._base_timeout = timeout
        self._reply_timeout = timeout  # for the current request
        self._max_reply_bytes = MAX_REPLY_BYTES  # for the current request
        self._is_terminated = False
        self._request_lines: queue.Queue[bytes] = queue.Queue()
        self._reply_lines: queue.Queue[bytes] = queue.Queue(maxsize=MAX_QUEUED_REPLIES)
        self._stderr_tail = b""

        process = self._process
        self._stderr_thread = Thread(target=self._read_stderr, args=[process.stderr], daemon=True)
        self._stderr_thread.start()
        Thread(target=self._write_requests, args=[process.stdin], daemon=True).start()
        Thread(target=self._read_replies, args=[process.stdout], daemon=True).start()

    def perform_handshake(self, profile: ToleranceProfile) -> ToleranceProfile:
        """Send `hello` and set `capabilities`. Return `profile` with the declared settings."""
        self._request_lines.put(b"hello\n")
        reply = self._read_line(timeout=2 * self._base_timeout + STARTUP_TIMEOUT)
        tokens = set(reply.split())
        if tokens.isdisjoint(OPERATIONS) or not tokens <= {*OPERATIONS, *HELLO_TOKENS}:
            raise self._terminate_with_error(
                f"the reply to `hello` is {quote_value(reply)}. It must declare at least one of "
                f"{', '.join(OPERATIONS)}, and may add only {', '.join(HELLO_TOKENS)}."
            )
        if "ties-positive" in tokens and "ties-any" in tokens:
            raise self._terminate_with_error(
                "the reply to `hello` declares both ties-positive and ties-any. Declare only one."
            )

        self.capabilities = {
            operation: tokens.intersection(PORT_OPTIONS)
            for operation in OPERATIONS
            if operation in tokens
        }
        if "ties-positive" in tokens:
            profile = profile._replace(ties="positive")
        elif "ties-any" in tokens:
            profile = profile._replace(ties="any")
        return profile._replace(float32="float32" in tokens)

    def send_request(self, request: Request) -> None:
        """Queue `request` for the port, and set the limits on its reply. This does not block."""
        m = request.row_count
        n = request.column_count
        timeout_multiplier = max(1, m // ROWS_PER_TIMEOUT, m * n // CELLS_PER_TIMEOUT)
        self._reply_timeout = self._base_timeout * timeout_multiplier
        max_value_count = max(m, n) * len(request.theta)
        self._max_reply_bytes = max(MAX_REPLY_BYTES, MAX_BYTES_PER_VALUE * max_value_count)
        self._request_lines.put(request.format_line().encode() + b"\n")

    def receive_reply(self) -> Reply:
        """Return the numbers in the port's next line, or None for `none`.

        Raises InvalidReplyError for any other line, and PortTerminatedError if there is no line.
        """
        line = self._read_line(self._reply_timeout)
        if line == "none":
            return None
        tokens = line.split()
        if tokens and tokens[0] == "error":
            raise InvalidReplyError(f"the port replied: {line[:MAX_ERROR_REPLY_CHARACTERS]}")
        try:
            return list(map(float, tokens))
        except ValueError:
            message = f"expected numbers separated by spaces, got {quote_value(line)}"
            raise InvalidReplyError(message) from None

    def close_and_wait(self) -> None:
        """Close the port's input. Raise PortTerminatedError unless it exits silently with 0."""
        if self._is_terminated:
            return
        self._request_lines.put(END_OF_STREAM)
        with contextlib.suppress(queue.Empty):
            if self._reply_lines.get(timeout=EXTRA_OUTPUT_TIMEOUT).strip():
                raise self._terminate_with_error(
                    "the port wrote more lines than there were requests. "
                    "Write log messages to standard error."
                )
        exit_description = self._wait_for_exit(self._base_timeout)
        if self._process.returncode != 0:
            raise self._terminate_with_error(
                "the port must exit with status 0 at the end of its input, "
                f"but it {exit_description}."
            )

    def kill_process(self) -> None:
        """Kill the port and its child processes, if they are still running."""
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _read_line(self, timeout: float) -> str:
        """Return the port's next line, stripped, waiting for at most `timeout` seconds."""
        if self._is_terminated:
            raise PortTerminatedError
        try:
            line = self._reply_lines.get(timeout=timeout)
        except queue.Empty:
            raise self._terminate_with_error(
                f"timed out: no reply within {timeout:g} s. End each reply with a newline and "
                "flush it, as with fflush(stdout), or increase the timeout."
            ) from None
        if len(line) >= MAX_REPLY_BYTES and not line.endswith(b"\n"):
            raise self._terminate_with_error(
                f"the reply exceeds the size limit: no newline within {len(line):,} bytes."
            )
        if line == END_OF_STREAM:
            exit_description = self._wait_for_exit(EXIT_TIMEOUT)
            raise self._terminate_with_error(f"the port {exit_description} without replying.")
        return line.decode(errors="replace").strip()

    def _wait_for_exit(self, timeout: float) -> str:
        """Wait `timeout` seconds for the port to exit, and return a description of what it did."""
        try:
            status = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            return "kept running"
        return f"crashed on signal {-status}" if status < 0 else f"exited with status {status}"

    def _terminate_with_error(self, problem: str) -> PortTerminatedError:
        """Kill the port, and return an error with `problem` and the end of its standard error."""
        self._is_terminated = True
        self.kill_process()
        self._stderr_thread.join(STDERR_TIMEOUT)
        stderr_text = self._stderr_tail.decode(errors="replace").strip()
        if stderr_text:
            problem += " Its standard error ends with:"
            problem += "".join(f"\n    | {line}" for line in stderr_text.split("\n"))
        return PortTerminatedError(problem)

    # Each of the following methods runs in a thread of its own.

    def _write_requests(self, stdin: IO[bytes]) -> None:
        with contextlib.suppress(OSError), stdin:
            for line in iter(self._request_lines.get, END_OF_STREAM):
                while line:  # An unbuffered write may be partial.
                    written_count = stdin.write(line)
                    line = line[written_count:]

    def _read_replies(self, stdout: io.RawIOBase) -> None:
        reader = io.BufferedReader(stdout)
        # `peek` blocks until a reply begins. By then `send_request` has set that reply's limit.
        while reader.peek(1):
            self._reply_lines.put(reader.readline(self._max_reply_bytes))
        self._reply_lines.put(END_OF_STREAM)

    def _read_stderr(self, stderr: IO[bytes]) -> None:
        while chunk := stderr.read(STDERR_CHUNK_BYTES):
            self._stderr_tail = (self._stderr_tail + chunk)[-MAX_STDERR_BYTES:]
