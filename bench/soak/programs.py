"""The tasks and actors of the soak."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Iterator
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

    def pid(self) -> int:
        return os.getpid()


@lasting
class Waiter:
    async def echo(self, value: Any, seconds: float = 0) -> Any:
        await asyncio.sleep(seconds)
        return value

    async def describe_inside(self, box: dict[str, Any]) -> tuple[int, int, int]:
        return describe(await box["ref"])

    async def count_up(self, start: int, count: int, length: int) -> AsyncIterator[np.ndarray]:
        for number in range(start, start + count):
            yield filled(number, length)

    async def never_end(self) -> None:
        await asyncio.Event().wait()

    async def pid(self) -> int:
        return os.getpid()
