"""Time rate rows on one contender: `python -m bench.overhead.rates CONTENDER SECONDS ROW...`."""

import gc
import itertools
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

from bench.child import report
from bench.overhead import NUM_CPUS, on_pipe, on_polling, on_pool, on_ray_api, on_socket
from bench.overhead.workload import Workload, pool_rows, queue_rows
from bench.processes import wait_until_quiet

_LEAST_STEPS = 2


class Contender(NamedTuple):
    """Each workload bears the name of its row, and is given what `session` yields."""

    session: Callable[[], AbstractContextManager[Any]]
    workloads: Sequence[Callable[[Any], Workload]]

    @property
    def rows(self) -> dict[str, Callable[[Any], Workload]]:
        return {workload.__name__: workload for workload in self.workloads}


def actor_chain(ray: Any) -> Workload:
    """What a chain is held against: one of miniray's own calls."""
    return on_ray_api.actor_sync(ray)


CONTENDERS = {
    "miniray": Contender(partial(on_ray_api.session, "miniray"), on_ray_api.WORKLOADS),
    "ray": Contender(partial(on_ray_api.session, "ray"), on_ray_api.WORKLOADS),
    "pipe": Contender(on_pipe.session, on_pipe.WORKLOADS),
    "pool": Contender(on_pool.session, on_pool.WORKLOADS),
    "mp_pool": Contender(partial(multiprocessing.Pool, NUM_CPUS), pool_rows(lambda pool: pool)),
    "manager": Contender(multiprocessing.Manager, queue_rows(lambda manager: manager.Queue())),
    "socket": Contender(on_socket.session, on_socket.WORKLOADS),
    "polling": Contender(on_polling.session, on_polling.WORKLOADS),
    "one_call": Contender(partial(on_ray_api.session, "miniray"), [actor_chain]),
}


def _steps_per_second(step: Callable[[], object], seconds: float) -> float:
    clock, steps = time.perf_counter, 0
    start = now = clock()
    while now - start < seconds or steps < _LEAST_STEPS:
        step()
        steps += 1
        now = clock()
    return steps / (now - start)


def _microseconds(step: Callable[[], object], seconds: float, percentile: int) -> float:
    clock = time.perf_counter
    stamps = [clock()]
    while stamps[-1] - stamps[0] < seconds or len(stamps) <= _LEAST_STEPS:
        step()
        stamps.append(clock())
    times = [end - start for start, end in itertools.pairwise(stamps)]
    return 1e6 * statistics.quantiles(times, n=100, method="inclusive")[percentile - 1]


def _rate(workload: Workload, seconds: float) -> float:
    workload.step()  # starts the workers
    wait_until_quiet(os.getpid())
    _steps_per_second(workload.step, seconds / 3)  # warms up
    if workload.percentile:
        return _microseconds(workload.step, seconds, workload.percentile)
    return workload.amount * _steps_per_second(workload.step, seconds)


def main(name: str, seconds: str, *rows: str) -> None:
    contender = CONTENDERS[name]
    rates = {}
    with contender.session() as runtime:
        for row in rows:
            workload = contender.rows[row](runtime)
            rates[row] = _rate(workload, float(seconds))
            workload.finish()
            del workload
            gc.collect()  # the row's actors end with their last handle
    report(rates)


if __name__ == "__main__":
    main(*sys.argv[1:])
