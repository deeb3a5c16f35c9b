"""The head's whole state: messages and exits go in, effects come out."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from miniray._head.actors import Actor, Actors
from miniray._head.blocks import Blocks
from miniray._head.directory import Directory
from miniray._head.effects import Effects
from miniray._head.leases import Leases
from miniray._head.scheduler import Scheduler
from miniray._head.stalls import Stalls
from miniray._wire import messages
from miniray._wire.framing import Frame
from miniray._wire.ids import DRIVER, maker_of
from miniray._wire.payloads import Payload, failure_payload
from miniray.exceptions import RuntimeEnvSetupError

Handler = Callable[[int, Any], object]


class Head:
    def __init__(
        self, effects: Effects, settings: messages.Settings, memory: range, disk: range
    ) -> None:
        self._effects = effects
        self.clients = {DRIVER}
        self.blocks = Blocks(effects, memory, disk)
        self.directory = directory = Directory(settings.session)
        self.scheduler = Scheduler(effects, settings.resources, self._has_dependants)
        self.leases = Leases(effects, self.scheduler)
        self.actors = Actors(effects, self.scheduler, directory, settings.session)
        self.stalls = Stalls(effects, self.scheduler)
        # These cannot change what is schedulable, so they skip the scheduler's pass.
        self._passive: dict[type, Handler] = {
            messages.Allocate: self._allocate,
            messages.TakeHold: lambda client, m: directory.hold(client, m.ids),
            messages.HandOver: self._hand_over,
            messages.Fetch: self._fetch,
            messages.OpenChannel: self.actors.open_channel,
            messages.CloseChannel: self.actors.close_channel,
            messages.FindActor: self.actors.find,
            messages.ListActors: lambda *_: list(self.actors.named),
            messages.AvailableResources: self._available_resources,
            messages.ListGroups: self._list_groups,
            messages.CancelObject: lambda _, m: effects.send(maker_of(m.id), m),
            messages.Interrupt: self._interrupt,
            messages.Consumed: self._relay,
            messages.Waiting: self.stalls.waiting,
            messages.DoneWaiting: self.stalls.done_waiting,
        }
        self._active: dict[type, Handler] = {
            messages.Publish: lambda client, m: directory.publish(client, m.objects),
            messages.Fulfil: lambda _, m: directory.fulfil(m.id, m.payload),
            messages.Release: lambda client, m: directory.release(client, m.ids),
            messages.Reconcile: lambda client, m: directory.reconcile(client, m.maker, m.held),
            messages.RequestLease: self.leases.request,
            messages.WithdrawRequest: self.leases.withdraw,
            messages.ReturnLease: self.leases.give_back,
            messages.SetBlocked: self.leases.set_blocked,
            messages.CreateActor: self.actors.create,
            messages.Constructed: self.actors.constructed,
            messages.CreateGroup: lambda _, m: self.scheduler.groups.create(m),
            messages.RemoveGroup: lambda _, m: self._remove_group(m.group),
            messages.WorkerReady: self._worker_ready,
            messages.Leaving: self._leaving,
        }

    def handle(self, client: int, message: Frame, answer: Callable[[object], None]) -> None:
        if passive := self._passive.get(type(message)):
            answer(passive(client, message))
            return
        if isinstance(message, messages.KillActor):
            self.actors.kill(message, then=lambda: answer(None))
        else:
            answer(self._active[type(message)](client, message))
        self._settle()

    def worker_exited(self, id_: int, reason: str) -> None:
        """Call this only after handling all that the worker sent."""
        worker = self.scheduler.workers[id_]
        self.scheduler.requeue_if_unstarted(worker)
        request = worker.request
        self.leases.announce_end(worker, reason)
        self.scheduler.remove(worker)
        if isinstance(request, Actor):
            self.actors.worker_exited(request, reason)
        self.actors.drop_creator(id_)
        self.stalls.drop_worker(id_)
        for group in self.scheduler.groups.made_by(id_):
            self._remove_group(group)
        if worker.client != DRIVER:
            self.clients.discard(worker.client)
            self.leases.drop_client(worker.client)
            self.actors.drop_client(worker.client)
            self.directory.drop_client(worker.client)
        self._settle()
        for action in worker.after_exit:
            action()

    def _settle(self) -> None:
        self.scheduler.schedule()
        self.scheduler.retire_unusable()
        self.scheduler.trim_later()
        self.leases.recall_contested()
        self.stalls.watch()

    def _has_dependants(self, worker: int) -> bool:
        return worker in self.actors.children or bool(self.scheduler.groups.made_by(worker))

    def _allocate(self, client: int, message: messages.Allocate) -> tuple[int, bool] | str:
        place = self.blocks.allocate(message.size)
        if not isinstance(place, str):
            free = functools.partial(self.blocks.free, place[0], message.size)
            self.directory.create(message.block, client, free)
        return place

    def _hand_over(self, _: int, message: messages.HandOver) -> None:
        if message.holder in self.clients:
            self.directory.anchor(message.anchor, message.holder, message.ids)

    def _fetch(self, client: int, message: messages.Fetch) -> list[tuple[int, Payload]]:
        ready = []
        for id_ in message.ids:
            payload = self.directory.payload_of(id_)
            if payload is None:
                self.directory.watch(id_, functools.partial(self._resolved, client, id_))
            else:
                ready.append((id_, payload))
        return ready

    def _resolved(self, client: int, id_: int, payload: Payload) -> None:
        self._effects.send(client, messages.Resolved(id_, payload))

    def _available_resources(self, *_: object) -> dict[str, float]:
        free = self.scheduler.available()
        store = free.pop("object_store_memory", 0.0) - self.blocks.memory.used
        return {**free, "object_store_memory": store} if store > 0 else free

    def _list_groups(self, *_: object) -> list[tuple[messages.CreateGroup, str]]:
        return [(group.creation, group.state) for group in self.scheduler.groups.by_id.values()]

    def _remove_group(self, group: int) -> None:
        self.scheduler.groups.remove(group)
        self.leases.drop_group(group)
        self.actors.drop_group(group)

    def _relay(self, _: int, message: messages.Interrupt | messages.Consumed) -> None:
        if worker := self.scheduler.workers.get(message.worker):
            self._effects.send(worker.client, message)

    def _interrupt(self, client: int, message: messages.Interrupt) -> None:
        if not message.force:
            self._relay(client, message)
        elif worker := self.scheduler.workers.get(message.worker):
            self.scheduler.kill(worker)

    def _worker_ready(self, client: int, message: messages.WorkerReady) -> None:
        self.clients.add(client)
        worker = self.scheduler.workers.get(message.worker)
        if worker is None:
            return
        if message.setup_error is None:
            self.scheduler.mark_ready(worker)
            return
        request = worker.request
        self.scheduler.kill(worker)
        if not isinstance(request, Actor):  # an actor's callers hear of it at its worker's exit
            self.scheduler.free_resources(worker)
        if request:
            request.on_refused(failure_payload(RuntimeEnvSetupError(message.setup_error)))

    def _leaving(self, _: int, message: messages.Leaving) -> None:
        worker = self.scheduler.workers.get(message.worker)
        if worker is None:
            return
        if isinstance(worker.request, Actor):
            assert message.error is not None
            self.actors.leaving(worker.request, worker, message.error)
        elif not worker.leaving:
            self.leases.announce_end(worker, "it had run its `max_calls`")
            self.scheduler.stop_reusing(worker)
