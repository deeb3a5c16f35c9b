"""What is due when: strands' sleeps and timeouts, and the runtime's own alarms."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable

from miniray._explore.clock import SECOND, Clock, nanoseconds
from miniray._explore.strands import Strand, Wait

Chore = Callable[[], object]

_SAME_MOMENT = SECOND // 2000  # sleeps that end this close together end in any order
# Work costs no time, unless so much of it goes by that it may be polling for a timer.
_FREE_STEPS = 1000
_FREE_STEPS_UNDER_A_TIMEOUT = 20_000
_GROWTH_OF_A_STEP = 500


class Timers:
    def __init__(
        self, clock: Clock, parked: dict[Strand, Wait], post: Callable[[Chore], None]
    ) -> None:
        self._clock, self._parked, self._post = clock, parked, post
        self._alarms: list[tuple[int, int, Chore]] = []
        self._order = itertools.count()

    def later(self, seconds: float, chore: Chore) -> None:
        moment = self._clock.now() + nanoseconds(seconds)
        heapq.heappush(self._alarms, (moment, next(self._order), chore))

    def forget_alarms(self) -> None:
        self._alarms.clear()

    def pending(self) -> list[tuple[int, Strand, Wait]]:
        return [
            (wait.deadline, strand, wait)
            for strand, wait in self._parked.items()
            if wait.deadline is not None and not wait.expired
        ]

    def next_moment(self) -> int | None:
        moments = [moment for moment, _, _ in (*self.pending(), *self._alarms[:1])]
        return min(moments, default=None)

    def fire_all_due(self) -> bool:
        now = self._clock.now()
        due = [wait for moment, _, wait in self.pending() if moment <= now]
        for wait in due:
            wait.expired = True
        return self._ring_alarms() or bool(due)

    def _ring_alarms(self) -> bool:
        rang = False
        while self._alarms and self._alarms[0][0] <= self._clock.now():
            self._post(heapq.heappop(self._alarms)[2])
            rang = True
        return rang

    def skip_to(self, moment: int) -> None:
        """A timeout expires alone, and after all else that is due, since that may end its wait."""
        self._clock.move_to(moment)
        if self._ring_alarms():
            return
        pending = self.pending()
        sleeps = [
            (ends, wait)
            for ends, _, wait in pending
            if not wait.is_timeout and ends <= moment + _SAME_MOMENT
        ]
        for ends, wait in sleeps:
            self._clock.move_to(ends)
            wait.expired = True
        if pending and not sleeps:
            min(pending, key=lambda each: (each[0], each[1].job.path))[2].expired = True

    def charge_for_work(self, steps: int) -> None:
        """`steps` have been taken since there was last nothing to do."""
        if steps > _FREE_STEPS and (pending := self.pending()):
            timed = any(wait.is_timeout for _, _, wait in pending)
            if (extra := steps - (_FREE_STEPS_UNDER_A_TIMEOUT if timed else _FREE_STEPS)) > 0:
                self._clock.move_to(self._clock.now() + extra * _GROWTH_OF_A_STEP)
                self.fire_all_due()
