"""The keys that every algorithm has, and how a config is merged and checked."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from rl import naming
from rl._other_libraries import key_hint
from rl.errors import ConfigError, listing, shown, unknown, with_hints
from rl.rules import (
    BOOLEAN,
    DICT,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    TEXT,
    Rule,
    check,
    integer,
    list_of,
    one_of,
    optional,
)

Config = dict[str, Any]

_LARGEST_IN_A_FILTER = 100_000
_MOST_ENVS, _MOST_ROWS, _MOST_WEIGHTS = 100_000, 100_000_000, 1_000_000_000
_MOST_LAYERS, _MOST_UNITS = 1000, 1_000_000
_LARGEST = {
    "num_workers": 10_000,
    "num_learners": 1024,
    "learner_threads": 1024,
    "optimizer.num_replay_buffer_shards": 10_000,
    "train_batch_size": _MOST_ROWS,
    "n_step": _MOST_ROWS,
    "buffer_size": 10_000_000_000,
    "model.max_seq_len": _MOST_ROWS,
    "model.lstm_cell_size": 16_384,
}
_WIDTHS = "model.fcnet_hiddens", "hiddens", "actor_hiddens", "critic_hiddens"


def _is_conv_filter(value: Any) -> bool:
    if not (isinstance(value, list | tuple) and len(value) in (3, 4)):
        return False
    channels, kernel, stride, *padding = value
    sides = kernel if isinstance(kernel, list | tuple) and len(kernel) == 2 else [kernel]
    sizes = channels, stride, *sides
    return (
        all(type(number) is int and number > 0 for number in sizes)
        and all(map(integer(0).accepts, padding))
        and max(*sizes, *padding) <= _LARGEST_IN_A_FILTER
    )


def _is_device(value: Any) -> bool:
    name = "" if isinstance(value, int | list | dict) else str(value)
    return bool(re.fullmatch("auto|cpu|cuda(:(0|[1-9][0-9]{0,3}))?", name))


def _is_model(value: Any) -> bool:
    is_instance = not isinstance(value, type) and hasattr(value, "state_dict")
    return ":" in value if isinstance(value, str) else callable(value) and not is_instance


def _load_model(value: Any) -> Any:
    try:
        return naming.load(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ConfigError(f"cannot import model.custom_model {shown(value)}: {error}") from error


def _is_schedule(value: Any) -> bool:
    def is_point(point: Any) -> bool:
        is_pair = isinstance(point, list | tuple) and len(point) == 2
        return is_pair and integer(0).accepts(point[0]) and NON_NEGATIVE.accepts(point[1])

    if not (isinstance(value, list | tuple) and value and all(map(is_point, value))):
        return False
    return all(earlier[0] < later[0] for earlier, later in pairwise(value))


def _load_callback(value: Any) -> Any:
    function = naming.load(value) if isinstance(value, str) else value
    return Rule("a function", callable).apply(f"the callback {shown(value)}", function)


def _as_wrapper(item: Any) -> Any:
    """A class or its name, alone or in a list with its keywords. Gymnasium's go by short names."""
    if isinstance(item, Mapping) and len(item) == 1:
        [item] = item.items()
    name, options = item if isinstance(item, list | tuple) and len(item) == 2 else (item, None)
    if isinstance(name, str):
        name = naming.absolute(re.sub(r"^gym(nasium)?\.wrappers(\.vector)?[.:](?=\w+$)", "", name))
    is_named = isinstance(name, str) and (":" in name or name.isidentifier())
    if not ((is_named or callable(name)) and isinstance(options, Mapping | None)):
        raise ConfigError(
            "each of env_wrappers must be a class, the name of a gymnasium wrapper or "
            f"'module:Class', alone or as {{name: keywords}}, not {shown(item)}"
        )
    return [name, dict(options)] if options else name


def _as_policies(given: Any) -> dict[str, tuple[Any, ...]]:
    """Each policy as (class, observation space, action space, config), with None for a default."""
    policies = {}
    for name, spec in (given if isinstance(given, Mapping) else dict.fromkeys(given)).items():
        if spec is None or isinstance(spec, Mapping):
            spec = None, None, None, spec
        is_spec = isinstance(spec, list | tuple) and len(spec) == 4
        if not (isinstance(name, str) and is_spec and isinstance(spec[3], Mapping | None)):
            raise ConfigError(
                "multiagent.policies must map a string to (class, observation_space, "
                f"action_space, config), to a config or to None, not {shown(name)} to {shown(spec)}"
            )
        cls = optional(_CALLBACK).apply(f"the class of policy {name!r}", spec[0])
        policies[name] = cls, spec[1], spec[2], merge(without_empty_sections(spec[3] or {}), {})
    return policies


