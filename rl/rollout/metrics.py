"""Returns and lengths of finished episodes."""

import math
from collections import deque
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from rl import runtime

SMOOTHING_EPISODES = 100


class EpisodeMetrics(NamedTuple):
    episode_length: int
    episode_reward: float


class EpisodeHistory:
    """Summarises new episodes, padded with the latest earlier ones to `SMOOTHING_EPISODES`."""

    def __init__(self) -> None:
        self._recent: deque[EpisodeMetrics] = deque(maxlen=SMOOTHING_EPISODES)

    def summarize(self, new: Sequence[EpisodeMetrics]) -> dict[str, Any]:
        self._recent.extend(new)
        episodes = new if len(new) > SMOOTHING_EPISODES else self._recent
        rewards = [episode.episode_reward for episode in episodes] or [math.nan]
        lengths = [float(episode.episode_length) for episode in episodes] or [math.nan]
        return {
            "episode_reward_mean": fmean(rewards),
            "episode_reward_min": min(rewards),
            "episode_reward_max": max(rewards),
            "episode_len_mean": fmean(lengths),
            "episodes_this_iter": len(new),
            "custom_metrics": {},
        }


def collect_episodes(local_worker: Any, remote_workers: Sequence[Any]) -> list[EpisodeMetrics]:
    """Take from the workers the episodes that they have finished since they were last asked."""
    per_worker = [] if local_worker is None else [local_worker.get_metrics()]
    if remote_workers:
        per_worker += runtime.current().get([w.get_metrics.remote() for w in remote_workers])
    # In order of ending, so that a window of the latest episodes favours no worker.
    by_progress = [
        ((position + 1) / len(episodes), episode)
        for episodes in per_worker
        for position, episode in enumerate(episodes)
    ]
    return [episode for _, episode in sorted(by_progress, key=lambda pair: pair[0])]


def collect_metrics(local_worker: Any = None, remote_workers: Sequence[Any] = ()) -> dict[str, Any]:
    """Summarise the episodes that the workers have finished since they were last asked."""
    return EpisodeHistory().summarize(collect_episodes(local_worker, remote_workers))
