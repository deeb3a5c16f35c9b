"""Programs that can wait for ever, or not for long enough."""

import asyncio
import time

import miniray as ray


def three_party_deadlock(fixed):
    """Three actors each wait for the next, which is too busy waiting to answer."""
    ray.init(num_cpus=4)

    @ray.remote(max_concurrency=2 if fixed else 1)
    class Replica:
        def __init__(self, version):
            self.version = version

        def current(self):
            return self.version

        def is_behind(self, neighbour):
            return ray.get(neighbour.current.remote()) > self.version

    @ray.remote
    def check(replica, neighbour):
        return ray.get(replica.is_behind.remote(neighbour))

    a, b, c = (Replica.remote(version) for version in range(3))
    checks = [check.remote(a, b), check.remote(b, c), check.remote(c, a)]
    assert ray.get(checks) == [True, True, False]


def lock_order_deadlock(fixed):
    """Two tasks take the same two locks in opposite orders."""
    ray.init(num_cpus=4)

    @ray.remote
    class Locks:
        def __init__(self, names):
            self.locks = {name: asyncio.Lock() for name in names}

        async def acquire(self, name):
            await self.locks[name].acquire()

        async def release(self, name):
            self.locks[name].release()

    @ray.remote
    def move(locks, source, target):
        names = sorted([source, target]) if fixed else [source, target]
        for name in names:
            ray.get(locks.acquire.remote(name))
        for name in names:
            ray.get(locks.release.remote(name))

    locks = Locks.remote(["inbox", "archive"])
    ray.get([move.remote(locks, "inbox", "archive"), move.remote(locks, "archive", "inbox")])


def missed_signal(fixed):
    """A start signal wakes those who already wait, and is lost on a latecomer."""
    ray.init(num_cpus=4)

    @ray.remote
    class Gate:
        def __init__(self):
            self.opened = asyncio.Event()

        async def wait(self):
            await self.opened.wait()

        async def open(self):
            self.opened.set()
            if not fixed:
                self.opened.clear()

    @ray.remote
    def worker(gate):
        ray.get(gate.wait.remote())
        return "ran"

    @ray.remote
    def coordinator(gate):
        ray.get(gate.open.remote())

    gate = Gate.remote()
    assert ray.get([worker.remote(gate), coordinator.remote(gate)]) == ["ran", None]


def timeout_assumed_enough(fixed):
    """What has not finished in five seconds is left out of the total."""
    ray.init(num_cpus=4)

    @ray.remote
    def count(rows):
        return len(rows)

    pending = [count.remote(rows) for rows in [[1, 2], [3], [4, 5, 6]]]
    total = 0
    while pending:
        ready, pending = ray.wait(pending, num_returns=len(pending), timeout=5)
        total += sum(ray.get(ready))
        if not fixed:
            break
    assert total == 6


def sleep_assumed_enough(fixed):
    """A sleep stands in for waiting until the cache is warm."""
    ray.init(num_cpus=4)

    @ray.remote
    class Cache:
        def __init__(self):
            self.entries = {}

        def put(self, key, value):
            self.entries[key] = value

        def get(self, key):
            return self.entries.get(key)

    @ray.remote
    def warm(cache):
        ray.get(cache.put.remote("model", "v2"))

    cache = Cache.remote()
    warming = warm.remote(cache)
    if fixed:
        ray.get(warming)
    else:
        time.sleep(1)
    assert ray.get(cache.get.remote("model")) == "v2"
