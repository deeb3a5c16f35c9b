"""Beginning or resuming one run. The command, `rl.run` and a sweep's trials all come here."""

import os
import re
import signal
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from rl import checkpoints, naming
from rl.algorithms.registry import ALGORITHMS
from rl.config import merge
from rl.errors import ConfigError, suggestion
from rl.experiment import _changes, _plain
from rl.experiment import folder as folders
from rl.experiment._keeping import best_on_disk, can_save, checkpoint_of
from rl.experiment._recipe import Recipe
from rl.experiment._score import Score
from rl.experiment.limits import reached
from rl.experiment.loop import Control, Loop, WriteError
from rl.experiment.progress import say
from rl.experiment.results import RESULTS, numbers_in, read_results
from rl.experiment.spec import CONFIG, Experiment, is_users, read_experiment
from rl.training.restoring import RESTARTED_IF_GIVEN


@dataclass(frozen=True)
class Run:
    """What a run has left in its folder. With no score yet, the best checkpoint is the last."""

    folder: Path
    results: list[dict[str, Any]] = field(repr=False)
    best_checkpoint: Path | None
    last_checkpoint: Path | None


def read_run(folder: Path, score: Score) -> Run:
    results, last = _results_in(folder), checkpoints.latest(folder)
    best = best_on_disk(folder, score, results)
    return Run(folder, results, best[0] if best else last, last)


def _results_in(folder: Path) -> list[dict[str, Any]]:
    return read_results(folder / RESULTS) if (folder / RESULTS).exists() else []


@dataclass(frozen=True)
class Host:
    """What the caller decides about a run."""

    runtime: str
    trust_code: bool = False
    make_trainer: Callable[[Recipe], Any] = Recipe.make
    say: Callable[[str], None] = say
    control: Control = field(default_factory=Control)


@dataclass(frozen=True)
class Ending:
    experiment: Experiment
    folder: Path
    checkpoint: Path | None
    last_result: dict[str, Any] | None
    has_trained: bool
    stop_signal: signal.Signals | None = None
    write_error: WriteError | None = None


def begin(experiment: Experiment, folder: Path | None, host: Host) -> Ending:
    experiment = with_origin(experiment, host.trust_code)
    folder = folder or new_folder(experiment)
    with folders.new_run(folder):
        # At once, so that a run killed while it starts can be resumed too.
        folders.write_config(folder, experiment)
        with host.make_trainer(_first_recipe(experiment, host)) as trainer:
            return _train(trainer, experiment, folder, None, host)


def resume(changes: Experiment, folder: Path, host: Host, replaces_limits: bool = False) -> Ending:
    with folders.earlier_run(folder) as checkpoint:
        saved = _saved_experiment(folder, checkpoint, changes)
        if changes.stop:
            stop = {} if replaces_limits else _limits_not_reached(saved, folder)
            saved = replace(saved, stop=stop)
        experiment = saved.overridden_by(changes)
        if checkpoint:
            recipe = _recipe_to_go_on(experiment, changes, checkpoint, folder, host)
        else:
            recipe = _first_recipe(experiment, host)
        needed = replace(experiment, config=recipe.config)
        require_trust(needed, changes, host.trust_code, f"resuming {folder}")
        with host.make_trainer(recipe) as trainer:
            if checkpoint:
                _account_for_changes(trainer, saved, changes, checkpoint, folder, host)
            return _train(trainer, experiment, folder, checkpoint, host)


def require_trust(needed: Experiment, given: Experiment, trust_code: bool, doing: str) -> None:
    code = [name for name in needed.code() if name not in given.code()]
    if code and not trust_code:
        raise ConfigError(
            f"{doing} would import {', '.join(code)}; "
            "if you trust that code, add --trust-code (in Python, trust_code=True)"
        )


def with_origin(experiment: Experiment, trust_code: bool) -> Experiment:
    """With the very checkpoint that it is to begin from, if any, and that one's algorithm."""
    if "from" not in experiment.checkpoint:
        return experiment
    origin = checkpoints.describe(experiment.checkpoint["from"])
    run = origin.path.parent.parent
    run = run.parent if run.name == folders.BEST and not (run / CONFIG).exists() else run
    algorithm = origin.algorithm
    if (run / CONFIG).exists():
        algorithm = read_experiment(run / CONFIG, any_algorithm=True).algorithm or algorithm
    if experiment.algorithm is None:
        require_trust(Experiment(algorithm), experiment, trust_code, f"forking {origin.path}")
    elif not is_users(experiment.algorithm) and experiment.algorithm != origin.algorithm:
        raise ConfigError(f"{origin.path} is of {origin.algorithm}, not {experiment.algorithm}")
    experiment = Experiment(algorithm).overridden_by(experiment)
    _require_class(experiment, origin)
    return experiment.overridden_by(Experiment(checkpoint={"from": str(origin.path.resolve())}))


def require_what_to_train(experiment: Experiment, env_hint: str, source: Path | None) -> None:
    if "from" in experiment.checkpoint:
        return
    lacks = f", since {source} gives none" if source else ""
    if experiment.algorithm is None:
        raise ConfigError(f"an algorithm is required{lacks}: one of {', '.join(ALGORITHMS)}")
    if experiment.config.get("env") is None and not is_users(experiment.algorithm):
        raise ConfigError(f"{env_hint.partition(' ')[0]} is required{lacks}, as in {env_hint}")


def new_folder(experiment: Experiment, kind: str = "") -> Path:
    parts = experiment.algorithm, experiment.config.get("env"), kind
    names = [getattr(part, "__name__", part) for part in parts]
    words = [name.rpartition(":")[2] for name in names if isinstance(name, str) and name]
    name = re.sub(r"[^\w.-]", "_", "-".join(words))[:100]
    usual = f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}"
    folder, count = Path("runs", usual), 1
    while folder.exists():  # a script may begin several runs in a second
        count += 1
        folder = Path("runs", f"{usual}-{count}")
    return folder


