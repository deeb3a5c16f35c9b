"""The one module that knows whether miniray or Ray is underneath."""

import io
import os
import pickle
import sys
import warnings
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from rl.errors import ConfigError, missing_extra, unknown

NAMES = ("miniray", "ray")

_chosen: str | None = None
_chosen_options: dict[str, Any] = {}
_started_here: ModuleType | None = None


def init(runtime: str | None = None, **init_options: Any) -> ModuleType:
    """Start "miniray" or "ray", passing `init_options` to its `init`, and return its module.

    Without `runtime`, one that is already running is used; failing that, the one that the
    variable RL_RUNTIME names; failing that, miniray.
    """
    global _started_here
    api = _select() if runtime is None else _load(runtime)
    if _started_here not in (None, api) and _is_running(_started_here):
        raise RuntimeError(f"rl is running on {_chosen}; call rl.shutdown() before changing that")
    if not api.is_initialized():
        api.init(**init_options)
        _started_here = api
    elif ignored := sorted(init_options.keys() - {"ignore_reinit_error"}):
        warnings.warn(
            f"{api.__name__} is already running and is used as it is, without {', '.join(ignored)}",
            stacklevel=2,
        )
    choose(api.__name__)
    return api


def shutdown() -> None:
    """Stop the runtime if `rl` started it. One that the user started is theirs to stop."""
    global _chosen, _started_here
    api, _started_here, _chosen = _started_here, None, None
    _chosen_options.clear()
    if api is not None:
        api.shutdown()


def default_name() -> str:
    return os.environ.get("RL_RUNTIME") or "miniray"


def current_name() -> str:
    """That of the runtime in use, or of the one that would be started."""
    running = [each for each in NAMES if _is_running(sys.modules.get(each))]
    return _select().__name__ if running else _chosen or default_name()


def choose(name: str, **init_options: Any) -> None:
    """Name the runtime to start when one is first needed, without importing it yet."""
    global _chosen, _chosen_options
    _require(name)
    _chosen, _chosen_options = name, init_options


def current() -> ModuleType:
    """The runtime in use, started if need be. Inside an actor, the one that hosts it."""
    api = _select()
    return api if api.is_initialized() else init(api.__name__, **_chosen_options)


def actor_class(cls: type, num_returns: Mapping[str, int] | None = None, **options: Any) -> Any:
    """`cls` as an actor class. Options that are None keep the runtime's default."""
    api = _select()
    if num_returns:
        # `method` marks the function that it is given, so each runtime gets its own.
        methods = {
            name: api.method(num_returns=count)(_forwarder(getattr(cls, name)))
            for name, count in num_returns.items()
        }
        cls = type(cls.__name__, (cls,), {"__module__": cls.__module__, **methods})
    given = {name: value for name, value in options.items() if value is not None}
    return api.remote(**given)(cls) if given else api.remote(cls)


def with_own_arrays(remote: Callable[..., Any]) -> Callable[..., Any]:
    """`remote`, but any array in or behind its arguments arrives as a copy that can be written."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return remote(*map(_InBand, args), **{key: _InBand(it) for key, it in kwargs.items()})

    return call


class _InBand:
    """Arrives as its value. Refs and handles stay outside its bytes, for the runtime to count."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        api, stream, outside = _select(), io.BytesIO(), []

        class Pickler(import_module(f"{api.__name__}.cloudpickle").CloudPickler):  # type: ignore[misc]
            def persistent_id(self, value: Any) -> int | None:
                if not isinstance(value, (api.ObjectRef, api.actor.ActorHandle)):
                    return None
                outside.append(value)
                return len(outside) - 1

        # From protocol 5 on, an array that was read-only stays so.
        Pickler(stream, protocol=4).dump(self._value)
        return _unpickled, (stream.getvalue(), outside)


def _unpickled(data: bytes, outside: list[Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return outside[place]

    return Unpickler(io.BytesIO(data)).load()


def _forwarder(method: Callable[..., Any]) -> Callable[..., Any]:
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        return method(self, *args, **kwargs)

    # Not `functools.wraps`: Ray would follow `__wrapped__` and miss the mark on this function.
    forward.__name__, forward.__doc__ = method.__name__, method.__doc__
    return forward


def _select() -> ModuleType:
    preferred = _chosen or default_name()
    for name in sorted(NAMES, key=lambda name: name != preferred):
        api = sys.modules.get(name)
        if api is not None and _is_running(api) and not _is_alias(name, api):
            return api
    return _load(preferred)


def _is_running(api: ModuleType | None) -> bool:
    return api is not None and hasattr(api, "is_initialized") and api.is_initialized()


def _is_alias(name: str, api: ModuleType) -> bool:
    return name == "ray" and api.init.__module__.partition(".")[0] == "miniray"


def _require(name: str) -> None:
    if name not in NAMES:
        raise unknown("runtime", name, NAMES)
    if sys.modules.get(name) is None and find_spec(name) is None:
        raise missing_extra(name, "ray")


def _load(name: str) -> ModuleType:
    _require(name)
    api = import_module(name)
    if _is_alias(name, api):
        raise ConfigError("runtime 'ray' was asked for, but `ray` is an alias of miniray here")
    return api
