"""Keeping signals away from the threads and processes that they are not meant for."""

from __future__ import annotations

import signal

_FAULTS = signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT
_ASYNCHRONOUS = [number for number in range(1, 32) if number not in _FAULTS]
_IGNORED_BY_PYTHON = signal.SIGPIPE, signal.SIGXFSZ


def block_in_this_thread() -> None:
    """A program that blocks a signal to `sigwait` for it needs every thread to do so."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _ASYNCHRONOUS)


def reset_inherited() -> None:
    """A new interpreter has the blocked and ignored signals of the thread that started it."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in _ASYNCHRONOUS:
        if number not in _IGNORED_BY_PYTHON and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
