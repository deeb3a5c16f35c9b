"""What a setting may be, and the error that says so when it is not."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from rl.errors import ConfigError, shown, suggestion


@dataclass(frozen=True)
class Rule:
    """What a setting may be. `convert` gives an accepted value its usual type."""

    description: str
    accepts: Callable[[Any], bool]
    convert: Callable[[Any], Any] = lambda value: value
    choices: tuple[str, ...] = ()

    def apply(self, name: str, value: Any) -> Any:
        if not self.accepts(value):
            if _overflows(value):
                raise ConfigError(f"{name} is too large: {shown(value)}")
            hint = suggestion(value, self.choices)
            raise ConfigError(f"{name} must be {self.description}, not {shown(value)}{hint}")
        return self.convert(value)


def _is_finite(value: Any) -> bool:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and not _overflows(value) and math.isfinite(value)


def _overflows(value: Any) -> bool:
    return isinstance(value, int) and abs(value) > sys.float_info.max


def integer(least: int) -> Rule:
    return Rule(
        f"an integer of at least {least}",
        lambda value: _is_finite(value) and value == int(value) and value >= least,
        int,
    )


def one_of(*choices: str) -> Rule:
    return Rule(
        "a known name", lambda value: isinstance(value, str) and value in choices, choices=choices
    )


def optional(rule: Rule) -> Rule:
    return Rule(
        f"None or {rule.description}",
        lambda value: value is None or rule.accepts(value),
        lambda value: None if value is None else rule.convert(value),
    )


def list_of(rule: Rule) -> Rule:
    return Rule(
        f"a list, each item {rule.description}",
        lambda value: isinstance(value, list | tuple) and all(map(rule.accepts, value)),
        lambda value: [rule.convert(item) for item in value],
    )


NUMBER = Rule("a finite number", _is_finite)
POSITIVE = Rule("a number above 0", lambda value: _is_finite(value) and value > 0)
NON_NEGATIVE = Rule("a number of at least 0", lambda value: _is_finite(value) and value >= 0)
FRACTION = Rule("a number from 0 to 1", lambda value: _is_finite(value) and 0 <= value <= 1)
BOOLEAN = Rule("true or false", lambda value: isinstance(value, bool))
TEXT = Rule("a string", lambda value: isinstance(value, str))
DICT = Rule("a dict", lambda value: isinstance(value, Mapping))


def check(config: dict[str, Any], rules: Mapping[str, Rule]) -> None:
    """Apply rules, named by dotted key, to `config` in place."""
    for name, rule in rules.items():
        *parents, key = name.split(".")
        section = config
        for parent in parents:
            section = section[parent]
        section[key] = rule.apply(name, section[key])
