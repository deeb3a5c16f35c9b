"""Where a thread sleeps until it is given a turn.

Linux would wake it on an idle core, whose caches are cold, and that can halve the explorer's speed.
So it is woken on the core of the thread that hands over. It takes its own cores back before it runs
any other code, so a test, and the threads and processes that it starts, never see this.
"""

import _thread
import ctypes
import os
import sys
from contextlib import suppress

_current_core = getattr(ctypes.PyDLL(None), "sched_getcpu", None)


class Gate:
    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()
        self._lock.acquire()
        self._sleeper = 0

    def open(self) -> None:
        if sys.platform == "linux" and self._sleeper and _current_core:
            with suppress(OSError, ValueError):
                os.sched_setaffinity(self._sleeper, [_current_core()])
        self._lock.release()

    def shut(self) -> bool:
        """True if it was open."""
        return self._lock.acquire(False)

    def pass_through(self) -> None:
        """Wait until it is open, and shut it again."""
        if sys.platform != "linux":
            self._lock.acquire()
        elif not self.shut():
            own_cores = os.sched_getaffinity(0)
            try:
                self._sleeper = _thread.get_native_id()
                self._lock.acquire()
            finally:
                self._sleeper = 0
                with suppress(OSError):
                    os.sched_setaffinity(0, own_cores)
