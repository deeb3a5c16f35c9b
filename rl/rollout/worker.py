"""A policy with its envs: the unit that runs in each actor, and once in the driver."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from rl import runtime
from rl.config import BATCH_MODE, check_common, merge, with_common_config
from rl.envs.creation import Env, EnvContext, EnvLike, as_env_creator, close_env
from rl.errors import ConfigError
from rl.learning.device import resolve_device
from rl.policy.base import DEFAULT_POLICY_ID, Policy
from rl.rollout.filters import make_filter
from rl.rollout.metrics import EpisodeMetrics
from rl.rollout.sampler import Sampler
from rl.rules import DICT, integer, optional
from rl.sample_batch import SampleBatch
from rl.seeding import get_global_state, seed_globals, set_global_state

T = TypeVar("T")


class RolloutWorker:
    """Samples experience with a policy, and passes learning calls on to that policy.

    `env_creator` is a function of the env config, an env class or a gymnasium id. `policy` is a
    class; it gets `policy_config` merged over its `default_config`, with `worker_index` added.
    From that config the worker itself takes `seed`, `clip_actions`, `clip_rewards`, `device`,
    `learner_threads`, `observation_filter` and `callbacks`, over which `callbacks` is merged.
    """

    def __init__(
        self,
        env_creator: EnvLike,
        policy: type[Policy],
        *,
        batch_steps: int = 100,
        batch_mode: str = "truncate_episodes",
        episode_horizon: int | None = None,
        num_envs: int = 1,
        env_config: Mapping[str, Any] | None = None,
        policy_config: Mapping[str, Any] | None = None,
        worker_index: int = 0,
        callbacks: Mapping[str, Any] | None = None,
    ) -> None:
        self.batch_steps = integer(1).apply("batch_steps", batch_steps)
        self.batch_mode = BATCH_MODE.apply("batch_mode", batch_mode)
        self.num_envs = integer(1).apply("num_envs", num_envs)
        self.worker_index = integer(0).apply("worker_index", worker_index)
        self._horizon = horizon = optional(integer(1)).apply("episode_horizon", episode_horizon)
        env_config = optional(DICT).apply("env_config", env_config) or {}
        config = self.policy_config = full_config(policy, policy_config)
        config["worker_index"] = self.worker_index
        if callbacks is not None:
            config["callbacks"].update(DICT.apply("callbacks", callbacks))
            check_common(config)
        config["device"] = "cpu" if self.worker_index else resolve_device(config["device"])
        if config["seed"] is not None:
            seed_globals(config["seed"], self.worker_index)

        make_env = as_env_creator(env_creator)
        self._envs: list[Env] = []
        try:
            for index in range(self.num_envs):
                context = EnvContext(merge(env_config, {}), self.worker_index, index)
                self._envs.append(make_env(context))
            self.env = self._envs[0]
            self._filter = make_filter(config["observation_filter"], self.env.observation_space)
            self._policy = policy(self._filter.space, self.env.action_space, config)
            if hasattr(self._policy, "filter_when_learning"):
                self._policy.filter_when_learning(self._filter)
            self._sampler = Sampler(self._envs, self._policy, horizon, config, self._filter)
        except BaseException:
            self.stop()
            raise
        self.policy_map = {DEFAULT_POLICY_ID: self._policy}
        self.filters = {DEFAULT_POLICY_ID: self._filter}
        if torch := sys.modules.get("torch"):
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

    def sample(self) -> SampleBatch:
        """`batch_steps * num_envs` rows; with "complete_episodes", at least that many."""
        if not self._envs:
            raise RuntimeError("this worker has been stopped")
        if self.batch_mode == "complete_episodes":
            fragments = self._sampler.whole_episodes(self.batch_steps * self.num_envs)
        else:
            fragments = self._sampler.fragments(self.batch_steps)
        batch = SampleBatch.concat_samples(map(self._postprocess, fragments))
        if callback := self.policy_config["callbacks"]["on_sample_end"]:
            callback({"worker": self, "samples": batch})
        return batch

    def play_greedily(self, episodes: int, seed: int) -> Iterator[EpisodeMetrics]:
        """Exactly so many whole episodes. This resets the envs, so it does not mix with `sample`.

        Each env's share is fixed beforehand: taking the first to end would favour short episodes.
        """
        if not self._envs:
            raise RuntimeError("this worker has been stopped")
        for index, env in enumerate(self._envs):
            config = {**self.policy_config, "seed": seed + index}
            sampler = Sampler([env], self._policy, self._horizon, config, self._filter, False)
            for _ in range(index, episodes, self.num_envs):
                yield sampler.one_episode()

    def sample_with_count(self) -> tuple[SampleBatch, int]:
        """On an actor this gives two refs, so that the count can be had without the batch."""
        batch = self.sample()
        return batch, batch.count

    def get_metrics(self) -> list[EpisodeMetrics]:
        """The episodes that have ended since the last call."""
        return self._sampler.take_finished()

    def get_weights(self) -> dict[str, Any]:
        return {name: policy.get_weights() for name, policy in self.policy_map.items()}

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        if not isinstance(weights, Mapping) or weights.keys() - self.policy_map.keys():
            raise ValueError(f"weights must be given as {{{DEFAULT_POLICY_ID!r}: weights}}")
        for name, policy_weights in weights.items():
            self.policy_map[name].set_weights(policy_weights)

    def get_filters(self) -> dict[str, Any]:
        """A copy of the observation filter's statistics, as `{"default_policy": state}`."""
        return {name: each.get_state() for name, each in self.filters.items()}

    def set_filters(self, states: Mapping[str, Any]) -> None:
        for name, state in states.items():
            self.filters[name].set_state(state)

    def get_state(self) -> dict[str, Any]:
        """A copy of the state of the policy, the filters and the random generators."""
        return {
            "policies": {name: policy.get_state() for name, policy in self.policy_map.items()},
            "filters": self.get_filters(),
            "random": {"envs": self._sampler.get_state(), "globals": get_global_state()},
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        for name, policy in self.policy_map.items():
            policy.set_state(state["policies"][name])
        self.set_filters(state["filters"])
        if state["random"] is not None:
            self._resume_sampling(state["random"])

    save, restore = get_state, set_state

    def _get_sampling_state(self) -> dict[str, Any]:
        """The state without what the learner has as well."""
        state = self.get_state()
        for name, policy in self.policy_map.items():
            for key in getattr(policy, "_learned_state_keys", ()):
                if isinstance(state["policies"][name], dict):
                    state["policies"][name].pop(key, None)
        return {"policies": state["policies"], "random": state["random"]}

    def _set_sampling_state(self, state: Mapping[str, Any]) -> None:
        for name, policy in self.policy_map.items():
            saved = state["policies"][name]
            is_part = hasattr(policy, "_learned_state_keys") and isinstance(saved, dict)
            policy.set_state({**policy.get_state(), **saved} if is_part else saved)
        self._resume_sampling(state["random"])

    def _resume_sampling(self, random_state: Mapping[str, Any]) -> None:
        self._sampler.set_state(random_state["envs"])
        set_global_state(random_state["globals"])

    def compute_gradients(self, samples: SampleBatch) -> tuple[Any, dict[str, Any]]:
        return self._policy.compute_gradients(samples)

    def apply_gradients(self, grads: Any) -> None:
        self._policy.apply_gradients(grads)

    def learn_on_batch(self, samples: SampleBatch) -> dict[str, Any]:
        return self._policy.learn_on_batch(samples)

    def get_policy(self, policy_id: str = DEFAULT_POLICY_ID) -> Policy:
        return self.policy_map[policy_id]

    def for_policy(self, func: Callable[[Policy], T], policy_id: str = DEFAULT_POLICY_ID) -> T:
        return func(self.policy_map[policy_id])

    def foreach_policy(self, func: Callable[[Policy, str], T]) -> list[T]:
        return [func(policy, name) for name, policy in self.policy_map.items()]

    def foreach_trainable_policy(self, func: Callable[[Policy, str], T]) -> list[T]:
        return self.foreach_policy(func)

    def foreach_env(self, func: Callable[[Env], T]) -> list[T]:
        return [func(env) for env in self._envs]

    def apply(self, func: Callable[..., T], *args: Any) -> T:
        return func(self, *args)

    def stop(self) -> None:
        """Close the envs."""
        envs, self._envs = self._envs, []
        for env in envs:
            close_env(env)

    def _postprocess(self, fragment: SampleBatch) -> SampleBatch:
        callback = self.policy_config["callbacks"]["on_postprocess_traj"]
        if not callback:
            return self._processed_by_policy(fragment)
        episode = self._sampler.episode_of(fragment)
        processed = self._processed_by_policy(fragment.copy())
        callback({"episode": episode, "pre_batch": fragment, "post_batch": processed})
        return processed

    def _processed_by_policy(self, fragment: SampleBatch) -> SampleBatch:
        processed: Any = self._policy.postprocess_trajectory(fragment)
        if processed is None:
            raise TypeError("postprocess_trajectory() must return the batch")
        return processed if isinstance(processed, SampleBatch) else SampleBatch(processed)


def full_config(policy: type[Policy], config: Mapping[str, Any] | None) -> dict[str, Any]:
    """`config` over the policy's defaults over the common keys. It may add keys of its own."""
    if not callable(policy):
        raise ConfigError(f"policy must be a Policy class, not {policy!r}")
    defaults = with_common_config(getattr(policy, "default_config", {}))
    return check_common(merge(defaults, config or {}))
