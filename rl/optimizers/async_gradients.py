"""A3C's optimizer: workers compute gradients, and the driver applies each as it arrives."""

from collections import deque
from collections.abc import Mapping
from time import monotonic
from typing import Any, ClassVar

from rl.errors import ConfigError
from rl.optimizers.base import (
    PolicyOptimizer,
    learner_stats,
    require_remote_workers,
    stats_by_policy,
)
from rl.optimizers.timer import Timer
from rl.rollout.worker import RolloutWorker
from rl.rollout.worker_set import WorkerSet
from rl.rules import Rule, integer
from rl.sample_batch import MultiAgentBatch, SampleBatch
from rl.supervision.supervisor import LOST, Call


class AsyncGradientsOptimizer(PolicyOptimizer):
    """Applies `grads_per_step` gradients in a step, and sends each one's worker the new weights.

    A gradient is of at least `train_batch_size` rows, which never leave their worker.
    """

    option_rules: ClassVar[Mapping[str, Rule]] = {
        "grads_per_step": integer(1),
        "train_batch_size": integer(1),
    }

    def __init__(
        self, workers: WorkerSet, grads_per_step: int = 100, train_batch_size: int = 1
    ) -> None:
        super().__init__(workers)
        self.grads_per_step = self._option("grads_per_step", grads_per_step)
        self.train_batch_size = self._option("train_batch_size", train_batch_size)
        require_remote_workers(type(self).__name__, len(workers.remote_workers()))
        self._dispatched = 0
        self._wait_timer, self._apply_timer, self._dispatch_timer = Timer(), Timer(), Timer()

    def _use_learners(self, count: int) -> None:
        raise ConfigError("num_learners must be 1 here: the workers compute the gradients")

    def step(self) -> dict[str, Any]:
        supervisor, learner = self.workers.supervisor, self.workers.local_worker()
        supervisor.wait_until_ready()
        idle = deque(self.workers.remote_workers())
        # With more workers than gradients to a step, all of them still get their turn.
        idle.rotate(-self._dispatched)
        pending: list[Call] = []
        remaining = self.grads_per_step
        while remaining:
            if idle and len(pending) < remaining:
                with self._dispatch_timer:
                    self.publish_weights()
                    while idle and len(pending) < remaining:
                        worker = idle.popleft()
                        updates = self.send_weights([worker])
                        call = worker.apply.remote(_sample_gradients, self.train_batch_size)
                        pending.append(Call(worker, [*updates, call], monotonic()))
                        self._dispatched += 1

            with self._wait_timer:
                worker, answer = supervisor.next_answer(pending)
            idle.append(worker)
            if answer is LOST:
                continue
            supervisor.vouch_for(worker)
            gradients, info, rows, is_by_policy = answer
            remaining -= 1
            self.follow_lr_schedule()
            self.num_steps_sampled += rows
            self.learner_stats = stats_by_policy(info) if is_by_policy else learner_stats(info)
            if gradients is not None:
                with self._apply_timer:
                    learner.apply_gradients(gradients)
                self.num_steps_trained += rows
        return self.learner_stats

    def stats(self) -> dict[str, Any]:
        return {
            **super().stats(),
            "wait_time_ms": self._wait_timer.mean_ms,
            "apply_time_ms": self._apply_timer.mean_ms,
            "dispatch_time_ms": self._dispatch_timer.mean_ms,
        }


def _sample_gradients(worker: RolloutWorker, least_rows: int) -> tuple[Any, Any, int, bool]:
    batches = [worker.sample()]
    while sum(batch.count for batch in batches) < least_rows:
        batches.append(worker.sample())
    batch = SampleBatch.concat_samples(batches)
    return *worker.compute_gradients(batch), batch.count, isinstance(batch, MultiAgentBatch)
