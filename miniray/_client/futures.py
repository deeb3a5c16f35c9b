"""The standard future of a ref."""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
from time import monotonic
from typing import Any

from miniray._client.refs import ObjectRef

_PATIENCE_SECONDS = 0.25


class RefFuture(concurrent.futures.Future[Any]):
    """Even a signal handler may wait for it.

    The handler may have interrupted the client, or another future for whose lock the callbacks'
    thread now waits. So a waiter lends the client's lock, and settles the future if nobody does.
    """

    def __init__(self, ref: ObjectRef[Any]) -> None:
        super().__init__()
        self.object_ref = ref

    def settle(self) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):  # cancelled, or settled
            try:
                value = self.object_ref._client.value_of(self.object_ref)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                self.set_exception(error)
            else:
                self.set_result(value)

    def result(self, timeout: float | None = None) -> Any:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        deadline = monotonic() + (float("inf") if timeout is None else timeout)
        return self.object_ref._client.board.without_lock(functools.partial(self._wait, deadline))

    def _wait(self, deadline: float) -> BaseException | None:
        while True:
            try:
                return super().exception(min(deadline - monotonic(), _PATIENCE_SECONDS))
            except concurrent.futures.TimeoutError:
                if monotonic() >= deadline:
                    raise
            if self.object_ref._value is not None:
                self.settle()
