"""cloudpickle that keeps code's file names, and honours `util.register_serializer`."""

from __future__ import annotations

import io
from pickle import HIGHEST_PROTOCOL, PicklingError, load, loads
from typing import IO, Any

import cloudpickle as _upstream
from cloudpickle import register_pickle_by_value, unregister_pickle_by_value

from miniray._wire import pickling as _pickling
from miniray._wire.serialization import custom_reducers

__all__ = [
    "HIGHEST_PROTOCOL",
    "CloudPickler",
    "Pickler",
    "PicklingError",
    "dump",
    "dumps",
    "load",
    "loads",
    "register_pickle_by_value",
    "unregister_pickle_by_value",
]


class Pickler(_pickling.Pickler):
    def reducer_override(self, value: Any) -> Any:
        reducer = custom_reducers.get(type(value))
        return reducer(value) if reducer else super().reducer_override(value)


CloudPickler = Pickler


def dump(
    obj: object, file: IO[bytes], protocol: int | None = None, buffer_callback: Any = None
) -> None:
    Pickler(file, protocol, buffer_callback).dump(obj)


def dumps(obj: object, protocol: int | None = None, buffer_callback: Any = None) -> bytes:
    file = io.BytesIO()
    dump(obj, file, protocol, buffer_callback)
    return file.getvalue()


def __getattr__(name: str) -> Any:
    if name.startswith("__") and name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_upstream, name)
