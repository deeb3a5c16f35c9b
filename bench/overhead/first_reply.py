"""Time the way from import to a first reply: `python -m bench.overhead.first_reply CONTENDER`.

Nothing that a contender needs may be loaded before the clock starts, not even `typing`, so every
import is inside a function. The contender stays up while the parent reads its memory.
"""

from __future__ import annotations

import os
import sys
import time

from bench.overhead import NUM_CPUS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from multiprocessing.connection import Connection


def _on_ray_api(runtime: str) -> Iterator[int]:
    ray = __import__(runtime)
    ray.init(num_cpus=NUM_CPUS, include_dashboard=False)

    class Server:
        def pid(self) -> int:
            return os.getpid()

    server = ray.remote(Server).remote()
    yield ray.get(server.pid.remote())
    ray.shutdown()


def _serve(connection: Connection) -> None:
    while connection.recv() == "pid":
        connection.send(os.getpid())


def _on_pipe() -> Iterator[int]:
    import multiprocessing

    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.Process(target=_serve, args=(theirs,))
    server.start()
    ours.send("pid")
    yield ours.recv()
    ours.send("stop")
    server.join()


def _on_pool() -> Iterator[int]:
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(NUM_CPUS) as pool:
        yield pool.submit(os.getpid).result()


def main(name: str) -> None:
    from_standard_library = {"pipe": _on_pipe, "pool": _on_pool}
    life = from_standard_library[name]() if name in from_standard_library else _on_ray_api(name)
    start = time.perf_counter()
    for worker_pid in life:
        seconds = time.perf_counter() - start
        from bench.child import report

        report({"seconds": seconds, "worker_pid": worker_pid})


if __name__ == "__main__":
    main(*sys.argv[1:])
