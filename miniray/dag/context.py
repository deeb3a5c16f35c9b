"""The default limits of compiled graphs."""

from __future__ import annotations

import dataclasses
import os


def _setting(name: str, usual: int) -> int:
    return int(os.environ.get(f"RAY_CGRAPH_{name}", usual))


@dataclasses.dataclass
class DAGContext:
    """Times are in seconds, and -1 is no limit. A graph reads these when it is compiled.

    Submitting never blocks here and there are no fixed buffers, so only `get_timeout`,
    `teardown_timeout` and the two counts make a difference.
    """

    submit_timeout: float = _setting("submit_timeout", 10)
    get_timeout: float = _setting("get_timeout", 10)
    teardown_timeout: float = _setting("teardown_timeout", 30)
    read_iteration_timeout: float = 0.1
    buffer_size_bytes: int = _setting("buffer_size_bytes", 10**6)
    max_inflight_executions: int = _setting("max_inflight_executions", 10)
    max_buffered_results: int = _setting("max_buffered_results", 1000)
    overlap_gpu_communication: bool = False

    @staticmethod
    def get_current() -> DAGContext:
        """This process's own. Set its fields to change the defaults."""
        return _current


_current = DAGContext()
