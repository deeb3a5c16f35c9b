"""Values that may be a search, such as `{"grid_search": [1, 2]}`, while a file is being read."""

from collections.abc import Callable, Iterator
from typing import Any

GRID = "grid_search"
RANGES = "uniform", "loguniform"
KINDS = GRID, "choice", *RANGES


def kind_of(value: Any) -> str | None:
    """The kind of search that `value` asks for, if any."""
    if isinstance(value, dict) and len(value) == 1:
        [(kind, given)] = value.items()
        if kind in KINDS and isinstance(given, list | tuple):
            return str(kind)
    return None


def options(value: Any) -> Iterator[Any]:
    """The value itself, or those of a search. A range counts as its two ends."""
    if kind := kind_of(value):
        for option in value[kind]:
            yield from options(option)
    else:
        yield value


def each(value: Any, change: Callable[[Any], Any]) -> Any:
    """Change a value, or each that a search tries in its place."""
    kind = kind_of(value)
    return {kind: [each(option, change) for option in value[kind]]} if kind else change(value)


def without_replaced(config: dict[Any, Any], overrides: dict[Any, Any]) -> dict[Any, Any]:
    """Ready for merging: a search is one value, which replaces another or is replaced whole."""
    kept = dict(config)
    for key in config.keys() & overrides.keys():
        if kind_of(config[key]) or kind_of(overrides[key]):
            del kept[key]
        elif isinstance(config[key], dict) and isinstance(overrides[key], dict):
            kept[key] = without_replaced(config[key], overrides[key])
    return kept
