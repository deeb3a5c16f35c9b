"""Action distributions: sampled in numpy by a head, and differentiated in torch.

`torch.distributions` is not used: its objects cost more than a small network's forward pass.
PPO's closed-form gradient has its own copy of these formulas.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.errors import ConfigError

if TYPE_CHECKING:
    from torch import Tensor

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class Categorical:
    def __init__(self, logits: Tensor, first_action: int = 0) -> None:
        self._log_probs = logits.log_softmax(1)
        self._first_action = first_action

    def log_prob(self, actions: Tensor) -> Tensor:
        indices = actions.long() - self._first_action if self._first_action else actions.long()
        return self._log_probs.gather(1, indices.unsqueeze(1)).squeeze(1)

    def entropy(self) -> Tensor:
        return -(self._log_probs.exp() * self._log_probs).sum(1)

    def kl(self, other: Categorical) -> Tensor:
        return (self._log_probs.exp() * (self._log_probs - other._log_probs)).sum(1)


class DiagonalGaussian:
    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self._mean, self._log_std = mean, log_std.expand_as(mean)
        self._inverse_std = (-log_std).exp()

    def log_prob(self, actions: Tensor) -> Tensor:
        z = (actions.reshape(self._mean.shape) - self._mean) * self._inverse_std
        return (-0.5 * z.square() - self._log_std - HALF_LOG_2PI).sum(1)

    def entropy(self) -> Tensor:
        return (self._log_std + (0.5 + HALF_LOG_2PI)).sum(1)

    def kl(self, other: DiagonalGaussian) -> Tensor:
        log_ratio = self._log_std - other._log_std
        z = (self._mean - other._mean) * other._inverse_std
        return (0.5 * ((2 * log_ratio).exp() + z.square() - 1) - log_ratio).sum(1)


class CategoricalHead:
    """Reads a network's `size` outputs as the logits of a Discrete space."""

    def __init__(self, space: gym.spaces.Discrete[Any]) -> None:
        self.size, self._first_action = int(space.n), int(space.start)

    def initial_weights(self) -> dict[str, np.ndarray]:
        return {}

    def act(
        self, weights: Mapping[str, np.ndarray], logits: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions, greedy without `rng`, and the record of their distribution."""
        scores = logits if rng is None else logits + rng.gumbel(size=logits.shape)
        return scores.argmax(1) + self._first_action, logits

    def distribution(self, weights: Mapping[str, Tensor], logits: Tensor) -> Categorical:
        return self.recorded(logits)

    def recorded(self, record: Tensor) -> Categorical:
        return Categorical(record, self._first_action)


class GaussianHead:
    """Reads a network's `size` outputs as the mean over a Box; the spread is a weight."""

    def __init__(self, space: gym.spaces.Box) -> None:
        self.size, self._shape = math.prod(space.shape), space.shape

    def initial_weights(self) -> dict[str, np.ndarray]:
        return {"log_std": np.zeros(self.size)}

    def act(
        self, weights: Mapping[str, np.ndarray], mean: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions, greedy without `rng`, and the record of their distribution."""
        record = np.empty((len(mean), 2 * self.size), np.float32)
        record[:, : self.size], record[:, self.size :] = mean, weights["log_std"]
        if rng is not None:
            mean = mean + np.exp(weights["log_std"]) * rng.standard_normal(mean.shape, np.float32)
        return mean.reshape(len(mean), *self._shape), record

    def distribution(self, weights: Mapping[str, Tensor], mean: Tensor) -> DiagonalGaussian:
        return DiagonalGaussian(mean, weights["log_std"])

    def recorded(self, record: Tensor) -> DiagonalGaussian:
        return DiagonalGaussian(record[:, : self.size], record[:, self.size :])


def action_head(space: gym.Space[Any]) -> CategoricalHead | GaussianHead:
    if isinstance(space, gym.spaces.Discrete):
        return CategoricalHead(space)
    if isinstance(space, gym.spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return GaussianHead(space)
    raise ConfigError(f"unsupported action space {space}: use Discrete or a Box of floats")
