"""`put`, `get` and `wait`."""

from __future__ import annotations

import pickle
from typing import Any, TypeVar, overload

from miniray._api import session as _session
from miniray._client import delays, waiting
from miniray._client.client import Client
from miniray._client.refs import ObjectRef, UnownedRef
from miniray._client.scope import process
from miniray._client.streams import ObjectRefGenerator
from miniray._client.values import Failure
from miniray._wire.serialization import name_subject
from miniray.exceptions import GetTimeoutError
from miniray.exceptions._warnings import refuse_as_ray

T = TypeVar("T")
Waitable = TypeVar("Waitable", bound="ObjectRef[Any] | ObjectRefGenerator")

_TIMED_OUT = "Get timed out: some object(s) not ready."
_MIXED_REFS = (
    "Invalid type of object refs. 'object_refs' must be a list of CompiledDAGRefs if there is any"
    " CompiledDAGRef within it."
)
_LONGEST_TIMEOUT = 9e15  # Ray counts milliseconds in 64 bits


class GraphRef:
    """A result of a compiled graph, which `get` asks for its own value."""

    def get(self, timeout: float | None = None) -> Any:
        raise NotImplementedError


def put(value: T, *, _owner: object = None) -> ObjectRef[T]:
    """Store a snapshot of `value`."""
    if type(value) is ObjectRef or _owner is not None:
        if _owner is not None:
            raise ValueError("The `_owner` argument to `ray.put` has been removed from Ray.")
        raise TypeError(
            "Calling 'put' on an ray.ObjectRef is not allowed. To store the ref itself, wrap it in"
            " a list."
        )
    try:
        return (process.scope or _session.scope()).client.put(value)
    except TypeError as error:
        name_subject(error, "the put value")
        raise


@overload
def get(object_refs: ObjectRef[T], *, timeout: float | None = None) -> T: ...
@overload
def get(object_refs: list[ObjectRef[T]], *, timeout: float | None = None) -> list[T]: ...
@overload
def get(object_refs: GraphRef, *, timeout: float | None = None) -> Any: ...
@overload
def get(object_refs: list[Any], *, timeout: float | None = None) -> list[Any]: ...
def get(object_refs: Any, *, timeout: float | None = None) -> Any:
    """The value of a ref, or the values of a list of refs. A call's error is raised here."""
    seconds = None if timeout is None or timeout == -1 else checked_timeout(timeout)
    if type(object_refs) is ObjectRef:
        if object_refs._value is None and not waiting.wait_for_one(object_refs, seconds):
            raise GetTimeoutError(f"{_TIMED_OUT} {delays.explain([object_refs])}")
        return object_refs._client.value_of(object_refs)
    if isinstance(object_refs, ObjectRefGenerator):
        return object_refs
    if not isinstance(object_refs, list):
        if isinstance(object_refs, GraphRef):
            return object_refs.get(timeout)
        _refuse_unowned(object_refs)
        raise ValueError(
            f"Invalid type of object refs, {type(object_refs)}, is given. 'object_refs' must"
            " either be an ObjectRef or a list of ObjectRefs."
        )
    if object_refs and isinstance(object_refs[0], GraphRef):
        if not all(isinstance(ref, GraphRef) for ref in object_refs):
            raise ValueError(_MIXED_REFS)
        return [ref.get(timeout) for ref in object_refs]
    return _get_all(object_refs, seconds)


def checked_timeout(timeout: Any) -> float:
    try:
        if 0 <= timeout < _LONGEST_TIMEOUT:
            return float(timeout)
    except TypeError:
        raise TypeError(f"The 'timeout' argument must be a number, not {timeout!r}.") from None
    if timeout < 0:
        raise ValueError(f"The 'timeout' argument must be nonnegative. Received {timeout}")
    if timeout != timeout:
        refuse_as_ray(ValueError("timeout: cannot convert float NaN to integer."))
        return 0.0
    if timeout != float("inf"):
        refuse_as_ray(OverflowError("timeout: Python int too large to convert to C long."))
    return float("inf")


