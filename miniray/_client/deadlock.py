"""A wait without a timeout, which from time to time asks the head whether it can ever end."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from miniray._wire import messages
from miniray.exceptions import DeadlockError

if TYPE_CHECKING:
    from miniray._client.call import Call
    from miniray._client.refs import ObjectRef
    from miniray._client.scope import Scope

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2.0
_PAUSE_GROWTH = 1.25
_MOST_CALLS_EXAMINED = 10_000


def wait_unless_stuck(
    scope: Scope, done: Callable[[], object], refs: Sequence[ObjectRef[Any]]
) -> None:
    client = scope.client
    running = scope.running if scope.serving_thread == threading.get_ident() else None
    holds_up = 0 if running is None else scope.actor.actor if scope.actor else running[0]
    label = running[1].function_name if running else ""
    wait, pause, reported = client.next_id(), _FIRST_PAUSE_SECONDS, False
    try:
        while True:
            if client.board.wait_until(done, pause):
                return
            client.board.pump_all()
            if client.steward.is_this_thread() and _needs_steward(refs):
                raise DeadlockError(
                    "This wait can never end: it is in a finalizer that the garbage collector ran"
                    " on miniray's own thread. Do not block in a finalizer."
                )
            with client.lock:
                needs = _needs(refs)
            if needs or reported:
                reported = True
                report = messages.Waiting(scope.worker, wait, holds_up, label, needs or [()])
                if (verdict := client.ask(report)) and not done():
                    raise DeadlockError(f"This wait can never end: {verdict}")
            pause = min(pause * _PAUSE_GROWTH, _LONGEST_PAUSE_SECONDS)
    finally:
        if reported and holds_up:
            client.tell(messages.DoneWaiting(holds_up))


def _needs_steward(refs: Sequence[ObjectRef[Any]]) -> bool:
    """A waiter can read a reply for itself, but cannot send a call or hear the head."""
    return any(ref._value is None and not (ref._call and ref._call.peer) for ref in refs)


def _needs(refs: Sequence[ObjectRef[Any]]) -> list[tuple[int, ...]] | None:
    """For each pending ref, what it cannot do without. None if nothing is known of one."""
    known: dict[Call, frozenset[int]] = {}
    needs = set()
    for ref in refs:
        if ref._value is None:
            blockers = _blockers(ref._call, known) if ref._call else None
            if not blockers:
                return None
            needs.add(blockers)
    return [tuple(blockers) for blockers in needs]


def _blockers(root: Call, known: dict[Call, frozenset[int]]) -> frozenset[int] | None:
    """Its own, and those of the calls whose results it takes as arguments."""
    stack = [root]
    while stack:
        if len(known) + len(stack) > _MOST_CALLS_EXAMINED:
            return None
        call = stack[-1]
        inputs = [ref._call for _, ref in call.dependencies if ref._call and ref._value is None]
        if unknown := [each for each in inputs if each not in known]:
            stack += unknown
        else:
            known[stack.pop()] = _own_blockers(call).union(*(known[each] for each in inputs))
    return known[root]


def _own_blockers(call: Call) -> frozenset[int]:
    return frozenset(() if call.cancelled else [call.target.route.blocker_of(call)])
