"""Ray's core API on one machine: tasks, actors, futures and shared objects.

PYTEST_DONT_REWRITE: pytest would warn if this package, which has a plugin, were imported first.
"""

from typing import TYPE_CHECKING

from miniray import actor, exceptions, remote_function, runtime_context, util
from miniray._api.actor_class import method
from miniray._api.cluster import available_resources, cluster_resources, get_gpu_ids, nodes
from miniray._api.control import cancel, get_actor, kill, remote
from miniray._api.objects import get, put, wait
from miniray._api.runtime_context import get_runtime_context
from miniray._api.session import init, is_initialized, shutdown
from miniray._client.refs import ObjectRef
from miniray._client.streams import DynamicObjectRefGenerator, ObjectRefGenerator
from miniray._dropin import absent as _absent
from miniray._dropin import lazy as _lazy
from miniray._dropin.alias import install
from miniray._wire.id_types import (
    ActorClassID,
    ActorID,
    FunctionID,
    JobID,
    NodeID,
    PlacementGroupID,
    TaskID,
    UniqueID,
    WorkerID,
)

__version__ = "0.1.0"

ObjectID = ObjectRef

__all__ = [
    "ActorClassID",
    "ActorID",
    "DynamicObjectRefGenerator",
    "FunctionID",
    "JobID",
    "NodeID",
    "ObjectID",
    "ObjectRef",
    "ObjectRefGenerator",
    "PlacementGroupID",
    "TaskID",
    "UniqueID",
    "WorkerID",
    "actor",
    "available_resources",
    "cancel",
    "cluster_resources",
    "exceptions",
    "get",
    "get_actor",
    "get_gpu_ids",
    "get_runtime_context",
    "init",
    "install",
    "is_initialized",
    "kill",
    "method",
    "nodes",
    "put",
    "remote",
    "remote_function",
    "runtime_context",
    "shutdown",
    "util",
    "wait",
]

_LAZY_MODULES = (
    "_common", "_private", "_raylet", "cloudpickle", "cluster_utils", "dag", "data",
    "experimental", "job_config", "runtime_env", "types",
)  # fmt: skip
_LAZY_NAMES = {
    "LOCAL_MODE": "_api.worker_view",
    "LoggingConfig": "job_config",
    "SCRIPT_MODE": "_api.worker_view",
    "WORKER_MODE": "_api.worker_view",
    "logger": "_private",
    "state": "_private",
    "timeline": "_insight.timeline",
    "worker": "_private",
}
_REFUSED = "ClientBuilder", "Language", "client", "java_actor_class", "java_function"

_absent.explain_failed_imports()

if TYPE_CHECKING:
    from miniray import cloudpickle as cloudpickle
    from miniray import job_config as job_config
    from miniray import runtime_env as runtime_env
    from miniray import types as types
    from miniray._insight.timeline import timeline as timeline
    from miniray.job_config import LoggingConfig as LoggingConfig
else:

    def __getattr__(name: str) -> object:
        if name in _REFUSED:
            return _absent.refusal(__name__, name)
        return _lazy.attribute(__name__, name, _LAZY_MODULES, _LAZY_NAMES)
