"""A config as plain data, and where two configs differ."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rl import naming
from rl.config import Config
from rl.errors import ConfigError
from rl.experiment._json_types import to_json

_OBJECT = "python object"
_SCALARS = str, int, float, type(None)
_USERS_DATA = "env_config", "custom_options"


def plain(value: Any, is_code: bool = False) -> Any:
    """Code goes by its name where a name may stand for it. Any other object leaves a note."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, list | tuple):
        items = [plain(item, is_code) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, dict):
        return {
            _plain_key(key): plain(
                item, (is_code or key in naming.CODE_KEYS) and key not in _USERS_DATA
            )
            for key, item in value.items()
        }
    name = naming.name_of(value)
    kind = getattr(value, "__name__", None) or type(value).__name__
    return name if is_code and name else {_OBJECT: kind}


def _plain_key(key: Any) -> Any:
    return str(key) if _notes_in(as_data := plain(key)) else as_data


def leaves(value: Any, keys: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*keys, key))
    else:
        yield keys, value


def dotted(keys: tuple[Any, ...]) -> str:
    return ".".join(map(str, keys))


def _notes_in(value: Any) -> list[str]:
    return [dotted(keys[:-1]) for keys, _ in leaves(value) if keys[-1:] == (_OBJECT,)]


def refuse_notes(config: Config) -> None:
    """A config that was read back lacks the objects that JSON could not hold."""
    if lacking := _notes_in(config):
        raise ConfigError(
            f"a file cannot hold the Python objects in {', '.join(lacking)}; "
            "pass them again from Python"
        )


def objects_in(config: Mapping[str, Any]) -> Config:
    """The settings that hold more than data."""
    found = {}
    for key, value in config.items():
        if not all(isinstance(leaf, _SCALARS) for _, leaf in leaves(value)):
            found[key] = objects_in(value) if isinstance(value, dict) else value
    return found


def differences(old: Mapping[Any, Any], new: Mapping[Any, Any]) -> tuple[Config, Config]:
    """The settings of `new` that are otherwise in `old`, as they are in each. Both are plain."""
    before, after = {}, {}
    for key, value in new.items():
        was = old.get(key, old.get(str(key)))
        if isinstance(value, dict) and isinstance(was, dict) and _OBJECT not in value:
            was, value = differences(was, value)
            is_other = bool(value)
        else:
            is_other = to_json(was) != to_json(value) and not _notes_in(value)
        if is_other:
            before[key], after[key] = was, value
    return before, after


def names_in(config: Mapping[Any, Any]) -> list[str]:
    return [
        name
        for key, value in config.items()
        for name in (
            [f"{key}.{inner}" for inner in names_in(value)]
            if isinstance(value, dict) and value
            else [str(key)]
        )
    ]
