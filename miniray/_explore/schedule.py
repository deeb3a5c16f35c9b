"""One run's order of events.

The plain order is depth first: a job goes on until it has to wait, and then the calls run in the
order of their paths. Any other order is the plain one with *departures*. A departure holds back
the move that is due, which sends it behind all the others, or it kills a worker.
"""

from __future__ import annotations

import dataclasses
import itertools
import zlib
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from miniray._explore.jobs import Job, Move, Site

CLOCK = "the clock"

# A loop that polls must not starve what it polls for.
_LONGEST_STARVATION = 300
_STEPS_BETWEEN_RESCUES = 20


@dataclasses.dataclass(frozen=True)
class Plan:
    """All that is needed to repeat a run."""

    cpus: int
    faults: bool = False
    slow_workers: bool = False
    seed: int = 0  # of the program's own random numbers
    departures: frozenset[int] = frozenset()


class Event(NamedTuple):
    job: Job
    verb: str
    site: Site | None


class Departure(NamedTuple):
    """For the report: what was held back or killed, and what happened meanwhile."""

    event: Event
    is_fault: bool
    meanwhile: list[Event]


def code_of(name: Hashable) -> int:
    return zlib.crc32(repr(name).encode())


class Schedule:
    """Follows its plan. A subclass makes departures of its own."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.story: list[Departure] | None = None
        self.real_seconds = 0.0  # how much of its waiting is to take real time
        self.restart()

    def restart(self) -> None:
        self.root = Job("the test")
        self.clock = Job(CLOCK)
        self.clock.path = (-1,)
        self.departures: list[int] = []
        self.chances: list[Hashable] = []  # each departure that could have been made first
        self.chances_of_faults = 0
        self.trace: list[tuple[Job, str]] = []
        self.skipped_time = False
        self.escape: str | None = None
        self.threads = 0  # that the program has started
        self._held: dict[Hashable, tuple[int, int]] = {}  # its place in line, and how often
        self._places = itertools.count(1)
        self._waiting_since: dict[Hashable, int] = {}
        self._untold: dict[Hashable, Departure] = {}

    def choose(self, moves: Sequence[Move]) -> int:
        """A position among the moves, which are in the order that they are due."""
        held = 0
        while self.plan.departures:
            name = moves[held % len(moves)].name
            times = self._times_held(name) + held // len(moves)
            if code_of((name, times)) not in self.plan.departures:
                break
            held += 1
        return held

    def wants_fault(self, name: Hashable) -> bool:
        return code_of(name) in self.plan.departures

    def next_move(self, moves: list[Move]) -> Move:
        if not self.root.children:  # a first run is not yet under the schedule here
            return moves[0]
        move = moves[0] if len(moves) == 1 else self._starved(moves) or self._chosen(moves)
        name = move.name
        self._held.pop(name, None)
        self._waiting_since.pop(name, None)
        self.trace.append((move.job, move.verb))
        if self._untold:
            self._untold.pop(name, None)
            for departure in self._untold.values():
                departure.meanwhile.append(_event(move))
        move.job.moves += 1
        return move

    def _chosen(self, moves: list[Move]) -> Move:
        held = self._held
        if moves[-1].job is self.clock and moves[-1].name not in held:
            held[moves[-1].name] = next(self._places), 0
        moves.sort(key=lambda move: (held.get(move.name, (0, 0))[0], move.rank))
        self.chances.append((moves[0].name, self._times_held(moves[0].name)))
        position = self.choose(moves)
        for move in itertools.islice(itertools.cycle(moves), position):
            self._hold_back(move)
        return moves[position % len(moves)]

    def _times_held(self, name: Hashable) -> int:
        return self._held.get(name, (0, 0))[1]

    def _hold_back(self, move: Move) -> None:
        times = self._times_held(move.name)
        self.departures.append(code_of((move.name, times)))
        self._held[move.name] = next(self._places), times + 1
        if self.story is not None:
            self.story.append(Departure(_event(move), False, []))
            self._untold[move.name] = self.story[-1]

    def _starved(self, moves: list[Move]) -> Move | None:
        step, since = len(self.trace), self._waiting_since
        if step % _STEPS_BETWEEN_RESCUES:
            return None
        oldest = min(moves, key=lambda move: (since.setdefault(move.name, step), move.rank))
        is_starved = step - since[oldest.name] > _LONGEST_STARVATION
        return oldest if is_starved and oldest.job is not self.clock else None

    def strikes(self, job: Job, attempt: int, when: str) -> bool:
        """Whether the worker of this call dies now. The caller has checked that it may."""
        if not self.plan.faults or job.root is not self.root:
            return False
        name = job.path, attempt, when
        self.chances.append(name)
        self.chances_of_faults += 1
        if not self.wants_fault(name):
            return False
        self.departures.append(code_of(name))
        if self.story is not None:
            self.story.append(Departure(Event(job, when, None), True, []))
        return True

    def as_plan(self) -> Plan:
        return dataclasses.replace(self.plan, departures=frozenset(self.departures))

    def outline(self) -> list[tuple[Hashable, str, str]]:
        """Equal for two runs that did the same."""
        return [(job.path, job.label, verb) for job, verb in self.trace]


def _event(move: Move) -> Event:
    return Event(move.job, move.verb, move.site() if move.site else None)
