"""Sharing out tasks among leased workers.

Only `TaskQueue.submit` and `_on_replies` run on users' threads; the rest is the steward's.
"""

from __future__ import annotations

import collections
import functools
import itertools
import operator
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from miniray._client.head_link import OUT_OF_DESCRIPTORS
from miniray._client.leases import MOST_AHEAD, TaskPeer
from miniray._client.values import Failure
from miniray._wire import messages
from miniray.exceptions import (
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

    def submit(self, call: Call) -> None:
        if call.missing:
            return
        if not self.pending:
            best, least = None, MOST_AHEAD
            for lease in self.leases:
                load = len(lease.inflight)
                if load < least and load < lease.window and not lease.sending:
                    best, least = lease, load
                    if not load:
                        break
            if best is None or (least and not (self.requested and self._ticking)):
                self._nudge()
            if best is not None:
                best.send_task(call)
                return
        self.pending.append(call)

    arguments_ready = submit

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
            self._client.steward.post(self._balance)
            self._nudged = True

    def _balance(self) -> None:
        self._nudged = False
        self._honour_recalls()
        self._deal()
        if not self.pending and any(not lease.inflight and lease.window for lease in self.leases):
            busiest = max(self.leases, key=lambda lease: len(lease.inflight))
            if len(busiest.inflight) > 1:
                self._take_back(busiest)
                self._deal()
        if not self.requested and (waiting := next(self._waiting(), None)):
            self.requested = True
            label = waiting.target.routine.function_name
            request = messages.RequestLease(self.key, self.shape, self._requester, label)
            self._client.tell(request)
        self._tick_later()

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
            if time.monotonic() - lease.since > _SHORTEST_LEASE_SECONDS:
                lease.window = 0
                if len(lease.inflight) > 1:
                    self._take_back(lease)
            if not lease.inflight and not (lease.window and next(self._waiting(), None)):
                self._give_back(lease)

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
        self._balance()
        if self.requested and not next(self._waiting(), None):
            self._withdraw_request()
        self._ticking = False
        if moving:
            self._tick_later()

    def _withdraw_request(self) -> None:
        self.requested = False
        self._client.tell(messages.WithdrawRequest(self.key))

    def return_idle(self) -> None:
        if not next(self._waiting(), None):
            if self.requested:
                self._withdraw_request()
            for lease in [each for each in self.leases if not each.inflight]:
                self._give_back(lease)

    def _give_back(self, lease: TaskPeer) -> None:
        self.leases.remove(lease)
        lease.on_replies = None
        self._client.tell(messages.ReturnLease(lease.worker, True))

    def granted(self, lease: TaskPeer, grant: messages.Grant) -> None:
        self.requested = False
        lease.begin_lease(grant)
        lease.on_replies = functools.partial(self._on_replies, lease)
        self.leases.append(lease)
        self._balance()

    def refused(self, failure: Failure) -> None:
        """With a worker in hand the tasks can still run, and the request stays unrepeated."""
        if not self.leases:
            self.requested = False
            while self.pending:
                self.pending.popleft().fail(failure)
        else:
            self._client.steward.later(1.0, self._ask_again)

    def _ask_again(self) -> None:
        self.requested = False
        self._nudge()

    def recalled(self, lease: TaskPeer) -> None:
        lease.recalled = True
        self._balance()

    def lost(self, lease: TaskPeer, message: messages.WorkerGone) -> None:
        self._take_back(lease)
        for call in lease.finish():
            name = call.target.routine.name
            if call.cancelled:
                call.fail(Failure.of(TaskCancelledError(name)))
            elif message.group_removed:
                call.fail(Failure.of(TaskPlacementGroupRemoved()))
            elif call.take_retry():
                self.pending.appendleft(call)
            else:
                text = (
                    "The worker died unexpectedly while executing this task."
                    f" It was running {name}: {message.reason}."
                )
                call.fail(Failure.of(WorkerCrashedError(text)))
        self.leases.remove(lease)
        self._balance()


class Tasks:
    """Every queue of a client, and the head's messages for them."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.queues: list[TaskQueue] = []
        self._by_shape: dict[tuple[messages.Shape, int], TaskQueue] = {}
        self.peers: dict[int, TaskPeer] = {}

    def queue_for(self, shape: messages.Shape, requester: int) -> TaskQueue:
        with self._client.lock:
            if (shape, requester) not in self._by_shape:
                self.queues.append(TaskQueue(self._client, len(self.queues), shape, requester))
                self._by_shape[shape, requester] = self.queues[-1]
            return self._by_shape[shape, requester]

    def return_idle(self) -> None:
        with self._client.lock:
            for queue in self.queues:
                queue.return_idle()

    def on_granted(self, message: messages.LeaseGranted, fds: list[int]) -> None:
        queue, worker = self.queues[message.queue], message.worker
        if fds:
            self.peers[worker] = TaskPeer(self._client, worker, fds)
        if worker in self.peers:
            queue.granted(self.peers[worker], messages.as_grant(message.grant))
        else:
            self._client.tell(messages.ReturnLease(worker, False))
            queue.refused(Failure.of(RaySystemError(OUT_OF_DESCRIPTORS)))

    def on_refused(self, message: messages.LeaseRefused) -> None:
        self.queues[message.queue].refused(Failure(message.error))

    def on_recalled(self, message: messages.LeaseRecalled) -> None:
        peer = self.peers.get(message.worker)
        if peer and (queue := self._lessee(peer)):
            queue.recalled(peer)

    def on_gone(self, message: messages.WorkerGone) -> None:
        if peer := self.peers.pop(message.worker, None):
            if queue := self._lessee(peer):
                queue.lost(peer, message)
            peer.close()

    def _lessee(self, peer: TaskPeer) -> TaskQueue | None:
        return next((queue for queue in self.queues if peer in queue.leases), None)
