"""What running code can learn about where it runs."""

from __future__ import annotations

import json
from typing import Any

from miniray._api import session as _session
from miniray._api.handles import ActorHandle
from miniray._client.scope import Scope
from miniray._wire import ids
from miniray._wire.id_types import JOB, ActorID, JobID, NodeID, PlacementGroupID, TaskID, WorkerID
from miniray._wire.interface import load_interface
from miniray._wire.quantities import RESOURCE_UNIT

_OTHER_ACCELERATORS = "TPU", "NPU", "HPU", "MLU", "RBLN", "MBLT", "TTNPU", "FURIOSA", "neuron_cores"


class RuntimeContext:
    """Each answer is about the code that asks, at the time when it asks."""

    @property
    def _scope(self) -> Scope:
        return _session.scope()

    def _binary(self, id_: int, size: int) -> bytes:
        return ids.to_binary(id_, self._scope.client.settings.session, size)

    @property
    def job_id(self) -> JobID:
        return JOB

    @property
    def node_id(self) -> NodeID:
        return NodeID(ids.node_binary(self._scope.client.settings.session))

    @property
    def task_id(self) -> TaskID | None:
        running = self._scope.current_call
        return TaskID(self._binary(running[0], TaskID.size())) if running else None

    @property
    def actor_id(self) -> ActorID | None:
        actor = self._scope.actor
        return ActorID(self._binary(actor.actor, ActorID.size())) if actor else None

    @property
    def current_placement_group_id(self) -> PlacementGroupID:
        grant = self._scope.grant
        if grant is None or not grant.shape.group:
            return PlacementGroupID.nil()
        return PlacementGroupID(self._binary(grant.shape.group, PlacementGroupID.size()))

    @property
    def namespace(self) -> str:
        return self._scope.client.settings.namespace

    @property
    def runtime_env(self) -> dict[str, Any]:
        settings: dict[str, Any] = json.loads(self.get_runtime_env_string())
        return settings

    @property
    def was_current_actor_reconstructed(self) -> bool:
        if self._scope.actor is None:
            raise AssertionError("This method can be called only inside an actor.")
        return self._scope.restarted

    @property
    def should_capture_child_tasks_in_placement_group(self) -> bool:
        return bool(self._scope.inherited.group)

    @property
    def current_actor(self) -> ActorHandle:
        scope = self._scope
        if scope.actor is None:
            raise RuntimeError("This method is only available in an actor.")
        [actor] = scope.client.adopt([scope.actor.actor])
        return ActorHandle(actor, scope.actor.interface)

    def get(self) -> dict[str, Any]:
        """The ids that apply here, and the namespace."""
        names = "job_id", "node_id", "namespace", "task_id", "actor_id"
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def get_job_id(self) -> str:
        return self.job_id.hex()

    def get_node_id(self) -> str:
        return self.node_id.hex()

    def get_node_labels(self) -> dict[str, str]:
        return {"ray.io/node-id": self.get_node_id(), **self._scope.client.settings.labels}

    def get_worker_id(self) -> str:
        return self._binary(self._scope.worker, WorkerID.size()).hex()

    def get_task_id(self) -> str | None:
        return task.hex() if (task := self.task_id) else None

    def get_actor_id(self) -> str | None:
        return actor.hex() if (actor := self.actor_id) else None

    def get_placement_group_id(self) -> str | None:
        group = self.current_placement_group_id
        return None if group.is_nil() else group.hex()

    def get_task_name(self) -> str | None:
        running = self._scope.current_call
        return running[1].name if running else None

    def get_task_function_name(self) -> str | None:
        running = self._scope.current_call
        return f"{running[1].module}.{running[1].function_name}" if running else None

    def get_actor_name(self) -> str | None:
        actor = self._scope.actor
        return (actor.name or "") if actor else None

    def get_session_name(self) -> str:
        return f"session_{self._scope.client.settings.session.hex()}"

    def get_runtime_env_string(self) -> str:
        return self._scope.inherited.runtime_env

    def get_assigned_resources(self) -> dict[str, float]:
        grant = self._scope.grant
        if grant is None:
            raise AssertionError("This method is only available inside a task or an actor.")
        return {name: amount / RESOURCE_UNIT for name, amount in grant.shape.demand}

    def get_accelerator_ids(self) -> dict[str, list[str]]:
        scope = self._scope
        names = scope.client.settings.gpu_names
        gpus = [names[index] for index in scope.grant.gpus] if scope.grant else []
        return {"GPU": gpus} | {kind: [] for kind in _OTHER_ACCELERATORS}

    def is_canceled(self) -> bool:
        """Whether `cancel` has been called on the running call."""
        running = self._scope.current_call
        if running is None:
            raise RuntimeError("This method is only available inside a task or an actor.")
        actor = self._scope.actor
        if actor and load_interface(actor.interface).is_async:
            raise RuntimeError(
                "This method is not supported in an async actor. Catch asyncio.CancelledError."
            )
        return running[0] in self._scope.cancelled


_CONTEXT = RuntimeContext()


def get_runtime_context() -> RuntimeContext:
    """The context of the calling driver, task or actor."""
    return _CONTEXT
