"""A worker whose calls start, and whose replies arrive, when the schedule says so."""

from __future__ import annotations

import collections
import ctypes
import functools
import itertools
import operator
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import msgpack

from miniray._client.call import Call
from miniray._client.scope import Scope, concurrent_call
from miniray._client.values import payload_of
from miniray._explore import story
from miniray._explore.jobs import BACKGROUND, Job, Move
from miniray._explore.lanes import Loop, Threads
from miniray._explore.routes import FAULT, MOST_OVERTAKEN, Line, job_of
from miniray._explore.strands import Killed, Kind, Strand
from miniray._explore.world import world
from miniray._wire import calls, messages
from miniray._wire.interface import load_interface
from miniray._worker.builtins import ActorExit
from miniray._worker.caller import Binding, Definition
from miniray._worker.executor import Executor
from miniray._worker.worker import Worker
from miniray.exceptions import AsyncioActorExit

if TYPE_CHECKING:
    from miniray._explore.runtime import ExploringRuntime


_UNSTARTED = operator.attrgetter("unstarted")


class _Executor(Executor):
    def _await_consumer(self, caller: Any, call: int, index: int, limit: int) -> None:
        def may_go_on() -> bool:
            ahead = index + 1 - self._consumed.get(call, index + 1)
            return ahead < limit or call in self._cancelled

        if limit > 0:
            world.block(Kind.RESULT, may_go_on)


class _Attempt:
    """One run of a call. To the executor it is the caller."""

    def __init__(self, worker: ExploringWorker, line: Line, call: Call) -> None:
        self._worker, self._line, self._call = worker, line, call
        client = call.target.client
        self.client = client.id
        inputs = [(slot, payload_of(client.settled(ref))) for slot, ref in call.dependencies]
        self.frame = calls.CALL, call.id, 0, call.arguments, inputs

    def reply(self, data: bytes) -> None:
        frame = msgpack.unpackb(data, use_list=False, unicode_errors="surrogatepass")
        is_last = frame[0] != calls.YIELDED
        world.switch(story.REPLIES if is_last else story.YIELDS, job_of(self._call))
        with world.lock:
            if is_last and self._worker.meets_fault(self._call, story.AFTER):
                raise Killed
            if not self._worker.scope.has_ended:
                self._line.deliver(frame)
        world.poke()


