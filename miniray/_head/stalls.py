"""Telling work that can never run from work that is merely slow.

A blocked thread reports, again and again, what each ref that it waits for depends on. It is
stuck only if *every* such ref is: any other could yet fail, and so end its wait.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable, Sequence

from miniray._head.actors import Actors
from miniray._head.backlog import Wish
from miniray._head.effects import Effects
from miniray._head.garbage import Garbage
from miniray._head.leases import Leases
from miniray._head.requests import Request
from miniray._head.resources import Pool
from miniray._head.scheduler import Scheduler
from miniray._wire import messages
from miniray._wire.quantities import RESOURCE_UNIT, Demand

Holders = tuple[int, str]  # how much of a resource is held for long, and by whom

_STARVATION_SECONDS = 2.0


@dataclasses.dataclass
class _Waiter:
    report: messages.Waiting
    reports: int = 1
    # When it was first seen in a cycle: how often each stuck waiter had reported by then.
    suspicion: dict[int, tuple[int, int]] | None = None


class Stalls:
    def __init__(
        self,
        effects: Effects,
        scheduler: Scheduler,
        leases: Leases,
        actors: Actors,
        garbage: Garbage,
    ) -> None:
        self._leases = leases
        self._actors = actors
        self._garbage = garbage
        self._effects = effects
        self._scheduler = scheduler
        self._waiters: dict[int, _Waiter] = {}  # by the actor or call that each holds up
        self._starving: set[Wish] = set()
        self._warned: set[tuple[int, str, tuple[str, ...]]] = set()
        self._watching = False

    def waiting(self, client: int, report: messages.Waiting) -> str | None:
        """Why this wait can never end, if that is certain."""
        may_grow = self._scheduler.is_cluster
        if not may_grow and all(self._impossible(client, blockers) for blockers in report.needs):
            return self._impossible(client, report.needs[0])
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
        """A description of the cycle that holds up this waiter, once that is certain.

        A reply may be on its way when a cycle is first seen. So the cycle counts only when each
        of its members has read its sockets since then, which two more reports prove.
        """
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
        leases = self._leases.unanswered.get(client, {})
        for blocker in blockers:
            request = leases.get(~blocker) or self._actors.by_id.get(blocker)  # see `Waiting`
            waits = request in self._scheduler.backlog.wishes
            if request and waits and (reason := self._never_fits(request)):
                return reason
        return None

    def _never_fits(self, request: Request) -> str | None:
        scheduler, subject = self._scheduler, request.describe()
        wish: Wish = request
        if request.shape.group:
            wish = group = scheduler.groups.by_id[request.shape.group]
            subject = f"the placement group of {subject}"
            if group.state == "CREATED" or scheduler.is_cluster:
                return None
            if group.creation.strategy == "STRICT_SPREAD" and len(group.creation.bundles) > 1:
                return f"{subject} is STRICT_SPREAD over several nodes, and there is only one."
        if wish.pools():
            return None
        where = "the largest node" if scheduler.is_cluster else "this machine"
        for name, amount in wish.demand:
            most = max(pool.total.get(name, 0) for pool in scheduler.nodes.living)
            if amount > most:
                asks, has = amount / RESOURCE_UNIT, most / RESOURCE_UNIT
                return f"{subject} asks for {asks:g} {name}, but {where} has {has:g}."
        return f"no node has both the labels and the resources that {subject} asks for."

    # Starvation.

    def watch(self) -> None:
        if self._scheduler.backlog.wishes and not self._watching:
            self._watching = True
            self._effects.call_later(_STARVATION_SECONDS, self._look_for_starvation)

    def _look_for_starvation(self) -> None:
        """A wish is warned of when two looks in a row find it starving."""
        self._watching = False
        before, self._starving = self._starving, set()
        holders = functools.cache(self._lasting_holders)
        for wish in self._scheduler.backlog.wishes:
            shortage = self._starved(wish, holders)
            if shortage:
                self._garbage.request_collection()
            if isinstance(wish, Request):
                reason = self._never_fits(wish)
                if reason or shortage:
                    self._starving.add(wish)
                    if wish in before:
                        self._warn_once(
                            wish, reason or f"{wish.describe()} cannot start: {shortage}"
                        )
        self.watch()

    def _warn_once(self, request: Request, reason: str) -> None:
        kind = request.origin.job, request.label, tuple(name for name, _ in request.demand)
        if kind not in self._warned:
            self._warned.add(kind)
            self._effects.warn(reason, request.origin.job)

    def _starved(self, wish: Wish, holders: Callable[[Pool, str], Holders]) -> str | None:
        """It starves if the end of every running task would still not make room for it."""
        if isinstance(wish, Request) and wish.shape.group:
            group = self._scheduler.groups.by_id[wish.shape.group]
            wish = group if group.state == "PENDING" else wish
        shortages = [_shortage(pool, wish.demand, holders) for pool in wish.pools()]
        return shortages[0] if shortages and all(shortages) else None

    def _lasting_holders(self, pool: Pool, name: str) -> Holders:
        """Actors, placement groups, and blocked tasks, which keep all but their CPUs."""
        held = collections.Counter[str]()
        for claim in pool.claims:
            if claim.lasting or claim.lending:
                held[claim.claimant.describe()] += claim.holding(name)
        listed = ", ".join(f"{who} ({n / RESOURCE_UNIT:g})" for who, n in sorted((+held).items()))
        return held.total(), listed


def _shortage(pool: Pool, demand: Demand, holders: Callable[[Pool, str], Holders]) -> str | None:
    for name, amount in demand:
        held, listed = holders(pool, name)
        if pool.total[name] - held < amount:
            return f"it needs {amount / RESOURCE_UNIT:g} {name}, which is held by {listed}."
    return None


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
