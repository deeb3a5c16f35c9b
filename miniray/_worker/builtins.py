"""The methods that every actor has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn


class ActorExit(SystemExit):
    """The actor has asked to end, and will not be restarted."""


def _ready(self: object) -> bool:
    return True


def _call(self: object, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return fn(self, *args, **kwargs)


def _terminate(self: object) -> NoReturn:
    raise ActorExit(0)


BUILT_IN_METHODS: dict[str, Callable[..., Any]] = {
    "__ray_ready__": _ready,
    "__ray_call__": _call,
    "__ray_terminate__": _terminate,
}
