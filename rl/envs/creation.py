"""From the ways of naming an environment to one factory that can travel to a worker."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rl import naming, observations
from rl.envs import presets
from rl.envs.multi_agent import MultiAgentEnv
from rl.envs.wrappers import wrap
from rl.errors import ConfigError, suggestion
from rl.rules import TEXT

_CONFIG_ENDINGS = ("config", "conf", "cfg", "context", "ctx", "_")
_registered: dict[str, "EnvLike"] = {}


class EnvContext(dict[str, Any]):
    """An `env_config` that also tells which worker's env this is, and which of its `num_envs`.

    These can be read as attributes or looked up as keys, but are not among the items, so
    `**config` passes only what the user wrote.
    """

    def __init__(
        self, env_config: Mapping[str, Any], worker_index: int, vector_index: int, num_envs: int = 1
    ) -> None:
        super().__init__(env_config)
        self.worker_index = worker_index
        self.vector_index = vector_index
        self.num_envs = num_envs

    def __missing__(self, key: str) -> Any:
        return vars(self)[key]

    def get(self, key: str, default: Any = None) -> Any:
        # A program that has a setting of its own called num_envs must get its own default.
        return super().get(key, default if key == "num_envs" else vars(self).get(key, default))


Env = gym.Env[Any, Any]
EnvCreator = Callable[[EnvContext], Any]
EnvLike = str | Callable[..., Any]


def register_env(name: str, env_creator: EnvLike) -> None:
    """Let `name` stand for an env class or function in this process. Workers need not know it."""
    TEXT.apply("name", name)
    if not callable(env_creator):
        raise ConfigError(f"env_creator must be an env class or a function, not {env_creator!r}")
    _registered[name] = env_creator


def as_env_creator(env: EnvLike | None) -> EnvCreator:
    """A factory for a gymnasium id, an env class, a function of the env config, or their name."""
    if isinstance(env, str) and env in _registered:
        env = _registered[env]
    if isinstance(env, str) and env.rpartition(":")[0]:
        env = _load(env)
    if isinstance(env, str):
        # The spec travels, not the id: a worker has not seen the user's `gymnasium.register`.
        return _Registered(_able_to_travel(_find_spec(env)))
    if isinstance(env, _Registered | _Factory):
        return env
    if callable(env):
        return _Factory(env)
    raise ConfigError(f"env must be a gymnasium id, an env class or a function, not {env!r}")


def make_env(creator: EnvCreator, context: EnvContext, config: Mapping[str, Any]) -> Any:
    """An env as the config has it. Keys: `vector_env`, `env_preset`, `env_wrappers`."""
    wrappers = config["env_wrappers"]
    if config["vector_env"]:
        if not isinstance(creator, _Registered):
            raise ConfigError(
                "vector_env needs env to be a gymnasium id; "
                "a class or function may return a vector env without it"
            )
        make = partial(creator.vector, context.num_envs)
        if config["env_preset"] and (preset := presets.for_vector_spec(creator.spec)):
            return preset(make, context, wrappers)
        return wrap(make(context), wrappers)
    if config["env_preset"] and (preset := preset_of(creator)):
        return preset(creator, context, wrappers)
    return wrap(creator(context), wrappers)


def preset_of(creator: EnvCreator) -> presets.Preset | None:
    return presets.for_spec(creator.spec) if isinstance(creator, _Registered) else None


def close_env(env: Env) -> None:
    if hasattr(env, "close"):
        env.close()


def clip_actions(actions: np.ndarray, space: gym.Space[Any]) -> np.ndarray:
    if isinstance(space, gym.spaces.Box):
        return np.minimum(np.maximum(actions, space.low), space.high)
    if actions.dtype.names:
        actions = actions.copy()
        for path, leaf in observations.leaves(space):
            part = observations.field(actions, path)
            part[...] = clip_actions(part, leaf)
    return actions


@dataclass(frozen=True)
class _Registered:
    spec: EnvSpec

    def __call__(self, config: Mapping[str, Any]) -> Any:
        env = self._make(gym.make, config)
        if not isinstance(env.unwrapped, MultiAgentEnv):
            return env
        # The wrappers that gymnasium adds take the dicts by agent for one agent's values.
        if env.spec.max_episode_steps:
            raise ConfigError(
                f"max_episode_steps cannot limit {self.spec.id!r}, an env of several agents; "
                "use horizon"
            )
        return env.unwrapped

    def vector(self, count: int, config: Mapping[str, Any]) -> Any:
        if self.spec.vector_entry_point is None:
            raise ConfigError(
                f"vector_env is set, but {self.spec.id!r} has no vector form of its own; "
                "leave it out, and num_envs_per_worker single envs step together"
            )
        return self._make(partial(gym.make_vec, num_envs=count), config)

    def _make(self, make: Callable[..., Any], config: Mapping[str, Any]) -> Any:
        try:
            return make(self.spec, **config)
        except (gym.error.Error, ImportError, TypeError, ValueError) as error:
            settings = f" with env_config {dict(config)}" if config else ""
            raise ConfigError(f"cannot make env {self.spec.id!r}{settings}: {error}") from error


@dataclass(frozen=True)
class _Factory:
    """Follows RLlib's convention, `make(config)`, or gymnasium's, `make(**config)`."""

    make: Callable[..., Any]

    def __call__(self, config: EnvContext) -> Any:
        try:
            signature = inspect.signature(self.make)
        except ValueError:  # compiled code may have none
            return self.make(config)
        if _takes_config(self.make, list(signature.parameters.values()), config):
            return self.make(config)
        try:
            signature.bind(**config)
        except TypeError as error:
            name = getattr(self.make, "__name__", self.make)
            strange = next((key for key in config if key not in signature.parameters), None)
            hint = suggestion(strange, signature.parameters) if strange else ""
            raise _Misfit(f"env_config {dict(config)} does not fit {name}: {error}{hint}") from None
        return self.make(**config)


class _Misfit(ConfigError, TypeError):
    """It is also a TypeError, which is what the call itself would have raised."""


def _takes_config(make: Any, parameters: list[inspect.Parameter], config: EnvContext) -> bool:
    """Whether to call `make(config)` and not `make(**config)`, judged by its first parameter."""
    if not parameters:
        return False
    first, is_class = parameters[0], inspect.isclass(make)
    if first.kind not in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD):
        return first.kind is first.VAR_POSITIONAL and not is_class
    is_named_so = first.name.endswith(_CONFIG_ENDINGS)
    if first.name in config:
        return is_named_so and not is_class
    if is_named_so or first.default is first.empty:
        return True
    has_keywords = any(each.name in config or each.kind is each.VAR_KEYWORD for each in parameters)
    if is_class or has_keywords or first.name in ("render_mode", "seed"):
        return False
    return first.default is None or isinstance(first.default, Mapping)


def _load(name: str) -> EnvLike:
    """In "source:name", the name is something that the source defines, or an id it registers."""
    module, last = naming.module_of(name), name.rpartition(":")[2]
    is_name = all(part.isidentifier() for part in last.split("."))
    if last in _registered and not hasattr(module, last):
        return _registered[last]
    if not is_name or (last in gym.registry and not hasattr(module, last)):
        return last
    env: EnvLike = naming.load(name)
    return env


def _find_spec(name: str) -> EnvSpec:
    if name not in gym.registry:
        presets.register_family_of(name)
    if name not in gym.registry:
        newest_last = sorted(gym.registry, key=lambda known: gym.registry[known].version or 0)
        hint = suggestion(name, [*newest_last, *_registered])
        hint = hint or f"; if a package registers it, write 'package:{name}'"
        raise ConfigError(f"unknown env {name!r}{hint}")
    return gym.registry[name]


def _able_to_travel(spec: EnvSpec) -> EnvSpec:
    """A worker has a `__main__` of its own, so what the script defines must go by value."""
    spec = copy.copy(spec)
    for key in ("entry_point", "vector_entry_point"):
        if isinstance(name := getattr(spec, key), str) and name.startswith("__main__:"):
            setattr(spec, key, load_env_creator(name))
    return spec
