"""Reading the machine's memory for the head's `MemoryGuard`."""

from __future__ import annotations

import asyncio

from miniray._head.state import Head
from miniray._io import machine

# No program fills memory faster, so with much of it free the meter can sleep for longer.
_MOST_BYTES_PER_SECOND = 4e9


class Meter:
    def __init__(self, head: Head, refresh_seconds: float) -> None:
        self._head = head
        self._refresh_seconds = refresh_seconds
        self._running = False

    def start(self) -> None:
        """It stops by itself when there are no workers."""
        if self._refresh_seconds > 0 and not self._running:
            self._running = True
            asyncio.get_running_loop().call_later(self._refresh_seconds, self._read)

    def _read(self) -> None:
        reading = machine.memory_in_use()
        if reading is None or not self._head.scheduler.workers:
            self._running = False
            return
        used, total = reading
        room = self._head.memory.limit(total) - used
        if room < 0:
            pids = [job.pid for job in self._head.jobs.running()]
            others = {f"the driver (pid {pid})": machine.private_memory(pid) for pid in pids}
            others["the object store"] = self._head.blocks.memory.used
            self._head.memory.observe(used, total, machine.private_memory, others)
        pause = max(self._refresh_seconds, room / _MOST_BYTES_PER_SECOND)
        asyncio.get_running_loop().call_later(pause, self._read)
