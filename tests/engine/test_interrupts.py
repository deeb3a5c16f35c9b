"""Signal handlers run between any two bytecodes of the driver's main thread."""

import contextlib
import select
import time

import pytest

STORM = """
import gc, random, signal, sys, time
import numpy as np

ray.init(num_cpus=2)
sys.unraisablehook = lambda _: None  # an interrupt that lands in a finalizer

@ray.remote
class Echo:
    def echo(self, value):
        return value

actor, task = Echo.remote(), ray.remote(lambda value: value)
calls = [actor.echo.remote, task.remote]
ray.get([call(0) for call in calls])

def interrupt(*_):
    if armed:
        raise KeyboardInterrupt

def step(n):
    call, kind = random.choice(calls), random.randrange(8)
    if kind == 0:
        made.append((n, ray.put([n, np.zeros(20_000)])))
    elif kind == 1:
        made.append((n, call([n, bytes(90_000)])))
    elif kind == 2:
        made.append((n, call([n, ray.put(n)])))
    elif kind == 3 and made:
        number, ref = made[-1]
        made.append((number, call(ref)))
    elif kind == 4 and made:
        ray.wait([ref for _, ref in made[-3:]])
    elif kind == 5 and made:
        assert ray.get(made[-1][1])[0] == made[-1][0]
    else:
        made.append((n, call([n])))

random.seed(0)
signal.signal(signal.SIGALRM, interrupt)
hits = n = 0
while hits < HITS:
    made = []
    for _ in range(50):
        try:
            armed = True
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 4e-4))
            for _ in range(20):
                n += 1
                step(n)
            armed = False
        except KeyboardInterrupt:
            armed = False
            hits += 1
    values = ray.get([ref for _, ref in made], timeout=20)
    assert [value[0] for value in values] == [number for number, _ in made]

del made, values
gc.collect()  # a call that was interrupted before it was queued is in a cycle with its ref
deadline = time.monotonic() + 15
while ray.available_resources() != ray.cluster_resources():
    assert time.monotonic() < deadline, f"something leaked: {ray.available_resources()}"
    time.sleep(0.02)
"""


@pytest.mark.parametrize("hits", [1500, pytest.param(40_000, marks=pytest.mark.slow)])
def test_a_storm_of_interrupts_costs_no_other_call_its_result(driver, hits):
    driver(f"HITS = {hits}\n{STORM}").finish()


def test_a_handler_may_wait_inside_a_wait(driver):
    driver("""
        import signal, time

        @ray.remote
        class Sleeper:
            def sleep(self, seconds):
                time.sleep(seconds)

        actor = Sleeper.remote()
        ray.get(actor.sleep.remote(0))
        # The handler's call is answered after the outer one, so it reads both replies.
        signal.signal(signal.SIGALRM, lambda *_: ray.get(actor.sleep.remote(0)))
        client = ray._api.session.scope().client
        # The steward stays off the sockets, as it does when other threads keep making calls.
        type(client.board).active = property(lambda _: True, lambda *_: None)
        client.steward.post(lambda: None)
        began = time.monotonic()
        signal.setitimer(signal.ITIMER_REAL, 0.6)
        ray.get(actor.sleep.remote(0.7), timeout=5)
        assert time.monotonic() - began < 5, "only the timeout ended the wait"
    """).finish()


def test_a_result_is_not_freed_while_an_interrupt_delays_its_storing(start, monkeypatch):
    ray = start(num_cpus=1)

    @ray.remote
    class Maker:
        def ones(self, count):
            return b"\1" * count

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    actor, client = Maker.remote(), ray._api.session.scope().client
    ray.get(actor.ones.remote(0))
    with client.lock:  # keeps the steward from finishing the job at once
        ref = actor.ones.remote(200_000)
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(client, "resolve", interrupt)
            while True:  # `get` would lend the lock
                client.board.pump_now()
        assert ref._value is None
        time.sleep(0.1)  # in which the worker lets go of the block
        zeros = ray.put(bytes(200_000))
    assert [set(value) for value in ray.get([ref, zeros])] == [{1}, {0}]


