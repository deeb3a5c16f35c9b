"""Ape-X's optimizer: sampling, replay and learning, all at the same time.

    workers --sample refs--> shards --batches--> driver --queue--> learner thread
       ^                        ^-------priorities---+----weights--------'
       '---------------------------------------------'

The driver's main thread only routes. Only it calls the runtime.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rl import runtime
from rl.errors import ConfigError
from rl.optimizers.base import PolicyOptimizer, learner_stats, require_remote_workers
from rl.optimizers.learner_thread import LearnerThread
from rl.optimizers.replay import REPLAY_OPTIONS, BetaSchedule, new_priorities
from rl.optimizers.replay_shard import ReplayShard
from rl.optimizers.sample_pump import SamplePump
from rl.optimizers.timer import Timer
from rl.optimizers.window import Window
from rl.replay.resharding import reshard
from rl.replay.room import warn_if_too_large
from rl.rollout.worker_set import WorkerSet
from rl.rules import BOOLEAN, POSITIVE, Rule, integer, optional
from rl.sample_batch import SampleBatch
from rl.seeding import Stream, generator
from rl.supervision.in_flight import InFlight, Kind
from rl.supervision.supervisor import Supervisor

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
        **REPLAY_OPTIONS,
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
        final_prioritized_replay_beta: float | None = None,
        beta_annealing_fraction: float = 1.0,
        schedule_max_timesteps: int = 100_000,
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
        self._beta = BetaSchedule(
            beta,
            option("final_prioritized_replay_beta", final_prioritized_replay_beta),
            option("beta_annealing_fraction", beta_annealing_fraction)
            * option("schedule_max_timesteps", schedule_max_timesteps),
        )
        shards = option("num_replay_buffer_shards", num_replay_buffer_shards)
        capacities = _split_capacity(option("buffer_size", buffer_size), shards)
        require_remote_workers(type(self).__name__, len(workers.remote_workers()))
        if workers.local_worker().is_multi_agent:
            raise ConfigError("Ape-X cannot train an env of several agents; use DQN or DDPG")
        warn_if_too_large(sum(capacities), workers.local_worker().spaces.values())

        self.after_update: Callable[[int], object] | None = None
        self.num_weight_syncs = self.num_samples_dropped = 0
        self._rows_learned = 0  # The learner thread's own count, which is ahead of the driver's.
        self._learner = LearnerThread(self._learn)
        self._timers = {phase: Timer() for phase in _PHASES}
        self._per_step = {event: Window(f"{event}_per_loop", 10) for event in _EVENTS}
        put_weights = self._timers["put_weights"]
        self._pump = SamplePump(self, self._learner, _SAMPLE_CALLS_PER_WORKER, put_weights)

        config = workers.local_worker().policy_config
        seed = config["seed"]
        self._rng = generator(seed, Stream.MINIBATCHES)
        self._api = runtime.current()
        warm_up = max(1, -(-self.learning_starts // shards))
        self._rows_to_warm_up = [warm_up] * shards
        self._capacities, self._warm_up = capacities, warm_up
        self._alpha = alpha if prioritized_replay else None
        settings = (warm_up, self.train_batch_size, self._alpha, beta)
        self._shard_stats = ReplayShard(1, *settings, self._rng).stats()
        shard_class = runtime.actor_class(ReplayShard, num_cpus=0)

        def start_shard(index: int, restarts: int) -> tuple[Any, list[Any]]:
            rng = generator(seed, Stream.MINIBATCHES, index)
            shard = shard_class.remote(capacities[index], *settings, rng)
            self._rows_to_warm_up[index] = warm_up
            return shard, [shard.stats.remote()]

        self._shards = Supervisor(config, "replay shard {}".format, start_shard, closes=False)
        self._calls = InFlight(self._api, workers.supervisor, self._shards)
        for _ in capacities:
            self._shards.add()
        workers.pause_learning = self._learner.pause

    @property
    def replay_actors(self) -> list[Any]:
        return list(self._shards.actors)

    def step(self) -> dict[str, Any]:
        if not self.replay_actors:
            raise RuntimeError("this optimizer has been stopped")
        timers, calls = self._timers, self._calls
        self.follow_lr_schedule()
        ready = self._wait_for_work()

        events: dict[str, int] = {}
        with timers["sample_processing"]:
            events["samples"] = self._route_samples(ready)
            events["reweights"] = self._pump.sync_weights(calls, max(self.max_weight_sync_delay, 1))
            self.num_weight_syncs += events["reweights"]
        with timers["replay_processing"]:
            events["replays"] = self._queue_replays(calls.of(Kind.REPLAY, among=ready))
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

    def save(self) -> dict[str, Any]:
        self.pause()
        return {
            **super().save(),
            "rng": self._rng.bit_generator.state,
            "num_weight_syncs": self.num_weight_syncs,
            "num_samples_dropped": self.num_samples_dropped,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.pause()
        super().restore(state)
        self._rng.bit_generator.state = state["rng"]
        self.num_weight_syncs = state["num_weight_syncs"]
        self.num_samples_dropped = state["num_samples_dropped"]
        self._rows_learned = self.num_steps_trained

    def save_replay(self) -> list[Any] | None:
        """None if a shard has failed: what has been learned must be saved regardless."""
        try:
            return self._shards.gather(lambda shard: [shard.get_state.remote()])
        except (self._api.exceptions.RayError, TimeoutError) as error:
            warnings.warn(
                f"a replay shard has failed, so the replay memory is not saved: {error}",
                RuntimeWarning,
                stacklevel=2,
            )
            return None

    def restore_replay(self, states: list[Any]) -> None:
        parts = reshard(states, self._capacities, self._alpha)
        # Batches on their way to the learner refer to slots of the memory that is replaced.
        self.pause()
        self._learner.discard_jobs()
        self._calls = InFlight(self._api, self.workers.supervisor, self._shards)
        self._shards.gather(lambda s: [s.set_state.remote(parts[self.replay_actors.index(s)])])
        self._rows_to_warm_up = [self._warm_up - part["added_count"] for part in parts]

    def stats(self) -> dict[str, Any]:
        if self.replay_actors and self._api.is_initialized():
            # A shard's death or hang is for `step` to deal with.
            with suppress(self._api.exceptions.RayError):
                call = self.replay_actors[0].stats.remote()
                if self._api.wait([call], timeout=self._shards.timeout)[0]:
                    self._shard_stats = self._api.get(call)
        times = {f"{phase}_time_ms": timer.mean_ms for phase, timer in self._timers.items()}
        return {
            **super().stats(),
            "sample_throughput": self._timers["sample"].rows_per_second,
            "train_throughput": self._timers["train"].rows_per_second,
            "num_weight_syncs": self.num_weight_syncs,
            "num_samples_dropped": self.num_samples_dropped,
            "learner_queue": self._learner.queue_stats(),
            "replay_shard_0": self._shard_stats,
            **{event: window.stats() for event, window in self._per_step.items()},
            "timing_breakdown": {**times, **self._learner.timings()},
            "pending_sample_tasks": len(self._calls.of(Kind.SAMPLE)),
            "pending_replay_tasks": len(self._calls.of(Kind.REPLAY)),
        }

    def stop(self) -> None:
        """Join the learner thread and end the shards."""
        try:
            self._learner.stop()
        finally:
            self._shards.stop()
            self._calls = InFlight(self._api, self.workers.supervisor, self._shards)
            super().stop()

    @property
    def _is_warm(self) -> bool:
        return max(self._rows_to_warm_up) <= 0

    @property
    def _learner_is_behind(self) -> bool:
        if self.training_intensity is None or not self._is_warm:
            return False
        return bool(self.num_steps_trained < self.training_intensity * self.num_steps_sampled)

    def _wait_for_work(self) -> list[Any]:
        """The calls that have ended, once a sample or a replay is among them."""
        calls = self._calls
        while True:
            self.workers.wait_until_ready()
            self._shards.wait_until_ready()
            calls.forget_replaced()
            self._learner.resume()
            self._start_calls()
            # Until every shard is warm, replays are left unread: asking again would only spin.
            kinds = (Kind.SAMPLE, Kind.REPLAY) if self._is_warm else (Kind.SAMPLE,)
            ready = calls.poll(calls.of(*kinds))
            self._check_calls(ready)
            if work := calls.of(*kinds, among=ready):
                return work

    def _start_calls(self) -> None:
        calls = self._calls
        self._pump.welcome_new_workers(calls)
        if not self._learner_is_behind:
            self._pump.start(calls)
        beta = self._beta.at(self.num_steps_sampled)
        in_flight = Counter(calls.actors(Kind.REPLAY))
        for shard in self._shards.actors:
            for _ in range(_REPLAY_CALLS_PER_SHARD - in_flight[shard]):
                calls.add(shard.replay.remote(beta), Kind.REPLAY, shard)

    def _check_calls(self, ready: list[Any]) -> None:
        """Look at the ended calls that return nothing. With too many under way, wait for them."""
        calls, kinds = self._calls, (Kind.ADD, Kind.NOTICE)
        while True:
            for (kind, shard, rows), lost_batch in calls.take(calls.of(*kinds, among=ready)):
                if kind is Kind.ADD and lost_batch is None:
                    self._shards.vouch_for(shard)
                elif kind is Kind.ADD:
                    self._rows_to_warm_up[self._shards.actors.index(shard)] += rows
            if len(unchecked := calls.of(*kinds)) <= _MOST_UNCHECKED_CALLS:
                return
            ready = calls.poll(unchecked, len(unchecked))

    def _route_samples(self, ready: list[Any]) -> int:
        sizes, shards = [], self._shards.actors
        for batch, rows in self._pump.take(self._calls, ready):
            index = self._rng.integers(len(shards))
            self._calls.add(shards[index].add_batch.remote(batch), Kind.ADD, shards[index], rows)
            self._rows_to_warm_up[index] -= rows
            sizes.append(rows)
        if sizes:
            self._timers["sample"].lap(sum(sizes))
        return len(sizes)

    def _queue_replays(self, ready: list[Any]) -> int:
        """Take as many batches as the queue has room for. If it has none, one may be dropped."""
        refs = ready[: max(self._learner.room, 1)]
        if not refs:
            return 0
        with self._timers["get_samples"]:
            taken = list(self._calls.take(refs))
        jobs = [(call.actor, batch) for call, batch in taken if isinstance(batch, SampleBatch)]
        for shard, batch in jobs:
            with self._timers["enqueue"]:
                if not self._learner.offer((shard, batch), _SECONDS_TO_WAIT_FOR_ROOM):
                    self.num_samples_dropped += batch.count
        return len(jobs)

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
            if priorities is not None and shard in self._shards.actors:
                call = shard.update_priorities.remote(indexes, priorities, stamps)
                self._calls.add(call, Kind.NOTICE, shard)
                reprioritized += 1
        return reprioritized


def _split_capacity(buffer_size: int, shards: int) -> list[int]:
    if buffer_size < shards:
        raise ConfigError(f"a buffer_size of {buffer_size} cannot be split among {shards} shards")
    return [(buffer_size + index) // shards for index in reversed(range(shards))]
