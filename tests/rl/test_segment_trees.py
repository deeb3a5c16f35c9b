"""The wide tree, and the segment trees that front it."""

import math
import operator
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rl import ApexMemory, MemSegmentTree, MinSumSegmentTree
from rl.replay.tree import PriorityTree


def sum_tree(*leaves):
    return MemSegmentTree([0] * len(leaves) + list(leaves), len(leaves))


def min_tree(capacity):
    return MemSegmentTree([math.inf] * (2 * capacity), capacity, min)


def view(*leaves):
    tree = ApexMemory(capacity=len(leaves)).merged_segment_tree.sum_segment_tree
    for index, leaf in enumerate(leaves):
        tree.insert(index, leaf)
    return tree


@pytest.mark.parametrize("make", [sum_tree, view])
def test_the_table_of_values(make):
    tree = make(0, 0, 1, 3)
    ranges = [(), (0, 2), (0, 3), (2, 3), (2, -1), (2, 4)]
    assert [tree.get_sum(*bounds) for bounds in ranges] == [4, 0, 1, 1, 1, 4]
    assert [tree.index_of_prefixsum(p) for p in (0, 0.5, 0.99, 1.01, 3, 4)] == [2, 2, 2, 3, 3, 3]
    tree = make(0.5, 1, 1, 3)
    prefixes = (0, 0.55, 0.99, 1.51, 3, 5.5)
    assert [tree.index_of_prefixsum(p) for p in prefixes] == [0, 1, 1, 2, 3, 3]


def test_the_search_never_ends_on_an_empty_leaf():
    tree = sum_tree(1, 1, 0, 0)
    assert tree.index_of_prefixsum(2) == tree.index_of_prefixsum(2 + 1e-6) == 1
    for prefix in -0.1, 2.1, math.nan:
        with pytest.raises(ValueError, match="prefix_sum"):
            tree.index_of_prefixsum(prefix)
    with pytest.raises(ValueError, match="empty"):
        sum_tree(0, 0).index_of_prefixsum(0)


def test_a_negative_start_counts_from_the_end_and_indexes_are_checked():
    tree = sum_tree(1, 2, 4, 8)
    assert (tree.get_sum(-2), tree.get_sum(-3, -1), tree.get_min_value(-2)) == (12, 6, 4)
    for bounds in (-5,), (0, 5), (3, 2), (0, -5):
        with pytest.raises(IndexError):
            tree.get_sum(*bounds)
    for index in -1, 4:
        with pytest.raises(IndexError):
            tree.insert(index, 1)
        with pytest.raises(IndexError):
            tree.get(index)
    for element in -1, math.nan, math.inf:
        with pytest.raises(ValueError, match="finite and not negative"):
            tree.insert(0, element)
    assert tree.get_sum() == 15


def test_values_is_a_read_only_heap_and_the_argument_is_copied():
    values = np.array([9.0, 9, 9, 9, 1, 2, 3, 4])
    sums, minima = MemSegmentTree(values, 4), MemSegmentTree(values, 4, min)
    values[4:] = 0
    MinSumSegmentTree(sums, minima, 4).insert(3, 0.5)
    assert sums.values.tolist() == [0, 6.5, 3, 3.5, 1, 2, 3, 0.5]
    assert minima.values.tolist() == [math.inf, 0.5, 1, 0.5, 1, 2, 3, 0.5]
    assert values[7] == 0
    with pytest.raises(ValueError, match="read-only"):
        sums.values[1] = 0


def test_trees_that_cannot_be_built():
    for arguments, cause in [
        (([0] * 6, 3), "power of two"),
        (([0] * 4, 4), "8 entries"),
        (([0] * 8, 4, operator.mul), "operator"),
    ]:
        with pytest.raises(ValueError, match=cause):
            MemSegmentTree(*arguments)
    with pytest.raises(ValueError, match="operator"):
        MinSumSegmentTree(min_tree(2), sum_tree(0, 0), 2)
    with pytest.raises(ValueError, match="capacity"):
        MinSumSegmentTree(sum_tree(0, 0), min_tree(4), 4)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([1, 4, 512, 2048, 32768]), st.data())
def test_segment_trees_agree_with_a_list(capacity, data):
    sums, minima = sum_tree(*[0] * capacity), min_tree(capacity)
    both, naive = MinSumSegmentTree(sums, minima, capacity), [None] * capacity
    index = st.integers(0, capacity - 1)
    for at, value in data.draw(st.lists(st.tuples(index, st.integers(0, 9)), max_size=20)):
        both.insert(at, value)
        naive[at] = value
        start, stop = sorted(data.draw(st.tuples(index, st.integers(0, capacity))))
        held = [leaf for leaf in naive[start:stop] if leaf is not None]
        assert sums.get_sum(start, stop) == sum(held)
        assert minima.get_min_value(start, stop) == min(held, default=math.inf)
        assert sums.get(at) == minima.get(at) == value
    running = list(accumulate(leaf or 0 for leaf in naive))
    if running[-1]:
        prefix = data.draw(st.integers(0, 2 * running[-1])) / 2
        first = next((i for i, s in enumerate(running) if s > prefix), running.index(running[-1]))
        assert sums.index_of_prefixsum(prefix) == first


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([3, 300, 20_000]), st.data())
def test_batches_of_writes_agree_with_an_array(size, data):
    tree, naive = PriorityTree(size), np.zeros(size)
    index, value = st.integers(0, size - 1), st.integers(0, 9).map(float)
    for _ in range(10):
        if data.draw(st.booleans()):
            writes = data.draw(st.lists(st.tuples(index, value), min_size=1, max_size=6))
            if naive.any():  # overwrite the least leaf, which the lazy minimum must notice
                writes.append((np.where(naive, naive, 99).argmin(), data.draw(value)))
            tree.set(*map(np.array, zip(*writes, strict=True)))
            for at, leaf in writes:
                naive[at] = leaf
        else:
            start, last = sorted(data.draw(st.tuples(index, index)))
            naive[start : last + 1] = leaf = data.draw(value)
            tree.set_range(start, last + 1, leaf)
        assert tree.sum(0, tree.size) == naive.sum()
        assert tree.least() == naive[naive > 0].min(initial=math.inf)
        if naive.any():
            assert naive[tree.draw(50, np.random.default_rng(0))].all()


def test_sums_do_not_drift_in_a_million_updates():
    rng, size = np.random.default_rng(0), 20_000
    tree = PriorityTree(size)
    for _ in range(2000):
        tree.set(rng.integers(size, size=500), 10 ** rng.uniform(-8, 8, 500))
    assert tree.sum(0, tree.size) == pytest.approx(math.fsum(tree.leaves), rel=1e-14)
    assert tree.least() == tree.leaves[:size].min()
    tree.set(np.arange(size), np.full(size, 2.0**-30))
    assert tree.sum(0, tree.size) == size * 2.0**-30


@pytest.mark.parametrize("fraction", [0, 1 - 2**-53])
def test_the_extreme_random_numbers_draw_no_empty_leaf(fraction):
    class Constant:
        def random(self, shape):
            return np.full(shape, float(fraction))

    tree = PriorityTree(100_000)
    tree.set(np.array([777, 778, 50_001]), np.array([0.1, 0.7, 1 / 3]))
    assert tree.draw(1, Constant()) == [50_001 if fraction else 777]
