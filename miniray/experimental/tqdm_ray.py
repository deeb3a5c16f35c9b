"""Progress bars that work in tasks and actors. The driver draws them, each on a row of its own."""

from __future__ import annotations

import builtins
import math
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import Any

from miniray._client.output import progress
from miniray._client.scope import process

__all__ = ["instance", "safe_print", "tqdm"]


class tqdm:
    """A small part of `tqdm.tqdm`. It reports at most once in `flush_interval_s` seconds."""

    DEFAULT_FLUSH_INTERVAL_SECONDS = 1.0

    def __init__(
        self,
        iterable: Iterable[Any] | None = None,
        desc: str | None = None,
        total: int | None = None,
        unit: str | None = None,
        position: int | None = None,
        flush_interval_s: float | None = None,
    ) -> None:
        self.n: float = 0
        self.total = len(iterable) if total is None and isinstance(iterable, Sized) else total
        self._iterable = iterable
        self._desc = desc or ""
        self._unit = unit or "it"
        self._position = position or 0
        self._uuid = os.urandom(16).hex()
        default = self.DEFAULT_FLUSH_INTERVAL_SECONDS
        self._interval = default if flush_interval_s is None else flush_interval_s
        self._reported_at = -math.inf
        self._closed = False

    def __iter__(self) -> Iterator[Any]:
        if self._iterable is None:
            raise ValueError("No iterable provided")
        for item in self._iterable:
            self.update()
            yield item
        self._report()

    def set_description(self, desc: str | None) -> None:
        self._desc = desc or ""
        self.refresh()

    def update(self, n: float = 1) -> None:
        self.n += n
        self.refresh()

    def refresh(self) -> None:
        if time.monotonic() - self._reported_at >= self._interval:
            self._report()

    def close(self) -> None:
        self._report(closing=True)

    def _report(self, closing: bool = False) -> None:
        if self._closed:
            return
        self._reported_at, self._closed = time.monotonic(), closing
        appearance = self._desc, self.n, self.total, self._unit, self._position
        state = progress.State(os.getpid(), self._uuid, *appearance, closing)
        is_worker_process = process.scope is not None and process.scope.serving_thread
        if is_worker_process and sys.__stderr__:
            sys.__stderr__.write(state.as_line())
        else:
            progress.display.show(state)


def instance() -> progress.Display:
    """What draws the bars in this process."""
    return progress.display


def safe_print(*args: Any, **kwargs: Any) -> None:
    """`print` that does not write over the driver's bars."""
    with progress.display.hidden():
        builtins.print(*args, **kwargs)
