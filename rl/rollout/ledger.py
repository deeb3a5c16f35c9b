"""The id, length and return of the episode in each of several envs that step together."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from rl import observations
from rl.envs.batch import EnvBatch
from rl.policy.base import Policy
from rl.rollout.columns import NO_ROW
from rl.rollout.episode import Episode, episode_callbacks
from rl.rollout.metrics import EpisodeMetrics, as_numbers


class Ledger:
    """An env that must spend a step on its reset has the length `NO_ROW` until then."""

    def __init__(self, envs: EnvBatch, first_id: int) -> None:
        self._envs, self._next_id = envs, first_id + envs.count
        self.ids = first_id + np.arange(envs.count)
        self.lengths = np.zeros(envs.count, np.int64)
        self._returns = np.zeros(envs.count)
        self._finished: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def before_step(self) -> None:
        pass

    def after_step(self, rewards: np.ndarray, env_actions: np.ndarray) -> None:
        self.lengths += 1
        self._returns += rewards

    def close(self, indices: np.ndarray) -> None:
        """End these envs' episodes, and open their next ones."""
        returns = self._envs.own_returns(indices, self._returns[indices])
        self._note_ends(indices, returns)
        self.ids[indices] = np.arange(self._next_id, self._next_id + len(indices))
        self._next_id += len(indices)
        self.lengths[indices] = NO_ROW if self._envs.resets_on_next_step else 0
        self._returns[indices] = 0

    def take_finished(self) -> tuple[list[int], list[EpisodeMetrics]]:
        """The episodes that have ended since the last call: their envs, and their figures."""
        chunks, self._finished = self._finished, []
        if not chunks:
            return [], []
        envs, *figures = (np.concatenate(each).tolist() for each in zip(*chunks, strict=True))
        return envs, list(map(EpisodeMetrics, *figures))

    def episode(self, episode_id: int) -> Episode:
        return Episode(episode_id)

    def _note_ends(self, indices: np.ndarray, returns: np.ndarray) -> None:
        self._finished.append((indices, self.lengths[indices], returns))


class WatchedLedger(Ledger):
    """It also keeps an `Episode` object for each env, and calls the episode callbacks."""

    def __init__(
        self, envs: EnvBatch, first_id: int, policy: Policy, callbacks: Mapping[str, Any]
    ) -> None:
        super().__init__(envs, first_id)
        self._policy, self._callbacks = policy, callbacks
        self._current: dict[int, Episode] = {}
        # A last row may be held back for the next batch, when the figures have long been taken.
        self._previous: dict[int, Episode] = {}
        self._ended: list[tuple[int, Episode]] = []

    def before_step(self) -> None:
        """Episodes start here and not at the reset: an evaluation's last reset begins none."""
        for index in np.flatnonzero(self.lengths == 0).tolist():
            _, observation, info = self._envs.view(index)
            self._current[index] = Episode(int(self.ids[index]), latest=(observation, None, info))
            self._notify("on_episode_start", index)

    def after_step(self, rewards: np.ndarray, env_actions: np.ndarray) -> None:
        super().after_step(rewards, env_actions)
        for index in np.flatnonzero(self.lengths > 0).tolist():
            episode, (_, observation, info) = self._current[index], self._envs.view(index)
            episode.length += 1
            episode.total_reward += float(rewards[index])
            action = observations.as_value(self._envs.action_space, env_actions[index])
            episode.latest = observation, action, info
            self._notify("on_episode_step", index)

    def take_finished(self) -> tuple[list[int], list[EpisodeMetrics]]:
        ended, self._ended = self._ended, []
        return [index for index, _ in ended], [
            EpisodeMetrics(episode.length, episode.total_reward, as_numbers(episode.custom_metrics))
            for _, episode in ended
        ]

    def episode(self, episode_id: int) -> Episode:
        ended = (episode for _, episode in reversed(self._ended))
        known = chain(self._current.values(), self._previous.values(), ended)
        return next(episode for episode in known if episode.episode_id == episode_id)

    def _note_ends(self, indices: np.ndarray, returns: np.ndarray) -> None:
        for index, own_return in zip(indices.tolist(), returns.tolist(), strict=True):
            episode = self._previous[index] = self._current[index]
            if own_return != self._returns[index]:
                episode.total_reward = own_return
            self._notify("on_episode_end", index)
            self._ended.append((index, episode))

    def _notify(self, name: str, index: int) -> None:
        if callback := self._callbacks.get(name):
            env = self._envs.view(index)[0]
            callback({"env": env, "policy": self._policy, "episode": self._current[index]})


def open_ledger(envs: EnvBatch, first_id: int, policy: Policy, config: Mapping[str, Any]) -> Ledger:
    if callbacks := episode_callbacks(config):
        return WatchedLedger(envs, first_id, policy, callbacks)
    return Ledger(envs, first_id)
