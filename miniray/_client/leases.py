"""A task worker, on loan from the head.

Tasks are sent ahead to keep it busy, yet none may wait behind a long one while a CPU is free.
So each task's id, its ticket, goes first into a pipe that both sides read, and the worker runs only
a task whose ticket it drew. Draining the pipe takes back all that has not started. That needs no
help from the worker, which may be holding its GIL or be dead.
"""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING

from miniray._client.peer import Peer
from miniray._wire import calls
from miniray._wire.framing import pack
from miniray._wire.messages import Grant, Interrupt

if TYPE_CHECKING:
    from miniray._client.call import Call
    from miniray._client.client import Client

MOST_AHEAD = 1024  # their tickets fit the smallest pipe


class _TicketPipe(io.FileIO):
    """Written by assignment, after which no signal handler runs."""

    next_ticket = property(None, io.FileIO.write)  # type: ignore[arg-type]


class TaskPeer(Peer):
    def __init__(self, client: Client, worker: int, fds: list[int]) -> None:
        super().__init__(client, worker, fds[0])
        self._draw_fd = fds[1]
        os.set_blocking(self._draw_fd, False)
        self.tickets = _TicketPipe(fds[2], "w")
        self.queue_key = 0  # of the queue that has the lease
        self.end_lease()
        # The terms of the present lease.
        self.window = MOST_AHEAD
        self.since = 0.0
        self.replies = 0
        self.idle_ticks = 0
        self.recalled = False

    def begin_lease(self, queue_key: int, grant: Grant, on_replies: Callable[[int], None]) -> None:
        self.queue_key, self.on_replies, self.takes_calls = queue_key, on_replies, True
        self.window, self.since = MOST_AHEAD, monotonic()
        self.replies = self.idle_ticks = 0
        self.recalled = False
        self.writer.send(pack((calls.LEASE, grant)))

    def end_lease(self) -> None:
        self.queue_key, self.on_replies, self.takes_calls = 0, None, False

    def send_tasks(self, batch: list[Call]) -> None:
        """For the steward."""
        frames = [self.frame(call) for call in batch]
        ids = [call.id for call in batch]
        tickets, ledger = struct.pack(f"<{len(ids)}Q", *ids), [b"".join(frames)]
        for call in batch:
            call.peer = self
            self.inflight[call.id] = call
        outbox, entry = self.writer.outbox, (ledger,)
        outbox += entry  # a finalizer's task must not come between these two
        self.tickets.next_ticket = tickets
        self.writer.start(ledger)

    def take_back(self) -> list[Call]:
        """The tasks that have not started, and now never will here."""
        try:
            tickets = os.read(self._draw_fd, 1 << 16)
        except BlockingIOError:
            return []
        unstarted = [self.inflight.pop(id_) for (id_,) in struct.iter_unpack("<Q", tickets)]
        for call in unstarted:
            call.peer = None
        return unstarted

    def kill_for(self, call: Call) -> None:
        """After `take_back`. Spares a worker that has gone on to the next task."""
        self._client.board.pump_all()
        if not call.done:
            self.window = 0
            self._client.tell(Interrupt(self.worker, call.id, force=True, recursive=True))

    def abandon(self) -> None:
        if self._open:
            self.takes_calls = False
            os.close(self._draw_fd)
            self.tickets.close()
        super().abandon()
