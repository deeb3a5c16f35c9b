"""A signal handler may use the whole API, whatever it has interrupted."""

import pytest

PRELUDE = """
import faulthandler, random, signal, sys, threading, time

faulthandler.dump_traceback_later(80, exit=True)
random.seed(0)

@ray.remote(num_cpus=0)
class Echo:
    def echo(self, value):
        return value

    def count(self, value):
        yield from [value] * 3

task = ray.remote(lambda value: value)

def soon():
    signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-3))
"""

CALLS = """
ray.init(num_cpus=1)
actor = Echo.remote()

def poll(ref):
    while not ray.wait([ref], timeout=0)[0]:
        pass
    return ray.get(ref)

WAYS = [
    lambda n: ray.get(actor.echo.remote(n)),
    lambda n: ray.get(task.remote(n)),
    lambda n: ray.get([task.remote(n) for _ in range(20)])[7],
    lambda n: ray.get([actor.echo.remote([n, bytes(60_000)]) for _ in range(8)])[7][0],
    lambda n: ray.get(ray.put([n, bytes(200_000)]))[0],
    lambda n: ray.get(task.remote(actor.echo.remote(task.remote(n)))),
    lambda n: ray.get(ray.get(task.remote([actor.echo.remote(n)]))[0]),
    lambda n: ray.get(list(actor.count.remote(n)))[2],
    lambda n: poll(task.remote(n)),
    lambda n: actor.echo.remote(n).future().result(),
    lambda n: ray.get(ray.get(actor.echo.remote(actor)).echo.remote(n)),
    lambda n: ray.get((actor if n % 10 else Echo.remote()).echo.remote(n)),
    lambda n: ray.available_resources() and n,
]

def work():
    n = random.randrange(1000)
    assert random.choice(WAYS)(n) == n

def handler(*_):
    global hits
    work()
    hits += 1
    if hits < HITS:
        soon()

hits = 0
signal.signal(signal.SIGALRM, handler)
soon()
while hits < HITS:
    work()
while ray.available_resources() != ray.cluster_resources():
    time.sleep(0.02)
"""


@pytest.mark.parametrize("hits", [600, pytest.param(8000, marks=pytest.mark.slow)])
def test_calls_in_a_handler_and_the_calls_that_it_interrupts_are_all_answered(driver, hits):
    driver(f"HITS = {hits}{PRELUDE}{CALLS}").finish()


SHUTDOWN = """
def handler(*_):
    ray.shutdown()
    if RAISES:
        raise KeyboardInterrupt

signal.signal(signal.SIGALRM, handler)
for _ in range(ROUNDS):
    ray.init(num_cpus=1)
    actor = Echo.remote()
    ray.get([actor.echo.remote(0), task.remote(0)])
    try:
        soon()
        while True:
            refs = [actor.echo.remote(n) for n in range(30)]
            assert [ray.get(ref) for ref in refs] == list(range(30))
    except KeyboardInterrupt:
        pass
    except ray.exceptions.RayError as error:
        assert "shut down" in str(error), error  # a finalizer may have swallowed the interrupt
    assert not ray.is_initialized()
    assert threading.active_count() == 1, threading.enumerate()
"""


@pytest.mark.parametrize("rounds", [3, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.parametrize("raises", [True, False])
def test_shutdown_in_a_handler(driver, raises, rounds):
    driver(f"RAISES, ROUNDS = {raises}, {rounds}{PRELUDE}{SHUTDOWN}").finish()


def test_a_timeout_expires_though_a_handler_outlasts_it_among_many_waiting_threads(driver):
    driver(f"""{PRELUDE}
ray.init(num_cpus=1)
never = ray.remote(lambda: time.sleep(600)).remote()
for _ in range(8):
    threading.Thread(target=ray.wait, args=([never],), daemon=True).start()
while len(never._client.board.sleepers) < 8:
    time.sleep(0.01)
signal.signal(signal.SIGALRM, lambda *_: time.sleep(0.3))
signal.setitimer(signal.ITIMER_REAL, 0.05)
assert ray.wait([never], timeout=0.2) == ([], [never])
""").finish()


def test_a_future_is_settled_while_its_thread_holds_another_futures_lock(start, board):
    ray = start(num_cpus=1)
    step = ray.remote(lambda n: board.wait("held") or n)
    interrupted = step.remote(1).future()
    with interrupted._condition:
        board.mark("held")
        assert step.remote(2).future().result(timeout=30) == 2
    assert interrupted.result() == 1


def test_a_wait_lends_the_lock_that_its_thread_holds(start):
    ray = start(num_cpus=1)
    with ray.put(0)._client.lock:
        assert ray.get(ray.remote(lambda: "ran").remote(), timeout=30) == "ran"


def test_an_interrupt_never_leaves_the_lock_held(driver):
    driver("""
        import random, signal
        from miniray._io.lock import Lock

        def interrupt(*_):
            raise KeyboardInterrupt

        def enter(lock):
            with lock:
                pass

        lock = Lock()
        signal.signal(signal.SIGALRM, interrupt)
        for _ in range(2000):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 1e-4))
                for _ in iter(int, 1):
                    enter(lock)
            except KeyboardInterrupt:
                assert not lock._is_owned()
    """).finish()
