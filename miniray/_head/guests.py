"""The drivers that join a running runtime. Whatever one of them sends, it harms only itself."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import socket
import traceback
from collections.abc import Iterable
from typing import Any

from miniray._head.server import Server
from miniray._io import doors
from miniray._io.reader import DescriptorReader
from miniray._io.writer import NO_SIGPIPE
from miniray._wire import messages
from miniray._wire.conformance import conforms
from miniray._wire.framing import Frame, ProtocolError, not_a_message, pack

_GREETING_SECONDS = 30.0
_PAUSE_SECONDS = 0.1
_JOIN_DESCRIPTORS = 5  # a socket, then two output pipes' writing ends, then their reading ends
_WORKERS_ONLY = (
    messages.WorkerReady,
    messages.Constructed,
    messages.Imported,
    messages.Leaving,
    messages.SetBlocked,
    messages.HandOver,
    messages.Expel,
)


class Guests:
    def __init__(self, server: Server, listeners: Iterable[socket.socket]) -> None:
        self._server = server
        self._loop = asyncio.get_running_loop()
        self._listeners = list(listeners)
        self._stopper = -1  # left open, so that whoever asked for the stop sees this process end
        for listener in self._listeners:
            listener.setblocking(False)
            self._listen(listener)

    def close(self) -> None:
        for listener in self._listeners:
            self._loop.remove_reader(listener.fileno())
            doors.close(listener)

    def _listen(self, listener: socket.socket) -> None:
        self._loop.add_reader(listener.fileno(), self._accept, listener)

    def _accept(self, listener: socket.socket) -> None:
        try:
            sock, _ = listener.accept()
        except OSError:  # it has no descriptor to spare, or the caller has gone
            self._loop.remove_reader(listener.fileno())
            self._loop.call_later(_PAUSE_SECONDS, self._listen, listener)
            return
        if not doors.is_same_user(sock):
            sock.close()
            return
        sock.setblocking(False)
        reader = DescriptorReader(sock)
        patience = self._loop.call_later(_GREETING_SECONDS, self._turn_away, sock, reader)
        self._loop.add_reader(sock.fileno(), self._read_greeting, sock, reader, patience)

    def _read_greeting(
        self, sock: socket.socket, reader: DescriptorReader, patience: asyncio.TimerHandle
    ) -> None:
        try:
            reader.read()
            if not reader.inbox and not reader.ended:
                return
            job = _job_in(reader.inbox[0])
            fds = reader.take_descriptors(_JOIN_DESCRIPTORS)
            self._admit(job, sock, *fds)
        except (ProtocolError, OSError, IndexError, TypeError) as error:
            reason = error if isinstance(error, ProtocolError) else "it has too many open files"
            with contextlib.suppress(OSError):
                sock.send(pack((str(reason),)), NO_SIGPIPE)
            self._turn_away(sock, reader)
        patience.cancel()

    def _turn_away(self, sock: socket.socket, reader: DescriptorReader) -> None:
        self._loop.remove_reader(sock.fileno())
        reader.close()
        sock.close()

    def _admit(
        self, wanted: messages.Job, answers: socket.socket, link_fd: int, *pipes: int
    ) -> None:
        server = self._server
        with contextlib.ExitStack() as undo:
            for fd in pipes:
                undo.callback(os.close, fd)
            link = undo.enter_context(socket.socket(fileno=link_fd))
            arena = []
            for fd in server.settings.arena_fds:
                arena.append(os.dup(fd))
                undo.callback(os.close, arena[-1])
            undo.pop_all()
        self._loop.remove_reader(answers.fileno())
        job = server.head.driver_joined(wanted)
        if job.number:
            server.outputs[job.number] = list(pipes[:2])
        on_end = functools.partial(self._driver_left, job, pipes)
        server.attach(job.driver, link, answers, on_end, functools.partial(self._receive, link_fd))
        node = server.head.scheduler.nodes.head.node
        welcome = messages.Welcome(job.driver, server.settings, job, node, job.runtime_env)
        server.answers[job.driver].writer.send_with_descriptors(messages.encode(welcome), arena)

    def _receive(self, link_fd: int, client: int, message: Any, question: int) -> None:
        is_allowed = not isinstance(message, _WORKERS_ONLY)
        if not (is_allowed and conforms(message, type(message)) and conforms(question, int)):
            raise not_a_message(message)
        if isinstance(message, messages.Stop) and self._server.settings.kept:
            self._stopper = os.dup(link_fd)
            self._server.stop()
            return
        try:
            self._server.receive(client, message, question)
        except Exception as error:
            problem = traceback.format_exception_only(error)[-1].strip()
            raise ProtocolError(f"could not follow {message!r:.200}: {problem}") from error

    def _driver_left(self, job: messages.Job, pipes: tuple[int, ...]) -> None:
        self._server.detach(job.driver)
        self._server.outputs.pop(job.number, None)
        for fd in pipes[:2]:
            os.close(fd)
        for fd in pipes[2:]:
            self._loop.add_reader(fd, self._discard_output, fd)
        self._server.head.driver_left(job.driver)

    def _discard_output(self, fd: int) -> None:
        """A detached actor may go on printing, and must be neither blocked nor killed for it."""
        with contextlib.suppress(BlockingIOError):
            if not os.read(fd, 1 << 16):
                self._loop.remove_reader(fd)
                os.close(fd)


def _job_in(frame: Frame) -> messages.Job:
    """The version comes first in every release, so it is read before the rest is trusted."""
    match frame:
        case ("Join", _, (str(version), *_)) if version != messages.version():
            raise ProtocolError(f"it runs {messages.version()}, and this process {version}")
        case ("Join", _, fields) if conforms(fields, messages.Join):
            return messages.Job(*fields[1])
    raise not_a_message(frame)
