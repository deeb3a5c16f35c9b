"""Making, finding and leaving groups."""

from __future__ import annotations

import os
import weakref
from typing import Any

import miniray
from miniray._client.scope import Scope, current_scope
from miniray.util.collective import _hub, backend_registry
from miniray.util.collective._cpu_group import DEFAULT_TIMEOUT_MS, CpuGroup
from miniray.util.collective.collective_group.base_collective_group import BaseGroup
from miniray.util.collective.types import Backend

# By worker and not by process, because local mode has many workers in one.
_groups: weakref.WeakKeyDictionary[Scope, dict[str, BaseGroup]] = weakref.WeakKeyDictionary()


def _own_groups() -> dict[str, BaseGroup]:
    scope = current_scope()
    if scope is None or not scope.serving_thread:
        raise RuntimeError("The collective APIs shall be only used inside a Ray actor or task.")
    return _groups.setdefault(scope, {})


def is_backend_available(backend: str) -> bool:
    try:
        backend_registry._find(backend)
    except (ValueError, RuntimeError):
        return False
    return True


def gloo_available() -> bool:
    return is_backend_available(Backend.GLOO)


def nccl_available() -> bool:
    return is_backend_available(Backend.NCCL)


def init_collective_group(
    world_size: int,
    rank: int,
    backend: str = Backend.NCCL,
    group_name: str = "default",
    gloo_timeout: int | None = DEFAULT_TIMEOUT_MS,
) -> None:
    """Join a group, and wait up to `gloo_timeout` milliseconds for its other members."""
    groups = _own_groups()
    if not group_name or not isinstance(group_name, str):
        raise ValueError(f"group_name {group_name!r} needs to be a string that is not empty.")
    if group_name in groups:
        raise RuntimeError("Trying to initialize a group a second time.")
    if not 0 <= rank < world_size:
        raise AssertionError(f"A group of {world_size} has no rank {rank}.")
    kind = backend_registry._find(backend)
    if kind is CpuGroup:
        timeout_ms = gloo_timeout or DEFAULT_TIMEOUT_MS
        groups[group_name] = CpuGroup.join(world_size, rank, group_name, timeout_ms)
    else:
        groups[group_name] = kind(world_size, rank, group_name)


def create_collective_group(
    actors: list[Any],
    world_size: int,
    ranks: list[int],
    backend: str = Backend.NCCL,
    group_name: str = "default",
    gloo_timeout: int | None = DEFAULT_TIMEOUT_MS,
) -> None:
    """Declare a group from outside. Each actor joins it at its first operation."""
    if len(ranks) != len(set(actors)) or len(ranks) != len(actors):
        counts = f"{len(ranks)} ranks for {len(set(actors))} different actors"
        raise RuntimeError(f"Each actor should correspond to one rank. Got {counts}.")
    if sorted(ranks) != list(range(len(ranks))):
        raise RuntimeError(f"Ranks must be a permutation of 0 to {len(ranks) - 1}. Got {ranks}.")
    if not 0 < world_size == len(ranks):
        raise RuntimeError(f"World size must be the number of actors, above 0. Got {world_size}.")
    try:
        backend_registry._find(backend)
    except ValueError as error:
        raise RuntimeError(str(error)) from None
    locate = _hub.Whereabouts.of_this_worker
    members = {
        actor._actor_id.hex(): (rank, actor.__ray_call__.remote(locate))
        for actor, rank in zip(actors, ranks, strict=True)
    }
    hub, timeout_ms = _hub.find_or_start(), gloo_timeout or DEFAULT_TIMEOUT_MS
    if not miniray.get(hub.declare.remote(_key(group_name), members, backend, timeout_ms)):
        raise RuntimeError("Trying to initialize a group twice.")


def _key(group_name: str) -> tuple[str, str]:
    return miniray.get_runtime_context().namespace, group_name


def get_group_handle(group_name: str = "default") -> BaseGroup:
    groups = _own_groups()
    if group_name not in groups and not _join_if_declared(group_name):
        if os.environ.get("collective_group_name") != group_name:  # noqa: SIM112
            raise RuntimeError(
                f"The collective group '{group_name}' is not initialized in the process."
            )
        _join_as_variables_say(group_name)
    return groups[group_name]


def _join_if_declared(name: str) -> bool:
    actor, here = miniray.get_runtime_context().get_actor_id(), _hub.Whereabouts.of_this_worker()
    hub = _hub.find()
    seat = hub and miniray.get(hub.take_seat.remote(_key(name), actor, here))
    if seat:
        kind = backend_registry._find(seat.backend)
        is_own = kind is CpuGroup
        group = CpuGroup(hub, seat, name) if is_own else kind(seat.world_size, seat.rank, name)
        _own_groups()[name] = group
    return bool(seat)


def _join_as_variables_say(name: str) -> None:
    size, rank, backend = (os.environ[f"collective_{x}"] for x in ("world_size", "rank", "backend"))
    timeout_ms = int(os.environ.get("collective_gloo_timeout", DEFAULT_TIMEOUT_MS))  # noqa: SIM112
    init_collective_group(int(size), int(rank), backend, name, timeout_ms)


def destroy_collective_group(group_name: str = "default") -> None:
    """Leave a group, whose name is then free. Operations that wait for this member fail."""
    if group := _own_groups().pop(group_name, None):
        group.destroy_group()
        if not isinstance(group, CpuGroup) and (hub := _hub.find()):
            miniray.get(hub.withdraw.remote(_key(group_name)))


def is_group_initialized(group_name: str) -> bool:
    scope = current_scope()
    return scope is not None and group_name in _groups.get(scope, {})


def get_rank(group_name: str = "default") -> int:
    """-1 outside the group."""
    group = _own_groups().get(group_name)
    return group.rank if group else -1


def get_collective_group_size(group_name: str = "default") -> int:
    """-1 outside the group."""
    group = _own_groups().get(group_name)
    return group.world_size if group else -1
