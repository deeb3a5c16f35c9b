"""Pickle 5 under cloudpickle's rules, at close to the speed of the C pickler."""

from __future__ import annotations

import ctypes
import pickle
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from miniray._wire import tensors
from miniray._wire.payloads import ALIGNMENT, INLINE_LIMIT
from miniray._wire.pickling import RuntimePickler

Buffer = bytes | bytearray | memoryview

# Clearing a pickler costs as much as the largest memo that it ever had.
_REUSE_LIMIT = 4096
_PADDING = bytes(ALIGNMENT)
FAILURE = "Could not serialize the value"

custom_reducers: dict[type, Callable[[Any], Any]] = {}


class Tracked:
    """A reference whose presence in a value the runtime must know of."""

    __slots__ = ()

    def _reduce_tracked(self) -> tuple[Any, ...]:
        raise NotImplementedError


class Pickled(NamedTuple):
    """A value as `chunks` to be laid end to end. They may alias it: copy them at once."""

    chunks: list[Buffer]
    size: int
    sizes: tuple[int, ...]
    refs: list[Any]


def _restore_array(buffer: memoryview, dtype: str, shape: tuple[int, ...]) -> Any:
    import numpy

    array = numpy.frombuffer(buffer, dtype)
    return array if len(shape) == 1 else array.reshape(shape)


_WATCHED = Tracked, BaseException
_restore_tensor = tensors.restore

# `clear_memo`, like assigning to `memo`, frees the entries while the table still lists them. A
# finalizer can start a collection just then, or let another thread do so, and from Python 3.11 the
# collector reads that table. So these picklers are hidden from the collector.
_takes_object = ctypes.PYFUNCTYPE(None, ctypes.py_object)
_hide_from_collector = _takes_object(("PyObject_GC_UnTrack", ctypes.pythonapi))


class _Pickler(RuntimePickler):
    def __init__(self) -> None:
        self.parts: list[Buffer] = []
        self.buffers: list[pickle.PickleBuffer] = []
        self.refs: list[Tracked] = []
        file = types.SimpleNamespace(write=self.parts.append)
        super().__init__(file, protocol=5, buffer_callback=self.buffers.append)
        _hide_from_collector(self)

    def reducer_override(self, value: Any) -> Any:
        """The C pickler asks this only about values that are not of a built-in type."""
        kind = type(value)
        if kind in custom_reducers:
            return custom_reducers[kind](value)
        name = kind.__name__
        if name == "ndarray" and kind.__module__ == "numpy":
            dtype = value.dtype
            if dtype.isbuiltin == 1 and dtype.kind in "biufc" and value.flags.c_contiguous:
                return _restore_array, (pickle.PickleBuffer(value), dtype.char, value.shape)
        if value is _restore_array or value is _restore_tensor:
            return NotImplemented
        if name == "Tensor" and kind.__module__ == "torch":
            return tensors.reduce(value)
        if issubclass(kind, _WATCHED):
            if issubclass(kind, Tracked):
                self.refs.append(value)
                return value._reduce_tracked()
            self.parts.append(b"")  # no longer plain bytes, so decoding will look at the value
        return RuntimePickler.reducer_override(self, value)


_idle: list[_Pickler] = []
_dump = pickle.Pickler.dump


def name_subject(error: TypeError, subject: str) -> None:
    """Make an error from `dump` say what the value was."""
    if is_failure(error):
        error.args = (f"Could not serialize {subject}{error.args[0].removeprefix(FAILURE)}",)


def is_failure(error: TypeError) -> bool:
    """Whether `dump` raised it, and its subject has not been named."""
    return error.__cause__ is not None and str(error).startswith(FAILURE)


def dump(value: object) -> bytes | Pickled:
    """Bytes for a small value that has neither buffers nor refs."""
    try:
        pickler = _idle.pop()
    except IndexError:
        pickler = _Pickler()
    try:
        _dump(pickler, value)
    except BaseException as error:
        # The traceback holds the pickler, and a cycle through it would never be collected.
        pickler.clear_memo()
        pickler.buffers.clear()
        pickler.refs.clear()
        if isinstance(error, TypeError | pickle.PicklingError | RecursionError):
            raise TypeError(f"{FAILURE}: {error}") from error
        raise
    parts = pickler.parts
    first = parts[0]
    size = len(first)
    result: bytes | Pickled
    if len(parts) == 1 and size < INLINE_LIMIT and not pickler.buffers and not pickler.refs:
        result = first  # type: ignore[assignment]
    else:
        result = _lay_out(pickler)
        size = result.sizes[0]
        pickler.buffers.clear()
        pickler.refs = []
    if size < _REUSE_LIMIT and not pickler.globals_ref:
        parts.clear()
        pickler.clear_memo()
        _idle.append(pickler)
    return result


def _lay_out(pickler: _Pickler) -> Pickled:
    chunks = pickler.parts[:]
    end = sum(map(len, chunks))
    sizes = [end]
    for buffer in pickler.buffers:
        raw = buffer.raw()
        gap = -end % ALIGNMENT
        chunks += _PADDING[:gap], raw
        sizes.append(len(raw))
        end += gap + len(raw)
    return Pickled(chunks, end, tuple(sizes), pickler.refs)


def load(body: memoryview, sizes: tuple[int, ...], private: bool = False) -> Any:
    """Arrays in the result are views of `body`, or if `private` writable copies."""
    end = sizes[0]
    buffers: list[Buffer] = []
    for size in sizes[1:]:
        start = end + -end % ALIGNMENT
        end = start + size
        buffers.append(bytearray(body[start:end]) if private else body[start:end])
    return pickle.loads(body[: sizes[0]], buffers=buffers)
