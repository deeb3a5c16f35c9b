"""The keys that every algorithm has, and how a config is merged and checked."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from rl import naming
from rl.errors import ConfigError, unknown
from rl.rules import (
    BOOLEAN,
    DICT,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    Rule,
    check,
    integer,
    list_of,
    one_of,
    optional,
)

Config = dict[str, Any]


def _is_conv_filter(value: Any) -> bool:
    if not (isinstance(value, list | tuple) and len(value) == 3):
        return False
    channels, kernel, stride = value
    sides = kernel if isinstance(kernel, list | tuple) and len(kernel) == 2 else [kernel]
    return all(type(number) is int and number > 0 for number in (channels, stride, *sides))


def _is_model(value: Any) -> bool:
    is_instance = not isinstance(value, type) and hasattr(value, "state_dict")
    return ":" in value if isinstance(value, str) else callable(value) and not is_instance


def _load_model(value: Any) -> Any:
    try:
        return naming.load(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ConfigError(f"cannot import model.custom_model {value!r}: {error}") from error


def _is_schedule(value: Any) -> bool:
    def is_point(point: Any) -> bool:
        is_pair = isinstance(point, list | tuple) and len(point) == 2
        return is_pair and integer(0).accepts(point[0]) and NON_NEGATIVE.accepts(point[1])

    if not (isinstance(value, list | tuple) and value and all(map(is_point, value))):
        return False
    return all(earlier[0] < later[0] for earlier, later in pairwise(value))


def _load_callback(value: Any) -> Any:
    function = naming.load(value) if isinstance(value, str) else value
    return Rule("a function", callable).apply(f"the callback {value!r}", function)


BATCH_MODE = one_of("truncate_episodes", "complete_episodes")

_CALLBACK = Rule(
    "a function or 'module:function'",
    lambda value: ":" in value if isinstance(value, str) else callable(value),
    _load_callback,
)
_CALLBACKS = (
    "on_episode_start",
    "on_episode_step",
    "on_episode_end",
    "on_postprocess_traj",
    "on_sample_end",
    "on_train_result",
)

COMMON_CONFIG: Config = {
    "env": None,
    "env_config": {},
    "seed": None,
    "num_workers": 2,
    "num_envs_per_worker": 1,
    "num_cpus_per_worker": 0,
    "ignore_worker_failures": False,
    "sample_timeout_s": 300,
    "sample_batch_size": 200,
    "train_batch_size": 200,
    "batch_mode": "truncate_episodes",
    "horizon": None,
    "clip_actions": True,
    "clip_rewards": None,
    "gamma": 0.99,
    "lr": 3e-4,
    "lr_schedule": None,
    "device": "cpu",
    "observation_filter": "NoFilter",
    "callbacks": dict.fromkeys(_CALLBACKS),
    "evaluation_interval": None,
    "evaluation_num_episodes": 10,
    "evaluation_config": {},
    "model": {
        "fcnet_hiddens": [64, 64],
        "fcnet_activation": "tanh",
        "conv_filters": None,
        "custom_model": None,
        "custom_options": {},
    },
    "optimizer": {},
    "learner_threads": 1,
    "min_iter_time_s": 0,
    "timesteps_per_iteration": 0,
}

_COMMON_RULES = {
    "env_config": DICT,
    "seed": optional(integer(0)),
    "num_workers": integer(0),
    "num_envs_per_worker": integer(1),
    "num_cpus_per_worker": NON_NEGATIVE,
    "ignore_worker_failures": BOOLEAN,
    "sample_timeout_s": optional(POSITIVE),
    "sample_batch_size": integer(1),
    "train_batch_size": integer(1),
    "batch_mode": BATCH_MODE,
    "horizon": optional(integer(1)),
    "clip_actions": BOOLEAN,
    "clip_rewards": Rule(
        "None, true, false or a number above 0",
        lambda value: value is None or isinstance(value, bool) or POSITIVE.accepts(value),
    ),
    "gamma": FRACTION,
    "lr": NON_NEGATIVE,
    "lr_schedule": optional(
        Rule(
            "a list of [step, lr] with rising steps and no lr below 0",
            _is_schedule,
            lambda value: [[int(step), float(lr)] for step, lr in value],
        )
    ),
    "device": Rule(
        "'auto', 'cpu', 'cuda' or 'cuda:N'",
        lambda value: bool(re.fullmatch("auto|cpu|cuda(:(0|[1-9][0-9]*))?", str(value))),
        str,
    ),
    "observation_filter": one_of("NoFilter", "MeanStdFilter"),
    "callbacks": DICT,
    **{f"callbacks.{name}": optional(_CALLBACK) for name in _CALLBACKS},
    "evaluation_interval": optional(integer(0)),
    "evaluation_num_episodes": integer(1),
    "evaluation_config": DICT,
    "model": DICT,
    "model.fcnet_hiddens": list_of(integer(1)),
    "model.fcnet_activation": one_of("tanh", "relu"),
    "model.conv_filters": optional(
        list_of(Rule("[channels, kernel, stride], in integers above 0", _is_conv_filter))
    ),
    "model.custom_model": optional(
        Rule("a torch.nn.Module class (not an instance) or 'module:Class'", _is_model, _load_model)
    ),
    "model.custom_options": DICT,
    "optimizer": DICT,
    "learner_threads": integer(1),
    "min_iter_time_s": NON_NEGATIVE,
    "timesteps_per_iteration": integer(0),
}

# Sections that may gain keys which their defaults lack. Their readers check them.
_FREE_FORM = {"env_config", "evaluation_config", "model.custom_options", "optimizer"}


def with_common_config(extra: Mapping[str, Any]) -> Config:
    """The common keys with `extra` merged over them: the defaults of a new algorithm."""
    return merge(COMMON_CONFIG, extra)


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> Config:
    """A recursive merge, which shares no dict or list with either argument."""
    merged = {key: _copy_containers(value) for key, value in base.items()}
    for key, value in overrides.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = merge(merged[key], value)
        else:
            merged[key] = _copy_containers(value)
    return merged


def resolve(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> Config:
    """`overrides` merged over `defaults`, refusing keys that `defaults` lacks."""
    DICT.apply("config", overrides)
    _refuse_unknown(overrides, defaults, "", known=_dotted_keys(defaults))
    return check_common(merge(defaults, overrides))


def check_common(config: Config) -> Config:
    check(config, _COMMON_RULES)
    for name in config["callbacks"]:
        if name not in _CALLBACKS:
            raise unknown("callback", name, _CALLBACKS)
    return config


def _copy_containers(value: Any) -> Any:
    # Not deepcopy: an env_config may hold an actor handle, or something else with an identity.
    if type(value) is dict:
        return merge(value, {})
    if type(value) is list:
        return [_copy_containers(item) for item in value]
    return value


def _dotted_keys(config: Mapping[str, Any], prefix: str = "") -> list[str]:
    keys = []
    for key, value in config.items():
        keys.append(name := f"{prefix}{key}")
        if isinstance(value, Mapping) and name not in _FREE_FORM:
            keys += _dotted_keys(value, f"{name}.")
    return keys


def _refuse_unknown(
    given: Mapping[str, Any], defaults: Mapping[str, Any], prefix: str, known: Iterable[str]
) -> None:
    for key, value in given.items():
        name = f"{prefix}{key}"
        if key not in defaults:
            if "." in str(key) and name in known:
                raise ConfigError(f"config key {name!r} must be written as nested dicts")
            raise unknown("config key", name, known)
        default = defaults[key]
        if isinstance(default, Mapping) and default and name not in _FREE_FORM:
            _refuse_unknown(DICT.apply(name, value), default, f"{name}.", known)
