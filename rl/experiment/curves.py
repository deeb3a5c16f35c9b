"""Learning curves from runs' folders, with the seeds of one config gathered."""

import json
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rl.errors import ConfigError, unknown
from rl.experiment._labels import labels
from rl.experiment._score import Score
from rl.experiment.folder import SWEEP
from rl.experiment.results import RESULTS, numbers_in, read_results
from rl.experiment.spec import CONFIG, Experiment, read_experiment

_MOST_POINTS = 500


@dataclass(frozen=True)
class Curve:
    x: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class Seeds:
    """The runs that differ in nothing but their seed and their limits."""

    env: str
    label: str
    curves: list[Curve]
    less_is_better: bool = False

    def shared(self) -> tuple[np.ndarray, np.ndarray]:
        """Points in the range that every curve covers, and a row of values for each curve."""
        start, end = max(c.x[0] for c in self.curves), min(c.x[-1] for c in self.curves)
        x = np.unique(np.concatenate([curve.x for curve in self.curves]))
        x = x[(start <= x) & (x <= end)]
        if len(x) > _MOST_POINTS:
            x = np.linspace(start, end, _MOST_POINTS)
        return x, np.array([np.interp(x, curve.x, curve.y) for curve in self.curves])


def gather(folders: Iterable[Path], x_key: str, y_key: str) -> list[Seeds]:
    """A folder is a run's, or holds runs and sweeps. A run with no curve brings a warning."""
    runs = {run.resolve(): run for folder in folders for run in _runs_in(folder)}
    less_is_better = False
    panels: dict[str, dict[str, tuple[Path, dict[str, Any], list[Curve]]]] = {}
    for run, curve in _curves(runs.values(), x_key, y_key).items():
        known = (run / CONFIG).exists()
        experiment = (
            read_experiment(run / CONFIG, any_algorithm=True) if known else Experiment(str(run))
        )
        settings = {**_flat(experiment.config), "seed": None, "algorithm": experiment.algorithm}
        less_is_better |= Score.for_(experiment) == Score(y_key, -1)
        panel = panels.setdefault(str(experiment.config.get("env", "")), {})
        identity = json.dumps(settings, sort_keys=True, default=str)
        panel.setdefault(identity, (run, settings, []))[2].append(curve)
    groups = []
    for env, panel in panels.items():
        firsts, configs, curves = zip(*panel.values(), strict=True)
        names = labels(configs, [str(run) for run in firsts])
        groups += [Seeds(env, *each, less_is_better) for each in zip(names, curves, strict=True)]
    return groups


def _runs_in(folder: Path) -> list[Path]:
    """Also those that failed before their first result."""
    if (folder / RESULTS).exists():
        return [folder]
    holders = [folder, *(path.parent for path in folder.glob(f"*/{SWEEP}"))]
    files = [path for it in holders for name in (RESULTS, CONFIG) for path in it.glob(f"*/{name}")]
    found = {path.parent for path in files}
    if not (found or (folder / CONFIG).exists()):
        raise ConfigError(f"{folder} holds no run: there is no {folder / RESULTS}")
    return sorted(found) or [folder]


def _curves(runs: Iterable[Path], x_key: str, y_key: str) -> dict[Path, Curve]:
    curves, lacks, keys, is_known = {}, [], set[str](), False
    for run in runs:
        results = read_results(run / RESULTS) if (run / RESULTS).exists() else []
        rows = [numbers_in(result, ".") for result in results]
        if points := [(row[x_key], row[y_key]) for row in rows if x_key in row and y_key in row]:
            curves[run] = Curve(*np.array(points, float).T)
        else:
            lacks.append(
                f"{run} has no number for {y_key} yet" if rows else f"{run} has no results"
            )
            keys.update(*rows)
            is_known |= any(y_key in result for result in results)
    if not curves:
        raise unknown("result", y_key, keys) if keys and not is_known else ConfigError(lacks[0])
    for lack in lacks:
        warnings.warn(f"{lack}, so it is left out", stacklevel=3)
    return curves


def _flat(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            flat |= _flat(value, f"{prefix}{key}.")
        else:
            is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e9
            flat[f"{prefix}{key}"] = int(value) if is_whole else value
    return flat
