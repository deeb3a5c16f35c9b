"""Beginning a run, or resuming one: from what the user asked for to an exit status."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from rl import checkpoints, naming
from rl.algorithms.loading import load_trainer
from rl.algorithms.registry import ALGORITHMS, trainer_class
from rl.errors import ConfigError
from rl.experiment import folder as folders
from rl.experiment.limits import REWARD, reached
from rl.experiment.loop import Loop, WriteError
from rl.experiment.progress import say
from rl.experiment.results import RESULTS, read_results
from rl.experiment.spec import CONFIG, Experiment, read_experiment
from rl.rules import TEXT

if TYPE_CHECKING:
    from rl.training.trainer import Trainer

_FAILED, _SIGNALLED = 1, 128


@dataclass(frozen=True)
class Request:
    flags: Experiment
    file: Path | None
    runtime: str

    def experiment(self) -> Experiment:
        return (read_experiment(self.file) if self.file else Experiment()).overridden_by(self.flags)


def begin(request: Request, folder: Path | None) -> int:
    experiment = request.experiment()
    lacks = f", since {request.file} gives none" if request.file else ""
    if experiment.algorithm is None:
        raise ConfigError(f"an algorithm is required{lacks}: one of {', '.join(ALGORITHMS)}")
    if experiment.config.get("env") is None:
        raise ConfigError(f"--env is required{lacks}, as in --env CartPole-v1")
    folder = folder or _new_folder(
        experiment.algorithm, TEXT.apply("env", experiment.config["env"])
    )
    with folders.new_run(folder):
        # At once, so that a run killed while it starts can be resumed too.
        folders.write_config(folder, experiment)
        with _naming_the_file(request):
            trainer = trainer_class(experiment.algorithm)(experiment.config)
        with trainer:
            return _train(trainer, experiment, folder, None, request.runtime)


def resume(request: Request, folder: Path, trust_code: bool) -> int:
    changes = request.experiment()
    with folders.earlier_run(folder) as checkpoint:
        if checkpoint and not (folder / CONFIG).exists():
            saved = Experiment(checkpoints.describe(checkpoint).algorithm)
        else:
            saved = read_experiment(folder / CONFIG, any_algorithm=checkpoint is not None)
        if changes.algorithm not in (None, saved.algorithm):
            raise ConfigError(f"{folder} holds a run of {saved.algorithm}, not {changes.algorithm}")
        if changes.stop and (folder / RESULTS).exists():
            saved = _without_reached_limits(saved, folder)
        experiment = saved.overridden_by(changes)
        with _naming_the_file(request):
            if checkpoint:
                overrides = changes.config
                trainer = load_trainer(
                    checkpoint, trust_code=trust_code, config_overrides=overrides
                )
            else:
                code = [name for name in experiment.code() if name not in changes.code()]
                if code and not trust_code:
                    raise ConfigError(
                        f"resuming {folder} would import {', '.join(code)}; "
                        "if you trust that code, add --trust-code"
                    )
                trainer = trainer_class(str(experiment.algorithm))(experiment.config)
        with trainer:
            return _train(trainer, experiment, folder, checkpoint, request.runtime)


def _without_reached_limits(saved: Experiment, folder: Path) -> Experiment:
    """One who gives a finished run a new limit wants it to go on."""
    results = read_results(folder / RESULTS)
    spent = reached(saved.stop, results[-1] if results else {})
    return replace(saved, stop={key: v for key, v in saved.stop.items() if key not in spent})


@contextmanager
def _naming_the_file(request: Request) -> Iterator[None]:
    """Put the config file's name before a trainer's complaint, unless that is about a flag."""
    try:
        yield
    except ConfigError as error:
        about_a_flag = not request.flags.config.keys().isdisjoint(
            re.findall(r"\w+", str(error))[:6]
        )
        if request.file is None or about_a_flag or isinstance(error, checkpoints.CheckpointError):
            raise
        raise ConfigError(f"{request.file}: {error}") from error


def _new_folder(algorithm: str, env: str) -> Path:
    name = re.sub(r"[^\w.-]", "_", f"{algorithm}-{env.rpartition(':')[2]}")
    return Path("runs", f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}")


def _train(
    trainer: "Trainer", experiment: Experiment, folder: Path, checkpoint: Path | None, runtime: str
) -> int:
    experiment = replace(experiment, config=trainer.config)
    folders.write_config(folder, experiment)
    folders.write_versions(folder, runtime, trainer.iteration)
    workers, began_at = trainer.config["num_workers"], trainer.iteration
    where = f"{workers} worker{'s' * (workers > 1)} on {runtime}" if workers else "no workers"
    verb = f"Resuming after iteration {began_at}:" if checkpoint else "Training"
    env = naming.name_of(trainer.config["env"]) or trainer.config["env"]
    say(f"{verb} {experiment.algorithm} on {env} with {where}; results in {folder / RESULTS}")

    loop = Loop(trainer, experiment, folder, checkpoint)
    try:
        stop_signal = loop.run()
    except WriteError as error:
        print(f"rl: error: {error}", file=sys.stderr)
        stop_signal, status = None, _FAILED
    else:
        status = _SIGNALLED + stop_signal if stop_signal else 0
    if loop.checkpoint != checkpoint:
        say(f"Saved {loop.checkpoint}")
    if stop_signal:
        print("rl: interrupted", file=sys.stderr)
    if status:
        if loop.checkpoint:
            trust = " --trust-code" if checkpoints.describe(loop.checkpoint).users_code else ""
            say(f"Continue with: rl train --resume {shlex.quote(str(folder))}{trust}")
        return status
    if trainer.iteration == began_at:
        say("The run has already reached its limit; give a higher one to go on.")
    return _verdict(experiment, loop)


def _verdict(experiment: Experiment, loop: Loop) -> int:
    if REWARD not in experiment.stop or loop.last_result is None:
        return 0
    met = REWARD in reached(experiment.stop, loop.last_result)
    say(
        f"{'Reached' if met else 'Did not reach'} a mean reward of {experiment.stop[REWARD]:g} "
        f"in {loop.last_result['timesteps_total']:,} steps."
    )
    return 0 if met else _FAILED
