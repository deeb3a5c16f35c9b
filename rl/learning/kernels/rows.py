"""Operations along a short row, such as that of a choice's values, where torch is slow."""

from functools import partial
from typing import Any

import numpy as np

from rl.learning.kernels.calls import Array, Calls, are_floats, assign, call, scratch
from rl.learning.kernels.products import total

_LONGEST_SHORT_ROW = 32


def log_softmax(out: Array, x: Array, dim: int, _: bool) -> Calls | None:
    """On the transpose, because numpy is slow along short rows too."""
    if not _has_short_rows(x, dim):
        return None
    shifted, powers, per_row = scratch(*x.T.shape), scratch(*x.T.shape), scratch(len(x))
    return [
        assign(shifted, x.T),
        partial(np.maximum.reduce, shifted, 0, None, per_row),
        call(np.subtract, shifted, shifted, per_row),
        call(np.exp, powers, shifted),
        partial(np.add.reduce, powers, 0, None, per_row),
        call(np.log, per_row, per_row),
        call(np.subtract, shifted, shifted, per_row),
        assign(out.T, shifted),
    ]


def log_softmax_backward(out: Array, d: Array, y: Array, dim: int, _: Any) -> Calls | None:
    sums = scratch(*y.shape[:1], 1)
    if not (_has_short_rows(y, dim) and (add_up := total(sums, d, [1]))):
        return None
    scale = call(np.multiply, out, out, sums)
    return [*add_up, call(np.exp, out, y), scale, call(np.subtract, out, d, out)]


def argmax(out: Array, x: Array, dim: int | None = None, keep: bool = False) -> Calls | None:
    if dim is None or not _has_short_rows(x, dim):
        return None
    return [partial(x.argmax, 1, out, keepdims=keep)]


def gather(out: Array, x: Array, dim: int, index: Array, **_: Any) -> Calls | None:
    if not (_has_short_rows(x, dim) and index.shape == (len(x), 1)):
        return None
    places = _places(index, x.shape)
    return [lambda: x.take(places(), out=out)]


def scatter_add(out: Array, x: Array, dim: int, index: Array, source: Array) -> Calls | None:
    has_one_per_row = index.shape == source.shape == (*x.shape[:1], 1)
    if not (_has_short_rows(x, dim) and has_one_per_row and out.flags.c_contiguous):
        return None
    places, flat = _places(index, x.shape), out.ravel()

    def add() -> None:
        flat[places()] += source

    return [assign(out, x), add]


def _places(index: Array, shape: tuple[int, ...]) -> Any:
    """Unlike plain indexing, this refuses an index below 0."""
    return partial(np.ravel_multi_index, (np.arange(len(index))[:, None], index), shape)


def _has_short_rows(x: Array, dim: int) -> bool:
    return x.ndim == 2 and dim % 2 == 1 and x.shape[1] <= _LONGEST_SHORT_ROW and are_floats(x)
