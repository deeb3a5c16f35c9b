"""What a config file says: an algorithm, its config, when to stop and when to save."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rl import naming
from rl._other_libraries import top_level_hint
from rl.algorithms.registry import ALGORITHMS, trainer_class
from rl.config import Config, merge, without_empty_sections
from rl.errors import ConfigError, listing, shortened, shown, suggestion, unknown, with_hints
from rl.experiment import _json_types, limits
from rl.experiment._plain import plain
from rl.experiment._rllib import named_experiments
from rl.experiment._searches import each, kind_of, without_replaced
from rl.experiment._settings import (
    built_in_named,
    settings_of,
    unknown_in_section,
    unknown_settings,
)
from rl.experiment.document import read_document
from rl.rules import BOOLEAN, DICT, POSITIVE, TEXT, Rule, integer, list_of, one_of

CONFIG = "config.json"

_TUNED = Path(__file__).with_name("tuned")
_SHORT_LIMITS = {"reward": limits.REWARD, "steps": limits.STEPS, "iterations": limits.ITERATIONS}
_PATH = Rule("a path", lambda value: isinstance(value, str | os.PathLike), os.fspath)
_CHECKPOINT_RULES = {"every": integer(1), "replay": BOOLEAN, "keep": integer(1), "from": _PATH}
_SECTIONS_WITH_CODE = {"model", "evaluation_config", "grid_search", "choice"}


def _as_seeds(value: Any) -> list[int]:
    """A list, or text such as `0,1,2`. A bare number might be meant as a count."""
    if not isinstance(value, str | list | tuple):
        raise ConfigError(f"seeds must be a list, such as [0, 1, 2], not {shown(value)}")
    if isinstance(value, str):
        words = re.findall(r"[^][,\s]+", value)
        value = [int(word) if re.fullmatch("[0-9]{1,30}", word) else word for word in words]
    seeds = list_of(integer(0)).apply("seeds", value)
    if not seeds or len(set(seeds)) < len(seeds):
        raise ConfigError(f"seeds must be one or more different numbers, not {shown(seeds)}")
    return list(seeds)


SCORE_RULES = {
    "metric": Rule("a result's dotted key", TEXT.accepts, lambda key: key.replace("/", ".")),
    "mode": one_of("max", "min"),
}
SWEEP_RULES = {
    "seeds": Rule("a list", lambda _: True, _as_seeds),
    "num_samples": integer(1),
    "halvings": Rule("an integer from 0 to 20", lambda n: integer(0).accepts(n) and n <= 20, int),
    "search": one_of("random", "optuna"),
    "cpus_per_trial": POSITIVE,
}
_KEYS = ("algorithm", "env", "stop", "checkpoint", "config", *SCORE_RULES, *SWEEP_RULES)


@dataclass(frozen=True)
class Experiment:
    """Holds only what was given. The env is `config["env"]`.

    The algorithm is a built-in one's name, or a user's class or `file.py:Class`.
    """

    algorithm: Any = None
    config: Config = field(default_factory=dict)
    stop: dict[str, float] = field(default_factory=dict)
    checkpoint: dict[str, Any] = field(default_factory=dict)
    score: dict[str, str] = field(default_factory=dict)
    sweep: dict[str, Any] = field(default_factory=dict)

    @property
    def algorithm_name(self) -> Any:
        return each(self.algorithm, _name_of_algorithm)

    def overridden_by(self, other: "Experiment") -> "Experiment":
        return Experiment(
            other.algorithm or self.algorithm,
            merge(without_replaced(self.config, other.config), other.config),
            self.stop | other.stop,
            self.checkpoint | other.checkpoint,
            self.score | other.score,
            self.sweep | other.sweep,
        )

    def anchored(self, folder: Path = Path()) -> "Experiment":
        """With each file's path absolute: in `folder` if the file is there, or else here."""

        def anchor(name: str) -> str:
            file = name.rpartition(":")[0]
            is_beside = file.endswith(".py") and (folder / file).exists()
            return naming.absolute(str(folder / name) if is_beside else name)

        checkpoint = dict(self.checkpoint)
        if (origin := checkpoint.get("from")) and os.path.exists(folder / origin):
            checkpoint["from"] = str((folder / origin).absolute())
        algorithm, config = _map_code(self.algorithm, anchor, True), _map_code(self.config, anchor)
        return replace(self, algorithm=algorithm, config=config, checkpoint=checkpoint)

    def code(self) -> list[str]:
        """The names of what training would import."""
        names: list[str] = []
        _map_code(self.algorithm, names.append, True)
        _map_code(self.config, names.append)
        return list(dict.fromkeys(names))

    def as_document(self) -> dict[str, Any]:
        """What `parse` reads back as this."""
        config = plain(self.config)
        return {
            "algorithm": self.algorithm_name,
            "env": config.pop("env", None),
            "stop": plain(self.stop),
            "checkpoint": self.checkpoint,
            **self.score,
            **plain(self.sweep),
            "config": config,
        }

    def as_json(self) -> str:
        """A config file that reads back as this."""
        return json.dumps(_json_types.noted(self.as_document()), indent=2) + "\n"


def is_users(algorithm: Any) -> bool:
    return ":" in algorithm if isinstance(algorithm, str) else algorithm is not None


def algorithm_named(name: str) -> str:
    """A built-in one's usual name. A user's `file.py:Class` stays as it is."""
    if is_users(name):
        return name
    if known := built_in_named(name):
        return known
    raise unknown("algorithm", name, ALGORITHMS)


