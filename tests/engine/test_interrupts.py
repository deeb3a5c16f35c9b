"""Signal handlers run between any two bytecodes of the driver's main thread."""

import pytest

STORM = """
import random, signal, sys, time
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
        client = ray._session.scope().client
        # The steward stays off the sockets, as it does when other threads keep making calls.
        type(client.board).active = property(lambda _: True, lambda *_: None)
        client.steward.post(lambda: None)
        began = time.monotonic()
        signal.setitimer(signal.ITIMER_REAL, 0.6)
        ray.get(actor.sleep.remote(0.7), timeout=5)
        assert time.monotonic() - began < 5, "only the timeout ended the wait"
    """).finish()
