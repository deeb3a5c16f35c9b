"""Gradients, by torch, with respect to a `Weights` buffer."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from rl.learning.weights import TD_ERROR, Weights, aligned
from rl.sample_batch import SampleBatch
from rl.seeding import seed_torch_if_owed

Tensors = Mapping[str, torch.Tensor]
Loss = Callable[[Tensors, Tensors], tuple[torch.Tensor, Tensors]]
# As a loss, but all in one dict, with the scalar to minimise as "total_loss".
Figures = Callable[[Tensors, Tensors], Tensors]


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
    """Tensors that follow `weights`, and whose gradients land in the flat tensor `gradient`."""

    def __init__(self, weights: Weights, threads: int, device: str = "cpu") -> None:
        seed_torch_if_owed()
        self.threads, self._device, self._buffers = threads, device, weights.buffers
        self._gradient = aligned(weights.flat.size)
        self._gradient_mirror = Mirror(self._gradient, weights, device)
        self.gradient = self._gradient_mirror.flat
        is_there = weights.device == device
        self.mirror = weights.in_torch() if is_there else Mirror(weights.flat, weights, device)
        self.parameters = {}
        for name, gradient in self._gradient_mirror.tensors.items():
            parameter = self.mirror.tensors[name].data.requires_grad_()
            parameter.grad = gradient
            self.parameters[name] = parameter

    def backward(
        self, figures_of: Figures, batch: SampleBatch, keeps_bytes: bool = False
    ) -> dict[str, Any]:
        use_threads(self.threads)
        self.gradient.zero_()
        with torch.enable_grad():
            figures = figures_of(self.parameters, TensorColumns(batch, self._device, keeps_bytes))
            torch.autograd.backward(figures["total_loss"])
        return as_numbers(figures)

    def differentiate(self, loss: Loss, batch: SampleBatch) -> tuple[np.ndarray, dict[str, float]]:
        """From and to the host: the flat gradient, valid until the next call, and the stats."""
        self.mirror.upload()
        stats = self.backward(lambda *given: as_figures(*loss(*given)), batch)
        self._gradient_mirror.download()
        self.mirror.download(self._buffers)
        return self._gradient, stats


class TensorColumns(dict[str, torch.Tensor]):
    """A batch's columns as tensors, each converted when the loss first asks for it."""

    def __init__(self, batch: SampleBatch, device: str = "cpu", keeps_bytes: bool = False) -> None:
        self._batch, self._device, self._keeps_bytes = batch, device, keeps_bytes

    def __missing__(self, name: str) -> torch.Tensor:
        tensor = self._tensor(name).to(self._device)
        if tensor.dtype == torch.uint8 and name in ("obs", "new_obs") and not self._keeps_bytes:
            tensor = tensor.float()  # pixels reach the device as bytes
        self[name] = tensor
        return tensor

    def _tensor(self, name: str) -> torch.Tensor:
        return as_tensor(self._batch[name])


def as_figures(total: torch.Tensor, stats: Tensors) -> dict[str, torch.Tensor]:
    return {"total_loss": total, **stats}


def as_numbers(figures: Mapping[str, Any]) -> dict[str, Any]:
    """Tensors or arrays of one element as numbers, and the TD errors as a new array."""
    numbers = {name: value.item() for name, value in figures.items() if name != TD_ERROR}
    if (errors := figures.get(TD_ERROR)) is not None:
        numbers[TD_ERROR] = (
            errors if type(errors) is np.ndarray else errors.numpy(force=True)
        ).copy()
    return numbers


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