def _as_algorithm(given: Any) -> Any:
    if isinstance(given, type):
        name = given.__name__.upper()
        return name if name in ALGORITHMS and trainer_class(name) is given else given
    if not isinstance(given, str):
        raise ConfigError(f"algorithm must be a name or a trainer class, not {shown(given)}")
    return algorithm_named(given)


def _name_of_algorithm(algorithm: Any) -> Any:
    is_class = isinstance(algorithm, type)
    return naming.name_of(algorithm) or algorithm.__name__ if is_class else algorithm


def tuned_names() -> list[str]:
    return sorted(path.stem for path in _TUNED.glob("*.yaml"))


def tuned(name: str) -> Experiment:
    return read_experiment(_TUNED / f"{name}.yaml")


def find_config(name: str) -> Path:
    """A file, or else the tuned config of that name."""
    path = Path(os.path.expanduser(name))
    if (short := name.lower().removesuffix(".yaml")) in tuned_names() and not os.path.isfile(path):
        return _TUNED / f"{short}.yaml"
    if not os.path.exists(path):
        is_inline = name.lstrip().startswith("{")  # as RLlib's own command takes it
        hint = "; give settings with --set" if is_inline else suggestion(name, tuned_names())
        name = shortened(name, 200)
        raise ConfigError(f"--config {name}: no such file, and no such tuned config{hint}")
    return path


def read_experiment(path: Path, any_algorithm: bool = False) -> Experiment:
    """A run that began in Python may be of `any_algorithm`, and not only of a built-in one."""
    first, *others = read_experiments(path, any_algorithm).values()
    if others:
        raise ConfigError(f"{path} holds {len(others) + 1} experiments, where one is expected")
    return first


def read_experiments(path: Path, any_algorithm: bool = False) -> dict[str, Experiment]:
    """By name. Only a file in RLlib's layout has names."""
    document = read_document(path)
    try:
        documents = named_experiments(document) or {"": document}
        return {
            name: parse(one, any_algorithm).anchored(path.parent) for name, one in documents.items()
        }
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from error


def parse(document: Any, any_algorithm: bool = False) -> Experiment:
    """A key whose value is None counts as left out."""
    if not isinstance(document, dict):
        found = "nothing" if document is None else shown(document)
        raise ConfigError(f"expected the keys {', '.join(_KEYS[:5])}, and found {found}")
    document = _json_types.restored(document)
    if strangers := _unknown_in_layout(document):
        raise ConfigError(listing("unknown key", strangers | _unknown_in_config(document)))
    given = {key: value for key, value in document.items() if value is not None}

    def dict_at(key: str) -> dict[str, Any]:
        return dict(DICT.apply(key, given.get(key, {})))

    def at_the_top(rules: Mapping[str, Rule]) -> dict[str, Any]:
        return {key: rule.apply(key, given[key]) for key, rule in rules.items() if key in given}

    config = without_empty_sections(dict_at("config"))
    env = given.get("env", config.get("env"))
    if env is not None and config.setdefault("env", env) != env:
        raise ConfigError(f"env {shown(env)} contradicts config.env {shown(config['env'])}")
    if not (env is None or callable(env) or isinstance(env, dict) or TEXT.accepts(env)):
        raise ConfigError(
            f"env must be a gymnasium id, an env class or a function, not {shown(env)}"
        )
    algorithm = given.get("algorithm")
    return Experiment(
        algorithm if algorithm is None or any_algorithm else each(algorithm, _as_algorithm),
        config,
        _section("stop", dict_at("stop"), limits.RULES, _SHORT_LIMITS),
        _section("checkpoint", dict_at("checkpoint"), _CHECKPOINT_RULES, {}),
        at_the_top(SCORE_RULES),
        at_the_top(SWEEP_RULES),
    )


def _unknown_in_layout(document: Mapping[Any, Any]) -> dict[str, str]:
    """The unknown keys outside `config`, each with its end of a message."""
    strangers = [str(key) for key in document if key not in _KEYS]
    settings = settings_of(document.get("algorithm")) if strangers else []
    hints = with_hints(strangers, lambda key: top_level_hint(key, _KEYS, settings))
    hints |= unknown_in_section("stop", document.get("stop"), [*limits.RULES, *_SHORT_LIMITS])
    return hints | unknown_in_section("checkpoint", document.get("checkpoint"), _CHECKPOINT_RULES)


def _unknown_in_config(document: Mapping[Any, Any]) -> dict[str, str]:
    """Only to complete a list of mistakes, since a flag may yet name another algorithm."""
    algorithm, config = built_in_named(str(document.get("algorithm"))), document.get("config")
    if not (algorithm and isinstance(config, dict)) or kind_of(config):
        return {}
    return unknown_settings(config, trainer_class(algorithm).default_config, "config.")


def _section(
    name: str, given: Mapping[str, Any], rules: Mapping[str, Rule], synonyms: Mapping[str, str]
) -> dict[str, Any]:
    section = {}
    for written, value in given.items():
        key = synonyms.get(written, written)
        if key in section:
            raise ConfigError(f"{name}.{written}: duplicate of another name for {key}")
        section[key] = rules[key].apply(f"{name}.{written}", value)
    return section


def _map_code(value: Any, change: Callable[[str], Any], is_code: bool = False) -> Any:
    if isinstance(value, list | tuple):
        return [_map_code(item, change, is_code) for item in value]
    if not isinstance(value, dict):
        return change(value) if is_code and isinstance(value, str) and ":" in value else value
    return {
        _map_code(key, change, is_code): _map_code(item, change, is_code or key in naming.CODE_KEYS)
        if is_code or key in naming.CODE_KEYS | _SECTIONS_WITH_CODE
        else item
        for key, item in value.items()
    }
