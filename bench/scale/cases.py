"""`python -m bench.scale.cases NAME SIZE` measures one case, on a runtime of its own."""

import contextlib
import gc
import io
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
from miniray.util import placement_group, placement_group_table, remove_placement_group

_SOFT_DESCRIPTOR_LIMIT = 1024
_CAPTURED_BYTES = (50_000, 200_000)  # the second is large enough for the object store
_BYTES_THAT_MAY_STAY = 30_000_000
_SETTLE_SECONDS = 10


class Meter:
    """Adds up the timed spans, and notes the most memory in use at the end of any."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.bytes = 0
        self._at_rest = self._in_use()

    @staticmethod
    def _in_use() -> int:
        return processes.pss_bytes(processes.family(os.getpid()))

    def added_bytes(self) -> int:
        return self._in_use() - self._at_rest

    @contextlib.contextmanager
    def span(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - began
        self.bytes = max(self.bytes, self.added_bytes())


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

    def print_in_pieces(self, piece: str, count: int) -> None:
        for _ in range(count):
            sys.stdout.write(piece)

    def print_line(self, letter: str, length: int) -> None:
        print(letter * length)


def _eventually(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _SETTLE_SECONDS
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return met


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


def _pending_groups(size: int, meter: Meter) -> bool:
    """Two fit. They are removed oldest first, so each removal makes room for another."""
    with meter.span():
        groups = [placement_group([{"CPU": 1}]) for _ in range(size)]
        placed = groups[1].wait(_SETTLE_SECONDS)
        waiting = placement_group_table(groups[-1])["state"] == "PENDING"
    with meter.span():
        for group in groups:
            remove_placement_group(group)
        freed = _eventually(lambda: ray.available_resources().get("CPU") == 2)
    return placed and waiting and freed


def _distinct_shapes(size: int, meter: Meter) -> bool:
    with meter.span():
        refs = [_total.options(memory=1_000_000 + number).remote(number) for number in range(size)]
        values = ray.get(refs)
    return values == list(range(size))


def _call_a_closure(number: int) -> int:
    array = np.full(_CAPTURED_BYTES[number % 2] // 8, number, np.int64)
    return ray.get(ray.remote(lambda: int(array[-1])).remote())


def _dropped_functions(size: int, meter: Meter) -> bool:
    with meter.span():
        values = [_call_a_closure(number) for number in range(size)]
    gc.collect()
    if not _eventually(lambda: meter.added_bytes() < _BYTES_THAT_MAY_STAY):
        raise MeasurementError(f"{size:,} dropped functions left {meter.added_bytes():,} bytes")
    return values == list(range(size))


def _printed_by(count: int, meter: Meter, calls: Callable[[list[Any]], list[Any]]) -> list[str]:
    """The lines that the calls on so many actors print, without their prefixes."""
    actors = [_Actor.remote() for _ in range(count)]  # type: ignore[attr-defined]
    ray.get([actor.pid.remote() for actor in actors])
    with contextlib.redirect_stdout(io.StringIO()) as printed, meter.span():
        ray.get(calls(actors))
    return [line.partition(") ")[2] for line in printed.getvalue().splitlines()]


def _line_in_pieces(size: int, meter: Meter) -> bool:
    lines = _printed_by(1, meter, lambda actors: [actors[0].print_in_pieces.remote("piece", size)])
    return lines == ["piece" * size]


def _long_lines(size: int, meter: Meter) -> bool:
    letters = "abcdefghijkl"

    def calls(actors: list[Any]) -> list[Any]:
        return [actors[n % 4].print_line.remote(letter, size) for n, letter in enumerate(letters)]

    return sorted(_printed_by(4, meter, calls)) == [letter * size for letter in letters]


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
    "groups": Case("pending placement groups", 10_000, _pending_groups),
    "shapes": Case("tasks, each with its own `memory`", 5_000, _distinct_shapes),
    "functions": Case("dropped functions that captured an array", 2_000, _dropped_functions),
    "pieces": Case("writes that make one line", 1_000_000, _line_in_pieces),
    "lines": Case("bytes in each of 12 lines from 4 workers", 10_000_000, _long_lines),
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
