"""Where Ray defines its core functions, and the object that stands for the calling process."""

from miniray._api.cluster import get_gpu_ids
from miniray._api.context import BaseContext
from miniray._api.control import cancel, get_actor, kill, remote
from miniray._api.objects import get, put, wait
from miniray._api.runtime_context import RuntimeContext
from miniray._api.session import init, is_initialized, shutdown
from miniray._api.worker_view import (
    LOCAL_MODE,
    RESTORE_WORKER_MODE,
    SCRIPT_MODE,
    SPILL_WORKER_MODE,
    WORKER_MODE,
    Worker,
)

__all__ = [
    "LOCAL_MODE", "RESTORE_WORKER_MODE", "SCRIPT_MODE", "SPILL_WORKER_MODE", "WORKER_MODE",
    "BaseContext", "RayContext", "Worker", "cancel", "get", "get_actor", "get_gpu_ids",
    "global_worker", "init", "is_initialized", "kill", "put", "remote", "shutdown", "wait",
]  # fmt: skip

RayContext = BaseContext
global_worker = Worker(RuntimeContext())


def _mode() -> int | None:
    return global_worker.mode
