"""Calls from elsewhere in the driver, while its main thread is in the middle of its own."""

import contextlib
import random
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

_CPU_SECONDS_BETWEEN_SIGNALS = 0.01
_MEAN_SECONDS_BETWEEN_SIGNALS = 0.03
_MOST_NESTED_HANDLERS = 2
_THREADS_IN_A_BURST = 300


class Handlers:
    """A timer of CPU time stops the main thread at any bytecode, and a thread ends its sleeps.

    The soak's Ctrl-C can leave a handler at any point, so a handler has no state to put back.
    """

    def __init__(self, seed: int, job: Callable[[], None]) -> None:
        self._random = random.Random(seed)
        self._job = job
        self._on = False
        self._not_before = 0.0
        self.count = 0
        signal.signal(signal.SIGPROF, self._handle)  # for good: a late signal would be fatal

    @contextlib.contextmanager
    def firing(self) -> Iterator[None]:
        over = threading.Event()
        thread = threading.Thread(target=self._signal_until, args=(over,), daemon=True)
        thread.start()
        signal.setitimer(signal.ITIMER_PROF, *[_CPU_SECONDS_BETWEEN_SIGNALS] * 2)
        self._on, self._not_before = True, 0.0
        try:
            yield
        finally:
            self._on = False
            signal.setitimer(signal.ITIMER_PROF, 0)
            over.set()
            thread.join()

    def _signal_until(self, over: threading.Event) -> None:
        while not over.wait(self._random.expovariate(1 / _MEAN_SECONDS_BETWEEN_SIGNALS)):
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGPROF)

    def _handle(self, _: int, frame: FrameType | None) -> None:
        began = time.monotonic()
        if not self._on or began < self._not_before:
            return
        outer = [each.f_code for each, _ in traceback.walk_stack(frame)]
        if outer.count(self._handle.__code__) < _MOST_NESTED_HANDLERS:
            self._job()
            self.count += 1
            ended = time.monotonic()
            self._not_before = ended + (ended - began)  # the main thread gets half the time


class Crowd:
    def __init__(self, job: Callable[[], None]) -> None:
        self._job = job
        self.count = 0

    @contextlib.contextmanager
    def burst(self) -> Iterator[None]:
        """The threads all begin as the block does, and have ended when it has."""
        start = threading.Barrier(_THREADS_IN_A_BURST + 1)
        threads = [
            threading.Thread(target=self._run, args=(start,), daemon=True)
            for _ in range(_THREADS_IN_A_BURST)
        ]
        for thread in threads:
            thread.start()
        start.wait()
        yield
        for thread in threads:
            thread.join()
        self.count += len(threads)

    def _run(self, start: threading.Barrier) -> None:
        start.wait()
        self._job()
