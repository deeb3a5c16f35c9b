"""The seam through which calls are watched, and the bounded record that is kept there.

The head never hears of a plain call, so each process remembers its own: the latest that it made,
and the latest that it ran. Every call pays for this, so its events are plain tuples, and what
takes them is written in C. `accounts` reads the record when somebody asks.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping
from typing import NamedTuple

from miniray._wire.calls import Routine
from miniray._wire.messages import Shape

_LONGEST_TRACE = 2000

# What is called, the actor or 0, and a task's shape. It must keep no ref and no code alive.
Subject = tuple[Routine, int, Shape | None]
# The call, its subject (None for a constructor), the call that made it, and when.
Submission = tuple[int, Subject | None, int, float]
# The call, its routine, the worker, and when it began.
Run = tuple[int, Routine, int, float]


class Setback(NamedTuple):
    """An attempt that failed, as its caller saw it."""

    call: int
    attempt: int
    worker: int  # or 0, if it reached none
    time: float
    final: bool
    kind: str  # "raised", "cancelled" or "lost"
    error: bytes  # pickled, if it was lost for good


class Trace(NamedTuple):
    """The error of a run, as its worker saw it."""

    call: int
    worker: int
    text: str


class Observer:
    """Another observer may put functions of its own in place of those that take the events."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.made: collections.deque[Submission | Setback] = collections.deque(maxlen=size)
        self.ran: collections.deque[tuple[Run, float] | Trace] = collections.deque(maxlen=size)
        self.running: dict[int, Run] = {}
        self.submitted: Callable[[Submission], object] = self.made.append
        self.failed: Callable[[Setback], object] = self.made.append
        self.started: Callable[[int, Run], object] = self.running.setdefault
        self.ended: Callable[[tuple[Run, float]], object] = self.ran.append

    def raised(self, call: int, worker: int, text: str) -> None:
        """Follows `ended`."""
        self.ran.append(Trace(call, worker, text[-_LONGEST_TRACE:]))


def make(tuning: Mapping[str, float]) -> Observer | None:
    size = int(tuning["task_events_max_num_task_in_gcs"])
    return Observer(size) if size and tuning["task_events_report_interval_ms"] else None
