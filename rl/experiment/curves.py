"""Learning curves from runs' folders, with the seeds of one config gathered."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rl.errors import ConfigError, unknown
from rl.experiment.results import RESULTS, numbers_in, read_results
from rl.experiment.spec import CONFIG, Experiment, read_experiment

_MOST_POINTS = 500
_MOST_KEYS_IN_LABEL = 3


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

    def shared(self) -> tuple[np.ndarray, np.ndarray]:
        """Points in the range that every curve covers, and a row of values for each curve."""
        start, end = max(c.x[0] for c in self.curves), min(c.x[-1] for c in self.curves)
        x = np.unique(np.concatenate([curve.x for curve in self.curves]))
        x = x[(start <= x) & (x <= end)]
        if len(x) > _MOST_POINTS:
            x = np.linspace(start, end, _MOST_POINTS)
        return x, np.array([np.interp(x, curve.x, curve.y) for curve in self.curves])


def gather(folders: Iterable[Path], x_key: str, y_key: str) -> list[Seeds]:
    """A folder is a run's, or holds runs' folders."""
    runs = {run.resolve(): run for folder in folders for run in _runs_in(folder)}
    groups: dict[str, tuple[str, dict[str, str], list[Curve]]] = {}
    for run in runs.values():
        known = (run / CONFIG).exists()
        experiment = (
            read_experiment(run / CONFIG, any_algorithm=True) if known else Experiment(str(run))
        )
        settings = _flat({**experiment.config, "seed": None})
        settings["algorithm"] = str(experiment.algorithm)
        env = experiment.config.get("env", "")
        group = groups.setdefault(json.dumps(settings, sort_keys=True), (env, settings, []))
        group[2].append(_curve(run, x_key, y_key))
    return [
        Seeds(env, _label(settings, [s for e, s, _ in groups.values() if e == env]), curves)
        for env, settings, curves in groups.values()
    ]


def _runs_in(folder: Path) -> list[Path]:
    if (folder / RESULTS).exists():
        return [folder]
    if runs := sorted(path.parent for path in folder.glob(f"*/{RESULTS}")):
        return runs
    raise ConfigError(f"{folder} holds no run: there is no {folder / RESULTS}")


def _curve(run: Path, x_key: str, y_key: str) -> Curve:
    results = read_results(run / RESULTS)
    rows = [numbers_in(result, ".") for result in results]
    points = [(row[x_key], row[y_key]) for row in rows if x_key in row and y_key in row]
    if points:
        return Curve(*np.array(points, float).T)
    if not results or y_key in results[-1]:
        raise ConfigError(f"{run / RESULTS} has no number for {y_key} yet")
    keys = {key for row in rows for key in row}
    raise ConfigError(f"{run / RESULTS}: {unknown('result', y_key, keys)}")


def _flat(config: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            flat |= _flat(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = f"{value:.12g}" if isinstance(value, float) else str(value)
    return flat


def _label(settings: Mapping[str, str], in_panel: Sequence[Mapping[str, str]]) -> str:
    """The algorithm, and the settings that tell this config from the others of that algorithm."""
    peers = [other for other in in_panel if other["algorithm"] == settings["algorithm"]]
    keys = [key for key in settings if any(peer.get(key) != settings[key] for peer in peers)]
    words = [f"{key}={settings[key]}" for key in keys[:_MOST_KEYS_IN_LABEL]]
    if len(keys) > _MOST_KEYS_IN_LABEL:
        words.append(f"... #{peers.index(settings) + 1}")
    return " ".join([settings["algorithm"], *words])
