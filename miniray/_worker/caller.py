"""A worker's connection to one caller."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
from collections.abc import Callable
from typing import Any

from miniray._io.reader import Reader
from miniray._wire import calls
from miniray._wire.calls import TICKET_BYTES, Routine
from miniray._wire.framing import Frame, not_a_message
from miniray._wire.payloads import Payload

# The default holds about 280 small replies, fewer than pile up while a caller is still submitting.
_REPLY_BUFFER_BYTES = 1 << 20


class Binding:
    """A routine, and from its first call on, the function that it names."""

    __slots__ = ("awaited", "code", "function", "plain", "routine")

    def __init__(self, routine: Routine, code: Payload | None) -> None:
        self.routine = routine
        self.code = code
        self.function: Callable[..., Any] | None = None
        self.awaited = False
        self.plain = routine.returns == 1


class Caller:
    def __init__(self, client: int, fds: list[int]) -> None:
        self.client = client
        self.fd = fds[0]
        self._sock = socket.socket(fileno=self.fd)
        self._sock.setblocking(True)
        with contextlib.suppress(OSError):
            self._sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _REPLY_BUFFER_BYTES)
        self._tickets = fds[1] if len(fds) > 1 else None
        self._drawn = 0
        self._code: dict[bytes, Payload] = {}
        self._sending = threading.Lock()
        self.reader = Reader(self._sock)
        self.bindings: dict[int, Binding] = {}

    def define(self, frame: Frame) -> None:
        if frame[0] == calls.CODE:
            self._code[frame[1]] = frame[2]
        elif frame[0] == calls.ROUTINE:
            routine = Routine(*frame[2])
            self.bindings[frame[1]] = Binding(routine, self._code.get(routine.code))
        elif frame[0] == calls.FORGET:
            self._code.clear()
            self.bindings.clear()
        else:
            raise not_a_message(frame)

    def draw(self, ticket: int) -> bool:
        """Whether this task is still ours to run. A later ticket is kept for its own task."""
        while self._drawn < ticket:
            try:
                data = os.read(self._tickets, TICKET_BYTES)  # type: ignore[arg-type]
            except BlockingIOError:
                return False
            if not data:
                return False
            self._drawn = int.from_bytes(data, "little")
        return self._drawn == ticket

    def reply(self, frame: bytes) -> None:
        """Blocks until it is sent, so that no result waits behind the next call."""
        try:
            with self._sending:
                self._sock.sendall(frame)
        except OSError:
            pass  # the caller has gone

    @classmethod
    def before_each_reply(cls, action: Callable[[], None]) -> None:
        """Wraps `reply`, so that a process that never asks for this pays nothing."""
        reply = cls.reply

        def act_and_reply(self: Caller, frame: bytes) -> None:
            action()
            reply(self, frame)

        cls.reply = act_and_reply  # type: ignore[method-assign]

    def has_gone(self) -> bool:
        try:
            with self._sending:
                self._sock.send(b"")
        except OSError:
            return True
        return False

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._sock.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.hang_up()
        with self._sending:
            self.abandon()

    def abandon(self) -> None:
        self._sock.close()
        if self._tickets is not None:
            os.close(self._tickets)
            self._tickets = None
