"""The results of `imap` and `imap_unordered`."""

from __future__ import annotations

import collections
import heapq
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing import TimeoutError
from typing import Any, NamedTuple

import miniray
from miniray.util.multiprocessing._results import fetch
from miniray.util.multiprocessing._workers import Ref, Workers

IN_MEMORY = list, tuple, range
_HAND_SECONDS = 0.005
_LARGEST_HAND = 64

Chunk = tuple[int, list[Any]]  # its number, and its items


class _Hand(NamedTuple):
    """The chunks that one worker has been sent. After `deadline` it skips all but the first."""

    slot: int
    deadline: float
    calls: list[tuple[Chunk, Ref]]


class IMapIterator:
    """Gives a worker its next hand on reading its last. A failed call's result is its error.

    A hand is one chunk, unless the items are already in memory and their calls prove quick.
    """

    _ordered: bool

    def __init__(
        self, workers: Workers, func: Callable[[Any], Any], iterable: Iterable[Any], chunksize: int
    ) -> None:
        self._workers = workers
        self._func: Any = func if isinstance(func, miniray.ObjectRef) else miniray.put(func)
        self._items: Iterator[Any] = iter(iterable)
        self._chunksize = chunksize
        self._numbers = itertools.count()
        self._sends_ahead = type(iterable) in IN_MEMORY and workers.can_run_before(self._func)
        self._hand_size = 1
        self._lock = threading.RLock()
        self._idle = list(range(workers.size))
        self._running: dict[Ref, _Hand] = {}  # by the ref of its last call
        self._skipped: list[Chunk] = []  # a heap, so that none waits behind a later, slow one
        self._delivered = 0
        self._early: dict[int, list[Any]] = {}
        self._results: collections.deque[Any] = collections.deque()
        self._failure: Exception | None = None
        self._deal()

    def __iter__(self) -> IMapIterator:
        return self

    def __next__(self) -> Any:
        return self.next()

    def next(self, timeout: float | None = None) -> Any:
        """The next result. Raises TimeoutError after `timeout` seconds, and loses nothing."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        with self._lock:
            while True:
                if self._results:
                    return self._results.popleft()
                if not self._running:
                    failure, self._failure = self._failure, None
                    raise StopIteration if failure is None else failure
                self._collect(deadline)

    def _run_to_end(self) -> None:
        with self._lock:
            while True:
                if not self._running:
                    return
                self._collect(math.inf)

    def _deal(self) -> None:
        """An input that cannot be read or sent is reported after the results that precede it."""
        while self._idle:
            hand = _Hand(self._idle[0], time.monotonic() + _HAND_SECONDS, [])
            try:
                self._fill(hand)
            except Exception as error:
                self._failure, self._items = error, iter(())
            if hand.calls:
                self._running[hand.calls[-1][1]] = hand
                del self._idle[0]
            elif not self._skipped:
                return

    def _fill(self, hand: _Hand) -> None:
        slot, deadline, calls = hand
        while chunk := self._next_chunk():
            if calls:
                ref = self._workers.run_before(deadline, slot, self._func, chunk[1])
            else:
                ref = self._workers.run(slot, self._func, chunk[1])
            calls.append((chunk, ref))
            if len(calls) == self._hand_size or time.monotonic() > deadline:
                return

    def _next_chunk(self) -> Chunk | None:
        if self._skipped:
            return heapq.heappop(self._skipped)
        items: list[Any] = []
        try:
            items.extend(itertools.islice(self._items, self._chunksize))
        except Exception as error:
            self._failure, self._items = error, iter(())
        return (next(self._numbers), items) if items else None

    def _collect(self, deadline: float) -> None:
        """Read one hand, or break up one that is late."""
        now, wake_at = time.monotonic(), deadline
        for last, hand in self._running.items():
            if len(hand.calls) > 1:
                if now > hand.deadline and last._value is None:
                    return self._break_up(self._running.pop(last))
                wake_at = min(wake_at, hand.deadline)
        timeout = None if wake_at == math.inf else max(wake_at - now, 0)
        if ready := miniray.wait(list(self._running), timeout=timeout)[0]:
            self._finish(self._running.pop(ready[0]))
        elif wake_at == deadline:
            raise TimeoutError

    def _finish(self, hand: _Hand) -> None:
        is_quick = self._sends_ahead and time.monotonic() < hand.deadline
        self._hand_size = min(2 * self._hand_size, _LARGEST_HAND) if is_quick else 1
        self._read(hand.calls)
        self._idle.append(hand.slot)
        self._deal()

    def _break_up(self, hand: _Hand) -> None:
        """Let neither a result nor a chunk wait for a slow call.

        A worker writes each reply before it starts the next call. So once all that it has written
        is read, it may have started the first unanswered call, but will skip every later one.
        """
        calls = hand.calls
        calls[0][1]._client.board.pump_all()
        slow = next((n for n, (_, ref) in enumerate(calls) if ref._value is None), len(calls) - 1)
        self._running[calls[slow][1]] = hand._replace(calls=[calls[slow]])
        self._hand_size = 1
        self._read(calls[:slow])
        for chunk, _ in calls[slow + 1 :]:
            heapq.heappush(self._skipped, chunk)
        self._deal()

    def _read(self, calls: list[tuple[Chunk, Ref]]) -> None:
        for (number, items), ref in calls:
            if results := fetch(ref, len(items)):
                self._early[number if self._ordered else self._delivered] = results
            else:
                heapq.heappush(self._skipped, (number, items))
            while self._delivered in self._early:
                self._results += self._early.pop(self._delivered)
                self._delivered += 1


class OrderedIMapIterator(IMapIterator):
    """Results in the order of their arguments."""

    _ordered = True


class UnorderedIMapIterator(IMapIterator):
    """Results in the order in which their chunks finish."""

    _ordered = False
