"""Functions and classes, ready to be sent."""

from __future__ import annotations

import hashlib
import os
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from miniray._client import codec
from miniray._client.values import Parcel
from miniray._wire import serialization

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


def export(client: Client, definition: object, name: str) -> Code:
    try:
        pickled = serialization.dump((_ImportPath(), definition))
    except TypeError as error:
        raise TypeError(f"Could not serialize {name}. {error}") from error.__cause__
    digest = hashlib.blake2b(digest_size=16)
    if isinstance(pickled, bytes):
        digest.update(pickled)
        return Code(digest.digest(), pickled)
    for chunk in pickled.chunks:
        digest.update(chunk)
    parcel = codec.wrap(client, pickled)
    client.objects.share(parcel)
    return Code(digest.digest(), parcel)
