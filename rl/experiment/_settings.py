"""The built-in algorithms' names and keys, for checking what people write before training."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from rl._other_libraries import limit_name
from rl.algorithms.registry import ALGORITHMS, trainer_class
from rl.config import Config, dotted_keys, unknown_keys
from rl.errors import suggestion, with_hints
from rl.experiment._searches import options


def built_in_named(name: str) -> str | None:
    """Case and dashes do not count: `ape-x` is APEX."""
    spelled = re.sub("[-_]", "", name.strip().upper())
    return next((known for known in ALGORITHMS if known.replace("_", "") == spelled), None)


def settings_of(algorithm: Any) -> list[str]:
    """The dotted keys of a built-in algorithm, or else those of them all."""
    name = built_in_named(algorithm) if isinstance(algorithm, str) else None
    names = [name] if name else ALGORITHMS
    return [key for it in names for key in dotted_keys(trainer_class(it).default_config)]


def unknown_settings(config: Config, defaults: Config, prefix: str) -> dict[str, str]:
    """Like `unknown_keys`, where a section may be a search."""
    tried = [{key: option} for key, value in config.items() for option in options(value)]
    return {prefix + key: hint for key, hint in unknown_keys(tried, defaults).items()}


def unknown_in_section(name: str, section: Any, known: Collection[str]) -> dict[str, str]:
    """The same for `stop` or `checkpoint`."""
    keys = section if isinstance(section, Mapping) else ()
    strangers = [str(key) for key in keys if key not in known]
    hints = with_hints(strangers, lambda key: suggestion(limit_name(key), known))
    return {f"{name}.{key}": hint for key, hint in hints.items()}
