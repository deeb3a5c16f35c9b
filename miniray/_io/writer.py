"""Writing frames to a non-blocking socket.

Each outbox entry is a ledger, `[data, count, count, ...]`. A signal handler runs only at a call or
a jump, and a finalizer at an allocation. There is none of these from the check that a ledger is
due, through its send, to the record of its count. So whatever comes in between, even another
send, the ledger says exactly what is left.
"""

from __future__ import annotations

import array
import collections
import errno
import os
import select
import socket
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

Ledger = list[Any]

NO_SIGPIPE: int = getattr(socket, "MSG_NOSIGNAL", 0)
_FLAGS = (NO_SIGPIPE,)
_SO_NOSIGPIPE = 0x1022  # macOS's way to the same end
_MERGE_FRAMES = 1024
# macOS answers EMSGSIZE while the socket has no room for a frame's descriptors.
_TRY_LATER = errno.EAGAIN, errno.ENOBUFS, errno.ETOOMANYREFS, errno.EMSGSIZE


class _WithDescriptors(list[Any]):
    fds: Sequence[int] = ()


class Writer:
    """Sends at once. What the socket refuses waits, in order, until someone calls `flush`.

    `on_backlog` asks for that call. Once either side has closed, frames are dropped.
    """

    def __init__(self, sock: socket.socket, on_backlog: Callable[[], object]) -> None:
        if sys.platform == "darwin" and not NO_SIGPIPE:
            sock.setsockopt(socket.SOL_SOCKET, _SO_NOSIGPIPE, 1)
        self.outbox: list[Ledger] = []
        # macOS may lose a descriptor that its sender closes before it has been received.
        self.awaits_receipts = False
        self._sock = sock
        self._send = sock.send
        self._on_backlog = on_backlog
        self._flush_requested = False
        self._sent_descriptors: collections.deque[Sequence[int]] = collections.deque()

    def send(self, frame: bytes) -> None:
        ledger = [frame]
        self.outbox.append(ledger)
        self.start(ledger)

    def start(self, ledger: Ledger) -> None:
        """Send a ledger that has just been put in the outbox, unless it must wait its turn."""
        outbox, frame = self.outbox, ledger[0]
        size, sending = len(frame), map(self._send, (frame,), _FLAGS)
        try:
            if outbox and outbox[0] is ledger and ledger[-1] is frame:
                ledger += sending
                if ledger[1] == size:
                    del outbox[0]
        except OSError:
            pass  # `flush` meets it again
        finally:
            if outbox:
                self._request_flush()

    def _request_flush(self) -> None:
        """Noted only afterwards, so that the next frame repeats an interrupted request."""
        if not self._flush_requested:
            self._on_backlog()
            self._flush_requested = True

    def send_with_descriptors(self, frame: bytes, fds: Sequence[int]) -> None:
        """Takes over `fds`, and closes them once they are delivered."""
        ledger = _WithDescriptors([frame])
        ledger.fds = fds
        self.outbox.append(ledger)
        if not self.flush():
            self._request_flush()

    def note_receipt(self) -> None:
        """The other side has the descriptors of one more frame."""
        for fd in self._sent_descriptors.popleft() if self._sent_descriptors else ():
            os.close(fd)

    def flush(self) -> bool:
        """Send what the socket takes. True if nothing is left."""
        try:
            self._send_all()
        except OSError as error:
            if isinstance(error, ConnectionError) or error.errno in (errno.EBADF, errno.ENOTCONN):
                self.discard()
            elif error.errno not in _TRY_LATER:
                raise
        if not self.outbox:
            self._flush_requested = False
        return not self.outbox

    def drain(self, seconds: float = float("inf")) -> bool:
        """Block until everything is sent, or the time is up."""
        deadline = time.monotonic() + seconds
        while not self.flush():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self.wait_for_room(left)
        return True

    def wait_for_room(self, seconds: float) -> None:
        """For a second at most, since another thread may close the socket meanwhile."""
        if (fd := self._sock.fileno()) >= 0:
            writable = select.poll()
            writable.register(fd, select.POLLOUT)
            writable.poll(1000 * min(seconds, 1))

    def discard(self) -> None:
        self._sent_descriptors += [getattr(ledger, "fds", ()) for ledger in self.outbox]
        self.outbox.clear()
        while self._sent_descriptors:
            self.note_receipt()

    def _send_all(self) -> None:
        while front := self.outbox[:2]:
            self._advance(front[0], alone=len(front) == 1)

    def _advance(self, ledger: Ledger, alone: bool) -> None:
        outbox, before = self.outbox, ledger[:]
        rest = memoryview(before[0])[sum(before[1:]) :]
        if isinstance(ledger, _WithDescriptors) and ledger.fds:
            self._send_descriptors(ledger)
        elif len(before) > 1 or alone or not self._merge():
            sending = map(self._send, (rest,), _FLAGS)
            if rest and outbox and outbox[0] is ledger and ledger == before:
                ledger += sending
            if not rest and outbox and outbox[0] is ledger:
                del outbox[0]

    def _send_descriptors(self, ledger: _WithDescriptors) -> None:
        rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", ledger.fds)
        ledger.append(self._sock.sendmsg([ledger[0]], [rights], NO_SIGPIPE))
        self._sent_descriptors.append(ledger.fds)
        ledger.fds = ()
        if not self.awaits_receipts:
            self.note_receipt()

    def _merge(self) -> bool:
        """Join the small frames at the front, which would otherwise cost a send each."""
        outbox, small = self.outbox, []
        for ledger in outbox[:_MERGE_FRAMES]:
            if type(ledger) is not list or len(ledger[0]) > 1 << 16:
                break
            small.append(ledger)
        if len(small) < 2:
            return False
        first, place = small[0], slice(len(small))
        merged = [[b"".join([ledger[0] for ledger in small])]]
        if outbox and outbox[0] is first and first[-1] is first[0]:
            outbox[place] = merged
        return True
