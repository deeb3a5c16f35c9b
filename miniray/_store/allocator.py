"""Which ranges of a file are in use. Pure bookkeeping."""

from __future__ import annotations

import bisect
import itertools
import mmap


def whole_pages(size: int) -> int:
    return size + -size % mmap.PAGESIZE


class Allocator:
    """Best fit, with neighbouring free ranges joined.

    Freed ranges stay *warm*, with their pages resident, and are preferred: writing to them is
    several times faster. `cool` gives up those that have stayed unused.
    """

    def __init__(self, start: int, end: int) -> None:
        self._cold = _FreeRanges()
        self._warm = _FreeRanges()
        # The warm ranges at the last `cool`, and the (start, end) of those taken since.
        self._stale: dict[int, int] = {}
        self._reused: set[tuple[int, int]] = set()
        self.used = 0
        if end > start:
            self._cold.add(start, end - start)

    def allocate(self, size: int) -> tuple[int, bool] | None:
        """An offset, and whether the range is warm."""
        size = whole_pages(size)
        offset = self._warm.take(size)
        warm = offset is not None
        if offset is None:
            offset = self._cold.take(size)
        if offset is None:
            return None
        self.used += size
        if warm and self._stale:
            self._reused.add((offset, offset + size))
        return offset, warm

    def free(self, offset: int, size: int) -> None:
        size = whole_pages(size)
        self.used -= size
        self._warm.add(offset, size)

    @property
    def has_warm_ranges(self) -> bool:
        return bool(self._warm.sizes)

    def cool(self, everything: bool = False) -> list[tuple[int, int]]:
        """The (offset, size) ranges, unused since the last call, whose pages may now go."""
        cooled = sorted(self._warm.sizes.items()) if everything else self._idle_tails()
        self._warm.cut(cooled)
        for offset, size in cooled:
            self._cold.add(offset, size)
        self._stale, self._reused = dict(self._warm.sizes), set()
        return cooled

    def _idle_tails(self) -> list[tuple[int, int]]:
        """Ranges are taken from the front, so what stays unused is the end of each."""
        reused = sorted(self._reused)
        reach = [0, *itertools.accumulate((end for _, end in reused), max)]
        tails = []
        for offset, size in sorted(self._stale.items()):
            end = offset + size
            start = max(offset, reach[bisect.bisect_left(reused, (end, 0))])
            if start < end:
                tails.append((start, end - start))
        return tails


class _FreeRanges:
    def __init__(self) -> None:
        self.sizes: dict[int, int] = {}
        self._start_by_end: dict[int, int] = {}
        self._by_size: list[tuple[int, int]] = []

    def add(self, offset: int, size: int) -> None:
        if offset + size in self.sizes:
            size += self.remove(offset + size)
        if offset in self._start_by_end:
            offset = self._start_by_end[offset]
            size += self.remove(offset)
        self.sizes[offset] = size
        self._start_by_end[offset + size] = offset
        bisect.insort(self._by_size, (size, offset))

    def remove(self, offset: int) -> int:
        size = self.sizes.pop(offset)
        del self._start_by_end[offset + size]
        del self._by_size[bisect.bisect_left(self._by_size, (size, offset))]
        return size

    def cut(self, parts: list[tuple[int, int]]) -> None:
        """Remove these sorted (offset, size) parts, each of which lies inside one range."""
        starts = sorted(self.sizes)
        for offset, size in reversed(parts):
            start = starts[bisect.bisect_right(starts, offset) - 1]
            end = start + self.remove(start)
            for left, right in (start, offset), (offset + size, end):
                if left < right:
                    self.add(left, right - left)

    def take(self, size: int) -> int | None:
        index = bisect.bisect_left(self._by_size, (size, 0))
        if index == len(self._by_size):
            return None
        found, offset = self._by_size[index]
        self.remove(offset)
        if found > size:
            self.add(offset + size, found - size)
        return offset
