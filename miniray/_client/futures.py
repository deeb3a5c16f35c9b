"""The standard future of a ref."""

from __future__ import annotations

import concurrent.futures
import functools
from typing import Any

from miniray._client.refs import ObjectRef


class RefFuture(concurrent.futures.Future[Any]):
    """Even a signal handler that has interrupted the client may wait for it."""

    def __init__(self, ref: ObjectRef[Any]) -> None:
        super().__init__()
        self.object_ref = ref
        self._without_lock = ref._client.board.without_lock

    def result(self, timeout: float | None = None) -> Any:
        return self._without_lock(functools.partial(super().result, timeout))

    def exception(self, timeout: float | None = None) -> BaseException | None:
        return self._without_lock(functools.partial(super().exception, timeout))
