"""Checking arguments where the call is made, as a local call would."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from miniray._wire.interface import Parameters

ANYTHING: Parameters = (
    ("args", Parameter.VAR_POSITIONAL, False),
    ("kwargs", Parameter.VAR_KEYWORD, False),
)


def parameters_of(function: Callable[..., Any], skip_first: bool = False) -> Parameters:
    try:
        found = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return ANYTHING
    if skip_first and found and found[0].kind <= Parameter.POSITIONAL_OR_KEYWORD:
        del found[0]
    return tuple((each.name, int(each.kind), each.default is not each.empty) for each in found)


@functools.lru_cache(maxsize=1024)
def positional_counts(parameters: Parameters) -> range:
    """How many arguments a call without keywords may have."""
    positional = [each for each in parameters if each[1] <= Parameter.POSITIONAL_OR_KEYWORD]
    kinds = [kind for _, kind, has_default in parameters if not has_default]
    if Parameter.KEYWORD_ONLY in kinds:
        return range(0)
    least = sum(not has_default for _, _, has_default in positional)
    return range(least, 1 << 30 if Parameter.VAR_POSITIONAL in kinds else len(positional) + 1)


@functools.lru_cache(maxsize=4096)
def check(parameters: Parameters, count: int, keywords: tuple[str, ...]) -> None:
    signature = inspect.Signature(
        [
            Parameter(name, kind, default=None if has_default else Parameter.empty)  # type: ignore[arg-type]
            for name, kind, has_default in parameters
        ]
    )
    signature.bind(*range(count), **dict.fromkeys(keywords))
