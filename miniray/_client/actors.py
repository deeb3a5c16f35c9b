"""A caller's ordered line to an actor, across its restarts."""

from __future__ import annotations

import collections
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from miniray._client.head_link import OUT_OF_DESCRIPTORS
from miniray._client.peer import Peer
from miniray._client.values import Failure
from miniray._wire import messages
from miniray.exceptions import PendingCallsLimitExceeded, RaySystemError, TaskCancelledError

if TYPE_CHECKING:
    from miniray._client.call import Call
    from miniray._client.client import Client


class Channel:
    def __init__(self, client: Client, actor: int, ordered: bool, most_pending: int) -> None:
        self._client = client
        self.id = client.next_id()
        self.actor = actor
        self._ordered = ordered
        self._most_pending = most_pending
        self.queue: collections.deque[Call] = collections.deque()
        self.peer: Peer | None = None
        self._opened = False
        self._death: Failure | None = None

    def submit(self, call: Call) -> None:
        if self._most_pending > 0:
            self._check_pending()
        if self.peer is not None and not self.queue and not call.missing:
            self.peer.send(call)
        elif self._death is not None:
            call.fail(self._death)
        else:
            if not self._opened:
                self._client.steward.post(self._open)
            if self._ordered or not call.missing:
                self.queue.append(call)

    def _check_pending(self) -> None:
        self._client.board.pump_now()
        unordered = () if self._ordered else self._client.deferred
        pending = len(self.queue) + (len(self.peer.inflight) if self.peer else 0)
        if pending + sum(call.target.route is self for call in unordered) >= self._most_pending:
            raise PendingCallsLimitExceeded(
                f"The actor already has {self._most_pending} pending calls from this caller,"
                " which is its `max_pending_calls`."
            )

    def _open(self) -> None:
        if not self._opened:
            self._opened = True
            self._client.tell(messages.OpenChannel(self.actor, self.id))

    def arguments_ready(self, call: Call) -> None:
        if self._death is not None:
            call.fail(self._death)
        elif not self._ordered:
            self.queue.append(call)
        self._send_queued()

    def retry(self, call: Call) -> None:
        self.queue.appendleft(call)
        self._send_queued()

    def blocker_of(self, call: Call) -> int:
        return self.actor

    def withdraw(self, call: Call) -> bool:
        self._client.steward.post(self._send_queued)
        return call.peer is None

    def _send_queued(self) -> None:
        queue = self.queue
        while queue and (queue[0].done or (self.peer and not queue[0].missing)):
            call = queue.popleft()
            if self.peer and not call.done:
                self.peer.send(call)

    def up(self, worker: int, fds: list[int]) -> None:
        if fds:
            self.peer = Peer(self._client, worker, fds[0])
            self._send_queued()
        else:
            self.close()
            self._fail_queued(Failure.of(RaySystemError(OUT_OF_DESCRIPTORS)))

    def down(self, failure: Failure, final: bool) -> None:
        peer, self.peer = self.peer, None
        for call in reversed(peer.finish() if peer else []):
            if call.cancelled:
                call.fail(Failure.of(TaskCancelledError(call.target.routine.name)))
            elif not final and call.take_retry():
                self.queue.appendleft(call)
            else:
                call.fail(failure)
        if final:
            self._death = failure
            self._fail_queued(failure)

    def _fail_queued(self, failure: Failure) -> None:
        while self.queue:
            self.queue.popleft().fail(failure)

    def close(self) -> None:
        if self.peer:
            self.peer.close()
        if self._opened and self._death is None:
            self._client.tell(messages.CloseChannel(self.actor, self.id))
        self.peer, self._opened = None, False


class Actors:
    """Every channel of a client. One stays open while the process holds its actor."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.channels: dict[int, Channel] = {}
        self._by_actor: dict[int, dict[int, Channel]] = {}

    def channel_for(self, actor: int, caller: int, ordered: bool, most_pending: int) -> Channel:
        with self._client.lock:
            by_caller = self._by_actor.setdefault(actor, {})
            if caller not in by_caller:
                channel = Channel(self._client, actor, ordered, most_pending)
                self.channels[channel.id] = channel
                by_caller[caller] = channel
            return by_caller[caller]

    def note_released(self, ids: Sequence[int]) -> None:
        if actors := [id_ for id_ in ids if id_ in self._by_actor]:
            self._client.steward.post(functools.partial(self._close, actors))

    def _close(self, actors: list[int]) -> None:
        for actor in actors:
            if actor not in self._client.objects.registered:
                for channel in self._by_actor.pop(actor, {}).values():
                    del self.channels[channel.id]
                    channel.close()

    def on_up(self, message: messages.ActorUp, fds: list[int]) -> None:
        if channel := self.channels.get(message.channel):
            channel.up(message.worker, fds)
        elif fds:
            Peer(self._client, message.worker, fds[0]).close()

    def on_down(self, message: messages.ActorDown) -> None:
        if channel := self.channels.get(message.channel):
            channel.down(Failure(message.error), message.final)