# Those of rl.networks.activations, which needs numpy.
_ACTIVATIONS = "tanh", "relu", "elu", "gelu", "leaky_relu", "linear", "sigmoid", "silu", "swish"
_FILTERS = list_of(Rule("a filter", _is_conv_filter))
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
    "env_preset": True,
    "env_wrappers": [],
    "vector_env": False,
    "multiagent": {"policies": {}, "policy_mapping_fn": None, "policies_to_train": None},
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
    "mask_actions": True,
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
        "image_stacks": True,
        "use_lstm": False,
        "lstm_cell_size": 64,
        "lstm_use_prev_action_reward": False,
        "max_seq_len": 20,
        "vf_share_layers": False,
        "initial_std": 1.0,
    },
    "optimizer": {},
    "optimizer_class": None,
    "use_pytorch": True,
    "learner_threads": 1,
    "num_learners": 1,
    "trace_loss": "auto",
    "min_iter_time_s": 0,
    "timesteps_per_iteration": 0,
}

_COMMON_RULES = {
    "env_config": DICT,
    "env_preset": BOOLEAN,
    "env_wrappers": Rule(
        "a list",
        lambda value: isinstance(value, list | tuple),
        lambda value: [_as_wrapper(item) for item in value],
    ),
    "vector_env": BOOLEAN,
    "multiagent": DICT,
    "multiagent.policies": Rule(
        "a dict by policy id, or a list of ids",
        lambda value: isinstance(value, Mapping | set) or list_of(TEXT).accepts(value),
        lambda value: _as_policies(sorted(value) if isinstance(value, set) else value),
    ),
    "multiagent.policy_mapping_fn": optional(_CALLBACK),
    "multiagent.policies_to_train": optional(list_of(TEXT)),
    "mask_actions": BOOLEAN,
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
    "device": Rule("'auto', 'cpu', 'cuda' or 'cuda:N'", _is_device, str),
    "observation_filter": one_of("NoFilter", "MeanStdFilter"),
    "callbacks": DICT,
    **{f"callbacks.{name}": optional(_CALLBACK) for name in _CALLBACKS},
    "evaluation_interval": optional(integer(0)),
    "evaluation_num_episodes": integer(1),
    "evaluation_config": DICT,
    "model": DICT,
    "model.fcnet_hiddens": list_of(integer(1)),
    "model.fcnet_activation": one_of(*_ACTIVATIONS),
    "model.conv_filters": optional(
        Rule(
            "'nature', or a list of [channels, kernel, stride], in integers above 0 and up to "
            f"{_LARGEST_IN_A_FILTER:,}, each with or without a padding after them",
            lambda value: value == "nature" if isinstance(value, str) else _FILTERS.accepts(value),
            lambda value: value if isinstance(value, str) else list(value),
        )
    ),
    "model.custom_model": optional(
        Rule("a torch.nn.Module class (not an instance) or 'module:Class'", _is_model, _load_model)
    ),
    "model.custom_options": DICT,
    "model.image_stacks": BOOLEAN,
    "model.use_lstm": BOOLEAN,
    "model.lstm_cell_size": integer(1),
    "model.lstm_use_prev_action_reward": BOOLEAN,
    "model.max_seq_len": integer(1),
    "model.vf_share_layers": BOOLEAN,
    "model.initial_std": POSITIVE,
    "optimizer": DICT,
    "optimizer_class": optional(
        Rule("an optimizer class or its name", lambda value: isinstance(value, str | type))
    ),
    "use_pytorch": Rule("true, since there is no other framework", lambda value: value is True),
    "learner_threads": integer(1),
    "num_learners": integer(1),
    "trace_loss": Rule(
        "'auto', true or false", lambda value: isinstance(value, bool) or value == "auto"
    ),
    "min_iter_time_s": NON_NEGATIVE,
    "timesteps_per_iteration": integer(0),
}

# Sections that may gain keys which their defaults lack. Their readers check them.
_FREE_FORM = {
    "env_config",
    "evaluation_config",
    "model.custom_options",
    "multiagent.policies",
    "optimizer",
}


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


