"""The real head with effects that are only written down."""

from miniray._head.state import Head
from miniray._launch import tuning
from miniray._wire import messages
from miniray._wire.ids import FOUNDER
from miniray._wire.labels import NODE_ID
from miniray._wire.quantities import demand_of


def shape(group=0, **resources):
    return messages.Shape(demand_of(resources), "{}", group, -1, False)


def founder(resources, is_cluster=False):
    settings = messages.Settings(bytes(20), "", is_cluster, False, (), False, tuning.read(None))
    node = messages.NodeSpec("head", "", resources, {NODE_ID: "head"}, (), False, {})
    return messages.Welcome(FOUNDER, settings, messages.Job(1), node, "{}")


class QuietHead:
    """Workers are ready as soon as they start, and exit as soon as they are killed."""

    def __init__(self, **resources):
        self.sent, self.warnings, self.timers, self._due = [], [], [], []
        self.head = Head(self, founder(resources), range(0), range(0))

    def tell(self, message, client=0):
        self.head.handle(client, message, lambda _: None)
        self.catch_up()

    def catch_up(self):
        while self._due:
            self._due.pop(0)()

    def take(self, kind):
        found = [message for message in self.sent if type(message) is kind]
        self.sent.clear()
        return found

    def send(self, client, message):
        self.sent.append(message)

    def introduce(self, caller, message, worker, tickets):
        self.sent.append(message)

    def start_worker(self, worker, environment, label):
        ready = messages.WorkerReady(worker, None, 1000 + worker)
        self._due.append(lambda: self.head.handle(worker, ready, lambda _: None))
        return worker

    def kill_worker(self, worker):
        self._due.append(lambda: self.head.worker_exited(worker, "signal 9"))

    def call_later(self, seconds, action):
        self.timers.append(action)

    def warn(self, text, job):
        self.warnings.append(text)
