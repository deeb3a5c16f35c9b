"""A socket of the head, on its event loop."""

from __future__ import annotations

import asyncio
import contextlib
import select
import socket
import weakref
from collections.abc import Callable
from typing import Any

from miniray._io.reader import Reader
from miniray._io.writer import Writer
from miniray._wire import messages
from miniray._wire.framing import ProtocolError


class Connection:
    """Driven by readiness rather than a transport, because transports cannot pass descriptors."""

    def __init__(self, sock: socket.socket, awaits_receipts: bool = False) -> None:
        sock.setblocking(False)
        self.fault: ProtocolError | None = None
        self._sock = sock
        self._fd = sock.fileno()
        self._loop = asyncio.get_running_loop()
        me = weakref.proxy(self)  # in a cycle, the reader's buffer would long outlive the socket
        self.writer = Writer(sock, lambda: me._loop.add_writer(me._fd, me._flush))
        self.writer.awaits_receipts = awaits_receipts

    def listen(self, on_message: Callable[[Any, int], None], on_end: Callable[[], None]) -> None:
        self._reader = Reader(self._sock)
        self._on_message = on_message
        self._on_end = on_end
        self._hang_up = select.poll()
        self._hang_up.register(self._fd, 0)
        self._loop.add_reader(self._fd, self._read)

    def read_to_end(self) -> None:
        if not self.fault:
            with contextlib.suppress(ProtocolError):
                self._reader.read_all()
                self._deliver()

    def close(self) -> None:
        self._loop.remove_reader(self._fd)
        self._loop.remove_writer(self._fd)
        self.writer.discard()
        self._sock.close()

    def _read(self) -> None:
        """Anything that is not a message ends the connection."""
        try:
            if self._hang_up.poll(0):  # if it left anything unread, uvloop will not call again
                self._reader.read_all()
            else:
                self._reader.read()
            self._deliver()
        except ProtocolError as error:
            self.end(error)
        else:
            if self._reader.ended:
                self.end(None)

    def end(self, fault: ProtocolError | None) -> None:
        self.fault = fault
        self._loop.remove_reader(self._fd)
        self._on_end()

    def _deliver(self) -> None:
        for frame in self._reader.take():
            message, question = messages.decode(frame)
            if type(message) is messages.DescriptorsReceived:
                self.writer.note_receipt()
            else:
                self._on_message(message, question)

    def _flush(self) -> None:
        if self.writer.flush():
            self._loop.remove_writer(self._fd)
