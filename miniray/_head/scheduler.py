"""Matching requests with resources, and resources with workers."""

from __future__ import annotations

import itertools
from collections.abc import Callable

from miniray._head.backlog import Backlog, Later
from miniray._head.effects import Effects, Environment
from miniray._head.groups import Groups
from miniray._head.nodes import Nodes
from miniray._head.requests import Origin, Request, Worker
from miniray._head.resources import Claim, Pool
from miniray._wire.deaths import Death, on_purpose
from miniray._wire.labels import describe
from miniray._wire.messages import NodeSpec, Retire, Welcome
from miniray._wire.payloads import failure_payload
from miniray._wire.quantities import RESOURCE_UNIT
from miniray.exceptions import ActorUnschedulableError, TaskUnschedulableError

_SURPLUS_IDLE_SECONDS = 1.0
_EXIT_GRACE_SECONDS = 30.0
_MOST_FAILED_STARTS = 5


class Scheduler:
    def __init__(
        self,
        effects: Effects,
        later: Later,
        founder: Welcome,
        has_dependants: Callable[[int], bool],
    ) -> None:
        """`has_dependants(worker)` says whether ending it would end something that it made."""
        self.is_cluster = founder.settings.is_cluster
        self.nodes = Nodes(founder.node)
        self.backlog = Backlog(later)
        self.groups = Groups(self.nodes, self.backlog, self.is_cluster)
        self.drivers: dict[int, Origin] = {}  # by client, for the drivers that have joined
        self._founder = Origin(founder.job.number, founder.node.id)
        self.next_client = itertools.count(1).__next__
        self.workers: dict[int, Worker] = {}
        self._assignments = itertools.count(1)
        self._effects = effects
        self._has_dependants = has_dependants
        self._idle: list[Worker] = []
        self._long_idle: set[Worker] = set()
        self._spares: dict[tuple[Environment, str], Worker] = {}
        self._last_ended: tuple[Environment, str] | None = None
        self._unusable: list[Worker] = []
        self._trimming = False

    def origin_under(self, requester: int) -> Origin:
        worker = self.workers.get(requester)
        if worker is None:
            return self.drivers.get(requester, self._founder)
        place, depth = worker.environment, worker.request.depth + 1 if worker.request else 0
        return Origin(place.job, place.node, depth, place.detached)

    def pools_for(self, request: Request) -> list[Pool]:
        if request.shape.group:
            return self.groups.pools_for(request.shape)
        return self.nodes.pools_for(request.shape, request.origin.node)

    def submit(self, request: Request) -> None:
        if not self._refuse_if_unschedulable(request):
            self.groups.join(request.shape.group, request)
            self.backlog.add(request)

    def _refuse_if_unschedulable(self, request: Request) -> bool:
        choice = request.shape.nodes
        if not choice.fails_without_a_node or request.shape.group:
            return False
        if not (pools := request.pools()):
            problem = "doesn't exist any more or is infeasible"
        elif choice.fails_when_busy and all(pool.lacking(request.demand) for pool in pools):
            problem = "is full, and _fail_on_unavailable is set"
        else:
            return False
        reason = (
            f"The node specified via NodeAffinitySchedulingStrategy or labels {problem}. It must"
            f" have {describe(choice.selectors[0])}."
        )
        kind = ActorUnschedulableError if request.is_for_actor else TaskUnschedulableError
        self.backlog.remove(request)
        request.on_refused(failure_payload(kind(reason)))
        return True

    def add_node(self, node: NodeSpec) -> None:
        self.nodes.add(node)
        self.backlog.reconsider(self.backlog.wishes)

    def remove_node(self, node: str, death: Death) -> list[Worker]:
        """Returns its workers, which are being killed. Work that had not begun goes elsewhere."""
        self.nodes.remove(node, death)
        self.groups.lose_node(node)
        doomed = [each for each in self.workers.values() if each.environment.node == node]
        for worker in doomed:
            if (request := worker.request) and not worker.ready and not worker.leaving:
                self._requeue(request, worker)
            self.kill(worker, death)
        for wish in list(self.backlog.wishes):
            if isinstance(wish, Request) and wish in self.backlog.wishes:
                self._refuse_if_unschedulable(wish)
        self.backlog.reconsider(self.backlog.wishes)
        return doomed

    def withdraw(self, request: Request) -> None:
        self.groups.leave(request.shape.group, request)
        self.backlog.remove(request)

    def assign(self, request: Request, claim: Claim) -> None:
        threads = max(1, dict(claim.demand).get("CPU", 0) // RESOURCE_UNIT)
        shape, origin, gpus = request.shape, request.origin, tuple(sorted(claim.devices))
        environment = Environment(
            shape.runtime_env, threads, gpus, claim.pool.node.id, origin.job, origin.detached
        )
        self.nodes.note_choice(claim.pool, shape)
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
        id_ = self.next_client()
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
                self._requeue(request, worker)

    def _requeue(self, request: Request, worker: Worker) -> None:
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

    def _leave_idle(self, worker: Worker) -> None:
        if worker in self._idle:
            self._idle.remove(worker)
        self._long_idle.discard(worker)

    def free_to_go(self) -> list[Worker]:
        """The idle workers on which nothing depends."""
        return [worker for worker in self._idle if not self._has_dependants(worker.id)]

    @property
    def _most_idle(self) -> int:
        return max(1, self.nodes.cpus)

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