@pytest.mark.parametrize(
    "action", ["actor.ping.remote()", "task.remote()", "ray.put(bytes(2**17))"]
)
def test_finalizers_may_call_in_the_middle_of_anything(driver, action):
    driver(f"""
        import gc

        @ray.remote
        class Actor:
            def ping(self, value=None):
                return value

        class Cycle:
            def __init__(self):
                self.cycle = self

            def __del__(self):
                if not over:
                    {action}
                    Cycle()

        actor, task, over = Actor.remote(), ray.remote(lambda value=None: value), False
        ray.get(actor.ping.remote())
        gc.set_threshold(7)
        Cycle()
        for i in range(30):
            refs = [(task if j % 2 else actor.ping).remote([ray.put(j)]) for j in range(10)]
            assert [ray.get(ref) for [ref] in ray.get(refs, timeout=20)] == list(range(10))
        over = True
    """).finish()


def test_a_throttled_stream_goes_on_after_an_interrupted_next(start, monkeypatch):
    ray = start(num_cpus=1)

    @ray.remote(_generator_backpressure_num_objects=1)
    def count():
        yield from range(3)

    def interrupt():
        raise KeyboardInterrupt

    stream = count.remote()
    ray.wait([stream])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stream._stream, "_report_progress", interrupt)
        next(stream)
    assert [ray.get(ref) for ref in stream] == [1, 2]


@pytest.mark.parametrize("handling", ["raise KeyboardInterrupt", "ray.get(ref, timeout=20)"])
def test_each_call_of_a_chain_runs_once_and_in_order_under_interrupts(driver, handling):
    driver(f"""
        import random, signal, sys

        @ray.remote
        class Link:
            def __init__(self):
                self.seen = []

            def note(self, value):
                self.seen.append(value)
                return value

            def history(self):
                return self.seen

        def interrupt(*_):
            if armed:
                {handling}

        sys.unraisablehook = lambda _: None  # an interrupt that lands in a finalizer
        signal.signal(signal.SIGALRM, interrupt)
        a, b = Link.remote(), Link.remote()
        ray.get([a.history.remote(), b.history.remote()])
        for n in range(500):
            ref = b.note.remote(a.note.remote(b.note.remote(a.note.remote(n))))
            try:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 3e-4))
                ray.get(ref)
                armed = False
            except KeyboardInterrupt:
                armed = False
            assert ray.get(ref, timeout=20) == n
        twice = sorted([*range(500)] * 2)
        assert ray.get([a.history.remote(), b.history.remote()]) == [twice, twice]
    """).finish()


def test_the_thread_that_reads_a_result_sends_the_call_that_awaited_it(start):
    ray = start(num_cpus=1)

    @ray.remote
    class Echo:
        def echo(self, value):
            return value

    a, b, client = Echo.remote(), Echo.remote(), ray._api.session.scope().client
    ray.get([a.echo.remote(0), b.echo.remote(0)])
    with client.lock:  # keeps the steward out
        ref = a.echo.remote(b.echo.remote(a.echo.remote("passed on")))
        while ref._value is None:
            client.board.pump_now()
    assert ray.get(ref) == "passed on" and not client.deferred


def test_a_call_is_sent_though_its_own_limit_check_reads_its_argument(start):
    ray = start(num_cpus=1)

    @ray.remote(max_pending_calls=5)
    class Echo:
        def echo(self, value):
            return value

    a, client = Echo.remote(), ray._api.session.scope().client
    ray.get(a.echo.remote(0))
    with client.lock:  # keeps the steward out
        first = a.echo.remote("passed on")
        assert select.select([first._call.peer.fd], [], [], 20)[0]
        second = a.echo.remote(first)
    assert ray.get(second, timeout=20) == "passed on"
