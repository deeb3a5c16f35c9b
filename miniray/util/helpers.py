"""Taking results in the order in which they finish."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from typing import Any

import miniray

__all__ = ["as_completed", "map_unordered"]

DEFAULT_CHUNK_SIZE = 10
DEFAULT_BACKPRESSURE_SIZE = 100


def as_completed(
    refs: Iterable[miniray.ObjectRef[Any]],
    *,
    chunk_size: int = DEFAULT_CHUNK_SIZE,
    yield_obj_refs: bool = False,
    **kwargs: Any,
) -> Iterator[Any]:
    """Yield the values, or the refs, each time `chunk_size` are ready. `kwargs` go to `wait`."""
    _check(chunk_size, kwargs)
    pending = list(refs)
    while pending:
        pending = yield from _one_chunk(pending, chunk_size, yield_obj_refs, kwargs)


def map_unordered(
    fn: Any,
    items: Iterable[Any],
    *,
    backpressure_size: int | None = DEFAULT_BACKPRESSURE_SIZE,
    chunk_size: int = DEFAULT_CHUNK_SIZE,
    yield_obj_refs: bool = False,
    **kwargs: Any,
) -> Iterator[Any]:
    """`as_completed` over `fn.remote(item)`, with at most `backpressure_size` calls under way."""
    if backpressure_size is not None and backpressure_size <= 0:
        raise ValueError("backpressure_size must be positive.")
    _check(chunk_size, kwargs)
    pending = []
    for item in items:
        pending.append(fn.remote(item))
        while backpressure_size is not None and len(pending) >= backpressure_size:
            pending = yield from _one_chunk(pending, chunk_size, yield_obj_refs, kwargs)
    yield from as_completed(pending, chunk_size=chunk_size, yield_obj_refs=yield_obj_refs, **kwargs)


def _check(chunk_size: int, wait_options: dict[str, Any]) -> None:
    if chunk_size < 1:
        raise ValueError("`chunk_size` must be >= 1")
    if "num_returns" in wait_options:
        raise ValueError("Use the `chunk_size` argument instead of `num_returns`.")


def _one_chunk(
    refs: list[Any], size: int, as_refs: bool, wait_options: dict[str, Any]
) -> Generator[Any, None, list[Any]]:
    """Yields up to `size` results, and returns the other refs."""
    ready, rest = miniray.wait(refs, num_returns=min(size, len(refs)), **wait_options)
    yield from ready if as_refs else miniray.get(ready)
    return rest
