"""A learning rate that follows the number of steps sampled."""

from typing import Any

import numpy as np

from rl.errors import ConfigError
from rl.rollout.worker import RolloutWorker


class LearningRateSchedule:
    """Straight lines between the points of `lr_schedule`, and level outside them."""

    def __init__(self, learner: RolloutWorker) -> None:
        self._policy: Any = learner.get_policy()
        self._points = np.transpose(learner.policy_config["lr_schedule"] or [])
        self._lr: float | None = None
        if self._points.size and not hasattr(self._policy, "set_lr"):
            raise ConfigError(f"lr_schedule needs {type(self._policy).__name__} to have set_lr(lr)")

    def follow(self, steps: int) -> None:
        if self._points.size:
            self._lr = float(np.interp(steps, *self._points))
            self._policy.set_lr(self._lr)

    def stats(self) -> dict[str, float]:
        return {} if self._lr is None else {"cur_lr": self._lr}
