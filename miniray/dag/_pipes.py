"""The pipes between the parties of a compiled graph.

They have names, in a private folder, only until every party has opened its ends. The pipes from and
to the graph's owner end when their writer does. That is how an actor learns of a teardown or of the
owner's death, and the owner of an actor's death.

A frame is (execution, slot, payload, settled). `settled` is how many executions have given all
their results. The values of those executions can be dropped.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import io
import os
import select
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator

from miniray._io.poller import Poller
from miniray._wire.framing import Frame, new_unpacker
from miniray.dag._plan import OWNER

Links = Iterable[tuple[int, int]]

_ONE_READ = (1 << 16,)  # the size of a read, as a tuple for `map`
_END_CHECK_SECONDS = 0.1
_ENDS_ARE_SILENT = sys.platform == "darwin"  # `poll` does not wake when a named pipe's writer goes

_files: weakref.WeakSet[io.FileIO] = weakref.WeakSet()


def _close_in_child() -> None:
    for file in list(_files):
        file.close()


os.register_at_fork(after_in_child=_close_in_child)


def start_thread(work: Callable[[], object]) -> None:
    """In this thread's context, which in local mode says whose thread it is."""
    run = contextvars.copy_context().run
    threading.Thread(target=run, args=(work,), name="miniray-graph", daemon=True).start()


@contextlib.contextmanager
def named_pipes(links: Links) -> Iterator[str]:
    """Yields their folder."""
    with tempfile.TemporaryDirectory(prefix="miniray-graph-") as folder:
        for writer, reader in links:
            os.mkfifo(_path(folder, writer, reader), 0o600)
        yield folder


def _path(folder: str, writer: int, reader: int) -> str:
    return os.path.join(folder, f"{writer}to{reader}")


def _open(path: str, access: int) -> io.FileIO:
    file = io.FileIO(os.open(path, access | os.O_NONBLOCK), "r+" if access == os.O_RDWR else "r")
    _files.add(file)
    return file


class Outlet:
    """Never blocks: a thread takes over what the pipe has no room for."""

    def __init__(self, path: str) -> None:
        self._file = _open(path, os.O_RDWR)  # being a reader too, it cannot meet SIGPIPE
        self._backlog = bytearray()
        self._lock = threading.RLock()

    def send(self, frame: bytes) -> None:
        with self._lock:
            if self._backlog:
                self._backlog += frame
            elif not self._file.closed and (sent := self._file.write(frame) or 0) < len(frame):
                self._backlog += frame[sent:]
                start_thread(functools.partial(self._flush, self._file.fileno()))

    def _flush(self, fd: int) -> None:
        room = select.poll()
        room.register(fd, select.POLLOUT)
        while True:
            room.poll(1000 * _END_CHECK_SECONDS)
            with self._lock:
                if self._file.closed:
                    return
                del self._backlog[: self._file.write(self._backlog) or 0]
                if not self._backlog:
                    return

    def close(self) -> None:
        if not self._file.closed:  # in a forked child it is, and the lock may be held
            with self._lock:
                self._file.close()


class _Inlet:
    def __init__(self, path: str, writer: int, can_end: bool) -> None:
        self.writer = writer
        self.file = _open(path, os.O_RDONLY if can_end else os.O_RDWR)
        self.frames = new_unpacker()


class Pipes:
    """One party's ends. One thread at a time may receive."""

    def __init__(self, folder: str, links: Links, party: int) -> None:
        self.inbox: list[Frame] = []
        self.ended: list[int] = []  # the parties that will send no more
        self.outlets: dict[int, Outlet] = {}
        self._inlets: dict[int, _Inlet] = {}
        try:
            self._open_ends(folder, links, party)
        except BaseException:
            self.close()
            raise
        self._poller = Poller(self._inlets)

    def _open_ends(self, folder: str, links: Links, party: int) -> None:
        for writer, reader in links:
            path = _path(folder, writer, reader)
            if writer == party:
                self.outlets[reader] = Outlet(path)
            elif reader == party:
                inlet = _Inlet(path, writer, can_end=OWNER in (writer, reader))
                self._inlets[inlet.file.fileno()] = inlet

    def receive(self, seconds: float | None) -> None:
        """Add to `inbox` and `ended`. Ctrl-C loses no bytes: a read is one call into C."""
        if _ENDS_ARE_SILENT:
            seconds = _END_CHECK_SECONDS if seconds is None else min(seconds, _END_CHECK_SECONDS)
        events = self._poller.poll(0) if seconds == 0 else self._poller.wait(seconds)
        for fd, event in events:
            inlet = self._inlets[fd]
            if event == select.POLLIN:
                any(map(inlet.frames.feed, map(inlet.file.read, _ONE_READ)))
                self.inbox += inlet.frames
            else:
                self._drain(inlet)
        if _ENDS_ARE_SILENT and not self.inbox:
            for inlet in self._inlets.values():
                self._drain(inlet)

    def recover(self) -> None:
        """Take the frames that an interrupted `receive` left."""
        for inlet in self._inlets.values():
            self.inbox += inlet.frames

    def _drain(self, inlet: _Inlet) -> None:
        if inlet.file.closed:
            return
        while chunk := inlet.file.read(*_ONE_READ):
            inlet.frames.feed(chunk)
        self.inbox += inlet.frames
        if chunk is not None:
            if inlet.writer not in self.ended:
                self.ended.append(inlet.writer)
            self._poller.unregister(inlet.file.fileno())
            inlet.file.close()

    def hang_up(self) -> None:
        for outlet in self.outlets.values():
            outlet.close()

    def close(self) -> None:
        self.hang_up()
        for inlet in self._inlets.values():
            inlet.file.close()
