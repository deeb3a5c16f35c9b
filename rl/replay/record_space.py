"""A flat Dict space that can also give a batch of random records."""

from typing import Any

import gymnasium as gym
import numpy as np


class RecordSpace(gym.spaces.Dict):
    def sample(self, *args: Any, size: int | None = None, **options: Any) -> dict[str, Any]:
        """With `size`, so many rows of each column."""
        sample_one = super().sample
        if size is None:
            return sample_one(*args, **options)
        records = [sample_one(*args, **options) for _ in range(size)]
        return {key: np.array([record[key] for record in records]) for key in self.spaces}
