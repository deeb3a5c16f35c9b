"""The real head, its effects, and the choice of what happens next."""

import collections
import functools
import mmap
import random

import msgpack

from miniray._head.state import Head
from miniray._wire import messages
from miniray._wire.ids import FOUNDER
from miniray._wire.labels import ANY_NODE
from tests.engine.head import founder
from tests.simulation import invariants
from tests.simulation.caller import Caller, Link
from tests.simulation.worker import Worker

RESOURCES = {"CPU": 4.0, "GPU": 1.0}
MEMORY, DISK = range(8 * mmap.PAGESIZE), range(8 * mmap.PAGESIZE, 16 * mmap.PAGESIZE)
MOST_DRIVERS = 3
MOST_STEPS_TO_REST = 20_000


def _unpack(data):
    return msgpack.unpackb(data, use_list=False)


class World:
    """One node, which drivers join and leave."""

    LARGEST_BLOCK = 3 * mmap.PAGESIZE
    WELCOME = founder(RESOURCES)

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.head = Head(self, self.WELCOME, MEMORY, DISK)
        self.processes = {}  # those whose exit the head has not been told
        self.speeds = collections.defaultdict(lambda: rng.choice([0.1, 1, 1, 5]))
        self.driver = self.processes[FOUNDER] = Caller(self, FOUNDER)
        self.jobs = {FOUNDER: 1}  # by process
        self.timers, self.doomed = [], set()
        self.ranks, self.actors, self.blocks = {}, {}, {}
        self.calls, self.groups = [], []
        self.seen = collections.Counter()
        self.winding_down = False
        self.death_rate = rng.choice([0, 0.003, 0.01, 0.03])
        self.join_rate = rng.choice([0, 0.005, 0.02])
        self.wish_rate = rng.choice([0.1, 0.2, 0.4])

    def run(self, steps):
        for _ in range(steps):
            self.step(self.any_move())
        self.wind_down()
        self.come_to_rest()
        invariants.check_at_rest(self)
        for group in self.head.scheduler.groups.by_id:
            self.driver.tell(messages.RemoveGroup(group))
        self.kill_actors(lambda actor: actor.detached)
        # What still waits is starved by actors that its own arguments keep alive.
        if self.head.scheduler.backlog.wishes:
            self.kill_actors(lambda _: True)
        invariants.check_at_rest(self)
        invariants.check_nothing_is_left(self)
        return self

    def wind_down(self):
        self.winding_down = True

    def some_nodes(self):
        return ANY_NODE

    def some_strategy(self, creation):
        return creation

    def join_or_leave(self):
        guests = [self.processes[id_] for id_ in self.head.scheduler.drivers]
        if self.rng.randrange(MOST_DRIVERS) < len(guests):
            self.rng.choice(guests).die()
            return
        job = self.head.driver_joined(messages.Job(1))
        self.jobs[job.driver] = job.number
        self.processes[job.driver] = Caller(self, job.driver)
        self.seen[messages.Join] += 1

    def kill_actors(self, condition):
        for actor in filter(condition, self.actors.values()):
            self.driver.tell(messages.KillActor(actor.actor, no_restart=True))
        self.come_to_rest()

    def come_to_rest(self):
        """Timers may renew themselves for ever, so rest is when three rounds start nothing."""
        quiet_rounds = 0
        for _ in range(MOST_STEPS_TO_REST):
            if move := self.due_move():
                quiet_rounds = 0
                self.step(move)
            elif (quiet_rounds := quiet_rounds + 1) > 3:
                return
            else:
                for _ in self.timers[:]:
                    self.step(self.timers.pop(0))
        raise AssertionError("the runtime never comes to rest")

    def step(self, move):
        move()
        invariants.check(self)

    def any_move(self):
        rng = self.rng
        living = [each for each in self.processes.values() if each.alive]
        if len(living) > 1 and rng.random() < self.death_rate:
            return rng.choice(living[1:]).die
        if rng.random() < self.death_rate / 3:
            return lambda: self.head.memory.observe(100, 100, lambda _: rng.randrange(4), {})
        if rng.random() < self.join_rate:
            return self.join_or_leave
        if rng.random() < 0.003:
            return self.stall_every_process
        if self.timers and rng.random() < 0.02:
            return self.timers.pop(rng.randrange(len(self.timers)))
        if rng.random() > self.wish_rate and (move := self.due_move()):
            return move
        free = [each for each in living if not each.action and each.wishes()]
        if not free:
            return self.due_move()
        process = rng.choice(free)
        return functools.partial(self.act, process, rng.choice(process.wishes()))

    def stall_every_process(self):
        for _ in range(2):
            due, self.timers = self.timers, []
            for timer in due:
                timer()

    def due_move(self):
        """Each process and each socket has a speed of its own, so that some lag far behind."""
        lanes = [(id_, part) for id_ in self.processes for part in ("self", "socket", "exit")]
        lanes.sort(key=lambda lane: self.rng.expovariate(self.speeds[lane]))
        return next(filter(None, (self.move_in(*lane) for lane in lanes)), None)

    def move_in(self, id_, part):
        process = self.processes[id_]
        if part == "socket":
            return process.outbox and functools.partial(self.receive, process)
        if not process.alive:
            return part == "exit" and functools.partial(self.report_exit, process)
        if part == "exit":
            return id_ in self.doomed and process.die
        if process.action:
            return process.answers and functools.partial(self.resume, process)
        duties = list(process.duties())
        return duties and functools.partial(self.act, process, self.rng.choice(duties))

    def act(self, process, action):
        process.action = action()
        if process.action:
            self.resume(process)

    def resume(self, process):
        try:
            next(process.action)
        except StopIteration:
            process.action = None

    def receive(self, process):
        message, question = messages.decode(_unpack(process.outbox.popleft()))
        self.seen[type(message)] += 1

        def answer(value):
            if isinstance(message, messages.Allocate) and not isinstance(value, str):
                self.blocks[message.block] = range(value[0], value[0] + message.size)
            if question:
                assert not process.answers, f"answered twice: {message}"
                process.answers.append(value)

        self.head.handle(process.id, message, answer)

    def report_exit(self, process):
        while process.outbox:
            self.receive(process)
        del self.processes[process.id]
        if isinstance(process, Worker):
            self.head.worker_exited(process.id, "it was killed")
        else:
            self.head.driver_left(process.id)

    def live_blocks(self):
        entries = self.head.directory.entries
        self.blocks = {id_: place for id_, place in self.blocks.items() if id_ in entries}
        return list(self.blocks.values())

    # The effects.

    def send(self, client, message, link=None):
        self.seen[type(message)] += 1
        # The models have no cycles, and a request that starves asks for collections for ever.
        if client in self.processes and type(message) is not messages.CollectGarbage:
            self.processes[client].inbox.append((_unpack(messages.encode(message)), link))

    def introduce(self, caller, message, worker, tickets):
        if caller in self.processes and worker in self.processes:
            link = Link(self.processes[caller], self.processes[worker])
            self.send(worker, messages.NewCaller(worker, caller, tickets), link)
            self.send(caller, message, link)

    def start_worker(self, worker, environment, label):
        self.processes[worker] = Worker(self, worker)
        self.jobs[worker] = environment.job
        return worker

    def kill_worker(self, worker):
        self.doomed.add(worker)

    def call_later(self, seconds, action):
        self.timers.append(action)

    def warn(self, text, job):
        pass

    def reserve_disk(self, offset, size):
        if not self.rng.randrange(5):
            raise OSError("No space left on device")

    def discard_pages(self, offset, size):
        invariants.check_apart([range(offset, offset + size), *self.live_blocks()])
