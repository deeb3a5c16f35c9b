"""All that the state machines can do to the world. The shell supplies it; so can a test."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from miniray._wire.framing import Frame


class Environment(NamedTuple):
    """What is fixed when a worker starts. Task workers are reused only within one."""

    runtime_env: str
    threads: int
    gpus: tuple[int, ...]
    node: str
    job: int
    detached: bool  # it works for a detached actor, and so outlives its job


class Effects(Protocol):
    def send(self, client: int, message: Frame) -> None: ...

    def introduce(self, caller: int, message: Frame, worker: int, tickets: bool) -> None:
        """Send `message` with one end of a new connection, and `worker` the other end."""

    def start_worker(self, worker: int, environment: Environment, label: str) -> int:
        """Returns the client that hosts it. Failure is reported later, as its exit."""

    def kill_worker(self, worker: int) -> None: ...

    def call_later(self, seconds: float, action: Callable[[], None]) -> None: ...

    def warn(self, text: str, job: int) -> None: ...

    def reserve_disk(self, offset: int, size: int) -> None:
        """Raises OSError if the disk has no room."""

    def discard_pages(self, offset: int, size: int) -> None: ...
