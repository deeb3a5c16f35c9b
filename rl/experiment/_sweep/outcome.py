"""What a sweep returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rl.experiment._runs import Run
from rl.experiment._sweep import table
from rl.experiment._sweep.record import Record


@dataclass(frozen=True)
class Trial(Run):
    """`status` is "finished", "stopped" by a halving, "failed", or still "waiting"."""

    settings: dict[str, Any]
    seed: int | None
    status: str
    score: float | None
    error: str | None


@dataclass(frozen=True)
class Sweep:
    """`table` has a dict for each setting, the best first. `best` is that setting's best trial."""

    folder: Path
    trials: list[Trial] = field(repr=False)
    table: list[dict[str, Any]]
    best: Trial | None

    def __str__(self) -> str:
        return table.as_text(self.table)


def outcome_of(record: Record) -> Sweep:
    rows, trials = table.ranked(record, record.entries), {}
    for row in rows:
        for entry, run in zip(row.entries, row.runs, strict=True):
            trials[entry.folder] = Trial(
                **vars(run),
                settings=record.values_of(entry),
                seed=record.experiment_of(entry).config.get("seed"),
                status=entry.status,
                score=row.scores.get(entry.folder),
                error=entry.error,
            )
    dicts = table.as_dicts(record, rows)
    best = trials.get(dicts[0]["best_trial"]) if dicts else None
    return Sweep(record.folder, [trials[entry.folder] for entry in record.entries], dicts, best)
