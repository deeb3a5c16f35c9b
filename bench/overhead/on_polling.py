"""The floor for processes that poll: a pickled call and its reply, passed in shared memory.

Neither side makes a system call, so each keeps a core busy while it waits.
"""

import contextlib
import mmap
import os
import pickle
import signal
import time
from collections.abc import Iterator

from bench.overhead.workload import Workload, latency_rows

# Each side has a page. Its first byte is the length of the message that follows, or 0 for none.
_CALL, _REPLY = 0, mmap.PAGESIZE
_LOOKS_BEFORE_NAPS = 100_000
_NAP_S = 0.001


def _send(memory: mmap.mmap, page: int, message: object) -> None:
    data = pickle.dumps(message)
    memory[page + 1 : page + 1 + len(data)] = data
    memory[page] = len(data)


def _receive(memory: mmap.mmap, page: int, parent: int = 0) -> object:
    for _ in range(_LOOKS_BEFORE_NAPS):
        if memory[page]:
            break
    while not (length := memory[page]):  # the other side is between rows, or has no core
        if parent and os.getppid() != parent:
            os._exit(1)
        time.sleep(_NAP_S)
    memory[page] = 0
    return pickle.loads(memory[page + 1 : page + 1 + length])


@contextlib.contextmanager
def session() -> Iterator[mmap.mmap]:
    memory, parent = mmap.mmap(-1, 2 * mmap.PAGESIZE), os.getpid()
    pid = os.fork()
    while pid == 0:
        _receive(memory, _CALL, parent)
        _send(memory, _REPLY, b"ok")
    try:
        yield memory
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def actor_sync(memory: mmap.mmap) -> Workload:
    def call() -> object:
        _send(memory, _CALL, ("ping", ()))
        return _receive(memory, _REPLY)

    return Workload(call)


WORKLOADS = (actor_sync, *latency_rows(actor_sync))
