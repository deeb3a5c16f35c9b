"""RLlib's experiment files of 2019, put into the layout of our own config files."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from rl._other_libraries import top_level_hint
from rl.algorithms.registry import ALGORITHMS, trainer_class
from rl.config import COMMON_CONFIG, Config
from rl.errors import ConfigError, listing, shown, with_hints
from rl.experiment import _rllib_keys as keys
from rl.experiment import limits
from rl.experiment._searches import each, kind_of, options
from rl.experiment._settings import (
    built_in_named,
    settings_of,
    unknown_in_section,
    unknown_settings,
)
from rl.rules import NON_NEGATIVE, integer

_OWN_SECTIONS = ("config", "stop", "checkpoint")
_UNCHANGED = (
    *("stop", "num_samples"),
    *("metric", "mode", "seeds", "halvings", "search", "cpus_per_trial"),  # ours, not Tune's
)
_TUNE_KEYS = (
    *("run", "env", "config", "resources_per_trial", "restore", *_UNCHANGED),
    *("checkpoint_freq", "keep_checkpoints_num", "checkpoint_score_attr"),
)
_ATARI_SIDE, _ATARI_STACK = 84, 4


def named_experiments(document: Any) -> dict[str, dict[str, Any]] | None:
    """Each experiment as a document of ours, or None if `document` is not in RLlib's layout.

    One error names every key that cannot be honoured. One warning names what is done otherwise
    here without a change to what is learned.
    """
    if not isinstance(document, dict) or "algorithm" in document:
        return None
    if "run" in document and not _is_experiment(("run", document["run"])):
        document = {"": document}
    if "env" in document or not any(map(_is_experiment, document.items())):
        return None
    experiments, refused, notes = {}, {}, _Notes()
    for name, given in document.items():
        if not isinstance(given, dict):
            refused[str(name)] = "; each key at the top of this file must name an experiment"
            continue
        translation = _Translation(notes)
        experiments[str(name)] = translation.experiment(given)
        prefix = f"{name}." if len(document) > 1 else ""
        refused |= {prefix + key: hint for key, hint in translation.refused.items()}
    if refused:
        raise ConfigError(listing("cannot honour the key", refused))
    if sentences := notes.sentences():
        warnings.warn(f"in this RLlib file, {'; '.join(sentences)}", stacklevel=2)
    return experiments


def _is_experiment(item: tuple[Any, Any]) -> bool:
    name, value = item
    marks = {"run"} if name in _OWN_SECTIONS else {"run", "env", "config", "stop"}
    return isinstance(value, dict) and bool(marks & value.keys())


def _tune_hint(key: str, settings: list[str]) -> str:
    return top_level_hint(keys.RENAMED_IN_TUNE.get(key, key), _TUNE_KEYS, settings)


def _expressions(value: Any, name: str) -> Iterator[str]:
    """Where Tune would run the Python of an `{eval: ...}`."""
    if isinstance(value, dict) and list(value) == ["eval"] and isinstance(value["eval"], str):
        yield name
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _expressions(item, f"{name}.{key}")


class _Notes:
    """What is done otherwise than in RLlib."""

    def __init__(self) -> None:
        self.changes: set[str] = set()
        self.unused: defaultdict[str, set[str]] = defaultdict(set)

    def sentences(self) -> list[str]:
        return sorted(self.changes) + [
            f"{', '.join(sorted(names))} {'has' if len(names) == 1 else 'have'} no effect ({why})"
            for why, names in self.unused.items()
        ]


class _Translation:
    """Of one experiment. It goes on after a refusal, so as to find them all."""

    def __init__(self, notes: _Notes) -> None:
        self.refused: dict[str, str] = {}
        self._notes = notes
        self._envs: list[Any] = []

    def experiment(self, given: Mapping[str, Any]) -> dict[str, Any]:
        rest = self._needed({k: v for k, v in given.items() if v is not None}, keys.TUNE, "")
        if strangers := [str(key) for key in rest if key not in _TUNE_KEYS]:
            settings = settings_of(rest.get("run"))
            self.refused |= with_hints(strangers, partial(_tune_hint, settings=settings))
        for key in _expressions(rest.get("config"), "config"):
            self.refused[key] = "; an eval is not run, so write its value"
        document = {key: rest[key] for key in _UNCHANGED if key in rest}
        self.refused |= unknown_in_section("stop", rest.get("stop"), limits.RULES)
        if "run" in rest:
            document["algorithm"] = rest["run"]
        if "env" in rest:
            document["env"] = each(rest["env"], self._env)
        config = rest.get("config", {})
        if resources := rest.get("resources_per_trial"):
            cpus, gpus = self._resources(resources)
            document |= {"cpus_per_trial": cpus} if cpus else {}
            if gpus:
                config = each(config, partial(_with_gpus, gpus))
        document["config"] = self._for_every_algorithm(rest.get("run"), config)
        return document | self._checkpoints(rest)

    def _env(self, name: Any) -> Any:
        current = keys.current_env(name) if isinstance(name, str) else name
        if current != name:
            self._notes.changes.add(f"the env {name} is retired, so {current} is used")
        self._envs.append(current)
        return current

    def _resources(self, given: Any) -> tuple[float, float]:
        """CPUs and GPUs."""
        if not isinstance(given, dict):
            self.refused["resources_per_trial"] = "; it must be a dict"
            return 0, 0
        totals = {"cpu": 0, "gpu": 0}
        for key, amount in given.items():
            kind = str(key).removeprefix("extra_")
            if kind in totals and NON_NEGATIVE.accepts(amount):
                totals[kind] += amount
            elif amount:
                self.refused[f"resources_per_trial.{key}"] = "; only cpu and gpu can be claimed"
        return totals["cpu"], totals["gpu"]

    def _checkpoints(self, given: Mapping[str, Any]) -> dict[str, Any]:
        names = {"checkpoint_freq": "every", "keep_checkpoints_num": "keep", "restore": "from"}
        checkpoint = {ours: given[key] for key, ours in names.items() if given.get(key)}
        document: dict[str, Any] = {"checkpoint": checkpoint} if checkpoint else {}
        score = str(given.get("checkpoint_score_attr", "training_iteration"))
        if score != "training_iteration":
            document["metric"] = score.removeprefix("min-")
            document["mode"] = "min" if score.startswith("min-") else "max"
            if checkpoint.get("keep", 1) != 1:
                self._notes.changes.add("keep_checkpoints_num keeps the last ones, and one best")
        return document

    def _for_every_algorithm(self, run: Any, config: Any) -> Any:
        """A search over algorithms has one config, which must come out the same for each."""
        configs = []
        for name in options(run):
            algorithm = built_in_named(str(name))
            if algorithm is None and name is not None and ":" not in str(name):
                self.refused["run"] = f"; {shown(name)} is not one of {', '.join(ALGORITHMS)}"
            configs.append(each(config, partial(self._config, algorithm=algorithm)))
        if any(other != configs[0] for other in configs):
            self.refused["run"] = "; these algorithms need different configs, so name each apart"
        return configs[0] if configs else config

    def _config(self, given: Any, algorithm: str | None, prefix: str = "config.") -> Any:
        """Without a built-in `algorithm`, it is left to the trainer to refuse unknown keys."""
        if not isinstance(given, dict):
            return given
        defaults = trainer_class(algorithm).default_config if algorithm else COMMON_CONFIG
        lacking = keys.COMMON | keys.BY_ALGORITHM.get(algorithm or "", {})
        config = self._needed(given, lacking, prefix)
        for key, change in {
            "env": self._env,
            "observation_filter": keys.current_filter,
            "target_entropy": lambda value: "auto" if value is None else value,
            "model": lambda model: self._model(model, f"{prefix}model."),
            "evaluation_config": lambda inner: self._evaluation(inner, algorithm, prefix),
        }.items():
            if key in config:
                config[key] = each(config[key], change)
        self._device(config, prefix)
        for theirs, ours in keys.MOVED.items():
            if ours.partition(".")[0] in defaults:
                self._move(config, theirs, ours, prefix)
        for section, table in keys.SAC_SECTIONS.items():
            if algorithm == "SAC" and isinstance(config.get(section), dict):
                left = self._needed(config.pop(section), table, f"{prefix}{section}.")
                self.refused |= {f"{prefix}{section}.{key}": "" for key in left}
        self._atari(config, prefix)
        if algorithm:
            self.refused |= unknown_settings(config, defaults, prefix)
        return config

    def _needed(
        self, given: Mapping[str, Any], table: Mapping[str, keys.Absent], prefix: str
    ) -> dict[str, Any]:
        """`given` without the keys of `table`, whose values are checked."""
        for key, value in given.items():
            if key in table and any(it not in table[key].idle for it in options(value)):
                if table[key].is_refused:
                    self.refused[f"{prefix}{key}"] = f"; {table[key].reason}"
                else:
                    self._notes.unused[table[key].reason].add(key)
        return {key: value for key, value in given.items() if key not in table}

    def _model(self, given: Any, prefix: str) -> Any:
        if not isinstance(given, dict):
            return given
        model = self._needed(given, keys.MODEL, prefix)
        if any(isinstance(it, str) and ":" not in it for it in options(model.get("custom_model"))):
            self.refused[f"{prefix}custom_model"] = "; write a torch module as file.py:Class"
        if "conv_filters" in model:
            model["conv_filters"] = each(model["conv_filters"], _unpadded_at_the_end)
        return model

    def _evaluation(self, given: Any, algorithm: str | None, prefix: str) -> Any:
        if isinstance(given, dict):
            given = {k: v for k, v in given.items() if (k, v) not in keys.GREEDY}
        return self._config(given, algorithm, f"{prefix}evaluation_config.")

    def _device(self, config: Config, prefix: str) -> None:
        gpus = config.pop("num_gpus", 0)
        if not all(NON_NEGATIVE.accepts(count) and count <= 1 for count in options(gpus)):
            self.refused[f"{prefix}num_gpus"] = "; for several GPUs, set device and num_learners"
        elif any(options(gpus)):
            config.setdefault("device", each(gpus, lambda count: "auto" if count else "cpu"))
            self._notes.changes.add("num_gpus takes a GPU only if there is one")

    def _move(self, config: Config, theirs: str, ours: str, prefix: str) -> None:
        """Between dotted keys of one or two parts."""
        (source, _, old), (target, _, new) = theirs.rpartition("."), ours.rpartition(".")
        section = config.get(source) if source else config
        if not (isinstance(section, dict) and old in section):
            return
        if source:
            section = config[source] = dict(section)
        value, home = section.pop(old), (config.get(target) or {}) if target else config
        if not isinstance(home, dict) or kind_of(home) or home.get(new, value) != value:
            self.refused[prefix + theirs] = f"; it contradicts {ours}"
        else:
            config.update({target: {**home, new: value}} if target else {new: value})

    def _atari(self, config: Config, prefix: str) -> None:
        """RLlib sets an Atari game's preprocessing in `model`, where it affects no other env."""
        model = config.get("model")
        model = model if isinstance(model, dict) else {}
        written = model.keys() & {"dim", "framestack"}
        side, stacks = model.pop("dim", _ATARI_SIDE), model.pop("framestack", True)
        clips = config.get("clip_rewards") is not False
        games = [keys.is_atari(env) for env in self._envs]
        if (side, stacks, clips) == (_ATARI_SIDE, True, True):
            return
        if not any(games):
            for key in written:
                self._notes.unused["the file names no Atari game"].add(key)
            return
        if not (all(games) and all(map(integer(1).accepts, options(side)))) or kind_of(stacks):
            self.refused[f"{prefix}model.dim"] = "; give AtariPreprocessing in env_wrappers"
        config["env_wrappers"] = [
            {"AtariPreprocessing": {"screen_size": side}},
            *([{"FrameStackObservation": {"stack_size": _ATARI_STACK}}] if stacks else []),
            *([{"ClipReward": {"min_reward": -1, "max_reward": 1}}] if clips else []),
            *config.get("env_wrappers", []),
        ]


def _with_gpus(count: float, config: Any) -> Any:
    return {"num_gpus": count, **config} if isinstance(config, dict) else config


def _unpadded_at_the_end(filters: Any) -> Any:
    """RLlib pads every convolution but the last, and we pad unless told otherwise."""
    if isinstance(filters, list) and filters and isinstance(last := filters[-1], list):
        return [*filters[:-1], [*last, 0] if len(last) == 3 else last]
    return filters
