"""Programs whose outcome depends on which call gets there first."""

import asyncio
import threading

import miniray as ray
from miniray.util.queue import Empty, Queue


@ray.remote
class Counter:
    def __init__(self):
        self.value = 0

    def read(self):
        return self.value

    def write(self, value):
        self.value = value

    def add(self, amount):
        self.value += amount


def lost_update(fixed):
    """Two tasks read the same total, and one's write undoes the other's."""
    ray.init(num_cpus=4)

    @ray.remote
    def count_words(counter, text):
        words = len(text.split())
        if fixed:
            ray.get(counter.add.remote(words))
        else:
            total = ray.get(counter.read.remote())
            ray.get(counter.write.remote(total + words))

    counter = Counter.remote()
    ray.get([count_words.remote(counter, text) for text in ["to be", "or not to be"]])
    assert ray.get(counter.read.remote()) == 6


def check_then_create(fixed):
    """Two tasks both find the name free."""
    ray.init(num_cpus=4)

    def shared_counter():
        options = {"name": "hits", "lifetime": "detached"}
        if fixed:
            return Counter.options(get_if_exists=True, **options).remote()
        try:
            return ray.get_actor("hits")
        except ValueError:
            return Counter.options(**options).remote()

    @ray.remote
    def handle_request():
        ray.get(shared_counter().add.remote(1))

    ray.get([handle_request.remote() for _ in range(2)])
    assert ray.get(ray.get_actor("hits").read.remote()) == 2


def stale_weights(fixed):
    """The server applies a gradient of weights that it has since replaced, and overshoots."""
    ray.init(num_cpus=4)
    optimum = 10.0

    @ray.remote
    class ParameterServer:
        def __init__(self):
            self.weight, self.version = 0.0, 0

        def pull(self):
            return self.weight, self.version

        def push(self, gradient, version):
            if fixed and version != self.version:
                return False
            self.weight -= 0.75 * gradient
            self.version += 1
            return True

    @ray.remote
    def train(server, steps):
        while steps:
            weight, version = ray.get(server.pull.remote())
            if ray.get(server.push.remote(weight - optimum, version)):
                steps -= 1

    server = ParameterServer.remote()
    ray.get([train.remote(server, 2) for _ in range(2)])
    weight, _ = ray.get(server.pull.remote())
    assert abs(weight - optimum) < 0.1


def await_inside_invariant(fixed):
    """An audit runs while a transfer awaits, with the money in neither account."""
    ray.init(num_cpus=4)

    @ray.remote
    def write_journal(entry):
        return entry

    @ray.remote
    class Bank:
        def __init__(self):
            self.balances = {"alice": 100, "bob": 0}
            self.lock = asyncio.Lock()

        async def transfer(self, source, target, amount):
            async with self.lock:
                self.balances[source] -= amount
                await write_journal.remote((source, target, amount))
                self.balances[target] += amount

        async def total(self):
            if fixed:
                async with self.lock:
                    return sum(self.balances.values())
            return sum(self.balances.values())

    @ray.remote
    def audit(bank):
        return ray.get(bank.total.remote())

    @ray.remote
    def pay(bank):
        ray.get(bank.transfer.remote("alice", "bob", 30))

    bank = Bank.remote()
    total, _ = ray.get([audit.remote(bank), pay.remote(bank)])
    assert total == 100


def threaded_actor_race(fixed):
    """Two threads of one actor both see the last seat free."""
    ray.init(num_cpus=4)

    @ray.remote
    def take_payment(customer):
        return f"receipt for {customer}"

    @ray.remote(max_concurrency=2)
    class BoxOffice:
        def __init__(self):
            self.seats = 1
            self.lock = threading.Lock()

        def book(self, customer):
            if fixed:
                with self.lock:
                    return self._book(customer)
            return self._book(customer)

        def _book(self, customer):
            if not self.seats:
                return None
            receipt = ray.get(take_payment.remote(customer))
            self.seats -= 1
            return receipt

    office = BoxOffice.remote()
    receipts = ray.get([office.book.remote(customer) for customer in ["alice", "bob"]])
    assert receipts.count(None) == 1


def fire_and_forget(fixed):
    """A task returns without waiting for its call, which the driver's can then overtake."""
    ray.init(num_cpus=4)

    @ray.remote
    def process(rows, counter):
        counted = counter.add.remote(len(rows))
        if fixed:
            ray.get(counted)
        return sum(rows)

    counter = Counter.remote()
    assert ray.get(process.remote([1, 2, 3], counter)) == 6
    assert ray.get(counter.read.remote()) == 3


def queue_checked_then_read(fixed):
    """Another consumer takes the last item between `empty` and `get_nowait`."""
    ray.init(num_cpus=4)

    @ray.remote
    def consume(queue):
        taken = []
        while not queue.empty():
            try:
                taken.append(queue.get_nowait())
            except Empty:
                if not fixed:
                    raise
        return taken

    queue = Queue()
    for job in range(3):
        queue.put(job)
    first, second = ray.get([consume.remote(queue) for _ in range(2)])
    assert sorted(first + second) == [0, 1, 2]


def read_before_configured(fixed):
    """A task is assumed to see what another, submitted before it, has stored."""
    ray.init(num_cpus=4)

    @ray.remote
    def calibrate(scale):
        ray.get(scale.write.remote(10))

    @ray.remote
    def measure(scale, reading, *_after):
        return reading * ray.get(scale.read.remote())

    scale = Counter.remote()
    calibrated = calibrate.remote(scale)
    dependencies = [calibrated] if fixed else []
    assert ray.get(measure.remote(scale, 4, *dependencies)) == 40
