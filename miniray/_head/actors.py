"""Actors' names, lives, restarts and deaths."""

from __future__ import annotations

import collections
import weakref
from collections.abc import Callable, Sequence

from miniray._head.directory import Directory
from miniray._head.effects import Effects
from miniray._head.requests import Origin, Request, Worker
from miniray._head.scheduler import Scheduler
from miniray._wire import messages
from miniray._wire.deaths import GROUP_REMOVED, Cause, Death, on_purpose
from miniray._wire.ids import actor_binary
from miniray._wire.messages import CreateActor, as_shape
from miniray._wire.payloads import Payload, failure_payload, ids_in
from miniray.exceptions import (
    ActorDiedError,
    ActorUnavailableError,
    OutOfMemoryError,
)


class Actor(Request):
    is_for_actor = True

    def __init__(self, table: Actors, creation: CreateActor, origin: Origin) -> None:
        origin = origin._replace(detached=origin.detached or creation.detached)
        super().__init__(table.scheduler, as_shape(creation.shape), creation.label, origin)
        self._table = table
        self.id = creation.actor
        self.creation = creation
        self.dependencies: list[tuple[int | str, Payload]] = []
        self.pinned: Sequence[int] = ()
        self.channels: set[tuple[int, int]] = set()
        self.has_begun = False  # this life counts towards `max_restarts`
        self.unavailable: Payload | None = None  # while it restarts
        self.serving = False
        self.restarts = 0
        self.death: Payload | None = None

    @property
    def may_restart(self) -> bool:
        return self.death is None and self.restarts != self.creation.max_restarts

    @property
    def retriable(self) -> bool:
        return self.may_restart

    def describe(self) -> str:
        return f"actor {self.label}" + (f" {self.creation.name!r}" if self.creation.name else "")

    def on_ready(self, worker: Worker) -> None:
        self._table.construct(self, worker)

    def on_refused(self, error: Payload) -> None:
        self._table.end(self, error)


