"""A sweep's `sweep.json`: what it is to try, each trial so far, and how that stands."""

import json
import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from rl.errors import ConfigError
from rl.experiment._json_types import noted, to_json
from rl.experiment._plain import plain
from rl.experiment._sweep import space
from rl.experiment.folder import SWEEP, write_json
from rl.experiment.spec import Experiment, parse

WAITING, FINISHED, STOPPED, FAILED = "waiting", "finished", "stopped", "failed"

_FORMAT_VERSION = 1
_LONGEST_NAME = 80


@dataclass
class Entry:
    """One trial."""

    folder: str
    experiment: str
    picks: list[space.Pick]
    seed: int | None
    status: str = WAITING
    halving: int | None = None  # the one that stopped its setting
    error: str | None = None


@dataclass
class Record:
    folder: Path
    experiments: dict[str, Experiment]
    entries: list[Entry] = field(default_factory=list)

    def add(self, name: str, setting: space.Setting) -> list[Entry]:
        """A trial of this setting for each seed."""
        first = len(self.entries)
        for seed in self.experiments[name].sweep.get("seeds", [None]):
            entry = Entry("", name, [pick for _, pick in setting.picks], seed)
            values = self._labelled(name, setting) | ({} if seed is None else {"seed": seed})
            words = [f"{key.rpartition('.')[2]}={short(it)}" for key, it in values.items()]
            text = re.sub(r"[^\w.=-]+", "_", "-".join(words), flags=re.ASCII)[:_LONGEST_NAME]
            entry.folder = f"{len(self.entries) + 1:03}-{text}".rstrip("-._")
            self.entries.append(entry)
        return self.entries[first:]

    def setting_of(self, entry: Entry) -> space.Setting:
        return space.setting_of(self.experiments[entry.experiment], entry.picks)

    def experiment_of(self, entry: Entry) -> Experiment:
        experiment = self.setting_of(entry).experiment
        if self.experiments[entry.experiment].sweep.get("halvings"):
            # A trial goes on from its checkpoint after each halving, and must not lose its memory.
            experiment = replace(experiment, checkpoint={"replay": True} | experiment.checkpoint)
        seeded = Experiment(config={} if entry.seed is None else {"seed": entry.seed})
        return experiment.overridden_by(seeded)

    def values_of(self, entry: Entry) -> dict[str, Any]:
        """What tells its setting from the others. A seed is no part of a setting."""
        values = self._labelled(entry.experiment, self.setting_of(entry))
        return {key: value for key, value in values.items() if key != "seed"}

    def by_setting(self, entries: list[Entry]) -> list[list[Entry]]:
        groups: dict[str, list[Entry]] = {}
        for entry in entries:
            picks = [pick for place, pick in self.setting_of(entry).picks if place.name != "seed"]
            groups.setdefault(repr((entry.experiment, picks)), []).append(entry)
        return list(groups.values())

    def _labelled(self, name: str, setting: space.Setting) -> dict[str, Any]:
        return ({"experiment": name} if len(self.experiments) > 1 else {}) | setting.values

    def write(self) -> None:
        experiments = {name: noted(each.as_document()) for name, each in self.experiments.items()}
        trials = [asdict(entry) for entry in self.entries]
        document = {"format_version": _FORMAT_VERSION, "experiments": experiments, "trials": trials}
        write_json(self.folder / SWEEP, document)


def read(folder: Path) -> Record:
    path = folder / SWEEP
    try:
        document = json.loads(path.read_bytes())
        if document["format_version"] != _FORMAT_VERSION:
            raise ValueError("a later release has written it")
        experiments = {name: parse(it, True) for name, it in document["experiments"].items()}
        entries = [Entry(**entry) for entry in document["trials"]]
        for entry in entries:
            if entry.experiment not in experiments or not re.fullmatch(r"\d[^/]*", entry.folder):
                raise ValueError(f"{entry.folder!r} is not one of its trials")
        return Record(folder, experiments, entries)
    except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ConfigError(f"cannot read {path}: {cause}") from error


def text_of(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        return json.dumps(to_json(plain(value, is_code=True)), ensure_ascii=False)
    return str(getattr(value, "__name__", value))


def short(value: Any) -> str:
    """For a folder's name or a terminal."""
    text = f"{value:.4g}" if isinstance(value, float) else text_of(value)
    return re.sub(r"^/.*/(?=[^/]*\.py:)", "", text) if text.isprintable() else ascii(text)
