"""The machine, described as a cluster of one node."""

from __future__ import annotations

import socket
from typing import Any

from miniray._api import session as _session
from miniray._api.runtime_context import RuntimeContext
from miniray._client.client import Client
from miniray._launch import settings as _settings
from miniray._wire import messages
from miniray.exceptions import RaySystemError
from miniray.exceptions._warnings import refuse_as_ray


def _started_client() -> Client:
    """For the functions that do not start a runtime on Ray."""
    if not _session.is_initialized():
        refuse_as_ray(RaySystemError("Ray has not been started yet. Call ray.init() first."))
    return _session.scope().client


def cluster_resources() -> dict[str, float]:
    """All that the runtime has."""
    return dict(_started_client().settings.resources)


def available_resources() -> dict[str, float]:
    """What is free now. A resource that is used up is left out."""
    client = _started_client()
    free: dict[str, float] = client.ask_when_settled(messages.AvailableResources())
    return free


def nodes() -> list[dict[str, Any]]:
    """A description of the one node."""
    settings = _started_client().settings
    node = {
        "NodeID": RuntimeContext().get_node_id(),
        "Alive": True,
        "alive": True,
        "NodeManagerAddress": _settings.NODE_ADDRESS,
        "NodeManagerHostname": socket.gethostname(),
        "NodeName": _settings.NODE_ADDRESS,
        "Resources": cluster_resources(),
        "Labels": dict(settings.labels),
    }
    return [node]


def get_gpu_ids() -> list[int] | list[str]:
    """The GPUs of this task or actor. As on Ray, they are strings if the driver's were named."""
    names = RuntimeContext().get_accelerator_ids()["GPU"]
    return names if _session.scope().client.settings.gpus_named else [int(name) for name in names]
