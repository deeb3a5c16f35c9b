"""Decorators that mark how stable an API is. Each works bare or with keywords."""

from __future__ import annotations

import functools
import inspect
import warnings
from typing import Any

from miniray.exceptions._warnings import RayDeprecationWarning

__all__ = ["Deprecated", "DeveloperAPI", "PublicAPI", "RayDeprecationWarning"]


warnings.filterwarnings("module", category=RayDeprecationWarning, append=True)


def PublicAPI(obj: Any = None, /, *, stability: str = "stable", api_group: str = "Others") -> Any:
    """Mark an API for end users. One that is not stable says so in its docstring."""
    if stability not in ("stable", "beta", "alpha"):
        raise AssertionError(f"stability must be 'stable', 'beta' or 'alpha', not {stability!r}.")
    if obj is None:
        return functools.partial(PublicAPI, stability=stability)
    if stability == "stable":
        return obj
    return _noted(obj, f"**PublicAPI ({stability}):** It may change before it is stable.")


def DeveloperAPI(obj: Any = None, /) -> Any:
    """Mark an API for the authors of libraries."""
    if obj is None:
        return DeveloperAPI
    return _noted(obj, "**DeveloperAPI:** It may change between minor releases.")


def Deprecated(obj: Any = None, /, *, message: str = "", warning: bool = False) -> Any:
    """Mark an API that will go. With `warning`, each use warns."""
    if obj is None:
        return functools.partial(Deprecated, message=message, warning=warning)
    text = f"This API is deprecated and may be removed. {message}".strip()
    _noted(obj, f"**DEPRECATED**: {text}")
    if not warning:
        return obj
    original = obj.__init__ if inspect.isclass(obj) else obj

    @functools.wraps(original)
    def warn_first(*args: Any, **kwargs: Any) -> Any:
        warnings.warn(text, RayDeprecationWarning, stacklevel=2)
        return original(*args, **kwargs)

    if not inspect.isclass(obj):
        return warn_first
    obj.__init__ = warn_first  # type: ignore[method-assign]
    return obj


def _noted(obj: Any, note: str) -> Any:
    obj.__doc__ = f"{inspect.cleandoc(obj.__doc__ or '')}\n\n{note}".lstrip()
    return obj
