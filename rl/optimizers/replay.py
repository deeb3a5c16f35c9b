"""The off-policy optimizer: sample, store, and learn from a batch drawn from the store."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rl.optimizers.base import PolicyOptimizer, learner_stats
from rl.optimizers.timer import Timer
from rl.replay.buffer import ReplayBuffer
from rl.replay.resharding import reshard
from rl.replay.room import warn_if_too_large
from rl.rollout.worker_set import WorkerSet
from rl.rules import BOOLEAN, FRACTION, NON_NEGATIVE, Rule, integer, optional
from rl.sample_batch import DEFAULT_POLICY_ID, Batch, MultiAgentBatch
from rl.seeding import Stream, generator

_BY_POLICY = "by_policy"

REPLAY_OPTIONS: Mapping[str, Rule] = {
    "learning_starts": integer(0),
    "buffer_size": integer(1),
    "train_batch_size": integer(1),
    "prioritized_replay": BOOLEAN,
    "prioritized_replay_alpha": NON_NEGATIVE,
    "prioritized_replay_beta": FRACTION,
    "prioritized_replay_eps": NON_NEGATIVE,
    "final_prioritized_replay_beta": optional(FRACTION),
    "beta_annealing_fraction": FRACTION,
    "schedule_max_timesteps": integer(0),
}


class BetaSchedule(NamedTuple):
    """A straight line over so many steps sampled. Without a `final` value, it is flat."""

    first: float
    final: float | None
    steps: float

    def at(self, steps: int) -> float:
        if self.final is None:
            return self.first
        share = steps / self.steps if steps < self.steps else 1
        return self.first + share * (self.final - self.first)


class SyncReplayOptimizer(PolicyOptimizer):
    """A step stores one batch from every worker and, after warm-up, makes `num_sgd_iter` updates.

    New rows get the highest priority so far, or those in a `weights` column. Replayed rows get
    the size of the `td_error` that the policy returns, plus `prioritized_replay_eps`. Each
    policy that is trained has a memory, a warm-up and an update of its own.
    """

    option_rules: ClassVar[Mapping[str, Rule]] = {**REPLAY_OPTIONS, "num_sgd_iter": integer(1)}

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
        final_prioritized_replay_beta: float | None = None,
        beta_annealing_fraction: float = 1.0,
        schedule_max_timesteps: int = 100_000,
        num_sgd_iter: int = 1,
    ) -> None:
        super().__init__(workers)
        option = self._option
        self.learning_starts = option("learning_starts", learning_starts)
        self.train_batch_size = option("train_batch_size", train_batch_size)
        self.prioritized_replay = option("prioritized_replay", prioritized_replay)
        self.prioritized_replay_beta = option("prioritized_replay_beta", prioritized_replay_beta)
        self.prioritized_replay_eps = option("prioritized_replay_eps", prioritized_replay_eps)
        self._beta = BetaSchedule(
            self.prioritized_replay_beta,
            option("final_prioritized_replay_beta", final_prioritized_replay_beta),
            option("beta_annealing_fraction", beta_annealing_fraction)
            * option("schedule_max_timesteps", schedule_max_timesteps),
        )
        self.num_sgd_iter = option("num_sgd_iter", num_sgd_iter)
        self._between_updates: Callable[[], object] = lambda: None
        alpha = option("prioritized_replay_alpha", prioritized_replay_alpha)
        capacity, learner = option("buffer_size", buffer_size), workers.local_worker()
        rng = generator(learner.policy_config["seed"], Stream.MINIBATCHES)
        self.replay_buffers = {
            name: ReplayBuffer(capacity, alpha=alpha if prioritized_replay else None, rng=rng)
            for name in learner.policies_to_train or learner.policy_map
        }
        warn_if_too_large(capacity, [learner.spaces[name] for name in self.replay_buffers])
        self._is_by_policy = False
        self._update_timer, self._sample_timer = Timer(), Timer()
        self._replay_timer, self._grad_timer = Timer(), Timer()

    @property
    def replay_buffer(self) -> ReplayBuffer:
        """The first policy's buffer."""
        return next(iter(self.replay_buffers.values()))

    @replay_buffer.setter
    def replay_buffer(self, buffer: ReplayBuffer) -> None:
        self.replay_buffers[next(iter(self.replay_buffers))] = buffer

    def step(self) -> dict[str, Any]:
        self.follow_lr_schedule()
        with self._update_timer:
            if self.workers.remote_workers():
                self.publish_weights()
            updates = self._broadcast()
        with self._sample_timer:
            for batch in self._sample_round(updates):
                self._store(batch)
        if self._beta.final is not None:
            self.prioritized_replay_beta = self._beta.at(self.num_steps_sampled)
        least = max(self.learning_starts, 1)
        warm = [item for item in self.replay_buffers.items() if item[1].added_count >= least]
        for count in range(self.num_sgd_iter if warm else 0):
            if count:
                self._between_updates()
            for name, buffer in warm:
                self._learn(name, buffer)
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
        """A list of one: the default policy's memory, or else all the memories by policy."""
        parts = {name: [buffer.get_state()] for name, buffer in self.replay_buffers.items()}
        if parts.keys() == {DEFAULT_POLICY_ID}:
            return parts[DEFAULT_POLICY_ID]
        return [{_BY_POLICY: parts}]

    def restore_replay(self, states: list[Any]) -> None:
        saved = states[0].get(_BY_POLICY, {DEFAULT_POLICY_ID: states})
        fitted = [
            (buffer, reshard(saved[name], [buffer.capacity], buffer.alpha)[0])
            for name, buffer in self.replay_buffers.items()
            if name in saved
        ]
        for buffer, state in fitted:
            buffer.set_state(state)

    def _store(self, batch: Batch) -> None:
        self._is_by_policy = isinstance(batch, MultiAgentBatch)
        for policy_id, rows in self.workers.local_worker().rows_to_train(batch).items():
            columns = {name: column for name, column in rows.items() if name != "infos"}
            priorities = rows.get("weights") if self.prioritized_replay else None
            self.replay_buffers[policy_id].add(columns, priorities)
        self.num_steps_sampled += batch.count

    def _learn(self, policy_id: str, buffer: ReplayBuffer) -> None:
        with self._replay_timer:
            batch = buffer.sample(self.train_batch_size, self.prioritized_replay_beta)
        indexes, worker = batch["batch_indexes"], self.workers.local_worker()
        learner = worker.get_policy(policy_id) if self._is_by_policy else worker
        with self._grad_timer:
            info = learner.learn_on_batch(batch)
            if self.prioritized_replay:
                priorities = new_priorities(info, self.prioritized_replay_eps)
                if priorities is not None:
                    buffer.update_priorities(indexes, priorities)
        self._grad_timer.count_rows(len(indexes))
        self.num_steps_trained += len(indexes)
        stats = learner_stats(info)
        self.learner_stats = (
            {**self.learner_stats, policy_id: stats} if self._is_by_policy else stats
        )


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
