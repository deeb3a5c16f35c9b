"""Soft actor-critic (Haarnoja et al., 2018, arXiv:1812.05905).

The actor gives a Gaussian that tanh squashes into the bounds. Entropy counts as reward, at a
temperature that is tuned to hold the entropy at `target_entropy`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.algorithms.ddpg import update_exploration
from rl.config import with_common_config
from rl.learning.adam import Group
from rl.networks.distributions import HALF_LOG_2PI
from rl.policy import continuous
from rl.rules import NON_NEGATIVE, POSITIVE, Rule, optional
from rl.sample_batch import SampleBatch
from rl.training import off_policy

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Tensors

DEFAULT_CONFIG = with_common_config(
    {
        **off_policy.REPLAY_CONFIG,
        "sample_batch_size": 1,
        "train_batch_size": 256,
        "buffer_size": 1_000_000,
        "prioritized_replay": False,
        "lr": 1e-3,
        "actor_lr": None,
        "critic_lr": None,
        "alpha_lr": None,
        "model": {"fcnet_hiddens": [], "fcnet_activation": "relu"},
        "actor_hiddens": [256, 256],
        "critic_hiddens": [256, 256],
        "twin_q": True,
        "tau": 0.005,
        "target_network_update_freq": 0,
        "pure_exploration_steps": 1000,
        "initial_alpha": 1.0,
        "target_entropy": "auto",
    }
)

RULES = {
    **off_policy.REPLAY_RULES,
    **continuous.RULES,
    "alpha_lr": optional(NON_NEGATIVE),
    "initial_alpha": POSITIVE,
    "target_entropy": Rule(
        "'auto' or a number",
        lambda it: it == "auto" or NON_NEGATIVE.accepts(abs(it) if isinstance(it, Real) else it),
    ),
}

_LEAST_LOG_STD, _MOST_LOG_STD = -20, 2


class SACPolicy(continuous.ContinuousPolicy):
    """`set_epsilon` sets a factor on the spread of the actions that it explores with."""

    default_config = DEFAULT_CONFIG
    _rules = RULES
    _algorithm = "SAC"
    _outputs_per_action = 2
    _loss_methods = (*continuous.ContinuousPolicy._loss_methods, "sample")
    _starting_settings = ("initial_alpha",)

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        config: Mapping[str, Any],
    ) -> None:
        config = self._with_defaults(config)
        super().__init__(observation_space, action_space, config, _first_temperature(config))

    def sample(self, weights: Tensors, rows: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The actions that standard normal `noise` gives, and the log of their density."""
        mean, log_std = self._actor_in_torch(weights, rows).chunk(2, 1)
        log_std = log_std.clamp(_LEAST_LOG_STD, _MOST_LOG_STD)
        actions = (mean + log_std.exp() * noise).tanh()
        log_slope = (1 + 1e-6 - actions * actions).log()
        return actions, (-0.5 * noise.square() - HALF_LOG_2PI - log_std - log_slope).sum(1)

    def q_and_next_value(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensor]:
        frozen, new_obs = self.frozen_weights, batch["new_obs"]
        actions, log_prob = self.sample(frozen, new_obs, batch["next_noise"])
        next_q = self._least_q(self.target_weights, new_obs, actions)
        q = self.q_value(weights, batch["obs"], batch["actions"])
        return q, next_q - frozen["log_alpha"].exp() * log_prob

    def loss(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensors]:
        """Each term sees the others' weights frozen, so that one backward pass serves them all."""
        critic_loss, stats = self._critic_loss(weights, batch)

        frozen, obs = self.frozen_weights, batch["obs"]
        alpha = frozen["log_alpha"][0].exp()
        actions, log_prob = self.sample(weights, obs, batch["noise"])
        entropy = -log_prob.mean()
        actor_loss = -self._least_q(frozen, obs, actions).mean() - alpha * entropy

        wanted = self.config["target_entropy"]
        excess = entropy.detach() - (-self._bounds.size if wanted == "auto" else wanted)
        alpha_loss = (weights["log_alpha"] * excess).sum()

        more = {"actor_loss": actor_loss, "alpha_loss": alpha_loss, "alpha": alpha}
        return critic_loss + actor_loss + alpha_loss, {**stats, **more, "entropy": entropy}

    def _start_again(self, setting: str, state: dict[str, Any]) -> None:
        state["weights"].update(_first_temperature(self.config))

    def _exploring_actions(self, encoded: np.ndarray) -> np.ndarray:
        outputs, size = self._actor_in_numpy(self._weights.arrays, encoded), self._bounds.size
        spread = self.cur_epsilon * np.exp(np.minimum(outputs[:, size:], _MOST_LOG_STD))
        return np.asarray(np.tanh(outputs[:, :size] + spread * self._normal_noise(len(outputs))))

    def _model_inputs(self, batch: SampleBatch) -> SampleBatch:
        inputs = super()._model_inputs(batch)
        inputs.data.update(
            {name: self._normal_noise(batch.count) for name in ("noise", "next_noise")}
        )
        return inputs

    def _groups(self) -> list[Group]:
        end = self._critics_end
        return [*super()._groups(), Group(end, end + 1, self._own_step_size("alpha_lr"))]


def _first_temperature(config: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return {"log_alpha": np.array([math.log(config["initial_alpha"])])}


SACTrainer = off_policy.build_sync_trainer(
    "SAC", SACPolicy, DEFAULT_CONFIG, RULES, update_exploration
)
