"""Advantage actor-critic: the synchronous form of A3C (Mnih et al., 2016, arXiv:1602.01783).

Every worker samples a short rollout with the same weights, and one update is made on them all.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from rl.config import Config, with_common_config
from rl.policy.actor_critic import ActorCriticPolicy
from rl.rules import FRACTION, NON_NEGATIVE, POSITIVE, check, optional
from rl.training.trainer import build_trainer

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Tensors

DEFAULT_CONFIG = with_common_config(
    {
        "num_workers": 2,
        "num_envs_per_worker": 4,
        "sample_batch_size": 20,
        "train_batch_size": 160,
        "timesteps_per_iteration": 1600,
        "lr": 2e-3,
        "lambda": 1.0,
        "vf_loss_coeff": 0.5,
        "entropy_coeff": 0.01,
        "grad_clip": 40.0,
    }
)

_RULES = {
    "lambda": FRACTION,
    "vf_loss_coeff": NON_NEGATIVE,
    "entropy_coeff": NON_NEGATIVE,
    "grad_clip": optional(POSITIVE),
}


class A2CPolicy(ActorCriticPolicy):
    """The policy of A2C and A3C. Its losses are sums over the batch, as in the paper."""

    default_config = DEFAULT_CONFIG
    sums_over_rows = True
    _rules = _RULES

    def loss(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensors]:
        distribution = self.action_distribution(weights, batch)
        policy_loss = -(distribution.log_prob(batch["actions"]) * batch["advantages"]).sum()
        vf_loss = 0.5 * (self.values(weights, batch) - batch["value_targets"]).square().sum()
        entropy = distribution.entropy().sum()
        total = (
            policy_loss
            + self.config["vf_loss_coeff"] * vf_loss
            - self.config["entropy_coeff"] * entropy
        )
        return total, {"policy_loss": policy_loss, "vf_loss": vf_loss, "entropy": entropy}


def validate_config(config: Config) -> None:
    check(config, _RULES)


A2CTrainer = build_trainer("A2C", A2CPolicy, DEFAULT_CONFIG, validate_config=validate_config)
