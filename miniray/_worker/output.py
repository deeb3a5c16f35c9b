"""A worker's stdout and stderr: whole lines, each marked with its origin."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

# Streams that hold an unfinished line, which the end of the running call completes.
unfinished: set[_LineSink] = set()


class _LineSink(io.BufferedIOBase):
    def __init__(self, fd: int, label: Callable[[], str], on_output: Callable[[], None]) -> None:
        self._fd = fd
        self._label = label
        self._on_output = on_output
        self._held = b""
        self._mid_line = False
        self.lock = threading.RLock()
        self.name = "<stdout>" if fd == 1 else "<stderr>"

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._fd

    def write(self, data: Any) -> int:
        data = bytes(data)
        with self.lock:
            lines, newline, self._held = (self._held + data).rpartition(b"\n")
            self._emit(lines + newline)
            if self._held:
                unfinished.add(self)
        return len(data)

    def flush(self) -> None:
        with self.lock:
            held, self._held = self._held, b""
            self._emit(held)

    def finish_line(self) -> None:
        if self._held or self._mid_line:
            self.write(b"\n")

    def _emit(self, text: bytes) -> None:
        if not text:
            return
        prefix = f"({self._label()} pid={os.getpid()}) ".encode(errors="replace")
        marked = (b"" if self._mid_line else prefix) + text[:-1].replace(b"\n", b"\n" + prefix)
        rest = memoryview(marked + text[-1:])
        self._mid_line = not text.endswith(b"\n")
        with contextlib.suppress(BrokenPipeError):
            while rest:
                rest = rest[os.write(self._fd, rest) :]
        self._on_output()


def finish_lines() -> None:
    for sink in list(unfinished):
        unfinished.discard(sink)
        sink.finish_line()


def capture(label: Callable[[], str], on_output: Callable[[], None]) -> None:
    for name, fd in ("stdout", 1), ("stderr", 2):
        sink: Any = _LineSink(fd, label, on_output)
        setattr(sys, name, io.TextIOWrapper(sink, "utf-8", "backslashreplace", write_through=True))
        os.register_at_fork(after_in_child=lambda s=sink: setattr(s, "lock", threading.RLock()))


def silence() -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
