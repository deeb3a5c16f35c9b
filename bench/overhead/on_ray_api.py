"""The rate rows on Ray's API. `ray` is miniray or real Ray: the code is the same.

Remote code is defined inside functions, so that it travels by value as a script's does.
"""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any

from bench.overhead import NUM_CPUS
from bench.overhead.workload import (
    BATCH,
    Workload,
    array_of,
    latency_rows,
    pool_rows,
    queue_rows,
    small_arrays,
)

_STORE_BYTES = 10**9


@contextlib.contextmanager
def session(runtime: str) -> Iterator[Any]:
    ray = importlib.import_module(runtime)
    ray.init(num_cpus=NUM_CPUS, include_dashboard=False, object_store_memory=_STORE_BYTES)
    try:
        yield ray
    finally:
        ray.shutdown()


def _server_class(ray: Any) -> Any:
    class Server:
        def ping(self) -> bytes:
            return b"ok"

        def echo(self, value: object) -> object:
            return value

        def length(self, array: Any) -> int:
            return len(array)

    return ray.remote(Server)


def _async_server_class(ray: Any) -> Any:
    class AsyncServer:
        async def ping(self) -> bytes:
            return b"ok"

    return ray.remote(AsyncServer)


def _ping_task(ray: Any) -> Any:
    return ray.remote(lambda: b"ok")


def actor_sync(ray: Any) -> Workload:
    server = _server_class(ray).remote()
    return Workload(lambda: ray.get(server.ping.remote()))


def actor_chain(ray: Any) -> Workload:
    a, b, c = (_server_class(ray).remote() for _ in range(3))
    return Workload(lambda: ray.get(c.echo.remote(b.echo.remote(a.echo.remote(b"ok")))))


def actor_batch(ray: Any) -> Workload:
    server = _server_class(ray).remote()
    return Workload(lambda: ray.get([server.ping.remote() for _ in range(BATCH)]), BATCH)


def actor_to_actor(ray: Any) -> Workload:
    class Client:
        def __init__(self, server: Any) -> None:
            self.server = server

        def batch(self) -> None:
            ray.get([self.server.ping.remote() for _ in range(BATCH)])

    client = ray.remote(Client).remote(_server_class(ray).remote())
    return Workload(lambda: ray.get(client.batch.remote()), BATCH)


def async_actor_sync(ray: Any) -> Workload:
    server = _async_server_class(ray).remote()
    return Workload(lambda: ray.get(server.ping.remote()))


def async_actor_batch(ray: Any) -> Workload:
    server = _async_server_class(ray).remote()
    return Workload(lambda: ray.get([server.ping.remote() for _ in range(BATCH)]), BATCH)


def task_sync(ray: Any) -> Workload:
    ping = _ping_task(ray)
    return Workload(lambda: ray.get(ping.remote()))


def task_batch(ray: Any) -> Workload:
    ping = _ping_task(ray)
    return Workload(lambda: ray.get([ping.remote() for _ in range(BATCH)]), BATCH)


def wait_drain(ray: Any) -> Workload:
    ping = _ping_task(ray)

    def drain() -> None:
        pending = [ping.remote() for _ in range(BATCH)]
        while pending:
            _, pending = ray.wait(pending)

    return Workload(drain, BATCH)


def put_small(ray: Any) -> Workload:
    return Workload(lambda: ray.put(0))


def get_small(ray: Any) -> Workload:
    ref = ray.put(0)
    return Workload(lambda: ray.get(ref))


def echo_arrays(ray: Any) -> Workload:
    server, arrays = _server_class(ray).remote(), small_arrays()
    return Workload(lambda: ray.get(server.echo.remote(arrays)))


def arg_1mb(ray: Any) -> Workload:
    server, array = _server_class(ray).remote(), array_of(10**6)
    return Workload(lambda: ray.get(server.length.remote(array)))


def arg_tensor(ray: Any) -> Workload:
    import torch

    server, tensor = _server_class(ray).remote(), torch.ones(10**7)
    ray.get(server.length.remote(tensor))  # the worker imports torch
    return Workload(lambda: ray.get(server.length.remote(tensor)))


def put_80mb(ray: Any) -> Workload:
    array = array_of(80 * 10**6)
    # Ray frees lazily, so it wanders over its whole store, and a page's first use is many times
    # slower than its next. Go round a few times, or this would time the kernel's page faults.
    for _ in range(5 * _STORE_BYTES // array.nbytes):
        ray.put(array)
    return Workload(lambda: ray.put(array), array.nbytes / 10**9)


def actor_churn(ray: Any) -> Workload:
    server_class = _server_class(ray)

    def live_once() -> None:
        server = server_class.remote()
        ray.get(server.ping.remote())
        ray.kill(server)

    return Workload(live_once)


def _compiled_chain(ray: Any, length: int) -> Workload:
    server_class = _server_class(ray)
    with importlib.import_module(f"{ray.__name__}.dag").InputNode() as node:
        for _ in range(length):
            node = server_class.remote().echo.bind(node)
    graph = node.experimental_compile()
    ray.get(graph.execute(b"ok"), timeout=-1)  # Ray's actors import torch, if it is installed
    return Workload(lambda: ray.get(graph.execute(b"ok")), finish=graph.teardown)


def graph_one(ray: Any) -> Workload:
    return _compiled_chain(ray, 1)


def graph_chain(ray: Any) -> Workload:
    return _compiled_chain(ray, 3)


def _pool(ray: Any) -> Any:
    return importlib.import_module(f"{ray.__name__}.util.multiprocessing").Pool(NUM_CPUS)


def _queue(ray: Any) -> Any:
    return importlib.import_module(f"{ray.__name__}.util.queue").Queue()


WORKLOADS: tuple[Callable[[Any], Workload], ...] = (
    actor_sync,
    *latency_rows(actor_sync),
    actor_chain,
    actor_batch,
    actor_to_actor,
    async_actor_sync,
    async_actor_batch,
    task_sync,
    task_batch,
    wait_drain,
    put_small,
    get_small,
    echo_arrays,
    arg_1mb,
    arg_tensor,
    put_80mb,
    actor_churn,
    graph_one,
    graph_chain,
    *pool_rows(_pool),
    *queue_rows(_queue),
)
