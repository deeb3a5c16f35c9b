"""Keeping every worker sampling while a thread learns."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from rl.optimizers.base import PolicyOptimizer
from rl.optimizers.learner_thread import LearnerThread
from rl.optimizers.timer import Timer
from rl.supervision.in_flight import InFlight, Kind


class SamplePump:
    """It counts the optimizer's steps sampled, and sends the weights that workers are due."""

    def __init__(
        self,
        optimizer: PolicyOptimizer,
        learner: LearnerThread[Any, Any],
        calls_per_worker: int,
        weights_timer: Timer,
    ) -> None:
        self._optimizer, self._learner = optimizer, learner
        self._calls_per_worker, self._timer = calls_per_worker, weights_timer
        self._steps_since_weights: dict[Any, int] = {}

    def start(self, calls: InFlight) -> None:
        self.welcome_new_workers(calls)
        in_flight = Counter(calls.actors(Kind.SAMPLE))
        for worker in self._steps_since_weights:
            for _ in range(self._calls_per_worker - in_flight[worker]):
                batch, count = worker.sample_with_count.remote()
                calls.add(count, Kind.SAMPLE, worker, batch)

    def take(self, calls: InFlight, ready: list[Any]) -> Iterator[tuple[Any, int]]:
        """The ref of each batch whose call is among `ready`, and its steps."""
        for (_, worker, batch), steps in calls.take(calls.of(Kind.SAMPLE, among=ready)):
            self._steps_since_weights[worker] += steps
            self._optimizer.num_steps_sampled += steps
            self._optimizer.workers.supervisor.vouch_for(worker)
            yield batch, steps

    def sync_weights(self, calls: InFlight, delay: int) -> int:
        """Send new weights to each worker that has had its own for `delay` steps. Counts them."""
        self.welcome_new_workers(calls)
        due = [worker for worker, steps in self._steps_since_weights.items() if steps >= delay]
        if due:
            self._send_latest_weights(calls, due)
        return len(due)

    def welcome_new_workers(self, calls: InFlight) -> None:
        known, current = self._steps_since_weights, self._optimizer.workers.remote_workers()
        if new := [worker for worker in current if worker not in known]:
            self._steps_since_weights = {w: known[w] for w in current if w in known}
            self._send_latest_weights(calls, new)

    def _send_latest_weights(self, calls: InFlight, workers: list[Any]) -> None:
        with self._timer:
            self._learner.pause()
            self._optimizer.publish_weights()
            self._learner.resume()
            for worker in workers:
                for call in self._optimizer.send_weights([worker]):
                    calls.add(call, Kind.NOTICE, worker)
        self._steps_since_weights.update(dict.fromkeys(workers, 0))
