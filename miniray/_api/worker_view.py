"""The calling process as Ray's private `Worker` object shows it."""

from __future__ import annotations

from types import SimpleNamespace

from miniray._api.runtime_context import RuntimeContext
from miniray._client.scope import current_scope
from miniray._launch.settings import NODE_ADDRESS
from miniray._wire.id_types import ActorID, JobID, NodeID, TaskID

SCRIPT_MODE = 0
WORKER_MODE = 1
# No process here has these. Ray has removed the last, and libraries still compare with it.
SPILL_WORKER_MODE = 2
RESTORE_WORKER_MODE = 3
LOCAL_MODE = 2


class Worker:
    node_ip_address = NODE_ADDRESS

    def __init__(self, context: RuntimeContext) -> None:
        self._context = context

    @property
    def connected(self) -> bool:
        return current_scope() is not None

    @property
    def mode(self) -> int | None:
        scope = current_scope()
        if scope is None:
            return None
        return SCRIPT_MODE if scope.is_driver else WORKER_MODE

    @property
    def node(self) -> SimpleNamespace | None:
        if not self.connected:
            return None
        node = self._context.get_node_id()
        return SimpleNamespace(node_id=node, unique_id=node, node_ip_address=NODE_ADDRESS)

    @property
    def namespace(self) -> str:
        return self._context.namespace

    @property
    def worker_id(self) -> bytes:
        return bytes.fromhex(self._context.get_worker_id())

    @property
    def current_job_id(self) -> JobID:
        return JobID.from_hex(self._context.get_job_id()) if self.connected else JobID.nil()

    @property
    def current_node_id(self) -> NodeID:
        return NodeID.from_hex(self._context.get_node_id())

    @property
    def current_task_id(self) -> TaskID:
        task = self._context.get_task_id()
        return TaskID.from_hex(task) if task else TaskID.nil()

    @property
    def actor_id(self) -> ActorID:
        actor = self.connected and self._context.get_actor_id()
        return ActorID.from_hex(actor) if actor else ActorID.nil()
