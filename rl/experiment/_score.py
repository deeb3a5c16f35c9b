"""The number by which iterations, and the trials of a sweep, are compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rl.experiment.limits import REWARD, has_enough_episodes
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
        numbers = numbers_in(result, ".").items()
        return next((it for key, it in numbers if key.replace("/", ".") == self.metric), None)

    def merit(self, result: Mapping[str, Any]) -> tuple[float, ...]:
        """Orders a run's iterations. The mean of its first few episodes beats no later one."""
        if (value := self.of(result)) is None:
            return ()
        is_sound = has_enough_episodes(result) or not self.metric.startswith("episode_")
        return is_sound, self.sign * value

    def last_of(self, results: Sequence[Mapping[str, Any]]) -> float | None:
        return next((it for it in map(self.of, reversed(results)) if it is not None), None)
