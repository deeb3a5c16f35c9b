"""What this machine, or the container that we are in, has to offer."""

from __future__ import annotations

import contextlib
import math
import os
import resource
import sys
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_PROC = Path("/proc")


def _read(path: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace").split()
    return []


def _field(words: list[str], name: str) -> int:
    return int(words[words.index(name) + 1]) if name in words else 0


def _cgroup_folders(root: Path, controller: str) -> list[Path]:
    """This process's groups and their ancestors, in both versions: any of them may set a limit."""
    folders = [root, root / controller]
    for line in _read(Path("/proc/self/cgroup")):
        _, controllers, name = [*line.split(":", 2), "", ""][:3]
        if not controllers or controller in controllers.split(","):
            base = root / controller if controllers else root
            own = base / name.lstrip("/")
            folders += [folder for folder in (own, *own.parents) if base in folder.parents]
    return folders


def cpu_count(cgroups: Path = _CGROUPS) -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    count: float = len(affinity(0)) if affinity else os.cpu_count() or 1
    for folder in _cgroup_folders(cgroups, "cpu"):
        limit = _read(folder / "cpu.max") or (
            _read(folder / "cpu.cfs_quota_us") + _read(folder / "cpu.cfs_period_us")
        )
        if len(limit) == 2 and limit[0].isdigit():
            count = min(count, int(limit[0]) / int(limit[1]))
    return max(1, math.floor(count))


def available_memory(cgroups: Path = _CGROUPS) -> int:
    info = _read(Path("/proc/meminfo"))
    if "MemAvailable:" in info:
        available = _field(info, "MemAvailable:") * 1024
    else:
        available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(available, *map(_memory_limit, _cgroup_folders(cgroups, "memory")))


def memory_in_use(cgroups: Path = _CGROUPS, proc: Path = _PROC) -> tuple[int, int] | None:
    """(used, total) bytes of the machine, or of the cgroup that has the least room left."""
    info = _read(proc / "meminfo")
    if "MemAvailable:" not in info:
        return None
    total = _field(info, "MemTotal:") * 1024
    readings = [(total - _field(info, "MemAvailable:") * 1024, total)]
    for folder in set(_cgroup_folders(cgroups, "memory")):
        limit = _memory_limit(folder)
        if limit < total and (used := _cgroup_memory(folder)) is not None:
            readings.append((used, limit))
    return min(readings, key=lambda reading: reading[1] - reading[0])


def _memory_limit(folder: Path) -> int:
    limit = _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
    return int(limit[0]) if limit and limit[0].isdigit() else sys.maxsize


def _cgroup_memory(folder: Path) -> int | None:
    """Cached files do not count, since the kernel drops them when it needs the room."""
    stat = _read(folder / "memory.stat")
    for file, prefix in ("memory.current", ""), ("memory.usage_in_bytes", "total_"):
        if used := _read(folder / file):
            cached = _field(stat, f"{prefix}inactive_file") + _field(stat, f"{prefix}active_file")
            return int(used[0]) - cached
    return None


def private_memory(pid: int) -> int:
    """The bytes that a process has to itself; 0 once it has gone."""
    return _field(_read(_PROC / str(pid) / "status"), "RssAnon:") * 1024


def kernel_kills() -> int:
    """How many processes the kernel has killed for lack of memory."""
    return _field(_read(_PROC / "vmstat"), "oom_kill")


def offer_to_the_kernel_first() -> None:
    """Should memory run out all the same, this process is to die before the driver."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "wb", 0) as score:
        score.write(b"1000")


def unused_address_space() -> int:
    """What `ulimit -v` leaves this process."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return sys.maxsize
    return max(0, limit - _field(_read(_PROC / "self/status"), "VmSize:") * 1024)


def visible_gpus() -> list[str] | None:
    """The devices that CUDA_VISIBLE_DEVICES allows, or None if it is not set."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return None
    return [] if visible in ("", "-1", "NoDevFiles") else visible.split(",")


def gpu_count() -> int:
    visible = visible_gpus()
    present = len(list(Path("/dev").glob("nvidia[0-9]*")))
    return present if visible is None else min(present, len(visible))
