"""Reading and overwriting numpy arrays and torch tensors. Both travel as numpy arrays."""

from __future__ import annotations

import mmap
import sys
import types
from collections.abc import Sequence
from typing import Any

from miniray._dropin import absent
from miniray.util.collective.types import ReduceOp

_UFUNCS = {
    ReduceOp.SUM: "add",
    ReduceOp.PRODUCT: "multiply",
    ReduceOp.MIN: "minimum",
    ReduceOp.MAX: "maximum",
}


def _is(tensor: object, library: str, kind: str) -> bool:
    return isinstance(tensor, getattr(sys.modules.get(library), kind, ()))


def check(tensor: Any) -> None:
    if _is(tensor, "torch", "Tensor"):
        if not tensor.is_cpu:
            raise RuntimeError(absent.explanation(f"collectives for tensors on {tensor.device}"))
    elif not _is(tensor, "numpy", "ndarray"):
        raise RuntimeError(
            f"Unrecognized tensor type '{type(tensor)}'. Use an np.ndarray or a torch.Tensor."
        )
    elif tensor.dtype.kind not in "biufc":
        raise TypeError(f"A collective takes arrays of numbers, not of {tensor.dtype}.")


def check_list(tensors: object, world_size: int) -> None:
    if not isinstance(tensors, list):
        raise RuntimeError(f"The input must be a list of tensors. Got '{type(tensors)}'.")
    for tensor in tensors:
        check(tensor)
    if len(tensors) != world_size:
        raise RuntimeError(
            f"The length of the tensor list is {len(tensors)}, and must be equal to world_size,"
            f" which is {world_size}."
        )


def describe(tensor: Any) -> str:
    """What must agree between members. As on Ray, the shape need not."""
    size = tensor.size if _is(tensor, "numpy", "ndarray") else tensor.numel()
    return f"{size} x {str(tensor.dtype).removeprefix('torch.')}"


def read(tensor: Any) -> Any:
    import numpy as np

    if isinstance(tensor, np.ndarray):
        return np.asarray(tensor).ravel()
    if tensor.dtype is sys.modules["torch"].bfloat16:  # which numpy lacks
        tensor = tensor.float()
    # `Tensor.numpy` would fix the size of its storage for good.
    return np.from_dlpack(tensor.detach().resolve_conj().resolve_neg()).ravel()


def combine(arrays: Sequence[Any], op: ReduceOp) -> Any:
    """Every member goes in the order of rank, so all get the very same bits."""
    import numpy as np

    ufunc, result = getattr(np, _UFUNCS[op]), arrays[0]
    for index, array in enumerate(arrays[1:]):
        result = ufunc(result, array, out=result if index else None)
    return result


def write(tensor: Any, values: Any) -> None:
    values = values.reshape(tuple(tensor.shape))
    if _is(tensor, "numpy", "ndarray"):
        _writable(tensor)[...] = values
    else:
        tensor.detach().copy_(sys.modules["torch"].from_numpy(_writable(values)))


def _writable(array: Any) -> Any:
    """Ray overwrites even a read-only array, which is how an actor's arguments arrive."""
    import numpy as np

    if array.flags.writeable:
        return array
    owner = array
    while (beneath := getattr(owner, "base", getattr(owner, "obj", None))) is not None:
        owner = beneath
    if isinstance(owner, mmap.mmap) and memoryview(owner).readonly:
        raise ValueError("A collective cannot write to a file that is mapped read-only.")
    interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=array))
