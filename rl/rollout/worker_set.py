"""One local worker, which learns, and any number of actors, which sample."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from types import ModuleType
from typing import Any, TypeVar

from rl import runtime
from rl.config import integer
from rl.errors import ConfigError
from rl.policy.base import Policy
from rl.rollout.envs import EnvLike, as_env_creator
from rl.rollout.worker import RolloutWorker, full_config

T = TypeVar("T")

_SECONDS_TO_CLOSE_ENVS = 5


class WorkerSet:
    """The local worker has index 0. With no remote workers, no runtime is started."""

    def __init__(
        self,
        env_creator: EnvLike,
        policy: type[Policy],
        trainer_config: Mapping[str, Any] | None = None,
        num_workers: int = 0,
    ) -> None:
        num_workers = integer(0).apply("num_workers", num_workers)
        self._config = full_config(policy, trainer_config)
        self._env_creator, self._policy = as_env_creator(env_creator), policy
        self._indices = count()
        self._api: ModuleType | None = None
        self._remote: list[Any] = []
        self._starting: list[Any] = []
        # The local worker comes first: a bad env or space then fails before any actor starts.
        self._local: RolloutWorker = self._make_worker(RolloutWorker)
        try:
            self.add_workers(num_workers)
        except BaseException:
            self.stop()
            raise

    def local_worker(self) -> RolloutWorker:
        return self._local

    def remote_workers(self) -> list[Any]:
        return list(self._remote)

    def add_workers(self, num_workers: int) -> None:
        """Start more actors, with the local worker's weights, and do not wait for them."""
        num_workers = integer(0).apply("num_workers", num_workers)
        if not num_workers:
            return
        api = self._api = runtime.current()
        cpus, total = self._config["num_cpus_per_worker"], len(self._remote) + num_workers
        if cpus and cpus * total > (available := api.cluster_resources().get("CPU", 0)) + 1e-9:
            raise ConfigError(
                f"{total} workers with num_cpus_per_worker={cpus} need {cpus * total:g} CPUs, "
                f"but the runtime has {available:g}"
            )
        actor_class = RolloutWorker.as_remote(num_cpus=cpus)
        weights = api.put(self._local.get_weights())
        for _ in range(num_workers):
            worker = self._make_worker(actor_class.remote)
            self._remote.append(worker)
            self._starting.append(worker.set_weights.remote(weights))

    def wait_until_ready(self) -> None:
        """Block until every actor has started, and raise the error of one that could not."""
        starting, self._starting = self._starting, []
        self._get(starting)

    def foreach_worker(self, func: Callable[[RolloutWorker], T]) -> list[T]:
        """`func(worker)` for each worker, the local one first."""
        return [func(self._local), *self._get([w.apply.remote(func) for w in self._remote])]

    def foreach_worker_with_index(self, func: Callable[[RolloutWorker, int], T]) -> list[T]:
        return self.foreach_worker(lambda worker: func(worker, worker.worker_index))

    def stop(self) -> None:
        """Close every env and end the actors."""
        api, workers = self._api, self._remote
        self._remote, self._starting = [], []
        try:
            if workers and api is not None and api.is_initialized():
                end_actors(api, workers)
        finally:
            self._local.stop()

    def _get(self, refs: list[Any]) -> list[Any]:
        return self._api.get(refs) if self._api and refs else []

    def _make_worker(self, construct: Callable[..., Any]) -> Any:
        config = self._config
        return construct(
            self._env_creator,
            self._policy,
            batch_steps=config["sample_batch_size"],
            batch_mode=config["batch_mode"],
            episode_horizon=config["horizon"],
            num_envs=config["num_envs_per_worker"],
            env_config=config["env_config"],
            policy_config=config,
            worker_index=next(self._indices),
        )


def end_actors(api: ModuleType, workers: list[Any]) -> None:
    try:
        closing = [worker.stop.remote() for worker in workers]
        closed, _ = api.wait(closing, num_returns=len(closing), timeout=_SECONDS_TO_CLOSE_ENVS)
        for ref in closed:
            with suppress(api.exceptions.RayActorError):
                api.get(ref)
    finally:
        for worker in workers:
            api.kill(worker)
