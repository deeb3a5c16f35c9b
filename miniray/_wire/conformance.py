"""Whether a decoded value is what a message's annotation says."""

from __future__ import annotations

import functools
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

_Check = Callable[[Any], bool]


def conforms(value: object, annotation: Any) -> bool:
    return _check_for(annotation)(value)


@functools.cache
def _check_for(annotation: Any) -> _Check:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if hasattr(annotation, "_fields"):
        origin, parts = tuple, tuple(typing.get_type_hints(annotation).values())
    elif annotation is Any:
        return lambda _: True
    elif origin is None:
        kinds = (int, float) if annotation is float else annotation
        return lambda value: isinstance(value, kinds)
    checks = [_check_for(part) for part in parts if part is not ...]
    if origin in (types.UnionType, typing.Union):
        return lambda value: any(check(value) for check in checks)
    if origin is dict:
        key, item = checks
        return lambda value: (
            isinstance(value, dict) and all(map(key, value)) and all(map(item, value.values()))
        )
    if origin is Sequence or ... in parts:
        return lambda value: isinstance(value, tuple) and all(map(checks[0], value))
    return lambda value: (
        isinstance(value, tuple)
        and len(value) == len(checks)
        and all(check(each) for check, each in zip(checks, value, strict=True))
    )
