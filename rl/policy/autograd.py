"""Gradients, by torch, with respect to a `Weights` buffer."""

from collections.abc import Callable, Mapping

import numpy as np
import torch

from rl.policy.weights import Weights
from rl.sample_batch import SampleBatch

Tensors = Mapping[str, torch.Tensor]
Loss = Callable[[Tensors, Tensors], tuple[torch.Tensor, Tensors]]


class Autograd:
    """Tensors that share the memory of `weights`, and whose gradients land in one flat array."""

    def __init__(self, weights: Weights, threads: int) -> None:
        self._threads = threads
        self._gradient = np.zeros_like(weights.flat)
        self.parameters = {}
        for name, gradient in weights.split(self._gradient).items():
            parameter = torch.from_numpy(weights.arrays[name]).requires_grad_()
            parameter.grad = torch.from_numpy(gradient)
            self.parameters[name] = parameter

    def differentiate(self, loss: Loss, batch: SampleBatch) -> tuple[np.ndarray, dict[str, float]]:
        """The flat gradient of `loss`, valid until the next call, and its stats."""
        # The order of torch's sums, and so the last bits of the result, follow the thread count.
        if torch.get_num_threads() != self._threads:
            torch.set_num_threads(self._threads)
        self._gradient.fill(0)
        with torch.enable_grad():
            total, stats = loss(self.parameters, TensorColumns(batch))
            torch.autograd.backward(total)
        return self._gradient, {
            "total_loss": total.item(),
            **{name: value.item() for name, value in stats.items()},
        }


class TensorColumns(dict[str, torch.Tensor]):
    """A batch's columns as tensors, each converted when the loss first asks for it."""

    def __init__(self, batch: SampleBatch) -> None:
        self._batch = batch

    def __missing__(self, name: str) -> torch.Tensor:
        tensor = self[name] = as_tensor(self._batch[name])
        return tensor


def as_tensor(array: np.ndarray) -> torch.Tensor:
    """Floats as float32. The memory is shared where torch can use it as it is."""
    if array.dtype.kind == "f" and array.dtype != np.float32:
        array = array.astype(np.float32)
    elif not (array.flags.writeable and array.flags.c_contiguous):
        array = array.copy()
    return torch.from_numpy(array)
