"""Ray's core API on one machine: tasks, actors, futures and shared objects."""

from miniray import actor, exceptions, remote_function
from miniray._client.refs import ObjectRef
from miniray._client.streams import DynamicObjectRefGenerator, ObjectRefGenerator
from miniray._control import (
    available_resources,
    cancel,
    cluster_resources,
    get_actor,
    kill,
    remote,
)
from miniray._objects import get, put, wait
from miniray._session import init, is_initialized, shutdown
from miniray.actor import method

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
    "init",
    "is_initialized",
    "kill",
    "method",
    "put",
    "remote",
    "remote_function",
    "shutdown",
    "wait",
]
