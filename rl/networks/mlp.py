"""Networks that run in numpy and in torch on the same weights."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from rl.learning.weights import Layer
from rl.networks.activations import ACTIVATIONS

if TYPE_CHECKING:
    from torch import Tensor

_HIDDEN_GAIN = math.sqrt(2)
_MANY_ROWS, _ROWS_PER_PIECE = 512, 64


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
            if len(x) >= _MANY_ROWS and not len(x) % _ROWS_PER_PIECE:
                x = _in_pieces(x, weights[weight], weights[bias])
            else:
                x = x.dot(weights[weight])
                x += weights[bias]
            if activation:
                x = ACTIVATIONS[activation].in_numpy(x)
        return x

    def in_torch(self, weights: Mapping[str, Tensor], x: Tensor) -> Tensor:
        for weight, bias, activation in self.layers:
            x = weights[bias].addmm(x, weights[weight])
            if activation:
                x = ACTIVATIONS[activation].in_torch(x)
        return x


def _in_pieces(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """`x @ weight + bias`. numpy is faster with several small products, and long rows to add."""
    pieces = (x.reshape(-1, _ROWS_PER_PIECE, x.shape[1]) @ weight).reshape(
        -1, _ROWS_PER_PIECE * len(bias)
    )
    pieces += np.tile(bias, _ROWS_PER_PIECE)
    return np.asarray(pieces.reshape(len(x), -1))


def orthogonal(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return q if rows >= columns else q.T
