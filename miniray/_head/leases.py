"""Lending task workers to the clients that have tasks for them."""

from __future__ import annotations

from collections.abc import Iterator

from miniray._head.effects import Effects
from miniray._head.resources import Pool
from miniray._head.scheduler import Request, Scheduler, Worker
from miniray._wire import messages
from miniray._wire.messages import Shape
from miniray._wire.payloads import Payload, failure_payload
from miniray._wire.quantities import Demand
from miniray.exceptions import TaskPlacementGroupRemoved, TaskUnschedulableError, WorkerCrashedError


class Lease(Request):
    def __init__(
        self, effects: Effects, client: int, queue: int, shape: Shape, label: str, depth: int
    ) -> None:
        super().__init__(shape, label, depth)
        self._effects = effects
        self.client = client
        self.queue = queue
        self.granted = False
        self.recalled = False

    def on_ready(self, worker: Worker) -> None:
        self.granted = True
        first = self.client not in worker.callers
        message = messages.LeaseGranted(self.queue, worker.id, worker.grant, first)
        if first:
            worker.callers.add(self.client)
            self._effects.introduce(self.client, message, worker.id, tickets=True)
        else:
            self._effects.send(self.client, message)

    def on_refused(self, error: Payload) -> None:
        self._effects.send(self.client, messages.LeaseRefused(self.queue, error))


class Leases:
    def __init__(self, effects: Effects, scheduler: Scheduler) -> None:
        self._effects = effects
        self._scheduler = scheduler

    def request(self, client: int, message: messages.RequestLease) -> None:
        depth = self._scheduler.depth_under(message.requester)
        shape = Shape(*message.shape)
        lease = Lease(self._effects, client, message.queue, shape, message.label, depth)
        if shape.impossible:
            lease.on_refused(failure_payload(TaskUnschedulableError(shape.impossible)))
        elif self._scheduler.groups.is_removed(shape.group):
            lease.on_refused(failure_payload(TaskPlacementGroupRemoved()))
        else:
            self._scheduler.submit(lease)

    def withdraw(self, client: int, message: messages.WithdrawRequest) -> None:
        for lease in self._waiting():
            if (lease.client, lease.queue) == (client, message.queue):
                self._scheduler.withdraw(lease)

    def give_back(self, client: int, message: messages.ReturnLease) -> None:
        worker = self._scheduler.workers.get(message.worker)
        if worker and isinstance(worker.request, Lease) and worker.request.client == client:
            if not message.connected:
                worker.callers.discard(client)
            self._scheduler.free_resources(worker)

    def set_blocked(self, _: int, message: messages.SetBlocked) -> None:
        worker = self._scheduler.workers.get(message.worker)
        if worker and worker.claim and isinstance(worker.request, Lease):
            worker.claim.lend_cpus(message.blocked)

    def announce_end(self, worker: Worker, reason: str) -> None:
        """Tell every client that has a socket to the worker, or is waiting for it to start."""
        lease = worker.request
        removed = False
        if isinstance(lease, Lease):
            removed = self._scheduler.groups.is_removed(lease.shape.group)
            if not lease.granted:
                crash = WorkerCrashedError(f"A worker could not be started: {reason}.")
                lease.on_refused(failure_payload(TaskPlacementGroupRemoved() if removed else crash))
        while worker.callers:
            self._effects.send(
                worker.callers.pop(), messages.WorkerGone(worker.id, reason, removed)
            )

    def drop_client(self, client: int) -> None:
        """Nobody is left to take the results of its tasks."""
        for lease in self._waiting():
            if lease.client == client:
                self._scheduler.withdraw(lease)
        for worker in self._scheduler.workers.values():
            worker.callers.discard(client)
        for worker, lease in self._held():
            if lease.client == client:
                self._scheduler.kill(worker)

    def drop_group(self, group: int) -> None:
        for lease in self._waiting():
            if lease.shape.group == group:
                self._scheduler.withdraw(lease)
                lease.on_refused(failure_payload(TaskPlacementGroupRemoved()))
        for worker, lease in self._held():
            if lease.shape.group == group:
                self._scheduler.kill(worker)

    def recall_contested(self) -> None:
        """Ask for the leases that hold what somebody else is waiting for."""
        wishes = list(self._wishes())
        for worker, lease in self._held() if wishes else ():
            if lease.granted and not lease.recalled and worker.claim:
                held = {name for name, _ in worker.claim.demand}
                if any(
                    pool is worker.claim.pool
                    and wisher != (lease.client, lease.queue)
                    and held & pool.lacking(demand)
                    for wisher, pool, demand in wishes
                ):
                    lease.recalled = True
                    self._effects.send(lease.client, messages.LeaseRecalled(worker.id))

    def _wishes(self) -> Iterator[tuple[object, Pool, Demand]]:
        scheduler = self._scheduler
        for request in scheduler.waiting:
            wisher = (request.client, request.queue) if isinstance(request, Lease) else None
            for pool in scheduler.groups.pools_for(request.shape):
                if pool.could_ever_fit(request.shape.demand):
                    yield wisher, pool, request.shape.demand
        for group in scheduler.groups.pending:
            demand = group.total_demand
            if scheduler.machine.could_ever_fit(demand) and not group.needs_more_nodes:
                yield None, scheduler.machine, demand

    def _waiting(self) -> list[Lease]:
        return [each for each in self._scheduler.waiting if isinstance(each, Lease)]

    def _held(self) -> list[tuple[Worker, Lease]]:
        workers = self._scheduler.workers.values()
        return [(each, each.request) for each in workers if isinstance(each.request, Lease)]
