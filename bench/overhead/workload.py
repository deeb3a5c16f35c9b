"""What the contenders of a rate row have in common: its shape and its data."""

from collections.abc import Callable
from typing import Any, NamedTuple

BATCH = 1000


class Workload(NamedTuple):
    """`step` is timed over and over, and each call of it counts as `amount` of the row's unit."""

    step: Callable[[], object]
    amount: float = 1


def array_of(size_in_bytes: int) -> Any:
    import numpy as np  # here, so that workers of the other rows need not load it

    return np.arange(size_in_bytes // 8, dtype=np.float64)


def small_arrays() -> dict[str, Any]:
    """The shape of a short rollout."""
    import numpy as np

    return {
        "obs": np.ones((32, 4), np.float32),
        "actions": np.ones(32, np.int64),
        "rewards": np.ones(32, np.float32),
    }
