"""Asynchronous PPO: IMPALA's sampling and V-trace, under PPO's clipped objective.

The clip lets the learner make several updates on each batch.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from rl.algorithms import impala
from rl.algorithms.ppo import clipped_objective
from rl.config import merge
from rl.policy import vtrace
from rl.rules import POSITIVE

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Tensors

DEFAULT_CONFIG = merge(impala.SHARED_CONFIG, {"clip_param": 0.4, "num_sgd_iter": 2})

_RULES = {**impala.SHARED_RULES, "clip_param": POSITIVE}


class APPOPolicy(vtrace.VTracePolicy):
    default_config = DEFAULT_CONFIG
    _rules = _RULES

    def loss(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensors]:
        config, values = self.config, self.values(weights, batch)
        new, old = self.action_distribution(weights, batch), self.behaviour_distribution(batch)
        ratios = (new.log_prob(batch["actions"]) - old.log_prob(batch["actions"])).exp()
        targets, advantages = vtrace.vtrace(ratios, values, batch, config)

        policy_loss = -clipped_objective(ratios, advantages, config["clip_param"]).mean()
        vf_loss = 0.5 * (values - targets).square().mean()
        entropy, kl = new.entropy().mean(), old.kl(new).mean()
        total = policy_loss + config["vf_loss_coeff"] * vf_loss - config["entropy_coeff"] * entropy
        return total, {"policy_loss": policy_loss, "vf_loss": vf_loss, "kl": kl, "entropy": entropy}


APPOTrainer = impala.build_async_trainer("APPO", APPOPolicy)
