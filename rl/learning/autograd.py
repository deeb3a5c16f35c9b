"""Gradients, by torch, with respect to a `Weights` buffer."""

from collections.abc import Callable, Mapping

import numpy as np
import torch

from rl.learning.weights import Weights
from rl.sample_batch import SampleBatch

Tensors = Mapping[str, torch.Tensor]
Loss = Callable[[Tensors, Tensors], tuple[torch.Tensor, Tensors]]


class Mirror:
    """A flat array as named tensors on a device. On "cpu" they share its memory, at no cost."""

    def __init__(self, flat: np.ndarray, layout: Weights, device: str) -> None:
        self._is_copy = device != "cpu"
        self._host = torch.from_numpy(flat)
        self.flat = self._host.to(device, copy=self._is_copy)
        self._host_tensors = {name: torch.from_numpy(a) for name, a in layout.split(flat).items()}
        # `.data` gives each view a version counter of its own, so that writing to a buffer in
        # the forward pass does not make the backward pass refuse the other weights.
        self.tensors = {name: view.data for name, view in layout.split(self.flat).items()}

    def upload(self) -> None:
        if self._is_copy:
            self.flat.copy_(self._host)

    def download(self, names: list[str] | None = None) -> None:
        if not self._is_copy:
            return
        if names is None:
            self._host.copy_(self.flat)
        for name in names or ():
            self._host_tensors[name].copy_(self.tensors[name])


class Autograd:
    """Tensors that follow `weights`, and whose gradients land in one flat array."""

    def __init__(self, weights: Weights, threads: int, device: str = "cpu") -> None:
        self._threads, self._device, self._buffers = threads, device, weights.buffers
        self._gradient = np.zeros_like(weights.flat)
        self._gradient_mirror = Mirror(self._gradient, weights, device)
        self.mirror = Mirror(weights.flat, weights, device)
        self.parameters = {}
        for name, gradient in self._gradient_mirror.tensors.items():
            parameter = self.mirror.tensors[name].data.requires_grad_()
            parameter.grad = gradient
            self.parameters[name] = parameter

    def differentiate(self, loss: Loss, batch: SampleBatch) -> tuple[np.ndarray, dict[str, float]]:
        """The flat gradient of `loss`, valid until the next call, and its stats."""
        use_threads(self._threads)
        self.mirror.upload()
        self._gradient_mirror.flat.zero_()
        with torch.enable_grad():
            total, stats = loss(self.parameters, TensorColumns(batch, self._device))
            torch.autograd.backward(total)
        self._gradient_mirror.download()
        self.mirror.download(self._buffers)
        return self._gradient, {
            "total_loss": total.item(),
            **{name: value.item() for name, value in stats.items()},
        }


class TensorColumns(dict[str, torch.Tensor]):
    """A batch's columns as tensors, each converted when the loss first asks for it."""

    def __init__(self, batch: SampleBatch, device: str = "cpu") -> None:
        self._batch, self._device = batch, device

    def __missing__(self, name: str) -> torch.Tensor:
        tensor = as_tensor(self._batch[name])
        if self._device != "cpu":
            tensor = tensor.to(self._device)
        self[name] = tensor
        return tensor


def use_threads(count: int) -> None:
    """The order of torch's sums, and so the last bits of a result, follow the thread count."""
    if torch.get_num_threads() != count:
        torch.set_num_threads(count)


def as_tensor(array: np.ndarray) -> torch.Tensor:
    """Floats as float32. The memory is shared where torch can use it as it is."""
    if array.dtype.kind == "f" and array.dtype != np.float32:
        array = array.astype(np.float32)
    elif not (array.flags.writeable and array.flags.c_contiguous):
        array = array.copy()
    return torch.from_numpy(array)
