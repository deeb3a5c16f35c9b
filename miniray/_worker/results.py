"""Turning what a call returned or raised into its reply."""

from __future__ import annotations

import contextlib
import inspect
import os
import pickle
import traceback
from collections.abc import Iterator
from typing import Any

from miniray._client import codec
from miniray._client.client import Client
from miniray._client.refs import ObjectRef, new_ref
from miniray._client.streams import DynamicObjectRefGenerator
from miniray._client.values import Failure, Parcel
from miniray._wire import calls, messages
from miniray._wire.framing import pack
from miniray._wire.payloads import Payload, failure_payload, ids_in
from miniray.exceptions import RayTaskError

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NONE = pickle.dumps(None)


def deliverable(client: Client, caller: int, value: object) -> tuple[Payload, int]:
    """The payload, and the anchor by which the caller already holds what it mentions."""
    return _hand_over(client, caller, _NONE if value is None else codec.encode(client, value))


def _hand_over(client: Client, caller: int, encoded: bytes | Parcel) -> tuple[Payload, int]:
    if isinstance(encoded, bytes):
        return encoded, 0
    contents = ids_in(encoded.payload)
    if not contents:
        return encoded.payload, 0
    client.objects.share(encoded)
    anchor = client.next_id()
    client.head.ask(messages.HandOver(anchor, caller, contents))
    return encoded.payload, anchor


def shaped_reply(
    client: Client, caller: int, call: int, routine: calls.Routine, value: Any
) -> bytes:
    """The reply of a call that does not stream."""
    count = routine.returns
    if count == calls.DYNAMIC:
        value = DynamicObjectRefGenerator(_put_each(client, routine, value))
    if count > 0 and inspect.isgenerator(value):
        results = _drain(client, caller, routine, value)
    elif count < 2:
        return pack((calls.RESULT, call, *deliverable(client, caller, value if count else None)))
    elif len(value) != count:
        raise ValueError(f"Task returned {len(value)} objects, but num_returns={count}.")
    else:
        encoded = [codec.encode(client, item) for item in value]
        results = [_hand_over(client, caller, item) for item in encoded]
    return pack((calls.RESULTS, call, results, None))


def _put_each(client: Client, routine: calls.Routine, items: object) -> list[ObjectRef[Any]]:
    """An error is one last ref."""
    if not inspect.isgenerator(items):
        raise ValueError('A call with num_returns="dynamic" must return a generator.')
    refs = []
    try:
        for item in items:
            refs.append(client.put(item))
    except Exception as error:
        if should_retry(error, routine.retry_on):
            raise
        failure = Failure.of(task_error(error, routine.name))
        refs.append(new_ref(client, client.next_id(), failure, None))
    return refs


def _drain(
    client: Client, caller: int, routine: calls.Routine, items: Iterator[Any]
) -> list[tuple[Payload, int]]:
    """What was yielded before an error stays good; the remaining refs get the error."""
    count = routine.returns
    results: list[tuple[Payload, int]] = []
    try:
        for item in items:
            if len(results) == count:
                raise ValueError(f"Task returned more than num_returns={count} objects.")
            results.append(deliverable(client, caller, item))
        if len(results) < count:
            raise ValueError(f"Task returned {len(results)} objects, but num_returns={count}.")
    except Exception as error:
        failure = failure_payload(task_error(error, routine.name))
        results += [(failure, 0)] * (count - len(results))
    return results


def task_error(error: BaseException, name: str, instance: object = None) -> RayTaskError:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        frames = frames.tb_next
    trace = "".join(traceback.format_exception(type(error), error, frames))
    cause = error.cause if isinstance(error, RayTaskError) else error
    described = None
    with contextlib.suppress(Exception):
        described = None if instance is None else repr(instance)
    return RayTaskError(name, trace, cause, actor_repr=described)


def should_retry(error: BaseException, retry_on: bool | bytes) -> bool:
    if isinstance(retry_on, bytes):
        return isinstance(error, pickle.loads(retry_on))
    return retry_on and isinstance(error, Exception)
