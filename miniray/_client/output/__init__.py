"""The driver's end of the two pipes into which every other process writes its output.

One thread reads the pipes and feeds the outlets. A user's thread only leaves it a request and
waits, holding no lock, so an interrupt or a signal handler may come at any point.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import select
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

from miniray._client.output.long_text import Joiner
from miniray._client.output.outlet import STALL_SECONDS, Outlet, start_thread, write_to
from miniray._io.bell import Bell

_LARGEST_PIPE = 1 << 20
_HELD_BACK_MILLISECONDS = 5
_CLOSE_SECONDS = 10

_relays: list[OutputRelay] = []  # those that are running
os.register_at_fork(after_in_child=_relays.clear)


def report(text: str) -> None:
    """Write to `sys.stderr`, whatever that is. A driver that has workers does not wait for it."""
    if running := _relays[-1:]:
        running[0].report(text)
    else:
        with contextlib.suppress(Exception):
            write_to(sys.stderr, text)


class _Pipe:
    outlet: Outlet

    def __init__(self, name: str) -> None:
        self.name = name
        self.fd, self.writing_fd = os.pipe()
        os.set_blocking(self.fd, False)
        self.joiner = Joiner(_is_alive)
        self.has_writers = True

    def drain(self) -> None:
        gone = self.joiner.gone()
        with contextlib.suppress(BlockingIOError):
            data = os.read(self.fd, _LARGEST_PIPE)
            self.has_writers = bool(data)
            self.outlet.put(self.name, self.joiner.feed(data))
        self.outlet.put(self.name, self.joiner.give_up(gone))


class OutputRelay:
    def __init__(self) -> None:
        """The caller closes `writing_fds`."""
        with contextlib.ExitStack() as undo:
            self._bell = Bell()
            undo.callback(self._bell.close)
            self._pipes = [_open_pipe("stdout", undo), _open_pipe("stderr", undo)]
            undo.pop_all()
        self.writing_fds = [pipe.writing_fd for pipe in self._pipes]
        self.reading_fds = [pipe.fd for pipe in self._pipes]
        self._requests: collections.deque[Callable[[], object]] = collections.deque()
        self._outlets: list[Outlet] = []
        self._thread: threading.Thread | None = None
        self._moving = self._closing = self._closed = False

    def start(self) -> None:
        """Streams that share a file share an outlet, or one could cut into the other's lines."""
        self._outlets.append(Outlet())
        if not _is_same_file(1, 2):
            self._outlets.append(Outlet())
        self._pipes[0].outlet, self._pipes[1].outlet = self._outlets[0], self._outlets[-1]
        self._thread = start_thread("miniray-relay", self._run)
        _relays.append(self)

    def report(self, text: str) -> None:
        data = text.encode(errors="backslashreplace")
        self._request(functools.partial(self._outlets[-1].put, "stderr", data))

    def catch_up(self, flag: Any) -> None:
        """Wait until what has been printed is out, unless its stream has stalled.

        The flag stays set until then, so that other threads wait too.
        """
        if self._is_own_thread():
            return
        if self._is_behind():
            self._wait_for_outlets()
            if self._is_behind():
                return
        flag[0] = 0
        if self._is_behind():  # a worker may have set it just before
            flag[0] = 1

    def close(self) -> None:
        """A stalled outlet keeps its text, and writes it if the stream comes back."""
        with contextlib.suppress(ValueError):
            _relays.remove(self)
        self._closing = True
        self._bell.ring()
        if self._thread is None:
            self._release()
        elif not self._is_own_thread():
            self._thread.join(_CLOSE_SECONDS)
        if self._closed:
            for outlet in self._outlets:
                outlet.wait_for(outlet.has_ended)

    def _is_own_thread(self) -> bool:
        """A stream's `write` may make calls, and so may a finalizer."""
        threads = [self._thread, *[outlet.thread for outlet in self._outlets]]
        return threading.get_ident() in [thread.ident for thread in threads if thread]

    def _is_behind(self) -> bool:
        """It looks at each place in the order in which text passes through them."""
        fds = [pipe.fd for pipe in self._pipes if pipe.has_writers and not pipe.outlet.is_stalled()]
        return not self._closed and (
            bool(_readable(fds, 0))
            or self._moving
            or any(outlet.backlog and not outlet.is_stalled() for outlet in self._outlets)
        )

    def _wait_for_outlets(self) -> None:
        marks = {outlet: _new_mark() for outlet in self._outlets if not outlet.is_stalled()}
        placed = _new_mark()
        self._request(functools.partial(self._place_marks, marks, placed))
        if self._closed or not placed.acquire(timeout=STALL_SECONDS):
            return  # a finalizer on the relay's thread may need a lock that this one holds
        for outlet, mark in marks.items():
            outlet.wait_for(functools.partial(self._has_passed, mark))

    def _has_passed(self, mark: threading.Lock, seconds: float) -> bool:
        return mark.acquire(timeout=seconds) or self._closed

    def _request(self, job: Callable[[], object]) -> None:
        self._requests.append(job)
        self._bell.ring()

    # The relay's own thread.

    def _run(self) -> None:
        try:
            self._relay_until_closed()
        finally:
            self._release()

    def _relay_until_closed(self) -> None:
        while not self._closing:
            self._turn()
        self._serve_requests()
        for pipe in self._pipes:
            pipe.drain()
            pipe.outlet.put(pipe.name, pipe.joiner.give_up())

    def _turn(self) -> None:
        pipes = [pipe for pipe in self._pipes if pipe.has_writers]
        wanted = [pipe.fd for pipe in pipes if pipe.outlet.wants_more()]
        timeout = None if len(wanted) == len(pipes) else _HELD_BACK_MILLISECONDS
        ready = _readable([self._bell.fd, *wanted], timeout)
        self._moving = True
        for pipe in pipes:
            if pipe.fd in ready:
                pipe.drain()
        if self._bell.fd in ready:
            self._bell.silence()
            self._serve_requests()
        self._moving = False

    def _serve_requests(self) -> None:
        for _ in range(len(self._requests)):
            self._requests.popleft()()

    def _place_marks(self, marks: dict[Outlet, threading.Lock], placed: threading.Lock) -> None:
        for pipe in self._pipes:
            if pipe.outlet in marks:
                pipe.drain()
        for outlet, mark in marks.items():
            outlet.afterwards(mark.release)
        placed.release()

    def _release(self) -> None:
        self._closed = True
        for outlet in self._outlets:
            outlet.end()
        for pipe in self._pipes:
            os.close(pipe.fd)
        self._bell.close()


def _new_mark() -> threading.Lock:
    """Another thread releases it, to say that it has come this far."""
    mark = threading.Lock()
    mark.acquire()
    return mark


def _open_pipe(name: str, undo: contextlib.ExitStack) -> _Pipe:
    pipe = _Pipe(name)
    undo.callback(os.close, pipe.fd)
    undo.callback(os.close, pipe.writing_fd)
    return pipe


def _readable(fds: Iterable[int], milliseconds: int | None) -> list[int]:
    poll = select.poll()
    for fd in fds:
        poll.register(fd, select.POLLIN)
    return [fd for fd, _ in poll.poll(milliseconds)]


def _is_same_file(one: int, other: int) -> bool:
    try:
        return os.path.sameopenfile(one, other)
    except OSError:
        return False


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError):
        return False
    return True
