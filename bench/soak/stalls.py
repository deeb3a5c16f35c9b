"""Readers that stop reading. Each stall lasts until the work in its block is done."""

import contextlib
import os
import select
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import miniray as ray
from bench.soak import programs

_LONGEST_STALL_SECONDS = 20
_REPLIES_FROM_EACH_ACTOR = 40
_REPLY_LENGTH = 12_000  # nearly the most that travels on a socket
_LINE_LENGTHS = (60, 9000)
_LINES_OF_EACH_LENGTH = 40


class Stalls:
    def __init__(self, folder: Path, actors: list[Any], fail: Callable[[str], None]) -> None:
        self._gate, self._fifo = folder / "gate", folder / "fifo"
        os.mkfifo(self._fifo)
        self._actors = actors
        self._fail = fail
        self.count = 0

    @contextlib.contextmanager
    def of_a_caller(self, by_signal: bool) -> Iterator[None]:
        """It is stopped, or holds its GIL, while actors that all work shares reply to it."""
        caller = programs.Caller.remote()  # type: ignore[attr-defined]
        pid = ray.get(caller.pid.remote())
        numbers = range(_REPLIES_FROM_EACH_ACTOR)
        self._gate.touch()
        seen = caller.call_and_stall.remote(
            self._actors, numbers, _REPLY_LENGTH, str(self._gate), str(self._fifo), not by_signal
        )
        fifo = os.open(self._fifo, os.O_WRONLY)  # returns once the calls have been made
        if by_signal:
            os.kill(pid, signal.SIGSTOP)
        self._gate.unlink()

        def release() -> None:
            os.close(fifo)
            os.kill(pid, signal.SIGCONT)

        with self._lasting("a caller that did not read", release):
            yield
        if ray.get(seen) != [(n, n, _REPLY_LENGTH) for _ in self._actors for n in numbers]:
            self._fail(f"a caller that had stalled read {ray.get(seen)}")

    @contextlib.contextmanager
    def of_stdout(self) -> Iterator[None]:
        """Workers print more than the pipe holds, and every line must arrive in the end."""
        expected = [
            [f"{length}.{number}.".ljust(length, "x") for number in range(_LINES_OF_EACH_LENGTH)]
            for length in _LINE_LENGTHS
        ]
        lines: list[str] = []
        count = sum(map(len, expected))
        unread, written = os.pipe()
        reader = threading.Thread(target=lambda: lines.extend(_read_lines(unread, count)))
        with open(unread), open(written, "w") as stream, contextlib.redirect_stdout(stream):
            with self._lasting("an unread stdout", reader.start):
                printers = [programs.print_lines.remote(each) for each in expected]
                yield
                ray.get(printers)
            reader.join()
        texts = [line.partition(") ")[2] for line in lines]
        if [[text for text in texts if len(text) == size] for size in _LINE_LENGTHS] != expected:
            self._fail(f"stdout, once it was read, had {len(lines)} lines, not the {count} printed")

    @contextlib.contextmanager
    def _lasting(self, what: str, release: Callable[[], None]) -> Iterator[None]:
        over = threading.Event()

        def release_in_time() -> None:
            if not over.wait(_LONGEST_STALL_SECONDS):
                self._fail(f"work stood still during the stall of {what}")
            release()

        thread = threading.Thread(target=release_in_time, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
        self.count += 1


def _read_lines(fd: int, count: int) -> list[str]:
    poll, data = select.poll(), bytearray()
    poll.register(fd, select.POLLIN)
    while data.count(b"\n") < count and poll.poll(_LONGEST_STALL_SECONDS * 1000):
        if not (more := os.read(fd, 1 << 16)):
            break
        data += more
    return data.decode(errors="replace").splitlines()
