"""Observations of any space as rows of floats, which is what every network takes."""

import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rl import observations
from rl.errors import ConfigError

_DENSE = (gym.spaces.Box, gym.spaces.MultiBinary)
_CATEGORICAL = (gym.spaces.Discrete, gym.spaces.MultiDiscrete)


@dataclass(frozen=True)
class Leaf:
    """A space with no parts, and the `columns` of an encoded row that hold it."""

    path: observations.Path
    space: Any
    columns: slice

    @property
    def size(self) -> int:
        return int(self.columns.stop - self.columns.start)


class FlatEncoder:
    """Gives rows of `size` floats: each Box flattened and each Discrete one-hot, side by side."""

    def __init__(self, space: gym.Space[Any]) -> None:
        self.space = space
        self.leaves: list[Leaf] = []
        self.size = 0
        for path, leaf in observations.leaves(space):
            start, self.size = self.size, self.size + _width(leaf)
            self.leaves.append(Leaf(path, leaf, slice(start, self.size)))
        if not self.size:
            raise ConfigError(f"unsupported observation space {space}: it is empty")
        self._is_dense = isinstance(space, _DENSE)
        self._has_parts = observations.parts(space) is not None

    def compactly(self, batch: np.ndarray) -> np.ndarray:
        """The same rows, but bytes stay bytes."""
        if self._is_dense and batch.dtype == np.uint8:
            return batch.reshape(len(batch), self.size)
        return self(batch)

    def __call__(self, batch: Any) -> np.ndarray:
        count = len(batch)
        if self._is_dense:
            return np.asarray(batch, np.float32).reshape(count, self.size)
        if self._has_parts and not (isinstance(batch, np.ndarray) and batch.dtype.names):
            batch = observations.as_column(self.space, batch)
        rows = np.zeros((count, self.size), np.float32)
        for leaf in self.leaves:
            values = observations.field(np.asarray(batch), leaf.path)
            if isinstance(leaf.space, _DENSE):
                rows[:, leaf.columns] = values.reshape(count, leaf.size)
            else:
                _mark_categories(rows[:, leaf.columns], values, leaf.space)
        return rows


def _width(space: gym.Space[Any]) -> int:
    if isinstance(space, _DENSE):
        return math.prod(space.shape)
    if isinstance(space, _CATEGORICAL):
        return int(_category_counts(space).sum())
    raise ConfigError(
        f"unsupported observation space {space}: use Box, Discrete, MultiDiscrete or "
        "MultiBinary, or a Dict or Tuple of those"
    )


def _category_counts(space: Any) -> np.ndarray:
    counts = space.n if isinstance(space, gym.spaces.Discrete) else space.nvec
    return np.asarray(counts, np.int64).ravel()


def _mark_categories(rows: np.ndarray, values: np.ndarray, space: Any) -> None:
    counts = _category_counts(space)
    categories = values.reshape(len(rows), len(counts)).astype(np.int64) - np.ravel(space.start)
    if ((categories < 0) | (categories >= counts)).any():
        raise ValueError(f"an observation is outside its {type(space).__name__} space: {values}")
    rows[np.arange(len(rows))[:, None], categories + (counts.cumsum() - counts)] = 1
