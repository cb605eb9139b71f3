"""Refits are bit-identical for any number of processes, and no worker outlives its command."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import ROOT, generate_sample, run_command, write_csv

import purelr
from purelr.utils import parallel

multiprocessing = pytest.importorskip("multiprocessing")

START_METHODS = multiprocessing.get_all_start_methods()
TIMEOUT_SECONDS = 60
MAX_PID = 2**22  # Linux process IDs wrap around at or below this value.
# The parent and two workers, plus a resource tracker and a fork server if the method needs them.
PROCESS_COUNTS = {"fork": 3, "spawn": 4, "forkserver": 5}
# The first argument is the start method, and the rest are a command. Even a short job gets workers.
LAUNCHER_SCRIPT = """if True:
    import multiprocessing, signal, sys
    from purelr.cli import main
    from purelr.utils import parallel
    multiprocessing.set_start_method(sys.argv.pop(1))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    parallel.MIN_PARALLEL_SECONDS = 0
    sys.exit(main())
"""


def write_sample_csv(directory, row_count, feature_count):
    X, y = generate_sample(0, row_count, feature_count, coefficient_scale=0.2)
    header = [*range(100, 100 + feature_count), "y"]
    rows = [[*row, label] for row, label in zip(X, y)]
    return write_csv(directory / "t.csv", header, rows)


def make_tasks():
    """Return three tasks that return their process ID and a count. The first counts its calls."""
    calls = []

    def run_stateful_task(argument):
        calls.append(argument)
        if argument == "raise":
            raise purelr.InputError("invalid.", [{"l2": 1}])
        return os.getpid(), len(calls)

    def run_stateless_task(argument):
        return os.getpid(), 0

    return [run_stateful_task, run_stateless_task, run_stateless_task]


def list_session_pids(session_id):
    """Return the IDs of the processes in the session `session_id`, except zombies."""
    pids = []
    for directory in Path("/proc").glob("[0-9]*"):
        try:
            fields = (directory / "stat").read_text().rpartition(")")[2].split()
        except OSError:  # The process has exited.
            continue
        state, _, _, process_session_id, *_ = fields
        if int(process_session_id) == session_id and state != "Z":
            pids.append(int(directory.name))
    return pids


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def send_signal(process, event):
    """Send the signal for `event` to `process`, to its process group or to its newest worker."""
    if event == "Ctrl-C":
        os.killpg(process.pid, signal.SIGINT)
    elif event == "SIGTERM":
        process.terminate()
    elif event == "worker killed":
        pids = list_session_pids(process.pid)
        newest_pid = max(pids, key=lambda pid: (pid - process.pid) % MAX_PID)
        os.kill(newest_pid, signal.SIGKILL)
    else:
        time.sleep(0.3)  # The parent must have finished starting the workers.
        os.kill(process.pid, signal.SIGKILL)


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["--tests --profile", "--l1 cv", "--l2 cv --folds 13"])
@pytest.mark.parametrize("start_method", START_METHODS)
def test_fit_with_workers_matches_single_process_exactly(tmp_path, start_method, flags):
    path = write_sample_csv(tmp_path, row_count=150, feature_count=4)
    arguments = ["fit", path, "--json", *flags.split()]
    command = [sys.executable, "-c", LAUNCHER_SCRIPT, start_method, *arguments, "--jobs", "3"]
    expected = run_command(*arguments, "--jobs", 1).stdout
    assert subprocess.check_output(command, cwd=ROOT, text=True) == expected


def test_task_pool_short_job_starts_no_process():
    with parallel.open_task_pool(make_tasks, jobs=4) as run_round:
        assert {pid for pid, _ in run_round(None)} == {os.getpid()}


@pytest.mark.slow
def test_task_pool_long_job_transfers_state_and_errors(monkeypatch):
    monkeypatch.setattr(parallel, "MIN_PARALLEL_SECONDS", 0)
    monkeypatch.syspath_prepend(ROOT / "tests/utils")
    import test_parallel  # A spawned worker must be able to import `make_tasks` by name.

    with parallel.open_task_pool(test_parallel.make_tasks, jobs=2, round_count=3) as run_round:
        first_round = list(run_round(1))
        assert first_round[0] == (os.getpid(), 1)

        (first_pid, call_count), (second_pid, _), (third_pid, _) = run_round(2)
        assert call_count == 2
        assert first_pid == third_pid
        assert len({first_pid, second_pid, os.getpid()}) == 3

        with pytest.raises(purelr.InputError) as error_info:
            list(run_round("raise"))
    assert error_info.value.remedies == [{"l2": 1}]
    assert not multiprocessing.active_children()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems spawn")
def test_task_pool_on_linux_forks_by_default():
    # Any other start method would fail to pickle the lambda.
    script = """if True:
        import os
        from purelr.utils import parallel
        parallel.MIN_PARALLEL_SECONDS = 0
        with parallel.open_task_pool(lambda: [lambda _: os.getpid()] * 3, jobs=2) as run_round:
            print(len(set(run_round(None))))
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "3\n"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems spawn")
def test_start_method_is_fork_only_without_other_threads():
    script = """if True:
        import os, time
        from purelr.utils import parallel, timers
        timer = timers.RepeatingTimer(lambda: None, interval_seconds=1)
        timer.start()
        print(parallel._select_start_method())
        with timers.suspend_timers():
            while len(os.listdir("/proc/self/task")) > 1:  # A joined thread may still be exiting.
                time.sleep(0.001)
            print(parallel._select_start_method())
        print(parallel._select_start_method())
    """
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, cwd=ROOT, text=True, timeout=TIMEOUT_SECONDS)
    assert output.split() == ["spawn", "fork", "spawn"]


