"""Finding and replacing objects of one class wherever a value holds them, by pickling it."""

from __future__ import annotations

import io
import pickle
import types
from collections.abc import Callable
from typing import Any

import cloudpickle

from miniray._wire.serialization import Tracked

_SCALARS = frozenset({type(None), bool, int, float, str, bytes})
# Code need not be copied, and a ref that is pickled would be kept for the life of the process.
_OPAQUE = type, types.FunctionType, types.ModuleType, Tracked


class _Scan(cloudpickle.Pickler):
    def __init__(self, value: object, kind: type) -> None:
        self._file = io.BytesIO()
        self._buffers: list[pickle.PickleBuffer] = []
        super().__init__(self._file, protocol=5, buffer_callback=self._buffers.append)
        self._kind = kind
        self._set_aside: list[Any] = []
        self.found: list[Any] = []
        try:
            self.dump(value)
        except Exception:
            if self.found:  # otherwise the call itself will judge the value
                raise

    def persistent_id(self, value: object) -> int | None:
        if isinstance(value, self._kind):
            self.found.append(value)
        elif not isinstance(value, _OPAQUE):
            return None
        self._set_aside.append(value)
        return len(self._set_aside) - 1

    def rebuild(self, change: Callable[[Any], object]) -> Any:
        parts = [change(each) if isinstance(each, self._kind) else each for each in self._set_aside]

        class Loader(pickle.Unpickler):
            def persistent_load(self, position: int) -> object:
                return parts[position]

        return Loader(io.BytesIO(self._file.getvalue()), buffers=self._buffers).load()


def find(value: object, kind: type) -> list[Any]:
    if isinstance(value, kind):
        return [value]
    return [] if type(value) in _SCALARS else _Scan(value, kind).found


def replace(value: object, kind: type, change: Callable[[Any], object]) -> Any:
    """A copy of `value` with each one changed, or `value` itself if it holds none."""
    if isinstance(value, kind):
        return change(value)
    if type(value) in _SCALARS:
        return value
    scan = _Scan(value, kind)
    return scan.rebuild(change) if scan.found else value
