"""A model process: its sockets to the head, and its side of the holder protocol.

An action that asks the head is a generator, which yields while it waits. A process is in one
action at a time, as under the real client's lock.
"""

import collections

from miniray._wire import messages
from miniray._wire.ids import id_source
from miniray._wire.payloads import block_of, ids_in


def payload_with(refs, block=0):
    return (b"", (), tuple(refs), block) if refs or block else b"plain"


class Holder:
    def __init__(self, world, id_):
        self.world, self.rng, self.id = world, world.rng, id_
        self.next_id = id_source(id_)
        self.alive = True
        self.outbox, self.inbox = collections.deque(), collections.deque()
        self.answers = []
        self.action = None
        self.refs = set()  # what the user's code has
        self.values = {}  # id: (payload, the ids that this process holds to keep it readable)
        self.registered = set()
        self.subscribed = set()

    def die(self):
        self.alive = False

    def tell(self, message):
        self.outbox.append(messages.encode(message))

    def ask(self, message):
        self.outbox.append(messages.encode(message, question=1))
        yield
        return self.answers.pop()

    def mint(self, rank):
        """An id contains only ids of lower rank: counting cannot free a cycle."""
        id_ = self.next_id()
        self.world.ranks[id_] = rank
        return id_

    def rank_above(self, ids):
        return 1 + max((self.world.ranks[id_] for id_ in ids), default=0)

    def some_refs(self, below=float("inf")):
        refs = sorted(id_ for id_ in self.refs if self.world.ranks[id_] < below)
        return self.rng.sample(refs, min(len(refs), self.rng.randrange(3)))

    def roots(self):
        return self.refs

    def needed(self):
        found, stack = set(), list(self.roots())
        while stack:
            if (id_ := stack.pop()) not in found:
                found.add(id_)
                stack += self.values[id_][1] if id_ in self.values else ()
        return found

    def relied_on(self):
        """All that this process may read from the head or the arena without further notice."""
        needed = self.needed()
        inside = {i for id_ in needed & self.values.keys() for i in ids_in(self.values[id_][0])}
        return (needed & self.registered) | inside

    def encode(self, refs):
        """Returns a payload whose ids are all registered. One in three goes to the arena."""
        yield from self.publish(refs)
        if self.rng.randrange(3):
            return payload_with(refs)
        block, size = self.next_id(), self.rng.randrange(1, self.world.LARGEST_BLOCK)
        if isinstance((yield from self.ask(messages.Allocate(block, size))), str):
            return payload_with(refs)
        self.registered.add(block)
        return payload_with(refs, block)

    def publish(self, ids):
        if new := [id_ for id_ in ids if id_ not in self.registered]:
            objects = [(id_, self.values[id_][0] if id_ in self.values else None) for id_ in new]
            yield from self.ask(messages.Publish(objects))
            self.registered.update(new)

    def adopt(self, ids, sender):
        """Only the death of their sender excuses refs that are gone on arrival."""
        new = [id_ for id_ in ids if id_ not in self.registered and id_ not in self.values]
        missing = (yield from self.ask(messages.TakeHold(new))) if new else ()
        assert not missing or not sender.alive, f"freed while held: {missing} on their way"
        self.registered.update(set(new).difference(missing))
        self.refs.update(set(ids).difference(missing))

    def load(self, payload, sender):
        if block_of(payload) and self.world.head.scheduler.is_cluster:
            yield from self.ask(messages.Copied([block_of(payload)]))
        yield from self.adopt([i for i in ids_in(payload) if i in self.world.ranks], sender)

    def put(self):
        refs = self.some_refs()
        payload = yield from self.encode(refs)
        id_ = self.mint(self.rank_above(refs))
        self.values[id_] = payload, ids_in(payload)
        self.refs.add(id_)

    def get(self):
        for id_ in self.some_refs():
            if id_ in self.values:
                yield from self.load(self.values[id_][0], self)
            elif id_ in self.registered and id_ not in self.world.actors:
                yield from self.fetch(id_)

    def fetch(self, id_):
        ready = yield from self.ask(messages.Fetch([id_]))
        self.subscribed.add(id_)
        for each in ready:
            self.on_resolved(messages.Resolved(*each))

    def on_unfulfil(self, message):
        for id_ in self.registered.intersection(message.ids):
            self.values.pop(id_, None)
            yield from self.fetch(id_)

    def on_resolved(self, message):
        self.subscribed.discard(message.id)
        if message.id in self.registered:
            self.values.setdefault(message.id, (message.payload, ()))

    def drop(self):
        self.refs.remove(self.rng.choice(sorted(self.refs)))

    def release(self):
        needed = self.needed()
        released = sorted(self.registered - needed)
        self.registered &= needed
        self.subscribed &= needed
        self.values = {id_: value for id_, value in self.values.items() if id_ in needed}
        self.tell(messages.Release(released))
