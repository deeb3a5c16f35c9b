"""Warnings for the user, thinned out so that a storm of failures stays readable."""

from __future__ import annotations

from miniray._head.effects import Effects

_QUIET_SECONDS = 5.0


class Reports:
    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self._withheld: dict[tuple[int, str], list[str]] = {}  # by job and subject, if recent

    def report(self, job: int, subject: str, text: str) -> None:
        if (job, subject) in self._withheld:
            self._withheld[job, subject].append(text)
            return
        self._withheld[job, subject] = []
        self._effects.warn(text, job)
        self._effects.call_later(_QUIET_SECONDS, lambda: self._sum_up(job, subject))

    def _sum_up(self, job: int, subject: str) -> None:
        if texts := self._withheld.pop((job, subject), None):
            more = f" [and {len(texts) - 1} more like it]" if len(texts) > 1 else ""
            self._effects.warn(texts[-1] + more, job)

    def flush(self) -> None:
        for job, subject in list(self._withheld):
            self._sum_up(job, subject)
