"""The head's whole state: messages and exits go in, effects come out."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from miniray._head.actors import Actor, Actors
from miniray._head.blocks import Blocks
from miniray._head.directory import Directory
from miniray._head.effects import Effects
from miniray._head.garbage import Garbage
from miniray._head.history import History
from miniray._head.inquiries import Inquiries
from miniray._head.jobs import Jobs
from miniray._head.leases import Lease, Leases
from miniray._head.locations import Locations
from miniray._head.memory import MemoryGuard
from miniray._head.notes import Notes
from miniray._head.reports import Reports
from miniray._head.requests import Worker
from miniray._head.scheduler import Scheduler
from miniray._head.stalls import Stalls
from miniray._wire import messages
from miniray._wire.deaths import GROUP_REMOVED, Cause, Death, node_removed, on_purpose
from miniray._wire.framing import Frame
from miniray._wire.ids import FOUNDER, maker_of
from miniray._wire.payloads import Payload, failure_payload
from miniray.exceptions import ActorDiedError, RuntimeEnvSetupError, WorkerCrashedError

Handler = Callable[[int, Any], object]


class Head:
    def __init__(
        self, effects: Effects, founder: messages.Welcome, memory: range, disk: range
    ) -> None:
        settings = founder.settings
        self._effects = effects
        self.clients = {FOUNDER}
        self.blocks = Blocks(effects, memory, disk)
        self.directory = directory = Directory(settings.session)
        self.scheduler = Scheduler(effects, self._later, founder, self.has_dependants)
        self.jobs = Jobs(self.scheduler, self.clients, founder.job)
        self.locations = Locations(effects, directory, self.clients, founder.node.id)
        self.leases = Leases(effects, self.scheduler, self.locations)
        self.actors = Actors(effects, self.scheduler, directory, settings.session)
        self.reports = Reports(effects)
        self.garbage = Garbage(effects, self.clients)
        self.stalls = Stalls(effects, self.scheduler, self.leases, self.actors, self.garbage)
        self.memory = MemoryGuard(self.scheduler, settings.tuning)
        self.history = History(self.actors, self.jobs.by_number, self.blocks)
        self.inquiries = Inquiries(effects)
        self.notes = notes = Notes()
        # These cannot change what is schedulable, so they skip the scheduler's pass.
        self._passive: dict[type, Handler] = {
            messages.Allocate: self._allocate,
            messages.TakeHold: lambda client, m: directory.hold(client, m.ids),
            messages.HandOver: self._hand_over,
            messages.Fetch: self._fetch,
            messages.Copied: self.locations.copied,
            messages.Locate: self.locations.locate,
            messages.Unfulfil: self.locations.unfulfil,
            messages.LossHeard: self.locations.loss_heard,
            messages.OpenChannel: self.actors.open_channel,
            messages.CloseChannel: self.actors.close_channel,
            messages.FindActor: self.actors.find,
            messages.ListActors: lambda *_: list(self.actors.named),
            messages.AvailableResources: self._available_resources,
            messages.ListGroups: self.scheduler.groups.describe,
            messages.RecallHeard: self.leases.recall_heard,
            messages.ListNodes: self.scheduler.nodes.describe,
            messages.Report: self._report,
            messages.CancelObject: lambda _, m: effects.send(maker_of(m.id), m),
            messages.Interrupt: self._interrupt,
            messages.Consumed: self._relay,
            messages.WriteNote: notes.write,
            messages.ReadNotes: notes.read,
            messages.EraseNotes: notes.erase,
            messages.ReadTable: self.history.read,
            messages.Account: self.inquiries.take,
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
            messages.CreateGroup: self._create_group,
            messages.RemoveGroup: lambda _, m: self._remove_group(m.group),
            messages.AddNode: lambda _, m: self.scheduler.add_node(messages.NodeSpec(*m.node)),
            messages.WorkerReady: self._worker_ready,
            messages.Leaving: self._leaving,
        }

    def handle(self, client: int, message: Frame, answer: Callable[[object], None]) -> None:
        if passive := self._passive.get(type(message)):
            answer(passive(client, message))
            return
        if isinstance(message, messages.KillActor):
            self.actors.kill(message, then=lambda: answer(None))
        elif isinstance(message, messages.RemoveNode):
            self._remove_node(message, then=lambda: answer(None))
        elif isinstance(message, messages.Inquire):
            self.inquiries.begin(message, self.jobs.clients_at_work() - {client}, answer)
        else:
            answer(self._active[type(message)](client, message))
        self.history.hear(message)
        self._settle()

    def worker_exited(self, id_: int, reason: str) -> None:
        """Call this only after handling all that the worker sent."""
        worker = self.scheduler.workers[id_]
        self.scheduler.requeue_if_unstarted(worker)
        request = worker.request
        death = worker.death or Death(Cause.CRASHED, reason)
        if isinstance(request, Actor) and (death.is_for_lack_of_memory or not worker.leaving):
            self._report_death(request, death)
        self.history.worker_exited(worker, death)
        self.leases.announce_end(worker, death)
        self.scheduler.remove(worker)
        if isinstance(request, Actor):
            self.actors.worker_exited(request, death)
        self.stalls.drop_worker(id_)
        self._drop_creator(id_)
        if worker.client != FOUNDER:
            self._drop_client(worker.client)
        self._settle()
        for action in worker.after_exit:
            action()

    def driver_joined(self, wanted: messages.Job) -> messages.Job:
        job = self.jobs.begin(wanted)
        self.history.driver_joined(job)
        return job

    def driver_left(self, client: int) -> None:
        doomed = self.jobs.end(client)
        self.history.driver_left(client)
        for creator in client, *(worker.id for worker in doomed):
            self._drop_creator(creator)
        self._drop_client(client)
        for worker in doomed:
            self.scheduler.kill(worker, on_purpose("its driver has exited"))
        self._settle()

    def _drop_creator(self, creator: int) -> None:
        self.actors.drop_creator(creator)
        for group in sorted(self.scheduler.groups.by_creator.get(creator, ())):
            self._remove_group(group)

    def _drop_client(self, client: int) -> None:
        self.clients.discard(client)
        self.inquiries.drop_client(client)
        self.leases.drop_client(client)
        self.actors.drop_client(client)
        self.directory.drop_client(client)
        self.locations.drop_client(client)

    def _remove_node(self, message: messages.RemoveNode, then: Callable[[], None]) -> None:
        nodes, node = self.scheduler.nodes, message.node
        if not nodes.is_alive(node) or node == nodes.head.node.id:
            then()
            return
        death = node_removed(node, message.graceful)
        remaining = set(self.scheduler.remove_node(node, death))

        def exited(worker: Worker | None) -> None:
            remaining.discard(worker)
            if not remaining:
                self.locations.lose_node(node, then)

        for worker in remaining:
            worker.after_exit.append(functools.partial(exited, worker))
        exited(None)

    def _report(self, client: int, message: messages.Report) -> None:
        self.reports.report(self.scheduler.origin_under(client).job, *message)

    def _report_death(self, actor: Actor, death: Death) -> None:
        """A task's death is reported by its caller, who alone knows which task was running."""
        subject, text = death.report(actor.describe())
        text += " The actor will be restarted." * actor.may_restart
        self.reports.report(actor.origin.job, subject, text)

    def _later(self, seconds: float, action: Callable[[], None]) -> None:
        def act_and_settle() -> None:
            action()
            self._settle()

        self._effects.call_later(seconds, act_and_settle)

    def _settle(self) -> None:
        self.scheduler.groups.place_across_nodes()
        self.scheduler.backlog.serve()
        self.scheduler.retire_unusable()
        self.scheduler.trim_later()
        self.leases.recall_contested()
        self.stalls.watch()

    def has_dependants(self, worker: int) -> bool:
        return worker in self.actors.children or worker in self.scheduler.groups.by_creator

    def _allocate(self, client: int, message: messages.Allocate) -> tuple[int, bool] | str:
        place = self.blocks.allocate(message.size)
        if isinstance(place, str) or self.blocks.is_on_disk(place[0]):
            self.garbage.request_collection()
        if not isinstance(place, str):
            free = functools.partial(self._free, message, place[0])
            self.directory.create(message.block, client, free)
            self.locations.add(message.block, client)
        return place

    def _free(self, allocation: messages.Allocate, offset: int) -> None:
        self.blocks.free(offset, allocation.size)
        self.locations.forget(allocation.block)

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
        free = self.scheduler.nodes.available()
        store = free.pop("object_store_memory", 0.0) - self.blocks.memory.used
        return {**free, "object_store_memory": store} if store > 0 else free

    def _create_group(self, _: int, creation: messages.CreateGroup) -> bool:
        depth = self.scheduler.origin_under(creation.creator).depth
        return self.scheduler.groups.create(creation, depth)

    def _remove_group(self, group: int) -> None:
        for member in self.scheduler.groups.remove(group):
            if isinstance(member, Actor):
                self.actors.destroy(member, GROUP_REMOVED)
            elif isinstance(member, Lease):
                self.leases.lose_group(member)

    def _relay(self, _: int, message: messages.Interrupt | messages.Consumed) -> None:
        if worker := self.scheduler.workers.get(message.worker):
            self._effects.send(worker.client, message)

    def _interrupt(self, client: int, message: messages.Interrupt) -> None:
        if not message.force:
            self._relay(client, message)
        elif worker := self.scheduler.workers.get(message.worker):
            self.scheduler.kill(worker, on_purpose("a task was cancelled with force=True"))

    def _worker_ready(self, client: int, message: messages.WorkerReady) -> None:
        self.clients.add(client)
        worker = self.scheduler.workers.get(message.worker)
        if worker is None:
            return
        worker.pid = message.pid
        if self.scheduler.is_cluster:
            self.locations.homes[client] = worker.environment.node
        problem = message.setup_error or message.hook_failure
        if problem is None:
            self.scheduler.mark_ready(worker)
            return
        request = worker.request
        self.scheduler.kill(worker, on_purpose(problem))
        if not isinstance(request, Actor):  # an actor's callers hear of it at its worker's exit
            self.scheduler.free_resources(worker)
        if request:
            died = ActorDiedError if isinstance(request, Actor) else WorkerCrashedError
            error = died(problem) if message.hook_failure else RuntimeEnvSetupError(problem)
            request.on_refused(failure_payload(error))

    def _leaving(self, _: int, message: messages.Leaving) -> None:
        worker = self.scheduler.workers.get(message.worker)
        if worker is None:
            return
        if isinstance(worker.request, Actor):
            assert message.error is not None
            self.actors.leaving(worker.request, worker, message.error)
        elif not worker.leaving:
            self.leases.announce_end(worker, on_purpose("it takes no more tasks"))
            self.scheduler.stop_reusing(worker)
