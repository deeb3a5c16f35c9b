"""Backpropagation through fully connected layers, written out in numpy.

On a small network, building and walking autograd's graph costs more than the arithmetic does.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from rl.learning.autograd import as_tensor, use_threads
from rl.learning.weights import Layer, Weights

# numpy starts a product sooner than torch does, but above this many multiplications it would
# spread one over threads that `learner_threads` does not govern.
_LARGEST_NUMPY_PRODUCT = 64**3


class Backprop:
    """Passes over `weights`. A backward pass overwrites its layers' parts of `gradient`."""

    def __init__(self, weights: Weights, threads: int) -> None:
        self.weights, self._threads = weights.arrays, threads
        self.gradient = _aligned(weights.flat.size)
        self.gradient.fill(0)
        self.gradients = weights.split(self.gradient)

    def forward(
        self,
        layers: Sequence[Layer],
        x: np.ndarray,
        weights: Mapping[str, np.ndarray] | None = None,
    ) -> list[np.ndarray]:
        """The trace of a pass: `x`, and then each layer's output."""
        use_threads(self._threads)
        weights = weights or self.weights
        trace = [x if x.flags.writeable and x.flags.c_contiguous else as_tensor(x).numpy()]
        for weight, bias, activation in layers:
            x = _product(trace[-1], weights[weight])
            x += weights[bias]
            if activation == "tanh":
                np.tanh(x, out=x)
            elif activation == "relu":
                torch.from_numpy(x).relu_()
            trace.append(x)
        return trace

    def backward(
        self, layers: Sequence[Layer], trace: Sequence[np.ndarray], d_output: np.ndarray
    ) -> np.ndarray:
        """Takes the loss's derivative by the last output, and gives that by the first layer's sums.

        It uses up `d_output` and the outputs in `trace`.
        """
        ones, d = np.ones((1, len(d_output)), np.float32), d_output
        for depth in reversed(range(len(layers))):
            weight, bias, activation = layers[depth]
            x, y = trace[depth], trace[depth + 1]
            if activation == "tanh":
                d *= np.subtract(1, np.square(y, out=y), out=y)
            elif activation == "relu":
                d *= y > 0
            _product(x.T, d, self.gradients[weight])
            _product(ones, d, self.gradients[bias][None])
            if depth:
                d = _product(d, self.weights[weight].T)
        return d

    def backward_to_input(
        self, layers: Sequence[Layer], trace: Sequence[np.ndarray], d_output: np.ndarray
    ) -> np.ndarray:
        """As `backward`, but gives the derivative by the input, for layers that lie below."""
        return _product(self.backward(layers, trace, d_output), self.weights[layers[0].weight].T)


def _product(a: np.ndarray, b: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    if out is None:
        out = _aligned(len(a), b.shape[1])
    if a.size * b.shape[1] <= _LARGEST_NUMPY_PRODUCT:
        np.dot(a, b, out=out)
    else:
        torch.mm(torch.from_numpy(a), torch.from_numpy(b), out=torch.from_numpy(out))
    return out


def _aligned(*shape: int) -> np.ndarray:
    """torch's products may round by their operands' alignment, which numpy leaves to chance."""
    return torch.empty(shape, dtype=torch.float32, device="cpu").numpy()
