"""Blocking until refs are ready."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from miniray._client import deadlock
from miniray._client.refs import ObjectRef
from miniray._client.scope import current_scope
from miniray._client.values import Failure

if TYPE_CHECKING:
    from miniray._client.client import Client

Refs = Sequence[ObjectRef[Any]]

_GLANCE_SECONDS = 0.001  # a signal handler that polls must let the steward work in between


def _block(
    client: Client, done: Callable[[], object], timeout: float | None, needed: Refs = ()
) -> bool:
    """`needed`: the wait ends only when all of these are ready, or one has failed."""
    board = client.board
    scope = current_scope()
    if scope is None:
        return board.wait_until(done, timeout)
    first = scope.patience if timeout is None or timeout > scope.patience else timeout
    if first:
        if board.wait_until(done, first):
            return True
    else:
        board.pump_now()
        if done() or (board.is_interrupting() and board.wait_until(done, _GLANCE_SECONDS)):
            return True
        client.check_open()
    # Even for no time at all: a task that polls would otherwise starve what it polls for.
    with scope.blocked():
        if timeout == first:
            return False
        if timeout is None and needed and scope.client is client:
            deadlock.wait_unless_stuck(scope, done, needed)
            return True
        return board.wait_until(done, None if timeout is None else timeout - first)


def wait_for_one(ref: ObjectRef[Any], timeout: float | None) -> bool:
    if ref._call is None:
        ref._client.objects.request((ref,))
    return _block(ref._client, lambda: ref._value is not None, timeout, (ref,))


def wait_for_all(client: Client, refs: Refs, timeout: float | None) -> bool:
    """Ends early once any of them has failed."""
    pending = [ref for ref in reversed(refs) if ref._value is None]
    if not pending:
        return True
    client.objects.request(pending)
    board = client.board
    failures_seen = -1

    def done() -> bool:
        nonlocal failures_seen
        while pending and pending[-1]._value is not None:
            pending.pop()
        if pending and failures_seen != board.failures:
            failures_seen = board.failures
            if Failure in [type(ref._value) for ref in refs]:
                pending.clear()
        return not pending

    return done() or _block(client, done, timeout, pending)


def wait_for_some(client: Client, refs: Refs, count: int, timeout: float | None) -> list[int]:
    """The positions of the first `count` that are ready, or of fewer after the timeout."""
    found: list[int] = []

    def done() -> bool:
        found.clear()
        for position, ref in enumerate(refs):
            if ref._value is not None:
                found.append(position)
                if len(found) == count:
                    return True
        return False

    client.board.active = True
    if not done():
        client.objects.request(refs)
        if count == len(refs) and count > 1:
            _block(client, _all_ready(refs), timeout)
        else:
            _block(client, done, timeout)
        done()
    return found


def _all_ready(refs: Refs) -> Callable[[], bool]:
    pending = list(refs)

    def done() -> bool:
        while pending and pending[-1]._value is not None:
            pending.pop()
        return not pending

    return done
