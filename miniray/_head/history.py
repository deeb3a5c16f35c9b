"""The head's tables for those who look inside, with a bounded memory of what has ended.

It only listens. Nothing that the head decides depends on it, so it may read the clock.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from time import time
from typing import Any

from miniray._head.actors import Actor, Actors
from miniray._head.blocks import Blocks
from miniray._head.requests import Worker
from miniray._wire import messages
from miniray._wire.deaths import Death, on_purpose
from miniray._wire.records import LONGEST_ERROR, ActorRecord, JobRecord, NodeRecord, WorkerRecord

_MOST_ENDED = 1000  # of actors, and of workers


class History:
    def __init__(self, actors: Actors, jobs: dict[int, messages.Job], blocks: Blocks) -> None:
        self._actors, self._scheduler, self._jobs = actors, actors.scheduler, jobs
        self._since = time()
        # Times, by the id of a node, a worker or a driver. The founder and its node have none here.
        self._started: dict[int | str, float] = {}
        self._ended: dict[int | str, float] = {}
        self._group_jobs: dict[int, int] = {}
        self._known_actors: dict[int, ActorRecord] = {}
        self._forgotten_actors = collections.deque[ActorRecord](maxlen=_MOST_ENDED)
        self._ended_workers = collections.deque[WorkerRecord](maxlen=_MOST_ENDED)
        self._tables: dict[str, Callable[[], object]] = {
            "actors": self._list_actors,
            "groups": self._list_groups,
            "jobs": self._list_jobs,
            "nodes": self._list_nodes,
            "store": lambda: blocks.memory.used,
            "workers": self._list_workers,
        }
        actors.on_forgotten = self._actor_forgotten

    def read(self, _: int, message: messages.ReadTable) -> object:
        return self._tables[message.name]()

    def hear(self, message: Any) -> None:
        """Take note of a message that the head has just handled."""
        kind = type(message)
        if kind is messages.CreateActor:
            self._actor_created(message)
        elif kind is messages.Constructed:
            worker = self._scheduler.workers.get(message.worker)
            self._amend_actor(worker, was_constructed=True, repr_name=message.repr_name)
        elif kind is messages.WorkerReady and message.worker in self._scheduler.workers:
            self._started[message.worker] = time()
        elif kind is messages.CreateGroup:
            self._group_jobs[message.group] = self._scheduler.origin_under(message.creator).job
        elif kind is messages.AddNode:
            self._started[messages.NodeSpec(*message.node).id] = time()
        elif kind is messages.RemoveNode and message.node in self._scheduler.nodes.deaths:
            self._ended.setdefault(message.node, time())

    def driver_joined(self, job: messages.Job) -> None:
        if job.number:
            self._started[job.driver] = time()

    def driver_left(self, client: int) -> None:
        if client in self._started:
            self._ended[client] = time()

    def worker_exited(self, worker: Worker, death: Death) -> None:
        if worker.leaving and not worker.death:
            death = on_purpose(death.reason)
        if worker.id in self._started:
            self._ended_workers.append(self._worker(worker)._replace(ended=time(), death=death))
            del self._started[worker.id]
        self._amend_actor(worker)

    def _actor_created(self, creation: messages.CreateActor) -> None:
        if actor := self._actors.by_id.get(creation.actor):
            self._known_actors[actor.id] = ActorRecord(
                id=actor.id,
                label=creation.label,
                class_name=creation.class_name,
                name=creation.name or "",
                namespace=creation.namespace,
                detached=creation.detached,
                shape=actor.shape,
                job=actor.origin.job,
                parent=creation.parent,
                created=time(),
            )

    def _amend_actor(self, worker: Worker | None, **facts: Any) -> None:
        actor = worker.request if worker else None
        if isinstance(actor, Actor) and actor.id in self._known_actors:
            self._known_actors[actor.id] = self._actor(actor)._replace(**facts)

    def _actor_forgotten(self, actor: Actor) -> None:
        if actor.id in self._known_actors:
            self._forgotten_actors.append(self._actor(actor))
            del self._known_actors[actor.id]

    def _actor(self, actor: Actor) -> ActorRecord:
        record = self._known_actors[actor.id]
        if worker := actor.worker:
            record = record._replace(worker=worker.id, pid=worker.pid, node=worker.environment.node)
        error: Any = actor.death[0] if actor.death else b""
        kept = error if len(error) <= LONGEST_ERROR else b""
        return record._replace(state=_state(actor), restarts=actor.restarts, error=kept)

    def _worker(self, worker: Worker) -> WorkerRecord:
        request, place = worker.request, worker.environment
        actor = request.id if isinstance(request, Actor) else 0
        label, started = request.label if request else "", self._started[worker.id]
        return WorkerRecord(worker.id, worker.pid, place.node, place.job, actor, label, started)

    def _list_actors(self) -> list[ActorRecord]:
        known = [self._actors.by_id[id_] for id_ in self._known_actors]
        return [*self._forgotten_actors, *map(self._actor, known)]

    def _list_workers(self) -> list[WorkerRecord]:
        ready = [each for each in self._scheduler.workers.values() if each.id in self._started]
        return [*self._ended_workers, *map(self._worker, ready)]

    def _list_groups(self) -> list[tuple[Any, ...]]:
        groups = self._scheduler.groups.by_id
        return [(*group.summary(), self._group_jobs[id_]) for id_, group in groups.items()]

    def _list_jobs(self) -> list[JobRecord]:
        jobs = [job._replace(path=()) for job in self._jobs.values() if job.number]
        return [JobRecord(job, *self._times(job.driver)) for job in jobs]

    def _list_nodes(self) -> list[NodeRecord]:
        nodes = self._scheduler.nodes.describe()
        return [NodeRecord(spec, free, death, *self._times(spec.id)) for spec, free, death in nodes]

    def _times(self, id_: int | str) -> tuple[float, float]:
        return self._started.get(id_, self._since), self._ended.get(id_, 0.0)


def _state(actor: Actor) -> str:
    if actor.death is not None:
        return "DEAD"
    if actor.serving:
        return "ALIVE"
    if actor.restarts or (actor.worker and actor.worker.leaving):
        return "RESTARTING"
    is_ready = len(actor.dependencies) == len(actor.creation.dependencies)
    return "PENDING_CREATION" if is_ready else "DEPENDENCIES_UNREADY"
