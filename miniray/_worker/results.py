"""Turning what a call returned or raised into its reply."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
import traceback
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from miniray._client import codec
from miniray._client.client import Client
from miniray._client.refs import ObjectRef, new_ref
from miniray._client.streams import DynamicObjectRefGenerator
from miniray._client.values import Failure, Value, payload_of
from miniray._wire import calls, messages, pickling
from miniray._wire.framing import pack_plain
from miniray._wire.inspection import show
from miniray._wire.payloads import Payload, ids_in
from miniray.exceptions import RayTaskError

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LONGEST_REPR = 200


class Unsent(NamedTuple):
    """Results that only this process holds, so that dropping them frees them.

    `hand_over` binds the caller to release them. So it comes last, once nothing can cancel the
    call or replace its reply.
    """

    kind: int
    values: list[Value]

    def hand_over(self, client: Client, caller: int, call: int) -> bytes:
        results = [deliverable(client, caller, value) for value in self.values]
        if self.kind == calls.RESULT:
            return pack_plain((calls.RESULT, call, *results[0]))
        return pack_plain((calls.RESULTS, call, results, None))


def deliverable(client: Client, caller: int, value: Value) -> tuple[Payload, int]:
    """The payload, and the anchor by which the caller already holds what it mentions."""
    payload = payload_of(value)
    contents = ids_in(payload)
    if not contents:
        return payload, 0
    client.share(value)
    anchor = client.next_id()
    client.ask(messages.HandOver(anchor, caller, contents))
    return payload, anchor


def shape(client: Client, routine: calls.Routine, value: Any) -> Unsent:
    """The results of a call that does not stream."""
    count = routine.returns
    if count == calls.DYNAMIC:
        value = DynamicObjectRefGenerator(_put_each(client, routine, value))
    if count > 0 and inspect.isgenerator(value):
        return Unsent(calls.RESULTS, _drain(client, routine, value))
    if count < 2:
        return Unsent(calls.RESULT, [codec.encode(client, value if count else None)])
    if len(value) != count:
        raise ValueError(f"Task returned {len(value)} objects, but num_returns={count}.")
    return Unsent(calls.RESULTS, [codec.encode(client, item) for item in value])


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


def _drain(client: Client, routine: calls.Routine, items: Iterator[Any]) -> list[Value]:
    """What was yielded before an error stays good; the remaining refs get the error."""
    count = routine.returns
    results: list[Value] = []
    try:
        for item in items:
            if len(results) == count:
                raise ValueError(f"Task returned more than num_returns={count} objects.")
            results.append(codec.encode(client, item))
        if len(results) < count:
            raise ValueError(f"Task returned {len(results)} objects, but num_returns={count}.")
    except Exception as error:
        results += [Failure.of(task_error(error, routine.name))] * (count - len(results))
    return results


def task_error(error: BaseException, name: str, instance: object = None) -> RayTaskError:
    frames = vars(BaseException)["__traceback__"].__get__(error)
    while frames and frames.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        frames = frames.tb_next
    trace = _format_trace(error, frames)
    cause = vars(error).get("cause", error) if issubclass(type(error), RayTaskError) else error
    if frames and name.endswith(".__init__") and frames.tb_frame.f_code.co_name == "__init__":
        frame = frames.tb_frame  # the only way to an instance whose constructor failed
        instance = frame.f_locals.get(next(iter(frame.f_code.co_varnames), ""))
    described = None
    with contextlib.suppress(Exception, SystemExit):
        described = None if instance is None else repr(instance)
    return RayTaskError(name, trace, cause, actor_repr=described)


def own_repr(instance: object) -> str:
    """As on Ray, an actor is listed by its `__repr__` if its class has one."""
    with contextlib.suppress(Exception, SystemExit):
        if type(instance).__repr__ is not object.__repr__:
            return repr(instance)[:_LONGEST_REPR]
    return ""


def _format_trace(error: BaseException, frames: types.TracebackType | None) -> str:
    try:
        return "".join(traceback.format_exception(type(error), error, frames))
    except (Exception, SystemExit):  # that ran the error's own code
        return f"{''.join(traceback.format_tb(frames))}{type(error).__name__}: {show(error)}\n"


def should_retry(error: BaseException, retry_on: bool | bytes) -> bool:
    if not isinstance(retry_on, bytes):
        return retry_on and issubclass(type(error), Exception)
    try:
        return isinstance(error, pickling.load_error_classes(retry_on))
    except BaseException as problem:  # loading runs the user's code
        print(f"retry_exceptions cannot be checked here: {show(problem)}", file=sys.stderr)
        return False
