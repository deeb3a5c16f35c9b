"""Ape-X (Horgan et al., 2018, arXiv:1803.00933): DQN on distributed prioritised replay.

Workers explore, each at a level of its own, and give their rows first priorities. One learner
replays from the shards of a shared memory, and nobody waits for anybody else.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rl.algorithms import dqn
from rl.config import Config, merge
from rl.errors import ConfigError
from rl.optimizers.async_replay import AsyncReplayOptimizer
from rl.optimizers.base import PolicyOptimizer, require_remote_workers
from rl.optimizers.choice import check_optimizer, make_optimizer
from rl.optimizers.replay import REPLAY_OPTIONS
from rl.rollout.worker_set import WorkerSet
from rl.rules import Rule, check
from rl.training import off_policy
from rl.training.hooks import EVERY_OCCASION, Duty
from rl.training.trainer import Trainer

_SETTINGS = {
    "num_workers": 2,
    "num_envs_per_worker": 4,
    "sample_batch_size": 50,
    "train_batch_size": 256,
    "timesteps_per_iteration": 4000,
    "buffer_size": 200_000,
    "learning_starts": 2000,
    "n_step": 3,
    "worker_side_prioritization": True,
    "per_worker_exploration": True,
    "training_intensity": 8.0,
    "optimizer": {"num_replay_buffer_shards": 2, "max_weight_sync_delay": 400, "debug": False},
}

_INTENSITY_RULE = {"training_intensity": AsyncReplayOptimizer.option_rules["training_intensity"]}


def distribute(
    trainer_class: type[Trainer],
    name: str,
    settings: Mapping[str, Any],
    rules: Mapping[str, Rule],
    update_exploration: Callable[[Trainer], None],
) -> type[Trainer]:
    """The Ape-X form of an off-policy trainer, given its config's rules and its exploration."""

    def validate_config(config: Config) -> None:
        check(config, _INTENSITY_RULE)
        if config["num_sgd_iter"] != 1:
            raise ConfigError(f"{name} has training_intensity in place of num_sgd_iter")
        require_remote_workers(name, config["num_workers"])
        off_policy.check_settings(config, rules)
        check_optimizer(AsyncReplayOptimizer, config)

    distributed = trainer_class.with_updates(
        name=name,
        default_config=merge(_SETTINGS, settings),
        validate_config=validate_config,
        make_policy_optimizer=_make_optimizer,
    )
    distributed._duties = (
        off_policy.exploring(update_exploration),
        Duty("update_target", _update_targets_by_trained_steps, after=EVERY_OCCASION),
    )
    return distributed


def _make_optimizer(workers: WorkerSet, config: Config) -> PolicyOptimizer:
    options = {key: config[key] for key in (*REPLAY_OPTIONS, *_INTENSITY_RULE)}
    return make_optimizer(AsyncReplayOptimizer, workers, config, options)


def _update_targets_by_trained_steps(trainer: Trainer, fetches: object) -> None:
    optimizer = trainer.optimizer
    if not isinstance(optimizer, AsyncReplayOptimizer):
        off_policy.update_target_if_due(trainer, optimizer.num_steps_trained)
    elif optimizer.after_update is None:
        # On the learner's thread, so that it falls between two updates and is never late.
        optimizer.after_update = partial(_update_targets_unless_taken_over, trainer)


def _update_targets_unless_taken_over(trainer: Trainer, steps: int) -> None:
    if "update_target" not in trainer._taken_over:
        off_policy.update_target_if_due(trainer, steps)


ApexTrainer = distribute(
    dqn.DQNTrainer,
    "APEX",
    {"lr": 5e-4, "target_network_update_freq": 51_200},
    dqn.RULES,
    dqn.update_exploration,
)
