"""Writing frames to a non-blocking socket.

Each outbox entry is a ledger, `[data, count, count, ...]`. A send and the record of its count
are one call into C, so after an interrupt at any point the ledger says exactly what is left.
"""

from __future__ import annotations

import errno
import os
import select
import socket
from collections.abc import Callable, Sequence
from typing import Any

_MERGE_FRAMES = 1024


class _WithDescriptors(list[Any]):
    fds: Sequence[int] = ()

    def close(self) -> None:
        fds, self.fds = self.fds, ()
        for fd in fds:
            os.close(fd)


class Writer:
    """Sends at once. What the socket refuses waits, in order, until someone calls `flush`.

    `on_backlog` asks for that call. Once the other side has gone, frames are dropped.
    """

    def __init__(self, sock: socket.socket, on_backlog: Callable[[], object]) -> None:
        self._sock = sock
        self._send = sock.send
        self._on_backlog = on_backlog
        self._outbox: list[list[Any]] = []
        self._flush_requested = False

    def send(self, frame: bytes) -> None:
        outbox = self._outbox
        ledger: list[Any] = [frame]
        sending = map(self._send, (frame,))  # made first: a finalizer may send at any allocation
        if outbox:
            outbox.append(ledger)
            self._request_flush()
            return
        try:
            outbox.append(ledger)
            ledger.extend(sending)
            if ledger[1] == len(frame):
                del outbox[0]
        except (BlockingIOError, ConnectionError):
            pass
        finally:
            if outbox:
                self._request_flush()

    def _request_flush(self) -> None:
        """Noted only afterwards, so that the next frame repeats an interrupted request."""
        if not self._flush_requested:
            self._on_backlog()
            self._flush_requested = True

    def send_with_descriptors(self, frame: bytes, fds: Sequence[int]) -> None:
        """Takes over `fds`, and closes them once they are sent."""
        ledger = _WithDescriptors([frame])
        ledger.fds = fds
        self._outbox.append(ledger)
        if not self.flush():
            self._request_flush()

    def flush(self) -> bool:
        """Send what the socket takes. True if nothing is left."""
        outbox = self._outbox
        try:
            self._send_all(outbox)
        except ConnectionError:
            self.discard()
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.ENOBUFS, errno.ETOOMANYREFS):
                raise
        if not outbox:
            self._flush_requested = False
        return not outbox

    def drain(self) -> None:
        """Block until everything is sent."""
        while self._outbox and not self.flush():
            writable = select.poll()
            writable.register(self._sock, select.POLLOUT)
            writable.poll()

    def discard(self) -> None:
        for ledger in self._outbox:
            if isinstance(ledger, _WithDescriptors):
                ledger.close()
        self._outbox.clear()

    def _send_all(self, outbox: list[list[Any]]) -> None:
        while outbox:
            self._advance(outbox)

    def _advance(self, outbox: list[list[Any]]) -> None:
        ledger = outbox[0]
        data, sent = ledger[0], sum(ledger[1:])
        if sent == len(data):
            del outbox[0]
        elif isinstance(ledger, _WithDescriptors) and ledger.fds:
            ledger.append(socket.send_fds(self._sock, [data], ledger.fds))
            ledger.close()
        elif sent or len(outbox) == 1 or not self._merge(outbox):
            ledger.extend(map(self._send, (memoryview(data)[sent:],)))

    @staticmethod
    def _merge(outbox: list[list[Any]]) -> bool:
        """Join the small frames at the front, which would otherwise cost a send each."""
        frames = []
        for ledger in outbox[:_MERGE_FRAMES]:
            if type(ledger) is not list or len(ledger[0]) > 1 << 16:
                break
            frames.append(ledger[0])
        if len(frames) < 2:
            return False
        outbox[: len(frames)] = [[b"".join(frames)]]
        return True
