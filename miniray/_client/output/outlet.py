"""A thread that writes to `sys.stdout` or `sys.stderr`, so that no other need wait for them."""

from __future__ import annotations

import atexit
import codecs
import contextlib
import functools
import importlib
import io
import os
import queue
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from miniray._io import signals

# How long a stream may take nothing before...
STALL_SECONDS = 1.0  # nobody waits for it, and its text is kept instead
_DROP_SECONDS = 3.0  # text beyond the most that is kept is dropped
_EXIT_SECONDS = 10.0  # the interpreter exits without it

PROGRESS_MARK = "__miniray_progress__"  # what follows on the line is the state of a bar
_PROGRESS_MODULE = "miniray._client.output.progress"

_BYTES_AHEAD = 1 << 18  # of a stream that is slow, but not stalled
_MOST_BYTES_KEPT = 1 << 24
_LONGEST_PIECE = 1 << 16
_LOOK_SECONDS = 0.02
_NO_READER = select.POLLERR | select.POLLHUP

_running: set[Outlet] = set()
_broken_pipes: set[str] = set()


def start_thread(name: str, run: Callable[[], None]) -> threading.Thread:
    """It blocks signals, which are the main thread's to take. SIGPIPE then ends nothing."""

    def run_without_signals() -> None:
        signals.block_in_this_thread()
        run()

    thread = threading.Thread(target=run_without_signals, name=name, daemon=True)
    thread.start()
    return thread


def write_to(stream: Any, text: str) -> None:
    """Raises whatever the stream does, unless it only wants the text in another form."""
    try:
        stream.write(text)
    except UnicodeEncodeError:
        stream.write(text.encode("ascii", "backslashreplace").decode())
    except TypeError:
        stream.write(text.encode(errors="backslashreplace"))
    stream.flush()


