"""The rollout loop: a policy steps several envs in lockstep, writing into whole columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from rl.errors import ConfigError
from rl.policy.base import Policy
from rl.rollout.envs import Env, clip_actions
from rl.rollout.metrics import EpisodeMetrics
from rl.sample_batch import SampleBatch
from rl.seeding import Stream, generator


@dataclass(slots=True)
class _Episode:
    id: int
    length: int = 0
    reward: float = 0.0
    # Rows from earlier calls, kept back until the episode is whole.
    held: list[SampleBatch] = field(default_factory=list)


class Sampler:
    """Episodes carry on from one call to the next. Config keys: `seed`, `clip_*`."""

    def __init__(
        self,
        envs: Sequence[Env],
        policy: Policy,
        horizon: int | None,
        config: Mapping[str, Any],
    ) -> None:
        self._envs, self._policy, self._horizon = envs, policy, horizon
        self._clip_actions, self._clip_rewards = config["clip_actions"], config["clip_rewards"]
        self._action_space = envs[0].action_space
        self._obs = _rows_of(envs[0].observation_space, "observation", len(envs))
        self._actions = _rows_of(self._action_space, "action", len(envs))
        self._rngs = [
            generator(config["seed"], Stream.ENVS, config["worker_index"], index)
            for index in range(len(envs))
        ]
        # A random first id keeps the episodes of different workers apart.
        self._episode_ids = count(int(self._rngs[0].integers(2**62)))
        self._episodes: list[_Episode] = []
        self._finished: list[EpisodeMetrics] = []

    def fragments(self, steps: int) -> list[SampleBatch]:
        """Step every env `steps` times. Each batch is consecutive rows of one episode."""
        return [fragment for _, fragment in self._split(self._run(steps))]

    def whole_episodes(self, rows: int) -> list[SampleBatch]:
        """Step until episodes with at least `rows` rows have ended, and return each of them."""
        episodes: list[SampleBatch] = []
        steps = -(-rows // len(self._envs))
        while (missing := rows - sum(episode.count for episode in episodes)) > 0:
            self._start()
            held = [episode.held for episode in self._episodes]
            for index, fragment in self._split(self._run(steps, stop_after_rows=missing)):
                held[index].append(fragment)
                if fragment["dones"][-1]:
                    episodes.append(SampleBatch.concat_samples(held[index]))
                    held[index] = self._episodes[index].held = []
        return episodes

    def take_finished(self) -> list[EpisodeMetrics]:
        finished, self._finished = self._finished, []
        return finished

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
            if np.size(result[0]) != self._obs[index].size:
                raise ValueError(
                    f"{env}.reset() gave an observation of shape {np.shape(result[0])}, "
                    f"but its space is {env.observation_space}"
                )
            self._obs[index] = result[0]
            episodes.append(_Episode(next(self._episode_ids)))
        self._episodes = episodes

    def _run(self, steps: int, stop_after_rows: float = np.inf) -> dict[str, np.ndarray]:
        """Columns indexed by [env, step], cut short once so many rows' episodes have ended."""
        self._start()
        episodes, horizon = self._episodes, self._horizon
        shape = (len(self._envs), steps)
        obs, new_obs = _over_time(self._obs, steps), _over_time(self._obs, steps)
        actions = _over_time(self._actions, steps)
        rewards, infos = np.empty(shape, np.float32), np.empty(shape, object)
        terminateds, truncateds = np.zeros(shape, bool), np.zeros(shape, bool)
        eps_id, times = np.empty(shape, np.int64), np.empty(shape, np.int64)
        extras: dict[str, np.ndarray] = {}

        taken = ended_rows = 0
        while taken < steps and ended_rows < stop_after_rows:
            t, taken = taken, taken + 1
            obs[:, t] = self._obs
            actions[:, t], env_actions, extra = self._act()
            for name, values in extra.items():
                if t == 0:
                    extras[name] = _over_time(np.asarray(values), steps)
                extras[name][:, t] = values

            for i, env in enumerate(self._envs):
                episode = episodes[i]
                observation, reward, terminated, truncated, info = env.step(env_actions[i])
                at = (i, t)
                new_obs[at], rewards[at], infos[at] = observation, reward, info
                eps_id[at], times[at] = episode.id, episode.length
                episode.length += 1
                episode.reward += float(reward)
                truncated = truncated or (episode.length == horizon and not terminated)
                if terminated or truncated:
                    terminateds[at], truncateds[at] = terminated, truncated
                    ended_rows += episode.length
                    self._finished.append(EpisodeMetrics(episode.length, episode.reward))
                    episodes[i] = _Episode(next(self._episode_ids))
                    observation, _ = env.reset()
                self._obs[i] = observation

        columns = {
            "obs": obs,
            "new_obs": new_obs,
            "actions": actions,
            "rewards": self._clipped(rewards[:, :taken]),
            "terminateds": terminateds,
            "truncateds": truncateds,
            "dones": terminateds | truncateds,
            "infos": infos,
            "eps_id": eps_id,
            "t": times,
            **extras,
        }
        return {name: column[:, :taken] for name, column in columns.items()}

    def _act(self) -> tuple[np.ndarray, Any, Mapping[str, Any]]:
        """The actions to record, those to give the envs, and the policy's extra columns."""
        chosen, states, extra = self._policy.compute_actions(self._obs.copy(), [])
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

    def _split(self, columns: Mapping[str, np.ndarray]) -> Iterator[tuple[int, SampleBatch]]:
        """Each env's index with each of its episode fragments."""
        for index in range(len(self._envs)):
            rows = SampleBatch({name: column[index] for name, column in columns.items()})
            for fragment in rows.split_by_episode():
                yield index, fragment


def _rows_of(space: Any, kind: str, rows: int) -> np.ndarray:
    if space.shape is None or space.dtype is None:
        raise ConfigError(f"unsupported {kind} space {space}: use Box or Discrete")
    return np.zeros((rows, *space.shape), space.dtype)


def _over_time(rows: np.ndarray, steps: int) -> np.ndarray:
    return np.empty((len(rows), steps, *rows.shape[1:]), rows.dtype)
