"""A pool of processes with the interface of `multiprocessing.Pool`."""

from __future__ import annotations

import itertools
import os
import warnings
import weakref
from collections.abc import Callable, Iterable, Sized
from multiprocessing import TimeoutError
from typing import Any, TypeVar

import miniray
from miniray.util.multiprocessing._iterators import (
    IN_MEMORY,
    IMapIterator,
    OrderedIMapIterator,
    UnorderedIMapIterator,
)
from miniray.util.multiprocessing._results import (
    AsyncResult,
    Callback,
    ReportedResult,
    fetch,
    first_error,
    unwrap,
)
from miniray.util.multiprocessing._workers import PoolActor, PoolTaskError, Ref, Workers

__all__ = [
    "AsyncResult",
    "IMapIterator",
    "OrderedIMapIterator",
    "Pool",
    "PoolActor",
    "PoolTaskError",
    "TimeoutError",
    "UnorderedIMapIterator",
]

RAY_ADDRESS_ENV = "RAY_ADDRESS"
_CHUNKS_PER_PROCESS = 4
_SHORT_CHUNK = 512

Function = Callable[..., Any]
Results = TypeVar("Results", bound=IMapIterator)


class Pool:
    """`processes` actors, by default one per CPU, that take calls in turn.

    Each actor is made with the options `ray_remote_args`, runs `initializer(*initargs)`, and is
    replaced after `maxtasksperchild` chunks. If the runtime is not running, the pool starts it,
    with `ray_address` as its address.
    """

    def __init__(
        self,
        processes: int | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] | None = None,
        maxtasksperchild: int | None = None,
        context: Any = None,
        ray_address: str | None = None,
        ray_remote_args: dict[str, Any] | None = None,
    ) -> None:
        if context:
            warnings.warn("Pool ignores 'context': the runtime starts its processes.", stacklevel=2)
        size = _make_room(processes, ray_address)
        initargs = () if initargs is None else initargs
        options = ray_remote_args or {}
        self._workers = Workers(size, initializer, initargs, maxtasksperchild, options)
        self._slots = itertools.cycle(range(size))
        self._iterators: weakref.WeakSet[IMapIterator] = weakref.WeakSet()
        self._closed = False

    def apply(
        self,
        func: Function,
        args: Iterable[Any] | None = None,
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        """`func(*args, **kwargs)`, run in one of the processes."""
        return unwrap(fetch(self._submit_call(func, args, kwargs))[0])

    def apply_async(
        self,
        func: Function,
        args: Iterable[Any] | None = None,
        kwargs: dict[str, Any] | None = None,
        callback: Callback | None = None,
        error_callback: Callback | None = None,
    ) -> AsyncResult:
        """Start `apply`. `callback` gets the result, or `error_callback` a PoolTaskError."""
        return _result([self._submit_call(func, args, kwargs)], True, callback, error_callback)

    def map(
        self, func: Function, iterable: Iterable[Any], chunksize: int | None = None
    ) -> list[Any]:
        """`[func(item) for item in iterable]`, shared out in chunks."""
        return self._map(func, iterable, chunksize, None)

    def map_async(
        self,
        func: Function,
        iterable: Iterable[Any],
        chunksize: int | None = None,
        callback: Callback | None = None,
        error_callback: Callback | None = None,
    ) -> AsyncResult:
        """Start `map`. `callback` gets the whole list, or `error_callback` the first error."""
        refs = self._submit_chunks(func, self._split(iterable, chunksize), None)
        return _result(refs, False, callback, error_callback)

    def starmap(
        self, func: Function, iterable: Iterable[Iterable[Any]], chunksize: int | None = None
    ) -> list[Any]:
        """`[func(*args) for args in iterable]`, shared out in chunks."""
        return self._map(func, iterable, chunksize, {})

    def starmap_async(
        self,
        func: Function,
        iterable: Iterable[Iterable[Any]],
        callback: Callback | None = None,
        error_callback: Callback | None = None,
    ) -> AsyncResult:
        """Start `starmap`, with the callbacks of `map_async`."""
        refs = self._submit_chunks(func, self._split(iterable, None), {})
        return _result(refs, False, callback, error_callback)

    def imap(
        self, func: Function, iterable: Iterable[Any], chunksize: int | None = 1
    ) -> OrderedIMapIterator:
        """A lazy `map`. A call that raises gives a PoolTaskError as its result."""
        return self._iterate(OrderedIMapIterator, func, iterable, chunksize)

    def imap_unordered(
        self, func: Function, iterable: Iterable[Any], chunksize: int | None = 1
    ) -> UnorderedIMapIterator:
        """Like `imap`, in the order in which the chunks finish."""
        return self._iterate(UnorderedIMapIterator, func, iterable, chunksize)

    def close(self) -> None:
        """Refuse new work. The processes end when they have done what they were given."""
        self._closed = True
        if not any(iterator._running for iterator in self._iterators):
            self._workers.stop()

    def terminate(self) -> None:
        """Refuse new work, and end the processes now. Unfinished work fails."""
        self._closed = True
        self._iterators.clear()
        if miniray.is_initialized():
            self._workers.kill()

    def join(self) -> None:
        """Wait for the processes to end, after `close` or `terminate`."""
        if not self._closed:
            raise ValueError("Pool is still running")
        if miniray.is_initialized():
            for iterator in list(self._iterators):
                iterator._run_to_end()
            self._workers.join()

    def __enter__(self) -> Pool:
        self._check_running()
        return self

    def __exit__(self, *_: object) -> None:
        self.terminate()

    def _check_running(self) -> None:
        if self._closed:
            raise ValueError("Pool not running")

    def _submit_call(
        self, func: Function, args: Iterable[Any] | None, kwargs: dict[str, Any] | None
    ) -> Ref:
        self._check_running()
        items = (() if args is None else args,)
        return self._workers.run(next(self._slots), func, items, kwargs or {})

    def _split(self, iterable: Iterable[Any], chunksize: int | None) -> list[Any]:
        self._check_running()
        items: Any = iterable if type(iterable) in IN_MEMORY else list(iterable)
        step = self._chunksize(items, chunksize)
        return [items[start : start + step] for start in range(0, len(items), step)]

    def _submit_chunks(
        self, func: Function, chunks: list[Any], kwargs: dict[str, Any] | None
    ) -> list[Ref]:
        return [self._workers.run(next(self._slots), func, chunk, kwargs) for chunk in chunks]

    def _map(
        self,
        func: Function,
        iterable: Iterable[Any],
        chunksize: int | None,
        kwargs: dict[str, Any] | None,
    ) -> list[Any]:
        """Short chunks that are bound for one process travel together, as one call."""
        chunks, size = self._split(iterable, chunksize), self._workers.size
        if len(chunks) <= size or len(chunks[0]) > _SHORT_CHUNK or self._workers.chunks_per_actor:
            return AsyncResult(self._submit_chunks(func, chunks, kwargs), False).get()
        shares = [list(itertools.chain.from_iterable(chunks[turn::size])) for turn in range(size)]
        refs = self._submit_chunks(func, shares, kwargs)
        replies = [iter(fetch(ref, len(share))) for ref, share in zip(refs, shares, strict=True)]
        results: list[Any] = []
        for chunk, reply in zip(chunks, itertools.cycle(replies)):
            results += itertools.islice(reply, len(chunk))
        error = first_error(results)
        return results if error is None else unwrap(error)

    def _iterate(
        self, kind: type[Results], func: Function, iterable: Iterable[Any], chunksize: int | None
    ) -> Results:
        self._check_running()
        iterator = kind(self._workers, func, iterable, self._chunksize(iterable, chunksize or None))
        self._iterators.add(iterator)
        return iterator

    def _chunksize(self, items: Iterable[Any], chosen: int | None) -> int:
        if chosen is None:
            count = len(items) if isinstance(items, Sized) else 1
            return max(1, -(-count // (_CHUNKS_PER_PROCESS * self._workers.size)))
        if chosen < 1:
            raise ValueError(f"chunksize must be at least 1, not {chosen}.")
        return chosen


def _make_room(processes: int | None, address: str | None) -> int:
    """Start the runtime if need be, and return the pool's size."""
    if processes is not None and processes <= 0:
        raise ValueError("Processes in the pool must be >0.")
    if not miniray.is_initialized():
        local = (address or os.environ.get(RAY_ADDRESS_ENV) or "local") == "local"
        miniray.init(address=address, num_cpus=processes if local else None)
    cpus = int(miniray.cluster_resources().get("CPU", 0))
    size = processes or max(cpus, 1)
    if size > cpus:
        raise ValueError(
            f"Tried to start a pool with {size} processes, but there are only {cpus} CPUs."
        )
    return size


def _result(
    refs: list[Ref], single: bool, callback: Callback | None, error_callback: Callback | None
) -> AsyncResult:
    if callback is None and error_callback is None:
        return AsyncResult(refs, single)
    return ReportedResult(refs, single, callback, error_callback)
