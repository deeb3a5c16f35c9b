"""The base class of backends."""

from __future__ import annotations

import abc
from typing import Any

from miniray.util.collective import types


class BaseGroup(abc.ABC):
    """One member's side of a group. Each tensor, or list of them, comes inside a list of one."""

    def __init__(self, world_size: int, rank: int, group_name: str) -> None:
        self._world_size = world_size
        self._rank = rank
        self._group_name = group_name

    @property
    def rank(self) -> int:
        return self._rank

    @property
    def world_size(self) -> int:
        return self._world_size

    @property
    def group_name(self) -> str:
        return self._group_name

    def destroy_group(self) -> None:  # noqa: B027
        """Release whatever the backend holds."""

    @classmethod
    def backend(cls) -> str:
        raise NotImplementedError

    @classmethod
    @abc.abstractmethod
    def check_backend_availability(cls) -> bool: ...

    @abc.abstractmethod
    def allreduce(self, tensor: list[Any], options: types.AllReduceOptions, /) -> None: ...

    @abc.abstractmethod
    def barrier(self) -> None: ...

    @abc.abstractmethod
    def reduce(self, tensor: list[Any], options: types.ReduceOptions, /) -> None: ...

    @abc.abstractmethod
    def allgather(
        self, tensor_list: list[Any], tensor: list[Any], options: types.AllGatherOptions, /
    ) -> None: ...

    @abc.abstractmethod
    def broadcast(self, tensor: list[Any], options: types.BroadcastOptions, /) -> None: ...

    @abc.abstractmethod
    def reducescatter(
        self, tensor: list[Any], tensor_list: list[Any], options: types.ReduceScatterOptions, /
    ) -> None: ...

    @abc.abstractmethod
    def send(self, tensor: list[Any], options: types.SendOptions, /) -> None: ...

    @abc.abstractmethod
    def recv(self, tensor: list[Any], options: types.RecvOptions, /) -> None: ...
