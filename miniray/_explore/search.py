"""Looking for a schedule that fails, and making it as short as it can be."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Hashable, Iterator
from time import monotonic as _real_monotonic
from typing import Generic, TypeVar

from miniray._explore import story, strategies, tokens
from miniray._explore.schedule import Plan, Schedule

T = TypeVar("T")

_SHRINKING_SECONDS = 10.0
_MOST_SHORTER_PLANS = 400
_REAL_SECONDS = 5.0
_CONFIRMATIONS = 3
_DIFFERS = "The test is not deterministic. It behaves differently under the same schedule"
_WHY_IT_DIFFERS = (
    "Look for state that outlives a run, such as a global or an actor in a wider fixture, and for"
    " random numbers or dates that the explorer does not control."
)


@dataclasses.dataclass
class Run(Generic[T]):
    failure: Hashable  # None if it passed, and equal for two runs that failed alike
    outcome: T
    is_last: bool = False  # there is no point in running it again


@dataclasses.dataclass
class Finding(Generic[T]):
    run: Run[T]
    schedules: int
    report: str = ""  # on a failure
    token: str | None = None
    caveat: str | None = None  # what could not be explored, and why


# Runs the test under a schedule. The flag says that this run is the one to be shown.
Runner = Callable[[Schedule, bool], Run[T]]


def replay(run: Runner[T], plan: Plan) -> Finding[T]:
    schedule = Schedule(plan)
    schedule.story = []
    result = run(schedule, True)
    caveat = schedule.escape and f"The replay lost control, because {schedule.escape}."
    if len(schedule.departures) < len(plan.departures) and not caveat:
        caveat = "The token does not fit this test: some of its departures never came up."
    if result.failure is None:
        return Finding(result, 1, caveat=caveat)
    count = len(schedule.story)
    lines = [f"It fails after {count} departure{'s' * (count > 1)} from the plain order:"]
    lines = lines if count else ["It fails in the plain order."]
    lines += story.of_departures(schedule.story)
    if plan.seed:
        lines.append(f"It also needs the random numbers that come from seed {plan.seed}.")
    token = tokens.write(plan)
    lines.append(f"To run this schedule again: --miniray-replay={token}")
    return Finding(result, 1, "\n".join(lines), token, caveat)


class Search(Generic[T]):
    def __init__(self, run: Runner[T], plan: Plan, schedules: int, seed: int) -> None:
        self._runner, self._plan, self._most, self._seed = run, plan, schedules, seed
        self._count = 0
        self._caveat: str | None = None

    def _run(self, schedule: Schedule) -> Run[T]:
        return self._runner(schedule, False)

    def find(self) -> Finding[T]:
        plain = Schedule(self._plan)
        first, self._count = self._run(plain), 1
        if plain.escape:
            return Finding(first, 1, caveat=f"It ran once, unexplored, because {plain.escape}.")
        if first.is_last or not plain.root.children:
            return Finding(first, 0)
        if first.failure is not None:
            return self._explain_plain_failure(plain, first)
        if plain.threads:
            self._caveat = (
                "It starts threads of its own. They are switched only where they use Ray, sleep or"
                " wait, so a race between two of their statements escapes the explorer."
            )
        last = first
        for schedule in itertools.islice(self._schedules(plain), self._most - 1):
            result = self._run(schedule)
            self._count += 1
            if schedule.escape:
                caveat = f"It stopped at schedule {self._count}, because {schedule.escape}."
                return Finding(last, self._count, caveat=caveat)
            if result.failure is not None:
                if self._always_fails_now(result.failure):
                    passes = f"it failed in run {self._count}, and now does in the plain order too"
                    caveat = f"{_DIFFERS}: {passes}. {_WHY_IT_DIFFERS}"
                    return Finding(first, self._count - 1, caveat=caveat)
                return self._report(schedule, result)
            if schedule.plan == plain.plan and schedule.outline() != plain.outline():
                self._caveat = f"{_DIFFERS}: it makes other calls. {_WHY_IT_DIFFERS}"
            last = last if result.is_last else result
        return Finding(last, self._count, caveat=self._caveat)

    def _schedules(self, plain: Schedule) -> Iterator[Schedule]:
        """The plain one comes again, to see whether the test repeats itself."""
        if self._most > 2:
            yield Schedule(plain.plan)
        yield from strategies.schedules(plain, self._seed)

    def _always_fails_now(self, failure: Hashable) -> bool:
        again = (self._run(Schedule(self._plan)) for _ in range(_CONFIRMATIONS))
        return all(result.failure == failure for result in again)

    def _explain_plain_failure(self, plain: Schedule, first: Run[T]) -> Finding[T]:
        finding = self._report(plain, first)
        if plain.skipped_time and finding.token:
            paced = Schedule(self._plan)
            paced.real_seconds = _REAL_SECONDS
            if (result := self._run(paced)).failure is None:
                caveat = (
                    "It ran once, unexplored, because it passes only in real time. It may read"
                    " `datetime.now()`, or wait for something outside Ray."
                )
                return Finding(result, 1, caveat=caveat)
        return finding

    def _report(self, schedule: Schedule, result: Run[T]) -> Finding[T]:
        plan, shrinker = schedule.as_plan(), _Shrinker(self._run, result.failure)
        heading = f"Schedule {self._count} of {self._most} failed."
        if shrinker.fails(plan):
            finding = replay(self._runner, shrinker.shrink())
            is_plain = not finding.token or tokens.read(finding.token) == self._plan
            if finding.run.failure == result.failure and is_plain == (self._count == 1):
                finding.schedules, finding.report = self._count, f"{heading} {finding.report}"
                return finding
        report = f"{heading} {_DIFFERS}: the failure does not come every time. {_WHY_IT_DIFFERS}"
        return Finding(result, self._count, report)


class _Shrinker:
    def __init__(self, run: Callable[[Schedule], Run[T]], failure: Hashable) -> None:
        self._run, self._failure = run, failure
        self._deadline = _real_monotonic() + _SHRINKING_SECONDS
        self._best: Schedule

    def _try(self, plan: Plan) -> tuple[bool, Schedule]:
        schedule = Schedule(plan)
        fails = self._run(schedule).failure == self._failure and not schedule.escape
        if fails:
            self._best = schedule
        return fails, schedule

    def fails(self, plan: Plan) -> bool:
        return self._try(plan)[0]

    @property
    def _has_time(self) -> bool:
        return _real_monotonic() < self._deadline

    def shrink(self) -> Plan:
        if self._best.plan.seed:
            self.fails(dataclasses.replace(self._best.as_plan(), seed=0))
        self._drop_departures()
        self._look_for_shorter()
        if self._best.plan.seed:
            self.fails(dataclasses.replace(self._best.as_plan(), seed=0))
        return self._best.as_plan()

    def _drop_departures(self) -> None:
        """In ever smaller stretches, until no single one can go."""
        size = len(self._best.departures)
        while size and self._has_time:
            before, start = len(self._best.departures), 0
            while start < len(codes := self._best.departures) and self._has_time:
                rest = frozenset(codes[:start] + codes[start + size :])
                if not self.fails(dataclasses.replace(self._best.plan, departures=rest)):
                    start += size
            is_stuck = len(self._best.departures) == before
            size = min(size // 2 if is_stuck or size > 1 else 1, len(self._best.departures))

    def _look_for_shorter(self) -> None:
        """Other departures may do with fewer, so those plans are tried too, shortest first."""
        most = len(self._best.departures) - 1
        plans = [dataclasses.replace(self._best.plan, departures=frozenset())] if most > 0 else []
        seen = set(plans)
        for tried, plan in enumerate(plans, 1):
            fails, schedule = self._try(plan)
            if fails or tried >= _MOST_SHORTER_PLANS or not self._has_time:
                return
            if len(plan.departures) < most and len(plans) < _MOST_SHORTER_PLANS:
                longer = strategies.single_departures(plan, schedule)
                plans += [each for each in longer if each not in seen]
                seen.update(longer)
