"""The strands on which a worker's calls run."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from miniray._client.scope import Scope, thread_scope
from miniray._explore.jobs import BACKGROUND, Job, Site, job_of_coroutine, site_awaited
from miniray._explore.strands import Killed, Kind, Strand
from miniray._explore.world import world
from miniray._worker.lanes import LoopLane


def launch(strand: Strand, scope: Scope | None, body: Callable[[], None]) -> threading.Thread:
    """The body starts in the strand's first turn. The world's lock must be held."""

    def run() -> None:
        thread_scope.set(scope)
        world.become(strand)
        try:
            with contextlib.suppress(Killed):
                body()
        finally:
            world.leave(strand)

    context = contextvars.Context()
    thread = threading.Thread(target=context.run, args=(run,), name="miniray-strand", daemon=True)
    world.outside_turns(thread.start)
    return thread


class Threads:
    """Up to `width` pieces of work at once."""

    def __init__(self, worker: object, scope: Scope, width: int) -> None:
        self._worker, self._scope, self._width = worker, scope, width
        self.strands: dict[Strand, threading.Thread] = {}
        self._work: dict[Strand, Callable[[], None]] = {}

    @property
    def has_room(self) -> bool:
        return len(self._work) < self._width

    def start(self, job: Job, work: Callable[[], None]) -> None:
        strand = next((each for each in self.strands if each not in self._work), None)
        if strand is None:
            strand = Strand(job, self._worker)
            self.strands[strand] = launch(strand, self._scope, lambda: self._serve(strand))
        strand.work_on(job)
        self._work[strand] = work
        world.resume(strand)

    def _serve(self, strand: Strand) -> None:
        while not strand.is_dead:
            self._work[strand]()
            with world.lock:
                del self._work[strand]
                strand.work_on(BACKGROUND)
                world.idle(strand)

    def jobs(self) -> list[Job]:
        return [strand.job for strand in self._work]

    def cancel(self, call: int) -> None:
        """A thread cannot be interrupted; its call may ask whether it has been cancelled."""


class _LoopStrand(Strand):
    """Its job is its oldest call. With no calls, it has a job for the tasks that they left."""

    def __init__(self, job: Job, worker: object) -> None:
        super().__init__(job, worker)
        self.calls: dict[int, Job] = {}
        self.tasks: dict[int, asyncio.Task[None]] = {}

    @property
    def job(self) -> Job:
        root = world.schedule.root if world.schedule else None
        return next((job for job in self.calls.values() if job.root is root), self._job)

    def site(self) -> Site | None:
        sites = dict(self.activities())
        return super().site() or sites.get(self.job)

    def activities(self) -> list[tuple[Job, Site | None]]:
        return [
            (self.calls[id_], site_awaited(task.get_coro())) for id_, task in self.tasks.items()
        ]


class Loop(LoopLane):
    """Up to `width` calls at once, as tasks of an event loop."""

    def __init__(self, worker: object, scope: Scope, width: int) -> None:
        self._width = width
        self._loop: Any = asyncio.SelectorEventLoop()
        job = Job(f"{scope.actor.label if scope.actor else ''}'s event loop", world.enter())
        self._strand = _LoopStrand(job, worker)
        self._tasks = self._strand.tasks
        with world.lock:
            self.strands = {self._strand: launch(self._strand, scope, self._serve)}
            world.line_up(self._strand, Kind.TURN)

    @property
    def has_room(self) -> bool:
        return len(self._strand.calls) < self._width

    def _serve(self) -> None:
        asyncio.set_event_loop(self._loop)
        self._loop.set_exception_handler(self._report)
        try:
            if not self._strand.is_dead:
                self._loop.run_forever()
        except SystemExit as request:  # ours, or from a task that the actor started itself
            if not self._strand.is_dead:
                self._strand.worker.exit(request)
        finally:
            for task in asyncio.all_tasks(self._loop):
                with contextlib.suppress(BaseException):
                    task.get_coro().close()
            self._tasks.clear()
            self._loop.close()

    def _report(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if not self._strand.is_dead:
            loop.default_exception_handler(context)

    def call(self, function: Callable[[], object]) -> object:
        outcomes: list[tuple[object, BaseException | None]] = []

        async def run() -> None:
            try:
                outcomes.append((function(), None))
            except BaseException as error:
                outcomes.append((None, error))

        with world.lock:
            self.start(0, world.enter(), run)
        world.block(Kind.START, lambda: outcomes and not self._strand.calls)
        value, error = outcomes.pop()
        if error:
            raise error
        return value

    def start(self, call: int, job: Job, work: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            job_of_coroutine.set(job)
            try:
                await work()
            finally:
                with world.lock:
                    self._strand.calls.pop(call, None)
                    self._tasks.pop(call, None)

        def create() -> None:
            self._tasks[call] = self._loop.create_task(run())

        self._strand.calls[call] = job
        self._soon(create)

    def cancel(self, call: int) -> None:
        self._soon(functools.partial(self._cancel, call))

    def _soon(self, action: Callable[[], None]) -> None:
        context = contextvars.Context()
        context.run(thread_scope.set, self._strand.worker.scope)
        if not self._strand.is_dead:
            self._loop.call_soon_threadsafe(action, context=context)

    def jobs(self) -> list[Job]:
        return list(self._strand.calls.values())
