"""Cancelling a call, wherever it has got to. All of this is the steward's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from miniray._client.call import Call
from miniray._client.leases import TaskPeer
from miniray._client.values import Failure
from miniray._wire import messages
from miniray.exceptions import TaskCancelledError

if TYPE_CHECKING:
    from miniray._client.client import Client


class Cancels:
    def __init__(self, client: Client) -> None:
        self._client = client

    def cancel(self, call: Call, force: bool, recursive: bool) -> None:
        if call.done:
            return
        call.cancelled = True
        if call.target.route.withdraw(call):
            self._client.deferred.discard(call)
            call.fail(Failure.of(TaskCancelledError(call.target.routine.name)))
        elif force and isinstance(call.peer, TaskPeer):
            call.peer.kill_for(call)
        elif call.peer:
            self._client.tell(messages.Interrupt(call.peer.worker, call.id, False, recursive))

    def on_request_of_borrower(self, message: messages.CancelObject) -> None:
        ref = self._client.objects.refs.get(message.id)
        if ref is not None and ref._call is not None:
            self.cancel(ref._call, message.force, message.recursive)
