"""A lasting set of runners. Each has at most one call in flight, and the first to end is taken."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rl import runtime
from rl.envs.creation import Env, EnvCreator, close_env
from rl.manager.agent import Agent
from rl.manager.runner import Rollout, draw_seed, make_env
from rl.sample_batch import SampleBatch
from rl.seeding import Stream, generator, seed_globals
from rl.supervision.supervisor import end_actors


@dataclass(frozen=True)
class Job:
    """What stays the same for a runner's whole life."""

    make_agent: Callable[..., Agent]
    env_creator: EnvCreator
    returns: Sequence[str]
    gamma: float
    num_steps: int | None
    num_episodes: int
    seed: int | None


@dataclass(frozen=True, eq=False)
class Settings:
    """What a user may change between calls. Each change makes a new object."""

    weights: Any
    epsilon: float
    temperature: float
    env_kwargs: Mapping[str, Any]
    env_version: int = 0


class Runner:
    def __init__(self, job: Job, worker_index: int) -> None:
        self._job, self._worker_index = job, worker_index
        self._rng = generator(job.seed, Stream.ENVS, worker_index)
        self._agent = job.make_agent(seed=draw_seed(self._rng))
        self._env: Env | None = None
        self._env_version: int | None = None

    def collect(self, settings: Settings | None) -> SampleBatch:
        """One call's rows. `settings` is None if they are those of the last call."""
        if settings is not None:
            self._apply(settings)
        if self._job.num_steps:
            return self._rollout.steps(self._job.num_steps)
        return self._rollout.episodes(self._job.num_episodes)

    def stop(self) -> None:
        env, self._env, self._env_version = self._env, None, None
        if env is not None:
            close_env(env)

    def _apply(self, settings: Settings) -> None:
        job, agent, index = self._job, self._agent, self._worker_index
        agent.set_weights(settings.weights)
        agent.set_epsilon(settings.epsilon)
        agent.set_temperature(settings.temperature)
        if settings.env_version != self._env_version:
            self.stop()
            env = self._env = make_env(job.env_creator, settings.env_kwargs, index)
            self._rollout = Rollout(
                agent, env, self._rng, job.returns, job.gamma, worker_index=index
            )
            self._env_version = settings.env_version


class _RunnerActor(Runner):
    """A runner that has a process to itself."""

    def __init__(self, job: Job, worker_index: int) -> None:
        if job.seed is not None:
            seed_globals(job.seed, worker_index)
        super().__init__(job, worker_index)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)


class LocalPool:
    """One runner in this process."""

    def __init__(self, job: Job, worker_index: int = 1) -> None:
        self._runner = Runner(job, worker_index)
        self._applied: Settings | None = None

    def gather(self, settings: Settings, into: list[SampleBatch]) -> None:
        applied, self._applied = self._applied, None
        into.append(self._runner.collect(None if applied is settings else settings))
        self._applied = settings

    def close(self) -> None:
        self._runner.stop()


class ActorPool:
    def __init__(self, job: Job, size: int, min_returns: int, timeout: float | None) -> None:
        self._min_returns, self._timeout = min_returns, timeout
        self._api = runtime.current()
        actor_class = runtime.actor_class(_RunnerActor, num_cpus=0, scheduling_strategy="SPREAD")
        self._actors = [
            runtime.with_own_arrays(actor_class.remote)(job, index + 1) for index in range(size)
        ]
        # By a runner's position: its call with that call's settings, and the settings that it has.
        self._calls: dict[int, tuple[Any, Settings]] = {}
        self._applied: dict[int, Settings] = {}
        self._shared: Settings | None = None
        self._shared_ref: Any = None

    def gather(self, settings: Settings, into: list[SampleBatch]) -> None:
        """Restart the idle runners, wait once, and add the rows that were made with `settings`."""
        for position in range(len(self._actors)):
            if position not in self._calls:
                self._start(position, settings)
        # Oldest call first: `wait` favours the front of its list, which must not starve the rest.
        positions = {ref: position for position, (ref, _) in self._calls.items()}
        ready, _ = self._api.wait(
            list(positions), num_returns=self._min_returns, timeout=self._timeout
        )
        for position in sorted(positions[ref] for ref in ready):
            ref, used = self._calls.pop(position)
            self._applied.pop(position, None)
            if used.env_version != settings.env_version:
                # The fault of an env that has been replaced is no reason to fail this call.
                with suppress(self._api.exceptions.RayTaskError):
                    self._api.get(ref)
                continue
            batch = self._api.get(ref)
            self._applied[position] = used
            if used is settings:
                into.append(batch)

    def close(self) -> None:
        actors, self._actors = self._actors, []
        try:
            if actors and self._api.is_initialized():
                end_actors(self._api, actors)
        finally:
            self._calls, self._shared, self._shared_ref = {}, None, None

    def _start(self, position: int, settings: Settings) -> None:
        if self._shared is not settings:
            self._shared_ref, self._shared = self._api.put(settings), settings
        new_settings = None if self._applied.get(position) is settings else self._shared_ref
        self._calls[position] = self._actors[position].collect.remote(new_settings), settings
