"""The memories of records, their actor, and compression."""

import base64
import math

import lz4.frame
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple

import rl
from rl import (
    ApexMemory,
    EnvironmentSample,
    MemPrioritizedReplay,
    RayMemoryActor,
    ray_compress,
    ray_decompress,
)

NUMBER = Box(-99, 99, ())
RECORDS = Dict(states=Dict(a=NUMBER, b=Box(-99, 99, (2,))), reward=NUMBER, terminals=Discrete(2))


def record(i, weight=None):
    return np.full(3, float(i)), i, i, False, np.full(3, i + 0.5), weight


def columns(*ids):
    ids = np.array(ids, float)
    states = {"a": ids, "b": np.stack([ids, -ids], 1)}
    return {"states": states, "reward": ids, "terminals": ids > 1}


def apex(count, **options):
    memory = ApexMemory(seed=0, **options)
    for i in range(count):
        memory.insert_records(record(i))
    return memory


def prioritized(count, **options):
    memory = MemPrioritizedReplay(seed=0, **options)
    memory.create_variables({"records": RECORDS})
    if count:
        memory.insert_records(columns(*range(count)))
    return memory


def leaves(memory):
    return [memory.merged_segment_tree.sum_segment_tree.get(i) for i in range(memory.size)]


either_memory = pytest.mark.parametrize("make", [apex, prioritized])


@either_memory
def test_the_heaps_after_one_insert_and_after_two(make):
    for count in 0, 1, 2:
        trees = make(count, capacity=10).merged_segment_tree
        sums, minima = trees.sum_segment_tree.values, trees.min_segment_tree.values
        assert len(sums) == len(minima) == 32
        assert sums[[16, 8, 4, 2, 1]].tolist() == [min(count, 1)] + [count] * 4
        assert minima[[16, 8, 4, 2, 1]].tolist() == [1 if count else math.inf] * 5


@either_memory
def test_the_trees_are_live_views(make):
    memory = make(2, capacity=3, beta=1)
    trees = memory.merged_segment_tree
    trees.insert(0, 4)
    _, indices, weights = memory.get_records(2)
    assert weights.tolist() == [[0.25, 1][i] for i in indices]
    memory.update_records([1], [9])
    assert (trees.sum_segment_tree.get_sum(), trees.min_segment_tree.get_min_value()) == (13, 4)
    trees.min_segment_tree.insert(0, math.inf)
    assert memory.get_records(2)[1].tolist() == [1, 1]
    trees.insert(3, 1)
    with pytest.raises(ValueError, match="holds no record"):
        memory.get_records(2)


@either_memory
def test_the_last_slot_is_sampled_and_new_records_get_the_maximum_from_before_alpha(make):
    memory = make(2, capacity=3, alpha=0.5)
    assert {i for _ in range(20) for i in memory.get_records(2)[1]} == {0, 1}
    memory.update_records([0], [16])
    memory.insert_records(record(2) if make is apex else columns(2))
    assert (memory.max_priority, leaves(memory), memory.index) == (16, [4, 1, 4], 0)


@either_memory
def test_bad_updates_change_nothing_and_spare_losses_warn(make):
    memory = make(3)
    for indices, update in (
        ([0, 1], [5, -1]),
        ([0, 1], [5, math.nan]),
        ([0, 3], [5, 5]),
        ([0, 1], [5]),
    ):
        with pytest.raises(ValueError):
            memory.update_records(indices, update)
    assert (leaves(memory), memory.max_priority) == ([1, 1, 1], 1)
    with pytest.warns(UserWarning, match="first 2"):
        memory.update_records([0, 1], [2, 3, 4])
    assert (leaves(memory), memory.max_priority) == ([2, 3, 1], 3)


@either_memory
def test_a_zero_priority_is_floored(make):
    memory = make(2, beta=1)
    memory.update_records([0], [0])
    assert leaves(memory)[0] > 0
    assert all(0 < weight <= 1 for weight in memory.get_records(2)[2])


@either_memory
def test_stamps_make_a_stale_update_skipped(make):
    memory = make(1, capacity=1)
    batch, indices, _ = memory.get_records(1)
    memory.insert_records(record(1) if make is apex else columns(1))
    memory.update_records(indices, [5], stamps=batch["stamps"])
    assert leaves(memory) == [1]


