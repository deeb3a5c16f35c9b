"""A large copy is whole however it is shared out, and its block is not reused under it."""

import _thread
import mmap
import sys
import weakref

import numpy as np
import pytest

from miniray._store import copying
from miniray._store.copying import LEAST_SHARE, copy

SOURCE = np.random.default_rng(0).bytes(3 * LEAST_SHARE + 5)


def refuse(*args):
    raise RuntimeError("can't start new thread")


@pytest.mark.parametrize("lacks", [None, "threads", "numpy"])
@pytest.mark.parametrize("cores", [1, 2, 8])
def test_every_byte_arrives_and_none_beside_them(cores, lacks, monkeypatch):
    target = mmap.mmap(-1, len(SOURCE) + 6)
    with monkeypatch.context() as patch:
        patch.setattr(copying, "cpu_count", lambda: cores)
        if lacks == "threads":
            patch.setattr(_thread, "start_new_thread", refuse)
        elif lacks == "numpy":
            patch.setitem(sys.modules, "numpy", None)
        copy(memoryview(SOURCE), target, 3, None)
    assert np.array_equal(np.frombuffer(target, "B"), bytearray(3) + SOURCE + bytes(3))


def test_a_thread_that_outlives_ctrl_c_holds_the_block(monkeypatch):
    started = []

    def start_and_interrupt(*job):
        started.append(job)
        raise KeyboardInterrupt

    block = type("Block", (), {})()
    alive = weakref.ref(block)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(copying, "cpu_count", lambda: 2)
        patch.setattr(_thread, "start_new_thread", start_and_interrupt)
        copy(SOURCE, mmap.mmap(-1, len(SOURCE)), 0, block)
    del block
    assert alive()
    started.clear()
    assert not alive()


def test_a_threads_error_reaches_the_caller(monkeypatch):
    start = _thread.start_new_thread

    def start_with_a_short_share(function, args):
        start(function, (args[0], args[1][1:], *args[2:]))

    monkeypatch.setattr(copying, "cpu_count", lambda: 2)
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="broadcast"):
        patch.setattr(_thread, "start_new_thread", start_with_a_short_share)
        copy(SOURCE, mmap.mmap(-1, len(SOURCE)), 0, None)


def test_large_values_written_over_freed_ones_come_back_whole(start):
    ray = start(num_cpus=1)
    for shift in range(4):
        array = np.frombuffer(SOURCE, "B")[shift:]
        assert np.array_equal(ray.get(ray.put(array)), array)
