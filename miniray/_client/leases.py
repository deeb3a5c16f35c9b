"""A task worker, on loan from the head.

Tasks are sent ahead to keep it busy, yet none may wait behind a long one while a CPU is free.
So each task's number goes first into a pipe that both sides read, and the worker runs only a
task whose ticket it drew. Draining the pipe takes back all that has not started, with no help
from the worker, which may be holding its GIL or be dead.
"""

from __future__ import annotations

import functools
import os
import struct
import time
from typing import TYPE_CHECKING

from miniray._client.peer import Peer
from miniray._wire import calls
from miniray._wire.calls import TICKET_BYTES
from miniray._wire.framing import pack
from miniray._wire.messages import Grant, Interrupt

if TYPE_CHECKING:
    from miniray._client.call import Call
    from miniray._client.client import Client

MOST_AHEAD = 1024  # their tickets fit the smallest pipe


class TaskPeer(Peer):
    def __init__(self, client: Client, worker: int, fds: list[int]) -> None:
        super().__init__(client, worker, fds[0])
        self._ticket_fds = self._draw_fd, self._issue_fd = fds[1], fds[2]
        os.set_blocking(self._draw_fd, False)
        self._last_ticket = 0
        self.sending = False  # a finalizer's task must not come between a ticket and its task
        # The terms of the present lease.
        self.window = MOST_AHEAD
        self.since = 0.0
        self.replies = 0
        self.idle_ticks = 0
        self.recalled = False

    def begin_lease(self, grant: Grant) -> None:
        self.window, self.since = MOST_AHEAD, time.monotonic()
        self.replies = self.idle_ticks = 0
        self.recalled = False
        self.writer.send(pack((calls.LEASE, grant)))

    def send_task(self, call: Call) -> None:
        try:
            self.sending = True
            call.ticket = self._last_ticket = ticket = self._last_ticket + 1
            os.write(self._issue_fd, ticket.to_bytes(TICKET_BYTES, "little"))
            self.send(call, ticket)
        except BaseException:
            self._client.steward.post(functools.partial(self._cancel_if_unrecorded, call))
            raise
        finally:
            self.sending = False

    def _cancel_if_unrecorded(self, call: Call) -> None:
        """Its ref never reached the user, so nobody else could free the worker of it."""
        if call.id not in self.inflight and not call.done:
            self._client.tell(Interrupt(self.worker, call.id, force=False, recursive=True))

    def send_tasks(self, batch: list[Call]) -> None:
        self.sending = True
        tickets = range(self._last_ticket + 1, self._last_ticket + 1 + len(batch))
        self._last_ticket += len(batch)
        frames = []
        for call, ticket in zip(batch, tickets, strict=True):
            call.ticket, call.peer = ticket, self
            self.inflight[call.id] = call
            frames.append(self.frame(call, ticket))
        os.write(self._issue_fd, struct.pack(f"<{len(batch)}Q", *tickets))
        self.writer.send(b"".join(frames))
        self.sending = False

    def take_back(self) -> list[Call]:
        """The tasks that have not started, and now never will here."""
        try:
            first = int.from_bytes(os.read(self._draw_fd, 1 << 16)[:TICKET_BYTES], "little")
        except BlockingIOError:
            return []
        unstarted = [call for call in list(self.inflight.values()) if call.ticket >= first]
        for call in unstarted:
            call.peer = None
            del self.inflight[call.id]
        return unstarted

    def kill_for(self, call: Call) -> None:
        """After `take_back`. Spares a worker that has gone on to the next task."""
        self._client.board.pump_all()
        if not call.done:
            self.window = 0
            self._client.tell(Interrupt(self.worker, call.id, force=True, recursive=True))

    def abandon(self) -> None:
        if self._open:
            for fd in self._ticket_fds:
                os.close(fd)
        super().abandon()
