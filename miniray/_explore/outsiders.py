"""Threads and processes that no schedule controls, and that a program may be waiting for."""

from __future__ import annotations

import subprocess
import threading
import weakref
from typing import Any

_NOT_THE_PROGRAMS = ("miniray-", "pytest_timeout", "pydevd")


class Outsiders:
    def __init__(self) -> None:
        self.adopted: weakref.WeakKeyDictionary[threading.Thread, Any] = weakref.WeakKeyDictionary()
        self.processes: list[subprocess.Popen[Any]] = []
        self.has_forked = False

    def forget_processes(self) -> None:
        self.processes.clear()
        self.has_forked = False

    def reason_to_wait(self, awaits_lock: bool) -> str | None:
        """Why time must not be skipped, nor a deadlock declared, now that nothing can run."""
        if self.has_forked or any(process.poll() is None for process in self.processes):
            return "it waits while a process that it started is running"
        for thread in threading.enumerate() if awaits_lock else ():
            if (
                thread not in self.adopted
                and type(thread).__name__ not in ("_MainThread", "_DummyThread")
                and not thread.name.startswith(_NOT_THE_PROGRAMS)
            ):
                return f"it may wait for its own thread {thread.name!r}, which began outside it"
        return None
