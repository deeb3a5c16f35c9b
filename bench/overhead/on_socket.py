"""The floor for processes that sleep: one byte to a forked process and back."""

import contextlib
import os
import socket
from collections.abc import Iterator

from bench.overhead.workload import Workload, latency_rows


@contextlib.contextmanager
def session() -> Iterator[socket.socket]:
    ours, theirs = socket.socketpair()
    pid = os.fork()
    if pid == 0:
        ours.close()
        while data := theirs.recv(1):
            theirs.send(data)
        os._exit(0)
    theirs.close()
    with ours:
        yield ours
    os.waitpid(pid, 0)


def actor_sync(server: socket.socket) -> Workload:
    return Workload(lambda: (server.send(b"."), server.recv(1)))


WORKLOADS = (actor_sync, *latency_rows(actor_sync))
