"""`timeline`: the calls that have run, as a Chrome trace."""

from __future__ import annotations

import collections
import json
import os
import time
from typing import Any

from miniray._client.scope import current_scope
from miniray._insight.attempts import Attempt, attempts
from miniray._insight.view import View
from miniray._launch.settings import NODE_ADDRESS
from miniray._wire.id_types import TaskID, WorkerID

Event = dict[str, Any]


def timeline(filename: str | os.PathLike[str] | None = None) -> list[Event] | None:
    """One event for each recorded run, for chrome://tracing or Perfetto.

    With `filename` they are written there as JSON, and otherwise returned.
    """
    scope = current_scope()
    if scope is None:
        raise RuntimeError("Ray has not been started yet. Timeline requires init() first.")
    events = _events(View(scope.client))
    if filename is None:
        return events
    with open(filename, "w") as file:
        json.dump(events, file)
    return None


def _events(view: View) -> list[Event]:
    """A viewer wants no overlap on a track, so a concurrent actor gets as many as it needs."""
    begun = sorted((each for each in attempts(view) if each.start), key=lambda each: each.start)
    now, events = time.time(), []
    tracks: dict[int, list[float]] = collections.defaultdict(list)  # when each comes free
    for attempt in begun:
        end = attempt.end or (now if attempt.state == "RUNNING" else attempt.start)
        ends = tracks[attempt.worker]
        track = next((n for n, free in enumerate(ends) if free <= attempt.start), len(ends))
        ends[track : track + 1] = [end]
        events.append(_event(view, attempt, end, track))
    return events


def _event(view: View, attempt: Attempt, end: float, track: int) -> Event:
    subject = attempt.subject
    own_name = subject.function_name.rpartition(".")[2]
    name = own_name if subject.actor else f"{subject.module}.{own_name}"
    return {
        "cat": f"task::{subject.name}",
        "name": name,
        "pid": NODE_ADDRESS,
        "tid": f"worker:{view.hex(attempt.worker, WorkerID)}" + (f":{track}" if track else ""),
        "ts": attempt.start * 1e6,
        "dur": max(0.0, end - attempt.start) * 1e6,
        "ph": "X",
        "cname": "terrible" if attempt.state == "FAILED" else "generic_work",
        "args": {"name": name, "task_id": view.hex(attempt.call, TaskID), "state": attempt.state},
    }
