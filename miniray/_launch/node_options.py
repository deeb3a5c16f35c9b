"""From the options of `init` or `add_node` to a node's resources and labels."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from miniray._io import machine
from miniray._launch.addresses import HOST
from miniray._store import arena
from miniray._wire import ids
from miniray._wire.labels import NODE_ID
from miniray._wire.messages import NodeSpec
from miniray._wire.quantities import check_quantity
from miniray.exceptions._warnings import refuse_as_ray

_STORE_SHARE_OF_MEMORY = 0.3
_HEAD_RESOURCE = "node:__internal_head__"
_MOST_GPUS = 100_000  # each has a name, which every process is told
_LARGEST_STORE = 1 << 46  # every process maps it whole
_LARGEST_QUANTITY_ON_RAY = 1e14


def default_store() -> int:
    return int(min(machine.available_memory() * _STORE_SHARE_OF_MEMORY, arena.most_to_map()))


def describe(
    totals: dict[str, float],
    labels: Mapping[str, str] | None,
    name: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> NodeSpec:
    if not isinstance(labels or {}, Mapping):
        raise TypeError(f"labels must be a dict, not {type(labels)}.")
    gpus, visible = int(totals.get("GPU", 0)), machine.visible_gpus()
    if visible is not None and gpus > len(visible):
        raise ValueError(f"num_gpus is {gpus}, but CUDA_VISIBLE_DEVICES contains only {visible}.")
    id_ = os.urandom(ids.FULL_SIZE).hex()
    return NodeSpec(
        id=id_,
        name=str(name or HOST),
        resources=totals,
        labels={**{str(key): str(value) for key, value in (labels or {}).items()}, NODE_ID: id_},
        gpu_names=visible or [str(index) for index in range(gpus)],
        gpus_named=visible is not None,
        variables=dict(variables or {}),
    )


def resource_totals(
    num_cpus: float | None,
    num_gpus: int | None,
    custom: Mapping[str, float] | None,
    store: float | None,
    memory: float | None,
    is_head: bool = True,
) -> dict[str, float]:
    if not isinstance(custom or {}, Mapping):
        raise TypeError(f"resources must be a dict, not {type(custom)}.")
    custom = custom or {}
    if reserved := {"CPU", "GPU", "memory", "object_store_memory"}.intersection(custom):
        raise ValueError(f"{min(reserved)!r} has an option of its own, and cannot be in resources.")
    if _HEAD_RESOURCE in custom:
        refuse_as_ray(ValueError(f"{_HEAD_RESOURCE} is a reserved resource name."))
    for name, size in ("object_store_memory", store), ("memory", memory):
        if size is not None and not isinstance(size, str):
            check_quantity(name, size)
    store = default_store() if store is None else int(store)
    totals = {
        "CPU": machine.cpu_count() if num_cpus is None else num_cpus,
        "GPU": machine.gpu_count() if num_gpus is None else num_gpus,
        "memory": max(machine.available_memory() - store, 0) if memory is None else int(memory),
        "object_store_memory": store,
        f"node:{HOST}": 1,
        _HEAD_RESOURCE: int(is_head),
        **custom,
    }
    for name, amount in totals.items():
        _check_total(name, amount)
    if totals["GPU"] > _MOST_GPUS:
        raise ValueError(f"num_gpus must be at most {_MOST_GPUS}.")
    if not 0 < store <= _LARGEST_STORE:
        raise ValueError(f"object_store_memory must be above 0, and at most {_LARGEST_STORE}.")
    if store > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        refuse_as_ray(
            ValueError("The object store memory size is greater than the total available memory.")
        )
    return {name: float(amount) for name, amount in totals.items() if amount}


def _check_total(name: str, amount: Any) -> None:
    check_quantity(name, amount)
    if amount != int(amount):
        raise ValueError(f"Resource quantities must all be whole numbers: {name} is {amount}.")
    if float(amount) > _LARGEST_QUANTITY_ON_RAY:
        most = _LARGEST_QUANTITY_ON_RAY
        refuse_as_ray(ValueError(f"Resource quantities must be at most {most}: {name} is not."))
    if amount and not isinstance(amount, int | float):
        refuse_as_ray(AssertionError(f"{name} ({type(amount)}) must be an int or a float."))
