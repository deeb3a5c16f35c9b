"""Networks that run in numpy, to act, and in torch, to learn, on the same weights."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.errors import ConfigError

if TYPE_CHECKING:
    from torch import Tensor


class FlatEncoder:
    """Turns observations into rows of `size` floats: a Box flattened, a Discrete one-hot."""

    def __init__(self, space: gym.Space[Any]) -> None:
        self._first_category: int | None = None
        if isinstance(space, gym.spaces.Discrete):
            self.size, self._first_category = int(space.n), int(space.start)
        elif isinstance(space, gym.spaces.Box):
            self.size = math.prod(space.shape)
        else:
            raise ConfigError(f"unsupported observation space {space}: use Box or Discrete")

    def __call__(self, observations: Any) -> np.ndarray:
        count = len(observations)
        if self._first_category is None:
            return np.asarray(observations, np.float32).reshape(count, self.size)
        categories = np.asarray(observations).reshape(count) - self._first_category
        if count and not 0 <= categories.min() <= categories.max() < self.size:
            raise ValueError(f"an observation is outside its Discrete space: {observations}")
        one_hot = np.zeros((count, self.size), np.float32)
        one_hot[np.arange(count), categories] = 1
        return one_hot


class MLP:
    """A fully connected network. It holds no weights, only the names that it looks up."""

    def __init__(self, name: str, inputs: int, outputs: int, model: Mapping[str, Any]) -> None:
        self._shapes = list(pairwise([inputs, *model["fcnet_hiddens"], outputs]))
        self._layers = [
            (f"{name}.{i}.weight", f"{name}.{i}.bias") for i in range(len(self._shapes))
        ]
        self._tanh = model["fcnet_activation"] == "tanh"

    def initial_weights(self, rng: np.random.Generator, last_gain: float) -> dict[str, np.ndarray]:
        gains = [math.sqrt(2)] * (len(self._layers) - 1) + [last_gain]
        arrays = {}
        for (weight, bias), shape, gain in zip(self._layers, self._shapes, gains, strict=True):
            arrays[weight] = gain * _orthogonal(rng, *shape)
            arrays[bias] = np.zeros(shape[1])
        return arrays

    def in_numpy(self, weights: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
        for depth, (weight, bias) in enumerate(self._layers):
            if depth:
                x = np.tanh(x, out=x) if self._tanh else np.maximum(x, 0, out=x)
            x = x.dot(weights[weight])
            x += weights[bias]
        return x

    def in_torch(self, weights: Mapping[str, Tensor], x: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(self._layers):
            if depth:
                x = x.tanh_() if self._tanh else x.relu_()
            x = weights[bias].addmm(x, weights[weight])
        return x


def _orthogonal(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return q if rows >= columns else q.T
