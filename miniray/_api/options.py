"""The options of tasks, actors and methods, accepted and refused as Ray does."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

from miniray._api import ray_rules, selectors
from miniray._launch.settings import checked_runtime_env
from miniray._wire import calls, pickling
from miniray._wire.quantities import check_quantity
from miniray.exceptions._warnings import RayDeprecationWarning, warn

Options = dict[str, Any]
_NONE = type(None)
_LARGEST_SENT = (1 << 64) - 1  # what a message can hold
_MOST_RETURNS = 10_000_000  # the call makes a ref for each


class _Rule(NamedTuple):
    types: tuple[type, ...]
    problem: Callable[[str, Any], str | None] = lambda name, value: None


def _count(least: int, most: float = float("inf")) -> _Rule:
    def problem(name: str, value: int) -> str | None:
        if value < least:
            allowed = "None, 0, -1" if least < 0 else "None, 0"
            meaning = ", where -1 represents infinity" if least < 0 else ""
            return f"The keyword '{name}' only accepts {allowed} or a positive integer{meaning}."
        return f"The keyword '{name}' must be at most {most}." if value > most else None

    return _Rule((int, _NONE), problem)


def _backpressure_problem(name: str, value: int) -> str | None:
    if value > _LARGEST_SENT:
        return f"The keyword '{name}' must be at most {_LARGEST_SENT}."
    return None if value else f"{name}=0 is not allowed. Use a value > 0, or -1 for no limit."


def _resources_problem(_: str, resources: dict[str, float]) -> str | None:
    if "CPU" in resources or "GPU" in resources:
        return "Use the 'num_cpus' and 'num_gpus' keyword instead of 'CPU' and 'GPU' in 'resources'"
    if "memory" in resources or "object_store_memory" in resources:
        return "The resources dictionary must not contain the key 'memory' or 'object_store_memory'"
    for name, amount in resources.items():
        check_quantity(name, amount)
    ray_rules.check_accelerators(resources)
    return None


def _returns_problem(_: str, value: int | str) -> str | None:
    if isinstance(value, int) and value > _MOST_RETURNS:
        return f"The keyword 'num_returns' must be at most {_MOST_RETURNS}. Use 'streaming'."
    if value in ("streaming", "dynamic") or (isinstance(value, int) and value >= 0):
        return None
    return (
        "The keyword 'num_returns' only accepts None, a non-negative integer, 'streaming' or"
        f" 'dynamic' (num_returns must be >= 0), not {value!r}."
    )


def _retry_problem(_: str, value: Any) -> str | None:
    if isinstance(value, bool) or all(
        isinstance(each, type) and issubclass(each, Exception) for each in value
    ):
        return None
    return "retry_exceptions must be either a boolean or a list of exceptions"


def _one_of(*allowed: str) -> Callable[[str, Any], str | None]:
    return lambda name, value: (
        f"The keyword '{name}' must be one of {allowed} or None, not {value!r}."
        if isinstance(value, str) and value not in allowed
        else None
    )


def _unsupported(*harmless: object) -> _Rule:
    """An option that needs a part of Ray that is not here, unless it asks for nothing."""
    return _Rule(
        (object,),
        lambda name, value: (
            f"miniray cannot honour {name}={value!r}. Use real Ray for it."
            if value and value not in harmless
            else None
        ),
    )


def _parsed_by(kind: type, parse: Callable[[Any], object]) -> _Rule:
    def problem(_: str, value: Any) -> None:
        parse(value)

    return _Rule((kind, _NONE), problem)


_QUANTITY = _Rule((float, int, _NONE), check_quantity)
_TEXT = _Rule((str, _NONE))

_CALL_RULES = {
    "name": _TEXT,
    "num_returns": _Rule((int, str, _NONE), _returns_problem),
    "retry_exceptions": _Rule((bool, list, tuple, _NONE), _retry_problem),
    "enable_task_events": _Rule((bool, _NONE)),
    "_labels": _Rule((dict, _NONE)),
    "_generator_backpressure_num_objects": _Rule((int, _NONE), _backpressure_problem),
    "_num_objects_per_yield": _unsupported(1),
}
_PLACING_RULES = {
    "num_cpus": _QUANTITY,
    "num_gpus": _QUANTITY,
    "memory": _QUANTITY,
    "resources": _Rule((dict, _NONE), _resources_problem),
    "accelerator_type": _TEXT,
    "runtime_env": _Rule((dict, _NONE)),
    "scheduling_strategy": _Rule((object,), _one_of("DEFAULT", "SPREAD")),
    "placement_group": _Rule((object,), _one_of("default")),
    "placement_group_bundle_index": _Rule((int,)),
    "placement_group_capture_child_tasks": _Rule((bool, _NONE)),
    "label_selector": _parsed_by(dict, selectors.parse),
    "fallback_strategy": _parsed_by(list, selectors.parse_fallbacks),
    **{name: _CALL_RULES[name] for name in ("name", "_labels")},
    "enable_task_events": _Rule((bool,)),
}
_RULES = {
    "remote functions": {
        **_CALL_RULES,
        **_PLACING_RULES,
        "retry_exceptions": _Rule((bool, list, tuple), _retry_problem),
        "max_calls": _count(0, _LARGEST_SENT),
        "max_retries": _count(-1),
        "object_store_memory": _Rule(
            (int, _NONE), lambda name, _: f"Setting '{name}' is not implemented for tasks"
        ),
    },
    "actors": {
        **_PLACING_RULES,
        "object_store_memory": _count(0),
        "concurrency_groups": _Rule((dict, _NONE)),
        "lifetime": _Rule((str, _NONE), _one_of("detached", "non_detached")),
        "max_concurrency": _count(0),
        "max_restarts": _count(-1, _LARGEST_SENT),
        "max_task_retries": _count(-1),
        "max_pending_calls": _count(-1),
        "namespace": _TEXT,
        "get_if_exists": _Rule((bool,)),
        "allow_out_of_order_execution": _Rule((bool, _NONE)),
        "enable_tensor_transport": _unsupported(),
        "_actor_generator_backpressure_num_objects": _unsupported(-1),
    },
    "actor methods": {
        **_CALL_RULES,
        "max_task_retries": _count(-1),
        "concurrency_group": _TEXT,
        "tensor_transport": _unsupported(),
    },
}
_RULES["@method"] = {
    name: rule for name, rule in _RULES["actor methods"].items() if name not in ("name", "_labels")
}
_UNKNOWN_KEYWORD = {
    "actor methods": (TypeError, "An actor's method got an unexpected keyword argument '{name}'."),
    "@method": (AssertionError, "Unexpected keyword argument to @ray.method: '{name}'."),
}
_INVALID_KEYWORD = ValueError, "Invalid option keyword {name} for {subject}."


def validate(subject: str, options: Mapping[str, Any], fixed: str | None = None) -> Options:
    """A checked copy. `fixed` names an option that only the decorator may set."""
    rules = _RULES[subject]
    for name, value in options.items():
        if name not in rules:
            error, text = _UNKNOWN_KEYWORD.get(subject, _INVALID_KEYWORD)
            raise error(f"{text.format(name=name, subject=subject)} Valid ones are {list(rules)}.")
        if name == fixed:
            raise ValueError(f"Setting '{name}' is not supported in '.options()'.")
        if not isinstance(value, rules[name].types):
            raise TypeError(
                f"The type of keyword '{name}' must be {rules[name].types},"
                f" but received type {type(value)}"
            )
        if value is not None and (problem := rules[name].problem(name, value)):
            raise ValueError(problem)
    _warn_of_deprecated(options)
    checked = dict(options)
    if checked.get("resources"):
        checked["resources"] = dict(checked["resources"])  # later changes would go unchecked
    if "runtime_env" in checked:
        checked["runtime_env"] = checked_runtime_env(checked["runtime_env"])
    return checked


def _warn_of_deprecated(options: Mapping[str, Any]) -> None:
    """A suite that turns warnings into errors must meet the same ones."""
    if options.get("num_returns") == "dynamic":
        text = "num_returns='dynamic' is deprecated. Use num_returns='streaming' instead."
        warn(text, RayDeprecationWarning)
    if options.get("object_store_memory") is not None:
        text = "Setting 'object_store_memory' for actors is deprecated: it reserves nothing."
        warn(text, DeprecationWarning)


def check_together(options: Options) -> None:
    """What can be judged only once a variant's options are merged with the decorator's."""
    if options.get("get_if_exists") and not options.get("name"):
        raise ValueError("The actor name must be specified to use `get_if_exists`.")
    # The classes are told by their methods, because their modules import this one.
    strategy, group = options.get("scheduling_strategy"), options.get("placement_group", "default")
    if not isinstance(strategy, str | None) and not hasattr(strategy, "_place"):
        raise TypeError(f"The type of keyword 'scheduling_strategy' cannot be {type(strategy)}.")
    if not isinstance(group, str | None) and not hasattr(group, "_strategy"):
        raise TypeError(f"The type of keyword 'placement_group' cannot be {type(group)}.")
    if group not in ("default", None) and strategy is not None:
        raise ValueError(
            "Placement groups should be specified via the scheduling_strategy option."
            " The placement_group option is deprecated."
        )


def check_names(options: Options) -> None:
    """What Ray judges at the call."""
    if name := options.get("name"):
        ray_rules.check_text(name)
    if labels := options.get("_labels"):
        ray_rules.check_labels(labels)


def count_or(options: Options, name: str, default: int, bits: int = 32) -> int:
    """A count, which Ray keeps in this many bits."""
    return ray_rules.check_count(name, value_or(options, name, default), bits)


def refuse_chaining(**_: object) -> NoReturn:
    raise AttributeError(
        "What `.options()` returns has no attribute 'options'. Give all options in one call."
    )


def value_or(options: Options, name: str, default: Any) -> Any:
    value = options.get(name)
    return default if value is None else value


def returns_of(options: Options, is_generator: bool) -> int:
    returns = value_or(options, "num_returns", "streaming" if is_generator else 1)
    if isinstance(returns, int):
        return returns
    if not is_generator:
        raise ValueError(
            f"num_returns={returns!r} can only be used with generator functions"
            " (functions that use 'yield')."
        )
    return calls.STREAMING if returns == "streaming" else calls.DYNAMIC


def routine_of(
    options: Options, function_name: str, is_generator: bool, **fields: Any
) -> calls.Routine:
    check_names(options)
    retry_on = options.get("retry_exceptions") or False
    return calls.Routine(
        name=options.get("name") or function_name,
        function_name=function_name,
        code=b"",
        method="",
        returns=returns_of(options, is_generator),
        retry_on=retry_on if isinstance(retry_on, bool) else pickling.dumps(tuple(retry_on)),
        max_calls=0,
        concurrency_group=options.get("concurrency_group"),
        backpressure=max(options.get("_generator_backpressure_num_objects") or 0, -1),
        recorded=value_or(options, "enable_task_events", True),
    )._replace(**fields)
