"""The training loop that all algorithms share, and the hooks by which they differ."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from time import perf_counter
from typing import Any, ClassVar

import numpy as np

from rl import observations
from rl.config import Config, merge, resolve, with_common_config
from rl.envs.creation import EnvCreator, EnvLike, as_env_creator, clip_actions
from rl.errors import ConfigError, suggestion
from rl.optimizers.base import PolicyOptimizer
from rl.optimizers.sync import SyncSamplesOptimizer
from rl.policy.base import DEFAULT_POLICY_ID, Policy
from rl.rollout.filters import MeanStdFilter
from rl.rollout.metrics import EpisodeHistory, interleave
from rl.rollout.worker_set import WorkerSet
from rl.rules import integer
from rl.training import saving
from rl.training.evaluation import Evaluator, evaluation_config

Result = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class _Hooks:
    """In the order in which they are called: seven at construction, five in each `train()`."""

    validate_config: Callable[[Config], object] | None = None
    get_initial_state: Callable[[Trainer], Any] | None = None
    get_policy_class: Callable[[Config], type[Policy]] | None = None
    before_init: Callable[[Trainer], object] | None = None
    make_workers: Callable[[Trainer, EnvCreator, type[Policy], Config], WorkerSet] | None = None
    make_policy_optimizer: Callable[[WorkerSet, Config], PolicyOptimizer] | None = None
    after_init: Callable[[Trainer], object] | None = None
    before_train_step: Callable[[Trainer], object] | None = None
    after_optimizer_step: Callable[[Trainer, dict[str, Any]], object] | None = None
    collect_metrics_fn: Callable[[Trainer], Result] | None = None
    after_train_result: Callable[[Trainer, Result], object] | None = None
    before_evaluate_fn: Callable[[Trainer], object] | None = None


class Trainer:
    """Trains a policy on `env`: a gymnasium id, an env class, or a function of the env config.

    `build_trainer` makes its subclasses. As a context manager it stops on the way out.
    """

    default_config: ClassVar[Config] = with_common_config({})
    default_policy: ClassVar[type[Policy] | None] = None
    _hooks: ClassVar[_Hooks] = _Hooks()

    workers: WorkerSet
    optimizer: PolicyOptimizer

    def __init__(self, config: Mapping[str, Any] | None = None, env: EnvLike | None = None) -> None:
        self.config = resolve(self.default_config, {} if config is None else config)
        if env is not None:
            self.config["env"] = env
        self.iteration = 0
        self._episodes_total = 0
        self._time_total_s = 0.0
        self._history = EpisodeHistory()
        self._stopped = False
        self._evaluator: Evaluator | None = None
        try:
            self._set_up()
        except BaseException:
            self.stop()
            raise

    def _set_up(self) -> None:
        config, hooks = self.config, self._hooks
        _call(hooks.validate_config, config)
        if not hooks.make_policy_optimizer:
            SyncSamplesOptimizer.check_options(config["optimizer"])
        self.state = hooks.get_initial_state(self) if hooks.get_initial_state else {}
        policy = hooks.get_policy_class(config) if hooks.get_policy_class else self.default_policy
        if policy is None:
            raise ConfigError(f"{type(self).__name__} has no policy; give build_trainer one")
        self.env_creator = as_env_creator(config["env"])
        self._policy_class = policy
        evaluation_config(config)
        _call(hooks.before_init, self)
        self.workers = (hooks.make_workers or _make_workers)(self, self.env_creator, policy, config)
        # The driver imports torch while the workers import numpy and gymnasium.
        _call(getattr(self.get_policy(), "prepare_to_learn", None))
        self.workers.wait_until_ready()
        self.optimizer = (hooks.make_policy_optimizer or _make_optimizer)(self.workers, config)
        if config["evaluation_interval"]:
            # An env or a model that does not suit fails now, not hours into the run.
            self._ready_evaluator()
        _call(hooks.after_init, self)

    @classmethod
    def with_updates(cls, **overrides: Any) -> type[Trainer]:
        """A subclass with arguments of `build_trainer` replaced; `default_config` is merged."""
        name = overrides.pop("name", cls.__name__)
        policy = overrides.pop("default_policy", cls.default_policy)
        config = merge(cls.default_config, overrides.pop("default_config", None) or {})
        known = [field.name for field in dataclasses.fields(_Hooks)]
        for hook in overrides:
            if hook not in known:
                raise TypeError(f"unknown hook {hook!r}{suggestion(hook, known)}")
        attributes = {
            "default_policy": policy,
            "default_config": config,
            "_hooks": dataclasses.replace(cls._hooks, **overrides),
        }
        return type(name, (cls,), attributes)

    def train(self) -> Result:
        """Step the optimizer until `timesteps_per_iteration` and `min_iter_time_s` are both met."""
        if self._stopped:
            raise RuntimeError("this trainer has been stopped")
        config, hooks, optimizer = self.config, self._hooks, self.optimizer
        start, steps_before = perf_counter(), optimizer.num_steps_sampled
        learners_filter: Any = self.workers.local_worker().filters[DEFAULT_POLICY_ID]
        is_filtered = isinstance(learners_filter, MeanStdFilter)
        _call(hooks.before_train_step, self)
        while True:
            _call(hooks.after_optimizer_step, self, optimizer.step())
            optimizer.follow_lr_schedule()
            if is_filtered and optimizer.num_steps_sampled > 2 * learners_filter.count:
                # Early on, the learner cannot wait a whole iteration for its statistics.
                self.workers.sync_filters()
            steps = optimizer.num_steps_sampled - steps_before
            if (
                steps >= config["timesteps_per_iteration"]
                and perf_counter() - start >= config["min_iter_time_s"]
            ):
                break
        optimizer.pause()
        self.workers.sync_filters()

        result = dict((hooks.collect_metrics_fn or type(self).collect_metrics)(self))
        seconds = perf_counter() - start
        self.iteration += 1
        self._episodes_total += result.get("episodes_this_iter", 0)
        self._time_total_s += seconds
        result.update(
            training_iteration=self.iteration,
            episodes_total=self._episodes_total,
            timesteps_this_iter=steps,
            timesteps_total=optimizer.num_steps_sampled,
            time_this_iter_s=seconds,
            time_total_s=self._time_total_s,
            num_healthy_workers=self.workers.count_healthy(),
            info={**optimizer.stats(), **result.get("info", {})},
        )
        _call(hooks.after_train_result, self, result)
        if config["evaluation_interval"] and self.iteration % config["evaluation_interval"] == 0:
            result["evaluation"] = self.evaluate()
        _call(config["callbacks"]["on_train_result"], {"trainer": self, "result": result})
        return result

    def evaluate(self, episodes: int | None = None) -> Result:
        """The figures of exactly so many greedy episodes, by default `evaluation_num_episodes`."""
        if episodes is None:
            episodes = self.config["evaluation_num_episodes"]
        episodes = integer(1).apply("episodes", episodes)
        evaluator = self._ready_evaluator()
        _call(self._hooks.before_evaluate_fn, self)
        return evaluator.run(episodes, self.iteration)

    @property
    def evaluation_workers(self) -> WorkerSet:
        """The one worker, in the driver, that `evaluate` uses."""
        return (self._evaluator or self._ready_evaluator()).workers

    def _ready_evaluator(self) -> Evaluator:
        if self._stopped:
            raise RuntimeError("this trainer has been stopped")
        self.optimizer.pause()
        if self._evaluator is None:
            self._evaluator = Evaluator(self.env_creator, self._policy_class, self.config)
        self._evaluator.copy_from(self.workers.local_worker())
        return self._evaluator

    def collect_metrics(self, selected_workers: Sequence[Any] | None = None) -> Result:
        """The episode figures of a result: what `collect_metrics_fn` replaces, and may call.

        Given `selected_workers`, the episodes of the other workers are left out.
        """
        workers = self.workers
        wanted = [
            selected_workers is None or worker in selected_workers
            for worker in (workers.local_worker(), *workers.remote_workers())
        ]
        remote = workers.supervisor.gather(lambda worker: [worker.get_metrics.remote()])
        per_worker = compress([workers.local_worker().get_metrics(), *remote], wanted)
        return self._history.summarize(interleave(list(per_worker)))

    def compute_action(self, obs: Any, explore: bool = True) -> Any:
        """The action for one observation, ready for `env.step`; greedy unless `explore`."""
        self.optimizer.pause()
        worker = self.workers.local_worker()
        observation_space, action_space = worker.env.observation_space, worker.env.action_space
        batch = observations.as_column(observation_space, [obs])
        if not observations.finite_rows(batch).all():
            raise ValueError(f"the observation is not finite: {obs}")
        batch = worker.filters[DEFAULT_POLICY_ID](batch)
        greedy = {} if explore else {"explore": False}
        actions = np.asarray(self.get_policy().compute_actions(batch, [], **greedy)[0])
        if self.config["clip_actions"]:
            actions = clip_actions(actions, action_space)
        return actions.astype(action_space.dtype)[0]

    def get_policy(self, policy_id: str = DEFAULT_POLICY_ID) -> Policy:
        return self.workers.local_worker().get_policy(policy_id)

    def get_weights(self) -> dict[str, Any]:
        """A copy of the weights, as `{"default_policy": weights}`."""
        self.optimizer.pause()
        return self.workers.local_worker().get_weights()

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Give every worker these weights."""
        self.optimizer.pause()
        self.workers.foreach_worker(lambda worker: worker.set_weights(weights))

    def save(self, checkpoint_dir: str | os.PathLike[str], *, replay: bool = False) -> str:
        """Write `checkpoint_dir/checkpoint_N/checkpoint-N`, atomically, and return that path.

        With `replay`, it also holds the replay memory, if the algorithm has one.
        """
        return str(saving.save(self, checkpoint_dir, replay))

    def restore(self, checkpoint_path: str | os.PathLike[str]) -> None:
        """Go on from a checkpoint: its file, its folder, or the latest in a run's folder.

        One that cannot be used raises `CheckpointError` and changes nothing.
        """
        saving.restore(self, checkpoint_path)

    def stop(self) -> None:
        """Close the envs and end the actors. The policy can still be read and still acts."""
        if self._stopped:
            return
        self._stopped = True
        try:
            if hasattr(self, "optimizer"):
                self.optimizer.stop()
            if self._evaluator is not None:
                self._evaluator.workers.stop()
        finally:
            if hasattr(self, "workers"):
                self.workers.stop()

    def __enter__(self) -> Trainer:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()


