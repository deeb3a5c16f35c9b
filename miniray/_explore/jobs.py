"""The pieces of work that a schedule orders, and the user's source lines behind them."""

from __future__ import annotations

import collections
import contextvars
import functools
import linecache
import os
import sysconfig
from collections.abc import Callable, Hashable
from types import FrameType
from typing import Any, NamedTuple

Path = tuple[int, ...]

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep, "<frozen "


class Site(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        file = self.file.removeprefix(os.getcwd() + os.sep)
        return f"{file}:{self.line}: {linecache.getline(self.file, self.line).strip()}"


def is_minirays(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


def is_pythons(frame: FrameType) -> bool:
    return _is_pythons_file(frame.f_code.co_filename)


@functools.cache
def _is_pythons_file(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) and "-packages" not in file


def site_of(frame: FrameType | None) -> Site | None:
    """The innermost line of the stack that is the user's."""
    while frame and (is_minirays(frame) or is_pythons(frame)):
        frame = frame.f_back
    return Site(frame.f_code.co_filename, frame.f_lineno) if frame else None


def site_awaited(coroutine: Any) -> Site | None:
    site = None
    while frame := getattr(coroutine, "cr_frame", None):
        if not (is_minirays(frame) or is_pythons(frame)):
            site = Site(frame.f_code.co_filename, frame.f_lineno)
        coroutine = coroutine.cr_await
    return site


class Job:
    """The test itself, a call, an actor's constructor, or a thread.

    Its path says which child of which job it is. Unlike an id, that is the same in every schedule
    and in every process.
    """

    def __init__(self, label: str, parent: Job | None = None, site: Site | None = None) -> None:
        self.label, self.parent, self.site = label, parent, site
        self.root: Job = parent.root if parent else self
        self.path: Path = (*parent.path, parent.children) if parent else ()
        self.children: int = 0
        self.moves = 0
        self._labels: collections.Counter[str] = parent._labels if parent else collections.Counter()
        self._labels[label] += 1
        self._number = self._labels[label]
        if parent:
            parent.children += 1

    def __str__(self) -> str:
        return f"{self.label} #{self._number}" if self._labels[self.label] > 1 else self.label

    @property
    def rank_after_children(self) -> Path:
        return *self.path, self.children


# Work that no schedule orders. It runs as soon as it can.
BACKGROUND = Job("the runtime")

job_of_coroutine: contextvars.ContextVar[Job | None] = contextvars.ContextVar("job", default=None)


class Move:
    """Something that can happen next. In the plain order the lowest rank goes first."""

    __slots__ = ("job", "name", "rank", "site", "take", "verb")

    def __init__(
        self,
        job: Job,
        rank: Path,
        verb: str,
        take: Callable[[], object],
        site: Callable[[], Site | None] | None = None,  # for a job that has begun
    ) -> None:
        self.job, self.rank, self.verb, self.take, self.site = job, rank, verb, take, site
        self.name: Hashable = job.path, job.moves
