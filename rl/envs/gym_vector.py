"""A gymnasium vector env in any of its autoreset modes, or envpool's, as an `EnvBatch`."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np

from rl import observations
from rl.envs import checks
from rl.envs.batch import Step
from rl.envs.infos import STATISTICS_KEYS, by_env, recorded_return
from rl.envs.wrappers import layers, recorder_of, singles_of
from rl.errors import ConfigError

_FINAL_KEYS = ("final_obs", "_final_obs", "final_info", "_final_info")


def is_vector_env(env: object) -> bool:
    return isinstance(env, gym.vector.VectorEnv) or _is_envpool(env)


class GymVector:
    """It keeps two sets of observations and infos, which differ where an episode has just ended.

    `_shown` and `_infos` have the episode's last state. `_next` and `_next_infos` have what the
    next step starts from.
    """

    def __init__(self, env: Any, has_horizon: bool, must_travel: bool) -> None:
        self.members: Sequence[Any] = [env]
        self._env, self._core, self._must_travel = env, layers(env)[-1], must_travel
        checks.refuse_shared(singles_of(env))
        self._mode = _autoreset_mode(env)
        self.resets_on_next_step = self._mode == "NextStep"
        self.count = _count(env, self._core)
        self.observation_space: gym.Space[Any] = _single_space(env, "observation_space")
        self.action_space: gym.Space[Any] = _single_space(env, "action_space")
        if has_horizon:
            if self._mode != "Disabled" and not _resets_by_mask(env):
                raise ConfigError(
                    f"horizon cannot end the episodes of {env}, which resets its envs itself; "
                    "give the env a limit of its own, such as max_episode_steps in env_config"
                )
            # An episode that is cut off needs a reset by mask, so every episode gets one.
            self.resets_on_next_step = False
        self._as_column = checks.row_maker(self.observation_space, (self.count,))
        self._as_row = checks.row_maker(self.observation_space)

    def reset(self, rngs: Sequence[np.random.Generator]) -> np.ndarray:
        self._env.action_space.seed(int(rngs[0].integers(2**31)))
        seed = int(rngs[0].integers(2**31 - self.count))
        # envpool takes its seed when it is made, and from nowhere else.
        self._take_first(self._env.reset(**({} if _is_envpool(self._core) else {"seed": seed})))
        return self._next

    def step(self, actions: np.ndarray) -> Step:
        env, count = self._env, self.count
        result = env.step(observations.as_value(self.action_space, actions))
        if not (isinstance(result, tuple | list) and len(result) == 5):
            raise checks.bad_step(env, result)
        batch, rewards, terminateds, truncateds, infos = result
        terminateds = checks.numbers(env, "terminations", terminateds, count, bool)
        truncateds = checks.numbers(env, "truncations", truncateds, count, bool)
        self._ended, self._raw_infos = terminateds | truncateds, infos
        self._shown = self._next = self._column(batch, "step")
        self._infos = self._next_infos = self._split(infos)
        if self._mode == "SameStep" and self._ended.any():
            self._show_last_states(infos)
        rewards = checks.numbers(env, "rewards", rewards, count, float)
        return Step(self._shown, rewards, terminateds, truncateds, self._infos)

    def restart(self, indices: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.count, bool)
        mask[indices] = True
        if self._mode == "SameStep":
            mask &= ~self._ended
        if mask.any():
            others = self._next[~mask]
            self._take_first(self._env.reset(options={"reset_mask": mask.copy()}))
            self._next[~mask] = others
        self._shown, self._infos = self._next, self._next_infos
        return self._next

    def own_returns(self, indices: np.ndarray, sums: np.ndarray) -> np.ndarray:
        infos = self._raw_infos if isinstance(self._raw_infos, Mapping) else {}
        # What a single env recorded comes last: it is from beneath the vector wrappers.
        for source, key in product((infos, infos.get("final_info", {})), STATISTICS_KEYS):
            recorded = recorded_return(source, [key])
            if recorded is not None and np.size(recorded) == self.count:
                has_one = np.asarray(source.get(f"_{key}", self._ended))[indices]
                sums[has_one] = np.ravel(recorded)[indices[has_one]]
        if singles := singles_of(self._core):
            for place in np.flatnonzero(~self._ended[indices]):  # cut by horizon, so in no info
                if recorder := recorder_of(singles[indices[place]]):
                    sums[place] = recorder.episode_returns
        return sums

    def view(self, index: int) -> tuple[Any, Any, Any]:
        is_at_hand = isinstance(self._core, gym.vector.SyncVectorEnv)
        observation = observations.as_value(self.observation_space, self._shown[index])
        return self._core.envs[index] if is_at_hand else self._env, observation, self._infos[index]

    def _take_first(self, result: Any) -> None:
        batch, infos = checks.reset_result(self._env, result)
        self._shown = self._next = self._column(batch, "reset")
        self._infos = self._next_infos = self._split(infos)

    def _column(self, batch: Any, method: str) -> np.ndarray:
        try:
            return np.array(self._as_column(batch), order="C")
        except checks.Breach as breach:
            raise breach.by(f"{self._env}.{method}()") from None

    def _split(self, infos: Any) -> list[Any]:
        if not isinstance(infos, Mapping):
            raise TypeError(
                f"{self._env} gave a {type(infos).__name__} as infos, but a vector env must give "
                "one dict; leave out DictInfoToList"
            )
        plain = {key: value for key, value in infos.items() if key not in _FINAL_KEYS}
        return by_env(plain, self.count, self._must_travel)

    def _show_last_states(self, infos: Mapping[str, Any]) -> None:
        if "final_obs" not in infos:
            raise ValueError(
                f"{self._env} resets in the same step, but its infos lack 'final_obs', "
                "the last observation of an episode"
            )
        finals, ended, self._shown = infos["final_obs"], self._ended, self._next.copy()
        if isinstance(finals, list) or getattr(finals, "dtype", None) == np.dtype(object):
            finals = np.fromiter(finals, object, self.count)[ended].tolist()
            self._shown[ended] = self._stacked(finals)
        else:
            self._shown[ended] = self._column(finals, "step")[ended]
        if last_infos := infos.get("final_info"):
            self._infos = np.where(ended, self._split(last_infos), self._infos).tolist()

    def _stacked(self, finals: list[Any]) -> np.ndarray:
        space = self.observation_space
        try:
            if observations.parts(space) is None:
                return np.asarray(checks.row_maker(space, (len(finals),))(finals))
            return np.array(list(map(self._as_row, finals)), self._next.dtype)
        except checks.Breach as breach:
            raise breach.by(f"'final_obs' of {self._env}") from None


def _is_envpool(env: object) -> bool:
    return any(cls.__module__.startswith("envpool.") for cls in type(env).__mro__)


def _autoreset_mode(env: Any) -> str:
    # Sync and async envs write their mode into `metadata`, which a class's envs may share.
    mode = getattr(layers(env)[-1], "autoreset_mode", None)
    mode = mode or getattr(env, "metadata", {}).get("autoreset_mode", "NextStep")
    name = str(getattr(mode, "value", mode))
    if name not in ("NextStep", "SameStep", "Disabled"):
        raise ConfigError(f"{env} has an unknown autoreset_mode {mode!r}")
    return name


def _resets_by_mask(env: Any) -> bool:
    """Vector wrappers take any reset for a reset of all their envs."""
    has_masks = hasattr(gym.vector, "AutoresetMode")
    return has_masks and isinstance(env, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)


def _count(env: Any, core: Any) -> int:
    if not _is_envpool(core):
        return int(env.num_envs)
    if core.config["batch_size"] != len(core) or core.config["max_num_players"] > 1:
        raise ConfigError(
            "an envpool env must have one player, and step all its envs together: "
            "leave out batch_size"
        )
    return len(core)


def _single_space(env: Any, name: str) -> gym.Space[Any]:
    space = getattr(env, f"single_{name}", None)
    if space is None and _is_envpool(env):
        space = getattr(env, name)
    if not isinstance(space, gym.Space):
        raise ConfigError(f"vector env {env} must have a gymnasium space as single_{name}")
    return space
