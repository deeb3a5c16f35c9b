"""Envs that step together, as a sampler sees them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np

from rl import observations
from rl.envs import checks
from rl.envs.infos import own_copy, recorded_return
from rl.envs.wrappers import recorder_of

_FLAGS = (bool, np.bool_)
_NUMBERS = (float, int, np.floating, np.integer)


class Step(NamedTuple):
    """A row for each env, valid until the next call. An ended episode shows its last state."""

    obs: np.ndarray
    rewards: np.ndarray
    terminateds: np.ndarray
    truncateds: np.ndarray
    infos: list[Any]


class EnvBatch(Protocol):
    """`count` envs with these spaces. `members` are the objects that the user's factory made.

    With `resets_on_next_step`, an env whose episode has ended spends its next step on the reset,
    and ignores that action.
    """

    count: int
    members: Sequence[Any]
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    resets_on_next_step: bool

    def reset(self, rngs: Sequence[np.random.Generator]) -> np.ndarray:
        """The first observations. There is a generator for each member, to seed it."""

    def step(self, actions: np.ndarray) -> Step: ...

    def restart(self, indices: np.ndarray) -> np.ndarray:
        """Begin new episodes in these envs, and give the next observations of all."""

    def own_returns(self, indices: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """The returns of episodes that have just ended, from before any scaling of rewards."""

    def view(self, index: int) -> tuple[Any, Any, Any]:
        """For callbacks: an env, and its latest observation and info as it gave them."""


class EnvList:
    """Plain gymnasium envs, stepped one after another.

    `must_travel` says that the infos will be sent to another process.
    """

    resets_on_next_step = False

    def __init__(self, envs: Sequence[Any], must_travel: bool = False) -> None:
        checks.check_spaces(envs)
        self.members, self.count, self._must_travel = envs, len(envs), must_travel
        self.observation_space: gym.Space[Any] = envs[0].observation_space
        self.action_space: gym.Space[Any] = envs[0].action_space
        self._as_row = checks.row_maker(self.observation_space)
        self._recorders = [recorder_of(env) for env in envs]
        self._given: list[Any] = [None] * self.count
        self._step = Step(
            observations.zeros(self.observation_space, self.count),
            np.zeros(self.count),
            np.zeros(self.count, bool),
            np.zeros(self.count, bool),
            [None] * self.count,
        )

    def reset(self, rngs: Sequence[np.random.Generator]) -> np.ndarray:
        for index, (env, rng) in enumerate(zip(self.members, rngs, strict=True)):
            env.action_space.seed(int(rng.integers(2**31)))
            self._take_first(index, env.reset(seed=int(rng.integers(2**31))))
        return self._step.obs

    def step(self, actions: np.ndarray) -> Step:
        rows, rewards, terminateds, truncateds, infos = self._step
        has_parts, as_row, given = actions.dtype.names, self._as_row, self._given
        for i, env in enumerate(self.members):
            action = actions[i]
            if has_parts:
                action = observations.as_value(self.action_space, action)
            result = env.step(action)
            try:
                observation, reward, terminated, truncated, info = result
            except (TypeError, ValueError):
                raise checks.bad_step(env, result) from None
            try:
                rows[i] = as_row(observation)
            except checks.Breach as breach:
                raise breach.by(f"{env}.step()") from None
            if not isinstance(reward, _NUMBERS):
                reward = checks.one_number(env, "its reward", reward)
            if not (isinstance(terminated, _FLAGS) and isinstance(truncated, _FLAGS)):
                terminated = checks.one_number(env, "terminated", _or_false(terminated))
                truncated = checks.one_number(env, "truncated", _or_false(truncated))
            rewards[i], terminateds[i], truncateds[i] = reward, terminated, truncated
            infos[i], given[i] = own_copy(info, self._must_travel), (observation, info)
        return self._step

    def restart(self, indices: np.ndarray) -> np.ndarray:
        for index in indices.tolist():
            self._take_first(index, self.members[index].reset())
        return self._step.obs

    def own_returns(self, indices: np.ndarray, sums: np.ndarray) -> np.ndarray:
        return with_recorded_returns(sums, indices, self._recorders, self._step.infos)

    def view(self, index: int) -> tuple[Any, Any, Any]:
        observation, info = self._given[index]
        return self.members[index], observation, info

    def _take_first(self, index: int, result: Any) -> None:
        env = self.members[index]
        observation, _ = self._given[index] = checks.reset_result(env, result)
        try:
            self._step.obs[index] = self._as_row(observation)
        except checks.Breach as breach:
            raise breach.by(f"{env}.reset()") from None


def with_recorded_returns(
    sums: np.ndarray, indices: np.ndarray, recorders: Sequence[Any], infos: Sequence[Any]
) -> np.ndarray:
    """`sums`, in which each env's own record of its return, if it has one, replaces the sum."""
    for place, index in enumerate(indices.tolist()):
        if recorder := recorders[index]:
            # Not from the info, which lacks it when `horizon` ends the episode.
            sums[place : place + 1] = recorder.episode_returns
        elif (recorded := recorded_return(infos[index])) is not None:
            sums[place : place + 1] = recorded
    return sums


def _or_false(flag: Any) -> Any:
    return False if flag is None else flag
