"""A client's two sockets to the head."""

from __future__ import annotations

import contextlib
import itertools
import socket
from typing import Any

from miniray._io.lock import Lock
from miniray._io.poller import Poller, is_reentered
from miniray._io.reader import DescriptorReader, Reader
from miniray._io.writer import Writer
from miniray._wire import messages
from miniray._wire.framing import Frame
from miniray.exceptions import RaySystemError

_HEAD_DIED = "miniray's head process has died. Call shutdown() and then init() to start again."
OUT_OF_DESCRIPTORS = (
    "Could not connect to a worker: too many open files. Raise the limit (`ulimit -n`),"
    " or keep fewer actors."
)

# A slower answer is awaited without the lock, and another asker may then be the one to read it.
_PROMPT_SECONDS = 0.001
_RECHECK_MILLISECONDS = 10


class HeadLink:
    """The head always reads, so sending may block. Only the steward reads `events`."""

    def __init__(
        self, link: socket.socket, answers: socket.socket, why_lost: str = _HEAD_DIED
    ) -> None:
        link.setblocking(False)
        answers.setblocking(False)
        self.why_lost = why_lost
        self.fd = link.fileno()
        self.events = DescriptorReader(link)
        self._sockets = link, answers
        self._writer = Writer(link, lambda: None)
        self._reader = Reader(answers)
        self._answers_fd = answers.fileno()
        self._poller = Poller([self._answers_fd])
        self._awaited: set[int] = set()
        self._answers: dict[int, Any] = {}
        # Guards the whole client. A finalizer can make a call at any point, so it is re-entrant,
        # and the only one: no order between two locks could be kept.
        self.lock = Lock()
        self._numbers = itertools.count(1)
        self._open = True
        self._why_closed = "miniray was shut down."

    def tell(self, message: Frame, question: int = 0) -> None:
        frame = messages.encode(message, question)
        with self.lock:
            if self._open:
                self._writer.send(frame)
                if self._writer.outbox:
                    self._writer.drain()

    def ask(self, message: Frame) -> Any:
        number = next(self._numbers)
        try:
            self._awaited.add(number)
            with self.lock:
                self.tell(message, number)
                self._read_if_prompt()
                if number in self._answers:
                    return self._answers.pop(number)
            return self._await_answer(number)
        finally:
            self._awaited.discard(number)

    def _read_if_prompt(self) -> None:
        try:
            if self._open and self._poller.wait(_PROMPT_SECONDS):
                self._reader.read()
                self._file_answers()
        except RuntimeError as error:
            if not is_reentered(error):
                raise

    def _await_answer(self, number: int) -> Any:
        while True:
            with self.lock:
                self._reader.read_all()
                self._file_answers()
                if number in self._answers:
                    return self._answers.pop(number)
                if not self._open or self._reader.ended:
                    raise RaySystemError(self.why_lost if self._open else self._why_closed)
                arrival = Poller([self._answers_fd])
            arrival.poll(_RECHECK_MILLISECONDS)

    def _file_answers(self) -> None:
        answers, inbox = self._answers, self._reader.inbox
        answers.update(inbox)
        inbox.clear()
        if len(answers) > len(self._awaited):
            for interrupted in answers.keys() - self._awaited:
                answers.pop(interrupted, None)

    def hang_up(self) -> None:
        """Tell the head that this client has finished, and release any thread that is asking."""
        self._open = False
        for sock in self._sockets:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self.lock:
            self.abandon(self._why_closed)

    def abandon(self, why: str) -> None:
        """Close without the locks or a word to the head, as a forked child must."""
        self._open, self._why_closed = False, why
        for sock in self._sockets:
            sock.close()
        self._reader.close()
        self.events.close()
