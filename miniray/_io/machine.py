"""What this machine, or the container that we are in, has to offer."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


def _read(path: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return path.read_text().split()
    return []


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
        available = int(info[info.index("MemAvailable:") + 1]) * 1024
    else:
        available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for folder in _cgroup_folders(cgroups, "memory"):
        limit = _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            available = min(available, int(limit[0]))
    return available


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
