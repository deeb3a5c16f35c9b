"""The seam through which calls are watched, and the bounded record that is kept there.

The head never hears of a plain call, so each process remembers its own: the latest that it made,
and the latest that it ran. Every call pays for this, so an event is one plain tuple or list, and
what takes it is written in C. `accounts` reads the record when somebody asks.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping
from typing import Any, Final

from miniray._wire.calls import Routine
from miniray._wire.messages import Shape
from miniray._wire.records import Setback

# What is called, the actor or 0, and a task's shape. It must keep no ref and no code alive.
Called = tuple[Routine, int, Shape | None]
# The call, what is called, the call that made it, and when.
Submission = tuple[int, Called, int, float]
# The call, its routine, the worker, its start, and as they come, its end and its error's trace.
Run = list[Any]
END: Final = 4
LONGEST_TRACE = 2000


class Observer:
    """Another observer may put functions of its own in place of the three that take events."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.made: collections.deque[Submission | Setback] = collections.deque(maxlen=size)
        self.ran: collections.deque[Run] = collections.deque(maxlen=size)
        # By `id`, the runs that other runs may push out of the ring before they end.
        self.overlapping: dict[int, Run] = {}
        self.submitted: Callable[[Submission], object] = self.made.append
        self.failed: Callable[[Setback], object] = self.made.append
        self.started: Callable[[Run], object] = self.ran.append


def make(tuning: Mapping[str, float]) -> Observer | None:
    size = int(tuning["task_events_max_num_task_in_gcs"])
    return Observer(size) if size and tuning["task_events_report_interval_ms"] else None
