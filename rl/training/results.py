"""A run's `results.jsonl`."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rl.errors import ConfigError


class ResultsFile:
    """One line of strict JSON for each result. A run with no result leaves nothing behind."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "results.jsonl"
        self._written = False
        try:
            self._new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
            if self.path.exists():
                raise ConfigError(f"{folder} already holds a run; choose another folder")
            folder.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("x", encoding="utf-8")
        except OSError as error:
            raise ConfigError(f"cannot write {self.path}: {error.strerror}") from error

    def write(self, result: Mapping[str, Any]) -> None:
        self._file.write(json.dumps(_jsonable(result), allow_nan=False) + "\n")
        self._file.flush()
        self._written = True

    def close(self) -> None:
        self._file.close()
        if not self._written:
            with suppress(OSError):
                self.path.unlink()
                for folder in self._new_folders:
                    folder.rmdir()


def _jsonable(value: Any) -> Any:
    """`value` in plain types, with null for NaN and the infinities, which JSON lacks."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
