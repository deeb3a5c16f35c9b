"""Support for test suites. pytest loads `miniray.testing.plugin` by itself."""

from collections.abc import Mapping
from typing import Any

__all__ = ["read_metric"]


def read_metric(name: str, tags: Mapping[str, str] | None = None) -> Any:
    """What all processes have recorded in a metric of `util.metrics`, or None if nothing.

    Only values that have all of `tags` count. A counter gives their sum, and a gauge the latest.
    A histogram gives a named tuple of `observations`, `total` and `buckets`.
    """
    from miniray.util import _series

    return _series.read(name, tags or {})
