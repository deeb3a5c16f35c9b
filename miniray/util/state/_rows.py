"""The head's tables, with Ray's columns."""

from __future__ import annotations

import json
from typing import Any

from miniray._insight.attempts import load_error
from miniray._insight.view import View, job_hex
from miniray._launch.settings import NODE_ADDRESS
from miniray._wire.deaths import Cause
from miniray._wire.id_types import ActorID, PlacementGroupID, WorkerID
from miniray._wire.labels import Selector
from miniray._wire.messages import Shape
from miniray._wire.quantities import amounts_of
from miniray._wire.records import ActorRecord, WorkerRecord
from miniray.util.state._filters import Row
from miniray.util.state.common import DriverInfo

_EXIT_TYPES = {
    Cause.ENDED_ON_PURPOSE: "INTENDED_SYSTEM_EXIT",
    Cause.GROUP_REMOVED: "INTENDED_SYSTEM_EXIT",
    Cause.OUT_OF_MEMORY: "NODE_OUT_OF_MEMORY",
    Cause.MEMORY_WAS_SHARED: "NODE_OUT_OF_MEMORY",
}


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


def actors(view: View) -> list[Row]:
    return [_actor(view, actor) for actor in view.actors.values()]


def _actor(view: View, actor: ActorRecord) -> Row:
    row = {
        "actor_id": view.hex(actor.id, ActorID),
        "class_name": actor.class_name,
        "state": actor.state,
        "job_id": job_hex(actor.job),
        "name": actor.name,
        "node_id": actor.node or None,
        "pid": actor.pid,
        "ray_namespace": actor.namespace,
        "serialized_runtime_env": actor.shape.runtime_env,
        "is_detached": actor.detached,
        "repr_name": actor.repr_name,
        "num_restarts": actor.restarts,
        "num_restarts_due_to_lineage_reconstruction": 0,
        "num_restarts_due_to_node_preemption": 0,
        **placement(view, actor.shape),
    }
    if actor.state == "DEAD":
        row["death_cause"] = _death_cause(actor, row)
    return row


def _death_cause(actor: ActorRecord, row: Row) -> dict[str, Any]:
    error = load_error(actor.error)
    if getattr(error, "actor_init_failed", False):
        return {"creation_task_failure_context": {"formatted_exception_string": str(error)}}
    context = {key: row[key] for key in ("actor_id", "class_name", "name", "pid", "ray_namespace")}
    context.update(error_message=str(error or ""), never_started=not actor.was_constructed)
    return {"actor_died_error_context": context}


def placement(view: View, shape: Shape) -> Row:
    """The columns that actors and tasks share."""
    first, *fallbacks = shape.nodes.selectors
    options = [{"label_selector": {"label_constraints": _constraints(each)}} for each in fallbacks]
    return {
        "required_resources": amounts_of(shape.demand),
        "placement_group_id": view.hex(shape.group, PlacementGroupID),
        "label_selector": _as_written(first),
        "fallback_strategy": {"options": options},
    }


def _as_written(selector: Selector) -> dict[str, str]:
    def test(values: tuple[str, ...] | None) -> str:
        if values is None:
            return "exists()"
        return values[0] if len(values) == 1 else f"in({','.join(values)})"

    return {key: "!" * (not wanted) + test(values) for key, wanted, values in selector}


def _constraints(selector: Selector) -> list[dict[str, Any]]:
    return [
        {
            "label_key": key,
            "operator": "LABEL_OPERATOR_IN" if wanted else "LABEL_OPERATOR_NOT_IN",
            "label_values": list(values or ()),
        }
        for key, wanted, values in selector
    ]


def groups(view: View) -> list[Row]:
    rows: list[Row] = []
    for creation, state, places, job in view.groups:
        id_ = view.hex(creation.group, PlacementGroupID)
        bundles = [
            {
                "bundle_id": {"placement_group_id": id_, "bundle_index": index},
                "unit_resources": amounts_of(demand),
                "node_id": places[index],
                "label_selector": _as_written(
                    creation.selectors[index] if creation.selectors else ()
                ),
            }
            for index, demand in enumerate(creation.bundles)
        ]
        rows.append(
            {
                "placement_group_id": id_,
                "name": creation.name,
                "creator_job_id": job_hex(job),
                "state": state,
                "bundles": bundles,
                "is_detached": creation.detached,
                "topology_strategy": {},
                "topology_assignments": {},
            }
        )
    return rows


def nodes(view: View) -> list[Row]:
    return [
        {
            "node_id": node.spec.id,
            "node_ip": NODE_ADDRESS,
            "is_head_node": node is view.nodes[0],
            "state": "DEAD" if node.death else "ALIVE",
            "state_message": node.death.reason if node.death else None,
            "node_name": node.spec.name,
            "resources_total": node.spec.resources,
            "labels": node.spec.labels,
            "start_time_ms": milliseconds(node.started),
            "end_time_ms": milliseconds(node.ended),
        }
        for node in view.nodes
    ]


def workers(view: View) -> list[Row]:
    rows = []
    for worker in view.workers.values():
        death, started = worker.death, milliseconds(worker.started)
        rows.append(
            {
                "worker_id": view.hex_of_any(worker.id, WorkerID),
                "is_alive": not worker.ended,
                "worker_type": "DRIVER" if worker.id in view.drivers else "WORKER",
                "exit_type": _exit_type(worker),
                "node_id": worker.node,
                "ip": NODE_ADDRESS,
                "pid": worker.pid,
                "exit_detail": death.reason if death else None,
                "worker_launched_time_ms": started,
                "start_time_ms": started,
                "end_time_ms": milliseconds(worker.ended),
            }
        )
    return rows


def _exit_type(worker: WorkerRecord) -> str | None:
    if worker.death:
        return _EXIT_TYPES.get(worker.death.cause, "SYSTEM_ERROR")
    return "INTENDED_USER_EXIT" if worker.ended else None  # a driver ends without a death


def jobs(view: View) -> list[Row]:
    return [
        {
            "job_id": job_hex(job.number),
            "entrypoint": job.entrypoint,
            "type": "DRIVER",
            "status": "SUCCEEDED" if ended else "RUNNING",
            "driver_info": DriverInfo(job_hex(job.number), NODE_ADDRESS, str(job.pid)),
            "start_time": milliseconds(started),
            "end_time": milliseconds(ended),
            "metadata": {},
            "runtime_env": json.loads(job.runtime_env),
        }
        for job, started, ended in view.jobs
    ]
