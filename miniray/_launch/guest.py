"""Joining a runtime that another process has started."""

from __future__ import annotations

import contextlib
import os
import socket
import sys

from miniray._client import accounts
from miniray._client.client import Client
from miniray._client.head_link import HeadLink
from miniray._client.output import OutputRelay
from miniray._hooks import suite_modules
from miniray._io.poller import Poller
from miniray._io.reader import DescriptorReader
from miniray._io.writer import Writer
from miniray._launch.driver import start_client
from miniray._store.arena import Arena
from miniray._wire import messages

_WELCOME_MILLISECONDS = 30_000
_LOST = (
    "The runtime at {} has ended, or has cut this driver off. A runtime ends with the program that"
    " started it, or at `python -m miniray stop`. Call shutdown() and then init() to start again."
)


class Guest:
    def __init__(self, answers: socket.socket, job: messages.Job) -> None:
        """Takes over the connection. With the default `Job()` it only watches."""
        with contextlib.ExitStack() as undo, contextlib.ExitStack() as theirs:
            undo.enter_context(answers)
            suite_modules.note_runtime_start()
            link, far_link = socket.socketpair()
            undo.enter_context(link), theirs.enter_context(far_link)
            relay = self._relay = OutputRelay()
            undo.callback(relay.close)
            for fd in relay.writing_fds:
                theirs.callback(os.close, fd)
            fds = [far_link.fileno(), *relay.writing_fds, *relay.reading_fds]
            job = job._replace(path=[os.path.abspath(path) for path in sys.path])
            welcome = _exchange_greetings(answers, messages.Join(messages.version(), job), fds)
            arena = Arena(welcome.settings.arena_fds)
            undo.callback(arena.close)
            head = HeadLink(link, answers, _LOST.format(welcome.settings.address))
            self.client = Client(welcome, head, arena)
            undo.pop_all()
        try:
            start_client(self.client, relay)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """The runtime goes on, and ends this job."""
        try:
            accounts.leave_behind(self.client)
        finally:
            self.client.close()
        self.client.relay_output = lambda: None
        self._relay.close()


def _exchange_greetings(
    sock: socket.socket, join: messages.Join, fds: list[int]
) -> messages.Welcome:
    sock.setblocking(False)
    writer, reader = Writer(sock, lambda: None), DescriptorReader(sock)
    writer.send_with_descriptors(messages.encode(join), list(map(os.dup, fds)))
    writer.drain(_WELCOME_MILLISECONDS / 1000)
    writer.discard()
    while (
        not reader.inbox
        and not reader.ended
        and Poller([sock.fileno()]).poll(_WELCOME_MILLISECONDS)
    ):
        reader.read()
    match reader.inbox:
        case [(str(reason),)]:
            raise RuntimeError(f"The runtime refused this process: {reason}.")
        case [frame]:
            welcome = messages.as_welcome(messages.decode(frame)[0])
            if arena_fds := reader.take_descriptors(2):
                return welcome._replace(settings=welcome.settings._replace(arena_fds=arena_fds))
            raise ConnectionError("Could not join the runtime: too many open files.")
    raise ConnectionError("Could not join the runtime: it has stopped, or does not answer.")
