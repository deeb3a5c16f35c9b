"""What `explore` returns, raises and warns of."""

from __future__ import annotations

from typing import NamedTuple


class Exploration(NamedTuple):
    schedules: int  # how many were run
    caveat: str | None  # what could not be explored, and why


class ScheduleFailure(AssertionError):
    """The function failed under some schedule. `token` is None if that could not be repeated."""

    def __init__(self, message: str, token: str | None = None) -> None:
        super().__init__(message)
        self.token = token


class ExplorationWarning(UserWarning):
    """Part of a program escaped the explorer's control."""
