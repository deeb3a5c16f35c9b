"""Beginning or resuming a sweep, and taking it through its rounds to its table."""

import itertools
import signal
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rl import checkpoints
from rl.config import resolve, unknown_keys
from rl.envs.creation import as_env_creator
from rl.errors import ConfigError, listing, suggestion
from rl.experiment import _plain, _runs
from rl.experiment import folder as folders
from rl.experiment._recipe import class_of
from rl.experiment._sweep import record as records
from rl.experiment._sweep import rounds, space, table
from rl.experiment._sweep.outcome import Sweep, outcome_of
from rl.experiment._sweep.record import FAILED, FINISHED, WAITING, Record
from rl.experiment._sweep.trials import Trials
from rl.experiment.limits import BUDGETS
from rl.experiment.progress import Progress
from rl.experiment.results import numbers_in
from rl.experiment.signals import StopSignals
from rl.experiment.spec import Experiment

_SUMMARY = "summary.csv"
_SETTINGS_CHECKED = 100
_FIXED_OPTIONS = "seeds", "num_samples", "halvings", "search"


@dataclass(frozen=True)
class Ending:
    sweep: Sweep
    stop_signal: signal.Signals | None
    has_code: bool


def is_sweep(experiments: dict[str, Experiment]) -> bool:
    first, *others = experiments.values()
    is_one_sample = first.sweep == {"num_samples": 1} and not space.varies(first, anywhere=True)
    return bool(others) or space.varies(first) or (bool(first.sweep) and not is_one_sample)


def lies_in(folder: Path) -> bool:
    return (folder / folders.SWEEP).is_file()


def begin(experiments: dict[str, Experiment], folder: Path | None, host: _runs.Host) -> Ending:
    experiments = {
        name: _runs.with_origin(experiment, host.trust_code)
        for name, experiment in experiments.items()
    }
    planned = sum(map(rounds.count_trials, experiments.values()))
    for experiment in experiments.values():
        _require_a_valid_setting(experiment)
    folder = folder or _runs.new_folder(next(iter(experiments.values())), "sweep")
    record = Record(folder, experiments)
    # A trial reopens its own checkpoint after a halving. That needs no trust, since it names only
    # code that the user has just given.
    is_fork = any("from" in experiment.checkpoint for experiment in experiments.values())
    host = replace(host, trust_code=host.trust_code or not is_fork)
    trials = Trials(record, host, planned)
    with folders.of_sweep(folder, is_new=True):
        return _run(record, trials, host, f"Sweeping {planned} trial{'s' * (planned != 1)}")


def resume(changes: dict[str, Experiment], folder: Path, host: _runs.Host) -> Ending:
    with folders.of_sweep(folder, is_new=False):
        record = records.read(folder)
        if len(changes) > 1 and changes.keys() != record.experiments.keys():
            raise ConfigError(f"{folder} holds the experiments {', '.join(record.experiments)}")
        for name in record.experiments:
            _change(record, name, changes.get(name) or next(iter(changes.values())), host)
        planned = sum(map(rounds.count_trials, record.experiments.values()))
        for entry in record.entries:
            if entry.status == FAILED and entry.halving is None:
                entry.status, entry.error = WAITING, None
        left = planned - sum(entry.status != WAITING for entry in record.entries)
        verb = f"Resuming a sweep with {left} of {planned} trials left"
        return _run(record, Trials(record, host, planned), host, verb)


def _change(record: Record, name: str, changes: Experiment, host: _runs.Host) -> None:
    """Limits, saving and the metric may change. What the trials are may not."""
    saved = record.experiments[name]
    experiment = saved.overridden_by(changes)
    old, new = saved.as_document(), experiment.as_document()
    fixed = {key: new.get(key) for key in ("algorithm", "env", "config", *_FIXED_OPTIONS)}
    if different := _plain.names_in(_plain.differences(old, fixed)[1]):
        raise ConfigError(
            f"a sweep cannot change {', '.join(different)} when it resumes; "
            "begin another, or go on from one trial with --from"
        )
    if "from" in changes.checkpoint:
        if "from" not in saved.checkpoint:
            raise ConfigError(f"{record.folder} has begun already, so it cannot take `from`")
        experiment.checkpoint["from"] = saved.checkpoint["from"]
    _plain.refuse_notes(experiment.config)
    _runs.require_trust(experiment, changes, host.trust_code, f"resuming {record.folder}")
    if changes.stop.keys() & BUDGETS.keys():  # an earlier budget would end the trials at once
        goals = {key: limit for key, limit in saved.stop.items() if key not in BUDGETS}
        experiment = replace(experiment, stop=goals | changes.stop)
    if experiment.stop != saved.stop:
        for entry in record.entries:
            if (entry.experiment, entry.status, entry.halving) == (name, FINISHED, None):
                entry.status = WAITING
    record.experiments[name] = experiment


def _require_a_valid_setting(experiment: Experiment) -> None:
    """A mistake that every trial would make is bad input. One in a few fails only those."""
    errors = []
    for setting in itertools.islice(rounds.settings_of(experiment), _SETTINGS_CHECKED):
        trial = setting.experiment
        try:
            if origin := trial.checkpoint.get("from"):
                if strangers := unknown_keys([trial.config], checkpoints.describe(origin).config):
                    raise ConfigError(listing("unknown config key", strangers))
            else:
                cls = class_of(trial.algorithm)
                config = resolve(cls.default_config, trial.config)
                if cls._hooks.validate_config:
                    cls._hooks.validate_config(config)
                as_env_creator(config["env"])
            return
        except ConfigError as error:
            errors.append(error)
    raise errors[0]


def _run(record: Record, trials: Trials, host: _runs.Host, verb: str) -> Ending:
    def stop() -> None:
        trials.cancelled.set()
        Progress().stopping()

    record.write()
    host.say(f"{verb} on {trials.cpus:g} CPUs of {host.runtime}; results in {record.folder}")
    each_experiments_rounds = [
        rounds.rounds(record, name, partial(trials.side_by_side, name))
        for name in record.experiments
    ]
    with StopSignals(stop, host.control.on_second_signal) as signals:
        for parts in itertools.zip_longest(*each_experiments_rounds):
            record.write()
            trials.run([turn for part in parts for turn in part or ()])
            if signals.received:
                break
        sweep = outcome_of(record)
        folders.write_text(record.folder / _SUMMARY, table.as_csv(sweep.table))
    _show(sweep, table.score_of(record).metric, host)
    has_code = any(experiment.code() for experiment in record.experiments.values())
    return Ending(sweep, signals.received, has_code)


def _show(sweep: Sweep, metric: str, host: _runs.Host) -> None:
    host.say(
        f"\nSettings by their trials' last {metric}, as in {sweep.folder / _SUMMARY}:\n{sweep}"
    )
    results = [trial.results[-1] for trial in sweep.trials if trial.results]
    if sweep.best and sweep.best.best_checkpoint:
        host.say(f"The best is {sweep.best.best_checkpoint}")
    elif results and not sweep.best:
        hint = suggestion(metric, numbers_in(results[0], "."))
        host.say(f"No trial has a score, since none that ended reports {metric}{hint or '.'}")
