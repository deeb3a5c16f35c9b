"""Nobody holds up the rest."""

import ctypes
import gc
import os
import signal
import time

import pytest

import miniray
from miniray.exceptions import GetTimeoutError


@miniray.remote(num_cpus=0)
class Actor:
    def run(self, function, *args):
        return function(*args)


@pytest.fixture
def stop():
    """stop(pid) suspends a worker until stop.undo(), or the end of the test."""

    def suspend(pid):
        stopped.append(pid)
        os.kill(pid, signal.SIGSTOP)

    def undo():
        while stopped:
            os.kill(stopped.pop(), signal.SIGCONT)

    stopped, suspend.undo = [], undo
    yield suspend
    undo()


@pytest.mark.parametrize("options", [{}, {"concurrency_groups": {"io": 1}}], ids=["sync", "lanes"])
def test_a_caller_that_does_not_read_holds_up_no_other(start, stop, board, options):
    ray = start(num_cpus=1)
    server, client = (
        ray.remote(num_cpus=0, **options)(Actor.__ray_actor_class__).remote(),
        Actor.remote(),
    )

    def prefetch():
        ray.get(server.run.remote(int))
        server.run.remote(board.wait, "stopped")
        refs = [server.run.remote(bytes, 50_000 + n) for n in range(60)]
        ray.wait(refs, timeout=0.3)  # in which the calls are sent
        board.mark("sent")
        return [len(reply) - 50_000 for reply in ray.get(refs)]

    pid, fetched = ray.get(client.run.remote(os.getpid)), client.run.remote(prefetch)
    board.wait("sent")
    stop(pid)
    board.mark("stopped")
    time.sleep(0.3)  # the server has filled the socket, and stays that way
    assert ray.get(server.run.remote(len, "abc"), timeout=20) == 3
    stop.undo()
    assert ray.get(fetched) == list(range(60))


def test_a_lease_is_taken_from_a_caller_that_does_not_answer(start, stop, board):
    ray = start(num_cpus=1)
    step = ray.remote(max_retries=0)(lambda n: (board.mark("began"), board.wait("stopped"), n)[2])
    client = Actor.remote()
    pid = ray.get(client.run.remote(os.getpid))
    theirs = client.run.remote(lambda: ray.get([step.remote(n) for n in range(5)]))
    board.wait("began")
    stop(pid)
    board.mark("stopped")
    assert ray.get(step.remote("mine"), timeout=20) == "mine"
    stop.undo()
    assert ray.get(theirs) == list(range(5))
    assert board.count("began") == 6


@pytest.mark.parametrize("kind", ["task", "actor", "group"])
def test_a_stream_of_small_tasks_does_not_starve_a_large_request(start, kind):
    ray = start(num_cpus=2)
    small = ray.remote(lambda n: time.sleep(0.02 + n % 3 * 0.013))
    ray.get([small.remote(n) for n in range(4)])
    refs = [small.remote(n) for n in range(6)]
    ray.wait(refs)
    if kind == "task":
        large = ray.remote(num_cpus=2)(lambda: None).remote()
    elif kind == "actor":
        large = Actor.options(num_cpus=2).remote().run.remote(int)
    else:
        large = ray.util.placement_group([{"CPU": 2}]).ready()
    for n in range(300):
        if ray.wait([large, *refs])[0] == [large]:
            return
        refs = [*ray.wait(refs)[1], small.remote(n)]
    pytest.fail("300 later tasks went first")


def test_a_large_request_behind_an_endless_task_lets_small_ones_by(start, board):
    ray = start(num_cpus=2)
    endless = ray.remote(lambda: (board.mark("began"), board.wait("end"))).remote()
    board.wait("began")
    large = ray.remote(num_cpus=2)(lambda: "large").remote()
    for n in range(3):
        assert ray.get(ray.remote(lambda n: n).remote(n), timeout=20) == n
    with pytest.raises(GetTimeoutError):
        ray.get(large, timeout=0)
    board.mark("end")
    assert ray.get([endless, large])[1] == "large"


@pytest.mark.parametrize("kind", ["actor", "group"])
def test_earlier_tasks_get_the_last_cpu_first(start, kind):
    ray = start(num_cpus=1)
    nap = ray.remote(lambda n: time.sleep(0.03) or n)
    refs = [nap.remote(n) for n in range(4)]
    if kind == "actor":
        hog = Actor.options(num_cpus=1).remote()
        ready = hog.run.remote(int)
    else:
        ready = ray.util.placement_group([{"CPU": 1}]).ready()
    assert ray.get([*refs, ready], timeout=20)[:4] == [0, 1, 2, 3]


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_handle_in_a_cycle_is_collected_when_its_cpu_is_needed(start, no_collector):
    ray = start(num_cpus=1)
    knot = [Actor.options(num_cpus=1).remote()]
    ray.get(knot[0].run.remote(int))
    knot.append(knot)
    del knot
    assert ray.get(ray.remote(lambda: "ran").remote(), timeout=30) == "ran"


def test_a_ref_in_a_cycle_is_collected_when_the_store_is_full(start, no_collector, eventually):
    ray = start(num_cpus=1, object_store_memory=1 << 20)
    knot = [ray.put(bytes(900_000))]
    knot.append(knot)
    del knot
    ray.put(bytes(900_000))
    eventually(lambda: ray.available_resources() == ray.cluster_resources())


def test_a_dropped_function_lets_go_of_what_it_captured(start, eventually, board):
    ray = start(num_cpus=1)

    class Ballast:
        def __init__(self):
            self.home, self.data = os.getpid(), bytes(200_000)

        def __del__(self):
            if os.getpid() != self.home:
                board.mark("freed in the worker")

    def call_once():
        ballast, ref = Ballast(), ray.put(bytes(200_000))
        return ray.get(ray.remote(lambda: len(ballast.data + ray.get(ref))).remote())

    assert [call_once() for _ in range(3)] == [400_000] * 3
    eventually(lambda: ray.available_resources() == ray.cluster_resources())
    board.wait("freed in the worker", 3)


def test_a_crash_loses_no_reply_that_its_caller_was_slow_to_read(start):
    ray = start(num_cpus=1)
    actor = Actor.remote()
    ray.get(actor.run.remote(int))
    refs = [actor.run.remote(bytes, 90_000) for _ in range(60)]
    actor.run.remote(os._exit, 1)
    ctypes.PyDLL(None).usleep(600_000)  # holds the GIL
    assert ray.get(refs) == [bytes(90_000)] * 60
