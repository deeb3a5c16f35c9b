"""Deep deterministic policy gradient (Lillicrap et al., 2015, arXiv:1509.02971).

The three changes that make it TD3 are settings here.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.config import with_common_config
from rl.learning.adam import Group
from rl.policy import continuous
from rl.policy.exploration import ActionNoise, ParameterNoise
from rl.rules import BOOLEAN, FRACTION, NON_NEGATIVE, integer, one_of
from rl.sample_batch import SampleBatch
from rl.training import off_policy
from rl.training.trainer import Trainer

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Tensors

DEFAULT_CONFIG = with_common_config(
    {
        **off_policy.REPLAY_CONFIG,
        "sample_batch_size": 4,
        "train_batch_size": 128,
        "gamma": 0.98,
        "lr": 2e-3,
        "actor_lr": None,
        "critic_lr": None,
        "model": {"fcnet_hiddens": [], "fcnet_activation": "relu"},
        "actor_hiddens": [64, 64],
        "critic_hiddens": [64, 64],
        "n_step": 3,
        "l2_reg": 1e-6,
        "tau": 0.01,
        "target_network_update_freq": 0,
        "pure_exploration_steps": 1000,
        "exploration_ou_theta": 0.15,
        "exploration_ou_sigma": 0.2,
        "exploration_ou_noise_scale": 0.1,
        "exploration_noise_type": "ou",
        "exploration_gaussian_sigma": 0.1,
        "parameter_noise": False,
        "twin_q": False,
        "policy_delay": 1,
        "smooth_target_policy": False,
        "target_noise": 0.2,
        "target_noise_clip": 0.5,
    }
)

RULES = {
    **off_policy.REPLAY_RULES,
    **continuous.RULES,
    "l2_reg": NON_NEGATIVE,
    "exploration_ou_theta": FRACTION,
    "exploration_ou_sigma": NON_NEGATIVE,
    "exploration_ou_noise_scale": NON_NEGATIVE,
    "exploration_noise_type": one_of("ou", "gaussian"),
    "exploration_gaussian_sigma": NON_NEGATIVE,
    "parameter_noise": BOOLEAN,
    "policy_delay": integer(1),
    "smooth_target_policy": BOOLEAN,
    "target_noise": NON_NEGATIVE,
    "target_noise_clip": NON_NEGATIVE,
}


class DDPGPolicy(continuous.ContinuousPolicy):
    """`set_epsilon` sets a factor on the exploration noise."""

    default_config = DEFAULT_CONFIG
    _rules = RULES
    _algorithm = "DDPG"
    _run_state_keys = (*continuous.ContinuousPolicy._run_state_keys, "noise", "parameter_noise")

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        config: Mapping[str, Any],
    ) -> None:
        super().__init__(observation_space, action_space, self._with_defaults(config), {})
        self._action_noise = ActionNoise(self.config, self._bounds.size, self._rng)
        self._parameter_noise = None
        if self.config["parameter_noise"]:
            self._parameter_noise = ParameterNoise(self._weights, self._actor_end, self._rng)
        self._moves_followed = 0
        self._latest_actor_stats: dict[str, float] = {}

    def postprocess_batch(self, batch: SampleBatch) -> SampleBatch:
        if (noise := self._parameter_noise) and not self._uniform:
            encoded = self._trunk.encode(
                self._filter(batch["obs"]) if self._filter else batch["obs"]
            )
            usual = np.tanh(self._actor_in_numpy(self._weights.arrays, encoded))
            wanted = self.cur_epsilon * self._action_noise.sigma
            noise.adapt(self._exploring_actions(encoded) - usual, wanted)
            if batch["dones"].any():
                noise.draw()
        return super().postprocess_batch(batch)

    def q_and_next_value(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensor]:
        target, new_obs, config = self.target_weights, batch["new_obs"], self.config
        next_actions = self.act(target, new_obs)
        if config["smooth_target_policy"]:
            limit = config["target_noise_clip"]
            noise = (config["target_noise"] * batch["next_noise"]).clamp(-limit, limit)
            next_actions = (next_actions + noise).clamp(-1, 1)
        q = self.q_value(weights, batch["obs"], batch["actions"])
        return q, self._least_q(target, new_obs, next_actions)

    def loss(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensors]:
        critic_loss, stats = self._critic_loss(weights, batch)
        if not self._actor_is_due():
            return critic_loss, stats
        # The critic is frozen here, so that one backward pass serves both networks.
        chosen = self.act(weights, batch["obs"])
        actor_loss = -self.q_value(self.frozen_weights, batch["obs"], chosen).mean()
        return critic_loss + actor_loss, {**stats, "actor_loss": actor_loss}

    def update_target(self, tau: float | None = None) -> None:
        """With a `policy_delay` and no `tau`, the targets wait until the actor has moved."""
        delay = self.config["policy_delay"]
        moves = self._adam.steps // delay
        if delay == 1 or tau is not None or moves != self._moves_followed:
            self._moves_followed = moves
            super().update_target(tau)

    def get_state(self) -> dict[str, Any]:
        state = {"noise": self._action_noise.drift.copy(), "moves": self._moves_followed}
        if self._parameter_noise:
            state["parameter_noise"] = self._parameter_noise.get_state()
        return {**super().get_state(), **state}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._action_noise.drift = np.array(state["noise"])
        self._moves_followed = state.get("moves", 0)
        if self._parameter_noise and "parameter_noise" in state:
            self._parameter_noise.set_state(state["parameter_noise"])

    def _exploring_actions(self, encoded: np.ndarray) -> np.ndarray:
        if self._parameter_noise:
            return np.tanh(self._actor_in_numpy(self._parameter_noise.noisy_weights(), encoded))
        actions = np.tanh(self._actor_in_numpy(self._weights.arrays, encoded))
        return actions + self._action_noise.draw(len(actions), self.cur_epsilon)

    def _actor_is_due(self) -> bool:
        return not (self._adam.steps + 1) % self.config["policy_delay"]

    _loss_case = _actor_is_due

    def _groups(self) -> list[Group]:
        actor, critics = super()._groups()
        return [actor if self._actor_is_due() else actor._replace(lr=None), critics]

    def _model_inputs(self, batch: SampleBatch) -> SampleBatch:
        inputs = super()._model_inputs(batch)
        if self.config["smooth_target_policy"]:
            inputs.data["next_noise"] = self._normal_noise(batch.count)
        return inputs

    def _clipped_gradient(self, batch: SampleBatch) -> tuple[Tensor, dict[str, Any]]:
        gradient, info = super()._clipped_gradient(batch)
        if l2_reg := self.config["l2_reg"]:
            # The gradient of l2_reg / 2 times the squared weights, biases left out.
            gradient.addcmul_(self._weights.in_torch().flat, self._decays, value=l2_reg)
        stats = info["learner_stats"]
        if "actor_loss" in stats:
            self._latest_actor_stats = {"actor_loss": stats["actor_loss"]}
        stats.update(self._latest_actor_stats)
        return gradient, info

    @cached_property
    def _decays(self) -> Tensor:
        decays = self._autograd.gradient.new_zeros(self._critics_end)
        for name, part in self._weights.split(decays).items():
            part.fill_(part.ndim > 1 and name not in self._weights.buffers)
        return decays


def update_exploration(trainer: Trainer) -> None:
    """Actions are uniform for the first `pure_exploration_steps` sampled, and noisy after that."""
    uniform = trainer.optimizer.num_steps_sampled < trainer.config["pure_exploration_steps"]
    off_policy.set_exploration(trainer, 1.0, uniform)


DDPGTrainer = off_policy.build_sync_trainer(
    "DDPG", DDPGPolicy, DEFAULT_CONFIG, RULES, update_exploration
)