def build_trainer(
    name: str,
    default_policy: type[Policy] | None,
    default_config: Mapping[str, Any] | None = None,
    **hooks: Callable[..., Any] | None,
) -> type[Trainer]:
    """A `Trainer` class for an algorithm. `default_config` is merged over the common keys.

    At construction, in this order (`t` is the trainer): `validate_config(config)`,
    `get_initial_state(t)`, `get_policy_class(config)`, `before_init(t)`,
    `make_workers(t, env_creator, policy, config)`, `make_policy_optimizer(workers, config)`,
    `after_init(t)`. In each `train()`: `before_train_step(t)`,
    `after_optimizer_step(t, fetches)`, `collect_metrics_fn(t)`, `after_train_result(t, result)`,
    and `before_evaluate_fn(t)` when an evaluation is due.
    """
    return Trainer.with_updates(
        name=name, default_policy=default_policy, default_config=default_config, **hooks
    )


def _call(hook: Callable[..., object] | None, *args: Any) -> None:
    if hook is not None:
        hook(*args)


def _make_workers(
    trainer: Trainer, env_creator: EnvCreator, policy: type[Policy], config: Config
) -> WorkerSet:
    return WorkerSet(env_creator, policy, config, config["num_workers"])


def _make_optimizer(workers: WorkerSet, config: Config) -> PolicyOptimizer:
    options = {"train_batch_size": config["train_batch_size"], **config["optimizer"]}
    return SyncSamplesOptimizer(workers, **options)
