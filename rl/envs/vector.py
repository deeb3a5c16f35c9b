"""RLlib's interface for envs that step together, and its form as an `EnvBatch`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rl import observations
from rl.envs import checks, wrappers
from rl.envs.batch import Step, with_recorded_returns
from rl.envs.infos import own_copy
from rl.errors import ConfigError

TRUNCATED = "TimeLimit.truncated"


class VectorEnv:
    """`num_envs` envs that step together and are reset one by one. The spaces are one env's."""

    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    num_envs: int

    @staticmethod
    def wrap(
        make_env: Callable[[int], Any] | None = None,
        existing_envs: Sequence[Any] | None = None,
        num_envs: int = 1,
        action_space: gym.Space[Any] | None = None,
        observation_space: gym.Space[Any] | None = None,
    ) -> VectorEnv:
        """Gymnasium envs as one: `existing_envs`, and then `make_env(index)` up to `num_envs`."""
        envs = fill_up(existing_envs or [], make_env, num_envs)
        return _Wrapped(envs, observation_space, action_space)

    def vector_reset(self) -> Any:
        """Reset every env, and return their observations."""
        raise NotImplementedError(f"{type(self).__name__} does not define vector_reset()")

    def reset_at(self, index: int) -> Any:
        """Reset one env, and return its observation."""
        raise NotImplementedError(f"{type(self).__name__} does not define reset_at()")

    def vector_step(self, actions: Any) -> tuple[Any, ...]:
        """`(observations, rewards, dones, infos)`, or gymnasium's five, with a row for each env.

        A done episode counts as terminated, unless its info has a true "TimeLimit.truncated".
        """
        raise NotImplementedError(f"{type(self).__name__} does not define vector_step()")

    def get_unwrapped(self) -> list[Any]:
        """The single envs, if there are any."""
        return []

    def close(self) -> None:
        for env in self.get_unwrapped():
            if hasattr(env, "close"):
                env.close()


def fill_up(envs: Sequence[Any], make_env: Callable[[int], Any] | None, count: int) -> list[Any]:
    if make_env is None:
        if len(envs) < count:
            raise ConfigError(f"{count} envs are asked for, but there is no make_env")
        return list(envs)
    return [*envs, *map(make_env, range(len(envs), count))]


class _Wrapped(VectorEnv):
    """What `VectorEnv.wrap` returns."""

    def __init__(self, envs: list[Any], observation_space: Any, action_space: Any) -> None:
        checks.refuse_shared(envs)
        self.envs, self.num_envs = [wrappers.wrap(env, ()) for env in envs], len(envs)
        self.observation_space = observation_space or envs[0].observation_space
        self.action_space = action_space or envs[0].action_space

    def vector_reset(self, seeds: Sequence[int] | None = None) -> list[Any]:
        return [
            checks.reset_result(env, env.reset(seed=seeds[index] if seeds else None))[0]
            for index, env in enumerate(self.envs)
        ]

    def reset_at(self, index: int) -> Any:
        return checks.reset_result(self.envs[index], self.envs[index].reset())[0]

    def vector_step(self, actions: Any) -> tuple[Any, ...]:
        rows = []
        for env, action in zip(self.envs, actions, strict=True):
            if len(result := env.step(action)) != 5:
                raise checks.bad_step(env, result)
            observation, reward, terminated, truncated, info = result
            if truncated and not terminated:
                info = {**info, TRUNCATED: True}
            rows.append((observation, reward, bool(terminated or truncated), info))
        return tuple(map(list, zip(*rows, strict=True)))

    def get_unwrapped(self) -> list[Any]:
        return self.envs


