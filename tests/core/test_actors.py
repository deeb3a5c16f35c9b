"""Actors: calls, ordering, handles, names and concurrency."""

import asyncio
import os
import threading
import time

import numpy as np
import pytest

INIT = {"namespace": "home"}


@pytest.fixture
def Log(ray):
    @ray.remote
    class Log:
        def __init__(self, *items):
            self.items = list(items)

        def add(self, item):
            self.items.append(item)
            return self.items

        def read(self):
            return self.items

    return Log


@pytest.mark.slow_on_ray
def test_calls_run_in_order_and_results_are_snapshots(ray, own, Log):
    log = own(Log.remote(ray.put("start")))
    refs = [log.add.remote(i) for i in range(300)]
    assert ray.get(refs[-1]) == ["start", *range(300)]
    assert ray.get(refs[0]) == ["start", 0]


@pytest.mark.slow_on_ray
def test_call_waiting_on_an_argument_holds_back_only_its_own_caller(ray, own, board, Log):
    log = own(Log.remote())
    log.add.remote(ray.remote(lambda: board.wait("go") or "first").remote())
    second = log.add.remote("second")
    other_caller = ray.remote(lambda log: ray.get(log.add.remote("other")))
    assert ray.get(other_caller.remote(log)) == ["other"]
    board.mark("go")
    assert ray.get(second) == ["other", "first", "second"]


@pytest.mark.slow_on_ray
def test_order_holds_per_caller_with_mixed_argument_sizes(ray, own):
    @ray.remote
    class Seen:
        def __init__(self):
            self.by_caller = {}

        def add(self, caller, i, payload):
            self.by_caller.setdefault(caller, []).append(i)
            return self.by_caller

    @ray.remote
    def send(seen, caller):
        sizes = [50_000 if i % 10 == 0 else 1 for i in range(60)]
        ray.get([seen.add.remote(caller, i, np.zeros(n)) for i, n in enumerate(sizes)])

    seen = own(Seen.remote())
    ray.get([send.remote(seen, caller) for caller in "ab"])
    got = ray.get(seen.add.remote("driver", 0, None))
    assert got == {"a": list(range(60)), "b": list(range(60)), "driver": [0]}


def test_failed_argument_or_method_leaves_the_actor_usable(ray, own):
    @ray.remote
    class Total:
        total = 0

        def add_inverse(self, x):
            self.total += 1 / x
            return self.total

    actor = own(Total.remote())
    failed = ray.remote(lambda: {}["k"]).remote()
    refs = [actor.add_inverse.remote(x) for x in (1, failed, 0, 2)]
    with pytest.raises(KeyError):
        ray.get(refs[1])
    with pytest.raises(ZeroDivisionError):
        ray.get(refs[2])
    assert ray.get(refs[3]) == 1.5


def test_misuse_is_reported_at_the_call_site(ray, own):
    @ray.remote
    class A:
        def __init__(self, x):
            self.x = x

        def one(self, y):
            return y

    a = own(A.remote(1))
    for misuse in (
        lambda: A(1),
        A.remote,
        lambda: a.one(1),
        a.one.remote,
        lambda: a.one.remote(z=1),
    ):
        with pytest.raises(TypeError):
            misuse()
    assert hasattr(a, "one") and not hasattr(a, "x") and not hasattr(a, "missing")
    for options in ({"max_retries": 1}, {"lifetime": "x"}, {"name": ""}, {"get_if_exists": True}):
        with pytest.raises(ValueError):
            A.options(**options).remote(1)
    with pytest.raises(ValueError):
        ray.kill(ray.put(1))


@pytest.mark.slow_on_ray
def test_creation_does_not_block_and_ready_waits_for_the_constructor(ray, own, board):
    @ray.remote
    class Slow:
        def __init__(self):
            board.wait("go")

    ready = own(Slow.remote()).__ray_ready__.remote()
    assert ray.wait([ready], timeout=0.3) == ([], [ready])
    board.mark("go")
    assert ray.get(ready) is True


def test_ray_call_runs_a_function_on_the_instance(ray, own, Log):
    log = own(Log.remote(1, 2))
    ref = log.__ray_call__.remote(lambda self, x, k: sum(self.items) + x + k, ray.put(10), k=100)
    assert ray.get(ref) == 113


