"""What kernels build their calls from."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch

from rl.learning.weights import aligned

Array = np.ndarray
Calls = list[Callable[[], object]]


def tensors(value: Any) -> Any:
    if isinstance(value, list):
        return [tensors(item) for item in value]
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def in_torch(function: Callable[..., Any], out: Array, *args: Any, **kwargs: Any) -> Calls:
    return [partial(function, *tensors(list(args)), **kwargs, out=tensors(out))]


def are_floats(*values: Any) -> bool:
    return all(value.dtype == np.float32 for value in values if isinstance(value, np.ndarray))


def call(ufunc: np.ufunc, out: Array, *args: Any) -> Callable[[], object]:
    """A number is converted here, and not at every call."""
    dtype = next(each.dtype for each in args if isinstance(each, np.ndarray))
    return partial(ufunc, *(np.asarray(each, dtype) for each in args), out=out)


def assign(out: Array, value: Any) -> Callable[[], object]:
    return partial(out.__setitem__, ..., value)


def scratch(*shape: int, dtype: Any = np.float32) -> Array:
    return aligned(prod(shape), dtype).reshape(shape)
