"""Tools built on the core API."""

from typing import TYPE_CHECKING, Any

from miniray._api import session as _session
from miniray._dropin import lazy as _lazy
from miniray._launch import settings as _settings
from miniray._wire import messages
from miniray.util import scheduling_strategies
from miniray.util.placement_group import (
    get_current_placement_group,
    get_placement_group,
    placement_group,
    placement_group_table,
    remove_placement_group,
)
from miniray.util.serialization import deregister_serializer, register_serializer

if TYPE_CHECKING:
    from miniray.util.actor_pool import ActorPool
    from miniray.util.check_serialize import inspect_serializability
    from miniray.util.debug import disable_log_once_globally, enable_periodic_logging, log_once
    from miniray.util.helpers import as_completed, map_unordered

__all__ = [
    "ActorPool",
    "as_completed",
    "deregister_serializer",
    "disable_log_once_globally",
    "enable_periodic_logging",
    "get_current_placement_group",
    "get_node_ip_address",
    "get_placement_group",
    "inspect_serializability",
    "list_named_actors",
    "log_once",
    "map_unordered",
    "placement_group",
    "placement_group_table",
    "register_serializer",
    "remove_placement_group",
    "scheduling_strategies",
]

_LAZY_NAMES = {
    "ActorPool": "actor_pool",
    "PublicAPI": "annotations",
    "as_completed": "helpers",
    "disable_log_once_globally": "debug",
    "enable_periodic_logging": "debug",
    "inspect_serializability": "check_serialize",
    "log_once": "debug",
    "map_unordered": "helpers",
}
_LAZY_MODULES = {
    *_LAZY_NAMES.values(), "accelerators", "client", "collective", "joblib", "metrics",
    "multiprocessing", "queue", "state",
}  # fmt: skip


def __getattr__(name: str) -> Any:
    return _lazy.attribute(__name__, name, _LAZY_MODULES, _LAZY_NAMES)


def get_node_ip_address(address: str | None = None) -> str:
    """The loopback address, which every node has. `address` makes no difference."""
    return _settings.NODE_ADDRESS


def list_named_actors(all_namespaces: bool = False) -> list[Any]:
    """The names in this namespace; or, for all, dicts of "name" and "namespace"."""
    client = _session.scope().client
    named = client.ask_when_settled(messages.ListActors())
    if all_namespaces:
        return [{"name": name, "namespace": namespace} for namespace, name in named]
    return [name for namespace, name in named if namespace == client.job.namespace]