class VectorBatch:
    """A `VectorEnv` as an `EnvBatch`."""

    resets_on_next_step = False

    def __init__(self, env: VectorEnv, must_travel: bool) -> None:
        checks.check_spaces([env])
        if not isinstance(getattr(env, "num_envs", None), int | np.integer):
            raise ConfigError(f"{type(env).__name__} must have num_envs, the number of its envs")
        self.members: Sequence[Any] = [env]
        self._env, self.count, self._must_travel = env, int(env.num_envs), must_travel
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._as_row = checks.row_maker(self.observation_space)
        self._as_column = checks.row_maker(self.observation_space, (self.count,))
        self._obs = observations.zeros(self.observation_space, self.count)
        self._infos: list[Any] = [{}] * self.count
        singles = env.envs if isinstance(env, _Wrapped) else [None] * self.count
        self._recorders = [wrappers.recorder_of(single) for single in singles]

    def reset(self, rngs: Sequence[np.random.Generator]) -> np.ndarray:
        env = self._env
        if isinstance(env, _Wrapped):
            result: Any = env.vector_reset(rngs[0].integers(2**31, size=self.count).tolist())
        else:
            result = env.vector_reset()
        has_infos = isinstance(result, tuple) and len(result) == 2 and type(result[1]) is list
        self._take(result[0] if has_infos else result, "vector_reset")
        return self._obs

    def step(self, actions: np.ndarray) -> Step:
        env, count, given = self._env, self.count, list(actions)
        if actions.dtype.names:
            given = [observations.as_value(self.action_space, row) for row in given]
        result = env.vector_step(given)
        if not (isinstance(result, tuple | list) and len(result) in (4, 5)):
            raise TypeError(
                f"{env}.vector_step() must return (observations, rewards, dones, infos)"
            )
        self._take(result[0], "vector_step")
        if len(infos := result[-1]) != count:
            raise TypeError(f"{env}.vector_step() must give a list of {count} infos")
        self._infos = own_copy(list(infos), self._must_travel) if any(infos) else [{}] * count
        terminateds = checks.numbers(env, "dones", result[2], count, bool)
        if len(result) == 5:
            truncateds = checks.numbers(env, "truncations", result[3], count, bool)
        else:
            truncateds = np.zeros(count, bool)
            ended = terminateds.nonzero()[0]
            truncateds[ended] = [bool(infos[i] and infos[i].get(TRUNCATED)) for i in ended]
            terminateds &= ~truncateds
        rewards = checks.numbers(env, "rewards", result[1], count, float)
        return Step(self._obs, rewards, terminateds, truncateds, self._infos)

    def restart(self, indices: np.ndarray) -> np.ndarray:
        for index in indices.tolist():
            observation, self._infos[index] = _split_reset(
                self.observation_space, self._env.reset_at(index)
            )
            try:
                self._obs[index] = self._as_row(observation)
            except checks.Breach as breach:
                raise breach.by(f"{self._env}.reset_at()") from None
        return self._obs

    def own_returns(self, indices: np.ndarray, sums: np.ndarray) -> np.ndarray:
        return with_recorded_returns(sums, indices, self._recorders, self._infos)

    def view(self, index: int) -> tuple[Any, Any, Any]:
        singles = self._env.get_unwrapped()
        env = singles[index] if len(singles) == self.count else self._env
        observation = observations.as_value(self.observation_space, self._obs[index].copy())
        return env, observation, self._infos[index]

    def _take(self, batch: Any, method: str) -> None:
        try:
            if not self._obs.dtype.names:
                self._obs[...] = self._as_column(batch)
            elif len(batch) == self.count:
                self._obs[...] = np.array(list(map(self._as_row, batch)), self._obs.dtype)
            else:
                raise checks.Breach(f"for {len(batch)} envs, but it has {self.count}")
        except checks.Breach as breach:
            raise breach.by(f"{self._env}.{method}()") from None


def _split_reset(space: gym.Space[Any], result: Any) -> tuple[Any, Any]:
    """An observation and its info, from a reset that gave both or only the first."""
    is_pair = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)
    if is_pair and not observations.mismatch(space, result[0]):
        return result[0], result[1]
    return result, {}
