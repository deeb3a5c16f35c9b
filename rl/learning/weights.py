"""A network's parameters in one flat buffer, and the optimiser that steps that buffer."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

# Ends the name of an array that gradients do not change, such as batch norm's statistics.
BUFFER = ":buffer"

_Flat = TypeVar("_Flat", bound=Any)


class Layer(NamedTuple):
    """The names of a layer's weights, and its activation: "tanh", "relu" or None."""

    weight: str
    bias: str
    activation: str | None


class Weights:
    """Named float32 arrays that are all views of `flat`, so one operation updates them all."""

    def __init__(self, initial: Mapping[str, np.ndarray]) -> None:
        self._shapes = {name: array.shape for name, array in initial.items()}
        self.flat = np.concatenate([array.ravel() for array in initial.values()], dtype=np.float32)
        self.arrays = self.split(self.flat)
        self.buffers = [name for name in initial if name.endswith(BUFFER)]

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


class Adam:
    """Adam (Kingma and Ba, 2014) on a flat buffer.

    `torch.optim` takes over a second to import what it needs, and works tensor by tensor.
    """

    BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
    # Where the gradient stays zero, as behind a dead ReLU, a moment decays into subnormal floats,
    # which are many times slower, and rounding keeps it there. Below these it moves no weight.
    _LEAST_MEAN, _LEAST_SQUARE, _STEPS_PER_FLUSH = 1e-25, 1e-35, 100

    def __init__(self, size: int) -> None:
        self.steps = 0
        self._mean = np.zeros(size, np.float32)
        self._square = np.zeros(size, np.float32)
        self._scratch = np.zeros(size, np.float32)

    def step(self, parameters: np.ndarray, gradient: np.ndarray, lr: float | np.ndarray) -> None:
        mean, square, scratch = self._mean, self._square, self._scratch
        self.steps += 1
        mean *= self.BETA1
        mean += np.multiply(gradient, 1 - self.BETA1, out=scratch)
        square *= self.BETA2
        np.square(gradient, out=scratch)
        square += np.multiply(scratch, 1 - self.BETA2, out=scratch)

        # Both bias corrections are folded into scalars, which saves two passes.
        root_correction = math.sqrt(1 - self.BETA2**self.steps)
        np.sqrt(square, out=scratch)
        scratch += self.EPSILON * root_correction
        np.divide(mean, scratch, out=scratch)
        scratch *= lr * root_correction / (1 - self.BETA1**self.steps)
        parameters -= scratch

        if self.steps % self._STEPS_PER_FLUSH == 0:
            mean *= np.abs(mean, out=scratch) >= self._LEAST_MEAN
            square *= square >= self._LEAST_SQUARE

    def get_state(self) -> dict[str, Any]:
        return {"steps": self.steps, "mean": self._mean.copy(), "square": self._square.copy()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._mean[:], self._square[:] = state["mean"], state["square"]
        self.steps = int(state["steps"])
