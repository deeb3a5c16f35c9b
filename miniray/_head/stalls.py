"""Telling work that can never run from work that is merely slow.

A blocked thread reports, again and again, what each ref that it waits for depends on. It is
stuck only if *every* such ref is: any other could yet fail, and so end its wait.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Iterator, Sequence

from miniray._head.actors import Actor
from miniray._head.effects import Effects
from miniray._head.leases import Lease
from miniray._head.resources import Pool
from miniray._head.scheduler import Request, Scheduler
from miniray._wire import messages
from miniray._wire.quantities import RESOURCE_UNIT, Demand

_STARVATION_SECONDS = 2.0


@dataclasses.dataclass
class _Waiter:
    report: messages.Waiting
    reports: int = 1
    # When it was first seen in a cycle: how often each stuck waiter had reported by then.
    suspicion: dict[int, tuple[int, int]] | None = None


class Stalls:
    def __init__(self, effects: Effects, scheduler: Scheduler) -> None:
        self._effects = effects
        self._scheduler = scheduler
        self._waiters: dict[int, _Waiter] = {}  # by the actor or call that each holds up
        self._starving: set[Request] = set()
        self._warned: set[tuple[str, Demand]] = set()
        self._watching = False

    def waiting(self, client: int, report: messages.Waiting) -> str | None:
        """Why this wait can never end, if that is certain."""
        reasons = [self._impossible(client, blockers) for blockers in report.needs]
        if all(reasons):
            return reasons[0]
        if not report.holds_up or report.worker not in self._scheduler.workers:
            return None
        waiter = self._waiters.get(report.holds_up)
        if waiter is None or waiter.report.wait != report.wait:
            waiter = self._waiters[report.holds_up] = _Waiter(report)
        waiter.report = report
        waiter.reports += 1
        return self._cycle_through(waiter)

    def done_waiting(self, _: int, message: messages.DoneWaiting) -> None:
        self._waiters.pop(message.holds_up, None)

    def drop_worker(self, worker: int) -> None:
        self._waiters = {
            key: each for key, each in self._waiters.items() if each.report.worker != worker
        }

    def _cycle_through(self, waiter: _Waiter) -> str | None:
        """A reply may be on its way when a cycle is first seen. So it counts only once each of
        its members has read its sockets since then, which two more reports prove."""
        stuck = self._stuck()
        start = waiter.report.holds_up
        paths = _paths_from(start, stuck)
        cycle = paths.get(start)
        if cycle is None:
            waiter.suspicion = None
            return None
        now = {key: (stuck[key].report.wait, stuck[key].reports) for key in paths}
        before = waiter.suspicion
        if before is None or any(before.get(key, (None,))[0] != now[key][0] for key in now):
            waiter.suspicion = now
            return None
        if any(now[key][1] < before[key][1] + 2 for key in now):
            return None
        del self._waiters[start]
        names = " -> ".join(stuck[key].report.label for key in [start, *cycle])
        return (
            f"These calls wait for each other in a cycle: {names}. An actor runs one call at a"
            " time: return the ref instead of getting it, or make the actor async or threaded."
        )

    def _stuck(self) -> dict[int, _Waiter]:
        stuck = dict(self._waiters)
        while free := [
            key
            for key, waiter in stuck.items()
            if any(stuck.keys().isdisjoint(blockers) for blockers in waiter.report.needs)
        ]:
            for key in free:
                del stuck[key]
        return stuck

    def _impossible(self, client: int, blockers: Sequence[int]) -> str | None:
        for request in self._scheduler.waiting:
            if isinstance(request, Lease):
                blocking = request.client == client and ~request.queue in blockers
            else:
                blocking = isinstance(request, Actor) and request.id in blockers
            if blocking and (reason := self._never_fits(request)):
                return reason
        return None

    def _never_fits(self, request: Request) -> str | None:
        machine, demand = self._scheduler.machine, request.shape.demand
        subject = _describe(request)
        if request.shape.group:
            group = self._scheduler.groups.by_id[request.shape.group]
            subject, demand = f"the placement group of {subject}", group.total_demand
            if group.needs_more_nodes:
                return f"{subject} is STRICT_SPREAD over several nodes, and there is only one."
        for name, amount in demand:
            if amount > machine.total.get(name, 0):
                has = machine.total.get(name, 0) / RESOURCE_UNIT
                asks = amount / RESOURCE_UNIT
                return f"{subject} asks for {asks:g} {name}, but this machine has {has:g}."
        return None

    # Starvation.

    def watch(self) -> None:
        if self._scheduler.waiting and not self._watching:
            self._watching = True
            self._effects.call_later(_STARVATION_SECONDS, self._warn_of_starvation)

    def _warn_of_starvation(self) -> None:
        self._watching = False
        reasons = {
            request: reason
            for request in self._scheduler.waiting
            if (request.label, request.shape.demand) not in self._warned
            and (reason := self._never_fits(request) or self._starved(request))
        }
        for request, reason in reasons.items():
            kind = request.label, request.shape.demand
            if request in self._starving and kind not in self._warned:
                self._warned.add(kind)
                self._effects.warn(reason)
        self._starving = set(reasons)
        if any((r.label, r.shape.demand) not in self._warned for r in self._scheduler.waiting):
            self.watch()

    def _starved(self, request: Request) -> str | None:
        """It starves if the end of every running task would still not make room for it."""
        pools = self._scheduler.groups.pools_for(request.shape)
        pools = [pool for pool in pools if pool.could_ever_fit(request.shape.demand)]
        demand = request.shape.demand
        if not pools:
            pools = [self._scheduler.machine]
            demand = self._scheduler.groups.by_id[request.shape.group].total_demand
        shortages = [self._shortage(pool, demand) for pool in pools]
        if not all(shortages):
            return None
        return f"{_describe(request)} cannot start: it needs {shortages[0]}."

    def _shortage(self, pool: Pool, demand: Demand) -> str | None:
        for name, amount in demand:
            holders = collections.Counter[str]()
            for holder, held in self._lasting_holders(pool):
                holders[holder] += held(name)
            if pool.total.get(name, 0) - holders.total() < amount:
                listed = ", ".join(
                    f"{who} ({n / RESOURCE_UNIT:g})" for who, n in (+holders).items()
                )
                return f"{amount / RESOURCE_UNIT:g} {name}, which is held by {listed}"
        return None

    def _lasting_holders(self, pool: Pool) -> Iterator[tuple[str, Callable[[str], int]]]:
        """Actors, placement groups, and blocked tasks, which keep all but their CPUs."""
        for worker in self._scheduler.workers.values():
            claim, request = worker.claim, worker.request
            if claim and request and claim.pool is pool and (request.is_for_actor or claim.lending):
                yield _describe(request), claim.holding
        for group in self._scheduler.groups.by_id.values():
            for claim in group.claims:
                if claim.pool is pool:
                    yield f"placement group {group.creation.name}".strip(), claim.holding


def _describe(request: Request) -> str:
    if isinstance(request, Actor):
        name = request.creation.name
        return f"actor {request.label}" + (f" {name!r}" if name else "")
    return f"task {request.label}"


def _paths_from(start: int, stuck: dict[int, _Waiter]) -> dict[int, list[int]]:
    """For each stuck waiter that `start` waits for, at any remove, a shortest way to it."""
    paths: dict[int, list[int]] = {}
    frontier = collections.deque([(start, list[int]())] if start in stuck else [])
    while frontier:
        key, path = frontier.popleft()
        for blockers in stuck[key].report.needs:
            for blocker in blockers:
                if blocker in stuck and blocker not in paths:
                    paths[blocker] = [*path, blocker]
                    frontier.append((blocker, paths[blocker]))
    return paths
