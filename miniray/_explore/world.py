"""Whose turn it is.

Under a schedule one strand runs at a time. When it waits, its own thread does the runtime's chores,
asks the schedule for the next move, and opens that strand's gate. Without a schedule the world is
*free*: whatever can run does so at once, in real time, as in local mode.
"""

from __future__ import annotations

import _thread
import collections
import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from time import sleep as _really_sleep
from typing import Any, Protocol

from miniray._explore import story
from miniray._explore.clock import SECOND, Clock, nanoseconds
from miniray._explore.jobs import BACKGROUND, Job, Move, job_of_coroutine
from miniray._explore.outsiders import Outsiders
from miniray._explore.schedule import Schedule
from miniray._explore.strands import Condition, Kind, Strand, Wait
from miniray._explore.timers import Chore, Timers
from miniray._io.lock import Lock
from miniray.exceptions import DeadlockError

MOST_STEPS = 200_000
_LONGEST_TIMEOUT = 1e9
_LONGEST_BACKGROUND_RUN = 100
_LONGEST_LULL = 60 * SECOND  # how long a stuck test waits for timers that are not its own


def _always() -> bool:
    return True


class Runtime(Protocol):
    def moves(self) -> Iterable[Move]: ...

    def waiting_calls(self) -> Iterable[tuple[Job, str]]:
        """Those that cannot start, and why."""

    def job_behind(self, ref: Any) -> Job | None: ...


class Endless(BaseException):
    """The schedule has gone on for too long. No `except Exception` must let it go on."""


class _ThisThread(threading.local):
    strand: Strand | None = None


