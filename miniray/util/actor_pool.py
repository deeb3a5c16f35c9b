"""Sharing work among a fixed set of actors."""

from __future__ import annotations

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
        # Subclasses, such as Flower's, read and write these under Ray's names.
        self._idle_actors = list(actors)
        self._pending_submits: list[tuple[Callable[..., Any], Any]] = []
        self._index_to_future: dict[int, Any] = {}  # a future is a ref, or a list of refs
        self._future_to_actor: dict[Any, tuple[int, Any]] = {}  # with its index
        self._next_task_index = 0
        self._next_return_index = 0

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
        future, index = fn(self._idle_actors[-1], value), self._next_task_index
        self._future_to_actor[_key(future)] = index, self._idle_actors.pop()
        self._index_to_future[index] = future
        self._next_task_index += 1

    def has_next(self) -> bool:
        """Whether a call has been made whose result has not been taken."""
        return bool(self._future_to_actor)

    def get_next(self, timeout: float | None = None, ignore_if_timedout: bool = False) -> Any:
        """The next result in order of submission.

        After `timeout` seconds it raises TimeoutError, and with `ignore_if_timedout` gives that
        result up.
        """
        if not self.has_next():
            raise StopIteration(_EXHAUSTED)
        if self._next_return_index not in self._index_to_future:
            raise ValueError("It is not allowed to call get_next() after get_next_unordered().")
        future = self._index_to_future[self._next_return_index]
        if timeout is not None:
            ready, _ = miniray.wait([_last_ref(future)], timeout=timeout)
            if not ready:
                raise self._time_out(future, ignore_if_timedout)
        return self._take(future)

    def get_next_unordered(
        self, timeout: float | None = None, ignore_if_timedout: bool = False
    ) -> Any:
        """Like `get_next`, for whichever result is ready first. It gives up the oldest."""
        if not self.has_next():
            raise StopIteration(_EXHAUSTED)
        futures = {_last_ref(future): future for future in self._future_to_actor}
        ready, _ = miniray.wait(list(futures), timeout=timeout)
        if not ready:
            raise self._time_out(next(iter(futures.values())), ignore_if_timedout)
        return self._take(futures[ready[0]])

    def has_free(self) -> bool:
        """Whether an actor is idle and no work is waiting."""
        return bool(self._idle_actors) and not self._pending_submits

    def pop_idle(self) -> Any:
        """Remove an idle actor from the pool and return it. None if there is none."""
        return self._idle_actors.pop() if self.has_free() else None

    def push(self, actor: Any) -> None:
        """Add an actor to the pool."""
        if actor in [*self._idle_actors, *(busy for _, busy in self._future_to_actor.values())]:
            raise ValueError("Actor already belongs to current ActorPool")
        self._return_actor(actor)

    def _start_over(self, fn: Callable[[Any, V], Any], values: Iterable[V]) -> None:
        while self._future_to_actor:
            self._return_actor(self._forget(next(iter(self._future_to_actor))))
        for value in values:
            self.submit(fn, value)

    def _results(self, take: Callable[[], Any]) -> Iterator[Any]:
        while self.has_next():
            yield take()

    def _time_out(self, future: Any, give_up: bool) -> TimeoutError:
        if not give_up:
            return TimeoutError(_TIMED_OUT)
        self._return_actor(self._forget(future))
        return TimeoutError(f"{_TIMED_OUT}. The task {future} has been ignored.")

    def _take(self, future: Any) -> Any:
        actor, is_alive = self._forget(future), True
        try:
            return miniray.get(list(future) if isinstance(future, tuple) else future)
        except ActorDiedError:
            is_alive = False
            raise
        finally:
            self._return_actor(actor, is_alive=is_alive)

    def _forget(self, future: Any) -> Any:
        """Gives the actor that the call was made on."""
        index, actor = self._future_to_actor.pop(_key(future))
        self._index_to_future.pop(index, None)
        self._next_return_index = max(self._next_return_index, index + 1)
        return actor

    def _return_actor(self, actor: Any, is_alive: bool = True) -> None:
        if is_alive:
            self._idle_actors.append(actor)
        if self._pending_submits and self._idle_actors:
            self.submit(*self._pending_submits.pop(0))


def _key(future: Any) -> Any:
    return tuple(future) if isinstance(future, list) else future


def _last_ref(future: Any) -> Any:
    return future[-1] if isinstance(future, list | tuple) else future
