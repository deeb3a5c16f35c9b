"""Those of Ray's own settings that miniray honours, from `_system_config` or `RAY_<name>`."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any

# Each one's default, least and most.
_SETTINGS = {
    "lineage_pinning_enabled": (1, 0, 1),
    "memory_monitor_refresh_ms": (250, 0, 1e12),
    "memory_usage_threshold": (0.95, 0, 1),
    "min_memory_free_bytes": (-1, -1, 2.0**63),
    "task_events_max_num_task_in_gcs": (10_000, 0, 1e9),
    "task_events_report_interval_ms": (1000, 0, 1e12),
    "task_oom_retries": (-1, -1, 2.0**64),
    "task_retry_delay_ms": (1000, 0, 1e9),
}
_TRUTHS = {"true": 1, "false": 0}


def read(system_config: Mapping[str, Any] | None) -> dict[str, float]:
    tuning = {}
    for name, (default, least, most) in _SETTINGS.items():
        origin, given = f"RAY_{name}", os.environ.get(f"RAY_{name}") or default
        if system_config and name in system_config:
            origin, given = f"_system_config[{name!r}]", system_config[name]
        try:
            tuning[name] = float(_TRUTHS.get(str(given).lower(), given))
        except (TypeError, ValueError, OverflowError):
            tuning[name] = math.nan
        if not least <= tuning[name] <= most:
            raise ValueError(f"{origin} must be a number from {least} to {most:g}, not {given!r}.")
    return tuning
