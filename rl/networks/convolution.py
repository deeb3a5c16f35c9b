"""The default network for images."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl.errors import ConfigError
from rl.learning.autograd import as_tensor
from rl.networks.encoding import FlatEncoder, Leaf
from rl.networks.mlp import orthogonal

# Mnih et al., 2015. Each is (channels, kernel, stride, padding).
_NATURE = [(32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)]


class Convolutions:
    """Replaces each image of an encoded row by its CNN's output, and keeps the rest."""

    def __init__(
        self, name: str, encoder: FlatEncoder, images: Sequence[Leaf], filters: Any
    ) -> None:
        self._cnns = [_CNN(f"{name}.image{i}", leaf, filters) for i, leaf in enumerate(images)]
        self._others = [leaf for leaf in encoder.leaves if leaf not in images]
        self.size = sum(cnn.size for cnn in self._cnns) + sum(leaf.size for leaf in self._others)

    def initial_weights(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {key: array for cnn in self._cnns for key, array in cnn.initial_weights(rng).items()}

    def in_numpy(self, weights: Mapping[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
        tensors = {key: as_tensor(weights[key]) for cnn in self._cnns for key in cnn.shapes}
        return self.in_torch(tensors, as_tensor(rows)).numpy()

    def in_torch(self, weights: Mapping[str, Tensor], rows: Tensor) -> Tensor:
        outputs = [cnn(weights, rows) for cnn in self._cnns]
        outputs += [rows[:, leaf.columns] for leaf in self._others]
        return torch.cat(outputs, 1) if len(outputs) > 1 else outputs[0]


class _CNN:
    """Convolutions with ReLU. Channels are the shorter of an image's outer axes.

    The frames of a stack are taken as more channels.
    """

    def __init__(self, name: str, leaf: Leaf, filters: Any) -> None:
        space = leaf.space
        self._columns = leaf.columns
        self._shape = space.shape[-3:] if len(space.shape) > 2 else (*space.shape, 1)
        self._frames = math.prod(space.shape[:-3])
        self._channels_last = self._shape[2] <= self._shape[0]
        channels, *sides = np.roll(self._shape, int(self._channels_last)).tolist()
        channels *= self._frames
        bound = max(-float(space.low.min()), float(space.high.max()))
        self._scale = 1 / bound if 1 < bound < 2**16 else 1.0

        self.shapes: dict[str, tuple[int, ...]] = {}
        self._layers = []
        filters = _NATURE if filters == "nature" else filters or _default_filters(max(sides))
        for index, (outputs, kernel, stride, *own_padding) in enumerate(filters):
            kernel = np.broadcast_to(kernel, 2).tolist()
            padding = own_padding * 2 or [side // 2 for side in kernel]
            weight, bias = f"{name}.{index}.weight", f"{name}.{index}.bias"
            self.shapes |= {weight: (outputs, channels, *kernel), bias: (outputs,)}
            self._layers.append((weight, bias, stride, padding))
            sides = ((np.add(sides, padding) + padding - kernel) // stride + 1).tolist()
            if min(sides) < 1:
                raise ConfigError(
                    f"model.conv_filters: layer {index + 1} leaves nothing of an image of the "
                    f"shape {space.shape}"
                )
            channels = outputs
        self.size = channels * math.prod(sides)

    def initial_weights(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        arrays = {}
        for weight, bias, _, _ in self._layers:
            outputs, *inputs = shape = self.shapes[weight]
            matrix = math.sqrt(2) * orthogonal(rng, outputs, math.prod(inputs))
            arrays[weight], arrays[bias] = matrix.reshape(shape), np.zeros(outputs)
        return arrays

    def __call__(self, weights: Mapping[str, Tensor], rows: Tensor) -> Tensor:
        x, scale = rows[:, self._columns], self._scale
        if x.is_floating_point():
            x, scale = x * scale, 1
        x = x.reshape(-1, *self._shape)
        if self._channels_last:
            x = x.permute(0, 3, 1, 2)
        if self._frames > 1:
            x = x.reshape(-1, self._frames * x.shape[1], *x.shape[2:])
        if not x.is_floating_point():
            # Bytes are cheap to put in the order that convolutions are fastest in, and the first
            # weights are cheaper to scale than the pixels.
            x = x.contiguous(memory_format=torch.channels_last).float()
        for weight, bias, stride, padding in self._layers:
            kernel = weights[weight] if scale == 1 else weights[weight] * scale
            scale = 1  # only the first layer is scaled
            x = torch.conv2d(x, kernel, weights[bias], stride, padding).relu_()
        return x.flatten(1)


def _default_filters(side: int) -> list[tuple[int, int, int]]:
    """Layers of (channels, kernel, stride) that bring the longer side down to 6 or less."""
    filters = [(16, 7, 4) if side >= 64 else (16, 3, 2)]
    while (side := math.ceil(side / filters[-1][2])) > 6:
        filters.append((32, 3, 2))
    return filters
