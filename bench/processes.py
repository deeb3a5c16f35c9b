"""What a process and its descendants use."""

import contextlib
import time

import psutil

_QUIET_WINDOW_S = 0.1
_QUIET_CORES = 0.25


def family(pid: int) -> list[psutil.Process]:
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def pss_bytes(processes: list[psutil.Process]) -> int:
    """Proportional set size: a page that several processes share is counted once. Linux only."""
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def wait_until_quiet(pid: int, at_most_s: float = 5) -> None:
    """Let background work end, such as the start of spare workers, so that it skews no figure."""
    deadline = time.monotonic() + at_most_s
    while time.monotonic() < deadline and cores_used(pid, _QUIET_WINDOW_S) >= _QUIET_CORES:
        pass


def cores_used(pid: int, seconds: float) -> float:
    before = _cpu_seconds(pid)
    time.sleep(seconds)
    return sum(now - before.get(each, 0) for each, now in _cpu_seconds(pid).items()) / seconds


def _cpu_seconds(pid: int) -> dict[int, float]:
    seconds = {}
    for process in family(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            seconds[process.pid] = times.user + times.system
    return seconds