class ExploringWorker(Worker):
    def __init__(self, runtime: ExploringRuntime, scope: Scope) -> None:
        super().__init__(scope, self._interrupt_task)
        self._bell.close()
        self.id, self.scope = scope.worker, scope
        self.lines: list[Line] = []
        self._runtime = runtime
        self._executor = _Executor(scope)
        self._main = Threads(self, scope, 1)
        self._lanes: dict[str | None, Any] = {}
        self._orders: collections.deque[tuple[Job, Callable[[], None]]] = collections.deque()
        self._bindings: dict[calls.Routine, Binding] = {}
        self._is_ordered = True

    def accept(self, grant: messages.Grant) -> None:
        self.scope.accept(grant)

    # What can happen next.

    def has_work(self) -> bool:
        if not self._lanes and not self._main.has_room:
            return False
        return bool(self._orders) or any(map(_UNSTARTED, self.lines))

    def moves(self) -> Iterator[Move]:
        if self._orders and self._main.has_room:
            job = self._orders[0][0]
            yield Move(job, job.path, story.STARTS, self._follow_order)
        elif not self._takes_no_calls:
            for line in self.lines:
                for call in self._next_in(line) if line.unstarted else ():
                    job = job_of(call)
                    start = functools.partial(self.start_if_free, line, call)
                    yield Move(job, job.path, story.STARTS, start)

    def _next_in(self, line: Line) -> Iterator[Call]:
        """A sync actor takes each caller's calls in order. A concurrent one promises no order."""
        most = 1 if self._is_ordered else MOST_OVERTAKEN
        if not self._lanes:
            if self._lane_of(line.unstarted[0]).has_room:
                yield from itertools.islice(line.unstarted, most)
            return
        seen = collections.Counter[Any]()
        for call in line.unstarted:
            lane = self._lane_of(call)
            seen[lane] += 1
            if seen[lane] <= most and lane.has_room:
                yield call

    def _lane_of(self, call: Call) -> Any:
        if not self._lanes:
            return self._main
        group = call.target.routine.concurrency_group
        if group not in self._lanes:  # Ray's own, which need not be declared
            self._lanes[group] = type(self._lanes[None])(self, self.scope, 1)
        return self._lanes[group]

    def waiting_calls(self) -> Iterator[tuple[Job, str]]:
        for line in self.lines:
            for call in line.unstarted:
                busy = ", ".join(map(str, self._lane_of(call).jobs()[:3]))
                yield job_of(call), f"its actor is busy with {busy}"

    # Running.

    def start_if_free(self, line: Line, call: Call) -> None:
        lane = self._lane_of(call)
        if not lane.has_room or self._takes_no_calls:
            return
        line.unstarted.remove(call)
        if self.meets_fault(call, story.BEFORE):
            return
        attempt = _Attempt(self, line, call)
        work = attempt, self._binding_for(call), attempt.frame
        if isinstance(lane, Loop):
            lane.start(call.id, job_of(call), functools.partial(self._run_async, *work))
        else:
            lane.start(job_of(call), functools.partial(self._guard, self._run, line, *work))

    def _binding_for(self, call: Call) -> Binding:
        routine, code = call.target.routine, call.target.code
        if code:
            return Binding(routine, Definition(payload_of(code.value)))
        return self._bindings.setdefault(routine, Binding(routine, None))

    def _run(self, line: Line, attempt: Any, binding: Binding, frame: Any) -> None:
        running = frame[calls.CALL_ID], binding.routine
        if self._lanes:
            concurrent_call.set(running)
        else:
            self.scope.running = running
        self._executor.run(attempt, binding, frame)
        if binding.routine.max_calls:
            self._count_run(binding.routine)
        world.post(line.on_idle)

    async def _run_async(self, attempt: Any, binding: Binding, frame: Any) -> None:
        concurrent_call.set((frame[calls.CALL_ID], binding.routine))
        try:
            await self._executor.run_async(attempt, binding, frame)
        except (SystemExit, AsyncioActorExit) as request:
            self.exit(request if isinstance(request, SystemExit) else ActorExit(0))

    def _guard(self, work: Callable[..., object], *args: object) -> None:
        self.scope.serving_thread = self.scope.serving_thread or threading.get_ident()
        try:
            work(*args)
        except SystemExit as request:
            self.exit(request)

    def _post(self, job: Callable[..., object], *args: object) -> None:
        owner = BACKGROUND
        if args and isinstance(order := args[0], messages.Construct):
            owner = self._runtime.client.constructors.get(order.creation[0], owner)
        self._orders.append((owner, functools.partial(self._guard, job, *args)))

    def _follow_order(self) -> None:
        self._main.start(*self._orders.popleft())

    def _open_lanes(self, creation: messages.CreateActor) -> None:
        interface = load_interface(creation.interface)
        self._is_ordered = interface.ordered
        if widths := interface.lane_widths:
            self._executor.is_concurrent = True
            kind = Loop if interface.is_async else Threads
            self._lanes = {name: kind(self, self.scope, width) for name, width in widths.items()}

    def _interrupt_task(self) -> None:
        for strand in self._main.strands if self.claim_interrupt() else ():
            if strand in world.parked:
                strand.error = KeyboardInterrupt()
            else:
                raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
                raise_in(ctypes.c_ulong(strand.thread), ctypes.py_object(KeyboardInterrupt))

    # Ending.

    def meets_fault(self, call: Call, when: str) -> bool:
        """A fault comes only where the options promise that every call survives it."""
        schedule = world.schedule
        if not (schedule and schedule.plan.faults) or not self._runtime.can_lose(self.id):
            return False
        at_risk = [each for line in self.lines for each in line.inflight.values()]
        if any(each.cancelled or each.retries == each.target.max_retries for each in at_risk):
            return False
        if strikes := schedule.strikes(job_of(call), call.attempt, when):
            self._runtime.end_worker(self.id, FAULT)
        return strikes

    def crash(self, reason: str) -> None:
        with world.lock:
            self._runtime.worker_exited(self.id, reason)
        raise Killed

    def exit(self, request: SystemExit) -> None:
        if not self.scope.has_ended:
            self._takes_no_calls = True
            code = self._leave(request)
            self._executor.instance = None
            with world.lock:
                self._runtime.worker_exited(self.id, f"its thread exited with code {code}")

    def _retire(self) -> None:
        """The calls that it made are the driver's client's, so it need not see them through."""
        self._post(self.exit, SystemExit(0))

    def strands(self) -> dict[Strand, Any]:
        lanes = self._main, *self._lanes.values()
        return {strand: thread for lane in lanes for strand, thread in lane.strands.items()}

    def cut_off(self) -> None:
        self._takes_no_calls = self.scope.has_ended = True
        self._client.workers.pop(self.id, None)
        self._orders.clear()
        for strand in self.strands():
            world.kill(strand)
        world.end_threads(lambda strand: strand.worker is self)

    def close(self) -> None:
        self._bindings.clear()
        self._executor.instance = None
