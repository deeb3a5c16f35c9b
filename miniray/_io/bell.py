"""Waking a thread that sleeps in `poll`."""

from __future__ import annotations

import contextlib
import socket

from miniray._io.writer import NO_SIGPIPE


class Bell:
    """Safe to ring from any thread, a finalizer or a signal handler, and after `close`."""

    def __init__(self) -> None:
        self._hearing, self._ringing = socket.socketpair()
        self._hearing.setblocking(False)
        self._ringing.setblocking(False)
        self.fd = self._hearing.fileno()
        self.ringing_fd = self._ringing.fileno()

    def ring(self) -> None:
        with contextlib.suppress(OSError):  # full, so already ringing; or closed
            self._ringing.send(b"\0", NO_SIGPIPE)

    def silence(self) -> None:
        with contextlib.suppress(OSError):
            self._hearing.recv(4096)

    def close(self) -> None:
        self._ringing.close()
        self._hearing.close()
