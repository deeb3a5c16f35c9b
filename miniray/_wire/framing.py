"""msgpack delimits its own messages, so a stream needs no other framing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgpack

Frame = tuple[Any, ...]

DECODING_ERRORS = (ValueError, TypeError, msgpack.UnpackException)

_Pack = Callable[[Frame], bytes]


def _new_packer() -> _Pack:
    packer: _Pack = msgpack.Packer(unicode_errors="surrogatepass").pack
    return packer


# For frames of exact tuples, lists and scalars, which one packer can take from every thread.
# Walking a named tuple may start the collector, whose finalizers let another frame in midway.
pack_plain = _new_packer()
_idle_packers: list[_Pack] = []


def pack(frame: Frame) -> bytes:
    try:
        packer = _idle_packers.pop()
    except IndexError:
        packer = _new_packer()
    data = packer(frame)
    _idle_packers.append(packer)
    return data


class ProtocolError(Exception):
    """The other side sent bytes that are not a message."""


def not_a_message(frame: object) -> ProtocolError:
    return ProtocolError(f"received a frame that is not a message: {frame!r:.200}")


def new_unpacker() -> msgpack.Unpacker:
    """An incremental decoder: `feed` it bytes, and iterate for the whole frames so far."""
    return msgpack.Unpacker(
        use_list=False,
        strict_map_key=False,
        max_buffer_size=0,
        read_size=1 << 16,
        unicode_errors="surrogatepass",
    )
