"""The actor rows on a bare process behind `multiprocessing.Pipe`: no refs, errors or restarts."""

import contextlib
import multiprocessing
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

from bench.overhead.workload import BATCH, Workload, array_of, latency_rows, small_arrays

_WINDOW = 100  # a whole batch in flight would fill both directions, and deadlock
_METHODS: dict[str, Callable[..., object]] = {
    "ping": lambda: b"ok",
    "echo": lambda value: value,
    "length": len,
}


def _serve(connection: Connection) -> None:
    while True:
        method, args = connection.recv()
        connection.send(_METHODS[method](*args))


@contextlib.contextmanager
def session() -> Iterator[Connection]:
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.Process(target=_serve, args=(theirs,), daemon=True)
    server.start()
    theirs.close()
    try:
        yield ours
    finally:
        server.kill()
        server.join()
        ours.close()


def _call(server: Connection, method: str, *args: object) -> object:
    server.send((method, args))
    return server.recv()


def actor_sync(server: Connection) -> Workload:
    return Workload(lambda: _call(server, "ping"))


def actor_batch(server: Connection) -> Workload:
    def batch() -> None:
        for _ in range(BATCH // _WINDOW):
            for _ in range(_WINDOW):
                server.send(("ping", ()))
            for _ in range(_WINDOW):
                server.recv()

    return Workload(batch, BATCH)


def echo_arrays(server: Connection) -> Workload:
    arrays = small_arrays()
    return Workload(lambda: _call(server, "echo", arrays))


def arg_1mb(server: Connection) -> Workload:
    array = array_of(10**6)
    return Workload(lambda: _call(server, "length", array))


def actor_churn(_: Connection) -> Workload:
    def live_once() -> None:
        with session() as server:
            _call(server, "ping")

    return Workload(live_once)


WORKLOADS: tuple[Callable[[Any], Workload], ...] = (
    actor_sync,
    *latency_rows(actor_sync),
    actor_batch,
    echo_arrays,
    arg_1mb,
    actor_churn,
)
