"""One part of Ape-X's replay memory, to be run as an actor."""

from typing import Any

import numpy as np

from rl.optimizers.timer import Timer
from rl.policy.base import DEFAULT_POLICY_ID
from rl.replay.buffer import ReplayBuffer
from rl.sample_batch import SampleBatch


class ReplayShard:
    """Replays batches of `batch_size` once `warm_up` rows are in; uniformly if `alpha` is None."""

    def __init__(
        self,
        capacity: int,
        warm_up: int,
        batch_size: int,
        alpha: float | None,
        beta: float,
        rng: np.random.Generator,
    ) -> None:
        self._buffer = ReplayBuffer(capacity, alpha=alpha, rng=rng)
        self._warm_up, self._batch_size, self._beta = warm_up, batch_size, beta
        self._add_timer, self._replay_timer, self._update_timer = Timer(), Timer(), Timer()

    def add_batch(self, batch: SampleBatch) -> None:
        """A `weights` column holds the rows' first priorities."""
        with self._add_timer:
            columns = {name: column for name, column in batch.items() if name != "infos"}
            self._buffer.add(columns, None if self._buffer.alpha is None else batch.get("weights"))

    def replay(self, beta: float | None = None) -> SampleBatch | None:
        if self._buffer.added_count < self._warm_up:
            return None
        with self._replay_timer:
            return self._buffer.sample(self._batch_size, self._beta if beta is None else beta)

    def update_priorities(
        self, indexes: np.ndarray, priorities: np.ndarray, stamps: np.ndarray
    ) -> None:
        with self._update_timer:
            self._buffer.update_priorities(indexes, priorities, stamps)

    def get_state(self) -> dict[str, Any]:
        return self._buffer.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        self._buffer.set_state(state)

    def stats(self) -> dict[str, Any]:
        buffer = self._buffer
        return {
            "add_batch_time_ms": self._add_timer.mean_ms,
            "replay_time_ms": self._replay_timer.mean_ms,
            "update_priorities_time_ms": self._update_timer.mean_ms,
            f"policy_{DEFAULT_POLICY_ID}": {
                "added_count": buffer.added_count,
                "sampled_count": buffer.sampled_count,
                "est_size_bytes": buffer.nbytes if len(buffer) else 0,
                "num_entries": len(buffer),
            },
        }
