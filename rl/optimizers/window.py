"""The distribution of a quantity's latest values."""

from collections import deque
from typing import Any

import numpy as np

_PERCENTILES = (0, 10, 50, 90, 100)


class Window:
    """Keeps the last `length` values. Its figures are 0 before the first."""

    def __init__(self, name: str, length: int) -> None:
        self._name = name
        self._values: deque[float] = deque(maxlen=length)
        self._count = 0

    def push(self, value: float) -> None:
        self._values.append(value)
        self._count += 1

    def stats(self) -> dict[str, Any]:
        """`<name>_count` counts every value pushed; the rest describe those that are kept."""
        values = np.array(self._values or [0], float)
        return {
            f"{self._name}_count": self._count,
            f"{self._name}_mean": round(float(values.mean()), 3),
            f"{self._name}_std": round(float(values.std()), 3),
            f"{self._name}_quantiles": np.percentile(values, _PERCENTILES).round(3).tolist(),
        }
