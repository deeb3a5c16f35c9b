"""Sizes and concurrency that break naive implementations."""

import concurrent.futures
import gc

import numpy as np
import pytest

INIT = {"object_store_memory": 200 * 2**20}
pytestmark = pytest.mark.slow_on_ray


def test_ten_thousand_ref_arguments(ray):
    refs = [ray.put(i) for i in range(1000)] * 10
    assert ray.get(ray.remote(lambda *numbers: numbers).remote(*refs)) == tuple(range(1000)) * 10


def test_three_thousand_returns(ray):
    many = ray.remote(num_returns=3000)(lambda: list(range(3000)))
    assert ray.get(many.remote()) == list(range(3000))


def test_twenty_thousand_queued_tasks(ray, board):
    ray.remote(num_cpus=4)(lambda: (board.mark("full"), board.wait("go"))).remote()
    board.wait("full")
    echo = ray.remote(num_cpus=2)(lambda i: i)
    refs = [echo.remote(i) for i in range(20_000)]
    board.mark("go")
    assert ray.get(refs) == list(range(20_000))


def test_two_thousand_long_chain(ray, board):
    step = ray.remote(lambda n: n + 1)
    ref = ray.remote(lambda: board.wait("go") or 0).remote()
    for _ in range(2000):
        ref = step.remote(ref)
    board.mark("go")
    assert ray.get(ref) == 2000


def test_error_runs_down_a_long_pending_chain(ray, board):
    step = ray.remote(lambda n: n + 1)
    ref = ray.remote(lambda: board.wait("go") or 1 / 0).remote()
    for _ in range(400):  # Ray's cost grows with the square of this length
        ref = step.remote(ref)
    board.mark("go")
    with pytest.raises(ZeroDivisionError):
        ray.get(ref)


def test_wait_loop_yields_each_of_a_thousand_results_once(ray):
    echo = ray.remote(lambda i: i)
    pending, seen = [echo.remote(i) for i in range(1000)], []
    while pending:
        [ready], pending = ray.wait(pending)
        seen.append(ray.get(ready))
    assert sorted(seen) == list(range(1000))


def test_flood_of_calls_to_a_busy_actor_does_not_block_the_caller(ray, own, board):
    @ray.remote
    class Echo:
        def echo(self, payload):
            return board.wait("go") if payload is None else payload

    echo, payload = own(Echo.remote()), b"x" * 10_000
    echo.echo.remote(None)
    refs = [echo.echo.remote(payload) for _ in range(3000)]
    board.mark("go")
    assert ray.get(refs) == [payload] * 3000


def test_many_driver_threads(ray, own):
    @ray.remote
    class Counter:
        n = 0

        def bump(self):
            self.n += 1
            return self.n

    counter, add = own(Counter.remote()), ray.remote(lambda a, b: a + b)

    def work(i):
        [ready], _ = ray.wait([add.remote(ray.put(i), 1)])
        return ray.get([ready, counter.bump.remote()])

    with concurrent.futures.ThreadPoolExecutor(16) as threads:
        sums, counts = zip(*threads.map(work, range(400)), strict=True)
    assert list(sums) == sorted(counts) == list(range(1, 401))


def test_refs_freed_by_the_cycle_collector_in_the_middle_of_calls(ray):
    echo, threshold = ray.remote(lambda x: x), gc.get_threshold()
    gc.set_threshold(5)
    try:
        for i in range(300):
            cycle = [echo.remote(i), ray.put(np.zeros(20_000))]
            cycle.append(cycle)
            assert ray.get(cycle[0]) == i
    finally:
        gc.set_threshold(*threshold)
        gc.collect()


def test_two_thousand_live_arrays(ray):
    arrays = ray.get([ray.put(np.full(100, i)) for i in range(2000)])
    assert [int(array[-1]) for array in arrays] == list(range(2000))


def test_five_stores_worth_of_short_lived_objects(ray):
    copy = ray.remote(lambda array: array)
    for i in range(25):
        assert ray.get(copy.remote(np.full(20 * 2**20, i, dtype="u1")))[-1] == i


def test_more_live_objects_than_the_store_holds(ray):
    refs = [ray.put(np.full(40 * 2**20, i, dtype="u1")) for i in range(7)]
    assert [int(ray.get(ref)[-1]) for ref in refs] == list(range(7))
