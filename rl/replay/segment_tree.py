"""The wide tree, presented as a binary segment tree that takes one leaf at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import add
from operator import index as as_int
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl.replay.tree import PriorityTree

_PREFIX_TOLERANCE = 1e-5
_UFUNCS: dict[Any, np.ufunc] = {
    add: np.add,
    np.add: np.add,
    min: np.minimum,
    np.minimum: np.minimum,
}


class MemSegmentTree:
    """Sums (`operator.add`) or minima (`min`) over half-open ranges of `capacity` leaves.

    The leaves are copied from `values`, a binary heap of 2 * capacity entries. An empty leaf is
    0 in a sum tree and infinite in a min tree.
    """

    def __init__(self, values: ArrayLike, capacity: int, operator: Callable = add) -> None:
        if as_int(capacity) < 1 or capacity & (capacity - 1):
            raise ValueError(f"capacity must be a power of two, not {capacity}")
        if operator not in _UFUNCS:
            raise ValueError(f"operator must be operator.add or min, not {operator!r}")
        heap = np.asarray(values, np.float64)
        if heap.shape != (2 * capacity,):
            raise ValueError(f"values must have {2 * capacity} entries, not the shape {heap.shape}")
        self._attach(PriorityTree(as_int(capacity), min_skips_zeros=False), operator)
        self._tree.set_range(0, self.capacity, self._stored(heap[capacity:]))

    def _attach(self, tree: PriorityTree, operator: Callable) -> None:
        self._tree, self.capacity, self.operator = tree, tree.size, operator
        self._sums = _UFUNCS[operator] is np.add

    @property
    def values(self) -> np.ndarray:
        """A read-only snapshot as a binary heap: the root at 1, leaf i at capacity + i."""
        width = self.capacity
        heap = np.full(2 * width, 0.0 if self._sums else math.inf)
        heap[width:] = self._shown(self._tree.leaves[:width])
        while width > 1:
            children = heap[width : 2 * width]
            heap[width // 2 : width] = _UFUNCS[self.operator](children[::2], children[1::2])
            width //= 2
        heap.flags.writeable = False
        return heap

    def insert(self, index: int, element: float) -> None:
        leaf = self._leaf(index)
        self._tree.set_range(leaf, leaf + 1, self._stored(np.asarray(element, np.float64)).item())

    def get(self, index: int) -> float:
        return float(self._shown(self._tree.leaves[self._leaf(index)]))

    def get_sum(self, start: int = 0, stop: int | None = None) -> float:
        """A negative bound counts from the end, so a `stop` of -1 excludes the last leaf."""
        self._require_sums("get_sum")
        return self._tree.sum(*self._range(start, stop))

    def get_min_value(self, start: int = 0, stop: int | None = None) -> float:
        return self._tree.min(*self._range(start, stop))

    def index_of_prefixsum(self, prefix_sum: float) -> int:
        """The first leaf whose running sum exceeds `prefix_sum`. It is never an empty one."""
        self._require_sums("index_of_prefixsum")
        total = self.get_sum()
        if not 0 <= prefix_sum <= total + _PREFIX_TOLERANCE:
            raise ValueError(f"prefix_sum must be from 0 to the total, {total}, not {prefix_sum}")
        return int(self._tree.find(np.array([prefix_sum], np.float64))[0])

    def _stored(self, elements: np.ndarray) -> np.ndarray:
        if self._sums:
            return _checked_priorities(elements)
        if not (elements > -math.inf).all():
            raise ValueError("a leaf of a min tree cannot be NaN or -inf")
        return elements

    def _shown(self, leaves: np.ndarray) -> np.ndarray:
        return leaves

    def _require_sums(self, method: str) -> None:
        if not self._sums:
            raise TypeError(f"{method} needs a sum tree, and this is a min tree")

    def _leaf(self, index: int) -> int:
        if not 0 <= as_int(index) < self.capacity:
            raise IndexError(f"index {index} is outside a tree of {self.capacity} leaves")
        return as_int(index)

    def _range(self, start: int, stop: int | None) -> tuple[int, int]:
        bounds = as_int(start), self.capacity if stop is None else as_int(stop)
        first, end = (bound + self.capacity if bound < 0 else bound for bound in bounds)
        if not 0 <= first <= end <= self.capacity:
            raise IndexError(f"({start}, {stop}) is no range in a tree of {self.capacity} leaves")
        return first, end


class MinSumSegmentTree:
    """A sum tree and a min tree that are written together."""

    def __init__(self, sum_tree: MemSegmentTree, min_tree: MemSegmentTree, capacity: int) -> None:
        if not sum_tree._sums or min_tree._sums:
            raise ValueError("sum_tree must have the operator add, and min_tree the operator min")
        if not sum_tree.capacity == min_tree.capacity == capacity:
            raise ValueError(
                f"the trees have {sum_tree.capacity} and {min_tree.capacity} leaves, "
                f"but capacity is {capacity}"
            )
        self.sum_segment_tree, self.min_segment_tree, self.capacity = sum_tree, min_tree, capacity

    def insert(self, index: int, element: float) -> None:
        self.sum_segment_tree.insert(index, element)  # first: it refuses all that the other does
        self.min_segment_tree.insert(index, element)


class _View(MemSegmentTree):
    """A memory's tree, in which 0 marks an empty leaf for sums and minima alike."""

    def __init__(self, tree: PriorityTree, operator: Callable) -> None:
        self._attach(tree, operator)

    def _stored(self, elements: np.ndarray) -> np.ndarray:
        if not self._sums:
            elements = np.where(elements == math.inf, 0.0, elements)
        return _checked_priorities(elements)

    def _shown(self, leaves: np.ndarray) -> np.ndarray:
        return leaves if self._sums else np.where(leaves == 0, math.inf, leaves)


def live_views(tree: PriorityTree) -> MinSumSegmentTree:
    return MinSumSegmentTree(_View(tree, add), _View(tree, min), tree.size)


def _checked_priorities(elements: np.ndarray) -> np.ndarray:
    valid = (elements >= 0) & (elements < math.inf)
    if not valid.all():
        raise ValueError(f"a leaf must be finite and not negative, not {elements[~valid][0]}")
    return elements
