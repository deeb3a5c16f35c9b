"""The tasks and actors of the soak."""

import asyncio
import ctypes
import os
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

import numpy as np

import miniray as ray

task = ray.remote(max_retries=-1)
lasting = ray.remote(max_restarts=-1, max_task_retries=-1)


def filled(number: int, length: int) -> np.ndarray:
    return np.full(length, number, np.int64)


def describe(array: np.ndarray) -> tuple[int, int, int]:
    """It tells `filled`'s arguments, unless the memory has been given to another object."""
    return int(array.min()), int(array.max()), len(array)


@task
def add(*numbers: int, seconds: float = 0) -> int:
    if seconds:
        time.sleep(seconds)
    return sum(numbers)


@task
def fibonacci(n: int) -> int:
    return n if n < 2 else sum(ray.get([fibonacci.remote(n - 1), fibonacci.remote(n - 2)]))


@task
def fail(number: int) -> None:
    raise KeyError(number)


@ray.remote(max_retries=-1, retry_exceptions=[FileNotFoundError])
def succeed_at_second_attempt(mark: str, number: int) -> int:
    if not os.path.exists(mark):
        open(mark, "w").close()
        raise FileNotFoundError(mark)
    return number


@task
def make_array(number: int, length: int) -> np.ndarray:
    return filled(number, length)


@task
def describe_array(array: np.ndarray) -> tuple[int, int, int]:
    return describe(array)


@task
def describe_inside(box: dict[str, Any]) -> tuple[int, int, int]:
    return describe(ray.get(box["ref"]))


@task
def box_array(number: int, length: int, pending: bool) -> dict[str, Any]:
    return {
        "ref": make_array.remote(number, length) if pending else ray.put(filled(number, length))
    }


@task
def count_up(start: int, count: int, length: int) -> Iterator[np.ndarray]:
    for number in range(start, start + count):
        yield filled(number, length)


@task
def never_end(nested: bool) -> None:
    if nested:
        ray.get(never_end.remote(False))
    while True:
        time.sleep(0.005)


@task
def ask(actor: Any, number: int) -> int:
    answer: int = ray.get(actor.echo.remote(number))
    return answer


@task
def print_lines(lines: list[str]) -> None:
    for line in lines:
        print(line)


@ray.remote
class Caller:
    def call_and_stall(
        self,
        actors: list[Any],
        numbers: Sequence[int],
        length: int,
        gate: str,
        fifo: str,
        hold_gil: bool,
    ) -> list[tuple[int, int, int]]:
        """The replies start when `gate` goes, and the stall ends when `fifo` is closed."""
        ray.get([actor.pid.remote() for actor in actors])  # so that each call is sent at once
        refs = [actor.array_after.remote(gate, n, length) for actor in actors for n in numbers]
        library = (ctypes.PyDLL if hold_gil else ctypes.CDLL)(None)
        with open(fifo, "rb") as stall:
            library.read(stall.fileno(), ctypes.create_string_buffer(1), ctypes.c_size_t(1))
        return [describe(array) for array in ray.get(refs)]

    def pid(self) -> int:
        return os.getpid()


@lasting
class Ledger:
    def __init__(self) -> None:
        self._last: int | None = None

    def append(self, number: int) -> tuple[int, int | None]:
        """This process, and the number that it was given before."""
        before, self._last = self._last, number
        return os.getpid(), before

    def echo(self, value: Any) -> Any:
        return value

    def array_after(self, gate: str, number: int, length: int) -> np.ndarray:
        while os.path.exists(gate):
            time.sleep(0.005)
        return filled(number, length)

    def pid(self) -> int:
        return os.getpid()


@lasting
class Waiter:
    async def echo(self, value: Any, seconds: float = 0) -> Any:
        await asyncio.sleep(seconds)
        return value

    async def array_after(self, gate: str, number: int, length: int) -> np.ndarray:
        while os.path.exists(gate):
            await asyncio.sleep(0.005)
        return filled(number, length)

    async def describe_inside(self, box: dict[str, Any]) -> tuple[int, int, int]:
        return describe(await box["ref"])

    async def count_up(self, start: int, count: int, length: int) -> AsyncIterator[np.ndarray]:
        for number in range(start, start + count):
            yield filled(number, length)

    async def never_end(self) -> None:
        await asyncio.Event().wait()

    async def pid(self) -> int:
        return os.getpid()
