"""Waiting for sockets to become readable."""

from __future__ import annotations

import os
import select
import time
from collections.abc import Callable, Iterable

Events = list[tuple[int, int]]

_SPIN_SECONDS = 120e-6
_PATIENT_SPIN_SECONDS = 400e-6
_LONGEST_PAUSE = 256
_LONGEST_POLL_SECONDS = 3600.0


class Poller:
    """For one thread at a time.

    Waking a sleeping process costs more than a short call does, so `wait` first spins for a
    moment. A spin that finds nothing doubles the number of waits that skip it, so spinning all
    but stops when calls are long or processes outnumber cores.

    A peer that has gone to sleep can take longer than that moment to wake, and then neither side
    would ever spin with success again. So the spin is longer whenever `is_patient` allows it.
    """

    def __init__(self, fds: Iterable[int], is_patient: Callable[[], bool] = lambda: False) -> None:
        poll = select.poll()
        for fd in fds:
            poll.register(fd, select.POLLIN)
        self.register = poll.register
        self.unregister = poll.unregister
        self.poll = poll.poll
        self._is_patient = is_patient
        self._pause = 0
        self._skips_left = 0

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
            self._skips_left = self._pause
            self._pause = min(2 * self._pause + 1, _LONGEST_PAUSE)
        return poll(None if seconds is None else 1000 * min(seconds, _LONGEST_POLL_SECONDS))


def is_reentered(error: RuntimeError) -> bool:
    """Whether a signal handler has tried to use the poller that it interrupted."""
    return error.args == ("concurrent poll() invocation",)
