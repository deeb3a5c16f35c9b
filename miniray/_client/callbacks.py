"""Waiting for refs without blocking: `await`, futures and callbacks."""

from __future__ import annotations

import contextlib
import functools
import queue
import signal
import threading
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from miniray._client import output
from miniray._client.refs import ObjectRef
from miniray.exceptions import RayTaskError

if TYPE_CHECKING:
    import asyncio
    import concurrent.futures

    from miniray._client.client import Client


class Callbacks:
    """Users' callbacks get a thread of their own, so that one may block, or call `get`."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    async def ready(self, ref: ObjectRef[Any]) -> None:
        if ref._value is None:
            import asyncio

            loop = asyncio.get_running_loop()
            future = loop.create_future()
            self._when_ready(ref, functools.partial(_wake_from_thread, loop, future))
            await future

    async def value(self, ref: ObjectRef[Any]) -> Any:
        await self.ready(ref)
        return self._client.value_of(ref)

    def future(self, ref: ObjectRef[Any]) -> concurrent.futures.Future[Any]:

        from miniray._client.futures import RefFuture

        future = RefFuture(ref)

        self._when_ready(ref, functools.partial(self.run, future.settle))
        return future

    def on_completed(self, ref: ObjectRef[Any], callback: Callable[[Any], object]) -> None:
        def report() -> None:
            try:
                outcome = self._client.value_of(ref)
            except RayTaskError as error:
                outcome = RayTaskError.__new__(RayTaskError)
                outcome.__dict__.update(error.__dict__)
            except Exception as error:
                outcome = error
            callback(outcome)

        self._when_ready(ref, functools.partial(self.run, report))

    def _when_ready(self, ref: ObjectRef[Any], job: Callable[[], object]) -> None:
        client = self._client
        client.check_open()
        if ref._call is None:
            client.objects.request((ref,))
        client.watch(ref, job)
        client.steward.read_replies_now()

    def run(self, job: Callable[[], object]) -> None:
        """The client's lock must be held."""
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="miniray-callbacks")
            self._thread.daemon = True
            self._thread.start()
        self._jobs.put(job)

    def _serve(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, ())  # the steward's would reach subprocesses
        while job := self._jobs.get():
            try:
                job()
            except BaseException:
                output.report(traceback.format_exc())
            del job

    def close(self) -> None:
        self._jobs.put(None)
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join(timeout=1)  # a callback that blocks must not hold up shutdown


def _wake_from_thread(loop: asyncio.AbstractEventLoop, future: asyncio.Future[None]) -> None:
    with contextlib.suppress(RuntimeError):  # the loop has closed
        loop.call_soon_threadsafe(_wake, future)


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
