"""A whole run: train until a limit is reached, recording and showing each result."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING, Any

from rl.training.results import ResultsFile

if TYPE_CHECKING:
    from rl.training.trainer import Trainer

_SECONDS_BETWEEN_LINES = 0.5


@dataclass(frozen=True)
class Limits:
    reward: float | None = None
    steps: int | None = None
    iterations: int | None = None

    def reward_met(self, result: Mapping[str, Any]) -> bool:
        return self.reward is not None and result["episode_reward_mean"] >= self.reward

    def any_met(self, result: Mapping[str, Any]) -> bool:
        return (
            self.reward_met(result)
            or result["timesteps_total"] >= (self.steps or math.inf)
            or result["training_iteration"] >= (self.iterations or math.inf)
        )


def train_until(trainer: "Trainer", limits: Limits, results: ResultsFile) -> dict[str, Any]:
    """Return the last result. Every result is recorded, but at most two a second are shown."""
    last_shown = -math.inf
    while True:
        result = trainer.train()
        results.write(result)
        finished = limits.any_met(result)
        if finished or monotonic() - last_shown >= _SECONDS_BETWEEN_LINES:
            print(_progress_line(result), flush=True)
            last_shown = monotonic()
        if finished:
            return result


def _progress_line(result: Mapping[str, Any]) -> str:
    reward, seconds = result["episode_reward_mean"], result["time_total_s"]
    return (
        f"iteration {result['training_iteration']:>4}"
        f"  steps {result['timesteps_total']:>9,}"
        f"  episodes {result['episodes_total']:>6,}"
        f"  mean reward {'-' if math.isnan(reward) else format(reward, '.1f'):>7}"
        f"  {seconds:>6.1f} s"
        f"  {result['timesteps_total'] / seconds:>7,.0f} steps/s"
    )
