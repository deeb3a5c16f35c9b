"""Families of envs whose ids work as they are, with the preprocessing that is usual for them."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rl.envs.wrappers import layers, wrap, wrapper_class
from rl.errors import ConfigError

# From a factory, the env config and the config's wrappers to an env.
Preset = Callable[[Callable[..., Any], Mapping[str, Any], Sequence[Any]], Any]

# By a mark in the id: the module that registers it, and what to install.
_FAMILIES = {
    "ALE/": ("ale_py", "ale-py"),
    "NoFrameskip-": ("ale_py", "ale-py"),
    "MinAtar/": ("minatar", "MinAtar"),
    "MiniGrid-": ("minigrid", "minigrid"),
    "BabyAI-": ("minigrid", "minigrid"),
}
_ATARI_FRAME_SKIP = _ATARI_STACK = 4
_MINIGRID_LARGEST_CODE = 10
_MINIGRID_KEEPS_CODES = {
    *("DictObservationSpaceWrapper", "DirectionObsWrapper", "FlatObsWrapper", "FullyObsWrapper"),
    *("ImgObsWrapper", "OneHotPartialObsWrapper", "ViewSizeWrapper"),
}


def register_family_of(env_id: str) -> None:
    for mark, (module, package) in _FAMILIES.items():
        if mark in env_id:
            if find_spec(module) is None:
                raise ConfigError(
                    f"env {env_id!r} needs the package {module}: run pip install {package}"
                )
            import_module(module)
            if module == "minatar" and not any(mark in known for known in gym.registry):
                import_module("minatar.gym").register_envs()


def for_spec(spec: EnvSpec) -> Preset | None:
    return {"ale_py": _atari, "minigrid": _minigrid}.get(_package(spec))


def for_vector_spec(spec: EnvSpec) -> Preset | None:
    return _atari_vector if _package(spec) == "ale_py" else None


def _package(spec: EnvSpec) -> str:
    return spec.entry_point.partition(".")[0] if isinstance(spec.entry_point, str) else ""


def _atari_vector(
    make: Callable[..., Any], config: Mapping[str, Any], wrappers: Sequence[Any]
) -> Any:
    """ALE's vector env preprocesses by itself, but would clip rewards before they are recorded."""
    if "reward_clipping" in config:
        return wrap(make(config), wrappers)
    clip = ["TransformReward", {"func": lambda rewards: np.clip(rewards, -1, 1)}]
    return wrap(make({**config, "reward_clipping": False}), [clip, *wrappers])


def _atari(make: Callable[..., Any], config: Mapping[str, Any], wrappers: Sequence[Any]) -> Any:
    """As in Mnih et al. (2015), except that losing a life does not end an episode."""
    if config.get("obs_type") == "ram":
        return wrap(make(config), wrappers)
    skip = 1 if config.get("frameskip", 1) != 1 else _ATARI_FRAME_SKIP
    given = [wrapper_class(wrapper) for wrapper in wrappers]
    usual: list[Any] = []
    if gym.wrappers.AtariPreprocessing not in given:
        usual.append(["AtariPreprocessing", {"frame_skip": skip}])
        if gym.wrappers.FrameStackObservation not in given:
            usual.append(["FrameStackObservation", {"stack_size": _ATARI_STACK}])
        usual.append(["ClipReward", {"min_reward": -1, "max_reward": 1}])
    return wrap(make({"frameskip": 1, **config}), [*usual, *wrappers])


def _minigrid(make: Callable[..., Any], config: Mapping[str, Any], wrappers: Sequence[Any]) -> Any:
    """MiniGrid's own wrappers need the whole observation, so the image is taken after them."""
    homes = [getattr(wrapper_class(wrapper), "__module__", "") for wrapper in wrappers]
    own = max((i + 1 for i, home in enumerate(homes) if home.startswith("minigrid.")), default=0)
    return wrap(make(config), [*wrappers[:own], _image_alone, *wrappers[own:]])


def _image_alone(env: Any) -> Any:
    space = env.observation_space
    if isinstance(space, gym.spaces.Dict) and "mission" in space.spaces:
        image = _with_true_bound(space["image"], env)
        return gym.wrappers.TransformObservation(env, lambda seen: seen["image"], image)
    if (bounded := _with_true_bound(space, env)) is not space:
        return gym.wrappers.TransformObservation(env, lambda seen: seen, bounded)
    return env


def _with_true_bound(space: gym.Space[Any], env: Any) -> gym.Space[Any]:
    """A grid holds small codes, which its bound of 255 would scale down to almost nothing."""
    is_bytes = isinstance(space, gym.spaces.Box) and space.dtype == np.uint8
    changers = {
        type(each).__name__ for each in layers(env) if isinstance(each, gym.ObservationWrapper)
    }
    if not (is_bytes and changers <= _MINIGRID_KEEPS_CODES):
        return space
    largest = 1 if "OneHotPartialObsWrapper" in changers else _MINIGRID_LARGEST_CODE
    return gym.spaces.Box(0, largest, space.shape, np.uint8)