def _first_recipe(experiment: Experiment, host: Host) -> Recipe:
    origin = experiment.checkpoint.get("from")
    return Recipe(
        experiment.algorithm, experiment.config, origin and Path(origin), True, host.trust_code
    )


def _recipe_to_go_on(
    experiment: Experiment, changes: Experiment, checkpoint: Path, folder: Path, host: Host
) -> Recipe:
    try:
        described = checkpoints.describe(checkpoint)
    except checkpoints.CheckpointError:
        if not is_users(experiment.algorithm):
            raise
        # The class may have a format of its own. If not, its restore() raises the same error.
        results = {checkpoint_of(folder, it).name: it for it in _results_in(folder)}
        result = results.get(checkpoint.name, {})
        return Recipe(experiment.algorithm, experiment.config, checkpoint, last_result=result)
    _require_class(experiment, described)
    unsaved = _changes.since(folder, described.iteration)
    overrides, restarts = merge(unsaved, changes.config), frozenset(unsaved) | _restarts(changes)
    return Recipe(experiment.algorithm, overrides, checkpoint, False, host.trust_code, restarts)


def _restarts(changes: Experiment) -> frozenset[str]:
    """Adapted settings that are given anew. One who names the algorithm repeats a whole command."""
    return RESTARTED_IF_GIVEN & frozenset(() if changes.algorithm else changes.config)


def _saved_experiment(folder: Path, checkpoint: Path | None, changes: Experiment) -> Experiment:
    if checkpoint and not (folder / CONFIG).exists():
        saved = Experiment(checkpoints.describe(checkpoint).algorithm)
    else:
        saved = read_experiment(folder / CONFIG, any_algorithm=True)
    if changes.algorithm not in (None, saved.algorithm) and not is_users(changes.algorithm):
        raise ConfigError(f"{folder} holds a run of {saved.algorithm}, not {changes.algorithm}")
    origin = changes.checkpoint.get("from")
    if origin and checkpoint and "from" not in saved.checkpoint:
        raise ConfigError(f"{folder} has begun already, so it cannot begin from {origin}")
    return saved


def _require_class(experiment: Experiment, checkpoint: checkpoints.Description) -> None:
    """A checkpoint knows a plain subclass only as its base, which would train otherwise."""
    if not is_users(experiment.algorithm) and experiment.algorithm != checkpoint.algorithm:
        raise ConfigError(
            f"{checkpoint.path} is of the class {experiment.algorithm}, which has no importable "
            "name; pass it again from Python"
        )


def _limits_not_reached(saved: Experiment, folder: Path) -> dict[str, float]:
    """One who gives a finished run a new limit wants it to go on."""
    results = _results_in(folder)
    spent = reached(saved.stop, results[-1] if results else {})
    return {key: limit for key, limit in saved.stop.items() if key not in spent}


def _account_for_changes(
    trainer: Any, saved: Experiment, changes: Experiment, checkpoint: Path, folder: Path, host: Host
) -> None:
    config = _plain.plain(trainer.config)
    written = saved.config or _plain.plain(checkpoints.describe(checkpoint).config)
    before, after = _plain.differences(written, config)
    given, recorded = (set(_plain.names_in(each)) for each in (changes.config, written))
    if edited := [name for name in _plain.names_in(after) if name in recorded - given]:
        host.say(
            f"{CONFIG} and the checkpoint differ in {', '.join(edited)}. The checkpoint's values "
            "hold. To change a setting, give it with --set, or in the config of rl.run."
        )
    for key in _restarts(changes) - after.keys():
        before[key] = after[key] = config[key]
    is_given = changes.config.keys() & after.keys()
    _changes.record(
        folder,
        trainer.iteration,
        {key: before[key] for key in before if key in is_given},
        {key: after[key] for key in after if key in is_given},
    )


def _train(
    trainer: Any, experiment: Experiment, folder: Path, checkpoint: Path | None, host: Host
) -> Ending:
    experiment = replace(experiment, config=trainer.config)
    folders.write_config(folder, experiment)
    folders.write_versions(folder, host.runtime, trainer.iteration)
    workers, began_at = trainer.config["num_workers"], trainer.iteration
    where = f"{workers} worker{'s' * (workers > 1)} on {host.runtime}" if workers else "no workers"
    verb = f"Resuming after iteration {began_at}:" if checkpoint else "Training"
    env = trainer.config["env"]
    env = getattr(env, "__name__", None) or naming.name_of(env) or env
    host.say(
        f"{verb} {experiment.algorithm_name} on {env} with {where}; results in {folder / RESULTS}"
    )
    if not can_save(trainer):
        host.say("This trainer has neither workers nor a save() of its own, so nothing is saved.")

    loop = Loop(trainer, experiment, folder, checkpoint, host.control)
    stop_signal = write_error = None
    try:
        stop_signal = loop.run()
    except WriteError as error:
        write_error = error
    best = best_on_disk(folder, Score.for_(experiment), [])
    if loop.checkpoint != checkpoint:
        host.say(f"Saved {loop.checkpoint}")
        if best:
            host.say(f"The best is {best[0]}")
    metric = experiment.score.get("metric")
    if metric and not best and loop.last_result and checkpoints.latest(folder):
        hint = suggestion(metric, numbers_in(loop.last_result, "."))
        warnings.warn(f"no best checkpoint, since no result has {metric}{hint}", stacklevel=2)
    has_trained = trainer.iteration != began_at
    return Ending(
        experiment, folder, loop.checkpoint, loop.last_result, has_trained, stop_signal, write_error
    )
