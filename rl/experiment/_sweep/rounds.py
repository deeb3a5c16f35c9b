"""Which trials run next. A round is the trials that may run side by side."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from rl.errors import ConfigError, require
from rl.experiment._sweep import space, table
from rl.experiment._sweep.record import STOPPED, WAITING, Entry, Record
from rl.experiment.limits import BUDGETS
from rl.experiment.spec import Experiment

MOST_TRIALS = 10_000


@dataclass(frozen=True)
class Turn:
    """A trial's part in a round. It trains to its own limits, or pauses at one of these."""

    entry: Entry
    pause_at: dict[str, float] = field(default_factory=dict)


def count_trials(experiment: Experiment) -> int:
    """Refuse a sweep that cannot be run."""
    options, grid = experiment.sweep, space.grid_size(experiment)
    count = grid * options.get("num_samples", 1) * len(options.get("seeds", [None]))
    if count > MOST_TRIALS:
        raise ConfigError(f"the sweep would have more than {MOST_TRIALS:,} trials")
    if not experiment.stop:
        raise ConfigError("a sweep needs a limit for its trials, such as --stop-steps 100000")
    if "seeds" in options and isinstance(experiment.config.get("seed"), dict):
        raise ConfigError("the seed is varied twice: by seeds, and in the config")
    if options.get("halvings") and not _budget(experiment):
        raise ConfigError("halvings needs a limit of steps, iterations, episodes or time")
    if options.get("search") == "optuna":
        require("optuna", "optuna")
        if grid > 1 or options.get("halvings"):
            raise ConfigError("search: optuna works with neither grid_search nor halvings")
        if not _first_setting(experiment).picks:
            raise ConfigError("search: optuna needs a uniform, loguniform or choice to search")
    return count


def settings_of(experiment: Experiment) -> Iterator[space.Setting]:
    """The config's seed decides what is drawn. Without one, each sweep draws the same."""
    seed = experiment.config.get("seed")
    generator = random.Random(seed if isinstance(seed, int) else 0)
    for _ in range(experiment.sweep.get("num_samples", 1)):
        for picks in space.grid_points(experiment):
            yield space.setting_of(experiment, picks, lambda place: place.draw(generator))


def rounds(
    record: Record, name: str, side_by_side: Callable[[Experiment], int]
) -> Iterator[list[Turn]]:
    """Each round is worked out from the record, so a resumed sweep comes to where it was."""
    experiment = record.experiments[name]

    def entries() -> list[Entry]:
        return [entry for entry in record.entries if entry.experiment == name]

    def waiting(pause_at: dict[str, float]) -> list[Turn]:
        return [Turn(entry, pause_at) for entry in entries() if entry.status == WAITING]

    if experiment.sweep.get("search") == "optuna":
        from rl.experiment._sweep.optuna_search import propose

        yield waiting({})
        seeds, samples = len(experiment.sweep.get("seeds", [None])), _samples(experiment)
        at_once = math.ceil(side_by_side(_first_setting(experiment).experiment) / seeds)
        while (left := samples - len(entries()) // seeds) > 0:
            for setting in propose(record, name, entries(), min(left, at_once)):
                record.add(name, setting)
            yield waiting({})
        return
    if not entries():
        for setting in settings_of(experiment):
            record.add(name, setting)
    count = experiment.sweep.get("halvings", 0)
    for halving in range(1, count + 1):
        alive = [entry for entry in entries() if entry.halving is None]
        is_done = any(entry.halving == halving for entry in entries())
        if not is_done and len(record.by_setting(alive)) > 1:
            share = 2 ** (halving - count - 1)
            yield waiting({key: limit * share for key, limit in _budget(experiment).items()})
            _stop_the_worse_half(record, alive, halving)
    yield waiting({})


def _stop_the_worse_half(record: Record, alive: list[Entry], halving: int) -> None:
    """A setting with no score yet is spared, unless it has failed."""
    rows = table.ranked(record, alive)
    for row in rows[math.ceil(len(rows) / 2) :]:
        for entry in row.entries if row.scores else ():
            entry.halving = halving
            entry.status = STOPPED if entry.status == WAITING else entry.status


def _budget(experiment: Experiment) -> dict[str, float]:
    return {key: limit for key, limit in experiment.stop.items() if key in BUDGETS}


def _samples(experiment: Experiment) -> int:
    return int(experiment.sweep.get("num_samples", 1))


def _first_setting(experiment: Experiment) -> space.Setting:
    return next(settings_of(experiment))
