"""Whether the machine has room for a replay memory."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gymnasium as gym
import psutil

from rl import observations
from rl.replay.frames import Layout, holds_pixels

# Left free, so that the error comes before a runtime or the system ends a process.
_SPARE_SHARE = 0.07
_OTHER_BYTES_PER_ROW, _BYTES_AROUND_PIXELS = 64, 128
LEAST_CHECKED_BYTES = 2**25
_CGROUP = Path("/sys/fs/cgroup")


def free_bytes() -> int:
    """What may still be used, of the machine's memory or its container's."""
    machine = psutil.virtual_memory()
    free = machine.available - _SPARE_SHARE * machine.total
    try:
        limit, used = (int((_CGROUP / f"memory.{name}").read_text()) for name in ("max", "current"))
        stats = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
    except (OSError, ValueError):  # no limit
        return int(free)
    cached = sum(int(stats.get(name, 0)) for name in ("active_file", "inactive_file"))
    return int(min(free, (1 - _SPARE_SHARE) * limit - used + cached))


def warn_if_too_large(
    capacity: int, spaces: Iterable[tuple[gym.Space[Any], gym.Space[Any]]]
) -> None:
    """For a memory of `capacity` rows for each pair of an observation and an action space."""
    size, free = capacity * sum(_row_bytes(*pair) for pair in spaces), free_bytes()
    if size > max(free, LEAST_CHECKED_BYTES):
        warnings.warn(
            f"with buffer_size={capacity:,}, the full replay memory takes about {_in_gb(size)}, "
            f"and only {_in_gb(free)} is free; training will stop with an error before it is full",
            RuntimeWarning,
            stacklevel=1,
        )


def require_room(size: int, rows: int, capacity: int) -> None:
    if size > (free := free_bytes()):
        raise MemoryError(
            f"the replay memory holds {rows:,} of its {capacity:,} rows, and only {_in_gb(free)} "
            "of memory is free to grow into; lower buffer_size"
        )


def _row_bytes(observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> int:
    seen = observations.zeros(observation_space, 1)
    size = observations.zeros(action_space, 1).nbytes + _OTHER_BYTES_PER_ROW
    if holds_pixels(seen):
        return size + Layout(seen).new_bytes_per_step() + _BYTES_AROUND_PIXELS
    return size + 2 * seen.nbytes


def _in_gb(size: int) -> str:
    return f"{max(size, 0) / 1e9:,.1f} GB"
