"""The activations that `model.fcnet_activation` can name. Each may overwrite its argument."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_LEAK = 0.01


class Activation(NamedTuple):
    in_numpy: Callable[[np.ndarray], np.ndarray]
    in_torch: Callable[[Any], Any]


def _functional(name: str, **options: Any) -> Callable[[Any], Any]:
    def apply(x: Any) -> Any:
        from torch.nn import functional

        return getattr(functional, name)(x, **options)

    return apply


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _gelu(x: np.ndarray) -> np.ndarray:
    return x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))


_SILU = Activation(lambda x: x * _sigmoid(x), _functional("silu"))

ACTIVATIONS = {
    "tanh": Activation(lambda x: np.tanh(x, out=x), lambda x: x.tanh_()),
    "relu": Activation(lambda x: np.maximum(x, 0, out=x), lambda x: x.relu_()),
    "elu": Activation(lambda x: np.maximum(x, np.expm1(np.minimum(x, 0))), _functional("elu")),
    "gelu": Activation(_gelu, _functional("gelu", approximate="tanh")),
    "leaky_relu": Activation(
        lambda x: np.maximum(x, _LEAK * x), _functional("leaky_relu", negative_slope=_LEAK)
    ),
    "linear": Activation(lambda x: x, lambda x: x),
    "sigmoid": Activation(_sigmoid, lambda x: x.sigmoid()),
    "silu": _SILU,
    "swish": _SILU,
}
