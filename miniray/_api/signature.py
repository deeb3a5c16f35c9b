"""Checking arguments where the call is made, as a local call would."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any

from miniray._client.call import Target
from miniray._wire import lazy_annotations
from miniray._wire.interface import Parameters

ANYTHING: Parameters = (
    ("args", Parameter.VAR_POSITIONAL, ""),
    ("kwargs", Parameter.VAR_KEYWORD, ""),
)


def is_function(value: object) -> bool:
    """Written in Python, or compiled by Cython."""
    return inspect.isfunction(value) or type(value).__name__ == "cython_function_or_method"


def parameters_of(function: Callable[..., Any], skip_first: bool = False) -> Parameters:
    try:
        found = list(lazy_annotations.signature(function).parameters.values())
    except (TypeError, ValueError):
        return ANYTHING
    if skip_first and found and found[0].kind <= Parameter.POSITIONAL_OR_KEYWORD:
        del found[0]
    return tuple((each.name, int(each.kind), _show_default(each)) for each in found)


def _show_default(parameter: Parameter) -> str:
    default = parameter.default
    if default is parameter.empty:
        return ""
    is_short = default is None or (type(default) in (bool, int, float) and abs(default) < 1e9)
    return repr(default) if is_short else "..."


def module_of(definition: Any) -> str:
    """Ray names a script's module after its file."""
    module: str = definition.__module__ or ""
    if module != "__main__":
        return module
    return inspect.getmodulename(getattr(sys.modules[module], "__file__", None) or "") or module


class Decorated:
    """A target under an `__ray_invocation_decorator__`, whose output is what must fit."""

    def __init__(self, target: Target, parameters: Parameters, decorator: Any) -> None:
        self._target = target
        self._parameters = parameters
        self._decorator = decorator

    def submit(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._decorator(self._invoke)(args, kwargs)

    def _invoke(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        check(self._parameters, len(args), tuple(kwargs))
        return self._target.submit(tuple(args), kwargs)


@functools.lru_cache(maxsize=1024)
def positional_counts(parameters: Parameters) -> range:
    """How many arguments a call without keywords may have."""
    positional = [each for each in parameters if each[1] <= Parameter.POSITIONAL_OR_KEYWORD]
    kinds = [kind for _, kind, default in parameters if not default]
    if Parameter.KEYWORD_ONLY in kinds:
        return range(0)
    least = sum(not default for _, _, default in positional)
    return range(least, 1 << 30 if Parameter.VAR_POSITIONAL in kinds else len(positional) + 1)


@functools.lru_cache(maxsize=4096)
def check(parameters: Parameters, count: int, keywords: tuple[str, ...]) -> None:
    as_signature(parameters).bind(*range(count), **dict.fromkeys(keywords))


class _Shown(str):
    __repr__ = str.__str__


def as_signature(parameters: Parameters) -> inspect.Signature:
    return inspect.Signature(
        [
            Parameter(name, kind, default=_Shown(default) if default else Parameter.empty)  # type: ignore[arg-type]
            for name, kind, default in parameters
        ]
    )


def declared_returns(options: dict[str, Any], is_generator: bool) -> int | str:
    returns: int | str | None = options.get("num_returns")
    return ("streaming" if is_generator else 1) if returns is None else returns
