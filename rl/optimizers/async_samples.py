"""IMPALA's optimizer: the workers sample without a pause, while a thread learns from each batch."""

from collections.abc import Mapping
from typing import Any, ClassVar

from rl import runtime
from rl.optimizers.base import PolicyOptimizer
from rl.optimizers.learner_thread import LearnerThread
from rl.optimizers.sample_pump import SamplePump
from rl.optimizers.timer import Timer
from rl.rollout.worker_set import WorkerSet
from rl.rules import Rule, integer
from rl.sample_batch import Batch, SampleBatch
from rl.supervision.in_flight import InFlight, Kind

_Update = tuple[int, dict[str, Any]]  # the steps that were learned from, and the stats


class AsyncSamplesOptimizer(PolicyOptimizer):
    """A step waits for a sample, and queues each `train_batch_size` steps for the learner.

    That makes `num_sgd_iter` updates on them. Nothing is dropped: a full queue holds the sampling
    up. A worker gets new weights after every `broadcast_interval` of its batches. Without remote
    workers, the driver samples and learns in turn.
    """

    option_rules: ClassVar[Mapping[str, Rule]] = {
        "train_batch_size": integer(1),
        "num_sgd_iter": integer(1),
        "broadcast_interval": integer(1),
        "learner_queue_size": integer(1),
        "max_sample_requests_in_flight_per_worker": integer(1),
    }

    def __init__(
        self,
        workers: WorkerSet,
        train_batch_size: int = 500,
        num_sgd_iter: int = 1,
        broadcast_interval: int = 1,
        learner_queue_size: int = 16,
        max_sample_requests_in_flight_per_worker: int = 2,
    ) -> None:
        super().__init__(workers)
        option, key = self._option, "max_sample_requests_in_flight_per_worker"
        self.train_batch_size = option("train_batch_size", train_batch_size)
        self.num_sgd_iter = option("num_sgd_iter", num_sgd_iter)
        self.broadcast_interval = option("broadcast_interval", broadcast_interval)
        self.num_weight_syncs = 0
        self._learner = LearnerThread(self._learn, option("learner_queue_size", learner_queue_size))
        self._timers = {phase: Timer() for phase in ("put_weights", "enqueue", "sample", "train")}
        calls_per_worker = option(key, max_sample_requests_in_flight_per_worker)
        self._pump = SamplePump(self, self._learner, calls_per_worker, self._timers["put_weights"])
        self._calls: InFlight | None = None
        self._gathered: list[Batch] = []
        self._is_stopped = False
        workers.pause_learning = self._learner.pause

    def step(self) -> dict[str, Any]:
        if self._is_stopped:
            raise RuntimeError("this optimizer has been stopped")
        self.follow_lr_schedule()
        if self.workers.supervisor.actors:
            self._step_with_workers()
        else:
            [batch] = self._sample_round({})
            self.num_steps_sampled += batch.count
            if full := self._gather(batch):
                self._count([self._learn(full)])
        return self.learner_stats

    def pause(self) -> None:
        if not self._is_stopped:
            self._learner.pause()
            self._count(self._learner.take_outcomes())

    def stats(self) -> dict[str, Any]:
        times = {f"{phase}_time_ms": timer.mean_ms for phase, timer in self._timers.items()}
        return {
            **super().stats(),
            "sample_throughput": self._timers["sample"].rows_per_second,
            "train_throughput": self._timers["train"].rows_per_second,
            "num_weight_syncs": self.num_weight_syncs,
            "learner_queue": self._learner.queue_stats(),
            "timing_breakdown": {**times, **self._learner.timings()},
            "pending_sample_tasks": len(self._calls.of(Kind.SAMPLE)) if self._calls else 0,
        }

    def save(self) -> dict[str, Any]:
        self.pause()
        return {**super().save(), "num_weight_syncs": self.num_weight_syncs}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Batches that are under way belong to the weights that are replaced, and go with them."""
        self.pause()
        super().restore(state)
        self.num_weight_syncs = state.get("num_weight_syncs", 0)
        self._learner.discard_jobs()
        self._calls, self._gathered = None, []

    def stop(self) -> None:
        try:
            self._learner.stop()
        finally:
            self._calls, self._is_stopped = None, True
            super().stop()

    def _step_with_workers(self) -> None:
        api, batches = runtime.current(), list[Batch]()
        calls = self._calls = self._calls or InFlight(api, self.workers.supervisor)
        while not batches:
            self.workers.wait_until_ready()
            calls.forget_replaced()
            self._learner.resume()
            self._pump.start(calls)
            ready = calls.poll(calls.of(Kind.SAMPLE))
            list(calls.take(calls.of(Kind.NOTICE, among=ready)))  # for their errors
            for ref, _ in self._pump.take(calls, ready):
                try:
                    batches.append(api.get(ref))
                except api.exceptions.ObjectLostError:
                    if not self.workers.supervisor.tolerant:
                        raise
        delay = (self.broadcast_interval - 1) * batches[0].count + 1
        self.num_weight_syncs += self._pump.sync_weights(calls, delay)
        self._pump.start(calls)
        for full in filter(None, map(self._gather, batches)):
            with self._timers["enqueue"]:
                while not self._learner.offer(full, timeout=1):
                    self._count(self._learner.take_outcomes())  # raises the learner's error
        self._count(self._learner.take_outcomes())

    def _gather(self, batch: Batch) -> Batch | None:
        """A batch to learn from, once there are steps enough."""
        self._timers["sample"].lap(batch.count)
        self._gathered.append(batch)
        if sum(each.count for each in self._gathered) < self.train_batch_size:
            return None
        gathered, self._gathered = self._gathered, []
        return SampleBatch.concat_samples(gathered)

    def _learn(self, batch: Batch) -> _Update:
        return batch.count, self._update_on(batch, self.num_sgd_iter)

    def _count(self, updates: list[_Update]) -> None:
        if updates:
            steps = sum(steps for steps, _ in updates)
            self.num_steps_trained += steps
            self._timers["train"].lap(steps)
            self.learner_stats = updates[-1][1]
