"""Ape-X's optimizer: sampling, replay and learning, all at the same time.

    workers --sample refs--> shards --batches--> driver --queue--> learner thread
       ^                        ^-------priorities---+----weights--------'
       '---------------------------------------------'

The driver's main thread only routes. Only it calls the runtime.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rl import runtime
from rl.config import BOOLEAN, POSITIVE, Rule, integer, optional
from rl.errors import ConfigError
from rl.optimizers.base import PolicyOptimizer, learner_stats, require_remote_workers
from rl.optimizers.learner_thread import LearnerThread
from rl.optimizers.replay import SyncReplayOptimizer, new_priorities
from rl.optimizers.replay_shard import ReplayShard
from rl.optimizers.timer import Timer
from rl.optimizers.window import Window
from rl.rollout.worker_set import WorkerSet
from rl.sample_batch import SampleBatch
from rl.seeding import Stream, generator

_SAMPLE_CALLS_PER_WORKER = 2
_REPLAY_CALLS_PER_SHARD = 4
_MOST_UNCHECKED_CALLS = 64
# Dropping at once would have the driver and the shards spin, on the cores that the learner needs.
_SECONDS_TO_WAIT_FOR_ROOM = 0.01

_PHASES = (
    "put_weights",
    "get_samples",
    "sample_processing",
    "replay_processing",
    "update_priorities",
    "enqueue",
    "sample",
    "train",
)
_EVENTS = ("samples", "replays", "reprios", "reweights")


class _Update(NamedTuple):
    shard: Any
    indexes: np.ndarray
    stamps: np.ndarray
    info: Mapping[str, Any] | None


class AsyncReplayOptimizer(PolicyOptimizer):
    """A step waits until a sample or a replayed batch is ready, and passes on all that are.

    The learner goes on between steps, until `pause` or `stop`. `after_update`, if set, is called
    on its thread after each update, with the number of rows trained so far.
    """

    option_rules: ClassVar[Mapping[str, Rule]] = {
        **SyncReplayOptimizer.option_rules,
        "num_replay_buffer_shards": integer(1),
        "max_weight_sync_delay": integer(0),
        "training_intensity": optional(POSITIVE),
        "debug": BOOLEAN,
    }

    def __init__(
        self,
        workers: WorkerSet,
        learning_starts: int = 1000,
        buffer_size: int = 10000,
        train_batch_size: int = 512,
        num_replay_buffer_shards: int = 1,
        max_weight_sync_delay: int = 400,
        debug: bool = False,
        prioritized_replay: bool = True,
        prioritized_replay_alpha: float = 0.6,
        prioritized_replay_beta: float = 0.4,
        prioritized_replay_eps: float = 1e-6,
        training_intensity: float | None = None,
    ) -> None:
        super().__init__(workers)
        option = self._option
        self.learning_starts = option("learning_starts", learning_starts)
        self.train_batch_size = option("train_batch_size", train_batch_size)
        self.max_weight_sync_delay = option("max_weight_sync_delay", max_weight_sync_delay)
        self.debug = option("debug", debug)
        self.prioritized_replay = option("prioritized_replay", prioritized_replay)
        self.prioritized_replay_eps = option("prioritized_replay_eps", prioritized_replay_eps)
        self.training_intensity = option("training_intensity", training_intensity)
        alpha = option("prioritized_replay_alpha", prioritized_replay_alpha)
        beta = option("prioritized_replay_beta", prioritized_replay_beta)
        shards = option("num_replay_buffer_shards", num_replay_buffer_shards)
        capacities = _split_capacity(option("buffer_size", buffer_size), shards)
        require_remote_workers(type(self).__name__, len(workers.remote_workers()))

        self.after_update: Callable[[int], object] | None = None
        self.num_weight_syncs = self.num_samples_dropped = 0
        self._rows_learned = 0  # The learner thread's own count, which is ahead of the driver's.
        self._learner = LearnerThread(self._learn)
        self._timers = {phase: Timer() for phase in _PHASES}
        self._per_step = {event: Window(f"{event}_per_loop", 10) for event in _EVENTS}
        self._steps_since_weights: dict[Any, int] = {}
        # Calls in flight: a count's ref to its worker and batch ref, a replay's ref to its shard.
        self._samples: dict[Any, tuple[Any, Any]] = {}
        self._replays: dict[Any, Any] = {}
        # Calls that return nothing, kept so that their errors are raised.
        self._unchecked: list[Any] = []

        seed = workers.local_worker().policy_config["seed"]
        self._rng = generator(seed, Stream.MINIBATCHES)
        self._api = runtime.current()
        warm_up = max(1, -(-self.learning_starts // shards))
        self._rows_to_warm_up = [warm_up] * shards
        settings = (warm_up, self.train_batch_size, alpha if prioritized_replay else None, beta)
        self._shard_stats = ReplayShard(1, *settings, self._rng).stats()
        shard_class = runtime.actor_class(ReplayShard, num_cpus=0)
        self.replay_actors = [
            shard_class.remote(capacity, *settings, generator(seed, Stream.MINIBATCHES, index))
            for index, capacity in enumerate(capacities)
        ]

    def step(self) -> dict[str, Any]:
        if not self.replay_actors:
            raise RuntimeError("this optimizer has been stopped")
        timers, api = self._timers, self._api
        self._welcome_new_workers()
        self._learner.resume()
        self._start_calls()
        # Until every shard is warm, replays are left unread: asking again would only spin.
        awaited = [*self._samples, *(self._replays if self._is_warm else ())]
        api.wait(awaited)
        everything = awaited + self._unchecked
        ready, _ = api.wait(everything, num_returns=len(everything), timeout=0)
        self._check_calls(set(ready))

        events: dict[str, int] = {}
        with timers["sample_processing"]:
            events["samples"] = self._route_samples([ref for ref in ready if ref in self._samples])
            events["reweights"] = self._sync_weights()
        with timers["replay_processing"]:
            events["replays"] = self._queue_replays([ref for ref in ready if ref in self._replays])
        with timers["update_priorities"]:
            events["reprios"] = self._take_updates()
        self._start_calls()
        for event, count in events.items():
            self._per_step[event].push(count)
        return self.learner_stats

    def pause(self) -> None:
        if self.replay_actors:
            self._learner.pause()
            self._take_updates()

    def stats(self) -> dict[str, Any]:
        if self.replay_actors and self._api.is_initialized():
            # A shard's death is for `step` to raise.
            with suppress(self._api.exceptions.RayActorError):
                self._shard_stats = self._api.get(self.replay_actors[0].stats.remote())
        stats = {
            **super().stats(),
            "sample_throughput": self._timers["sample"].rows_per_second,
            "train_throughput": self._timers["train"].rows_per_second,
            "num_weight_syncs": self.num_weight_syncs,
            "num_samples_dropped": self.num_samples_dropped,
            "learner_queue": self._learner.queue_stats(),
            "replay_shard_0": self._shard_stats,
            **{event: window.stats() for event, window in self._per_step.items()},
        }
        if self.debug:
            times = {f"{phase}_time_ms": timer.mean_ms for phase, timer in self._timers.items()}
            stats["timing_breakdown"] = {**times, **self._learner.timings()}
            stats["pending_sample_tasks"] = len(self._samples)
            stats["pending_replay_tasks"] = len(self._replays)
        return stats

    def stop(self) -> None:
        """Join the learner thread and end the shards."""
        shards, self.replay_actors = self.replay_actors, []
        try:
            self._learner.stop()
        finally:
            if self._api.is_initialized():
                for shard in shards:
                    self._api.kill(shard)
            self._samples, self._replays, self._unchecked = {}, {}, []
            super().stop()

    @property
    def _is_warm(self) -> bool:
        return max(self._rows_to_warm_up) <= 0

    @property
    def _learner_is_behind(self) -> bool:
        if self.training_intensity is None or not self._is_warm:
            return False
        return bool(self.num_steps_trained < self.training_intensity * self.num_steps_sampled)

    def _welcome_new_workers(self) -> None:
        known = self._steps_since_weights
        if new := [worker for worker in self.workers.remote_workers() if worker not in known]:
            self._send_latest_weights(new)

    def _start_calls(self) -> None:
        if not self._learner_is_behind:
            in_flight = Counter(worker for worker, _ in self._samples.values())
            for worker in self._steps_since_weights:
                for _ in range(_SAMPLE_CALLS_PER_WORKER - in_flight[worker]):
                    batch, count = worker.sample_with_count.remote()
                    self._samples[count] = worker, batch
        in_flight = Counter(self._replays.values())
        for shard in self.replay_actors:
            for _ in range(_REPLAY_CALLS_PER_SHARD - in_flight[shard]):
                self._replays[shard.replay.remote()] = shard

    def _check_calls(self, ready: set[Any]) -> None:
        """Raise the error of a finished call. With too many unfinished, wait for them all."""
        finished = [ref for ref in self._unchecked if ref in ready]
        if len(self._unchecked) - len(finished) > _MOST_UNCHECKED_CALLS:
            finished = self._unchecked
        if finished:
            self._api.get(finished)
            self._unchecked = [ref for ref in self._unchecked if ref not in finished]

    def _route_samples(self, counts: list[Any]) -> int:
        if not counts:
            return 0
        sizes = self._api.get(counts)
        for ref, rows in zip(counts, sizes, strict=True):
            worker, batch = self._samples.pop(ref)
            index = self._rng.integers(len(self.replay_actors))
            self._unchecked.append(self.replay_actors[index].add_batch.remote(batch))
            self._rows_to_warm_up[index] -= rows
            self._steps_since_weights[worker] += rows
            self.num_steps_sampled += rows
        self._timers["sample"].lap(sum(sizes))
        return len(counts)

    def _sync_weights(self) -> int:
        delay = max(self.max_weight_sync_delay, 1)
        due = [worker for worker, steps in self._steps_since_weights.items() if steps >= delay]
        if due:
            self._send_latest_weights(due)
            self.num_weight_syncs += len(due)
        return len(due)

    def _send_latest_weights(self, workers: list[Any]) -> None:
        with self._timers["put_weights"]:
            self._learner.pause()
            self.publish_weights()
            self._learner.resume()
            self._unchecked += self.send_weights(workers)
        self._steps_since_weights.update(dict.fromkeys(workers, 0))

    def _queue_replays(self, ready: list[Any]) -> int:
        """Batches beyond the queue's room stay where they are, but for one, which may overflow."""
        refs = ready[: max(self._learner.room, 1)]
        if not refs:
            return 0
        with self._timers["get_samples"]:
            batches = self._api.get(refs)
        for ref, batch in zip(refs, batches, strict=True):
            shard = self._replays.pop(ref)
            if batch is not None:
                with self._timers["enqueue"]:
                    if not self._learner.offer((shard, batch), _SECONDS_TO_WAIT_FOR_ROOM):
                        self.num_samples_dropped += batch.count
        return sum(batch is not None for batch in batches)

    def _learn(self, job: tuple[Any, SampleBatch]) -> _Update:
        shard, batch = job
        indexes, stamps = batch["batch_indexes"], batch["stamps"]
        info = self.workers.local_worker().learn_on_batch(batch)
        self._rows_learned += len(indexes)
        if self.after_update is not None:
            self.after_update(self._rows_learned)
        return _Update(shard, indexes, stamps, info)

    def _take_updates(self) -> int:
        """Count the learner's finished updates, and return how many changed priorities."""
        updates, reprioritized = self._learner.take_outcomes(), 0
        if not updates:
            return 0
        rows = sum(len(update.indexes) for update in updates)
        self.num_steps_trained += rows
        self._timers["train"].lap(rows)
        self.learner_stats = learner_stats(updates[-1].info)
        for shard, indexes, stamps, info in updates if self.prioritized_replay else ():
            priorities = new_priorities(info, self.prioritized_replay_eps)
            if priorities is not None:
                self._unchecked.append(shard.update_priorities.remote(indexes, priorities, stamps))
                reprioritized += 1
        return reprioritized


def _split_capacity(buffer_size: int, shards: int) -> list[int]:
    if buffer_size < shards:
        raise ConfigError(f"a buffer_size of {buffer_size} cannot be split among {shards} shards")
    return [(buffer_size + index) // shards for index in reversed(range(shards))]
