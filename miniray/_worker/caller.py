"""A worker's connection to one caller."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
from collections.abc import Callable
from typing import Any

from miniray._io.reader import Reader
from miniray._io.writer import NO_SIGPIPE, Writer
from miniray._wire import calls
from miniray._wire.calls import TICKET_BYTES, Routine
from miniray._wire.framing import Frame, not_a_message
from miniray._wire.payloads import Payload

# The default holds about 280 small replies, fewer than pile up while a caller is still submitting.
_REPLY_BUFFER_BYTES = 1 << 20
_PATIENCE_SECONDS = 0.1


class Definition:
    """A task's code, and from its first call on, its function."""

    __slots__ = ("function", "payload")

    def __init__(self, payload: Payload) -> None:
        self.payload = payload
        self.function: Callable[..., Any] | None = None


class Binding:
    """A routine, and from its first call on, the function that it names."""

    __slots__ = ("awaited", "code", "function", "plain", "routine")

    def __init__(self, routine: Routine, code: Definition | None) -> None:
        self.routine = routine
        self.code = code
        self.function: Callable[..., Any] | None = None
        self.awaited = False
        self.plain = routine.returns == 1


class Caller:
    def __init__(self, client: int, fds: list[int], on_caught_up: Callable[[Caller], None]) -> None:
        self.client = client
        self.is_behind = False  # it has stopped reading, and a thread holds replies for it
        self._on_caught_up = on_caught_up
        self.fd = fds[0]
        self._sock = socket.socket(fileno=self.fd)
        self._sock.setblocking(False)
        with contextlib.suppress(OSError):
            self._sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _REPLY_BUFFER_BYTES)
        self._tickets = fds[1] if len(fds) > 1 else None
        self._drawn = 0  # a ticket whose task is still to be read
        self._code: dict[bytes, Definition] = {}
        self._writer = Writer(self._sock, lambda: None)
        self._backlog = self._writer.outbox
        self._flusher: threading.Thread | None = None
        self._sending = threading.Lock()
        self.reader = Reader(self._sock)
        self.bindings: dict[int, Binding] = {}

    def define(self, frame: Frame) -> None:
        if frame[0] == calls.CODE:
            self._code[frame[1]] = Definition(frame[2])
        elif frame[0] == calls.ROUTINE:
            routine = Routine(*frame[2])
            self.bindings[frame[1]] = Binding(routine, self._code.get(routine.code))
        elif frame[0] == calls.FORGET:
            self._forget(frame[1])
        else:
            raise not_a_message(frame)

    def _forget(self, digest: bytes | None) -> None:
        for key, binding in list(self.bindings.items()):
            if digest in (None, binding.routine.code):
                del self.bindings[key]
        self._code = {key: code for key, code in self._code.items() if digest not in (None, key)}

    def draw(self, call: int) -> bool:
        """Whether this call is still ours to run. A later ticket is kept for its own task."""
        if self._tickets is None:
            return True
        if not self._drawn:
            try:
                self._drawn = int.from_bytes(os.read(self._tickets, TICKET_BYTES), "little")
            except BlockingIOError:
                return False
        if self._drawn != call:
            return False
        self._drawn = 0
        return True

    def reply(self, frame: bytes) -> None:
        """Sent before this returns, so that no result waits behind the next call.

        But a caller that has stopped reading must hold up no other, so a thread takes over.
        """
        with self._sending:
            try:
                sent = 0 if self._backlog else self._sock.send(frame, NO_SIGPIPE)
            except OSError:
                sent = 0
            if sent < len(frame):
                self._writer.send(frame[sent:])
                if not self.is_behind and not self._writer.drain(_PATIENCE_SECONDS):
                    self.is_behind = True
                    self._flusher = threading.Thread(target=self._flush, name="miniray-replies")
                    self._flusher.daemon = True
                    self._flusher.start()

    def _flush(self) -> None:
        while True:
            self._writer.wait_for_room(float("inf"))
            with self._sending:
                if self._writer.flush():
                    self.is_behind = False
                    break
        self._on_caught_up(self)

    def finish_replies(self) -> None:
        """Block until the caller has room for them all, or has gone."""
        if flusher := self._flusher:
            flusher.join()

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
                self._sock.send(b"", NO_SIGPIPE)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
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
