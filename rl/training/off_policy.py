"""The settings and trainer hooks of algorithms that learn from replay with target networks.

The hooks call a policy's `set_epsilon` and `update_target` only if it has them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from rl.config import Config
from rl.errors import ConfigError
from rl.optimizers.replay import SyncReplayOptimizer
from rl.policy.base import Policy
from rl.rollout.worker import RolloutWorker
from rl.rollout.worker_set import WorkerSet
from rl.rules import BOOLEAN, Rule, check, integer
from rl.training.trainer import Result, Trainer, build_trainer

REPLAY_CONFIG: Config = {
    "num_workers": 0,
    "timesteps_per_iteration": 1000,
    "buffer_size": 50_000,
    "learning_starts": 1000,
    "prioritized_replay": True,
    "prioritized_replay_alpha": 0.6,
    "prioritized_replay_beta": 0.4,
    "prioritized_replay_eps": 1e-6,
    "n_step": 1,
    "worker_side_prioritization": False,
    "per_worker_exploration": False,
}

REPLAY_RULES: Mapping[str, Rule] = {
    **SyncReplayOptimizer.option_rules,
    "n_step": integer(1),
    "worker_side_prioritization": BOOLEAN,
    "per_worker_exploration": BOOLEAN,
    "target_network_update_freq": integer(0),
}

_sent: WeakKeyDictionary[Trainer, dict[str, Any]] = WeakKeyDictionary()


def build_sync_trainer(
    name: str,
    policy: type[Policy],
    default_config: Config,
    rules: Mapping[str, Rule],
    update_exploration: Callable[[Trainer], None],
) -> type[Trainer]:
    """A trainer that samples and learns in turn, and updates its targets by the steps sampled."""

    def validate_config(config: Config) -> None:
        check_settings(config, rules)
        SyncReplayOptimizer.check_options(config["optimizer"])

    def after_optimizer_step(trainer: Trainer, fetches: dict[str, Any]) -> None:
        update_exploration(trainer)
        update_target_if_due(trainer, trainer.optimizer.num_steps_sampled)

    return build_trainer(
        name,
        policy,
        default_config,
        validate_config=validate_config,
        make_policy_optimizer=make_sync_optimizer,
        after_init=update_exploration,
        before_train_step=update_exploration,
        after_optimizer_step=after_optimizer_step,
        collect_metrics_fn=collect_metrics,
    )


def check_settings(config: Config, rules: Mapping[str, Rule]) -> None:
    """Check all of a trainer's config but its `optimizer` section."""
    check(config, rules)
    if config["per_worker_exploration"] and not config["num_workers"]:
        raise ConfigError("per_worker_exploration needs num_workers of at least 1")


def make_sync_optimizer(workers: WorkerSet, config: Config) -> SyncReplayOptimizer:
    options = {name: config[name] for name in SyncReplayOptimizer.option_rules}
    return SyncReplayOptimizer(workers, **{**options, **config["optimizer"]})


def per_worker_epsilons(num_workers: int) -> list[float]:
    """Ape-X's levels of exploration, from 0.4 for the first worker to 0.4 ** 8 for the last."""
    return [0.4 ** (1 + 7 * i / max(num_workers - 1, 1)) for i in range(num_workers)]


def set_exploration(trainer: Trainer, epsilon: float, uniform: bool | None = None) -> None:
    """Give the workers `epsilon`, or with `per_worker_exploration` each its own level.

    `uniform` goes to `set_pure_exploration_phase`. This is cheap when nothing has changed, and
    never waits for a worker: an actor takes its calls in order.
    """
    remote_workers = trainer.workers.remote_workers()
    if trainer.config["per_worker_exploration"]:
        epsilons = per_worker_epsilons(len(remote_workers))
    else:
        epsilons = [epsilon] * max(len(remote_workers), 1)
    setting = {"epsilons": epsilons, "uniform": uniform, "workers": len(remote_workers)}
    # A restored state has a setting too, but these workers have not been sent it.
    if setting == _sent.get(trainer) is trainer.state.get("exploration"):
        return
    _explore(min(epsilons), uniform, trainer.workers.local_worker())
    for index, level in enumerate(epsilons[: len(remote_workers)], 1):
        trainer.workers.configure(index, "exploration", partial(_explore, level, uniform))
    trainer.state["exploration"] = _sent[trainer] = setting


def update_target_if_due(trainer: Trainer, steps: int) -> None:
    """Update the targets if `steps` has grown by `target_network_update_freq` since last time."""
    state = trainer.state
    if steps - state.get("last_target_update", 0) >= trainer.config["target_network_update_freq"]:
        _call_if_defined(trainer.get_policy(), "update_target")
        state["last_target_update"] = steps
        state["num_target_updates"] = state.get("num_target_updates", 0) + 1


def collect_metrics(trainer: Trainer) -> Result:
    """With `per_worker_exploration`, returns are those of the least exploring third."""
    selected = None
    if trainer.config["per_worker_exploration"]:
        remote_workers = trainer.workers.remote_workers()
        selected = remote_workers[-math.ceil(len(remote_workers) / 3) :]
    info = {"num_target_updates": trainer.state.get("num_target_updates", 0)}
    if setting := trainer.state.get("exploration"):
        info["min_exploration"] = min(setting["epsilons"])
        info["max_exploration"] = max(setting["epsilons"])
    return {**trainer.collect_metrics(selected), "info": info}


def _explore(epsilon: float, uniform: bool | None, worker: RolloutWorker) -> None:
    _call_if_defined(worker.get_policy(), "set_epsilon", epsilon)
    if uniform is not None:
        _call_if_defined(worker.get_policy(), "set_pure_exploration_phase", uniform)


def _call_if_defined(policy: object, method: str, *args: Any) -> None:
    if hasattr(policy, method):
        getattr(policy, method)(*args)
