"""How calls reach workers when there are no sockets, and which of them may start next."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any

from miniray._client import tasks
from miniray._client.actors import Channel
from miniray._client.call import Call
from miniray._client.peer import Peer
from miniray._client.values import Failure
from miniray._explore.jobs import Job, Move
from miniray._explore.story import STARTS
from miniray._explore.world import world
from miniray._wire import messages
from miniray._wire.deaths import Cause, Death
from miniray._wire.framing import Frame
from miniray._wire.quantities import amounts_of

if TYPE_CHECKING:
    from miniray._explore.client import ExploringClient
    from miniray._explore.workers import ExploringWorker

MOST_OVERTAKEN = 8  # a call can start ahead of this many that were made before it
FAULT = Death(Cause.CRASHED, "the schedule has a fault here")


def job_of(call: Call) -> Job:
    job: Job = vars(call)["job"]
    return job


class Line(Peer):
    """One caller's calls at one worker. It stores replies as a peer does."""

    def __init__(self, client: ExploringClient, worker: ExploringWorker) -> None:
        self.worker, self.inflight, self.on_replies = worker.id, {}, None
        self._client, self._receiving = client, client.objects.receiving
        self.unstarted: collections.deque[Call] = collections.deque()
        self.on_idle: Callable[[], None] = lambda: None
        self._open = True
        self._lines = worker.lines
        self._lines.append(self)

    def send(self, call: Call, ticket: bytes = b"") -> None:
        call.peer = self
        self.inflight[call.id] = call
        self.unstarted.append(call)

    def deliver(self, reply: Frame) -> None:
        self._store([reply])

    def finish(self) -> list[Call]:
        unanswered = list(self.inflight.values())
        self.close()
        return unanswered

    def close(self) -> None:
        if self._open:
            self._lines.remove(self)
            self.abandon()

    def abandon(self) -> None:
        self._open = False
        self.inflight.clear()
        self.unstarted.clear()


class ActorChannel(Channel):
    _client: ExploringClient

    def up(self, worker: int, fds: list[int]) -> None:
        self._restart = None
        if worker in self._client.hosted:
            self.peer = Line(self._client, self._client.hosted[worker])
            self.send_queued()


class TaskRoute:
    """The tasks of one shape from one caller."""

    def __init__(self, pool: TaskPool, shape: messages.Shape, requester: int) -> None:
        self._pool, self.shape, self.requester = pool, shape, requester

    def submit(self, call: Call) -> None:
        self._pool.add(call)

    arguments_ready = retry = submit

    def reserve(self, call: Call) -> None:
        """Tasks have no order to keep."""

    def blocker_of(self, call: Call) -> int:
        return call.id

    def withdraw(self, call: Call) -> bool:
        return self._pool.withdraw(call)


class TaskPool:
    """Each task has a lease of its own, which it asks for when the schedule lets it start.

    As on Ray, one caller's calls of one function get their resources in order.
    """

    def __init__(self, client: ExploringClient) -> None:
        self._client = client
        self.queues: dict[Hashable, collections.deque[Call]] = {}
        self.requested: dict[int, Call] = {}  # by the call's id
        self.lines: dict[int, Line] = {}  # by worker
        self._unserved: collections.Counter[Hashable] = collections.Counter()

    def add(self, call: Call) -> None:
        self.queues.setdefault(_queue_of(call), collections.deque()).append(call)

    def moves(self) -> Iterator[Move]:
        for key, queue in self.queues.items():
            for call in () if self._unserved[key] else itertools.islice(queue, MOST_OVERTAKEN):
                job = job_of(call)
                yield Move(job, job.path, STARTS, functools.partial(self._start, call))

    def _start(self, call: Call) -> None:
        key = _queue_of(call)
        while call.id not in self.requested:
            self._request_first(key)
        world.do_chores()
        if isinstance(line := call.peer, Line):
            self._client.hosted[line.worker].start_if_free(line, call)

    def request_all(self) -> None:
        while self.queues:
            self._request_first(next(iter(self.queues)))

    def _request_first(self, key: Hashable) -> None:
        call = self.queues[key].popleft()
        if not self.queues[key]:
            del self.queues[key]
        route: Any = call.target.route
        self.requested[call.id] = call
        self._unserved[key] += 1
        label, retriable = call.target.routine.function_name, call.target.max_retries != 0
        self._client.tell(
            messages.RequestLease(call.id, route.shape, route.requester, label, retriable)
        )

    def _answered(self, id_: int) -> Call | None:
        if call := self.requested.pop(id_, None):
            self._unserved[key := _queue_of(call)] -= 1
            if not self._unserved[key]:
                del self._unserved[key]
        return call

    def withdraw(self, call: Call) -> bool:
        if isinstance(line := call.peer, Line):
            if call not in line.unstarted:
                return False
            self._give_back(line.worker)
        elif self._answered(call.id):
            self._client.tell(messages.WithdrawRequest(call.id))
        elif call in (queue := self.queues.get(_queue_of(call), collections.deque())):
            queue.remove(call)
            if not queue:
                del self.queues[_queue_of(call)]
        return True

    def _give_back(self, worker: int) -> None:
        if line := self.lines.pop(worker, None):
            line.close()
        self._client.tell(messages.ReturnLease(worker, True))

    def on_granted(self, message: messages.LeaseGranted) -> None:
        worker = self._client.hosted.get(message.worker)
        if (call := self._answered(message.queue)) is None:
            self._give_back(message.worker)
        elif worker is None:
            self.add(call)
        else:
            worker.accept(messages.as_grant(message.grant))
            line = self.lines[worker.id] = Line(self._client, worker)
            line.on_idle = functools.partial(self._give_back, worker.id)
            line.send(call)

    def on_refused(self, message: messages.LeaseRefused) -> None:
        if call := self._answered(message.queue):
            call.fail(Failure(message.error))

    def on_recalled(self, message: messages.LeaseRecalled) -> None:
        """A lease goes back when its one task ends."""
        if message.again:
            self._client.tell(messages.RecallHeard(message.worker))

    def on_gone(self, message: messages.WorkerGone) -> None:
        if line := self.lines.pop(message.worker, None):
            death, unstarted = Death(*message.death), list(line.unstarted)
            for call in line.finish():
                if call in unstarted or (death == FAULT and call.take_retry()):
                    call.peer = None
                    self.add(call)
                else:
                    tasks.retry_or_fail(self._client, call, death)

    def unfinished(self) -> list[Call]:
        running = [call for line in self.lines.values() for call in line.inflight.values()]
        return [*itertools.chain(*self.queues.values()), *self.requested.values(), *running]

    def waiting_calls(self) -> Iterator[tuple[Job, str]]:
        for call in self.requested.values():
            route: Any = call.target.route
            yield job_of(call), f"no worker with {amounts_of(route.shape.demand)} is free"


def _queue_of(call: Call) -> Hashable:
    inputs = tuple([ref._id for _, ref in call.dependencies])
    route: Any = call.target.route
    return job_of(call).parent, call.target.routine.code, route.shape, inputs, call.attempt
