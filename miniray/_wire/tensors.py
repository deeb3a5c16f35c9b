"""Plain torch tensors as their bytes. torch's own way writes a file of the whole storage."""

from __future__ import annotations

import ctypes
import mmap
import pickle
import sys
from collections.abc import Callable
from typing import Any

_LEAST_OUT_OF_BAND = 2048
_LARGE = 4 << 20

# A higher layer, which may start threads, offers its way of copying.
copy_in_parallel: Callable[[Any, Any, int, object], None] | None = None


class _Memory(ctypes.c_ubyte * (1 << 46)):  # type: ignore[misc]
    storage: object


def _bytes_of(storage: Any, start: int, size: int) -> memoryview:
    """It keeps the storage alive. Going through numpy would fix the storage's size for good."""
    memory = _Memory.from_address(storage.data_ptr() + start)
    memory.storage = storage
    return memoryview(memory).cast("B")[:size]


def _is_plain(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    return bool(
        tensor.is_cpu
        and tensor.layout is torch.strided
        and not (tensor.is_quantized or tensor.is_nested or vars(tensor) or tensor._backward_hooks)
        and not any(getattr(tensor, "names", ()))
        and torch._C._has_storage(tensor)
    )


def _span(tensor: Any) -> int:
    """How many elements of the storage lie from the tensor's first to its last."""
    if not tensor.numel():
        return 0
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return 1 + sum((length - 1) * stride for length, stride in steps)


def _without_gaps(tensor: Any) -> Any:
    """The axes keep their order in memory, and expanded ones stay expanded."""
    distinct = tensor.detach()[tuple(slice(None if stride else 1) for stride in tensor.stride())]
    return distinct.clone().expand(tensor.shape) if _span(tensor) > distinct.numel() else tensor


def reduce(tensor: Any) -> Any:
    if not _is_plain(tensor):
        return NotImplemented
    storage, width = tensor.untyped_storage(), tensor.element_size()
    start, size = tensor.storage_offset() * width, _span(tensor) * width
    if size and (start + size > storage.nbytes() or not tensor.data_ptr()):
        return NotImplemented  # its storage was shrunk, or it has no memory behind it
    if not tensor.is_contiguous() and (packed := _without_gaps(tensor)) is not tensor:
        return reduce(packed.detach().requires_grad_(tensor.requires_grad))
    view = _bytes_of(storage, start, size) if size else b""
    data = bytes(view) if size < _LEAST_OUT_OF_BAND else pickle.PickleBuffer(view)
    dtype = str(tensor.dtype).removeprefix("torch.")
    flags = tensor.is_conj(), tensor.is_neg(), tensor.requires_grad
    return restore, (data, dtype, tuple(tensor.shape), tensor.stride(), *flags)


def restore(
    data: bytes | memoryview,
    dtype: str,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    is_conj: bool,
    is_neg: bool,
    requires_grad: bool,
) -> Any:
    """A copy, since torch has no read-only tensors."""
    import torch

    size = len(data)
    storage = torch.UntypedStorage(size, device="cpu")
    if size >= _LARGE:
        _ask_for_huge_pages(storage.data_ptr(), size)
    if size >= _LARGE and copy_in_parallel:
        copy_in_parallel(data, _bytes_of(storage, 0, size), 0, data)
    elif size:
        _bytes_of(storage, 0, size)[:] = data
    tensor = torch.empty(0, dtype=getattr(torch, dtype), device="cpu")
    tensor.set_(storage, 0, shape, strides)
    if is_conj:
        tensor = tensor.conj().detach()
    if is_neg:
        tensor = torch._neg_view(tensor).detach()
    return tensor.requires_grad_() if requires_grad else tensor


def _ask_for_huge_pages(address: int, size: int) -> None:
    """Faulting in new memory by small pages takes several times as long as the copy."""
    if advice := getattr(mmap, "MADV_HUGEPAGE", None):
        skip = -address % mmap.PAGESIZE
        start, length = ctypes.c_void_p(address + skip), ctypes.c_size_t(size - skip)
        ctypes.CDLL(None).madvise(start, length, advice)
