"""Functions and classes, ready to be sent."""

from __future__ import annotations

import functools
import hashlib
import os
import pickle
import sys
import types
from typing import TYPE_CHECKING, Any, NamedTuple

from miniray._client import codec
from miniray._client.values import Parcel
from miniray._wire import pickling, serialization

if TYPE_CHECKING:
    from miniray._client.client import Client


class Code(NamedTuple):
    digest: bytes
    value: bytes | Parcel  # unpickles to (None, the function or class)


class _ImportPath:
    """Unpickled ahead of the code, so that the worker can import what the caller can."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _extend_import_path, ([os.path.abspath(path) for path in sys.path],)


def _extend_import_path(paths: list[str]) -> None:
    sys.path += [path for path in paths if path not in sys.path]


class _Rehearsal(pickling.Pickler):
    """Pickles to nowhere, to see whether it can be done."""

    def reducer_override(self, value: Any) -> Any:
        if pickling.is_mock(value) or issubclass(type(value), serialization.Tracked):
            return object, ()
        reducer = serialization.custom_reducers.get(type(value))
        return reducer(value) if reducer else super().reducer_override(value)


def _as_if_sent(definition: object) -> object:
    """Local mode shares the code and its globals, so that breakpoints and patches work.

    Yet it refuses what could not be sent, and a closure's variables are fixed from here on.
    """
    nowhere = types.SimpleNamespace(write=lambda _: None)
    try:
        _Rehearsal(nowhere, protocol=5, buffer_callback=lambda _: None).dump(definition)
    except pickle.PicklingError as error:
        raise TypeError(error) from error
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


def export(client: Client, definition: object, name: str) -> Code:
    try:
        if pickling.definitions.by_id is not None:
            definition = _as_if_sent(definition)
        pickled = serialization.dump((_ImportPath(), definition))
    except TypeError as error:
        raise serialization.failure(error.__cause__ or error, name) from (error.__cause__ or error)
    digest = hashlib.blake2b(digest_size=16)
    if isinstance(pickled, bytes):
        digest.update(pickled)
        return Code(digest.digest(), pickled)
    for chunk in pickled.chunks:
        digest.update(chunk)
    parcel = codec.wrap(client, pickled)
    client.objects.share(parcel)
    return Code(digest.digest(), parcel)
