"""A stochastic policy beside a value function: all of a policy-gradient method but its loss."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.errors import ConfigError
from rl.learning.adam import Group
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
    """A network for actions and one for values. Config keys: `model`, `gamma`, `lambda`.

    With `model.vf_share_layers` they are one network, whose last output is the value.
    """

    _loss_methods = ("loss", "action_distribution", "behaviour_distribution", "values")
    _starting_settings: tuple[str, ...] = ("model.initial_std",)

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        config: Mapping[str, Any],
    ) -> None:
        config = self._with_defaults(config)
        spaces, model = (observation_space, action_space), config["model"]
        self._head = action_head(action_space)
        self._shares_layers = bool(model.get("vf_share_layers"))
        self._actor = Network("actor", *spaces, self._head.size + self._shares_layers, model)
        self._critic = self._actor if self._shares_layers else Network("critic", *spaces, 1, model)
        self._is_small = self._actor.features.is_mlp and not self._actor.initial_state
        self._takes_bytes = self._actor.features.takes_bytes
        # While a loss runs, the shared network's passes, by the ids of their weights and rows.
        self._passes: dict[tuple[int, int], tuple[Any, ...]] | None = None
        self._encode = self._actor.features.encode
        self._mask = action_mask(self._encode, action_space, config)
        self._memory: Memory | None = None
        if self._actor.initial_state:
            from rl.policy import memory

            self._memory = memory.Memory(self._actor, self._critic, model["max_seq_len"])
        self._rng = generator(config["seed"], Stream.ACTIONS, config.get("worker_index", 0))
        rng = generator(config["seed"], Stream.WEIGHTS)
        log_factor = np.log(model.get("initial_std", 1))
        if log_factor and not self._head.initial_weights():
            raise ConfigError(f"model.initial_std is set, but {action_space} has no Box of floats")
        initial_weights = {
            **self._actor.initial_weights(rng, last_gain=0.01),
            **({} if self._shares_layers else self._critic.initial_weights(rng, last_gain=1.0)),
            **{name: it + log_factor for name, it in self._head.initial_weights().items()},
        }
        if self._shares_layers:
            values = initial_weights[self._actor.layers[-1].weight][:, -1]
            values /= np.linalg.norm(values)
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
        if self._shares_layers:
            outputs, extra["vf_preds"] = outputs[:, :-1], outputs[:, -1]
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
        if self._memory or (self._shares_layers and "vf_preds" in sample_batch):
            return self.postprocess_batch(sample_batch)
        # One pass over the whole fragment is far cheaper than one at each step.
        visited = np.concatenate([sample_batch["obs"], sample_batch["new_obs"][-1:]])
        values = self._critic.in_numpy(self._weights.arrays, self._encode(visited))[:, -1]
        sample_batch["vf_preds"] = values[:-1]
        return compute_advantages(
            sample_batch, values[-1], self.config["gamma"], self.config["lambda"]
        )

    def postprocess_batch(self, batch: SampleBatch) -> SampleBatch:
        ends = batch.last_rows()
        if not (self._memory or (self._shares_layers and "vf_preds" in batch)):
            batch["vf_preds"] = self._values_of(batch["obs"])
        last_values = self._values_after(batch, ends)
        return with_advantages(
            batch, ends, last_values, self.config["gamma"], self.config["lambda"]
        )

    def minibatches(
        self, batch: SampleBatch, size: int, rng: np.random.Generator
    ) -> Iterable[SampleBatch]:
        if batch.count <= size:
            return [batch]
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
        outputs = self._outputs(self._critic, weights, batch)
        return outputs[:, -1] if self._shares_layers else outputs.squeeze(1)

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "rng": self._rng.bit_generator.state}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._rng.bit_generator.state = state["rng"]

    def _start_again(self, setting: str, state: dict[str, Any]) -> None:
        log_factor = np.log(self.config["model"]["initial_std"])
        for name, log_std in self._head.initial_weights().items():
            state["weights"][name] = log_std + log_factor

    def _model_inputs(self, batch: SampleBatch) -> SampleBatch:
        inputs = batch.slice(0, batch.count)
        inputs["obs"] = self._encode.compactly(batch["obs"])
        if "actions" in batch:
            inputs["actions"] = self._head.for_loss(batch["actions"])
        if self._memory:
            self._memory.add_inputs(inputs)
        return inputs

    def _places_to_cut(self, inputs: SampleBatch) -> np.ndarray:
        if self._memory:
            return np.flatnonzero(inputs["places"][:, 0] == 0)
        return super()._places_to_cut(inputs)

    def _figures(self, weights: Tensors, batch: Tensors) -> dict[str, Tensor]:
        self._passes = {} if self._shares_layers else None
        try:
            return super()._figures(weights, batch)
        finally:
            self._passes = None

    def _outputs(self, network: Network, weights: Tensors, batch: Tensors) -> Tensor:
        key = id(weights), id(batch["obs"])
        if self._passes and key in self._passes:
            return self._passes[key][0]
        if self._memory:
            outputs = self._memory.in_loss(network, weights, batch)
        else:
            outputs = network.in_torch(weights, batch["obs"])
        if self._passes is not None and outputs.requires_grad:
            self._passes[key] = outputs, weights, batch["obs"]
        return outputs

    def _masked(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        """The actor's outputs without a shared value, and with illegal actions ruled out."""
        outputs = outputs[:, :-1] if self._shares_layers else outputs
        return self._mask.in_torch(outputs, encoded) if self._mask else outputs

    def _values_after(self, batch: SampleBatch, rows: np.ndarray) -> np.ndarray:
        if self._memory:
            return self._memory.values_after(self._weights.arrays, batch, rows)
        return self._values_of(batch["new_obs"][rows])

    def _values_of(self, rows: np.ndarray) -> np.ndarray:
        parts = (rows[start:][:_ROWS_PER_PASS] for start in range(0, len(rows), _ROWS_PER_PASS))
        weights = self._weights.arrays
        return np.concatenate(
            [self._critic.in_numpy(weights, self._encode(p))[:, -1] for p in parts]
        )

    def _fit_last_layer_to_head(self) -> np.ndarray | None:
        """Begin in the middle of a Box, and give each weight's step in units of its half-range.

        That learns as rescaling the actions would, and leaves the weights in the env's own units.
        """
        (middle, unit), (weight, bias, _) = self._head.frame(), self._actor.layers[-1]
        if self._shares_layers:
            middle, unit = np.append(middle, 0), np.append(unit, 1)
        self._weights.arrays[weight] *= unit
        self._weights.arrays[bias] += middle
        if (unit == 1).all():
            return None
        units = np.ones_like(self._weights.flat)
        views = self._weights.split(units)
        views[weight][...] = views[bias][...] = unit
        return units

    def _groups(self) -> list[Group]:
        if self._step_units is None:
            return super()._groups()
        return [Group(0, len(self._step_units), self._step_size() * self._step_units)]
