"""Deep Q-learning (Mnih et al., 2015), with four later improvements, each of them a setting.

They are double Q-learning (arXiv:1509.06461), dueling heads (arXiv:1511.06581), prioritised
replay (arXiv:1511.05952) and n-step returns.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.config import with_common_config
from rl.errors import ConfigError
from rl.networks.distributions import IMPOSSIBLE
from rl.networks.features import Features
from rl.networks.masks import action_mask
from rl.networks.mlp import MLP
from rl.policy.off_policy import TargetNetworkPolicy
from rl.rules import BOOLEAN, FRACTION, POSITIVE, integer, list_of, optional
from rl.seeding import Stream, generator
from rl.training import off_policy
from rl.training.trainer import Trainer

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Tensors

DEFAULT_CONFIG = with_common_config(
    {
        **off_policy.REPLAY_CONFIG,
        "sample_batch_size": 8,
        "train_batch_size": 64,
        "lr": 1e-3,
        "model": {"fcnet_hiddens": [64], "fcnet_activation": "relu"},
        "hiddens": [64],
        "double_q": True,
        "dueling": True,
        "n_step": 3,
        "grad_norm_clipping": 40,
        "target_network_update_freq": 500,
        "exploration_fraction": 0.1,
        "exploration_final_eps": 0.02,
    }
)

RULES = {
    **off_policy.REPLAY_RULES,
    "hiddens": list_of(integer(1)),
    "double_q": BOOLEAN,
    "dueling": BOOLEAN,
    "grad_norm_clipping": optional(POSITIVE),
    "exploration_fraction": FRACTION,
    "exploration_final_eps": FRACTION,
}


class DQNPolicy(TargetNetworkPolicy):
    default_config = DEFAULT_CONFIG
    _rules = RULES
    _loss_methods = (*TargetNetworkPolicy._loss_methods, "q_values")

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        config: Mapping[str, Any],
    ) -> None:
        config = self._with_defaults(config)
        if not isinstance(action_space, gym.spaces.Discrete):
            raise ConfigError(
                f"DQN needs a Discrete action space, not {action_space}; "
                "for a Box, use DDPG or PPO, and for any other, PPO"
            )
        self._num_actions, self._first_action = int(action_space.n), int(action_space.start)
        self._trunk = Features("trunk", observation_space, config["model"])
        self._mask = action_mask(self._trunk.encode, action_space, config)
        head = {**config["model"], "fcnet_hiddens": config["hiddens"]}
        self._scores = MLP("scores", self._trunk.size, self._num_actions, head)
        self._value = MLP("value", self._trunk.size, 1, head) if config["dueling"] else None
        rng = generator(config["seed"], Stream.WEIGHTS)
        initial_weights = {
            **self._trunk.initial_weights(rng),
            **self._scores.initial_weights(rng, last_gain=0.1),
            **(self._value.initial_weights(rng, last_gain=0.1) if self._value else {}),
        }
        super().__init__(observation_space, action_space, config, initial_weights)

    def compute_actions(
        self,
        obs_batch: Any,
        state_batches: Sequence[Any] | None = None,
        *,
        explore: bool = True,
        prev_action_batch: Any = None,
        prev_reward_batch: Any = None,
    ) -> tuple[np.ndarray, list[Any], dict[str, Any]]:
        """ε-greedy. The state's value is the same for every action, so it is not computed."""
        weights, encoded = self._weights.arrays, self._trunk.encode(obs_batch)
        scores = self._scores.in_numpy(weights, self._trunk.in_numpy(weights, encoded))
        if self._mask:
            scores = self._mask.to_act(scores, encoded)
        actions = scores.argmax(1)
        if (
            explore
            and (rows := (self._rng.random(len(actions)) < self.cur_epsilon).nonzero()[0]).size
        ):
            actions[rows] = self._any_legal(scores[rows])
        return actions + self._first_action, [], {}

    def greedy_actions(self, weights: Tensors, observations: Tensor) -> Tensor:
        scores = self._scores.in_torch(weights, self._trunk.in_torch(weights, observations))
        return self._best(scores, observations).squeeze(1) + self._first_action

    def q_values(self, weights: Tensors, observations: Tensor) -> Tensor:
        features = self._trunk.in_torch(weights, observations)
        scores = self._scores.in_torch(weights, features)
        if self._value is None:
            return scores
        return self._value.in_torch(weights, features) + scores - scores.mean(1, keepdim=True)

    def q_and_next_value(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensor]:
        taken = (batch["actions"].long() - self._first_action).reshape(-1, 1)
        q = self.q_values(weights, batch["obs"]).gather(1, taken).squeeze(1)
        next_q = self.q_values(self.target_weights, batch["new_obs"])
        chooser = next_q
        if self.config["double_q"]:
            features = self._trunk.in_torch(self.frozen_weights, batch["new_obs"])
            chooser = self._scores.in_torch(self.frozen_weights, features)
        return q, next_q.gather(1, self._best(chooser, batch["new_obs"])).squeeze(1)

    def loss(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensors]:
        from torch.nn.functional import huber_loss

        q, target = self.td_terms(weights, batch)
        errors = huber_loss(q, target, reduction="none")
        return (batch["weights"] * errors).mean(), {"mean_q": q.detach().mean()}

    def _best(self, scores: Tensor, encoded: Tensor) -> Tensor:
        return (self._mask.in_torch(scores, encoded) if self._mask else scores).argmax(1, True)

    def _any_legal(self, scores: np.ndarray) -> np.ndarray:
        if not self._mask:
            return self._rng.integers(self._num_actions, size=len(scores))
        return np.where(scores > IMPOSSIBLE, self._rng.random(scores.shape), -1).argmax(1)

    def _gradient_limit(self) -> float | None:
        limit: float | None = self.config["grad_norm_clipping"]
        return limit


def update_exploration(trainer: Trainer) -> None:
    """ε falls in a straight line with the steps sampled, and then stays."""
    config, steps = trainer.config, trainer.optimizer.num_steps_sampled
    final = config["exploration_final_eps"]
    span = config["exploration_fraction"] * config["schedule_max_timesteps"]
    off_policy.set_exploration(trainer, 1 - (1 - final) * steps / span if steps < span else final)


DQNTrainer = off_policy.build_sync_trainer(
    "DQN", DQNPolicy, DEFAULT_CONFIG, RULES, update_exploration
)
