"""A process pool for independent refits. The results do not depend on the number of processes.

A *task* is a function of one argument, and a *round* calls every task with the same argument.
A task may keep state between rounds, such as a warm start, so each task is assigned to one worker:
with W workers, worker w runs the tasks w, w + W, w + 2W, and so on.
"""

from __future__ import annotations

__lazy_modules__ = ["purelr.utils.timers"]

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from purelr.utils.timers import suspend_timers

MIN_PARALLEL_SECONDS = 0.4  # For a shorter job, starting processes costs more time than it saves.

Task = Callable[[Any], Any]
TaskFactory = Callable[[], Sequence[Task]]


def count_usable_cpus() -> int:
    """Return the number of CPUs that this process may use."""
    if sys.version_info >= (3, 13):  # This also honors PYTHON_CPU_COUNT.
        return os.process_cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def open_task_pool(
    make_tasks: TaskFactory, jobs: int, round_count: int = 1
) -> Iterator[Callable[[Any], Iterator[Any]]]:
    """Yield a function that runs one round with its argument, and yields the results in task order.

    `make_tasks` returns the tasks, and must be picklable. `round_count` is the expected number of
    rounds. The tasks run in this process until the estimated duration of the job exceeds
    MIN_PARALLEL_SECONDS, and then in at most `jobs` worker processes. They stay in this process if
    it cannot start workers.
    """
    pool = _TaskPool(make_tasks, jobs, round_count)
    try:
        yield pool.run_round
    finally:
        pool.kill_workers()


class _TaskPool:
    """The tasks and the workers of one `open_task_pool` call."""

    def __init__(self, make_tasks: TaskFactory, jobs: int, round_count: int) -> None:
        self._make_tasks = make_tasks
        self._max_worker_count = jobs
        self._round_count = round_count
        self._tasks = make_tasks()
        # The task index and the argument of each call that ran in this process.
        self._call_history: list[tuple[int, Any]] = []
        # Each worker's process, and the parent's end of its pipe.
        self._workers: list[tuple[Any, Any]] = []
        self._start_time = time.perf_counter()

    def run_round(self, argument: Any) -> Iterator[Any]:
        """Call every task with `argument`, and yield the results in task order."""
        task_index = 0
        try:
            while task_index < len(self._tasks) and not self._workers:
                yield self._tasks[task_index](argument)
                self._call_history.append((task_index, argument))
                task_index += 1
                self._start_workers_if_slow(next_task_index=task_index)
            yield from self._run_in_workers(task_index, argument)
        except (EOFError, ConnectionError):
            message = "a worker process was killed. If memory ran out, use fewer jobs."
            raise ChildProcessError(message) from None

    def kill_workers(self) -> None:
        """Kill every worker, and wait for it to exit."""
        for process, connection in self._workers:
            process.kill()
            process.join()
            connection.close()
        self._workers.clear()

    def _run_in_workers(self, first_task_index: int, argument: Any) -> Iterator[Any]:
        """Yield the workers' results for `argument`, from the task at `first_task_index` on."""
        for _, connection in self._workers:
            connection.send((first_task_index, argument))
        for task_index in range(first_task_index, len(self._tasks)):
            _, connection = self._workers[task_index % len(self._workers)]
            result = connection.recv()
            if isinstance(result, Exception):
                raise result
            yield result

    def _start_workers_if_slow(self, next_task_index: int) -> None:
        """Start workers if the job is long, and several tasks remain at `next_task_index`."""
        elapsed_seconds = time.perf_counter() - self._start_time
        expected_call_count = self._round_count * len(self._tasks)
        estimated_seconds = elapsed_seconds * max(1, expected_call_count / len(self._call_history))

        pending_task_count = len(self._tasks)
        if self._round_count <= 1:  # The tasks that have run will not run again.
            pending_task_count -= next_task_index
        worker_count = min(self._max_worker_count, pending_task_count)

        if worker_count <= 1 or estimated_seconds <= MIN_PARALLEL_SECONDS:
            return
        self._max_worker_count = 1  # Whether or not workers start, there is no second attempt.
        try:
            with suspend_timers():
                self._start_workers(worker_count)
        except ConnectionError:  # A worker started and was killed, which `run_round` reports.
            raise
        except (ModuleNotFoundError, OSError):
            # A minimal Python has no `multiprocessing`, and a limit on processes makes fork fail.
            self.kill_workers()

    def _start_workers(self, worker_count: int) -> None:
        """Start `worker_count` workers, and give each the current state of its tasks."""
        import multiprocessing.resource_tracker

        if multiprocessing.parent_process() is not None:
            return  # This is a worker of another pool, which already occupies the CPUs.

        context: Any = multiprocessing.get_context(_select_start_method())
        is_forked = context.get_start_method() == "fork"
        if hasattr(signal, "SIG_BLOCK") and not is_forked:
            # Starting the resource tracker unblocks the signals, so it must start first.
            multiprocessing.resource_tracker.ensure_running()

        # A worker that is interrupted during startup would print a traceback. So the signals are
        # deferred until all workers have started. The parent then handles them and kills the
        # workers.
        with _defer_termination_signals():
            for worker_index in range(worker_count):
                parent_connection, worker_connection = context.Pipe()
                worker_arguments = {
                    "tasks": self._tasks if is_forked else None,
                    "task_indices": range(worker_index, len(self._tasks), worker_count),
                    "connection": worker_connection,
                    "parent_connection": parent_connection,
                }
                process = context.Process(target=_run_worker, kwargs=worker_arguments, daemon=True)
                process.start()
                worker_connection.close()
                self._workers.append((process, parent_connection))

        if not is_forked:
            # As an argument of `Process`, this data could block `start` forever if the worker died.
            for _, connection in self._workers:
                connection.send((self._make_tasks, self._call_history))


def _select_start_method() -> str:
    """Return the `multiprocessing` start method that the application has set, or else the best."""
    import multiprocessing

    application_method = multiprocessing.get_start_method(allow_none=True)
    if application_method is not None:
        return application_method
    # A forked worker inherits the data, so nothing is pickled. But it would also inherit any lock
    # that another thread holds. /proc lists every thread, including those of native libraries.
    if sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1:
        return "fork"
    return "spawn"


@contextmanager
def _defer_termination_signals() -> Iterator[None]:
    """Defer SIGINT and SIGTERM until the `with` block ends, if the platform has signal masks."""
    if not hasattr(signal, "SIG_BLOCK"):
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _run_worker(
    tasks: Sequence[Task] | None, task_indices: range, connection: Any, parent_connection: Any
) -> None:
    """Run the tasks at `task_indices` in each round, until the parent's end of `connection` closes.

    `tasks` is None unless the worker was forked.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, "SIG_UNBLOCK"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    parent_connection.close()  # Otherwise the pipe would stay open after the parent's exit.
    with suppress(EOFError, OSError):
        if tasks is None:
            make_tasks, call_history = connection.recv()
            tasks = make_tasks()
            # Replaying the parent's calls reproduces the state that its tasks have.
            for task_index, argument in call_history:
                if task_index in task_indices:
                    tasks[task_index](argument)
        while True:
            first_task_index, argument = connection.recv()
            for task_index in task_indices:
                if task_index < first_task_index:
                    continue
                try:
                    result = tasks[task_index](argument)
                except Exception as error:
                    result = error
                connection.send(result)
