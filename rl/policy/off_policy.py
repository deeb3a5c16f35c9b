"""What learning from replay needs: targets, n-step rows, TD errors and a level of exploration."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
import numpy as np

from rl.errors import ConfigError
from rl.learning.device import weights_on
from rl.learning.weights import LEAST_FOR_TORCH, TD_ERROR, Weights
from rl.policy.gradient_policy import GradientPolicy
from rl.replay.n_step import n_step
from rl.rules import NON_NEGATIVE
from rl.sample_batch import SampleBatch
from rl.seeding import Stream, generator

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Tensors
    from rl.networks.features import Features

_WEIGHT_PROPERTIES = "frozen_weights", "target_weights"


class TargetNetworkPolicy(GradientPolicy):
    """Learns Q-values by bootstrapping from a delayed copy of its own weights.

    Config keys: `gamma`, `n_step`, `worker_side_prioritization`, `prioritized_replay_eps`.
    """

    _trunk: Features
    _loss_methods: ClassVar[tuple[str, ...]] = ("loss", "td_terms", "q_and_next_value")
    _run_state_keys: tuple[str, ...] = ("rng", "epsilon")
    _td_error: Tensor | None = None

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
        for key, default in ("vf_share_layers", False), ("initial_std", 1):
            if config.get("model", {}).get(key, default) != default:
                raise ConfigError(f"{type(self).__name__} has no use for model.{key}")
        # A property cannot be replaced on an instance, so it is enough to look once.
        is_overridden = any(
            getattr(type(self), name) is not getattr(TargetNetworkPolicy, name)
            for name in _WEIGHT_PROPERTIES
        )
        if hasattr(self, "_trunk") and not is_overridden:
            self._is_small, self._takes_bytes = self._trunk.is_mlp, self._trunk.takes_bytes
        self.cur_epsilon = 1.0
        self._target = weights_on(self._device, initial_weights)
        self._rng = generator(config["seed"], Stream.ACTIONS, config.get("worker_index", 0))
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
        self._td_error = q.detach() - target.detach()
        return q, target

    def compute_td_error(self, batch: SampleBatch) -> np.ndarray:
        """Each row's Q-value minus its target."""
        from rl.learning.autograd import TensorColumns

        columns = TensorColumns(self._model_inputs(batch), self._device)
        self.prepare_to_learn()
        q, target = self.td_terms(self.frozen_weights, columns)
        return (q - target).numpy(force=True)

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
            self._target.set(self._weights.arrays)
        elif self._device == "cpu" and self._target.flat.size < LEAST_FOR_TORCH:
            self._target.flat += tau * (self._weights.flat - self._target.flat)
        else:
            self._target.in_torch().flat.lerp_(self._weights.in_torch().flat, tau)

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """The targets follow: a worker's priorities come from the weights that it was sent."""
        super().set_weights(weights)
        self._target.set(weights)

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
        return self._weights.in_torch().tensors

    @property
    def target_weights(self) -> Tensors:
        return self._target.in_torch().tensors

    def _model_inputs(self, batch: SampleBatch) -> SampleBatch:
        """Adds `bootstrap`, the factor of the next value, and `weights` of 1 if there are none."""
        inputs = batch.slice(0, batch.count)
        columns = inputs.data
        for name in ("obs", "new_obs"):
            rows = self._filter(batch[name]) if self._filter else batch[name]
            columns[name] = self._trunk.encode.compactly(rows)
        columns["rewards"] = _numbers(batch, "rewards")
        ended = _numbers(batch, "terminateds" if "terminateds" in batch else "dones")
        discounts = _numbers(batch, "discounts", self.config["gamma"])
        columns["bootstrap"] = np.where(ended, 0, discounts)
        columns["weights"] = _numbers(batch, "weights", 1.0)
        return inputs

    def _figures(self, weights: Tensors, batch: Tensors) -> dict[str, Tensor]:
        self._td_error = None
        figures = super()._figures(weights, batch)
        return figures if self._td_error is None else {**figures, TD_ERROR: self._td_error}

    def _weights_in_loss(self) -> list[Weights]:
        return [self._weights, self._target]


def _numbers(batch: SampleBatch, name: str, default: float | None = None) -> np.ndarray:
    """A float for each row. Left with the shape (rows, 1), a column would broadcast in the loss."""
    if default is not None and name not in batch:
        return np.full(batch.count, default, np.float32)
    column = np.asarray(batch[name], np.float32)
    if column.size != batch.count:
        raise ValueError(f"{name!r} must hold one number for each row, not shape {column.shape}")
    return column.reshape(batch.count)
