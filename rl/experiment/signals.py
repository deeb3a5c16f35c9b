"""Ctrl-C, SIGTERM and SIGHUP as a request to stop, which the loop grants between iterations."""

import os
import signal
import threading
from collections.abc import Callable
from time import monotonic

# `timeout` and some launchers deliver one signal twice: to the process, and to its group.
_ECHO_SECONDS = 0.1


class StopSignals:
    """Notes the first signal in `received`. A second one ends the process at once."""

    def __init__(self, on_first: Callable[[], None], on_second: Callable[[], None]) -> None:
        self.received: signal.Signals | None = None
        self._on_first, self._on_second = on_first, on_second
        self._received_at = 0.0

    def __enter__(self) -> "StopSignals":
        in_main_thread = threading.current_thread() is threading.main_thread()
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under `nohup`
            numbers.append(signal.SIGHUP)
        self._previous = {n: signal.signal(n, self._handle) for n in numbers if in_main_thread}
        return self

    def __exit__(self, *exc_info: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _handle(self, number: int, frame: object) -> None:
        if self.received is None:
            self.received, self._received_at = signal.Signals(number), monotonic()
            self._on_first()
        # A closing terminal and its shell each send SIGHUP, and neither is in a hurry.
        elif number != signal.SIGHUP and monotonic() - self._received_at > _ECHO_SECONDS:
            self._on_second()
            os._exit(128 + number)
