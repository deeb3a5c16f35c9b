"""Sharing work among a fixed set of actors."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import miniray
from miniray.exceptions import ActorDiedError

__all__ = ["ActorPool"]

V = TypeVar("V")

_EXHAUSTED = "No more results to get"
_TIMED_OUT = "Timed out waiting for result"


class ActorPool:
    """Gives each actor one call at a time. An actor is busy until its result has been taken.

    Work is a function `fn(actor, value)` that makes a call and returns its ref, or its list of
    refs. An actor that is found dead leaves the pool.
    """

    def __init__(self, actors: Iterable[Any]) -> None:
        self._idle_actors = list(actors)
        self._pending_submits: collections.deque[tuple[Callable[..., Any], Any]]
        self._pending_submits = collections.deque()
        self._running: dict[int, tuple[Any, Any]] = {}  # ticket -> (actor, ref or refs)
        self._tickets_issued = 0
        self._next_ticket = 0

    def map(self, fn: Callable[[Any, V], Any], values: Iterable[V]) -> Iterator[Any]:
        """Submit every value, and iterate over the results in order. Forgets earlier results."""
        self._start_over(fn, values)
        return self._results(self.get_next)

    def map_unordered(self, fn: Callable[[Any, V], Any], values: Iterable[V]) -> Iterator[Any]:
        """Like `map`, in the order in which the calls finish."""
        self._start_over(fn, values)
        return self._results(self.get_next_unordered)

    def submit(self, fn: Callable[[Any, V], Any], value: V) -> None:
        """Call `fn(actor, value)` now, or as soon as an actor is idle."""
        if not self._idle_actors:
            self._pending_submits.append((fn, value))
            return
        refs = fn(self._idle_actors[-1], value)
        self._running[self._tickets_issued] = self._idle_actors.pop(), refs
        self._tickets_issued += 1

    def has_next(self) -> bool:
        """Whether a call has been made whose result has not been taken."""
        return bool(self._running)

    def get_next(self, timeout: float | None = None, ignore_if_timedout: bool = False) -> Any:
        """The next result in order of submission.

        After `timeout` seconds it raises TimeoutError, and with `ignore_if_timedout` gives that
        result up.
        """
        if not self._running:
            raise StopIteration(_EXHAUSTED)
        ticket = self._next_ticket
        if ticket not in self._running:
            raise ValueError("It is not allowed to call get_next() after get_next_unordered().")
        if timeout is not None:
            ready, _ = miniray.wait([self._last_ref(ticket)], timeout=timeout)
            if not ready:
                raise self._time_out(ticket, ignore_if_timedout)
        return self._take(ticket)

    def get_next_unordered(
        self, timeout: float | None = None, ignore_if_timedout: bool = False
    ) -> Any:
        """Like `get_next`, for whichever result is ready first. It gives up the oldest."""
        if not self._running:
            raise StopIteration(_EXHAUSTED)
        tickets = {self._last_ref(ticket): ticket for ticket in self._running}
        ready, _ = miniray.wait(list(tickets), timeout=timeout)
        if not ready:
            raise self._time_out(min(self._running), ignore_if_timedout)
        return self._take(tickets[ready[0]])

    def has_free(self) -> bool:
        """Whether an actor is idle and no work is waiting."""
        return bool(self._idle_actors) and not self._pending_submits

    def pop_idle(self) -> Any:
        """Remove an idle actor from the pool and return it. None if there is none."""
        return self._idle_actors.pop() if self.has_free() else None

    def push(self, actor: Any) -> None:
        """Add an actor to the pool."""
        if actor in self._idle_actors or any(actor == busy for busy, _ in self._running.values()):
            raise ValueError("Actor already belongs to current ActorPool")
        self._employ(actor)

    def _start_over(self, fn: Callable[[Any, V], Any], values: Iterable[V]) -> None:
        while self._running:
            self._give_up(next(iter(self._running)))
        for value in values:
            self.submit(fn, value)

    def _results(self, take: Callable[[], Any]) -> Iterator[Any]:
        while self.has_next():
            yield take()

    def _last_ref(self, ticket: int) -> Any:
        _, refs = self._running[ticket]
        return refs[-1] if isinstance(refs, list) else refs

    def _time_out(self, ticket: int, give_up: bool) -> TimeoutError:
        if not give_up:
            return TimeoutError(_TIMED_OUT)
        return TimeoutError(f"{_TIMED_OUT}. The task {self._give_up(ticket)} has been ignored.")

    def _give_up(self, ticket: int) -> Any:
        actor, refs = self._redeem(ticket)
        self._employ(actor)
        return refs

    def _take(self, ticket: int) -> Any:
        actor, refs = self._redeem(ticket)
        try:
            return miniray.get(refs)
        except ActorDiedError:
            actor = None
            raise
        finally:
            if actor is not None:
                self._employ(actor)

    def _redeem(self, ticket: int) -> tuple[Any, Any]:
        self._next_ticket = max(self._next_ticket, ticket + 1)
        return self._running.pop(ticket)

    def _employ(self, actor: Any) -> None:
        self._idle_actors.append(actor)
        while self._pending_submits and self._idle_actors:
            self.submit(*self._pending_submits.popleft())
