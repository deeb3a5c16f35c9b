"""Ray's id types, which wrap bytes."""

from __future__ import annotations

import builtins
import os
from typing import TypeVar

from miniray._wire import ids

Self = TypeVar("Self", bound="BaseID")


class BaseID:
    _SIZE = ids.FULL_SIZE

    def __init__(self, binary: bytes) -> None:
        if not isinstance(binary, bytes):
            raise TypeError(f"Unsupported type: {type(binary)}")
        if len(binary) != self._SIZE:
            raise ValueError(f"ID string needs to have length {self._SIZE}, got {len(binary)}")
        self._binary = binary

    @classmethod
    def size(cls) -> int:
        return cls._SIZE

    @classmethod
    def nil(cls: type[Self]) -> Self:
        return cls(b"\xff" * cls._SIZE)

    @classmethod
    def from_random(cls: type[Self]) -> Self:
        return cls(os.urandom(cls._SIZE))

    @classmethod
    def from_binary(cls: type[Self], id_bytes: bytes) -> Self:
        return cls(id_bytes)

    @classmethod
    def from_hex(cls: type[Self], hex_id: str) -> Self:
        return cls(bytes.fromhex(hex_id))

    def binary(self) -> bytes:
        return self._binary

    def hex(self) -> str:
        return self._binary.hex()

    def is_nil(self) -> bool:
        return self == self.nil()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._binary == self._binary

    def __hash__(self) -> int:
        return hash(self._binary)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.hex()})"


class ActorID(BaseID):
    _SIZE = 16

    @property
    def job_id(self) -> JobID:
        return JobID.from_int(process.job)


class TaskID(BaseID):
    _SIZE = 24

    def job_id(self) -> JobID:
        return JobID.from_int(process.job)


class PlacementGroupID(BaseID):
    _SIZE = 18


class JobID(BaseID):
    _SIZE = 4

    @classmethod
    def from_int(cls, number: builtins.int) -> JobID:
        return cls(number.to_bytes(cls._SIZE, "little"))

    def int(self) -> builtins.int:
        return int.from_bytes(self._binary, "little")


class _Process:
    job = 1  # an id does not say which job made it, so it gives the job of the process that asks


process = _Process()


class UniqueID(BaseID):
    pass


class NodeID(UniqueID):
    pass


class WorkerID(UniqueID):
    pass


class ActorClassID(UniqueID):
    pass


class FunctionID(UniqueID):
    pass
