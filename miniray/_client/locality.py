"""In a cluster: sending each task to the node that has its large arguments, as Ray does."""

from __future__ import annotations

import weakref

from miniray._client.call import Call
from miniray._client.tasks import TaskQueue, Tasks
from miniray._client.values import Parcel
from miniray._wire.messages import Shape
from miniray._wire.payloads import block_of


class QueuesByArguments:
    """A route with a queue, and so with leases, for each set of large arguments."""

    def __init__(self, tasks: Tasks, shape: Shape, requester: int, retriable: bool) -> None:
        self.shape = shape
        self._tasks, self._requester, self._retriable = tasks, requester, retriable
        self._plain = tasks.queue_for(shape, requester, retriable)
        self._others = weakref.WeakKeyDictionary[Call, TaskQueue]()

    def submit(self, call: Call) -> None:
        values = [ref._value for _, ref in call.dependencies]
        payloads = [value.payload for value in values if isinstance(value, Parcel)]
        if near := {(block_of(each), sum(each[1])) for each in payloads if block_of(each)}:
            shape = self.shape._replace(nodes=self.shape.nodes._replace(near=tuple(sorted(near))))
            self._others[call] = self._tasks.queue_for(shape, self._requester, self._retriable)
        self._queue_of(call).submit(call)

    arguments_ready = submit

    def reserve(self, call: Call) -> None:
        self._plain.reserve(call)

    def retry(self, call: Call) -> None:
        self._queue_of(call).retry(call)

    def blocker_of(self, call: Call) -> int:
        return self._queue_of(call).blocker_of(call)

    def withdraw(self, call: Call) -> bool:
        return self._queue_of(call).withdraw(call)

    def _queue_of(self, call: Call) -> TaskQueue:
        return self._others.get(call, self._plain)
