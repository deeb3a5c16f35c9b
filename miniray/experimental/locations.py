"""On which nodes objects are."""

from __future__ import annotations

import pickle
from typing import Any

from miniray._client.client import Client
from miniray._client.refs import ObjectRef
from miniray._client.scope import current_scope
from miniray._client.values import Failure, Parcel
from miniray._wire import ids, messages
from miniray._wire.payloads import block_of
from miniray.exceptions import OwnerDiedError

Location = dict[str, Any]


def get_object_locations(
    obj_refs: list[ObjectRef[Any]], timeout_ms: int = -1
) -> dict[ObjectRef[Any], Location]:
    """Each object's `node_ids` and `object_size`. One whose owner has died is left out.

    A pending object has neither, and a small result is on no node. The answer needs no waiting.
    """
    scope = current_scope()
    if scope is None:
        raise RuntimeError("Ray hasn't been initialized.")
    client = scope.client
    for ref in obj_refs:
        if not isinstance(ref, ObjectRef):
            raise TypeError(f"Expected a list of ObjectRefs, not one that holds {type(ref)}.")
        client.check_owns(ref)
    client.objects.request(obj_refs)
    return {ref: _locate(client, ref) for ref in obj_refs if not _has_lost_its_owner(ref)}


def get_local_object_locations(obj_refs: list[ObjectRef[Any]]) -> dict[ObjectRef[Any], Location]:
    """The same as `get_object_locations`."""
    return get_object_locations(obj_refs)


def _has_lost_its_owner(ref: ObjectRef[Any]) -> bool:
    if not isinstance(ref._value, Failure):
        return False
    pickled: Any = ref._value.payload[0]
    return isinstance(pickle.loads(pickled), OwnerDiedError)


def _locate(client: Client, ref: ObjectRef[Any]) -> Location:
    value, size, stored, spilled = ref._value, None, 0, False
    if isinstance(value, Parcel):
        offset, sizes, *_ = value.payload
        size, stored = sum(sizes), block_of(value.payload)
        spilled = bool(stored) and offset >= client.arena.memory.end
    elif isinstance(value, bytes):
        size = len(value)
    if size and not stored and ref._id & ids.PUT:  # Ray stores whatever is put, however small
        stored = ref._id
    [nodes] = client.ask(messages.Locate([stored])) if stored else [[]]
    return {"node_ids": list(nodes), "object_size": size, "did_spill": spilled}
