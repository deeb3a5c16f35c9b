"""The helpers of Ray's own tests that other projects' tests borrow."""

from __future__ import annotations

import asyncio
import inspect
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import miniray

__all__ = [
    "Semaphore",
    "SignalActor",
    "async_wait_for_condition",
    "run_string_as_driver",
    "wait_for_condition",
]


@miniray.remote(num_cpus=0)
class SignalActor:
    """An event that tasks and actors share."""

    def __init__(self) -> None:
        self._event = asyncio.Event()
        self._waiters = 0

    def send(self, clear: bool = False) -> None:
        """Wake those who wait. With `clear`, later callers wait again."""
        self._event.set()
        if clear:
            self._event.clear()

    async def wait(self, should_wait: bool = True) -> None:
        if not should_wait:
            return
        self._waiters += 1
        try:
            await self._event.wait()
        finally:
            self._waiters -= 1

    async def cur_num_waiters(self) -> int:
        return self._waiters


@miniray.remote(num_cpus=0)
class Semaphore:
    def __init__(self, value: int = 1) -> None:
        self._permits = asyncio.Semaphore(value)

    async def acquire(self) -> None:
        await self._permits.acquire()

    async def release(self) -> None:
        self._permits.release()

    async def locked(self) -> bool:
        return self._permits.locked()


def wait_for_condition(
    condition_predictor: Callable[..., object],
    timeout: float = 10,
    retry_interval_ms: float = 100,
    raise_exceptions: bool = False,
    **kwargs: Any,
) -> None:
    """Call it until it gives something true. By default an exception counts as false."""
    deadline, failure = time.monotonic() + timeout, None
    while time.monotonic() <= deadline:
        try:
            if condition_predictor(**kwargs):
                return
        except Exception as error:
            if raise_exceptions:
                raise
            failure = error
        time.sleep(retry_interval_ms / 1000)
    raise _never_met(failure) from failure


async def async_wait_for_condition(
    condition_predictor: Callable[..., object],
    timeout: float = 10,
    retry_interval_ms: float = 100,
    **kwargs: Any,
) -> None:
    deadline, failure = time.monotonic() + timeout, None
    while time.monotonic() <= deadline:
        try:
            answer = condition_predictor(**kwargs)
            if await answer if inspect.iscoroutine(answer) else answer:
                return
        except Exception as error:
            failure = error
        await asyncio.sleep(retry_interval_ms / 1000)
    raise _never_met(failure) from failure


def _never_met(failure: Exception | None) -> RuntimeError:
    reason = f" Last exception: {failure!r}" if failure else ""
    return RuntimeError(f"The condition wasn't met before the timeout expired.{reason}")


def run_string_as_driver(
    driver_script: str,
    env: Mapping[str, str] | None = None,
    encode: str = "utf-8",
    timeout: float | None = 300,
) -> str:
    """Run a program, and give its stdout and stderr as one text. If it fails, print that too."""
    done = subprocess.run(
        [sys.executable, "-"],
        input=driver_script.encode(encode),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=env,
        timeout=timeout,
    )
    output = done.stdout.decode(encode)
    if done.returncode:
        print(output)
    done.check_returncode()
    return output
