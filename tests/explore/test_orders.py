"""Which orders the explorer makes, what time does, and where faults come."""

import asyncio
import itertools
import os
import threading
import time

import pytest

import miniray as ray
from miniray.exceptions import DeadlockError, GetTimeoutError
from miniray.testing import ScheduleFailure, explore
from tests.explore.log import Log, send


def outcomes(program, schedules=100, cpus=4, **options):
    seen = set()

    def run():
        ray.init(num_cpus=cpus)
        seen.add(program())

    assert explore(run, schedules, **options) == (schedules, None)
    return seen


def test_tasks_run_in_every_order():
    def program():
        log = Log.remote()
        ray.get([send.remote(log, item) for item in "abc"])
        return ray.get(log.read.remote())

    assert outcomes(program) == set(itertools.permutations("abc"))


def test_callers_interleave_in_every_way_and_each_keeps_its_order():
    def program():
        log = Log.remote()
        ray.get([send.remote(log, *"ab"), send.remote(log, *"12")])
        return "".join(ray.get(log.read.remote()))

    assert outcomes(program) == {"ab12", "a1b2", "a12b", "1ab2", "1a2b", "12ab"}


def test_tasks_that_share_a_handle_through_a_closure_are_still_two_callers():
    def program():
        log = Log.remote()
        forget = ray.remote(lambda item: log.add.remote(item))
        first = ray.get(forget.remote("a"))
        ray.get([first, ray.get(forget.remote("b"))])
        return ray.get(log.read.remote())

    assert outcomes(program) == {("a", "b"), ("b", "a")}


@pytest.mark.parametrize("kind", ["task", "threaded", "async"])
def test_no_more_calls_run_at_once_than_is_allowed(kind):
    def program():
        running, counts = [], []

        def enter():
            running.append(None)
            counts.append(len(running))

        def work(_=None):
            enter()
            time.sleep(1)
            running.pop()

        async def work_async(_):
            enter()
            await asyncio.sleep(1)
            running.pop()

        call = ray.remote(work)
        if kind != "task":
            cls = type("Worker", (), {"work": work_async if kind == "async" else work})
            call = ray.remote(max_concurrency=2)(cls).remote().work
        ray.get([call.remote() for _ in range(5)])
        return max(counts)

    assert outcomes(program, 20, cpus=2) == {2}


def test_a_day_of_sleep_passes_at_once_and_a_timeout_waits_for_all_else():
    def program():
        start, log = time.monotonic(), Log.remote()
        ray.get(send.remote(log, *range(30)), timeout=1e-6)
        sleeper = ray.remote(lambda: time.sleep(86_400)).remote()
        with pytest.raises(GetTimeoutError):
            ray.get(sleeper, timeout=3600)
        ray.get(sleeper)
        return round(time.monotonic() - start)

    assert outcomes(program, 10) == {86_400}


def test_with_slow_workers_a_timeout_can_expire_first():
    def program():
        return len(ray.wait([Log.remote().read.remote()], timeout=60)[0])

    assert outcomes(program, 30) == {1}
    assert outcomes(program, 30, slow_workers=True) == {0, 1}


@pytest.mark.parametrize("how", ["get", "wait", "clock"])
def test_a_loop_that_polls_without_sleeping_ends(how):
    def program():
        log, start = Log.remote(), time.time()
        late = ray.remote(lambda: time.sleep(0.05) or ray.get(log.add.remote(1))).remote()
        is_over = {
            "get": lambda: ray.get(log.read.remote()),
            "wait": lambda: ray.wait([late], timeout=0)[0],
            "clock": lambda: time.time() > start + 0.1,
        }[how]
        while not is_over():
            pass
        return ray.get(log.read.remote())

    assert outcomes(program, 5) == {(1,)}


def test_a_deadlock_says_who_waits_for_whom():
    @ray.remote
    class Node:
        def ask(self, other, me):
            return ray.get(other.answer.remote(me))

        def answer(self, asker):
            return ray.get(asker.rest.remote())

        def rest(self):
            pass

    def program():
        a, b = Node.remote(), Node.remote()
        ray.get(a.ask.remote(b, a))

    with pytest.raises(ScheduleFailure) as caught:
        explore(program)
    assert isinstance(caught.value.__cause__, DeadlockError)
    assert caught.match(r"the test waits for Node.ask\(\), at .*: ray.get\(a.ask")
    assert caught.match(r"Node.ask\(\) waits for Node.answer\(\), at .*other.answer")
    assert caught.match(r"Node.rest\(\) cannot start: its actor is busy with Node.ask\(\)")


def test_a_test_that_never_ends_is_stopped(monkeypatch):
    def program():
        log = Log.remote()
        while not ray.get(log.read.remote()):
            time.sleep(1)

    monkeypatch.setattr("miniray._explore.world.MOST_STEPS", 200)
    with pytest.raises(ScheduleFailure, match="had not ended after 200 steps"):
        explore(program)


@pytest.mark.parametrize("retries", [0, 1, 2])
def test_a_task_dies_as_often_as_its_retries_allow_and_no_more(retries):
    def program():
        log = Log.remote()
        ray.get(send.options(max_retries=retries).remote(log, "x"))
        return len(ray.get(log.read.remote()))

    assert outcomes(program, faults=True) == set(range(1, retries + 2))


@pytest.mark.parametrize(
    "restarts, retries, expected", [(0, 1, {2}), (1, 0, {2}), (1, 1, {0, 1, 2})]
)
def test_an_actor_dies_only_if_it_restarts_and_its_calls_are_retried(restarts, retries, expected):
    def program():
        log = Log.options(max_restarts=restarts, max_task_retries=retries).remote()
        ray.get([log.add.remote(1), log.add.remote(2)][1])
        ray.get(log.read.remote())
        return len(ray.get(log.read.remote()))

    assert outcomes(program, 60, faults=True) == expected


def test_python_is_as_it_was_afterwards():
    before = time.sleep, time.monotonic, threading.Lock, threading.Thread.start
    threads = threading.active_count()
    outcomes(lambda: ray.get(Log.remote().read.remote()), 3)
    assert (time.sleep, time.monotonic, threading.Lock, threading.Thread.start) == before
    assert threading.active_count() == threads and not ray.is_initialized()


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux pins threads")
def test_every_thread_runs_with_all_its_cores():
    def cores():
        return frozenset(os.sched_getaffinity(0))

    def program():
        return frozenset([*ray.get([ray.remote(cores).remote() for _ in range(3)]), cores()])

    before = cores()
    assert outcomes(program, 20) == {frozenset([before])}
