"""`python -m bench.scale.cases NAME SIZE` measures one case, on a runtime of its own."""

import contextlib
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import miniray as ray
from bench import child, processes
from bench.fresh import MeasurementError

_SOFT_DESCRIPTOR_LIMIT = 1024


class Meter:
    """Adds up the timed spans, and notes the most memory in use at the end of any."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.bytes = 0
        self._at_rest = self._in_use()

    @staticmethod
    def _in_use() -> int:
        return processes.pss_bytes(processes.family(os.getpid()))

    @contextlib.contextmanager
    def span(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - began
        self.bytes = max(self.bytes, self._in_use() - self._at_rest)


@ray.remote
def _total(*numbers: int) -> int:
    return sum(numbers)


@ray.remote
def _count(count: int) -> list[int]:
    return list(range(count))


@ray.remote
def _occupy_until(path: str) -> None:
    while os.path.exists(path):
        time.sleep(0.005)


@ray.remote
def _count_ones(array: np.ndarray) -> int:
    return int(np.count_nonzero(array))


@ray.remote
class _Actor:
    def pid(self) -> int:
        return os.getpid()


def _arguments(size: int, meter: Meter) -> bool:
    with meter.span():
        refs = [ray.put(1) for _ in range(size)]
        total = ray.get(_total.remote(*refs))
    return total == size


def _returns(size: int, meter: Meter) -> bool:
    with meter.span():
        refs: Any = _count.options(num_returns=size).remote(size)
        values = ray.get(refs)
    return values == list(range(size))


def _one_get(size: int, meter: Meter) -> bool:
    """Each is large enough for the object store."""
    with meter.span():
        refs = [ray.put(np.full(13_000, number)) for number in range(size)]
        smallest = [array.min() for array in ray.get(refs)]
    return smallest == list(range(size))


def _queued_tasks(size: int, meter: Meter) -> bool:
    with tempfile.NamedTemporaryFile() as gate:
        blockers = [_occupy_until.remote(gate.name) for _ in range(2)]
        with meter.span():
            refs = [_total.remote(number) for number in range(size)]
        all_queued = not ray.wait(refs[:1], timeout=0)[0]
    with meter.span():
        ray.get(blockers)
        values = ray.get(refs)
    return all_queued and values == list(range(size))


def _one_object(size: int, meter: Meter) -> bool:
    array = np.ones(size, np.uint8)
    with meter.span():
        ref = ray.put(array)
        del array
        counted = ray.get(_count_ones.remote(ref))
    return counted == size and ray.get(ref)[-1] == 1


def _live_actors(size: int, meter: Meter) -> bool:
    with meter.span():
        actors = [_Actor.remote() for _ in range(size)]  # type: ignore[attr-defined]
        pids = ray.get([actor.pid.remote() for actor in actors])
    return len(set(pids)) == size


class Case(NamedTuple):
    what: str
    size: int
    run: Callable[[int, Meter], bool]  # whether the answer was right


CASES = {
    "arguments": Case("refs as one task's arguments", 10_000, _arguments),
    "returns": Case("results of one task", 3_000, _returns),
    "get": Case("objects of 104 KB in one `get`", 10_000, _one_get),
    "tasks": Case("queued tasks", 1_000_000, _queued_tasks),
    "object": Case("bytes in one object", 4_400_000_000, _one_object),
    "actors": Case("live actors", 200, _live_actors),
}


def measure(name: str, size: int) -> tuple[float, int]:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(_SOFT_DESCRIPTOR_LIMIT, hard), hard))
    ray.init(num_cpus=2, object_store_memory=CASES["object"].size + 2**20)
    ray.get([_count_ones.remote(np.ones(1)) for _ in range(100)])
    processes.wait_until_quiet(os.getpid())
    meter = Meter()
    if not CASES[name].run(size, meter):
        raise MeasurementError(f"{name} gave a wrong answer at {size:,}")
    return meter.seconds, meter.bytes


if __name__ == "__main__":
    child.report(measure(sys.argv[1], int(sys.argv[2])))
