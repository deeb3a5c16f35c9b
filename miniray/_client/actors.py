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
from miniray.exceptions._warnings import follows_ray, is_strict

if TYPE_CHECKING:
    from miniray._client.call import Call
    from miniray._client.client import Client

_DURING_A_RESTART = (
    "On Ray, a call with no `max_task_retries` fails with ActorUnavailableError while its actor"
    " is restarting."
)


class Channel:
    def __init__(self, client: Client, actor: int, ordered: bool, most_pending: int) -> None:
        self._client = client
        self.id = client.next_id()
        self.actor = actor
        self.ordered = ordered
        self._most_pending = most_pending
        self.queue: collections.deque[Call] = collections.deque()
        self.peer: Peer | None = None
        self._opened = False
        self._death: Failure | None = None
        self._restart: Failure | None = None  # while the actor is restarting

    @property
    def is_restarting(self) -> bool:
        return self._restart is not None

    def submit(self, call: Call) -> None:
        if self._most_pending > 0:
            self._check_pending()
        if self.peer is not None and not self.queue:
            self.peer.send(call)
        elif self._admits(call):
            self.queue.append(call)

    def reserve(self, call: Call) -> None:
        if self._most_pending > 0:
            self._check_pending()
        if self._admits(call) and self.ordered:
            self.queue.append(call)
            if not call.missing:  # the check has read the reply that it waited for
                self._client.steward.post(self.send_queued)

    def _admits(self, call: Call) -> bool:
        """If not, the call has failed."""
        failure = self._death
        if self._restart and not call.target.max_retries and follows_ray(_DURING_A_RESTART):
            failure = self._restart
        if failure is not None:
            call.fail(failure)
        elif not self._opened:
            self._client.steward.post(self._open)
        return failure is None

    def _check_pending(self) -> None:
        self._client.board.pump_now()
        unordered = () if self.ordered else self._client.deferred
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
        if not self.ordered:
            self.queue.append(call)
        self.send_queued()

    def retry(self, call: Call) -> None:
        self.queue.appendleft(call)
        self.send_queued()

    def blocker_of(self, call: Call) -> int:
        return self.actor

    def withdraw(self, call: Call) -> bool:
        self._client.steward.post(self.send_queued)
        return call.peer is None

    def send_queued(self) -> None:
        """Ctrl-C may stop this anywhere, so a call leaves the queue only after it is sent."""
        queue = self.queue
        if self._death is not None:
            self._fail_queued(self._death)
        while call := queue[0] if queue else None:  # a signal handler may empty it at any jump
            if call.peer is None and not call.done:
                if call.missing or (peer := self.peer) is None:
                    return
                peer.send(call)
            if queue and queue[0] is call:
                del queue[0]

    def up(self, worker: int, fds: list[int]) -> None:
        self._restart = None
        if fds:
            self.peer = Peer(self._client, worker, fds[0])
            self.send_queued()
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
        self._restart = None if final else failure
        if final:
            self._death = failure
            self._fail_queued(failure)
        elif is_strict():
            for call in list(self.queue):
                if not call.target.max_retries:
                    call.fail(failure)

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
        self.kind_of_channel = Channel
        self.channels: dict[int, Channel] = {}
        self._by_actor: dict[int, dict[int, Channel]] = {}
        self.shapes: dict[int, messages.Shape] = {}  # of those that were made here

    def channel_for(self, actor: int, caller: int, ordered: bool, most_pending: int) -> Channel:
        with self._client.lock:
            by_caller = self._by_actor.setdefault(actor, {})
            if caller not in by_caller:
                channel = self.kind_of_channel(self._client, actor, ordered, most_pending)
                self.channels[channel.id] = channel
                by_caller.setdefault(caller, channel)
            return by_caller[caller]

    def note_released(self, ids: Sequence[int]) -> None:
        if actors := [id_ for id_ in ids if id_ in self._by_actor or id_ in self.shapes]:
            self._client.steward.post(functools.partial(self._close, actors))

    def _close(self, actors: list[int]) -> None:
        for actor in actors:
            if actor not in self._client.objects.registered:
                self.shapes.pop(actor, None)
                for channel in self._by_actor.pop(actor, {}).values():
                    del self.channels[channel.id]
                    channel.close()

    def recover(self) -> None:
        for channel in list(self.channels.values()):
            channel.send_queued()

    def on_up(self, message: messages.ActorUp, fds: list[int]) -> None:
        if channel := self.channels.get(message.channel):
            channel.up(message.worker, fds)
        elif fds:
            Peer(self._client, message.worker, fds[0]).close()

    def on_down(self, message: messages.ActorDown) -> None:
        if channel := self.channels.get(message.channel):
            channel.down(Failure(message.error), message.final)
