"""A worker's stdout and stderr: whole lines, each marked with its origin."""

from __future__ import annotations

import contextlib
import fcntl
import io
import os
import select
import stat
import sys
from collections.abc import Callable
from typing import Any

from miniray._client.output import long_text
from miniray._io.lock import Lock

# Streams that hold an unfinished line, which the end of the running call completes.
unfinished: set[_LineSink] = set()


class _LineSink(io.BufferedIOBase):
    prefixed = True

    def __init__(self, fd: int, label: Callable[[], str], on_output: Callable[[], None]) -> None:
        self._fd = fd
        self._pipe_fd = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3)  # a task may close `fd`
        self._pipe = os.fstat(fd)
        self._label = label
        self._on_output = on_output
        self._held = bytearray()
        self._mid_line = False
        self.lock = Lock()
        self.name = "<stdout>" if fd == 1 else "<stderr>"

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._fd

    def write(self, data: Any) -> int:
        data = bytes(data)
        lines, newline, rest = data.rpartition(b"\n")
        with self.lock:
            if newline:
                held, self._held = self._held, bytearray(rest)
                self._emit(b"".join((held, lines, newline)))
            else:
                self._held += rest
            if self._held:
                unfinished.add(self)
        return len(data)

    def flush(self) -> None:
        with self.lock:
            held, self._held = self._held, bytearray()
            self._emit(bytes(held))

    def close(self) -> None:
        """It stays open, for the calls that come after the one that closed it."""
        self.flush()

    def finish_line(self) -> None:
        if self._held or self._mid_line:
            self.write(b"\n")

    def _emit(self, text: bytes) -> None:
        if not text:
            return
        prefix = f"({self._label()} pid={os.getpid()}) ".encode(errors="replace")
        prefix = prefix if self.prefixed else b""
        marked = (b"" if self._mid_line else prefix) + text[:-1].replace(b"\n", b"\n" + prefix)
        marked += text[-1:]
        self._mid_line = not text.endswith(b"\n")
        with contextlib.suppress(OSError):
            if self._is_redirected():
                with open(self._fd, "wb", closefd=False) as file:
                    file.write(marked)
            else:
                for part in long_text.split(marked, os.getpid()):
                    self._send(part)
        self._on_output()

    def _send(self, part: bytes) -> None:
        while True:
            try:
                os.write(self._pipe_fd, part)
                return
            except BlockingIOError:  # any process that shares the pipe can make it non-blocking
                writable = select.poll()
                writable.register(self._pipe_fd, select.POLLOUT)
                writable.poll()

    def _is_redirected(self) -> bool:
        """As by `dup2`. What merely took the number after a `close` must get no text."""
        try:
            found = os.fstat(self._fd)
            return (
                not os.path.samestat(found, self._pipe)
                and not stat.S_ISSOCK(found.st_mode)
                and os.get_inheritable(self._fd)
            )
        except OSError:
            return False


def drop_prefixes() -> None:
    _LineSink.prefixed = False


def finish_lines() -> None:
    for sink in list(unfinished):
        unfinished.discard(sink)
        sink.finish_line()


def capture(label: Callable[[], str], on_output: Callable[[], None]) -> None:
    for name, fd in ("stdout", 1), ("stderr", 2):
        sink: Any = _LineSink(fd, label, on_output)
        stream = io.TextIOWrapper(sink, "utf-8", "backslashreplace", write_through=True)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
        os.register_at_fork(after_in_child=lambda s=sink: setattr(s, "lock", Lock()))


def silence() -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
