"""Keeping signals away from the threads and processes that they are not meant for."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

_FAULTS = signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT
_ASYNCHRONOUS = [number for number in range(1, 32) if number not in _FAULTS]
_IGNORED_BY_PYTHON = signal.SIGPIPE, signal.SIGXFSZ


def block_in_this_thread() -> None:
    """A program that blocks a signal to `sigwait` for it needs every thread to do so."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _ASYNCHRONOUS)


@contextlib.contextmanager
def ctrl_c_postponed() -> Iterator[None]:
    """For a short stretch that could not be undone from its middle."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    interrupted: list[FrameType | None] = []
    signal.signal(signal.SIGINT, lambda _, frame: interrupted.append(frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if interrupted:
            handler(signal.SIGINT, interrupted.pop())


def reset_inherited() -> None:
    """A new interpreter has the blocked and ignored signals of the thread that started it."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in _ASYNCHRONOUS:
        if number not in _IGNORED_BY_PYTHON and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
