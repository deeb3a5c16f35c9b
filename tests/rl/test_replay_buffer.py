"""The replay store, and n-step rows."""

import json
import math
import tracemalloc

import numpy as np
import pytest

from bench.replay.cli import main as bench_replay
from rl import SampleBatch
from rl.replay.buffer import ReplayBuffer
from rl.replay.n_step import n_step


def buffer_of(capacity, count, alpha=1.0, priorities=None):
    buffer = ReplayBuffer(capacity, alpha=alpha, rng=np.random.default_rng(0))
    buffer.add({"x": np.arange(count)}, priorities)
    return buffer


@pytest.mark.parametrize("alpha", [None, 1.0])
@pytest.mark.parametrize("counts", [[3], [5], [3, 4], [2, 13], [4, 0, 1, 1, 5]])
def test_the_ring_holds_the_newest_rows_and_stamps_count_them(alpha, counts):
    buffer, total = buffer_of(5, 0, alpha), 0
    for count in counts:
        rows = np.arange(total, total := total + count)
        buffer.add({"x": rows}, rows + 1)
    batch = buffer.sample(500, beta=1)
    held = range(max(0, total - 5), total)
    assert set(batch["x"]) == set(held)
    assert (batch["stamps"] == batch["x"]).all()
    assert (batch["batch_indexes"] == batch["x"] % 5).all()
    assert batch["weights"] == pytest.approx((held[0] + 1) / (batch["x"] + 1) if alpha else 1)
    assert (len(buffer), buffer.added_count, buffer.sampled_count) == (len(held), total, 500)


