"""The places in an experiment that a sweep varies, and the experiment that one choice makes."""

import math
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from rl.config import merge
from rl.errors import ConfigError
from rl.experiment._plain import dotted
from rl.experiment._searches import GRID, KINDS, RANGES
from rl.experiment.spec import Experiment
from rl.rules import DICT, NUMBER, list_of

# Here `{"uniform": [0, 1]}` may be the user's own data, so it does not make a run a sweep.
_MAY_BE_DATA = {"env_config", "custom_options", "env_wrappers"}

Keys = tuple[Any, ...]
Pick = float  # the place of an option in its list, or a number from a range


def grid_search(values: Iterable[Any]) -> dict[str, list[Any]]:
    """In a sweep's config: try each of these values."""
    return {GRID: _listed(GRID, values)}


def choice(values: Iterable[Any]) -> dict[str, list[Any]]:
    """In a sweep's config: draw one of these values for each sample."""
    return {"choice": _listed("choice", values)}


def uniform(low: float, high: float) -> dict[str, list[float]]:
    """In a sweep's config: draw a number from this range for each sample."""
    return {"uniform": [low, high]}


def loguniform(low: float, high: float) -> dict[str, list[float]]:
    """Like `uniform`, but each power of ten is as likely as another."""
    return {"loguniform": [low, high]}


def _listed(kind: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | dict) or not isinstance(values, Iterable):
        raise ConfigError(f"{kind} takes a list of values, not {values!r:.60}")
    return list(values)


@dataclass(frozen=True)
class Dimension:
    keys: Keys
    kind: str
    values: list[Any]  # the options, or the ends of the range

    @property
    def name(self) -> str:
        return dotted(self.keys[1:] if self.keys[0] == "config" else self.keys) or "config"

    @property
    def is_range(self) -> bool:
        return self.kind in RANGES

    def draw(self, generator: random.Random) -> Pick:
        if not self.is_range:
            return generator.randrange(len(self.values))
        low, high = self.values
        if self.kind == "uniform":
            return generator.uniform(low, high)
        return float(min(high, max(low, low * (high / low) ** generator.random())))

    def value_of(self, pick: Pick) -> Any:
        return pick if self.is_range else self.values[int(pick)]


@dataclass(frozen=True)
class Setting:
    """One point of the space."""

    experiment: Experiment
    picks: list[tuple[Dimension, Pick]]

    @property
    def values(self) -> dict[str, Any]:
        """By dotted key. Where an option holds a further choice, that one is shown."""
        chosen = {place.name: (place, place.value_of(pick)) for place, pick in self.picks}
        return {
            name: _at(_tree(self.experiment), place.keys) for name, (place, _) in chosen.items()
        }


def varies(experiment: Experiment, anywhere: bool = False) -> bool:
    markers = _markers(_tree(experiment))
    return any(anywhere or GRID in it or _MAY_BE_DATA.isdisjoint(keys) for keys, it in markers)


def grid_size(experiment: Experiment) -> int:
    """This also checks every marker."""
    return _size(_tree(experiment), ())


def grid_points(experiment: Experiment) -> Iterator[list[Pick]]:
    """The first picks of each setting: those that the grids make."""

    def points(tree: Any) -> Iterator[list[Pick]]:
        if (place := _next_dimension(tree)) is None or place.kind != GRID:
            yield []
            return
        for index, value in enumerate(place.values):
            yield from ([index, *rest] for rest in points(_with(tree, place.keys, value)))

    return points(_tree(experiment))


def setting_of(
    experiment: Experiment,
    picks: Iterable[Pick],
    choose: Callable[[Dimension], Pick] | None = None,
) -> Setting:
    """Follow `picks`, and once they are used up ask `choose`."""
    tree, given, made = _tree(experiment), iter(picks), []
    while place := _next_dimension(tree):
        if (pick := next(given, None)) is None and choose:
            pick = choose(place)
        if pick is None or not (place.is_range or 0 <= pick < len(place.values)):
            raise ConfigError(f"the sweep's trials do not fit its {place.name}")
        made.append((place, pick))
        tree = _with(tree, place.keys, place.value_of(pick))
    return Setting(replace(experiment, sweep={}, **tree), made)


def _tree(experiment: Experiment) -> dict[str, Any]:
    return {"algorithm": experiment.algorithm, "config": experiment.config}


def _markers(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, dict[str, Any]]]:
    if isinstance(value, dict) and (GRID in value or (len(value) == 1 and value.keys() & KINDS)):
        yield keys, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _markers(item, (*keys, key))


def _dimension(keys: Keys, marker: dict[str, Any]) -> Dimension:
    kind = GRID if GRID in marker else next(iter(marker))
    values = marker[kind]
    if keys == ("config",) and kind == GRID and list_of(DICT).accepts(values):
        shared = {key: value for key, value in marker.items() if key != GRID}  # such as the env
        marker = {GRID: (values := [merge(config, shared) for config in values])}
    place = Dimension(keys, kind, list(values) if isinstance(values, list | tuple | range) else [])
    if len(marker) > 1:
        raise ConfigError(f"{place.name} has other keys beside {GRID}: {[*marker]!r:.80}")
    if not place.is_range and not place.values:
        raise ConfigError(f"{place.name}: {kind} takes a list of values, not {values!r:.60}")
    if _looks_split_at_commas(place.values):
        raise ConfigError(
            f"{place.name}: {kind} was read as {values!r:.60}; "
            "write numbers without commas, as in 0.01 and 10_000"
        )
    if place.is_range:
        least = -math.inf if kind == "uniform" else 0
        is_pair = len(place.values) == 2 and all(map(NUMBER.accepts, place.values))
        if not (is_pair and least < values[0] <= values[1]):
            needs = "[low, high]" if least else "[low, high], both above 0"
            raise ConfigError(f"{place.name}: {kind} takes {needs}, not {values!r:.60}")
    return place


def _looks_split_at_commas(values: list[Any]) -> bool:
    """YAML reads `[0,1, 0,01]` and `[1,000, 5,000]` as four integers."""
    are_pairs = len(values) >= 4 and len(values) % 2 == 0 and {*map(type, values)} == {int}
    return are_pairs and any(values[::2]) != any(values[1::2])


def _next_dimension(tree: Any) -> Dimension | None:
    """Grids come before anything that is drawn."""
    found = min(_markers(tree), key=lambda each: GRID not in each[1], default=None)
    return _dimension(*found) if found else None


def _size(tree: Any, keys: Keys) -> int:
    size = 1
    for place in (_dimension(*each) for each in _markers(tree, keys)):
        sizes = [_size(value, place.keys) for value in place.values]
        if place.kind == GRID:
            size *= sum(sizes)
        elif max(sizes) > 1:
            raise ConfigError(f"{place.name}: a {GRID} cannot stand inside a {place.kind}")
    return size


def _at(tree: Any, keys: Keys) -> Any:
    return _at(tree[keys[0]], keys[1:]) if keys else tree


def _with(tree: Any, keys: Keys, value: Any) -> Any:
    if not keys:
        return value
    changed: Any = dict(tree) if isinstance(tree, dict) else list(tree)
    changed[keys[0]] = _with(tree[keys[0]], keys[1:], value)
    return tuple(changed) if isinstance(tree, tuple) else changed
