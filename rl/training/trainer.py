"""The training loop that all algorithms share, and the hooks by which they differ."""

from __future__ import annotations

import copy
import dataclasses
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from time import perf_counter
from typing import Any, ClassVar, SupportsFloat

from rl import observations
from rl.config import Config, merge, resolve, with_common_config
from rl.envs.creation import EnvCreator, EnvLike, as_env_creator
from rl.errors import ConfigError, suggestion
from rl.optimizers.base import PolicyOptimizer
from rl.optimizers.choice import check_optimizer, make_optimizer
from rl.optimizers.sync import SyncSamplesOptimizer
from rl.policy.base import DEFAULT_POLICY_ID, Policy
from rl.policy.protocols import Prepares
from rl.rollout.acting import Acting, act_once
from rl.rollout.filters import MeanStdFilter
from rl.rollout.metrics import EpisodeHistory, interleave
from rl.rollout.worker_set import WorkerSet
from rl.rules import DICT, integer
from rl.training import restoring, saving
from rl.training.evaluation import Evaluator, evaluation_config
from rl.training.hooks import Duty, Hooks, noting_takeovers

Result = dict[str, Any]


class Trainer:
    """Trains a policy on `env`: a gymnasium id, an env class, or a function of the env config.

    `build_trainer` makes its subclasses. One may also be written as in RLlib, with `_name`,
    `_default_config`, `_init` and `_train`. As a context manager it stops on the way out.
    """

    default_config: ClassVar[Config] = with_common_config({})
    default_policy: ClassVar[type[Policy] | None] = None
    _name: ClassVar[str] = "Trainer"
    _default_config: ClassVar[Config] = default_config
    _hooks: ClassVar[Hooks] = Hooks()
    _duties: ClassVar[tuple[Duty, ...]] = ()

    workers: WorkerSet
    optimizer: PolicyOptimizer
    # Set only while `rl.algorithms.loading` restores a trainer that it has just made.
    _opening: restoring.Opening | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        own = vars(cls)
        if isinstance(own.get("_default_config"), Mapping) and "default_config" not in own:
            cls.default_config = merge(cls.default_config, cls._default_config)
        elif "_default_config" not in own:
            cls._default_config = cls.default_config
        if "_name" not in own:
            cls._name = cls.__name__

    def __init__(self, config: Mapping[str, Any] | None = None, env: EnvLike | None = None) -> None:
        self.config = resolve(self.default_config, {} if config is None else config)
        self._given_keys = set(config or ())
        if env is not None:
            self.config["env"] = env
        self._start()

    def _start(self) -> None:
        self.iteration = self._episodes_total = self._timesteps_total = 0
        self._time_total_s = 0.0
        self._history = EpisodeHistory()
        self._stopped = False
        self._evaluator: Evaluator | None = None
        # The methods of the duties that a user's hook has been seen to do itself. See `Duty`.
        self._taken_over: set[str] = set()
        # What `off_policy.set_exploration` last sent to these workers. It is never saved.
        self._exploration_sent: dict[str, Any] | None = None
        try:
            self._set_up()
        except BaseException:
            self.stop()
            raise

    def _set_up(self) -> None:
        config, hooks = self.config, self._hooks
        _call(hooks.validate_config, config)
        has_own_init = type(self)._init is not Trainer._init
        if not (hooks.make_policy_optimizer or has_own_init):
            check_optimizer(SyncSamplesOptimizer, config)
        self.state: Any = hooks.get_initial_state(self) if hooks.get_initial_state else {}
        self._policy_class = (
            hooks.get_policy_class(config) if hooks.get_policy_class else self.default_policy
        )
        if self._policy_class is None and not has_own_init:
            raise ConfigError(f"{type(self).__name__} has no policy; give build_trainer one")
        self.env_creator = as_env_creator(config["env"])
        evaluation_config(config)
        _call(hooks.before_init, self)
        self._init(config, self.env_creator)
        if not hasattr(self, "workers") and hasattr(self, "optimizer"):
            self.workers = self.optimizer.workers
        if hasattr(self, "workers") and not hasattr(self, "optimizer"):
            self.optimizer = PolicyOptimizer(self.workers)
        if config["num_learners"] > 1:
            self._require_workers("have num_learners")
            self.optimizer._use_learners(config["num_learners"])
        if config["evaluation_interval"]:
            # An env or a model that does not suit fails now, not hours into the run.
            self._ready_evaluator()
        self._call_hook("after_init")

    def _init(self, config: Config, env_creator: EnvCreator) -> None:
        """Make `workers` and `optimizer`. A subclass with a `_train` of its own may do without."""
        hooks, policy = self._hooks, self._policy_class
        if policy is None:
            raise ConfigError(f"{type(self).__name__} has no policy to make workers with")
        if hooks.make_workers:
            self.workers = hooks.make_workers(self, env_creator, policy, config)
        else:
            self.workers = self._make_workers(env_creator, policy, config, config["num_workers"])
        # The driver imports torch while the workers import numpy and gymnasium.
        for each in self.workers.local_worker().policy_map.values():
            if isinstance(each, Prepares):
                each.prepare_to_learn()
        self.workers.wait_until_ready()
        self.optimizer = (hooks.make_policy_optimizer or _make_optimizer)(self.workers, config)

    def _make_workers(
        self, env_creator: EnvCreator, policy: type[Policy], config: Config, num_workers: int
    ) -> WorkerSet:
        self._policy_class = policy
        return WorkerSet(env_creator, policy, config, num_workers)

    @classmethod
    def with_updates(cls, **overrides: Any) -> type[Trainer]:
        """A subclass with arguments of `build_trainer` replaced; `default_config` is merged.

        The algorithm's own steps, such as updating targets, still follow a new hook. Giving None
        for a hook turns off the steps that follow it.
        """
        name = overrides.pop("name", cls.__name__)
        policy = overrides.pop("default_policy", cls.default_policy)
        config = merge(cls.default_config, overrides.pop("default_config", None) or {})
        known = [field.name for field in dataclasses.fields(Hooks)]
        for hook in overrides:
            if hook not in known:
                raise TypeError(f"unknown hook {hook!r}{suggestion(hook, known)}")
        duties = [
            dataclasses.replace(duty, after=tuple(h for h in duty.after if overrides.get(h, True)))
            for duty in cls._duties
        ]
        attributes = {
            "default_policy": policy,
            "default_config": config,
            "_hooks": dataclasses.replace(cls._hooks, **overrides),
            "_duties": tuple(duties),
        }
        return type(name, (cls,), attributes)

    def train(self) -> Result:
        """One iteration, and its figures."""
        if self._stopped:
            raise RuntimeError("this trainer has been stopped")
        config, start, has_workers = self.config, perf_counter(), hasattr(self, "workers")
        sampled_before = self.optimizer.num_steps_sampled if has_workers else 0
        result = dict(DICT.apply("the result of _train()", self._train()))
        if has_workers:
            self.optimizer.pause()
            if type(self)._train is not Trainer._train:
                self.workers.sync_filters()
        sampled = self.optimizer.num_steps_sampled if has_workers else 0
        steps = result.setdefault("timesteps_this_iter", sampled - sampled_before)
        seconds = perf_counter() - start
        self.iteration += 1
        self._episodes_total += result.get("episodes_this_iter", 0)
        self._timesteps_total = sampled or self._timesteps_total + steps
        self._time_total_s += seconds
        result.update(
            training_iteration=self.iteration,
            episodes_total=self._episodes_total,
            timesteps_total=self._timesteps_total,
            time_this_iter_s=seconds,
            time_total_s=self._time_total_s,
            num_healthy_workers=self.workers.count_healthy() if has_workers else 0,
            info={**(self.optimizer.stats() if has_workers else {}), **result.get("info", {})},
        )
        _call(self._hooks.after_train_result, self, result)
        if config["evaluation_interval"] and self.iteration % config["evaluation_interval"] == 0:
            result["evaluation"] = self.evaluate()
        _call(config["callbacks"]["on_train_result"], {"trainer": self, "result": result})
        return result

    def _train(self) -> Result:
        """Step the optimizer until `timesteps_per_iteration` and `min_iter_time_s` are both met."""
        config, optimizer = self.config, self.optimizer
        start, steps_before = perf_counter(), optimizer.num_steps_sampled
        filters = self.workers.local_worker().filters.values()
        learning_filters = [each for each in filters if isinstance(each, MeanStdFilter)]
        self._call_hook("before_train_step")
        while True:
            self._call_hook("after_optimizer_step", optimizer.step())
            optimizer.follow_lr_schedule()
            seen = sum(each.count for each in learning_filters)
            if learning_filters and optimizer.num_steps_sampled > 2 * seen:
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
        metrics = (self._hooks.collect_metrics_fn or type(self).collect_metrics)(self)
        return {**metrics, "timesteps_this_iter": steps}

    def _call_hook(self, name: str, *fetches: Any) -> None:
        """A user's hook, and then what the algorithm must do unless a hook has taken that over."""
        if hook := getattr(self._hooks, name):
            policies = self.workers.local_worker().policy_map.values() if self._duties else ()
            with noting_takeovers(self._duties, policies, self._taken_over):
                hook(self, *fetches)
        self._perform_duties(name, fetches[0] if fetches else {})

    def _perform_duties(self, occasion: str, fetches: Any) -> None:
        for duty in self._duties:
            if occasion in duty.after and duty.method not in self._taken_over:
                duty.perform(self, fetches)

    def evaluate(self, episodes: int | None = None, *, explore: bool = False) -> Result:
        """The figures of exactly so many episodes, by default `evaluation_num_episodes`.

        Actions are greedy, or with `explore` as random as they now are in training.
        """
        if episodes is None:
            episodes = self.config["evaluation_num_episodes"]
        episodes = integer(1).apply("episodes", episodes)
        evaluator = self._ready_evaluator()
        if explore:
            evaluator.explore_like(self.workers.local_worker())
        _call(self._hooks.before_evaluate_fn, self)
        return self._for_every_policy(evaluator.run(episodes, self.iteration, explore))

    @property
    def evaluation_workers(self) -> WorkerSet:
        """The one worker, in the driver, that `evaluate` uses."""
        return (self._evaluator or self._ready_evaluator()).workers

    def _ready_evaluator(self) -> Evaluator:
        if self._stopped:
            raise RuntimeError("this trainer has been stopped")
        self._require_workers("evaluate")
        self.optimizer.pause()
        if self._evaluator is None:
            policy = self._policy_class or self.workers._policy
            self._evaluator = Evaluator(self.env_creator, policy, self.config)
        self.workers.sync_wrappers()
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
        return self._for_every_policy(self._history.summarize(interleave(list(per_worker))))

    def _for_every_policy(self, figures: Result) -> Result:
        if (worker := self.workers.local_worker()).is_multi_agent:
            means = figures.get("policy_reward_mean", {})
            figures["policy_reward_mean"] = dict.fromkeys(worker.policy_map, math.nan) | means
        return figures

    def compute_action(
        self,
        obs: Any,
        explore: bool = True,
        *,
        state: Sequence[Any] | None = None,
        prev_action: Any = None,
        prev_reward: SupportsFloat | None = None,
        policy_id: str = DEFAULT_POLICY_ID,
    ) -> Any:
        """The action for one observation, ready for `env.step`; greedy unless `explore`.

        Given a `state`, which a recurrent policy needs, it returns `(action, state, info)`.
        """
        self.optimizer.pause()
        worker, policy = self.workers.local_worker(), self.get_policy(policy_id)
        observation_space, action_space = worker.spaces[policy_id]
        batch = observations.as_column(observation_space, [obs])
        if not observations.finite_rows(batch).all():
            raise ValueError(f"the observation is not finite: {obs}")
        acting = Acting(policy, action_space, worker.policy_configs[policy_id], explore)
        choice = act_once(acting, worker.filters[policy_id](batch), state, prev_action, prev_reward)
        action = observations.as_value(action_space, choice.env_actions[0])
        if state is None:
            return action
        info = {name: column[0] for name, column in choice.columns.items()}
        return action, [part[0] for part in choice.states], info

    def get_policy(self, policy_id: str = DEFAULT_POLICY_ID) -> Policy:
        return self.workers.local_worker().get_policy(policy_id)

    def get_weights(self, policies: Sequence[str] | None = None) -> dict[str, Any]:
        """A copy of the weights of all or these policies, as `{"default_policy": weights}`."""
        self.optimizer.pause()
        if policies is None:
            return self.workers.local_worker().get_weights()
        return {name: self.get_policy(name).get_weights() for name in policies}

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Give every worker these weights."""
        self.optimizer.pause()
        self.workers.foreach_worker(lambda worker: worker.set_weights(weights))

    def save(self, checkpoint_dir: str | os.PathLike[str], *, replay: bool = False) -> str:
        """Write `checkpoint_dir/checkpoint_N/checkpoint-N`, atomically, and return that path.

        With `replay`, it also holds the replay memory, if the algorithm has one.
        """
        self._require_workers("save")
        return str(saving.save(self, checkpoint_dir, replay))

    def restore(self, checkpoint_path: str | os.PathLike[str]) -> None:
        """Go on from a checkpoint: its file, its folder, or the latest in a run's folder.

        One that cannot be used raises `CheckpointError` and changes nothing.
        """
        self._require_workers("restore")
        restoring.restore(self, checkpoint_path)

    def export(self, path: str | os.PathLike[str], policy_id: str | None = None) -> str:
        """Write the greedy policy as ONNX for `.onnx`, or else for `torch.export.load`.

        `policy_id` is needed only if there are several policies. It returns the path.
        """
        self._require_workers("export")
        from rl.training.export import write_policy

        self.optimizer.pause()
        path = Path(path).expanduser()
        write_policy(self.workers.local_worker(), path, policy_id)
        return str(path)

    def _require_workers(self, action: str) -> None:
        if not hasattr(self, "workers"):
            raise NotImplementedError(f"{self._name} cannot {action}: its _init() made no workers")

    def _get_progress(self) -> dict[str, Any]:
        return {
            "iteration": self.iteration,
            "episodes_total": self._episodes_total,
            "timesteps_total": self._timesteps_total,
            "time_total_s": self._time_total_s,
            "recent_episodes": self._history.get_state(),
            "taken_over": sorted(self._taken_over),
            "state": self.state,
        }

    def _count_on_from(self, result: Mapping[str, Any]) -> None:
        """For after a subclass's own `restore`, which knows nothing of these counters."""
        self.iteration, self._time_total_s = result["training_iteration"], result["time_total_s"]
        self._episodes_total = result["episodes_total"]
        self._timesteps_total = result["timesteps_total"]
        if hasattr(self, "optimizer"):
            self.optimizer.num_steps_sampled = self._timesteps_total

    def _set_progress(self, saved: Mapping[str, Any]) -> None:
        self._history.set_state(saved["recent_episodes"])
        self.iteration, self.state = saved["iteration"], saved["state"]
        self._episodes_total, self._time_total_s = saved["episodes_total"], saved["time_total_s"]
        self._timesteps_total = saved["timesteps_total"]
        if (
            self._hooks.after_init
            or self._hooks.before_train_step
            or self._hooks.after_optimizer_step
        ):
            self._taken_over.update(saved["taken_over"])

    @contextmanager
    def _started_anew(self, settings: Mapping[str, Any]) -> Iterator[None]:
        """Make the workers and the optimizer again with `settings`, if there are any.

        If the block fails, the trainer is as it was before.
        """
        if not settings:
            yield
            return
        earlier = copy.copy(self)
        try:
            del self.workers, self.optimizer
            self.config = merge(self.config, settings)
            self._start()
            yield
        except BaseException:
            self.stop()
            vars(self).update(vars(earlier))
            raise
        Trainer.stop(earlier)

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


def _make_optimizer(workers: WorkerSet, config: Config) -> PolicyOptimizer:
    options = {"train_batch_size": config["train_batch_size"]}
    return make_optimizer(SyncSamplesOptimizer, workers, config, options)
