"""Matrix products, and sums written as products."""

from functools import partial
from math import gcd
from typing import Any

import numpy as np
import torch

from rl.learning.kernels.calls import Array, Calls, are_floats, assign, call, in_torch, scratch
from rl.learning.weights import LEAST_FOR_TORCH

# Up to this many multiplications numpy's product is the fastest there is. Above, it would use
# threads that `learner_threads` does not govern, so a long and narrow one is cut into pieces.
_LARGEST_NUMPY_PRODUCT = 64**3
_LEAST_ROWS_PER_PIECE = 32
_BIASES_PER_TILE = 16


def mm(out: Array, a: Array, b: Array) -> Calls:
    (rows, inner), columns = a.shape, b.shape[1]
    if not (out.flags.c_contiguous and are_floats(a, b)):
        return in_torch(torch.mm, out, a, b)
    if rows * inner * columns <= _LARGEST_NUMPY_PRODUCT:
        return [partial(a.dot, b, out)]
    if _is_for_threads(out, a, b):
        return in_torch(torch.mm, out, a, b)
    if a.flags.c_contiguous and inner > 1 and (pieces := _pieces(rows, b.size)):
        contiguous_b = b if b.flags.c_contiguous else scratch(*b.shape)
        product = partial(np.matmul, _cut(a, pieces), contiguous_b, _cut(out, pieces))
        return [product] if contiguous_b is b else [assign(contiguous_b, b), product]
    if a.T.flags.c_contiguous and b.flags.c_contiguous and (pieces := _pieces(inner, out.size)):
        parts = scratch(pieces, rows, columns)
        product = partial(np.matmul, _cut(a.T, pieces).swapaxes(1, 2), _cut(b, pieces), parts)
        return [product, partial(np.add.reduce, parts, 0, None, out)]
    return in_torch(torch.mm, out, a, b)


def addmm(out: Array, bias: Array, a: Array, b: Array, **factors: Any) -> Calls | None:
    if factors or np.may_share_memory(out, bias):
        return None
    if _is_for_threads(out):
        return in_torch(torch.addmm, out, bias, a, b)
    has_many_rows = len(out) > 64 and not len(out) % _BIASES_PER_TILE
    if not (has_many_rows and bias.ndim == 1 and len(bias) > 1 and out.flags.c_contiguous):
        return [*mm(out, a, b), call(np.add, out, out, bias)]
    # numpy's time grows with the number of rows that it broadcasts over, so make fewer of them.
    tile = scratch(_BIASES_PER_TILE, len(bias), dtype=bias.dtype)
    long_rows = out.reshape(-1, tile.size)
    return [*mm(out, a, b), assign(tile, bias), call(np.add, long_rows, long_rows, tile.ravel())]


def total(
    out: Array, x: Array, dims: Any = None, keep: bool = False, *, mean: bool = False, **_: Any
) -> Calls | None:
    """A product is several times faster than numpy's sum along an axis."""
    if not (are_floats(out, x) and 0 < x.ndim <= 2 and out.flags.c_contiguous):
        return None
    axes = {dim % x.ndim for dim in dims or range(x.ndim)}
    if len(axes) < x.ndim:
        rows = x.T if axes == {0} else x
    elif x.ndim == 1 or x.flags.c_contiguous:
        rows = x.reshape(1, -1)
    else:
        return None
    factors = np.full(rows.shape[1], 1 / rows.shape[1] if mean else 1, np.float32)
    if x.size > _LARGEST_NUMPY_PRODUCT // 16:
        return in_torch(torch.mv, out.reshape(-1), rows, factors)
    return [partial(rows.dot, factors, out.reshape(-1))]


def _is_for_threads(*matrices: Array) -> bool:
    """torch's threads each keep a part of a large matrix in their cache, and numpy would not."""
    return torch.get_num_threads() > 1 and any(each.size > LEAST_FOR_TORCH for each in matrices)


def _pieces(rows: int, work_per_row: int) -> int:
    """How many equal pieces numpy should take the rows in, or 0."""
    size = gcd(rows, 2 ** (_LARGEST_NUMPY_PRODUCT // work_per_row).bit_length() // 2 or 1)
    return rows // size if size >= _LEAST_ROWS_PER_PIECE else 0


def _cut(matrix: Array, pieces: int) -> Array:
    return matrix.reshape(pieces, -1, matrix.shape[1])
