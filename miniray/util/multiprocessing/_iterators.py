"""The results of `imap` and `imap_unordered`."""

from __future__ import annotations

import collections
import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing import TimeoutError
from typing import Any

import miniray
from miniray.util.multiprocessing._results import fetch
from miniray.util.multiprocessing._workers import Ref, Workers


class IMapIterator:
    """Gives a worker its next chunk on reading its last. A failed call's result is its error."""

    _ordered: bool

    def __init__(
        self, workers: Workers, func: Callable[[Any], Any], iterable: Iterable[Any], chunksize: int
    ) -> None:
        self._workers = workers
        self._func: Any = func if isinstance(func, miniray.ObjectRef) else miniray.put(func)
        self._items: Iterator[Any] = iter(iterable)
        self._chunksize = chunksize
        self._lock = threading.RLock()
        self._submitted = self._delivered = 0
        self._running: dict[Ref, tuple[int, int, int]] = {}  # -> (number, slot, length)
        self._early: dict[int, list[Any]] = {}
        self._results: collections.deque[Any] = collections.deque()
        self._failure: Exception | None = None
        for slot in range(workers.size):
            self._submit(slot)

    def __iter__(self) -> IMapIterator:
        return self

    def __next__(self) -> Any:
        return self.next()

    def next(self, timeout: float | None = None) -> Any:
        """The next result. Raises TimeoutError after `timeout` seconds, and loses nothing."""
        deadline = None if timeout is None else time.monotonic() + timeout
        with self._lock:
            while True:
                if self._results:
                    return self._results.popleft()
                if not self._running:
                    failure, self._failure = self._failure, None
                    raise StopIteration if failure is None else failure
                self._collect(None if deadline is None else max(deadline - time.monotonic(), 0))

    def _run_to_end(self) -> None:
        with self._lock:
            while True:
                if not self._running:
                    return
                self._collect(None)

    def _submit(self, slot: int) -> None:
        """An input that cannot be read or sent is reported after the results that precede it."""
        chunk: list[Any] = []
        try:
            try:
                chunk.extend(itertools.islice(self._items, self._chunksize))
            finally:
                if chunk:
                    ref = self._workers.run(slot, self._func, chunk)
                    self._running[ref] = self._submitted, slot, len(chunk)
                    self._submitted += 1
        except Exception as error:
            self._failure, self._items = error, iter(())

    def _collect(self, timeout: float | None) -> None:
        ready, _ = miniray.wait(list(self._running), timeout=timeout)
        if not ready:
            raise TimeoutError
        number, slot, length = self._running.pop(ready[0])
        self._early[number if self._ordered else self._delivered] = fetch(ready[0], length)
        while self._delivered in self._early:
            self._results += self._early.pop(self._delivered)
            self._delivered += 1
        self._submit(slot)


class OrderedIMapIterator(IMapIterator):
    """Results in the order of their arguments."""

    _ordered = True


class UnorderedIMapIterator(IMapIterator):
    """Results in the order in which their chunks finish."""

    _ordered = False
