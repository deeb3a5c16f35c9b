"""Threads that run only in their turn, and what they wait for."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable, Sequence
from typing import Any

from miniray._explore.gate import Gate
from miniray._explore.jobs import Job, Site, site_of

Condition = Callable[[], object]

_MOST_KILLS = 100


class Killed(SystemExit):
    """Unwinds a thread whose worker has died."""


class Kind(enum.Enum):
    """What a strand waits for. The value says what it does once the wait is over."""

    START = "starts"
    TURN = "goes on"
    RESULT = "stops waiting"
    SLEEP = "wakes"
    LOCK = "gets what it waited for"
    EVENTS = "goes on after an await"


class Wait:
    __slots__ = ("deadline", "expired", "job", "kind", "refs", "until", "verb")

    def __init__(
        self, kind: Kind, until: Condition, deadline: int | None, refs: Sequence[Any] = ()
    ) -> None:
        self.kind, self.until, self.deadline, self.refs = kind, until, deadline, refs
        self.expired = False
        self.verb = kind.value
        self.job: Job | None = None  # if it is not the strand's own

    @property
    def is_timeout(self) -> bool:
        return self.deadline is not None and self.kind in (Kind.RESULT, Kind.LOCK)


class Strand:
    def __init__(self, job: Job, worker: Any = None) -> None:
        self._job = job
        self.worker = worker
        self.thread = 0
        self.gate = Gate()
        self.error: BaseException | None = None  # for it to raise in its next turn
        self.is_dead = False
        self.has_ended = False
        self.just_waited = False
        self._kills = 0

    @property
    def job(self) -> Job:
        return self._job

    def work_on(self, job: Job) -> None:
        self._job = job

    def site(self) -> Site | None:
        return site_of(sys._current_frames().get(self.thread))

    def activities(self) -> list[tuple[Job, Site | None]]:
        return [(self.job, self.site())]

    def raise_if_due(self) -> None:
        error, self.error = self.error, None
        if self.is_dead:
            self._kills += 1
            if self._kills > _MOST_KILLS:  # it catches everything, so it is left here for good
                self.gate.pass_through()
            raise Killed
        if error:
            raise error
