"""A policy with its envs: the unit that runs in each actor, and once in the driver."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from rl import runtime
from rl.config import BATCH_MODE, check_common
from rl.envs.creation import EnvLike, as_env_creator
from rl.envs.games import BaseEnv, GameList
from rl.envs.pool import EnvPool
from rl.errors import suggestion
from rl.learning.device import resolve_device
from rl.policy.base import DEFAULT_POLICY_ID, Policy
from rl.policy.protocols import SharesLearnedState, takes_whole_batches
from rl.rollout import postprocessing
from rl.rollout.game_sampler import GameSampler
from rl.rollout.metrics import Metrics
from rl.rollout.roster import Roster, full_config
from rl.rollout.sampler import Sampler
from rl.rules import DICT, integer, optional
from rl.sample_batch import Batch, MultiAgentBatch, SampleBatch, by_policy
from rl.seeding import get_global_state, seed_globals, seed_torch_if_owed, set_global_state

T = TypeVar("T")


class RolloutWorker:
    """Samples experience with its policies, and passes learning calls on to them.

    `env_creator` is a function of the env config, an env class or a gymnasium id. `policy` is a
    class; it gets `policy_config` merged over its `default_config`, with `worker_index` added.
    From that config the worker itself takes `seed`, `clip_actions`, `clip_rewards`, `device`,
    `learner_threads`, `observation_filter`, the settings of envs, `callbacks`, over which
    `callbacks` is merged, and `multiagent`, whose `policies` may also be given as `policy`.

    With `lazy_envs`, it makes one env, for the spaces, and the others only if it samples.
    """

    def __init__(
        self,
        env_creator: EnvLike,
        policy: type[Policy] | Mapping[str, Any],
        *,
        batch_steps: int = 100,
        batch_mode: str = "truncate_episodes",
        episode_horizon: int | None = None,
        num_envs: int = 1,
        env_config: Mapping[str, Any] | None = None,
        policy_config: Mapping[str, Any] | None = None,
        worker_index: int = 0,
        callbacks: Mapping[str, Any] | None = None,
        policy_mapping_fn: Callable[[Any], str] | None = None,
        policies_to_train: Sequence[str] | None = None,
        lazy_envs: bool = False,
    ) -> None:
        self.batch_steps = integer(1).apply("batch_steps", batch_steps)
        self.batch_mode = BATCH_MODE.apply("batch_mode", batch_mode)
        self.num_envs = integer(1).apply("num_envs", num_envs)
        self.worker_index = integer(0).apply("worker_index", worker_index)
        self._horizon = optional(integer(1)).apply("episode_horizon", episode_horizon)
        env_config = optional(DICT).apply("env_config", env_config) or {}
        agents: dict[str, Any] = {
            "policy_mapping_fn": policy_mapping_fn,
            "policies_to_train": policies_to_train,
        }
        if isinstance(policy, Mapping):
            agents["policies"], policy = policy, Policy
        config = self.policy_config = full_config(policy, policy_config)
        config["worker_index"] = self.worker_index
        config["callbacks"].update(optional(DICT).apply("callbacks", callbacks) or {})
        config["multiagent"].update({key: it for key, it in agents.items() if it is not None})
        check_common(config)
        config["device"] = "cpu" if self.worker_index else resolve_device(config["device"])
        if config["seed"] is not None:
            seed_globals(config["seed"], self.worker_index)

        self._envs = EnvPool(as_env_creator(env_creator), env_config, config)
        self._lacks_envs = lazy_envs and self.num_envs > 1
        try:
            self._envs.grow(1 if lazy_envs else self.num_envs)
            self._roster = Roster(policy, config, self._env_spaces())
            self._sampler = self._new_sampler(config)
        except BaseException:
            self.stop()
            raise
        self.env, self.is_multi_agent = self._envs.members[0], self._envs.has_agents
        self.policy_map, self.filters = self._roster.policies, self._roster.filters
        self.spaces, self.policies_to_train = self._roster.spaces, self._roster.to_train
        self.policy_configs = self._roster.configs
        if not lazy_envs:
            self._adopt_env_count(getattr(policy, "default_config", {}))
        if torch := sys.modules.get("torch"):
            seed_torch_if_owed()
            # A user's torch policy must round alike whatever thread count the runtime has set.
            torch.set_num_threads(1 if self.worker_index else config["learner_threads"])

    @classmethod
    def as_remote(cls, num_cpus: float | None = None, num_gpus: float | None = None) -> Any:
        """The actor class, on the runtime in use. Its actors claim no CPU unless told to."""
        return runtime.actor_class(
            cls,
            num_returns={"sample_with_count": 2},
            num_cpus=num_cpus or 0,
            num_gpus=num_gpus,
            scheduling_strategy="SPREAD",
        )

    def sample(self) -> Any:
        """`batch_steps * num_envs` steps; with "complete_episodes", at least that many.

        It gives a `SampleBatch`, or for an env of several agents a `MultiAgentBatch`.
        """
        self._ready_envs()
        steps, whole = self.batch_steps * self.num_envs, self.batch_mode == "complete_episodes"
        if isinstance(self._sampler, GameSampler):
            batch = self._sample_games(self._sampler, steps, whole)
        else:
            batch = self._sample_single_agent(self._sampler, steps, whole)
        if callback := self.policy_config["callbacks"]["on_sample_end"]:
            callback({"worker": self, "samples": batch})
        return batch

    def play_greedily(self, episodes: int, seed: int) -> Iterator[Metrics]:
        """Exactly so many whole episodes. This resets the envs, so it does not mix with `sample`.

        Each env's share is fixed beforehand: taking the first to end would favour short episodes.
        """
        return self._play_episodes(episodes, seed, explore=False)

    def _play_episodes(self, episodes: int, seed: int, explore: bool) -> Iterator[Metrics]:
        """As `play_greedily`, for a trainer's evaluation, which may explore."""
        self._ready_envs()
        shares = [len(range(index, episodes, self.num_envs)) for index in range(self.num_envs)]
        if self._envs.is_vector:
            config = {**self.policy_config, "seed": seed}
            yield from self._new_sampler(config, explore).play(shares)
            return
        for index, (env, share) in enumerate(zip(self._envs.members, shares, strict=True)):
            config = {**self.policy_config, "seed": seed + index}
            yield from self._new_sampler(config, explore, env).play([share])

    def sample_with_count(self) -> tuple[Any, int]:
        """On an actor this gives two refs, so that the count can be had without the batch."""
        batch = self.sample()
        return batch, batch.count

    def get_metrics(self) -> list[Metrics]:
        """The episodes that have ended since the last call."""
        return list(self._sampler.take_finished())

    def get_weights(self) -> dict[str, Any]:
        return {name: policy.get_weights() for name, policy in self.policy_map.items()}

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        if not isinstance(weights, Mapping) or weights.keys() - self.policy_map.keys():
            form = ", ".join(f"{name!r}: weights" for name in self.policy_map)
            raise ValueError(f"weights must be given as {{{form}}}")
        for name, policy_weights in weights.items():
            self.policy_map[name].set_weights(policy_weights)

    def get_filters(self) -> dict[str, Any]:
        """A copy of the statistics of each policy's observation filter."""
        return {name: each.get_state() for name, each in self.filters.items()}

    def set_filters(self, states: Mapping[str, Any]) -> None:
        for name, state in states.items():
            self.filters[name].set_state(state)

    def _get_wrapper_statistics(self) -> dict[str, Any]:
        """What the envs' normalising wrappers have learned."""
        return self._envs.get_statistics()

    def _set_wrapper_statistics(self, statistics: Mapping[str, Any], frozen: bool = False) -> None:
        self._envs.set_statistics(statistics, frozen=frozen)

    def get_state(self) -> dict[str, Any]:
        """A copy of the state of the policies, filters, normalising wrappers and generators."""
        return {
            "policies": {name: policy.get_state() for name, policy in self.policy_map.items()},
            "filters": self.get_filters(),
            "wrappers": self._get_wrapper_statistics(),
            "random": {"envs": self._sampler.get_state(), "globals": get_global_state()},
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        for name, policy in self.policy_map.items():
            policy.set_state(state["policies"][name])
        self.set_filters(state["filters"])
        self._set_wrapper_statistics(state.get("wrappers", {}))
        if state["random"] is not None:
            self._resume_sampling(state["random"])

    save, restore = get_state, set_state

    def _get_sampling_state(self) -> dict[str, Any]:
        """What only this worker has: its state without what the learner shares, such as weights."""
        state = self.get_state()
        for name, policy in self.policy_map.items():
            if isinstance(policy, SharesLearnedState) and isinstance(state["policies"][name], dict):
                for key in policy._learned_state_keys:
                    state["policies"][name].pop(key, None)
        return {"policies": state["policies"], "random": state["random"]}

    def _set_sampling_state(self, state: Mapping[str, Any]) -> None:
        for name, policy in self.policy_map.items():
            saved = state["policies"][name]
            is_part = isinstance(policy, SharesLearnedState) and isinstance(saved, dict)
            policy.set_state({**policy.get_state(), **saved} if is_part else saved)
        self._resume_sampling(state["random"])

    def _resume_sampling(self, random_state: Mapping[str, Any]) -> None:
        self._sampler.set_state(random_state["envs"])
        set_global_state(random_state["globals"])

    def compute_gradients(self, samples: Batch) -> tuple[Any, dict[str, Any]]:
        """Here and below, all that comes from a `MultiAgentBatch` is a dict by policy id."""
        if not isinstance(samples, MultiAgentBatch):
            return self.get_policy().compute_gradients(samples)
        gradients, infos = {}, {}
        for name, rows in self.rows_to_train(samples).items():
            gradients[name], infos[name] = self.policy_map[name].compute_gradients(rows)
        return gradients, infos

    def apply_gradients(self, grads: Any) -> None:
        is_by_policy = isinstance(grads, Mapping) and grads.keys() <= self.policy_map.keys()
        if not (self.is_multi_agent and is_by_policy):
            grads = {DEFAULT_POLICY_ID: grads}
        for name, gradients in grads.items():
            self.get_policy(name).apply_gradients(gradients)

    def learn_on_batch(self, samples: Batch) -> dict[str, Any]:
        if not isinstance(samples, MultiAgentBatch):
            return self.get_policy().learn_on_batch(samples) if self.policies_to_train else {}
        parts = self.rows_to_train(samples)
        return {name: self.policy_map[name].learn_on_batch(rows) for name, rows in parts.items()}

    def rows_to_train(self, samples: Batch) -> dict[str, SampleBatch]:
        """The rows of each of `policies_to_train` that has any."""
        parts = by_policy(samples)
        return {name: parts[name] for name in self.policies_to_train if parts.get(name)}

    def get_policy(self, policy_id: str = DEFAULT_POLICY_ID) -> Policy:
        if policy_id not in self.policy_map:
            raise KeyError(f"no policy {policy_id!r}{suggestion(policy_id, self.policy_map)}")
        return self.policy_map[policy_id]

    def for_policy(self, func: Callable[[Policy], T], policy_id: str = DEFAULT_POLICY_ID) -> T:
        return func(self.get_policy(policy_id))

    def foreach_policy(self, func: Callable[[Policy, str], T]) -> list[T]:
        return [func(policy, name) for name, policy in self.policy_map.items()]

    def foreach_trainable_policy(self, func: Callable[[Policy, str], T]) -> list[T]:
        return [func(self.policy_map[name], name) for name in self.policies_to_train]

    def foreach_env(self, func: Callable[[Any], T]) -> list[T]:
        """If `func` asks a wrapper for what only an env inside has, it is run again on that."""
        return self._envs.for_each(func)

    def apply(self, func: Callable[..., T], *args: Any) -> T:
        return func(self, *args)

    def stop(self) -> None:
        """Close the envs."""
        self._envs.close()

    def _env_spaces(self) -> Any:
        if self._envs.has_agents:
            return self._envs.as_games().first
        envs = self._envs.as_batch(bool(self._horizon))
        return envs.observation_space, envs.action_space

    def _new_sampler(
        self, config: Mapping[str, Any], explore: bool = True, env: Any = None
    ) -> Sampler | GameSampler:
        """A sampler of all the envs, or of `env` alone."""
        roster, horizon = self._roster, self._horizon
        if self._envs.has_agents:
            games = self._envs.as_games() if env is None else GameList([env])
            return GameSampler(games, roster, horizon, config, explore)
        envs = self._envs.as_batch(bool(horizon)) if env is None else [env]
        policy, own_filter = roster.policies[DEFAULT_POLICY_ID], roster.filters[DEFAULT_POLICY_ID]
        return Sampler(envs, policy, horizon, config, own_filter, explore)

    def _adopt_env_count(self, defaults: Mapping[str, Any]) -> None:
        """A factory's vector env has as many envs as it has, whatever was asked for."""
        asked, self.num_envs = self.num_envs, self._sampler.count
        if asked not in (1, self.num_envs, defaults.get("num_envs_per_worker")):
            warnings.warn(
                f"num_envs_per_worker is {asked}, but the factory's vector env has "
                f"{self.num_envs} envs, which are used; a factory can read config.num_envs",
                stacklevel=1,
            )

    def _ready_envs(self) -> None:
        if not self._envs.members:
            raise RuntimeError("this worker has been stopped")
        if self._lacks_envs:
            self._envs.grow(self.num_envs)
            self.env, self._lacks_envs = self._envs.members[0], False
            self._sampler = self._new_sampler(self.policy_config)
        self.num_envs = self._sampler.count

    def _sample_single_agent(self, sampler: Sampler, steps: int, whole: bool) -> SampleBatch:
        policy, callback = self.get_policy(), self.policy_config["callbacks"]["on_postprocess_traj"]
        if whole:
            fragments = sampler.whole_episodes(steps)
        elif not callback and takes_whole_batches(policy):
            processed = policy.postprocess_batch(sampler.rows(self.batch_steps))
            return postprocessing.as_batch(processed, "postprocess_batch")
        else:
            fragments = sampler.fragments(self.batch_steps)
        return SampleBatch.concat_samples(
            postprocessing.postprocessed(
                policy,
                rows,
                callback,
                {"episode": sampler.episode_of(rows)} if callback else {},
                {},
            )
            for rows in fragments
        )

    def _sample_games(self, sampler: GameSampler, steps: int, whole: bool) -> Batch:
        callback = self.policy_config["callbacks"]["on_postprocess_traj"]
        batch = postprocessing.of_games(self.policy_map, *sampler.sample(steps, whole), callback)
        if isinstance(self.env, BaseEnv) and not self.policy_config["multiagent"]["policies"]:
            return MultiAgentBatch.wrap_as_needed(batch.policy_batches, batch.count)
        return batch
