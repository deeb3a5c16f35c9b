"""What DQN and DDPG share: target networks, n-step rows, TD errors and a level of exploration."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.errors import ConfigError
from rl.learning.weights import Weights
from rl.policy.gradient_policy import GradientPolicy
from rl.replay.n_step import n_step
from rl.rules import NON_NEGATIVE
from rl.sample_batch import SampleBatch
from rl.seeding import Stream, generator

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Mirror, Tensors
    from rl.networks.features import Features


class TargetNetworkPolicy(GradientPolicy):
    """Learns Q-values by bootstrapping from a delayed copy of its own weights.

    Config keys: `gamma`, `n_step`, `worker_side_prioritization`, `prioritized_replay_eps`.
    """

    _trunk: Features

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        config: Mapping[str, Any],
        initial_weights: Mapping[str, np.ndarray],
    ) -> None:
        super().__init__(observation_space, action_space, config, initial_weights)
        has_state = hasattr(self, "_trunk") and self._trunk.initial_state
        if has_state or config.get("model", {}).get("use_lstm"):
            raise ConfigError(
                f"{type(self).__name__} replays single rows, so it can have neither model.use_lstm "
                "nor a recurrent custom_model; use PPO or A2C"
            )
        self.cur_epsilon = 1.0
        self._target = Weights(initial_weights)
        self._rng = generator(config["seed"], Stream.ACTIONS, config.get("worker_index", 0))
        self._last_td_error = np.zeros(0, np.float32)
        self._filter: Callable[[np.ndarray], np.ndarray] | None = None

    def filter_when_learning(self, observation_filter: Callable[[np.ndarray], np.ndarray]) -> None:
        """Having this method makes a worker's batches hold raw observations.

        Rows stay in replay while the filter's statistics move, so they are filtered when used.
        """
        self._filter = observation_filter

    def q_and_next_value(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensor]:
        """Each row's Q-value, and the value of its `new_obs`, which carries no gradient."""
        raise self._lacks("q_and_next_value")

    def td_terms(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensor]:
        """Each row's Q-value and its target. Their difference becomes the update's `td_error`."""
        q, next_value = self.q_and_next_value(weights, batch)
        target = batch["rewards"].addcmul(batch["bootstrap"], next_value)
        self._last_td_error = q.numpy(force=True) - target.numpy(force=True)
        return q, target

    def compute_td_error(self, batch: SampleBatch) -> np.ndarray:
        """Each row's Q-value minus its target."""
        from rl.learning.autograd import TensorColumns

        self._autograd.mirror.upload()
        self._target_mirror.upload()
        self.td_terms(self.frozen_weights, TensorColumns(self._model_inputs(batch), self._device))
        return self._last_td_error

    def postprocess_trajectory(self, sample_batch: SampleBatch) -> SampleBatch:
        return self.postprocess_batch(sample_batch)

    def postprocess_batch(self, batch: SampleBatch) -> SampleBatch:
        config = self.config
        batch = n_step(batch, config["n_step"], config["gamma"])
        if config["worker_side_prioritization"]:
            errors = np.abs(self.compute_td_error(batch))
            batch["weights"] = errors + config["prioritized_replay_eps"]
        return batch

    def set_epsilon(self, epsilon: float) -> None:
        """Set how much `compute_actions` explores."""
        self.cur_epsilon = float(NON_NEGATIVE.apply("epsilon", epsilon))

    def update_target(self, tau: float = 1.0) -> None:
        """Move the target networks this fraction of the way to the learned ones."""
        if tau == 1:
            self._target.flat[:] = self._weights.flat
        else:
            self._target.flat += tau * (self._weights.flat - self._target.flat)

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """The targets follow: a worker's priorities come from the weights that it was sent."""
        super().set_weights(weights)
        self._target.flat[:] = self._weights.flat

    def get_state(self) -> dict[str, Any]:
        return {
            **super().get_state(),
            "target": self._target.get(),
            "epsilon": self.cur_epsilon,
            "rng": self._rng.bit_generator.state,
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._target.set(state["target"])
        self.cur_epsilon = float(state["epsilon"])
        self._rng.bit_generator.state = state["rng"]

    @property
    def frozen_weights(self) -> Tensors:
        """The learned weights, as tensors through which no gradient reaches them."""
        return self._autograd.mirror.tensors

    @property
    def target_weights(self) -> Tensors:
        return self._target_mirror.tensors

    @cached_property
    def _target_mirror(self) -> Mirror:
        from rl.learning.autograd import Mirror

        return Mirror(self._target.flat, self._target, self._device)

    def _model_inputs(self, batch: SampleBatch) -> SampleBatch:
        """Adds `bootstrap`, the factor of the next value, and `weights` of 1 if there are none."""
        inputs = batch.slice(0, batch.count)
        columns = inputs.data
        for name in ("obs", "new_obs"):
            rows = self._filter(batch[name]) if self._filter else batch[name]
            columns[name] = self._trunk.encode(rows)
        columns["rewards"] = _numbers(batch, "rewards")
        ended = _numbers(batch, "terminateds" if "terminateds" in batch else "dones")
        discounts = _numbers(batch, "discounts", self.config["gamma"])
        columns["bootstrap"] = np.where(ended, 0, discounts)
        columns["weights"] = _numbers(batch, "weights", 1.0)
        return inputs

    def _differentiate(self, inputs: SampleBatch) -> tuple[np.ndarray, dict[str, float]]:
        self._target_mirror.upload()
        return super()._differentiate(inputs)

    def _clipped_gradient(self, batch: SampleBatch) -> tuple[np.ndarray, dict[str, Any]]:
        gradient, info = super()._clipped_gradient(batch)
        info["td_error"] = self._last_td_error
        return gradient, info


def _numbers(batch: SampleBatch, name: str, default: float | None = None) -> np.ndarray:
    """A float for each row. Left with the shape (rows, 1), a column would broadcast in the loss."""
    if default is not None and name not in batch:
        return np.full(batch.count, default, np.float32)
    column = np.asarray(batch[name], np.float32)
    if column.size != batch.count:
        raise ValueError(f"{name!r} must hold one number for each row, not shape {column.shape}")
    return column.reshape(batch.count)
