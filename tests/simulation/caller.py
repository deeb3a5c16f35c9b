"""A model process that makes calls: the caller's side of leases, channels and anchors."""

import collections
import dataclasses
import functools
import re

from miniray._wire import messages
from miniray._wire.deaths import Cause
from miniray._wire.ids import maker_of
from miniray._wire.messages import Shape
from miniray._wire.payloads import Payload, block_of, ids_in
from miniray._wire.quantities import RESOURCE_UNIT
from tests.simulation.holder import Holder

CPU, GPU = ("CPU", RESOURCE_UNIT), ("GPU", RESOURCE_UNIT // 2)
DEMANDS = [(), (CPU,), (CPU,), (CPU, GPU), (("CPU", 2 * RESOURCE_UNIT),)]
NAMES = ["ann", "bob"]
FAILURE = (b"error",)
MOST_AHEAD = 2


@dataclasses.dataclass(eq=False)
class Call:
    id: int
    caller: Holder
    arguments: Payload
    actor: int
    retries: int
    runs_left: int
    endings: int = 0


class Link:
    """A socket between a caller and a worker. `calls` doubles as the pipe of tickets."""

    def __init__(self, caller, worker):
        self.caller, self.worker = caller, worker
        self.calls, self.replies = collections.deque(), collections.deque()
        self.inflight = []


class Route:
    """A queue of tasks with its leases, or the channel to an actor."""

    def __init__(self, key, shape=None):
        self.key, self.shape = key, shape
        self.pending = collections.deque()
        self.links = []
        self.requested = self.dead = False


class Caller(Holder):
    def __init__(self, world, id_):
        super().__init__(world, id_)
        self.calls = []
        self.results = set()
        self.queues = []
        self.channels = {}  # by actor
        self.task_links = {}  # by worker

    def roots(self):
        kept = (id_ for c in self.calls for id_ in (c.id, c.actor, *ids_in(c.arguments)) if id_)
        return self.refs.union(kept)

    def wishes(self):
        """What the user's code may do next."""
        common = [self.put, self.get, self.call_task, self.call_actor, self.call_actor]
        rare = [self.create_actor, self.create_actor, self.find_actor, self.kill_actor]
        return [*common * 2, *rare, self.create_or_remove_group, self.force_cancel]

    def duties(self):
        """What must happen sooner or later."""
        if self.inbox:
            yield self.hear
        if self.refs and (self.world.winding_down or len(self.refs) > 3):
            yield self.drop
        if self.registered - self.needed():
            yield self.release
        for route in *self.queues, *self.channels.values():
            for link in route.links:
                if link.replies:
                    yield functools.partial(self.collect, link)
                if route.pending and len(link.inflight) < MOST_AHEAD:
                    yield functools.partial(self.send, route, link)
                if route.shape and not link.inflight and not route.pending:
                    yield functools.partial(self.give_back, route, link)
            if route.shape and route.requested != bool(route.pending):
                yield functools.partial(self.request_or_withdraw, route)

    def hear(self):
        frame, link = self.inbox.popleft()
        message, _ = messages.decode(frame)
        name = re.sub("([A-Z])", r"_\1", type(message).__name__).lower()
        return getattr(self, f"on{name}")(message, *[link] if link else [])

    # Calls.

    def new_call(self, actor=0):
        arguments = yield from self.encode(self.some_refs())
        id_, retries = self.mint(self.rng.randint(1, 6)), self.rng.randrange(2)
        self.refs.add(id_)
        return self.record(Call(id_, self, arguments, actor, retries, runs_left=1 + retries))

    def record(self, call):
        self.calls.append(call)
        self.world.calls.append(call)
        return call

    def send(self, route, link):
        call = route.pending.popleft()
        link.inflight.append(call)
        link.calls.append(call)

    def collect(self, link):
        call, payload, anchor = link.replies.popleft()
        link.inflight.remove(call)
        if anchor:
            self.registered.add(anchor)
        self.end(call, payload, anchor)

    def end(self, call, payload, anchor=0):
        call.endings += 1
        assert call.endings == 1, f"not ended once: {call}"
        self.calls.remove(call)
        self.results.add(call.id)
        self.values[call.id] = payload, (anchor,) if anchor else ()
        if call.id in self.registered:
            self.tell(messages.Fulfil(call.id, payload))

    def lose(self, route, link, final):
        while link.replies:
            self.collect(link)
        route.links.remove(link)
        if link.inflight:
            self.reconcile(link.worker.id)
        for call in link.inflight:
            if call.retries and not final:
                call.retries -= 1
                route.pending.appendleft(call)
            else:
                self.end(call, FAILURE)

    def reconcile(self, worker):
        held = sorted(id_ for id_ in self.registered if maker_of(id_) == worker)
        self.tell(messages.Reconcile(worker, held))

    def fail_pending(self, route):
        while route.pending:
            self.end(route.pending.popleft(), FAILURE)

    def on_blocks_lost(self, message):
        """Each result that has gone with a node is promised again, and made by a new task."""
        known = sorted(self.results & self.values.keys() & self.needed())
        for id_ in [each for each in known if block_of(self.values[each][0]) in message.blocks]:
            del self.values[id_]
            if id_ in self.registered:
                self.tell(messages.Unfulfil([id_]))
            self.queue_task(self.record(Call(id_, self, b"plain", 0, retries=0, runs_left=1)))
        self.tell(messages.LossHeard(message.node))

    # Tasks.

    def some_shape(self):
        if self.world.groups and not self.rng.randrange(3):
            group = self.rng.choice(self.world.groups[-2:])
            return Shape((CPU,), "{}", group, self.rng.choice([-1, 0]), False)
        return Shape(self.rng.choice(DEMANDS), "{}", 0, -1, False, self.world.some_nodes())

    def call_task(self):
        self.queue_task((yield from self.new_call()))

    def queue_task(self, call):
        shape = self.some_shape()
        if shape not in [queue.shape for queue in self.queues]:
            self.queues.append(Route(len(self.queues), shape))
        next(queue for queue in self.queues if queue.shape == shape).pending.append(call)

    def request_or_withdraw(self, queue):
        queue.requested = not queue.requested
        request = messages.RequestLease(queue.key, queue.shape, self.id, "task")
        self.tell(request if queue.requested else messages.WithdrawRequest(queue.key))

    def give_back(self, queue, link):
        queue.links.remove(link)
        self.tell(messages.ReturnLease(link.worker.id, True))

    def take_back(self, queue, link):
        while link.calls:
            link.inflight.remove(link.calls[-1])
            queue.pending.appendleft(link.calls.pop())

    def leases(self, worker=None):
        pairs = [(queue, link) for queue in self.queues for link in queue.links]
        return [pair for pair in pairs if worker in (None, pair[1].worker.id)]

    def force_cancel(self):
        for _, link in self.leases()[:1]:
            self.tell(messages.Interrupt(link.worker.id, 0, True, False))

    def on_lease_granted(self, message, link=None):
        queue = self.queues[message.queue]
        queue.requested = False
        queue.links.append(self.task_links.setdefault(message.worker, link))

    def on_lease_refused(self, message):
        queue = self.queues[message.queue]
        queue.requested = False
        if not queue.links:
            self.fail_pending(queue)

    def on_lease_recalled(self, message):
        if message.again:
            self.tell(messages.RecallHeard(message.worker))
        for queue, link in self.leases(message.worker):
            self.take_back(queue, link)
            if not link.inflight:
                self.give_back(queue, link)

    def on_worker_gone(self, message):
        for queue, link in self.leases(message.worker):
            self.take_back(queue, link)
            self.lose(
                queue, link, final=message.death[0] in (Cause.GROUP_REMOVED, Cause.OUT_OF_MEMORY)
            )
        del self.task_links[message.worker]

    # Actors.

    def some_handle(self):
        handles = sorted(self.refs & self.world.actors.keys())
        return self.rng.choice(handles) if handles else None

    def create_actor(self):
        rng, refs = self.rng, self.some_refs()
        inputs = [id_ for id_ in self.some_refs() if id_ not in self.world.actors]
        yield from self.publish(inputs)
        arguments = yield from self.encode(refs)
        creation = messages.CreateActor(
            actor=self.mint(self.rank_above(refs + inputs)),
            creator=self.id,
            label="Actor",
            shape=self.some_shape(),
            name=rng.choice([None, None, *NAMES]),
            namespace="",
            detached=not rng.randrange(5),
            max_restarts=rng.choice([0, 1, 2, -1]),
            interface=b"",
            code=b"",
            arguments=arguments,
            dependencies=list(enumerate(inputs)),
        )
        self.world.actors[creation.actor] = creation
        namesake = yield from self.ask(creation)
        self.take_handle(namesake[0] if namesake else creation.actor)

    def find_actor(self):
        name = self.rng.choice(NAMES)
        if found := (yield from self.ask(messages.FindActor(name, ""))):
            assert self.world.actors[found[0]].name == name
            self.take_handle(found[0])

    def take_handle(self, actor):
        self.registered.add(actor)
        self.refs.add(actor)

    def kill_actor(self):
        if actor := self.some_handle():
            yield from self.ask(messages.KillActor(actor, no_restart=self.rng.random() < 0.4))

    def call_actor(self):
        if actor := self.some_handle():
            call = yield from self.new_call(actor)
            if actor not in self.channels:
                self.channels[actor] = Route(self.next_id())
                self.tell(messages.OpenChannel(actor, self.channels[actor].key))
            channel = self.channels[actor]
            channel.pending.append(call)
            if channel.dead:
                self.fail_pending(channel)

    def release(self):
        super().release()
        for actor in sorted(self.channels.keys() - self.registered):
            self.tell(messages.CloseChannel(actor, self.channels.pop(actor).key))

    def channels_called(self, key):
        return [channel for channel in self.channels.values() if channel.key == key]

    def on_actor_up(self, message, link):
        for channel in self.channels_called(message.channel):
            assert not channel.links and not channel.dead, "an actor came up out of turn"
            channel.links.append(link)

    def on_actor_down(self, message):
        for channel in self.channels_called(message.channel):
            assert not channel.dead, "an actor went down after its death"
            for link in channel.links[:]:
                self.lose(channel, link, message.final)
            if message.final:
                channel.dead = True
                self.fail_pending(channel)

    def create_or_remove_group(self):
        rng, groups = self.rng, self.world.groups
        if groups and rng.randrange(2):
            yield from self.ask(messages.RemoveGroup(rng.choice(groups[-2:])))
            return
        bundles = [rng.choice([(CPU,), (CPU, GPU)]) for _ in range(rng.randint(1, 2))]
        name, detached = rng.choice(["", *NAMES]), not rng.randrange(4)
        creation = messages.CreateGroup(
            self.next_id(), self.id, bundles, "PACK", name, "", detached
        )
        if (yield from self.ask(self.world.some_strategy(creation))):
            groups.append(creation.group)
