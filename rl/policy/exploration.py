"""Ways for a deterministic actor to explore. Its actions run from -1 to 1."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rl.learning.weights import Weights


class ActionNoise:
    """Gaussian, or Ornstein-Uhlenbeck: correlated in time, with a process for each row."""

    def __init__(self, config: Mapping[str, Any], size: int, rng: np.random.Generator) -> None:
        self._config, self._rng = config, rng
        self.drift = np.zeros((0, size))

    @property
    def sigma(self) -> float:
        return float(self._config[f"exploration_{self._config['exploration_noise_type']}_sigma"])

    def draw(self, rows: int, factor: float) -> np.ndarray:
        config, shape = self._config, (rows, self.drift.shape[1])
        fresh = self._rng.normal(0, self.sigma, shape)
        if config["exploration_noise_type"] == "gaussian":
            return factor * fresh
        if len(self.drift) < rows:
            self.drift = np.zeros(shape)
        drift = self.drift[:rows]
        drift *= 1 - config["exploration_ou_theta"]
        drift += fresh
        # The scale is a share of the action's range, which is 2.
        return np.asarray(2 * factor * config["exploration_ou_noise_scale"] * drift)


class ParameterNoise:
    """Noise on the first `count` weights (Plappert et al., 2017, arXiv:1706.01905).

    Its direction holds until the next `draw`, and its size follows its effect on the actions.
    """

    _FIRST_SIGMA = 0.05
    _LARGEST_SIGMA = 10.0
    _ADAPTATION = 1.01  # the factor by which sigma grows or shrinks

    def __init__(self, weights: Weights, count: int, rng: np.random.Generator) -> None:
        self._weights, self._count, self._rng = weights, count, rng
        self._sigma = self._FIRST_SIGMA
        self.draw()

    def draw(self) -> None:
        self._direction = np.zeros_like(self._weights.flat)
        self._direction[: self._count] = self._rng.standard_normal(self._count, np.float32)
        parts = self._weights.split(self._direction)
        for name in self._weights.buffers:
            parts[name][...] = 0

    def noisy_weights(self) -> dict[str, np.ndarray]:
        return self._weights.split(self._weights.flat + self._sigma * self._direction)

    def adapt(self, changes: np.ndarray, wanted: float) -> None:
        """`changes` are how far the noise moved some actions. It should be about `wanted`."""
        is_too_much = np.sqrt(np.square(changes).mean()) > wanted
        factor = 1 / self._ADAPTATION if is_too_much else self._ADAPTATION
        self._sigma = min(self._sigma * factor, self._LARGEST_SIGMA)

    def get_state(self) -> dict[str, Any]:
        return {"sigma": self._sigma, "direction": self._direction.copy()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._sigma, self._direction = float(state["sigma"]), np.array(state["direction"])