def test_inherited_static_class_private_and_dunder_methods(ray, own):
    class Base:
        factor = 2

        def name(self):
            return "base"

        def _inherited(self):
            return "private"

        @staticmethod
        def static(x):
            return x + 1

        @classmethod
        def scaled(cls, x):
            return cls.factor * x

    @ray.remote
    class Child(Base):
        factor = 3

        def name(self):
            return super().name(), type(self).__name__, self.static(0)

        def __call__(self, x):
            return -x

    c = own(Child.remote())
    refs = [c.name.remote(), c._inherited.remote(), c.static.remote(1), c.scaled.remote(2)]
    assert ray.get(refs) == [("base", "Child", 1), "private", 2, 6]
    assert ray.get(c.__call__.remote(1)) == -1
    assert Child.static(5) == 6 and Child.factor == 3


@pytest.mark.slow_on_ray
def test_wrapping_leaves_the_plain_class_usable(ray, own):
    class Plain:
        def __init__(self, n):
            self.n = n

        def get(self):
            return self.n, isinstance(self, Plain)

    actor = own(ray.remote(num_cpus=0)(Plain).remote(1))
    assert ray.get(actor.get.remote()) == Plain(1).get() == (1, True)


@pytest.mark.slow_on_ray
def test_ray_method_and_per_call_options(ray, own):
    @ray.remote
    class A:
        @ray.method(num_returns=2)
        def pair(self):
            return 1, 2

    a = own(A.options(name="pairs").remote())
    assert ray.get(a.pair.remote()) == [1, 2]
    assert ray.get(a.pair.options(num_returns=1).remote()) == (1, 2)
    assert a.pair.options(num_returns=0).remote() is None
    assert ray.get(ray.get_actor("pairs").pair.remote()) == [1, 2]


@pytest.mark.slow_on_ray
def test_handles_travel_compare_and_hash(ray, sub, own, Log):
    log, other = own(Log.remote()), own(Log.remote())
    [back] = ray.get(ray.remote(lambda handle: [handle]).remote(ray.put(log)))
    assert isinstance(back, sub("actor").ActorHandle)
    assert back == log and back != other and back != "log"
    assert len({log, back, other}) == 2
    log.add.remote(1)
    assert ray.get(back.add.remote(2)) == [1, 2]


@pytest.mark.slow_on_ray
def test_actor_can_queue_a_call_to_itself(ray, own):
    @ray.remote
    class Chain:
        def first(self):
            self.state = "set before"
            return ray.get_runtime_context().current_actor.second.remote()

        def second(self):
            return self.state

    assert ray.get(ray.get(own(Chain.remote()).first.remote())) == "set before"


def test_named_actor_is_found_from_driver_and_task(ray, sub, own, Log):
    log = own(Log.options(name="journal").remote("x"))
    assert ray.get_actor("journal") == ray.get_actor("journal", namespace="home") == log
    read = ray.remote(lambda: ray.get(ray.get_actor("journal").read.remote()))
    assert ray.get(read.remote()) == ["x"]
    assert "journal" in sub("util").list_named_actors()
    with pytest.raises(ValueError):
        Log.options(name="journal").remote()
    with pytest.raises(ValueError):
        ray.get_actor("nobody")


@pytest.mark.slow_on_ray
def test_namespaces_keep_names_apart(ray, own, Log):
    own(Log.options(name="twin", namespace="away").remote("away"))
    with pytest.raises(ValueError):
        ray.get_actor("twin")
    own(Log.options(name="twin").remote("home"))
    assert ray.get(ray.get_actor("twin", namespace="away").read.remote()) == ["away"]
    assert ray.get(ray.get_actor("twin").read.remote()) == ["home"]


@pytest.mark.slow_on_ray
def test_get_if_exists_makes_one_actor_under_a_race(ray, own, Log):
    @ray.remote
    def join(i):
        log = Log.options(name="only", lifetime="detached", get_if_exists=True).remote("made")
        ray.get(log.add.remote(i))

    ray.get([join.remote(i) for i in range(4)])
    items = ray.get(own(Log.options(name="only", get_if_exists=True).remote("no")).read.remote())
    assert items[0] == "made" and sorted(items[1:]) == [0, 1, 2, 3]


@pytest.mark.slow_on_ray
def test_name_is_free_as_soon_as_kill_returns(ray, own, Log):
    for i in range(2):
        log = own(Log.options(name="reused").remote(i))
        assert ray.get(ray.get_actor("reused").read.remote()) == [i]
        ray.kill(log)
    with pytest.raises(ValueError):
        ray.get_actor("reused")


