"""Proximal policy optimisation (Schulman et al., 2017, arXiv:1707.06347).

The loss has both of the paper's devices: the clipped objective and the adaptive KL penalty.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.config import Config, with_common_config
from rl.optimizers.base import PolicyOptimizer
from rl.optimizers.choice import check_optimizer, make_optimizer
from rl.optimizers.sync import MinibatchSGDOptimizer
from rl.policy.actor_critic import ActorCriticPolicy
from rl.rollout.worker_set import WorkerSet
from rl.rules import FRACTION, NON_NEGATIVE, POSITIVE, check, integer, optional
from rl.sample_batch import DEFAULT_POLICY_ID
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
    "kl_target": NON_NEGATIVE,
    "grad_clip": optional(POSITIVE),
}

# A target that cannot be met would raise the weight of the KL penalty until the loss overflows.
_MOST_KL_COEFF = 1e6


class PPOPolicy(ActorCriticPolicy):
    default_config = DEFAULT_CONFIG
    _rules = _RULES
    _run_state_keys = (*ActorCriticPolicy._run_state_keys, "kl_coeff")
    _starting_settings = (*ActorCriticPolicy._starting_settings, "kl_coeff")

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        config: Mapping[str, Any],
    ) -> None:
        super().__init__(observation_space, action_space, config)
        if self.config["kl_coeff"]:
            POSITIVE.apply("kl_target, unless kl_coeff is 0,", self.config["kl_target"])
        self.kl_coeff = float(self.config["kl_coeff"])
        self._kl_array = np.zeros((), np.float32)

    def loss(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensors]:
        config = self.config
        new, old = self.action_distribution(weights, batch), self.behaviour_distribution(batch)

        ratio = (new.log_prob(batch["actions"]) - old.log_prob(batch["actions"])).exp()
        policy_loss = -clipped_objective(ratio, batch["advantages"], config["clip_param"]).mean()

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
            total = total + self._kl_weight() * kl
        if config["entropy_coeff"]:
            total = total - config["entropy_coeff"] * entropy
        return total, {"policy_loss": policy_loss, "vf_loss": vf_loss, "kl": kl, "entropy": entropy}

    def update_kl(self, sampled_kl: float) -> None:
        if sampled_kl > 2 * self.config["kl_target"]:
            self.kl_coeff = min(1.5 * self.kl_coeff, max(_MOST_KL_COEFF, self.config["kl_coeff"]))
        elif sampled_kl < 0.5 * self.config["kl_target"]:
            self.kl_coeff *= 0.5

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "kl_coeff": self.kl_coeff}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self.kl_coeff = float(state["kl_coeff"])

    def _start_again(self, setting: str, state: dict[str, Any]) -> None:
        if setting == "kl_coeff":
            state["kl_coeff"] = self.config["kl_coeff"]
        else:
            super()._start_again(setting, state)

    def _kl_weight(self) -> Tensor:
        """`kl_coeff` as a tensor. A trace would keep a plain number, and this one often changes."""
        import torch

        self._refresh_kl_weight()
        return torch.from_numpy(self._kl_array)

    def _refresh_kl_weight(self) -> None:
        self._kl_array[()] = self.kl_coeff

    def _loss_case(self) -> bool:
        # A trace runs next, in place of `loss`, and reads the weight from the same memory.
        self._refresh_kl_weight()
        return bool(self.kl_coeff)


def clipped_objective(ratio: Tensor, advantages: Tensor, clip: float) -> Tensor:
    # The lesser of two terms. The clipped one is less only where it is constant, so it needs no
    # gradient, and as a ceiling it costs far less to differentiate than `minimum` does.
    return (ratio * advantages).clamp_max(ratio.detach().clamp(1 - clip, 1 + clip) * advantages)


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
