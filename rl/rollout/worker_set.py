"""One local worker, which learns, and any number of actors, which sample."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from rl import runtime
from rl.envs.creation import EnvLike, as_env_creator
from rl.errors import ConfigError
from rl.policy.base import Policy
from rl.rollout.filters import MeanStdFilter
from rl.rollout.roster import full_config
from rl.rollout.worker import RolloutWorker
from rl.rules import integer
from rl.seeding import restart_seed
from rl.supervision.supervisor import Supervisor
from rl.supervision.watchdog import Watchdog

T = TypeVar("T")

SECONDS_FOR_STATE = 10


class WorkerSet:
    """The local worker has index 0. With no remote workers, no runtime is started.

    With `ignore_worker_failures` in the config, `supervisor` replaces a remote worker that fails
    by one with the same index, so `remote_workers()` can give other handles from call to call.
    """

    def __init__(
        self,
        env_creator: EnvLike,
        policy: type[Policy],
        trainer_config: Mapping[str, Any] | None = None,
        num_workers: int = 0,
    ) -> None:
        num_workers = integer(0).apply("num_workers", num_workers)
        self._config = full_config(policy, trainer_config)
        # These are the driver's alone, and may hold things that cannot be sent to an actor.
        self._config["callbacks"]["on_train_result"], self._config["evaluation_config"] = None, {}
        self._env_creator, self._policy = as_env_creator(env_creator), policy
        self.supervisor = Supervisor(self._config, lambda at: f"worker {at + 1}", self._start)
        self.watchdog = Watchdog(self._config["sample_timeout_s"])
        # Set by an optimizer that learns on a thread: called before the local weights are read.
        self.pause_learning: Callable[[], object] = lambda: None
        self._settings: dict[int, dict[str, Callable[[RolloutWorker], object]]] = {}
        # The local worker comes first: a bad env or space then fails before any actor starts.
        self._local: RolloutWorker = self._make_worker(
            partial(RolloutWorker, lazy_envs=num_workers > 0), 0
        )
        try:
            self.add_workers(num_workers)
        except BaseException:
            self.stop()
            raise

    def local_worker(self) -> RolloutWorker:
        return self._local

    def remote_workers(self) -> list[Any]:
        return list(self.supervisor.actors)

    def add_workers(self, num_workers: int) -> None:
        """Start more actors with the local worker's weights and filter, without waiting."""
        num_workers = integer(0).apply("num_workers", num_workers)
        if not num_workers:
            return
        api = runtime.current()
        cpus, total = self._config["num_cpus_per_worker"], len(self.supervisor.actors) + num_workers
        if cpus and cpus * total > (available := api.cluster_resources().get("CPU", 0)) + 1e-9:
            raise ConfigError(
                f"{total} workers with num_cpus_per_worker={cpus} need {cpus * total:g} CPUs, "
                f"but the runtime has {available:g}"
            )
        for _ in range(num_workers):
            self.supervisor.add()

    def wait_until_ready(self) -> None:
        """Block until every actor has started, and raise the error of one that could not."""
        self.supervisor.wait_until_ready()

    def count_healthy(self) -> int:
        """Ask every remote worker for a sign of life. A silent one is a failure like any other."""
        return len(self.supervisor.gather(lambda worker: [worker.__ray_ready__.remote()]))

    def configure(self, index: int, name: str, func: Callable[[RolloutWorker], object]) -> None:
        """Apply `func` to a remote worker, without waiting, and to any that later replaces it.

        `index` is its `worker_index`. `func` takes the place of the one last given under `name`.
        """
        count = len(self.supervisor.actors)
        if not 1 <= index <= count:
            raise ValueError(f"no remote worker has index {index}: there are {count}, from 1 on")
        self._settings.setdefault(index, {})[name] = func
        self.supervisor.actors[index - 1].apply.remote(func)

    def foreach_worker(self, func: Callable[[RolloutWorker], T]) -> list[T]:
        """`func(worker)` for each worker, the local one first."""
        self.pause_learning()
        return [func(self._local), *self.supervisor.gather(lambda w: [w.apply.remote(func)])]

    def foreach_worker_with_index(self, func: Callable[[RolloutWorker, int], T]) -> list[T]:
        return self.foreach_worker(lambda worker: func(worker, worker.worker_index))

    def sync_filters(self) -> None:
        """Pool what the workers' observation filters have seen, and give each of them the whole.

        They are pooled in worker order, so the result does not depend on timing.
        """
        if not (pools := _learning_filters(self._local)):
            return
        _, *remote_news = self.foreach_worker(_take_news)
        for news in remote_news:
            for name, pool in pools.items():
                pool.add_news(news[name])
        self.foreach_worker(partial(_catch_up, {name: f.get_state() for name, f in pools.items()}))

    def sync_wrappers(self) -> None:
        """Give the local env's normalising wrappers the statistics of a worker that samples."""
        if not (self.supervisor.actors and self._local._get_wrapper_statistics()):
            return
        api, getter = runtime.current(), RolloutWorker._get_wrapper_statistics
        calls = [worker.apply.remote(getter) for worker in self.supervisor.actors]
        for call in calls:
            # A worker that has failed is left to the supervisor, whose next call will find it.
            with suppress(api.exceptions.RayError):
                self._local._set_wrapper_statistics(api.get(call, timeout=SECONDS_FOR_STATE))
                return

    def stop(self) -> None:
        """Close every env and end the actors."""
        try:
            self.watchdog.stop()
            self.supervisor.stop()
        finally:
            self._local.stop()

    def _start(self, place: int, restarts: int) -> tuple[Any, list[Any]]:
        actor_class = RolloutWorker.as_remote(num_cpus=self._config["num_cpus_per_worker"])
        worker = self._make_worker(runtime.with_own_arrays(actor_class.remote), place + 1, restarts)
        self.pause_learning()
        calls = [worker.set_weights.remote(self._local.get_weights())]
        calls += [worker.set_filters.remote(self._local.get_filters())]
        if statistics := self._local._get_wrapper_statistics():
            calls += [worker.apply.remote(RolloutWorker._set_wrapper_statistics, statistics)]
        calls += [worker.apply.remote(func) for func in self._settings.get(place + 1, {}).values()]
        return worker, calls

    def _make_worker(self, construct: Callable[..., Any], index: int, restarts: int = 0) -> Any:
        config = {**self._config, "seed": restart_seed(self._config["seed"], restarts)}
        return construct(
            self._env_creator,
            self._policy,
            batch_steps=config["sample_batch_size"],
            batch_mode=config["batch_mode"],
            episode_horizon=config["horizon"],
            num_envs=config["num_envs_per_worker"],
            env_config=config["env_config"],
            policy_config=config,
            worker_index=index,
        )


def _learning_filters(worker: RolloutWorker) -> dict[str, MeanStdFilter]:
    return {name: each for name, each in worker.filters.items() if isinstance(each, MeanStdFilter)}


def _take_news(worker: RolloutWorker) -> dict[str, Any]:
    return {name: each.take_news() for name, each in _learning_filters(worker).items()}


def _catch_up(pooled: Mapping[str, Any], worker: RolloutWorker) -> None:
    for name, each in _learning_filters(worker).items():
        each.catch_up(pooled[name])