def _refuse_unowned(ref: object) -> None:
    if isinstance(ref, UnownedRef):
        ref.refuse()


def _get_all(refs: list[ObjectRef[Any]], timeout: float | None) -> list[Any]:
    client = _session.scope().client
    for ref in refs:
        if type(ref) is not ObjectRef:
            _refuse_unowned(ref)
            if any(isinstance(each, GraphRef) for each in refs):
                raise ValueError(_MIXED_REFS)
            raise TypeError(
                f"Attempting to call `get` on the value {ref!r}, which is not an ray.ObjectRef."
            )
        if ref._client is not client:
            client.check_owns(ref)
    if not waiting.wait_for_all(client, refs, timeout):
        raise GetTimeoutError(f"{_TIMED_OUT} {delays.explain(refs)}")
    values: list[Any] = [ref._value for ref in refs]
    kinds = set(map(type, values))
    if kinds == {bytes} and not client.behind[0]:
        try:
            return list(map(pickle.loads, values))
        except Exception:
            pass  # the slow way gives the proper error
    if Failure in kinds:
        failed = [ref for ref in refs if isinstance(ref._value, Failure)]
        for value in values:
            if isinstance(value, Failure):
                value.on_unseen = None
        client.value_of(failed[0])
    return client.values_of(refs)


def wait(
    ray_waitables: list[Waitable],
    *,
    num_returns: int = 1,
    timeout: float | None = None,
    fetch_local: bool = True,
) -> tuple[list[Waitable], list[Waitable]]:
    """Wait until `num_returns` are ready. Returns (ready, the rest), each in the given order.

    In a cluster, `fetch_local` gives this node a copy of those that are ready.
    """
    if not isinstance(ray_waitables, list):
        kinds = "ray.ObjectRef or ray.ObjectRefGenerator"
        single = isinstance(ray_waitables, ObjectRef | ObjectRefGenerator)
        given = f"a single {kinds} {ray_waitables}" if single else type(ray_waitables)
        raise TypeError(f"wait() expected a list of {kinds}, got {given}")
    if timeout is not None:
        timeout = checked_timeout(timeout)
    client = (process.scope or _session.scope()).client
    if not ray_waitables:
        return [], []
    # A loop that passes back the rest is spared checking the same refs again and again.
    refs: Any = ray_waitables if ray_waitables == client.wait_cache.checked else None
    refs = refs or _refs_to_await(client, ray_waitables)
    if not 1 <= num_returns <= len(refs):
        raise ValueError(
            f"Invalid number of objects to return {num_returns}: num_returns cannot be greater"
            " than the number of ray_waitables provided to ray.wait, or less than 1."
        )
    positions = waiting.wait_for_some(client, refs, int(num_returns), timeout)
    if client.behind[0]:
        client.catch_up()
    if client.lineage and fetch_local:
        client.note_copies(refs[position]._value for position in positions)
    ready, rest = [ray_waitables[position] for position in positions], ray_waitables[:]
    if len(positions) == 1:
        del rest[positions[0]]
    elif positions:
        chosen = set(ready)
        rest = [each for each in rest if each not in chosen]
    if refs is ray_waitables:
        client.wait_cache.remember(rest)
    return ready, rest


def _refs_to_await(client: Client, waitables: list[Any]) -> list[ObjectRef[Any]]:
    refs = waitables
    if set(map(type, waitables)) != {ObjectRef}:
        for each in waitables:
            _refuse_unowned(each)
            if not isinstance(each, ObjectRef | ObjectRefGenerator):
                raise TypeError(
                    "wait() expected a list of ray.ObjectRef or ray.ObjectRefGenerator,"
                    f" got list containing {type(each)}"
                )
        refs = [each if type(each) is ObjectRef else each._stream.readiness() for each in waitables]
    if len(set(waitables)) != len(waitables):
        raise ValueError("Wait requires a list of unique ray_waitables.")
    for ref in refs:
        if ref._client is not client:
            client.check_owns(ref)
    return refs
