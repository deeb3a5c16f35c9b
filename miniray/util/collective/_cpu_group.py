"""The backend that answers to the name GLOO. Large tensors go through the object store."""

from __future__ import annotations

import contextlib
import importlib.util
import pickle
from collections.abc import Sequence
from typing import Any

import miniray
from miniray.exceptions import RayActorError, RayTaskError
from miniray.util.collective import _hub, _tensors, types
from miniray.util.collective.collective_group.base_collective_group import BaseGroup

DEFAULT_TIMEOUT_MS = 30_000
_RAYS_OPERATION_SECONDS = 1800
_MOST_INLINE_BYTES = 16_000


def _outcome(ref: Any) -> Any:
    try:
        return miniray.get(ref)
    except RayTaskError as error:
        raise error.cause from None
    except RayActorError as error:
        raise RuntimeError("The actor that connects collective groups has died.") from error


class CpuGroup(BaseGroup):
    def __init__(self, hub: Any, seat: _hub.Seat, group_name: str) -> None:
        super().__init__(seat.world_size, seat.rank, group_name)
        self._hub = hub
        self._id = seat.group
        self._everyone = tuple(range(seat.world_size))
        self._seconds = seat.timeout_ms / 1000
        if seat.timeout_ms >= DEFAULT_TIMEOUT_MS:  # programs rely on Ray's longer timeout
            self._seconds = max(self._seconds, _RAYS_OPERATION_SECONDS)

    @classmethod
    def join(cls, world_size: int, rank: int, group_name: str, timeout_ms: float) -> CpuGroup:
        hub, here = _hub.find_or_start(), _hub.Whereabouts.of_this_worker()
        id_ = _outcome(hub.join.remote(group_name, world_size, rank, here, timeout_ms / 1000))
        return cls(hub, _hub.Seat(id_, world_size, rank, cls.backend(), timeout_ms), group_name)

    def destroy_group(self) -> None:
        with contextlib.suppress(RayActorError):
            miniray.get(self._hub.leave.remote(self._id, self.rank))

    @classmethod
    def backend(cls) -> str:
        return types.Backend.GLOO

    @classmethod
    def check_backend_availability(cls) -> bool:
        return importlib.util.find_spec("numpy") is not None

    def barrier(self) -> None:
        self._meet("barrier", None, ())

    def allreduce(self, tensor: list[Any], options: types.AllReduceOptions, /) -> None:
        [own], op = tensor, options.reduceOp
        purpose = f"allreduce ({op.name}) of {_tensors.describe(own)}"
        _tensors.write(own, _tensors.combine(self._meet(purpose, own, self._everyone), op))

    def reduce(self, tensor: list[Any], options: types.ReduceOptions, /) -> None:
        [own], op, root = tensor, options.reduceOp, options.root_rank
        purpose = f"reduce ({op.name}) of {_tensors.describe(own)} to rank {root}"
        if arrays := self._meet(purpose, own, self._everyone if self.rank == root else ()):
            _tensors.write(own, _tensors.combine(arrays, op))

    def broadcast(self, tensor: list[Any], options: types.BroadcastOptions, /) -> None:
        self._copy("broadcast", tensor[0], options.root_rank)

    def send(self, tensor: list[Any], options: types.SendOptions, /) -> None:
        self._copy("send", tensor[0], self.rank, (self.rank, options.dst_rank))

    def recv(self, tensor: list[Any], options: types.RecvOptions, /) -> None:
        self._copy("send", tensor[0], options.src_rank, (options.src_rank, self.rank))

    def allgather(
        self, tensor_list: list[Any], tensor: list[Any], options: types.AllGatherOptions, /
    ) -> None:
        [outputs], [own] = tensor_list, tensor
        _check_alike(own, outputs, RuntimeError)
        arrays = self._meet(f"allgather of {_tensors.describe(own)}", own, self._everyone)
        for output, array in zip(outputs, arrays, strict=True):
            _tensors.write(output, array)

    def reducescatter(
        self, tensor: list[Any], tensor_list: list[Any], options: types.ReduceScatterOptions, /
    ) -> None:
        [output], [inputs], op = tensor, tensor_list, options.reduceOp
        _check_alike(output, [inputs[self.rank]], ValueError)
        for root, own in enumerate(inputs):
            purpose = f"reducescatter ({op.name}) of {_tensors.describe(own)} to rank {root}"
            if arrays := self._meet(purpose, own, self._everyone if self.rank == root else ()):
                result = _tensors.combine(arrays, op)
        _tensors.write(output, result)  # last, since it may be one of the inputs

    def _copy(self, verb: str, tensor: Any, source: int, pair: tuple[int, ...] = ()) -> None:
        purpose = f"{verb} of {_tensors.describe(tensor)} from rank {source}"
        if self.rank == source:
            self._meet(purpose, tensor, (), pair)
        else:
            _tensors.write(tensor, *self._meet(purpose, None, (source,), pair))

    def _meet(
        self, purpose: str, tensor: Any, wanted: tuple[int, ...], pair: tuple[int, ...] = ()
    ) -> list[Any]:
        """Offer a tensor, and get those of the `wanted` ranks as flat arrays."""
        parcel: Any = None
        if tensor is not None:
            array = _tensors.read(tensor)
            parcel = (pickle.dumps if array.nbytes <= _MOST_INLINE_BYTES else miniray.put)(array)
        visit = _hub.Visit(
            pair or self._everyone, purpose, parcel, wanted, self._seconds, bool(pair)
        )
        parcels = _outcome(self._hub.meet.remote(self._id, self.rank, visit))
        return [pickle.loads(p) if isinstance(p, bytes) else miniray.get(p) for p in parcels]


def _check_alike(tensor: Any, others: Sequence[Any], error: type[Exception]) -> None:
    def form(each: Any) -> str:
        return f"{_tensors.describe(each)} in the shape {tuple(each.shape)}"

    for other in others:
        if form(other) != form(tensor):
            raise error(f"The tensor is {form(tensor)}, but the list has {form(other)}.")
