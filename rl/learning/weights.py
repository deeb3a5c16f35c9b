"""A network's parameters in one flat buffer."""

from __future__ import annotations

import math
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

if TYPE_CHECKING:
    from rl.learning.autograd import Mirror

# Ends the name of an array that gradients do not change, such as batch norm's statistics.
BUFFER = ":buffer"
# Among a loss's figures, the one that has a number for each row.
TD_ERROR = ":td_error"
# From this many elements on, torch's loops gain more on numpy's than its calls cost.
LEAST_FOR_TORCH = 2**15

_Flat = TypeVar("_Flat", bound=Any)


class Layer(NamedTuple):
    """The names of a layer's weights, and of its activation, if it has one."""

    weight: str
    bias: str
    activation: str | None


class Weights:
    """Named float32 arrays that are all views of `flat`, so one operation updates them all."""

    device = "cpu"

    def __init__(self, initial: Mapping[str, np.ndarray]) -> None:
        self._shapes = {name: array.shape for name, array in initial.items()}
        self.flat = aligned(sum(array.size for array in initial.values()))
        np.concatenate([array.ravel() for array in initial.values()], out=self.flat)
        self.arrays = self.split(self.flat)
        self.buffers = [name for name in initial if name.endswith(BUFFER)]
        self._mirror: Mirror | None = None

    def in_torch(self) -> Mirror:
        """The weights on their device, to read or to change there."""
        if self._mirror is None:
            from rl.learning.autograd import Mirror

            self._mirror = Mirror(self.flat, self, self.device)
        return self._mirror

    def split(self, flat: _Flat) -> dict[str, _Flat]:
        """Named views of any array or tensor that is laid out like `self.flat`."""
        views, start = {}, 0
        for name, shape in self._shapes.items():
            end = start + math.prod(shape)
            views[name] = flat[start:end].reshape(shape)
            start = end
        return views

    def get(self) -> dict[str, np.ndarray]:
        return self.split(self.flat.copy())

    def set(self, arrays: Mapping[str, Any]) -> None:
        """Copy all of `arrays` in, or raise and change nothing."""
        if odd := arrays.keys() ^ self._shapes.keys():
            raise ValueError(f"the weights are another model's: only one side has {sorted(odd)}")
        given = [np.asarray(arrays[name], np.float32) for name in self._shapes]
        for (name, shape), array in zip(self._shapes.items(), given, strict=True):
            if array.shape != shape:
                raise ValueError(f"weights {name!r} have shape {array.shape}, not {shape}")
        np.concatenate([array.ravel() for array in given], out=self.flat)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickled one by one, the views would come back as separate arrays.
        return type(self), (self.arrays,)


def aligned(size: int, dtype: Any = np.float32) -> np.ndarray:
    """Zeros. A product may round by its operands' alignment, which numpy leaves to chance."""
    length = size * np.dtype(dtype).itemsize
    memory = np.zeros(length + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + length].view(dtype)


def __getattr__(name: str) -> Any:
    if name != "Adam":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("rl.learning.adam").Adam  # this was its first home
