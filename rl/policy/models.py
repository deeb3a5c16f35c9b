"""Networks that run in numpy, to act, and in torch, to learn, on the same weights."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

_HIDDEN_GAIN = math.sqrt(2)


class MLP:
    """A fully connected network. It holds no weights, only the names that it looks up."""

    def __init__(
        self,
        name: str,
        inputs: int,
        outputs: int,
        model: Mapping[str, Any],
        *,
        first_layer: int = 0,
        activate_last: bool = False,
    ) -> None:
        self._shapes = list(pairwise([inputs, *model["fcnet_hiddens"], outputs]))
        self._layers = [
            (f"{name}.{i}.weight", f"{name}.{i}.bias")
            for i in range(first_layer, first_layer + len(self._shapes))
        ]
        self._tanh = model["fcnet_activation"] == "tanh"
        self._activated = len(self._layers) - (not activate_last)

    def initial_weights(
        self, rng: np.random.Generator, last_gain: float = _HIDDEN_GAIN
    ) -> dict[str, np.ndarray]:
        gains = [_HIDDEN_GAIN] * (len(self._layers) - 1) + [last_gain]
        arrays = {}
        for (weight, bias), shape, gain in zip(self._layers, self._shapes, gains, strict=True):
            arrays[weight] = gain * orthogonal(rng, *shape)
            arrays[bias] = np.zeros(shape[1])
        return arrays

    def in_numpy(self, weights: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
        for depth, (weight, bias) in enumerate(self._layers):
            x = x.dot(weights[weight])
            x += weights[bias]
            if depth < self._activated:
                x = np.tanh(x, out=x) if self._tanh else np.maximum(x, 0, out=x)
        return x

    def in_torch(self, weights: Mapping[str, Tensor], x: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(self._layers):
            x = weights[bias].addmm(x, weights[weight])
            if depth < self._activated:
                x = x.tanh_() if self._tanh else x.relu_()
        return x


def orthogonal(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return q if rows >= columns else q.T
