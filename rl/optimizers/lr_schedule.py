"""A learning rate that follows the number of steps sampled."""

import numpy as np

from rl.errors import ConfigError
from rl.policy.protocols import HasLearningRate
from rl.rollout.worker import RolloutWorker


class LearningRateSchedule:
    """Straight lines between the points of `lr_schedule`, and level outside them."""

    def __init__(self, learner: RolloutWorker) -> None:
        self._schedules: dict[str, tuple[HasLearningRate, np.ndarray]] = {}
        self._rates: dict[str, float] = {}
        for name in learner.policies_to_train:
            policy: object = learner.get_policy(name)
            if points := learner.policy_configs[name]["lr_schedule"]:
                if not isinstance(policy, HasLearningRate):
                    raise ConfigError(
                        f"lr_schedule needs {type(policy).__name__} to have set_lr(lr)"
                    )
                self._schedules[name] = policy, np.transpose(points)

    def follow(self, steps: int) -> None:
        for name, (policy, points) in self._schedules.items():
            self._rates[name] = float(np.interp(steps, *points))
            policy.set_lr(self._rates[name])

    def stats(self) -> dict[str, float]:
        """The rate of the first policy that has a schedule."""
        return {"cur_lr": next(iter(self._rates.values()))} if self._rates else {}
