"""Ray's private views of the cluster."""

from miniray._api.cluster import (
    available_resources,
    available_resources_per_node,
    cluster_resources,
    nodes,
)
from miniray.util import get_node_ip_address

__all__ = [
    "available_resources",
    "available_resources_per_node",
    "cluster_resources",
    "current_node_id",
    "node_ids",
    "nodes",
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
