"""What is no longer needed is given back."""

import os
import signal
import time

import numpy as np
import psutil
import pytest

STORE = 64 * 2**20
SIZE = 2**20


@pytest.fixture
def ray(start):
    return start(num_cpus=2, object_store_memory=STORE)


@pytest.fixture
def used(ray):
    return lambda: STORE - ray.available_resources()["object_store_memory"]


@pytest.fixture
def keeper(ray):
    @ray.remote
    class Keeper:
        def keep(self, value):
            self.value = value
            return os.getpid()

        def make(self):
            return [ray.put(np.ones(SIZE, "u1"))]

    return Keeper


def test_a_block_goes_with_its_last_ref(ray, used, eventually):
    echo = ray.remote(lambda value: value)
    refs = [ray.put(bytes(SIZE)), echo.remote(bytes(SIZE)), echo.remote([ray.put(bytes(SIZE))])]
    ray.wait(refs, num_returns=3)
    assert used() >= 3 * SIZE
    del refs
    eventually(lambda: used() == 0)


def test_a_block_stays_for_its_last_view(ray, used, eventually):
    view = ray.get(ray.remote(lambda: np.full(SIZE, 7, "u1")).remote())[5:]
    time.sleep(0.1)
    ray.put(np.zeros(SIZE, "u1"))
    assert (view == 7).all()
    del view
    eventually(lambda: used() == 0)


@pytest.mark.parametrize("as_ref", [False, True])
def test_a_killed_holder_lets_go(ray, used, keeper, eventually, as_ref):
    actor, ref = keeper.remote(), ray.put(np.ones(SIZE, "u1"))
    pid = ray.get(actor.keep.remote([ref] if as_ref else ref))
    del ref
    time.sleep(0.1)
    assert used() >= SIZE
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: used() == 0)


def test_an_object_outlives_its_maker(ray, used, keeper, eventually):
    actor = keeper.remote()
    [ref] = ray.get(actor.make.remote())
    ray.kill(actor)
    assert ray.get(ref).sum() == SIZE
    del ref
    eventually(lambda: used() == 0)


def test_dropped_actors_leave_no_process_or_descriptor(ray, eventually):
    @ray.remote
    class Plain:
        def ping(self):
            pass

    def census():
        me = psutil.Process()
        return [each.num_fds() for each in (me, *me.children(recursive=True))]

    ray.get(ray.remote(lambda: None).remote())  # the template has now finished starting
    before = census()
    for _ in range(10):
        ray.get(Plain.remote().ping.remote())
    eventually(lambda: len(census()) == len(before) and sum(census()) <= sum(before))


def test_runtimes_leave_no_thread_or_descriptor(driver):
    driver("""
        import os, threading

        def cycle():
            ray.init(num_cpus=1)
            ray.get(ray.put(bytes(200_000)))
            ray.remote(lambda: 1).remote().future().result()
            ray.shutdown()
            return threading.active_count(), len(os.listdir("/dev/fd"))

        counts = [cycle() for _ in range(3)]
        assert counts == [(1, counts[0][1])] * 3, counts
    """).finish()
