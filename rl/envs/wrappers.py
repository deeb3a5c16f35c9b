"""The wrappers that a config names, and reaching what lies beneath and inside wrappers."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np

from rl import naming
from rl.envs.infos import OWN_STATISTICS
from rl.errors import ConfigError, unknown

T = TypeVar("T")

# The attributes in which gymnasium's normalising wrappers keep what they have learned.
_RUNNING = ("obs_rms", "return_rms")
_MOMENTS = ("mean", "var", "count")


def layers(env: Any) -> list[Any]:
    """An env's wrappers from the outside in, and then the env itself."""
    is_wrapper = isinstance(env, gym.Wrapper | gym.vector.VectorWrapper)
    return [env, *layers(env.env)] if is_wrapper else [env]


def singles_of(env: Any) -> list[Any]:
    """The envs inside a gymnasium vector env, if they are in this process."""
    core = layers(env)[-1]
    return core.envs if isinstance(core, gym.vector.SyncVectorEnv) else []


def recorder_of(env: Any) -> Any:
    """A single env's innermost `RecordEpisodeStatistics`, or None."""
    record = gym.wrappers.RecordEpisodeStatistics
    return next((layer for layer in reversed(layers(env)) if isinstance(layer, record)), None)


def wrap(env: Any, wrappers: Sequence[Any]) -> Any:
    """`env` in each of `wrappers`, the first innermost, with a record of its own returns."""
    is_vector = isinstance(env, gym.vector.VectorEnv)
    singles = [_recording_own_returns(each, gym.wrappers, False) for each in singles_of(env)]
    if any(map(recorder_of, singles)):
        singles_of(env)[:] = [_recording_own_returns(each, gym.wrappers, True) for each in singles]
    elif is_vector or isinstance(env, gym.Env):
        env = _recording_own_returns(env, _home(is_vector), bool(wrappers))
    for wrapper in wrappers:
        cls = wrapper_class(wrapper, is_vector)
        options = wrapper[1] if isinstance(wrapper, list | tuple) else {}
        try:
            env = cls(env, **options)
        except (AssertionError, gym.error.Error, ImportError, TypeError, ValueError) as error:
            name = getattr(cls, "__name__", cls)
            raise ConfigError(f"cannot wrap {env} in {name}: {error}") from error
    if any("obs_rms" in vars(layer) for layer in layers(env)[:-1]):
        warnings.warn(
            "NormalizeObservation's statistics are kept in checkpoints and used in evaluation, but "
            "not by compute_action() or an export; observation_filter MeanStdFilter serves all",
            stacklevel=1,
        )
    return env


def wrapper_class(wrapper: Any, is_vector: bool = False) -> Any:
    """The class of an item of `env_wrappers`: a class or its name, alone or with keywords."""
    name = wrapper[0] if isinstance(wrapper, list | tuple) else wrapper
    if not isinstance(name, str):
        return name
    if ":" in name:
        return naming.load(name)
    home = _home(is_vector)
    if name not in home.__all__ or not name[0].isupper():
        kind = "gymnasium vector wrapper" if is_vector else "gymnasium wrapper"
        raise unknown(kind, name, home.__all__)
    return getattr(home, name)


def reaching_inside(func: Callable[[Any], T], env: Any) -> T:
    """`func(env)`. If `env` lacks an attribute that `func` wants, it gets the layer that has it."""
    try:
        return func(env)
    except AttributeError as error:
        name = error.name if error.obj is env else None
        holders = [layer for layer in layers(env)[1:] if name and hasattr(layer, name)]
        if not holders:
            raise
    return reaching_inside(func, holders[0])


def get_statistics(env: Any) -> dict[str, Any]:
    """A copy of what the normalising wrappers around `env` have learned."""
    return {
        name: [np.array(getattr(running, moment)) for moment in _MOMENTS]
        for name, _, running in _running(env)
    }


def set_statistics(env: Any, statistics: Mapping[str, Any], frozen: bool = False) -> None:
    for name, layer, running in _running(env):
        if name in statistics:
            for moment, value in zip(_MOMENTS, statistics[name], strict=True):
                setattr(running, moment, np.array(value)[()])
            if frozen:
                layer.update_running_mean = False


def _running(env: Any) -> list[tuple[str, Any, Any]]:
    found = [
        (name, layer, vars(layer)[name])
        for layer in layers(env)[:-1]
        for name in _RUNNING
        if all(hasattr(vars(layer).get(name), moment) for moment in _MOMENTS)
    ]
    # The first env comes last, so that its statistics are the ones kept under each name.
    return found + [each for single in reversed(singles_of(env)) for each in _running(single)]


def _home(is_vector: bool) -> Any:
    return gym.wrappers.vector if is_vector else gym.wrappers


def _recording_own_returns(env: Any, home: Any, is_to_be_wrapped: bool) -> Any:
    record = home.RecordEpisodeStatistics
    for layer in reversed(layers(env)):
        if isinstance(layer, record):
            return env
        if isinstance(layer, home.NormalizeReward):
            layer.env = record(layer.env, stats_key=OWN_STATISTICS)
            return env
    return record(env, stats_key=OWN_STATISTICS) if is_to_be_wrapped else env
