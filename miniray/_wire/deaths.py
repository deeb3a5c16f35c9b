"""Why a worker has gone."""

from __future__ import annotations

import enum
from typing import NamedTuple


class Cause(enum.IntEnum):
    CRASHED = enum.auto()  # nobody in the runtime asked for it
    ENDED_ON_PURPOSE = enum.auto()
    GROUP_REMOVED = enum.auto()
    NODE_REMOVED = enum.auto()
    OUT_OF_MEMORY = enum.auto()
    MEMORY_WAS_SHARED = enum.auto()  # out of memory, beside other tasks whose end will make room


class Death(NamedTuple):
    cause: Cause
    reason: str  # for people; it follows "because"

    @property
    def is_for_lack_of_memory(self) -> bool:
        return self.cause in (Cause.OUT_OF_MEMORY, Cause.MEMORY_WAS_SHARED)

    def report(self, work: str) -> tuple[str, str]:
        """The subject and the text of the warning."""
        return f"death of {work}", f"A worker died while it ran {work}: {self.reason}."


def on_purpose(reason: str) -> Death:
    return Death(Cause.ENDED_ON_PURPOSE, reason)


def node_removed(node: str, graceful: bool) -> Death:
    how = "it was shut down" if graceful else "it was killed"
    return Death(Cause.NODE_REMOVED, f"its node has died. Node Id: {node} ({how})")


GROUP_REMOVED = Death(Cause.GROUP_REMOVED, "its placement group was removed")
