"""Between Python objects and the values that refs hold."""

from __future__ import annotations

import pickle
import traceback
from typing import TYPE_CHECKING, Any

from miniray._client.values import Failure, Parcel, Value
from miniray._store import copying
from miniray._store.arena import aligned_copy
from miniray._wire import inspection, messages, serialization, tensors
from miniray._wire.payloads import ALIGNMENT, INLINE_LIMIT
from miniray._wire.serialization import Pickled
from miniray.exceptions import ObjectStoreFullError, RayError, RaySystemError, RayTaskError

if TYPE_CHECKING:
    from miniray._client.client import Client

tensors.copy_in_parallel = copying.copy


def wrap(client: Client, pickled: Pickled) -> Parcel:
    """Take the snapshot: inline if it is small, otherwise in the arena."""
    refs = pickled.refs
    ref_ids = [ref._id for ref in dict.fromkeys(refs)] if refs else ()
    for ref in refs:
        client.check_owns(ref)
    if pickled.size < INLINE_LIMIT:
        return Parcel((b"".join(pickled.chunks), pickled.sizes, ref_ids, 0), refs, refs)
    client.check_open()
    objects = client.objects
    objects.release_dropped()
    block = objects.hold(client.next_id())
    place = client.ask(messages.Allocate(block.id, pickled.size))
    if isinstance(place, str):
        client.collect_garbage()
        place = client.ask(messages.Allocate(block.id, pickled.size))
    if isinstance(place, str):
        raise ObjectStoreFullError(place)
    objects.granted(block.id)
    offset, warm = place
    try:
        client.arena.write(offset, pickled.chunks, warm, block)
    except OSError as error:
        raise ObjectStoreFullError(f"Could not store {pickled.size:,} bytes: {error}") from error
    return Parcel((offset, pickled.sizes, ref_ids, block.id), (refs, block), refs)


def encode(client: Client, value: object) -> bytes | Parcel:
    try:
        pickled = serialization.dump(value)
    except TypeError as error:
        inspection.explain(error, f"the value {inspection.show(value)}", value)
        raise
    return pickled if isinstance(pickled, bytes) else wrap(client, pickled)


def decode(client: Client, value: Value, private: bool = False) -> Any:
    """A fresh copy of the object, apart from its arrays unless `private`. A failure is raised."""
    try:
        if isinstance(value, bytes):
            return pickle.loads(value)
        if not isinstance(value, Failure):
            return _unwrap(client, value, private)
    except RayError:
        raise
    except Exception as error:
        raise RaySystemError(error, traceback.format_exc()) from error
    raise value.error()


def _unwrap(client: Client, parcel: Parcel, private: bool) -> Any:
    body, sizes, ref_ids, block = parcel.payload
    refs = client.objects.adopt(ref_ids) if ref_ids else None
    if block:
        client.note_copies([parcel])
        view = client.arena.view(body, sum(sizes) + ALIGNMENT * len(sizes), parcel.keeps)
    else:
        view = aligned_copy(body) if len(sizes) > 1 else memoryview(body)
    result = serialization.load(view, sizes, private)
    del refs  # the pickle looks them up by id, so they had to live until here
    if issubclass(type(result), RayError):  # Ray cannot tell a stored error from a failure
        raise result.as_instanceof_cause() if isinstance(result, RayTaskError) else result
    return result
