"""Ending a worker when memory is nearly gone, before the kernel picks the driver."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from miniray._head.leases import Lease
from miniray._head.requests import Worker
from miniray._head.scheduler import Scheduler
from miniray._wire.deaths import Cause, Death

_USERS_NAMED = 10


class MemoryGuard:
    def __init__(self, scheduler: Scheduler, tuning: Mapping[str, float]) -> None:
        self._scheduler = scheduler
        self._threshold = tuning["memory_usage_threshold"]
        self._least_free = tuning["min_memory_free_bytes"]
        self._victim = 0

    def limit(self, total: int) -> float:
        """As on Ray, if both a share and a number of free bytes are set, the laxer one counts."""
        by_share = total * self._threshold
        return by_share if self._least_free < 0 else max(by_share, total - self._least_free)

    def observe(
        self, used: int, total: int, used_by: Callable[[int], int], others: Mapping[str, int]
    ) -> None:
        """`used_by` gives a pid's bytes, and `others` has the users that are not workers."""
        workers = self._scheduler.workers
        if used <= self.limit(total) or self._victim in workers:  # its memory is yet to come back
            return
        living = [each for each in workers.values() if each.ready and not each.leaving]
        sizes = {worker: used_by(worker.pid) for worker in living}
        victim = self._choose(sizes, excess=used - self.limit(total))
        if victim is None:
            return
        users = {**others, **{_name(worker): size for worker, size in sizes.items()}}
        largest = sorted(users.items(), key=lambda item: -item[1])[:_USERS_NAMED]
        reason = (
            f"the node is running low on memory: {_size(used)} of {_size(total)} is in use, and"
            f" the limit is {_size(self.limit(total))}. It used {_size(sizes[victim])}. The largest"
            f" users were: {', '.join(f'{name} {_size(size)}' for name, size in largest)}. Run"
            " fewer at once, by giving each more `num_cpus`. RAY_memory_usage_threshold moves the"
            " limit, and RAY_memory_monitor_refresh_ms=0 turns it off"
        )
        shared = any(_are_siblings(victim, other) for other in living)
        cause = Cause.MEMORY_WAS_SHARED if shared else Cause.OUT_OF_MEMORY
        self._victim = victim.id
        self._scheduler.kill(victim, Death(cause, reason))

    def _choose(self, sizes: dict[Worker, int], excess: float) -> Worker | None:
        """An idle worker if those hold enough; else the newest of those that will be retried."""
        idle = [worker for worker in self._scheduler.free_to_go() if worker in sizes]
        if sum(sizes[worker] for worker in idle) >= excess:
            return max(idle, key=sizes.__getitem__)
        busy = [
            (worker.request.retriable, worker.assigned_at, worker)
            for worker in sizes
            if worker.request
        ]
        return max(busy)[2] if busy else None


def _are_siblings(worker: Worker, other: Worker) -> bool:
    """Whether both run tasks of one caller. As on Ray, only then is a killed task retried."""
    mine, theirs = worker.request, other.request
    if not isinstance(mine, Lease) or not isinstance(theirs, Lease):
        return False
    return mine is not theirs and mine.client == theirs.client


def _name(worker: Worker) -> str:
    request = worker.request
    if request is None:
        return f"an idle worker (pid {worker.pid})"
    role = request.describe() if request.is_for_actor else f"a worker hired for {request.label}"
    return f"{role} (pid {worker.pid})"


def _size(count: float) -> str:
    return f"{count / 1e9:.2f} GB"
