"""Futures for remote values."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from miniray._client.scope import current_scope
from miniray._wire import ids
from miniray._wire.id_types import JobID, TaskID
from miniray._wire.serialization import Tracked
from miniray.exceptions import RaySystemError

if TYPE_CHECKING:
    import asyncio
    import concurrent.futures

    from miniray._client.call import Call
    from miniray._client.client import Client
    from miniray._client.objects import Hold
    from miniray._client.values import Value

R = TypeVar("R", covariant=True)

_NIL = b"\xff" * ids.FULL_SIZE


class ObjectRef(Tracked, Generic[R]):
    """A value that may not be ready yet. `get` it, await it, or pass it to another call.

    A process has one ObjectRef per object, so identity is equality, and Python's own reference
    count is the local one.
    """

    __slots__ = ("__weakref__", "_call", "_client", "_hold", "_id", "_value", "_watchers")

    _client: Client
    _id: int
    _value: Value | None
    _call: Call | None  # the unfinished call of this process that will give the value
    _hold: Hold | None
    _watchers: list[Callable[[], object]] | None

    def __new__(cls, binary: bytes) -> ObjectRef[Any]:
        """The ref whose `binary()` this is."""
        if not isinstance(binary, bytes):
            raise TypeError(f"Unsupported type: {type(binary)}")
        if len(binary) != cls.size():
            raise ValueError(f"ID string needs to have length {cls.size()}, got {len(binary)}")
        scope = current_scope()
        id_ = ids.from_binary(binary, scope.client.settings.session) if scope else None
        if scope and id_ is not None:
            return scope.client.objects.adopt([id_])[0]
        ref = object.__new__(UnownedRef)
        ref._binary = binary
        return ref

    @classmethod
    def nil(cls) -> ObjectRef[Any]:
        return cls(_NIL)

    @classmethod
    def from_random(cls) -> ObjectRef[Any]:
        return cls(os.urandom(cls.size()))

    @classmethod
    def from_binary(cls, binary: bytes) -> ObjectRef[Any]:
        return cls(binary)

    @classmethod
    def from_hex(cls, hex_id: str) -> ObjectRef[Any]:
        return cls(bytes.fromhex(hex_id))

    @staticmethod
    def size() -> int:
        return ids.FULL_SIZE

    def binary(self) -> bytes:
        self._client.objects.refs[self._id] = self
        return ids.object_binary(self._id, self._client.settings.session)

    def hex(self) -> str:
        return self.binary().hex()

    def is_nil(self) -> bool:
        return self.binary() == _NIL

    def task_id(self) -> TaskID:
        """The id of the call, if this is its first or only result."""
        return TaskID(self.binary()[: TaskID.size()])

    def job_id(self) -> JobID:
        return JobID.from_int(self._client.job.number)

    def future(self) -> concurrent.futures.Future[R]:
        """A standard future for the value."""
        return self._client.callbacks.future(self)

    def as_future(self) -> asyncio.Future[R]:
        import asyncio

        return asyncio.wrap_future(self.future())

    def __await__(self) -> Generator[Any, None, R]:
        return self._client.callbacks.value(self).__await__()

    def _on_completed(self, callback: Callable[[Any], object]) -> ObjectRef[R]:
        """Call back with the value, or with the error."""
        self._client.callbacks.on_completed(self, callback)
        return self

    def __repr__(self) -> str:
        return f"ObjectRef({self.hex()})"

    def __copy__(self) -> ObjectRef[R]:
        return self

    def __deepcopy__(self, _: object) -> ObjectRef[R]:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """The runtime cannot follow a ref that user code pickles, so it keeps the object."""
        self._client.objects.pin(self)
        return ObjectRef, (self.binary(),)

    def _reduce_tracked(self) -> tuple[Any, ...]:
        self._client.objects.refs[self._id] = self
        return _known_ref, (self._id,)


class UnownedRef(ObjectRef[Any]):
    """An id that this run did not make. It compares and prints, and names no object."""

    __slots__ = ("_binary",)

    _binary: bytes

    def binary(self) -> bytes:
        return self._binary

    def refuse(self) -> NoReturn:
        raise ValueError(f"{self} does not belong to this run of miniray: its owner is unknown.")

    _client = _call = _value = property(refuse)

    def job_id(self) -> JobID:
        return self.task_id().job_id()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UnownedRef) and other._binary == self._binary

    def __hash__(self) -> int:
        return hash(self._binary)

    def __reduce__(self) -> tuple[Any, ...]:
        return ObjectRef, (self._binary,)

    def _reduce_tracked(self) -> NoReturn:
        self.refuse()


def new_ref(client: Client, id_: int, value: Value | None, call: Call | None) -> ObjectRef[Any]:
    ref: ObjectRef[Any] = object.__new__(ObjectRef)
    ref._client = client
    ref._id = id_
    ref._value = value
    ref._call = call
    ref._hold = ref._watchers = None
    return ref


def _known_ref(id_: int) -> ObjectRef[Any]:
    return _running_client().objects.refs[id_]


def _running_client() -> Client:
    scope = current_scope()
    if scope is None:
        raise RaySystemError("An ObjectRef cannot be rebuilt before init().")
    return scope.client
