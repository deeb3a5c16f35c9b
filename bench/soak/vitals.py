"""Memory, descriptors and processes over time, and whether they are flat."""

import contextlib
import statistics
from collections.abc import Sequence

import psutil

Sample = dict[str, float]

_FEWEST_SAMPLES = 8
_WARM_UP_SHARE = 0.25
# A figure is flat if it grows by less than a tenth plus this, by its unit.
_NOISE = {"MB": 2.0, "fds": 10.0, "processes": 2.0}
_SHARE_OF_GROWTH = 0.1


def sample(head: psutil.Process, elders: set[int]) -> Sample:
    """Workers come and go, so the processes that last are also measured on their own."""
    driver = psutil.Process()
    groups = {
        "driver": [driver],
        "head": [head],
        "actors": [psutil.Process(pid) for pid in elders],
        "all": [driver, head, *head.children(recursive=True)],
    }
    figures: Sample = {"processes": len(groups["all"])}
    for name, processes in groups.items():
        memory = descriptors = 0
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                info = process.memory_info()
                memory += info.rss - getattr(info, "shared", 0)  # without the object store's pages
                descriptors += process.num_fds()
        figures[f"{name} MB"], figures[f"{name} fds"] = memory / 1e6, descriptors
    return figures


def trends(samples: Sequence[Sample]) -> dict[str, tuple[float, float, bool]]:
    """For each figure, its early and late medians and whether it is flat; none if too few."""
    if len(samples) < _FEWEST_SAMPLES:
        return {}
    settled = samples[int(len(samples) * _WARM_UP_SHARE) :]
    third = len(settled) // 3
    found = {}
    for name in samples[0]:
        early = statistics.median(each[name] for each in settled[:third])
        late = statistics.median(each[name] for each in settled[-third:])
        allowed = early * _SHARE_OF_GROWTH + _NOISE[name.split()[-1]]
        found[name] = early, late, late - early <= allowed
    return found
