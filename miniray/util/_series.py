"""Where metrics' values go. A *series* is one metric with one set of tags.

Each process adds up its own, and writes what has changed to the head's notes: before it replies to
a call, and otherwise after a moment. So whoever has a call's result can read what it recorded.
"""

from __future__ import annotations

import bisect
import contextlib
import dataclasses
import functools
import math
import os
import pickle
import time
import weakref
from collections.abc import Mapping
from typing import NamedTuple

from miniray._client.client import Client
from miniray._client.scope import current_scope
from miniray._wire import messages
from miniray._worker.caller import Caller
from miniray.exceptions import RaySystemError

Kind = str | tuple[float, ...]  # COUNTER, GAUGE, or a histogram's boundaries
Tags = tuple[tuple[str, str], ...]
COUNTER, GAUGE = "counter", "gauge"

_PUBLISH_SECONDS = 0.1


class Distribution(NamedTuple):
    """What a histogram has seen."""

    observations: int
    total: float
    buckets: dict[float, int]  # by upper boundary, which is included; the last is infinity


@dataclasses.dataclass(eq=False)
class _Series:
    name: str
    kind: Kind
    tags: Tags
    key: bytes = dataclasses.field(default_factory=lambda: os.urandom(16))
    total: float = 0.0
    latest: tuple[int, float] = 0, 0.0  # when, and what
    buckets: dict[float, int] = dataclasses.field(default_factory=dict)

    def add(self, value: float) -> None:
        self.total += value
        self.latest = time.monotonic_ns(), value
        if isinstance(self.kind, tuple):
            index = bisect.bisect_left(self.kind, value)
            edge = self.kind[index] if index < len(self.kind) else math.inf
            self.buckets[edge] = self.buckets.get(edge, 0) + 1


class _Ledger:
    """One process's series in one runtime. The client's lock guards it."""

    def __init__(self) -> None:
        self.series: dict[tuple[str, Kind, Tags], _Series] = {}
        self.changed: set[_Series] = set()


_ledgers: weakref.WeakKeyDictionary[Client, _Ledger] = weakref.WeakKeyDictionary()


def record(name: str, kind: Kind, tags: Tags, value: float) -> None:
    """Without a runtime the value is dropped, as on Ray."""
    scope = current_scope()
    if scope is None:
        return
    client, identity = scope.client, (name, kind, tags)
    with client.lock:
        if (ledger := _ledgers.get(client)) is None:
            ledger = _ledgers[client] = _Ledger()
            _publish_before_replies()
        if (series := ledger.series.get(identity)) is None:
            series = ledger.series[identity] = _Series(*identity)
        series.add(float(value))
        if not ledger.changed:
            publish = functools.partial(_publish, client)
            client.steward.post(functools.partial(client.steward.later, _PUBLISH_SECONDS, publish))
        ledger.changed.add(series)


@functools.cache
def _publish_before_replies() -> None:
    def publish_all() -> None:
        for client in list(_ledgers):
            _publish(client)

    Caller.before_each_reply(publish_all)


def _publish(client: Client) -> None:
    ledger = _ledgers.get(client)
    if ledger is None or not ledger.changed or client.closed:
        return
    with client.lock, contextlib.suppress(RaySystemError):  # the runtime has just ended
        changed = list(ledger.changed)
        for series in changed:
            note = messages.WriteNote(_book(series.name), series.key, pickle.dumps(series), True)
            # The answer to the last one shows that the head has them all.
            (client.ask if series is changed[-1] else client.tell)(note)
        ledger.changed.difference_update(changed)


def start_afresh(client: Client) -> None:
    """Publish what this process has recorded, and forget it here."""
    _publish(client)
    _ledgers.pop(client, None)


def _book(name: str) -> bytes:
    return b"metric:" + name.encode()


def read(name: str, tags: Mapping[str, str]) -> float | Distribution | None:
    scope = current_scope()
    if scope is None:
        raise RaySystemError("Metrics last as long as their runtime, and none is running.")
    _publish(scope.client)
    notes = scope.client.ask(messages.ReadNotes(_book(name), b"", True))
    every: list[_Series] = [pickle.loads(note) for note in notes.values()]
    found = [series for series in every if tags.items() <= dict(series.tags).items()]
    if not found:
        return None
    kind, *others = {series.kind for series in found}
    if others:
        raise ValueError(f"The metrics called {name!r} differ in their kind or their boundaries.")
    if kind == GAUGE:
        return max(series.latest for series in found)[1]
    total = sum(series.total for series in found)
    if isinstance(kind, str):
        return total
    buckets = {edge: sum(s.buckets.get(edge, 0) for s in found) for edge in (*kind, math.inf)}
    return Distribution(sum(buckets.values()), total, buckets)
