"""Who holds what. An entry lives while a client holds it or a living entry contains it."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence

from miniray._wire.ids import maker_of, object_binary
from miniray._wire.payloads import Payload, failure_payload, ids_in
from miniray.exceptions import ObjectLostError, OwnerDiedError


class Entry:
    """An object, a block of the arena, an anchor or an actor."""

    __slots__ = ("contains", "holders", "on_free", "payload", "pins", "watchers")

    def __init__(self, on_free: Callable[[], None] | None) -> None:
        self.holders: set[int] = set()
        self.pins = 0
        self.contains: Sequence[int] = ()
        self.payload: Payload | None = None
        self.watchers: list[Callable[[Payload], None]] = []
        self.on_free = on_free


class Directory:
    def __init__(self, session: bytes) -> None:
        self._session = session
        self.entries: dict[int, Entry] = {}
        self._held: dict[int, set[int]] = collections.defaultdict(set)
        self._promised: dict[int, set[int]] = collections.defaultdict(set)

    def create(self, id_: int, holder: int, on_free: Callable[[], None] | None = None) -> None:
        if id_ not in self.entries:
            self.entries[id_] = Entry(on_free)
        self.hold(holder, (id_,))

    def anchor(self, id_: int, holder: int, contents: Iterable[int]) -> None:
        self.create(id_, holder)
        self.entries[id_].contains = self.pin(contents)

    def publish(self, owner: int, objects: Sequence[tuple[int, Payload | None]]) -> None:
        for id_, _ in objects:
            self.create(id_, owner)
            if self.entries[id_].payload is None:
                self._promised[owner].add(id_)
        for id_, payload in objects:
            if payload is not None:
                self.fulfil(id_, payload)

    def fulfil(self, id_: int, payload: Payload) -> None:
        entry = self.entries.get(id_)
        if entry is None or entry.payload is not None:
            return
        self._promised[maker_of(id_)].discard(id_)
        entry.payload = payload
        entry.contains = [*entry.contains, *self.pin(ids_in(payload))]
        watchers, entry.watchers = entry.watchers, []
        for watcher in watchers:
            watcher(payload)

    def unfulfil(self, ids: Iterable[int]) -> list[int]:
        """Make objects pending again, and return those that had a value.

        The refs inside an old value stay pinned, since somebody may still be reading it.
        """
        had = [id_ for id_ in ids if id_ in self.entries and self.entries[id_].payload is not None]
        for id_ in had:
            self.entries[id_].payload = None
            self._promised[maker_of(id_)].add(id_)
        return had

    def lose_with_owner(self, ids: Iterable[int]) -> None:
        for id_ in ids:
            self.entries[id_].payload = self._loss(OwnerDiedError, id_)

    def payload_of(self, id_: int) -> Payload | None:
        """None while it is pending."""
        entry = self.entries.get(id_)
        return self._loss(ObjectLostError, id_) if entry is None else entry.payload

    def watch(self, id_: int, watcher: Callable[[Payload], None]) -> None:
        """`watcher` gets the payload of this pending object when it comes."""
        self.entries[id_].watchers.append(watcher)

    def hold(self, holder: int, ids: Iterable[int]) -> list[int]:
        """Returns the ids that do not exist."""
        missing = []
        for id_ in ids:
            if id_ in self.entries:
                self.entries[id_].holders.add(holder)
                self._held[holder].add(id_)
            else:
                missing.append(id_)
        return missing

    def release(self, holder: int, ids: Iterable[int]) -> None:
        held = self._held[holder]
        released = held.intersection(ids)
        held -= released
        for id_ in released:
            self.entries[id_].holders.remove(holder)
        self._collect(list(released))

    def reconcile(self, holder: int, maker: int, wanted: Iterable[int]) -> None:
        made = {id_ for id_ in self._held[holder] if maker_of(id_) == maker}
        self.release(holder, made.difference(wanted))

    def pin(self, ids: Iterable[int]) -> list[int]:
        """Keep those that exist until they are passed to `unpin`, and return them."""
        pinned = [id_ for id_ in ids if id_ in self.entries]
        for id_ in pinned:
            self.entries[id_].pins += 1
        return pinned

    def unpin(self, ids: Sequence[int]) -> None:
        for id_ in ids:
            self.entries[id_].pins -= 1
        self._collect(list(ids))

    def drop_client(self, client: int) -> None:
        for id_ in sorted(self._promised[client]):
            self.fulfil(id_, self._loss(OwnerDiedError, id_))
        self.release(client, list(self._held[client]))
        del self._held[client], self._promised[client]

    def _collect(self, candidates: list[int]) -> None:
        while candidates:
            id_ = candidates.pop()
            entry = self.entries.get(id_)
            if entry is None or entry.holders or entry.pins:
                continue
            del self.entries[id_]
            if promised := self._promised.get(maker_of(id_)):
                promised.discard(id_)
            for inner in entry.contains:
                self.entries[inner].pins -= 1
            candidates.extend(entry.contains)
            if entry.on_free:
                entry.on_free()

    def _loss(self, kind: type[ObjectLostError], id_: int) -> Payload:
        return failure_payload(kind(object_binary(id_, self._session).hex()))
