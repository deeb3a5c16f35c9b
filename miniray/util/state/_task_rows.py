"""Tasks and objects, which only the processes themselves know of, with Ray's columns."""

from __future__ import annotations

import functools

from miniray._client.refs import ObjectRef
from miniray._insight.attempts import Attempt, attempts
from miniray._insight.view import View, job_hex
from miniray._launch.settings import NODE_ADDRESS
from miniray._wire import ids
from miniray._wire.id_types import ActorID, TaskID, WorkerID
from miniray._wire.messages import Shape
from miniray._wire.records import REFS
from miniray.util.state._filters import Row
from miniray.util.state._rows import milliseconds, placement
from miniray.util.state.common import DRIVER_TASK_ID_PREFIX


def tasks(view: View) -> list[Row]:
    @functools.cache
    def of_shape(shape: Shape | None) -> Row:
        environment = {"serialized_runtime_env": shape.runtime_env} if shape else None
        return {"runtime_env_info": environment, **(placement(view, shape) if shape else {})}

    rows = []
    for attempt in attempts(view):
        actor = view.actors.get(attempt.subject.actor)
        shape = actor.shape if actor else attempt.subject.shape
        rows.append(_task(view, attempt) | of_shape(shape))
    return rows


def _task(view: View, attempt: Attempt) -> Row:
    subject, job = attempt.subject, job_hex(attempt.job)
    actor = view.actors.get(subject.actor)
    name, kind, place = subject.name, "NORMAL_TASK", attempt.worker
    if attempt.is_constructor:
        kind = "ACTOR_CREATION_TASK"
    elif subject.actor:
        kind = "ACTOR_TASK"
        ran = attempt.start or attempt.state == "FINISHED"
        if actor and ran and actor.repr_name and name == subject.function_name:
            name = f"{actor.repr_name}.{name.rpartition('.')[2]}"
        if actor and ran and not actor.restarts:
            place = actor.worker  # known even if a kill has taken the worker's own record
    worker = view.workers.get(place) if place else None
    parent = (
        DRIVER_TASK_ID_PREFIX + job
        if attempt.parent == 0
        else view.hex(attempt.parent or 0, TaskID)
    )
    failure = {"error_type": attempt.error_type, "error_message": attempt.error_message}
    changes = [
        ("PENDING_ARGS_AVAIL", attempt.created),
        ("RUNNING", attempt.start),
        (attempt.state, attempt.end),
    ]
    return {
        "task_id": view.hex(attempt.call, TaskID),
        "attempt_number": attempt.number,
        "name": name,
        "state": attempt.state,
        "job_id": job,
        "actor_id": view.hex(subject.actor, ActorID),
        "type": kind,
        "func_or_class_name": subject.function_name,
        "parent_task_id": parent,
        "node_id": worker.node if worker else None,
        "worker_id": view.hex(place, WorkerID),
        "worker_pid": worker.pid if worker else None,
        **(failure if attempt.error_type else {}),
        "language": "PYTHON",
        "events": [{"state": to, "created_ms": milliseconds(at)} for to, at in changes if at],
        "creation_time_ms": milliseconds(attempt.created) or None,
        "start_time_ms": milliseconds(attempt.start) or None,
        "end_time_ms": milliseconds(attempt.end) or None,
    }


def objects(view: View) -> list[Row]:
    """As on Ray, a row is one process's ref, so an object may have several."""
    rows = []
    for client, refs in view.accounts(REFS)[0].items():
        holder = view.workers.get(client)
        for id_, size, state, attempt, is_needed in refs:
            kind = "USED_BY_PENDING_TASK" if is_needed else "LOCAL_REFERENCE"
            rows.append(
                {
                    "object_id": ids.to_binary(id_, view.session, ObjectRef.size()).hex(),
                    "object_size": size,
                    "task_status": state,
                    "attempt_number": attempt + 1,
                    "reference_type": "ACTOR_HANDLE" if id_ in view.actors else kind,
                    "call_site": "disabled",
                    "type": "DRIVER" if client in view.drivers else "WORKER",
                    "pid": holder.pid if holder else 0,
                    "ip": NODE_ADDRESS,
                }
            )
    return rows
