"""Placing values in the arena: in memory if they fit, otherwise on disk."""

from __future__ import annotations

from miniray._head.effects import Effects
from miniray._store.allocator import Allocator, whole_pages

_COOLING_SECONDS = 1.0


class Blocks:
    def __init__(self, effects: Effects, memory: range, disk: range) -> None:
        self._effects = effects
        self._memory_range = memory
        self.memory = Allocator(memory.start, memory.stop)
        self.disk = Allocator(disk.start, disk.stop)
        self._cooling = False

    def allocate(self, size: int) -> tuple[int, bool] | str:
        """An offset and whether its pages are resident; or why there is no room."""
        place = self.memory.allocate(size)
        if place is None and self.memory.has_warm_ranges:
            self._discard(self.memory.cool(everything=True))
            place = self.memory.allocate(size)
        if place is not None:
            return place
        place = self.disk.allocate(size)
        if place is None:
            return self._no_room(size, "the value is larger than the room there")
        try:
            self._effects.reserve_disk(place[0], whole_pages(size))
        except OSError as error:
            self.free(place[0], size)
            return self._no_room(size, str(error))
        return place

    def is_on_disk(self, offset: int) -> bool:
        return offset not in self._memory_range

    def free(self, offset: int, size: int) -> None:
        if offset in self._memory_range:
            self.memory.free(offset, size)
            self._cool_later()
        else:
            self.disk.free(offset, size)
            self._discard(self.disk.cool(everything=True))

    def _cool_later(self) -> None:
        if not self._cooling and self.memory.has_warm_ranges:
            self._cooling = True
            self._effects.call_later(_COOLING_SECONDS, self._cool)

    def _cool(self) -> None:
        self._cooling = False
        self._discard(self.memory.cool())
        self._cool_later()

    def _discard(self, ranges: list[tuple[int, int]]) -> None:
        for offset, size in ranges:
            self._effects.discard_pages(offset, size)

    def _no_room(self, size: int, disk_problem: str) -> str:
        return (
            f"No room for a value of {size:,} bytes: live objects fill {self.memory.used:,} of the"
            f" object store's {len(self._memory_range):,} bytes, and the disk refused it"
            f" ({disk_problem}). Drop refs and arrays, or raise `object_store_memory`."
        )
