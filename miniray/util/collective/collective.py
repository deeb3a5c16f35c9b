"""The operations. Each blocks until the members concerned have called it, and writes in place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from miniray._dropin import absent
from miniray.util.collective import _tensors, types
from miniray.util.collective._membership import (
    create_collective_group,
    destroy_collective_group,
    get_collective_group_size,
    get_group_handle,
    get_rank,
    gloo_available,
    init_collective_group,
    is_backend_available,
    is_group_initialized,
    nccl_available,
)
from miniray.util.collective.backend_registry import register_collective_backend
from miniray.util.collective.collective_group.base_collective_group import BaseGroup
from miniray.util.collective.types import ReduceOp

__all__ = [
    "allgather", "allgather_multigpu", "allreduce", "allreduce_multigpu", "barrier", "broadcast",
    "broadcast_multigpu", "create_collective_group", "destroy_collective_group",
    "get_collective_group_size", "get_group_handle", "get_rank", "gloo_available",
    "init_collective_group", "is_backend_available", "is_group_initialized", "nccl_available",
    "recv", "recv_multigpu", "reduce", "reduce_multigpu", "reducescatter",
    "reducescatter_multigpu", "register_collective_backend", "send", "send_multigpu",
]  # fmt: skip


def barrier(group_name: str = "default") -> None:
    get_group_handle(group_name).barrier()


def allreduce(tensor: Any, group_name: str = "default", op: ReduceOp = ReduceOp.SUM) -> None:
    """Every member's tensor becomes the reduction of them all."""
    _group_for(tensor, group_name).allreduce([tensor], types.AllReduceOptions(ReduceOp(op)))


def reduce(
    tensor: Any, dst_rank: int = 0, group_name: str = "default", op: ReduceOp = ReduceOp.SUM
) -> None:
    """The tensor of `dst_rank` becomes the reduction of them all."""
    group = _group_for(tensor, group_name, dst_rank)
    group.reduce([tensor], types.ReduceOptions(ReduceOp(op), dst_rank))


def broadcast(tensor: Any, src_rank: int = 0, group_name: str = "default") -> None:
    """Every member's tensor becomes a copy of that of `src_rank`."""
    _group_for(tensor, group_name, src_rank).broadcast([tensor], types.BroadcastOptions(src_rank))


def allgather(tensor_list: list[Any], tensor: Any, group_name: str = "default") -> None:
    """`tensor_list[i]` becomes a copy of the tensor of rank i."""
    group = _group_for(tensor, group_name)
    _tensors.check_list(tensor_list, group.world_size)
    group.allgather([tensor_list], [tensor], types.AllGatherOptions())


def reducescatter(
    tensor: Any, tensor_list: list[Any], group_name: str = "default", op: ReduceOp = ReduceOp.SUM
) -> None:
    """The tensor of rank i becomes the reduction of every member's `tensor_list[i]`."""
    group = _group_for(tensor, group_name)
    _tensors.check_list(tensor_list, group.world_size)
    group.reducescatter([tensor], [tensor_list], types.ReduceScatterOptions(ReduceOp(op)))


def send(tensor: Any, dst_rank: int, group_name: str = "default") -> None:
    """Returns once `dst_rank` has called `recv`."""
    group = _group_for(tensor, group_name, dst_rank)
    if dst_rank == group.rank:
        raise RuntimeError(f"The destination rank '{dst_rank}' is self.")
    group.send([tensor], types.SendOptions(dst_rank))


def recv(tensor: Any, src_rank: int, group_name: str = "default") -> None:
    group = _group_for(tensor, group_name, src_rank)
    if src_rank == group.rank:
        raise RuntimeError(f"The source rank '{src_rank}' is self.")
    group.recv([tensor], types.RecvOptions(src_rank))


def _group_for(tensor: Any, group_name: str, rank: int = 0) -> BaseGroup:
    _tensors.check(tensor)
    group = get_group_handle(group_name)
    if rank < 0:
        raise ValueError(f"rank '{rank}' is negative.")
    if rank >= group.world_size:
        raise ValueError(f"rank '{rank}' must be less than world size '{group.world_size}'")
    return group


def _needing_nccl(name: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise RuntimeError(absent.explanation(f"NCCL backend, which {name} requires"))

    return refuse


allgather_multigpu = _needing_nccl("allgather_multigpu")
allreduce_multigpu = _needing_nccl("allreduce_multigpu")
broadcast_multigpu = _needing_nccl("broadcast_multigpu")
recv_multigpu = _needing_nccl("recv_multigpu")
reduce_multigpu = _needing_nccl("reduce_multigpu")
reducescatter_multigpu = _needing_nccl("reducescatter_multigpu")
send_multigpu = _needing_nccl("send_multigpu")
synchronize = _needing_nccl("synchronize")
