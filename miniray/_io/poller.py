"""Waiting for sockets to become readable."""

from __future__ import annotations

import os
import select
import time
from collections.abc import Callable, Iterable
from time import monotonic  # by name, or an actor that freezes the clock would spin for ever

Events = list[tuple[int, int]]

_SPIN_SECONDS = 120e-6
_PATIENT_SPIN_SECONDS = 400e-6
_LONGEST_PAUSE = 256
_LONGEST_POLL_SECONDS = 3600.0


class _Spinner:
    """Waking a sleeping process costs more than a short call does, so a wait begins with a spin.

    A spin that finds nothing doubles the number of waits that skip it, so spinning all but stops
    when calls are long or processes outnumber cores.
    """

    def __init__(self) -> None:
        self._pause = 0
        self._skips_left = 0

    def _back_off(self) -> None:
        self._skips_left = self._pause
        self._pause = min(2 * self._pause + 1, _LONGEST_PAUSE)


class Poller(_Spinner):
    """For one thread at a time.

    A peer that has gone to sleep can take longer than a spin to wake, and then neither side
    would ever spin with success again. So the spin is longer whenever `is_patient` allows it.
    """

    def __init__(self, fds: Iterable[int], is_patient: Callable[[], bool] = lambda: False) -> None:
        super().__init__()
        poll = select.poll()
        for fd in fds:
            poll.register(fd, select.POLLIN)
        self.register = poll.register
        self.unregister = poll.unregister
        self.poll = poll.poll
        self._is_patient = is_patient

    def wait(self, seconds: float | None) -> Events:
        poll = self.poll
        if self._skips_left:
            self._skips_left -= 1
        else:
            start, patient = time.perf_counter(), False
            while not (events := poll(0)):
                os.sched_yield()
                spent = time.perf_counter() - start  # much, if the yield gave the core away
                if spent > _SPIN_SECONDS:
                    patient = spent < _PATIENT_SPIN_SECONDS and (patient or self._is_patient())
                    if not patient:
                        break
            else:
                self._pause >>= 1
                return events
            self._back_off()
        return poll(None if seconds is None else 1000 * min(seconds, _LONGEST_POLL_SECONDS))


class LoopSpinner(_Spinner):
    """Spins an event loop, which meanwhile polls its sockets and runs its other callbacks."""

    def __init__(self, call_soon: Callable[[Callable[[], None]], object]) -> None:
        super().__init__()
        self._call_soon = call_soon
        self._until: float | None = None

    def spin(self) -> None:
        """Keep the loop awake for a moment from now. On the loop's own thread."""
        if self._skips_left:
            self._skips_left -= 1
            return
        if self._until is None:
            self._call_soon(self._turn)
        else:
            self._pause >>= 1
        self._until = monotonic() + _SPIN_SECONDS

    def _turn(self) -> None:
        os.sched_yield()
        if self._until is not None and monotonic() < self._until:
            self._call_soon(self._turn)
        else:
            self._until = None
            self._back_off()


def is_reentered(error: RuntimeError) -> bool:
    """Whether a signal handler has tried to use the poller that it interrupted."""
    return error.args == ("concurrent poll() invocation",)
