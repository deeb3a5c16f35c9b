"""From Python 3.14 annotations are evaluated when they are read, which can fail."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    def signature(function: Callable[..., Any], **options: Any) -> inspect.Signature:
        return inspect.signature(function, annotation_format=Format.STRING, **options)

    def stand_in(value: Any) -> Any:
        """For a function whose annotations cannot be read, a copy that has forward references."""
        if type(value) is not types.FunctionType or _can_read_annotations(value):
            return None
        copy = types.FunctionType(
            value.__code__, value.__globals__, value.__name__, value.__defaults__, value.__closure__
        )
        for name in "__qualname__", "__module__", "__doc__", "__kwdefaults__", "__dict__":
            setattr(copy, name, getattr(value, name))
        copy.__annotations__ = get_annotations(value, format=Format.FORWARDREF)
        return copy

    def _can_read_annotations(function: types.FunctionType) -> bool:
        try:
            return function.__annotations__ is not None
        except Exception:
            return False

else:
    signature = inspect.signature

    def stand_in(value: Any) -> Any:
        return None


def reduce_forward_reference(reference: Any) -> Any:
    """Its text alone: it also holds all the globals of the place where it was written."""
    text = getattr(reference, "__resolved_str__", reference.__forward_arg__)
    module, is_class = reference.__forward_module__, reference.__forward_is_class__
    kind: type = type(reference)
    return functools.partial(kind, module=module, is_class=is_class), (text,)
