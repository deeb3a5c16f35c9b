"""Saying why a ref is not ready. It asks no other process, so that a timeout is never late."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from miniray._client.actors import Channel
from miniray._client.call import Call
from miniray._client.refs import ObjectRef
from miniray._wire.messages import Shape
from miniray._wire.quantities import amounts_of

_MOST_LINKS = 4


def explain(refs: Sequence[ObjectRef[Any]]) -> str:
    pending = [ref for ref in refs if ref._value is None]
    if not pending:
        return "The wait ended just too late."
    with pending[0]._client.lock:
        cause = _describe(pending[0]._call, _MOST_LINKS)
    if len(refs) == 1:
        return f"The ref waits for {cause}."
    return f"Pending: {len(pending)} of {len(refs)} refs. The first waits for {cause}."


def _describe(call: Call | None, links: int) -> str:
    if call is None:
        return "a call that another process made"
    target = call.target
    name = f"{target.routine.name}()"
    if not links:
        return name
    for _, ref in call.dependencies:
        if ref._value is None:
            return f"{name}, which needs the result of {_describe(ref._call, links - 1)}"
    if call.attempt and call in target.client.deferred:
        return f"{name}, which has failed and will be retried"
    if isinstance(target.route, Channel):
        return f"{name}, {_place_at_actor(call, target.route, links)}"
    if call.oldest_sent is call:
        return f"{name}, which is running"
    return f"{name}, which is queued for a worker{_needs(target.called[2], ' with')}"


def _place_at_actor(call: Call, channel: Channel, links: int) -> str:
    if oldest := call.oldest_sent:
        if oldest is call or not channel.ordered:
            return "which its actor has been sent and has not finished"
        return f"which is queued behind {oldest.target.routine.name}()"
    if channel.peer and channel.queue and channel.queue[0] is not call:
        return f"which is queued behind {_describe(channel.queue[0], links - 1)}"
    if channel.is_restarting:
        return "whose actor is restarting"
    shape = call.target.client.actors.shapes.get(channel.actor)
    needs = _needs(shape, "") or " resources"
    return f"whose actor has not started: it is waiting for{needs}, or for its constructor"


def _needs(shape: Shape | None, preposition: str) -> str:
    amounts = f"{preposition} {amounts_of(shape.demand)}" if shape and shape.demand else ""
    return f"{amounts} in its placement group" if amounts and shape and shape.group else amounts
