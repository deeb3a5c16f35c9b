"""Reading frames from a socket.

Ctrl-C can land between any two bytecodes. Each move of data here is therefore one call into C
(`any(map(...))`, `extend`), which either happens whole or not at all.
"""

from __future__ import annotations

import array
import collections
import gc
import itertools
import os
import socket
import sys
from typing import Any

from miniray._wire.framing import DECODING_ERRORS, Frame, ProtocolError, new_unpacker

_READ_SIZE = 1 << 16
_ONE_READ = (_READ_SIZE,)
_COLLECTS_INSIDE_C = sys.version_info < (3, 12)
_ANCILLARY_SIZE = socket.CMSG_SPACE(5 * array.array("i").itemsize)


class Reader:
    """Whole frames collect in `inbox`, and whoever has dealt with them removes them."""

    def __init__(self, sock: socket.socket) -> None:
        self.inbox: list[Frame] = []
        self.ended = False
        self._sock = sock
        self._recv = sock.recv
        self._unpacker = new_unpacker()
        self._feed = self._unpacker.feed

    def read(self) -> None:
        """One read, which blocks only if the socket does."""
        try:
            any(map(self._feed, map(self._recv, _ONE_READ)))
        except OSError:
            pass  # `has_more` tells an empty socket from one that has ended
        except DECODING_ERRORS as error:
            raise _garbage(error) from error
        self.decode()
        if not self.inbox:
            self.has_more()

    def decode(self) -> None:
        """Move to the inbox any whole frames that have been received."""
        # The collector is paused, within the one call: a finalizer must not re-enter the decoder.
        pause = _COLLECTS_INSIDE_C and gc.isenabled()
        frames: Any = self._unpacker
        if pause:
            frames = itertools.chain(iter(gc.disable, None), frames, iter(gc.enable, None))
        try:
            self.inbox.extend(frames)
        except DECODING_ERRORS as error:
            if pause:
                gc.enable()
            raise _garbage(error) from error

    def has_more(self) -> bool:
        """Whether bytes wait in the socket. Notes if it has ended."""
        try:
            self.ended = not self._recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except OSError:
            self.ended = True
        return not self.ended

    def read_all(self) -> None:
        self.decode()
        while self.has_more():
            self.read()

    def close(self) -> None:
        """Free the decoder's buffers now, rather than whenever the collector finds their owner."""
        self._unpacker, self._feed = (), len

    def read_and_take(self) -> list[Frame]:
        """`read` and `take`, less the care that only interrupts and finalizers call for."""
        try:
            data = self._recv(_READ_SIZE)
            self.ended = not data
        except OSError as error:
            data, self.ended = b"", not isinstance(error, BlockingIOError)
        frames, self.inbox = self.inbox, []
        try:
            self._feed(data)
            frames += self._unpacker
        except DECODING_ERRORS as error:
            raise _garbage(error) from error
        return frames

    def take(self) -> list[Frame]:
        """Empty the inbox, for a thread that is never interrupted."""
        frames, self.inbox = self.inbox, []
        return frames


class DescriptorReader(Reader):
    """A reader for a socket on which some frames carry file descriptors."""

    def __init__(self, sock: socket.socket) -> None:
        super().__init__(sock)
        self._deliveries: collections.deque[list[int]] = collections.deque()

    def read(self) -> None:
        try:
            data, ancillary, flags, _ = self._sock.recvmsg(_READ_SIZE, _ANCILLARY_SIZE)
        except BlockingIOError:
            return
        except ConnectionError:
            data, ancillary, flags = b"", [], 0
        if ancillary or flags & socket.MSG_CTRUNC:
            fds = [fd for _, _, packed in ancillary for fd in array.array("i", packed)]
            for fd in fds:
                os.set_inheritable(fd, False)
            self._deliveries.append(fds)
        self.ended = not data
        self._feed(data)
        self.decode()

    def close(self) -> None:
        super().close()
        while self._deliveries:
            for fd in self._deliveries.popleft():
                os.close(fd)

    def take_descriptors(self, count: int) -> list[int]:
        """Those of the frame in hand; none if this process had no room for all of them."""
        fds = self._deliveries.popleft()
        if len(fds) == count:
            return fds
        for fd in fds:
            os.close(fd)
        return []


def _garbage(error: Exception) -> ProtocolError:
    return ProtocolError(f"received bytes that are not a message: {error!r}")
