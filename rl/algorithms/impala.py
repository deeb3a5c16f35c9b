"""IMPALA (Espeholt et al., 2018, arXiv:1802.01561): an actor-critic whose workers never wait.

They sample with weights that are a few updates old, and V-trace corrects for that.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from rl.config import Config, merge, with_common_config
from rl.optimizers.async_samples import AsyncSamplesOptimizer
from rl.optimizers.base import PolicyOptimizer
from rl.optimizers.choice import check_optimizer, make_optimizer
from rl.policy import vtrace
from rl.rollout.worker_set import WorkerSet
from rl.rules import NON_NEGATIVE, POSITIVE, Rule, check, optional
from rl.training.trainer import Trainer, build_trainer

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Tensors

# APPO has these too.
SHARED_CONFIG = with_common_config(
    {
        "num_workers": 2,
        "num_envs_per_worker": 8,
        "sample_batch_size": 32,
        "train_batch_size": 256,
        "timesteps_per_iteration": 5000,
        "num_sgd_iter": 1,
        "broadcast_interval": 1,
        "learner_queue_size": 4,
        "max_sample_requests_in_flight_per_worker": 2,
        "lr": 1e-3,
        "lambda": 1.0,
        "vf_loss_coeff": 0.5,
        "entropy_coeff": 0.01,
        "grad_clip": 40.0,
        "vtrace": True,
        "vtrace_clip_rho_threshold": 1.0,
    }
)
DEFAULT_CONFIG = merge(SHARED_CONFIG, {"vtrace_clip_pg_rho_threshold": 1.0})

SHARED_RULES: Mapping[str, Rule] = {
    **AsyncSamplesOptimizer.option_rules,
    **vtrace.RULES,
    "vf_loss_coeff": NON_NEGATIVE,
    "entropy_coeff": NON_NEGATIVE,
    "grad_clip": optional(POSITIVE),
}


class ImpalaPolicy(vtrace.VTracePolicy):
    """Its losses are sums over the batch, as in the paper."""

    default_config = DEFAULT_CONFIG
    sums_over_rows = True
    _rules: ClassVar[Mapping[str, Rule]] = {
        **SHARED_RULES,
        "vtrace_clip_pg_rho_threshold": POSITIVE,
    }

    def loss(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensors]:
        config, actions = self.config, batch["actions"]
        distribution, values = self.action_distribution(weights, batch), self.values(weights, batch)
        log_prob = distribution.log_prob(actions)
        ratios = (log_prob.detach() - self.behaviour_distribution(batch).log_prob(actions)).exp()
        targets, advantages = vtrace.vtrace(ratios, values, batch, config)
        if config["vtrace"]:
            advantages = advantages * ratios.clamp_max(config["vtrace_clip_pg_rho_threshold"])

        policy_loss = -(log_prob * advantages).sum()
        vf_loss = 0.5 * (values - targets).square().sum()
        entropy = distribution.entropy().sum()
        total = policy_loss + config["vf_loss_coeff"] * vf_loss - config["entropy_coeff"] * entropy
        return total, {"policy_loss": policy_loss, "vf_loss": vf_loss, "entropy": entropy}


def build_async_trainer(name: str, policy: type[vtrace.VTracePolicy]) -> type[Trainer]:
    def validate_config(config: Config) -> None:
        check(config, policy._rules)
        check_optimizer(AsyncSamplesOptimizer, config)

    return build_trainer(
        name,
        policy,
        policy.default_config,
        validate_config=validate_config,
        make_policy_optimizer=_make_optimizer,
    )


def _make_optimizer(workers: WorkerSet, config: Config) -> PolicyOptimizer:
    options = {key: config[key] for key in AsyncSamplesOptimizer.option_rules}
    return make_optimizer(AsyncSamplesOptimizer, workers, config, options)


ImpalaTrainer = build_async_trainer("IMPALA", ImpalaPolicy)