@either_memory
def test_an_empty_memory_says_so(make):
    with pytest.raises(ValueError, match="empty"):
        make(0).get_records(1)


def test_records_keep_their_own_next_states_around_the_ring():
    memory = apex(7, capacity=4)
    memory.insert_records((np.full(3, 7), 7, 7.25, True, np.full(3, 7.5), 3))
    batch, indices, weights = memory.get_records(100)
    ids = batch["actions"]
    assert set(ids) == {4, 5, 6, 7} and (ids % 4 == indices).all()
    assert (ids == batch["states"].T).all() and (ids + 0.5 == batch["next_states"].T).all()
    assert (batch["rewards"] == np.where(ids == 7, 7.25, ids)).all()
    assert (batch["terminals"] == (ids == 7)).all()
    assert weights == pytest.approx(np.where(ids == 7, 1 / 3, 1))


def test_the_first_record_fixes_five_fields_or_six():
    five, six = (np.zeros(3), 0, 0, False, 2), record(0, 2)
    for first, other in (five, six), (six, five):
        memory = ApexMemory()
        with pytest.raises(ValueError, match="priorities"):
            memory.insert_records((*other[:-1], -1))
        memory.insert_records(first)
        for bad in other, first[:4], (*six, 0), (np.zeros(4), *first[1:]):
            with pytest.raises(ValueError):
                memory.insert_records(bad)
        assert (memory.size, memory.index, leaves(memory)) == (1, 1, [2])
        assert ("next_states" in memory.get_records(1)[0]) == (first is six)


@pytest.mark.parametrize("shape", [(3,), (84, 84)])
@pytest.mark.parametrize("first", range(4))
def test_states_may_be_compressed_and_may_have_a_leading_axis(shape, first):
    state, memory = np.random.default_rng(0).integers(9, size=shape), ApexMemory(seed=0)
    forms = [state, state[None], ray_compress(state), ray_compress(state[None])]
    for form in forms[first:] + forms[:first]:
        memory.insert_records((form, 0, 0, False, form, None))
    batch, indices, _ = memory.get_records(40)
    assert set(indices) == {0, 1, 2, 3}
    for name in "states", "next_states":
        assert batch[name].shape == (40, *shape) and (batch[name] == state).all()


def test_a_further_column_keeps_its_leading_axis_whatever_its_name():
    memory, rows = ApexMemory(), np.zeros((2, 1, 3))
    required = {"states": rows, "actions": [0, 1], "rewards": [0, 0], "terminals": [False, True]}
    memory.insert_batch({**required, "states_mask": rows})
    batch = memory.get_records(5)[0]
    assert (batch["states"].shape, batch["states_mask"].shape) == ((5, 3), (5, 1, 3))


def test_large_compressed_states_stay_compressed():
    memory = ApexMemory(capacity=10**6)  # 3 TB, were they not
    memory.insert_records((ray_compress(np.ones((1000, 1000, 3), np.uint8)), 0, 0, False, None))
    assert memory.get_records(1)[0]["states"].sum() == 3 * 10**6


def test_spaces_fix_shapes_and_nested_values_keep_their_batch_axis():
    memory = ApexMemory(Tuple([Box(0, 1, (1, 2)), Discrete(3)]), Dict(a=Discrete(2), b=NUMBER))
    with pytest.raises(ValueError, match="shape"):
        memory.insert_records(((np.ones(3), 2), {"a": 1, "b": 0.5}, 0, False, None))
    memory.insert_records(((np.ones((1, 2)), 2), {"a": 1, "b": 0.5}, 0, False, None))
    batch = memory.get_records(1)[0]
    assert [part.tolist() for part in batch["states"]] == [[[[1, 1]]], [2]]
    assert {key: part.tolist() for key, part in batch["actions"].items()} == {"a": [1], "b": [0.5]}


