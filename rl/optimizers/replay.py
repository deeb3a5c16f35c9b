"""The optimizer of DQN and DDPG: sample, store, and learn from a batch drawn from the store."""

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from rl.optimizers.base import PolicyOptimizer, learner_stats
from rl.optimizers.timer import Timer
from rl.replay.buffer import ReplayBuffer
from rl.replay.resharding import reshard
from rl.rollout.worker_set import WorkerSet
from rl.rules import BOOLEAN, FRACTION, NON_NEGATIVE, Rule, integer
from rl.sample_batch import SampleBatch
from rl.seeding import Stream, generator


class SyncReplayOptimizer(PolicyOptimizer):
    """A step stores one batch from every worker and, after warm-up, makes one update.

    New rows get the highest priority so far, or those in a `weights` column. Replayed rows get
    the size of the `td_error` that the policy returns, plus `prioritized_replay_eps`.
    """

    option_rules: ClassVar[Mapping[str, Rule]] = {
        "learning_starts": integer(0),
        "buffer_size": integer(1),
        "train_batch_size": integer(1),
        "prioritized_replay": BOOLEAN,
        "prioritized_replay_alpha": NON_NEGATIVE,
        "prioritized_replay_beta": FRACTION,
        "prioritized_replay_eps": NON_NEGATIVE,
    }

    def __init__(
        self,
        workers: WorkerSet,
        learning_starts: int = 1000,
        buffer_size: int = 10000,
        train_batch_size: int = 32,
        prioritized_replay: bool = True,
        prioritized_replay_alpha: float = 0.6,
        prioritized_replay_beta: float = 0.4,
        prioritized_replay_eps: float = 1e-6,
    ) -> None:
        super().__init__(workers)
        option = self._option
        self.learning_starts = option("learning_starts", learning_starts)
        self.train_batch_size = option("train_batch_size", train_batch_size)
        self.prioritized_replay = option("prioritized_replay", prioritized_replay)
        self.prioritized_replay_beta = option("prioritized_replay_beta", prioritized_replay_beta)
        self.prioritized_replay_eps = option("prioritized_replay_eps", prioritized_replay_eps)
        alpha = option("prioritized_replay_alpha", prioritized_replay_alpha)
        self.replay_buffer = ReplayBuffer(
            option("buffer_size", buffer_size),
            alpha=alpha if prioritized_replay else None,
            rng=generator(workers.local_worker().policy_config["seed"], Stream.MINIBATCHES),
        )
        self._update_timer, self._sample_timer = Timer(), Timer()
        self._replay_timer, self._grad_timer = Timer(), Timer()

    def step(self) -> dict[str, Any]:
        self.follow_lr_schedule()
        with self._update_timer:
            if self.workers.remote_workers():
                self.publish_weights()
            updates = self._broadcast()
        with self._sample_timer:
            for batch in self._sample_round(updates):
                self._store(batch)
        if self.replay_buffer.added_count >= self.learning_starts:
            self._learn()
        return self.learner_stats

    def stats(self) -> dict[str, Any]:
        return {
            **super().stats(),
            "update_time_ms": self._update_timer.mean_ms,
            "sample_time_ms": self._sample_timer.mean_ms,
            "replay_time_ms": self._replay_timer.mean_ms,
            "grad_time_ms": self._grad_timer.mean_ms,
            "opt_peak_throughput": self._grad_timer.rows_per_second,
            "opt_samples": self._grad_timer.mean_rows,
        }

    def save(self) -> dict[str, Any]:
        return {**super().save(), "rng": self.replay_buffer._rng.bit_generator.state}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self.replay_buffer._rng.bit_generator.state = state["rng"]

    def save_replay(self) -> list[Any]:
        return [self.replay_buffer.get_state()]

    def restore_replay(self, states: list[Any]) -> None:
        buffer = self.replay_buffer
        buffer.set_state(*reshard(states, [buffer.capacity], buffer.alpha))

    def _store(self, batch: SampleBatch) -> None:
        columns = {name: column for name, column in batch.items() if name != "infos"}
        self.replay_buffer.add(columns, batch.get("weights") if self.prioritized_replay else None)
        self.num_steps_sampled += batch.count

    def _learn(self) -> None:
        with self._replay_timer:
            batch = self.replay_buffer.sample(self.train_batch_size, self.prioritized_replay_beta)
        indexes = batch["batch_indexes"]
        with self._grad_timer:
            info = self.workers.local_worker().learn_on_batch(batch)
            if self.prioritized_replay:
                priorities = new_priorities(info, self.prioritized_replay_eps)
                if priorities is not None:
                    self.replay_buffer.update_priorities(indexes, priorities)
        self._grad_timer.count_rows(len(indexes))
        self.num_steps_trained += len(indexes)
        self.learner_stats = learner_stats(info)


def new_priorities(info: Mapping[str, Any] | None, eps: float) -> np.ndarray | None:
    """The priorities that follow from what a policy's `learn_on_batch` returned, if any do."""
    td_error = (info or {}).get("td_error")
    if td_error is None:
        warnings.warn(
            "learn_on_batch() returned no 'td_error', so priorities are not updated; "
            "return one for each row, or set prioritized_replay to False",
            stacklevel=1,
        )
        return None
    return np.abs(np.ravel(td_error)) + eps
