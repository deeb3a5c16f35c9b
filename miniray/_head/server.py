"""The shell that connects the head's state machines to sockets, timers and workers."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import socket
import sys
import traceback
from collections.abc import Callable
from typing import Any, Protocol

from miniray._head.connection import Connection
from miniray._head.effects import Environment
from miniray._head.state import Head
from miniray._store.arena import HEADER_SIZE, Arena
from miniray._wire import messages
from miniray._wire.framing import Frame, ProtocolError, pack
from miniray._wire.ids import FOUNDER


class WorkerHost(Protocol):
    """Where workers run. It reports each one's end through `Server.worker_exited`."""

    def start(self, worker: int, environment: Environment, label: str) -> int:
        """Returns the client that hosts the worker."""

    def kill(self, worker: int) -> None: ...

    def note_imports(self, message: messages.Imported) -> None: ...

    def close(self) -> None: ...


class Server:
    """Each client has two sockets: one for messages both ways, and one for answers.

    Answers have their own socket, so that the thread that asked can read them itself.
    """

    def __init__(
        self, founder: messages.Welcome, arena: Arena, host: Callable[[Server], WorkerHost]
    ) -> None:
        self.settings = founder.settings
        self._arena = arena
        self._loop = asyncio.get_running_loop()
        self._loop.set_exception_handler(self._crash)
        self._finished = asyncio.Event()
        self._links: dict[int, Connection] = {}
        self.answers: dict[int, Connection] = {}
        self.outputs: dict[int, list[int]] = {}  # for each job that has joined and still runs
        memory, disk = range(HEADER_SIZE, arena.memory.end), range(arena.disk.start, arena.disk.end)
        self.head = Head(self, founder, memory, disk)
        self._host = host(self)

    async def serve(self, link: socket.socket, answers: socket.socket) -> None:
        """Run until the founder, at the other end of these sockets, has gone, or until `stop`."""
        self.attach(FOUNDER, link, answers, self._founder_left)
        await self._finished.wait()
        self.head.reports.flush()
        self._host.close()
        for client in list(self._links):
            self.detach(client)

    def _founder_left(self) -> None:
        if self.settings.kept:
            self.detach(FOUNDER)
        else:
            self.stop()

    def stop(self) -> None:
        self._finished.set()

    def attach(
        self,
        client: int,
        link: socket.socket,
        answers: socket.socket,
        on_end: Callable[[], None],
        receive: Callable[[int, Any, int], None] | None = None,
    ) -> None:
        def ended() -> None:
            if fault := self._links[client].fault:
                job = self.head.scheduler.origin_under(client).job
                self.warn(f"A process was cut off from the runtime: the head {fault}", job)
            on_end()

        self._links[client] = Connection(link, self.settings.portable)
        self.answers[client] = Connection(answers, self.settings.portable)
        self._links[client].listen(functools.partial(receive or self.receive, client), ended)

    def worker_exited(self, worker: int, reason: str) -> None:
        if worker in self._links:
            self._links[worker].read_to_end()
            self.detach(worker)
        self.head.worker_exited(worker, reason)

    def detach(self, client: int) -> None:
        if client in self._links:
            self._links.pop(client).close()
            self.answers.pop(client).close()

    def receive(self, client: int, message: Any, question: int) -> None:
        def answer(value: object) -> None:
            if question and client in self.answers:
                self.answers[client].writer.send(pack((question, value)))

        if isinstance(message, messages.Imported):
            self._host.note_imports(message)
        elif isinstance(message, messages.Expel):
            answer(self._expel(message, client))
        else:
            self.head.handle(client, message, answer)

    def _expel(self, message: messages.Expel, victim: int) -> bool:
        """Cut off a client that sent nonsense to a worker of another job.

        False if both are of one job, or it is the founder. Then the worker dies instead.
        """
        origin, culprit = self.head.scheduler.origin_under, message.client
        if culprit not in self._links:
            return True
        if culprit == FOUNDER or origin(culprit).job == origin(victim).job:
            return False
        self._links[culprit].end(ProtocolError(f"was told that it sent a worker {message.error}"))
        return True

    def _crash(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """State that may be half changed cannot be trusted, and clients notice the exit."""
        self.stop()
        traceback.print_exception(context.get("exception") or RuntimeError(context["message"]))

    # The effects.

    def send(self, client: int, message: Frame) -> None:
        if client in self._links:
            self._links[client].writer.send(messages.encode(message))

    def introduce(self, caller: int, message: Any, worker: int, tickets: bool) -> None:
        host = self.head.scheduler.workers[worker].client
        if caller not in self._links or host not in self._links:
            return
        try:
            callers_fds, workers_fds = _new_connection(tickets)
        except OSError:
            self.send(caller, message._replace(introduces=False))
            return
        greeting = messages.encode(messages.NewCaller(worker, caller, tickets))
        self._links[host].writer.send_with_descriptors(greeting, workers_fds)
        self._links[caller].writer.send_with_descriptors(messages.encode(message), callers_fds)

    def start_worker(self, worker: int, environment: Environment, label: str) -> int:
        return self._host.start(worker, environment, label)

    def kill_worker(self, worker: int) -> None:
        self._host.kill(worker)

    def call_later(self, seconds: float, action: Callable[[], None]) -> None:
        self._loop.call_later(seconds, action)

    def warn(self, text: str, job: int) -> None:
        text = f"miniray warning: {text}\n"
        if (driver := self.head.jobs.by_number[job].driver) != FOUNDER:
            self.send(driver, messages.Warn(text))
            return
        with contextlib.suppress(Exception):  # whatever is wrong with the stream
            print(text, end="", file=sys.stderr, flush=True)

    def reserve_disk(self, offset: int, size: int) -> None:
        self._arena.reserve(offset, size)

    def discard_pages(self, offset: int, size: int) -> None:
        self._arena.discard(offset, size)


def _new_connection(tickets: bool) -> tuple[list[int], list[int]]:
    """The caller's descriptors and the worker's."""
    fds = [end.detach() for end in socket.socketpair()]
    try:
        if tickets:
            fds += os.pipe()
            fds.append(os.dup(fds[2]))
    except OSError:
        for fd in fds:
            os.close(fd)
        raise
    return [fds[0], *fds[2:4]], [fds[1], *fds[4:]]
