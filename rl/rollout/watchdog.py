"""A time limit for sampling in the driver, where there is no actor to kill.

The main thread is interrupted as by Ctrl-C, but with SIGURG, which is otherwise ignored. SIGALRM
is left to the program's own timers.
"""

import bdb
import signal
import threading
import traceback
import warnings
from collections.abc import Callable
from time import monotonic
from types import FrameType
from typing import TypeVar

T = TypeVar("T")


class _Interrupt(BaseException):
    """Not an `Exception`, which an env's retry loop might swallow."""


class Watchdog:
    """Raises `TimeoutError` out of a call that lasts too long. Off the main thread it warns."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._deadline: float | None = None
        self._can_interrupt = False
        self._thread: threading.Thread | None = None
        self._lock, self._stopped = threading.Lock(), threading.Event()

    def run(self, func: Callable[[], T]) -> T:
        if self._seconds is None:
            return func()
        on_main_thread = threading.current_thread() is threading.main_thread()
        self._can_interrupt = on_main_thread and _claim_signal()
        try:
            try:
                with self._lock:
                    self._deadline = monotonic() + self._seconds
                    if self._thread is None:
                        self._thread = threading.Thread(
                            target=self._watch, name="rl-watchdog", daemon=True
                        )
                        self._thread.start()
                return func()
            finally:
                self._deadline = None
        except _Interrupt as interrupt:
            raise TimeoutError(self._message).with_traceback(interrupt.__traceback__) from None

    def stop(self) -> None:
        self._stopped.set()
        if thread := self._thread:
            thread.join()

    @property
    def _message(self) -> str:
        return (
            f"worker 0 (the local one) timed out: it gave no answer within "
            f"sample_timeout_s={self._seconds:g} seconds; if it is only slow, raise that setting"
        )

    @property
    def _is_overdue(self) -> bool:
        deadline = self._deadline
        return deadline is not None and monotonic() >= deadline

    def _watch(self) -> None:
        """Sleep until the deadline of the call under way. End when there is none."""
        pause = 0.0
        while not self._stopped.wait(pause):
            with self._lock:
                if (deadline := self._deadline) is None:
                    self._thread = None
                    return
            if (pause := deadline - monotonic()) <= 0:
                pause = self._seconds or 0
                if self._can_interrupt:
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGURG)
                else:
                    warnings.warn(self._message, RuntimeWarning, stacklevel=1)


def _claim_signal() -> bool:
    handler = signal.getsignal(signal.SIGURG)
    if handler == signal.SIG_DFL:
        signal.signal(signal.SIGURG, _interrupt_if_overdue)
    return handler in (signal.SIG_DFL, _interrupt_if_overdue)


def _interrupt_if_overdue(signum: int, innermost: FrameType | None) -> None:
    for frame, _ in traceback.walk_stack(innermost):
        if frame.f_code.co_filename == bdb.__file__:  # someone is at a breakpoint
            return
        if frame.f_code is Watchdog.run.__code__ and frame.f_locals["self"]._is_overdue:
            raise _Interrupt
