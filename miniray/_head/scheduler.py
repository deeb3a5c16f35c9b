"""Matching requests with resources, and resources with workers."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable

from miniray._head.backlog import Backlog, Later, Wish
from miniray._head.effects import Effects, Environment
from miniray._head.groups import Groups
from miniray._head.resources import Claim, Pool
from miniray._wire.deaths import Death, on_purpose
from miniray._wire.messages import Grant, Retire, Shape
from miniray._wire.payloads import Payload
from miniray._wire.quantities import RESOURCE_UNIT

_SURPLUS_IDLE_SECONDS = 1.0
_EXIT_GRACE_SECONDS = 30.0
_MOST_FAILED_STARTS = 5


class Request(Wish):
    """A wish for a worker of some shape: a lease, or one life of an actor."""

    is_for_actor = False

    def __init__(self, scheduler: Scheduler, shape: Shape, label: str, depth: int) -> None:
        super().__init__(shape.demand, depth)
        self._scheduler = scheduler
        self.shape = shape
        self.label = label
        self.failed_starts = 0
        self.worker: Worker | None = None  # from the moment that one is assigned

    @property
    def retriable(self) -> bool:
        """Whether its work would be done again if its worker died."""
        raise NotImplementedError

    def pools(self) -> list[Pool]:
        pools = self._scheduler.groups.pools_for(self.shape)
        return [pool for pool in pools if pool.could_ever_fit(self.demand)]

    def take_from(self, pool: Pool) -> bool:
        claims = pool.claim([self.demand], self, lasting=self.is_for_actor)
        if claims:
            self._scheduler.assign(self, claims[0])
        return bool(claims)

    def describe(self) -> str:
        return f"task {self.label}"

    def on_ready(self, worker: Worker) -> None:
        raise NotImplementedError

    def on_refused(self, error: Payload) -> None:
        raise NotImplementedError


class Worker:
    def __init__(self, id_: int, client: int, environment: Environment) -> None:
        self.id = id_
        self.client = client
        self.environment = environment
        self.pid = 0
        self.ready = False
        self.assigned_at = 0  # counts the scheduler's assignments
        self.death: Death | None = None  # why the runtime is ending it, if it is
        self.dismissed = False
        self.leaving = False
        self.request: Request | None = None
        self.claim: Claim | None = None
        self.callers: set[int] = set()
        self.after_exit: list[Callable[[], None]] = []

    @property
    def grant(self) -> Grant:
        assert self.request is not None
        return Grant(self.request.shape, self.environment.gpus)


class Scheduler:
    def __init__(
        self,
        effects: Effects,
        later: Later,
        resources: dict[str, float],
        has_dependants: Callable[[int], bool],
    ) -> None:
        """`has_dependants(worker)` says whether ending it would end something that it made."""
        total = tuple((name, round(amount * RESOURCE_UNIT)) for name, amount in resources.items())
        devices = dict.fromkeys(range(int(resources.get("GPU", 0))), RESOURCE_UNIT)
        self.machine = Pool(total, devices)
        self.backlog = Backlog(later)
        self.groups = Groups(self.machine, self.backlog)
        self.workers: dict[int, Worker] = {}
        self._assignments = itertools.count(1)
        self._effects = effects
        self._has_dependants = has_dependants
        self._idle: list[Worker] = []
        self._long_idle: set[Worker] = set()
        self._spares: dict[tuple[Environment, str], Worker] = {}
        self._last_ended: tuple[Environment, str] | None = None
        self._unusable: list[Worker] = []
        self._most_idle = max(1, int(resources.get("CPU", 0)))
        self._ids = itertools.count(1)
        self._trimming = False

    def depth_under(self, requester: int) -> int:
        worker = self.workers.get(requester)
        return worker.request.depth + 1 if worker and worker.request else 0

    def submit(self, request: Request) -> None:
        self.groups.join(request.shape.group, request)
        self.backlog.add(request)

    def withdraw(self, request: Request) -> None:
        self.groups.leave(request.shape.group, request)
        self.backlog.remove(request)

    def assign(self, request: Request, claim: Claim) -> None:
        threads = max(1, dict(claim.demand).get("CPU", 0) // RESOURCE_UNIT)
        environment = Environment(request.shape.runtime_env, threads, tuple(sorted(claim.devices)))
        if request.is_for_actor:
            worker = self._unused_worker(environment, request.label)
        else:
            reusable = (each for each in reversed(self._idle) if each.environment == environment)
            worker = next(reusable, None) or self._start(environment, request.label)
            self._leave_idle(worker)
        worker.request, worker.claim, request.worker = request, claim, worker
        worker.assigned_at = next(self._assignments)
        if worker.ready:
            request.on_ready(worker)

    def _start(self, environment: Environment, label: str) -> Worker:
        id_ = next(self._ids)
        client = self._effects.start_worker(id_, environment, label)
        worker = self.workers[id_] = Worker(id_, client, environment)
        return worker

    def _unused_worker(self, environment: Environment, label: str) -> Worker:
        """While actors of one class end and start in turn, the next one's worker starts early."""
        kind = environment, label
        spare = self._spares.pop(kind, None)
        worker = spare if spare and not spare.leaving else self._start(*kind)
        if kind == self._last_ended:
            self._last_ended = None
            spare = self._spares[kind] = self._start(*kind)
            self._effects.call_later(_SURPLUS_IDLE_SECONDS, lambda: self._drop_spare(kind, spare))
        return worker

    def _drop_spare(self, kind: tuple[Environment, str], spare: Worker | None) -> None:
        if spare and self._spares.get(kind) is spare:
            del self._spares[kind]
            if not spare.leaving:
                self.kill(spare, on_purpose("no actor needed it"))

    def requeue_if_unstarted(self, worker: Worker) -> None:
        """A worker that died before it was ready ran nothing, so its request gets another."""
        request = worker.request
        if request and not worker.ready and not worker.leaving:
            request.failed_starts += 1
            if request.failed_starts < _MOST_FAILED_STARTS:
                worker.request = request.worker = None
                self.submit(request)

    def mark_ready(self, worker: Worker) -> None:
        worker.ready = True
        if worker.request and not worker.leaving:
            worker.request.failed_starts = 0
            worker.request.on_ready(worker)

    def free_resources(self, worker: Worker) -> None:
        """Take back the worker's resources. Unless it is leaving, it waits for another lease."""
        if worker.claim:
            worker.claim.release()
        if request := worker.request:
            request.worker = None
            self.groups.leave(request.shape.group, request)
        worker.request = worker.claim = None
        if not worker.leaving and not worker.dismissed:
            self._idle.append(worker)
            self.trim_later()

    def stop_reusing(self, worker: Worker) -> None:
        """Give the worker no more leases, and end it once nothing depends on it."""
        worker.leaving = True
        self.free_resources(worker)
        self._leave_idle(worker)
        self._unusable.append(worker)
        self.retire_unusable()

    def retire_unusable(self) -> None:
        for worker in self._unusable[:]:
            if not self._has_dependants(worker.id):
                self._unusable.remove(worker)
                self._effects.send(worker.client, Retire(worker.id))

    def kill(self, worker: Worker, death: Death) -> None:
        worker.leaving, worker.death = True, worker.death or death
        self._leave_idle(worker)
        self._effects.kill_worker(worker.id)

    def kill_unless_gone_soon(self, worker: Worker) -> None:
        worker.leaving = True
        id_ = worker.id

        def enforce() -> None:
            if id_ in self.workers:
                self._effects.kill_worker(id_)

        self._effects.call_later(_EXIT_GRACE_SECONDS, enforce)

    def remove(self, worker: Worker) -> None:
        if worker.request and worker.request.is_for_actor:
            self._last_ended = worker.environment, worker.request.label
        worker.leaving = True
        self.free_resources(worker)
        self._leave_idle(worker)
        if worker in self._unusable:
            self._unusable.remove(worker)
        del self.workers[worker.id]

    def available(self) -> dict[str, float]:
        free = collections.Counter(self.machine.free)
        return {name: amount / RESOURCE_UNIT for name, amount in (+free).items()}

    def _leave_idle(self, worker: Worker) -> None:
        if worker in self._idle:
            self._idle.remove(worker)
        self._long_idle.discard(worker)

    def free_to_go(self) -> list[Worker]:
        return [worker for worker in self._idle if not self._has_dependants(worker.id)]

    def _surplus(self) -> list[Worker]:
        return self.free_to_go()[: -self._most_idle]

    def trim_later(self) -> None:
        if not self._trimming and len(self._idle) > self._most_idle and self._surplus():
            self._trimming = True
            self._long_idle = set(self._idle)
            self._effects.call_later(_SURPLUS_IDLE_SECONDS, self._trim)

    def _trim(self) -> None:
        self._trimming = False
        for worker in self._surplus():
            if worker in self._long_idle:
                self.stop_reusing(worker)
        self.trim_later()
