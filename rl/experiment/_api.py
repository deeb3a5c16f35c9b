"""`rl.run` and `rl.sweep`: what `rl train` does, for scripts and notebooks."""

import os
import signal
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from rl import runtime
from rl.errors import ConfigError
from rl.experiment import _runs, _sweep
from rl.experiment import folder as folders
from rl.experiment._runs import Run
from rl.experiment._score import Score
from rl.experiment._sweep import Sweep
from rl.experiment.launch import experiments_of
from rl.experiment.loop import Control
from rl.experiment.progress import Quiet
from rl.experiment.spec import Experiment, find_config, parse

PathLike = str | os.PathLike[str]


def run(
    algorithm: str | type | None = None,
    config: Mapping[str, Any] | PathLike | None = None,
    *,
    env: Any = None,
    stop: Mapping[str, float] | None = None,
    out: PathLike | None = None,
    checkpoint: Mapping[str, Any] | None = None,
    metric: str | None = None,
    mode: str | None = None,
    resume: bool = False,
    trust_code: bool = False,
    progress: bool = True,
) -> Run:
    """Train until a limit in `stop`, keeping results and checkpoints in the folder `out`.

    `algorithm` is a name such as "PPO", or a trainer class. `config` is a dict of settings, a
    config file, or the name of a tuned config. `env`, `stop`, `checkpoint`, `metric` and `mode`
    are as in a config file. With `resume`, a run that `out` already holds goes on.
    """
    keys = {"env": env, "stop": stop, "checkpoint": checkpoint, "metric": metric, "mode": mode}
    experiments, file = _experiments(algorithm, config, keys)
    folder, host = _folder(out, resume), _host(trust_code, progress)
    if _sweep.is_sweep(experiments) or (resume and folder and _sweep.lies_in(folder)):
        raise ConfigError("this is a sweep of several runs; call rl.sweep in place of rl.run")
    [experiment] = experiments.values()
    if resume and folder and folders.holds_run(folder):
        ending = _runs.resume(experiment, folder, host)
    else:
        _runs.require_what_to_train(experiment, "env = 'CartPole-v1'", file)
        ending = _runs.begin(experiment, folder, host)
    if ending.write_error:
        raise ending.write_error
    _pass_on(ending.stop_signal)
    return _runs.read_run(ending.folder, Score.for_(ending.experiment))


def sweep(
    algorithm: Any = None,
    config: Mapping[str, Any] | PathLike | None = None,
    *,
    env: Any = None,
    stop: Mapping[str, float] | None = None,
    seeds: Iterable[int] | None = None,
    num_samples: int | None = None,
    halvings: int | None = None,
    search: str | None = None,
    cpus_per_trial: float | None = None,
    out: PathLike | None = None,
    checkpoint: Mapping[str, Any] | None = None,
    metric: str | None = None,
    mode: str | None = None,
    resume: bool = False,
    trust_code: bool = False,
    progress: bool = True,
) -> Sweep:
    """Like `run`, for each seed and each setting that `grid_search`, `uniform` and so on make.

    The trials run side by side, each in a folder under `out`. A trial that fails raises nothing
    here: its `error` says why.
    """
    keys = {"env": env, "stop": stop, "checkpoint": checkpoint, "metric": metric, "mode": mode}
    keys |= {"num_samples": num_samples, "halvings": halvings, "search": search}
    keys |= {"seeds": list(seeds) if isinstance(seeds, Iterable) else seeds}
    experiments, file = _experiments(algorithm, config, keys | {"cpus_per_trial": cpus_per_trial})
    folder, host = _folder(out, resume), _host(trust_code, progress)
    if resume and folder and _sweep.lies_in(folder):
        ending = _sweep.resume(experiments, folder, host)
    else:
        for experiment in experiments.values():
            _runs.require_what_to_train(experiment, "env = 'CartPole-v1'", file)
        ending = _sweep.begin(experiments, folder, host)
    _pass_on(ending.stop_signal)
    return ending.sweep


def _experiments(
    algorithm: Any, config: Any, keys: dict[str, Any]
) -> tuple[dict[str, Experiment], Path | None]:
    file = find_config(os.fspath(config)) if isinstance(config, str | os.PathLike) else None
    given = parse({"algorithm": algorithm, "config": None if file else config, **keys})
    return experiments_of(given.anchored(), file), file


def _folder(out: PathLike | None, resume: bool) -> Path | None:
    if not isinstance(resume, bool) or (resume and out is None):
        raise ConfigError("to resume, give resume=True and the folder as out")
    return None if out is None else Path(out).expanduser()


def _host(trust_code: bool, progress: bool) -> _runs.Host:
    name = runtime.current_name()
    if progress:
        return _runs.Host(name, trust_code, control=Control(on_second_signal=_give_up))
    control = Control(lambda _: Quiet(), on_second_signal=_give_up)
    return _runs.Host(name, trust_code, say=lambda _: None, control=control)


def _give_up() -> NoReturn:
    """The command would end its process here, and so end a notebook."""
    raise KeyboardInterrupt


def _pass_on(received: signal.Signals | None) -> None:
    """Now that all is saved, the signal does what it would have done."""
    if received:
        signal.raise_signal(received)
