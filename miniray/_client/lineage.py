"""In a cluster: what becomes of the large results that a removed node alone had.

As on Ray, their owner runs the call again, at the price of a retry, or else they fail. A ref
that has lost its value is pending again. A thread may have seen it ready just before, so the old
value stays within reach. All but `copied` and `before_loss` runs under the client's lock.
"""

from __future__ import annotations

import functools
import heapq
import weakref
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from miniray._client.call import Call
from miniray._client.refs import ObjectRef, new_ref
from miniray._client.values import Failure, Parcel, Value
from miniray._wire import ids, messages
from miniray._wire.payloads import block_of
from miniray.exceptions import ObjectReconstructionFailedError, RayError

if TYPE_CHECKING:
    from miniray._client.client import Client

_OBSTACLES = {
    "LINEAGE_DISABLED": "`lineage_pinning_enabled` is off.",
    "RETRIES_DISABLED": "The call that made it has no `max_retries` or `max_task_retries`.",
    "MAX_ATTEMPTS_EXCEEDED": "The call that made it has used all its retries.",
}


class _Source(NamedTuple):
    recipe: _Recipe
    position: int  # among the call's results


class _Recipe:
    """A finished call. In place of a large result of another call it keeps that call's recipe."""

    def __init__(
        self, call: Call, inputs: list[tuple[int | str, ObjectRef[Any] | _Source]]
    ) -> None:
        self.target, self.id, self.parent = call.target, call.id, call.parent
        self.arguments, self.keeps, self.inputs = call.arguments, call.keeps, inputs
        self.retries, self.attempt = call.retries, call.attempt
        self.results = weakref.WeakValueDictionary[int, ObjectRef[Any]]()


class _Due:
    """Recipes to follow. The latest is first, so each is reached after all that need it."""

    def __init__(self) -> None:
        self._recipes: dict[int, _Recipe] = {}
        self._order: list[int] = []

    def add(self, recipe: _Recipe) -> None:
        if recipe.id not in self._recipes:
            self._recipes[recipe.id] = recipe
            heapq.heappush(self._order, -recipe.id)

    def __iter__(self) -> Iterator[_Recipe]:
        while self._order:
            yield self._recipes.pop(-heapq.heappop(self._order))


class Lineage:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._enabled = bool(client.settings.tuning["lineage_pinning_enabled"])
        self._recipes = weakref.WeakKeyDictionary[Call, _Recipe]()
        self._repeats = weakref.WeakSet[Call]()
        # For each large result: where it came from, or why it could not be made again.
        self._sources = weakref.WeakKeyDictionary[ObjectRef[Any], _Source | str]()
        self._old_values = weakref.WeakKeyDictionary[ObjectRef[Any], Value]()

    def note_result(self, ref: ObjectRef[Any], value: Value) -> None:
        call = ref._call
        if call is None or not _block_in(value) or ref in self._sources or call in self._repeats:
            return
        if not self._enabled:
            self._sources[ref] = "LINEAGE_DISABLED"
        elif not call.target.max_retries:
            self._sources[ref] = "RETRIES_DISABLED"
        else:
            if call not in self._recipes:
                inputs = [(slot, self._source_of(each)) for slot, each in call.dependencies]
                self._recipes[call] = _Recipe(call, inputs)
            position = [call.ref, *call.more_refs].index(ref)
            recipe = self._recipes[call]
            recipe.results[position] = ref
            self._sources[ref] = _Source(recipe, position)  # last, since Ctrl-C may come between

    def _source_of(self, ref: ObjectRef[Any]) -> ObjectRef[Any] | _Source:
        source = self._sources.get(ref)
        return source if isinstance(source, _Source) else ref

    def copied(self, values: Iterable[Value | None]) -> None:
        blocks = [block for block in map(_block_in, values) if block]
        if blocks and not self._client.closed:
            self._client.ask(messages.Copied(blocks))

    def before_loss(self, ref: ObjectRef[Any]) -> Value:
        return self._old_values[ref]

    def on_unfulfil(self, message: messages.Unfulfil) -> None:
        """They belong to another process."""
        refs = [ref for id_ in message.ids if (ref := self._client.objects.refs.get(id_))]
        for ref in refs:
            self._take_value(ref)
        self._client.objects.request(refs)

    def on_lost(self, message: messages.BlocksLost) -> None:
        client, blocks = self._client, set(message.blocks)
        lost = [ref for ref in list(self._sources) if _block_in(ref._value) in blocks]
        for ref in lost:
            self._take_value(ref)
        client.objects.promise_again(lost)
        due = _Due()
        for ref in lost:
            source = self._sources[ref]
            if isinstance(source, str):
                self._give_up(ref, source)
            else:
                due.add(source.recipe)
        for call in reversed([call for recipe in due for call in self._prepare(recipe, due)]):
            try:
                client.submit_dependent(call)
            except RayError as error:
                call.fail(Failure.of(error))
        client.steward.post(functools.partial(client.tell, messages.LossHeard(message.node)))

    def _take_value(self, ref: ObjectRef[Any]) -> None:
        if ref._value is not None:
            self._old_values.setdefault(ref, ref._value)
            ref._value = None

    def _give_up(self, ref: ObjectRef[Any], obstacle: str) -> None:
        name = ids.object_binary(ref._id, self._client.settings.session).hex()
        reason = f"OBJECT_UNRECONSTRUCTABLE_{obstacle}"
        why = _OBSTACLES[obstacle]
        error = ObjectReconstructionFailedError(name, reason=reason, reason_message=why)
        self._client.resolve(ref, Failure.of(error))

    def _prepare(self, recipe: _Recipe, due: _Due) -> list[Call]:
        """The call to make, if any. Adds to `due` the recipes of arguments that were dropped."""
        wanted = {
            position: ref
            for position, ref in recipe.results.items()
            if ref._value is None and ref._call is None
        }
        if recipe.retries == recipe.target.max_retries:
            for ref in wanted.values():
                self._give_up(ref, "MAX_ATTEMPTS_EXCEEDED")
            return []
        client, call = self._client, Call()
        self._repeats.add(call)
        recipe.retries += 1
        recipe.attempt += 1
        call.target, call.id, call.parent = recipe.target, recipe.id, recipe.parent
        call.arguments, call.keeps = recipe.arguments, recipe.keeps
        call.retries, call.attempt = recipe.retries, recipe.attempt
        call.note_repeat()
        call.dependencies = [(slot, self._obtain(each, due)) for slot, each in recipe.inputs]
        count = max(1, recipe.target.routine.returns)
        results = [new_ref(client, client.next_id(), None, call) for _ in range(count)]
        call.ref, *call.more_refs = results
        for position, ref in wanted.items():
            ref._call = call
            finish = functools.partial(self._finish, recipe, call, ref, results[position])
            client.watch(results[position], finish)
        return [call]

    def _obtain(self, source: ObjectRef[Any] | _Source, due: _Due) -> ObjectRef[Any]:
        if not isinstance(source, _Source):
            return source
        ref = source.recipe.results.get(source.position)
        if ref is None:
            ref = new_ref(self._client, self._client.next_id(), None, None)
            source.recipe.results[source.position], self._sources[ref] = ref, source
            due.add(source.recipe)
        return ref

    def _finish(
        self, recipe: _Recipe, call: Call, ref: ObjectRef[Any], new: ObjectRef[Any]
    ) -> None:
        recipe.retries, recipe.attempt = call.retries, call.attempt
        self._client.resolve(ref, self._client.settled(new))


def _block_in(value: Value | None) -> int:
    return block_of(value.payload) if isinstance(value, Parcel) else 0
