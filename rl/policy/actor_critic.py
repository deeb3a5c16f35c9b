"""A stochastic policy beside a value function: all of a policy-gradient method but its loss."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.networks.distributions import action_head
from rl.networks.masks import action_mask
from rl.networks.network import Network
from rl.policy.advantages import compute_advantages, with_advantages
from rl.policy.gradient_policy import GradientPolicy
from rl.sample_batch import SampleBatch
from rl.seeding import Stream, generator

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Tensors
    from rl.policy.memory import Memory

# So that a pass over a large batch stays in the processor's cache.
_ROWS_PER_PASS = 1024


class ActorCriticPolicy(GradientPolicy):
    """Separate networks for actions and values. Config keys: `model`, `gamma`, `lambda`."""

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        config: Mapping[str, Any],
    ) -> None:
        config = self._with_defaults(config)
        spaces, model = (observation_space, action_space), config["model"]
        self._head = action_head(action_space)
        self._actor = Network("actor", *spaces, self._head.size, model)
        self._critic = Network("critic", *spaces, 1, model)
        self._encode = self._actor.features.encode
        self._mask = action_mask(self._encode, action_space, config)
        self._memory: Memory | None = None
        if self._actor.initial_state:
            from rl.policy import memory

            self._memory = memory.Memory(self._actor, self._critic, model["max_seq_len"])
        self._rng = generator(config["seed"], Stream.ACTIONS, config.get("worker_index", 0))
        rng = generator(config["seed"], Stream.WEIGHTS)
        initial_weights = {
            **self._actor.initial_weights(rng, last_gain=0.01),
            **self._critic.initial_weights(rng, last_gain=1.0),
            **self._head.initial_weights(),
        }
        super().__init__(observation_space, action_space, config, initial_weights)
        self._step_units = self._fit_last_layer_to_head()

    def get_initial_state(self) -> list[Any]:
        return [part.copy() for part in self._memory.initial_state] if self._memory else []

    def compute_actions(
        self,
        obs_batch: Any,
        state_batches: Sequence[Any] | None = None,
        *,
        explore: bool = True,
        prev_action_batch: Any = None,
        prev_reward_batch: Any = None,
    ) -> tuple[np.ndarray, list[Any], dict[str, Any]]:
        weights, encoded, extra = self._weights.arrays, self._encode(obs_batch), {}
        if self._memory:
            outputs, extra["vf_preds"], states = self._memory.step_in_numpy(
                weights, encoded, state_batches, prev_action_batch, prev_reward_batch
            )
        else:
            outputs, states = self._actor.in_numpy(weights, encoded), []
        if self._mask:
            outputs = self._mask.to_act(outputs, encoded)
        actions, record = self._head.act(weights, outputs, self._rng if explore else None)
        return actions, states, {"action_dist_inputs": record, **extra}

    def greedy_actions(self, weights: Tensors, observations: Tensor) -> Any:
        outputs = self._actor.in_torch(weights, observations)
        return self._head.greedy(self._masked(outputs, observations))

    def greedy_step(
        self, weights: Tensors, observations: Tensor, previous: Tensor | None, state: list[Tensor]
    ) -> tuple[Any, list[Tensor]]:
        """As `greedy_actions`, for a recurrent policy. It also gives the next state."""
        assert self._memory is not None
        outputs, _, state = self._memory.step(weights, observations, previous, state)
        return self._head.greedy(self._masked(outputs, observations)), state

    def postprocess_trajectory(self, sample_batch: SampleBatch) -> SampleBatch:
        if self._memory:
            return self.postprocess_batch(sample_batch)
        # One pass over the whole fragment is far cheaper than one at each step.
        visited = np.concatenate([sample_batch["obs"], sample_batch["new_obs"][-1:]])
        values = self._critic.in_numpy(self._weights.arrays, self._encode(visited))[:, 0]
        sample_batch["vf_preds"] = values[:-1]
        return compute_advantages(
            sample_batch, values[-1], self.config["gamma"], self.config["lambda"]
        )

    def postprocess_batch(self, batch: SampleBatch) -> SampleBatch:
        ends = batch.last_rows()
        if self._memory:
            last_values = self._memory.values_after(self._weights.arrays, batch, ends)
        else:
            batch["vf_preds"] = self._values_of(batch["obs"])
            last_values = self._values_of(batch["new_obs"][ends])
        return with_advantages(
            batch, ends, last_values, self.config["gamma"], self.config["lambda"]
        )

    def minibatches(
        self, batch: SampleBatch, size: int, rng: np.random.Generator
    ) -> Iterable[SampleBatch]:
        if self._memory:
            return self._memory.minibatches(batch, size, rng)
        return super().minibatches(batch, size, rng)

    def action_distribution(self, weights: Tensors, batch: Tensors) -> Any:
        """The distribution that `weights` give, with `log_prob`, `entropy` and `kl`."""
        outputs = self._outputs(self._actor, weights, batch)
        return self._head.distribution(weights, self._masked(outputs, batch["obs"]))

    def behaviour_distribution(self, batch: Tensors) -> Any:
        """The distribution that the batch's actions were drawn from."""
        return self._head.recorded(batch["action_dist_inputs"])

    def values(self, weights: Tensors, batch: Tensors) -> Tensor:
        return self._outputs(self._critic, weights, batch).squeeze(1)

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "rng": self._rng.bit_generator.state}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._rng.bit_generator.state = state["rng"]

    def _model_inputs(self, batch: SampleBatch) -> SampleBatch:
        inputs = batch.slice(0, batch.count)
        inputs["obs"] = self._encode(batch["obs"])
        if "actions" in batch:
            inputs["actions"] = self._head.for_loss(batch["actions"])
        if self._memory:
            self._memory.add_inputs(inputs)
        return inputs

    def _outputs(self, network: Network, weights: Tensors, batch: Tensors) -> Tensor:
        if self._memory:
            return self._memory.in_loss(network, weights, batch)
        return network.in_torch(weights, batch["obs"])

    def _masked(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        return self._mask.in_torch(outputs, encoded) if self._mask else outputs

    def _values_of(self, rows: np.ndarray) -> np.ndarray:
        parts = (rows[start:][:_ROWS_PER_PASS] for start in range(0, len(rows), _ROWS_PER_PASS))
        weights = self._weights.arrays
        return np.concatenate(
            [self._critic.in_numpy(weights, self._encode(p))[:, 0] for p in parts]
        )

    def _fit_last_layer_to_head(self) -> np.ndarray | None:
        """Begin in the middle of a Box, and give each weight's step in units of its half-range.

        That learns as rescaling the actions would, and leaves the weights in the env's own units.
        """
        (middle, unit), (weight, bias, _) = self._head.frame(), self._actor.layers[-1]
        self._weights.arrays[weight] *= unit
        self._weights.arrays[bias] += middle
        if (unit == 1).all():
            return None
        units = np.ones_like(self._weights.flat)
        views = self._weights.split(units)
        views[weight][...] = views[bias][...] = unit
        return units

    def _step_size(self) -> float | np.ndarray:
        lr = super()._step_size()
        return lr if self._step_units is None else lr * self._step_units
