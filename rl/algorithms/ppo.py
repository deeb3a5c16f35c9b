"""Proximal policy optimisation (Schulman et al., 2017, arXiv:1707.06347).

The loss has both of the paper's devices: the clipped objective and the adaptive KL penalty. For
speed, `ppo_gradient` has its gradient in closed form: a change to the one needs one to the other.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.algorithms import ppo_gradient
from rl.config import Config, with_common_config
from rl.networks.distributions import CategoricalHead, GaussianHead
from rl.optimizers.base import PolicyOptimizer
from rl.optimizers.choice import check_optimizer, make_optimizer
from rl.optimizers.sync import MinibatchSGDOptimizer
from rl.policy.actor_critic import ActorCriticPolicy
from rl.policy.gradient_policy import methods_of
from rl.rollout.worker_set import WorkerSet
from rl.rules import FRACTION, NON_NEGATIVE, POSITIVE, check, integer, optional
from rl.sample_batch import DEFAULT_POLICY_ID, SampleBatch
from rl.training.hooks import Duty
from rl.training.trainer import Trainer, build_trainer

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Tensors

DEFAULT_CONFIG = with_common_config(
    {
        "num_workers": 2,
        "num_envs_per_worker": 4,
        "sample_batch_size": 64,
        "train_batch_size": 512,
        "sgd_minibatch_size": 256,
        "num_sgd_iter": 10,
        "gamma": 0.98,
        "lr": 3e-3,
        "lambda": 0.9,
        "clip_param": 0.2,
        "vf_clip_param": None,
        "vf_loss_coeff": 0.5,
        "entropy_coeff": 0.0,
        "kl_coeff": 0.2,
        "kl_target": 0.01,
        "grad_clip": 0.5,
    }
)

_RULES = {
    "sgd_minibatch_size": integer(1),
    "num_sgd_iter": integer(1),
    "lambda": FRACTION,
    "clip_param": POSITIVE,
    "vf_clip_param": optional(POSITIVE),
    "vf_loss_coeff": NON_NEGATIVE,
    "entropy_coeff": NON_NEGATIVE,
    "kl_coeff": NON_NEGATIVE,
    "kl_target": POSITIVE,
    "grad_clip": optional(POSITIVE),
}


class PPOPolicy(ActorCriticPolicy):
    default_config = DEFAULT_CONFIG
    _rules = _RULES

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        config: Mapping[str, Any],
    ) -> None:
        super().__init__(observation_space, action_space, config)
        self.kl_coeff = float(self.config["kl_coeff"])

    def loss(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensors]:
        config = self.config
        new, old = self.action_distribution(weights, batch), self.behaviour_distribution(batch)

        ratio = (new.log_prob(batch["actions"]) - old.log_prob(batch["actions"])).exp()
        # The lesser of two terms. The clipped one is less only where it is constant, so it needs
        # no gradient, and as a ceiling it costs far less to differentiate than `minimum` does.
        clipped_ratio = ratio.detach().clamp(1 - config["clip_param"], 1 + config["clip_param"])
        advantages = batch["advantages"]
        policy_loss = -(ratio * advantages).clamp_max(clipped_ratio * advantages).mean()

        values = self.values(weights, batch)
        value_error = (values - batch["value_targets"]).square()
        if limit := config["vf_clip_param"]:
            clipped_values = values.clamp(batch["vf_preds"] - limit, batch["vf_preds"] + limit)
            value_error = value_error.maximum((clipped_values - batch["value_targets"]).square())
        vf_loss = value_error.mean()

        kl, entropy = old.kl(new).mean(), new.entropy().mean()
        total = policy_loss + config["vf_loss_coeff"] * vf_loss
        # A term with no weight is left out, and so is the cost of its backward pass.
        if self.kl_coeff:
            total = total + self.kl_coeff * kl
        if config["entropy_coeff"]:
            total = total - config["entropy_coeff"] * entropy
        return total, {"policy_loss": policy_loss, "vf_loss": vf_loss, "kl": kl, "entropy": entropy}

    def update_kl(self, sampled_kl: float) -> None:
        if sampled_kl > 2 * self.config["kl_target"]:
            self.kl_coeff *= 1.5
        elif sampled_kl < 0.5 * self.config["kl_target"]:
            self.kl_coeff *= 0.5

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "kl_coeff": self.kl_coeff}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self.kl_coeff = float(state["kl_coeff"])

    def _differentiate(self, inputs: SampleBatch) -> tuple[np.ndarray, dict[str, float]]:
        is_plain = not self._memory and isinstance(self._head, CategoricalHead | GaussianHead)
        if not (is_plain and self._suits_closed_form(self._actor.features, _LOSS_METHODS)):
            return super()._differentiate(inputs)
        networks = self._actor.layers, self._critic.layers
        with np.errstate(all="ignore"):  # what is not finite is reported with its cause
            stats = ppo_gradient.differentiate(
                self._backprop,
                *networks,
                self.action_space,
                inputs,
                self.config,
                self.kl_coeff,
                self._mask,
            )
        return self._backprop.gradient, stats


_LOSS_METHODS = methods_of(
    PPOPolicy, "loss", "action_distribution", "behaviour_distribution", "values"
)


def _validate_config(config: Config) -> None:
    check(config, _RULES)
    check_optimizer(MinibatchSGDOptimizer, config)


def _make_optimizer(workers: WorkerSet, config: Config) -> PolicyOptimizer:
    options = {
        "sgd_batch_size": config["sgd_minibatch_size"],
        "num_sgd_iter": config["num_sgd_iter"],
        "train_batch_size": config["train_batch_size"],
        "standardize_fields": ["advantages"],
    }
    return make_optimizer(MinibatchSGDOptimizer, workers, config, options)


def _adapt_kl_penalty(trainer: Trainer, fetches: dict[str, Any]) -> None:
    for name, policy in trainer.workers.local_worker().policy_map.items():
        stats = fetches.get(name, fetches if name == DEFAULT_POLICY_ID else {})
        if isinstance(policy, PPOPolicy) and "kl" in stats:
            stats["cur_kl_coeff"] = policy.kl_coeff
            policy.update_kl(stats["kl"])


PPOTrainer = build_trainer(
    "PPO",
    PPOPolicy,
    DEFAULT_CONFIG,
    validate_config=_validate_config,
    make_policy_optimizer=_make_optimizer,
)
PPOTrainer._duties = (Duty("update_kl", _adapt_kl_penalty, attribute="kl_coeff"),)
