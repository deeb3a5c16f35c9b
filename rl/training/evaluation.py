"""Episodes on envs and a policy of their own, which leave training as it was."""

from typing import Any

from rl.config import Config, resolve
from rl.envs.creation import EnvCreator, as_env_creator
from rl.errors import ConfigError
from rl.policy.base import Policy
from rl.policy.protocols import Explores, ExploresUniformly
from rl.rollout.metrics import summarize
from rl.rollout.worker import RolloutWorker
from rl.rollout.worker_set import WorkerSet
from rl.seeding import Stream, generator, globals_preserved, seed_globals

_FIXED: Config = {"num_workers": 0, "device": "cpu", "evaluation_config": {}}
_TRAINING_ONLY = ("observation_filter", "evaluation_interval", "evaluation_num_episodes")


def evaluation_config(config: Config) -> Config:
    """A trainer's config with its `evaluation_config` merged over it."""
    overrides, base = config["evaluation_config"], {**config, **_FIXED, "num_envs_per_worker": 1}
    for key in (*_FIXED, *_TRAINING_ONLY):
        if overrides.get(key, base[key]) != base[key]:
            raise ConfigError(
                f"evaluation_config cannot set {key!r}: evaluation runs in the driver, "
                "on the CPU, with training's filter"
            )
    try:
        return resolve(base, overrides)
    except ConfigError as error:
        raise ConfigError(f"in evaluation_config: {error}") from error


class Evaluator:
    """Each evaluation starts afresh from the seed and the iteration, so it has no saved state."""

    def __init__(self, env_creator: EnvCreator, policy: type[Policy], config: Config) -> None:
        self._config = evaluation_config(config)
        if "env" in config["evaluation_config"]:
            env_creator = as_env_creator(self._config["env"])
        with globals_preserved():
            self.workers = WorkerSet(env_creator, policy, self._config)
        # Not even an exploring policy's observations may change the statistics.
        for each in self.workers.local_worker().filters.values():
            each.freeze()

    def copy_from(self, learner: RolloutWorker) -> None:
        worker = self.workers.local_worker()
        worker.set_weights(learner.get_weights())
        worker.set_filters(learner.get_filters())
        worker._set_wrapper_statistics(learner._get_wrapper_statistics(), frozen=True)
        for policy in worker.policy_map.values():
            if isinstance(policy, Explores):
                policy.set_epsilon(0.0)

    def explore_like(self, learner: RolloutWorker) -> None:
        for name, policy in self.workers.local_worker().policy_map.items():
            trained = learner.get_policy(name)
            if isinstance(policy, Explores):
                policy.set_epsilon(getattr(trained, "cur_epsilon", 1.0))
            if isinstance(policy, ExploresUniformly):
                policy.set_pure_exploration_phase(getattr(trained, "_uniform", False))

    def run(self, episodes: int, iteration: int, explore: bool = False) -> dict[str, Any]:
        seed = int(generator(self._config["seed"], Stream.EVALUATION, iteration).integers(2**63))
        played = self.workers.local_worker()._play_episodes(episodes, seed, explore)
        with globals_preserved():
            seed_globals(seed, 0)
            try:
                figures = [self.workers.watchdog.run(played.__next__) for _ in range(episodes)]
            except TimeoutError as error:
                raise TimeoutError(
                    f"in an evaluation episode, {error}; "
                    "if the env's episodes have no end, set a horizon in evaluation_config"
                ) from error
        return summarize(figures)