def test_prioritized_replay_takes_flat_or_nested_columns_and_gives_no_more_than_it_has():
    memory = prioritized(0)
    assert set(memory.record_space_flat) == {"states/a", "states/b", "reward", "terminals"}
    memory.insert_records({"states/a": [3], "states/b": [[3, -3]], "reward": [3], "terminals": [1]})
    memory.insert_records(columns(4, 5))
    with pytest.raises(ValueError, match="records have"):
        memory.insert_records({"reward": [1]})
    batch, indices, weights = memory.get_records(10)
    assert batch["states/b"].tolist() == [[3 + i, -3 - i] for i in indices]
    assert weights.tolist() == [1, 1, 1]
    assert prioritized(1).get_records(1)[0]["states"]["b"].shape == (1, 2)
    with pytest.raises(ValueError, match="has no"):
        prioritized(0).insert_records({**columns(1), "rewrd": [1]})
    with pytest.raises(RuntimeError, match="create_variables"):
        MemPrioritizedReplay().insert_records(columns(1))


def test_prioritized_replay_gives_only_true_next_states():
    rows = {**columns(1), "next_states": columns(7)["states"]}
    kept, dropped = prioritized(0), prioritized(0, next_states=False)
    for memory in kept, dropped:
        memory.insert_records(rows)
    assert kept.get_records(1)[0]["next_states"]["a"] == [7]
    assert "next_states" not in dropped.get_records(1)[0]
    assert "next_states" not in prioritized(2).get_records(1)[0]


def test_compression_is_tagged_base64_of_lz4():
    frame = np.zeros((84, 84), np.uint8)
    text = ray_compress(frame)
    assert len(text) < 500 and len(lz4.frame.decompress(base64.b64decode(text))) > frame.nbytes
    np.testing.assert_array_equal(ray_decompress(text), frame, strict=True)
    assert ray_decompress(ray_compress("left")) == "left"
    for plain in (
        frame,
        None,
        b"bytes",
        "left",
        "",
        base64.b64encode(lz4.frame.compress(b"x")).decode(),
    ):
        assert ray_decompress(plain) is plain
    with pytest.raises(ValueError, match="damaged"):
        ray_decompress(text[:-8])


def spec(**changes):
    memory = {"capacity": 4, "seed": 0}
    return {"memory_spec": memory, "min_sample_memory_size": 3, "sample_batch_size": 50, **changes}


def sample(**more):
    batch = {
        "states": [ray_compress(np.full(3, i)) for i in (0, 1)],
        "actions": {"turn": np.array([0, 1])},
        "rewards": [-2.5, 3],
        "terminals": [False, True],
        "next_states": np.array([ray_compress(np.full(3, i)) for i in (5, 6)]),
        "importance_weights": [1, 4],
    }
    return EnvironmentSample({**batch, **more}, batch_size=2)


def test_the_memory_as_an_actor(ray):
    actor = RayMemoryActor.as_remote().remote(spec())
    ray.get(actor.observe.remote(sample()))
    assert ray.get(actor.get_batch.remote()) is None
    ray.get(actor.observe.remote(sample()))
    batch = ray.get(actor.get_batch.remote())
    ids = batch["actions"]["turn"]
    assert (ids == batch["states"].T).all() and (ids + 5 == batch["next_states"].T).all()
    assert (batch["rewards"] == 2 * ids - 1).all()
    assert (batch["importance_weights"] == np.where(ids, 0.25, 1)).all()
    ray.get(actor.update_priorities.remote(batch["indices"], -2.0 * ids, batch["stamps"]))
    batch = ray.get(actor.get_batch.remote())
    assert batch["importance_weights"] == pytest.approx(np.full(50, 1e-6 / (2 + 1e-6)), rel=1e-6)
    ray.kill(actor)


def test_n_step_sums_are_never_clipped():
    rows = sample(discounts=[0.81, 0.9])
    with pytest.raises(ValueError, match="clip_rewards"):
        RayMemoryActor(spec()).observe(rows)
    actor = RayMemoryActor(spec(clip_rewards=False, min_sample_memory_size=0))
    assert actor.get_batch() is None
    actor.observe(rows)
    batch = actor.get_batch()
    assert set(zip(batch["rewards"], batch["discounts"], strict=True)) == {(-2.5, 0.81), (3, 0.9)}


def test_a_spec_that_cannot_work_is_refused():
    for bad, cause in [
        (spec(clip_reward=True), "did you mean 'clip_rewards'"),
        (spec(memory_spec={"capacty": 9}), "did you mean 'capacity'"),
        (spec(min_sample_memory_size=5), "never reaches"),
        ({"memory_spec": {}}, "lacks min_sample_memory_size"),
    ]:
        with pytest.raises(rl.ConfigError, match=cause):
            RayMemoryActor(bad)
