"""A first-in, first-out queue that any process can use."""

from __future__ import annotations

import asyncio
import contextlib
import queue
from collections.abc import Iterable
from typing import Any

import miniray

__all__ = ["Empty", "Full", "Queue"]


class Empty(queue.Empty):
    """The queue had no item to give in the time allowed."""


class Full(queue.Full):
    """The queue had no room in the time allowed."""


class Queue:
    """A queue of at most `maxsize` items, or of any number if that is 0. Pass it to any call.

    The items live in an actor, which is made with `actor_options`.
    """

    def __init__(self, maxsize: int = 0, actor_options: dict[str, Any] | None = None) -> None:
        self.maxsize = maxsize
        self.actor: Any = _RemoteQueue.options(**(actor_options or {})).remote(maxsize)

    def __len__(self) -> int:
        return self.size()

    def size(self) -> int:
        return miniray.get(self._live_actor().qsize.remote())

    def qsize(self) -> int:
        return self.size()

    def empty(self) -> bool:
        return miniray.get(self._live_actor().empty.remote())

    def full(self) -> bool:
        return miniray.get(self._live_actor().full.remote())

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        """Add an item. Raises Full if there is no room: at once, or if `block`, after `timeout`."""
        miniray.get(self._live_actor().put.remote(item, _patience(block, timeout)))

    async def put_async(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        await self._live_actor().put.remote(item, _patience(block, timeout))

    def put_nowait(self, item: Any) -> None:
        self.put(item, block=False)

    def put_nowait_batch(self, items: Iterable[Any]) -> None:
        """Add all the items in order, or add none and raise Full."""
        if not isinstance(items, Iterable):
            raise TypeError("Argument 'items' must be an Iterable")
        miniray.get(self._live_actor().put_nowait_batch.remote(list(items)))

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        """Take an item. Raises Empty if there is none: at once, or if `block`, after `timeout`."""
        return miniray.get(self._live_actor().get.remote(_patience(block, timeout)))

    async def get_async(self, block: bool = True, timeout: float | None = None) -> Any:
        return await self._live_actor().get.remote(_patience(block, timeout))

    def get_nowait(self) -> Any:
        return self.get(block=False)

    def get_nowait_batch(self, num_items: int) -> list[Any]:
        """Take the first `num_items` items, or take none and raise Empty."""
        if not isinstance(num_items, int):
            raise TypeError("Argument 'num_items' must be an int")
        if num_items < 0:
            raise ValueError("'num_items' must be nonnegative")
        return miniray.get(self._live_actor().get_nowait_batch.remote(num_items))

    def shutdown(self, force: bool = False, grace_period_s: float = 5) -> None:
        """End the actor: at once if `force`, else after its calls or `grace_period_s` seconds."""
        if self.actor is None:
            return
        if not force:
            ending = self.actor.__ray_terminate__.remote()
            force = not miniray.wait([ending], timeout=grace_period_s)[0]
        if force:
            miniray.kill(self.actor, no_restart=True)
        self.actor = None

    def _live_actor(self) -> Any:
        if self.actor is None:
            raise RuntimeError("The queue has been shut down.")
        return self.actor


def _patience(block: bool, timeout: float | None) -> float | None:
    if not block:
        return 0
    if timeout is not None and timeout < 0:
        raise ValueError("'timeout' must be a non-negative number")
    return timeout


class _QueueActor:
    """Its names are Ray's, because libraries call `Queue.actor` directly and extend this class."""

    def __init__(self, maxsize: int) -> None:
        self.maxsize = maxsize
        self.queue: asyncio.Queue[Any] = asyncio.Queue(maxsize)

    def qsize(self) -> int:
        return self.queue.qsize()

    def empty(self) -> bool:
        return self.queue.empty()

    def full(self) -> bool:
        return self.queue.full()

    async def put(self, item: Any, timeout: float | None = None) -> None:
        if not self.queue.full():
            return self.queue.put_nowait(item)
        if timeout != 0:
            with contextlib.suppress(asyncio.TimeoutError):
                return await asyncio.wait_for(self.queue.put(item), timeout)
        raise Full

    async def get(self, timeout: float | None = None) -> Any:
        if not self.queue.empty():
            return self.queue.get_nowait()
        if timeout != 0:
            with contextlib.suppress(asyncio.TimeoutError):
                return await asyncio.wait_for(self.queue.get(), timeout)
        raise Empty

    def put_nowait(self, item: Any) -> None:
        self.queue.put_nowait(item)

    def get_nowait(self) -> Any:
        return self.queue.get_nowait()

    def put_nowait_batch(self, items: list[Any]) -> None:
        size = self.queue.qsize()
        if 0 < self.maxsize < size + len(items):
            raise Full(
                f"Cannot add {len(items)} items to queue of size {size} and maxsize {self.maxsize}."
            )
        for item in items:
            self.queue.put_nowait(item)

    def get_nowait_batch(self, num_items: int) -> list[Any]:
        size = self.queue.qsize()
        if size < num_items:
            raise Empty(f"Cannot get {num_items} items from queue of size {size}.")
        return [self.queue.get_nowait() for _ in range(num_items)]


_RemoteQueue: Any = miniray.remote(_QueueActor)
