"""What this process says of its calls, its refs and its stacks, when it is asked."""

from __future__ import annotations

import gc
import traceback
from typing import TYPE_CHECKING, Any

from miniray._client import output, stacks
from miniray._client.actors import Channel
from miniray._client.call import Call
from miniray._client.observer import END, Called, Run
from miniray._client.refs import ObjectRef
from miniray._client.values import Parcel, Value
from miniray._wire import messages, records
from miniray._wire.framing import pack
from miniray._wire.records import Setback

if TYPE_CHECKING:
    from miniray._client.client import Client

_MOST_UNFINISHED = 10_000
_AWAITS_A_SLOT = "PENDING_ACTOR_TASK_ORDERING_OR_CONCURRENCY"


def give(client: Client, topic: str) -> bytes:
    with client.lock:
        client.board.pump_now()
        return pack(_TOPICS[topic](client))


def answer(client: Client, question: messages.AccountWanted) -> None:
    """A look must not end the process that is looked at, whatever its threads do meanwhile."""
    try:
        account = give(client, question.topic)
    except Exception:
        output.report(f"miniray could not list its {question.topic}: {traceback.format_exc()}")
        account = b""
    client.tell(messages.Account(*question, account))


def leave_behind(client: Client) -> None:
    """For a process that is ending, so that its calls are not forgotten with it."""
    if client.observer and (client.observer.made or client.observer.ran) and not client.closed:
        client.tell(messages.Account(0, records.CALLS, give(client, records.CALLS)))


class _Numbering(dict[Any, int]):
    def __missing__(self, key: object) -> int:
        return self.setdefault(key, len(self))


def _calls(client: Client) -> records.Calls:
    observer, called, errors = client.observer, _Numbering(), _Numbering()
    made, setbacks = {}, []
    for event in list(observer.made if observer else ()):
        if isinstance(event, Setback):
            setbacks.append((*event[:-1], errors[event.error]))
        else:
            made[event[0]] = event[0], called[event[1]], *event[2:]
    unfinished: dict[int, tuple[int, str, int, bool]] = {}
    for call in sorted(client.unfinished_calls(), key=lambda call: call.id):
        target = call.target
        if call.id in made or (target.routine.recorded and len(unfinished) < _MOST_UNFINISHED):
            made.setdefault(call.id, (call.id, called[target.called], call.parent, 0.0))
            worker = call.peer.worker if call.peer else 0
            unfinished[call.id] = call.attempt, _state(call), worker, call.oldest_sent is call
    ran: list[Run] = [*list(observer.overlapping.values()), *list(observer.ran)] if observer else []
    runs = {
        id(run): (run[0], called[run[1], 0, None], *run[2 : END + 1], "".join(run[END + 1 :]))
        for run in ran
        if run[1].recorded
    }
    fields: Any = [*map(_subject, called)], [*errors], [*made.values()], setbacks, unfinished
    return records.Calls._make([client.job.number, *fields, [*runs.values()]])


def _subject(called: Called) -> records.Subject:
    routine, actor, shape = called
    return records.Subject(routine.name, routine.function_name, routine.module, actor, shape)


def _state(call: Call) -> str:
    """By Ray's names. Only its worker knows whether it has begun."""
    route = call.target.route
    if call.missing:
        return "PENDING_ARGS_AVAIL"
    if call.peer and isinstance(route, Channel):
        return "SUBMITTED_TO_WORKER" if route.ordered else _AWAITS_A_SLOT
    return "SUBMITTED_TO_WORKER" if call.oldest_sent is call else "PENDING_NODE_ASSIGNMENT"


def _refs(client: Client) -> tuple[tuple[int, int, str, int, bool], ...]:
    """(id, size or -1, its call's state, that call's attempt, whether a pending call needs it).

    Nothing lists a process's refs, since that would slow each call. The collector can find them.
    """
    needed = {ref for call in client.unfinished_calls() for _, ref in call.dependencies}
    found = []
    for ref in gc.get_referrers(ObjectRef):
        if type(ref) is ObjectRef and hasattr(ref, "_watchers") and ref._client is client:
            call, value = ref._call, ref._value
            state = _state(call) if call else "NIL" if value is None else "FINISHED"
            found.append((ref._id, _size(value), state, call.attempt if call else 0, ref in needed))
    return tuple(each for each in found if each[0])


def _size(value: Value | None) -> int:
    if value is None:
        return -1
    if isinstance(value, bytes):
        return len(value)
    return sum(value.payload[1]) if isinstance(value, Parcel) else len(value.payload[0])  # type: ignore[arg-type]


_TOPICS = {records.CALLS: _calls, records.REFS: _refs, records.STACKS: stacks.of_this_process}
