"""The result of `apply_async` or `map_async`."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing import TimeoutError
from typing import Any

import miniray
from miniray.exceptions import RayError
from miniray.util.multiprocessing._workers import PoolTaskError, Ref

Callback = Callable[[Any], object]


class RemoteTraceback(Exception):
    """Shown as the cause of an error, to tell where in the worker it was raised."""


def fetch(ref: Ref, count: int = 1) -> list[Any]:
    """A chunk's results. If it failed as a whole, `count` times its error."""
    try:
        return miniray.get(ref)
    except RayError as error:
        return [error] * count


def unwrap(result: Any) -> Any:
    """Raises a result that is an error. As in Ray, that includes one that was returned."""
    if isinstance(result, PoolTaskError):
        raise result.underlying from RemoteTraceback(f"\n{result._trace.rstrip()}")
    if isinstance(result, Exception):
        raise result
    return result


def first_error(results: list[Any]) -> Exception | None:
    if any(issubclass(kind, Exception) for kind in set(map(type, results))):
        return next(result for result in results if isinstance(result, Exception))
    return None


class AsyncResult:
    """Work that a pool has been given. Whoever waits for it reads the results, with no thread."""

    def __init__(self, refs: list[Ref], single: bool) -> None:
        self._refs = refs
        self._single = single
        self._outcome: tuple[Any, Exception | None] | None = None

    def wait(self, timeout: float | None = None) -> None:
        """Return when the work has finished, or after `timeout` seconds."""
        refs = self._refs
        if self._outcome is not None:
            return
        if timeout is not None and refs:
            _, unfinished = miniray.wait(refs, num_returns=len(refs), timeout=max(timeout, 0))
            if unfinished:
                return
        self._outcome = self._combine([fetch(ref) for ref in refs])

    def get(self, timeout: float | None = None) -> Any:
        """The result. Raises the first error, or TimeoutError after `timeout` seconds."""
        self.wait(timeout)
        if self._outcome is None:
            raise TimeoutError
        value, error = self._outcome
        return value if error is None else unwrap(error)

    def ready(self) -> bool:
        self.wait(0)
        return self._outcome is not None

    def successful(self) -> bool:
        """Whether nothing failed. Raises ValueError if the work has not finished."""
        self.wait(0)
        if self._outcome is None:
            raise ValueError(f"{self!r} not ready")
        return self._outcome[1] is None

    def _combine(self, chunks: list[list[Any]]) -> tuple[Any, Exception | None]:
        results = list(itertools.chain.from_iterable(chunks))
        return results[0] if self._single else results, first_error(results)


class ReportedResult(AsyncResult):
    """A result with callbacks. It is ready once they have run, never on the submitting thread."""

    def __init__(
        self,
        refs: list[Ref],
        single: bool,
        callback: Callback | None,
        error_callback: Callback | None,
    ) -> None:
        super().__init__(refs, single)
        self._callback = callback
        self._error_callback = error_callback
        self._lock = threading.Lock()
        self._finished = threading.Event()
        self._chunks: dict[Future[list[Any]], list[Any]] = {}
        self._futures = [ref.future() for ref in refs] or [_no_results()]
        self._submitter: int | None = threading.get_ident()
        for future in self._futures:
            future.add_done_callback(self._on_done)
        self._submitter = None

    def wait(self, timeout: float | None = None) -> None:
        self._finished.wait(timeout)

    def _on_done(self, future: Future[list[Any]]) -> None:
        if threading.get_ident() == self._submitter:
            threading.Thread(target=self._collect, args=(future,), daemon=True).start()
        else:
            self._collect(future)

    def _collect(self, future: Future[list[Any]]) -> None:
        failure = future.exception()
        results = future.result() if failure is None else [failure]
        with self._lock:
            self._chunks[future] = results
            try:
                if self._error_callback and (error := first_error(results)) is not None:
                    report, self._error_callback = self._error_callback, None
                    report(error)
            finally:
                if len(self._chunks) == len(self._futures):
                    self._finish()

    def _finish(self) -> None:
        value, error = self._combine([self._chunks[future] for future in self._futures])
        self._chunks, self._futures, self._refs = {}, [], []  # the futures refer back to this
        try:
            if error is None and self._callback:
                self._callback(value)
        finally:
            self._outcome = value, error
            self._finished.set()


def _no_results() -> Future[list[Any]]:
    future: Future[list[Any]] = Future()
    future.set_result([])
    return future
