"""The nodes and their resources."""

from __future__ import annotations

import collections
import socket
from typing import Any

from miniray._api import session as _session
from miniray._api.runtime_context import RuntimeContext
from miniray._client.client import Client
from miniray._launch import settings as _settings
from miniray._wire import messages
from miniray._wire.deaths import Death, node_removed
from miniray.exceptions import RaySystemError
from miniray.exceptions._warnings import refuse_as_ray


def _started_client() -> Client:
    """For the functions that do not start a runtime on Ray."""
    if not _session.is_initialized():
        refuse_as_ray(RaySystemError("Ray has not been started yet. Call ray.init() first."))
    return _session.scope().client


def cluster_resources() -> dict[str, float]:
    """All that the runtime has."""
    total = collections.Counter[str]()
    for node in nodes():
        total.update(node["Resources"])
    return dict(total)


def available_resources() -> dict[str, float]:
    """What is free now. A resource that is used up is left out."""
    client = _started_client()
    free: dict[str, float] = client.ask_when_settled(messages.AvailableResources())
    return free


def available_resources_per_node() -> dict[str, dict[str, float]]:
    listed = _started_client().ask_when_settled(messages.ListNodes())
    return {messages.NodeSpec(*node).id: free for node, free, death in listed if death is None}


def nodes() -> list[dict[str, Any]]:
    """A description of each node, with those that have been removed."""
    listed = _started_client().ask(messages.ListNodes())
    return [
        _describe(messages.NodeSpec(*node), death and Death(*death)) for node, _, death in listed
    ]


def _describe(node: messages.NodeSpec, death: Death | None) -> dict[str, Any]:
    codes = {None: 0, node_removed(node.id, True): 1, node_removed(node.id, False): 2}  # Ray's
    return {
        "NodeID": node.id,
        "Alive": death is None,
        "alive": death is None,
        "NodeManagerAddress": _settings.NODE_ADDRESS,
        "NodeManagerHostname": socket.gethostname(),
        "NodeName": node.name,
        "Resources": {} if death else node.resources,
        "Labels": node.labels,
        "DeathReason": codes[death],
        "DeathReasonMessage": death.reason if death else "",
    }


def get_gpu_ids() -> list[int] | list[str]:
    """The GPUs of this task or actor. As on Ray, they are strings if the driver's were named."""
    names = RuntimeContext().get_accelerator_ids()["GPU"]
    return names if _session.scope().client.node.gpus_named else [int(name) for name in names]
