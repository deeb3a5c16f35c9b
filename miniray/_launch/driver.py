"""Starting a runtime's processes, and seeing them end."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import subprocess

from miniray._client.client import Client
from miniray._client.head_link import HeadLink
from miniray._client.output import OutputRelay
from miniray._dropin import alias
from miniray._hooks import coverage_driver, suite_modules
from miniray._io import interpreter, signals
from miniray._io.writer import NO_SIGPIPE
from miniray._launch import addresses
from miniray._store.arena import Arena, output_flag
from miniray._wire import messages
from miniray.exceptions import RaySystemError

_EXIT_SECONDS = 10


class Driver:
    def __init__(self, welcome: messages.Welcome, port: int = 0) -> None:
        """Takes over the arena's descriptors. If it raises, it leaves nothing behind."""
        settings = welcome.settings
        with contextlib.ExitStack() as undo, contextlib.ExitStack() as theirs:
            arena = Arena(settings.arena_fds)
            undo.callback(arena.close)
            address, listeners = _open_doors(settings, port)
            welcome = welcome._replace(settings=settings._replace(address=address))
            door_fds = [theirs.enter_context(each).fileno() for each in listeners]
            suite_modules.note_runtime_start()
            journal = self._journal = None if settings.kept else coverage_driver.open_journal()
            if journal:
                undo.callback(journal.close)
            link, far_link = socket.socketpair()
            answers, far_answers = socket.socketpair()
            undo.enter_context(link), undo.enter_context(answers)
            far = [theirs.enter_context(end).fileno() for end in (far_link, far_answers)]
            relay = self._relay = OutputRelay()
            undo.callback(relay.close)
            stdout, stderr = relay.writing_fds
            theirs.callback(os.close, stdout), theirs.callback(os.close, stderr)
            # Its own session keeps the terminal's Ctrl-C from everything but the driver.
            self._process = subprocess.Popen(
                interpreter.command("miniray._launch.bootstrap", *far, *door_fds),
                env={**os.environ, coverage_driver.JOURNAL_VARIABLE: journal.path}
                if journal
                else None,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[*far, *door_fds, *settings.arena_fds],
                start_new_session=True,
            )
            undo.callback(self._process.wait)
            undo.callback(self._process.kill)
            theirs.close()
            with contextlib.suppress(ConnectionError):
                answers.sendall(messages.encode(welcome), NO_SIGPIPE)
            self.client = Client(welcome, HeadLink(link, answers), arena)
            undo.pop_all()
        try:
            start_client(self.client, relay)
        except BaseException:
            self.close()
            raise

    def leave_running(self) -> None:
        """Disconnect from a runtime of `python -m miniray start`, which goes on alone."""
        self.client.close()
        self._relay.close()
        self._process.returncode = 0  # or Popen would warn that it still runs

    def close(self) -> None:
        """Returns when every process of the runtime has ended."""
        self.client.close()
        self.client.relay_output = lambda: None
        try:
            _wait_for_exit(self._process)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._relay.close()
        if self._journal:
            self._journal.close()


def _open_doors(settings: messages.Settings, port: int) -> tuple[str, list[socket.socket]]:
    """A sandbox may forbid named sockets. A program that needs no second driver still runs."""
    try:
        return addresses.open_doors(port, settings.kept)
    except OSError:
        if settings.kept or settings.is_cluster:
            raise
        return settings.address, []


def start_client(client: Client, relay: OutputRelay) -> None:
    alias.announce(client)
    flag = client.behind = client.arena.header[output_flag(client.job.number) :]
    with signals.ctrl_c_postponed():  # or a thread could run without anything knowing of it
        relay.start()
        client.relay_output = functools.partial(relay.catch_up, flag)
        client.steward.start()
    try:
        client.ask(messages.AvailableResources())
    except RaySystemError:
        raise RaySystemError("miniray could not start; the cause is on stderr.") from None


def _wait_for_exit(process: subprocess.Popen[bytes]) -> None:
    """`wait` with a timeout polls at doubling intervals, so the first moments get short ones."""
    for _ in range(50):
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.002)
            return
    process.wait(_EXIT_SECONDS)