@pytest.mark.parametrize("alpha", [None, 0, 0.6, 1])
@pytest.mark.parametrize("size", [7, 20_000])
def test_frequencies_follow_the_priorities(alpha, size):
    priorities = np.random.default_rng(1).uniform(0.2, 3, size) * np.linspace(1, 3, size)
    buffer, draws = buffer_of(size + 3, size, alpha, priorities), 400_000
    drawn = np.concatenate([buffer.sample(500)["x"] for _ in range(draws // 500)])
    leaves = priorities ** (alpha or 0)
    expected = draws * leaves / leaves.sum()
    chi_square = ((np.bincount(drawn, minlength=size) - expected) ** 2 / expected).sum()
    assert abs(chi_square - (size - 1)) < 4 * math.sqrt(2 * (size - 1))


def test_weights_follow_the_formula_as_the_least_priority_changes():
    priorities = np.random.default_rng(1).uniform(0.1, 5, 3000)
    buffer = buffer_of(4000, 3000, 0.6, priorities)
    for _ in range(5):
        batch = buffer.sample(200, beta=0.4)
        unscaled = (3000 * priorities**0.6 / (priorities**0.6).sum()) ** -0.4
        assert batch["weights"] == pytest.approx(unscaled[batch["x"]] / unscaled.max(), rel=1e-6)
        lowest = priorities.argsort()[:300]
        priorities[lowest] += 2
        buffer.update_priorities(lowest, priorities[lowest])


def test_a_million_rows_take_little_more_than_their_columns_and_equal_ones_weigh_one():
    rows = {"obs": np.ones((10_000, 4), np.float32), "rewards": np.ones(10_000, np.float32)}
    raw = 100 * sum(column.nbytes for column in rows.values()) + 8 * 10**6
    tracemalloc.start()
    try:
        buffer = ReplayBuffer(10**6, alpha=0.6)
        for _ in range(101):
            buffer.add(rows)
        batch = buffer.sample(512, beta=1)
        for start in range(0, 10**6, 10_000):
            buffer.update_priorities(np.arange(start, start + 10_000), np.full(10_000, 2))
        later = buffer.sample(512, beta=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert raw <= buffer.nbytes <= peak < 1.3 * raw
    assert (batch["weights"] == 1).all() and (later["weights"] == 1).all()


def test_updates_for_overwritten_rows_are_skipped():
    buffer = buffer_of(4, 4)
    buffer.add({"x": [4, 5]})
    buffer.update_priorities([0, 1, 2, 3], [50, 50, 2, 3], stamps=[0, 1, 2, 3])
    assert (buffer.tree.leaves[:4].tolist(), buffer.max_priority) == ([1, 1, 2, 3], 3)
    buffer.update_priorities([0], [50], stamps=[0])
    buffer.update_priorities([1], [7], stamps=[5])
    assert buffer.tree.leaves[:4].tolist() == [1, 7, 2, 3]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda b: b.add({"y": [1]}, [9]), "columns"),
        (lambda b: b.add({"x": [[1, 2]]}), "shape"),
        (lambda b: b.add({"x": ["one"]}), "holds int"),
        (lambda b: b.add({"x": [1], "y": [1, 2]}), "one length"),
        (lambda b: b.add({"x": [1, 2]}, [9]), "1 priorities"),
        (lambda b: b.add({"x": [1, 2]}, [9, math.nan]), "nan"),
        (lambda b: b.update_priorities([0, 1], [9, -1]), "-1"),
        (lambda b: b.update_priorities([0, 1], [9, math.inf]), "inf"),
        (lambda b: b.update_priorities([0, 3], [9, 9]), "index 3"),
        (lambda b: b.update_priorities([0, -1], [9, 9]), "index -1"),
        (lambda b: b.update_priorities([0.5], [9]), "integers"),
        (lambda b: b.update_priorities([0, 1], [9, 9], [0]), "stamps"),
        (lambda b: b.sample(1, beta=-1), "beta"),
        (lambda b: b.set_state(buffer_of(6, 1).get_state()), "capacity"),
        (lambda b: b.set_state(buffer_of(5, 1, alpha=None).get_state()), "alpha"),
        (lambda b: b.set_state({**b.get_state(), "added_count": 4}), "4 rows"),
    ],
)
def test_bad_input_changes_nothing(call, cause):
    buffer = buffer_of(5, 3)
    before = buffer.get_state()
    with pytest.raises(ValueError, match=cause):
        call(buffer)
    np.testing.assert_equal(buffer.get_state(), before)


def test_a_column_widens_rather_than_lose_a_value():
    buffer = buffer_of(4, 1)
    buffer.add({"x": [0.5]})
    assert set(buffer.sample(50)["x"]) == {0, 0.5}


def test_structured_rows_are_copied_in_and_out():
    rows = np.array([(1, [2, 3])], [("cell", "i8"), ("position", "f4", 2)])
    buffer = ReplayBuffer(2)
    buffer.add(SampleBatch(obs=rows))
    rows["cell"] = buffer.sample(1)["obs"]["cell"] = 9
    assert buffer.sample(1)["obs"]["cell"] == [1]


@pytest.mark.parametrize("alpha", [None, 0.6])
@pytest.mark.parametrize("count", [0, 1500, 4500])
def test_a_restored_buffer_carries_on_exactly(alpha, count):
    first = buffer_of(3000, count, alpha, np.random.default_rng(1).uniform(0, 5, count))
    second = ReplayBuffer(3000, alpha=alpha)
    second.set_state(first.get_state())
    for buffer in first, second:
        buffer.add({"x": [-1, -2]})
    np.testing.assert_equal(first.sample(99, 0.4).data, second.sample(99, 0.4).data)


def test_n_step_keeps_short_rows_and_stops_at_either_kind_of_end():
    fragment = SampleBatch(
        rewards=np.array([1, 2, 4, 8, 16, 32, 64, 128], np.float32),
        new_obs=np.arange(1, 9),
        terminateds=np.arange(8) == 3,
        truncateds=np.arange(8) == 5,
    )
    before = fragment.copy()
    rows = n_step(fragment, 3, 0.5)
    assert rows["rewards"].tolist() == [3, 6, 8, 8, 32, 32, 128, 128]
    assert rows["discounts"].tolist() == [0.125, 0.125, 0.25, 0.5, 0.25, 0.5, 0.25, 0.5]
    assert rows["new_obs"].tolist() == [3, 4, 4, 4, 6, 6, 8, 8]
    assert rows["terminateds"].tolist() == [0, 1, 1, 1, 0, 0, 0, 0]
    np.testing.assert_equal(n_step(fragment, 1, 0.5).data, {**before.data, "discounts": [0.5] * 8})
    np.testing.assert_equal(fragment.data, before.data)


def test_n_step_does_not_run_into_the_rows_of_another_env():
    rows = SampleBatch(rewards=[1, 2, 4], new_obs=[1, 2, 3], terminateds=[0] * 3, eps_id=[7, 7, 8])
    assert n_step(rows, 5, 1)["rewards"].tolist() == [3, 2, 4]


def test_the_bench_runs(capsys):
    assert bench_replay(["cycle", "--json", "--capacity=99", "--rounds=1", "--seconds=.001"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["rows"]
    assert row["name"] == "cycle" and row["results"]["rl"]["median"] > 0
