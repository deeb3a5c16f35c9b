"""The driver's end of the two pipes into which every other process writes its output."""

from __future__ import annotations

import codecs
import contextlib
import os
import sys
import threading

OUTPUT_FLAG = 0  # the byte of the arena's header that a worker sets after it has printed


class OutputRelay:
    def __init__(self, stream_name: str) -> None:
        self._stream_name = stream_name
        self.fd, self.writing_fd = os.pipe()
        os.set_blocking(self.fd, False)
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._lock = threading.RLock()
        self._open = True

    def relay(self) -> bool:
        """Pass on what the pipe holds. False once every writer has gone."""
        with self._lock:
            if not self._open:
                return False
            try:
                data = os.read(self.fd, 1 << 20)
            except BlockingIOError:
                return True
            self._write(self._decode(data))
            return bool(data)

    def _write(self, text: str) -> None:
        # Looked up each time, so that whatever has replaced the stream gets the text.
        stream = getattr(sys, self._stream_name)
        if text and stream is not None:
            with contextlib.suppress(OSError, ValueError):
                try:
                    stream.write(text)
                except UnicodeEncodeError:
                    stream.write(text.encode("ascii", "backslashreplace").decode())
                stream.flush()

    def close(self) -> None:
        with self._lock:
            self.relay()
            self._open = False
            os.close(self.fd)
