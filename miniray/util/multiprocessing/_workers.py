"""A pool's processes: what they run, and when they are replaced."""

from __future__ import annotations

import pickle
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from typing import Any

import miniray

Ref = miniray.ObjectRef[list[Any]]


class PoolTaskError(Exception):
    """Stands in for the result of a call that raised `underlying`."""

    def __init__(self, underlying: Exception) -> None:
        super().__init__(underlying)
        self.underlying = underlying
        self._trace = "".join(traceback.format_tb(underlying.__traceback__))


class _PoolActor:
    def __init__(
        self, initializer: Callable[..., object] | None, initargs: Iterable[Any], after: list[Ref]
    ) -> None:
        if after:
            miniray.wait(after)
        if initializer is not None:
            initializer(*initargs)

    def ping(self) -> None:
        pass

    def run(
        self, func: Callable[..., Any], items: Iterable[Any], kwargs: dict[str, Any] | None
    ) -> list[Any]:
        """Each item is the sole argument or, if there are `kwargs`, the positional arguments."""
        results = []
        for item in items:
            try:
                results.append(func(item) if kwargs is None else func(*item, **kwargs))
            except Exception as error:
                results.append(PoolTaskError(error))
        return results

    def run_before(self, deadline: float, pickled_func: bytes, items: list[Any]) -> list[Any]:
        """There are no results if it is too late to start."""
        if time.monotonic() > deadline:
            return []
        return self.run(pickle.loads(pickled_func), items, None)


PoolActor: Any = miniray.remote(num_cpus=0)(_PoolActor)


class Workers:
    """A row of slots, each with one actor at work. Any thread may use it."""

    def __init__(
        self,
        size: int,
        initializer: Callable[..., object] | None,
        initargs: Iterable[Any],
        chunks_per_actor: int | None,
        options: dict[str, Any],
    ) -> None:
        self.size = size
        self._actor_class = PoolActor.options(**options)
        self._setup = initializer, tuple(initargs)
        self.chunks_per_actor = chunks_per_actor
        self._in_step = not (chunks_per_actor or {"max_concurrency", "max_restarts"} & {*options})
        self._lock = threading.RLock()
        self._stopped = False
        self._leaving: dict[Ref, Any] = {}  # ready when the actor has ended -> the actor
        self._chunks_given = [0] * size
        self._actors = [self._actor_class.remote(*self._setup, []) for _ in range(size)]
        try:
            miniray.get([actor.ping.remote() for actor in self._actors])
        except BaseException:
            self.kill()
            raise

    def run(
        self,
        slot: int,
        func: Callable[..., Any],
        items: Iterable[Any],
        kwargs: dict[str, Any] | None = None,
    ) -> Ref:
        if not self.chunks_per_actor:
            return self._actors[slot].run.remote(func, items, kwargs)
        with self._lock:
            ref = self._actors[slot].run.remote(func, items, kwargs)
            self._chunks_given[slot] += 1
            if self._chunks_given[slot] == self.chunks_per_actor and not self._stopped:
                self._replace(slot)
            return ref

    def can_run_before(self, func: miniray.ObjectRef[Any]) -> bool:
        """Whether the function is a small pickle, and each slot runs its calls once and in turn."""
        return self._in_step and isinstance(func._value, bytes)

    def run_before(self, deadline: float, slot: int, func: Any, items: list[Any]) -> Ref:
        return self._actors[slot].run_before.remote(deadline, func._value, items)

    def stop(self) -> None:
        """Let each actor end after the work that it has been given."""
        with self._lock:
            if not self._stopped:
                self._stopped = True
                for actor in self._actors:
                    self._dismiss(actor)

    def kill(self) -> None:
        with self._lock:
            self.stop()
            # Newest first, or a successor would start its work when its predecessor dies.
            for actor in reversed(self._leaving.values()):
                miniray.kill(actor)

    def join(self) -> None:
        with self._lock:
            self.stop()
            endings = list(self._leaving)
        if endings:
            miniray.wait(endings, num_returns=len(endings))
        with self._lock:
            self._leaving.clear()

    def _replace(self, slot: int) -> None:
        """The successor waits its turn, so that no more than `size` actors work at once."""
        if self._leaving:
            ended, _ = miniray.wait(list(self._leaving), num_returns=len(self._leaving), timeout=0)
            for ending in ended:
                del self._leaving[ending]
        ending = self._dismiss(self._actors[slot])
        self._actors[slot] = self._actor_class.remote(*self._setup, [ending])
        self._chunks_given[slot] = 0

    def _dismiss(self, actor: Any) -> Ref:
        ending: Ref = actor.__ray_terminate__.remote()
        self._leaving[ending] = actor
        return ending
