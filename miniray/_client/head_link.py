"""A client's two sockets to the head."""

from __future__ import annotations

import contextlib
import itertools
import socket
import threading
from typing import Any

from miniray._io.poller import Poller
from miniray._io.reader import DescriptorReader, Reader
from miniray._io.writer import Writer
from miniray._wire import messages
from miniray._wire.framing import Frame
from miniray.exceptions import RaySystemError

HEAD_DIED = "miniray's head process has died. Call shutdown() and then init() to start again."
OUT_OF_DESCRIPTORS = (
    "Could not connect to a worker: too many open files. Raise the limit (`ulimit -n`),"
    " or keep fewer actors."
)

# A finalizer that asks a question inside another may read the answers to both.
_RECHECK_SECONDS = 0.5


class HeadLink:
    """The head always reads, so sending may block. Only the steward reads `events`."""

    def __init__(self, link: socket.socket, answers: socket.socket) -> None:
        link.setblocking(False)
        answers.setblocking(False)
        self.fd = link.fileno()
        self.events = DescriptorReader(link)
        self._sockets = link, answers
        self._writer = Writer(link, lambda: None)
        self._reader = Reader(answers)
        self._poller = Poller([answers.fileno()])
        self._writing = threading.RLock()
        self._asking = threading.RLock()
        self._numbers = itertools.count(1)
        self._open = True

    def tell(self, message: Frame, question: int = 0) -> None:
        frame = messages.encode(message, question)
        with self._writing:
            if self._open:
                self._writer.send(frame)
                self._writer.drain()

    def ask(self, message: Frame) -> Any:
        with self._asking:
            number = next(self._numbers)
            inbox = self._reader.inbox
            self.tell(message, number)
            while True:
                for answered, value in inbox:
                    if answered == number:
                        # Earlier answers are for an outer question, or one that was interrupted.
                        inbox[:] = [each for each in inbox[-8:] if each[0] != number]
                        return value
                if not self._open or self._reader.ended:
                    raise RaySystemError(HEAD_DIED if self._open else "miniray was shut down.")
                self._reader.decode()
                if not (inbox and inbox[-1][0] == number) and self._poller.wait(_RECHECK_SECONDS):
                    self._reader.read()
                    if inbox and inbox[-1][0] != number:
                        self._reader.has_more()

    def hang_up(self) -> None:
        """Tell the head that this client has finished, and release any thread that is asking."""
        self._open = False
        for sock in self._sockets:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._asking, self._writing:
            self.abandon()

    def abandon(self) -> None:
        """Close without the locks or a word to the head, as a forked child must."""
        self._open = False
        for sock in self._sockets:
            sock.close()
