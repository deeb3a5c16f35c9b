"""The rollout loop: a policy steps several envs in lockstep, writing into whole columns."""

from collections.abc import Mapping, Sequence
from itertools import chain, count
from typing import Any

import numpy as np

from rl import observations
from rl.envs.creation import Env, clip_actions
from rl.errors import ConfigError
from rl.policy.base import Policy
from rl.rollout.columns import (
    Columns,
    empty_columns,
    over_time,
    refuse_non_finite,
    split,
    use_filtered,
)
from rl.rollout.episode import Episode
from rl.rollout.filters import MeanStdFilter, NoFilter
from rl.rollout.metrics import EpisodeMetrics, as_numbers
from rl.sample_batch import SampleBatch
from rl.seeding import Stream, generator

_STEPS_PER_CHUNK = 100


class Sampler:
    """Episodes carry on from one call to the next. Config keys: `seed`, `clip_*`, `callbacks`.

    Without `explore`, actions are greedy and the filter learns nothing.
    """

    def __init__(
        self,
        envs: Sequence[Env],
        policy: Policy,
        horizon: int | None,
        config: Mapping[str, Any],
        observation_filter: NoFilter | None = None,
        explore: bool = True,
    ) -> None:
        self._filter = observation_filter if isinstance(observation_filter, MeanStdFilter) else None
        self._keeps_raw = hasattr(policy, "filter_when_learning")
        self._explore = explore
        self._act_options = {} if explore else {"explore": False}
        self._callbacks = {
            name: callback
            for name, callback in config.get("callbacks", {}).items()
            if callback and name not in ("on_sample_end", "on_train_result")
        }
        self._envs, self._policy, self._horizon = envs, policy, horizon
        self._clip_actions, self._clip_rewards = config["clip_actions"], config["clip_rewards"]
        self._action_space = envs[0].action_space
        self._space, self._worker_index = envs[0].observation_space, config["worker_index"]
        self._obs = observations.zeros(self._space, len(envs))
        self._actions = _action_rows(self._action_space, len(envs))
        self._rngs = [
            generator(config["seed"], Stream.ENVS, config["worker_index"], index)
            for index in range(len(envs))
        ]
        # A random first id keeps the episodes of different workers apart.
        self._episode_ids = count(int(self._rngs[0].integers(2**62)))
        self._episodes: list[Episode] = []
        self._finished: list[Episode] = []

    def fragments(self, steps: int, until_episode_ends: bool = False) -> list[SampleBatch]:
        """Step every env `steps` times at most. Each batch is consecutive rows of one episode."""
        columns = self._run(steps, stop_after_rows=1 if until_episode_ends else np.inf)
        return [fragment for _, fragment in split(columns)]

    def whole_episodes(self, rows: int) -> list[SampleBatch]:
        """Step until episodes with at least `rows` rows have ended, and return each of them."""
        episodes: list[SampleBatch] = []
        steps = -(-rows // len(self._envs))
        while (missing := rows - sum(episode.count for episode in episodes)) > 0:
            self._start()
            held = [episode.held for episode in self._episodes]
            for index, fragment in split(self._run(steps, stop_after_rows=missing)):
                held[index].append(fragment)
                if fragment["dones"][-1]:
                    episodes.append(SampleBatch.concat_samples(held[index]))
                    held[index].clear()
                    held[index] = self._episodes[index].held = []
        return episodes

    def one_episode(self) -> EpisodeMetrics:
        """Step a single env to the end of its episode, and keep no rows."""
        while not self._finished:
            self._run(_STEPS_PER_CHUNK, stop_after_rows=1)
        return self.take_finished()[0]

    def take_finished(self) -> list[EpisodeMetrics]:
        finished, self._finished = self._finished, []
        return [
            EpisodeMetrics(episode.length, episode.total_reward, as_numbers(episode.custom_metrics))
            for episode in finished
        ]

    def episode_of(self, fragment: SampleBatch) -> Episode:
        """The episode of rows that were sampled since `take_finished`."""
        episodes = chain(self._episodes, reversed(self._finished))
        return next(episode for episode in episodes if episode.episode_id == fragment["eps_id"][0])

    def get_state(self) -> list[Any]:
        """The state of the generators that seed the envs."""
        return [rng.bit_generator.state for rng in self._rngs]

    def set_state(self, state: Sequence[Any]) -> None:
        """An env's own state cannot be saved, so new episodes begin, from new seeds."""
        for rng, saved in zip(self._rngs, state, strict=False):
            rng.bit_generator.state = saved
        self._episode_ids = count(int(self._rngs[0].integers(2**62)))
        self._episodes, self._finished = [], []

    def _start(self) -> None:
        """Begin the first episodes. Not done at construction: a learner's envs never run."""
        if self._episodes:
            return
        episodes = []
        for index, (env, rng) in enumerate(zip(self._envs, self._rngs, strict=True)):
            env.action_space.seed(int(rng.integers(2**31)))
            result = env.reset(seed=int(rng.integers(2**31)))
            if not (isinstance(result, tuple) and len(result) == 2):
                raise TypeError(f"{env}.reset() must return (observation, info), as in gymnasium")
            self._obs[index] = self._first_row(env, result[0])
            episodes.append(Episode(next(self._episode_ids), latest=(result[0], None, result[1])))
        self._episodes = episodes

    def _first_row(self, env: Env, observation: Any) -> Any:
        """A checked observation. Checking every one would cost as much as a simple env's step."""
        if self._obs.dtype.names:
            if problem := observations.mismatch(self._space, observation):
                raise ValueError(f"{env}.reset() gave an observation that {problem}")
        elif np.size(observation) != self._obs[0].size:
            raise ValueError(
                f"{env}.reset() gave an observation of shape {np.shape(observation)}, "
                f"but its space is {self._space}"
            )
        return observations.as_row(self._space, observation)

    def _run(self, steps: int, stop_after_rows: float = np.inf) -> Columns:
        """Columns indexed by [env, step], cut short once so many rows' episodes have ended."""
        self._start()
        columns = empty_columns(self._obs, self._actions, steps)
        if self._filter:
            columns["filtered"] = over_time(self._filter(self._obs), steps)
        try:
            taken = self._fill(columns, steps, stop_after_rows)
        finally:
            # Also after an error, which a policy or an env may have raised on meeting a NaN.
            refuse_non_finite(columns, self._envs, self._worker_index)
        columns = {name: column[:, :taken] for name, column in columns.items()}
        columns["rewards"] = self._clipped(columns["rewards"])
        columns["dones"] = columns["terminateds"] | columns["truncateds"]
        if self._keeps_raw:
            columns.pop("filtered", None)
        elif self._filter:
            use_filtered(columns, self._filter)
        return columns

    def _fill(self, columns: Columns, steps: int, stop_after_rows: float) -> int:
        """Write steps into `columns`, adding the policy's own. Returns how many were taken."""
        episodes, horizon, has_parts = self._episodes, self._horizon, bool(self._obs.dtype.names)
        obs, new_obs, actions = columns["obs"], columns["new_obs"], columns["actions"]
        rewards, infos = columns["rewards"], columns["infos"]
        eps_id, times = columns["eps_id"], columns["t"]
        watched = bool(self._callbacks)

        taken = ended_rows = 0
        while taken < steps and ended_rows < stop_after_rows:
            t, taken = taken, taken + 1
            obs[:, t] = self._obs
            if watched:
                self._announce_new_episodes()
            if self._filter:
                seen = columns["filtered"][:, t] = self._filter(self._obs, update=self._explore)
            else:
                seen = self._obs.copy()
            actions[:, t], env_actions, extra = self._act(seen)
            for name, values in extra.items():
                if t == 0:
                    columns[name] = over_time(np.asarray(values), steps)
                columns[name][:, t] = values

            for i, env in enumerate(self._envs):
                episode, at = episodes[i], (i, t)
                eps_id[at], times[at] = episode.episode_id, episode.length
                observation, reward, terminated, truncated, info = env.step(env_actions[i])
                episode.length += 1
                episode.total_reward += float(reward)
                if watched:
                    episode.latest = observation, env_actions[i], info
                    self._notify("on_episode_step", env, episode)
                if has_parts:
                    observation = observations.as_row(self._space, observation)
                new_obs[at], rewards[at], infos[at] = observation, reward, info
                truncated = truncated or (episode.length == horizon and not terminated)
                if terminated or truncated:
                    columns["terminateds"][at], columns["truncateds"][at] = terminated, truncated
                    ended_rows += episode.length
                    observation = self._next_episode(i)
                self._obs[i] = observation
        return taken

    def _next_episode(self, index: int) -> Any:
        """End an env's episode, reset the env, and return the row that it then shows."""
        env, ended = self._envs[index], self._episodes[index]
        self._notify("on_episode_end", env, ended)
        if not self._callbacks:
            ended.latest = None, None, None
        self._finished.append(ended)
        observation, info = env.reset()
        self._episodes[index] = Episode(next(self._episode_ids), latest=(observation, None, info))
        return observations.as_row(self._space, observation)

    def _announce_new_episodes(self) -> None:
        """Not done at the reset, because the episode after an evaluation's last never runs."""
        for env, episode in zip(self._envs, self._episodes, strict=True):
            if not episode.length:
                self._notify("on_episode_start", env, episode)

    def _notify(self, name: str, env: Env, episode: Episode) -> None:
        if callback := self._callbacks.get(name):
            callback({"env": env, "policy": self._policy, "episode": episode})

    def _act(self, seen: np.ndarray) -> tuple[np.ndarray, Any, Mapping[str, Any]]:
        """The actions to record, those to give the envs, and the policy's extra columns."""
        chosen, states, extra = self._policy.compute_actions(seen, [], **self._act_options)
        if states is not None and len(states):
            raise NotImplementedError("recurrent policies are not supported: return [] as states")
        actions = np.array(chosen, self._actions.dtype)
        if actions.size != self._actions.size:
            raise ValueError(
                f"compute_actions() gave actions of shape {actions.shape}, but {len(self._envs)} "
                f"env(s) with the space {self._action_space} need {self._actions.shape}"
            )
        actions = actions.reshape(self._actions.shape)
        env_actions = clip_actions(actions, self._action_space) if self._clip_actions else actions
        return actions, env_actions, extra or {}

    def _clipped(self, rewards: np.ndarray) -> np.ndarray:
        limit = self._clip_rewards
        if limit is True:
            return np.sign(rewards)
        return np.clip(rewards, -limit, limit) if limit else rewards


def _action_rows(space: Any, rows: int) -> np.ndarray:
    if space.shape is None or space.dtype is None:
        raise ConfigError(f"unsupported action space {space}: use Box or Discrete")
    return np.zeros((rows, *space.shape), space.dtype)
