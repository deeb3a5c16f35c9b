"""Speed never changes meaning."""

import ctypes
import os
import signal
import time

import numpy as np
import psutil
import pytest


def warm_up(ray, count=200):
    """Quick tasks, after which later ones are sent ahead to the workers."""
    ray.get([ray.remote(lambda: None).remote() for _ in range(count)])


@pytest.fixture
def runner():
    """runner(ray) starts an actor whose `run` calls the function that it is given."""

    class Runner:
        def run(self, function, *args):
            return function(*args)

    return lambda ray: ray.remote(Runner).remote()


def test_calls_start_while_the_caller_spins(start, board, runner):
    ray = start(num_cpus=1)
    actor = runner(ray)
    name = ray.remote(lambda: "started").remote()
    ray.remote(lambda name: board.mark(name)).remote(name)
    actor.run.remote(board.mark, name)
    for _ in range(1000):  # more than a socket holds
        actor.run.remote(len, b"x" * 1000)
    actor.run.remote(board.mark, "started")
    deadline = time.monotonic() + 20
    while board.count("started") < 3:
        assert time.monotonic() < deadline


def test_a_result_is_not_held_behind_a_slower_call(start, board, runner):
    ray = start(num_cpus=1)
    for call in runner(ray).run.remote, ray.remote(lambda f, x: f(x)).remote:
        quick, slow = call(bytes, 90_000), call(board.wait, "never")
        assert ray.get(quick, timeout=20) == bytes(90_000)
        assert ray.wait([slow], timeout=0) == ([], [slow])


def test_a_call_waiting_on_an_argument_holds_back_later_ones(start, board, runner):
    ray = start(num_cpus=1)
    actor, late = runner(ray), ray.remote(lambda: board.wait("go") or "turn").remote()
    refs = [actor.run.remote(board.mark, name) for name in ("turn", late, "turn", "turn")]
    assert ray.wait(refs, num_returns=2, timeout=0.1)[0] in ([], refs[:1])
    board.mark("go")
    assert ray.get(refs) == [1, 2, 3, 4]


def test_full_sockets_in_both_directions(start, board, runner):
    ray = start(num_cpus=1)
    actor, payload = runner(ray), b"x" * 50_000
    actor.run.remote(lambda: board.mark("busy") and board.wait("go"))
    board.wait("busy")
    refs = [actor.run.remote(bytes, payload) for _ in range(300)]
    last = actor.run.remote(board.mark, "done")
    board.mark("go")
    board.wait("done")
    assert ray.get([*refs, last]) == [payload] * 300 + [1]


@pytest.mark.parametrize("size", [10, 100_000])
def test_arguments_are_captured_at_the_call(start, board, size):
    ray = start(num_cpus=1)
    gate = ray.remote(lambda: board.wait("go")).remote()
    array, raw, items = np.zeros(size), bytearray(8 * size), [1]
    ref = ray.remote(lambda _, a, b, c: (a.any(), any(b), c)).remote(gate, array, raw, items)
    array[-1] = raw[-1] = items[0] = 2
    board.mark("go")
    assert ray.get(ref) == (False, False, [1])


@pytest.mark.parametrize("timeout", [None, 0.01, 0.0005, 0])
def test_a_waiting_task_lends_its_cpu(start, timeout):
    ray = start(num_cpus=1)

    @ray.remote
    def outer():
        ref = ray.remote(lambda: 7).remote()
        while not ray.wait([ref], timeout=timeout)[0]:
            time.sleep(0.001)
        return ray.get(ref)

    assert ray.get(outer.remote(), timeout=10) == 7


def test_no_task_waits_behind_one_that_holds_the_gil(start):
    ray = start(num_cpus=2)
    warm_up(ray)
    hog = ray.remote(lambda: ctypes.PyDLL(None).sleep(60)).remote()
    echo = ray.remote(lambda i: i)
    assert ray.get([echo.remote(i) for i in range(500)], timeout=20) == list(range(500))
    assert ray.wait([hog], timeout=0)[0] == []


def test_a_crash_costs_the_tasks_sent_ahead_nothing(start, board):
    ray = start(num_cpus=1)
    once = ray.remote(max_retries=0)
    crash = once(lambda: os.kill(os.getpid(), signal.SIGKILL))
    count = once(lambda name: board.mark(name))
    for name in "abc":
        warm_up(ray, 20)
        before = [count.remote(name) for _ in range(20)]
        crashed = crash.remote()
        after = [count.remote(name) for _ in range(100)]
        assert ray.get(before + after) == list(range(1, 121))
        with pytest.raises(ray.exceptions.WorkerCrashedError):
            ray.get(crashed)


def test_a_large_function_outlives_the_task_that_was_taken_back(start, board, eventually):
    ray = start(num_cpus=1)
    table = b"x" * 200_000

    def measure():
        return len(table)

    free = ray.available_resources()["object_store_memory"]
    warm_up(ray)
    blocker = ray.remote(lambda: board.wait("go")).remote()
    ray.cancel(ray.remote(measure).remote())
    eventually(lambda: ray.available_resources()["object_store_memory"] <= free)
    time.sleep(0.1)  # in which its code must not be freed
    board.mark("go")
    ray.get(blocker)
    assert ray.get(ray.remote(measure).remote()) == len(table)


def test_nested_tasks_neither_starve_nor_multiply_workers(start):
    ray = start(num_cpus=2)

    @ray.remote
    def inner():
        time.sleep(0.003)
        return os.getpid()

    @ray.remote
    def outer():
        return [os.getpid(), *ray.get([inner.remote(), inner.remote()])]

    results = ray.get([outer.remote() for _ in range(100)], timeout=60)
    assert len({pid for pids in results for pid in pids}) <= 16


def test_recursion_deeper_than_the_cpus(start):
    ray = start(num_cpus=2)

    @ray.remote
    def fibonacci(n):
        return n if n < 2 else sum(ray.get([fibonacci.remote(n - 1), fibonacci.remote(n - 2)]))

    assert ray.get(fibonacci.remote(7), timeout=60) == 13


def test_an_idle_runtime_sleeps(start, runner, eventually):
    ray = start(num_cpus=2)
    actor = runner(ray)
    warm_up(ray)
    ray.get(actor.run.remote(np.zeros, 100_000))
    blocked = ray.remote(lambda: time.sleep(60)).remote()
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]

    def quiet():
        before = sum(sum(each.cpu_times()[:2]) for each in processes)
        ray.wait([blocked], timeout=0.4)
        return sum(sum(each.cpu_times()[:2]) for each in processes) - before < 0.005

    eventually(quiet)


def test_unread_throttled_streams_do_not_hold_up_another(start):
    ray = start(num_cpus=1)

    @ray.remote
    class Source:
        async def count(self):
            for number in range(3):
                yield number

    count = Source.remote().count.options(_generator_backpressure_num_objects=1)
    streams = [count.remote() for _ in range(40)]
    assert [ray.get(ref) for ref in streams[-1]] == [0, 1, 2]
