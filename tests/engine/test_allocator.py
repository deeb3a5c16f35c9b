import mmap
import random

import pytest

from miniray._store.allocator import Allocator, whole_pages

PAGE = mmap.PAGESIZE


@pytest.mark.parametrize("seed", range(5))
def test_ranges_never_overlap_and_all_room_comes_back(seed):
    rng, allocator, live = random.Random(seed), Allocator(PAGE, 201 * PAGE), {}

    def pages(offset, size):
        return set(range(offset, offset + whole_pages(size), PAGE))

    taken, everything = set(), pages(PAGE, 200 * PAGE)
    for _ in range(1000):
        size, choice = rng.randint(1, 20 * PAGE), rng.random()
        if choice < 0.2:
            assert not any(pages(*cooled) & taken for cooled in allocator.cool())
        elif choice < 0.55 and live:
            offset = rng.choice(list(live))
            taken -= pages(offset, live[offset])
            allocator.free(offset, live.pop(offset))
        elif place := allocator.allocate(size):
            assert pages(place[0], size) <= everything - taken
            taken |= pages(place[0], size)
            live[place[0]] = size
        assert allocator.used == len(taken) * PAGE
    for offset, size in live.items():
        allocator.free(offset, size)
    allocator.cool(everything=True)
    assert allocator.allocate(200 * PAGE) == (PAGE, False)
    assert allocator.allocate(1) is None


def test_a_freed_range_is_reused_until_it_has_stayed_idle():
    allocator = Allocator(0, 10 * PAGE)
    for warm in False, True, True:
        assert allocator.allocate(PAGE) == (0, warm)
        allocator.free(0, PAGE)
        assert allocator.cool() == []
    assert allocator.cool() == [(0, PAGE)]
    assert allocator.allocate(PAGE) == (0, False)


def test_small_values_do_not_keep_a_large_range_warm():
    allocator = Allocator(0, 100 * PAGE)
    allocator.allocate(100 * PAGE)
    allocator.free(0, 100 * PAGE)
    assert allocator.cool() == []
    assert allocator.allocate(PAGE) == (0, True)
    allocator.free(0, PAGE)
    assert allocator.cool() == [(PAGE, 99 * PAGE)]
    assert allocator.allocate(PAGE) == (0, True)
