"""What the contenders of a rate row have in common: its shape and its data."""

from collections.abc import Callable
from typing import Any, NamedTuple

BATCH = 1000


class Workload(NamedTuple):
    """`step` is timed over and over, and each call of it counts as `amount` of the row's unit."""

    step: Callable[[], object]
    amount: float = 1
    percentile: int | None = None  # the figure is then this percentile of a step's time, in µs
    finish: Callable[[], object] = lambda: None


def array_of(size_in_bytes: int) -> Any:
    import numpy as np  # here, so that workers of the other rows need not load it

    return np.arange(size_in_bytes // 8, dtype=np.float64)


def small_arrays() -> dict[str, Any]:
    """The shape of a short rollout."""
    import numpy as np

    return {
        "obs": np.ones((32, 4), np.float32),
        "actions": np.ones(32, np.int64),
        "rewards": np.ones(32, np.float32),
    }


def latency_rows(round_trip: Callable[[Any], Workload]) -> list[Callable[[Any], Workload]]:
    def latency_p50(runtime: Any) -> Workload:
        return round_trip(runtime)._replace(percentile=50)

    def latency_p99(runtime: Any) -> Workload:
        return round_trip(runtime)._replace(percentile=99)

    return [latency_p50, latency_p99]


def pool_rows(make_pool: Callable[[Any], Any]) -> list[Callable[[Any], Workload]]:
    """For anything with the interface of `multiprocessing.Pool`."""

    def pool_apply(runtime: Any) -> Workload:
        pool = make_pool(runtime)
        return Workload(lambda: pool.apply(abs, (-1,)))

    def pool_map(runtime: Any) -> Workload:
        pool, items = make_pool(runtime), list(range(BATCH))
        return Workload(lambda: pool.map(abs, items), BATCH)

    def pool_imap(runtime: Any) -> Workload:
        pool = make_pool(runtime)
        return Workload(lambda: list(pool.imap(abs, range(BATCH))), BATCH)

    def pool_imap_lazy(runtime: Any) -> Workload:
        pool = make_pool(runtime)
        return Workload(lambda: list(pool.imap(abs, (n for n in range(BATCH)))), BATCH)

    return [pool_apply, pool_map, pool_imap, pool_imap_lazy]


def queue_rows(make_queue: Callable[[Any], Any]) -> list[Callable[[Any], Workload]]:
    """For anything with the interface of `queue.Queue`."""

    def queue_put_get(runtime: Any) -> Workload:
        queue = make_queue(runtime)
        return Workload(lambda: (queue.put(1), queue.get()))

    return [queue_put_get]
