"""The machine, described as a cluster of one node."""

from __future__ import annotations

import socket
from typing import Any

from miniray._api import session as _session
from miniray._api.runtime_context import get_runtime_context
from miniray._launch import settings as _settings
from miniray._wire import messages


def cluster_resources() -> dict[str, float]:
    """All that the runtime has."""
    return dict(_session.scope().client.settings.resources)


def available_resources() -> dict[str, float]:
    """What is free now. A resource that is used up is left out."""
    client = _session.scope().client
    free: dict[str, float] = client.ask_when_settled(messages.AvailableResources())
    return free


def nodes() -> list[dict[str, Any]]:
    """A description of the one node."""
    node = {
        "NodeID": get_runtime_context().get_node_id(),
        "Alive": True,
        "alive": True,
        "NodeManagerAddress": _settings.NODE_ADDRESS,
        "NodeManagerHostname": socket.gethostname(),
        "NodeName": _settings.NODE_ADDRESS,
        "Resources": cluster_resources(),
        "Labels": dict(_session.scope().client.settings.labels),
    }
    return [node]


def get_gpu_ids() -> list[int] | list[str]:
    """The GPUs of this task or actor. As on Ray, they are strings if the driver's were named."""
    names = get_runtime_context().get_accelerator_ids()["GPU"]
    return names if _session.scope().client.settings.gpus_named else [int(name) for name in names]
