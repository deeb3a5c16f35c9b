"""The names of backends and reductions, and the options that a backend's methods take."""

from __future__ import annotations

import dataclasses
import enum
import importlib.util


class Backend:
    """`Backend("gloo")` gives the string `Backend.GLOO`."""

    NCCL = "NCCL"
    GLOO = "GLOO"
    UNRECOGNIZED = "unrecognized"

    def __new__(cls, name: str) -> str:  # type: ignore[misc]
        known = cls.GLOO if name.upper() == "TORCH_GLOO" else getattr(cls, name.upper(), None)
        if known in (None, cls.UNRECOGNIZED):
            raise ValueError(f"Unrecognized backend: {name!r}. Use GLOO.")
        return str(known)


class ReduceOp(enum.Enum):
    SUM = 0
    PRODUCT = 1
    MIN = 2
    MAX = 3


@dataclasses.dataclass
class AllReduceOptions:
    reduceOp: ReduceOp = ReduceOp.SUM


@dataclasses.dataclass
class ReduceScatterOptions:
    reduceOp: ReduceOp = ReduceOp.SUM


@dataclasses.dataclass
class ReduceOptions:
    reduceOp: ReduceOp = ReduceOp.SUM
    root_rank: int = 0
    root_tensor: int = 0


@dataclasses.dataclass
class BroadcastOptions:
    root_rank: int = 0
    root_tensor: int = 0


@dataclasses.dataclass
class SendOptions:
    dst_rank: int = 0


@dataclasses.dataclass
class RecvOptions:
    src_rank: int = 0


class AllGatherOptions:
    """There is nothing to choose."""


class BarrierOptions:
    """There is nothing to choose."""


def torch_available() -> bool:
    return importlib.util.find_spec("torch") is not None


def cupy_available() -> bool:
    """No operation here takes its arrays."""
    return False
