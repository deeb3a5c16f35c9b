"""What a driver's process needs to be like while a runtime runs."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn


def fill_closed_streams() -> None:
    """Otherwise our files could get the descriptors 0 to 2, and be printed into."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)


def set_variable(name: str, value: str) -> Callable[[], None]:
    """Set an environment variable. Returns the function that puts it back."""
    before = os.environ.get(name)
    os.environ[name] = value

    def restore() -> None:
        if before is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = before

    return restore


def _exit_through_handlers(number: int, _: object) -> NoReturn:
    release_sigterm()  # a second one ends even a program whose other threads go on
    sys.exit(number)


def catch_sigterm() -> None:
    """As on Ray, SIGTERM runs `finally` blocks and exit handlers. A program's own handler stays."""
    _swap_sigterm(signal.SIG_DFL, _exit_through_handlers)


def release_sigterm() -> None:
    _swap_sigterm(_exit_through_handlers, signal.SIG_DFL)


def _swap_sigterm(old: signal._HANDLER, new: signal._HANDLER) -> None:
    if signal.getsignal(signal.SIGTERM) is old:
        with contextlib.suppress(ValueError):  # this is not the main thread
            signal.signal(signal.SIGTERM, new)
