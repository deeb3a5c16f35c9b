"""A run's `changes.json`: each setting that was changed on resuming, and when."""

from functools import reduce
from pathlib import Path
from typing import Any

from rl.config import Config, merge
from rl.errors import ConfigError
from rl.experiment._json_types import noted, restored
from rl.experiment.document import read_document
from rl.experiment.folder import write_json

CHANGES = "changes.json"


def record(folder: Path, iteration: int, before: Config, after: Config) -> None:
    if after:
        entry = {"after_iteration": iteration, "from": before, "to": after}
        write_json(folder / CHANGES, [*_read(folder), noted(entry)])


def since(folder: Path, iteration: int) -> Config:
    """The settings that the checkpoint of this iteration is too old to hold."""
    later = [entry for entry in _read(folder) if entry["after_iteration"] >= iteration]
    return reduce(merge, (restored(entry)["to"] for entry in later), {})


def _read(folder: Path) -> list[dict[str, Any]]:
    entries = read_document(folder / CHANGES) if (folder / CHANGES).exists() else []
    if not (isinstance(entries, list) and all(map(_is_entry, entries))):
        raise ConfigError(f"{folder / CHANGES} is not a list of changes")
    return entries


def _is_entry(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and isinstance(entry.get("after_iteration"), int)
        and isinstance(entry.get("to"), dict)
    )
