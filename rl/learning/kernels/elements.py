"""Operations that treat each element on its own, and those that only move elements."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from rl.learning.kernels.calls import (
    Array,
    Calls,
    are_floats,
    assign,
    call,
    in_torch,
    scratch,
    tensors,
)
from rl.learning.weights import LEAST_FOR_TORCH


def by_ufunc(ufunc: np.ufunc, out: Array, *args: Any, **options: Any) -> Calls | None:
    """It covers only cases where numpy and torch agree on the dtype to compute in."""
    if options or len(args) != ufunc.nin:
        return None
    dtypes = {each.dtype for each in args if isinstance(each, np.ndarray)}
    are_integers = dtypes == {out.dtype} and out.dtype == np.int64
    return [call(ufunc, out, *args)] if dtypes == {np.dtype("f4")} or are_integers else None


def logical(ufunc: np.ufunc, out: Array, *args: Any) -> Calls | None:
    are_flags = all(isinstance(each, np.ndarray) and each.dtype == bool for each in args)
    return [call(ufunc, out, *args)] if are_flags else None


def reverse_subtract(out: Array, a: Array, b: Any, *alpha: Any, **options: Any) -> Calls | None:
    return by_ufunc(np.subtract, out, b, a, *alpha, **options)


def power(out: Array, x: Any, exponent: Any) -> Calls | None:
    if isinstance(exponent, np.ndarray) or exponent not in (1, 2) or not are_floats(x):
        return None
    return [call(np.square, out, x) if exponent == 2 else assign(out, x)]


def clamp(out: Array, x: Array, low: Any = None, high: Any = None) -> Calls | None:
    if low is None or high is None or not are_floats(x, low, high):
        return None
    return [call(np.maximum, out, x, low), call(np.minimum, out, out, high)]


def where(out: Array, condition: Array, a: Any, b: Any) -> Calls:
    return [assign(out, b), partial(np.copyto, out, a, "unsafe", condition)]


def masked_fill(out: Array, x: Array, mask: Array, value: Any) -> Calls:
    return where(out, mask, np.asarray(value, out.dtype), x)


def addcmul(out: Array, x: Array, a: Array, b: Array, value: Any = 1) -> Calls | None:
    if value != 1 or not are_floats(x, a, b):
        return None
    product = scratch(*out.shape)
    return [call(np.multiply, product, a, b), call(np.add, out, x, product)]


def relu(out: Array, x: Array) -> Calls:
    if out.size >= LEAST_FOR_TORCH:
        return in_torch(torch.clamp_min, out, x, 0)
    return [call(np.maximum, out, x, _zeros(x.shape, x.dtype))]


def threshold_backward(out: Array, d: Array, y: Array, threshold: float) -> Calls:
    if out.size >= LEAST_FOR_TORCH or not are_floats(d, y):
        return _backward_in_torch("threshold_backward", out, d, y, threshold)
    passes = scratch(*y.shape, dtype=bool)
    test = call(np.greater, passes, y, threshold)
    # As integers, because an infinite gradient that is held back must give 0, and not NaN.
    bits = out.view(np.int32)
    return [test, assign(bits, passes), call(np.multiply, bits, bits, d.view(np.int32))]


def tanh_backward(out: Array, d: Array, y: Array) -> Calls:
    if out.size >= LEAST_FOR_TORCH or not are_floats(d, y):
        return _backward_in_torch("tanh_backward", out, d, y)
    square = call(np.square, out, y)
    return [square, call(np.subtract, out, 1, out), call(np.multiply, out, out, d)]


def huber(out: Array, x: Array, y: Array, reduction: int = 1, delta: float = 1) -> Calls | None:
    if reduction or not are_floats(x, y):
        return None
    error, clipped = scratch(*out.shape), scratch(*out.shape)
    return [
        call(np.subtract, error, x, y),
        *(clamp(clipped, error, -delta, delta) or []),
        call(np.multiply, out, clipped, -0.5),
        call(np.add, out, out, error),
        call(np.multiply, out, out, clipped),
    ]


def huber_backward(
    out: Array, d: Array, x: Array, y: Array, reduction: int, delta: float
) -> Calls | None:
    if reduction or not are_floats(d, x, y):
        return None
    clip = clamp(out, out, -delta, delta) or []
    return [call(np.subtract, out, x, y), *clip, call(np.multiply, out, out, d)]


def copy(out: Array, source: Any, **_: Any) -> Calls:
    return [assign(out, source)]


def copy_into(out: Array, _: Array, source: Any, *__: bool) -> Calls:
    return [assign(out, source)]


def fill_with_zeros(out: Array, *_: Any, **__: Any) -> Calls:
    return [assign(out, 0)]


def cat(out: Array, parts: Sequence[Array], dim: int = 0) -> Calls:
    places = np.split(out, np.cumsum([part.shape[dim] for part in parts])[:-1], dim)
    return [assign(place, part) for place, part in zip(places, parts, strict=True)]


def slice_backward(out: Array, d: Array, _: Any, dim: int, *span: int) -> Calls:
    return [assign(out, 0), assign(out.swapaxes(0, dim)[slice(*span)], d.swapaxes(0, dim))]


def select_backward(out: Array, d: Array, _: Any, dim: int, index: int) -> Calls:
    return [assign(out, 0), assign(np.moveaxis(out, dim, 0)[index, ...], d)]


@lru_cache(64)
def _zeros(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """numpy compares with an array three times as fast as with a number."""
    return scratch(*shape, dtype=dtype)


def _backward_in_torch(name: str, out: Array, *args: Any) -> Calls:
    run = getattr(torch.ops.aten, name).grad_input
    return [partial(run, *tensors(list(args)), grad_input=tensors(out))]
