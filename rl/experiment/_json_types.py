"""Tuples, and keys that are not strings, which JSON would turn into lists and strings.

A document stays ordinary JSON. Where it had such values, one more key lists their places.
"""

import ast
from contextlib import suppress
from typing import Any

from rl.errors import ConfigError

_PLACES = "python_types"
_TUPLE, _KEY = "tuple", "key"

_Place = tuple[Any, ...]  # one of those two kinds, and then the keys that lead there


def to_json(value: Any) -> Any:
    """What JSON makes of it, with no record of what it was."""
    return _without_types(value, (), [])


def noted(document: dict[str, Any]) -> dict[str, Any]:
    places: list[_Place] = []
    written: dict[str, Any] = _without_types(document, (), places)
    return written | {_PLACES: places} if places else written


def restored(document: dict[str, Any]) -> dict[str, Any]:
    """The reverse of `noted`. A place that someone has edited away is passed over."""
    if _PLACES not in document:
        return document
    try:
        places = set(map(tuple, document[_PLACES]))
    except TypeError:
        raise ConfigError(f"{_PLACES} is not a list of places") from None
    return {key: _with_types(it, (key,), places) for key, it in document.items() if key != _PLACES}


def _without_types(value: Any, keys: tuple[Any, ...], places: list[_Place]) -> Any:
    if isinstance(value, dict):
        places += [(_KEY, *keys, str(key)) for key in value if not isinstance(key, str)]
        return {str(k): _without_types(it, (*keys, str(k)), places) for k, it in value.items()}
    if isinstance(value, tuple):
        places.append((_TUPLE, *keys))
    if isinstance(value, list | tuple):
        return [_without_types(it, (*keys, index), places) for index, it in enumerate(value)]
    return value


def _with_types(value: Any, keys: tuple[Any, ...], places: set[_Place]) -> Any:
    if isinstance(value, list):
        items = [_with_types(it, (*keys, index), places) for index, it in enumerate(value)]
        return tuple(items) if (_TUPLE, *keys) in places else items
    if not isinstance(value, dict):
        return value
    return {
        _literal(key) if (_KEY, *keys, key) in places else key: _with_types(
            item, (*keys, key), places
        )
        for key, item in value.items()
    }


def _literal(text: str) -> Any:
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        hash(key := ast.literal_eval(text))
        return key
    return text