@pytest.mark.skipif(sys.platform != "linux", reason="forks the outer pool")
def test_task_pool_inside_worker_process_runs_sequentially():
    script = """if True:
        import multiprocessing, os
        from purelr.utils import parallel
        parallel.MIN_PARALLEL_SECONDS = 0
        def count_processes():
            with parallel.open_task_pool(lambda: [lambda _: os.getpid()] * 3, jobs=2) as run_round:
                return len(set(run_round(None)))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(count_processes))
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "1\n"


def test_task_pool_when_process_creation_fails_runs_sequentially(monkeypatch):
    def raise_os_error(process):
        raise BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

    monkeypatch.setattr(parallel, "MIN_PARALLEL_SECONDS", 0)
    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", raise_os_error)
    with parallel.open_task_pool(make_tasks, jobs=4) as run_round:
        assert [pid for pid, _ in run_round(None)] == [os.getpid()] * 3


@pytest.mark.skipif(sys.version_info < (3, 13), reason="PYTHON_CPU_COUNT is new in Python 3.13")
def test_count_usable_cpus_honors_environment_variable(monkeypatch):
    monkeypatch.setenv("PYTHON_CPU_COUNT", "37")
    script = "from purelr.utils import parallel; print(parallel.count_usable_cpus())"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "37\n"


def test_task_pool_without_multiprocessing_runs_sequentially(monkeypatch):
    monkeypatch.setattr(parallel, "MIN_PARALLEL_SECONDS", 0)
    for module_name in ("multiprocessing", "multiprocessing.resource_tracker"):
        monkeypatch.setitem(sys.modules, module_name, None)
    with parallel.open_task_pool(make_tasks, jobs=4) as run_round:
        assert [pid for pid, _ in run_round(None)] == [os.getpid()] * 3


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "event, expected_status, expected_line_count",
    [("Ctrl-C", 130, 1), ("SIGTERM", 143, 1), ("worker killed", 2, 1), ("parent killed", -9, 0)],
)
@pytest.mark.parametrize("start_method", START_METHODS)
def test_fit_after_signal_leaves_no_process_or_file(
    tmp_path, start_method, event, expected_status, expected_line_count
):
    path = write_sample_csv(tmp_path, row_count=1000, feature_count=10)
    flags = ["--l2", "cv", "--folds", "1000", "--jobs", "2", "--out", tmp_path / "model.json"]
    command = [sys.executable, "-c", LAUNCHER_SCRIPT, start_method, "fit", path, *flags]
    with subprocess.Popen(
        command, cwd=ROOT, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        wait_until(lambda: len(list_session_pids(process.pid)) == PROCESS_COUNTS[start_method])
        send_signal(process, event)
        try:
            _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            process.kill()
    assert process.returncode == expected_status, stderr
    assert stderr.count("\n") == expected_line_count, stderr
    wait_until(lambda: not list_session_pids(process.pid))
    assert list(tmp_path.iterdir()) == [path]
