"""Where the calling code runs: in the driver, or in some worker."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from miniray._wire import messages
from miniray._wire.calls import Routine

if TYPE_CHECKING:
    from miniray._client.client import Client

Running = tuple[int, Routine]

# Put among a scope's cancelled calls, which the end of every call looks at, by `exit_actor`.
EXIT_REQUESTED = -1

# A wait shorter than this is not worth two messages to the head.
_LENDING_DELAY_SECONDS = 0.001
_PATIENCE_SECONDS = 0.5


class Inherited(NamedTuple):
    """What calls made here inherit. Caches of options are keyed by its identity."""

    runtime_env: str
    group: int


class Scope:
    def __init__(self, client: Client, worker: int, runtime_env: str) -> None:
        self.client = client
        self.worker = worker
        self.inherited = Inherited(runtime_env, 0)
        self.grant: messages.Grant | None = None
        self.actor: messages.CreateActor | None = None
        self.executor: Callable[[], Any] = lambda: None  # a weak reference, for chosen faults
        self.restarted = False
        self.has_ended = False  # in local mode, threads outlive their worker
        self.running: Running | None = None
        self.serving_thread = 0
        self.cancelled: set[int] = set()
        self.patience = _PATIENCE_SECONDS
        self._lends_cpus = False
        self._blocked_threads = 0

    @property
    def is_driver(self) -> bool:
        return self.worker == self.client.job.driver

    @property
    def current_call(self) -> Running | None:
        return concurrent_call.get() or self.running

    def accept(self, grant: messages.Grant) -> None:
        shape = grant.shape
        self.grant = grant
        group = shape.group if shape.captures_children else 0
        if group != self.inherited.group:
            self.inherited = self.inherited._replace(group=group)
        self._lends_cpus = self.actor is None and "CPU" in dict(shape.demand)
        self.patience = _LENDING_DELAY_SECONDS if self._lends_cpus else _PATIENCE_SECONDS

    @contextlib.contextmanager
    def blocked(self) -> Iterator[None]:
        """A task lends its CPUs while it waits."""
        if not self._lends_cpus:
            yield
            return
        try:
            self._count_blocked(1)
            yield
        finally:
            self._count_blocked(-1)

    def _count_blocked(self, change: int) -> None:
        with self.client.lock:
            self._blocked_threads = max(0, self._blocked_threads + change)
            self.client.tell(messages.SetBlocked(self.worker, self._blocked_threads > 0))


class _Process:
    scope: Scope | None = None


process = _Process()
thread_scope: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("scope", default=None)
concurrent_call: contextvars.ContextVar[Running | None] = contextvars.ContextVar(
    "call", default=None
)


def current_scope() -> Scope | None:
    return thread_scope.get() or process.scope
