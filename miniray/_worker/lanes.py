"""Where a concurrent actor's calls run: one lane for each concurrency group."""

from __future__ import annotations

import asyncio
import collections
import concurrent.futures
import contextvars
import queue
import threading
from collections.abc import Callable

import uvloop

from miniray._client import stacks
from miniray._client.scope import concurrent_call
from miniray._io.poller import LoopSpinner
from miniray._wire.calls import CALL_ID
from miniray._wire.framing import Frame
from miniray._worker.builtins import ActorExit
from miniray._worker.caller import Binding, Caller
from miniray._worker.executor import Executor
from miniray.exceptions import AsyncioActorExit

Work = tuple[Caller, Binding, Frame]
OnExit = Callable[[SystemExit], None]

_CANCELLING_SECONDS = 0.1


def _start_thread(target: Callable[[], object]) -> None:
    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(target,), name="miniray-lane", daemon=True).start()


class ThreadLane:
    """Up to `width` calls at once, on threads that are started as they are needed."""

    def __init__(self, executor: Executor, width: int, on_exit: OnExit) -> None:
        self._executor = executor
        self._unstarted = width
        self._on_exit = on_exit
        self._work: queue.SimpleQueue[Work | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, work: Work) -> None:
        self._work.put(work)
        if self._unstarted and not self._idle.acquire(blocking=False):
            self._unstarted -= 1
            _start_thread(self._serve)

    def _serve(self) -> None:
        try:
            while work := self._work.get():
                caller, binding, frame = work
                concurrent_call.set((frame[CALL_ID], binding.routine))
                self._executor.run(caller, binding, frame)
                del work, caller, binding, frame
                if self._unstarted:
                    self._idle.release()
        except SystemExit as request:
            self._on_exit(request)
        self._work.put(None)

    def cancel(self, call: int) -> None:
        """A thread cannot be interrupted; its call may ask whether it has been cancelled."""

    def close(self) -> None:
        self._work.put(None)


class LoopLane:
    """Up to `width` calls at once, as tasks of an event loop on a thread of its own."""

    def __init__(self, executor: Executor, width: int, on_exit: OnExit) -> None:
        self._executor = executor
        self._width = width
        self._on_exit = on_exit
        self._loop = uvloop.new_event_loop()
        stacks.loops.add(self._loop)
        self._work: collections.deque[Work] = collections.deque()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._start_due = False
        self._spinner = LoopSpinner(self._loop.call_soon)
        self._thread = 0
        self._reads = False
        _start_thread(self._serve)

    def _serve(self) -> None:
        self._thread = threading.get_ident()
        asyncio.set_event_loop(self._loop)
        try:
            self._loop.run_forever()
        except SystemExit as request:  # from a task that the actor started itself
            self._on_exit(request)
        else:
            self._end_tasks()
        self._loop.close()

    def _end_tasks(self) -> None:
        """In local mode the process goes on, where a task left pending would be reported."""
        self._width = 0
        tasks = asyncio.all_tasks(self._loop)
        for task in tasks:
            task.cancel()
        if tasks:
            self._loop.run_until_complete(asyncio.wait(tasks, timeout=_CANCELLING_SECONDS))

    def call(self, function: Callable[[], object]) -> object:
        """Run `function` on the loop, and wait for it."""
        outcome: concurrent.futures.Future[object] = concurrent.futures.Future()

        async def run() -> None:
            try:
                outcome.set_result(function())
            except BaseException as error:
                outcome.set_exception(error)

        asyncio.run_coroutine_threadsafe(run(), self._loop)
        return outcome.result()

    def register(self, fd: int, on_readable: Callable[[], None]) -> None:
        self._reads = True
        self._loop.call_soon_threadsafe(self._loop.add_reader, fd, on_readable)

    def unregister(self, fd: int) -> None:
        """On the loop's own thread."""
        self._loop.remove_reader(fd)

    def submit(self, work: Work) -> None:
        self._work.append(work)
        if threading.get_ident() == self._thread:
            self._start_waiting()
        elif not self._start_due:
            self._start_due = True
            self._loop.call_soon_threadsafe(self._start_waiting)

    def _start_waiting(self) -> None:
        self._start_due = False
        while self._work and len(self._tasks) < self._width:
            caller, binding, frame = self._work.popleft()
            self._tasks[frame[CALL_ID]] = self._loop.create_task(self._run(caller, binding, frame))

    async def _run(self, caller: Caller, binding: Binding, frame: Frame) -> None:
        call = frame[CALL_ID]
        concurrent_call.set((call, binding.routine))
        try:
            await self._executor.run_async(caller, binding, frame)
        except (SystemExit, AsyncioActorExit) as request:
            self._width = 0
            self._on_exit(request if isinstance(request, SystemExit) else ActorExit(0))
        del self._tasks[call]
        if self._work:
            self._start_waiting()
        elif self._reads:
            self._spinner.spin()

    def cancel(self, call: int) -> None:
        self._loop.call_soon_threadsafe(self._cancel, call)

    def _cancel(self, call: int) -> None:
        """A call that has not begun finds its id among the cancelled, and replies for itself."""
        task = self._tasks.get(call)
        if task and getattr(task.get_coro(), "cr_await", None):
            task.cancel()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)


Lane = ThreadLane | LoopLane
