"""`rl train`: from what the user asked for to an exit status."""

import re
import shlex
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl import checkpoints
from rl.errors import ConfigError
from rl.experiment import _runs, _sweep
from rl.experiment._recipe import Recipe
from rl.experiment.limits import REWARD, reached
from rl.experiment.progress import complain, say
from rl.experiment.spec import Experiment, is_users, read_experiment, read_experiments

_FAILED, _SIGNALLED = 1, 128


@dataclass(frozen=True)
class Request:
    flags: Experiment
    file: Path | None
    runtime: str

    def experiment(self) -> Experiment:
        """For programs that call it. The command reads files of several experiments too."""
        return (read_experiment(self.file) if self.file else Experiment()).overridden_by(self.flags)


def experiments_of(flags: Experiment, file: Path | None) -> dict[str, Experiment]:
    """By name. Only a file in RLlib's layout can hold more than one."""
    given = read_experiments(file) if file else {"": Experiment()}
    if flags.config.get("seed") is not None:  # it overrides the file's seeds
        for experiment in given.values():
            experiment.sweep.pop("seeds", None)
    return {name: experiment.overridden_by(flags) for name, experiment in given.items()}


def begin(request: Request, folder: Path | None, trust_code: bool = False) -> int:
    experiments, host = experiments_of(request.flags, request.file), _host(request, trust_code)
    for experiment in experiments.values():
        _runs.require_what_to_train(experiment, "--env CartPole-v1", request.file)
    if _sweep.is_sweep(experiments):
        return _sweep_status(_sweep.begin(experiments, folder, host))
    [experiment] = experiments.values()
    return _run_status(_runs.begin(experiment, folder, host))


def resume(request: Request, folder: Path, trust_code: bool) -> int:
    changes, host = experiments_of(request.flags, request.file), _host(request, trust_code)
    if _sweep.lies_in(folder):
        return _sweep_status(_sweep.resume(changes, folder, host))
    if _sweep.is_sweep(changes):
        raise ConfigError(f"{folder} holds no sweep to resume; to sweep from a run, use --from")
    [change] = changes.values()
    return _run_status(_runs.resume(change, folder, host))


def _host(request: Request, trust_code: bool) -> _runs.Host:
    def make_trainer(recipe: Recipe) -> Any:
        """Put the config file's name before a trainer's complaint, unless that is about a flag."""
        try:
            return recipe.make()
        except ConfigError as error:
            first_words = re.findall(r"\w+", str(error))[:6]
            about_a_flag = not request.flags.config.keys().isdisjoint(first_words)
            if not request.file or about_a_flag or isinstance(error, checkpoints.CheckpointError):
                raise
            raise ConfigError(f"{request.file}: {error}") from error

    return _runs.Host(request.runtime, trust_code, make_trainer)


def _run_status(ending: _runs.Ending) -> int:
    if ending.write_error:
        complain(f"error: {ending.write_error}")
    if ending.stop_signal or ending.write_error:
        if ending.checkpoint:
            has_code = checkpoints.describe(ending.checkpoint).users_code
            _say_how_to_go_on(
                ending.folder, bool(has_code or is_users(ending.experiment.algorithm))
            )
        return _interrupted(ending.stop_signal) if ending.stop_signal else _FAILED
    if not ending.has_trained:
        say("The run has already reached its limit; give a higher one to go on.")
    limits, last = ending.experiment.stop, ending.last_result
    if REWARD not in limits or last is None:
        return 0
    met = REWARD in reached(limits, last)
    say(
        f"{'Reached' if met else 'Did not reach'} a mean reward of {limits[REWARD]:g} "
        f"in {last['timesteps_total']:,} steps."
    )
    return 0 if met else _FAILED


def _sweep_status(ending: _sweep.Ending) -> int:
    if ending.stop_signal:
        _say_how_to_go_on(ending.sweep.folder, ending.has_code)
        return _interrupted(ending.stop_signal)
    return _FAILED if any(trial.error for trial in ending.sweep.trials) else 0


def _say_how_to_go_on(folder: Path, has_code: bool) -> None:
    say(f"Continue with: rl train --resume {shlex.quote(str(folder))}{' --trust-code' * has_code}")


def _interrupted(by: signal.Signals) -> int:
    complain("interrupted")
    return _SIGNALLED + by
