"""The faults: workers killed at random, and Ctrl-C at any bytecode."""

import contextlib
import random
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import psutil

T = TypeVar("T")

_MEAN_SECONDS_BETWEEN_KILLS = 0.08
_SHARE_OF_STEPS_WITH_A_TIMER = 0.3


class Killer:
    """SIGKILLs workers under one template, which descends from this process."""

    def __init__(self, seed: int, template: psutil.Process, spared: set[int]) -> None:
        self._random = random.Random(seed)
        self._template = template
        self._spared = spared
        self.count = 0
        self.victims: set[int] = set()  # of the latest storm

    @contextlib.contextmanager
    def storm(self, seconds: float) -> Iterator[None]:
        """It ends on time even if its block does not: spaced retries might never outrun it."""
        self.victims = set()
        over = threading.Event()
        thread = threading.Thread(target=self._kill_until, args=(over, seconds), daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def _kill_until(self, over: threading.Event, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not over.wait(self._random.expovariate(1 / _MEAN_SECONDS_BETWEEN_KILLS)):
            if time.monotonic() > deadline:
                return
            with contextlib.suppress(psutil.NoSuchProcess, IndexError):
                victim = self._random.choice(self._template.children(recursive=True))
                # A second template has one thread, and its death would end the runtime.
                if victim.pid not in self._spared and victim.num_threads() > 1:
                    self.victims.add(victim.pid)
                    victim.kill()
                    self.count += 1


class _CtrlC(KeyboardInterrupt):
    """Ours, as opposed to the user's."""


class Interrupter:
    """A timer sends SIGINT: a thread could send it only where the main one gives up the GIL."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._armed = False
        self._ours = False
        self.count = 0

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        def report(unraisable: Any) -> None:
            if unraisable.exc_type is not _CtrlC:  # Python drops one that lands in a finalizer
                hook(unraisable)

        hook, sys.unraisablehook = sys.unraisablehook, report
        on_alarm = signal.signal(signal.SIGALRM, self._send)
        on_interrupt = signal.signal(signal.SIGINT, self._raise)
        try:
            yield
        finally:
            signal.signal(signal.SIGALRM, on_alarm)
            signal.signal(signal.SIGINT, on_interrupt)
            sys.unraisablehook = hook

    def _send(self, *_: object) -> None:
        if self._armed:
            self._ours = True
            signal.raise_signal(signal.SIGINT)

    def _raise(self, *_: object) -> None:
        ours, self._ours = self._ours, False
        raise _CtrlC if ours else KeyboardInterrupt

    def persist(self, step: Callable[[], T]) -> T:
        """Run `step` again and again, until one run is not interrupted."""
        while True:
            timed = self._random.random() < _SHARE_OF_STEPS_WITH_A_TIMER
            seconds = 10 ** self._random.uniform(-5.5, -2.5) if timed else 0
            try:
                try:
                    self._armed = True
                    signal.setitimer(signal.ITIMER_REAL, seconds)
                    return step()
                finally:
                    self._armed = False
                    signal.setitimer(signal.ITIMER_REAL, 0)
            except _CtrlC:
                self.count += 1
