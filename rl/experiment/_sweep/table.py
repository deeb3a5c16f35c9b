"""A sweep's settings, ranked by their mean score, as text and as CSV."""

import csv
import io
import math
import statistics
from collections import Counter
from dataclasses import dataclass
from typing import Any

from rl.experiment._runs import Run, read_run
from rl.experiment._score import Score
from rl.experiment._sweep.record import FAILED, Entry, Record, short, text_of
from rl.experiment.limits import REWARD

_FIGURES = "mean", "std", "min", "max"
_OWN_COLUMNS = "rank", *_FIGURES, "steps", "trials", "best_trial"
_WIDEST_CELL = 40
_FORMULA_SIGNS = "=", "+", "-", "@"


@dataclass(frozen=True)
class Row:
    entries: list[Entry]
    runs: list[Run]
    scores: dict[str, float]  # by trial. One that failed has none
    sign: int

    @property
    def merit(self) -> float:
        return self.sign * statistics.fmean(self.scores.values()) if self.scores else -math.inf

    @property
    def steps(self) -> int:
        steps = [run.results[-1]["timesteps_total"] for run in self.runs if run.results]
        return round(statistics.fmean(steps or [0]))


def score_of(record: Record) -> Score:
    """One for the whole sweep, or its rows could not be compared."""
    scores = {Score.for_(experiment) for experiment in record.experiments.values()}
    return min(scores, key=lambda score: len(score.metric))


def ranked(record: Record, entries: list[Entry]) -> list[Row]:
    """The best first. A setting that a halving stopped comes after those that went further."""
    score, rows = score_of(record), []
    for group in record.by_setting(entries):
        runs = [read_run(record.folder / entry.folder, score) for entry in group]
        scores = {
            entry.folder: value
            for entry, run in zip(group, runs, strict=True)
            if entry.status != FAILED and (value := score.last_of(run.results)) is not None
        }
        rows.append(Row(group, runs, scores, score.sign))

    def order(row: Row) -> tuple[float, ...]:
        """Of the settings that reached their reward limit, the quickest wins."""
        goal = record.experiments[row.entries[0].experiment].stop.get(REWARD, math.inf)
        has_reached = score == Score(REWARD, 1) and min(row.scores.values(), default=0) >= goal
        place = row.steps if has_reached else -row.merit
        return not row.scores, -(row.entries[0].halving or math.inf), not has_reached, place

    return sorted(rows, key=order)


def as_dicts(record: Record, rows: list[Row]) -> list[dict[str, Any]]:
    values = [record.values_of(row.entries[0]) for row in rows]
    names = {it: f"config.{it}" if it in _OWN_COLUMNS else it for each in values for it in each}
    return [
        {"rank": rank, **{names[name]: own.get(name, "") for name in names}, **_figures(row)}
        for rank, (row, own) in enumerate(zip(rows, values, strict=True), 1)
    ]


def _figures(row: Row) -> dict[str, Any]:
    scores = list(row.scores.values())
    figures: dict[str, Any] = dict.fromkeys(_FIGURES)
    if scores:
        spread = statistics.stdev(scores) if len(scores) > 1 else None
        figures.update(mean=statistics.fmean(scores), std=spread, min=min(scores), max=max(scores))
    statuses = Counter(entry.status for entry in row.entries)
    return {
        **figures,
        "steps": row.steps,
        "trials": ", ".join(f"{count} {status}" for status, count in statuses.items()),
        "best_trial": max(row.scores, key=lambda it: row.sign * row.scores[it], default=None),
    }


def as_text(rows: list[dict[str, Any]]) -> str:
    def cell(name: str, value: Any) -> str:
        if value is None and name in (*_FIGURES, "best_trial"):
            return "-"
        text = f"{value:,}" if name == "steps" else short(value)
        is_long = len(text) > _WIDEST_CELL and name != "best_trial"
        return text[: _WIDEST_CELL - 3] + "..." if is_long else text

    if not rows:
        return ""
    lines = [[short(name) for name in rows[0]]]
    lines += [[cell(*item) for item in row.items()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def as_csv(rows: list[dict[str, Any]]) -> str:
    """Text is quoted. An apostrophe goes before any that a spreadsheet would run as a formula."""

    def cell(value: Any) -> Any:
        if value is None or (isinstance(value, int | float) and not isinstance(value, bool)):
            return value
        text = text_of(value)
        is_live = text.lstrip().startswith(_FORMULA_SIGNS) or text.startswith(("\t", "\r"))
        return f"'{text}" if is_live else text

    stream = io.StringIO()
    lines = [*rows[:1], *(row.values() for row in rows)]
    csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC).writerows(map(cell, line) for line in lines)
    return stream.getvalue()
