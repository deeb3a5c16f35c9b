"""A wish for a worker, and the worker that it gets."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from miniray._head.backlog import Wish
from miniray._head.effects import Environment
from miniray._head.resources import Claim, Pool
from miniray._wire.deaths import Death
from miniray._wire.messages import Grant, Shape
from miniray._wire.payloads import Payload


class Origin(NamedTuple):
    """What work inherits from the driver or the worker that asks for it."""

    job: int
    node: str
    depth: int = 0
    detached: bool = False


class Assigner(Protocol):
    def pools_for(self, request: Request) -> list[Pool]: ...

    def assign(self, request: Request, claim: Claim) -> None: ...


class Request(Wish):
    """A wish for a worker of some shape: a lease, or one life of an actor."""

    is_for_actor = False

    def __init__(self, scheduler: Assigner, shape: Shape, label: str, origin: Origin) -> None:
        super().__init__(shape.demand, origin.depth)
        self._scheduler = scheduler
        self.shape = shape
        self.label = label
        self.origin = origin
        self.failed_starts = 0
        self.worker: Worker | None = None  # from the moment that one is assigned

    @property
    def retriable(self) -> bool:
        """Whether its work would be done again if its worker died."""
        raise NotImplementedError

    def pools(self) -> list[Pool]:
        return self._scheduler.pools_for(self)

    def take_from(self, pool: Pool) -> bool:
        claim = pool.claim(self.demand, self, lasting=self.is_for_actor)
        if claim:
            self._scheduler.assign(self, claim)
        return claim is not None

    def describe(self) -> str:
        return f"task {self.label}"

    def on_ready(self, worker: Worker) -> None:
        raise NotImplementedError

    def on_refused(self, error: Payload) -> None:
        raise NotImplementedError


class Worker:
    def __init__(self, id_: int, client: int, environment: Environment) -> None:
        self.id = id_
        self.client = client
        self.environment = environment
        self.pid = 0
        self.ready = False
        self.assigned_at = 0  # counts the scheduler's assignments
        self.death: Death | None = None  # why the runtime is ending it, if it is
        self.dismissed = False  # its lease's holder ignored a recall, so it takes no more tasks
        self.leaving = False  # it has been told to end, or has said that it will
        self.request: Request | None = None
        self.claim: Claim | None = None
        self.callers: set[int] = set()
        self.after_exit: list[Callable[[], None]] = []

    @property
    def grant(self) -> Grant:
        assert self.request is not None
        return Grant(self.request.shape, self.environment.gpus)
