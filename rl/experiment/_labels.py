"""Short names that tell the configs in one picture apart."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

Settings = Mapping[str, Any]

_MOST_KEYS, _LONGEST_VALUE = 4, 40
_LEAST_DIGITS, _MOST_DIGITS = 3, 12
# These do not change what is learned from a given number of steps.
_INCIDENTAL = re.compile(
    "evaluation_.*|device|ignore_worker_failures|learner_threads|num_cpus_per_worker"
    "|sample_timeout_s|trace_loss"
)


def labels(configs: Sequence[Settings], folders: Sequence[str]) -> list[str]:
    """For each flat config, its algorithm and the settings in which that algorithm's differ.

    Incidental settings, and then the folder, are named only where the rest is not enough.
    """
    short = [_label(config, configs, with_incidental=False) for config in configs]
    fuller = [
        label if short.count(label) == 1 else _label(config, configs, with_incidental=True)
        for config, label in zip(configs, short, strict=True)
    ]
    return [
        label if fuller.count(label) == 1 else f"{label} in {folder}"
        for label, folder in zip(fuller, folders, strict=True)
    ]


def _label(config: Settings, configs: Sequence[Settings], with_incidental: bool) -> str:
    peers = [other for other in configs if other["algorithm"] == config["algorithm"]]
    words = []
    for key in sorted(config, key=lambda key: bool(_INCIDENTAL.fullmatch(key))):
        values = [peer.get(key) for peer in peers]
        differs = config[key] is not None and any(value != config[key] for value in values)
        if differs and (with_incidental or not _INCIDENTAL.fullmatch(key)):
            words.append(f"{key}={_shortened(_distinct_text(config[key], values))}")
    more = ["..."] * (len(words) > _MOST_KEYS)
    return " ".join([_text(config["algorithm"], _LEAST_DIGITS), *words[:_MOST_KEYS], *more])


def _distinct_text(value: Any, values: Sequence[Any]) -> str:
    """With the fewest digits that tell it from the other `values`."""
    for digits in range(_LEAST_DIGITS, _MOST_DIGITS + 1):
        text = _text(value, digits)
        if all(other == value or _text(other, digits) != text for other in values):
            break
    return text


def _text(value: Any, digits: int) -> str:
    if isinstance(value, float):
        # In a discount such as 0.9995, the digits that count come after the nines.
        nines = re.match(r"0\.(9*)", str(value))
        return f"{value:.{digits + max(len(nines[1]) - 1, 0) if nines else digits}g}"
    if isinstance(value, list | tuple):
        return f"[{','.join(_text(item, digits) for item in value)}]"
    return str(value).rpartition(".py:")[2]


def _shortened(text: str) -> str:
    half = _LONGEST_VALUE // 2
    return text if len(text) <= _LONGEST_VALUE else f"{text[: half - 3]}...{text[-half:]}"
