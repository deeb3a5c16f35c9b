"""One training run, and the file that keeps the finished ones."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.learning.match import wins_against_chance
from bench.learning.rows import Row
from rl.algorithms.registry import trainer_class
from rl.config import merge
from rl.training.trainer import Trainer

Run = dict[str, Any]

_EPISODES_IN_MEAN = 100
_ITERATIONS_PER_MATCH, _GAMES_PER_MATCH = 20, 2000
_ITERATIONS_PER_EVALUATION, _GREEDY_EPISODES = 5, 10


def _share_of_wins(trainer: Trainer, result: Run) -> float:
    if result["training_iteration"] % _ITERATIONS_PER_MATCH:
        return math.nan
    return wins_against_chance(trainer, _GAMES_PER_MATCH, seed=result["training_iteration"])


def _greedy_return(trainer: Trainer, result: Run) -> float:
    if result["training_iteration"] % _ITERATIONS_PER_EVALUATION:
        return math.nan
    return float(trainer.evaluate(_GREEDY_EPISODES)["episode_reward_mean"])


SCORES: dict[str, Callable[[Trainer, Run], float]] = {
    "return": lambda trainer, result: result["episode_reward_mean"],
    "worst policy": lambda trainer, result: min(result["policy_reward_mean"].values()),
    "wins": _share_of_wins,
    "greedy": _greedy_return,
}


def describe(row: Row, seed: int, runtime: str) -> Run:
    """All that decides a run, defaults included, as it reads back from JSON."""
    defaults = trainer_class(row.algorithm).default_config
    task = {
        "algorithm": row.algorithm,
        "mark": row.mark,
        "score": row.score,
        "step_limit": row.steps,
        "runtime": runtime,
        "config": merge(defaults, {**row.settings, "env": row.env, "seed": seed}),
    }
    return dict(json.loads(json.dumps(task)))


def train(task: Run) -> Run:
    """Train until the mark or the step limit. `seconds` leaves out starting the workers."""
    best = None
    with trainer_class(task["algorithm"])(task["config"]) as trainer:
        while True:
            result = trainer.train()
            steps, mean = result["timesteps_total"], SCORES[task["score"]](trainer, result)
            has_enough = task["score"] == "greedy" or result["episodes_total"] >= _EPISODES_IN_MEAN
            if has_enough and steps <= task["step_limit"] and not math.isnan(mean):
                best = mean if best is None else max(best, mean)
            reached = best is not None and best >= task["mark"]
            if reached or steps >= task["step_limit"]:
                seconds = result["time_total_s"]
                return {"reached": reached, "steps": steps, "seconds": seconds, "best": best}


class SavedRuns:
    """A line of JSON for each run. Several processes may add to one file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self._runs = []
        for number, line in enumerate(path.read_text().splitlines(), 1):
            try:
                run = json.loads(line)
                self._runs.append((run.pop("task"), run))
            except (AttributeError, KeyError, TypeError, ValueError):
                raise ValueError(f"line {number} of {path} is not a saved run") from None

    def latest(self, task: Run) -> Run | None:
        return next((run for saved, run in reversed(self._runs) if saved == task), None)

    def add(self, task: Run, run: Run) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps({**run, "task": task}) + "\n")
        self._runs.append((task, run))
