"""The time that a program sees, in nanoseconds."""

from __future__ import annotations

from time import monotonic_ns as _real_monotonic
from time import time_ns as _real_wall

SECOND = 10**9
_ONE_READING = 1000  # so that no interval is zero


def nanoseconds(seconds: float) -> int:
    """To a whole microsecond, which drops the noise that a difference of two floats has."""
    return round(seconds * 1e6) * 1000


class Clock:
    """While it is stopped it moves only when told to. It never goes back."""

    def __init__(self) -> None:
        self._ahead = 0
        self._stopped_at: int | None = None
        self._wall_offset: int | None = None

    def now(self) -> int:
        stopped = self._stopped_at
        return _real_monotonic() + self._ahead if stopped is None else stopped

    def read(self) -> int:
        if self._stopped_at is not None:
            self._stopped_at += _ONE_READING
        return self.now()

    def wall(self, moment: int) -> int:
        offset = self._wall_offset
        return _real_wall() if offset is None else moment + offset

    def stop(self) -> None:
        self._stopped_at = self.now()
        self._wall_offset = _real_wall() - self._stopped_at

    def move_to(self, moment: int) -> None:
        self._stopped_at = max(moment, self.now())

    def run(self) -> None:
        self._ahead = max(self._ahead, self.now() - _real_monotonic())
        self._stopped_at = None

    def show_the_real_date(self) -> None:
        self._wall_offset = None
