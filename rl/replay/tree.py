"""A wide sum tree whose operations take whole batches.

A numpy call costs a microsecond whatever its size, so the tree has few levels: sixteen children
to a node, under a flat top. A parent is always recomputed from its children, so sums never drift.

The minimum is lazy. `_least` is a lower bound, exact while the leaf `_least_at` still holds it.
Once that leaf is overwritten, the blocks of leaves written since the last search are searched.
"""

import math

import numpy as np

_BITS = 4
_FAN_OUT = 1 << _BITS
_MAX_TOP = 1024
_BLOCK_BITS = 8
_BLOCK = 1 << _BLOCK_BITS

# Along so short an axis, products with these are several times as fast as `sum` and `cumsum`.
_SUM = np.ones(_FAN_OUT)
_RUNNING_SUM = np.triu(np.ones((_FAN_OUT, _FAN_OUT)))
_BITS_AS_ARRAY = np.array(_BITS, np.intp)  # numpy would convert a Python int on each use


class PriorityTree:
    """Leaves that start at zero; `size` is rounded up to a power of two. Nothing is validated."""

    def __init__(self, size: int, *, min_skips_zeros: bool = True) -> None:
        self.size = 1 << (size - 1).bit_length()
        levels = [np.zeros(max(self.size, _BLOCK))]
        while len(levels[-1]) > _MAX_TOP:
            levels.append(np.zeros(len(levels[-1]) >> _BITS))
        self._levels = levels
        self.leaves = levels[0]
        self._top_running: np.ndarray | None = None

        self._min_skips_zeros = min_skips_zeros
        self._block_minima = np.full(len(self.leaves) >> _BLOCK_BITS, math.inf)
        self._block_is_stale = np.full(len(self._block_minima), not min_skips_zeros)
        self._least, self._least_at = math.inf if min_skips_zeros else 0.0, 0

    @property
    def nbytes(self) -> int:
        arrays = (*self._levels, self._block_minima, self._block_is_stale)
        return sum(array.nbytes for array in arrays)

    def set(self, indexes: np.ndarray, values: np.ndarray) -> None:
        """Write one leaf or more. Of the values for a repeated index, the last stays."""
        children = self.leaves
        children[indexes] = values
        self._block_is_stale[indexes >> _BLOCK_BITS] = True
        lowest = values.argmin()
        self._note_write(indexes[lowest], values[lowest])
        for parents in self._levels[1:]:
            indexes = indexes >> _BITS
            parents[indexes] = children.reshape(-1, _FAN_OUT).take(indexes, 0).dot(_SUM)
            children = parents

    def set_range(self, start: int, stop: int, values: np.ndarray | float) -> None:
        """Write one or more consecutive leaves."""
        children, last = self.leaves, stop - 1
        children[start:stop] = values
        self._block_is_stale[start >> _BLOCK_BITS : (last >> _BLOCK_BITS) + 1] = True
        # Of equal leaves, name the one that a ring overwrites last.
        lowest = start + int(values.argmin()) if isinstance(values, np.ndarray) else last
        self._note_write(lowest, children[lowest])
        for parents in self._levels[1:]:
            start, last = start >> _BITS, last >> _BITS
            families = children.reshape(-1, _FAN_OUT)[start : last + 1]
            families.dot(_SUM, parents[start : last + 1])
            children = parents

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent leaf indexes, in proportion to the leaves.

        Each level has a random number of its own, so no remainder is carried down, and rounding
        cannot push a draw past the last child that is not zero.
        """
        running = self._running_top()
        fractions = rng.random((len(self._levels), count))
        nodes = running.searchsorted(fractions[0] * running[-1], "right")
        for level in range(len(self._levels) - 1, 0, -1):
            families = self._levels[level - 1].reshape(-1, _FAN_OUT).take(nodes, 0)
            running = families.dot(_RUNNING_SUM)
            marks = (fractions[level] * running[:, -1]).repeat(_FAN_OUT)  # quicker than a broadcast
            nodes <<= _BITS_AS_ARRAY
            nodes += (running > marks.reshape(-1, _FAN_OUT)).argmax(1)
        return nodes

    def find(self, prefixes: np.ndarray) -> np.ndarray:
        """For each prefix, the first leaf whose running sum exceeds it, or the last above zero."""
        running, top = self._running_top(), self._levels[-1]
        nodes = np.minimum(running.searchsorted(prefixes, "right"), top.nonzero()[0][-1])
        prefixes = prefixes - np.where(nodes, running[nodes - 1], 0)
        for level in reversed(self._levels[:-1]):
            families = level.reshape(-1, _FAN_OUT).take(nodes, 0)
            running = families.cumsum(1)
            last = _FAN_OUT - 1 - (families[:, ::-1] > 0).argmax(1)
            child = np.minimum((running <= prefixes[:, None]).sum(1), last)
            prefixes = prefixes - np.where(child, running[np.arange(len(child)), child - 1], 0)
            nodes = (nodes << _BITS) + child
        return nodes

    def sum(self, start: int, stop: int) -> float:
        total = 0.0
        for level in self._levels:
            first, end = -(-start >> _BITS), stop >> _BITS
            if first >= end or level is self._levels[-1]:
                break
            total += level[start : first << _BITS].sum() + level[end << _BITS : stop].sum()
            start, stop = first, end
        return float(total + level[start:stop].sum())

    def min(self, start: int, stop: int) -> float:
        """The least leaf of a range; infinite if it has none."""
        first, end = -(-start >> _BLOCK_BITS), stop >> _BLOCK_BITS
        if first >= end:
            parts = [self.leaves[start:stop]]
        else:
            parts = [
                self.leaves[start : first << _BLOCK_BITS],
                self._fresh_block_minima()[first:end],
                self.leaves[end << _BLOCK_BITS : stop],
            ]
        return float(self._counted(np.concatenate(parts)).min(initial=math.inf))

    def least(self) -> float:
        """The least of all the leaves, nearly always without a search."""
        if self.leaves[self._least_at] != self._least or not self._least:
            minima = self._fresh_block_minima()
            block = int(minima.argmin())
            start = block << _BLOCK_BITS
            self._least = minima[block]
            self._least_at = start + int(self._counted(self.leaves[start:][:_BLOCK]).argmin())
        return self._least

    def _note_write(self, lowest_index: int, lowest_value: float) -> None:
        self._top_running = None
        if lowest_value <= self._least:
            self._least, self._least_at = lowest_value, lowest_index

    def _running_top(self) -> np.ndarray:
        if self._top_running is None:
            running = self._levels[-1].cumsum()
            if not running[-1] > 0:
                raise ValueError("the tree is empty: no leaf is above zero")
            self._top_running = running
        return self._top_running

    def _fresh_block_minima(self) -> np.ndarray:
        stale = self._block_is_stale.nonzero()[0]
        for start in range(0, len(stale), _BLOCK):  # in pieces, to keep the copies small
            blocks = stale[start : start + _BLOCK]
            leaves = self.leaves.reshape(-1, _BLOCK).take(blocks, 0)
            minima = leaves.min(1)
            self._block_minima[blocks] = minima if minima.all() else self._counted(leaves).min(1)
        self._block_is_stale[stale] = False
        return self._block_minima

    def _counted(self, leaves: np.ndarray) -> np.ndarray:
        return np.where(leaves == 0, math.inf, leaves) if self._min_skips_zeros else leaves
