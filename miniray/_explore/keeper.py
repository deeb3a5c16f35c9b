"""The thread that drives a free world, and that frees one in which a strand keeps its turn."""

from __future__ import annotations

import sys
import threading
import traceback
from time import monotonic as _real_monotonic
from time import process_time
from types import FrameType

from miniray._explore.jobs import is_minirays, site_of
from miniray._explore.world import world

_LOOK_SECONDS = 0.1
_LOOKS_AT_A_BLOCKED_THREAD = 10
_LOOKS_AT_A_BUSY_THREAD = 100
_IDLE_CPU_SECONDS = 0.02  # for each look
_WORTH_WAITING_FOR = ("<frozen importlib", "bdb.py", "pydevd")


class Keeper:
    def __init__(self) -> None:
        self._stopping = False
        self._turn = self._looks = self._idle_looks = 0
        self._cpu_seconds = 0.0
        self._thread = threading.Thread(target=self._run, name="miniray-keeper", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        world.poke()
        self._thread.join()

    def _run(self) -> None:
        next_look = 0.0
        while not self._stopping:
            seconds = None
            try:
                seconds = world.keep()
            except Exception:
                traceback.print_exc()
            if (now := _real_monotonic()) >= next_look:
                next_look = now + _LOOK_SECONDS
                self._look()
            world.bell.acquire(timeout=min(_LOOK_SECONDS, 1 if seconds is None else seconds))

    def _look(self) -> None:
        strands = list(world.running) if world.schedule else []
        frame = sys._current_frames().get(strands[0].thread) if strands else None
        used, self._cpu_seconds = self._cpu_seconds, process_time()
        if frame is None or world.turns != self._turn or _is_worth_waiting_for(frame):
            self._turn, self._looks, self._idle_looks = world.turns, 0, 0
            return
        is_idle = self._cpu_seconds - used < _IDLE_CPU_SECONDS and not is_minirays(frame)
        self._looks += 1
        self._idle_looks = self._idle_looks + 1 if is_idle else 0
        if self._idle_looks >= _LOOKS_AT_A_BLOCKED_THREAD:
            what = "blocks outside Ray, on I/O or on another thread"
        elif self._looks >= _LOOKS_AT_A_BUSY_THREAD:
            what = f"runs for {_LOOKS_AT_A_BUSY_THREAD * _LOOK_SECONDS:g} s without using Ray"
        else:
            return
        world.escape(f"{strands[0].job} {what}, at {site_of(frame)}")


def _is_worth_waiting_for(frame: FrameType) -> bool:
    """An import or a debugger."""
    files = [each.f_code.co_filename for each, _ in traceback.walk_stack(frame)]
    return any(part in file for file in files for part in _WORTH_WAITING_FOR)
