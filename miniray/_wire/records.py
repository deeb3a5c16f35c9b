"""What the head and the other processes say about themselves, when somebody looks inside.

Times are seconds since the epoch, and 0.0 for what has not happened or is not known.
"""

from collections.abc import Sequence
from typing import NamedTuple

from miniray._wire.deaths import Death
from miniray._wire.messages import Job, NodeSpec, Shape

LONGEST_ERROR = 16 << 10  # a longer pickle is not kept

# The head's tables.


class ActorRecord(NamedTuple):
    id: int
    label: str
    class_name: str
    name: str
    namespace: str
    detached: bool
    shape: Shape
    job: int
    parent: int | None  # the call that made it; None if its constructor is not to be recorded
    created: float
    state: str = "PENDING_CREATION"
    restarts: int = 0
    was_constructed: bool = False
    repr_name: str = ""
    worker: int = 0  # the latest, as are the next two
    pid: int = 0
    node: str = ""
    error: bytes = b""  # pickled


class WorkerRecord(NamedTuple):
    id: int
    pid: int
    node: str
    job: int
    actor: int
    label: str  # of what it has been lent to, if anything
    started: float
    ended: float = 0.0
    death: Death | None = None


class JobRecord(NamedTuple):
    job: Job
    started: float
    ended: float


class NodeRecord(NamedTuple):
    spec: NodeSpec
    free: dict[str, float]
    death: Death | None
    started: float
    ended: float


# A process's accounts.

CALLS, REFS, STACKS = "calls", "refs", "stacks"


class Subject(NamedTuple):
    """What is called."""

    name: str
    function_name: str
    module: str
    actor: int
    shape: Shape | None  # of a task


class Setback(NamedTuple):
    """An attempt that failed, as its caller saw it."""

    call: int
    attempt: int
    worker: int  # or 0, if it reached none
    time: float
    final: bool
    kind: (
        str  # "raised", "cancelled" or "lost"; or "undone", if it finished and its result was lost
    )
    error: bytes  # pickled, if it was lost for good


class Calls(NamedTuple):
    """A number in the place of a subject or a setback's error is its index."""

    job: int
    subjects: Sequence[Subject]
    errors: Sequence[bytes]
    # (call, subject, the call that made it, when)
    made: Sequence[tuple[int, int, int, float]]
    setbacks: Sequence[Setback]
    # By call: (attempt, state, worker, whether it is the oldest that the worker has been sent)
    unfinished: dict[int, tuple[int, str, int, bool]]
    # (call, subject, worker, start, end, the trace of its error)
    runs: Sequence[tuple[int, int, int, float, float, str]]