def merge_dicts(d1: Mapping[str, Any], d2: Mapping[str, Any]) -> Config:
    """`d2` merged over `d1`, at every depth. Neither is changed."""
    return merge(d1, d2)


def resolve(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> Config:
    """`overrides` merged over `defaults`, refusing keys that `defaults` lacks."""
    overrides = without_empty_sections(DICT.apply("config", overrides), defaults)
    if strangers := unknown_keys([overrides], defaults):
        raise ConfigError(listing("unknown config key", strangers))
    return check_common(merge(defaults, overrides))


def check_common(config: Config) -> Config:
    check(config, _COMMON_RULES)
    _refuse_oversized(config)
    for name in config["callbacks"]:
        if name not in _CALLBACKS:
            raise unknown("callback", name, _CALLBACKS)
    return config


def _refuse_oversized(config: Config) -> None:
    """Such a count is a slip of the finger, and would fill the machine before anything failed."""
    largest = _LARGEST | {
        "num_envs_per_worker": _MOST_ROWS if config["vector_env"] else _MOST_ENVS,
        "sample_batch_size": _MOST_ROWS // config["num_envs_per_worker"],
    }
    for name, most in largest.items():
        if integer(0).accepts(count := _at(config, name)) and count > most:
            raise ConfigError(f"{name} is too large: {shown(count)}, where the most is {most:,}")
    for name in _WIDTHS:
        if list_of(integer(1)).accepts(widths := _at(config, name)) and widths:
            _refuse_oversized_layers(name, widths)


def _refuse_oversized_layers(name: str, widths: list[int]) -> None:
    for count, most, what in [
        (len(widths), _MOST_LAYERS, "layers"),
        (max(widths), _MOST_UNITS, "units in a layer"),
        (sum(a * b for a, b in pairwise(map(int, widths))), _MOST_WEIGHTS, "weights"),
    ]:
        if count > most:
            raise ConfigError(f"{name} is too large: {shown(widths)} has over {most:,} {what}")


def _at(config: Config, name: str) -> Any:
    """None where this algorithm has no such key."""
    section, _, key = name.rpartition(".")
    return (config[section] if section else config).get(key)


def _has_fixed_keys(name: str, default: Any) -> bool:
    return isinstance(default, Mapping) and bool(default) and name not in _FREE_FORM


def without_empty_sections(
    given: Mapping[str, Any], defaults: Mapping[str, Any] = COMMON_CONFIG, prefix: str = ""
) -> Config:
    """YAML reads a heading with nothing under it as None. Here that counts as left out."""
    kept = {}
    for key, value in given.items():
        name = f"{prefix}{key}"
        has_fixed_keys = _has_fixed_keys(name, defaults.get(key))
        is_section = has_fixed_keys or (key in defaults and name in {*_FREE_FORM, "env_wrappers"})
        if has_fixed_keys and value is not None:
            kept[key] = without_empty_sections(DICT.apply(name, value), defaults[key], f"{name}.")
        elif not (is_section and value is None):
            kept[key] = value
    return kept


def _copy_containers(value: Any) -> Any:
    # Not deepcopy: an env_config may hold an actor handle, or something else with an identity.
    if type(value) is dict:
        return merge(value, {})
    if type(value) is list:
        return [_copy_containers(item) for item in value]
    return value


def dotted_keys(config: Mapping[str, Any], prefix: str = "") -> list[str]:
    keys = []
    for key, value in config.items():
        keys.append(name := f"{prefix}{key}")
        if _has_fixed_keys(name, value):
            keys += dotted_keys(value, f"{name}.")
    return keys


def unknown_keys(configs: Iterable[Config], defaults: Mapping[str, Any]) -> dict[str, str]:
    """The dotted keys of `configs` that `defaults` lacks, each with its end of a message."""
    known = dotted_keys(defaults)
    return with_hints(
        dict.fromkeys(name for given in configs for name in _missing_from(defaults, given, "")),
        lambda name: "; write it as nested dicts" if name in known else key_hint(name, known),
    )


def _missing_from(defaults: Mapping[str, Any], given: Any, prefix: str) -> Iterator[str]:
    for key, value in given.items() if isinstance(given, Mapping) else ():
        name = f"{prefix}{key}"
        if key not in defaults:
            yield name
        elif _has_fixed_keys(name, defaults[key]):
            yield from _missing_from(defaults[key], value, f"{name}.")
