"""Which ranges of a file are in use. Pure bookkeeping."""

from __future__ import annotations

import bisect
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
        self._stale: set[tuple[int, int]] = set()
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
        self._stale.clear()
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
        ranges = set(self._warm.sizes.items())
        cooled = ranges if everything else ranges & self._stale
        self._stale = ranges - cooled
        for offset, size in cooled:
            self._warm.remove(offset)
            self._cold.add(offset, size)
        return sorted(cooled)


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

    def take(self, size: int) -> int | None:
        index = bisect.bisect_left(self._by_size, (size, 0))
        if index == len(self._by_size):
            return None
        found, offset = self._by_size[index]
        self.remove(offset)
        if found > size:
            self.add(offset + size, found - size)
        return offset
