"""Learning beside the driver's main thread, which stays free to move samples."""

import atexit
import threading
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from rl.optimizers.timer import Timer
from rl.optimizers.window import Window

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_QUEUE_DEPTH = 16
_SECONDS_TO_FINISH_AN_UPDATE = 30


class LearnerThread(Generic[Job, Outcome]):
    """Calls `learn` on each queued job. It is paused until the first `resume`.

    An error in `learn` ends the thread, and every later `take_outcomes` raises it.
    """

    def __init__(self, learn: Callable[[Job], Outcome], depth: int = _QUEUE_DEPTH) -> None:
        self._learn, self._depth = learn, depth
        self._thread = threading.Thread(target=self._run, name="rl-learner", daemon=True)
        # Guards everything below.
        self._changed = threading.Condition()
        self._jobs: deque[Job] = deque()
        self._outcomes: list[Outcome] = []
        self._error: BaseException | None = None
        self._paused, self._learning, self._ended = True, False, False
        self._queue_sizes = Window("size", 50)
        self._dequeue_timer, self._grad_timer = Timer(), Timer()

    @property
    def room(self) -> int:
        return self._depth - len(self._jobs)

    def offer(self, job: Job, timeout: float) -> bool:
        """Queue the job, or return False if no room is made for it in time."""
        with self._changed:
            self._changed.wait_for(lambda: self.room or self._ended, timeout)
            if not self.room:
                return False
            self._jobs.append(job)
            self._changed.notify_all()
            return True

    def discard_jobs(self) -> None:
        with self._changed:
            self._jobs.clear()

    def take_outcomes(self) -> list[Outcome]:
        with self._changed:
            if self._error is not None:
                raise self._error
            outcomes, self._outcomes = self._outcomes, []
            return outcomes

    def pause(self) -> None:
        """Wait for the update under way. No other begins before `resume`."""
        with self._changed:
            self._paused = True
            self._changed.wait_for(lambda: not self._learning or self._ended)

    def resume(self) -> None:
        with self._changed:
            if self._ended or not self._paused:
                return
            self._paused = False
            self._changed.notify_all()
            if self._thread.ident is None:
                self._thread.start()
                # A daemon thread that is inside torch when Python exits aborts the process.
                atexit.register(self.stop)

    def stop(self) -> None:
        """Discard the queue, and join the thread."""
        atexit.unregister(self.stop)
        with self._changed:
            self._ended = True
            self._jobs.clear()
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join(_SECONDS_TO_FINISH_AN_UPDATE)
        if self._thread.is_alive():
            warnings.warn(
                f"the learner's update did not end within {_SECONDS_TO_FINISH_AN_UPDATE} s; "
                "its thread will end when the update does",
                RuntimeWarning,
                stacklevel=2,
            )

    def queue_stats(self) -> dict[str, Any]:
        with self._changed:
            return self._queue_sizes.stats()

    def timings(self) -> dict[str, float]:
        return {
            "learner_grad_time_ms": self._grad_timer.mean_ms,
            "learner_dequeue_time_ms": self._dequeue_timer.mean_ms,
        }

    def _run(self) -> None:
        try:
            while self._learn_from_next_job():
                pass
        except BaseException as error:
            with self._changed:
                self._error, self._ended = error, True
                self._changed.notify_all()

    def _learn_from_next_job(self) -> bool:
        with self._dequeue_timer, self._changed:
            self._changed.wait_for(lambda: self._ended or (self._jobs and not self._paused))
            if self._ended:
                return False
            job, self._learning = self._jobs.popleft(), True
            self._queue_sizes.push(len(self._jobs))
            self._changed.notify_all()
        with self._grad_timer:
            outcome = self._learn(job)
        with self._changed:
            self._outcomes.append(outcome)
            self._learning = False
            self._changed.notify_all()
        return True
