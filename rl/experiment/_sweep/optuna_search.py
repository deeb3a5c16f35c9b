"""Settings that Optuna proposes from the scores so far. Needs the `optuna` extra."""

from functools import partial
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from rl.experiment._sweep import space, table
from rl.experiment._sweep.record import Entry, Record

_RANDOM_SETTINGS = 5  # before Optuna goes by the scores


def propose(record: Record, name: str, entries: list[Entry], count: int) -> list[space.Setting]:
    """The study is made anew from the record each time, so there is no second thing to store."""
    experiment, verbosity = record.experiments[name], optuna.logging.get_verbosity()
    seed = experiment.config.get("seed")
    seed = (seed if isinstance(seed, int) else 0) * 100_003 + len(entries)
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_SETTINGS, seed=seed % 2**32)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for row in table.ranked(record, entries):
            if row.scores:
                picks = record.setting_of(row.entries[0]).picks
                done = optuna.trial.create_trial(
                    params={_key(place): pick for place, pick in picks},
                    distributions={_key(place): _distribution(place) for place, _ in picks},
                    value=row.merit,
                )
                study.add_trial(done)
        trials = [study.ask() for _ in range(count)]
        return [space.setting_of(experiment, [], partial(_suggest, trial)) for trial in trials]
    finally:
        optuna.logging.set_verbosity(verbosity)


def _key(place: space.Dimension) -> str:
    """An option may itself be a choice, at the same place."""
    return f"{place.name} {_distribution(place)}"


def _distribution(place: space.Dimension) -> BaseDistribution:
    if place.is_range:
        return FloatDistribution(place.values[0], place.values[1], log=place.kind == "loguniform")
    return CategoricalDistribution(range(len(place.values)))


def _suggest(trial: Any, place: space.Dimension) -> space.Pick:
    if place.is_range:
        pick = trial.suggest_float(_key(place), *place.values, log=place.kind == "loguniform")
        return float(pick)
    return int(trial.suggest_categorical(_key(place), range(len(place.values))))