@pytest.mark.needs_own("main thread")
def test_plain_actor_stays_on_its_main_thread_and_is_not_reentrant(ray, own, board):
    @ray.remote
    class Plain:
        def __init__(self):
            self.threads = {threading.get_ident()}

        def call(self, box=None):
            self.threads.add(threading.get_ident())
            ray.get(box or [])
            return self.threads == {threading.main_thread().ident}

    plain = own(Plain.remote())
    ray.get(plain.call.remote())
    refs = [plain.call.remote([ray.remote(lambda: board.wait("go")).remote()]), plain.call.remote()]
    assert ray.wait(refs, timeout=0.4) == ([], refs)
    board.mark("go")
    assert ray.get(refs) == [True, True]


@pytest.mark.slow_on_ray
def test_async_actor_interleaves_hundreds_of_calls_on_one_loop(ray, own):
    @ray.remote
    class Barrier:
        def __init__(self):
            self.waiting, self.full = 0, asyncio.Event()

        async def arrive(self):
            self.waiting += 1
            if self.waiting == 500:
                self.full.set()
            await self.full.wait()
            return id(asyncio.get_running_loop())

        def plain(self):
            return id(asyncio.get_running_loop())

    barrier = own(Barrier.remote())
    refs = [barrier.arrive.remote() for _ in range(500)] + [barrier.plain.remote()]
    assert len(set(ray.get(refs))) == 1


def test_async_constructor_can_start_a_background_task(ray, own):
    @ray.remote
    class Ticker:
        def __init__(self):
            self.task = asyncio.get_event_loop().create_task(asyncio.sleep(0.05, "ticked"))

        async def result(self):
            return await self.task

    assert ray.get(own(Ticker.remote()).result.remote()) == "ticked"


def test_async_actor_awaits_tasks_itself_and_errors(ray, own):
    @ray.remote
    class Relay:
        async def invert(self, x):
            return 1 / x

        async def relay(self, me, x):
            return await me.invert.remote(await ray.remote(lambda: x).remote())

    relay = own(Relay.remote())
    assert ray.get(relay.relay.remote(relay, 4)) == 0.25
    with pytest.raises(ZeroDivisionError):
        ray.get(relay.relay.remote(relay, 0))


def test_async_actor_does_not_wait_for_an_earlier_call_s_argument(ray, own, board):
    @ray.remote
    class Echo:
        async def echo(self, x):
            return x

    echo = own(Echo.remote())
    first = echo.echo.remote(ray.remote(lambda: board.wait("go")).remote())
    assert ray.get(echo.echo.remote("second"), timeout=15) == "second"
    board.mark("go")
    assert ray.get(first) is None


@pytest.mark.parametrize("kind", ["async", "threaded"])
@pytest.mark.slow_on_ray
def test_max_concurrency_is_reached_and_not_exceeded(ray, own, board, kind):
    class Threaded:
        def run(self):
            board.mark("started")
            board.wait("go")
            return os.getpid()

    class Async:
        async def run(self):
            board.mark("started")
            await asyncio.to_thread(board.wait, "go")
            return os.getpid()

    cls = ray.remote(Async if kind == "async" else Threaded)
    actor = own(cls.options(max_concurrency=3).remote())
    refs = [actor.run.remote() for _ in range(7)]
    board.wait("started", 3)
    time.sleep(0.4)
    assert board.count("started") == 3
    board.mark("go")
    assert len(set(ray.get(refs))) == 1


def test_threaded_actor_can_block_on_tasks_from_every_thread(ray, own):
    square = ray.remote(lambda x: x * x)

    @ray.remote(max_concurrency=4)
    class Fan:
        def run(self, x):
            return ray.get(square.remote(x))

    fan = own(Fan.remote())
    assert ray.get([fan.run.remote(i) for i in range(60)]) == [i * i for i in range(60)]


@pytest.mark.slow_on_ray
def test_concurrency_group_answers_while_the_default_group_is_busy(ray, own, board):
    @ray.remote(concurrency_groups={"io": 1})
    class Server:
        def busy(self):
            board.mark("busy")
            board.wait("go")

        @ray.method(concurrency_group="io")
        def health(self):
            return "ok"

        def plain(self):
            return "plain"

    server = own(Server.remote())
    busy = server.busy.remote()
    board.wait("busy")
    assert ray.get(server.health.remote()) == "ok"
    assert ray.get(server.plain.options(concurrency_group="io").remote()) == "plain"
    assert ray.wait([busy], timeout=0) == ([], [busy])


def test_max_pending_calls_raises_at_the_call_site(ray, sub, own, board):
    @ray.remote(max_pending_calls=2)
    class Slow:
        def run(self):
            board.wait("go")

    slow = own(Slow.remote())
    refs = [slow.run.remote(), slow.run.remote()]
    with pytest.raises(sub("exceptions").PendingCallsLimitExceeded):
        slow.run.remote()
    board.mark("go")
    assert ray.get(refs) == [None, None]
