"""On-policy optimizers: broadcast the weights, gather a batch from every worker, learn."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Real
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from rl.optimizers.base import PolicyOptimizer, learner_stats
from rl.optimizers.timer import Timer
from rl.policy.base import Policy
from rl.policy.protocols import SplitsBatches
from rl.rollout.worker_set import WorkerSet
from rl.rules import TEXT, Rule, integer, list_of, optional
from rl.sample_batch import DEFAULT_POLICY_ID, Batch, MultiAgentBatch, SampleBatch
from rl.seeding import Stream, generator


class _SyncOptimizer(PolicyOptimizer):
    def __init__(self, workers: WorkerSet, num_sgd_iter: int, train_batch_size: int) -> None:
        super().__init__(workers)
        self.num_sgd_iter = self._option("num_sgd_iter", num_sgd_iter)
        self.train_batch_size = self._option("train_batch_size", train_batch_size)
        self._update_timer, self._sample_timer, self._grad_timer = Timer(), Timer(), Timer()

    def step(self) -> dict[str, Any]:
        self.follow_lr_schedule()
        with self._update_timer:
            self.publish_weights()
            updates = self._broadcast()
        with self._sample_timer:
            batch = self._gather(updates)
        self._sample_timer.count_rows(batch.count)
        self.num_steps_sampled += batch.count

        batch = self._prepare(batch)
        with self._grad_timer:
            self.learner_stats = self._learn(batch)
        self._grad_timer.count_rows(batch.count)
        self.num_steps_trained += batch.count
        return self.learner_stats

    def stats(self) -> dict[str, Any]:
        return {
            **super().stats(),
            "update_time_ms": self._update_timer.mean_ms,
            "sample_time_ms": self._sample_timer.mean_ms,
            "grad_time_ms": self._grad_timer.mean_ms,
        }

    def _gather(self, updates: dict[Any, list[Any]]) -> Batch:
        """Whole rounds in worker order, so that the batch does not depend on timing."""
        batches: list[Batch] = []
        while sum(batch.count for batch in batches) < self.train_batch_size:
            batches += self._sample_round(updates)
        return SampleBatch.concat_samples(batches)

    def _prepare(self, batch: Batch) -> Batch:
        return batch

    def _learn(self, batch: Batch) -> dict[str, Any]:
        raise NotImplementedError


class SyncSamplesOptimizer(_SyncOptimizer):
    """Gathers at least `train_batch_size` rows and makes `num_sgd_iter` updates on all of them."""

    option_rules: ClassVar[Mapping[str, Rule]] = {
        "num_sgd_iter": integer(1),
        "train_batch_size": integer(1),
    }

    def __init__(
        self, workers: WorkerSet, num_sgd_iter: int = 1, train_batch_size: int = 1
    ) -> None:
        super().__init__(workers, num_sgd_iter, train_batch_size)

    def stats(self) -> dict[str, Any]:
        return {
            **super().stats(),
            "opt_peak_throughput": self._grad_timer.rows_per_second,
            "sample_peak_throughput": self._sample_timer.rows_per_second,
            "opt_samples": self._grad_timer.mean_rows,
        }

    def _learn(self, batch: Batch) -> dict[str, Any]:
        return self._update_on(batch, self.num_sgd_iter)


class MinibatchSGDOptimizer(_SyncOptimizer):
    """Gathers at least `train_batch_size` rows and makes `num_sgd_iter` shuffled passes.

    Every pass uses every row, so its last minibatch may be short. The learner's stats are means
    over the last pass.
    """

    option_rules: ClassVar[Mapping[str, Rule]] = {
        **SyncSamplesOptimizer.option_rules,
        "sgd_batch_size": integer(1),
        "standardize_fields": list_of(TEXT),
    }

    def __init__(
        self,
        workers: WorkerSet,
        sgd_batch_size: int = 128,
        num_sgd_iter: int = 10,
        train_batch_size: int = 1024,
        standardize_fields: Sequence[str] = (),
    ) -> None:
        super().__init__(workers, num_sgd_iter, train_batch_size)
        self.sgd_batch_size = self._option("sgd_batch_size", sgd_batch_size)
        self.standardize_fields = self._option("standardize_fields", standardize_fields)
        self._rng = generator(workers.local_worker().policy_config["seed"], Stream.MINIBATCHES)
        self._load_timer = Timer()

    def stats(self) -> dict[str, Any]:
        return {**super().stats(), "load_time_ms": self._load_timer.mean_ms}

    def save(self) -> dict[str, Any]:
        return {**super().save(), "rng": self._rng.bit_generator.state}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self._rng.bit_generator.state = state["rng"]

    def _prepare(self, batch: Batch) -> Batch:
        with self._load_timer:
            for rows in self.workers.local_worker().rows_to_train(batch).values():
                for name in self.standardize_fields:
                    _standardise(rows, name)
        return batch

    def _learn(self, batch: Batch) -> dict[str, Any]:
        parts = self.workers.local_worker().rows_to_train(batch)
        by_policy = isinstance(batch, MultiAgentBatch)
        stats = {name: self._make_passes(name, rows, by_policy) for name, rows in parts.items()}
        return stats if by_policy else stats.get(DEFAULT_POLICY_ID, {})

    def _make_passes(self, policy_id: str, rows: SampleBatch, by_policy: bool) -> dict[str, Any]:
        learner = self.workers.local_worker()
        policy = learner.get_policy(policy_id)
        split = policy.minibatches if _splits(policy) else partial(Policy.minibatches, policy)
        learn = policy.learn_on_batch if by_policy else learner.learn_on_batch
        for _ in range(self.num_sgd_iter):
            infos = [learn(part) for part in split(rows, self.sgd_batch_size, self._rng)]
        return _averaged([learner_stats(info) for info in infos])


class LocalMultiGPUOptimizer(MinibatchSGDOptimizer):
    """It splits each minibatch among `num_learners` actors, by default as many as the config has.

    Each has a GPU if the config's `device` is one. A single learner is the driver itself.
    """

    option_rules: ClassVar[Mapping[str, Rule]] = {
        **MinibatchSGDOptimizer.option_rules,
        "num_learners": optional(integer(1)),
    }

    def __init__(
        self,
        workers: WorkerSet,
        sgd_batch_size: int = 128,
        num_sgd_iter: int = 10,
        train_batch_size: int = 1024,
        standardize_fields: Sequence[str] = (),
        num_learners: int | None = None,
    ) -> None:
        super().__init__(
            workers, sgd_batch_size, num_sgd_iter, train_batch_size, standardize_fields
        )
        config = workers.local_worker().policy_config
        self._use_learners(self._option("num_learners", num_learners) or config["num_learners"])


def _splits(policy: object) -> bool:
    return isinstance(policy, SplitsBatches) and callable(policy.minibatches)


def _standardise(batch: SampleBatch, name: str) -> None:
    if name not in batch:
        warnings.warn(
            f"the batch has no column {name!r} to standardise; add it in "
            "postprocess_trajectory(), or take it out of optimizer.standardize_fields",
            stacklevel=1,
        )
        return
    column = batch[name]
    batch[name] = (column - column.mean()) / np.maximum(column.std(), 1e-8)


def _averaged(stats: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    averaged = dict(stats[-1])
    for name, last in averaged.items():
        if isinstance(last, Real):
            averaged[name] = fmean(each[name] for each in stats if name in each)
    return averaged
