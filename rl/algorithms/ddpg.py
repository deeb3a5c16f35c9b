"""Deep deterministic policy gradient (Lillicrap et al., 2015, arXiv:1509.02971).

Inside the networks an action runs from -1 to 1, whatever the bounds of its space.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.config import with_common_config
from rl.errors import ConfigError
from rl.networks.features import Features
from rl.networks.mlp import MLP
from rl.policy.off_policy import TargetNetworkPolicy
from rl.rules import FRACTION, NON_NEGATIVE, integer, list_of, optional
from rl.sample_batch import SampleBatch
from rl.seeding import Stream, generator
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
    }
)

RULES = {
    **off_policy.REPLAY_RULES,
    "actor_lr": optional(NON_NEGATIVE),
    "critic_lr": optional(NON_NEGATIVE),
    "actor_hiddens": list_of(integer(1)),
    "critic_hiddens": list_of(integer(1)),
    "l2_reg": NON_NEGATIVE,
    "tau": FRACTION,
    "pure_exploration_steps": integer(0),
    "exploration_ou_theta": FRACTION,
    "exploration_ou_sigma": NON_NEGATIVE,
    "exploration_ou_noise_scale": NON_NEGATIVE,
}


class DDPGPolicy(TargetNetworkPolicy):
    """`set_epsilon` sets a factor on the exploration noise."""

    default_config = DEFAULT_CONFIG
    _rules = RULES

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        config: Mapping[str, Any],
    ) -> None:
        config = self._with_defaults(config)
        if config["lr_schedule"] and None not in (config["actor_lr"], config["critic_lr"]):
            raise ConfigError("lr_schedule sets lr, which actor_lr and critic_lr both override")
        self._bounds = _Bounds(action_space)
        model, size = config["model"], self._bounds.size
        self._trunk = Features("actor_trunk", observation_space, model)
        self._critic_trunk = Features("critic_trunk", observation_space, model)
        actor_head = {**model, "fcnet_hiddens": config["actor_hiddens"]}
        critic_head = {**model, "fcnet_hiddens": config["critic_hiddens"]}
        self._actor = MLP("actor", self._trunk.size, size, actor_head)
        self._critic = MLP("critic", self._critic_trunk.size + size, 1, critic_head)
        rng = generator(config["seed"], Stream.WEIGHTS)
        actor = {**self._trunk.initial_weights(rng), **self._actor.initial_weights(rng, 0.01)}
        critic = {
            **self._critic_trunk.initial_weights(rng),
            **self._critic.initial_weights(rng, 0.1),
        }
        super().__init__(observation_space, action_space, config, {**actor, **critic})

        arrays = self._weights.arrays
        sizes = [array.size for array in arrays.values()]
        self._is_actor = np.repeat([name in actor for name in arrays], sizes)
        decays = [a.ndim > 1 and name not in self._weights.buffers for name, a in arrays.items()]
        self._decays = np.repeat(decays, sizes).astype(np.float32)
        self._noise = np.zeros((0, size))
        self._uniform = False

    def compute_actions(
        self,
        obs_batch: Any,
        state_batches: Sequence[Any] | None = None,
        *,
        explore: bool = True,
        prev_action_batch: Any = None,
        prev_reward_batch: Any = None,
    ) -> tuple[np.ndarray, list[Any], dict[str, Any]]:
        weights = self._weights.arrays
        features = self._trunk.in_numpy(weights, self._trunk.encode(obs_batch))
        actions = np.tanh(self._actor.in_numpy(weights, features))
        if explore and self._uniform:
            actions = self._rng.uniform(-1, 1, actions.shape)
        elif explore:
            # The scale is a share of the action's range, which is 2 here.
            scale = 2 * self.cur_epsilon * self.config["exploration_ou_noise_scale"]
            actions = actions + scale * self._ornstein_uhlenbeck(actions.shape)
        return self._bounds.from_unit(actions), [], {}

    def greedy_actions(self, weights: Tensors, observations: Tensor) -> Tensor:
        unit, bounds = self.act(weights, observations), self._bounds
        return unit.new_tensor(bounds.middle) + unit.new_tensor(bounds.half_range) * unit

    def act(self, weights: Tensors, observations: Tensor) -> Tensor:
        return self._actor.in_torch(weights, self._trunk.in_torch(weights, observations)).tanh()

    def q_value(self, weights: Tensors, observations: Tensor, actions: Tensor) -> Tensor:
        import torch

        features = self._critic_trunk.in_torch(weights, observations)
        return self._critic.in_torch(weights, torch.cat([features, actions], 1)).squeeze(1)

    def q_and_next_value(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensor]:
        target, new_obs = self.target_weights, batch["new_obs"]
        q = self.q_value(weights, batch["obs"], batch["actions"])
        return q, self.q_value(target, new_obs, self.act(target, new_obs))

    def loss(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensors]:
        q, target = self.td_terms(weights, batch)
        critic_loss = 0.5 * (batch["weights"] * (q - target).square()).mean()
        # The critic is frozen here, so that one backward pass serves both networks.
        chosen = self.act(weights, batch["obs"])
        actor_loss = -self.q_value(self.frozen_weights, batch["obs"], chosen).mean()
        stats = {"critic_loss": critic_loss, "actor_loss": actor_loss, "mean_q": q.detach().mean()}
        return critic_loss + actor_loss, stats

    def update_target(self, tau: float | None = None) -> None:
        super().update_target(self.config["tau"] if tau is None else tau)

    def set_pure_exploration_phase(self, uniform: bool) -> None:
        """While this is set, exploring actions are uniform over the space."""
        self._uniform = uniform

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "noise": self._noise.copy(), "uniform": self._uniform}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._noise, self._uniform = np.array(state["noise"]), bool(state["uniform"])

    def _ornstein_uhlenbeck(self, shape: tuple[int, ...]) -> np.ndarray:
        """The next value of noise that is correlated in time, with a process for each row."""
        if len(self._noise) < shape[0]:
            self._noise = np.zeros(shape)
        noise = self._noise[: shape[0]]
        noise *= 1 - self.config["exploration_ou_theta"]
        noise += self._rng.normal(0, self.config["exploration_ou_sigma"], shape)
        return noise

    def _model_inputs(self, batch: SampleBatch) -> SampleBatch:
        inputs = super()._model_inputs(batch)
        inputs["actions"] = self._bounds.to_unit(batch["actions"])
        return inputs

    def _clipped_gradient(self, batch: SampleBatch) -> tuple[np.ndarray, dict[str, Any]]:
        gradient, info = super()._clipped_gradient(batch)
        # The gradient of l2_reg / 2 times the squared weights, biases left out.
        gradient += self.config["l2_reg"] * self._weights.flat * self._decays
        return gradient, info

    def _gradient_limit(self) -> None:
        return None

    def _step_size(self) -> float | np.ndarray:
        lr, actor, critic = super()._step_size(), self.config["actor_lr"], self.config["critic_lr"]
        actor, critic = lr if actor is None else actor, lr if critic is None else critic
        if actor == critic:
            return float(actor)
        return np.where(self._is_actor, np.float32(actor), np.float32(critic))


class _Bounds:
    """Maps between a Box's actions and flat rows of numbers from -1 to 1."""

    def __init__(self, space: gym.Space[Any]) -> None:
        if not (isinstance(space, gym.spaces.Box) and space.dtype.kind == "f"):
            raise ConfigError(
                f"DDPG needs a Box action space of floats, not {space}; "
                "for a Discrete one, use DQN or PPO"
            )
        if not space.is_bounded():
            raise ConfigError(f"DDPG needs an action space with finite bounds, not {space}")
        self.size, self._space = space.low.size, space
        self.middle = (space.high / 2 + space.low / 2).ravel()
        half_range = (space.high / 2 - space.low / 2).ravel()
        self.half_range = np.where(half_range > 0, half_range, 1)

    def from_unit(self, rows: np.ndarray) -> np.ndarray:
        space = self._space
        actions = (self.middle + self.half_range * rows).reshape(len(rows), *space.shape)
        return np.minimum(np.maximum(actions.astype(space.dtype), space.low), space.high)

    def to_unit(self, actions: np.ndarray) -> np.ndarray:
        return (actions.reshape(len(actions), self.size) - self.middle) / self.half_range


def update_exploration(trainer: Trainer) -> None:
    """Actions are uniform for the first `pure_exploration_steps` sampled, and noisy after that."""
    uniform = trainer.optimizer.num_steps_sampled < trainer.config["pure_exploration_steps"]
    off_policy.set_exploration(trainer, 1.0, uniform)


DDPGTrainer = off_policy.build_sync_trainer(
    "DDPG", DDPGPolicy, DEFAULT_CONFIG, RULES, update_exploration
)
