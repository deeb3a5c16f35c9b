"""Warnings for the user, thinned out so that a storm of failures stays readable."""

from __future__ import annotations

from miniray._head.effects import Effects

_QUIET_SECONDS = 5.0


class Reports:
    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self._withheld: dict[str, list[str]] = {}  # by subject, for those that are recent

    def report(self, subject: str, text: str) -> None:
        if subject in self._withheld:
            self._withheld[subject].append(text)
            return
        self._withheld[subject] = []
        self._effects.warn(text)
        self._effects.call_later(_QUIET_SECONDS, lambda: self._sum_up(subject))

    def _sum_up(self, subject: str) -> None:
        if texts := self._withheld.pop(subject, None):
            more = f" [and {len(texts) - 1} more like it]" if len(texts) > 1 else ""
            self._effects.warn(texts[-1] + more)

    def flush(self) -> None:
        for subject in list(self._withheld):
            self._sum_up(subject)
