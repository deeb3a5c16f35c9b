"""Asynchronous advantage actor-critic (Mnih et al., 2016, arXiv:1602.01783).

Each worker differentiates A2C's loss on a short rollout of its own. The driver holds the shared
weights and Adam's moments, and applies the gradients in the order in which they arrive.
"""

from rl.algorithms import a2c
from rl.config import Config
from rl.errors import ConfigError
from rl.learning.device import resolve_device
from rl.optimizers.async_gradients import AsyncGradientsOptimizer
from rl.optimizers.base import PolicyOptimizer, require_remote_workers
from rl.optimizers.choice import check_optimizer, make_optimizer
from rl.rollout.worker_set import WorkerSet

_SETTINGS = {
    "num_envs_per_worker": 8,
    "sample_batch_size": 20,
    "train_batch_size": 1,
    "timesteps_per_iteration": 0,
    "lr": 1e-3,
    "optimizer": {"grads_per_step": 20},
}


def _validate_config(config: Config) -> None:
    a2c.validate_config(config)
    require_remote_workers("A3C", config["num_workers"])
    if resolve_device(config["device"]) != "cpu" and config["device"] != "auto":
        raise ConfigError(
            f"A3C cannot use device {config['device']!r}: its workers compute the gradients"
        )
    check_optimizer(AsyncGradientsOptimizer, config)


def _make_optimizer(workers: WorkerSet, config: Config) -> PolicyOptimizer:
    options = {"train_batch_size": config["train_batch_size"]}
    return make_optimizer(AsyncGradientsOptimizer, workers, config, options)


A3CTrainer = a2c.A2CTrainer.with_updates(
    name="A3C",
    default_config=_SETTINGS,
    validate_config=_validate_config,
    make_policy_optimizer=_make_optimizer,
)
