"""The private corners of Ray that libraries reach into. miniray itself uses none of them."""

import sys
import types
from importlib.machinery import ModuleSpec

import miniray
from miniray._api import session as _session
from miniray._wire import id_types


class ClientObjectRef:
    """Ray Client's ref. Libraries test for it with `isinstance`, and here nothing is one."""


_FOUND_BY_FILE = "miniray._raylet", "miniray.util.client"
corners: dict[str, types.ModuleType] = {}


def _module(name: str, **members: object) -> types.ModuleType:
    name = f"miniray.{name}"
    module = corners[name] = types.ModuleType(name)
    if name not in _FOUND_BY_FILE:
        sys.modules[name] = module
    vars(module).update(members, __path__=[])
    module.__spec__ = ModuleSpec(name, None, is_package=True)
    return module


def _pick(source: object, names: str) -> dict[str, object]:
    return {name: getattr(source, name) for name in names.split()}


__path__: list[str] = []

services = _module("_private.services", **_pick(miniray.util, "get_node_ip_address"))
state = _module("_private.state", **_pick(miniray, "available_resources cluster_resources nodes"))
worker = _module(
    "_private.worker",
    BaseContext=_session.BaseContext,
    RayContext=_session.BaseContext,
    **_pick(miniray, "cancel get get_actor get_gpu_ids init is_initialized kill put remote"),
    **_pick(miniray, "shutdown wait"),
)
_module(
    "_raylet",
    **_pick(miniray, "DynamicObjectRefGenerator ObjectRef ObjectRefGenerator"),
    **_pick(id_types, "ActorID JobID NodeID PlacementGroupID TaskID UniqueID WorkerID"),
)
_module("util.client", common=_module("util.client.common", ClientObjectRef=ClientObjectRef))
