"""RLlib's experiment files of 2019, put into the layout of our own config files."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from rl.algorithms.registry import ALGORITHMS, trainer_class
from rl.config import COMMON_CONFIG, Config, unknown_keys
from rl.errors import ConfigError, listing, shown, suggestion
from rl.experiment import _rllib_keys as keys
from rl.experiment import limits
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
_LISTS, _RANGES = ("grid_search", "choice"), ("uniform", "loguniform")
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
    experiments, refused, notes = {}, {}, {}
    for name, given in document.items():
        if not isinstance(given, dict):
            refused[str(name)] = "; each key at the top of this file must name an experiment"
            continue
        translation = _Translation()
        experiments[str(name)] = translation.experiment(given)
        prefix = f"{name}." if len(document) > 1 else ""
        refused |= {prefix + key: hint for key, hint in translation.refused.items()}
        notes |= dict.fromkeys(translation.notes)
    if refused:
        raise ConfigError(listing("cannot honour the key", refused))
    if notes:
        warnings.warn(f"in this RLlib file, {'; '.join(notes)}", stacklevel=2)
    return experiments


def _is_experiment(item: tuple[Any, Any]) -> bool:
    name, value = item
    marks = {"run"} if name in _OWN_SECTIONS else {"run", "env", "config", "stop"}
    return isinstance(value, dict) and bool(marks & value.keys())


def _tune_hint(key: Any) -> str:
    if key in COMMON_CONFIG:
        return "; a trainer's settings go under 'config'"
    return suggestion(keys.RENAMED_IN_TUNE.get(key, key), _TUNE_KEYS)


def _marker(value: Any) -> str | None:
    """The kind of search that `value` asks for, if any."""
    if isinstance(value, dict) and len(value) == 1:
        [(kind, options)] = value.items()
        if kind in (*_LISTS, *_RANGES) and isinstance(options, list):
            return str(kind)
    return None


def _options(value: Any) -> Iterator[Any]:
    """The value itself, or those of a search. A range counts as its two ends."""
    if kind := _marker(value):
        for option in value[kind]:
            yield from _options(option)
    else:
        yield value


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    kind = _marker(value)
    return {kind: [_each(option, change) for option in value[kind]]} if kind else change(value)


class _Translation:
    """Of one experiment. It goes on after a refusal, so as to find them all."""

    def __init__(self) -> None:
        self.refused: dict[str, str] = {}
        self.notes: list[str] = []
        self._envs: list[Any] = []

    def experiment(self, given: Mapping[str, Any]) -> dict[str, Any]:
        rest = self._needed({k: v for k, v in given.items() if v is not None}, keys.TUNE, "")
        self.refused |= {str(key): _tune_hint(key) for key in rest if key not in _TUNE_KEYS}
        document = {key: rest[key] for key in _UNCHANGED if key in rest}
        if isinstance(stop := rest.get("stop"), dict) and not _marker(stop):
            strangers = [key for key in stop if key not in limits.RULES]
            self.refused |= {f"stop.{key}": suggestion(key, limits.RULES) for key in strangers}
        if "run" in rest:
            document["algorithm"] = rest["run"]
        if "env" in rest:
            document["env"] = _each(rest["env"], self._env)
        config = rest.get("config", {})
        if resources := rest.get("resources_per_trial"):
            cpus, gpus = self._resources(resources)
            document |= {"cpus_per_trial": cpus} if cpus else {}
            if gpus:
                config = _each(config, partial(_with_gpus, gpus))
        document["config"] = self._for_every_algorithm(rest.get("run"), config)
        return document | self._checkpoints(rest)

    def _env(self, name: Any) -> Any:
        current = keys.current_env(name) if isinstance(name, str) else name
        if current != name:
            self.notes.append(f"the env {name} is retired, so {current} is used")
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
                self.notes.append("keep_checkpoints_num keeps the last ones, and one best")
        return document

    def _for_every_algorithm(self, run: Any, config: Any) -> Any:
        """A search over algorithms has one config, which must come out the same for each."""
        configs = []
        for name in _options(run):
            spelled = str(name).strip().upper().replace("-", "_")
            defaults = trainer_class(spelled).default_config if spelled in ALGORITHMS else None
            if defaults is None and name is not None and ":" not in str(name):
                self.refused["run"] = f"; {shown(name)} is not one of {', '.join(ALGORITHMS)}"
            configs.append(_each(config, partial(self._config, defaults=defaults)))
        if any(other != configs[0] for other in configs):
            self.refused["run"] = "; these algorithms need different configs, so name each apart"
        return configs[0] if configs else config

    def _config(self, given: Any, defaults: Config | None, prefix: str = "config.") -> Any:
        """Without `defaults` the algorithm is not known yet, and its trainer checks the keys."""
        if not isinstance(given, dict):
            return given
        lacking = {k: v for k, v in keys.BUILT_IN.items() if defaults and k not in defaults}
        config = self._needed(given, keys.COMMON | lacking, prefix)
        for key, change in {
            "env": self._env,
            "observation_filter": keys.current_filter,
            "target_entropy": lambda value: "auto" if value is None else value,
            "model": lambda model: self._model(model, f"{prefix}model."),
            "evaluation_config": lambda inner: self._evaluation(inner, defaults, prefix),
        }.items():
            if key in config:
                config[key] = _each(config[key], change)
        self._device(config, prefix)
        for theirs, ours in keys.MOVED.items():
            self._move(config, theirs, ours, prefix)
        for section, table in keys.SAC_SECTIONS.items():
            if isinstance(config.get(section), dict):
                left = self._needed(config.pop(section), table, f"{prefix}{section}.")
                self.refused |= {f"{prefix}{section}.{key}": "" for key in left}
        self._atari(config, prefix)
        if defaults is not None:
            self._refuse_unknown(config, defaults, prefix)
        return config

    def _refuse_unknown(self, config: Config, defaults: Config, prefix: str) -> None:
        for key, value in config.items():
            for option in _options(value):
                strangers = unknown_keys({key: option}, defaults)
                self.refused |= {prefix + name: hint for name, hint in strangers.items()}

    def _needed(
        self, given: Mapping[str, Any], table: Mapping[str, keys.Absent], prefix: str
    ) -> dict[str, Any]:
        """`given` without the keys of `table`, whose values are checked."""
        for key, value in given.items():
            if key in table and any(each not in table[key].idle for each in _options(value)):
                if table[key].is_refused:
                    self.refused[f"{prefix}{key}"] = f"; {table[key].reason}"
                else:
                    self.notes.append(f"{key} has no effect ({table[key].reason})")
        return {key: value for key, value in given.items() if key not in table}

    def _model(self, given: Any, prefix: str) -> Any:
        if not isinstance(given, dict):
            return given
        model = self._needed(given, keys.MODEL, prefix)
        if "conv_filters" in model:
            model["conv_filters"] = _each(model["conv_filters"], _unpadded_at_the_end)
        return model

    def _evaluation(self, given: Any, defaults: Config | None, prefix: str) -> Any:
        if isinstance(given, dict):
            given = {k: v for k, v in given.items() if (k, v) not in keys.GREEDY}
        return self._config(given, defaults, f"{prefix}evaluation_config.")

    def _device(self, config: Config, prefix: str) -> None:
        gpus = config.pop("num_gpus", 0)
        if not all(NON_NEGATIVE.accepts(count) and count <= 1 for count in _options(gpus)):
            self.refused[f"{prefix}num_gpus"] = "; for several GPUs, set device and num_learners"
        elif any(_options(gpus)):
            config.setdefault("device", _each(gpus, lambda count: "auto" if count else "cpu"))
            self.notes.append("num_gpus takes a GPU only if there is one")

    def _move(self, config: Config, theirs: str, ours: str, prefix: str) -> None:
        """Between dotted keys of one or two parts."""
        (source, _, old), (target, _, new) = theirs.rpartition("."), ours.rpartition(".")
        section = config.get(source) if source else config
        if not (isinstance(section, dict) and old in section):
            return
        if source:
            section = config[source] = dict(section)
        value, home = section.pop(old), (config.get(target) or {}) if target else config
        if not isinstance(home, dict) or _marker(home) or home.get(new, value) != value:
            self.refused[prefix + theirs] = f"; it contradicts {ours}"
        else:
            config.update({target: {**home, new: value}} if target else {new: value})

    def _atari(self, config: Config, prefix: str) -> None:
        """RLlib sets an Atari game's preprocessing in `model`, where it affects no other env."""
        model = config.get("model")
        model = model if isinstance(model, dict) else {}
        side, stacks = model.pop("dim", _ATARI_SIDE), model.pop("framestack", True)
        clips = config.get("clip_rewards") is not False
        games = [keys.is_atari(env) for env in self._envs]
        if (side, stacks, clips) == (_ATARI_SIDE, True, True) or not any(games):
            return
        if not (all(games) and all(map(integer(1).accepts, _options(side)))) or _marker(stacks):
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
