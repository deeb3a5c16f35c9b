"""The number by which iterations, and the trials of a sweep, are compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rl.experiment.limits import REWARD
from rl.experiment.results import numbers_in
from rl.experiment.spec import Experiment


@dataclass(frozen=True)
class Score:
    metric: str
    sign: int  # times this, more is better

    @classmethod
    def for_(cls, experiment: Experiment) -> "Score":
        interval = experiment.config.get("evaluation_interval")
        usual = f"evaluation.{REWARD}" if interval and isinstance(interval, int) else REWARD
        given = experiment.score
        return cls(given.get("metric", usual), -1 if given.get("mode") == "min" else 1)

    def of(self, result: Mapping[str, Any]) -> float | None:
        return numbers_in(result, ".").get(self.metric)

    def last_of(self, results: Sequence[Mapping[str, Any]]) -> float | None:
        return next((it for it in map(self.of, reversed(results)) if it is not None), None)
