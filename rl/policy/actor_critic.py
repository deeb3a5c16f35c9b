"""A stochastic policy beside a value function: all of a policy-gradient method but its loss."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.networks.distributions import action_head
from rl.networks.features import Features
from rl.networks.mlp import MLP
from rl.policy.advantages import compute_advantages
from rl.policy.gradient_policy import GradientPolicy
from rl.sample_batch import SampleBatch
from rl.seeding import Stream, generator

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Tensors


class ActorCriticPolicy(GradientPolicy):
    """Separate networks for actions and values. Config keys: `model`, `gamma`, `lambda`."""

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        config: Mapping[str, Any],
    ) -> None:
        config = self._with_defaults(config)
        self._head = action_head(action_space)
        self._actor = _Network("actor", observation_space, self._head.size, config["model"])
        self._critic = _Network("critic", observation_space, 1, config["model"])
        self._encode = self._actor.features.encode
        self._rng = generator(config["seed"], Stream.ACTIONS, config.get("worker_index", 0))
        rng = generator(config["seed"], Stream.WEIGHTS)
        initial_weights = {
            **self._actor.initial_weights(rng, last_gain=0.01),
            **self._critic.initial_weights(rng, last_gain=1.0),
            **self._head.initial_weights(),
        }
        super().__init__(observation_space, action_space, config, initial_weights)

    def compute_actions(
        self,
        obs_batch: Any,
        state_batches: Sequence[Any] | None = None,
        *,
        explore: bool = True,
    ) -> tuple[np.ndarray, list[Any], dict[str, Any]]:
        weights = self._weights.arrays
        outputs = self._actor.in_numpy(weights, self._encode(obs_batch))
        actions, record = self._head.act(weights, outputs, self._rng if explore else None)
        return actions, [], {"action_dist_inputs": record}

    def greedy_actions(self, weights: Tensors, observations: Tensor) -> Tensor:
        outputs, space = self._actor.in_torch(weights, observations), self.action_space
        if isinstance(space, gym.spaces.Discrete):
            return outputs.argmax(1) + int(space.start)
        return outputs

    def postprocess_trajectory(self, sample_batch: SampleBatch) -> SampleBatch:
        # One pass over the whole fragment is far cheaper than one at each step.
        visited = np.concatenate([sample_batch["obs"], sample_batch["new_obs"][-1:]])
        values = self._critic.in_numpy(self._weights.arrays, self._encode(visited))[:, 0]
        sample_batch["vf_preds"] = values[:-1]
        return compute_advantages(
            sample_batch, values[-1], self.config["gamma"], self.config["lambda"]
        )

    def action_distribution(self, weights: Tensors, batch: Tensors) -> Any:
        """The distribution that `weights` give, with `log_prob`, `entropy` and `kl`."""
        return self._head.distribution(weights, self._actor.in_torch(weights, batch["obs"]))

    def behaviour_distribution(self, batch: Tensors) -> Any:
        """The distribution that the batch's actions were drawn from."""
        return self._head.recorded(batch["action_dist_inputs"])

    def values(self, weights: Tensors, batch: Tensors) -> Tensor:
        return self._critic.in_torch(weights, batch["obs"]).squeeze(1)

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "rng": self._rng.bit_generator.state}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._rng.bit_generator.state = state["rng"]

    def _model_inputs(self, batch: SampleBatch) -> SampleBatch:
        inputs = batch.slice(0, batch.count)
        inputs["obs"] = self._encode(batch["obs"])
        return inputs


class _Network:
    """Features under one linear layer."""

    def __init__(
        self, name: str, space: gym.Space[Any], outputs: int, model: Mapping[str, Any]
    ) -> None:
        self.features = Features(name, space, model)
        linear, depth = {**model, "fcnet_hiddens": []}, len(model["fcnet_hiddens"])
        self._last = MLP(name, self.features.size, outputs, linear, first_layer=depth)
        self.layers = self.features.layers + self._last.layers

    def initial_weights(self, rng: np.random.Generator, last_gain: float) -> dict[str, np.ndarray]:
        return {**self.features.initial_weights(rng), **self._last.initial_weights(rng, last_gain)}

    def in_numpy(self, weights: Mapping[str, np.ndarray], encoded: np.ndarray) -> np.ndarray:
        return self._last.in_numpy(weights, self.features.in_numpy(weights, encoded))

    def in_torch(self, weights: Tensors, encoded: Tensor) -> Tensor:
        return self._last.in_torch(weights, self.features.in_torch(weights, encoded))
