"""The task rows on `concurrent.futures.ProcessPoolExecutor`."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from typing import Any

from bench.overhead import NUM_CPUS
from bench.overhead.workload import BATCH, Workload, array_of, small_arrays


def session() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(NUM_CPUS)


def _ping() -> bytes:
    return b"ok"


def _echo(value: object) -> object:
    return value


def task_sync(pool: ProcessPoolExecutor) -> Workload:
    return Workload(lambda: pool.submit(_ping).result())


def task_batch(pool: ProcessPoolExecutor) -> Workload:
    def batch() -> None:
        for future in [pool.submit(_ping) for _ in range(BATCH)]:
            future.result()

    return Workload(batch, BATCH)


def wait_drain(pool: ProcessPoolExecutor) -> Workload:
    def drain() -> None:
        pending = {pool.submit(_ping) for _ in range(BATCH)}
        while pending:
            done, _ = wait(pending, return_when=FIRST_COMPLETED)
            pending.remove(done.pop())

    return Workload(drain, BATCH)


def echo_arrays(pool: ProcessPoolExecutor) -> Workload:
    arrays = small_arrays()
    return Workload(lambda: pool.submit(_echo, arrays).result())


def arg_1mb(pool: ProcessPoolExecutor) -> Workload:
    array = array_of(10**6)
    return Workload(lambda: pool.submit(len, array).result())


WORKLOADS: tuple[Callable[[Any], Workload], ...] = (
    task_sync,
    task_batch,
    wait_drain,
    echo_arrays,
    arg_1mb,
)
