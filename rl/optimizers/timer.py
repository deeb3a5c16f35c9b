"""Timing of an optimizer's phases."""

from collections import deque
from statistics import fmean
from time import perf_counter

_WINDOW = 10


class Timer:
    """Times `with` blocks. Its figures cover the last ten, and are 0 before the first."""

    def __init__(self) -> None:
        self._seconds: deque[float] = deque(maxlen=_WINDOW)
        self._rows: deque[int] = deque(maxlen=_WINDOW)
        self._start = 0.0

    def __enter__(self) -> None:
        self._start = perf_counter()

    def __exit__(self, *exc_info: object) -> None:
        self._seconds.append(perf_counter() - self._start)

    def count_rows(self, rows: int) -> None:
        """Record how many rows the last block handled."""
        self._rows.append(rows)

    def lap(self, rows: int) -> None:
        """Record that `rows` rows took the time since the last lap. The first starts the clock."""
        if self._start:
            self.__exit__()
            self.count_rows(rows)
        self.__enter__()

    @property
    def mean_ms(self) -> float:
        return round(1000 * fmean(self._seconds or [0]), 3)

    @property
    def mean_rows(self) -> float:
        return round(fmean(self._rows or [0]), 3)

    @property
    def rows_per_second(self) -> float:
        seconds = sum(self._seconds)
        return round(sum(self._rows) / seconds, 3) if seconds else 0.0
