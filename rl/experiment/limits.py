"""When a run ends."""

from collections.abc import Mapping
from typing import Any

from rl.rules import NUMBER, POSITIVE, integer

REWARD, STEPS, ITERATIONS = "episode_reward_mean", "timesteps_total", "training_iteration"
_LENGTH = "episode_len_mean"
# What every run reaches in the end.
BUDGETS = {
    STEPS: integer(1),
    ITERATIONS: integer(1),
    "time_total_s": POSITIVE,
    "episodes_total": integer(1),
}
RULES = {REWARD: NUMBER, _LENGTH: POSITIVE, **BUDGETS}

_EPISODES_BEFORE_REWARD_COUNTS = 10

Limits = Mapping[str, float]


def reached(limits: Limits, result: Mapping[str, Any]) -> set[str]:
    return {
        key for key, limit in limits.items() if result.get(key) is not None and result[key] >= limit
    }


def has_enough_episodes(result: Mapping[str, Any]) -> bool:
    """A trainer that counts no episodes is taken at its word."""
    return not 0 < result["episodes_total"] < _EPISODES_BEFORE_REWARD_COUNTS


def ends_run(limits: Limits, result: Mapping[str, Any]) -> bool:
    """A lucky first handful of episodes does not."""
    unsound = set() if has_enough_episodes(result) else {REWARD, _LENGTH}
    return bool(reached(limits, result) - unsound)
