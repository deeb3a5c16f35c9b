"""Where Ray keeps the node's address."""

from miniray.util import get_node_ip_address

__all__ = ["get_node_ip_address"]
