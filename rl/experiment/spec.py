"""What a config file says: an algorithm, its config, when to stop and when to save."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rl import naming
from rl.algorithms.registry import ALGORITHMS
from rl.config import Config, merge
from rl.errors import ConfigError, suggestion, unknown
from rl.experiment import limits
from rl.experiment.document import read_document
from rl.rules import BOOLEAN, DICT, TEXT, Rule, integer

CONFIG = "config.json"

_TUNED = Path(__file__).with_name("tuned")
_KEYS = ("algorithm", "env", "stop", "checkpoint", "config")
_SHORT_LIMITS = {"reward": limits.REWARD, "steps": limits.STEPS, "iterations": limits.ITERATIONS}
_CHECKPOINT_RULES = {"every": integer(1), "replay": BOOLEAN}
_SECTIONS_WITH_CODE = {"model", "evaluation_config"}


@dataclass(frozen=True)
class Experiment:
    """Holds only what was given. The env is `config["env"]`."""

    algorithm: str | None = None
    config: Config = field(default_factory=dict)
    stop: dict[str, float] = field(default_factory=dict)
    checkpoint: dict[str, Any] = field(default_factory=dict)

    def overridden_by(self, other: "Experiment") -> "Experiment":
        return Experiment(
            other.algorithm or self.algorithm,
            merge(self.config, other.config),
            self.stop | other.stop,
            self.checkpoint | other.checkpoint,
        )

    def anchored(self, folder: Path = Path()) -> "Experiment":
        """With each `file.py:Name` absolute: in `folder` if the file is there, or else here."""

        def anchor(name: str) -> str:
            file = name.rpartition(":")[0]
            is_beside = file.endswith(".py") and (folder / file).exists()
            return naming.absolute(str(folder / name) if is_beside else name)

        return replace(self, config=_map_code(self.config, anchor))

    def code(self) -> list[str]:
        """The names of what training would import."""
        names: list[str] = []
        _map_code(self.config, names.append)
        return list(dict.fromkeys(names))

    def as_json(self) -> str:
        """A config file that reads back as this."""
        config = dict(self.config)
        values = (self.algorithm, config.pop("env"), self.stop, self.checkpoint, config)
        document = dict(zip(_KEYS, values, strict=True))
        return json.dumps(document, indent=2, default=lambda v: naming.name_of(v) or str(v)) + "\n"


def algorithm_named(name: str) -> str:
    """Case and dashes do not count: `ape-x` is APEX."""
    for known in ALGORITHMS:
        if known.replace("_", "") == name.strip().upper().replace("-", "").replace("_", ""):
            return known
    raise unknown("algorithm", name, ALGORITHMS)


def tuned_names() -> list[str]:
    return sorted(path.stem for path in _TUNED.glob("*.yaml"))


def tuned(name: str) -> Experiment:
    return read_experiment(_TUNED / f"{name}.yaml")


def find_config(name: str) -> Path:
    """A file, or else the tuned config of that name."""
    path = Path(name).expanduser()
    if (short := name.lower().removesuffix(".yaml")) in tuned_names() and not path.is_file():
        return _TUNED / f"{short}.yaml"
    if not path.exists():
        hint = suggestion(name, tuned_names())
        raise ConfigError(f"--config {name}: no such file, and no such tuned config{hint}")
    return path


def read_experiment(path: Path, any_algorithm: bool = False) -> Experiment:
    """A run that began in Python may be of `any_algorithm`, and not only of a built-in one."""
    document = read_document(path)
    try:
        return _parse(document, any_algorithm).anchored(path.parent)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from error


def _parse(document: Any, any_algorithm: bool) -> Experiment:
    if not isinstance(document, dict):
        found = "nothing" if document is None else f"{document!r:.60}"
        raise ConfigError(f"expected the keys {', '.join(_KEYS)}, and found {found}")
    for key in document:
        if key not in _KEYS:
            hint = suggestion(key, _KEYS)
            raise ConfigError(f"unknown key {key!r}{hint} (a trainer's settings go under 'config')")

    def entry(key: str, rule: Rule, default: Any) -> Any:
        return default if document.get(key) is None else rule.apply(key, document[key])

    config = dict(entry("config", DICT, {}))
    env = entry("env", TEXT, config.get("env"))
    if env is not None and config.setdefault("env", TEXT.apply("env", env)) != env:
        raise ConfigError(f"env {env!r} contradicts config.env {config['env']!r}")
    algorithm = entry("algorithm", TEXT, None)
    return Experiment(
        algorithm if algorithm is None or any_algorithm else algorithm_named(algorithm),
        config,
        _section("stop", entry("stop", DICT, {}), limits.RULES, _SHORT_LIMITS),
        _section("checkpoint", entry("checkpoint", DICT, {}), _CHECKPOINT_RULES, {}),
    )


def _section(
    name: str, given: Mapping[str, Any], rules: Mapping[str, Rule], synonyms: Mapping[str, str]
) -> dict[str, Any]:
    section = {}
    for written, value in given.items():
        key = synonyms.get(written, written)
        if key not in rules:
            raise unknown(f"{name} key", written, [*rules, *synonyms])
        if key in section:
            raise ConfigError(f"{name}.{written}: duplicate of another name for {key}")
        section[key] = rules[key].apply(f"{name}.{written}", value)
    return section


def _map_code(value: Any, change: Callable[[str], Any], is_code: bool = False) -> Any:
    if is_code and isinstance(value, list | tuple):
        return [_map_code(item, change, True) for item in value]
    if not isinstance(value, dict):
        return change(value) if is_code and isinstance(value, str) and ":" in value else value
    return {
        _map_code(key, change, is_code): _map_code(item, change, is_code or key in naming.CODE_KEYS)
        if is_code or key in naming.CODE_KEYS | _SECTIONS_WITH_CODE
        else item
        for key, item in value.items()
    }