class Actors:
    def __init__(
        self, effects: Effects, scheduler: Scheduler, directory: Directory, session: bytes
    ) -> None:
        self._effects = effects
        self.scheduler = scheduler
        self._directory = directory
        self._session = session
        self.by_id: dict[int, Actor] = {}
        self.named: dict[tuple[str, str], Actor] = {}
        self._called_by: dict[int, weakref.WeakSet[Actor]] = collections.defaultdict(
            weakref.WeakSet
        )
        self.children: dict[int, set[Actor]] = collections.defaultdict(set)
        self.on_forgotten: Callable[[Actor], None] = lambda actor: None

    def create(self, client: int, creation: CreateActor) -> tuple[int, bytes] | None:
        if creation.name and (creation.namespace, creation.name) in self.named:
            return self.find(client, messages.FindActor(creation.name, creation.namespace))
        actor = Actor(self, creation, self.scheduler.origin_under(creation.creator))
        self.by_id[actor.id] = actor
        self._directory.create(actor.id, client, lambda: self._out_of_scope(actor))
        inputs = [id_ for _, id_ in creation.dependencies]
        actor.pinned = self._directory.pin(
            [*ids_in(creation.code), *ids_in(creation.arguments), *inputs]
        )
        if creation.name:
            self.named[creation.namespace, creation.name] = actor
        if creation.detached:
            self._directory.pin([actor.id])
        else:
            self.children[creation.creator].add(actor)
        self._gather_dependencies(actor)
        return None

    def _gather_dependencies(self, actor: Actor) -> None:
        """An actor claims nothing until its constructor's arguments are ready."""
        if actor.death is not None:
            return
        for slot, id_ in actor.creation.dependencies[len(actor.dependencies) :]:
            payload = self._directory.payload_of(id_)
            if payload is None:
                self._directory.watch(id_, lambda _: self._gather_dependencies(actor))
                return
            actor.dependencies.append((slot, payload))
        if self.scheduler.groups.is_removed(actor.shape.group):
            self.end(actor, self._died(actor, GROUP_REMOVED.reason))
        else:
            self.scheduler.submit(actor)

    def find(self, client: int, message: messages.FindActor) -> tuple[int, bytes] | None:
        actor = self.named.get((message.namespace, message.name))
        if actor is None:
            return None
        self._directory.hold(client, [actor.id])
        return actor.id, actor.creation.interface

    def construct(self, actor: Actor, worker: Worker) -> None:
        actor.has_begun = True
        order = messages.Construct(
            worker.id, actor.creation, actor.dependencies, worker.grant, actor.restarts > 0
        )
        self._effects.send(worker.client, order)

    def constructed(self, _: int, message: messages.Constructed) -> None:
        worker = self.scheduler.workers.get(message.worker)
        if worker is None or worker.leaving or not isinstance(actor := worker.request, Actor):
            return
        actor.serving, actor.unavailable = True, None
        for client, channel in sorted(actor.channels):
            self._introduce(client, channel, worker)
        if not actor.may_restart:
            self._drop_inputs(actor)

    def open_channel(self, client: int, message: messages.OpenChannel) -> None:
        actor = self.by_id.get(message.actor)
        if actor is None or actor.death is not None:
            gone = failure_payload(ActorDiedError("All references to it were removed."))
            error = actor.death if actor and actor.death else gone
            self._effects.send(client, messages.ActorDown(message.channel, error, True))
            return
        actor.channels.add((client, message.channel))
        self._called_by[client].add(actor)
        if actor.serving and actor.worker:
            self._introduce(client, message.channel, actor.worker)
        elif actor.unavailable:
            self._effects.send(
                client, messages.ActorDown(message.channel, actor.unavailable, False)
            )

    def close_channel(self, client: int, message: messages.CloseChannel) -> None:
        if actor := self.by_id.get(message.actor):
            actor.channels.discard((client, message.channel))

    def _introduce(self, client: int, channel: int, worker: Worker) -> None:
        up = messages.ActorUp(channel, worker.id, True)
        self._effects.introduce(client, up, worker.id, tickets=False)

    def kill(self, message: messages.KillActor, then: Callable[[], None]) -> None:
        actor = self.by_id.get(message.actor)
        worker, death = actor.worker if actor else None, on_purpose("it was killed by `ray.kill`")
        if actor and (message.no_restart or not actor.may_restart):
            self.end(actor, self._died(actor, death.reason))
        if actor and worker:
            actor.has_begun, actor.serving = True, False  # one still starting counts as a life
            self.scheduler.kill(worker, death)
            worker.after_exit.append(then)
        else:
            then()

    def end(self, actor: Actor, error: Payload) -> None:
        """Make the actor's death final. Callers hear of it once its worker is gone."""
        if actor.death is not None:
            return
        creation = actor.creation
        actor.death, actor.serving = error, False
        if creation.name:
            del self.named[creation.namespace, creation.name]
        if not creation.detached:
            siblings = self.children[creation.creator]
            siblings.discard(actor)
            if not siblings:
                del self.children[creation.creator]
        self.scheduler.withdraw(actor)
        if actor.worker is None:
            self._announce_death(actor)
        if creation.detached:
            self._directory.unpin([actor.id])

    def leaving(self, actor: Actor, worker: Worker, error: Payload) -> None:
        """The actor has chosen to exit, and its remaining calls need not wait for that."""
        self.end(actor, error)
        self._announce(actor, actor.death or error, final=True)
        self.scheduler.kill_unless_gone_soon(worker)

    def worker_exited(self, actor: Actor, death: Death) -> None:
        had_begun, actor.has_begun, actor.serving = actor.has_begun, False, False
        if actor.death is not None:
            self._announce_death(actor)
        elif actor.may_restart and had_begun:
            actor.restarts += 1
            binary = actor_binary(actor.id, self._session)
            error = ActorUnavailableError(f"It is restarting, because {death.reason}.", binary)
            actor.unavailable = failure_payload(error)
            self._announce(actor, actor.unavailable, final=False)
            self.scheduler.submit(actor)
        elif death.is_for_lack_of_memory:
            text = f"The {actor.describe()} was killed, because {death.reason}."
            self.end(actor, failure_payload(OutOfMemoryError(text)))
        elif death.cause == Cause.NODE_REMOVED:
            self.end(actor, self._died(actor, death.reason, "died"))
        else:
            self.end(actor, self._died(actor, f"its worker process has died: {death.reason}"))

    def drop_client(self, client: int) -> None:
        for actor in self._called_by.pop(client, ()):
            actor.channels = {each for each in actor.channels if each[0] != client}

    def drop_creator(self, creator: int) -> None:
        for actor in sorted(self.children.get(creator, ()), key=lambda each: each.id):
            self.destroy(actor, on_purpose("its owner has died"))

    def destroy(self, actor: Actor, death: Death) -> None:
        self.end(actor, self._died(actor, death.reason))
        if actor.worker:
            self.scheduler.kill(actor.worker, death)

    def _out_of_scope(self, actor: Actor) -> None:
        del self.by_id[actor.id]
        if actor.death is None:
            self._retire(actor)
        self.on_forgotten(actor)

    def _retire(self, actor: Actor) -> None:
        death = on_purpose("all references to the actor were removed")
        self.end(actor, self._died(actor, death.reason))
        worker = actor.worker
        if worker and worker.ready:
            self._effects.send(worker.client, messages.Retire(worker.id))
            self.scheduler.kill_unless_gone_soon(worker)
        elif worker:
            self.scheduler.kill(worker, death)

    def _announce_death(self, actor: Actor) -> None:
        assert actor.death is not None
        self._announce(actor, actor.death, final=True)
        self._drop_inputs(actor)

    def _announce(self, actor: Actor, error: Payload, final: bool) -> None:
        for client, channel in sorted(actor.channels):
            self._effects.send(client, messages.ActorDown(channel, error, final))
        if final:
            actor.channels.clear()

    def _drop_inputs(self, actor: Actor) -> None:
        actor.creation = actor.creation._replace(code=b"", arguments=b"")
        actor.dependencies = []
        pinned, actor.pinned = actor.pinned, ()
        self._directory.unpin(pinned)

    def _died(self, actor: Actor, why: str, verb: str = "is dead") -> Payload:
        name = actor_binary(actor.id, self._session).hex()
        reason = f"The actor {verb} because {why}. (class_name: {actor.label}, actor_id: {name})"
        return failure_payload(ActorDiedError(reason, name))
