"""Waiting for sockets to become readable."""

from __future__ import annotations

import os
import select
import time
from collections.abc import Iterable

Events = list[tuple[int, int]]

_SPIN_SECONDS = 60e-6
_LONGEST_PAUSE = 256
_LONGEST_POLL_SECONDS = 3600.0


class Poller:
    """For one thread at a time.

    Waking a sleeping process costs more than a short call does, so `wait` first spins for a
    moment. A spin that finds nothing doubles the number of waits that skip it, so spinning all
    but stops when calls are long or processes outnumber cores.
    """

    def __init__(self, fds: Iterable[int]) -> None:
        poll = select.poll()
        for fd in fds:
            poll.register(fd, select.POLLIN)
        self.register = poll.register
        self.unregister = poll.unregister
        self.poll = poll.poll
        self._pause = 0
        self._skips_left = 0

    def wait(self, seconds: float | None) -> Events:
        poll = self.poll
        if self._skips_left:
            self._skips_left -= 1
        else:
            give_up = time.perf_counter() + _SPIN_SECONDS
            while not (events := poll(0)):
                os.sched_yield()
                if time.perf_counter() > give_up:  # perhaps because the yield gave the core away
                    break
            else:
                self._pause >>= 1
                return events
            self._skips_left = self._pause
            self._pause = min(2 * self._pause + 1, _LONGEST_PAUSE)
        return poll(None if seconds is None else 1000 * min(seconds, _LONGEST_POLL_SECONDS))
