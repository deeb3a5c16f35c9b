"""A client's two sockets to the head."""

from __future__ import annotations

import contextlib
import gc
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

# A slower answer is awaited without the lock, and another asker may then be the one to read it.
_PROMPT_SECONDS = 0.001
_RECHECK_MILLISECONDS = 10
_MOST_UNCLAIMED = 256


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
        # Guards the whole client. A finalizer can make a call at any point, so it is re-entrant,
        # and the only one: no order between two locks could be kept.
        self.lock = threading.RLock()
        self._numbers = itertools.count(1)
        self._open = True

    def tell(self, message: Frame, question: int = 0) -> None:
        frame = messages.encode(message, question)
        with self.lock:
            # A finalizer that told the head something midway would send this frame a second time.
            collecting = gc.isenabled()
            try:
                gc.disable()
                if self._open:
                    self._writer.send(frame)
                    self._writer.drain()
            finally:
                if collecting:
                    gc.enable()

    def ask(self, message: Frame) -> Any:
        number = next(self._numbers)
        reader, inbox = self._reader, self._reader.inbox
        with self.lock:
            self.tell(message, number)
            if self._open and self._poller.wait(_PROMPT_SECONDS):
                reader.read()
        while True:
            with self.lock:
                if answer := self._claim(number):
                    return answer[1]
                if not self._open or reader.ended:
                    raise RaySystemError(HEAD_DIED if self._open else "miniray was shut down.")
                count = len(inbox)
                reader.read_all()
                if len(inbox) != count or reader.ended:
                    continue
                arrival = Poller([self._sockets[1].fileno()])
            arrival.poll(_RECHECK_MILLISECONDS)

    def _claim(self, number: int) -> Frame | None:
        inbox = self._reader.inbox
        for answer in inbox[:]:
            if answer[0] == number:
                inbox.remove(answer)
                del inbox[:-_MOST_UNCLAIMED]  # questions that were interrupted
                return answer
        return None

    def hang_up(self) -> None:
        """Tell the head that this client has finished, and release any thread that is asking."""
        self._open = False
        for sock in self._sockets:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self.lock:
            self.abandon()

    def abandon(self) -> None:
        """Close without the locks or a word to the head, as a forked child must."""
        self._open = False
        for sock in self._sockets:
            sock.close()
        self._reader.close()
        self.events.close()
