"""What DDPG, TD3 and SAC share: an actor over a bounded Box, and one or two critics of it.

Inside the networks an action runs from -1 to 1, whatever the bounds of its space.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
import numpy as np

from rl.errors import ConfigError
from rl.learning.adam import Group
from rl.networks.features import Features
from rl.networks.mlp import MLP
from rl.policy.off_policy import TargetNetworkPolicy
from rl.rules import BOOLEAN, FRACTION, NON_NEGATIVE, integer, list_of, optional
from rl.sample_batch import SampleBatch
from rl.seeding import Stream, generator

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Tensors

RULES = {
    "actor_lr": optional(NON_NEGATIVE),
    "critic_lr": optional(NON_NEGATIVE),
    "actor_hiddens": list_of(integer(1)),
    "critic_hiddens": list_of(integer(1)),
    "twin_q": BOOLEAN,
    "tau": FRACTION,
    "pure_exploration_steps": integer(0),
}


class ContinuousPolicy(TargetNetworkPolicy):
    """The weights are the actor's, then the critics', and then `more_weights`."""

    _algorithm: ClassVar[str]
    _outputs_per_action: ClassVar[int] = 1
    _loss_methods = (*TargetNetworkPolicy._loss_methods, "act", "q_value", "twin_q_value")
    _run_state_keys: tuple[str, ...] = (*TargetNetworkPolicy._run_state_keys, "uniform")

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        config: Mapping[str, Any],
        more_weights: Mapping[str, np.ndarray],
    ) -> None:
        if config["lr_schedule"] and None not in (config["actor_lr"], config["critic_lr"]):
            raise ConfigError("lr_schedule sets lr, which actor_lr and critic_lr both override")
        self._bounds = _Bounds(action_space, self._algorithm)
        model, size = config["model"], self._bounds.size
        rng = generator(config["seed"], Stream.WEIGHTS)
        self._trunk = Features("actor_trunk", observation_space, model)
        head = {**model, "fcnet_hiddens": config["actor_hiddens"]}
        self._actor = MLP("actor", self._trunk.size, size * self._outputs_per_action, head)
        weights = {**self._trunk.initial_weights(rng), **self._actor.initial_weights(rng, 0.01)}
        self._actor_end = sum(array.size for array in weights.values())

        self._critics: list[tuple[Features, MLP]] = []
        head = {**model, "fcnet_hiddens": config["critic_hiddens"]}
        for name in ["critic", "twin_critic"][: 1 + config["twin_q"]]:
            trunk = Features(f"{name}_trunk", observation_space, model)
            self._critics.append((trunk, critic := MLP(name, trunk.size + size, 1, head)))
            weights |= {**trunk.initial_weights(rng), **critic.initial_weights(rng, 0.1)}
        self._critics_end = sum(array.size for array in weights.values())
        super().__init__(observation_space, action_space, config, {**weights, **more_weights})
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
        encoded, size = self._trunk.encode(obs_batch), self._bounds.size
        if not explore:
            actions = np.tanh(self._actor_in_numpy(self._weights.arrays, encoded)[:, :size])
        elif self._uniform:
            actions = self._rng.uniform(-1, 1, (len(encoded), size))
        else:
            actions = self._exploring_actions(encoded)
        return self._bounds.from_unit(actions), [], {}

    def greedy_actions(self, weights: Tensors, observations: Tensor) -> Tensor:
        unit, bounds = self.act(weights, observations), self._bounds
        return unit.new_tensor(bounds.middle) + unit.new_tensor(bounds.half_range) * unit

    def act(self, weights: Tensors, observations: Tensor) -> Tensor:
        """The greedy actions."""
        return self._actor_in_torch(weights, observations)[:, : self._bounds.size].tanh()

    def q_value(self, weights: Tensors, observations: Tensor, actions: Tensor) -> Tensor:
        return self._judged_by(0, weights, observations, actions)

    def twin_q_value(self, weights: Tensors, observations: Tensor, actions: Tensor) -> Tensor:
        return self._judged_by(1, weights, observations, actions)

    def update_target(self, tau: float | None = None) -> None:
        super().update_target(self.config["tau"] if tau is None else tau)

    def set_pure_exploration_phase(self, uniform: bool) -> None:
        """While this is set, exploring actions are uniform over the space."""
        self._uniform = uniform

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "uniform": self._uniform}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._uniform = bool(state["uniform"])

    def _exploring_actions(self, encoded: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _actor_in_numpy(self, weights: Mapping[str, np.ndarray], encoded: np.ndarray) -> np.ndarray:
        return self._actor.in_numpy(weights, self._trunk.in_numpy(weights, encoded))

    def _actor_in_torch(self, weights: Tensors, observations: Tensor) -> Tensor:
        return self._actor.in_torch(weights, self._trunk.in_torch(weights, observations))

    def _judged_by(self, which: int, weights: Tensors, rows: Tensor, actions: Tensor) -> Tensor:
        import torch

        trunk, critic = self._critics[which]
        inputs = torch.cat([trunk.in_torch(weights, rows), actions], 1)
        return critic.in_torch(weights, inputs).squeeze(1)

    def _least_q(self, weights: Tensors, observations: Tensor, actions: Tensor) -> Tensor:
        q = self.q_value(weights, observations, actions)
        if len(self._critics) == 1:
            return q
        # This is cheaper to differentiate than `minimum`, which shares a tie's gradient.
        twin = self.twin_q_value(weights, observations, actions)
        return q.where(q <= twin, twin)

    def _critic_loss(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensors]:
        q, target = self.td_terms(weights, batch)
        errors = (q - target).square()
        if len(self._critics) > 1:
            twin = self.twin_q_value(weights, batch["obs"], batch["actions"])
            errors = errors + (twin - target).square()
        loss = 0.5 * (batch["weights"] * errors).mean()
        return loss, {"critic_loss": loss, "mean_q": q.detach().mean()}

    def _normal_noise(self, rows: int) -> np.ndarray:
        """A loss gets its noise as a column, so that it is seeded and saved with the policy."""
        return self._rng.standard_normal((rows, self._bounds.size), np.float32)

    def _model_inputs(self, batch: SampleBatch) -> SampleBatch:
        inputs = super()._model_inputs(batch)
        inputs.data["actions"] = self._bounds.to_unit(batch["actions"])
        return inputs

    def _gradient_limit(self) -> None:
        return None

    def _groups(self) -> list[Group]:
        return [
            Group(0, self._actor_end, self._own_step_size("actor_lr")),
            Group(self._actor_end, self._critics_end, self._own_step_size("critic_lr")),
        ]

    def _own_step_size(self, key: str) -> float:
        return self._step_size() if self.config[key] is None else float(self.config[key])


class _Bounds:
    """Maps between a Box's actions and flat rows of numbers from -1 to 1."""

    def __init__(self, space: gym.Space[Any], name: str) -> None:
        if not (isinstance(space, gym.spaces.Box) and space.dtype.kind == "f"):
            raise ConfigError(
                f"{name} needs a Box action space of floats, not {space}; "
                "for a Discrete one, use DQN or PPO"
            )
        if not space.is_bounded():
            raise ConfigError(f"{name} needs an action space with finite bounds, not {space}")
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
