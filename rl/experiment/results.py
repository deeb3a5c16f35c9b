"""A run's `results.jsonl`: one line of strict JSON for each iteration."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rl.errors import ConfigError

RESULTS = "results.jsonl"
_SUPERSEDED = "superseded.jsonl"


class ResultsFile:
    """Appends to the results of the first `iterations` iterations, and sets any others aside."""

    def __init__(self, path: Path, iterations: int) -> None:
        self.last_kept: dict[str, Any] | None = None
        size = 0
        path.touch()
        for result, end in _whole_lines(path) if iterations else ():
            if result["training_iteration"] <= iterations:
                self.last_kept, size = result, end
            if result["training_iteration"] >= iterations:
                break
        self._file = path.open("a+b", buffering=0)
        self._file.seek(size)
        if later := self._file.read().strip():
            with path.with_name(_SUPERSEDED).open("ab") as aside:
                aside.write(later + b"\n")
        self._file.truncate(size)
        if size and os.pread(self._file.fileno(), 1, size - 1) != b"\n":
            self._file.write(b"\n")

    def write(self, result: Mapping[str, Any]) -> dict[str, Any]:
        """Return the result as it reads back."""
        plain: dict[str, Any] = jsonable(result)
        line = json.dumps(plain, allow_nan=False, default=str).encode() + b"\n"
        while line:
            line = line[self._file.write(line) :]
        return plain

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def read_results(path: Path) -> list[dict[str, Any]]:
    try:
        return [result for result, _ in _whole_lines(path)]
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error


def numbers_in(result: Mapping[str, Any], separator: str) -> dict[str, float]:
    """Every number of a result, under its keys joined by `separator`."""
    numbers: dict[str, float] = {}
    for key, value in result.items():
        if isinstance(value, Mapping):
            numbers |= {f"{key}{separator}{k}": v for k, v in numbers_in(value, separator).items()}
        elif isinstance(value, int | float):
            numbers[key] = value
    return numbers


def _whole_lines(path: Path) -> Iterator[tuple[dict[str, Any], int]]:
    """Each result and the offset of its end. A last line that was cut short is left out."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                result = json.loads(line)
            except ValueError:
                result = None
            if isinstance(result, dict) and isinstance(result.get("training_iteration"), int):
                yield result, file.tell()
            elif line.endswith(b"\n") and file.peek(1):
                raise ConfigError(f"line {number} of {path} is not an iteration's result")


def jsonable(value: Any) -> Any:
    """`value` in plain types, with null for NaN and the infinities, which JSON lacks."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