class Outlet:
    """One thread feeds it. Each counter has one writer, so any thread may look without a lock."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._decoders: dict[str, codecs.IncrementalDecoder] = {}
        self._accepted = self._written = self._dropped = self._drops_reported = 0
        self._room_at = _BYTES_AHEAD
        self._dropping = self._abandoned = False
        self._waiting_since: float | None = None
        self._inside: str | None = None  # the stream whose own code is running
        self.thread = start_thread("miniray-outlet", self._run)
        _running.add(self)

    @property
    def backlog(self) -> int:
        return self._accepted - self._written

    def is_stalled(self, seconds: float = STALL_SECONDS) -> bool:
        since = self._waiting_since
        return since is not None and time.monotonic() - since >= seconds

    def wait_for(self, is_done: Callable[[float], bool], seconds: float = STALL_SECONDS) -> None:
        """For as long as the stream takes text. `is_done` may block for the time it is given."""
        while not self.is_stalled(seconds) and not is_done(_LOOK_SECONDS):
            pass

    def has_ended(self, seconds: float) -> bool:
        self.thread.join(seconds)
        return not self.thread.is_alive()

    # For the thread that feeds it.

    def wants_more(self) -> bool:
        """A slow stream slows the writers down. A stalled one does not."""
        if self.backlog >= _MOST_BYTES_KEPT and self.backlog > self._room_at:
            return self.is_stalled(_DROP_SECONDS)
        return self.backlog <= self._room_at or self.is_stalled()

    def put(self, name: str, data: bytes) -> None:
        if not data:
            return
        if self.backlog >= _MOST_BYTES_KEPT and self.is_stalled():
            self._dropped += len(data)
            if not self._dropping:
                self._jobs.put(functools.partial(self._report_drops, name))
            self._dropping = True
            return
        self._dropping = False
        # A long backlog shrinks with the writers at half the stream's pace, and not at a halt.
        self._room_at = max(_BYTES_AHEAD, self.backlog - len(data))
        self._accepted += len(data)
        self._jobs.put(functools.partial(self._pass_on, name, data))

    def afterwards(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)

    def end(self) -> None:
        self._jobs.put(None)

    # Its own thread.

    def _run(self) -> None:
        while job := self._jobs.get():
            job()
            self._waiting_since = None
            del job
        _running.discard(self)

    def _pass_on(self, name: str, data: bytes) -> None:
        self._waiting_since = time.monotonic()
        if name not in self._decoders:
            self._decoders[name] = codecs.getincrementaldecoder("utf-8")("replace")
        for piece in (data,) if _is_file(name) else _pieces(data):
            self._write(name, self._decoders[name].decode(piece))
            self._written += len(piece)

    def _report_drops(self, name: str) -> None:
        count = self._dropped - self._drops_reported
        self._write(name, _drop_notice(count))
        self._drops_reported += count

    def _write(self, name: str, text: str) -> None:
        self._waiting_since = time.monotonic()
        try:
            stream = getattr(sys, name)  # each time, so that whatever replaced it gets the text
            # Waiting here, and not in `write`, leaves the stream's lock free.
            if isinstance(stream, io.TextIOWrapper) and _poll(stream, None) & _NO_READER:
                return
            self._inside = name
            if not self._abandoned:
                _writer_for(text)(stream, text)
        except BrokenPipeError:
            _broken_pipes.add(name)
        except BaseException:  # the stream is the user's, and may be anything
            pass
        finally:
            self._inside = None

    # The interpreter's exit.

    def finish(self) -> None:
        self.wait_for(self._is_empty, _EXIT_SECONDS)

    def _is_empty(self, seconds: float) -> bool:
        return (not self.backlog and self._waiting_since is None) or self.has_ended(seconds)

    def abandon(self) -> None:
        self._abandoned = True
        if name := self._inside:  # Python would abort, on finding the stream's lock held
            setattr(sys, name, None)
            setattr(sys, f"__{name}__", None)
        lost = self.backlog + self._dropped - self._drops_reported
        if lost and _poll(2, 0) == select.POLLOUT:
            with contextlib.suppress(OSError):
                os.write(2, _drop_notice(lost).encode())


def _writer_for(text: str) -> Any:
    if PROGRESS_MARK in text or _PROGRESS_MODULE in sys.modules:
        return importlib.import_module(_PROGRESS_MODULE).write_around_bars
    return write_to


def _drop_notice(count: int) -> str:
    return f"miniray warning: dropped {count:,} bytes of output that nothing was reading.\n"


def _is_file(name: str) -> bool:
    """On disk or in memory, where no reader can hold it up."""
    try:
        stream = getattr(sys, name)
        return isinstance(stream, io.IOBase) and stream.seekable()
    except BaseException:
        return False


def _pieces(data: bytes) -> Iterator[bytes]:
    """Whole lines where possible, and few, so that a slow stream is seen to move."""
    start = 0
    while start < len(data):
        end = (
            data.rfind(b"\n", start, start + select.PIPE_BUF) + 1
            or data.find(b"\n", start, start + _LONGEST_PIECE) + 1
            or start + _LONGEST_PIECE
        )
        yield data[start:end]
        start = end


def _poll(file: Any, milliseconds: int | None) -> int:
    poll = select.poll()
    try:
        poll.register(file, select.POLLOUT)
    except (OSError, ValueError):  # it has no descriptor
        return 0
    return sum(events for _, events in poll.poll(milliseconds))


def _before_exit() -> None:
    outlets = list(_running)
    with contextlib.ExitStack() as afterwards:
        afterwards.callback(_spare_last_flush)
        for outlet in outlets:
            afterwards.callback(outlet.abandon)
        for outlet in outlets:
            outlet.finish()


def _spare_last_flush() -> None:
    """A failed write leaves its text in the buffer, and Python's last flush would die of it."""
    for name, fd in ("stdout", 1), ("stderr", 2):
        if name in _broken_pipes and _poll(fd, 0) & _NO_READER:
            os.dup2(os.open(os.devnull, os.O_WRONLY), fd)


atexit.register(_before_exit)  # at import, so that it runs after `shutdown`
os.register_at_fork(after_in_child=_running.clear)
