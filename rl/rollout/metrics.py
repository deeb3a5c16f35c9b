"""Returns and lengths of finished episodes."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from rl import runtime

SMOOTHING_EPISODES = 100


class EpisodeMetrics(NamedTuple):
    episode_length: int
    episode_reward: float
    custom_metrics: Mapping[str, Any] = {}


class GameMetrics(NamedTuple):
    """An episode of several agents. `policy_rewards` has each agent's return, by its policy."""

    episode_length: int
    episode_reward: float
    custom_metrics: Mapping[str, Any]
    policy_rewards: dict[str, list[float]]


Metrics = EpisodeMetrics | GameMetrics


class EpisodeHistory:
    """Summarises new episodes, padded with the latest earlier ones to `SMOOTHING_EPISODES`."""

    def __init__(self) -> None:
        self._recent: deque[Metrics] = deque(maxlen=SMOOTHING_EPISODES)

    def get_state(self) -> list[list[Any]]:
        return [list(episode) for episode in self._recent]

    def set_state(self, state: Sequence[Sequence[Any]]) -> None:
        rows = (GameMetrics(*row) if len(row) > 3 else EpisodeMetrics(*row) for row in state)
        self._recent = deque(rows, SMOOTHING_EPISODES)

    def summarize(self, new: Sequence[Metrics]) -> dict[str, Any]:
        self._recent.extend(new)
        episodes = new if len(new) > SMOOTHING_EPISODES else self._recent
        return {**summarize(episodes), "episodes_this_iter": len(new)}


def summarize(episodes: Sequence[Metrics]) -> dict[str, Any]:
    """The figures of all these episodes. A custom metric counts where it is set and not NaN."""
    custom: dict[str, list[float]] = {}
    by_policy: dict[str, list[float]] = {}
    for episode in episodes:
        if isinstance(episode, GameMetrics):
            for policy_id, returns in episode.policy_rewards.items():
                by_policy.setdefault(policy_id, []).extend(returns)
        for name, value in episode.custom_metrics.items():
            custom.setdefault(name, []).extend([] if math.isnan(value) else [value])
    means = {name: _mean(returns) for name, returns in by_policy.items()}
    return {
        **({"policy_reward_mean": means} if means else {}),
        **_spread("episode_reward", [episode.episode_reward for episode in episodes]),
        "episode_len_mean": fmean([episode.episode_length for episode in episodes] or [math.nan]),
        "episodes_this_iter": len(episodes),
        "custom_metrics": {
            key: figure for item in custom.items() for key, figure in _spread(*item).items()
        },
    }


def as_numbers(custom_metrics: Mapping[str, Any]) -> dict[str, float]:
    numbers = {}
    for name, value in custom_metrics.items():
        try:
            numbers[str(name)] = float(value.item() if hasattr(value, "item") else value)
        except (RuntimeError, TypeError, ValueError):
            raise TypeError(f"custom_metrics[{name!r}] must be one number, not {value!r}") from None
    return numbers


def _spread(name: str, values: list[float]) -> dict[str, float]:
    values = values or [math.nan]
    return {f"{name}_mean": _mean(values), f"{name}_min": min(values), f"{name}_max": max(values)}


def _mean(values: list[float]) -> float:
    # fmean() raises for infinities of both signs.
    return fmean(values or [math.nan]) if all(map(math.isfinite, values)) else sum(values)


def interleave(per_worker: Sequence[Sequence[Metrics]]) -> list[Metrics]:
    """In order of ending, so that a window of the latest episodes favours no worker."""
    if len(with_episodes := list(filter(None, per_worker))) == 1:
        return list(with_episodes[0])
    by_progress = [
        ((position + 1) / len(episodes), episode)
        for episodes in per_worker
        for position, episode in enumerate(episodes)
    ]
    return [episode for _, episode in sorted(by_progress, key=lambda pair: pair[0])]


def collect_metrics(local_worker: Any = None, remote_workers: Sequence[Any] = ()) -> dict[str, Any]:
    """Summarise the episodes that the workers have finished since they were last asked."""
    per_worker = [] if local_worker is None else [local_worker.get_metrics()]
    if remote_workers:
        per_worker += runtime.current().get([w.get_metrics.remote() for w in remote_workers])
    return EpisodeHistory().summarize(interleave(per_worker))
