"""Sharing out tasks among leased workers.

Only `TaskQueue.submit` and `_on_replies` run on users' threads; the rest is the steward's.
"""

from __future__ import annotations

import collections
import functools
import itertools
import operator
import weakref
from collections.abc import Iterator
from time import monotonic
from typing import TYPE_CHECKING

from miniray._client.head_link import OUT_OF_DESCRIPTORS
from miniray._client.leases import MOST_AHEAD, TaskPeer
from miniray._client.values import Failure
from miniray._wire import messages
from miniray._wire.calls import TICKET_BYTES
from miniray._wire.deaths import Cause, Death
from miniray.exceptions import (
    NodeDiedError,
    OutOfMemoryError,
    RayError,
    RaySystemError,
    TaskCancelledError,
    TaskPlacementGroupRemoved,
    WorkerCrashedError,
)

if TYPE_CHECKING:
    from miniray._client.call import Call
    from miniray._client.client import Client

_TICK_SECONDS = 0.01
_IDLE_TICKS = 5
_SHORTEST_LEASE_SECONDS = 0.02
_ASK_AGAIN_SECONDS = 1.0
_RETRIED = Cause.CRASHED, Cause.ENDED_ON_PURPOSE, Cause.NODE_REMOVED


class TaskQueue:
    """The tasks of one shape."""

    def __init__(self, client: Client, key: int, shape: messages.Shape, requester: int) -> None:
        self._client = client
        self.key = key
        self.shape = shape
        self._requester = requester
        self.pending: collections.deque[Call] = collections.deque()
        self.leases: list[TaskPeer] = []
        self.requested = False
        self._nudged = False
        self._ticking = False
        # Tasks with lower ids came before an actor or a group that wants their resources.
        self.precede = 0

    def submit(self, call: Call) -> None:
        if not self.pending:
            best, least = None, MOST_AHEAD
            for lease in self.leases:
                load = len(lease.inflight)
                if load < least and load < lease.window:
                    best, least = lease, load
                    if not load:
                        break
            if best is None or (least and not (self.requested and self._ticking)):
                self._nudge()
            if best is not None:
                best.send(call, call.id.to_bytes(TICKET_BYTES, "little"))
                return
        self.pending.append(call)

    arguments_ready = submit

    def reserve(self, call: Call) -> None:
        """Tasks have no order to keep."""

    def retry(self, call: Call) -> None:
        self.pending.appendleft(call)
        self._nudge()

    def blocker_of(self, call: Call) -> int:
        return call.id if call.peer else ~self.key

    def withdraw(self, call: Call) -> bool:
        if isinstance(call.peer, TaskPeer):
            self._take_back(call.peer)
        self._nudge()
        return call.peer is None

    def _on_replies(self, lease: TaskPeer, count: int) -> None:
        lease.replies += count
        load = len(lease.inflight)
        if not self._ticking or lease.recalled:
            self._nudge()
        elif self.pending:
            if load <= lease.window // 2:
                self._nudge()
        elif not load:
            for other in self.leases:
                if len(other.inflight) > 1:
                    self._nudge()

    def _nudge(self) -> None:
        if not self._nudged:
            self._client.tasks.busy[self.key] = self
            self._client.steward.post(self.balance)
            self._nudged = True

    def balance(self) -> None:
        self._nudged = False
        self._client.tasks.busy[self.key] = self
        self._honour_recalls()
        self._deal()
        if not self.pending and any(not lease.inflight and lease.window for lease in self.leases):
            busiest = max(self.leases, key=lambda lease: len(lease.inflight))
            if len(busiest.inflight) > 1:
                self._take_back(busiest)
                self._deal()
        if not self.requested and (waiting := next(self._waiting(), None)):
            if self._client.settings.is_cluster:
                self._client.tasks.return_idle_leases()
            self.requested = True
            label, retriable = waiting.target.routine.function_name, waiting.target.max_retries != 0
            request = messages.RequestLease(self.key, self.shape, self._requester, label, retriable)
            self._client.tell(request)
        self._tick_later()
        self._note_if_idle()

    def _note_if_idle(self) -> None:
        if not (self.leases or self.requested or self.pending or self._nudged):
            self._client.tasks.busy.pop(self.key, None)

    def _waiting(self) -> Iterator[Call]:
        """The tasks that another worker could start now."""
        while self.pending and self.pending[0].done:
            self.pending.popleft()
        ahead = (list(lease.inflight.values())[1:] for lease in self.leases)
        return itertools.chain(self.pending, *ahead)

    def _deal(self) -> None:
        """Hand out tasks in turn, so that they start in about the order of their submission."""
        hands: dict[TaskPeer, list[Call]] = {lease: [] for lease in self.leases}
        room = [lease for lease in self.leases if len(lease.inflight) < lease.window]
        pending = self.pending
        while pending and room:
            level = min(len(lease.inflight) + len(hands[lease]) for lease in room)
            for lease in room[:]:
                hand = hands[lease]
                if pending and len(lease.inflight) + len(hand) == level:
                    call = pending.popleft()
                    if not call.done:
                        hand.append(call)
                    if len(lease.inflight) + len(hand) >= lease.window:
                        room.remove(lease)
        for lease, hand in hands.items():
            if hand:
                lease.send_tasks(hand)

    def _take_back(self, lease: TaskPeer) -> None:
        self.pending.extendleft(sorted(lease.take_back(), key=operator.attrgetter("id"))[::-1])

    def _honour_recalls(self) -> None:
        """A busy lease is kept for a short while, or two clients would only pass it to and fro."""
        for lease in [each for each in self.leases if each.recalled]:
            if self._is_kept_for_earlier_tasks(lease):
                continue
            if monotonic() - lease.since > _SHORTEST_LEASE_SECONDS:
                lease.window = 0
                if len(lease.inflight) > 1:
                    self._take_back(lease)
            if not lease.inflight and not (lease.window and next(self._waiting(), None)):
                self._give_back(lease)

    def _is_kept_for_earlier_tasks(self, lease: TaskPeer) -> bool:
        if (
            not self.precede
            or next((each for each in self.leases if each.window), None) is not lease
        ):
            return False
        waiting = [*itertools.islice(self._waiting(), 1), *list(lease.inflight.values())[1:2]]
        return any(call.id < self.precede for call in waiting)

    def _tick_later(self) -> None:
        if not self._ticking and (self.leases or self.requested):
            self._ticking = True
            self._client.steward.later(_TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        moving = False
        for lease in self.leases[:]:
            replies, lease.replies = lease.replies, 0
            lease.idle_ticks = 0 if replies or lease.inflight else lease.idle_ticks + 1
            if lease.idle_ticks >= _IDLE_TICKS:
                self._give_back(lease)
                continue
            if replies > 1 and lease.window:
                lease.window = MOST_AHEAD
            elif lease.inflight and not replies and lease.window > 1:
                lease.window = 1  # long tasks gain nothing from being sent ahead
                self._take_back(lease)
                moving = True
            moving = moving or bool(replies) or not lease.inflight
        self.balance()
        if self.requested and not next(self._waiting(), None):
            self._withdraw_request()
        self._ticking = False
        if moving:
            self._tick_later()

    def _withdraw_request(self) -> None:
        self.requested = False
        self._client.tell(messages.WithdrawRequest(self.key))
        self._note_if_idle()

    def settle(self) -> None:
        """Ask for the leases that are needed, and return those that are not."""
        self.balance()
        if not next(self._waiting(), None):
            if self.requested:
                self._withdraw_request()
            for lease in [each for each in self.leases if not each.inflight]:
                self._give_back(lease)
            self._note_if_idle()

    def return_if_idle(self, lease: TaskPeer) -> None:
        if not lease.inflight and not next(self._waiting(), None):
            self._give_back(lease)
            self._note_if_idle()

    def _give_back(self, lease: TaskPeer) -> None:
        self.leases.remove(lease)
        lease.end_lease()
        self._client.tell(messages.ReturnLease(lease.worker, True))

    def granted(self, lease: TaskPeer, grant: messages.Grant) -> None:
        self.requested = False
        lease.begin_lease(self.key, grant, functools.partial(self._on_replies, lease))
        self.leases.append(lease)
        if self.shape.nodes.spread:  # the head is to choose a node for each task
            lease.window = 1
            self._deal()
            lease.window, lease.recalled = 0, True
        self.balance()

    def refused(self, failure: Failure) -> None:
        """With a worker in hand the tasks can still run, so another is asked for later."""
        if not self.leases:
            self.requested = False
            while self.pending:
                self.pending.popleft().fail(failure)
            self._note_if_idle()
        else:
            self._client.steward.later(_ASK_AGAIN_SECONDS, self._ask_again)

    def _ask_again(self) -> None:
        self.requested = False
        self._nudge()

    def recalled(self, lease: TaskPeer) -> None:
        lease.recalled = True
        self.balance()

    def lost(self, lease: TaskPeer, death: Death) -> None:
        self._take_back(lease)
        for call in lease.finish():
            retry_or_fail(self._client, call, death)
        self.leases.remove(lease)
        self.balance()


def retry_or_fail(client: Client, call: Call, death: Death) -> None:
    """For a task whose worker died while it ran."""
    if death.cause not in (Cause.ENDED_ON_PURPOSE, Cause.GROUP_REMOVED):
        client.tell(messages.Report(*death.report(f"task {call.target.routine.name}")))
    if not call.cancelled and _may_retry(client, call, death):
        call.peer = None
        client.retries.schedule(call, f"its worker died: {death.reason}")
    else:
        call.fail(Failure.of(_error_for(call, death)))


def _may_retry(client: Client, call: Call, death: Death) -> bool:
    """As on Ray, a lack of memory has a budget of its own."""
    if death.cause == Cause.MEMORY_WAS_SHARED and call.target.max_retries:
        call.memory_retries += 1
        if 0 <= client.settings.tuning["task_oom_retries"] < call.memory_retries:
            return False
        call.note_failure(None)
        return True
    return death.cause in _RETRIED and call.take_retry()


def _error_for(call: Call, death: Death) -> RayError:
    name = call.target.routine.name
    if call.cancelled:
        return TaskCancelledError(name)
    if death.cause == Cause.GROUP_REMOVED:
        return TaskPlacementGroupRemoved()
    if death.cause == Cause.NODE_REMOVED:
        return NodeDiedError(
            f"Task failed because the node it was running on is dead. It was {name}, and"
            f" {death.reason}."
        )
    if death.is_for_lack_of_memory:
        return OutOfMemoryError(f"Task {name} was killed, because {death.reason}.")
    return WorkerCrashedError(
        "The worker died unexpectedly while executing this task."
        f" It was running {name}: {death.reason}."
    )


class Tasks:
    """Every queue of a client, and the head's messages for them."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._next_key = itertools.count(1).__next__
        self._by_shape: weakref.WeakValueDictionary[tuple[messages.Shape, int, bool], TaskQueue]
        self._by_shape = weakref.WeakValueDictionary()
        self.busy: dict[int, TaskQueue] = {}  # by key: those with tasks, leases or a request
        self.peers: dict[int, TaskPeer] = {}

    def queue_for(self, shape: messages.Shape, requester: int, retriable: bool) -> TaskQueue:
        """The head must know whether a worker's tasks can be retried, so the kinds do not mix."""
        with self._client.lock:
            queue = self._by_shape.get((shape, requester, retriable))
            if queue is None:
                queue = TaskQueue(self._client, self._next_key(), shape, requester)
                self._by_shape[shape, requester, retriable] = queue
            return queue

    def settle(self, precede: int) -> None:
        for queue in list(self.busy.values()):
            queue.precede = precede or queue.precede
            queue.settle()

    def return_idle_leases(self) -> None:
        """Or their nodes would look full, and the next task would go to another."""
        for peer in list(self.peers.values()):
            if queue := self.busy.get(peer.queue_key):
                queue.return_if_idle(peer)

    def recover(self) -> None:
        for queue in list(self._by_shape.values()):
            queue.balance()

    def on_granted(self, message: messages.LeaseGranted, fds: list[int]) -> None:
        queue, worker = self.busy.get(message.queue), message.worker
        if fds:
            self.peers[worker] = TaskPeer(self._client, worker, fds)
        if queue and worker in self.peers:
            queue.granted(self.peers[worker], messages.as_grant(message.grant))
            return
        self._client.tell(messages.ReturnLease(worker, worker in self.peers))
        if queue:
            queue.refused(Failure.of(RaySystemError(OUT_OF_DESCRIPTORS)))

    def on_refused(self, message: messages.LeaseRefused) -> None:
        if queue := self.busy.get(message.queue):
            queue.refused(Failure(message.error))

    def on_recalled(self, message: messages.LeaseRecalled) -> None:
        if message.again:
            self._client.tell(messages.RecallHeard(message.worker))
        peer = self.peers.get(message.worker)
        if peer and (queue := self.busy.get(peer.queue_key)):
            queue.recalled(peer)

    def on_gone(self, message: messages.WorkerGone) -> None:
        if peer := self.peers.pop(message.worker, None):
            if queue := self.busy.get(peer.queue_key):
                queue.lost(peer, Death(*message.death))
            peer.close()
