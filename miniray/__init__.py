"""Ray's core API on one machine: tasks, actors, futures and shared objects."""

from miniray import actor, exceptions, remote_function, runtime_context, util
from miniray._client.refs import ObjectRef
from miniray._client.streams import DynamicObjectRefGenerator, ObjectRefGenerator
from miniray._cluster import available_resources, cluster_resources, get_gpu_ids, nodes
from miniray._control import cancel, get_actor, kill, remote
from miniray._objects import get, put, wait
from miniray._session import init, is_initialized, shutdown
from miniray.actor import method
from miniray.runtime_context import get_runtime_context

__version__ = "0.1.0"

__all__ = [
    "DynamicObjectRefGenerator",
    "ObjectRef",
    "ObjectRefGenerator",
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
