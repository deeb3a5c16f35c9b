"""Ray's private views of the cluster."""

from typing import Any

from miniray._api.cluster import (
    available_resources,
    available_resources_per_node,
    cluster_resources,
    nodes,
)
from miniray._wire.id_types import JobID, PlacementGroupID
from miniray.util import get_node_ip_address
from miniray.util.placement_group import PlacementGroup, placement_group_table

__all__ = [
    "actors",
    "available_resources",
    "available_resources_per_node",
    "cluster_resources",
    "current_node_id",
    "node_ids",
    "nodes",
    "state",
    "total_resources_per_node",
]


def total_resources_per_node() -> dict[str, dict[str, float]]:
    return {node["NodeID"]: node["Resources"] for node in nodes() if node["Alive"]}


def current_node_id() -> str:
    """The name of the resource that stands for this node's address."""
    return f"node:{get_node_ip_address()}"


def node_ids() -> list[str]:
    """That name, for each live node."""
    return [f"node:{node['NodeManagerAddress']}" for node in nodes() if node["Alive"]]


def actors(
    actor_id: str | None = None, job_id: JobID | None = None, actor_state_name: str | None = None
) -> dict[str, Any]:
    """The actors by id. Given an id, that actor's entry, which is empty if there is none."""
    from miniray.util.state import common, list_actors

    wanted = {"actor_id": actor_id, "job_id": job_id and job_id.hex(), "state": actor_state_name}
    filters: list[Any] = [(column, "=", value) for column, value in wanted.items() if value]
    found = list_actors(filters=filters, limit=common.RAY_MAX_LIMIT_FROM_API_SERVER, detail=True)
    table = {
        actor.actor_id: {
            "ActorID": actor.actor_id,
            "ActorClassName": actor.class_name,
            "Address": {"IPAddress": get_node_ip_address(), "NodeID": actor.node_id},
            "IsDetached": actor.is_detached,
            "JobID": actor.job_id,
            "Name": actor.name,
            "NumRestarts": actor.num_restarts,
            "Pid": actor.pid,
            "State": actor.state,
        }
        for actor in found
    }
    return table.get(actor_id, {}) if actor_id else table


class GlobalState:
    """The same views, as methods."""

    actor_table = staticmethod(actors)
    available_resources = staticmethod(available_resources)
    available_resources_per_node = staticmethod(available_resources_per_node)
    cluster_resources = staticmethod(cluster_resources)
    node_table = staticmethod(nodes)
    total_resources_per_node = staticmethod(total_resources_per_node)

    def placement_group_table(
        self, placement_group_id: PlacementGroupID | None = None
    ) -> dict[str, Any]:
        group = PlacementGroup(placement_group_id) if placement_group_id else None
        return placement_group_table(group)


state = GlobalState()
