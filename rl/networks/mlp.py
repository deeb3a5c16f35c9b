"""Networks that run in numpy and in torch on the same weights. `backprop` differentiates them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from rl.learning.weights import Layer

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
        self.layers = [
            Layer(f"{name}.{i}.weight", f"{name}.{i}.bias", model["fcnet_activation"])
            for i in range(first_layer, first_layer + len(self._shapes))
        ]
        if not activate_last:
            self.layers[-1] = self.layers[-1]._replace(activation=None)

    def initial_weights(
        self, rng: np.random.Generator, last_gain: float = _HIDDEN_GAIN
    ) -> dict[str, np.ndarray]:
        gains = [_HIDDEN_GAIN] * (len(self.layers) - 1) + [last_gain]
        arrays = {}
        for (weight, bias, _), shape, gain in zip(self.layers, self._shapes, gains, strict=True):
            arrays[weight] = gain * orthogonal(rng, *shape)
            arrays[bias] = np.zeros(shape[1])
        return arrays

    def in_numpy(self, weights: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
        for weight, bias, activation in self.layers:
            x = x.dot(weights[weight])
            x += weights[bias]
            if activation:
                x = np.tanh(x, out=x) if activation == "tanh" else np.maximum(x, 0, out=x)
        return x

    def in_torch(self, weights: Mapping[str, Tensor], x: Tensor) -> Tensor:
        for weight, bias, activation in self.layers:
            x = weights[bias].addmm(x, weights[weight])
            if activation:
                x = x.tanh_() if activation == "tanh" else x.relu_()
        return x


def orthogonal(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return q if rows >= columns else q.T
