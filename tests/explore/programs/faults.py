"""Programs whose options allow a retry or a restart that their code does not survive."""

import miniray as ray


@ray.remote
class Ledger:
    def __init__(self):
        self.charges = []

    def charge(self, amount, key=None):
        if key is None or all(key != known for known, _ in self.charges):
            self.charges.append((key, amount))

    def total(self):
        return sum(amount for _, amount in self.charges)


def double_charge_on_task_retry(fixed):
    """A worker dies after the charge and before its reply, so the task charges again."""
    ray.init(num_cpus=4)

    @ray.remote(max_retries=2)
    def check_out(ledger, order, price):
        ray.get(ledger.charge.remote(price, key=order if fixed else None))

    ledger = Ledger.remote()
    ray.get([check_out.remote(ledger, "order-1", 30), check_out.remote(ledger, "order-2", 12)])
    assert ray.get(ledger.total.remote()) == 42


def double_charge_on_actor_retry(fixed):
    """The same for a call that is sent again to a restarted actor."""
    ray.init(num_cpus=4)

    @ray.remote(max_restarts=1, max_task_retries=1)
    class Till:
        def __init__(self, ledger):
            self.ledger = ledger

        def check_out(self, order, price):
            ray.get(self.ledger.charge.remote(price, key=order if fixed else None))

    ledger = Ledger.remote()
    till = Till.remote(ledger)
    ray.get([till.check_out.remote("order-1", 30), till.check_out.remote("order-2", 12)])
    assert ray.get(ledger.total.remote()) == 42


def state_lost_at_restart(fixed):
    """A restart runs the constructor again, and the cart comes back empty."""
    ray.init(num_cpus=4)

    @ray.remote
    class Checkpoints:
        def __init__(self):
            self.items = set()

        def save(self, items):
            self.items |= items

        def load(self):
            return self.items

    @ray.remote(max_restarts=2, max_task_retries=2)
    class Cart:
        def __init__(self, checkpoints):
            self.checkpoints = checkpoints
            self.items = ray.get(checkpoints.load.remote()) if fixed else set()

        def add(self, item):
            self.items.add(item)
            ray.get(self.checkpoints.save.remote(self.items))

        def contents(self):
            return self.items

    checkpoints = Checkpoints.remote()
    cart = Cart.remote(checkpoints)
    for item in ["tea", "milk"]:
        ray.get(cart.add.remote(item))
    assert ray.get(cart.contents.remote()) == {"tea", "milk"}


def job_lost_with_its_worker(fixed):
    """A task removes its job from the backlog before doing it, so a retry finds none."""
    ray.init(num_cpus=4)

    @ray.remote
    class Backlog:
        def __init__(self, jobs):
            self.jobs = jobs

        def claim(self, name):
            return self.jobs.get(name) if fixed else self.jobs.pop(name, None)

    @ray.remote(max_retries=1)
    def run_job(backlog, name):
        return sum(ray.get(backlog.claim.remote(name)) or [])

    backlog = Backlog.remote({"north": [1, 2], "south": [3, 4]})
    assert ray.get([run_job.remote(backlog, name) for name in ["north", "south"]]) == [3, 7]
