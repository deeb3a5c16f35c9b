"""The settings and duties of algorithms that learn from replay with target networks.

They call a policy's `set_epsilon` and `update_target` only if it has them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial

from rl.config import Config
from rl.errors import ConfigError
from rl.optimizers.async_replay import AsyncReplayOptimizer
from rl.optimizers.choice import check_optimizer, chosen_class, make_optimizer
from rl.optimizers.replay import SyncReplayOptimizer
from rl.policy.base import Policy
from rl.policy.protocols import Explores, ExploresUniformly, has_targets
from rl.rollout.worker import RolloutWorker
from rl.rollout.worker_set import WorkerSet
from rl.rules import BOOLEAN, Rule, check, integer
from rl.training.hooks import EVERY_OCCASION, Duty
from rl.training.trainer import Result, Trainer

REPLAY_CONFIG: Config = {
    "num_workers": 0,
    "timesteps_per_iteration": 1000,
    "buffer_size": 50_000,
    "learning_starts": 1000,
    "prioritized_replay": True,
    "prioritized_replay_alpha": 0.6,
    "prioritized_replay_beta": 0.4,
    "prioritized_replay_eps": 1e-6,
    "final_prioritized_replay_beta": None,
    "beta_annealing_fraction": 1.0,
    "schedule_max_timesteps": 100_000,
    "num_sgd_iter": 1,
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


class _OffPolicyTrainer(Trainer):
    def train(self) -> Result:
        if isinstance(self.optimizer, SyncReplayOptimizer):
            self.optimizer._between_updates = self._follow_an_update
        return super().train()

    def _follow_an_update(self) -> None:
        """If one step makes several updates, update the targets between them, as between steps."""
        is_turned_on = any(duty.method == "update_target" and duty.after for duty in self._duties)
        if is_turned_on and "update_target" not in self._taken_over:
            self.update_target_if_needed()

    @property
    def global_timestep(self) -> int:
        """The steps sampled so far."""
        return self.optimizer.num_steps_sampled

    def update_target_if_needed(self) -> None:
        """What the trainer does after each step of its optimizer."""
        optimizer = self.optimizer
        is_distributed = isinstance(optimizer, AsyncReplayOptimizer)
        steps = optimizer.num_steps_trained if is_distributed else optimizer.num_steps_sampled
        if _is_due(self, steps):
            optimizer.pause()
            update_target_if_due(self, steps)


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
        check_optimizer(SyncReplayOptimizer, config)
        cls = chosen_class(SyncReplayOptimizer, config)
        if config["num_sgd_iter"] != 1 and "num_sgd_iter" not in cls.option_rules:
            raise ConfigError(f"num_sgd_iter is set, but {cls.__name__} does not take it")

    trainer_class = _OffPolicyTrainer.with_updates(
        name=name,
        default_policy=policy,
        default_config=default_config,
        validate_config=validate_config,
        make_policy_optimizer=make_sync_optimizer,
        collect_metrics_fn=collect_metrics,
    )
    trainer_class._duties = (exploring(update_exploration), Duty("update_target", _update_targets))
    return trainer_class


def exploring(update_exploration: Callable[[Trainer], None]) -> Duty:
    return Duty("set_epsilon", lambda trainer, _: update_exploration(trainer), EVERY_OCCASION)


def _update_targets(trainer: _OffPolicyTrainer, fetches: object) -> None:
    trainer.update_target_if_needed()


def check_settings(config: Config, rules: Mapping[str, Rule]) -> None:
    """Check all of a trainer's config but its `optimizer` section."""
    check(config, rules)
    if config["per_worker_exploration"] and not config["num_workers"]:
        raise ConfigError("per_worker_exploration needs num_workers of at least 1")


def make_sync_optimizer(workers: WorkerSet, config: Config) -> SyncReplayOptimizer:
    options = {name: config[name] for name in SyncReplayOptimizer.option_rules if name in config}
    return make_optimizer(SyncReplayOptimizer, workers, config, options)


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
        epsilons = per_worker_epsilons(max(len(remote_workers), 1))
    else:
        epsilons = [epsilon] * max(len(remote_workers), 1)
    setting = {"epsilons": epsilons, "uniform": uniform, "workers": len(remote_workers)}
    sent = trainer._exploration_sent
    # A restore replaces the state and the policies' exploration, so the setting is sent again.
    was_restored = trainer.state.get("exploration") is not sent
    if setting == sent and not was_restored:
        return
    _explore(min(epsilons), uniform, trainer.workers.local_worker())
    for index, level in enumerate(epsilons[: len(remote_workers)], 1):
        trainer.workers.configure(index, "exploration", partial(_explore, level, uniform))
    trainer.state["exploration"] = trainer._exploration_sent = setting


def update_target_if_due(trainer: Trainer, steps: int) -> None:
    """Update the targets if `steps` has grown by `target_network_update_freq` since last time."""
    if _is_due(trainer, steps):
        state, learner = trainer.state, trainer.workers.local_worker()
        for name in learner.policies_to_train:
            if has_targets(policy := learner.get_policy(name)):
                policy.update_target()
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


def _is_due(trainer: Trainer, steps: int) -> bool:
    since = steps - trainer.state.get("last_target_update", 0)
    return bool(since >= trainer.config["target_network_update_freq"])


def _explore(epsilon: float, uniform: bool | None, worker: RolloutWorker) -> None:
    for policy in worker.policy_map.values():
        if isinstance(policy, Explores):
            policy.set_epsilon(epsilon)
        if uniform is not None and isinstance(policy, ExploresUniformly):
            policy.set_pure_exploration_phase(uniform)
