"""Functions and classes, ready to be sent."""

from __future__ import annotations

import functools
import os
import pickle
import sys
import types
from _blake2 import blake2b  # `hashlib` would load OpenSSL, which slows every start
from typing import TYPE_CHECKING, Any, NamedTuple

from miniray._client import codec, output
from miniray._client.values import Parcel
from miniray._hooks import runtime_env
from miniray._wire import inspection, pickling, serialization
from miniray._wire.payloads import ids_in
from miniray.exceptions._warnings import refuse_as_ray

if TYPE_CHECKING:
    from miniray._client.client import Client

_LARGE = 10**7
_TOO_LARGE = 10**8


class Code(NamedTuple):
    digest: bytes
    value: bytes | Parcel  # unpickles to (None, the function or class)


class _ImportPath:
    """Unpickled ahead of the code, so that the worker can import what the caller can."""

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            paths = list(map(os.path.abspath, sys.path))
        except FileNotFoundError:  # the working directory has been deleted
            paths = list(filter(os.path.isabs, sys.path))
        return runtime_env.follow_import_path, (paths,)


class _Rehearsal(pickling.Pickler):
    """Pickles to nowhere, to see whether it can be done."""

    def reducer_override(self, value: Any) -> Any:
        if pickling.is_mock(value) or issubclass(type(value), serialization.Tracked):
            return object, ()
        reducer = serialization.custom_reducers.get(type(value))
        return reducer(value) if reducer else super().reducer_override(value)


def _rehearse(value: object) -> int:
    """The size of the value's pickle."""
    sizes: list[int] = []
    nowhere = types.SimpleNamespace(write=lambda data: sizes.append(memoryview(data).nbytes))
    try:
        _Rehearsal(nowhere, protocol=5).dump(value)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"{serialization.FAILURE}: {error}") from error
    return sum(sizes)


def _as_if_sent(definition: object) -> object:
    """Local mode shares the code and its globals, so that breakpoints and patches work.

    Yet a closure's variables are fixed from here on.
    """
    if not isinstance(definition, types.FunctionType) or not definition.__closure__:
        return definition
    cells = tuple(map(_copy_cell, definition.__closure__))
    copy = types.FunctionType(
        definition.__code__, definition.__globals__, None, definition.__defaults__, cells
    )
    copy.__kwdefaults__ = definition.__kwdefaults__
    return functools.update_wrapper(copy, definition)


def _copy_cell(cell: types.CellType) -> types.CellType:
    try:
        return types.CellType(cell.cell_contents)
    except ValueError:
        return types.CellType()


def _check_size(size: int, name: str) -> None:
    if size <= _LARGE:
        return
    subject, amount = name[0].upper() + name[1:], f"{size >> 20} MiB"
    advice = "It may have captured a large value: pass that as an argument, or `put` it."
    limit = int(os.environ.get("FUNCTION_SIZE_ERROR_THRESHOLD", _TOO_LARGE))
    if size >= limit:
        amount += f" > FUNCTION_SIZE_ERROR_THRESHOLD={limit >> 20} MiB"
        refuse_as_ray(ValueError(f"{subject} is too large ({amount}). {advice}"))
    else:
        output.report(f"Warning: {subject} is very large ({amount}). {advice}\n")


def export(client: Client, definition: object, name: str) -> Code:
    try:
        if pickling.definitions.by_id is None:
            pickled = serialization.dump((_ImportPath(), definition))
            size = len(pickled) if isinstance(pickled, bytes) else pickled.size
        else:
            size = _rehearse(definition)
            pickled = serialization.dump((None, _as_if_sent(definition)))
    except TypeError as error:
        inspection.explain(error, name, definition, _rehearse)
        raise
    _check_size(size, name)
    digest = blake2b(digest_size=16)
    if isinstance(pickled, bytes):
        digest.update(pickled)
        return Code(digest.digest(), pickled)
    for chunk in pickled.chunks:
        digest.update(chunk)
    parcel = codec.wrap(client, pickled)
    client.objects.share(parcel)
    if ids_in(parcel.payload):  # a worker forgets such code when this very parcel is dropped
        digest.update(b"%d" % client.next_id())
    return Code(digest.digest(), parcel)
