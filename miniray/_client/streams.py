"""The caller's side of a generator task."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from miniray._client import waiting
from miniray._client.refs import ObjectRef, new_ref
from miniray._client.values import Failure, Value
from miniray._wire import messages

if TYPE_CHECKING:
    from miniray._client.call import Call


class Stream:
    def __init__(self, call: Call) -> None:
        self.client = call.target.client
        self.completion = call.ref
        self._throttled = call.target.routine.backpressure > 0
        self._items: dict[int, ObjectRef[Any]] = {}
        self._taken = 0
        self._error_taken = False
        self._abandoned = False
        self._change: ObjectRef[Any] | None = None

    def add(self, index: int, value: Value) -> None:
        """A retried generator starts again, so an index may come twice."""
        if index < self._taken or self._abandoned:
            self._report_progress()
        elif index not in self._items:
            self._items[index] = new_ref(self.client, self.client.next_id(), value, None)
        self.signal_change()

    def signal_change(self) -> None:
        if (change := self._change) is not None and change._value is None:
            self.client.resolve(change, b"")

    def readiness(self) -> ObjectRef[Any]:
        """A ref that is resolved when `take` has an item or the stream has ended."""
        with self.client.lock:
            change = self._change
            if change is None or change._value is not None:  # first, so that no item is missed
                change = self._change = new_ref(self.client, 0, None, self.completion._call)
            if self._taken in self._items:
                return self._items[self._taken]
            return change if self.completion._value is None else self.completion

    @property
    def exhausted(self) -> bool:
        outcome = self.completion._value
        if outcome is None or self._taken in self._items:
            return False
        return self._error_taken or not isinstance(outcome, Failure)

    def take(self) -> ObjectRef[Any] | None:
        with self.client.lock:
            if self._taken in self._items:
                self._taken += 1
                self._report_progress()
                return self._items.pop(self._taken - 1)
            if isinstance(self.completion._value, Failure) and not self._error_taken:
                self._error_taken = True
                return self.completion
            self._report_progress()  # again, in case Ctrl-C cut the last report short
            return None

    def abandon(self) -> None:
        self._abandoned = True
        self._items.clear()
        self._report_progress()

    def _report_progress(self) -> None:
        call = self.completion._call
        if self._throttled and call and call.peer:
            count = sys.maxsize if self._abandoned else self._taken
            self.client.tell(messages.Consumed(call.peer.worker, call.id, count))


class ObjectRefGenerator:
    """Yields a ref for each item of a remote generator, as it comes. An error is a last ref."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def __iter__(self) -> ObjectRefGenerator:
        return self

    def _next_sync(self, timeout_s: float | None = None) -> ObjectRef[Any]:
        """The next ref, or the nil ref if none comes in time."""
        if timeout_s is not None and timeout_s < 0:
            timeout_s = None
        stream = self._stream
        while (ref := stream.take()) is None:
            if stream.exhausted:
                raise StopIteration
            if not waiting.wait_for_one(stream.readiness(), timeout_s):
                return ObjectRef.nil()
        return ref

    __next__ = _next_sync

    def __aiter__(self) -> ObjectRefGenerator:
        return self

    async def __anext__(self) -> ObjectRef[Any]:
        stream = self._stream
        while (ref := stream.take()) is None:
            if stream.exhausted:
                raise StopAsyncIteration
            await stream.client.callbacks.ready(stream.readiness())
        return ref

    async def _next_async(self, timeout_s: float | None = None) -> ObjectRef[Any]:
        import asyncio

        if timeout_s is None or timeout_s < 0 or self.next_ready() or self.is_finished():
            return await self.__anext__()
        try:
            return await asyncio.wait_for(self.__anext__(), timeout_s)
        except asyncio.TimeoutError:
            return ObjectRef.nil()

    def _unsupported(self, *_: object) -> NoReturn:
        raise NotImplementedError(
            "A remote generator can only be iterated. To stop it, call `ray.cancel(gen)`."
        )

    send = throw = close = asend = athrow = aclose = _unsupported

    def completed(self) -> ObjectRef[None]:
        """Ready when the generator has ended; `get` raises its error."""
        return self._stream.completion

    _generator_ref = property(completed)

    def next_ready(self) -> bool:
        """Whether `next` would give a ref without waiting."""
        self._stream.client.board.pump_now()
        return self._stream.readiness()._value is not None and not self._stream.exhausted

    def is_finished(self) -> bool:
        """Whether the generator has ended and every ref has been taken."""
        self._stream.client.board.pump_now()
        return self._stream.exhausted

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "You cannot return or pass a generator to other task."
            " Serializing a ObjectRefGenerator is not allowed."
        )

    def __del__(self) -> None:
        stream = getattr(self, "_stream", None)  # Ctrl-C may have cut `__init__` short
        if stream and not stream.client.closed and stream.completion._value is None:
            stream.client.steward.post(stream.abandon)


class DynamicObjectRefGenerator:
    """The value of a call with `num_returns="dynamic"`: the refs of all that it yielded."""

    def __init__(self, refs: list[ObjectRef[Any]]) -> None:
        self._refs = refs

    def __iter__(self) -> Iterator[ObjectRef[Any]]:
        while self._refs:
            yield self._refs.pop(0)

    def __len__(self) -> int:
        return len(self._refs)
