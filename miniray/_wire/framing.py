"""msgpack delimits its own messages, so a stream needs no other framing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgpack

Frame = tuple[Any, ...]

# One packer serves every thread: it holds the GIL and runs no Python code for these types.
pack: Callable[[Frame], bytes] = msgpack.Packer(unicode_errors="surrogatepass").pack

DECODING_ERRORS = (ValueError, TypeError, msgpack.UnpackException)


class ProtocolError(Exception):
    """The other side sent bytes that are not a message."""


def new_unpacker() -> msgpack.Unpacker:
    """An incremental decoder: `feed` it bytes, and iterate for the whole frames so far."""
    return msgpack.Unpacker(
        use_list=False,
        strict_map_key=False,
        max_buffer_size=0,
        read_size=1 << 16,
        unicode_errors="surrogatepass",
    )
