"""When a run ends."""

from collections.abc import Mapping
from typing import Any

from rl.rules import NUMBER, POSITIVE, integer

REWARD, STEPS, ITERATIONS = "episode_reward_mean", "timesteps_total", "training_iteration"
RULES = {REWARD: NUMBER, STEPS: integer(1), ITERATIONS: integer(1), "time_total_s": POSITIVE}

_EPISODES_BEFORE_REWARD_COUNTS = 10

Limits = Mapping[str, float]


def reached(limits: Limits, result: Mapping[str, Any]) -> set[str]:
    return {
        key for key, limit in limits.items() if result.get(key) is not None and result[key] >= limit
    }


def ends_run(limits: Limits, result: Mapping[str, Any]) -> bool:
    """A lucky first handful of episodes does not."""
    too_few = result["episodes_total"] < _EPISODES_BEFORE_REWARD_COUNTS
    return bool(reached(limits, result) - ({REWARD} if too_few else set()))
