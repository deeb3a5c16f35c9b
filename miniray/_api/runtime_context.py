"""What running code can learn about where it runs."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from miniray._api import session as _session
from miniray._api.context import session_name, start_on_ray
from miniray._api.handles import ActorHandle
from miniray._api.ray_rules import ACCELERATORS_BESIDE_GPUS
from miniray._client.scope import Scope
from miniray._wire import ids
from miniray._wire.id_types import (
    ActorID,
    BaseID,
    JobID,
    NodeID,
    PlacementGroupID,
    TaskID,
    WorkerID,
)
from miniray._wire.interface import load_interface
from miniray._wire.quantities import amounts_of
from miniray.exceptions._warnings import RayDeprecationWarning, is_strict, refuse_as_ray, warn

if TYPE_CHECKING:
    from miniray._api.worker_view import Worker

_ONLY_IN_A_WORKER = "This method is only available when the process is a worker."


def _warn_to_use(successor: str) -> None:
    text = "This API is deprecated and may be removed in future Ray releases."
    warn(f"{text} Use {successor} instead.", RayDeprecationWarning)


class RuntimeContext:
    """Each answer is about the code that asks, at the time when it asks."""

    @property
    def _scope(self) -> Scope:
        return _session.scope()

    def _hex(self, id_: int, kind: type[BaseID]) -> str:
        return ids.to_binary(id_, self._scope.client.settings.session, kind.size()).hex()

    @property
    def worker(self) -> Worker:
        from miniray._api.worker_view import Worker

        return Worker(self)

    @property
    def job_id(self) -> JobID:
        _warn_to_use("get_job_id()")
        return JobID.from_hex(self.get_job_id())

    @property
    def node_id(self) -> NodeID:
        _warn_to_use("get_node_id()")
        return NodeID.from_hex(self.get_node_id())

    @property
    def task_id(self) -> TaskID | None:
        _warn_to_use("get_task_id()")
        return TaskID.from_hex(task) if (task := self.get_task_id()) else None

    @property
    def actor_id(self) -> ActorID | None:
        _warn_to_use("get_actor_id()")
        if self._scope.is_driver:
            refuse_as_ray(AssertionError(f"actor_id: {_ONLY_IN_A_WORKER}"))
        return ActorID.from_hex(actor) if (actor := self.get_actor_id()) else None

    @property
    def current_placement_group_id(self) -> PlacementGroupID:
        _warn_to_use("get_placement_group_id()")
        group = self.get_placement_group_id()
        return PlacementGroupID.from_hex(group) if group else PlacementGroupID.nil()

    @property
    def namespace(self) -> str:
        return self._scope.client.job.namespace

    @property
    def gcs_address(self) -> str:
        return self._scope.client.settings.address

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
        _warn_to_use("get_xxx_id() methods")
        found = {
            "job_id": JobID.from_hex(self.get_job_id()),
            "node_id": NodeID.from_hex(self.get_node_id()),
            "namespace": self.namespace,
        }
        if task := self.get_task_id():
            found["task_id"] = TaskID.from_hex(task)
        if actor := self.get_actor_id():
            found["actor_id"] = ActorID.from_hex(actor)
        return found

    def get_job_id(self) -> str:
        return JobID.from_int(self._scope.client.job.number).hex()

    def get_node_id(self) -> str:
        return self._scope.client.node.id

    def get_node_labels(self) -> dict[str, str]:
        return dict(self._scope.client.node.labels)

    def get_worker_id(self) -> str:
        return self._hex(self._scope.worker, WorkerID)

    def get_task_id(self) -> str | None:
        running = self._scope.current_call
        return self._hex(running[0], TaskID) if running else None

    def get_actor_id(self) -> str | None:
        actor = self._scope.actor
        return self._hex(actor.actor, ActorID) if actor else None

    def get_placement_group_id(self) -> str | None:
        grant = self._scope.grant
        group = grant.shape.group if grant else 0
        return self._hex(group, PlacementGroupID) if group else None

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
        return session_name(self._scope.client.settings.session)

    def get_runtime_env_string(self) -> str:
        return self._scope.inherited.runtime_env

    def get_assigned_resources(self) -> dict[str, float]:
        grant = self._scope.grant
        if grant is None:
            raise AssertionError(_ONLY_IN_A_WORKER)
        return amounts_of(grant.shape.demand)

    def get_accelerator_ids(self) -> dict[str, list[str]]:
        scope = self._scope
        names = scope.client.node.gpu_names
        gpus = [names[index] for index in scope.grant.gpus] if scope.grant else []
        return {"GPU": gpus} | {kind: [] for kind in sorted(ACCELERATORS_BESIDE_GPUS)}

    def get_resource_ids(self) -> dict[str, list[str]]:
        _warn_to_use("get_accelerator_ids()")
        return self.get_accelerator_ids()

    def is_canceled(self) -> bool:
        """Whether `cancel` has been called on the running call."""
        running = self._scope.current_call
        if running is None:
            raise RuntimeError(_ONLY_IN_A_WORKER)
        actor = self._scope.actor
        if actor and load_interface(actor.interface).is_async:
            raise RuntimeError(
                "This method is not supported in an async actor. Catch asyncio.CancelledError."
            )
        return running[0] in self._scope.cancelled


_CONTEXT = RuntimeContext()


def get_runtime_context() -> RuntimeContext:
    """The context of the calling driver, task or actor."""
    if not _session.is_initialized():
        if is_strict():
            _session.scope()
        else:
            start_on_ray.happened = True
    return _CONTEXT
