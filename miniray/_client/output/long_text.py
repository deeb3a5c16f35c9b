"""Text that is too long for one atomic write to a pipe that several processes share.

It travels as parts that each fit. No lock is involved, so a writer that is killed or stopped
holds up no other. Whatever lies between the parts is plain text.
"""

from __future__ import annotations

import select
import struct
from collections.abc import Callable, Iterator

_MARK = b"\xff\0miniray\xfe"
_HEADER = struct.Struct(f"<{len(_MARK)}sIH??")  # the writer, the length, is first, is last
_ROOM = select.PIPE_BUF - _HEADER.size


def split(text: bytes, writer: int) -> Iterator[bytes]:
    if len(text) <= select.PIPE_BUF:
        yield text
        return
    for start in range(0, len(text), _ROOM):
        part = text[start : start + _ROOM]
        yield _HEADER.pack(_MARK, writer, len(part), not start, start + _ROOM >= len(text)) + part


class Joiner:
    def __init__(self, is_alive: Callable[[int], bool]) -> None:
        self._is_alive = is_alive
        self._begun: dict[int, list[bytes]] = {}

    def feed(self, data: bytes) -> bytes:
        """The text that is complete, given all that the pipe held."""
        ready: list[bytes] = []
        done = 0
        while 0 <= (found := data.find(_MARK, done)) <= len(data) - _HEADER.size:
            ready.append(data[done:found])
            _, writer, length, first, last = _HEADER.unpack_from(data, found)
            if first:
                ready.append(self._cut_short(writer))
            done = found + _HEADER.size + length
            self._begun.setdefault(writer, []).append(data[done - length : done])
            if last:
                ready += self._begun.pop(writer)
        return b"".join([*ready, data[done:]])

    def gone(self) -> list[int]:
        """Writers that died in mid-text. Feed what is left in the pipe, and then `give_up`."""
        return [writer for writer in self._begun if not self._is_alive(writer)]

    def give_up(self, writers: list[int] | None = None) -> bytes:
        return b"".join(map(self._cut_short, list(self._begun) if writers is None else writers))

    def _cut_short(self, writer: int) -> bytes:
        parts = self._begun.pop(writer, None)
        return b"".join([*parts, b"\n"]) if parts else b""
