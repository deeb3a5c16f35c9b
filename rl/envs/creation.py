"""From the ways of naming an environment to one factory that can travel to a worker."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rl import naming
from rl.errors import ConfigError, unknown


class EnvContext(dict[str, Any]):
    """An `env_config` that also tells which worker's env this is, and which of its envs.

    The indices can be read as attributes or looked up as keys, but are not among the items, so
    `**config` passes only what the user wrote.
    """

    def __init__(self, env_config: Mapping[str, Any], worker_index: int, vector_index: int) -> None:
        super().__init__(env_config)
        self.worker_index = worker_index
        self.vector_index = vector_index

    def __missing__(self, key: str) -> Any:
        return vars(self)[key]

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(key, vars(self).get(key, default))


Env = gym.Env[Any, Any]
EnvCreator = Callable[[EnvContext], Env]
EnvLike = str | Callable[..., Env]


def as_env_creator(env: EnvLike | None) -> EnvCreator:
    """A factory for a gymnasium id, an env class, a function of the env config, or their name."""
    if isinstance(env, str) and env.rpartition(":")[0]:
        env = _load(env)
    if isinstance(env, str):
        # The spec travels, not the id: a worker has not seen the user's `gymnasium.register`.
        return partial(_make_registered, _find_spec(env))
    if inspect.isclass(env):
        return partial(_make_from_class, env)
    if callable(env):
        return env
    raise ConfigError(f"env must be a gymnasium id, an env class or a function, not {env!r}")


def close_env(env: Env) -> None:
    if hasattr(env, "close"):
        env.close()


def clip_actions(actions: np.ndarray, space: gym.Space[Any]) -> np.ndarray:
    if isinstance(space, gym.spaces.Box):
        return np.minimum(np.maximum(actions, space.low), space.high)
    return actions


def _load(name: str) -> EnvLike:
    """What follows the colon is in the module or file, or is an id that it registers."""
    module, last = naming.module_of(name), name.rpartition(":")[2]
    is_name = all(part.isidentifier() for part in last.split("."))
    if not is_name or (last in gym.registry and not hasattr(module, last)):
        return last
    env: EnvLike = naming.load(name)
    return env


def _find_spec(name: str) -> EnvSpec:
    if name not in gym.registry:
        newest_last = sorted(gym.registry, key=lambda known: gym.registry[known].version or 0)
        raise unknown("env", name, newest_last)
    return gym.registry[name]


def _make_registered(spec: EnvSpec, config: EnvContext) -> Env:
    try:
        return gym.make(spec, **config)
    except (gym.error.Error, ImportError, TypeError, ValueError) as error:
        settings = f" with env_config {dict(config)}" if config else ""
        raise ConfigError(f"cannot make env {spec.id!r}{settings}: {error}") from error


def _make_from_class(cls: Callable[..., Any], config: EnvContext) -> Env:
    """Follow RLlib's convention, `cls(config)`, or gymnasium's, `cls(**config)`."""
    first = next(iter(inspect.signature(cls).parameters.values()), None)
    takes_config = (
        first is not None
        and first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD)
        and first.name not in config
        and (
            first.default is first.empty
            or first.name.endswith(("config", "conf", "cfg", "context", "ctx", "_"))
        )
    )
    return cls(config) if takes_config else cls(**config)
