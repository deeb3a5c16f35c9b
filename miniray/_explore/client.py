"""The client of an exploring runtime. The world does the work of its steward and its sockets."""

from __future__ import annotations

import collections
import copy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from miniray._client import output
from miniray._client.call import Call, Route
from miniray._client.callbacks import Callbacks
from miniray._client.client import Client
from miniray._client.objects import Found
from miniray._client.refs import ObjectRef
from miniray._client.scope import current_scope
from miniray._explore.jobs import BACKGROUND, Job, site_of
from miniray._explore.lanes import launch
from miniray._explore.routes import ActorChannel, Line, TaskPool, TaskRoute, job_of
from miniray._explore.strands import Condition, Kind, Strand
from miniray._explore.world import world
from miniray._store.arena import Arena
from miniray._wire import messages

if TYPE_CHECKING:
    from miniray._explore.workers import ExploringWorker


class _Board:
    """No thread reads replies, so there is nobody to wake."""

    def __init__(self) -> None:
        self.lock = world.lock
        self.failures = 0
        self.fault: Callable[[], Exception] | None = None
        self.peers: dict[int, Any] = {}
        self.wake = self.rouse = self.close = world.poke
        self.pump_now = self.pump_all = world.switch

    def without_lock(self, action: Callable[[], object]) -> object:
        return action()


class _Steward:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.read_replies_now = world.enter
        self.stop = world.timers.forget_alarms

    def post(self, job: Callable[[], object]) -> None:
        world.post(lambda: self._client.closed or job())

    def later(self, seconds: float, job: Callable[[], object]) -> None:
        world.timers.later(seconds, lambda: self._client.closed or job())

    def watch(self, fd: int, on_readable: object) -> None:
        """The head's messages come as chores."""


class _Callbacks(Callbacks):
    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._due: collections.deque[Callable[[], object]] = collections.deque()

    def run(self, job: Callable[[], object]) -> None:
        self._due.append(job)
        if len(self._due) == 1:
            launch(strand := Strand(BACKGROUND), None, self._serve)
            world.line_up(strand)

    def _serve(self) -> None:
        while True:
            try:
                self._due[0]()
            except BaseException:
                output.report(traceback.format_exc())
            with world.lock:
                self._due.popleft()
                if not self._due:
                    return


class _Entrance:
    """Stands for a route until a call is made, since threads share functions and handles."""

    def __init__(self, find: Callable[[], Route], shape: messages.Shape | None = None) -> None:
        self.find, self.shape = find, shape

    def submit(self, call: Call) -> None:
        _admit(call)
        call.target.route.submit(call)
        world.switch()


def _admit(call: Call) -> None:
    parent, entrance = world.enter(), call.target.route
    assert isinstance(entrance, _Entrance)
    vars(call)["job"] = Job(f"{call.target.routine.name}()", parent, site_of(sys._getframe()))
    call.target = copy.copy(call.target)
    call.target.route = entrance.find()


def block(
    client: Client, done: Condition, timeout: float | None, needed: Sequence[Any] = ()
) -> bool:
    """In place of `waiting._block`. A timeout of zero is a look, which waits for nothing."""
    world.enter()
    client.check_open()
    scope = current_scope()
    assert scope is not None
    with scope.blocked():
        if timeout == 0:
            world.switch()
        else:
            world.block(Kind.RESULT, lambda: done() or client.closed, timeout, needed)
    if not done():
        client.check_open()
    return bool(done())


class ExploringClient(Client):
    def __init__(self, welcome: messages.Welcome, head: Any, arena: Arena) -> None:
        super().__init__(welcome, head, arena)
        self.hosted: dict[int, ExploringWorker] = {}
        self.constructors: dict[int, Job] = {}  # by actor
        self.pool = TaskPool(self)
        self.callbacks = _Callbacks(self)
        self.actors.kind_of_channel = ActorChannel
        self.behind = b"\1"  # so that each `get` and `wait` calls `catch_up`
        self._collected_at = -1
        self._handlers |= {
            messages.LeaseGranted: self.pool.on_granted,
            messages.LeaseRefused: self.pool.on_refused,
            messages.LeaseRecalled: self.pool.on_recalled,
            messages.WorkerGone: self.pool.on_gone,
            messages.ActorUp: lambda message: self.actors.on_up(message, []),
            messages.CollectGarbage: self._collect_if_anything_ran,
        }

    def _make_board_and_steward(self) -> tuple[Any, Any]:
        return _Board(), _Steward(self)

    def _collect_if_anything_ran(self, _: object) -> None:
        def collect() -> None:
            self.collect_garbage()
            self._collected_at = world.turns

        if self._collected_at != world.turns:
            self.callbacks.run(collect)

    def catch_up(self) -> None:
        """A `get` of what is ready is a switch too."""
        self.check_open()
        world.enter()
        if strand := world.strand():
            if not strand.just_waited:
                world.switch()
            strand.just_waited = False

    def queue_for(self, shape: messages.Shape, requester: int, retriable: bool) -> Any:
        route = TaskRoute(self.pool, shape, requester)
        return _Entrance(lambda: route, shape)

    def channel_for(self, actor: int, caller: int, ordered: bool, most_pending: int) -> Any:
        def find() -> Route:
            """Each task is a caller of its own, since Ray may give it any worker."""
            scope = current_scope()
            assert scope is not None
            task = scope.running[0] if scope.running and scope.actor is None else 0
            return self.actors.channel_for(
                actor, ~task if task else scope.worker, ordered, most_pending
            )

        return _Entrance(find)

    def submit_dependent(self, call: Call) -> None:
        _admit(call)
        super().submit_dependent(call)
        world.switch()

    def create_actor(
        self, creation: messages.CreateActor, inputs: Iterable[ObjectRef[Any]]
    ) -> Found:
        job = Job(f"{creation.label}.__init__()", world.enter(), site_of(sys._getframe()))
        self.constructors[creation.actor] = job
        found = super().create_actor(creation, inputs)
        world.switch()
        return found

    def cancel(self, ref: ObjectRef[Any], force: bool, recursive: bool) -> None:
        world.enter()
        world.switch()
        call = ref._call
        with self.lock:
            if force and call and isinstance(call.peer, Line) and call not in call.peer.unstarted:
                call.cancelled = True
                self.tell(messages.Interrupt(call.peer.worker, call.id, True, True))
            else:
                super().cancel(ref, force, recursive)

    def _settle_leases(self, precede: int) -> None:
        """Tasks that were submitted earlier get their resources first."""
        with self.lock:
            world.outside_turns(world.do_chores)
            self.pool.request_all()

    def unfinished_calls(self) -> list[Call]:
        found = *super().unfinished_calls(), *self.pool.unfinished()
        return [call for call in dict.fromkeys(found) if not call.done]

    def waiting_calls(self) -> Iterator[tuple[Job, str]]:
        yield from self.pool.waiting_calls()
        for call in self.unfinished_calls():
            if missing := [ref for _, ref in call.dependencies if ref._value is None]:
                yield job_of(call), f"it needs the result of {job_behind(missing[0])}"
            elif isinstance(channel := call.target.route, ActorChannel) and call.peer is None:
                first = job_of(channel.queue[0]) if channel.queue else None
                why = f"it is behind {first}" if channel.peer else "its actor has not started"
                yield job_of(call), why


def job_behind(ref: ObjectRef[Any]) -> Job | None:
    return job_of(ref._call) if ref._call else None
