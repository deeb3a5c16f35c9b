"""Ways to come up with schedules."""

from __future__ import annotations

import dataclasses
import itertools
import random
from collections.abc import Hashable, Iterator, Sequence

from miniray._explore.jobs import Move, Path
from miniray._explore.schedule import Plan, Schedule, code_of

_MOST_FAULTS = 3
_CHANCE_OF_A_SLOW_WORKER = 0.05
_DEEPEST_BUG = 3


class _Guessing(Schedule):
    def __init__(self, plan: Plan, plain: Schedule) -> None:
        super().__init__(plan)
        self._random = random.Random(plan.seed)
        self._faults_left = self._random.randint(0, _MOST_FAULTS)
        self._chance_of_a_fault = self._faults_left / (plain.chances_of_faults + _MOST_FAULTS)

    def wants_fault(self, name: Hashable) -> bool:
        strikes = self._faults_left > 0 and self._random.random() < self._chance_of_a_fault
        self._faults_left -= strikes
        return strikes

    def choose(self, moves: Sequence[Move]) -> int:
        work = [place for place, move in enumerate(moves) if move.job is not self.clock]
        if len(work) < len(moves) and self._random.random() < _CHANCE_OF_A_SLOW_WORKER:
            return next(place for place, move in enumerate(moves) if move.job is self.clock)
        return self._choose_among(moves, work)

    def _choose_among(self, moves: Sequence[Move], places: list[int]) -> int:
        raise NotImplementedError


class RandomWalk(_Guessing):
    def _choose_among(self, moves: Sequence[Move], places: list[int]) -> int:
        return self._random.choice(places)


class Priorities(_Guessing):
    """PCT (Burckhardt et al., 2010): the job with the highest of random priorities runs, and at a
    few random steps the one that is due drops below all the others."""

    def __init__(self, plan: Plan, plain: Schedule) -> None:
        super().__init__(plan, plain)
        steps, changes = len(plain.trace) + 1, self._random.randrange(_DEEPEST_BUG)
        self._changes = {self._random.randrange(steps) for _ in range(changes)}
        self._priorities: dict[Path, float] = {}
        self._inherits = self._random.random() < 0.5  # a task and its calls are then one thread

    def _thread_of(self, move: Move) -> Path:
        return move.job.path[:1] if self._inherits else move.job.path

    def _priority(self, move: Move) -> float:
        thread = self._thread_of(move)
        if thread not in self._priorities:
            self._priorities[thread] = self._random.random()
        return self._priorities[thread]

    def _choose_among(self, moves: Sequence[Move], places: list[int]) -> int:
        best = max(places, key=lambda place: self._priority(moves[place]))
        if due := [step for step in self._changes if step <= len(self.trace)]:
            self._changes.remove(min(due))
            self._priorities[self._thread_of(moves[best])] = -len(self.trace)
            return self._choose_among(moves, places)
        return best


def single_departures(plan: Plan, base: Schedule) -> list[Plan]:
    """Each plan that makes one more departure than `base` did."""
    known = frozenset(base.departures)
    codes = [code for code in dict.fromkeys(map(code_of, base.chances)) if code not in known]
    return [dataclasses.replace(plan, departures=known | {code}) for code in codes]


def schedules(plain: Schedule, seed: int) -> Iterator[Schedule]:
    """In turn: a single departure while any is untried, a random walk, and priorities."""
    chance = random.Random(seed)
    singles = single_departures(plain.plan, plain)
    chance.shuffle(singles)
    for kind in itertools.cycle((RandomWalk, Priorities)):
        if singles and kind is RandomWalk:
            yield Schedule(singles.pop())
        yield kind(dataclasses.replace(plain.plan, seed=chance.randrange(1, 1 << 16)), plain)
