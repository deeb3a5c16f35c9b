"""Objects, calls, actors and groups share one space of 64-bit ids, which any process can mint."""

from __future__ import annotations

import itertools
from collections.abc import Callable

FOUNDER = 0  # the client of the process that started the runtime
FULL_SIZE = 28  # bytes in Ray's id of an object, a node or a worker
_SERIAL_BITS = 40
_ID_BYTES = 8
PUT = 1 << (_SERIAL_BITS - 1)  # set in the id of an object that `put` made


def id_source(client: int) -> Callable[[], int]:
    return itertools.count((client << _SERIAL_BITS) + 1).__next__


def maker_of(id_: int) -> int:
    return id_ >> _SERIAL_BITS


def to_binary(id_: int, session: bytes, size: int) -> bytes:
    """The id at the length that Ray gives its kind, made unique across runs by `session`."""
    return id_.to_bytes(_ID_BYTES, "big") + session[: size - _ID_BYTES]


def from_binary(binary: bytes, session: bytes) -> int | None:
    """The id in `binary`, or None if another run made it."""
    if not session.startswith(binary[_ID_BYTES:]):
        return None
    return int.from_bytes(binary[:_ID_BYTES], "big")


def actor_binary(actor: int, session: bytes) -> bytes:
    return to_binary(actor, session, 16)


def object_binary(id_: int, session: bytes) -> bytes:
    return to_binary(id_, session, FULL_SIZE)
