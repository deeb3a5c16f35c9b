"""A time limit for sampling in the trainer's own process, where there is no actor to kill.

The main thread is interrupted as by Ctrl-C, but with a signal that nobody else has a handler for:
the program, its libraries and the runtime that hosts it keep theirs.
"""

import bdb
import ctypes
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from time import monotonic
from types import FrameType
from typing import TypeVar

T = TypeVar("T")

# Python cannot see a handler that native code has set. Such code takes real-time signals from
# either end of their range, so those in the middle come first. macOS has none.
_REAL_TIME = range(getattr(signal, "SIGRTMIN", 0) + 12, getattr(signal, "SIGRTMAX", 0) - 8)
_SIGNALS = (*_REAL_TIME, signal.SIGURG, signal.SIGIO)


class _Interrupt(BaseException):
    """Not an `Exception`, which an env's retry loop might swallow."""


class Watchdog:
    """Raises `TimeoutError` out of a call that lasts too long. Off the main thread it warns."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._deadline: float | None = None
        self._caller = 0
        self._signal: int | None = None
        self._thread: threading.Thread | None = None
        self._lock, self._stopped = threading.Lock(), threading.Event()

    def run(self, func: Callable[[], T]) -> T:
        if self._seconds is None:
            return func()
        self._caller = threading.get_ident()
        self._signal, is_blocked = _claim_signal() if self._is_on_main_thread else (None, False)
        borrowed = [self._signal] if self._signal and is_blocked else []
        try:
            try:
                if borrowed:
                    signal.pthread_sigmask(signal.SIG_UNBLOCK, borrowed)
                self._arm(monotonic() + self._seconds)
                return func()
            finally:
                self._deadline = None
                with self._lock:
                    _let_interrupt_land()
        except _Interrupt as interrupt:
            raise TimeoutError(self._message).with_traceback(interrupt.__traceback__) from None
        finally:
            if borrowed:
                signal.pthread_sigmask(signal.SIG_BLOCK, borrowed)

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
    def _is_on_main_thread(self) -> bool:
        return self._caller == threading.main_thread().ident

    @property
    def _is_overdue(self) -> bool:
        deadline = self._deadline
        return deadline is not None and monotonic() >= deadline

    def _arm(self, deadline: float) -> None:
        with self._lock:
            self._deadline = deadline
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._watch, name="rl-watchdog", daemon=True)
                self._thread.start()

    def _watch(self) -> None:
        """Sleep until the deadline of the call under way. End when there is none."""
        pause, missed = 0.0, None
        while not self._stopped.wait(min(pause, threading.TIMEOUT_MAX)):
            with self._lock:
                if (deadline := self._deadline) is None:
                    self._thread = None
                    return
                if (pause := deadline - monotonic()) > 0:
                    continue
                pause = self._seconds or 0
                if _is_at_breakpoint(sys._current_frames().get(self._caller)):
                    continue
                was_signalled = self._interrupt()
            if not was_signalled or missed == deadline:
                warnings.warn(self._message, RuntimeWarning, stacklevel=1)
            missed = deadline

    def _interrupt(self) -> bool:
        """True if by a signal. Without one, a call that blocks is not woken."""
        if self._signal and signal.getsignal(self._signal) is _interrupt_if_overdue:
            signal.pthread_kill(self._caller, self._signal)
            return True
        if self._is_on_main_thread:
            caller, error = ctypes.c_ulong(self._caller), ctypes.py_object(_Interrupt)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(caller, error)
        return False


def _claim_signal() -> tuple[int | None, bool]:
    """A signal that nobody else handles, and whether it is blocked. Unblocked ones come first."""
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    for number in sorted(_SIGNALS, key=blocked.__contains__) if blocked else _SIGNALS:
        if (handler := signal.getsignal(number)) == signal.SIG_DFL:
            signal.signal(number, _interrupt_if_overdue)
        if handler in (signal.SIG_DFL, _interrupt_if_overdue):
            return number, number in blocked
    return None, False


def _let_interrupt_land() -> None:
    """Python raises what another thread has set for this one when a function begins."""


def _is_at_breakpoint(innermost: FrameType | None) -> bool:
    frames = traceback.walk_stack(innermost) if innermost else ()
    return any(frame.f_code.co_filename == bdb.__file__ for frame, _ in frames)


def _interrupt_if_overdue(signum: int, innermost: FrameType | None) -> None:
    for frame, _ in traceback.walk_stack(innermost):
        if frame.f_code is Watchdog.run.__code__ and frame.f_locals["self"]._is_overdue:
            raise _Interrupt
