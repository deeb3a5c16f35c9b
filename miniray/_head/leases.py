"""Lending task workers to the clients that have tasks for them."""

from __future__ import annotations

import collections

from miniray._head.effects import Effects
from miniray._head.locations import Locations
from miniray._head.requests import Origin, Request, Worker
from miniray._head.scheduler import Scheduler
from miniray._wire import messages
from miniray._wire.deaths import GROUP_REMOVED, Cause, Death, on_purpose
from miniray._wire.labels import only_node
from miniray._wire.messages import Shape, as_shape
from miniray._wire.payloads import Payload, failure_payload
from miniray.exceptions import (
    RayError,
    TaskPlacementGroupRemoved,
    WorkerCrashedError,
)

_ANSWER_SECONDS = 1.0


class Lease(Request):
    def __init__(
        self, table: Leases, client: int, message: messages.RequestLease, origin: Origin
    ) -> None:
        shape = table.near_its_arguments(as_shape(message.shape))
        super().__init__(table.scheduler, shape, message.label, origin)
        self._table = table
        self._effects = table.effects
        self._retriable = message.retriable
        self.client = client
        self.queue = message.queue
        self.granted = False
        self.recalled = False
        self.owes_answer = False  # its client has not yet answered a repeated recall

    @property
    def retriable(self) -> bool:
        return self._retriable

    def on_ready(self, worker: Worker) -> None:
        self.granted = True
        self._table.forget(self)
        first = self.client not in worker.callers
        message = messages.LeaseGranted(self.queue, worker.id, worker.grant, first)
        if first:
            worker.callers.add(self.client)
            self._effects.introduce(self.client, message, worker.id, tickets=True)
        else:
            self._effects.send(self.client, message)

    def on_refused(self, error: Payload) -> None:
        self._table.forget(self)
        self._effects.send(self.client, messages.LeaseRefused(self.queue, error))


class Leases:
    def __init__(self, effects: Effects, scheduler: Scheduler, locations: Locations) -> None:
        self._locations = locations
        self.effects = effects
        self.scheduler = scheduler
        self.unanswered: dict[int, dict[int, Lease]] = {}  # by client, then by queue

    def request(self, client: int, message: messages.RequestLease) -> None:
        if message.queue in self.unanswered.get(client, ()):
            return
        lease = Lease(self, client, message, self.scheduler.origin_under(message.requester))
        if self.scheduler.groups.is_removed(lease.shape.group):
            lease.on_refused(failure_payload(TaskPlacementGroupRemoved()))
        else:
            self.unanswered.setdefault(client, {})[lease.queue] = lease
            self.scheduler.submit(lease)

    def near_its_arguments(self, shape: Shape) -> Shape:
        """The shape, made to prefer the node that has most of its arguments' bytes."""
        if not (sizes := dict(shape.nodes.near)):
            return shape
        held = collections.Counter[str]()
        for block, size in sizes.items():
            held.update(dict.fromkeys(self._locations.nodes_of(block), size))
        best = only_node(max(held, key=held.__getitem__)) if held else ()
        return shape._replace(nodes=shape.nodes._replace(preferred=best, near=()))

    def forget(self, lease: Lease) -> None:
        self.unanswered.get(lease.client, {}).pop(lease.queue, None)

    def withdraw(self, client: int, message: messages.WithdrawRequest) -> None:
        """A lease whose worker is already starting is granted all the same."""
        lease = self.unanswered.get(client, {}).get(message.queue)
        if lease and lease.worker is None:
            self.forget(lease)
            self.scheduler.withdraw(lease)

    def give_back(self, client: int, message: messages.ReturnLease) -> None:
        lease = self._lease_of(client, message.worker)
        if lease and (worker := lease.worker):
            if not message.connected:
                worker.callers.discard(client)
            self.scheduler.free_resources(worker)

    def set_blocked(self, _: int, message: messages.SetBlocked) -> None:
        worker = self.scheduler.workers.get(message.worker)
        if worker and worker.claim and isinstance(worker.request, Lease):
            worker.claim.lend_cpus(message.blocked)

    def announce_end(self, worker: Worker, death: Death) -> None:
        """Tell every client that has a socket to the worker, or is waiting for it to start."""
        lease = worker.request
        if isinstance(lease, Lease) and not lease.granted:
            error: RayError = WorkerCrashedError(f"A worker could not be started: {death.reason}.")
            if death.cause == Cause.GROUP_REMOVED:
                error = TaskPlacementGroupRemoved()
            lease.on_refused(failure_payload(error))
        while worker.callers:
            self.effects.send(worker.callers.pop(), messages.WorkerGone(worker.id, death))

    def drop_client(self, client: int) -> None:
        """The client's running tasks are killed, since nobody is left to take their results."""
        for lease in self.unanswered.pop(client, {}).values():
            self.scheduler.withdraw(lease)
        for worker in self.scheduler.workers.values():
            worker.callers.discard(client)
        for worker, lease in self._held():
            if lease.client == client:
                self.scheduler.kill(worker, on_purpose("the caller of its tasks has died"))

    def lose_group(self, lease: Lease) -> None:
        if lease.worker:
            self.scheduler.kill(lease.worker, GROUP_REMOVED)
        else:
            self.scheduler.withdraw(lease)
            lease.on_refused(failure_payload(TaskPlacementGroupRemoved()))

    def recall_contested(self) -> None:
        """Ask for the leases that hold what somebody else is waiting for."""
        if not self.scheduler.backlog.wishes:
            return
        groups = [group for group in self.scheduler.groups.unplaced if group.awaits_tasks]
        for_groups = {name for group in groups for name, _ in group.demand}
        for worker, lease in self._held():
            if lease.granted and not lease.recalled and worker.claim:
                pool, held = worker.claim.pool, dict(worker.claim.demand).keys()
                if (held & for_groups and not lease.shape.group) or any(
                    not held.isdisjoint(pool.lacking(wish.demand, wish))
                    for wish in self.scheduler.backlog.first_in_line(pool, worker.claim.demand)
                    if wish is not self.unanswered.get(lease.client, {}).get(lease.queue)
                ):
                    lease.recalled = True
                    self._recall(lease, again=False)

    def _recall(self, lease: Lease, again: bool) -> None:
        """A client that is stopped, or holds its GIL, cannot give a lease back. It is taken."""
        if (worker := lease.worker) is None or worker.leaving:
            return
        if lease.owes_answer:
            worker.dismissed = True
            self.effects.send(worker.client, messages.Dismiss(worker.id))
            return
        lease.owes_answer = again
        self.effects.send(lease.client, messages.LeaseRecalled(worker.id, again))
        self.effects.call_later(_ANSWER_SECONDS, lambda: self._recall(lease, again=True))

    def recall_heard(self, client: int, message: messages.RecallHeard) -> None:
        if lease := self._lease_of(client, message.worker):
            lease.owes_answer = False

    def _lease_of(self, client: int, worker: int) -> Lease | None:
        request = getattr(self.scheduler.workers.get(worker), "request", None)
        return request if isinstance(request, Lease) and request.client == client else None

    def _held(self) -> list[tuple[Worker, Lease]]:
        workers = self.scheduler.workers.values()
        return [(each, each.request) for each in workers if isinstance(each.request, Lease)]
