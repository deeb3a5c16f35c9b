"""Large copies, shared among threads, since one core cannot use all of the memory's bandwidth."""

from __future__ import annotations

import _thread
import functools
import mmap
import sys
from typing import Any

from miniray._io import machine
from miniray._wire.serialization import Buffer

LEAST_SHARE = 8 << 20
_MOST_THREADS = 4

cpu_count = functools.cache(machine.cpu_count)


def copy(source: Buffer, target: mmap.mmap, position: int, owner: object) -> None:
    """Ctrl-C can end this before its threads. They keep `owner` alive until they have ended."""
    size = len(source)
    # Python's own copies hold the GIL and numpy's do not. A program with large arrays has it.
    if size < 2 * LEAST_SHARE or not sys.modules.get("numpy"):
        target[position : position + size] = source
        return
    import numpy

    count = min(size // LEAST_SHARE, cpu_count(), _MOST_THREADS)
    *places, own_place = numpy.array_split(numpy.frombuffer(target, "B", size, position), count)
    *shares, own_share = numpy.array_split(numpy.frombuffer(source, "B"), count)
    locks = [_thread.allocate_lock() for _ in shares]
    errors: list[Exception] = []

    def copy_share(place: Any, share: Any, busy: _thread.LockType, owner: object) -> None:
        try:
            place[:] = share
        except Exception as error:
            errors.append(error)
        finally:
            busy.release()

    for place, share, busy in zip(places, shares, locks, strict=True):
        busy.acquire()
        try:
            # Unlike `Thread.start`, this has no lock of its own that Ctrl-C could leave held.
            _thread.start_new_thread(copy_share, (place, share, busy, owner))
        except RuntimeError:  # the process may have no more threads, or is exiting
            copy_share(place, share, busy, owner)
    own_place[:] = own_share
    for busy in locks:
        busy.acquire()
    if errors:
        raise errors[0]
