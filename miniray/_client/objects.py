"""This process's side of the holder protocol.

The head hears of a ref only when it is about to leave the process. Gaining a hold is always
acknowledged; losing one is one-way, delayed and batched.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from miniray._client.refs import ObjectRef, new_ref
from miniray._client.values import Failure, Parcel, Value, payload_of, received
from miniray._wire import ids, messages
from miniray._wire.payloads import Payload
from miniray.exceptions import ObjectLostError

if TYPE_CHECKING:
    from miniray._client.client import Client

_RELEASE_DELAY_SECONDS = 0.02

Found = tuple[ObjectRef[Any], bytes]  # an actor, and its pickled interface


class Hold:
    """While it lives, this process holds `id` at the head."""

    __slots__ = ("__weakref__", "id")

    def __init__(self, id_: int) -> None:
        self.id = id_


class Objects:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._head = client.head
        self.refs: weakref.WeakValueDictionary[int, ObjectRef[Any]] = weakref.WeakValueDictionary()
        self._holds: dict[int, tuple[weakref.ref[Hold], ...]] = {}
        self.registered: set[int] = set()
        # Connections with replies half stored. Storing one again needs its anchor unreleased.
        self.receiving: set[object] = set()
        self._dropped: dict[int, object] = {}
        self._release_due = False
        self._subscribed: set[int] = set()
        self._pinned: set[ObjectRef[Any]] = set()
        self._lock = client.lock

    def hold(self, id_: int) -> Hold:
        with self._lock:
            hold = self._living_hold(id_)
            if hold is None:
                hold = Hold(id_)
                # Ctrl-C can cut short a finalizer, but not this callback, which is all C.
                # The later of two callbacks runs first.
                record = functools.partial(self._dropped.__setitem__, id_)
                watches = weakref.ref(hold, self._note_drop), weakref.ref(hold, record)
                if other := self._living_hold(id_):  # a signal handler's, made meanwhile
                    del watches
                    return other
                self._holds[id_] = watches
            return hold

    def _living_hold(self, id_: int) -> Hold | None:
        watches = self._holds.get(id_)
        return watches[0]() if watches else None

    def granted(self, id_: int) -> Hold:
        """The hold on an id for which the head has already listed this process."""
        with self._lock:
            hold = self.hold(id_)
            self.registered.add(id_)
            return hold

    def adopt(self, wanted: Sequence[int]) -> list[ObjectRef[Any]]:
        """Refs for ids that have arrived from elsewhere, held before this returns."""
        with self._lock:
            refs, new = [], []
            for id_ in wanted:
                ref = self.refs.get(id_)
                if ref is None:
                    ref = new_ref(self._client, id_, None, None)
                    ref._hold = self.hold(id_)
                    ref = self.refs.setdefault(id_, ref)
                if ref._hold is not None and id_ not in self.registered:
                    new.append(id_)
                refs.append(ref)
            if new:
                missing = self._head.ask(messages.TakeHold(new))
                self.registered.update(new)
                self._mark_lost(missing)
            return refs

    def _mark_lost(self, missing: Sequence[int]) -> None:
        for id_ in missing:
            name = ids.object_binary(id_, self._client.settings.session).hex()
            if self.refs[id_]._call is None and self.refs[id_]._value is None:
                self.refs[id_]._value = Failure.of(ObjectLostError(name))

    def find_actor(self, question: messages.FindActor | messages.CreateActor) -> Found | None:
        """Ask a question whose answer, if any, is (an actor now held by us, its interface)."""
        with self._lock:
            self.release_dropped()
            answer = self._head.ask(question)
            if answer is None:
                return None
            hold = self.granted(answer[0])
            return self.adopt([hold.id])[0], answer[1]

    def share(self, value: Value | None) -> None:
        """Make the refs inside `value` known to the head, before it is sent."""
        if isinstance(value, Parcel) and value.unshared:
            self.publish(value.unshared)
            value.unshared = ()

    def publish(self, refs: Iterable[ObjectRef[Any]]) -> None:
        new = self._unpublished(refs)
        if not new:
            return
        with self._lock:
            for ref in new:
                ref._hold = self.hold(ref._id)
                self.refs[ref._id] = ref
            objects = [(r._id, None if r._value is None else payload_of(r._value)) for r in new]
            self._head.ask(messages.Publish(objects))
            self._keep_promises(new, objects)
            self.registered.update([ref._id for ref in new])

    def _keep_promises(
        self, refs: list[ObjectRef[Any]], published: list[tuple[int, Payload | None]]
    ) -> None:
        for ref, (_, payload) in zip(refs, published, strict=True):
            if payload is None:
                self._client.watch(ref, functools.partial(self._fulfil, ref))

    def promise_again(self, refs: list[ObjectRef[Any]]) -> None:
        """For refs of this process that have lost their values."""
        if published := [ref for ref in refs if ref._id in self.registered]:
            self._head.tell(messages.Unfulfil([ref._id for ref in published]))
            self._keep_promises(published, [(ref._id, None) for ref in published])

    def _unpublished(self, roots: Iterable[ObjectRef[Any]]) -> list[ObjectRef[Any]]:
        found: dict[ObjectRef[Any], None] = {}
        stack = list(roots)
        while stack:
            ref = stack.pop()
            self._client.check_owns(ref)
            if ref._id not in self.registered and ref not in found:
                found[ref] = None
                if isinstance(ref._value, Parcel):
                    stack += ref._value.unshared
        return list(found)

    def _fulfil(self, ref: ObjectRef[Any]) -> None:
        """A client that has closed tells nothing: to the holders, its owner has died."""
        with self._lock:
            if self._client.closed:
                return
            if ref._value is not None:  # or it has been lost, and promised again
                self._head.tell(messages.Fulfil(ref._id, payload_of(ref._value)))

    def pin(self, ref: ObjectRef[Any]) -> None:
        if not self._client.closed:
            self.publish([ref])
            self._pinned.add(ref)

    def request(self, refs: Iterable[ObjectRef[Any]]) -> None:
        """See to it that those made by other processes get their values."""
        borrowed = [ref for ref in refs if ref._call is None and ref._value is None]
        if not borrowed:
            return
        self._client.check_open()
        with self._lock:
            wanted = {ref._id for ref in borrowed} - self._subscribed
            ready = self._head.ask(messages.Fetch(list(wanted))) if wanted else ()
            self._subscribed |= wanted.difference(id_ for id_, _ in ready)
        for id_, payload in ready:
            ref = self.refs[id_]
            self._client.resolve(ref, received(payload, ref._hold))

    def on_resolved(self, message: messages.Resolved) -> None:
        with self._lock:
            self._subscribed.discard(message.id)
            ref = self.refs.get(message.id)
        if ref is not None:
            self._client.resolve(ref, received(message.payload, ref._hold))

    def subscribed_refs(self) -> list[ObjectRef[Any]]:
        return [ref for id_ in list(self._subscribed) if (ref := self.refs.get(id_))]

    def reconcile(self, dead_worker: int) -> None:
        with self._lock:
            held = list(filter(lambda id_: ids.maker_of(id_) == dead_worker, list(self.registered)))
            self._head.tell(messages.Reconcile(dead_worker, held))

    def _note_drop(self, _: object) -> None:
        """Runs as a finalizer, so it only queues."""
        if not self._release_due and not self._client.closed:
            self._client.steward.post(self._release_later)

    def _release_later(self) -> None:
        if not self._release_due:
            self._release_due = True
            self._client.steward.later(_RELEASE_DELAY_SECONDS, self._release_on_time)

    def _release_on_time(self) -> None:
        self._release_due = False
        self.release_dropped()
        if self._dropped:
            self._release_later()

    def release_dropped(self) -> None:
        if not self._dropped:
            return
        with self._lock:
            if self.receiving:
                return
            # Those that are held again stay so until this returns, so no later drop is missed.
            holds = {id_: self._living_hold(id_) for id_ in list(self._dropped)}
            released = list(filter(lambda id_: holds[id_] is None, holds))
            self.registered.difference_update(released)
            self._subscribed.difference_update(released)
            if released:
                self._head.tell(messages.Release(released))
                self._client.actors.note_released(released)
                if regained := list(filter(self._living_hold, released)):  # by a signal handler
                    self._head.ask(messages.TakeHold(regained))
                    self.registered.update(regained)
            for id_ in holds:  # last, so that an interrupted release is made again
                if self._living_hold(id_) is None:
                    self._holds.pop(id_, None)
                self._dropped.pop(id_, None)

    def clear(self) -> None:
        self._pinned.clear()
