"""For each of torch's operations, the quickest calls that write its result into a given array.

A kernel takes that array and then the operation's arguments, with arrays for tensors. Most use
numpy, whose calls cost a fraction of torch's. A kernel gives None for a case that it does not
cover. Torch runs that, and any operation without a kernel, as it was recorded.

In a backward kernel, `d` is the gradient of the result.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from rl.learning.kernels import elements, products, rows
from rl.learning.kernels.calls import Array, Calls, tensors

_UFUNCS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in ("abs", "add", "exp", "log", "log1p", "sqrt", "tanh")},
    "clamp_max": np.minimum,
    "clamp_min": np.maximum,
    "div": np.divide,
    "eq": np.equal,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "mul": np.multiply,
    "neg": np.negative,
    "sub": np.subtract,
}

_KERNELS: dict[str, Callable[..., Calls | None]] = {
    **{name: partial(elements.by_ufunc, ufunc) for name, ufunc in _UFUNCS.items()},
    "_log_softmax": rows.log_softmax,
    "_log_softmax_backward_data": rows.log_softmax_backward,
    "_to_copy": elements.copy,
    "addcmul": elements.addcmul,
    "addmm": products.addmm,
    "argmax": rows.argmax,
    "bitwise_not": partial(elements.logical, np.logical_not),
    "bitwise_or": partial(elements.logical, np.logical_or),
    "cat": elements.cat,
    "clamp": elements.clamp,
    "clone": elements.copy,
    "copy": elements.copy_into,
    "gather": rows.gather,
    "huber_loss": elements.huber,
    "huber_loss_backward": elements.huber_backward,
    "logical_and": partial(elements.logical, np.logical_and),
    "masked_fill": elements.masked_fill,
    "mean": partial(products.total, mean=True),
    "mm": products.mm,
    "new_zeros": elements.fill_with_zeros,
    "pow": elements.power,
    "relu": elements.relu,
    "rsub": elements.reverse_subtract,
    "scatter_add": rows.scatter_add,
    "select_backward": elements.select_backward,
    "slice_backward": elements.slice_backward,
    "sum": products.total,
    "tanh_backward": elements.tanh_backward,
    "threshold_backward": elements.threshold_backward,
    "where": elements.where,
}


def calls_for(
    operation: Any, outputs: list[Array], args: list[Any], kwargs: dict[str, Any]
) -> Calls:
    kernel = _KERNELS.get(operation.overloadpacket.__name__.removesuffix("_"))
    is_plain = len(outputs) == 1 and "out" not in kwargs
    if kernel and is_plain and (calls := kernel(outputs[0], *args, **kwargs)):
        return calls
    run = partial(operation, *tensors(args), **{k: tensors(v) for k, v in kwargs.items()})
    return [run if operation._schema.is_mutable else partial(_copy_results, run, tensors(outputs))]


def _copy_results(run: Callable[[], Any], outputs: list[torch.Tensor]) -> None:
    results = run()
    results = results if isinstance(results, list | tuple) else [results]
    for output, result in zip(outputs, (r for r in results if r is not None), strict=True):
        output.copy_(result)
