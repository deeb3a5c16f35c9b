"""A joblib backend on `Pool`."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from joblib._parallel_backends import (
    AutoBatchingMixin,
    FallbackToBackend,
    ParallelBackendBase,
    SequentialBackend,
)

import miniray
from miniray.util.multiprocessing import Pool
from miniray.util.multiprocessing._results import unwrap

_LARGE = 32 * 1024
_REMEMBERED = 16

Outcome = Future[list[Any]]


class _Stored(NamedTuple):
    ref: miniray.ObjectRef[Any]


class _SharedArguments:
    """Stores a large argument once, however many calls take it.

    Only the latest few are remembered, so a stream of distinct arguments does not pile up.
    """

    def __init__(self) -> None:
        self._recent: dict[int, tuple[object, _Stored]] = {}

    def stand_in(self, value: object) -> object:
        entry = self._recent.pop(id(value), None)
        if entry is None:
            if _size(value) < _LARGE:
                return value
            entry = value, _Stored(miniray.put(value))
        self._recent[id(value)] = entry
        if len(self._recent) > _REMEMBERED:
            del self._recent[next(iter(self._recent))]
        return entry[1]


def _size(value: Any) -> int:
    array = value.data if hasattr(type(value), "nnz") else value  # a sparse matrix's entries
    size = getattr(array, "nbytes", None)
    return size if isinstance(size, int) else sys.getsizeof(value, 0)


def _converted(batch: Any, convert: Callable[[Any], object]) -> Any:
    batch.items = [
        (func, [*map(convert, args)], {name: convert(each) for name, each in kwargs.items()})
        for func, args, kwargs in batch.items
    ]
    return batch


def _fetched(value: object) -> object:
    """As on Ray, a ref that the user passes arrives as its value too."""
    ref = value.ref if isinstance(value, _Stored) else value
    return miniray.get(ref) if isinstance(ref, miniray.ObjectRef) else value


def _run(batch: Any) -> Any:
    return _converted(batch, _fetched)()


class _BatchPool(Pool):
    """Gives each batch to the process that has the fewest."""

    def __init__(self, size: int, options: dict[str, Any] | None) -> None:
        super().__init__(size, ray_remote_args=options)
        self._load = [0] * size
        self._load_lock = threading.Lock()

    def start(self, batch: object) -> Outcome:
        slot = self._load.index(min(self._load))
        outcome = self._workers.run(slot, _run, [batch]).future()
        self._count(slot, 1)
        outcome.add_done_callback(lambda _: self._count(slot, -1))
        return outcome

    def _count(self, slot: int, change: int) -> None:
        with self._load_lock:
            self._load[slot] += change


class RayBackend(AutoBatchingMixin, ParallelBackendBase):
    """Runs batches on `n_jobs` actors, each made with the options `ray_remote_args`."""

    supports_retrieve_callback = True

    def __init__(
        self,
        nesting_level: int | None = None,
        inner_max_num_threads: int | None = None,
        ray_remote_args: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            nesting_level=nesting_level, inner_max_num_threads=inner_max_num_threads, **kwargs
        )
        self.ray_remote_args = ray_remote_args
        self._pool: _BatchPool | None = None
        self._shared = _SharedArguments()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        """-1 is every CPU of the runtime, -2 all but one, and so on."""
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        if n_jobs is not None and n_jobs < 0:
            miniray.init(ignore_reinit_error=True)
            return max(int(miniray.cluster_resources().get("CPU", 0)) + 1 + n_jobs, 1)
        return n_jobs or 1

    def configure(
        self,
        n_jobs: int | None = 1,
        parallel: Any = None,
        ray_remote_args: dict[str, Any] | None = None,
        **_memmapping: Any,
    ) -> int:
        size = self.effective_n_jobs(n_jobs)
        if size == 1:
            raise FallbackToBackend(SequentialBackend(nesting_level=self.nesting_level))
        self.parallel = parallel
        self._options = self.ray_remote_args if ray_remote_args is None else ray_remote_args
        self._pool = _BatchPool(size, self._options)
        return size

    def submit(self, func: Any, callback: Callable[[Outcome], object] | None = None) -> Outcome:
        try:
            if self._pool is None:
                raise RuntimeError("The backend has been terminated.")
            outcome = self._pool.start(_converted(func, self._shared.stand_in))
        except Exception as error:  # joblib also submits from callbacks, where none may escape
            outcome = Future()
            outcome.set_exception(error)
        if callback is not None:
            outcome.add_done_callback(callback)
        return outcome

    apply_async = submit  # its name before joblib 1.5

    def retrieve_result_callback(self, out: Outcome) -> Any:
        return unwrap(out.result()[0])

    def stop_call(self) -> None:
        """The arguments may be changed before the next call."""
        self._shared = _SharedArguments()

    def terminate(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.terminate()
        self.reset_batch_stats()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        self.terminate()
        if ensure_ready:
            self.configure(self.parallel.n_jobs, self.parallel, self._options)