class World:
    def __init__(self) -> None:
        self.lock = Lock()  # the client's too
        self.clock = Clock()
        self.outsiders = Outsiders()
        self.runtime: Runtime | None = None
        self.schedule: Schedule | None = None
        self.parked: dict[Strand, Wait] = {}
        self.running: dict[Strand, None] = {}
        self.timers = Timers(self.clock, self.parked, self.post)
        self.turns = 0
        self.this_thread = _ThisThread()
        self.bell = _thread.allocate_lock()  # released to wake the keeper
        self._chores: collections.deque[Chore] = collections.deque()
        self._chosen: collections.deque[Strand] = collections.deque()  # their gates are still shut
        self._armed: Schedule | None = None
        self._driver: Strand | None = None
        self._paused = False
        self._dispatcher = 0
        self._busy_steps = self._background_steps = self._last_activity = 0

    # The driver's side.

    def arm(self, schedule: Schedule) -> None:
        """The schedule takes hold when this thread first uses the runtime."""
        self._armed, self._driver = schedule, Strand(schedule.root)
        self._driver.thread = _thread.get_ident()
        self.outsiders.forget_processes()

    def engage(self, settle: bool = True) -> None:
        with self.lock:
            assert self._driver is not None
            self.schedule, self._armed, self._paused = self._armed, None, False
            self.this_thread.strand = self._driver
            self.running[self._driver] = None
            self.clock.stop()
            self._busy_steps, self._last_activity = 0, self.clock.now()
            if settle:
                self.switch()  # what earlier tests have left comes to rest

    def pause(self) -> None:
        """End the schedule. Nothing more happens until `engage` or `release`."""
        with self.lock:
            self._paused = self.schedule is not None
            self.schedule = self._armed = self.this_thread.strand = None
            if driver := self._driver:
                self.running.pop(driver, None)
                self._driver = None
            self.clock.run()
            self.clock.show_the_real_date()

    def release(self) -> None:
        self.pause()
        self._paused = False
        self.poke()

    def escape(self, reason: str) -> None:
        """Give up control for the rest of this run, which then goes on as in local mode."""
        with self.lock:
            if schedule := self.schedule or self._armed:
                schedule.escape = reason
                self.schedule = self._armed = None
                self._paused = False
                self.clock.run()
                self.poke()

    # Any thread's side.

    def strand(self) -> Strand | None:
        """This thread's, if it is to take turns now."""
        strand = self.this_thread.strand
        if strand is None or self._dispatcher == strand.thread:
            return None
        return strand if self.schedule or strand is not self._driver else None

    def enter(self) -> Job:
        """The job that this thread works on, as it uses the runtime."""
        if self._dispatcher == _thread.get_ident():
            return BACKGROUND
        if self._armed and self._driver and self._driver.thread == _thread.get_ident():
            self.engage()
        strand = self.this_thread.strand
        if strand is None:
            name = threading.current_thread().name
            self.escape(f"its own thread {name!r} uses Ray, and began outside the schedule")
            return BACKGROUND
        if strand.is_dead:
            strand.raise_if_due()
        return job_of_coroutine.get() or strand.job

    def switch(self, verb: str = "", job: Job | None = None) -> None:
        """Let anything else run that can. The arguments say what comes next, for the story."""
        if strand := self.strand():
            if self.schedule:
                wait = Wait(Kind.TURN, _always, None)
                wait.verb, wait.job = verb or wait.verb, job
                self._wait(strand, wait)
            strand.raise_if_due()
        self.poke()

    def settle(self) -> None:
        """Wait until nothing else can run, or for one step in time if something always can."""
        self.block(Kind.RESULT, lambda: False, 0)

    def block(
        self, kind: Kind, until: Condition, seconds: float | None = None, refs: Sequence[Any] = ()
    ) -> bool:
        """Wait for the condition, which any thread may test. False if the time ran out."""
        if self._dispatcher == _thread.get_ident():
            raise DeadlockError(
                "This wait can never end: it is in a finalizer. Do not block there."
            )
        strand = self.this_thread.strand or Strand(BACKGROUND)
        is_timed = seconds is not None and seconds < _LONGEST_TIMEOUT
        deadline = self.clock.now() + nanoseconds(seconds or 0) if is_timed else None
        self._wait(strand, Wait(kind, until, deadline, refs))
        if strand is not self.this_thread.strand:
            self.leave(strand)
        strand.just_waited = True
        strand.raise_if_due()
        return bool(until())

    def _wait(self, strand: Strand, wait: Wait | None) -> None:
        if strand.is_dead or strand.error:
            return
        with self.lock:
            self.running.pop(strand, None)
            if wait:
                self.parked[strand] = wait
            try:
                self._decide()
                held = self.lock._release_save()
                try:
                    self._open_gates()  # last, or the next thread would find the GIL taken
                    strand.gate.pass_through()
                finally:
                    self.lock._acquire_restore(held)
            except BaseException as error:
                self.parked.pop(strand, None)
                self._open_gates()
                strand.gate.shut()
                self.escape(f"it was interrupted by {error!r}")
                raise

    def idle(self, strand: Strand) -> None:
        """Wait to be given a turn by name."""
        self._wait(strand, None)
        strand.error = None

    def become(self, strand: Strand) -> None:
        """Run this thread as `strand`, from its first turn on."""
        strand.thread, self.this_thread.strand = _thread.get_ident(), strand
        strand.gate.pass_through()

    def leave(self, strand: Strand) -> None:
        with self.lock:
            strand.has_ended, self.this_thread.strand = True, None
            self.running.pop(strand, None)
            self._decide()
        self._open_gates()

    def line_up(self, strand: Strand, kind: Kind = Kind.START) -> None:
        self.parked[strand] = Wait(kind, _always, None)

    def resume(self, strand: Strand) -> None:
        self.parked.pop(strand, None)
        self.running[strand] = None
        self.turns += 1
        strand.just_waited = False
        self._chosen.append(strand)

    def _open_gates(self) -> None:
        while self._chosen:
            try:
                self._chosen.popleft().gate.open()
            except IndexError:  # another thread was quicker
                break

    def kill(self, strand: Strand) -> None:
        if not strand.is_dead and not strand.has_ended:
            strand.is_dead = True
            if strand not in self.running:
                self.line_up(strand)
            elif strand is not self.this_thread.strand:
                del self.running[strand]  # it may be stuck in code that we cannot see

    def end_threads(self, is_doomed: Callable[[Strand], bool]) -> None:
        """Of the program's own. One that only waits on a lock may be a pool's, and stays."""
        for strand in filter(is_doomed, list(self.outsiders.adopted.values())):
            wait = self.parked.get(strand)
            if not (wait and wait.kind is Kind.LOCK and wait.deadline is None):
                self.kill(strand)

    def post(self, chore: Chore) -> None:
        """Safe from finalizers."""
        self._chores.append(chore)
        self.poke()

    def poke(self) -> None:
        """Something has changed. Under a schedule the next switch finds that by itself."""
        if self.schedule is None and not self._dispatcher and self.bell.locked():
            try:  # noqa: SIM105
                self.bell.release()
            except RuntimeError:  # another thread was quicker
                pass

    # Deciding, under the lock.

    def outside_turns(self, action: Callable[[], object]) -> None:
        """Run `action` as the runtime's own work, in which no switch happens."""
        outer, self._dispatcher = self._dispatcher, _thread.get_ident()
        try:
            action()
        finally:
            self._dispatcher = outer

    def do_chores(self) -> None:
        while self._chores:
            self._chores.popleft()()

    def _decide(self, by_keeper: bool = False) -> None:
        if self._dispatcher:
            return
        self._dispatcher = _thread.get_ident()
        try:
            self._move_until_a_strand_runs()
        except Exception as error:
            if not (self._driver and self._driver in self.parked):
                raise
            self._driver.error = error
            self.resume(self._driver)
        finally:
            self._dispatcher = 0
        if not by_keeper:
            self.poke()  # there may be a new timer to wait for

    def _move_until_a_strand_runs(self) -> None:
        while not self._paused and not (self.schedule and self.running):
            self.do_chores()
            if self.schedule:
                self._step(self.schedule)
            elif moves := self._moves():
                min(moves, key=lambda move: move.rank).take()
            elif not self.timers.fire_all_due():
                break

    def _moves(self) -> list[Move]:
        moves = []
        for strand, wait in self.parked.items():
            if wait.expired or strand.error or wait.until():
                job = BACKGROUND if strand.is_dead else wait.job or strand.job
                rank = () if wait.kind is Kind.TURN else job.rank_after_children
                take = functools.partial(self.resume, strand)
                moves.append(Move(job, rank, wait.verb, take, strand.site))
        if self.runtime:
            moves += self.runtime.moves()
        return moves

    def _step(self, schedule: Schedule) -> None:
        moves = self._moves()
        ours = [move for move in moves if move.job.root is schedule.root]
        if len(ours) < len(moves) and (
            not ours or self._background_steps < _LONGEST_BACKGROUND_RUN
        ):
            self._background_steps += 1
            next(move for move in moves if move.job.root is not schedule.root).take()
        elif ours:
            self._background_steps, self._last_activity = 0, self.clock.now()
            if schedule.plan.slow_workers and self._has_timers(schedule):
                skip = functools.partial(self._pass_time, schedule)
                ours.append(Move(schedule.clock, (), "moves on to the next timer", skip))
            schedule.next_move(ours).take()
        else:
            self._busy_steps = 0
            self._pass_time(schedule)
        self._busy_steps += 1
        self.timers.charge_for_work(self._busy_steps)
        if max(len(schedule.trace), self._background_steps) > MOST_STEPS:
            heading = f"The test had not ended after {MOST_STEPS:,} steps."
            error = Endless(story.of_waits(heading, schedule, self.parked, self.runtime))
            self._background_steps = 0
            self._fail_driver(error)

    def _has_timers(self, schedule: Schedule) -> bool:
        return any(strand.job.root is schedule.root for _, strand, _ in self.timers.pending())

    def _pass_time(self, schedule: Schedule) -> None:
        awaits_lock = any(
            wait.kind is Kind.LOCK and strand.job.root is schedule.root
            for strand, wait in self.parked.items()
        )
        if reason := self.outsiders.reason_to_wait(awaits_lock):
            self.escape(reason)
            return
        moment = self.timers.next_moment()
        if moment is None or not (
            self._has_timers(schedule) or moment - self._last_activity < _LONGEST_LULL
        ):
            heading = "Deadlock: nothing can run."
            self._fail_driver(
                DeadlockError(story.of_waits(heading, schedule, self.parked, self.runtime))
            )
            return
        if real := min(schedule.real_seconds, max(0, moment - self.clock.now()) / SECOND):
            schedule.real_seconds -= real
            _really_sleep(real)
        schedule.skipped_time = True
        self.timers.skip_to(moment)

    def _fail_driver(self, error: BaseException) -> None:
        assert self._driver is not None and self.schedule is not None
        if self._driver in self.parked:
            self._driver.error = error
            self.resume(self._driver)
            if isinstance(error, Endless):
                self.schedule.trace.clear()  # its clean-up gets steps of its own

    def keep(self) -> float | None:
        """A round of the thread that drives a free world. Returns the seconds until the next."""
        with self.lock:
            if self.schedule or self._paused:
                return None
            self._decide(by_keeper=True)
            self._open_gates()
            moment = self.clock.now() if self._chores else self.timers.next_moment()
            return None if moment is None else max(0, moment - self.clock.now()) / SECOND


world = World()
